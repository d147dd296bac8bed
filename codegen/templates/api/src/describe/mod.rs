//! Tables that describe every argument, so that one small walker can print or encode any call.
//!
//! Start at [`ApiId::params`]. Each [`Field`] has a [`Type`] and a [`Shape`], which says whether the
//! field is a value of that type or leads to some. Typedefs are resolved. The tables cost nothing in
//! a program that does not use this module.

mod field;
pub(crate) mod rows;

use core::fmt;

pub use field::{Count, Direction, Field, Fields, Shape};

use crate::tables::types::{SIGNATURES, STRUCTURE_TYPES, TYPE_IDS, TYPES, TypeId};
use crate::{ApiId, Availability, Extension};
use rows::{EnumeratorRow, Parts, TypeRow};

/// How to read a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Nothing: the result of a function that has none.
    Void,
    /// One byte, of which zero is false.
    Bool,
    /// One byte of text.
    Char,
    /// An unsigned integer.
    Unsigned,
    /// A signed integer.
    Signed,
    /// A floating-point number.
    Float,
    /// A pointer that must not be followed, because it may be device memory or its target is unknown.
    Address,
    /// A pointer to text that ends in a NUL.
    String,
    /// A pointer to a function.
    Callback,
    /// A handle.
    Handle,
    /// One of [`Type::enumerators`], or an unknown value.
    Enum,
    /// Any combination of [`Type::enumerators`], and unknown bits.
    Flags,
    /// All of [`Type::fields`].
    Struct,
    /// One of [`Type::fields`]. The tables do not say which, so follow no pointer in it.
    Union,
}

/// A type of the API, or one of C.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Type(TypeId);

impl Type {
    /// Every type, sorted by name.
    pub fn all() -> impl ExactSizeIterator<Item = Self> + Clone {
        TYPE_IDS.iter().copied().map(Self)
    }

    /// The type with this C name.
    pub fn from_name(name: &str) -> Option<Self> {
        let index = TYPE_IDS
            .binary_search_by(|&id| Self(id).name().cmp(name))
            .ok()?;
        Some(Self(TYPE_IDS[index]))
    }

    /// Its place in [`all`](Self::all). That changes with the spec, so store names, not indices.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The C name. Pointers that are plain values are called `address`, `string` and `callback`.
    pub fn name(self) -> &'static str {
        nth_name(self.row().names, 0)
    }

    /// How to read it.
    #[inline]
    pub fn kind(self) -> Kind {
        self.row().kind
    }

    /// Its size in bytes, on this target.
    #[inline]
    pub fn size(self) -> usize {
        self.row().size as usize
    }

    /// Its versions and its extension.
    pub fn availability(self) -> Availability {
        self.row().availability
    }

    /// The members of a struct or a union. Other types have none.
    #[inline]
    pub fn fields(self) -> Fields {
        let row = self.row();
        let rows = if let Parts::Fields(rows) = row.parts {
            rows
        } else {
            &[]
        };
        Fields::new(row.names, rows, row.availability)
    }

    /// The named values of an enum or a flag set. Other types have none.
    pub fn enumerators(self) -> impl Iterator<Item = Enumerator> + Clone {
        let row = self.row();
        let rows = if let Parts::Enumerators(rows) = row.parts {
            rows
        } else {
            &[]
        };
        let named = row.names.split(' ').skip(1).zip(rows);
        named.map(move |(name, row)| Enumerator {
            name,
            row,
            owner: self,
        })
    }

    /// The struct that has this value in an `stype` of this type.
    ///
    /// The values of the namespaces overlap, so ask the type of the chain's [field](Shape::Chain).
    pub fn structure(self, stype: u32) -> Option<Self> {
        let found = STRUCTURE_TYPES.binary_search_by_key(&(self.0, stype), |row| (row.0, row.1));
        Some(Self(STRUCTURE_TYPES[found.ok()?].2))
    }

    /// The values that this struct may have in its `stype`.
    pub fn stypes(self) -> impl Iterator<Item = u32> + Clone {
        STRUCTURE_TYPES
            .iter()
            .filter(move |row| row.2 == self.0)
            .map(|row| row.1)
    }

    #[inline]
    fn row(self) -> &'static TypeRow {
        &TYPES[self.index()]
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A named value of an enum or a flag set.
#[derive(Clone, Copy)]
pub struct Enumerator {
    name: &'static str,
    row: &'static EnumeratorRow,
    owner: Type,
}

impl Enumerator {
    /// The C name, such as `ZE_INIT_FLAG_GPU_ONLY`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The name without the words that it shares with its type, such as `GPU_ONLY`.
    pub fn short_name(self) -> &'static str {
        let mut rest = self.name;
        let stem = self.owner.name().trim_end_matches("_t");
        for word in stem
            .split('_')
            .map(|word| if word == "flags" { "flag" } else { word })
        {
            match rest.split_once('_') {
                Some((first, after)) if first.eq_ignore_ascii_case(word) => rest = after,
                _ => break,
            }
        }
        rest
    }

    /// The value.
    pub fn value(self) -> u32 {
        self.row.value
    }

    /// Its versions, and its type's extension.
    pub fn availability(self) -> Availability {
        self.row.availability.within(self.owner.availability())
    }
}

impl fmt::Debug for Enumerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl ApiId {
    /// Its parameters. Their offsets are those of the pointers to them in the params struct.
    #[inline]
    pub fn params(self) -> Fields {
        let row = &SIGNATURES[self.index()];
        Fields::new(row.names, row.params, self.availability())
    }

    /// What it returns.
    pub fn returns(self) -> Type {
        Type(SIGNATURES[self.index()].returns)
    }
}

impl Availability {
    /// The availability of the function, type, enumerator or extension with this C name, or of `struct.member`.
    pub fn of(name: &str) -> Option<Self> {
        if let Some((owner, member)) = name.split_once('.') {
            let mut fields = Type::from_name(owner)?.fields();
            return fields
                .find(|field| field.name() == member)
                .map(Field::availability);
        }
        let enumerator = || {
            Type::all()
                .flat_map(Type::enumerators)
                .find(|it| it.name == name)
        };
        (ApiId::from_name(name).map(ApiId::availability))
            .or_else(|| Type::from_name(name).map(Type::availability))
            .or_else(|| Extension::from_name(name).map(Extension::availability))
            .or_else(|| enumerator().map(Enumerator::availability))
    }
}

fn nth_name(names: &'static str, index: usize) -> &'static str {
    names.split(' ').nth(index).unwrap_or_default()
}
