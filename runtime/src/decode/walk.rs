//! Walking a call's arguments. The walker follows the descriptors, and turns each argument into [`Token`]s.

use level_zero_api::describe::{Count, Direction, Field, Kind, Shape, Type};

use super::memory::{self, Pages, integer};
use super::{Call, Counts};
use level_zero_api::ze;

/// The most structs that one parameter yields, however they branch.
const MAX_STRUCTS: usize = 256;

/// How much of an argument is read.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Structs within structs, and links of a chain. The default is 8.
    pub depth: usize,
    /// Elements of an array. The default is 16.
    pub elements: usize,
    /// Bytes of text, or of an array of bytes. The default is 256.
    pub bytes: usize,
}

impl Default for Limits {
    #[inline]
    fn default() -> Self {
        Self {
            depth: 8,
            elements: 16,
            bytes: 256,
        }
    }
}

/// A piece of a value. A value is either one token, or a `Struct` or `Array` with all tokens up to its `End`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Token<'a> {
    /// A number, an enum, a handle or an address, widened with zeros. The type tells how to read it.
    Scalar(Type, u64),
    /// A pointer that was not followed: it is null, unreadable, too deep, or its target is not written yet.
    Pointer(usize),
    /// Text, which need not be UTF-8, and whether there is more of it.
    Text(&'a [u8], bool),
    /// The first bytes of an array of bytes or of a union, and how many it has.
    Bytes(&'a [u8], usize),
    /// A struct. Each member follows as a `Member` and a value. Unwritten ones are left out.
    Struct(Type),
    /// The member that the next value belongs to.
    Member(Field),
    /// An array of this length. Its first elements follow.
    Array(usize),
    /// The end of a struct or an array.
    End,
}

#[inline]
pub(super) fn parameter(
    call: &Call<'_>,
    field: Field,
    limits: Limits,
    visit: &mut impl FnMut(Token<'_>),
) {
    // SAFETY: the params struct points at each argument, which is as its descriptor says.
    unsafe {
        let at = call
            .raw_params()
            .add(field.index())
            .read()
            .cast::<u8>()
            .cast_const();
        match (field.shape(), field.ty().kind()) {
            (Shape::Value, Kind::Struct | Kind::Union | Kind::String) => {}
            (Shape::Value, _) => {
                return visit(Token::Scalar(field.ty(), integer(at, field.ty().size())));
            }
            _ => {}
        }
        let succeeded = call.status() == Some(ze::Result::SUCCESS);
        let mut walker = Walker {
            visit,
            limits,
            succeeded,
            structs: 0,
            pages: Pages::default(),
        };
        walker.pages.trust(at);
        walker.field(field, at, 0, &|count| parameter_count(call, field, count));
    }
}

/// # Safety
///
/// `count` must be that of `field`, a parameter of the call.
pub(super) unsafe fn parameter_count(call: &Call<'_>, field: Field, count: Count) -> Option<usize> {
    let (Count::Value(index) | Count::Behind(index)) = count else {
        return None;
    };
    let counter = call.id().params().get(index.into())?;
    let (index, size) = (counter.index(), counter.ty().size());
    // SAFETY: that parameter is an integer of this size, or null, or a pointer to one. The pointer
    // is taken on trust only if it is known to be readable.
    unsafe {
        let at = call
            .raw_params()
            .add(index)
            .read()
            .cast::<u8>()
            .cast_const();
        if matches!(count, Count::Value(_)) {
            return Some(integer(at, size) as usize);
        }
        let behind = at.cast::<*const u8>().read();
        if behind.is_null() {
            return None;
        }
        let now = match counter.may_be_unreadable() {
            true => memory::try_integer(behind, size)?,
            false => integer(behind, size),
        } as usize;
        // A driver may answer with the total, which can be more than the array holds.
        match call.status().is_some() || field.direction() != Direction::In {
            true => Some(now.min(call.room[Counts::of(call.id()).position(index)?])),
            false => Some(now),
        }
    }
}

struct Walker<'v, V> {
    visit: &'v mut V,
    limits: Limits,
    succeeded: bool,
    structs: usize,
    pages: Pages,
}

impl<V: FnMut(Token<'_>)> Walker<'_, V> {
    /// # Safety
    ///
    /// `at` must point at the field, and `count` tell the lengths of the arrays beside it.
    unsafe fn field(
        &mut self,
        field: Field,
        at: *const u8,
        depth: usize,
        count: &dyn Fn(Count) -> Option<usize>,
    ) {
        let ty = field.ty();
        let pointer = match field.shape() {
            // SAFETY: the caller's promise.
            Shape::Value => return unsafe { self.value(ty, at, depth) },
            // SAFETY: the caller's promise.
            Shape::Array(length) => return unsafe { self.array(ty, at, length as usize, depth) },
            // SAFETY: the caller's promise.
            _ => unsafe { at.cast::<*const u8>().read_unaligned() },
        };
        // In an in-out field, the caller must initialise only a plain number, such as a count.
        let is_number =
            field.shape() == Shape::Pointer && matches!(ty.kind(), Kind::Unsigned | Kind::Signed);
        let is_written = match field.direction() {
            Direction::In => true,
            Direction::InOut => self.succeeded || is_number,
            Direction::Out => self.succeeded,
        };
        let target = match field.shape() {
            _ if pointer.is_null() || !is_written || depth >= self.limits.depth => None,
            Shape::Pointer => Some((ty, None)),
            Shape::Counted(Count::Fixed(length)) => Some((ty, Some(length.into()))),
            Shape::Counted(counted) => count(counted).map(|length| (ty, Some(length))),
            Shape::Chain if self.pages.are_readable(pointer, 4) => {
                // SAFETY: it is readable, and a chained struct starts with its `stype`.
                let stype = unsafe { integer(pointer, 4) };
                ty.structure(stype as u32).map(|it| (it, None))
            }
            _ => None,
        };
        let Some((ty, length)) =
            target.filter(|(ty, _)| ty.kind() != Kind::Struct || self.structs < MAX_STRUCTS)
        else {
            return (self.visit)(Token::Pointer(pointer.addr()));
        };
        if field.may_be_unreadable() {
            return self.copied_target(ty, pointer, length, depth);
        }
        // The driver reads what a parameter points at, so that memory is valid. It may ignore deeper pointers.
        let is_trusted = depth == 0 && field.shape() != Shape::Chain;
        if is_trusted || self.pages.are_readable(pointer, self.extent(ty, length)) {
            // SAFETY: as much as will be read is there.
            unsafe { self.target(ty, pointer, length, depth) }
        } else {
            (self.visit)(Token::Pointer(pointer.addr()));
        }
    }

    /// Walks what a pointer leads to: one value, or an array of `length`.
    ///
    /// # Safety
    ///
    /// `at` must point at as many bytes as [`extent`](Self::extent) says.
    #[inline(always)]
    unsafe fn target(&mut self, ty: Type, at: *const u8, length: Option<usize>, depth: usize) {
        match length {
            // SAFETY: the caller's promise.
            Some(length) => unsafe { self.array(ty, at, length, depth) },
            // SAFETY: the caller's promise.
            None => unsafe {
                self.pages.trust(at);
                self.value(ty, at, depth);
            },
        }
    }

    /// Walks a copy of what a pointer leads to, or gives the pointer if that is not readable.
    #[cold]
    #[inline(never)]
    fn copied_target(&mut self, ty: Type, at: *const u8, length: Option<usize>, depth: usize) {
        let Some(copy) = memory::copy(at, self.extent(ty, length)) else {
            return (self.visit)(Token::Pointer(at.addr()));
        };
        // SAFETY: the copy is that long. No pointer inside a struct is taken on trust.
        unsafe { self.target(ty, copy.as_ptr(), length, depth) };
        // The copy's pages may be unmapped once it is freed.
        self.pages = Pages::default();
    }

    /// How many bytes are read behind a pointer to one value, or to an array of `length`.
    fn extent(&self, ty: Type, length: Option<usize>) -> usize {
        let shown = length.map_or(1, |length| length.min(self.shown(ty)));
        shown.saturating_mul(ty.size())
    }

    /// How many elements of an array are read.
    fn shown(&self, ty: Type) -> usize {
        if is_byte(ty) {
            self.limits.bytes
        } else {
            self.limits.elements
        }
    }

    /// # Safety
    ///
    /// `at` must point at as many of the elements as are [shown](Self::shown).
    unsafe fn array(&mut self, ty: Type, at: *const u8, length: usize, depth: usize) {
        let shown = length.min(self.shown(ty));
        // SAFETY: the caller's promise.
        unsafe {
            if ty.kind() == Kind::Char {
                self.pages.trust(at);
                let (text, cut) = self.pages.text(at, shown);
                return (self.visit)(Token::Text(text, cut && shown < length));
            }
            if is_byte(ty) {
                return (self.visit)(Token::Bytes(std::slice::from_raw_parts(at, shown), length));
            }
            (self.visit)(Token::Array(length));
            for index in 0..shown {
                if self.structs < MAX_STRUCTS {
                    self.value(ty, at.add(index * ty.size()), depth);
                }
            }
        }
        (self.visit)(Token::End);
    }

    /// # Safety
    ///
    /// `at` must point at a value of this type.
    unsafe fn value(&mut self, ty: Type, at: *const u8, depth: usize) {
        // SAFETY: the caller's promise. `text` checks the memory that a string is in.
        unsafe {
            match ty.kind() {
                Kind::Struct => self.structure(ty, at, depth),
                Kind::Union => (self.visit)(Token::Bytes(
                    std::slice::from_raw_parts(at, ty.size().min(self.limits.bytes)),
                    ty.size(),
                )),
                Kind::String => {
                    let pointer = at.cast::<*const u8>().read_unaligned();
                    match self.pages.text(pointer, self.limits.bytes) {
                        ([], true) => (self.visit)(Token::Pointer(pointer.addr())),
                        (text, cut) => (self.visit)(Token::Text(text, cut)),
                    }
                }
                _ => (self.visit)(Token::Scalar(ty, integer(at, ty.size()))),
            }
        }
    }

    /// # Safety
    ///
    /// `at` must point at a struct of this type.
    unsafe fn structure(&mut self, ty: Type, at: *const u8, depth: usize) {
        self.structs += 1;
        (self.visit)(Token::Struct(ty));
        let count = |count| {
            let Count::Value(index) = count else {
                return None;
            };
            let member = ty.fields().get(index.into())?;
            // SAFETY: that member is an integer inside the struct.
            Some(unsafe { integer(at.add(member.offset()), member.ty().size()) } as usize)
        };
        for member in ty.fields() {
            if self.succeeded || member.direction() != Direction::Out {
                (self.visit)(Token::Member(member));
                // SAFETY: the member is inside the struct.
                unsafe { self.field(member, at.add(member.offset()), depth + 1, &count) };
            }
        }
        (self.visit)(Token::End);
    }
}

fn is_byte(ty: Type) -> bool {
    ty.size() == 1 && matches!(ty.kind(), Kind::Char | Kind::Unsigned)
}
