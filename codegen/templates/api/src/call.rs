//! A *wrapper* has the signature of one API function. It packs its arguments into a type-erased [`Call`], and
//! runs [`Hooks`] around that call.

use core::ffi::c_void;
use core::marker::PhantomData;

use crate::function::{Returns, UNKNOWN, UNSUPPORTED_FEATURE, from_bits, to_bits};
use crate::sys::ze;
use crate::{ApiId, Function, RawFn};

/// What runs around the calls of a [wrapper](Function::wrapper).
///
/// No method may panic: they run below a C caller, where a panic aborts the process.
///
/// # Safety
///
/// `next` and `bypass` must give only functions that implement the function asked for.
pub unsafe trait Hooks: 'static {
    /// The function that the wrapper calls. If there is none, the call fails with `UNSUPPORTED_FEATURE`.
    fn next(id: ApiId) -> Option<RawFn>;

    /// A function to jump to at once, with no params struct and no hooks.
    #[inline]
    fn bypass(_id: ApiId) -> Option<RawFn> {
        None
    }

    /// Runs first. It may change the arguments, or give a result in place of the next function.
    #[inline]
    fn prologue(_call: &mut Call<'_>) {}

    /// Runs last, and sees the result.
    #[inline]
    fn epilogue(_call: &mut Call<'_>) {}

    /// The whole call: prologue, next function, epilogue. Replace it to keep state between them.
    ///
    /// # Safety
    ///
    /// The call must not have been made yet.
    unsafe fn run(call: &mut Call<'_>) {
        Self::prologue(call);
        if call.status().is_none() {
            match Self::next(call.id()) {
                // SAFETY: the implementor vouches for `next`, and the call is made once.
                Some(next) => unsafe { call.invoke(next) },
                None => call.fail(UNSUPPORTED_FEATURE),
            }
        }
        Self::epilogue(call);
    }
}

/// A call in progress, of any function.
///
/// Its creator must ensure that its arguments meet the spec's rules for as long as it exists.
pub struct Call<'a> {
    kind: &'static Kind,
    params: *mut c_void,
    result: Option<u64>,
    // Invariant, so that a hook cannot swap its call for one that lives longer or shorter.
    _arguments: PhantomData<*mut &'a ()>,
}

struct Kind {
    id: ApiId,
    returns: Returns,
    invoke: unsafe fn(*mut c_void, RawFn) -> u64,
}

/// # Safety
///
/// `params` must point at an `F`, and [`Function::invoke`] must be sound.
unsafe fn invoke<F: Function>(params: *mut c_void, target: RawFn) -> u64 {
    // SAFETY: the caller's promise.
    to_bits::<F>(unsafe { (*params.cast::<F>()).invoke(F::restore(target)) })
}

impl<'a> Call<'a> {
    /// A call that has no result yet, from a params struct such as Intel's tracing layer passes.
    ///
    /// # Safety
    ///
    /// For all of `'a`, the struct and what its members point at must be valid and used by this
    /// thread alone, and the arguments must meet the spec's rules for `F`.
    #[inline]
    pub unsafe fn new<F: Function>(params: *mut F::Params) -> Self {
        let kind = &const {
            Kind {
                id: F::ID,
                returns: F::RETURNS,
                invoke: invoke::<F>,
            }
        };
        Self {
            kind,
            params: params.cast(),
            result: None,
            _arguments: PhantomData,
        }
    }

    /// The function.
    #[inline]
    pub fn id(&self) -> ApiId {
        self.kind.id
    }

    /// The arguments, if this is a call of `F`.
    #[inline]
    pub fn params<F: Function>(&self) -> Option<&F> {
        // C may pass no struct for a function with no parameters.
        let params = if size_of::<F>() == 0 {
            core::ptr::dangling()
        } else {
            self.params.cast_const().cast::<F>()
        };
        // SAFETY: the id tells the type, `F` has the layout of its params struct, and that is valid.
        (self.id() == F::ID).then(|| unsafe { &*params })
    }

    /// The params struct: an array with a pointer to each argument. See [`ApiId::params`].
    #[inline]
    pub fn raw_params(&self) -> *const *mut c_void {
        self.params.cast()
    }

    /// What the call returns, if it is a call of `F` and has a result yet.
    #[inline]
    pub fn result<F: Function>(&self) -> Option<F::Output> {
        let bits = self.result.filter(|_| self.id() == F::ID)?;
        // SAFETY: the bits are those of an output of this function, or of its failure.
        Some(unsafe { from_bits(bits) })
    }

    /// What the call returns, widened with zeros. [`ApiId::returns`] tells how to read it.
    #[inline]
    pub fn raw_result(&self) -> Option<u64> {
        self.result
    }

    /// How the call ended, once it has a result.
    ///
    /// The few functions that return a value give `SUCCESS`, or `ERROR_UNKNOWN` for the value that
    /// means failure, such as a null handle.
    #[inline]
    pub fn status(&self) -> Option<ze::Result> {
        self.result.map(|bits| self.kind.returns.status(bits))
    }

    /// Makes `error` the result. `SUCCESS` is no error, and becomes `ERROR_UNKNOWN`.
    ///
    /// A function that returns a value gives the one that means failure.
    #[inline]
    pub fn fail(&mut self, error: ze::Result) {
        self.result = Some(self.kind.returns.failure(error));
    }

    /// Drops the result of an attempt that was refused, so that the call can be tried in another way.
    #[doc(hidden)]
    #[inline]
    pub fn forget_result(&mut self) -> &mut Self {
        self.result = None;
        self
    }

    /// Makes `output` the result, if this is a call of `F`.
    ///
    /// # Safety
    ///
    /// If it means success, the call's outputs must have been written as the spec says.
    #[inline]
    pub unsafe fn answer<F: Function>(&mut self, output: F::Output) {
        if self.id() == F::ID {
            self.result = Some(to_bits::<F>(output));
        }
    }

    /// Calls `target` with the arguments as they are now, and takes its result.
    ///
    /// # Safety
    ///
    /// `target` must implement this function, and the call must not have had its effect already.
    #[inline]
    pub unsafe fn invoke(&mut self, target: RawFn) {
        // SAFETY: `params` is this function's struct, and the rest is the caller's promise.
        self.result = Some(unsafe { (self.kind.invoke)(self.params, target) });
    }

    /// The bits to return for `F`. A call that was given no result has failed.
    #[inline]
    pub(crate) fn finish<F: Function>(&self) -> u64 {
        self.result
            .filter(|_| self.id() == F::ID)
            .unwrap_or(F::RETURNS.failure(UNKNOWN))
    }
}

/// The body of every wrapper.
///
/// # Safety
///
/// The arguments must meet the spec's rules for `F`.
#[inline]
pub(crate) unsafe fn hooked<H: Hooks, F: Function>(mut params: F) -> F::Output {
    // SAFETY: `F` has the layout of its params struct, and outlives the call, which is new.
    unsafe {
        let mut call = Call::new::<F>((&raw mut params).cast());
        H::run(&mut call);
        from_bits(call.finish::<F>())
    }
}
