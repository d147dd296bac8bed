//! The records of the program's barriers, which a tool has to ask for.

use std::collections::BTreeMap;
use std::ptr::null_mut;

use level_zero::{ApiId, ze};
use level_zero_timing::{Kind, Timing, Untimed};

use crate::rig::*;

/// A barrier's record: the name of the kernel at whose end the barrier ran, or why it has no time.
type Outcome<'a> = Result<&'a str, Untimed>;

const NO_TIMESTAMPS: Outcome<'_> = Err(Untimed::EventWithoutTimestamps);

fn with_barriers(body: impl FnOnce(&Rig)) {
    bare(LIKE_INTEL, |r| {
        let _timing = r.attach(Timing::builder().barriers());
        body(&r);
    });
}

/// Takes the barriers' records away, so that the rig's own checks see the rest.
#[track_caller]
fn assert_barriers(r: &Rig, expected: &[Outcome<'_>]) {
    let (log, mut found) = (r.gpu.executions(), Vec::new());
    let mut records = r.take_records(Kind::Barrier);
    records.sort_by_key(|it| it.submit_ns);
    for record in records {
        assert_eq!(&*record.name, record.function.name());
        found.push(record.span.map(|span| {
            assert!(record.submit_ns <= span.start_ns && span.start_ns == span.end_ns);
            let ticks = record.ticks.unwrap().global;
            let before = log.iter().find(|it| r.ticks_of(it)[1] == ticks.kernel_end);
            &*before.unwrap().launch.as_ref().unwrap().name
        }));
    }
    assert_eq!(found, expected);
}

#[test]
fn barrier_has_no_record_unless_the_tool_asks() {
    timed(VIRTUAL, |r| {
        let list = r.immediate();
        r.barrier(list, NONE);
        r.sync(list);
        assert_eq!((r.records().len(), r.calls("zeEventCreate")), (0, 0));
    });
}

#[test]
fn barrier_is_timed_by_its_own_event_or_a_lent_one_and_adds_no_command() {
    let ordered = [NO_TIMESTAMPS, NO_TIMESTAMPS, Ok("k3"), NO_TIMESTAMPS];
    let out_of_order = [Ok("k1"), Ok("k2"), Ok("k3"), NO_TIMESTAMPS];
    for (in_order, is_regular) in [(false, false), (false, true), (true, false), (true, true)] {
        with_barriers(|r| {
            let fill = |list| {
                for event in [
                    NONE,
                    r.event(PLAIN),
                    r.event(STAMPED),
                    r.ipc_event(PLAIN)[0],
                ] {
                    r.work(list, NONE);
                    r.barrier(list, event);
                }
            };
            match (in_order, is_regular) {
                (false, true) => r.run(r.regular(fill)),
                (true, true) => r.run(r.in_order_regular(fill)),
                _ => {
                    let list = if in_order {
                        r.in_order()
                    } else {
                        r.immediate()
                    };
                    fill(list);
                    r.sync(list);
                }
            }
            assert_barriers(r, if in_order { &ordered } else { &out_of_order });
            r.all_timed(4);
            let mut appends = r.gpu.calls();
            appends.retain(|name, _| name.contains("Append"));
            let own = [
                "zeCommandListAppendBarrier",
                "zeCommandListAppendLaunchKernel",
            ];
            assert_eq!(appends, BTreeMap::from(own.map(|it| (it.to_owned(), 4))));
        });
    }
}

#[test]
fn barrier_is_read_before_the_host_resets_its_event_and_lent_events_are_used_again() {
    with_barriers(|r| {
        let (list, event) = (r.immediate(), r.event(PLAIN));
        for name in ["k1", "k2", "k3"] {
            r.work(list, NONE);
            r.barrier(list, NONE);
            r.barrier(list, event);
            r.run_unseen();
            r.reset(event);
            r.idle_wait();
            assert_barriers(r, &[Ok(name); 2]);
        }
        r.all_timed(3);
        assert_eq!(r.calls("zeEventCreate"), 3);
    });
}

#[test]
fn barrier_whose_event_is_reused_is_untimed_and_gets_no_query() {
    with_barriers(|r| {
        let (list, event) = (r.in_order(), r.event(STAMPED));
        r.barrier(list, event);
        r.append_reset(list, event);
        r.barrier(list, event);
        r.work(list, event);
        r.sync(list);
        assert_barriers(r, &[Err(Untimed::EventObserved); 2]);
        r.all_timed(1);
        assert_eq!(r.calls("zeCommandListAppendQueryKernelTimestamps"), 0);
    });
}

#[test]
fn each_execution_of_a_barrier_has_a_record_and_none_is_saved() {
    with_barriers(|r| {
        let (queue, work) = (r.queue(0), r.regular(|list| r.work(list, NONE)));
        let list = r.regular(|list| r.barrier(list, NONE));
        for _ in 0..2 {
            r.execute(queue, &[work, list]);
            r.execute(queue, &[list]);
            r.drain(queue);
            assert_barriers(r, &[Err(Untimed::ExecutedAgain), Ok("k1")]);
        }
        r.all_timed(2);
        assert_eq!(r.calls("zeCommandListCreate"), 2);
    });
}

#[test]
fn blocked_barriers_hold_up_no_kernel_and_the_oldest_are_given_up() {
    with_barriers(|r| {
        // This barrier cannot be read until the kernel behind it has been.
        let (list, last) = (r.in_order(), r.event(PLAIN));
        r.work(list, NONE);
        r.barrier(list, r.event(STAMPED));
        r.work(list, last);
        r.wait(last);
        assert_barriers(r, &[Ok("k1")]);
        r.all_timed(2);
    });
    with_barriers(|r| {
        let list = r.immediate();
        r.gate(list);
        (0..4096 + 32).for_each(|_| r.barrier(list, NONE));
        assert_barriers(r, &[Err(Untimed::TooManyInFlight); 32]);
    });
}

#[test]
fn refused_or_paused_barrier_has_no_record_and_any_other_has_one() {
    bare(LIKE_INTEL, |r| unsafe {
        let timing = r.attach(Timing::builder().barriers());
        let (list, pause) = (r.immediate(), &r.recorder.paused);
        r.work(list, NONE);
        let (function, error) = (ApiId::zeCommandListAppendBarrier, ze::Result::ERROR_UNKNOWN);
        r.gpu.fail(function, error, 1).unwrap();
        r.ze.ze_command_list_append_barrier(list, NONE, 0, null_mut())
            .unwrap_err();
        pause.store(true, std::sync::atomic::Ordering::SeqCst);
        r.barrier(list, NONE);
        pause.store(false, std::sync::atomic::Ordering::SeqCst);
        let (mut range, none) = (r.host_memory(8).cast_const(), null_mut());
        r.ze.ze_command_list_append_memory_ranges_barrier(list, 1, &8, &mut range, NONE, 0, none)
            .unwrap();
        // This function has no signal event.
        r.ze.zet_command_list_append_metric_memory_barrier(list)
            .unwrap();
        r.gate(list);
        r.barrier(list, NONE);
        drop(timing);
        assert_barriers(&r, &[Ok("k1"), NO_TIMESTAMPS, Err(Untimed::Unfinished)]);
        r.all_timed(1);
    });
}
