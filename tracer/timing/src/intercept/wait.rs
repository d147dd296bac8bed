//! The program's waits and queries. One that succeeds tells that work has ended.

use std::ptr::without_provenance_mut;
use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::ze;

use super::Epilogue;
use super::args::Args;
use crate::track::Scan;

pub(super) fn before(args: Args<'_>) -> Option<Epilogue> {
    // The queues that the call waits for, each with the number that its success stands for.
    let (registry, mut queues) = (args.registry(), Vec::new());
    let queue = |purpose| args.object(purpose, &registry.queues);
    if let Some(queue) = queue(Purpose::CommandList).or_else(|| queue(Purpose::CommandQueue)) {
        queues.push((queue.begin_wait(), queue));
    } else if let Some(fence) = args.object(Purpose::Fence, &registry.fences) {
        queues.push((fence.0.begin_wait().min(fence.1), Arc::clone(&fence.0)));
    } else if let Some(params) = args.params::<ze::DeviceSynchronize>() {
        let busy = args.collector().busy_queues().into_iter();
        let own = busy.filter(|it| it.list().device.handle() == params.h_device.get());
        queues.extend(own.map(|it| (it.begin_wait(), it)));
    }
    Some(Box::new(move |args| {
        for (number, queue) in &queues {
            queue.end_wait(if args.has_succeeded() { *number } else { 0 });
        }
        let collector = args.collector();
        match &queues[..] {
            _ if !args.has_succeeded() => {}
            [] => collector.after_wait(None),
            [(_, queue)] => collector.after_wait(Some((queue, Scan::Front))),
            _ => _ = collector.poll(&collector.busy_queues(), Scan::Front),
        }
    }))
}

pub(super) fn after_event(args: Args<'_>) -> Option<()> {
    let registry = args.registry();
    let event = args.object(Purpose::Event, &registry.events);
    let (address, number) = event.and_then(|it| it.signaller()).unwrap_or_default();
    let queue = registry.queues.get(without_provenance_mut(address));
    let target = queue.as_ref().map(|it| (it, Scan::Also(number)));
    args.collector().after_wait(target);
    Some(())
}
