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

/// Checks that each record has the start of its own execution, and not that of another of the same kernel.
fn assert_own_starts(r: &Rig) {
    let (starts, log): (Vec<_>, _) = (
        r.records()
            .iter()
            .map(|it| it.span.unwrap().start_ns)
            .collect(),
        r.gpu.executions(),
    );
    for (ours, theirs) in starts.windows(2).zip(log.windows(2)) {
        assert!(
            (ours[1] - ours[0]).abs_diff(theirs[1].start_ns - theirs[0].start_ns) <= 2 * TICK,
            "{starts:?}"
        );
    }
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
        // No start is put before its submission, so the host needs as much time as the device will jump.
        std::thread::sleep(std::time::Duration::from_millis(1));
        r.signal(gate);
        r.drain(queue);
        r.all_timed(12);
        assert_own_starts(r);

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

#[test]
fn regular_list_runs_many_times_on_an_immediate_one() {
    timed(VIRTUAL, |r| unsafe {
        let (immediate, done, mut lists) = (r.immediate(), r.event(STAMPED), [two_kernels(r); 2]);
        let (gate, lists) = (r.gate(immediate), lists.as_mut_ptr());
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
        r.signal(gate);
        r.wait(done);
        r.all_timed(6);
        assert!(r.records().iter().all(|it| it.queue == immediate.0.addr()));
    });
}

#[test]
fn list_on_two_queues_at_once_is_timed_on_each() {
    timed(VIRTUAL, |r| {
        let (list, queues, mut gate) = (two_kernels(r), [r.queue(0), r.queue(0)], NONE);
        r.execute(queues[0], &[r.regular(|list| gate = r.gate(list)), list]);
        r.execute(queues[1], &[list, list]);
        r.execute(queues[0], &[list]);
        r.signal(gate);
        queues.into_iter().for_each(|it| r.drain(it));
        r.all_timed(8);
        let on_second = r
            .records()
            .into_iter()
            .map(|it| it.queue == queues[1].0.addr());
        assert!(on_second.eq([false, false, true, true, true, true, false, false]));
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
fn execution_that_waits_for_us_runs_when_the_timing_goes() {
    bare(VIRTUAL, |r| {
        let timing = r.attach(Timing::builder());
        let (queue, mut gate) = (r.queue(1), NONE);
        let list = copies(&r, |list| gate = r.gate(list));
        r.execute(queue, &[list, list, list]);
        drop(timing);
        r.signal(gate);
        r.drain(queue);
        r.check(0, &[Untimed::Unfinished; 3]);
        assert_eq!(r.gpu.executions().len(), 3);
    });
}

#[test]
fn queue_that_only_copies_has_every_execution_timed() {
    timed(VIRTUAL, |r| {
        let (queue, mut gate) = (r.queue(1), NONE);
        let list = copies(r, |list| gate = r.gate(list));
        (0..5).for_each(|_| r.execute(queue, &[list, list]));
        r.signal(gate);
        r.drain(queue);
        r.all_timed(10);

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
        r.all_timed(13);
    });
}

/// A list for a queue that only copies, with what `first` appends and then one copy.
pub(crate) fn copies(r: &Rig, first: impl FnOnce(List)) -> List {
    let memory = r.host_memory(4096);
    let desc = ze::CommandListDesc {
        command_queue_group_ordinal: 1,
        ..Default::default()
    };
    r.regular_with(desc, |list| unsafe {
        first(list);
        r.ze.ze_command_list_append_memory_copy(
            list,
            memory,
            memory.add(2048),
            2048,
            NONE,
            0,
            null_mut(),
        )
        .unwrap();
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
fn cloneable_list_is_counted_and_gets_no_event_of_ours() {
    timed(VIRTUAL, |r| {
        let desc = ze::CommandListDesc {
            flags: ze::CommandListFlags::EXP_CLONEABLE,
            ..Default::default()
        };
        let (queue, list) = (r.queue(0), r.regular_with(desc, |list| r.work(list, NONE)));
        r.execute(queue, &[list, list]);
        r.drain(queue);
        r.check(0, &[Untimed::Immutable; 2]);
        assert_eq!(r.calls("zeEventCreate"), 0);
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
