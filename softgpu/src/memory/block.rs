//! The bytes of an allocation, and a command's reference to them.

use std::alloc::{self, Layout};
use std::sync::{Arc, OnceLock};

use crate::os::{Access, Content, IpcHandle, Label, Mapping, SharedFile, clear_pages, page_size};
use crate::refusal::{Result, bad_size, ensure};

/// An allocation's bytes. They stay alive after a free, until the last command that uses them has ended.
pub(crate) struct Block {
    /// The address of the bytes.
    bytes: usize,
    size: usize,
    storage: Storage,
    /// With `hidden-memory`, the addresses that the program has for a device allocation. Any access there faults.
    faulting_range: Option<Mapping>,
    /// The file that holds the bytes, once they are shared with other processes.
    file: OnceLock<SharedFile>,
}

enum Storage {
    /// Whole pages, so that a file can take their place.
    Heap(Layout),
    Imported {
        _pages: Mapping,
    },
}

fn faulting_range(is_hidden: bool, size: usize, alignment: usize) -> Option<Option<Mapping>> {
    match is_hidden {
        // The spare byte keeps the end of one allocation from being the start of the next.
        true => Mapping::reserve(0, size.checked_add(1)?, alignment).map(Some),
        false => Some(None),
    }
}

impl Block {
    pub(super) fn new(size: usize, alignment: usize, is_hidden: bool) -> Option<Self> {
        let pages = size.max(1).checked_next_multiple_of(page_size())?;
        let layout = Layout::from_size_align(pages, alignment.max(page_size())).ok()?;
        let faulting_range = faulting_range(is_hidden, size, layout.align())?;
        // SAFETY: the size is not zero.
        let bytes = unsafe { alloc::alloc(layout) }.expose_provenance();
        if bytes == 0 {
            return None;
        }
        Some(Self {
            bytes,
            size,
            storage: Storage::Heap(layout),
            faulting_range,
            file: OnceLock::new(),
        })
    }

    pub(super) fn import(file: SharedFile, pages: Mapping, is_hidden: bool) -> Option<Self> {
        Some(Self {
            bytes: pages.start(),
            size: pages.size(),
            faulting_range: faulting_range(is_hidden, pages.size(), page_size())?,
            storage: Storage::Imported { _pages: pages },
            file: file.into(),
        })
    }

    /// # Safety
    ///
    /// Unless it [is shared](Self::is_shared) already, nothing may write to the bytes meanwhile.
    pub(super) unsafe fn export(&self, flags: u32) -> Result<IpcHandle> {
        if let Some(file) = self.file.get() {
            return Ok(file.handle());
        }
        let (content, size) = (Content::Memory, self.size);
        let file = SharedFile::create(Label {
            content,
            size,
            flags,
        })?;
        // SAFETY: the caller's promise, and a block with no file owns whole pages.
        unsafe { file.take_over(self.bytes) }?;
        Ok(self.file.get_or_init(|| file).handle())
    }

    pub(super) fn is_shared(&self) -> bool {
        self.file.get().is_some()
    }

    pub(super) fn is_imported(&self) -> bool {
        matches!(self.storage, Storage::Imported { .. })
    }

    /// The address that the program has.
    pub(super) fn start(&self) -> usize {
        self.faulting_range
            .as_ref()
            .map_or(self.bytes, Mapping::start)
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn is_hidden(&self) -> bool {
        self.faulting_range.is_some()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Storage::Heap(layout) = self.storage else {
            return;
        };
        // SAFETY: the pages were allocated with this layout, and nothing refers to them any more.
        unsafe {
            // Other processes may still write to shared pages, so the allocator must not get those.
            if !self.is_shared() || clear_pages(self.bytes, layout.size(), Access::ReadWrite) {
                alloc::dealloc(std::ptr::with_exposed_provenance_mut(self.bytes), layout);
            }
        }
    }
}

/// Memory that a command will read or write.
#[derive(Clone)]
pub(crate) struct MemoryRef {
    /// The address of the bytes, which may not be the one that the program has.
    address: usize,
    block: Option<Arc<Block>>,
}

impl MemoryRef {
    /// `size` bytes at the program's `address`, which is inside `block` if there is one.
    pub(super) fn new(address: usize, size: usize, block: Option<&Arc<Block>>) -> Result<Self> {
        let (address, room) = match block {
            Some(block) => {
                let offset = address - block.start();
                (block.bytes + offset, block.size - offset)
            }
            None => (address, isize::MAX as usize),
        };
        ensure(
            size <= room,
            bad_size("the range runs past the end of its allocation"),
        )?;
        let block = block.cloned();
        Ok(Self { address, block })
    }

    pub(crate) fn pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// `size` bytes further on, unless they are past the end of the allocation.
    pub(crate) fn offset(&self, offset: usize, size: usize) -> Option<Self> {
        let address = self.address.checked_add(offset)?;
        let end = address.checked_add(size)?;
        let block = self.block.clone();
        if block.as_ref().is_some_and(|it| end > it.bytes + it.size) {
            return None;
        }
        Some(Self { address, block })
    }
}
