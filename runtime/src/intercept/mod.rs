//! Getting between other code and the driver: as a layer in the loader, or through Intel's tracers.

pub(crate) mod by_name;
pub(crate) mod chain;
pub(crate) mod host;
mod initialised;
pub(crate) mod intel;
pub(crate) mod layer;
