//! The generated tables, a row to a line. `macros.rs` gives their syntax.

#![allow(non_camel_case_types, non_upper_case_globals, clippy::upper_case_acronyms)]
#![allow(clippy::enum_variant_names, dead_code, unused_imports)]

pub(crate) mod dispatch;
pub(crate) mod drivers;
pub(crate) mod extensions;
pub(crate) mod functions;
pub(crate) mod meanings;
pub(crate) mod replacements;
pub(crate) mod types;

mod prelude {
    pub(super) use super::dispatch::TableId;
    pub(super) use super::extensions::ExtensionId::*;
    pub(super) use super::replacements::ReplacementId as R;
    pub(super) use super::types::TypeId;
    pub(super) use crate::describe::rows::*;
    pub(super) use crate::describe::{Count::*, Kind};
    pub(super) use crate::{Availability, Version};

    pub(super) const fn at(major: u8, minor: u8) -> Availability {
        Availability::at(major, minor)
    }
}
