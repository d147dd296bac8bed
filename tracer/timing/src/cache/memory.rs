//! Host memory that the timing's own commands write. It goes with the context at the latest.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;

use level_zero::{CallError, query};

use super::EventCache;

/// One allocation, by its address.
pub(crate) struct Memory(usize);

impl Memory {
    pub(crate) fn pointer(&self) -> *mut c_void {
        with_exposed_provenance_mut(self.0)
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
    pub(crate) fn allocate<T>(&mut self, count: usize) -> Result<Memory, CallError> {
        let (desc, size) = (Default::default(), count * size_of::<T>());
        // SAFETY: the context is alive.
        let memory = query(|out| unsafe {
            self.driver
                .ze_mem_alloc_host(self.context, &desc, size, 64, out)
        })?;
        self.memory.insert(memory.expose_provenance());
        Ok(Memory(memory.addr()))
    }

    /// # Safety
    ///
    /// The device must have finished with it.
    pub(crate) unsafe fn free(&mut self, memory: Memory) {
        self.memory.remove(&memory.0);
        // SAFETY: it is ours, and the caller's promise.
        let _ = unsafe { self.driver.ze_mem_free(self.context, memory.pointer()) };
    }

    /// # Safety
    ///
    /// The device must have finished with all of it.
    pub(super) unsafe fn free_all(&mut self) {
        for address in std::mem::take(&mut self.memory) {
            // SAFETY: the caller's promise.
            unsafe { self.free(Memory(address)) };
        }
    }
}
