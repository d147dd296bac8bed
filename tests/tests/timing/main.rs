//! Device timing and its event cache, on the software driver under real loaders, against the driver's log.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each block makes valid calls on the rig's live handles"
)]

mod barriers;
mod cache;
mod calls;
mod command_lists;
mod destroy_and_exit;
mod event_reuse;
mod events;
mod failed_calls;
mod faults;
mod graphs;
mod intel_driver;
mod many_lists;
mod mutable_lists;
mod process;
mod records;
mod rig;
mod routes;
mod synchronize;
mod threads;
mod timestamp_queries;
mod unknown;
