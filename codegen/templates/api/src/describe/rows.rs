//! How the descriptors are stored, and the constructors that the generated tables call.

#![allow(dead_code, reason = "a release need not use every word")]

use super::{Count, Direction, Kind, Shape};
use crate::Availability;
use crate::tables::types::TypeId;

/// Stands for the versions of the owner.
const INHERITED: Availability = Availability::at(0, 0);

pub(crate) struct TypeRow {
    /// Its own name, then that of each part, with spaces between.
    pub(super) names: &'static str,
    pub(super) kind: Kind,
    pub(super) size: u32,
    pub(super) availability: Availability,
    pub(super) parts: Parts,
}

#[derive(Clone, Copy)]
pub(super) enum Parts {
    None,
    Fields(&'static [FieldRow]),
    Enumerators(&'static [EnumeratorRow]),
}

impl TypeRow {
    pub(crate) const fn new<T>(
        names: &'static str,
        kind: Kind,
        availability: Availability,
    ) -> Self {
        Self {
            names,
            kind,
            size: size_of::<T>() as u32,
            availability,
            parts: Parts::None,
        }
    }

    pub(crate) const fn fields(self, rows: &'static [FieldRow]) -> Self {
        Self {
            parts: Parts::Fields(rows),
            ..self
        }
    }

    pub(crate) const fn enumerators(self, rows: &'static [EnumeratorRow]) -> Self {
        Self {
            parts: Parts::Enumerators(rows),
            ..self
        }
    }
}

pub(crate) struct SignatureRow {
    /// The name of each parameter, after a space.
    pub(crate) names: &'static str,
    pub(crate) returns: TypeId,
    pub(crate) params: &'static [FieldRow],
}

pub(crate) struct EnumeratorRow {
    pub(super) value: u32,
    pub(super) availability: Availability,
}

impl EnumeratorRow {
    pub(crate) const fn new(value: u32) -> Self {
        Self {
            value,
            availability: INHERITED,
        }
    }

    pub(crate) const fn available(self, availability: Availability) -> Self {
        Self {
            availability,
            ..self
        }
    }
}

pub(crate) struct FieldRow {
    pub(super) offset: u32,
    pub(super) ty: TypeId,
    pub(super) shape: Shape,
    pub(super) direction: Direction,
    pub(super) guarded: bool,
    pub(super) optional: bool,
    pub(super) creates: bool,
    pub(super) releases: bool,
    pub(super) availability: Availability,
}

impl FieldRow {
    pub(crate) const fn new(offset: usize, ty: TypeId) -> Self {
        Self {
            offset: offset as u32,
            ty,
            shape: Shape::Value,
            direction: Direction::In,
            guarded: false,
            optional: false,
            creates: false,
            releases: false,
            availability: INHERITED,
        }
    }

    pub(crate) const fn array(self, length: u32) -> Self {
        Self {
            shape: Shape::Array(length),
            ..self
        }
    }

    pub(crate) const fn pointer(self) -> Self {
        Self {
            shape: Shape::Pointer,
            ..self
        }
    }

    pub(crate) const fn counted(self, count: Count) -> Self {
        Self {
            shape: Shape::Counted(count),
            ..self
        }
    }

    pub(crate) const fn chain(self) -> Self {
        Self {
            shape: Shape::Chain,
            ..self
        }
    }

    pub(crate) const fn guarded(self) -> Self {
        Self {
            guarded: true,
            ..self
        }
    }

    pub(crate) const fn output(self) -> Self {
        Self {
            direction: Direction::Out,
            ..self
        }
    }

    pub(crate) const fn in_out(self) -> Self {
        Self {
            direction: Direction::InOut,
            ..self
        }
    }

    pub(crate) const fn optional(self) -> Self {
        Self {
            optional: true,
            ..self
        }
    }

    pub(crate) const fn creates(self) -> Self {
        Self {
            creates: true,
            ..self
        }
    }

    pub(crate) const fn releases(self) -> Self {
        Self {
            releases: true,
            ..self
        }
    }

    pub(crate) const fn available(self, availability: Availability) -> Self {
        Self {
            availability,
            ..self
        }
    }
}
