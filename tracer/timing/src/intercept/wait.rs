//! The program's waits and queries. One that succeeds tells that work has ended.

use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::ze;

use super::arguments::Arguments;
use crate::track::{Queue, Scan};

/// The queues that the call waits for, each with the number that its success stands for.
pub(super) enum Pending {
    None,
    One(Arc<Queue>, u64),
    Many(Vec<(Arc<Queue>, u64)>),
}

pub(super) fn before(arguments: Arguments<'_, '_>) -> Pending {
    let registry = arguments.registry();
    if let Some(handle) = arguments
        .handle(Purpose::CommandList)
        .or(arguments.handle(Purpose::CommandQueue))
    {
        if let Some(queue) = registry.queues.get(handle.addr()) {
            let number = queue.begin_wait();
            return Pending::One(queue, number);
        }
    } else if let Some(handle) = arguments.handle(Purpose::Fence) {
        if let Some(fence) = registry.fences.get(ze::FenceHandle(handle)) {
            fence.queue.begin_wait();
            return Pending::One(Arc::clone(&fence.queue), fence.number);
        }
    } else if let Some(params) = arguments.call().params::<ze::DeviceSynchronize>() {
        let mut queues = arguments.collector().busy_queues();
        queues.retain(|it| it.device().handle() == params.h_device.get());
        let numbers: Vec<_> = queues.iter().map(|it| it.begin_wait()).collect();
        return Pending::Many(queues.into_iter().zip(numbers).collect());
    }
    Pending::None
}

pub(super) fn after(arguments: Arguments<'_, '_>, pending: Pending) {
    let (collector, has_succeeded) = (arguments.collector(), arguments.has_succeeded());
    match &pending {
        Pending::None => {}
        Pending::One(queue, number) => queue.end_wait(has_succeeded.then_some(*number)),
        Pending::Many(queues) => {
            for (queue, number) in queues {
                queue.end_wait(has_succeeded.then_some(*number));
            }
        }
    }
    if !has_succeeded {
        return;
    }
    match pending {
        Pending::One(queue, _) => collector.after_wait(Some((&queue, Scan::Front))),
        // A sub-device's queues may have ended too.
        Pending::Many(_) => _ = collector.poll(&collector.busy_queues(), Scan::Front),
        Pending::None => {
            let signaller = arguments
                .event(Purpose::Event)
                .known()
                .and_then(|it| it.signaller());
            let target = signaller.and_then(|(queue, number)| {
                Some((arguments.registry().queues.get(queue)?, number))
            });
            collector.after_wait(
                target
                    .as_ref()
                    .map(|(queue, number)| (queue, Scan::Also(*number))),
            );
        }
    }
}
