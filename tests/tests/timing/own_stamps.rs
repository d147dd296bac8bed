//! A program that reads its event's timestamps gets its kernel's.

use std::sync::OnceLock;
use std::time::Duration;

use level_zero::{Tracer, query, ze};
use level_zero_timing::{Timing, Untimed};

use crate::rig::*;

type Stamps = ze::KernelTimestampResult;

/// Checks the stamps against the last execution of a kernel in the driver's log. They are exact.
#[track_caller]
pub(crate) fn assert_of(r: &Rig, stamps: Stamps, kernel: &str) {
    let log = r.gpu.executions();
    let ran = log
        .iter()
        .rfind(|it| it.launch.as_ref().is_some_and(|it| it.name == kernel))
        .unwrap();
    let mask = u64::MAX
        >> (64
            - r.ze.devices().unwrap()[0]
                .properties()
                .unwrap()
                .kernel_timestamp_valid_bits);
    let ticks = [ran.start_ns, ran.end_ns].map(|nanos| (1000 + nanos * 192 / 10_000) & mask);
    for data in [stamps.global, stamps.context] {
        assert_eq!([data.kernel_start, data.kernel_end], ticks, "{kernel}");
    }
}

pub(crate) fn read(r: &Rig, event: Event) -> Stamps {
    query(|out| unsafe { r.ze.ze_event_query_kernel_timestamp(event, out) }).unwrap()
}

/// Appends a query that waits for the event, and gives what reads its result.
pub(crate) fn append_query(r: &Rig, list: List, mut event: Event) -> impl Fn() -> Stamps + use<> {
    let (place, events, original) = (r.host_memory(size_of::<Stamps>()), &raw mut event, event);
    unsafe {
        r.ze.ze_command_list_append_query_kernel_timestamps(
            list,
            1,
            events,
            place,
            std::ptr::null(),
            NONE,
            1,
            events,
        )
    }
    .unwrap();
    assert_eq!(event, original);
    move || unsafe { place.cast::<Stamps>().read() }
}

#[test]
fn each_query_on_the_host_gives_the_kernels_stamps() {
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

            let (mut stamps, mut mapped) = Default::default();
            let mut results = ze::EventQueryKernelTimestampsResultsExtProperties {
                p_kernel_timestamps_buffer: &mut stamps,
                p_synchronized_timestamps_buffer: &mut mapped,
                ..Default::default()
            };
            r.ze.ze_event_query_kernel_timestamps_ext(event, r.device, &mut 1, &mut results)
                .unwrap();
            assert_of(r, stamps, &name);
            assert!(
                (mapped.global.kernel_end - mapped.global.kernel_start).abs_diff(nanos(number))
                    <= TICK
            );
            r.reset(event);
        }
        r.all_timed(3);
    });
}

#[test]
fn stamps_are_those_of_the_list_that_ran_last_and_not_of_the_one_recorded_last() {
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
fn stamps_are_the_latest_even_after_most_of_a_wrap() {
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
        let (queue, immediate, event) = (r.queue(0), r.immediate(), r.event(STAMPED));
        let mut results = Vec::new();
        let mut fill = |list| {
            for _ in 0..2 {
                r.work(list, event);
                results.push(append_query(r, list, event));
                unsafe { r.ze.ze_command_list_append_event_reset(list, event) }.unwrap();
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
        let (mut events, places) = (events, r.host_memory(4 * size_of::<Stamps>()));
        let untouched = places.cast::<Stamps>().add(1).cast::<[u8; 32]>();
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
            assert_of(r, places.byte_add(offset).cast::<Stamps>().read(), name);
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
fn early_query_that_gets_no_memory_of_ours_still_reads_its_kernel() {
    timed(VIRTUAL, |r| {
        let ([work, queries], event) = ([r.immediate(), r.immediate()], r.event(STAMPED));
        r.gpu
            .configure("fail=zeMemAllocHost:OUT_OF_HOST_MEMORY:2")
            .unwrap();
        let result = append_query(r, queries, event);
        r.work(work, event);
        r.sync(queries);
        assert_of(r, result(), "k1");
        r.all_timed(1);
    });
}

/// The same event, as its owner has it and as another process would.
pub(crate) fn exported(r: &Rig) -> [Event; 2] {
    let pool = r.pool(ze::EventPoolDesc {
        flags: STAMPED | ze::EventPoolFlags::IPC,
        ..Default::default()
    });
    let handle = query(|out| unsafe { r.ze.ze_event_pool_get_ipc_handle(pool, out) }).unwrap();
    let opened = query(|out| unsafe { r.ze.ze_event_pool_open_ipc_handle(r.context, handle, out) });
    [pool, opened.unwrap()].map(|it| r.event_of(it))
}

#[test]
fn stamps_that_another_process_may_read_are_the_kernels_and_ours_too() {
    timed(VIRTUAL, |r| {
        let ([owned, opened], list) = (exported(r), r.immediate());
        for (signal, other, name) in [(owned, opened, "k1"), (opened, owned, "k2")] {
            r.work(list, signal);
            r.wait(other);
            assert_of(r, read(r, other), name);
            r.reset(signal);
        }
        let (queue, shared) = (
            r.queue(0),
            r.regular(|list| (0..3).for_each(|_| r.work(list, owned))),
        );
        r.execute(queue, &[shared, shared]);
        r.drain(queue);
        assert_of(r, read(r, opened), "k5");
        r.all_timed(8);
    });
}

#[test]
fn exported_event_that_two_queues_signal_at_once_gives_no_time() {
    timed(VIRTUAL, |r| {
        let ([owned, opened], lists) = (exported(r), [r.immediate(), r.immediate()]);
        lists.into_iter().for_each(|list| r.work(list, owned));
        lists.into_iter().for_each(|list| r.sync(list));
        assert_of(r, read(r, opened), "k2");
        r.work(lists[0], owned);
        r.sync(lists[0]);
        r.check(1, &[Untimed::EventObserved; 2]);
    });
}

#[test]
fn list_that_runs_untimed_is_a_rival_for_an_exported_event_until_it_has_ended() {
    timed(VIRTUAL, |r| {
        let ([event, _], queue, immediate) = (exported(r), r.queue(0), r.immediate());
        let list = r.regular(|list| r.work(list, event));
        r.gpu
            .configure("fail=zeDeviceGetGlobalTimestamps:OUT_OF_HOST_MEMORY:1")
            .unwrap();
        r.execute(queue, &[list]);
        for _ in 0..2 {
            r.work(immediate, event);
            r.sync(immediate);
            r.drain(queue);
        }
        r.check(1, &[Untimed::NoResources, Untimed::EventObserved]);
    });
}

#[test]
fn command_with_no_event_of_ours_is_a_rival_for_as_long_as_its_list_lasts() {
    timed(VIRTUAL, |r| {
        let ([event, _], queue, immediate) = (exported(r), r.queue(0), r.immediate());
        r.gpu
            .configure("fail=zeMemAllocHost:OUT_OF_HOST_MEMORY:1")
            .unwrap();
        let list = r.regular(|list| r.work(list, event));
        r.execute(queue, &[list]);
        r.sync(r.immediate());
        r.work(immediate, event);
        r.sync(immediate);
        r.drain(queue);
        unsafe { r.ze.ze_command_list_destroy(list) }.unwrap();
        r.work(immediate, event);
        r.sync(immediate);
        r.check(1, &[Untimed::NoResources, Untimed::EventObserved]);
    });
}

#[test]
fn rival_that_ends_and_is_read_during_the_append_is_still_a_rival() {
    bare(VIRTUAL, |r| {
        static LATER: OnceLock<(Timing, Event)> = OnceLock::new();
        let (gpu, driver) = (r.gpu, r.ze);
        let meanwhile = move |_: &ze::CommandListAppendLaunchKernel, _| {
            if let Some((timing, gate)) = LATER.get() {
                gpu.advance(Duration::from_millis(1));
                unsafe { driver.ze_event_host_signal(*gate) }.unwrap();
                gpu.advance(Duration::from_millis(1));
                timing.flush(Duration::ZERO);
            }
        };
        let _earlier = Tracer::builder()
            .innermost()
            .after(meanwhile)
            .attach(&r.lz)
            .unwrap();
        let timing = r.attach(Timing::builder());
        let ([event, _], lists) = (exported(&r), [r.immediate(), r.immediate()]);
        let gate = r.gate(lists[0]);
        r.work(lists[0], event);
        LATER.set((timing, gate)).unwrap();
        r.work(lists[1], event);
        r.sync(lists[1]);
        r.check(0, &[Untimed::EventObserved; 2]);
    });
}

#[test]
fn exported_event_of_a_queue_that_only_copies_is_read_before_the_host_resets_it() {
    timed(VIRTUAL, |r| {
        let ([event, _], memory) = (exported(r), r.host_memory(4096));
        let list = r.immediate_with(ze::CommandQueueDesc {
            ordinal: 1,
            ..Default::default()
        });
        for size in [1024, 2048] {
            unsafe {
                r.ze.ze_command_list_append_memory_copy(
                    list,
                    memory,
                    memory.add(2048),
                    size,
                    event,
                    0,
                    std::ptr::null_mut(),
                )
            }
            .unwrap();
            r.run_unseen();
            r.reset(event);
        }
        r.all_timed(2);
    });
}

#[test]
fn barrier_that_comes_late_is_not_taken_for_that_of_an_earlier_kernel() {
    // After three wraps the clock shows the end of the earlier kernel again. Before one, it seems nearer to that.
    for (has_ended, delay) in [(true, 640_000), (false, 180_000)] {
        bare(
            &format!("{VIRTUAL}+bits=36/12+devices={}", 1 + u8::from(has_ended)),
            |r| {
                let gpu = r.gpu;
                let late = move |_: &ze::CommandListAppendLaunchKernel, _| {
                    gpu.advance(Duration::from_nanos(delay))
                };
                let late = Tracer::builder()
                    .innermost()
                    .after(late)
                    .attach(&r.lz)
                    .unwrap();
                late.disable();
                let _timing = r.attach(Timing::builder());
                let (lists, event) = ([r.immediate(), r.immediate()], r.event(STAMPED));
                r.work(lists[0], event);
                if has_ended {
                    gpu.advance(Duration::from_nanos(nanos(1)));
                }
                late.enable();
                r.work(lists[1], event);
                r.sync(lists[1]);
                assert_of(&r, read(&r, event), "k2");
            },
        );
    }
}
