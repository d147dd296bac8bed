//! A value that readers use with no lock while a writer replaces it. Nobody ever waits for a reader.
//!
//! A test runs this file under a model checker, which is why it takes its primitives from its parent.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::sync::{AtomicBool, AtomicPtr, Mutex};

/// Where a reader shows which value it is using.
pub(super) struct Hazard(AtomicPtr<()>);

impl Hazard {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    #[inline]
    pub(super) fn clear(&self) {
        self.0.store(null_mut(), Release);
    }
}

pub(super) struct Published<T> {
    current: AtomicPtr<T>,
    /// Earlier values that a reader may still be using. Raw, because a `Box` would claim them.
    retired: Mutex<Vec<Retired<T>>>,
    has_retired: AtomicBool,
}

struct Retired<T>(*mut T);

// SAFETY: it owns the value.
unsafe impl<T: Send> Send for Retired<T> {}

impl<T: Send + Sync> Published<T> {
    pub(super) const fn new() -> Self {
        Self {
            current: AtomicPtr::new(null_mut()),
            retired: Mutex::new(Vec::new()),
            has_retired: AtomicBool::new(false),
        }
    }

    /// The current value, or null. It stays valid until `hazard` is cleared or used again.
    #[inline]
    pub(super) fn protect(&self, hazard: &Hazard) -> *const T {
        let mut value = self.current.load(Relaxed);
        loop {
            // Either the writer's scan sees this, or the load below sees the writer's swap.
            hazard.0.store(value.cast(), SeqCst);
            let now = self.current.load(SeqCst);
            if now == value {
                return now;
            }
            value = now;
        }
    }

    pub(super) fn replace(&self, value: Box<T>) {
        let old = self.current.swap(Box::into_raw(value), SeqCst);
        if !old.is_null() {
            let mut retired = self
                .retired
                .lock()
                .unwrap_or_else(|poison| poison.into_inner());
            retired.push(Retired(old));
            self.has_retired.store(true, SeqCst);
        }
    }

    /// Whether [`collect`](Self::collect) may find anything.
    #[inline]
    pub(super) fn has_retired(&self) -> bool {
        self.has_retired.load(Relaxed)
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
        // Whoever holds the lock is collecting or about to. The flag stays up for what they miss.
        let Ok(mut retired) = self.retired.try_lock() else {
            return Vec::new();
        };
        let is_free =
            |it: &mut Retired<T>| hazards().all(|hazard| hazard.0.load(SeqCst) != it.0.cast());
        // SAFETY: it came from a `Box`, no reader has it, and none can get it any more.
        let free = retired
            .extract_if(.., is_free)
            .map(|it| unsafe { Box::from_raw(it.0) })
            .collect();
        self.has_retired.store(!retired.is_empty(), SeqCst);
        free
    }
}
