//! A list that needs no lock, so that a signal handler or the child of a fork can use it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// Slots are used again, and never freed.
#[derive(Debug, Default)]
pub struct Slots<T>(AtomicPtr<Slot<T>>);

/// A place for one value, which belongs to whoever has claimed it.
#[derive(Debug)]
pub struct Slot<T> {
    value: T,
    is_claimed: AtomicBool,
    next: AtomicPtr<Slot<T>>,
}

impl<T: Default + Sync + 'static> Slots<T> {
    /// An empty list.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// Every slot, claimed or not.
    pub(super) fn iter(&self) -> impl Iterator<Item = &'static Slot<T>> + use<T> {
        // SAFETY: each link is null, or a leaked slot.
        let follow = |link: &AtomicPtr<Slot<T>>| unsafe { link.load(Acquire).as_ref() };
        std::iter::successors(follow(&self.0), move |slot| follow(&slot.next))
    }

    /// A free slot with its last value, or a new one.
    pub fn claim(&self) -> &'static Slot<T> {
        let take =
            |it: &&Slot<T>| !it.is_claimed.load(Relaxed) && !it.is_claimed.swap(true, Acquire);
        if let Some(free) = self.iter().find(take) {
            return free;
        }
        let slot = &*Box::leak(Box::new(Slot {
            value: T::default(),
            is_claimed: AtomicBool::new(true),
            next: AtomicPtr::default(),
        }));
        let _ = self.0.fetch_update(Release, Acquire, |first| {
            slot.next.store(first, Relaxed);
            Some(std::ptr::from_ref(slot).cast_mut())
        });
        slot
    }
}

impl<T> Slot<T> {
    /// Its value.
    pub fn get(&self) -> &T {
        &self.value
    }

    /// Lets another claim it.
    pub fn release(&self) {
        self.is_claimed.store(false, Release);
    }
}
