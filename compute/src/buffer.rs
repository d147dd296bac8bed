//! Typed memory, and views of parts of it.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::{fmt, slice};

use bytemuck::Pod;

use crate::allocation::{Allocation, Place};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::queue::{Operands, Queue};
use crate::uses::{InUse, Uses};

/// Values in memory of the driver: a [`DeviceBuffer`], a [`HostBuffer`] or a [`SharedBuffer`].
///
/// A buffer knows the commands that use it. Other streams wait for those where they must, and so do
/// the host's access and the drop. Moving a buffer does not move its values, and forgetting it leaks them.
pub struct Buffer<T, Where> {
    memory: InUse<Allocation>,
    len: usize,
    _values: PhantomData<(T, Where)>,
}

/// Memory of the device, which only commands can reach. See [`Stream::zeros`](crate::Stream::zeros) and [`Stream::upload`](crate::Stream::upload).
pub type DeviceBuffer<T> = Buffer<T, OnDevice>;
/// Memory of the host that the device can reach, so that a copy needs no waiting.
pub type HostBuffer<T> = Buffer<T, OnHost>;
/// Memory that the driver moves to whichever of the host and the device uses it.
pub type SharedBuffer<T> = Buffer<T, OnBoth>;

/// Where a [`DeviceBuffer`] is.
#[derive(Debug)]
pub enum OnDevice {}
/// Where a [`HostBuffer`] is.
#[derive(Debug)]
pub enum OnHost {}
/// Where a [`SharedBuffer`] is.
#[derive(Debug)]
pub enum OnBoth {}

impl<T: Pod, Where> Buffer<T, Where> {
    fn allocate(gpu: &Gpu, place: Place, len: usize) -> Result<Self> {
        const { assert!(size_of::<T>() > 0, "a buffer's elements must have a size") };
        let memory = InUse::new(Allocation::new::<T>(gpu, place, len)?, gpu, "a buffer");
        Ok(Self {
            memory,
            len,
            _values: PhantomData,
        })
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no values.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address, for raw calls and for other libraries. The buffer does not know of their work.
    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.memory.value().address().cast()
    }

    /// A part, for a command to read.
    ///
    /// # Panics
    ///
    /// If the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn view(&self, range: impl RangeBounds<usize>) -> View<'_, T> {
        let (address, len) = self.part(range);
        View {
            uses: self.memory.uses(),
            address,
            len,
        }
    }

    /// A part, for a command to write. Streams wait for each other as if it wrote the whole buffer.
    ///
    /// # Panics
    ///
    /// If the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn view_mut(&mut self, range: impl RangeBounds<usize>) -> ViewMut<'_, T> {
        let (address, len) = self.part(range);
        ViewMut {
            uses: self.memory.uses_mut(),
            address,
            len,
        }
    }

    #[inline]
    #[track_caller]
    fn part(&self, range: impl RangeBounds<usize>) -> (*mut T, usize) {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        assert!(
            start <= end && end <= self.len,
            "the range {start}..{end} is outside a buffer of {} values",
            self.len
        );
        (self.as_ptr().wrapping_add(start), end - start)
    }

    /// # Safety
    ///
    /// The host must be able to reach the memory.
    unsafe fn on_host(&mut self) -> Result<&mut [T]> {
        self.memory.uses_mut().wait_for_all()?;
        // SAFETY: the memory was zeroed, any bytes are a `T`, and no command can start during the borrow.
        Ok(unsafe { slice::from_raw_parts_mut(self.as_ptr(), self.len) })
    }
}

impl<T: Pod> DeviceBuffer<T> {
    /// The caller fills it before the program gets it.
    pub(crate) fn unfilled(gpu: &Gpu, len: usize) -> Result<Self> {
        Self::allocate(gpu, Place::Device, len)
    }
}

impl<T: Pod> HostBuffer<T> {
    /// A buffer of `len` zeros.
    pub fn zeros(gpu: &Gpu, len: usize) -> Result<Self> {
        Self::allocate(gpu, Place::Host, len)
    }

    /// Waits for the commands that write it, and gives its values.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.memory.uses().wait_for_write()?;
        // SAFETY: the memory was zeroed, any bytes are a `T`, and a command that writes needs `&mut self`.
        Ok(unsafe { slice::from_raw_parts(self.as_ptr(), self.len) })
    }

    /// Waits for all commands that use it, and gives its values.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        // SAFETY: it is host memory.
        unsafe { self.on_host() }
    }
}

impl<T: Pod> SharedBuffer<T> {
    /// A buffer of `len` zeros.
    pub fn zeros(gpu: &Gpu, len: usize) -> Result<Self> {
        Self::allocate(gpu, Place::Shared, len)
    }

    /// Waits for all commands that use it, and gives its values.
    ///
    /// There is no `as_slice`: even a read by the host may take the pages away from a kernel that reads them.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        // SAFETY: shared memory is mapped for the host.
        unsafe { self.on_host() }
    }
}

impl<T, Where> fmt::Debug for Buffer<T, Where> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.memory.value().address();
        f.debug_struct("Buffer")
            .field("address", &address)
            .field("len", &self.len)
            .finish()
    }
}

/// A part of a buffer, for a command to read. `&buffer` converts to a view of the whole.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    uses: &'a Uses,
    address: *const T,
    len: usize,
}

/// A part of a buffer, for a command to write. `&mut buffer` converts to a view of the whole.
pub struct ViewMut<'a, T> {
    uses: &'a mut Uses,
    address: *mut T,
    len: usize,
}

impl<'a, T> View<'a, T> {
    #[inline]
    pub(crate) fn address(&self) -> *const T {
        self.address
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// At most `most` of its bytes, from `start` on.
    pub(crate) fn bytes(&self, start: usize, most: usize) -> View<'a, u8> {
        let (start, len) = clamp(self.len * size_of::<T>(), start, most);
        View {
            uses: self.uses,
            address: self.address.cast::<u8>().wrapping_add(start),
            len,
        }
    }
}

impl<T> ViewMut<'_, T> {
    #[inline]
    pub(crate) fn address(&self) -> *mut T {
        self.address
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// At most `most` of its bytes, from `start` on.
    pub(crate) fn bytes(&mut self, start: usize, most: usize) -> ViewMut<'_, u8> {
        let (start, len) = clamp(self.len * size_of::<T>(), start, most);
        ViewMut {
            uses: self.uses,
            address: self.address.cast::<u8>().wrapping_add(start),
            len,
        }
    }
}

impl<T> Operands for View<'_, T> {
    #[inline]
    fn note(&mut self, queue: &Queue, position: u64) -> bool {
        self.uses.note_read(queue, position)
    }

    #[inline]
    fn prepare(&mut self, queue: &Arc<Queue>) -> Result<()> {
        self.uses.prepare_read(queue)
    }
}

impl<T> Operands for ViewMut<'_, T> {
    #[inline]
    fn note(&mut self, queue: &Queue, position: u64) -> bool {
        self.uses.note_write(queue, position)
    }

    #[inline]
    fn prepare(&mut self, queue: &Arc<Queue>) -> Result<()> {
        self.uses.prepare_write(queue)
    }
}

fn clamp(size: usize, start: usize, most: usize) -> (usize, usize) {
    let start = start.min(size);
    (start, most.min(size - start))
}

impl<'a, T: Pod, Where> From<&'a Buffer<T, Where>> for View<'a, T> {
    #[inline]
    fn from(buffer: &'a Buffer<T, Where>) -> Self {
        buffer.view(..)
    }
}

impl<'a, T: Pod, Where> From<&'a mut Buffer<T, Where>> for ViewMut<'a, T> {
    #[inline]
    fn from(buffer: &'a mut Buffer<T, Where>) -> Self {
        buffer.view_mut(..)
    }
}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View")
            .field("address", &self.address)
            .field("len", &self.len)
            .finish()
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ViewMut")
            .field("address", &self.address)
            .field("len", &self.len)
            .finish()
    }
}
