//! The rules. Each file has its thresholds, which `docs/reference/report.md` repeats.

mod allocation_in_loop;
mod busy_polling;
mod copies;
mod idle_device;
mod repeated_builds;
mod small_groups;

use zetrace_format::Schema;

use super::finding::Rule;

/// A fresh one of each, for one process.
pub(super) fn all(schema: &Schema) -> Vec<Box<dyn Rule>> {
    vec![
        Box::new(idle_device::IdleDevice::default()),
        Box::new(copies::Copies::default()),
        Box::new(allocation_in_loop::AllocationInLoop::new(schema)),
        Box::new(small_groups::SmallGroups::default()),
        Box::new(busy_polling::BusyPolling::default()),
        Box::new(repeated_builds::RepeatedBuilds::default()),
    ]
}
