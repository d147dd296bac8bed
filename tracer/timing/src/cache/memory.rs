//! Host memory that the timing's own commands write. It goes with the context at the latest.
//!
//! It is used again, and not freed while the timing runs. In Intel's driver a free waits for the last
//! kernel that may reach any allocation, and that kernel may be waiting for the program, or for us.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;

use level_zero::{CallError, query, ze};
use rustc_hash::{FxHashMap, FxHashSet};

use super::EventCache;

/// No driver gives less.
const PAGE: usize = 4096;

/// One whole allocation. Intel's older drivers write a query's results at the start of one, whatever the pointer.
pub(crate) struct Memory {
    address: usize,
    size: usize,
}

/// The addresses of a cache's allocations.
#[derive(Default)]
pub(super) struct Allocations {
    all: FxHashSet<usize>,
    /// By size.
    spare: FxHashMap<usize, Vec<usize>>,
}

impl Memory {
    pub(crate) fn pointer(&self) -> *mut c_void {
        with_exposed_provenance_mut(self.address)
    }

    /// # Safety
    ///
    /// It must have room for that many of `T`, and the device must have finished writing this one.
    pub(crate) unsafe fn read<T>(&self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.pointer().cast::<T>().add(index).read_volatile() }
    }
}

impl EventCache {
    /// Room for that many, which holds zeros and so nothing stale.
    pub(crate) fn allocate<T>(&mut self, count: usize) -> Result<Memory, CallError> {
        let size = (count * size_of::<T>()).next_power_of_two().max(PAGE);
        let address = match self.memory.spare.get_mut(&size).and_then(Vec::pop) {
            Some(address) => address,
            // SAFETY: the context is alive.
            None => query(|out| unsafe {
                self.driver
                    .ze_mem_alloc_host(self.context, &Default::default(), size, 64, out)
            })?
            .expose_provenance(),
        };
        self.memory.all.insert(address);
        let memory = Memory { address, size };
        // SAFETY: it has that size, and nothing else uses it.
        unsafe { memory.pointer().cast::<T>().write_bytes(0, count) };
        Ok(memory)
    }

    /// # Safety
    ///
    /// The device must have finished with it.
    pub(crate) unsafe fn recycle(&mut self, memory: Memory) {
        let spare = self.memory.spare.entry(memory.size).or_default();
        spare.push(memory.address);
    }

    /// Frees what nothing uses. Unless the device `is_idle`, that takes a driver that can defer it.
    pub(crate) fn free_spare(&mut self, is_idle: bool) {
        let (driver, context) = (self.driver, self.context);
        let later = ze::MemoryFreeExtDesc {
            free_policy: ze::DriverMemoryFreePolicyExtFlags::DEFER_FREE,
            ..Default::default()
        };
        for address in self.memory.spare.drain().flat_map(|it| it.1) {
            let pointer = with_exposed_provenance_mut(address);
            // SAFETY: it is ours, and nothing uses it.
            if unsafe {
                driver.ze_mem_free_ext(context, &later, pointer).is_ok()
                    || is_idle && driver.ze_mem_free(context, pointer).is_ok()
            } {
                self.memory.all.remove(&address);
            }
        }
    }

    /// # Safety
    ///
    /// The device must have finished with the context.
    pub(super) unsafe fn free_all(&mut self) {
        for address in std::mem::take(&mut self.memory).all {
            let pointer = with_exposed_provenance_mut(address);
            // SAFETY: it is ours, and the caller's promise.
            let _ = unsafe { self.driver.ze_mem_free(self.context, pointer) };
        }
    }
}
