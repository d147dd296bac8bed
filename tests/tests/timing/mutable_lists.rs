//! Mutable command lists, and clones.

use std::ptr::{from_ref, null_mut};

use level_zero::{query, ze};
use level_zero_timing::{Timing, Untimed};

use crate::rig::*;
use crate::timestamp_queries::{lasting, seen, take_turns, with_and_without};

/// A closed mutable list that launches the first kernel, and the id of that launch.
fn mutable(r: &Rig, kernels: &[ze::KernelHandle], signal: Event) -> (List, u64) {
    mutable_with(r, Default::default(), kernels, signal)
}

fn mutable_with(
    r: &Rig,
    flags: ze::CommandListFlags,
    kernels: &[ze::KernelHandle],
    signal: Event,
) -> (List, u64) {
    let (link, mut id) = (ze::MutableCommandListExpDesc::default(), 0);
    let desc = ze::CommandListDesc {
        p_next: from_ref(&link).cast(),
        flags,
        ..Default::default()
    };
    let list = r.regular_with(desc, |list| unsafe {
        let all = ze::MutableCommandIdExpDesc {
            flags: ze::MutableCommandExpFlags(0x7f),
            ..Default::default()
        };
        let (count, listed) = (kernels.len() as u32, kernels.as_ptr().cast_mut());
        r.ze.ze_command_list_get_next_command_id_with_kernels_exp(
            list, &all, count, listed, &mut id,
        )
        .unwrap();
        r.launch(list, kernels[0], signal);
    });
    (list, id)
}

fn cloneable(r: &Rig, fill: impl FnOnce(List)) -> List {
    let flags = ze::CommandListFlags::EXP_CLONEABLE;
    r.regular_with(
        ze::CommandListDesc {
            flags,
            ..Default::default()
        },
        fill,
    )
}

fn clone_of(r: &Rig, list: List) -> List {
    query(|out| unsafe { r.ze.ze_command_list_create_clone_exp(list, out) }).unwrap()
}

/// Closes the list, executes it and waits.
fn run_list(r: &Rig, list: List) {
    unsafe { r.ze.ze_command_list_close(list) }.unwrap();
    r.run(list);
}

#[test]
fn mutable_list_is_timed_at_each_execution() {
    timed(VIRTUAL, |r| unsafe {
        let (queue, immediate, event) = (r.queue(0), r.immediate(), r.event(PLAIN));
        let (mut list, _) = mutable(r, &[r.kernel()], event);
        r.check(0, &[]);
        r.execute(queue, &[list, list]);
        r.drain(queue);
        r.ze.ze_command_list_immediate_append_command_lists_exp(
            immediate,
            1,
            &mut list,
            NONE,
            0,
            null_mut(),
        )
        .unwrap();
        r.sync(immediate);
        r.all_timed(3);
        assert_eq!(r.names(), r.ran());
        assert!(r.is_signalled(event));
    });
}

#[test]
fn mutable_list_is_timed_after_a_reset() {
    timed(VIRTUAL, |r| unsafe {
        let (queue, (list, _)) = (r.queue(0), mutable(r, &[r.kernel()], NONE));
        r.ze.ze_command_list_reset(list).unwrap();
        r.work(list, NONE);
        r.ze.ze_command_list_close(list).unwrap();
        r.execute(queue, &[list, r.regular(|it| r.work(it, NONE)), list]);
        r.drain(queue);
        r.all_timed(3);
        assert_eq!(r.ran(), ["k2", "k3", "k2"]);
    });
}

#[test]
fn mutated_launch_is_reported_as_it_ran() {
    timed(VIRTUAL, |r| unsafe {
        let mut kernels = [r.kernel(), r.kernel()];
        let (list, mut command_id) = mutable(r, &kernels, NONE);
        run_list(r, list);
        r.ze.ze_command_list_update_mutable_command_kernels_exp(
            list,
            1,
            &mut command_id,
            &mut kernels[1],
        )
        .unwrap();
        let groups = ze::GroupCount {
            group_count_x: 7,
            ..ONE
        };
        let count = ze::MutableGroupCountExpDesc {
            command_id,
            p_group_count: &groups,
            ..Default::default()
        };
        let size = ze::MutableGroupSizeExpDesc {
            p_next: from_ref(&count).cast(),
            command_id,
            group_size_x: 2,
            group_size_y: 3,
            group_size_z: 4,
            ..Default::default()
        };
        let desc = ze::MutableCommandsExpDesc {
            p_next: from_ref(&size).cast(),
            ..Default::default()
        };
        r.ze.ze_command_list_update_mutable_commands_exp(list, &desc)
            .unwrap();
        run_list(r, list);

        r.all_timed(2);
        assert_eq!(r.ran(), ["k1", "k2"]);
        let (record, launch) = (
            r.records().remove(1),
            r.gpu.executions().remove(1).launch.unwrap(),
        );
        assert_eq!(
            (&*record.name, record.groups),
            (&*launch.name, launch.groups)
        );
        assert_eq!((record.group_size, record.kernel), ([2, 3, 4], kernels[1]));
        assert_eq!(r.records()[0].groups, [1; 3]);
    });
}

#[test]
fn mutated_launch_signals_its_new_event_and_is_still_timed() {
    timed(VIRTUAL, |r| unsafe {
        let (old, new) = (r.event(STAMPED), r.event(STAMPED));
        let (list, id) = mutable(r, &[lasting(r, 192)], old);
        run_list(r, list);
        assert_eq!([seen(r, old), seen(r, new)], [Some(192), None]);
        r.reset(old);
        r.ze.ze_command_list_update_mutable_command_signal_event_exp(list, id, new)
            .unwrap();
        run_list(r, list);
        assert_eq!([seen(r, old), seen(r, new)], [None, Some(192)]);
        r.all_timed(2);
        assert_eq!(r.names(), r.ran());
    });
}

#[test]
fn event_shared_with_a_mutable_list_or_a_clone_has_the_latest_timestamps() {
    with_and_without(|r| {
        let (event, kernel) = (r.event(STAMPED), lasting(r, 192));
        let clone = clone_of(r, cloneable(r, |list| r.launch(list, kernel, event)));
        for list in [mutable(r, &[kernel], event).0, clone] {
            take_turns(r, event, || run_list(r, list));
        }
    });
}

#[test]
fn event_that_an_update_brings_in_has_the_latest_timestamps() {
    with_and_without(|r| unsafe {
        let (event, (list, id)) = (
            r.event(STAMPED),
            mutable(r, &[lasting(r, 192)], r.event(STAMPED)),
        );
        r.ze.ze_command_list_update_mutable_command_signal_event_exp(list, id, event)
            .unwrap();
        take_turns(r, event, || run_list(r, list));
    });
}

#[test]
fn event_that_an_update_takes_out_keeps_its_timestamps() {
    with_and_without(|r| unsafe {
        let (event, immediate) = (r.event(STAMPED), r.immediate());
        let (list, id) = mutable(r, &[lasting(r, 192)], event);
        r.ze.ze_command_list_update_mutable_command_signal_event_exp(list, id, r.event(STAMPED))
            .unwrap();
        r.launch(immediate, lasting(r, 384), event);
        r.sync(immediate);
        run_list(r, list);
        assert_eq!(seen(r, event), Some(384));
    });
}

#[test]
fn clone_times_what_its_source_held() {
    timed(VIRTUAL, |r| unsafe {
        let event = r.event(PLAIN);
        let source = cloneable(r, |list| {
            r.work(list, NONE);
            r.work(list, event);
        });
        let clone = clone_of(r, source);
        r.ze.ze_command_list_reset(source).unwrap();
        r.work(source, NONE);
        r.check(0, &[]);
        for list in [clone, source, clone_of(r, clone)] {
            run_list(r, list);
        }
        r.all_timed(5);
        assert_eq!(r.names(), r.ran());
        assert!(r.is_signalled(event));
    });
}

#[test]
fn update_of_the_signal_event_of_a_launch_that_had_none_fails_as_untraced() {
    bare(LIKE_INTEL, |r| {
        let update = || {
            let ((list, id), event) = (mutable(&r, &[r.kernel()], NONE), r.event(STAMPED));
            let answer = unsafe {
                r.ze.ze_command_list_update_mutable_command_signal_event_exp(list, id, event)
            };
            run_list(&r, list);
            assert!(!r.is_signalled(event));
            answer.unwrap_err().status()
        };
        let untraced = update();
        let _timing = r.attach(Timing::builder());
        assert_eq!(update(), untraced);
        r.check(1, &[]);
    });
}

#[test]
fn launch_with_an_id_keeps_its_plain_event_even_on_an_in_order_list() {
    for flags in [
        ze::CommandListFlags::empty(),
        ze::CommandListFlags::IN_ORDER,
    ] {
        unchanged(LIKE_INTEL, |r| {
            let events = [r.event(PLAIN), r.event(PLAIN)];
            let (list, id) = mutable_with(r, flags, &[r.kernel()], events[0]);
            run_list(r, list);
            r.reset(events[0]);
            unsafe {
                r.ze.ze_command_list_update_mutable_command_signal_event_exp(list, id, events[1])
            }
            .unwrap();
            run_list(r, list);
            assert_eq!(events.map(|it| r.is_signalled(it)), [false, true]);
            r.all_timed(2);
        });
    }
}

#[test]
fn launch_with_an_id_is_untimed_while_its_event_cannot_have_timestamps() {
    unchanged(LIKE_INTEL, |r| {
        let ([event, _], in_order) = (r.ipc_event(PLAIN), ze::CommandListFlags::IN_ORDER);
        let (list, id) = mutable_with(r, in_order, &[r.kernel()], event);
        run_list(r, list);
        for signal in [r.event(PLAIN), event] {
            unsafe {
                r.ze.ze_command_list_update_mutable_command_signal_event_exp(list, id, signal)
            }
            .unwrap();
            r.reset(signal);
            run_list(r, list);
            assert!(r.is_signalled(signal));
        }
        r.check(1, &[Untimed::EventWithoutTimestamps; 2]);
    });
}

#[test]
fn clone_and_its_source_are_timed_unless_they_run_at_once() {
    timed(LIKE_INTEL, |r| {
        let source = cloneable(r, |list| r.work(list, NONE));
        let (clone, queues) = (clone_of(r, source), [r.queue(0), r.queue(0)]);
        r.execute(queues[0], &[source, clone]);
        r.execute(queues[0], &[clone]);
        r.drain(queues[0]);
        r.all_timed(3);
        r.execute(queues[0], &[source]);
        r.execute(queues[1], &[clone]);
        queues.iter().for_each(|&it| r.drain(it));
        r.check(3, &[Untimed::Overlapped; 2]);

        // The clone keeps the event, so no other list may get it.
        unsafe { r.ze.ze_command_list_destroy(source) }.unwrap();
        r.execute(queues[0], &[r.regular(|list| r.work(list, NONE))]);
        r.execute(queues[1], &[clone]);
        queues.iter().for_each(|&it| r.drain(it));
        r.check(5, &[Untimed::Overlapped; 2]);
    });
}
