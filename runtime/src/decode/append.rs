//! One view of every function that appends a command.

use std::ffi::c_void;
use std::fmt;

use level_zero_api::describe::{Count, Shape};
use level_zero_api::{Action, Meaning, Purpose};

use super::{Call, memory};
use level_zero_api::ze;

/// The arguments of any call that appends a command.
///
/// A struct that is not readable is `None`, and such an array is empty. That can happen only behind a
/// pointer that [may be unreadable](crate::api::describe::Field::may_be_unreadable).
///
/// ```
/// use level_zero::api::Action;
///
/// let builder = level_zero::Tracer::builder().before_every(|call| {
///     if let Some(append) = call.append()
///         && append.action() == Action::Launch
///     {
///         println!("{:?} on {:?}: {:?}", append.kernels(), append.command_list(), append.group_count());
///     }
/// });
/// ```
#[derive(Clone, Copy)]
pub struct Append<'a> {
    params: *const *mut c_void,
    meaning: Meaning,
    _call: std::marker::PhantomData<&'a ()>,
}

impl Call<'_> {
    /// The command that this call appends, if it appends one.
    #[inline]
    pub fn append(&self) -> Option<Append<'_>> {
        let meaning = self.id().meaning();
        meaning.is_append().then(|| Append {
            params: self.raw_params(),
            meaning,
            _call: std::marker::PhantomData,
        })
    }
}

impl<'a> Append<'a> {
    /// What the command does.
    #[inline]
    pub fn action(self) -> Action {
        self.meaning.action()
    }

    /// The command list that gets the command.
    #[inline]
    pub fn command_list(self) -> ze::CommandListHandle {
        // SAFETY: the purpose implies the type.
        unsafe { self.value(Purpose::CommandList) }.unwrap_or_default()
    }

    /// The kernel of a launch of one kernel.
    #[inline]
    pub fn kernel(self) -> Option<ze::KernelHandle> {
        // SAFETY: the purpose implies the type.
        unsafe { self.value(Purpose::Kernel) }
    }

    /// The kernels of any launch.
    pub fn kernels(self) -> Vec<ze::KernelHandle> {
        match self.kernel() {
            Some(kernel) => vec![kernel],
            // SAFETY: the purpose implies the type.
            None => unsafe { self.array(Purpose::Kernels) }.collect(),
        }
    }

    /// The number of work-groups, unless the launch is indirect.
    #[inline]
    pub fn group_count(self) -> Option<ze::GroupCount> {
        // SAFETY: the purpose implies the type.
        unsafe { self.structure(Purpose::GroupCount) }
    }

    /// The size of a work-group, if the call has it as an argument. Otherwise `zeKernelSetGroupSize` has set it.
    #[inline]
    pub fn group_size(self) -> Option<[u32; 3]> {
        // SAFETY: `ze_group_size_t` is three `uint32_t`. Specs before 1.14 do not have the struct.
        unsafe { self.value(Purpose::GroupSize) }
    }

    /// The address that a copy reads, unless it reads an image.
    #[inline]
    pub fn source(self) -> Option<*const c_void> {
        // SAFETY: the purpose implies the type.
        unsafe { self.value(Purpose::Source) }
    }

    /// The address that a copy or a fill writes, unless it writes an image.
    #[inline]
    pub fn destination(self) -> Option<*const c_void> {
        // SAFETY: the purpose implies the type.
        unsafe { self.value(Purpose::Destination) }
    }

    /// The bytes that a copy or a fill writes. It is `None` for a copy of an image.
    #[inline]
    pub fn bytes(self) -> Option<u64> {
        // SAFETY: the purposes imply the types.
        unsafe {
            if let Some(size) = self.value::<usize>(Purpose::Size) {
                return Some(size as u64);
            }
            let region: ze::CopyRegion = self.structure(Purpose::Region)?;
            // A depth of zero means a region of two dimensions.
            let area = u64::from(region.width) * u64::from(region.height);
            area.checked_mul(region.depth.max(1).into())
        }
    }

    /// The event that the command signals when it ends, if it was given one.
    #[inline]
    pub fn signal_event(self) -> Option<ze::EventHandle> {
        // SAFETY: the purpose implies the type.
        let event: ze::EventHandle = unsafe { self.value(Purpose::SignalEvent) }?;
        (!event.is_null()).then_some(event)
    }

    /// The events that the command waits for before it starts.
    #[inline]
    pub fn wait_events(self) -> impl ExactSizeIterator<Item = ze::EventHandle> + Clone + 'a {
        // SAFETY: the purpose implies the type.
        unsafe { self.array(Purpose::WaitEvents) }
    }

    /// The regular command lists that the command submits.
    pub fn command_lists(
        self,
    ) -> impl ExactSizeIterator<Item = ze::CommandListHandle> + Clone + 'a {
        // SAFETY: the purpose implies the type.
        unsafe { self.array(Purpose::CommandLists) }
    }

    /// # Safety
    ///
    /// The function must have a parameter of type `T` with this index.
    #[inline]
    unsafe fn argument<T>(self, index: usize) -> T {
        // SAFETY: the params struct has a pointer to each argument.
        unsafe { self.params.add(index).read().cast::<T>().read() }
    }

    /// # Safety
    ///
    /// The purpose must imply a value of type `T`.
    #[inline]
    unsafe fn value<T>(self, purpose: Purpose) -> Option<T> {
        // SAFETY: the caller's promise.
        Some(unsafe { self.argument(self.meaning.index(purpose)?) })
    }

    /// # Safety
    ///
    /// The purpose must imply a `T` or a pointer to one, and any bytes must be a valid `T`.
    #[inline]
    unsafe fn structure<T: Copy>(self, purpose: Purpose) -> Option<T> {
        let param = self.meaning.param(purpose)?;
        // SAFETY: the caller's promise. The driver reads a struct that is not null on the host,
        // unless the pointer may be unreadable.
        unsafe {
            match param.shape() {
                Shape::Value => Some(self.argument(param.index())),
                Shape::Pointer if param.may_be_unreadable() => {
                    memory::try_read(self.argument(param.index()))
                }
                Shape::Pointer => {
                    let pointer: *const T = self.argument(param.index());
                    (!pointer.is_null()).then(|| pointer.read_unaligned())
                }
                _ => None,
            }
        }
    }

    /// # Safety
    ///
    /// The purpose must imply an array of `T`, and any bytes must be a valid `T`.
    #[inline]
    unsafe fn array<T: Default + 'a>(
        self,
        purpose: Purpose,
    ) -> impl ExactSizeIterator<Item = T> + Clone + 'a {
        let (mut first, mut count, mut is_guarded) = (std::ptr::null::<T>(), 0, false);
        if let Some(param) = self.meaning.param(purpose)
            && let Shape::Counted(Count::Value(count_index)) = param.shape()
        {
            // SAFETY: the caller's promise.
            first = unsafe { self.argument(param.index()) };
            if !first.is_null() {
                // SAFETY: the count of an array with a purpose is a `uint32_t`.
                count = unsafe { self.argument::<u32>(count_index.into()) };
            }
            is_guarded = param.may_be_unreadable();
            let size = size_of::<T>().saturating_mul(count as usize);
            if is_guarded && memory::copy(first.cast(), size).is_none() {
                count = 0;
            }
        }
        (0..count).map(move |index| {
            let element = first.wrapping_add(index as usize);
            if is_guarded {
                // SAFETY: the caller's promise.
                return unsafe { memory::try_read(element) }.unwrap_or_default();
            }
            // SAFETY: the driver reads this many handles on the host, and the call outlives `'a`.
            unsafe { element.read_unaligned() }
        })
    }
}

impl fmt::Debug for Append<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Append")
            .field("action", &self.action())
            .field("command_list", &self.command_list())
            .field("signal_event", &self.signal_event())
            .finish_non_exhaustive()
    }
}
