//! Encoding the arguments of a call.

use level_zero_api::describe::{Field, Type};

use super::record::Record;
use crate::layout::tag;

/// Takes the values of a call's parameters, in order.
///
/// A call's start takes those that the caller writes, and its end those that the driver writes.
pub struct Arguments<'a>(pub(super) Record<'a>);

impl Arguments<'_> {
    /// Whether a parameter's value is to be given to [`bare`](Self::bare).
    pub fn is_bare(parameter: Field) -> bool {
        crate::schema::is_bare(parameter)
    }

    /// Runs `encode`, which is too large to inline, without slowing the values around it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn apart(&mut self, encode: impl FnOnce(&mut Arguments<'_>)) {
        self.0.apart(encode);
    }

    /// A parameter that is always one number.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn bare(&mut self, bits: u64) {
        self.0.number(bits);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn tagged(&mut self, tag: u8, number: u64) {
        self.0.prefixed([tag], number);
    }

    /// Any other number, enum, handle or address.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn scalar(&mut self, bits: u64) {
        self.tagged(tag::SCALAR, bits);
    }

    /// A pointer that was not followed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn pointer(&mut self, address: usize) {
        self.tagged(tag::POINTER, address as u64);
    }

    /// Text, and whether there is more of it.
    pub fn text(&mut self, text: &[u8], cut: bool) {
        self.tagged(
            if cut { tag::CUT_TEXT } else { tag::TEXT },
            text.len() as u64,
        );
        self.0.bytes(text);
    }

    /// The first bytes of `length`.
    pub fn bytes(&mut self, bytes: &[u8], length: usize) {
        self.tagged(tag::BYTES, bytes.len() as u64);
        self.0.bytes(bytes);
        self.0.number(length as u64);
    }

    /// As [`bytes`](Self::bytes), for all of a few bytes, such as a kernel's argument.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn few_bytes<const N: usize>(&mut self, bytes: [u8; N]) {
        const { assert!(N < 0x80, "the length has to take one byte") };
        self.0.framed([tag::BYTES, N as u8], bytes, N as u8);
    }

    /// An output that a failed call has not written.
    pub fn unwritten(&mut self) {
        self.0.number(tag::UNWRITTEN.into());
    }

    /// Starts a struct.
    #[inline]
    pub fn structure(&mut self, ty: Type) {
        self.tagged(tag::STRUCT, ty.index() as u64);
    }

    /// Says which member the next value is.
    #[inline]
    pub fn member(&mut self, member: Field) {
        self.tagged(tag::MEMBER, member.index() as u64);
    }

    /// A whole struct whose members are all 32-bit numbers. It may have up to 128.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn words(&mut self, ty: Type, members: impl Iterator<Item = u32>) {
        self.structure(ty);
        for (index, member) in (0..0x80).zip(members) {
            self.0
                .prefixed([tag::MEMBER, index, tag::SCALAR], member.into());
        }
        self.end();
    }

    /// Starts an array of this length. Fewer elements may follow.
    #[inline]
    pub fn array(&mut self, length: usize) {
        self.tagged(tag::ARRAY, length as u64);
    }

    /// Ends a struct or an array.
    #[inline]
    pub fn end(&mut self) {
        self.0.number(tag::END.into());
    }
}
