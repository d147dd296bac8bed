//! Allocations and virtual memory. All bytes are in the host's memory.
//!
//! With `hidden-memory`, the program gets another address for a device allocation, at which any
//! access faults. The driver translates that address to the bytes.

mod block;
mod ranges;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use level_zero_api::ze;

pub(crate) use block::{Block, MemoryRef};
pub(crate) use ranges::{Origin, Physical, Ranges, VIRTUAL_PAGE};

use crate::os::{Access, Content, IpcHandle, SharedFile};
use crate::refusal::{NULL, Refusal, Result, ensure, invalid, refuse};

pub(crate) const MAX_ALLOCATION: u64 = 4 << 30;
pub(crate) const PAGE: usize = 4096;
pub(crate) const UNKNOWN_ADDRESS: Refusal = invalid("no allocation has this address");

/// The context of an allocation, and its device or null.
pub(crate) type Owner = (ze::ContextHandle, ze::DeviceHandle);

struct Allocation {
    block: Arc<Block>,
    origin: Origin,
}

/// An allocation, or a mapping of physical memory.
pub(crate) struct Found {
    pub(crate) start: *mut c_void,
    pub(crate) size: usize,
    pub(crate) origin: Origin,
}

pub(crate) struct Memory {
    allocations: BTreeMap<usize, Allocation>,
    ranges: Ranges,
    last_id: u64,
    hides_device_memory: bool,
    /// The bytes of the device's memory that are in use, and how many there are.
    used: u64,
    capacity: u64,
}

/// How much of the device's memory an allocation takes.
fn charge(kind: ze::MemoryType, size: usize) -> u64 {
    match kind {
        ze::MemoryType::HOST => 0,
        _ => size as u64,
    }
}

fn exhausted(kind: ze::MemoryType) -> Refusal {
    let code = match kind {
        ze::MemoryType::HOST => ze::Result::ERROR_OUT_OF_HOST_MEMORY,
        _ => ze::Result::ERROR_OUT_OF_DEVICE_MEMORY,
    };
    refuse(code, "there is no room for the allocation")
}

impl Memory {
    pub(crate) fn new(hides_device_memory: bool) -> Self {
        Self {
            allocations: BTreeMap::new(),
            ranges: Ranges::default(),
            last_id: 0,
            hides_device_memory,
            used: 0,
            capacity: 16 << 30,
        }
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    pub(crate) fn set_capacity(&mut self, bytes: u64) {
        self.capacity = bytes;
    }

    pub(crate) fn used(&self) -> u64 {
        self.used
    }

    pub(crate) fn room(&self) -> u64 {
        self.capacity.saturating_sub(self.used)
    }

    pub(crate) fn ranges(&mut self) -> &mut Ranges {
        &mut self.ranges
    }

    fn is_hidden_kind(&self, kind: ze::MemoryType) -> bool {
        self.hides_device_memory && kind == ze::MemoryType::DEVICE
    }

    fn new_origin(&mut self, kind: ze::MemoryType, (context, device): Owner) -> Origin {
        self.last_id += 1;
        Origin {
            id: self.last_id,
            kind,
            context,
            device,
        }
    }

    fn insert(&mut self, block: Block, kind: ze::MemoryType, owner: Owner) -> *mut c_void {
        let (start, block, origin) = (block.start(), Arc::new(block), self.new_origin(kind, owner));
        self.allocations.insert(start, Allocation { block, origin });
        with_exposed_provenance_mut(start)
    }

    pub(crate) fn allocate(
        &mut self,
        kind: ze::MemoryType,
        owner: Owner,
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
        ensure(charge(kind, size) <= self.room(), exhausted(kind))?;
        let block =
            Block::new(size, alignment, self.is_hidden_kind(kind)).ok_or(exhausted(kind))?;
        self.used += charge(kind, size);
        Ok(self.insert(block, kind, owner))
    }

    /// Gives the bytes, which kernels may still use. With no `context`, the allocation may be of any.
    pub(crate) fn free(
        &mut self,
        context: Option<ze::ContextHandle>,
        pointer: *const c_void,
    ) -> Result<Arc<Block>> {
        let unknown = invalid("no allocation of this context starts there");
        let allocation = self.allocations.get(&pointer.addr()).ok_or(unknown)?;
        ensure(
            context.is_none_or(|it| it == allocation.origin.context),
            unknown,
        )?;
        let block = Arc::clone(&allocation.block);
        if !block.is_imported() {
            self.used -= charge(allocation.origin.kind, block.size());
        }
        self.allocations.remove(&pointer.addr());
        Ok(block)
    }

    pub(crate) fn create_physical(
        &mut self,
        kind: ze::MemoryType,
        owner: Owner,
        size: usize,
    ) -> Result<Physical> {
        ranges::check_pages(0, size)?;
        ensure(charge(kind, size) <= self.room(), exhausted(kind))?;
        let physical = Physical::new(size, self.new_origin(kind, owner)).ok_or(exhausted(kind))?;
        self.used += charge(kind, size);
        Ok(physical)
    }

    /// The pages stay wherever they are still mapped.
    pub(crate) fn destroy_physical(&mut self, physical: Physical) {
        self.used -= charge(physical.origin().kind, physical.size());
    }

    /// # Safety
    ///
    /// Unless the allocation [is shared](Self::is_shared) already, nothing may write to it meanwhile.
    pub(crate) unsafe fn export(&self, pointer: *const c_void) -> Result<IpcHandle> {
        let Allocation { block, origin } = self.allocation(pointer).ok_or(UNKNOWN_ADDRESS)?;
        let refusal = invalid("only device and host allocations have IPC handles");
        ensure(origin.kind != ze::MemoryType::SHARED, refusal)?;
        // SAFETY: the caller's promise.
        unsafe { block.export(origin.kind.0) }
    }

    pub(crate) fn import(&mut self, handle: IpcHandle, mut owner: Owner) -> Result<*mut c_void> {
        let file = SharedFile::open(handle, Content::Memory)?;
        let (kind, pages) = (ze::MemoryType(file.label().flags), file.map()?);
        if kind == ze::MemoryType::HOST {
            owner.1 = ze::DeviceHandle::NULL;
        }
        let block = Block::import(file, pages, self.is_hidden_kind(kind)).ok_or(exhausted(kind))?;
        Ok(self.insert(block, kind, owner))
    }

    fn allocation(&self, pointer: *const c_void) -> Option<&Allocation> {
        let (start, allocation) = self.allocations.range(..=pointer.addr()).next_back()?;
        (pointer.addr() - start < allocation.block.size()).then_some(allocation)
    }

    pub(crate) fn is_shared(&self, pointer: *const c_void) -> bool {
        self.allocation(pointer)
            .is_some_and(|it| it.block.is_shared())
    }

    pub(crate) fn is_imported(&self, pointer: *const c_void) -> bool {
        self.allocation(pointer)
            .is_some_and(|it| it.block.is_imported())
    }

    pub(crate) fn is_hidden(&self, pointer: *const c_void) -> bool {
        self.allocation(pointer)
            .is_some_and(|it| it.block.is_hidden())
    }

    pub(crate) fn is_virtual(&self, pointer: *const c_void) -> bool {
        self.ranges.is_reserved(pointer.addr())
    }

    /// What `pointer` points into.
    pub(crate) fn find(&self, pointer: *const c_void) -> Option<Found> {
        let ([start, size], origin) = match self.allocation(pointer) {
            Some(Allocation { block, origin }) => ([block.start(), block.size()], *origin),
            None => self.ranges.describe(pointer.addr())?,
        };
        let start = with_exposed_provenance_mut(start);
        Some(Found {
            start,
            size,
            origin,
        })
    }

    /// `size` bytes at `pointer`, for a command to read. System memory is taken on trust.
    pub(crate) fn source<T>(&self, pointer: *const T, size: usize) -> Result<MemoryRef> {
        self.refer(pointer.cast(), size, Access::Read)
    }

    /// The same, for a command to write.
    pub(crate) fn destination<T>(&self, pointer: *const T, size: usize) -> Result<MemoryRef> {
        self.refer(pointer.cast(), size, Access::ReadWrite)
    }

    pub(crate) fn refer(
        &self,
        pointer: *const c_void,
        size: usize,
        access: Access,
    ) -> Result<MemoryRef> {
        ensure(!pointer.is_null(), NULL)?;
        let block = self.allocation(pointer).map(|it| &it.block);
        if block.is_none() {
            self.ranges.check_access(pointer.addr(), size, access)?;
        }
        MemoryRef::new(pointer.expose_provenance(), size, block)
    }

    /// The start of each allocation and of each reservation.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = usize> {
        self.allocations
            .keys()
            .copied()
            .chain(self.ranges.addresses())
    }
}
