//! Loading and dispatch, under Intel's loaders, on the software driver and on Intel's own.

#![cfg(target_os = "linux")]

mod emulations;
mod loading;
mod real_drivers;
mod refusals;
mod rig;
mod routes;
mod teardown;
mod tools;
