//! Immediate lists, regular lists that run many times or never, and lists that we never saw made.

use std::ptr::null_mut;

use level_zero::{ApiId, ze};
use level_zero_timing::{Kind, Timing, Untimed};

use crate::rig::*;

fn two_kernels(r: &Rig) -> List {
    r.regular(|list| (0..2).for_each(|_| r.work(list, NONE)))
}

#[test]
fn synchronous_list_has_signalled_when_its_append_returns() {
    timed(VIRTUAL, |r| {
        let list = r.immediate_with(ze::CommandQueueDesc {
            mode: ze::CommandQueueMode::SYNCHRONOUS,
            ..Default::default()
        });
        let event = r.event(PLAIN);
        r.work(list, NONE);
        r.work(list, event);
        assert!(r.is_signalled(event));
        r.all_timed(2);
    });
}

#[test]
fn each_execution_counts_and_needs_no_list_of_ours_if_the_program_waits() {
    timed(VIRTUAL, |r| {
        let (list, queues) = (two_kernels(r), [r.queue(0), r.queue(0)]);
        for &queue in queues.iter().cycle().take(10) {
            let before = level_zero_timing::now();
            r.execute(queue, &[list]);
            r.drain(queue);
            let last = r.records().pop().unwrap();
            assert!(
                last.queue == queue.0.addr()
                    && last.append.end_ns < before
                    && before < last.submit_ns
            );
        }
        r.all_timed(20);
        assert_eq!(
            (r.calls("zeCommandListCreate"), r.calls("zeEventCreate")),
            (1, 2)
        );
    });
}

/// Checks that the records come in the order of their executions.
fn assert_in_order(r: &Rig) {
    let records = r.records();
    assert!(records.is_sorted_by_key(|it| it.ticks.unwrap().global.kernel_start));
    assert!(records.is_sorted_by_key(|it| it.span.unwrap().start_ns));
}

#[test]
fn list_is_executed_again_before_it_has_started_and_twice_in_one_call() {
    timed(VIRTUAL, |r| {
        let (queue, mut gate) = (r.queue(0), NONE);
        let (held, list) = (r.regular(|list| gate = r.gate(list)), two_kernels(r));
        r.execute(queue, &[held, list]);
        (0..3).for_each(|_| r.execute(queue, &[list]));
        r.execute(queue, &[list, list]);
        r.run_unseen();
        assert!(r.records().is_empty());
        r.signal(gate);
        r.drain(queue);
        r.all_timed(12);
        assert_in_order(r);

        let made = r.calls("zeCommandListCreate");
        (0..5).for_each(|_| r.execute(queue, &[list]));
        r.drain(queue);
        r.all_timed(22);
        assert_eq!(r.calls("zeCommandListCreate"), made);
    });
}

#[test]
fn list_is_executed_again_halfway_through() {
    timed(VIRTUAL, |r| {
        let (queue, half, mut gate) = (r.queue(0), r.event(PLAIN), NONE);
        let list = r.regular(|list| {
            r.work(list, half);
            gate = r.gate(list);
            r.work(list, NONE);
        });
        r.execute(queue, &[list]);
        r.wait(half);
        assert_eq!(r.names(), ["k1"]);
        r.execute(queue, &[list]);
        r.signal(gate);
        r.drain(queue);
        r.all_timed(4);
    });
}

/// Runs a regular command list three times behind a wait, and gives the event of the last time.
fn append_three_times(r: &Rig, immediate: List) -> Event {
    let (done, mut lists) = (r.event(STAMPED), [two_kernels(r); 2]);
    let (gate, lists) = (r.gate(immediate), lists.as_mut_ptr());
    unsafe {
        r.ze.ze_command_list_immediate_append_command_lists_exp(
            immediate,
            2,
            lists,
            NONE,
            0,
            null_mut(),
        )
        .unwrap();
        r.ze.ze_command_list_immediate_append_command_lists_with_parameters(
            immediate,
            1,
            lists,
            null_mut(),
            done,
            0,
            null_mut(),
        )
        .unwrap();
    }
    r.signal(gate);
    done
}

#[test]
fn regular_list_runs_many_times_on_an_in_order_immediate_list() {
    timed(LIKE_INTEL, |r| {
        let immediate = r.in_order();
        r.wait(append_three_times(r, immediate));
        r.all_timed(6);
        assert!(r.records().iter().all(|it| it.queue == immediate.0.addr()));
    });
}

#[test]
fn out_of_order_immediate_list_times_only_the_last_of_several_executions() {
    unchanged(LIKE_INTEL, |r| {
        let immediate = r.immediate();
        append_three_times(r, immediate);
        r.sync(immediate);
        r.check(2, &[Untimed::ExecutedAgain; 4]);
        assert_eq!(r.calls("zeCommandListCreate"), 1);
    });
}

#[test]
fn list_with_the_programs_events_is_executed_again_before_it_has_started() {
    for create in [
        |r: &Rig, fill: &dyn Fn(List)| r.regular(fill),
        |r: &Rig, fill: &dyn Fn(List)| r.in_order_regular(fill),
    ] {
        timed(LIKE_INTEL, |r| {
            let (queue, events) = (r.queue(0), [NONE, r.event(PLAIN), r.event(STAMPED)]);
            let list = create(r, &|list| events.iter().for_each(|&it| r.work(list, it)));
            r.execute(queue, &[list, list]);
            (0..3).for_each(|_| r.execute(queue, &[list]));
            r.drain(queue);
            r.all_timed(15);
        });
    }
}

#[test]
fn list_on_two_queues_at_once_is_untimed() {
    timed(VIRTUAL, |r| {
        let (list, queues, mut gate) = (two_kernels(r), [r.queue(0), r.queue(0)], NONE);
        r.execute(queues[0], &[r.regular(|list| gate = r.gate(list)), list]);
        r.execute(queues[1], &[list, list]);
        r.execute(queues[0], &[list]);
        r.signal(gate);
        queues.into_iter().for_each(|it| r.drain(it));
        r.check(0, &[Untimed::Overlapped; 8]);
        assert_eq!(r.gpu.executions().len(), 8);
    });
}

#[test]
fn list_that_must_overtake_itself_on_another_queue_does_so_untimed() {
    timed(VIRTUAL, |r| {
        let (list, [first, second], mut gate) = (two_kernels(r), [r.queue(0), r.queue(0)], NONE);
        r.execute(first, &[r.regular(|list| gate = r.gate(list)), list]);
        r.execute(second, &[list]);
        r.drain(second);
        r.execute(second, &[list]);
        r.signal(gate);
        [first, second].into_iter().for_each(|it| r.drain(it));
        r.check(0, &[Untimed::Overlapped; 6]);

        unsafe { r.ze.ze_command_queue_destroy(first) }.unwrap();
        r.execute(second, &[list, list]);
        r.drain(second);
        r.check(4, &[Untimed::Overlapped; 6]);
        assert_eq!(r.gpu.executions().len(), 10);
    });
}

#[test]
fn queue_that_only_copies_times_an_execution_unless_the_next_comes_before_its_end() {
    unchanged(LIKE_INTEL, |r| {
        let (queue, mut gate) = (r.queue(1), NONE);
        let list = copies(r, |list| gate = r.gate(list));
        (0..5).for_each(|_| r.execute(queue, &[list, list]));
        r.signal(gate);
        r.drain(queue);
        r.check(1, &[Untimed::ExecutedAgain; 9]);
        for _ in 0..3 {
            r.execute(queue, &[list]);
            r.drain(queue);
        }
        r.check(4, &[Untimed::ExecutedAgain; 9]);

        let desc = ze::CommandQueueDesc {
            ordinal: 1,
            mode: ze::CommandQueueMode::SYNCHRONOUS,
            ..Default::default()
        };
        let synchronous = level_zero::query(|out| unsafe {
            r.ze.ze_command_queue_create(r.context, r.device, &desc, out)
        });
        r.execute(synchronous.unwrap(), &[list; 3]);
        r.drain(synchronous.unwrap());
        r.check(5, &[Untimed::ExecutedAgain; 11]);
        assert_eq!(
            ["zeCommandListCreate", "zeEventHostSignal"].map(|it| r.calls(it)),
            [1, 1]
        );
    });
}

/// A list for a queue that only copies, with what `first` appends and then one copy.
fn copies(r: &Rig, first: impl FnOnce(List)) -> List {
    let desc = ze::CommandListDesc {
        command_queue_group_ordinal: 1,
        ..Default::default()
    };
    r.regular_with(desc, |list| {
        first(list);
        r.copy(list, 2048, NONE);
    })
}

#[test]
fn list_that_never_runs_counts_nothing_and_returns_its_events() {
    timed(VIRTUAL, |r| unsafe {
        let queue = r.queue(0);
        for _ in 0..5 {
            r.ze.ze_command_list_destroy(two_kernels(r)).unwrap();
            r.ze.ze_command_list_reset(two_kernels(r)).unwrap();
            let refused = &mut two_kernels(r);
            r.gpu
                .fail(
                    ApiId::zeCommandQueueExecuteCommandLists,
                    ze::Result::ERROR_OUT_OF_DEVICE_MEMORY,
                    1,
                )
                .unwrap();
            r.ze.ze_command_queue_execute_command_lists(queue, 1, refused, Default::default())
                .unwrap_err();
            r.ze.ze_command_list_destroy(*refused).unwrap();
        }
        r.drain(queue);
        r.all_timed(0);
        assert_eq!(r.calls("zeEventCreate"), 2);
    });
}

#[test]
fn list_is_reset_and_filled_anew() {
    timed(VIRTUAL, |r| unsafe {
        let (queue, list) = (r.queue(0), two_kernels(r));
        r.execute(queue, &[list]);
        r.run_unseen();
        r.ze.ze_command_list_reset(list).unwrap();
        r.work(list, NONE);
        r.ze.ze_command_list_close(list).unwrap();
        r.execute(queue, &[list]);
        r.drain(queue);
        r.all_timed(3);
    });
}

#[test]
fn lists_from_before_the_timing_are_counted_when_they_run() {
    bare(VIRTUAL, |r| unsafe {
        let (queue, immediate, list) = (r.queue(0), r.immediate(), two_kernels(&r));
        let _timing = r.attach(Timing::builder());
        r.work(immediate, NONE);
        r.sync(immediate);
        r.all_timed(1);

        r.execute(queue, &[list]);
        r.drain(queue);
        r.check(1, &[Untimed::UnknownObject]);
        assert_eq!(r.records()[1].kind, Kind::List);

        r.ze.ze_command_list_reset(list).unwrap();
        r.work(list, NONE);
        r.ze.ze_command_list_close(list).unwrap();
        r.check(1, &[Untimed::UnknownObject]);
        r.execute(queue, &[list, list]);
        r.drain(queue);
        r.check(1, &[Untimed::UnknownObject; 3]);
        assert_eq!(r.names()[2..], ["k4", "k4"]);
    });
}

#[test]
fn executions_past_the_limit_of_queries_in_flight_are_counted() {
    timed(LIKE_INTEL, |r| {
        let (queue, mut gate) = (r.queue(0), NONE);
        let list = r.regular(|list| {
            gate = r.gate(list);
            r.work(list, NONE);
        });
        (0..300).for_each(|_| r.execute(queue, &[list]));
        r.signal(gate);
        r.drain(queue);
        r.check(257, &[Untimed::TooManyInFlight; 43]);
    });
}
