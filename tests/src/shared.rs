//! Former names of the items of [`crate::spec`].

pub use crate::spec::{RELEASES, release as spec};
