//! A user's pair of closures, with their types erased and their panics contained.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use level_zero_api::RawFn;

use super::hub::Handles;
use super::thread::{ALL_SILENT, STATE_ALIGN, Thread};
use crate::decode::Counts;
use crate::{ApiId, Call, api};

/// The most that one prologue may pass to its epilogue, in bytes.
const MAX_STATE: usize = 256;

pub(super) trait Pair: Send + Sync {
    /// # Safety
    ///
    /// `state` must be aligned, and have room for the pair's state.
    unsafe fn before(&self, call: &mut Call<'_>, state: *mut u8);

    /// # Safety
    ///
    /// `state` must be as `before` left it, on the same thread. It is used up.
    unsafe fn after(&self, call: &mut Call<'_>, state: *mut u8);

    /// A whole outermost call with this as its only pair. In one function, the state can stay in registers.
    ///
    /// # Safety
    ///
    /// `target` must implement the call's function, and the call must not have been made yet.
    unsafe fn around(
        &self,
        raw: &mut api::Call<'_>,
        target: RawFn,
        thread: &Thread,
        counts: &Counts,
        handles: Handles,
    );
}

pub(super) struct Hook {
    /// The one function that it is for, if it is not for all.
    pub(super) function: Option<ApiId>,
    pub(super) state_size: usize,
    pub(super) pair: Box<dyn Pair>,
}

struct Closures<B, A, S> {
    before: B,
    after: A,
    panics: Arc<AtomicU64>,
    _state: PhantomData<fn(S) -> S>,
}

impl Hook {
    /// `after` is passed over where `before` gives nothing, or panics.
    pub(super) fn new<S: 'static>(
        function: Option<ApiId>,
        panics: &Arc<AtomicU64>,
        before: impl Fn(&mut Call<'_>) -> Option<S> + Send + Sync + 'static,
        after: impl Fn(&Call<'_>, S) + Send + Sync + 'static,
    ) -> Self {
        const {
            assert!(
                size_of::<S>() <= MAX_STATE,
                "a hook's state has at most 256 bytes: box it"
            );
            assert!(
                align_of::<S>() <= STATE_ALIGN,
                "a hook's state is aligned to at most 16 bytes: box it"
            );
        }
        let pair = Box::new(Closures {
            before,
            after,
            panics: Arc::clone(panics),
            _state: PhantomData,
        });
        Self {
            function,
            state_size: size_of::<Option<S>>().next_multiple_of(STATE_ALIGN),
            pair,
        }
    }
}

impl<B, A, S> Closures<B, A, S> {
    #[inline(always)]
    fn contain<T>(&self, hook: impl FnOnce() -> T) -> Option<T> {
        let value = super::contain(hook);
        if value.is_none() {
            self.panics.fetch_add(1, Relaxed);
        }
        value
    }
}

impl<B, A, S> Pair for Closures<B, A, S>
where
    B: Fn(&mut Call<'_>) -> Option<S> + Send + Sync,
    A: Fn(&Call<'_>, S) + Send + Sync,
{
    unsafe fn before(&self, call: &mut Call<'_>, state: *mut u8) {
        let value = self
            .contain(
                #[inline(always)]
                || (self.before)(call),
            )
            .flatten();
        // SAFETY: the caller's promise.
        unsafe { state.cast::<Option<S>>().write(value) }
    }

    unsafe fn after(&self, call: &mut Call<'_>, state: *mut u8) {
        // SAFETY: the caller's promise.
        if let Some(value) = unsafe { state.cast::<Option<S>>().read() } {
            self.contain(
                #[inline(always)]
                || (self.after)(call, value),
            );
        }
    }

    unsafe fn around(
        &self,
        raw: &mut api::Call<'_>,
        target: RawFn,
        thread: &Thread,
        counts: &Counts,
        handles: Handles,
    ) {
        // Not shared with `before` and `after`: through common methods, zetrace's recorder takes 8% more instructions.
        let mut call = Call::new(raw, handles, [0; 2]);
        thread.silence.set(ALL_SILENT);
        let value = self
            .contain(
                #[inline(always)]
                || (self.before)(&mut call),
            )
            .flatten();
        thread.silence.set(0);
        if call.raw_result().is_none() {
            call.note_room(counts);
            // SAFETY: the caller's promise, and no hook has answered.
            unsafe { call.raw_mut().invoke(target) };
        }
        if let Some(value) = value {
            thread.silence.set(ALL_SILENT);
            self.contain(
                #[inline(always)]
                || (self.after)(&call, value),
            );
            thread.silence.set(0);
        }
    }
}
