//! The content of a call's record. A short one is encoded in its place in the chunk, with no copy.

use super::Arguments;
use crate::layout::{MAX_NUMBER, write_number};

/// The longest content whose length takes one byte.
pub(super) const SHORT: usize = 0x7f;

/// Bytes in a window that the caller has lent, or, once they outgrow that, in a vector.
pub(super) struct Record<'a> {
    start: *mut u8,
    length: usize,
    capacity: usize,
    spill: &'a mut Vec<u8>,
}

impl<'a> Record<'a> {
    /// # Safety
    ///
    /// `window` must be valid for writing [`SHORT`] bytes, for as long as the record is in use.
    #[inline(always)]
    pub(super) unsafe fn new(window: Option<*mut u8>, spill: &'a mut Vec<u8>) -> Self {
        let start = window.unwrap_or(std::ptr::dangling_mut());
        let capacity = if window.is_some() { SHORT } else { 0 };
        Self {
            start,
            length: 0,
            capacity,
            spill,
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.length
    }

    /// Lends a copy. While no function gets its address, the record itself can stay in registers.
    #[inline(always)]
    pub(super) fn apart(&mut self, work: impl FnOnce(&mut Arguments<'_>)) {
        let mut copy = Arguments(Record {
            start: self.start,
            length: self.length,
            capacity: self.capacity,
            spill: self.spill,
        });
        // If `work` panics after it has moved the vector, nothing may be written at the old place.
        (self.length, self.capacity) = (0, 0);
        work(&mut copy);
        (self.start, self.length, self.capacity) = (copy.0.start, copy.0.length, copy.0.capacity);
    }

    /// Where to write up to `bytes` more.
    #[inline(always)]
    fn room(&mut self, bytes: usize) -> *mut u8 {
        if self.capacity - self.length < bytes {
            self.apart(|copy| copy.0.grow(bytes));
        }
        self.start.wrapping_add(self.length)
    }

    #[cold]
    fn grow(&mut self, bytes: usize) {
        if self.capacity <= SHORT {
            self.spill.clear();
            // SAFETY: that much of the window has been written.
            self.spill
                .extend_from_slice(unsafe { std::slice::from_raw_parts(self.start, self.length) });
        } else {
            // SAFETY: that much of the vector has been written.
            unsafe { self.spill.set_len(self.length) };
        }
        // More than a window, so that the capacity tells the two apart.
        self.spill.reserve(bytes.max(SHORT + 1));
        (self.start, self.capacity) = (self.spill.as_mut_ptr(), self.spill.capacity());
    }

    #[inline(always)]
    pub(super) fn number(&mut self, number: u64) {
        let at = self.room(MAX_NUMBER);
        // SAFETY: there is room.
        self.length += unsafe { write_number(at, number) };
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        // SAFETY: there is room, and no caller can borrow from it.
        unsafe {
            self.room(bytes.len())
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        self.length += bytes.len();
    }

    /// Its length, if it is in the window. Otherwise the vector now holds it.
    #[inline(always)]
    pub(super) fn finish(self) -> Option<usize> {
        if self.capacity == SHORT {
            return Some(self.length);
        }
        // SAFETY: that much of the vector has been written.
        unsafe { self.spill.set_len(self.length) };
        None
    }
}

#[test]
fn caught_panic_leaves_no_pointer_into_a_vector_that_has_moved() {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    let mut spill = Vec::new();
    // SAFETY: there is no window.
    let mut record = unsafe { Record::new(None, &mut spill) };
    record.bytes(&[1; 10]);
    let outgrow = |to: &mut Arguments<'_>| {
        to.0.bytes(&vec![2; 1 << 20]);
        panic!("after the move");
    };
    catch_unwind(AssertUnwindSafe(|| record.apart(outgrow))).unwrap_err();
    record.bytes(&[3]);
    assert_eq!(record.finish(), None);
    assert_eq!(spill, [3]);
}
