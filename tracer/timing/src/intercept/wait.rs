//! The program's waits and queries. One that succeeds tells that work has ended.

use std::ptr::without_provenance_mut;
use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::ze;
use smallvec::SmallVec;

use super::Epilogue;
use super::args::Args;
use crate::track::{Progress, Queue, Scan};

/// What the success of a wait stands for, on each queue that it waits for.
pub(super) type Awaited = SmallVec<[Progress; 1]>;

pub(super) fn before(args: Args<'_>) -> Option<Epilogue> {
    let (registry, mut awaited) = (args.registry(), Awaited::new());
    let mut begin = |queue: Arc<Queue>, limit| {
        let number = queue.begin_wait().min(limit);
        awaited.push(Progress { queue, number });
    };
    let queue = |purpose| args.object(purpose, &registry.queues);
    if let Some(queue) = queue(Purpose::CommandList).or_else(|| queue(Purpose::CommandQueue)) {
        begin(queue, u64::MAX);
    } else if let Some(fence) = args.object(Purpose::Fence, &registry.fences) {
        begin(Arc::clone(&fence.queue), fence.number);
    } else if let Some(params) = args.params::<ze::DeviceSynchronize>() {
        let busy = registry.busy.all().into_iter();
        let own = busy.filter(|it| it.list().device.handle() == params.h_device.get());
        own.for_each(|queue| begin(queue, u64::MAX));
    }
    Some(Epilogue::Wait(awaited))
}

pub(super) fn after(args: Args<'_>, awaited: Awaited) {
    let (collector, has_succeeded) = (args.collector(), args.has_succeeded());
    for Progress { queue, number } in &awaited {
        queue.end_wait(if has_succeeded { *number } else { 0 });
    }
    if has_succeeded && awaited.len() > 1 {
        collector.poll(&args.registry().busy.all(), Scan::Front);
    } else if has_succeeded {
        collector.after_wait(awaited.first().map(|it| &it.queue), Scan::Front);
    }
}

pub(super) fn after_event(args: Args<'_>) -> Option<()> {
    let (collector, registry) = (args.collector(), args.registry());
    let event = args.object(Purpose::Event, &registry.events);
    let (address, number) = event.and_then(|it| it.signaller()).unwrap_or_default();
    let queue = registry.queues.get(without_provenance_mut(address));
    collector.after_wait(queue.as_ref(), Scan::Also(number));
    Some(())
}
