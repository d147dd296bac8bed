//! A function as a type.

use core::fmt::Debug;
use core::mem::transmute_copy;

use crate::sys::ze;
use crate::{ApiId, Hooks};

/// A pointer to any function. It must be given back its true type before it is called.
pub type RawFn = unsafe extern "C" fn();

/// One function of the API.
///
/// The implementing type names the function, and a reference to it gives the arguments of a call in
/// progress: it has an [`Arg`] for each parameter, and the layout of [`Params`](Self::Params).
pub trait Function: Sealed + Sized + 'static {
    /// The same function as a value.
    const ID: ApiId;
    /// A pointer to it.
    type Pfn: Copy + Send + Sync;
    /// Its params struct, as Intel's tracing layer passes it.
    type Params;
    /// What it returns. For nearly all that is [`ze::Result`].
    type Output: Copy + Debug + 'static;

    /// A function with the same signature that runs `H` around each call.
    fn wrapper<H: Hooks>() -> Self::Pfn;

    /// Calls `target` with the arguments as they are now.
    ///
    /// # Safety
    ///
    /// They must meet the spec's rules for this function, and `target` must implement it.
    unsafe fn invoke(&self, target: Self::Pfn) -> Self::Output;

    /// Forgets the type of a pointer.
    #[inline]
    fn erase(pointer: Self::Pfn) -> RawFn {
        // SAFETY: the trait is sealed, and each `Pfn` is a function pointer.
        unsafe { transmute_copy(&pointer) }
    }

    /// Gives a pointer this function's type. Calling it is only sound if that is its true type.
    #[inline]
    fn restore(pointer: RawFn) -> Self::Pfn {
        // SAFETY: as in `erase`. Each `Pfn` is unsafe to call.
        unsafe { transmute_copy(&pointer) }
    }
}

/// Keeps [`Function`] to the generated types.
pub trait Sealed {
    #[doc(hidden)]
    const RETURNS: Returns;
}

/// How a function tells of failure.
#[derive(Clone, Copy)]
pub enum Returns {
    /// By a `ze::Result`.
    Code,
    /// By returning these bits, such as a null handle.
    Sentinel(u64),
    /// Not at all.
    Nothing,
}

impl Returns {
    #[inline]
    pub(crate) const fn status(self, bits: u64) -> ze::Result {
        match self {
            Self::Code => ze::Result(bits as u32),
            Self::Sentinel(sentinel) if bits == sentinel => UNKNOWN,
            _ => ze::Result(0),
        }
    }

    pub(crate) const fn failure(self, error: ze::Result) -> u64 {
        match self {
            Self::Code if error.0 == 0 => UNKNOWN.0 as u64,
            Self::Code => error.0 as u64,
            Self::Sentinel(sentinel) => sentinel,
            Self::Nothing => 0,
        }
    }
}

// By value, because these two are all that this crate needs of a spec's list of errors.
pub(crate) const UNKNOWN: ze::Result = ze::Result(0x7fff_fffe);
pub(crate) const UNSUPPORTED_FEATURE: ze::Result = ze::Result(0x7800_0003);

/// A return value as a number. The generator allows only scalars there.
#[inline]
pub(crate) fn to_bits<F: Function>(output: F::Output) -> u64 {
    // SAFETY: a scalar has no padding, and each arm reads exactly its size.
    unsafe {
        match size_of::<F::Output>() {
            0 => 0,
            1 => transmute_copy::<_, u8>(&output).into(),
            2 => transmute_copy::<_, u16>(&output).into(),
            4 => transmute_copy::<_, u32>(&output).into(),
            _ => transmute_copy(&output),
        }
    }
}

/// # Safety
///
/// `T` must be `()`, or the output of a function whose [`to_bits`] or failure `bits` are.
#[inline]
pub(crate) unsafe fn from_bits<T>(bits: u64) -> T {
    // SAFETY: each arm reads no more than it is given, and the caller vouches for the value.
    unsafe {
        match size_of::<T>() {
            1 => transmute_copy(&(bits as u8)),
            2 => transmute_copy(&(bits as u16)),
            4 => transmute_copy(&(bits as u32)),
            _ => transmute_copy(&bits),
        }
    }
}

/// An argument of a call in progress. It can only be borrowed, so it cannot outlive the call.
#[repr(transparent)]
pub struct Arg<T>(pub(crate) *mut T);

impl<T: Copy> Arg<T> {
    /// Its value now.
    #[inline]
    pub fn get(&self) -> T {
        // SAFETY: it points at the argument, which lives as long as the call, on this thread.
        unsafe { self.0.read() }
    }

    /// Changes what later hooks and the driver will see.
    ///
    /// # Safety
    ///
    /// The arguments together must still meet the spec's rules, until the call ends.
    #[inline]
    pub unsafe fn set(&self, value: T) {
        // SAFETY: as in `get`, and no reference to the argument exists.
        unsafe { self.0.write(value) }
    }
}

impl<T: Copy + Debug> Debug for Arg<T> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.get().fmt(f)
    }
}

/// Generic code that [`ApiId::visit`] runs with the function's type.
pub trait Visitor {
    /// What it gives.
    type Output;

    /// Runs for the function `F`.
    fn visit<F: Function>(self) -> Self::Output;
}
