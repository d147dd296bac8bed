//! The content of the record of a call or a command. A short one is encoded in its place in the chunk, with no copy.
//!
//! A debug build inlines none of this: the hooks' frames would not fit on a stack of 16 KiB.

use std::ptr::{dangling_mut, null_mut};

use super::Arguments;
use crate::layout::{MAX_NUMBER, write_number};

/// The longest content whose length takes one byte.
pub(super) const SHORT: usize = 0x7f;

/// Bytes in a window that the caller has lent, or, once they outgrow that, in a vector.
pub(super) struct Record<'a> {
    start: *mut u8,
    at: *mut u8,
    /// The last place at which any number fits.
    limit: *mut u8,
    spill: &'a mut Vec<u8>,
}

impl<'a> Record<'a> {
    /// # Safety
    ///
    /// `window` must be valid for writing [`SHORT`] bytes, for as long as the record is in use.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) unsafe fn in_window(window: *mut u8, spill: &'a mut Vec<u8>) -> Self {
        Self {
            start: window,
            at: window,
            limit: window.wrapping_add(SHORT - MAX_NUMBER),
            spill,
        }
    }

    /// It has no room until it is first written to.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn in_vector(spill: &'a mut Vec<u8>) -> Self {
        Self {
            start: dangling_mut(),
            at: dangling_mut(),
            limit: null_mut(),
            spill,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn len(&self) -> usize {
        self.at.addr() - self.start.addr()
    }

    /// Lends a copy. While no function gets its address, the record itself can stay in registers.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn apart(&mut self, work: impl FnOnce(&mut Arguments<'_>)) {
        let mut copy = Arguments(Record {
            start: self.start,
            at: self.at,
            limit: self.limit,
            spill: self.spill,
        });
        // If `work` panics after it has moved the vector, nothing may be written at the old place.
        (self.start, self.at, self.limit) = (dangling_mut(), dangling_mut(), null_mut());
        work(&mut copy);
        (self.start, self.at, self.limit) = (copy.0.start, copy.0.at, copy.0.limit);
    }

    /// Makes room for `bytes` and then one number. A slice's length cannot make the sum overflow.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn room(&mut self, bytes: usize) {
        if self.at.addr() + bytes > self.limit.addr() {
            self.apart(|copy| copy.0.grow(bytes));
        }
    }

    #[cold]
    fn grow(&mut self, bytes: usize) {
        let length = self.len();
        if self.start == self.spill.as_mut_ptr() {
            // SAFETY: that much of the vector has been written.
            unsafe { self.spill.set_len(length) };
        } else {
            self.spill.clear();
            // SAFETY: that much of the window has been written.
            self.spill
                .extend_from_slice(unsafe { std::slice::from_raw_parts(self.start, length) });
        }
        self.spill.reserve(bytes + MAX_NUMBER);
        self.start = self.spill.as_mut_ptr();
        self.at = self.start.wrapping_add(length);
        self.limit = self.start.wrapping_add(self.spill.capacity() - MAX_NUMBER);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn number(&mut self, number: u64) {
        self.room(0);
        // SAFETY: there is room.
        unsafe { self.at = self.at.add(write_number(self.at, number)) };
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        self.room((N - 1) * MAX_NUMBER);
        for number in numbers {
            // SAFETY: there is room for all.
            unsafe { self.at = self.at.add(write_number(self.at, number)) };
        }
    }

    /// Numbers of one byte each, such as a tag, and another number.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn prefixed<const N: usize>(&mut self, prefix: [u8; N], number: u64) {
        self.room(N);
        // SAFETY: there is room.
        unsafe {
            self.at.cast::<[u8; N]>().write(prefix);
            self.at = self.at.add(N + write_number(self.at.add(N), number));
        }
    }

    /// Bytes of a known length, with two before them and one after.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn framed<const N: usize>(&mut self, head: [u8; 2], bytes: [u8; N], tail: u8) {
        // The room for a number holds the other three.
        self.room(N);
        // SAFETY: there is room.
        unsafe {
            self.at.cast::<[u8; 2]>().write(head);
            self.at.add(2).cast::<[u8; N]>().write(bytes);
            self.at.add(2 + N).write(tail);
            self.at = self.at.add(3 + N);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.room(bytes.len());
        // SAFETY: there is room, and no caller can borrow from it.
        unsafe {
            self.at
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.at = self.at.add(bytes.len());
        }
    }

    /// Its length, if it is in this window. Otherwise the vector now holds it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn finish(self, window: *mut u8) -> Option<usize> {
        if self.start == window {
            return Some(self.len());
        }
        // SAFETY: that much of the vector has been written.
        unsafe { self.spill.set_len(self.len()) };
        None
    }
}

#[test]
fn caught_panic_leaves_no_pointer_into_a_vector_that_has_moved() {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    let mut spill = Vec::new();
    let mut record = Record::in_vector(&mut spill);
    record.bytes(&[1; 10]);
    let outgrow = |to: &mut Arguments<'_>| {
        to.0.bytes(&vec![2; 1 << 20]);
        panic!("after the move");
    };
    catch_unwind(AssertUnwindSafe(|| record.apart(outgrow))).unwrap_err();
    record.bytes(&[3]);
    assert_eq!(record.finish(null_mut()), None);
    assert_eq!(spill, [3]);
}
