//! Whatever event a command signals, it is timed, and the event behaves as without us.

use std::ptr::null_mut;

use level_zero::{ApiId, query, ze};
use level_zero_timing::{Kind, Timing, Untimed};

use crate::rig::*;

#[test]
fn hundred_kernels_on_an_immediate_list_are_all_timed_with_an_append_time() {
    for (loader, persona) in [
        ("1.33.1", "newest"),
        ("1.29.0", "25.40"),
        ("1.21.2", "24.35"),
        ("1.9.9", "23.05"),
        ("1.8.12", "23.05"),
    ] {
        under(
            loader,
            &[persona],
            |run| run,
            |r| {
                let _timing = r.attach(Timing::builder());
                let (list, last) = (r.immediate(), r.event(PLAIN));
                let before = level_zero_timing::now();
                (1..=100).for_each(|number| r.work(list, if number == 100 { last } else { NONE }));
                r.wait(last);
                let after = level_zero_timing::now();
                r.all_timed(100);
                for (record, number) in r.records().iter().zip(1..) {
                    assert_eq!(*record.name, format!("k{number}"));
                    assert!(
                        before < record.append.start_ns
                            && record.append.start_ns < record.append.end_ns
                    );
                    assert!(record.span.unwrap().end_ns < after + 1_000_000);
                    assert_eq!(
                        (record.submit_ns, record.queue),
                        (record.append.start_ns, list.0.addr())
                    );
                    assert_eq!((record.kind, record.device), (Kind::Kernel, r.device));
                    assert_eq!(record.function, ApiId::zeCommandListAppendLaunchKernel);
                }
            },
        );
    }
}

#[test]
fn commands_with_no_event_borrow_from_a_cache_that_stops_growing() {
    timed(VIRTUAL, |r| {
        let (lists, kernels) = ([r.immediate(), r.in_order()], [(); 3].map(|()| r.kernel()));
        for _ in 0..50 {
            for list in lists {
                kernels.iter().for_each(|&it| r.launch(list, it, NONE));
                r.sync(list);
            }
        }
        r.all_timed(300);
        assert_eq!(
            (r.calls("zeEventCreate"), r.calls("zeEventPoolCreate")),
            (6, 2)
        );
        assert_eq!(r.calls("zeCommandListAppendBarrier"), 0);
    });
}

/// Checks that `seen` is signalled by a kernel that is given `event`, and no sooner than that ends.
fn follows_its_kernel(r: &Rig, list: List, event: Event, seen: Event) {
    let (gate, ran) = (r.gate(list), r.gpu.executions().len());
    r.work(list, event);
    r.run_unseen();
    assert!(!r.is_signalled(seen));
    r.signal(gate);
    while !r.is_signalled(seen) {}
    r.all_timed(ran + 1);
}

#[test]
fn event_with_no_timestamps_is_signalled_when_its_kernel_ends_and_gains_none() {
    timed(VIRTUAL, |r| {
        let event = r.event(PLAIN);
        follows_its_kernel(r, r.immediate(), event, event);
        let refused = query(|out| unsafe { r.ze.ze_event_query_kernel_timestamp(event, out) });
        assert_eq!(
            refused.unwrap_err().status(),
            ze::Result::ERROR_INVALID_SYNCHRONIZATION_OBJECT
        );
    });
}

#[test]
fn event_that_only_the_device_sees_orders_two_lists() {
    timed("newest+clock=virtual+hidden-events", |r| {
        let (first, second, mut event) =
            (r.immediate(), r.immediate(), r.event(Default::default()));
        unsafe {
            r.ze.ze_command_list_append_launch_kernel(second, r.kernel(), &ONE, NONE, 1, &mut event)
        }
        .unwrap();
        r.work(first, event);
        r.sync(second);
        r.all_timed(2);
        let log = r.gpu.executions();
        assert_eq!(
            (&*log[0].launch.as_ref().unwrap().name, log[0].end_ns),
            ("k2", log[1].start_ns)
        );
    });
}

#[test]
fn ipc_and_mapped_pools_keep_their_flags() {
    timed(VIRTUAL, |r| unsafe {
        let pool = |flags| {
            let pool = r.pool(ze::EventPoolDesc {
                flags,
                ..Default::default()
            });
            assert_eq!(
                query(|out| r.ze.ze_event_pool_get_flags(pool, out)),
                Ok(flags)
            );
            pool
        };
        let (list, shared) = (r.immediate(), pool(PLAIN | ze::EventPoolFlags::IPC));
        let handle = query(|out| r.ze.ze_event_pool_get_ipc_handle(shared, out)).unwrap();
        let opened =
            query(|out| r.ze.ze_event_pool_open_ipc_handle(r.context, handle, out)).unwrap();
        let [own, other] = [shared, opened].map(|it| r.event_of(it));
        follows_its_kernel(r, list, own, other);
        r.reset(own);
        follows_its_kernel(r, list, other, own);
        let mapped = r.event_of(pool(PLAIN | ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP));
        follows_its_kernel(r, list, mapped, mapped);
    });
}

#[test]
fn counter_based_events_follow_each_kernel_and_are_still_refused_out_of_order() {
    timed(VIRTUAL, |r| unsafe {
        let (mut desc, mut counter) = (
            ze::EventPoolDesc {
                flags: PLAIN,
                ..Default::default()
            },
            ze::EventPoolCounterBasedExpDesc::default(),
        );
        desc.push_next(&mut counter);
        let pooled = r.event_of(r.pool(desc));
        let desc = ze::EventCounterBasedDesc {
            flags: ze::EventCounterBasedFlags::HOST_VISIBLE,
            ..Default::default()
        };
        let single = query(|out| {
            r.ze.ze_event_counter_based_create(r.context, r.device, &desc, out)
        })
        .unwrap();
        let list = r.in_order();
        for event in [pooled, single, pooled, single] {
            follows_its_kernel(r, list, event, event);
        }
        let refused = r.ze.ze_command_list_append_launch_kernel(
            r.immediate(),
            r.kernel(),
            &ONE,
            single,
            0,
            null_mut(),
        );
        assert_eq!(
            refused.unwrap_err().status(),
            ze::Result::ERROR_INVALID_ARGUMENT
        );
        r.all_timed(4);
    });
}

#[test]
fn one_event_that_is_never_reset_serves_many_commands() {
    timed(VIRTUAL, |r| {
        let (list, queue, event) = (r.immediate(), r.queue(0), r.event(STAMPED));
        (0..40).for_each(|_| r.work(list, event));
        r.execute(
            queue,
            &[r.regular(|list| (0..10).for_each(|_| r.work(list, event)))],
        );
        r.sync(list);
        r.drain(queue);
        r.all_timed(50);
        assert!(r.is_signalled(event));
    });
}

#[test]
fn event_may_be_reset_reused_and_destroyed_before_we_look() {
    timed(VIRTUAL, |r| unsafe {
        let (list, queue, event) = (r.immediate(), r.queue(0), r.event(STAMPED));
        for _ in 0..3 {
            r.work(list, event);
            r.run_unseen();
            r.reset(event);
        }
        let reset_within = |list| {
            for _ in 0..3 {
                r.work(list, event);
                r.ze.ze_command_list_append_barrier(list, NONE, 0, null_mut())
                    .unwrap();
                r.ze.ze_command_list_append_event_reset(list, event)
                    .unwrap();
            }
        };
        reset_within(list);
        r.run_unseen();
        r.execute(queue, &[r.regular(reset_within)]);
        r.run_unseen();
        assert!(!r.is_signalled(event));
        r.work(list, event);
        r.run_unseen();
        r.ze.ze_event_destroy(event).unwrap();
        r.sync(list);
        r.all_timed(10);
    });
}

#[test]
fn event_from_before_the_timing_is_left_alone_and_its_command_counted() {
    bare(VIRTUAL, |r| {
        let event = r.event(PLAIN);
        let _timing = r.attach(Timing::builder());
        r.work(r.immediate(), event);
        r.wait(event);
        r.check(0, &[Untimed::UnknownObject]);
    });
}
