//! Ranges of the address space.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::with_exposed_provenance_mut as pointer;

const UNBACKED: c_int = libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    None,
    Read,
    ReadWrite,
}

impl Access {
    fn protection(self) -> c_int {
        match self {
            Self::None => libc::PROT_NONE,
            Self::Read => libc::PROT_READ,
            Self::ReadWrite => libc::PROT_READ | libc::PROT_WRITE,
        }
    }
}

pub(crate) fn page_size() -> usize {
    // SAFETY: it touches no memory.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// # Safety
///
/// With `MAP_FIXED`, the caller must own the range.
pub(super) unsafe fn map(
    at: usize,
    size: usize,
    access: Access,
    flags: c_int,
    file: Option<&File>,
) -> Option<usize> {
    let descriptor = file.map_or(-1, File::as_raw_fd);
    // SAFETY: the caller's promise. Otherwise the kernel chooses addresses that are not in use.
    let start = unsafe { libc::mmap(pointer(at), size, access.protection(), flags, descriptor, 0) };
    (start != libc::MAP_FAILED).then(|| start.expose_provenance())
}

/// Replaces a range with private pages of zeros.
///
/// # Safety
///
/// The caller must own these whole pages.
pub(crate) unsafe fn clear_pages(start: usize, size: usize, access: Access) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        map(
            start,
            size,
            access,
            libc::MAP_PRIVATE | libc::MAP_FIXED | UNBACKED,
            None,
        )
    }
    .is_some()
}

/// Pages that are unmapped when this is dropped. It hands out addresses, never references.
pub(crate) struct Mapping {
    start: usize,
    size: usize,
}

impl Mapping {
    fn new(
        hint: usize,
        size: usize,
        access: Access,
        flags: c_int,
        file: Option<&File>,
    ) -> Option<Self> {
        // SAFETY: no caller passes `MAP_FIXED`.
        let start = unsafe { map(hint, size, access, flags, file) }?;
        Some(Self { start, size })
    }

    /// Addresses that nothing else gets, and at which any access faults. They start at `hint` if they can.
    pub(crate) fn reserve(hint: usize, size: usize, alignment: usize) -> Option<Self> {
        let reserve =
            |hint, size| Self::new(hint, size, Access::None, libc::MAP_PRIVATE | UNBACKED, None);
        let size = size.checked_next_multiple_of(page_size())?;
        let exact = reserve(hint, size).filter(|it| it.start.is_multiple_of(alignment));
        if exact.is_some() {
            return exact;
        }
        let mut wide = reserve(0, size.checked_add(alignment)?)?;
        let start = wide.start.next_multiple_of(alignment);
        let end = start + size;
        drop(Self {
            start: end,
            size: wide.start + wide.size - end,
        });
        wide.size = start - wide.start;
        Some(Self { start, size })
    }

    /// Pages of zeros that [`show`](Self::show) can make appear at other addresses too.
    pub(crate) fn shareable(size: usize) -> Option<Self> {
        Self::new(
            0,
            size,
            Access::ReadWrite,
            libc::MAP_SHARED | UNBACKED,
            None,
        )
    }

    pub(super) fn of_file(file: &File, size: usize) -> Option<Self> {
        Self::new(0, size, Access::ReadWrite, libc::MAP_SHARED, Some(file))
    }

    pub(crate) fn start(&self) -> usize {
        self.start
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn contains(&self, start: usize, size: usize) -> bool {
        start >= self.start
            && start
                .checked_add(size)
                .is_some_and(|end| end <= self.start + self.size)
    }

    /// Makes `size` bytes of `source`, from `offset`, appear at the address `at` of this mapping.
    pub(crate) fn show(&self, at: usize, size: usize, source: &Self, offset: usize) -> bool {
        let (from, flags) = (
            source.start.wrapping_add(offset),
            libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED,
        );
        if !self.contains(at, size) || !source.contains(from, size) {
            return false;
        }
        // SAFETY: both ranges are our own. An old size of zero leaves the source as it is.
        unsafe {
            libc::mremap(pointer(from), 0, size, flags, pointer::<c_void>(at)) != libc::MAP_FAILED
        }
    }

    /// Undoes [`show`](Self::show). The addresses stay reserved.
    pub(crate) fn hide(&self, at: usize, size: usize) -> bool {
        // SAFETY: the range is our own.
        self.contains(at, size) && unsafe { clear_pages(at, size, Access::None) }
    }

    pub(crate) fn protect(&self, at: usize, size: usize, access: Access) -> bool {
        // SAFETY: the range is our own.
        self.contains(at, size)
            && unsafe { libc::mprotect(pointer(at), size, access.protection()) } == 0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.size > 0 {
            // SAFETY: the range is our own.
            unsafe { libc::munmap(pointer(self.start), self.size) };
        }
    }
}
