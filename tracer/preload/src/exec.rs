//! Staying on `LD_PRELOAD` when a script replaces that variable, as one does to choose an allocator.
//!
//! These are the ways in which shells, `env` and Python start a program. They may run in the child of a
//! `vfork`, so they neither allocate nor lock.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use zetrace_format::Config;

type List = *const *const c_char;
type Exec = unsafe extern "C" fn(*const c_char, List, List) -> c_int;

const PRELOAD: &[u8] = b"LD_PRELOAD=";
/// An environment with more variables, or with a longer `LD_PRELOAD`, is left as it is.
const MAX_VARIABLES: usize = 1024;
const MAX_PRELOAD: usize = 2048;

unsafe extern "C" {
    static mut environ: List;
}

/// Null, or the path of this library.
static OWN_PATH: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());
static EXECVE: Next = Next::new(c"execve");
static EXECVPE: Next = Next::new(c"execvpe");

/// The function that the program would have called.
struct Next(&'static CStr, AtomicPtr<c_void>);

impl Next {
    const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicPtr::new(std::ptr::null_mut()))
    }

    fn get(&self) -> Option<Exec> {
        // SAFETY: the name is a string, and both functions have this type.
        unsafe {
            if self.1.load(Relaxed).is_null() {
                self.1
                    .store(libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr()), Relaxed);
            }
            transmute::<*mut c_void, Option<Exec>>(self.1.load(Relaxed))
        }
    }
}

/// There is none until the C library has started.
pub(crate) fn has_environment() -> bool {
    // SAFETY: the list is not followed.
    !unsafe { environ }.is_null()
}

/// Makes the calls of the linker that the child of a fork could not.
pub(crate) fn prepare() {
    EXECVE.get();
    EXECVPE.get();
    // SAFETY: all zeros is a valid `Dl_info`, and the address is not followed.
    unsafe {
        let mut file: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(prepare as *const c_void, &mut file);
        OWN_PATH.store(file.dli_fname.cast_mut(), Relaxed);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(file: *const c_char, words: List, variables: List) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe { exec(&EXECVE, file, words, variables) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(file: *const c_char, words: List) -> c_int {
    // SAFETY: the arguments are the caller's, and the C library passes the same list.
    unsafe { exec(&EXECVE, file, words, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(file: *const c_char, words: List) -> c_int {
    // SAFETY: as in `execv`.
    unsafe { exec(&EXECVPE, file, words, environ) }
}

/// # Safety
///
/// As for `execve`.
unsafe fn exec(next: &Next, file: *const c_char, words: List, variables: List) -> c_int {
    let Some(next) = next.get() else {
        return -1;
    };
    // SAFETY: the caller's promise, and the path is a string that the linker keeps.
    unsafe {
        let own = OWN_PATH.load(Relaxed);
        if own.is_null() || variables.is_null() {
            return next(file, words, variables);
        }
        let (own, mut is_recorded, mut preload) = (CStr::from_ptr(own), false, &b""[..]);
        for entry in entries(variables).map(CStr::to_bytes) {
            let rest = entry.strip_prefix(Config::VARIABLE.as_bytes());
            is_recorded |= rest.is_some_and(|rest| rest.starts_with(b"="));
            // The linker takes the last.
            preload = entry.strip_prefix(PRELOAD).unwrap_or(preload);
        }
        let mut libraries = preload.split(|byte| b": ".contains(byte));
        let is_lost = is_recorded && !libraries.any(|it| it == own.to_bytes());
        if is_lost && libc::access(own.as_ptr(), libc::R_OK) == 0 {
            let separator = if preload.is_empty() { &b""[..] } else { b":" };
            let entry = [PRELOAD, preload, separator, own.to_bytes_with_nul()];
            return with_preload(variables, entry, |variables| next(file, words, variables));
        }
        next(file, words, variables)
    }
}

/// # Safety
///
/// The list must be of strings that last, and end with null.
unsafe fn entries<'a>(list: List) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: the caller's promise.
    (0..).map_while(move |index| unsafe {
        let entry = list.add(index).read();
        (!entry.is_null()).then(|| CStr::from_ptr(entry))
    })
}

/// Gives `exec` the variables, with `parts` joined in the place of `LD_PRELOAD`.
///
/// # Safety
///
/// As for [`entries`].
// Apart, so that the usual call needs little stack.
#[inline(never)]
unsafe fn with_preload(
    variables: List,
    parts: [&[u8]; 4],
    exec: impl FnOnce(List) -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let others = || unsafe { entries(variables) }.filter(|it| !it.to_bytes().starts_with(PRELOAD));
    let bytes = || parts.into_iter().flatten();
    if others().count() + 2 > MAX_VARIABLES || bytes().count() > MAX_PRELOAD {
        return exec(variables);
    }
    let mut entry = [0; MAX_PRELOAD];
    entry
        .iter_mut()
        .zip(bytes())
        .for_each(|(to, from)| *to = *from);
    let mut list = [std::ptr::null(); MAX_VARIABLES];
    let all = others().map(CStr::as_ptr).chain([entry.as_ptr().cast()]);
    list.iter_mut().zip(all).for_each(|(to, from)| *to = from);
    exec(list.as_ptr())
}
