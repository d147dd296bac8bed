//! The threads of this process, as `/proc` shows them. A new thread has the name of the thread that made it.

use std::ffi::{CStr, OsString};
use std::fs;

/// Runs `work` with the calling thread renamed, so that all threads that it starts have this name, of up to 15 bytes.
pub(crate) fn with_thread_name<T>(name: &CStr, work: impl FnOnce() -> T) -> T {
    let mut own = [0_u8; 16];
    // SAFETY: the buffer has the 16 bytes that the first call writes, and the name is a string.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, own.as_mut_ptr());
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
    }
    let result = work();
    // SAFETY: the buffer ends in a NUL.
    unsafe { libc::prctl(libc::PR_SET_NAME, own.as_ptr()) };
    result
}

/// Whether `main` has called `pthread_exit`, and all threads that still run have this name. `None` without `/proc`.
pub(crate) fn only_threads_named(name: &CStr) -> Option<bool> {
    if !has_ended(&fs::read("/proc/self/stat").ok()?) {
        return Some(false);
    }
    let in_brackets = [b"(", name.to_bytes(), b")"].concat();
    let is_named_or_ended = |id: &OsString| {
        let stat = fs::read(format!("/proc/self/task/{}/stat", id.display()));
        let stat = stat.unwrap_or_default();
        has_ended(&stat) || stat.split(|&it| it == b' ').nth(1) == Some(&in_brackets)
    };
    // A thread may start another and end while the list is read, so the list must also stay the same.
    let before = thread_ids();
    Some(
        before
            .as_ref()
            .is_some_and(|it| it.iter().all(is_named_or_ended))
            && before == thread_ids(),
    )
}

fn thread_ids() -> Option<Vec<OsString>> {
    let entries = fs::read_dir("/proc/self/task").ok()?;
    entries.map(|it| Some(it.ok()?.file_name())).collect()
}

/// A thread's state follows its name, which is in brackets.
fn has_ended(stat: &[u8]) -> bool {
    let after_name = stat.rsplit(|&it| it == b')').next();
    after_name.is_some_and(|it| it.starts_with(b" Z"))
}
