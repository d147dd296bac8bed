//! Running hooks around a call, whichever mechanism has intercepted it.
//!
//! A [`Hook`] is a prologue and an epilogue. A [`HookSet`] is one tracer's hooks. A [`HookRegistry`] has the
//! sets of one mechanism, and publishes for each function a plan: the hooks in the order in which they run.
//!
//! A thread is *silent* while its calls are not traced, as they are not inside a hook.

mod callback;
mod fence;
mod hazard;
mod pair;
mod plan;
mod registry;
mod thread;

mod sync {
    pub(super) use std::sync::Mutex;
    pub(super) use std::sync::atomic::AtomicPtr;

    pub(super) use super::thread::heavy_fence;
}

pub(crate) use callback::{Callbacks, Filter};
pub(crate) use pair::Hook;
pub(crate) use plan::HookSet;
pub(crate) use registry::{Entered, HookRegistry, OpenCall};
use thread::{ALL_SILENT, Thread};

/// Runs `body` with this thread's calls hidden from every tracer, as those of a hook are.
pub fn untraced<T>(body: impl FnOnce() -> T) -> T {
    Thread::silenced(ALL_SILENT, body)
}

/// Whether this thread is inside a hooked call, a hook or [`untraced`].
///
/// An exit handler can ask this. If a signal handler has called `exit` there, the thread may hold a lock of the driver's.
pub fn is_inside_call() -> bool {
    Thread::is_busy()
}

/// Whether no tracer sees this thread's calls, as in a hook.
#[inline]
pub(crate) fn is_silent() -> bool {
    Thread::current().silence() == ALL_SILENT
}
