//! Device timing and its event cache, on the software driver under real loaders, against the driver's log.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each block makes valid calls on the rig's live handles"
)]

mod by_name;
mod cache;
mod crowds;
mod endings;
mod events;
mod faults;
mod guest;
mod hardware;
mod immutable;
mod lists;
mod own_stamps;
mod refusals;
mod rig;
mod routes;
mod waits;
