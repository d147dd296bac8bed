//! An asymmetric memory fence. A *light* fence on one thread and a *heavy* fence on another order memory as two
//! full fences do.
//!
//! Calls run the light fence, and changes of tracers run the heavy fence, which is `membarrier`. Where the
//! kernel has `membarrier`, the light fence is *free*: it only restrains the compiler. A full fence would take
//! most of the time of a hooked call.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{compiler_fence, fence};

fn membarrier(command: libc::c_int) -> libc::c_long {
    // SAFETY: it touches no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

/// Whether the kernel offers to run a fence on every thread. The answer never changes.
pub(super) fn kernel_helps() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        let wanted = libc::c_long::from(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
        membarrier(libc::MEMBARRIER_CMD_QUERY).max(0) & wanted != 0
    });
    *ANSWER
}

/// The light fence, for callers that know that the [kernel helps](kernel_helps).
#[inline(always)]
pub(super) fn free_fence() {
    compiler_fence(SeqCst);
}

/// The light fence, on any kernel.
#[inline]
pub(super) fn light_fence() {
    if kernel_helps() {
        free_fence()
    } else {
        fence(SeqCst)
    }
}

/// The heavy fence. Returns false if it failed, as when a sandbox has forbidden `membarrier` since the start.
#[must_use]
pub(super) fn heavy_fence(is_alone: impl FnOnce() -> bool) -> bool {
    fence(SeqCst);
    // The first registration takes milliseconds, so skip it while no other thread makes hooked calls.
    !kernel_helps()
        || is_alone()
        || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0
            && membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0
}
