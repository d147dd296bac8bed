//! The bytes of a `.calls` file. Numbers in headers are little-endian, and the others LEB128.

/// Headers and chunks start at multiples of this.
pub(crate) const BLOCK: usize = 4096;
pub(crate) const MAX_CHUNK: usize = 1 << 20;

/// The first block of a file.
pub(crate) mod header {
    pub(crate) const MAGIC: &[u8; 8] = b"ZETRACE\n";
    pub(crate) const VERSION: usize = 8;
    /// A `u32`: 1 once the process has run its exit handlers.
    pub(crate) const ENDED: usize = 12;
    /// A `u64`: the calls that found no room.
    pub(crate) const DROPPED: usize = 16;
    /// A `u64`: the commands that were submitted to a device.
    pub(crate) const SUBMITTED: usize = 24;
    /// A `u64`: where the last chunk ends. It shows a cut that falls between two chunks.
    pub(crate) const LENGTH: usize = 32;
    /// A `u64`: the `Losses` of the process.
    pub(crate) const LOSSES: usize = 40;
    /// The JSON of an `Identity`, up to a NUL.
    pub(crate) const IDENTITY: usize = 64;
}

/// The start of a run of one thread's records.
pub(crate) mod chunk {
    pub(crate) const MAGIC: &[u8; 4] = b"\xffCNK";
    /// A `u32`: its size, header included.
    pub(crate) const SIZE: usize = 4;
    /// A `u32`: where its whole records end. It is stored after them, so a crash cuts none in half.
    pub(crate) const USED: usize = 8;
    /// A `u32`: a number for the thread that no other in the process has.
    pub(crate) const STREAM: usize = 12;
    /// A `u64`: the time from which its first record counts.
    pub(crate) const TIME: usize = 16;
    /// A `u32`: the thread's id.
    pub(crate) const THREAD: usize = 24;
    /// A `u32`: how many chunks the thread had before. It shows that one of them is lost.
    pub(crate) const SEQUENCE: usize = 28;
    pub(crate) const RECORDS: usize = 32;
}

/// A record is one of these bytes, its length, and its content. A reader skips kinds that it lacks.
pub(crate) mod record {
    pub(crate) const ENTER: u8 = 1;
    pub(crate) const LEAVE: u8 = 2;
    pub(crate) const COMMAND: u8 = 3;
    pub(crate) const NAME: u8 = 4;
    pub(crate) const NOTE: u8 = 5;
    /// An `ENTER` whose first value is a handle, which later ones may leave out.
    pub(crate) const ENTER_ON: u8 = 6;
    /// An `ENTER` on the handle of the last `ENTER_ON`, without that value.
    pub(crate) const ENTER_AGAIN: u8 = 7;
    /// The JSON of the `MetricGroup` that the thread's later values are of.
    pub(crate) const METRIC_GROUP: u8 = 8;
    pub(crate) const QUERY: u8 = 9;
    pub(crate) const SAMPLE: u8 = 10;
    pub(crate) const GAP: u8 = 11;
    pub(crate) const DEVICE: u8 = 12;
    pub(crate) const CODE: u8 = 13;
    /// A run of identical polls. It starts with the words of [`polls`](super::polls).
    pub(crate) const POLLS: u8 = 14;
    /// The JSON of a `Fact`.
    pub(crate) const FACT: u8 = 15;
    pub(crate) const MODULE: u8 = 16;
    pub(crate) const STACK: u8 = 17;
    pub(crate) const SITE: u8 = 18;
    pub(crate) const RANGE: u8 = 19;
}

/// The little-endian `u64`s of a run of polls, which change while it is its thread's last record.
pub(crate) mod polls {
    /// The polls that have returned. The writer stores it after the sums.
    pub(crate) const COUNT: usize = 0;
    pub(crate) const TOTAL: usize = 1;
    pub(crate) const MIN: usize = 2;
    pub(crate) const MAX: usize = 3;
    /// When the last poll returned.
    pub(crate) const END: usize = 4;
    /// When the poll in progress started, or 0.
    pub(crate) const ENTERED: usize = 5;
    pub(crate) const WORDS: usize = 6;
    /// A longer run goes on in a new record. So a damaged count cannot keep a reader busy for long.
    pub(crate) const MAX_COUNT: u64 = 1 << 24;
}

/// The first number of a range's record.
pub(crate) mod range {
    pub(crate) const BEGIN_NESTED: u64 = 0;
    pub(crate) const BEGIN_OVERLAPPED: u64 = 1;
    pub(crate) const END: u64 = 2;
    pub(crate) const MARKER: u64 = 3;
}

/// Stacks that a thread has defined at one time, and likewise modules.
pub(crate) const MAX_STACKS: usize = 1 << 14;

/// The first byte of a metric's value. A number follows, which for a float is its bits.
pub(crate) mod number {
    pub(crate) const INTEGER: u8 = 0;
    pub(crate) const SINGLE: u8 = 1;
    pub(crate) const DOUBLE: u8 = 2;
}

/// The first byte of a value.
pub(crate) mod tag {
    pub(crate) const SCALAR: u8 = 0;
    pub(crate) const POINTER: u8 = 1;
    pub(crate) const TEXT: u8 = 2;
    pub(crate) const CUT_TEXT: u8 = 3;
    pub(crate) const BYTES: u8 = 4;
    pub(crate) const STRUCT: u8 = 5;
    pub(crate) const MEMBER: u8 = 6;
    pub(crate) const ARRAY: u8 = 7;
    pub(crate) const END: u8 = 8;
    /// In place of an output that a failed call has not written.
    pub(crate) const UNWRITTEN: u8 = 9;
}

/// Names that a thread has defined at one time. Further ones take the places of earlier ones.
pub(crate) const MAX_NAMES: usize = 4096;
/// The longest name or note.
pub(crate) const MAX_TEXT: usize = 1 << 16;

/// The bytes that 64 bits can take.
pub(crate) const MAX_NUMBER: usize = 10;

/// Writes a number, and gives its length.
///
/// # Safety
///
/// `at` must be valid for writing [`MAX_NUMBER`] bytes.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) unsafe fn write_number(at: *mut u8, number: u64) -> usize {
    const MORE: u64 = 0x8080_8080_8080_8080;
    // SAFETY: the caller's promise.
    unsafe {
        if number < 0x80 {
            at.write(number as u8);
            return 1;
        }
        if number < 0x4000 {
            at.cast::<[u8; 2]>()
                .write([number as u8 | 0x80, (number >> 7) as u8]);
            return 2;
        }
        if number < 0x20_0000 {
            let bits = number & 0x7f | (number & 0x3f80) << 1 | (number & 0x1f_c000) << 2 | 0x8080;
            at.cast::<[u8; 4]>().write((bits as u32).to_le_bytes());
            return 3;
        }
        // Handles take seven bytes, so 56 bits are spread over eight at once.
        let mut bits = number & 0x0fff_ffff | (number << 4) & 0x0fff_ffff_0000_0000;
        bits = bits & 0x0000_3fff_0000_3fff | (bits << 2) & 0x3fff_0000_3fff_0000;
        bits = bits & 0x007f_007f_007f_007f | (bits << 1) & 0x7f00_7f00_7f00_7f00;
        if number >> 56 != 0 {
            at.cast::<[u8; 8]>().write((bits | MORE).to_le_bytes());
            at.add(8)
                .cast::<[u8; 2]>()
                .write([(number >> 56) as u8, (number >> 63) as u8]);
            return 9 + (number >> 63) as usize;
        }
        let last = bits.ilog2() / 8;
        at.cast::<[u8; 8]>()
            .write((bits | MORE >> (64 - 8 * last)).to_le_bytes());
        last as usize + 1
    }
}

#[inline(always)]
pub(crate) fn put<const N: usize>(bytes: &mut Vec<u8>, numbers: [u64; N]) {
    bytes.reserve(N * MAX_NUMBER);
    let (start, mut length) = (bytes.as_mut_ptr(), bytes.len());
    // SAFETY: there is room, and each byte below the new length is written.
    unsafe {
        for number in numbers {
            length += write_number(start.add(length), number);
        }
        bytes.set_len(length);
    }
}

/// A difference of two times, with its sign in the lowest bit.
#[inline]
pub(crate) fn difference(time: u64, base: u64) -> u64 {
    let difference = time.wrapping_sub(base) as i64;
    (difference << 1 ^ difference >> 63) as u64
}

/// What is left to read of a record.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    pub(crate) fn number(&mut self) -> Option<u64> {
        match *self.0 {
            [low @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Some(low.into())
            }
            [low, high @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Some(u64::from(low & 0x7f) | u64::from(high) << 7)
            }
            _ => {
                let (number, rest) = Self::long_number(self.0)?;
                self.0 = rest;
                Some(number)
            }
        }
    }

    /// It takes the bytes by value, so that a cursor can stay in registers.
    #[inline]
    fn long_number(mut bytes: &[u8]) -> Option<(u64, &[u8])> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *bytes.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((number, bytes));
            }
        }
        None
    }

    #[inline]
    pub(crate) fn index(&mut self) -> Option<usize> {
        self.number()?.try_into().ok()
    }

    #[inline]
    pub(crate) fn time(&mut self, base: u64) -> Option<u64> {
        let number = self.number()?;
        Some(base.wrapping_add(number >> 1 ^ (number & 1).wrapping_neg()))
    }

    /// A length, and that many bytes.
    #[inline]
    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.index()?;
        self.0.split_off(..length)
    }
}

pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    bytes[offset..]
        .first_chunk()
        .map_or(0, |bytes| u32::from_le_bytes(*bytes))
}

pub(crate) fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    bytes[offset..]
        .first_chunk()
        .map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

#[test]
fn numbers_of_every_width_come_back_from_the_fewest_bytes() {
    let patterns = |shift| [1 << 63, u64::MAX, 0xa5c3_96f1_e2d4_b879].map(|it: u64| it >> shift);
    for number in (0..64).flat_map(patterns).chain([0]) {
        let mut bytes = Vec::new();
        put(&mut bytes, [number]);
        assert_eq!(Cursor(&bytes).number(), Some(number));
        assert_eq!(bytes.len() as u32, number.max(1).ilog2() / 7 + 1);
    }
}
