//! A pair of fences that order memory as two full ones do, with all the cost on the side that is rare.
//!
//! Two full fences would take most of the time of a hooked call.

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

/// The frequent side, where the [kernel helps](kernel_helps).
#[inline(always)]
pub(super) fn free_fence() {
    compiler_fence(SeqCst);
}

/// The frequent side, anywhere.
#[inline]
pub(super) fn light_fence() {
    if kernel_helps() {
        free_fence()
    } else {
        fence(SeqCst)
    }
}

/// The rare side. Tells whether it has worked: a sandbox may take away what the kernel had offered.
#[must_use]
pub(super) fn heavy_fence(is_alone: impl FnOnce() -> bool) -> bool {
    fence(SeqCst);
    // Registering takes milliseconds the first time, which a tool that is just starting is spared.
    !kernel_helps()
        || is_alone()
        || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0
            && membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0
}
