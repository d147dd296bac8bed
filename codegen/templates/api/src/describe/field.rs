//! A *field* is a parameter of a function or a member of a struct.

use core::fmt;
use core::ops::Range;

use super::rows::FieldRow;
use super::{Type, nth_name};
use crate::Availability;

/// How a field leads to values of its [type](Field::ty).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// It is one.
    Value,
    /// It is an array of this many. An array of `char` is text, up to a NUL if it has one.
    Array(u32),
    /// It points at one.
    Pointer,
    /// It points at several. Several `char` are text, up to a NUL if they have one.
    Counted(Count),
    /// It is a `pNext`. It points at a struct that starts with an `stype` of the field's type, and
    /// [`Type::structure`] tells which.
    Chain,
}

/// How many values a pointer points at. An index refers to another field of the same function or struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Count {
    /// Always this many.
    Fixed(u16),
    /// As many as that integer says.
    Value(u16),
    /// As many as the integer behind that pointer says.
    ///
    /// A driver may write back more than the array holds. After the call, read only the lesser of
    /// the numbers before and after.
    Behind(u16),
}

/// Who writes a field, or what it points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The caller.
    In,
    /// The driver. It holds nothing to read until the call has succeeded.
    Out,
    /// The caller, and then the driver. The caller may have set only part of it, such as `stype`.
    InOut,
}

/// A parameter of a function, or a member of a struct.
#[derive(Clone, Copy)]
pub struct Field {
    row: &'static FieldRow,
    names: &'static str,
    index: usize,
    owner: Availability,
}

impl Field {
    /// The C name.
    pub fn name(self) -> &'static str {
        nth_name(self.names, self.index + 1)
    }

    /// Its place among the fields of its function or struct.
    #[inline]
    pub fn index(self) -> usize {
        self.index
    }

    /// Its offset in bytes, on this target.
    #[inline]
    pub fn offset(self) -> usize {
        self.row.offset as usize
    }

    /// The type of the values that it is, or leads to.
    #[inline]
    pub fn ty(self) -> Type {
        Type(self.row.ty)
    }

    /// How it leads to them.
    #[inline]
    pub fn shape(self) -> Shape {
        self.row.shape
    }

    /// Whether this [`Shape::Pointer`] or [`Shape::Counted`] may lead to memory that the host cannot
    /// read, even in a valid call. Follow it only in a way that cannot fault.
    ///
    /// That holds for each pointer that nobody has checked, such as those that a new release adds.
    #[inline]
    pub fn may_be_unreadable(self) -> bool {
        self.row.guarded
    }

    /// Who writes it.
    #[inline]
    pub fn direction(self) -> Direction {
        self.row.direction
    }

    /// Whether it may be null.
    #[inline]
    pub fn is_optional(self) -> bool {
        self.row.optional
    }

    /// Whether it yields a handle or an allocation that the caller has to release.
    #[inline]
    pub fn creates(self) -> bool {
        self.row.creates
    }

    /// Whether the call ends the life of this handle or allocation.
    #[inline]
    pub fn releases(self) -> bool {
        self.row.releases
    }

    /// Its versions, and its owner's extension.
    pub fn availability(self) -> Availability {
        self.row.availability.within(self.owner)
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?} of {:?}", self.name(), self.shape(), self.ty())
    }
}

/// The fields of a function or a struct, in order.
#[derive(Clone)]
pub struct Fields {
    names: &'static str,
    rows: &'static [FieldRow],
    owner: Availability,
    left: Range<usize>,
}

impl Fields {
    #[inline]
    pub(super) fn new(names: &'static str, rows: &'static [FieldRow], owner: Availability) -> Self {
        Self {
            names,
            rows,
            owner,
            left: 0..rows.len(),
        }
    }

    /// The field with this [index](Field::index), however far the iteration has come.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Field> {
        Some(Field {
            row: self.rows.get(index)?,
            names: self.names,
            index,
            owner: self.owner,
        })
    }
}

impl Iterator for Fields {
    type Item = Field;

    #[inline]
    fn next(&mut self) -> Option<Field> {
        self.left.next().and_then(|index| self.get(index))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl ExactSizeIterator for Fields {}
