//! The functions of the API. Each body may take for granted what [`validate`](crate::validate) checks.

mod allocation;
mod append;
mod device;
mod driver;
pub(crate) mod event;
pub(crate) mod graph;
pub(crate) mod kernel;
mod launch;
pub(crate) mod list;
pub(crate) mod module;
mod mutable;
mod pool;
pub(crate) mod queue;
mod sysman;
pub(crate) mod tracer;

use std::ffi::c_char;

use level_zero_api::ze;

use crate::entry::Handlers;

const INVALID: ze::Result = ze::Result::ERROR_INVALID_ARGUMENT;
const UNSUPPORTED: ze::Result = ze::Result::ERROR_UNSUPPORTED_FEATURE;

pub(crate) fn register(h: &mut Handlers) {
    allocation::register(h);
    append::register(h);
    device::register(h);
    driver::register(h);
    event::register(h);
    graph::register(h);
    kernel::register(h);
    launch::register(h);
    list::register(h);
    module::register(h);
    mutable::register(h);
    pool::register(h);
    queue::register(h);
    sysman::register(h);
    tracer::register(h);
}

/// The bytes of an IPC handle. It opens only in the process that made it.
fn export(driver: &crate::driver::Driver, id: u64) -> [c_char; 64] {
    let words = [std::process::id().into(), driver.position.into(), id].map(u64::to_ne_bytes);
    std::array::from_fn(|index| {
        words
            .as_flattened()
            .get(index)
            .map_or(0, |&byte| byte as c_char)
    })
}

fn import(driver: &crate::driver::Driver, bytes: [c_char; 64]) -> crate::Result<u64> {
    let id = u64::from_ne_bytes(bytes.map(|byte| byte as u8).as_chunks().0[2]);
    crate::ensure(bytes == export(driver, id), INVALID).map(|()| id)
}
