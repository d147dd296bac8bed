//! Opening a file without taking one of the program's descriptors.
//!
//! Even a descriptor that is open for a moment can be number 1 after the program has closed stdout, or
//! change the number that another thread's `open` gets. So files are opened on a helper thread with a
//! table of descriptors of its own. It lives for one piece of work, while its caller waits. Mappings
//! outlive it.
//!
//! The helper thread is the kernel's alone. `pthread_create` would take locks and allocate, turn on the
//! C library's locking for good, and be refused by ThreadSanitizer in the child of a fork.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Acquire;

use memmap2::MmapOptions;
use rustix::fs::{Mode, OFlags};

use super::signals::{unnoticed, with_blocked};

const STACK: usize = 256 << 10;

/// A file that is open on the helper thread. Unlike an `OwnedFd` it is closed with no wrapper's knowledge.
pub(crate) struct OpenFile(ManuallyDrop<OwnedFd>);

impl OpenFile {
    /// A file that it makes is for its owner alone.
    pub(crate) fn new(path: &CStr, flags: OFlags) -> io::Result<Self> {
        let file = rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR)?;
        Ok(Self(ManuallyDrop::new(file)))
    }

    pub(crate) fn fd(&self) -> &OwnedFd {
        &self.0
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and nothing else closes it.
        unsafe { libc::syscall(libc::SYS_close, self.0.as_raw_fd()) };
    }
}

/// Runs `work` with descriptors and a stack of its own, and with every signal blocked.
///
/// `work` shares the caller's thread-locals. It should neither allocate nor touch a mapped file, and
/// should use [`OpenFile`] and `rustix`: a sanitizer or an I/O profiler that wraps `open` would take our descriptor for the program's.
pub(crate) fn with_own_descriptors<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let (mut work, mut result) = (Some(work), None);
    unnoticed(|| {
        let mut started = on_helper_thread(libc::CLONE_FILES, &mut || {
            if leave_shared_table() {
                result = work.take().map(|work| work());
            }
        });
        if started.is_ok() && work.is_some() {
            // Before Linux 5.9, in a container that forbids `unshare`. Valgrind would refuse these flags.
            started = on_helper_thread(0, &mut || {
                make_room();
                result = work.take().map(|work| work());
            });
        }
        if let Err(error) = started {
            // With no other thread and no signal handler, nobody can see a descriptor of ours.
            return match work.filter(|_| is_only_thread()) {
                Some(work) => with_blocked(!0, work),
                None => Err(error),
            };
        }
        result.unwrap_or_else(|| Err(io::ErrorKind::Other.into()))
    })
}

fn is_only_thread() -> bool {
    // The folder has two links, and one for each thread.
    rustix::fs::stat(c"/proc/self/task").is_ok_and(|it| it.st_nlink == 3)
}

/// Gives this thread an empty table, or on an old kernel a copy of the program's.
fn leave_shared_table() -> bool {
    const CLOSE_RANGE_UNSHARE: c_uint = 2;
    // SAFETY: with this flag, the kernel closes only in the thread's new table.
    if unsafe { libc::syscall(libc::SYS_close_range, 0, c_uint::MAX, CLOSE_RANGE_UNSHARE) } == 0 {
        return true;
    }
    // SAFETY: it touches no memory.
    let is_copied = unsafe { libc::syscall(libc::SYS_unshare, libc::CLONE_FILES) } == 0;
    if is_copied {
        make_room();
    }
    is_copied
}

/// The copy of a table may be full.
fn make_room() {
    // SAFETY: it is called only on a helper thread that has a table of its own.
    unsafe { libc::syscall(libc::SYS_close, 0) };
}

/// Runs `body` on a new thread, and waits until that thread has ended.
fn on_helper_thread(extra_flags: c_int, mut body: &mut dyn FnMut()) -> io::Result<()> {
    unsafe extern "C" {
        // ThreadSanitizer takes every call of `clone` by its usual name for a fork.
        #[cfg_attr(target_env = "gnu", link_name = "__clone")]
        fn clone(
            start: unsafe extern "C" fn(*mut c_void) -> c_int,
            stack: *mut c_void,
            flags: c_int,
            argument: *mut c_void,
            ...
        ) -> c_int;
    }
    unsafe extern "C" fn start(body: *mut c_void) -> c_int {
        // SAFETY: it is the reference from below, whose owner waits for this thread.
        let body = unsafe { &mut *body.cast::<&mut dyn FnMut()>() };
        catch_unwind(AssertUnwindSafe(body)).is_err().into()
    }
    const THREAD: c_int = libc::CLONE_VM
        | libc::CLONE_FS
        | libc::CLONE_SIGHAND
        | libc::CLONE_THREAD
        | libc::CLONE_SYSVSEM
        | libc::CLONE_CHILD_CLEARTID;

    let mut stack = MmapOptions::new().len(STACK).stack().map_anon()?;
    // The kernel clears it when the thread has ended.
    let running = AtomicU32::new(1);
    with_blocked(!0, || {
        // SAFETY: the stack, `body` and `running` outlive the thread. It borrows our thread-locals, and
        // until it has ended this thread runs no signal handler, and does nothing but wait.
        unsafe {
            let (top, none) = (stack.as_mut_ptr().add(STACK).cast(), null_mut::<c_void>());
            let (flags, body) = (THREAD | extra_flags, (&raw mut body).cast());
            if clone(start, top, flags, body, none, none, running.as_ptr()) < 0 {
                // Whatever the kernel's reason, it must not be taken for one of the file system's.
                return Err(io::Error::from_raw_os_error(libc::EAGAIN));
            }
            while running.load(Acquire) != 0 {
                libc::syscall(libc::SYS_futex, running.as_ptr(), libc::FUTEX_WAIT, 1, none);
            }
        }
        Ok(())
    })
}
