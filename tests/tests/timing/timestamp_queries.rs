//! A program that reads its event's timestamps gets its kernel's.

use std::ptr::{null, null_mut};
use std::time::Duration;

use level_zero::{query, untraced, ze};
use level_zero_timing::Timing;

use crate::rig::*;

type Timestamps = ze::KernelTimestampResult;

/// Checks the timestamps against the last execution of a kernel in the driver's log. They are exact.
#[track_caller]
pub(crate) fn assert_of(r: &Rig, timestamps: Timestamps, kernel: &str) {
    let log = r.gpu.executions();
    let ran = log
        .iter()
        .rfind(|it| it.launch.as_ref().is_some_and(|it| it.name == kernel))
        .unwrap();
    let ticks = r.ticks_of(ran);
    for data in [timestamps.global, timestamps.context] {
        assert_eq!([data.kernel_start, data.kernel_end], ticks, "{kernel}");
    }
}

pub(crate) fn read(r: &Rig, event: Event) -> Timestamps {
    query(|out| unsafe { r.ze.ze_event_query_kernel_timestamp(event, out) }).unwrap()
}

/// Appends a query that waits for the event, and gives what reads its result.
pub(crate) fn append_query(
    r: &Rig,
    list: List,
    mut event: Event,
) -> impl Fn() -> Timestamps + use<> {
    let (place, events, original) = (
        r.host_memory(size_of::<Timestamps>()),
        &raw mut event,
        event,
    );
    unsafe {
        r.ze.ze_command_list_append_query_kernel_timestamps(
            list,
            1,
            events,
            place,
            null(),
            NONE,
            1,
            events,
        )
    }
    .unwrap();
    assert_eq!(event, original);
    move || unsafe { place.cast::<Timestamps>().read() }
}

#[test]
fn each_query_on_the_host_gives_the_kernels_timestamps() {
    timed(VIRTUAL, |r| unsafe {
        let (list, event) = (
            r.immediate(),
            r.event(PLAIN | ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP),
        );
        for number in 1..=3 {
            r.work(list, event);
            r.run_unseen();
            let name = format!("k{number}");
            assert_of(r, read(r, event), &name);
            assert_of(
                r,
                query(|out| {
                    r.ze.ze_event_query_timestamps_exp(event, r.device, &mut 1, out)
                })
                .unwrap(),
                &name,
            );

            let (mut timestamps, mut mapped) = Default::default();
            let mut results = ze::EventQueryKernelTimestampsResultsExtProperties {
                p_kernel_timestamps_buffer: &mut timestamps,
                p_synchronized_timestamps_buffer: &mut mapped,
                ..Default::default()
            };
            r.ze.ze_event_query_kernel_timestamps_ext(event, r.device, &mut 1, &mut results)
                .unwrap();
            assert_of(r, timestamps, &name);
            assert!(
                (mapped.global.kernel_end - mapped.global.kernel_start).abs_diff(nanos(number))
                    <= TICK
            );
            r.reset(event);
        }
        r.sync(list);
        r.all_timed(3);
    });
}

#[test]
fn timestamps_are_those_of_the_list_that_ran_last_and_not_of_the_one_recorded_last() {
    timed(VIRTUAL, |r| {
        let (queue, immediate, event) = (r.queue(0), r.immediate(), r.event(STAMPED));
        let lists = [(); 2].map(|()| r.regular(|list| r.work(list, event)));
        for (list, name) in [(0, "k1"), (1, "k2"), (0, "k1")] {
            r.execute(queue, &[lists[list]]);
            let result = append_query(r, immediate, event);
            r.sync(immediate);
            assert_of(r, result(), name);
            assert_of(r, read(r, event), name);
            r.reset(event);
        }
        r.check(3, &[]);
    });
}

#[test]
fn timestamps_are_the_latest_even_after_most_of_a_wrap() {
    timed("24.35+clock=virtual", |r| {
        let (list, event) = (r.immediate(), r.event(STAMPED));
        for name in ["k1", "k2"] {
            r.work(list, event);
            r.sync(list);
            assert_of(r, read(r, event), name);
            r.gpu.advance(Duration::from_secs(150));
        }
    });
}

#[test]
fn appended_query_reads_the_kernel_before_it() {
    timed(VIRTUAL, |r| {
        let (queue, immediate, event) = (r.queue(0), r.in_order(), r.event(STAMPED));
        let mut results = Vec::new();
        let mut fill = |list| {
            for _ in 0..2 {
                r.work(list, event);
                results.push(append_query(r, list, event));
                r.append_reset(list, event);
            }
        };
        fill(immediate);
        r.sync(immediate);
        let list = r.regular(fill);
        r.execute(queue, &[list, list]);
        r.drain(queue);
        for (result, name) in results.iter().zip(["k1", "k2", "k3", "k4"]) {
            assert_of(r, result(), name);
        }
        r.all_timed(6);
    });
}

#[test]
fn query_that_is_submitted_before_its_kernel_reads_that_kernel() {
    timed(VIRTUAL, |r| {
        let ([work, queries], event) = ([r.immediate(), r.immediate()], r.event(STAMPED));
        for name in ["k1", "k2"] {
            let result = append_query(r, queries, event);
            r.work(work, event);
            r.sync(queries);
            assert_of(r, result(), name);
            assert_of(r, read(r, event), name);
            r.reset(event);
        }
        r.check(2, &[]);
    });
}

#[test]
fn query_in_a_regular_list_reads_whichever_kernel_has_signalled_last() {
    timed(VIRTUAL, |r| {
        let (queue, immediate, event, mut result) =
            (r.queue(0), r.immediate(), r.event(STAMPED), None);
        let before = r.regular(|list| r.work(list, event));
        let queries = r.regular(|list| result = Some(append_query(r, list, event)));
        let (after, result) = (r.regular(|list| r.work(list, event)), result.unwrap());
        for (list, name) in [(Some(after), "k2"), (None, "k3"), (Some(before), "k1")] {
            match list {
                Some(list) => r.execute(queue, &[list]),
                None => r.work(immediate, event),
            }
            r.execute(queue, &[queries, queries]);
            r.drain(queue);
            assert_of(r, result(), name);
            r.reset(event);
        }
        r.check(3, &[]);
    });
}

#[test]
fn query_reads_the_kernel_that_ends_last_however_long_after_the_other() {
    timed("24.35+clock=virtual", |r| {
        let (lists, event) = ([(); 3].map(|()| r.immediate()), r.event(STAMPED));
        let gate = r.gate(lists[0]);
        r.work(lists[0], event);
        r.work(lists[1], event);
        r.sync(lists[1]);
        r.gpu.advance(Duration::from_secs(150));
        r.signal(gate);
        r.sync(lists[0]);
        let result = append_query(r, lists[1], event);
        r.sync(lists[1]);
        assert_of(r, result(), "k1");
        assert_of(r, read(r, event), "k1");
    });
}

#[test]
fn query_of_several_events_keeps_its_offsets_and_signals_after_the_answer() {
    timed(VIRTUAL, |r| unsafe {
        let (work, [done, events @ ..]) = (r.immediate(), [(); 4].map(|()| r.event(STAMPED)));
        let (mut events, places) = (events, r.host_memory(4 * size_of::<Timestamps>()));
        let untouched = places.cast::<Timestamps>().add(1).cast::<[u8; 32]>();
        untouched.write([7; 32]);
        let (offsets, array) = ([64, 96, 0], events.as_mut_ptr());
        r.ze.ze_command_list_append_query_kernel_timestamps(
            r.immediate(),
            3,
            array,
            places,
            offsets.as_ptr(),
            done,
            3,
            array,
        )
        .unwrap();
        events.into_iter().for_each(|event| r.work(work, event));
        r.wait(done);
        for (offset, name) in offsets.into_iter().zip(["k1", "k2", "k3"]) {
            assert_of(r, places.byte_add(offset).cast::<Timestamps>().read(), name);
        }
        assert_eq!(untouched.read(), [7; 32]);
        r.check(3, &[]);
    });
}

#[test]
fn list_with_a_query_still_runs_when_the_timing_has_gone() {
    bare(VIRTUAL, |r| {
        let timing = r.attach(Timing::builder());
        let (queue, event, mut result) = (r.queue(0), r.event(STAMPED), None);
        let work = r.regular(|list| r.work(list, event));
        let queries = r.regular(|list| result = Some(append_query(&r, list, event)));
        r.execute(queue, &[queries]);
        drop(timing);
        r.execute(r.queue(0), &[work]);
        r.drain(queue);
        r.execute(queue, &[work, queries]);
        r.drain(queue);
        assert_of(&r, result.unwrap()(), "k1");
    });
}

#[test]
fn event_that_the_host_signals_has_no_earlier_kernels_timestamps() {
    timed(VIRTUAL, |r| {
        let (list, event) = (r.immediate(), r.event(STAMPED));
        r.work(list, event);
        r.run_unseen();
        r.reset(event);
        r.signal(event);
        let own = untraced(|| read(r, event)).global;
        let result = append_query(r, list, event);
        r.sync(list);
        for timestamps in [read(r, event).global, result().global] {
            assert_eq!(
                (timestamps.kernel_start, timestamps.kernel_end),
                (own.kernel_start, own.kernel_end)
            );
        }
        r.reset(event);
        r.work(list, event);
        r.sync(list);
        assert_of(r, read(r, event), "k2");
    });
}

#[test]
fn query_reads_the_graph_that_has_signalled_a_counter_based_event_since() {
    timed(VIRTUAL, |r| unsafe {
        let (list, event) = (
            r.in_order(),
            r.counter_based(
                ze::EventCounterBasedFlags::DEVICE_TIMESTAMP
                    | ze::EventCounterBasedFlags::GRAPH_EXTERNAL,
            ),
        );
        r.work(list, event);
        r.ze.ze_command_list_begin_graph_capture_ext(list, null())
            .unwrap();
        r.work(list, event);
        let graph = query(|out| {
            r.ze.ze_command_list_end_graph_capture_ext(list, null(), out)
        });
        let graph = query(|out| r.ze.ze_graph_instantiate_ext(graph.unwrap(), null(), out));
        r.ze.ze_command_list_append_graph_ext(list, graph.unwrap(), null(), NONE, 0, null_mut())
            .unwrap();
        let result = append_query(r, list, event);
        r.sync(list);
        assert_of(r, result(), "k2");
    });
}

/// A kernel that takes this many ticks, whenever it starts. They must be a multiple of 96.
pub(crate) fn lasting(r: &Rig, ticks: u64) -> ze::KernelHandle {
    r.named(
        &format!("t{ticks}"),
        Duration::from_nanos(ticks * 10_000 / 192),
    )
}

pub(crate) fn ticks(timestamps: ze::KernelTimestampResult) -> u64 {
    timestamps.global.kernel_end - timestamps.global.kernel_start
}

/// The ticks that an event's own timestamps span, if it is signalled.
pub(crate) fn seen(r: &Rig, event: Event) -> Option<u64> {
    let read = || query(|out| unsafe { r.ze.ze_event_query_kernel_timestamp(event, out) }).unwrap();
    r.is_signalled(event).then(read).map(ticks)
}

/// Runs a program that checks what it sees, first with no timing and then with it.
pub(crate) fn with_and_without(program: impl Fn(&Rig)) {
    bare(VIRTUAL, |r| {
        program(&r);
        let _timing = r.attach(Timing::builder());
        program(&r);
        assert!(!r.records().is_empty());
    });
}

/// Has a timed kernel and then `other` signal the event, twice over. The kernel of `other` takes 192 ticks.
pub(crate) fn take_turns(r: &Rig, event: Event, other: impl Fn()) {
    let list = r.immediate();
    for _ in 0..2 {
        r.launch(list, lasting(r, 384), event);
        r.sync(list);
        assert_eq!(seen(r, event), Some(384));
        r.reset(event);
        other();
        assert_eq!(seen(r, event), Some(192));
        r.reset(event);
    }
}
