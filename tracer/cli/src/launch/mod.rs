//! Starting a program with the recorder in it, and waiting for its end.

pub(crate) mod child;
pub(crate) mod destination;
pub(crate) mod elf;
pub(crate) mod empty;
mod forwarder;
pub(crate) mod loader;
pub(crate) mod private;
pub(crate) mod rules;
pub(crate) mod setup;
mod witness;
