//! Each kind of event that a command may signal. The event behaves as it does untraced.

use std::ptr::null_mut;

use level_zero::{ApiId, query, untraced, ze};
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
fn plain_event_is_signalled_when_its_kernel_ends() {
    let program = |r: &Rig, list| {
        let event = r.event(PLAIN);
        follows_its_kernel(r, list, event, event);
        // Untraced, this is an error of the program's. The added timestamps make it succeed.
        query(|out| unsafe { r.ze.ze_event_query_kernel_timestamp(event, out) }).unwrap();
    };
    unchanged(LIKE_INTEL, |r| program(r, r.immediate()));
    timed(LIKE_INTEL, |r| program(r, r.in_order()));
}

#[test]
fn only_a_plain_pool_gains_timestamps_and_the_program_sees_its_own_flags() {
    timed(VIRTUAL, |r| {
        use ze::EventPoolFlags as Flags;
        let mut counter = ze::EventPoolCounterBasedExpDesc::default();
        for (flags, is_counter_based, added) in [
            (PLAIN, false, Flags::KERNEL_TIMESTAMP),
            (Flags::empty(), false, Flags::KERNEL_TIMESTAMP),
            (STAMPED, false, Flags::empty()),
            (PLAIN | Flags::IPC, false, Flags::empty()),
            (
                PLAIN | Flags::KERNEL_MAPPED_TIMESTAMP,
                false,
                Flags::empty(),
            ),
            (PLAIN, true, Flags::empty()),
        ] {
            let mut desc = ze::EventPoolDesc {
                flags,
                count: 1,
                ..Default::default()
            };
            if is_counter_based {
                desc.push_next(&mut counter);
            }
            let pool = query(|out| unsafe {
                r.ze.ze_event_pool_create(r.context, &desc, 0, null_mut(), out)
            });
            let ask = || query(|out| unsafe { r.ze.ze_event_pool_get_flags(pool.unwrap(), out) });
            assert_eq!(
                (desc.flags, ask(), untraced(ask)),
                (flags, Ok(flags), Ok(flags | added))
            );
        }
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
fn ipc_and_mapped_events_follow_their_kernels_on_an_in_order_list() {
    timed(LIKE_INTEL, |r| {
        let list = r.in_order();
        for flags in [PLAIN, STAMPED] {
            let [own, other] = r.ipc_event(flags);
            follows_its_kernel(r, list, own, other);
            r.reset(own);
            follows_its_kernel(r, list, other, own);
        }
        let mapped = r.event(PLAIN | ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP);
        follows_its_kernel(r, list, mapped, mapped);
    });
}

#[test]
fn ipc_event_needs_timestamps_of_its_own_on_an_out_of_order_list() {
    unchanged(LIKE_INTEL, |r| {
        let list = r.immediate();
        for flags in [PLAIN, STAMPED] {
            let [own, other] = r.ipc_event(flags);
            for (signal, seen) in [(own, other), (other, own)] {
                r.work(list, signal);
                r.wait(seen);
                r.reset(signal);
            }
        }
        r.work(
            list,
            r.event(PLAIN | ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP),
        );
        r.sync(list);
        r.check(3, &[Untimed::EventWithoutTimestamps; 2]);
    });
}

#[test]
fn kernels_of_an_out_of_order_list_overlap_as_untraced() {
    // It gives when each kernel started, counted from the first.
    let program = |r: &Rig| {
        let (list, before) = (r.immediate(), r.gpu.executions().len());
        let kernel = r.named("long", std::time::Duration::from_millis(30));
        let fill = |list| {
            let gate = r.gate(list);
            [NONE, r.event(PLAIN), r.event(STAMPED), NONE]
                .into_iter()
                .for_each(|it| r.launch(list, kernel, it));
            r.signal(gate);
        };
        let (gate, queue) = (r.gate(list), r.queue(0));
        fill(list);
        r.signal(gate);
        r.sync(list);
        r.execute(queue, &[r.regular(fill)]);
        r.drain(queue);
        let log = r.gpu.executions().split_off(before);
        let starts = log
            .chunks(4)
            .flat_map(|it| it.iter().map(|ran| ran.start_ns - it[0].start_ns));
        assert_eq!(Vec::from_iter(starts), [0; 8]);
    };
    bare("newest+overlap", |r| program(&r));
    unchanged("newest+overlap", |r| {
        program(r);
        r.all_timed(8);
        for records in r.records().chunks(4) {
            let spans = records.iter().map(|it| it.span.unwrap());
            assert!(spans.clone().map(|it| it.start_ns).max() < spans.map(|it| it.end_ns).min());
        }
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
fn event_from_before_the_timing_is_left_alone_and_its_command_counted() {
    bare(VIRTUAL, |r| {
        let event = r.event(PLAIN);
        let _timing = r.attach(Timing::builder());
        r.work(r.immediate(), event);
        r.wait(event);
        r.check(0, &[Untimed::UnknownObject]);
    });
}

#[test]
fn copy_of_no_bytes_gets_no_event_with_timestamps_and_the_programs_event_is_signalled() {
    for create in [Rig::immediate, Rig::in_order] {
        timed(LIKE_INTEL, |r| {
            let (list, event, memory) = (create(r), r.event(PLAIN), r.host_memory(64));
            for signal in [NONE, event] {
                unsafe {
                    r.ze.ze_command_list_append_memory_copy(
                        list,
                        memory,
                        memory,
                        0,
                        signal,
                        0,
                        null_mut(),
                    )
                }
                .unwrap();
            }
            r.wait(event);
            assert_eq!(r.calls("zeCommandListAppendBarrier"), 1);
            assert_eq!(r.calls("zeEventQueryKernelTimestamp"), 0);
            r.check(0, &[Untimed::BadTimestamps; 2]);
        });
    }
}
