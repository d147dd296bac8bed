//! Streams, their commands, and their events.

use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytemuck::Pod;
use level_zero::ze;

use crate::allocation::ALIGNMENT;
use crate::args::{Args, Grid, Launch, Target};
use crate::buffer::{DeviceBuffer, HostBuffer, View, ViewMut};
use crate::error::{Error, Result};
use crate::gpu::Gpu;
use crate::module::Kernel;
use crate::object::lock;
use crate::queue::{Mark, Queue};

/// The most bytes that go to or from a slice in one copy.
const STAGING_SIZE: usize = 8 << 20;
const NO_EVENT: ze::EventHandle = ze::EventHandle::NULL;

/// Commands that run in order, on an immediate command list, while the host goes on.
///
/// Streams run side by side, except where one uses a buffer that another writes: then the later command waits.
/// Threads may share a stream. While one waits in [`synchronize`](Self::synchronize), the others cannot append.
pub struct Stream {
    queue: Arc<Queue>,
    runs_kernels: bool,
    max_pattern_size: usize,
    /// What slices are copied through. The device never gets a slice, which could end while it works.
    staging: Mutex<Option<HostBuffer<u8>>>,
}

impl Stream {
    /// A stream for kernels, copies and fills.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Self::with_group(gpu, false)
    }

    /// A stream for copies and fills only. It has a copy engine if the device has one, and so overlaps kernels.
    pub fn for_copies(gpu: &Gpu) -> Result<Self> {
        Self::with_group(gpu, true)
    }

    fn with_group(gpu: &Gpu, only_copies: bool) -> Result<Self> {
        type Flags = ze::CommandQueueGroupPropertyFlags;
        let groups = gpu.device().command_queue_group_properties()?;
        let find = |wanted| {
            groups
                .iter()
                .position(|it| it.flags & (Flags::COMPUTE | Flags::COPY) == wanted)
        };
        let copy_engine = find(Flags::COPY).filter(|_| only_copies);
        let Some(ordinal) = copy_engine.or_else(|| find(Flags::COMPUTE | Flags::COPY)) else {
            let message = format!(
                "{:?} has no queue for both kernels and copies",
                gpu.device()
            );
            return Err(Error::refused(message, "choose a GPU"));
        };
        Ok(Self {
            queue: Queue::new(gpu, ordinal as u32)?,
            runs_kernels: !only_copies,
            max_pattern_size: groups[ordinal].max_memory_fill_pattern_size.min(ALIGNMENT),
            staging: Mutex::new(None),
        })
    }

    /// Its device and context.
    pub fn gpu(&self) -> &Gpu {
        self.queue.gpu()
    }

    /// Its command list, for raw calls and for other libraries.
    ///
    /// No other thread may use the stream or its buffers during such a call. Buffers do not know of such work,
    /// so [`synchronize`](Self::synchronize) before the host touches its buffers, and before any drop.
    pub fn as_raw(&self) -> ze::CommandListHandle {
        self.queue.handle()
    }

    /// A device buffer of `len` zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let mut buffer = DeviceBuffer::unfilled(self.gpu(), len)?;
        self.fill(T::zeroed(), &mut buffer)?;
        Ok(buffer)
    }

    /// A device buffer with these values. It waits as [`write`](Self::write) does.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<DeviceBuffer<T>> {
        let mut buffer = DeviceBuffer::unfilled(self.gpu(), values.len())?;
        self.write(values, &mut buffer)?;
        Ok(buffer)
    }

    /// Waits for the stream, and gives the values of a buffer.
    pub fn download<'a, T: Pod>(&self, from: impl Into<View<'a, T>>) -> Result<Vec<T>> {
        let from = from.into();
        let mut values = vec![T::zeroed(); from.len()];
        self.read(from, &mut values)?;
        Ok(values)
    }

    /// Copies a slice to a buffer of the same length.
    ///
    /// It goes through a host buffer of the stream's, and waits while that is in use. A [`copy`](Self::copy)
    /// from a [`HostBuffer`] never waits.
    pub fn write<'a, T: Pod>(&self, from: &[T], to: impl Into<ViewMut<'a, T>>) -> Result<()> {
        let mut to = to.into();
        same_length(from.len(), to.len())?;
        for (index, part) in bytemuck::cast_slice::<T, u8>(from)
            .chunks(STAGING_SIZE)
            .enumerate()
        {
            self.with_staging(part.len(), |staging| {
                staging.as_mut_slice()?[..part.len()].copy_from_slice(part);
                self.copy(
                    staging.view(..part.len()),
                    to.bytes(index * STAGING_SIZE, part.len()),
                )
            })?;
        }
        Ok(())
    }

    /// Waits for the stream, and copies a buffer to a slice of the same length.
    pub fn read<'a, T: Pod>(&self, from: impl Into<View<'a, T>>, to: &mut [T]) -> Result<()> {
        let from = from.into();
        same_length(from.len(), to.len())?;
        for (index, part) in bytemuck::cast_slice_mut::<T, u8>(to)
            .chunks_mut(STAGING_SIZE)
            .enumerate()
        {
            self.with_staging(part.len(), |staging| {
                self.copy(
                    from.bytes(index * STAGING_SIZE, part.len()),
                    staging.view_mut(..part.len()),
                )?;
                part.copy_from_slice(&staging.as_slice()?[..part.len()]);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn with_staging(
        &self,
        size: usize,
        use_it: impl FnOnce(&mut HostBuffer<u8>) -> Result<()>,
    ) -> Result<()> {
        match &mut *lock(&self.staging) {
            Some(staging) if staging.len() >= size => use_it(staging),
            place => use_it(place.insert(HostBuffer::zeros(self.gpu(), size.next_power_of_two())?)),
        }
    }

    /// Appends a copy between buffers of the same length.
    pub fn copy<'a, T: Pod>(
        &self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (from, mut to) = (from.into(), to.into());
        same_length(from.len(), to.len())?;
        self.copy_bytes(from.bytes(0, usize::MAX), to.bytes(0, usize::MAX))
    }

    fn copy_bytes(&self, from: View<'_, u8>, to: ViewMut<'_, u8>) -> Result<()> {
        let (queue, size) = (&self.queue, from.len().min(to.len()));
        if size == 0 {
            return Ok(());
        }
        let (source, destination) = (from.address(), to.address());
        let _append = queue.append((from, to))?;
        // SAFETY: both views have `size` bytes, in different buffers that now know of the copy.
        unsafe { self.append_copy(destination, source, size) }
    }

    /// # Safety
    ///
    /// The caller must hold the queue's `Append`. The ranges must be apart, in buffers that know of that position.
    unsafe fn append_copy(&self, to: *mut u8, from: *const u8, size: usize) -> Result<()> {
        let (driver, list) = (self.queue.driver(), self.queue.handle());
        // SAFETY: the caller's promise.
        unsafe {
            driver.ze_command_list_append_memory_copy(
                list,
                to.cast(),
                from.cast(),
                size,
                NO_EVENT,
                0,
                null_mut(),
            )
        }
        .map_err(|error| Error::failed(error, format_args!("a copy of {size} bytes")))
    }

    /// Appends a fill of a buffer with one value.
    ///
    /// A value that is no pattern for the device, by its size, is [written](Self::write) once and then copied.
    pub fn fill<'a, T: Pod>(&self, value: T, to: impl Into<ViewMut<'a, T>>) -> Result<()> {
        self.fill_bytes(bytemuck::bytes_of(&value), to.into().bytes(0, usize::MAX))
    }

    /// The length of `to` is a multiple of that of `value`.
    fn fill_bytes(&self, value: &[u8], mut to: ViewMut<'_, u8>) -> Result<()> {
        let (queue, size) = (&self.queue, to.len());
        if size == 0 {
            return Ok(());
        }
        let pattern = self.pattern(value);
        if pattern.is_none() {
            self.write(value, to.bytes(0, value.len()))?;
        }
        let (driver, list, address) = (queue.driver(), queue.handle(), to.address());
        let _append = queue.append(to)?;

        let Some(pattern) = pattern else {
            let mut filled = value.len();
            while filled < size {
                let more = filled.min(size - filled);
                // SAFETY: the view has `filled + more` bytes, and `more` is at most `filled`.
                unsafe { self.append_copy(address.add(filled), address, more) }?;
                filled += more;
            }
            return Ok(());
        };
        let (bytes, len) = (pattern.as_ptr().cast(), pattern.len());
        // SAFETY: the view has `size` bytes, its buffer knows of the fill, and the driver copies the pattern.
        unsafe {
            driver.ze_command_list_append_memory_fill(
                list,
                address.cast(),
                bytes,
                len,
                size,
                NO_EVENT,
                0,
                null_mut(),
            )
        }
        .map_err(|error| Error::failed(error, format_args!("a fill of {size} bytes")))
    }

    /// The shortest pattern that the device takes, and whose repetition gives the value.
    fn pattern<'a>(&self, value: &'a [u8]) -> Option<&'a [u8]> {
        let sizes = std::iter::successors(Some(1), |size| Some(size * 2));
        let sizes = sizes.take_while(|&size| size <= self.max_pattern_size.min(value.len()));
        let mut patterns = sizes.map(|size| &value[..size]);
        patterns.find(|pattern| value.chunks(pattern.len()).all(|part| part == *pattern))
    }

    /// Appends a launch. A grid with no groups launches nothing.
    ///
    /// It refuses a wrong number of arguments, and a wrong size where the driver tells the sizes.
    ///
    /// # Safety
    ///
    /// - Each argument must have the type that the kernel declares.
    /// - The kernel must stay within the buffers and views that it is given, write only to those that
    ///   are mutable, and have no data race.
    /// - Any other memory that it reaches, as by an address inside a buffer, must stay valid and
    ///   free of races until the kernel has finished.
    // Inlined, the checks of a constant grid vanish, and the arguments stay in registers.
    #[inline(always)]
    pub unsafe fn launch(
        &self,
        kernel: &mut Kernel,
        grid: Grid,
        mut args: impl Args,
    ) -> Result<()> {
        let (queue, kernel) = (&self.queue, &*kernel);
        if !self.runs_kernels {
            return Err(no_kernels(kernel));
        }
        if grid.has_huge_groups() {
            return Err(huge_groups(kernel, grid));
        }
        args.check(kernel)?;
        if grid.is_empty() {
            return Ok(());
        }

        let (driver, [x, y, z]) = (queue.driver(), grid.group_size());
        let (list, handle, target) = (queue.handle(), kernel.handle(), Target::new(driver, kernel));
        let _append = queue.append(Launch::new(kernel, &mut args))?;
        // SAFETY: the caller vouches for the kernel and its arguments. They are of this queue's `Gpu`,
        // and know of the launch before it is appended. No other thread has the kernel or the command list.
        unsafe {
            let failed = |error| not_launched(kernel, grid, error);
            driver
                .ze_kernel_set_group_size(handle, x, y, z)
                .map_err(failed)?;
            args.set(target)?;
            driver
                .ze_command_list_append_launch_kernel(
                    list,
                    handle,
                    &grid.groups(),
                    NO_EVENT,
                    0,
                    null_mut(),
                )
                .map_err(failed)
        }
    }

    /// Appends an event, which is reached when all earlier commands have finished.
    pub fn record(&self) -> Result<Event> {
        Ok(Event {
            mark: self.queue.timed_mark()?,
            queue: self.queue.clone(),
        })
    }

    /// Has later commands wait for an event of the same [`Gpu`]. The host does not wait.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.gpu().ensure_same("an event", event.queue.gpu())?;
        self.queue.follow_mark(&event.mark).map(drop)
    }

    /// Waits until all its commands have finished.
    pub fn synchronize(&self) -> Result<()> {
        self.queue.synchronize()
    }
}

fn same_length(from: usize, to: usize) -> Result<()> {
    if from == to {
        return Ok(());
    }
    let message = format!("a copy from {from} values to {to} values");
    Err(Error::refused(
        message,
        "make the lengths equal, with `view` or `view_mut`",
    ))
}

#[cold]
fn no_kernels(kernel: &Kernel) -> Error {
    Error::refused(
        format_args!("{kernel:?} cannot run on a stream for copies"),
        "launch it on a stream from `Stream::new`",
    )
}

#[cold]
fn huge_groups(kernel: &Kernel, grid: Grid) -> Error {
    let message = format!("{kernel:?} on {grid:?}: no device has such large groups");
    Error::refused(
        message,
        "keep the group size within the device's `compute_properties`",
    )
}

#[cold]
fn not_launched(kernel: &Kernel, grid: Grid, error: level_zero::CallError) -> Error {
    Error::failed(error, format_args!("{kernel:?} on {grid:?}"))
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream").field(&self.as_raw()).finish()
    }
}

/// A point in a stream, from [`Stream::record`].
#[derive(Clone)]
pub struct Event {
    mark: Arc<Mark>,
    /// Intel's driver writes into a command list when an event of that list is queried.
    queue: Arc<Queue>,
}

impl Event {
    /// Whether the stream has reached it.
    pub fn is_reached(&self) -> Result<bool> {
        self.mark.is_reached()
    }

    /// Waits until the stream has reached it.
    pub fn synchronize(&self) -> Result<()> {
        self.mark.wait()
    }

    /// Waits for both events, and gives the device's time from `start` to this one, or zero if `start` is later.
    ///
    /// The events must be closer than half the range of the device's clock: half an hour with 36 bits.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let gpu = self.queue.gpu();
        gpu.ensure_same("an event", start.queue.gpu())?;
        let ticks = self.mark.timestamp()?.wrapping_sub(start.mark.timestamp()?);

        // This structure type asks for ticks per second, where the usual one gives rounded nanoseconds.
        let stype = ze::StructureType::DEVICE_PROPERTIES_1_2;
        let (device, mut properties) = (
            gpu.device(),
            ze::DeviceProperties {
                stype,
                ..Default::default()
            },
        );
        // SAFETY: the device is this driver's, and the structure type is one of this struct's.
        unsafe {
            device
                .driver()
                .ze_device_get_properties(device.as_raw(), &mut properties)
        }?;
        let unused_bits = 64 - properties.timestamp_valid_bits.clamp(1, 64);
        let ticks =
            u128::try_from((ticks << unused_bits).cast_signed() >> unused_bits).unwrap_or(0);
        let nanoseconds = ticks * 1_000_000_000 / u128::from(properties.timer_resolution.max(1));
        Ok(Duration::from_nanos(
            nanoseconds.try_into().unwrap_or(u64::MAX),
        ))
    }

    /// Its handle, for raw calls and other libraries to wait for. They must have done so before the drop.
    pub fn as_raw(&self) -> ze::EventHandle {
        self.mark.event().as_raw()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.as_raw()).finish()
    }
}
