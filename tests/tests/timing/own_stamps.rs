//! A program that reads its event's timestamps gets its kernel's.

use std::time::Duration;

use level_zero::{query, ze};
use level_zero_timing::Untimed;

use crate::rig::*;

type Stamps = ze::KernelTimestampResult;

/// Checks the stamps against the last execution of a kernel in the driver's log. They are exact.
#[track_caller]
fn assert_of(r: &Rig, stamps: Stamps, kernel: &str) {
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

fn read(r: &Rig, event: Event) -> Stamps {
    query(|out| unsafe { r.ze.ze_event_query_kernel_timestamp(event, out) }).unwrap()
}

/// Appends a query that waits for the event, and gives what reads its result.
fn append_query(r: &Rig, list: List, mut event: Event) -> impl Fn() -> Stamps + use<> {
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
        r.all_timed(3);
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
fn query_that_is_appended_before_its_kernel_reads_it_at_the_price_of_our_time() {
    timed(VIRTUAL, |r| {
        let (queue, [work, queries], event) =
            (r.queue(0), [r.immediate(), r.immediate()], r.event(STAMPED));
        r.work(work, event);
        r.wait(event);
        r.reset(event);

        let result = append_query(r, queries, event);
        r.work(work, event);
        r.sync(queries);
        assert_of(r, result(), "k2");
        assert_of(r, read(r, event), "k2");
        r.reset(event);

        let mut result = None;
        let list = r.regular(|list| result = Some(append_query(r, list, event)));
        r.execute(queue, &[r.regular(|list| r.work(list, event)), list]);
        r.drain(queue);
        assert_of(r, result.unwrap()(), "k3");

        unsafe { r.ze.ze_command_list_destroy(list) }.unwrap();
        r.work(work, event);
        r.sync(work);
        assert_of(r, read(r, event), "k4");
        r.check(2, &[Untimed::EventObserved; 2]);
    });
}

#[test]
fn stamps_that_another_process_may_read_are_the_kernels() {
    timed(VIRTUAL, |r| unsafe {
        let pool = r.pool(ze::EventPoolDesc {
            flags: STAMPED | ze::EventPoolFlags::IPC,
            ..Default::default()
        });
        let handle = query(|out| r.ze.ze_event_pool_get_ipc_handle(pool, out)).unwrap();
        let opened =
            query(|out| r.ze.ze_event_pool_open_ipc_handle(r.context, handle, out)).unwrap();
        let [own, other] = [pool, opened].map(|it| r.event_of(it));
        r.work(r.immediate(), own);
        r.wait(other);
        assert_of(r, read(r, other), "k1");
        r.check(0, &[Untimed::EventObserved]);
    });
}
