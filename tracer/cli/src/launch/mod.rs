//! Starting a program with the recorder in it, and waiting for its end.

pub(crate) mod child;
pub(crate) mod destination;
pub(crate) mod elf;
pub(crate) mod empty;
pub(crate) mod folder_lock;
mod forwarder;
pub(crate) mod inner_launcher;
mod job_signal_probe;
pub(crate) mod layers;
pub(crate) mod loader;
pub(crate) mod pause;
pub(crate) mod pause_files;
pub(crate) mod rules;
pub(crate) mod setup;
pub(crate) mod unpack_dir;
