//! The C library's functions that start a program. Each has the child's environment checked first.
//!
//! They may run in the child of a `vfork`, so they neither allocate nor lock.

use std::ffi::{c_char, c_int, c_void};

use crate::child_environment::{List, check_shell, current, with_library};
use crate::next::Next;

type Text = *const c_char;
type Opaque = *mut c_void;
type Exec = unsafe extern "C" fn(Text, List, List) -> c_int;
type Spawn = unsafe extern "C" fn(Opaque, Text, Opaque, Opaque, List, List) -> c_int;
// A thread may be cancelled in these two, which unwinds its stack.
type System = unsafe extern "C-unwind" fn(Text) -> c_int;
type Popen = unsafe extern "C-unwind" fn(Text, Text) -> Opaque;

// SAFETY: that is its type.
static EXECVE: Next<Exec> = unsafe { Next::new(c"execve") };
// SAFETY: that is its type.
static EXECVPE: Next<Exec> = unsafe { Next::new(c"execvpe") };
// SAFETY: that is its type.
static SPAWN: Next<Spawn> = unsafe { Next::new(c"posix_spawn") };
// SAFETY: that is its type.
static SPAWNP: Next<Spawn> = unsafe { Next::new(c"posix_spawnp") };
// SAFETY: that is its type.
static SYSTEM: Next<System> = unsafe { Next::new(c"system") };
// SAFETY: that is its type.
static POPEN: Next<Popen> = unsafe { Next::new(c"popen") };

/// Makes the calls of the linker that the child of a fork could not.
pub(crate) fn prepare() {
    let _ = (EXECVE.get(), EXECVPE.get(), SPAWN.get(), SPAWNP.get());
    let _ = (SYSTEM.get(), POPEN.get());
    // Before glibc 2.36, `dlsym` finds the oldest version, which gives a shell any file that it cannot run.
    #[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
    for spawn in [&SPAWN, &SPAWNP] {
        spawn.prefer_version(c"GLIBC_2.2.5", c"GLIBC_2.15");
    }
}

/// # Safety
///
/// As for `execve`.
unsafe fn exec(next: &Next<Exec>, file: Text, words: List, variables: List) -> c_int {
    let Some(next) = next.get() else {
        return -1;
    };
    // SAFETY: the caller's promise.
    unsafe { with_library(file, variables, |variables| next(file, words, variables)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(file: Text, words: List, variables: List) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe { exec(&EXECVE, file, words, variables) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(file: Text, words: List, variables: List) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe { exec(&EXECVPE, file, words, variables) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(file: Text, words: List) -> c_int {
    // SAFETY: the arguments are the caller's, and the C library passes the same list.
    unsafe { exec(&EXECVE, file, words, current()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(file: Text, words: List) -> c_int {
    // SAFETY: as in `execv`.
    unsafe { exec(&EXECVPE, file, words, current()) }
}

macro_rules! spawn {
    ($name:ident, $next:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pid: Opaque,
            file: Text,
            actions: Opaque,
            attributes: Opaque,
            words: List,
            variables: List,
        ) -> c_int {
            let Some(next) = $next.get() else {
                return libc::ENOSYS;
            };
            // SAFETY: the arguments are the caller's.
            unsafe {
                with_library(file, variables, |variables| {
                    next(pid, file, actions, attributes, words, variables)
                })
            }
        }
    };
}
spawn!(posix_spawn, SPAWN);
spawn!(posix_spawnp, SPAWNP);

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn system(command: Text) -> c_int {
    if !command.is_null() {
        check_shell();
    }
    match SYSTEM.get() {
        // SAFETY: the argument is the caller's.
        Some(next) => unsafe { next(command) },
        None => -1,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn popen(command: Text, mode: Text) -> Opaque {
    check_shell();
    match POPEN.get() {
        // SAFETY: the arguments are the caller's.
        Some(next) => unsafe { next(command, mode) },
        None => std::ptr::null_mut(),
    }
}

/// The functions that take the words one by one, which stable Rust cannot define in the usual way.
#[cfg(target_arch = "x86_64")]
mod variadic {
    use super::{EXECVE, EXECVPE, List, Text, c_int, current, exec};

    /// Defines a function that calls `body` with its first argument, and with the others as an array.
    macro_rules! with_array {
        ($name:ident, $body:ident) => {
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                std::arch::naked_asm!(
                    "endbr64",
                    // The arguments in registers go just below those on the stack.
                    "pop rax",
                    "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                    "mov rsi, rsp",
                    "push rax",
                    "call {body}",
                    "pop rcx",
                    "add rsp, 40",
                    "push rcx",
                    "ret",
                    body = sym $body,
                )
            }
        };
    }
    with_array!(execl, by_path);
    with_array!(execlp, by_search);
    with_array!(execle, with_variables);

    unsafe extern "C" fn by_path(file: Text, words: List) -> c_int {
        // SAFETY: as in `execv`.
        unsafe { exec(&EXECVE, file, words, current()) }
    }

    unsafe extern "C" fn by_search(file: Text, words: List) -> c_int {
        // SAFETY: as in `execv`.
        unsafe { exec(&EXECVPE, file, words, current()) }
    }

    unsafe extern "C" fn with_variables(file: Text, words: List) -> c_int {
        // SAFETY: the caller of `execle` passes the variables after the null that ends the words.
        unsafe {
            let mut end = words;
            while !end.read().is_null() {
                end = end.add(1);
            }
            exec(&EXECVE, file, words, end.add(1).read().cast())
        }
    }
}
