//! Tables of function pointers that calls read with no lock.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use level_zero_api::{ApiId, RawFn};

/// A function pointer that threads share.
pub(crate) struct Slot(AtomicPtr<()>);

impl Slot {
    #[inline]
    pub(crate) fn get(&self) -> Option<RawFn> {
        // SAFETY: only null and function pointers are stored.
        unsafe { std::mem::transmute(self.0.load(Acquire)) }
    }

    pub(crate) fn set(&self, function: Option<RawFn>) {
        self.0.store(
            function.map_or(std::ptr::null_mut(), |it| it as *mut ()),
            Release,
        );
    }

    /// Sets it if it is empty, and tells whether it now holds this function.
    pub(crate) fn claim(&self, function: RawFn) -> bool {
        let (empty, new) = (std::ptr::null_mut(), function as *mut ());
        let outcome = self.0.compare_exchange(empty, new, Release, Relaxed);
        outcome.err().is_none_or(|old| old == new)
    }
}

/// A slot for each function.
pub(crate) struct Slots([Slot; ApiId::COUNT]);

impl Slots {
    pub(crate) const fn new() -> Self {
        Self([const { Slot(AtomicPtr::new(std::ptr::null_mut())) }; ApiId::COUNT])
    }

    pub(crate) fn clear(&self) {
        self.0.iter().for_each(|slot| slot.set(None));
    }
}

impl std::ops::Index<ApiId> for Slots {
    type Output = Slot;

    #[inline]
    fn index(&self, id: ApiId) -> &Slot {
        &self.0[id.index()]
    }
}
