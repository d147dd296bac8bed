//! A *field* is a parameter of a function or a member of a struct.

use serde::{Deserialize, Serialize};

use super::{Availability, Replacement, Type, is_default, is_identifier};
use crate::Location;

/// A parameter of a function, or a member of a struct.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// The C name.
    pub name: String,
    /// Its type, or that of its elements if it has a `length`.
    #[serde(rename = "type")]
    pub ty: Type,
    /// The length of a member that is an array.
    #[serde(default, skip_serializing_if = "is_default")]
    pub length: Option<Length>,
    /// Who writes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub direction: Direction,
    /// Whether it may be null.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// How many elements a pointer has behind it, where that is not the usual one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub count: Option<Count>,
    /// Whether the call starts or ends the life of a handle or an allocation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ownership: Option<Ownership>,
    /// Set by the overlays, so a snapshot does not store it.
    #[serde(skip)]
    pub(crate) readable: Readable,
    /// Its versions. It is never older than its item.
    #[serde(flatten)]
    pub availability: Availability,
    /// What to use instead, if it is deprecated and the spec says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replacement: Option<Replacement>,
    /// Its place in the YAML.
    #[serde(skip)]
    pub location: Option<Location>,
}

impl Field {
    /// Whether it is an array of `char` that holds a string, and not binary data.
    #[doc(hidden)]
    pub fn is_fixed_string(&self) -> bool {
        self.length.is_some() && self.ty.is("char") && self.count != Some(Count::Unknown)
    }

    /// Whether the field is a pointer whose target the host may be unable to read in a valid call, or that no
    /// overlay has checked.
    pub fn may_be_unreadable(&self) -> bool {
        self.readable != Readable::Yes
    }

    pub(crate) fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
            length: None,
            direction: Direction::In,
            optional: false,
            count: None,
            ownership: None,
            readable: Readable::Yes,
            availability: Availability::default(),
            replacement: None,
            location: None,
        }
    }

    /// Whether it is the `pNext` that heads a chain of structs.
    pub fn is_chain(&self) -> bool {
        let untyped = self.ty.base == "void" && self.ty.pointers.len() == 1;
        self.name == "pNext" && untyped && self.length.is_none()
    }
}

/// Whether the host can read what a field leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Readable {
    /// It can, or the field is not followed.
    #[default]
    Yes,
    /// Not in every valid call.
    NotAlways,
    /// No overlay says.
    Unchecked,
}

/// The length of an array.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Length {
    /// A number.
    Number(u32),
    /// The name of a constant.
    Constant(String),
}

/// Who writes a field, or what it points at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// The caller.
    #[default]
    In,
    /// The driver.
    Out,
    /// The caller, and then the driver.
    InOut,
}

/// How many elements a pointer has behind it. Those of a `void*` are bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Count {
    /// Always this many.
    Fixed(u16),
    /// The value of the named sibling.
    Value(String),
    /// The value that the named sibling points at.
    Behind(String),
    /// It cannot be known, or the memory is not the host's: the pointer must not be followed.
    Unknown,
}

impl Count {
    /// Reads `3`, `count` or `*pCount`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '`');
        match text.strip_prefix('*').map(str::trim) {
            Some(name) => is_identifier(name).then(|| Self::Behind(name.to_owned())),
            None if is_identifier(text) => Some(Self::Value(text.to_owned())),
            None => text.parse().ok().map(Self::Fixed),
        }
    }

    /// Whether the sibling that it names is there, and is an integer or points at one.
    pub(crate) fn fits(&self, siblings: &[Field]) -> bool {
        let (name, pointers) = match self {
            Self::Value(name) => (name, 0),
            Self::Behind(name) => (name, 1),
            Self::Fixed(_) | Self::Unknown => return true,
        };
        siblings.iter().any(|field| {
            let scalar = field.length.is_none() && field.ty.pointers.len() == pointers;
            field.name == *name && scalar && field.ty.primitive().is_some_and(|it| it.is_integer())
        })
    }
}

/// What a call does to the life of a handle or an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ownership {
    /// The caller has to release it.
    Creates,
    /// It must not be used afterwards.
    Releases,
}
