//! Events that several commands share, and events that are reset, signalled again or destroyed.
//!
//! An in-order command list keeps every time. An out-of-order immediate command list gets no command
//! of ours, and so loses a time that is overwritten before the host can read it.

use std::sync::OnceLock;
use std::time::Duration;

use level_zero::ze::EventCounterBasedFlags as CounterFlags;
use level_zero::{Tracer, untraced, ze};
use level_zero_timing::{Timing, Untimed};

use crate::rig::*;
use crate::timestamp_queries::{assert_of, read};

/// Runs the body with each kind of pool event, on a driver that keeps timestamps and on one like Intel's.
fn with_each_event(start: impl Fn(&str, &dyn Fn(&Rig)), body: impl Fn(&Rig, Event)) {
    for (persona, flags) in [
        (VIRTUAL, STAMPED),
        (LIKE_INTEL, STAMPED),
        (LIKE_INTEL, PLAIN),
        (LIKE_INTEL, STAMPED | ze::EventPoolFlags::IPC),
    ] {
        start(persona, &|r| body(r, r.event(flags)));
    }
}

fn in_order(body: impl Fn(&Rig, List, Event)) {
    with_each_event(
        |persona, it| timed(persona, it),
        |r, event| body(r, r.in_order(), event),
    );
}

fn out_of_order(body: impl Fn(&Rig, List, Event)) {
    with_each_event(
        |persona, it| unchanged(persona, it),
        |r, event| body(r, r.immediate(), event),
    );
}

#[test]
fn in_order_lists_time_each_command_of_a_shared_event() {
    in_order(|r, list, event| {
        (0..40).for_each(|_| r.work(list, event));
        r.sync(list);
        let (queue, regular) = (
            r.queue(0),
            r.in_order_regular(|list| (0..10).for_each(|_| r.work(list, event))),
        );
        r.execute(queue, &[regular, regular]);
        r.drain(queue);
        r.all_timed(60);
        assert!(r.is_signalled(event));
    });
}

#[test]
fn in_order_lists_time_each_command_of_a_counter_based_event() {
    for flags in [CounterFlags::empty(), CounterFlags::DEVICE_TIMESTAMP] {
        timed(LIKE_INTEL, |r| {
            let (list, queue, event) = (r.in_order(), r.queue(0), r.counter_based(flags));
            (0..20).for_each(|_| r.work(list, event));
            r.wait(event);
            let regular = r.in_order_regular(|list| (0..5).for_each(|_| r.work(list, event)));
            r.execute(queue, &[regular, regular]);
            r.drain(queue);
            r.all_timed(30);
        });
    }
}

#[test]
fn out_of_order_lists_time_no_command_of_a_shared_event() {
    out_of_order(|r, list, event| {
        (0..5).for_each(|_| r.work(list, event));
        r.sync(list);
        r.run(r.regular(|list| (0..3).for_each(|_| r.work(list, event))));
        r.check(0, &[Untimed::EventObserved; 8]);
        r.work(list, event);
        r.sync(list);
        r.check(1, &[Untimed::EventObserved; 8]);
    });
}

#[test]
fn event_that_is_never_reset_times_each_command_that_has_ended_before_the_next() {
    let program = |r: &Rig, list, event| {
        for _ in 0..3 {
            let gate = r.gate(list);
            r.work(list, event);
            // The event is still signalled, with the timestamps of the kernel before.
            r.idle_wait();
            r.signal(gate);
            r.run_unseen();
        }
        r.sync(list);
        r.all_timed(3);
    };
    in_order(program);
    out_of_order(program);
}

#[test]
fn event_may_be_reset_by_the_host_and_destroyed_with_no_wait_that_the_timing_sees() {
    let program = |r: &Rig, list, event| {
        for _ in 0..3 {
            r.work(list, event);
            r.run_unseen();
            r.reset(event);
        }
        r.work(list, event);
        r.run_unseen();
        unsafe { r.ze.ze_event_destroy(event) }.unwrap();
        r.sync(list);
        r.all_timed(4);
    };
    in_order(program);
    out_of_order(program);
}

fn reset_within(r: &Rig, list: List, event: Event) {
    for _ in 0..3 {
        r.work(list, event);
        r.barrier(list, NONE);
        r.append_reset(list, event);
    }
}

#[test]
fn in_order_and_regular_lists_time_a_command_whose_event_they_reset() {
    in_order(|r, list, event| {
        reset_within(r, list, event);
        r.sync(list);
        let (queue, fill) = (r.queue(0), |list| reset_within(r, list, event));
        for regular in [r.regular(fill), r.in_order_regular(fill)] {
            r.execute(queue, &[regular, regular]);
            r.drain(queue);
        }
        r.all_timed(15);
        assert!(!r.is_signalled(event));
    });
}

#[test]
fn out_of_order_immediate_list_loses_a_command_whose_event_it_resets() {
    out_of_order(|r, list, event| {
        reset_within(r, list, event);
        r.sync(list);
        r.check(0, &[Untimed::EventObserved; 3]);
        assert!(!r.is_signalled(event));
    });
}

#[test]
fn event_that_another_in_order_list_resets_is_saved_first() {
    in_order(|r, list, event| {
        let (other, back) = (r.in_order(), r.event(PLAIN));
        for _ in 0..3 {
            r.work(list, event);
            r.append_wait(other, event);
            r.append_reset(other, event);
            r.append_signal(other, back);
            r.append_wait(list, back);
            r.append_reset(list, back);
        }
        r.sync(list);
        r.sync(other);
        r.all_timed(3);
    });
}

#[test]
fn reset_on_another_list_that_overtakes_the_kernel_gives_it_no_earlier_time() {
    timed(VIRTUAL, |r| {
        let (list, other, event) = (r.in_order(), r.in_order(), r.event(STAMPED));
        r.work(list, event);
        r.sync(list);
        let gate = r.gate(list);
        r.work(list, event);
        r.append_reset(other, event);
        r.append_signal(other, gate);
        r.sync(other);
        r.sync(list);
        r.check(1, &[Untimed::EventObserved]);
    });
}

#[test]
fn signal_or_barrier_that_takes_over_an_event_gives_the_kernel_no_wrong_time() {
    let program = |r: &Rig, list, event| {
        for take_over in [Rig::append_signal, Rig::barrier] {
            r.work(list, event);
            r.barrier(list, NONE);
            take_over(r, list, event);
            r.sync(list);
            r.reset(event);
        }
    };
    in_order(|r, list, event| {
        program(r, list, event);
        r.all_timed(2);
    });
    out_of_order(|r, list, event| {
        program(r, list, event);
        r.check(0, &[Untimed::EventObserved; 2]);
    });
}

#[test]
fn host_signal_before_the_append_or_after_the_end_costs_no_time() {
    let program = |r: &Rig, list, event| {
        r.signal(event);
        r.run_unseen();
        r.work(list, event);
        r.idle_wait();
        r.run_unseen();
        r.signal(event);
        r.sync(list);
        r.all_timed(1);
    };
    in_order(program);
    out_of_order(program);
}

#[test]
fn host_signal_before_the_kernel_has_run_gives_no_wrong_time() {
    out_of_order(|r, list, event| {
        let gate = r.gate(list);
        r.work(list, event);
        r.signal(event);
        r.wait(event);
        r.signal(gate);
        r.sync(list);
        r.check(0, &[Untimed::EventObserved]);
    });
}

#[test]
fn timestamps_that_an_unseen_call_has_overwritten_are_no_time() {
    for overwrite in [Rig::reset, Rig::signal] {
        timed(LIKE_INTEL, |r| {
            let (list, event) = (r.immediate(), r.event(STAMPED));
            r.work(list, event);
            r.run_unseen();
            untraced(|| overwrite(r, event));
            r.sync(list);
            r.check(0, &[Untimed::BadTimestamps]);
        });
    }
}

#[test]
fn in_order_list_times_any_number_of_shared_event_launches_with_waits_between() {
    timed(LIKE_INTEL, |r| {
        let (list, event, kernels) = (r.in_order(), r.event(STAMPED), [(); 4].map(|()| r.kernel()));
        for _ in 0..150 {
            kernels.iter().for_each(|&it| r.launch(list, it, event));
            r.sync(list);
        }
        r.all_timed(600);
        assert_of(r, read(r, event), "k4");
        // Intel's driver keeps memory for each query until its command list is reset.
        assert!(r.calls("zeCommandListReset") >= 450 - 256 - 3);
        assert!(r.live("allocation") <= 8 && r.live("ze_command_list_handle_t") <= 5);
    });
}

#[test]
fn shared_event_launches_past_the_limit_of_queries_in_flight_are_counted() {
    timed(LIKE_INTEL, |r| {
        let (list, event, kernel) = (r.in_order(), r.event(STAMPED), r.kernel());
        let gate = r.gate(list);
        (0..300).for_each(|_| r.launch(list, kernel, event));
        r.signal(gate);
        r.sync(list);
        r.check(257, &[Untimed::TooManyInFlight; 43]);
    });
}

#[test]
fn event_that_two_in_order_lists_signal_at_once_is_timed_unless_it_has_timestamps() {
    for (flags, count, reasons) in [
        (PLAIN, 3, &[][..]),
        (STAMPED, 1, &[Untimed::EventObserved; 2]),
    ] {
        timed(LIKE_INTEL, |r| {
            let (event, lists) = (r.event(flags), [r.in_order(), r.in_order()]);
            lists.into_iter().for_each(|list| r.work(list, event));
            lists.into_iter().for_each(|list| r.sync(list));
            r.work(lists[0], event);
            r.sync(lists[0]);
            r.check(count, reasons);
        });
    }
}

#[test]
fn event_that_a_regular_and_an_immediate_list_signal_at_once_is_untimed() {
    out_of_order(|r, immediate, event| {
        let queue = r.queue(0);
        r.execute(queue, &[r.regular(|list| r.work(list, event))]);
        for _ in 0..2 {
            r.work(immediate, event);
            r.sync(immediate);
            r.drain(queue);
        }
        r.check(1, &[Untimed::EventObserved; 2]);
    });
}

#[test]
fn event_of_a_list_that_only_copies_is_read_before_the_host_resets_it() {
    out_of_order(|r, _, event| {
        let list = r.copy_engine();
        for size in [1024, 2048] {
            r.copy(list, size, event);
            r.run_unseen();
            r.reset(event);
        }
        r.sync(list);
        r.all_timed(2);
    });
}

#[test]
fn in_order_list_that_only_copies_times_a_shared_event_unless_it_has_timestamps() {
    for (flags, count, reasons) in [
        (PLAIN, 3, &[][..]),
        (STAMPED, 1, &[Untimed::EventObserved; 2]),
    ] {
        timed(LIKE_INTEL, |r| {
            let in_order = ze::CommandQueueFlags::IN_ORDER;
            let list = r.immediate_with(ze::CommandQueueDesc {
                ordinal: 1,
                flags: in_order,
                ..Default::default()
            });
            let event = r.event(flags);
            [512, 1024, 2048]
                .into_iter()
                .for_each(|size| r.copy(list, size, event));
            r.sync(list);
            r.check(count, reasons);
        });
    }
}

#[test]
fn command_of_another_list_that_ends_during_the_append_gives_no_wrong_time() {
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
        let (event, lists) = (r.event(STAMPED), [r.immediate(), r.immediate()]);
        let gate = r.gate(lists[0]);
        r.work(lists[0], event);
        LATER.set((timing, gate)).unwrap();
        r.work(lists[1], event);
        r.sync(lists[1]);
        r.check(0, &[Untimed::EventObserved; 2]);
    });
}

#[test]
fn regular_list_that_resets_its_event_first_is_timed_with_and_without_waits() {
    in_order(|r, _, event| {
        let fill = |list| {
            r.append_reset(list, event);
            r.work(list, event);
        };
        let queue = r.queue(0);
        for list in [r.regular(fill), r.in_order_regular(fill)] {
            for executions in [1, 1, 3, 1] {
                (0..executions).for_each(|_| r.execute(queue, &[list]));
                r.drain(queue);
            }
        }
        r.all_timed(12);
    });
}

#[test]
fn in_order_regular_lists_of_one_queue_may_share_an_event() {
    in_order(|r, immediate, event| {
        let queue = r.queue(0);
        let mut lists = [(); 3].map(|()| r.in_order_regular(|list| r.work(list, event)));
        r.execute(queue, &lists);
        lists.iter().for_each(|&it| r.execute(queue, &[it]));
        r.drain(queue);
        let (lists, no_waits) = (lists.as_mut_ptr(), std::ptr::null_mut());
        r.work(immediate, event);
        unsafe {
            r.ze.ze_command_list_immediate_append_command_lists_exp(
                immediate, 3, lists, NONE, 0, no_waits,
            )
        }
        .unwrap();
        r.work(immediate, event);
        r.sync(immediate);
        r.all_timed(11);
    });
}

/// No query fits between the last command and the signal of the call itself.
#[test]
fn kernel_whose_event_its_submission_signals_too_is_untimed() {
    timed(LIKE_INTEL, |r| {
        let (immediate, event) = (r.in_order(), r.event(STAMPED));
        let (mut list, no_waits) = (
            r.in_order_regular(|list| r.work(list, event)),
            std::ptr::null_mut(),
        );
        unsafe {
            r.ze.ze_command_list_immediate_append_command_lists_exp(
                immediate, 1, &mut list, event, 0, no_waits,
            )
        }
        .unwrap();
        r.sync(immediate);
        r.check(0, &[Untimed::EventObserved]);
    });
}

#[test]
fn event_is_recycled_between_in_order_lists_by_waits_for_the_event_alone() {
    in_order(|r, immediate, event| {
        let (queue, other) = (r.queue(0), r.in_order());
        let regular = r.in_order_regular(|list| r.work(list, event));
        let submissions: [&dyn Fn(); 4] = [
            &|| r.work(immediate, event),
            &|| r.execute(queue, &[regular]),
            &|| r.work(other, event),
            &|| r.barrier(other, event),
        ];
        for index in [0, 1, 2, 3, 1, 1, 0, 3, 2, 0] {
            submissions[index]();
            r.wait(event);
            r.reset(event);
        }
        r.idle_wait();
        r.all_timed(8);
    });
}
