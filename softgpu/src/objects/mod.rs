//! The object behind each handle. An object enforces its own rules, and knows nothing of the driver's other
//! objects.

mod component;
mod device;
mod event;
mod graph;
mod kernel;
mod list;
mod metric;
mod module;
mod queue;
mod tracer;

pub(crate) use component::{Component, Components};
pub(crate) use device::{Device, SUB_DEVICES};
pub(crate) use event::{Event, Pool};
pub(crate) use graph::{Capture, Executable, Graph};
#[cfg(test)]
pub(crate) use kernel::group_size;
pub(crate) use kernel::{Definitions, Kernel, set_group_size};
pub(crate) use list::{Command, List, Update};
pub(crate) use metric::{Metrics, QueryPool, QuerySlot, Tiles};
pub(crate) use module::{Input, Module};
pub(crate) use queue::{Fence, QUEUES, Queue};
pub(crate) use tracer::Tracer;
