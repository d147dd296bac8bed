//! A *pair* is a prologue and its epilogue, with their types erased. Panics of closures are caught here.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use level_zero_api::{self as api, ApiId, Function, RawFn};

use super::thread::{ALL_SILENT, STATE_ALIGN, Thread};
use crate::decode::{Call, Counts, Handles};
use crate::os::catch_panic;

/// The most that one prologue may pass to its epilogue, in bytes.
const MAX_STATE: usize = 256;

/// A pair is given only calls of the functions that its [`Hook`] is for.
pub(super) trait Pair: Around + Send + Sync {
    /// # Safety
    ///
    /// `state` must be aligned, and have room for the pair's state.
    unsafe fn before(&self, call: &mut Call<'_>, state: *mut u8);

    /// # Safety
    ///
    /// `state` must be as `before` left it, on the same thread. It is used up.
    unsafe fn after(&self, call: &mut Call<'_>, state: *mut u8);

    /// If the pair calls C, stops it from doing so from now on.
    fn close(&self) {}
}

/// One pair, or all the pairs of a function.
pub(super) trait Around {
    /// Runs the prologues, the call and the epilogues, for a thread's outermost call where the fence is free. It
    /// is one function so that a pair's state can stay in registers.
    ///
    /// # Safety
    ///
    /// `target` must implement the call's function, and the call must have no result yet.
    unsafe fn around(
        &self,
        raw: &mut api::Call<'_>,
        target: RawFn,
        thread: &Thread,
        counts: &Counts,
        handles: Handles,
    );
}

pub(crate) struct Hook {
    /// The one function that it is for, if it is not for all.
    pub(super) function: Option<ApiId>,
    /// Whether it may read arrays that the driver fills, whose lengths then have to be noted.
    pub(super) decodes: bool,
    pub(super) state_size: usize,
    pub(super) pair: Box<dyn Pair>,
}

/// Two closures that take a [`Call`], or with `F` the arguments of that function.
struct Closures<B, A, S, F = ()> {
    before: B,
    after: A,
    panics: Arc<AtomicU64>,
    _types: PhantomData<fn(S, F) -> S>,
}

impl Hook {
    /// `after` is skipped if `before` returns `None` or panics.
    pub(crate) fn new<S: 'static>(
        function: Option<ApiId>,
        panics: &Arc<AtomicU64>,
        before: impl Fn(&mut Call<'_>) -> Option<S> + Send + Sync + 'static,
        after: impl Fn(&Call<'_>, S) + Send + Sync + 'static,
    ) -> Self {
        Self {
            function,
            decodes: true,
            state_size: state_size::<S>(),
            pair: Box::new(Closures::<_, _, S>::new(before, after, panics)),
        }
    }

    /// A hook that needs only the arguments and the result of `F`, which is cheaper.
    pub(crate) fn typed<F: Function, S: 'static>(
        panics: &Arc<AtomicU64>,
        before: impl Fn(&F) -> S + Send + Sync + 'static,
        after: impl Fn(&F, F::Output, S) + Send + Sync + 'static,
    ) -> Self {
        Self {
            function: Some(F::ID),
            decodes: false,
            state_size: state_size::<S>(),
            pair: Box::new(Typed(Closures::<_, _, S, F>::new(before, after, panics))),
        }
    }
}

pub(super) const fn state_size<S>() -> usize {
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
    size_of::<Option<S>>().next_multiple_of(STATE_ALIGN)
}

impl<B, A, S, F> Closures<B, A, S, F> {
    fn new(before: B, after: A, panics: &Arc<AtomicU64>) -> Self {
        Self {
            before,
            after,
            panics: Arc::clone(panics),
            _types: PhantomData,
        }
    }

    #[inline(always)]
    fn run<T>(&self, hook: impl FnOnce() -> T) -> Option<T> {
        let value = catch_panic(hook);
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
            .run(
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
            self.run(
                #[inline(always)]
                || (self.after)(call, value),
            );
        }
    }
}

impl<B, A, S> Around for Closures<B, A, S>
where
    B: Fn(&mut Call<'_>) -> Option<S>,
    A: Fn(&Call<'_>, S),
{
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
        thread.set_silence(ALL_SILENT);
        let value = self
            .run(
                #[inline(always)]
                || (self.before)(&mut call),
            )
            .flatten();
        thread.set_silence(0);
        if call.raw_result().is_none() {
            call.note_room(counts);
            // SAFETY: the caller's promise, and no hook has answered.
            unsafe { call.raw_mut().invoke(target) };
        }
        if let Some(value) = value {
            thread.set_silence(ALL_SILENT);
            self.run(
                #[inline(always)]
                || (self.after)(&call, value),
            );
            thread.set_silence(0);
        }
    }
}

struct Typed<B, A, S, F>(Closures<B, A, S, F>);

impl<B, A, S, F: Function> Pair for Typed<B, A, S, F>
where
    B: Fn(&F) -> S + Send + Sync,
    A: Fn(&F, F::Output, S) + Send + Sync,
{
    unsafe fn before(&self, call: &mut Call<'_>, state: *mut u8) {
        let value = call
            .params()
            .and_then(|params| self.0.run(|| (self.0.before)(params)));
        // SAFETY: the caller's promise.
        unsafe { state.cast::<Option<S>>().write(value) }
    }

    unsafe fn after(&self, call: &mut Call<'_>, state: *mut u8) {
        // SAFETY: the caller's promise.
        if let Some(value) = unsafe { state.cast::<Option<S>>().read() }
            && let (Some(params), Some(result)) = (call.params(), call.result::<F>())
        {
            self.0.run(|| (self.0.after)(params, result, value));
        }
    }
}

impl<B, A, S, F: Function> Around for Typed<B, A, S, F>
where
    B: Fn(&F) -> S,
    A: Fn(&F, F::Output, S),
{
    unsafe fn around(
        &self,
        raw: &mut api::Call<'_>,
        target: RawFn,
        thread: &Thread,
        _: &Counts,
        _: Handles,
    ) {
        // SAFETY: a pair is given only calls of its own function.
        let params: &F = unsafe { raw.params().unwrap_unchecked() };
        thread.set_silence(ALL_SILENT);
        let value = self.0.run(|| (self.0.before)(params));
        thread.set_silence(0);
        // SAFETY: the caller's promise.
        let result = unsafe { params.invoke(F::restore(target)) };
        if let Some(value) = value {
            thread.set_silence(ALL_SILENT);
            self.0.run(|| (self.0.after)(params, result, value));
            thread.set_silence(0);
        }
        // SAFETY: the call is still that of `F`, and this is what the function has returned.
        unsafe {
            std::hint::assert_unchecked(raw.id() == F::ID);
            raw.answer::<F>(result);
        }
    }
}
