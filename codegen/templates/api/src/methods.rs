//! A typed method for every function, over any way of finding the function.

use crate::function::{from_bits, to_bits};
use crate::sys::ze;
use crate::{ApiId, Call, Function, RawFn};

/// Finds the functions behind [`Methods`].
///
/// # Safety
///
/// `direct` must give only functions that implement the function asked for.
#[doc(hidden)]
pub unsafe trait Dispatch {
    /// Why a call failed.
    type Error;

    /// A function to call with nothing in between. This is the fast path.
    fn direct(&self, id: ApiId) -> Option<RawFn>;

    /// Makes a call for which there is no direct function, and leaves the result in it.
    ///
    /// # Safety
    ///
    /// The call must not have been made yet.
    unsafe fn dispatch(&self, call: &mut Call<'_>) -> Result<(), Self::Error>;

    /// The error for a call that was made, and ended with a `status` other than `SUCCESS`.
    fn error(&self, id: ApiId, status: ze::Result) -> Self::Error;
}

/// Every function as a method, named in snake case with its prefix.
///
/// Each gives `Ok` for `SUCCESS`, or the value of one of the few functions that return one.
/// A `Driver` of the crate `level-zero` has them all, and its `D::Error` is that crate's `CallError`.
#[repr(transparent)]
pub struct Methods<D>(#[doc(hidden)] pub D);

impl<D: Dispatch> Methods<D> {
    /// # Safety
    ///
    /// `V` must be `()` or `F::Output`.
    #[inline]
    pub(crate) unsafe fn returned<F: Function, V>(&self, output: F::Output) -> Result<V, D::Error> {
        // SAFETY: the caller's promise.
        unsafe { self.outcome::<F, V>(to_bits::<F>(output)) }
    }

    /// # Safety
    ///
    /// As for `returned`, and the arguments must meet the spec's rules for `F`.
    #[inline]
    pub(crate) unsafe fn routed<F: Function, V>(&self, mut params: F) -> Result<V, D::Error> {
        // SAFETY: `F` has the layout of its params struct, and outlives the call, which is new.
        unsafe {
            let mut call = Call::new::<F>((&raw mut params).cast());
            self.0.dispatch(&mut call)?;
            self.outcome::<F, V>(call.finish::<F>())
        }
    }

    /// # Safety
    ///
    /// As for [`from_bits`].
    #[inline]
    unsafe fn outcome<F: Function, V>(&self, bits: u64) -> Result<V, D::Error> {
        match F::RETURNS.status(bits).check() {
            // SAFETY: the caller's promise.
            Ok(()) => Ok(unsafe { from_bits(bits) }),
            Err(status) => Err(self.0.error(F::ID, status)),
        }
    }
}
