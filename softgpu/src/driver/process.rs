//! Keeping the driver usable in the child of a fork, which has none of the parent's other threads.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Once;

use super::Guard;

thread_local! {
    /// The driver's lock during a fork. With no destructor, it also works while a thread exits.
    static HELD: Cell<Option<ManuallyDrop<Guard<'static>>>> = const { Cell::new(None) };
}

pub(super) fn survive_forks() {
    static ONCE: Once = Once::new();
    // SAFETY: the handlers take no arguments, and the library is never unloaded.
    ONCE.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child));
    });
}

extern "C" fn before() {
    HELD.set(super::started().map(|driver| ManuallyDrop::new(driver.state())));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    if let Some(mut state) = HELD.take().map(ManuallyDrop::into_inner) {
        state.threads = Default::default();
        state.engine.end_running_calls();
    }
}
