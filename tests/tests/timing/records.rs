//! What a record tells besides its time, and the names of the reasons.

use std::collections::HashSet;
use std::sync::mpsc::channel;

use level_zero::{Tracer, ze};
use level_zero_timing::{Untimed, append_id};

use crate::rig::*;
use crate::timestamp_queries::read;

#[test]
fn record_has_its_context_its_kernel_and_the_ticks_of_its_event() {
    timed(VIRTUAL, |r| {
        for r in [r, &r.in_new_context()] {
            let (list, kernel, event) = (r.immediate(), r.kernel(), r.event(STAMPED));
            r.launch(list, kernel, event);
            r.copy(list, 64, NONE);
            r.sync(list);
            let [.., launch, copy] = &r.records()[..] else {
                panic!("too few records")
            };
            assert_eq!((launch.context, launch.kernel), (r.context, kernel));
            assert_eq!(
                (copy.context, copy.kernel),
                (r.context, ze::KernelHandle::NULL)
            );
            let values = |it: ze::KernelTimestampResult| {
                [it.global, it.context].map(|it| (it.kernel_start, it.kernel_end))
            };
            assert_eq!(launch.ticks.map(values), Some(values(read(r, event))));
        }
        r.all_timed(4);
    });
}

#[test]
fn each_execution_has_the_id_of_its_append_which_a_tracer_can_read() {
    timed(VIRTUAL, |r| {
        let (sender, seen) = channel();
        let after =
            move |_: &ze::CommandListAppendLaunchKernel, _| sender.send(append_id()).unwrap();
        let _tracer = Tracer::builder().after(after).attach(&r.lz).unwrap();
        let (queue, immediate, mut ids) = (r.queue(0), r.in_order(), Vec::new());
        assert_eq!(append_id(), 0);
        let mut work = |list| {
            r.work(list, r.event(PLAIN));
            ids.push(append_id());
        };
        work(immediate);
        r.sync(immediate);
        r.execute(
            queue,
            &[r.regular(|list| (0..2).for_each(|_| work(list))); 2],
        );
        r.drain(queue);
        let recorded: Vec<_> = r.records().iter().map(|it| it.append_id).collect();
        assert_eq!(recorded, [0, 1, 2, 1, 2].map(|it| ids[it]));
        assert_eq!(Vec::from_iter(seen.try_iter()), ids);
        assert!(0 < ids[0] && ids[0] < ids[1] && ids[1] < ids[2]);
    });
}

#[test]
fn append_ids_of_threads_do_not_collide() {
    timed(VIRTUAL, |r| {
        // More than a thread takes at once.
        let append = || {
            let mut ids = Vec::new();
            r.regular(|list| {
                for _ in 0..5000 {
                    r.barrier(list, NONE);
                    ids.push(append_id());
                }
            });
            ids
        };
        let ids = std::thread::scope(|scope| {
            [scope.spawn(append), scope.spawn(append)].map(|it| it.join().unwrap())
        });
        assert_eq!(HashSet::<u64>::from_iter(ids.concat()).len(), 10_000);
    });
}

/// Scripts match these, so a code may be added and never changed.
#[test]
fn codes_of_the_reasons_are_stable() {
    use Untimed::*;
    let codes = [
        (Unfinished, "unfinished"),
        (DeviceLost, "device-lost"),
        (NoResources, "no-resources"),
        (TooManyInFlight, "too-many-in-flight"),
        (UnknownObject, "unknown-object"),
        (Immutable, "immutable"),
        (Overlapped, "overlapped"),
        (BadTimestamps, "bad-timestamps"),
        (Batched, "batched"),
        (EventObserved, "event-reused"),
        (ExecutedAgain, "executed-again"),
        (EventWithoutTimestamps, "event-without-timestamps"),
        (DeviceWithoutTimestamps, "device-without-timestamps"),
        (UnknownDescriptor, "unknown-descriptor"),
    ];
    assert_eq!(
        Vec::from_iter(Untimed::ALL.iter().map(|&it| (it, it.code()))),
        codes
    );
    let sentences: HashSet<_> = Untimed::ALL.iter().map(|it| it.reason()).collect();
    assert_eq!(sentences.len(), codes.len());
}
