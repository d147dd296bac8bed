//! Hazard pointers: readers use values with no lock while a writer replaces them, and nobody waits for a reader.
//! A *hazard* is a slot in which a reader publishes the value that it is using.
//!
//! An old value is freed by whoever is last to let go of it: the writer, or a reader that finds it
//! replaced. So a reader that blocks for long costs the other readers nothing.
//!
//! A test runs this file under a model checker, which is why it takes its primitives from its parent.

use std::ptr::null_mut;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::sync::{AtomicPtr, Mutex, heavy_fence};

/// Where a reader shows which value it is using.
pub(super) struct Hazard(AtomicPtr<()>);

impl Hazard {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// Releases the value. If it has been replaced, the next `collect` frees it.
    #[inline(always)]
    pub(super) fn clear(&self) {
        self.0.store(null_mut(), Release);
    }

    /// The value that it protects, or null.
    #[inline]
    pub(super) fn value(&self) -> *const () {
        self.0.load(Relaxed)
    }
}

pub(super) struct Published<T, const N: usize> {
    current: [AtomicPtr<T>; N],
    /// Earlier values that a reader may still be using. Raw, because a `Box` would claim them.
    retired: Mutex<Vec<Retired<T>>>,
}

struct Retired<T>(*mut T);

// SAFETY: it owns the value.
unsafe impl<T: Send> Send for Retired<T> {}

impl<T: Send + Sync, const N: usize> Published<T, N> {
    pub(super) const fn new() -> Self {
        Self {
            current: [const { AtomicPtr::new(null_mut()) }; N],
            retired: Mutex::new(Vec::new()),
        }
    }

    /// The current value at `index`, or null. It stays valid until `hazard` is [released](Self::release).
    ///
    /// `None` means that a writer replaced the value meanwhile. The caller must [collect](Self::collect), and
    /// try again.
    #[inline(always)]
    pub(super) fn protect(
        &self,
        index: usize,
        hazard: &Hazard,
        light_fence: impl Fn(),
    ) -> Option<*const T> {
        let value = self.current[index].load(Relaxed);
        // Either the writer's scan sees this, or the load below sees the writer's swap.
        hazard.0.store(value.cast(), Release);
        light_fence();
        let now = self.current[index].load(SeqCst);
        if now != value {
            hazard.clear();
            return None;
        }
        Some(now)
    }

    /// Releases the value, and returns whether the caller must [collect](Self::collect).
    #[inline(always)]
    #[must_use]
    pub(super) fn release(&self, index: usize, hazard: &Hazard, light_fence: impl Fn()) -> bool {
        let held = hazard.value();
        // Either the writer's scan sees this and frees the value, or the load sees the writer's swap.
        hazard.clear();
        light_fence();
        self.current[index].load(SeqCst).cast_const() != held.cast()
    }

    /// The caller has to [collect](Self::collect) afterwards.
    pub(super) fn replace(&self, values: impl IntoIterator<Item = (usize, Option<Box<T>>)>) {
        let swap = |(index, value): (usize, Option<Box<T>>)| {
            let old = self.current[index].swap(value.map_or(null_mut(), Box::into_raw), SeqCst);
            (!old.is_null()).then_some(Retired(old))
        };
        let old: Vec<_> = values.into_iter().filter_map(swap).collect();
        // If the fence fails, a reader's hazard may not be visible here, so the old values are leaked.
        if heavy_fence() {
            let mut retired = self.retired.lock().unwrap_or_else(PoisonError::into_inner);
            retired.extend(old);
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
        let held = held(hazards());
        retired
            .extract_if(.., |it| !held.contains(&it.0.cast()))
            // SAFETY: it came from a `Box`, no reader has it, and none can get it any more.
            .map(|it| unsafe { Box::from_raw(it.0) })
            .collect()
    }

    /// Whether one of the hazards protects a replaced value that the predicate accepts.
    pub(super) fn holds_earlier<'a>(
        &self,
        hazards: impl Iterator<Item = &'a Hazard>,
        is_wanted: impl Fn(&T) -> bool,
    ) -> bool {
        let (retired, held) = (self.retired.lock(), held(hazards));
        // SAFETY: a value is freed only once it has left the list, which is locked.
        let is_found =
            |it: &Retired<T>| held.contains(&it.0.cast()) && is_wanted(unsafe { &*it.0 });
        retired
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .any(is_found)
    }
}

fn held<'a>(hazards: impl Iterator<Item = &'a Hazard>) -> Vec<*mut ()> {
    let values = hazards.map(|hazard| hazard.0.load(SeqCst));
    values.filter(|value| !value.is_null()).collect()
}
