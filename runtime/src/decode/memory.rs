//! Reading a caller's memory without faulting. A valid call may hold wild pointers that the driver ignores.

/// The smallest page of any target.
const PAGE: usize = 4096;

/// An unsigned integer of up to eight bytes.
///
/// # Safety
///
/// The bytes must be readable.
#[inline]
pub(super) unsafe fn integer(at: *const u8, size: usize) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            1 => at.read().into(),
            2 => at.cast::<u16>().read_unaligned().into(),
            4 => at.cast::<u32>().read_unaligned().into(),
            8 => at.cast::<u64>().read_unaligned(),
            _ => 0,
        }
    }
}

/// Checks through the kernel whether memory is readable, and caches the last pages that were.
#[derive(Default)]
pub(super) struct Pages([usize; 2]);

impl Pages {
    /// Notes that this address is readable.
    #[inline]
    pub(super) fn trust(&mut self, at: *const u8) {
        self.0 = [at.addr() / PAGE, self.0[0]];
    }

    pub(super) fn are_readable(&mut self, at: *const u8, length: usize) -> bool {
        let Some(last) = at.addr().checked_add(length.max(1) - 1) else {
            return false;
        };
        (at.addr() / PAGE..=last / PAGE).all(|page| {
            let first = at.with_addr(at.addr().max(page * PAGE));
            let readable = page != 0 && (self.0.contains(&page) || probe(first));
            if readable && self.0[0] != page {
                self.trust(first);
            }
            readable
        })
    }

    /// The bytes before a NUL, up to `limit` or the end of readable memory, and whether no NUL came.
    ///
    /// # Safety
    ///
    /// The memory must stay as it is for `'a`.
    pub(super) unsafe fn text<'a>(&mut self, at: *const u8, limit: usize) -> (&'a [u8], bool) {
        let mut length = 0;
        let cut = loop {
            let next = at.wrapping_add(length);
            let is_new_page = length == 0 || next.addr().is_multiple_of(PAGE);
            if length == limit || (is_new_page && !self.are_readable(next, 1)) {
                break true;
            }
            // SAFETY: its page is readable.
            if unsafe { next.read() } == 0 {
                break false;
            }
            length += 1;
        };
        if length == 0 {
            return (&[], cut);
        }
        // SAFETY: each of these bytes has just been read.
        (unsafe { std::slice::from_raw_parts(at, length) }, cut)
    }
}

/// A copy of `length` bytes, if all are readable. It cannot fault, whatever other threads unmap.
#[cold]
pub(super) fn copy(at: *const u8, length: usize) -> Option<Vec<u8>> {
    // The length may be wild too, so the copy grows only as far as there is memory to read.
    const STEP: usize = 16 * PAGE;
    let mut bytes = Vec::new();
    while bytes.len() < length {
        let (start, more) = (bytes.len(), STEP.min(length - bytes.len()));
        bytes.try_reserve(more).ok()?;
        bytes.resize(start + more, 0);
        if !read_through_kernel(at.wrapping_add(start), &mut bytes[start..]) {
            return None;
        }
    }
    Some(bytes)
}

/// An unsigned integer of up to eight bytes, if it is readable.
#[cold]
pub(super) fn try_integer(at: *const u8, size: usize) -> Option<u64> {
    let mut buffer = [0; 8];
    let bytes = buffer.get_mut(..size)?;
    if !read_through_kernel(at, bytes) {
        return None;
    }
    // SAFETY: the buffer has that many bytes.
    Some(unsafe { integer(bytes.as_ptr(), size) })
}

/// The value at an address, if it is readable.
///
/// # Safety
///
/// Any bytes must be a valid `T`.
#[cold]
pub(super) unsafe fn try_read<T>(at: *const T) -> Option<T> {
    let bytes = copy(at.cast(), size_of::<T>())?;
    // SAFETY: the copy has the size of a `T`, and the rest is the caller's promise.
    Some(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

fn probe(at: *const u8) -> bool {
    read_through_kernel(at, &mut [0])
}

/// Fills `to` from `at`, and tells whether all of that was readable.
fn read_through_kernel(at: *const u8, to: &mut [u8]) -> bool {
    let local = libc::iovec {
        iov_base: to.as_mut_ptr().cast(),
        iov_len: to.len(),
    };
    let remote = libc::iovec {
        iov_base: at.cast_mut().cast(),
        iov_len: to.len(),
    };
    // Not the process's id, which stops working here once the main thread has ended.
    let thread = crate::os::thread_id() as libc::pid_t;
    // SAFETY: the kernel writes only `to`, and checks the other address itself. The program must not
    // see `errno` change.
    unsafe {
        let errno = *libc::__errno_location();
        let read = libc::process_vm_readv(thread, &local, 1, &remote, 1, 0);
        *libc::__errno_location() = errno;
        usize::try_from(read) == Ok(to.len())
    }
}
