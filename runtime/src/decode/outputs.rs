//! Reading what the driver has written, with the types of a typed hook.

use level_zero_api::describe::{Count, Direction, Field, Shape};
use level_zero_api::{Arg, ze};

use super::{Call, memory, walk};

/// The outputs of a call. It has none unless the call has succeeded.
///
/// ```
/// use level_zero::{Tracer, ze};
///
/// let builder = Tracer::builder().after_with_outputs(|params: &ze::MemAllocHost, _result, outputs| {
///     if let Some(address) = outputs.get(&params.pptr) {
///         println!("{} bytes at {address:?}", params.size.get());
///     }
/// });
/// ```
#[derive(Clone, Copy)]
pub struct Outputs<'a, 'call>(&'a Call<'call>);

impl<'call> Call<'call> {
    /// Its outputs, for the arguments that [`params`](level_zero_api::Call::params) gives.
    #[inline]
    pub fn outputs(&self) -> Outputs<'_, 'call> {
        Outputs(self)
    }
}

impl Outputs<'_, '_> {
    /// The value behind a parameter that the driver writes.
    ///
    /// It is `None` for a null pointer, for an array, and for an address that may be device memory.
    pub fn get<T: Copy>(self, argument: &Arg<*mut T>) -> Option<T> {
        let param = self.written(argument)?;
        // SAFETY: the driver has written one value there.
        (param.shape() == Shape::Pointer).then(|| unsafe { read(param, argument.get()) })?
    }

    /// The elements that the driver has written into an array. It is empty if the caller only asked for the count.
    pub fn array<T: Copy>(self, argument: &Arg<*mut T>) -> Vec<T> {
        let Some(param) = self.written(argument) else {
            return Vec::new();
        };
        let length = match param.shape() {
            Shape::Counted(Count::Fixed(length)) => length.into(),
            Shape::Counted(count) => {
                // SAFETY: it is the parameter's own count.
                unsafe { walk::parameter_count(self.0, param, count) }.unwrap_or(0)
            }
            _ => 0,
        };
        // SAFETY: the caller's array has this many elements, and the driver has written them.
        let element = |index| unsafe { read(param, argument.get().wrapping_add(index)) };
        (0..length).map_while(element).collect()
    }

    /// The parameter, if this is an argument of the call and points at values of `T` that the driver has written.
    fn written<T>(self, argument: &Arg<*mut T>) -> Option<Field> {
        let offset = (&raw const *argument)
            .addr()
            .checked_sub(self.0.raw_params().addr())?;
        let param = self
            .0
            .id()
            .params()
            .find(|param| param.offset() == offset)?;
        let is_written = self.0.status() == Some(ze::Result::SUCCESS)
            && param.direction() != Direction::In
            && param.ty().size() == size_of::<T>()
            && !argument.get().is_null();
        is_written.then_some(param)
    }
}

/// # Safety
///
/// `at` must be where the driver has written a value of this parameter, whose type is `T`.
unsafe fn read<T>(param: Field, at: *const T) -> Option<T> {
    // SAFETY: the caller's promise. Any bytes are a value of a type of the API.
    unsafe {
        match param.may_be_unreadable() {
            true => memory::try_read(at),
            false => Some(at.read_unaligned()),
        }
    }
}
