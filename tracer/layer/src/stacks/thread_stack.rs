//! Telling the current thread's own stack from a fiber's, whose end is not known.

use std::ffi::c_void;
use std::ops::Range;

use zetrace_format::write::unnoticed;

const PAGE: usize = 4096;

pub(super) struct ThreadStack {
    /// The addresses that are known to be on the stack.
    known: Range<usize>,
    /// No lower address is on it. Only the main thread's stack grows, so only there is this below `known`.
    floor: usize,
}

impl ThreadStack {
    pub(super) fn current() -> Self {
        unsafe extern "C" {
            static __libc_stack_end: *const c_void;
        }
        // For the main thread, `pthread_getattr_np` would open a file with one of the program's descriptors.
        if level_zero::os::thread_id() == std::process::id() {
            // SAFETY: the C library sets it before any code of ours runs.
            let end = unsafe { __libc_stack_end }.addr();
            return Self {
                known: end..end,
                floor: 0,
            };
        }
        let (mut start, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: all zeros is valid for the struct, and the pointers are to live locals.
        unsafe {
            let mut attributes = std::mem::zeroed();
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
                libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
                libc::pthread_attr_destroy(&mut attributes);
            }
        }
        let floor = start.addr();
        Self {
            known: floor..floor + size,
            floor,
        }
    }

    /// The part of the stack from this stack pointer up, which is all readable, unless the pointer is on another stack.
    #[inline]
    pub(super) fn above(&mut self, pointer: usize) -> Option<Range<usize>> {
        if (self.floor..self.known.start).contains(&pointer) {
            self.probe(pointer & !(PAGE - 1));
        }
        self.known
            .contains(&pointer)
            .then_some(pointer..self.known.end)
    }

    /// The kernel keeps unmapped pages below the main stack. So a page is on that stack if all up to it are mapped.
    #[cold]
    fn probe(&mut self, page: usize) {
        let length = self.known.start - page;
        // SAFETY: with this flag it only checks that the pages are mapped.
        match unnoticed(|| unsafe { libc::syscall(libc::SYS_msync, page, length, libc::MS_ASYNC) })
        {
            0 => self.known.start = page,
            _ => self.floor = page + PAGE,
        }
    }
}
