//! A prologue and an epilogue in C, with the signature of `zelTracer`'s callbacks.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use level_zero_api::{self as api, ApiId, RawFn};

use super::fence::{free_fence, light_fence};
use super::pair::{Around, Hook, Pair, state_size};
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

/// Decides whether the callbacks run for a call.
pub(crate) type Filter = Arc<dyn Fn(&Call<'_>) -> bool + Send + Sync>;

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

extern "C" fn nothing<R>(_: *const *mut c_void, _: R, _: *mut c_void, _: *mut *mut c_void) {}

struct CallbackPair<R, W> {
    /// The prologue and the epilogue. Each is always a `Callback<R>`.
    callbacks: [AtomicPtr<()>; 2],
    user_data: AtomicPtr<c_void>,
    is_wanted: W,
    _result: PhantomData<fn(R)>,
}

/// The word that the prologue passes to the epilogue, or `None` if the filter rejected the call.
type State = Option<*mut c_void>;

impl Hook {
    /// # Safety
    ///
    /// Each callback must have the type of this function's, and be sound to run on any thread until the hook's set is closed.
    pub(crate) unsafe fn callbacks(
        function: ApiId,
        callbacks: Callbacks,
        filter: Option<Filter>,
    ) -> Self {
        // SAFETY: the caller's promise.
        let pair = unsafe {
            match filter {
                Some(filter) => pair(function, callbacks, move |call| {
                    catch_panic(|| filter(call)) == Some(true)
                }),
                None => pair(function, callbacks, |_| true),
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

/// # Safety
///
/// As for [`Hook::callbacks`].
unsafe fn pair<W>(function: ApiId, callbacks: Callbacks, is_wanted: W) -> Box<dyn Pair>
where
    W: Fn(&Call<'_>) -> bool + Send + Sync + 'static,
{
    // SAFETY: the caller's promise, and the result has the size of the type.
    unsafe {
        match function.returns().size() {
            ..=4 => Box::new(CallbackPair::<u32, W>::new(callbacks, is_wanted)),
            _ => Box::new(CallbackPair::<usize, W>::new(callbacks, is_wanted)),
        }
    }
}

impl<R: Returned, W> CallbackPair<R, W> {
    /// # Safety
    ///
    /// As for [`Hook::callbacks`], and the callbacks must take an `R`.
    unsafe fn new(callbacks: Callbacks, is_wanted: W) -> Self {
        let slot = |callback: Option<RawFn>| {
            AtomicPtr::new(callback.map_or(nothing::<R> as *mut (), |it| it as *mut ()))
        };
        Self {
            callbacks: [callbacks.prologue, callbacks.epilogue].map(slot),
            user_data: AtomicPtr::new(callbacks.user_data),
            is_wanted,
            _result: PhantomData,
        }
    }

    /// Runs the prologue for a `PHASE` of 0, and the epilogue for 1.
    ///
    /// # Safety
    ///
    /// The call must be of the pair's function. The thread must have become silent, and then passed a light fence.
    #[inline(always)]
    unsafe fn run<const PHASE: usize>(&self, raw: &api::Call<'_>, word: &mut *mut c_void) {
        let result = R::from_bits(raw.raw_result().filter(|_| PHASE == 1).unwrap_or(0));
        // SAFETY: the constructor's promise, and the caller's.
        unsafe {
            let callback =
                std::mem::transmute::<*mut (), Callback<R>>(self.callbacks[PHASE].load(Relaxed));
            callback(raw.raw_params(), result, self.user_data.load(Relaxed), word);
        }
    }
}

impl<R: Returned, W: Fn(&Call<'_>) -> bool + Send + Sync> Pair for CallbackPair<R, W> {
    unsafe fn before(&self, call: &mut Call<'_>, state: *mut u8) {
        light_fence();
        // SAFETY: the caller's promise.
        unsafe {
            state
                .cast::<State>()
                .write((self.is_wanted)(call).then(null_mut));
            if let Some(word) = &mut *state.cast::<State>() {
                self.run::<0>(call, word);
            }
        }
    }

    unsafe fn after(&self, call: &mut Call<'_>, state: *mut u8) {
        light_fence();
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(word) = &mut *state.cast::<State>() {
                self.run::<1>(call, word);
            }
        }
    }

    fn close(&self) {
        for callback in &self.callbacks {
            callback.store(nothing::<R> as *mut (), SeqCst);
        }
    }
}

impl<R: Returned, W: Fn(&Call<'_>) -> bool> Around for CallbackPair<R, W> {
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
        free_fence();
        let is_wanted = (self.is_wanted)(&Call::new(raw, handles, [0; 2]));
        // SAFETY: the caller's promise.
        unsafe {
            if is_wanted {
                self.run::<0>(raw, &mut word);
            }
            thread.set_silence(0);
            raw.invoke(target);
            if is_wanted {
                thread.set_silence(ALL_SILENT);
                free_fence();
                self.run::<1>(raw, &mut word);
                thread.set_silence(0);
            }
        }
    }
}
