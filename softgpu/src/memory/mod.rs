//! Allocations. The bytes of all three kinds are in the host's memory.
//!
//! With `hidden-memory`, the program gets another address for a device allocation, at which any
//! access faults. The driver translates that address to the bytes.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use level_zero_api::ze;

use crate::refusal::{NULL, Result, bad_size, ensure, invalid, refuse};

pub(crate) const MAX_ALLOCATION: u64 = 4 << 30;
pub(crate) const PAGE: usize = 4096;

/// Bytes that stay until the last command that uses them has gone, even if they are freed first.
pub(crate) struct Block {
    /// The address of the bytes.
    bytes: usize,
    layout: Layout,
    reservation: Option<Reservation>,
}

impl Block {
    fn new(layout: Layout, is_hidden: bool) -> Option<Self> {
        if layout.size() == 0 {
            return None;
        }
        let reservation = match is_hidden {
            true => Some(Reservation::new(
                layout.size().checked_add(layout.align())?,
            )?),
            false => None,
        };
        // SAFETY: the size is not zero.
        let bytes = unsafe { alloc::alloc(layout) }.expose_provenance();
        if bytes == 0 {
            return None;
        }
        Some(Self {
            bytes,
            layout,
            reservation,
        })
    }

    /// The address that the program has.
    fn start(&self) -> usize {
        match &self.reservation {
            Some(it) => it.start.next_multiple_of(self.layout.align()),
            None => self.bytes,
        }
    }

    /// The pointer that the program has.
    pub(crate) fn pointer(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.start())
    }

    pub(crate) fn size(&self) -> usize {
        self.layout.size()
    }

    pub(crate) fn is_hidden(&self) -> bool {
        self.reservation.is_some()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let bytes = std::ptr::with_exposed_provenance_mut(self.bytes);
        // SAFETY: it was allocated with this layout, and nothing refers to it any more.
        unsafe { alloc::dealloc(bytes, self.layout) }
    }
}

/// Addresses that nothing else gets, and that the host can neither read nor write.
struct Reservation {
    start: usize,
    size: usize,
}

impl Reservation {
    fn new(size: usize) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel chooses addresses that are not in use.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), size, libc::PROT_NONE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return None;
        }
        let start = start.expose_provenance();
        Some(Self { start, size })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the mapping is this reservation's own.
        unsafe { libc::munmap(std::ptr::with_exposed_provenance_mut(self.start), self.size) };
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
pub(crate) struct MemoryRef {
    /// The address of the bytes, which may not be the one that the program has.
    address: usize,
    block: Option<Arc<Block>>,
}

impl MemoryRef {
    pub(crate) fn pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// `size` bytes further on, unless they are past the end of the allocation.
    pub(crate) fn offset(&self, offset: usize, size: usize) -> Option<Self> {
        let address = self.address.checked_add(offset)?;
        let end = address.checked_add(size)?;
        if self
            .block
            .as_ref()
            .is_some_and(|it| end > it.bytes + it.size())
        {
            return None;
        }
        let block = self.block.clone();
        Some(Self { address, block })
    }
}

pub(crate) struct Memory {
    allocations: BTreeMap<usize, Allocation>,
    count: u64,
    hides_device_memory: bool,
    /// The bytes of device and shared allocations, and how many there may be.
    pub(crate) used: u64,
    pub(crate) capacity: u64,
}

impl Memory {
    pub(crate) fn new(hides_device_memory: bool) -> Self {
        Self {
            allocations: BTreeMap::new(),
            count: 0,
            hides_device_memory,
            used: 0,
            capacity: 16 << 30,
        }
    }

    pub(crate) fn allocate(
        &mut self,
        kind: ze::MemoryType,
        (context, device): (ze::ContextHandle, ze::DeviceHandle),
        size: usize,
        alignment: usize,
    ) -> Result<*mut c_void> {
        ensure(
            size > 0,
            refuse(ze::Result::ERROR_UNSUPPORTED_SIZE, "the size is zero"),
        )?;
        ensure(
            alignment == 0 || alignment.is_power_of_two(),
            refuse(
                ze::Result::ERROR_UNSUPPORTED_ALIGNMENT,
                "the alignment is no power of two",
            ),
        )?;
        let (charge, exhausted) = match kind {
            ze::MemoryType::HOST => (0, ze::Result::ERROR_OUT_OF_HOST_MEMORY),
            _ => (size as u64, ze::Result::ERROR_OUT_OF_DEVICE_MEMORY),
        };
        let exhausted = refuse(exhausted, "there is no room for the allocation");
        ensure(charge <= self.capacity.saturating_sub(self.used), exhausted)?;
        let layout = Layout::from_size_align(size, alignment.max(64)).map_err(|_| exhausted)?;
        let is_hidden = self.hides_device_memory && kind == ze::MemoryType::DEVICE;
        let block = Arc::new(Block::new(layout, is_hidden).ok_or(exhausted)?);
        let pointer = block.pointer();
        self.used += charge;
        self.count += 1;
        self.allocations.insert(
            pointer.addr(),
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
        ensure(owned, invalid("no allocation of this context starts there"))?;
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
    pub(crate) fn refer<T>(&self, pointer: *const T, size: usize) -> Result<MemoryRef> {
        ensure(!pointer.is_null(), NULL)?;
        let block = self.find(pointer.cast()).map(|it| Arc::clone(&it.block));
        let (address, room) = match &block {
            Some(block) => {
                let offset = pointer.addr() - block.start();
                (block.bytes + offset, block.size() - offset)
            }
            None => (pointer.expose_provenance(), isize::MAX as usize),
        };
        ensure(
            size <= room,
            bad_size("the range runs past the end of its allocation"),
        )?;
        Ok(MemoryRef { address, block })
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = usize> {
        self.allocations.keys().copied()
    }
}
