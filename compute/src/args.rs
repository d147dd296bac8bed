//! What a launch takes: its grid, and its arguments.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null;
use std::sync::Arc;

use bytemuck::Pod;
use level_zero::{CallError, Driver, ze};

use crate::buffer::{Buffer, View, ViewMut};
use crate::error::{Error, Result};
use crate::module::Kernel;
use crate::queue::{Operands, Queue};

/// The groups of a launch, and the work items of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    groups: [u32; 3],
    group_size: [u32; 3],
}

impl Grid {
    /// This many groups of this size, in x, y and z.
    #[inline]
    pub const fn new(groups: [u32; 3], group_size: [u32; 3]) -> Self {
        Self { groups, group_size }
    }

    /// Enough groups in x for `items` work items. The last group may have more, which the kernel must skip.
    #[inline]
    pub const fn covering(items: u32, group_size: u32) -> Self {
        // The driver refuses a group size of zero, with a better message than a division would.
        let groups = if group_size == 0 {
            1
        } else {
            items.div_ceil(group_size)
        };
        Self::new([groups, 1, 1], [group_size, 1, 1])
    }

    #[inline]
    pub(crate) fn groups(&self) -> ze::GroupCount {
        let [group_count_x, group_count_y, group_count_z] = self.groups;
        ze::GroupCount {
            group_count_x,
            group_count_y,
            group_count_z,
        }
    }

    #[inline]
    pub(crate) fn group_size(&self) -> [u32; 3] {
        self.group_size
    }

    /// Whether the product of the group's sizes could overflow, which Intel's driver does not notice.
    #[inline]
    pub(crate) fn has_huge_groups(&self) -> bool {
        let [x, y, z] = self.group_size;
        (x | y | z) > u32::from(u16::MAX)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        let [x, y, z] = self.groups;
        x == 0 || y == 0 || z == 0
    }
}

/// Local memory for each group, as the argument for a `local T*`.
#[derive(Clone, Copy, Debug)]
pub struct Local<T> {
    len: usize,
    _values: PhantomData<T>,
}

impl<T: Pod> Local<T> {
    /// Room for `len` values.
    pub const fn new(len: usize) -> Self {
        Self {
            len,
            _values: PhantomData,
        }
    }
}

/// One argument of a kernel.
///
/// | The kernel takes | Pass |
/// |---|---|
/// | A scalar, a vector or a struct | Any [`Pod`] value with the same layout |
/// | A pointer that it only reads through | `&buffer`, or a [`View`] |
/// | A pointer that it writes through | `&mut buffer`, or a [`ViewMut`] |
/// | A pointer to local memory | [`Local`] |
#[diagnostic::on_unimplemented(
    note = "a kernel takes `Pod` values, `&buffer`, `&mut buffer`, views and `Local`"
)]
pub trait Arg: Pass {}

/// The arguments of a kernel: a tuple of up to 24 [`Arg`]s, such as `(2.0_f32, &x, &mut y)`, `(&mut y,)` or `()`.
pub trait Args: PassAll {}

/// The operands of a launch.
pub(crate) struct Launch<'a, A> {
    kernel: &'a Kernel,
    args: &'a mut A,
}

impl<'a, A> Launch<'a, A> {
    #[inline]
    pub(crate) fn new(kernel: &'a Kernel, args: &'a mut A) -> Self {
        Self { kernel, args }
    }
}

impl<A: Args> Operands for Launch<'_, A> {
    #[inline(always)]
    fn note(&mut self, queue: &Queue, position: u64) -> bool {
        self.kernel.uses().note_read(queue, position) && self.args.note(On(queue), position)
    }

    #[inline]
    fn prepare(&mut self, queue: &Arc<Queue>) -> Result<()> {
        self.kernel.uses().prepare_read(queue)?;
        self.args.prepare(Onto(queue))
    }
}

/// Wraps a queue. Only this crate can create the wrapper, so only this crate can call the methods that take it.
#[derive(Clone, Copy)]
pub struct On<'a>(&'a Queue);

/// As [`On`], for a queue that an argument may keep.
#[derive(Clone, Copy)]
pub struct Onto<'a>(&'a Arc<Queue>);

/// The kernel whose arguments are being set.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    driver: Driver,
    handle: ze::KernelHandle,
    kernel: &'a Kernel,
}

/// What an argument is, as far as a size can tell.
#[derive(Clone, Copy)]
pub enum Shape {
    /// A number or an address of this size.
    Scalar(usize),
    /// A struct or a vector of this size. A compiler may drop its last members, and a driver then tells less.
    Aggregate(usize),
    /// Local memory, for which a driver tells no size.
    Local,
}

/// Keeps [`Arg`] to the types of this crate, and passes them.
pub trait Pass {
    #[doc(hidden)]
    const SHAPE: Shape;

    /// As `Operands::note`.
    #[doc(hidden)]
    #[inline(always)]
    fn note(&mut self, _on: On<'_>, _position: u64) -> bool {
        true
    }

    /// As `Operands::prepare`.
    #[doc(hidden)]
    #[inline]
    fn prepare(&mut self, _on: Onto<'_>) -> Result<()> {
        Ok(())
    }

    /// # Safety
    ///
    /// The kernel must take this value at `index`.
    #[doc(hidden)]
    unsafe fn set(&self, target: Target<'_>, index: u32) -> Result<(), CallError>;
}

/// Keeps [`Args`] to tuples, and does for each argument what [`Pass`] does.
pub trait PassAll {
    /// Checks the number and the sizes of the arguments against what the driver reports.
    #[doc(hidden)]
    fn check(&self, kernel: &Kernel) -> Result<()>;

    #[doc(hidden)]
    fn note(&mut self, on: On<'_>, position: u64) -> bool;

    #[doc(hidden)]
    fn prepare(&mut self, on: Onto<'_>) -> Result<()>;

    /// # Safety
    ///
    /// The kernel must take these values.
    #[doc(hidden)]
    unsafe fn set(&self, target: Target<'_>) -> Result<()>;
}

impl<'a> Target<'a> {
    /// The driver must be the kernel's.
    #[inline]
    pub(crate) fn new(driver: Driver, kernel: &'a Kernel) -> Self {
        Self {
            driver,
            handle: kernel.handle(),
            kernel,
        }
    }

    /// # Safety
    ///
    /// The kernel must take `size` bytes at `index`, and `value` must lead to them, or be null for local memory.
    #[inline(always)]
    unsafe fn set(self, index: u32, size: usize, value: *const c_void) -> Result<(), CallError> {
        // SAFETY: the caller's promise. A kernel is not `Sync`, so no other thread uses it.
        unsafe {
            self.driver
                .ze_kernel_set_argument_value(self.handle, index, size, value)
        }
    }

    /// # Safety
    ///
    /// The kernel must take this value at `index`.
    #[inline(always)]
    unsafe fn set_value<T>(self, index: u32, value: T) -> Result<(), CallError> {
        // SAFETY: the caller's promise.
        unsafe { self.set(index, size_of::<T>(), (&raw const value).cast()) }
    }
}

impl Shape {
    #[inline]
    fn fits(self, told: u32) -> bool {
        match self {
            Self::Scalar(size) => told as usize == size || told == 0,
            Self::Aggregate(size) => told as usize <= size,
            Self::Local => told == 0,
        }
    }
}

#[cold]
fn wrong_size(kernel: &Kernel, index: usize, shape: Shape) -> Error {
    let given = match shape {
        Shape::Scalar(size) | Shape::Aggregate(size) => format!("{size} bytes"),
        Shape::Local => "local memory".to_owned(),
    };
    Error::refused(
        format_args!(
            "{kernel:?} takes {} bytes as argument {index}, and was given {given}",
            kernel.sizes()[index]
        ),
        "give each number the kernel's type, as in `2.0_f32`; arguments count from 0",
    )
}

#[cold]
fn wrong_count(kernel: &Kernel, given: usize) -> Error {
    let message = format!(
        "{kernel:?} takes {} arguments, and was given {given}",
        kernel.sizes().len()
    );
    Error::refused(
        message,
        "pass a tuple with one value for each parameter of the kernel",
    )
}

#[cold]
fn not_set(kernel: &Kernel, index: u32, error: CallError) -> Error {
    Error::failed(error, format_args!("argument {index} of {kernel:?}"))
}

impl<T: Pod> Arg for T {}
impl<T: Pod> Pass for T {
    const SHAPE: Shape = match size_of::<T>() {
        size if size == align_of::<T>() && size <= size_of::<u64>() => Shape::Scalar(size),
        size => Shape::Aggregate(size),
    };

    #[inline(always)]
    unsafe fn set(&self, target: Target<'_>, index: u32) -> Result<(), CallError> {
        // SAFETY: the caller's promise.
        unsafe { target.set_value(index, *self) }
    }
}

impl<T: Pod> Arg for Local<T> {}
impl<T: Pod> Pass for Local<T> {
    const SHAPE: Shape = Shape::Local;

    #[inline(always)]
    unsafe fn set(&self, target: Target<'_>, index: u32) -> Result<(), CallError> {
        // SAFETY: the caller's promise.
        unsafe { target.set(index, self.len.saturating_mul(size_of::<T>()), null()) }
    }
}

/// Memory is passed by its address. `$operand` makes an operand of `$this`.
macro_rules! memory {
    ($type:ty $(, $generic:ident)?: |$this:ident| $operand:expr, $address:ident) => {
        impl<T: Pod $(, $generic)?> Arg for $type {}
        impl<T: Pod $(, $generic)?> Pass for $type {
            const SHAPE: Shape = Shape::Scalar(size_of::<usize>());

            #[inline(always)]
            fn note(&mut self, on: On<'_>, position: u64) -> bool {
                let $this = self;
                Operands::note($operand, on.0, position)
            }

            #[inline]
            fn prepare(&mut self, on: Onto<'_>) -> Result<()> {
                let $this = self;
                Operands::prepare($operand, on.0)
            }

            #[inline(always)]
            unsafe fn set(&self, target: Target<'_>, index: u32) -> Result<(), CallError> {
                // SAFETY: the caller's promise.
                unsafe { target.set_value(index, self.$address()) }
            }
        }
    };
}

memory!(View<'_, T>: |view| view, address);
memory!(ViewMut<'_, T>: |view| view, address);
memory!(&Buffer<T, Where>, Where: |buffer| &mut buffer.view(..), as_ptr);
memory!(&mut Buffer<T, Where>, Where: |buffer| &mut buffer.view_mut(..), as_ptr);

/// Implements the traits for the tuple before the `;`, and then for each longer one.
macro_rules! tuples {
    ($($name:ident $index:tt)*; $($rest:tt)*) => {
        impl<$($name: Arg),*> Args for ($($name,)*) {}
        #[allow(unused_variables, reason = "the empty tuple passes nothing")]
        impl<$($name: Arg),*> PassAll for ($($name,)*) {
            #[inline(always)]
            fn check(&self, kernel: &Kernel) -> Result<()> {
                let (sizes, count) = (kernel.sizes(), <[u32]>::len(&[$($index),*]));
                if sizes.len() != count {
                    return Err(wrong_count(kernel, count));
                }
                $(if !$name::SHAPE.fits(sizes[$index]) {
                    return Err(wrong_size(kernel, $index, $name::SHAPE));
                })*
                Ok(())
            }

            #[inline(always)]
            fn note(&mut self, on: On<'_>, position: u64) -> bool {
                true $(&& self.$index.note(on, position))*
            }

            #[inline]
            fn prepare(&mut self, on: Onto<'_>) -> Result<()> {
                $(self.$index.prepare(on)?;)*
                Ok(())
            }

            #[inline(always)]
            unsafe fn set(&self, target: Target<'_>) -> Result<()> {
                $(
                    // SAFETY: the caller's promise.
                    let set = unsafe { self.$index.set(target, $index) };
                    set.map_err(|error| not_set(target.kernel, $index, error))?;
                )*
                Ok(())
            }
        }
        tuples!(@ $($name $index)*; $($rest)*);
    };
    (@ $($name:ident $index:tt)*;) => {};
    (@ $($name:ident $index:tt)*; $next:ident $next_index:tt $($rest:tt)*) => {
        tuples!($($name $index)* $next $next_index; $($rest)*);
    };
}

tuples!(; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15 Q 16 R 17 S 18 T 19 U 20 V 21 W 22 X 23);
