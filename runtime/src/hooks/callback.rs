//! A prologue and an epilogue in C, with the signature of `zelTracer`'s callbacks.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use level_zero_api::{self as api, ApiId, RawFn};

use super::fence::{heavy_fence, light_fence};
use super::pair::{Hook, Pair, state_size};
use super::thread::{ALL_SILENT, Thread};
use crate::decode::{Call, Counts, Handles};
use crate::os::catch_panic;

/// The callbacks of one function.
#[derive(Clone, Copy, Default)]
pub(crate) struct Callbacks {
    pub(crate) prologue: Option<RawFn>,
    pub(crate) epilogue: Option<RawFn>,
    pub(crate) user_data: *mut c_void,
}

// SAFETY: only the callbacks follow the user data, and they are made to run on any thread.
unsafe impl Send for Callbacks {}
// SAFETY: as for `Send`.
unsafe impl Sync for Callbacks {}

type Filter = Box<dyn Fn(&Call<'_>) -> bool + Send + Sync>;

/// Decides whether the callbacks of one tracer run.
pub(crate) struct Gate {
    is_closed: AtomicBool,
    filter: Option<Filter>,
}

impl Gate {
    pub(crate) fn new(filter: Option<Filter>) -> Self {
        let is_closed = AtomicBool::new(false);
        Self { is_closed, filter }
    }

    /// From now on, a thread either starts no callback, or can be seen to be in a hook.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, SeqCst);
        // Without the fence, a callback could start only in the nanoseconds until the store arrives.
        let _ = heavy_fence();
    }

    /// The thread must be silent.
    #[inline(always)]
    fn is_open(&self) -> bool {
        light_fence();
        !self.is_closed.load(Relaxed)
    }
}

/// What a callback gets as the call's result: a `u32`, or a `usize` for a handle.
trait Returned: Copy + 'static {
    fn from_bits(bits: u64) -> Self;
}

impl Returned for u32 {
    fn from_bits(bits: u64) -> Self {
        bits as Self
    }
}

impl Returned for usize {
    fn from_bits(bits: u64) -> Self {
        bits as Self
    }
}

type Callback<R> = unsafe extern "C" fn(*const *mut c_void, R, *mut c_void, *mut *mut c_void);

struct CallbackPair<R> {
    prologue: Callback<R>,
    epilogue: Callback<R>,
    callbacks: Callbacks,
    gate: Arc<Gate>,
}

/// The word that the prologue leaves for the epilogue, unless the filter has refused the call.
type State = Option<*mut c_void>;

impl Hook {
    /// # Safety
    ///
    /// Each callback must have the type of this function's, and be sound to run on any thread until the gate closes.
    pub(crate) unsafe fn callbacks(
        function: ApiId,
        callbacks: Callbacks,
        gate: &Arc<Gate>,
    ) -> Self {
        // SAFETY: the caller's promise, and the result has the size of the type.
        let pair: Box<dyn Pair> = unsafe {
            match function.returns().size() {
                ..=4 => Box::new(CallbackPair::<u32>::new(callbacks, gate)),
                _ => Box::new(CallbackPair::<usize>::new(callbacks, gate)),
            }
        };
        Self {
            function: Some(function),
            decodes: false,
            state_size: state_size::<*mut c_void>(),
            pair,
        }
    }
}

impl<R: Returned> CallbackPair<R> {
    /// # Safety
    ///
    /// As for [`Hook::callbacks`], and the callbacks must take an `R`.
    unsafe fn new(callbacks: Callbacks, gate: &Arc<Gate>) -> Self {
        extern "C" fn nothing<R>(_: *const *mut c_void, _: R, _: *mut c_void, _: *mut *mut c_void) {
        }
        let typed = |callback: Option<RawFn>| match callback {
            // SAFETY: the caller's promise.
            Some(callback) => unsafe { std::mem::transmute::<RawFn, Callback<R>>(callback) },
            None => nothing::<R>,
        };
        Self {
            prologue: typed(callbacks.prologue),
            epilogue: typed(callbacks.epilogue),
            callbacks,
            gate: Arc::clone(gate),
        }
    }

    /// The thread must be silent.
    #[inline(always)]
    fn is_wanted(&self, raw: &mut api::Call<'_>, handles: Handles) -> bool {
        #[cold]
        fn ask(filter: &Filter, raw: &mut api::Call<'_>, handles: Handles) -> bool {
            catch_panic(|| filter(&Call::new(raw, handles, [0; 2]))) == Some(true)
        }
        self.gate
            .filter
            .as_ref()
            .is_none_or(|filter| ask(filter, raw, handles))
    }

    /// The thread must be silent.
    #[inline(always)]
    fn run(&self, callback: Callback<R>, raw: &api::Call<'_>, result: u64, word: &mut *mut c_void) {
        if self.gate.is_open() {
            let (result, data) = (R::from_bits(result), self.callbacks.user_data);
            // SAFETY: the constructor's promise, and these are the params of a call of its function.
            unsafe { callback(raw.raw_params(), result, data, word) };
        }
    }
}

impl<R: Returned> Pair for CallbackPair<R> {
    unsafe fn before(&self, call: &mut Call<'_>, state: *mut u8) {
        let handles = call.handles();
        let word = self.is_wanted(call.raw_mut(), handles).then(null_mut);
        // SAFETY: the caller's promise.
        let state = unsafe {
            state.cast::<State>().write(word);
            &mut *state.cast::<State>()
        };
        if let Some(word) = state {
            self.run(self.prologue, call, 0, word);
        }
    }

    unsafe fn after(&self, call: &mut Call<'_>, state: *mut u8) {
        // SAFETY: the caller's promise.
        if let Some(word) = unsafe { &mut *state.cast::<State>() } {
            self.run(self.epilogue, call, call.raw_result().unwrap_or(0), word);
        }
    }

    unsafe fn around(
        &self,
        raw: &mut api::Call<'_>,
        target: RawFn,
        thread: &Thread,
        _: &Counts,
        handles: Handles,
    ) {
        let mut word = null_mut();
        thread.set_silence(ALL_SILENT);
        if !self.is_wanted(raw, handles) {
            thread.set_silence(0);
            // SAFETY: the caller's promise.
            return unsafe { raw.invoke(target) };
        }
        self.run(self.prologue, raw, 0, &mut word);
        thread.set_silence(0);
        // SAFETY: the caller's promise.
        unsafe { raw.invoke(target) };
        thread.set_silence(ALL_SILENT);
        self.run(self.epilogue, raw, raw.raw_result().unwrap_or(0), &mut word);
        thread.set_silence(0);
    }
}
