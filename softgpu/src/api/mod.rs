//! The functions of the API. A *handler* implements one function, and may assume all that [`validate`] checks.

mod args;
mod explain;
mod handlers;
mod identity;
mod submit;
mod validate;

mod allocation;
mod append;
mod device;
mod driver;
mod event;
mod graph;
mod ipc;
mod kernel;
mod launch;
mod list;
mod metric;
mod metric_data;
mod module;
mod mutable;
mod pool;
mod queue;
mod sensors;
mod sysman;
mod tracer;
mod virtual_memory;

pub(crate) use handlers::{Handler, Handlers};
pub(crate) use tracer::with_tracers;

pub(crate) fn handlers() -> Handlers {
    let mut handlers = Handlers::new();
    let h = &mut handlers;
    allocation::register(h);
    append::register(h);
    device::register(h);
    driver::register(h);
    event::register(h);
    graph::register(h);
    ipc::register(h);
    kernel::register(h);
    launch::register(h);
    list::register(h);
    metric::register(h);
    metric_data::register(h);
    module::register(h);
    mutable::register(h);
    pool::register(h);
    queue::register(h);
    sensors::register(h);
    sysman::register(h);
    tracer::register(h);
    virtual_memory::register(h);
    handlers
}
