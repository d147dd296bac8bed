//! A pair of fences that order memory as two full ones do, with all the cost on the side that is rare.
//!
//! Two full fences would take most of the time of a hooked call.

use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence, fence};

use super::thread;

/// Whether the kernel offers to run a fence on every thread. Once true, it stays so.
static KERNEL_HELPS: AtomicBool = AtomicBool::new(false);

/// For a thread that has a [record](thread::Thread).
#[inline(always)]
pub(super) fn light_fence() {
    if KERNEL_HELPS.load(Relaxed) {
        compiler_fence(SeqCst);
    } else {
        full_fence();
    }
}

#[cold]
fn full_fence() {
    fence(SeqCst);
}

/// Tells whether it has worked. A sandbox may take away what the kernel had offered.
#[must_use]
pub(super) fn heavy_fence() -> bool {
    static ASKED: Once = Once::new();
    // SAFETY: it touches no memory.
    let membarrier =
        |command: libc::c_int| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) };
    ASKED.call_once(|| {
        let offered = membarrier(libc::MEMBARRIER_CMD_QUERY).max(0);
        let wanted = libc::c_long::from(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
        KERNEL_HELPS.store(offered & wanted != 0, Relaxed);
    });
    fence(SeqCst);
    // Registering takes milliseconds the first time, which a tool that is just starting is spared.
    !KERNEL_HELPS.load(Relaxed)
        || thread::is_alone()
        || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0
            && membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0
}
