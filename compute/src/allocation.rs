//! Memory of a driver, which is freed on drop. Its owner must ensure that the device has finished with it.

use std::alloc::Layout;
use std::ptr::NonNull;

use crate::error::{Error, Result};
use crate::generated::objects::Context;
use crate::gpu::Gpu;

/// Enough for any pattern of a fill, and for the vector types of kernels.
pub(crate) const ALIGNMENT: usize = 128;

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Device,
    Host,
    Shared,
}

pub(crate) struct Allocation {
    context: Context,
    address: NonNull<u8>,
}

// SAFETY: it only holds the address, and any thread may free the memory.
unsafe impl Send for Allocation {}
// SAFETY: as for `Send`.
unsafe impl Sync for Allocation {}

impl Allocation {
    /// Room for `len` values. Memory that the host can reach is zeroed, and device memory is not.
    pub(crate) fn new<T>(gpu: &Gpu, place: Place, len: usize) -> Result<Self> {
        let kind = ["device", "host", "shared"][place as usize];
        let Ok(layout) = Layout::array::<T>(len) else {
            let message = format!(
                "a {kind} buffer of {len} elements of {} bytes is too large",
                size_of::<T>()
            );
            return Err(Error::refused(message, "ask for less"));
        };
        // A driver refuses a size of zero.
        let (size, alignment) = (layout.size().max(1), layout.align().max(ALIGNMENT));
        let (context, device) = (gpu.context(), gpu.device());
        let (on_device, on_host) = (Default::default(), Default::default());
        // SAFETY: the descriptors are the defaults, and a type's alignment is a power of two of at most 2^29.
        let address = unsafe {
            match place {
                Place::Device => context.mem_alloc_device(&on_device, size, alignment, device),
                Place::Host => context.mem_alloc_host(&on_host, size, alignment),
                Place::Shared => {
                    context.mem_alloc_shared(&on_device, &on_host, size, alignment, Some(device))
                }
            }
        };
        let subject = || format!("a {kind} buffer of {size} bytes");
        let address = address.map_err(|error| error.about(subject()))?;
        let unusable = || {
            Error::refused(
                format_args!("{}: the driver gave the address {address:p}", subject()),
                "ask for a smaller alignment",
            )
        };
        let address = NonNull::new(address.cast()).ok_or_else(unusable)?;
        let this = Self {
            context: context.clone(),
            address,
        };
        if address.addr().get() % layout.align() != 0 {
            return Err(unusable());
        }
        if !matches!(place, Place::Device) {
            // SAFETY: the allocation is new, has this size, and is mapped for the host.
            unsafe { address.write_bytes(0, size) };
        }
        Ok(this)
    }

    #[inline]
    pub(crate) fn address(&self) -> *mut u8 {
        self.address.as_ptr()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the memory is this context's. Whoever has given it to the device waits before the drop, or leaks it.
        let _ = unsafe { self.context.mem_free(self.address().cast()) };
    }
}
