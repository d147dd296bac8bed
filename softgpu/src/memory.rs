//! Allocations. All three kinds are the host's memory.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use level_zero_api::ze;

use crate::{Result, ensure};

pub(crate) const MAX_ALLOCATION: u64 = 4 << 30;
pub(crate) const PAGE: usize = 4096;

/// Bytes that stay until the last command that uses them has gone, even if they are freed first.
pub(crate) struct Block {
    start: usize,
    layout: Layout,
}

impl Block {
    pub(crate) fn pointer(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.start)
    }

    pub(crate) fn size(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and nothing refers to it any more.
        unsafe { alloc::dealloc(self.pointer().cast(), self.layout) }
    }
}

pub(crate) struct Allocation {
    pub(crate) block: Arc<Block>,
    pub(crate) id: u64,
    pub(crate) kind: ze::MemoryType,
    pub(crate) context: ze::ContextHandle,
    pub(crate) device: ze::DeviceHandle,
}

/// Memory that a command will read or write.
#[derive(Clone)]
pub(crate) struct Place {
    address: usize,
    _block: Option<Arc<Block>>,
}

impl Place {
    pub(crate) fn pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }
}

pub(crate) struct Memory {
    allocations: BTreeMap<usize, Allocation>,
    count: u64,
    /// The bytes of device and shared allocations, and how many there may be.
    pub(crate) used: u64,
    pub(crate) capacity: u64,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            allocations: BTreeMap::new(),
            count: 0,
            used: 0,
            capacity: 16 << 30,
        }
    }
}

impl Memory {
    pub(crate) fn allocate(
        &mut self,
        kind: ze::MemoryType,
        (context, device): (ze::ContextHandle, ze::DeviceHandle),
        size: usize,
        alignment: usize,
    ) -> Result<*mut c_void> {
        ensure(size > 0, ze::Result::ERROR_UNSUPPORTED_SIZE)?;
        ensure(
            alignment == 0 || alignment.is_power_of_two(),
            ze::Result::ERROR_UNSUPPORTED_ALIGNMENT,
        )?;
        let (charge, exhausted) = match kind {
            ze::MemoryType::HOST => (0, ze::Result::ERROR_OUT_OF_HOST_MEMORY),
            _ => (size as u64, ze::Result::ERROR_OUT_OF_DEVICE_MEMORY),
        };
        ensure(charge <= self.capacity.saturating_sub(self.used), exhausted)?;
        let layout = Layout::from_size_align(size, alignment.max(64)).map_err(|_| exhausted)?;
        // SAFETY: the size is not zero.
        let start = unsafe { alloc::alloc(layout) }.expose_provenance();
        ensure(start != 0, exhausted)?;

        let block = Arc::new(Block { start, layout });
        let pointer = block.pointer();
        self.used += charge;
        self.count += 1;
        self.allocations.insert(
            start,
            Allocation {
                block,
                id: self.count,
                kind,
                context,
                device,
            },
        );
        Ok(pointer)
    }

    pub(crate) fn free(&mut self, context: ze::ContextHandle, pointer: *mut c_void) -> Result {
        let owned = self
            .allocations
            .get(&pointer.addr())
            .is_some_and(|it| it.context == context);
        ensure(owned, ze::Result::ERROR_INVALID_ARGUMENT)?;
        let freed = self
            .allocations
            .remove(&pointer.addr())
            .filter(|it| it.kind != ze::MemoryType::HOST);
        self.used -= freed.map_or(0, |it| it.block.size() as u64);
        Ok(())
    }

    /// The allocation that `pointer` points into.
    pub(crate) fn find(&self, pointer: *const c_void) -> Option<&Allocation> {
        let (start, allocation) = self.allocations.range(..=pointer.addr()).next_back()?;
        (pointer.addr() - start < allocation.block.size()).then_some(allocation)
    }

    /// `size` bytes at `pointer`. Memory that the driver does not know is taken on trust.
    pub(crate) fn place<T>(&self, pointer: *const T, size: usize) -> Result<Place> {
        ensure(!pointer.is_null(), ze::Result::ERROR_INVALID_NULL_POINTER)?;
        let block = self.find(pointer.cast()).map(|it| Arc::clone(&it.block));
        let room = block.as_ref().map_or(isize::MAX as usize, |it| {
            it.start + it.size() - pointer.addr()
        });
        ensure(size <= room, ze::Result::ERROR_INVALID_SIZE)?;
        Ok(Place {
            address: pointer.expose_provenance(),
            _block: block,
        })
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = usize> {
        self.allocations.keys().copied()
    }
}
