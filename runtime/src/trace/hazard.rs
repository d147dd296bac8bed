//! A value that readers use with no lock while a writer replaces it. Nobody ever waits for a reader.
//!
//! An old value is freed by whoever is last to let go of it: the writer, or a reader that finds it
//! replaced. So a reader that blocks for long costs the other readers nothing.
//!
//! A test runs this file under a model checker, which is why it takes its primitives from its parent.

use std::ptr::null_mut;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::sync::{AtomicPtr, Mutex, heavy_fence, light_fence};

/// Where a reader shows which value it is using.
pub(super) struct Hazard(AtomicPtr<()>);

impl Hazard {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }
}

pub(super) struct Published<T> {
    current: AtomicPtr<T>,
    /// Earlier values that a reader may still be using. Raw, because a `Box` would claim them.
    retired: Mutex<Vec<Retired<T>>>,
}

struct Retired<T>(*mut T);

// SAFETY: it owns the value.
unsafe impl<T: Send> Send for Retired<T> {}

impl<T: Send + Sync> Published<T> {
    pub(super) const fn new() -> Self {
        Self {
            current: AtomicPtr::new(null_mut()),
            retired: Mutex::new(Vec::new()),
        }
    }

    /// The current value, or null. It stays valid until `hazard` is [released](Self::release).
    ///
    /// With `None` a writer came between. The caller has to [collect](Self::collect), and try again.
    #[inline]
    pub(super) fn protect(&self, hazard: &Hazard) -> Option<*const T> {
        let value = self.current.load(Relaxed);
        // Either the writer's scan sees this, or the load below sees the writer's swap.
        hazard.0.store(value.cast(), Release);
        light_fence();
        let now = self.current.load(SeqCst);
        if now != value {
            hazard.0.store(null_mut(), Release);
            return None;
        }
        Some(now)
    }

    /// Lets go of the value, and tells whether the caller has to [collect](Self::collect).
    #[inline]
    #[must_use]
    pub(super) fn release(&self, hazard: &Hazard) -> bool {
        let held = hazard.0.load(Relaxed);
        // Either the writer's scan sees this and frees the value, or the load sees the writer's swap.
        hazard.0.store(null_mut(), Release);
        light_fence();
        self.current.load(SeqCst) != held.cast()
    }

    /// The caller has to [collect](Self::collect) afterwards.
    pub(super) fn replace(&self, value: Box<T>) {
        let old = self.current.swap(Box::into_raw(value), SeqCst);
        // With no fence a reader's hazard may be out of sight, so then the value is never freed.
        if heavy_fence() && !old.is_null() {
            let mut retired = self.retired.lock().unwrap_or_else(PoisonError::into_inner);
            retired.push(Retired(old));
        }
    }

    /// The earlier values that no reader uses, for the caller to drop with no lock held.
    ///
    /// # Safety
    ///
    /// `hazards` must give every hazard that was ever passed to `protect`.
    pub(super) unsafe fn collect<'a, I: Iterator<Item = &'a Hazard>>(
        &self,
        hazards: impl Fn() -> I,
    ) -> Vec<Box<T>> {
        let mut retired = self.retired.lock().unwrap_or_else(PoisonError::into_inner);
        let is_free =
            |it: &mut Retired<T>| hazards().all(|hazard| hazard.0.load(SeqCst) != it.0.cast());
        retired
            .extract_if(.., is_free)
            // SAFETY: it came from a `Box`, no reader has it, and none can get it any more.
            .map(|it| unsafe { Box::from_raw(it.0) })
            .collect()
    }
}
