//! The driver's behaviour, through its functions and with no loader. Each case has its own process.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a call of the API, with the test's own handles and locals"
)]

mod events;
mod faults;
mod graphs;
mod kernels;
mod layers;
mod memory;
mod metrics;
mod misuse;
mod mutable;
mod overlap;
mod personas;
mod queues;
mod rig;
mod sysman;
mod time;
mod timestamps;
mod virtual_memory;
