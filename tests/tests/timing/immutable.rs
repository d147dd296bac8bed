//! Mutable lists, clones and graphs: their work is counted, and nothing of the timing's gets into them.

use std::ptr::{from_ref, null, null_mut};
use std::time::Duration;

use level_zero::{query, ze};
use level_zero_timing::{Kind, Timing, Untimed::Immutable};

use crate::rig::*;

type Graph = ze::ExecutableGraphHandle;

/// A closed mutable list that launches the first kernel, and the id of that launch.
fn mutable(r: &Rig, kernels: &[ze::KernelHandle], signal: Event) -> (List, u64) {
    let (link, mut id) = (ze::MutableCommandListExpDesc::default(), 0);
    let desc = ze::CommandListDesc {
        p_next: from_ref(&link).cast(),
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
    let queue = r.queue(0);
    unsafe { r.ze.ze_command_list_close(list) }.unwrap();
    r.execute(queue, &[list]);
    r.drain(queue);
}

fn begin(r: &Rig, list: List) {
    unsafe { r.ze.ze_command_list_begin_graph_capture_ext(list, null()) }.unwrap();
}

fn end(r: &Rig, list: List) -> Graph {
    let graph = query(|out| unsafe {
        r.ze.ze_command_list_end_graph_capture_ext(list, null(), out)
    })
    .unwrap();
    query(|out| unsafe { r.ze.ze_graph_instantiate_ext(graph, null(), out) }).unwrap()
}

fn capture(r: &Rig, list: List, fill: impl FnOnce()) -> Graph {
    begin(r, list);
    fill();
    end(r, list)
}

/// Appends the graph and waits.
#[track_caller]
fn run_graph(r: &Rig, list: List, graph: Graph, signal: Event) {
    unsafe {
        r.ze.ze_command_list_append_graph_ext(list, graph, null(), signal, 0, null_mut())
    }
    .unwrap();
    r.sync(list);
}

pub(crate) fn work_after(r: &Rig, list: List, mut wait: Event, signal: Event) {
    unsafe {
        r.ze.ze_command_list_append_launch_kernel(list, r.kernel(), &ONE, signal, 1, &mut wait)
    }
    .unwrap();
}

/// The kernels in the driver's log.
pub(crate) fn ran(r: &Rig) -> Vec<String> {
    let launches = r.gpu.executions().into_iter().filter_map(|it| it.launch);
    launches.map(|it| it.name).collect()
}

/// Checks that the driver got only the program's events, and no barrier.
#[track_caller]
pub(crate) fn assert_untouched(r: &Rig, events: u64) {
    assert_eq!(
        ["zeEventCreate", "zeCommandListAppendBarrier"].map(|it| r.calls(it)),
        [events, 0]
    );
}

/// A kernel that takes this many ticks, whenever it starts. They must be a multiple of 96.
fn lasting(r: &Rig, ticks: u64) -> ze::KernelHandle {
    r.named(
        &format!("t{ticks}"),
        Duration::from_nanos(ticks * 10_000 / 192),
    )
}

fn ticks(stamps: ze::KernelTimestampResult) -> u64 {
    stamps.global.kernel_end - stamps.global.kernel_start
}

/// The ticks that an event's own timestamps span, if it is signalled.
fn seen(r: &Rig, event: Event) -> Option<u64> {
    let read = || query(|out| unsafe { r.ze.ze_event_query_kernel_timestamp(event, out) }).unwrap();
    r.is_signalled(event).then(read).map(ticks)
}

/// Runs a program that checks what it sees, first with no timing and then with it.
fn with_and_without(program: impl Fn(&Rig)) {
    bare(VIRTUAL, |r| {
        program(&r);
        let _timing = r.attach(Timing::builder());
        program(&r);
        assert!(!r.records().is_empty());
    });
}

#[test]
fn mutable_list_counts_at_each_execution() {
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
        r.check(0, &[Immutable; 3]);
        assert_eq!(r.names(), ran(r));
        assert!(r.is_signalled(event));
        assert_untouched(r, 1);
    });
}

#[test]
fn mutable_list_stays_so_after_a_reset_and_its_neighbour_is_timed() {
    timed(VIRTUAL, |r| unsafe {
        let (queue, (list, _)) = (r.queue(0), mutable(r, &[r.kernel()], NONE));
        r.ze.ze_command_list_reset(list).unwrap();
        r.work(list, NONE);
        r.ze.ze_command_list_close(list).unwrap();
        assert_untouched(r, 0);
        r.execute(queue, &[list, r.regular(|it| r.work(it, NONE)), list]);
        r.drain(queue);
        r.check(1, &[Immutable; 2]);
        assert_eq!(ran(r), ["k2", "k3", "k2"]);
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

        r.check(0, &[Immutable; 2]);
        assert_eq!(ran(r), ["k1", "k2"]);
        let (record, launch) = (
            r.records().remove(1),
            r.gpu.executions().remove(1).launch.unwrap(),
        );
        assert_eq!(
            (&*record.name, record.groups),
            (&*launch.name, launch.groups)
        );
        // Zeros say that the timing does not know.
        assert!(
            [launch.group_size, [0; 3]].contains(&record.group_size),
            "{record:?}"
        );
    });
}

#[test]
fn mutated_launch_signals_its_new_event_and_still_counts() {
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
        r.check(0, &[Immutable; 2]);
        assert_eq!(r.names(), ran(r));
        assert_untouched(r, 2);
    });
}

/// Has a timed kernel and then `other` signal the event, twice over. The kernel of `other` takes 192 ticks.
fn take_turns(r: &Rig, event: Event, other: impl Fn()) {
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

#[test]
fn event_shared_with_a_mutable_list_or_a_clone_has_the_latest_stamps() {
    with_and_without(|r| {
        let (event, kernel) = (r.event(STAMPED), lasting(r, 192));
        let clone = clone_of(r, cloneable(r, |list| r.launch(list, kernel, event)));
        for list in [mutable(r, &[kernel], event).0, clone] {
            take_turns(r, event, || run_list(r, list));
        }
    });
}

#[test]
fn event_that_an_update_brings_in_has_the_latest_stamps() {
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
fn event_that_an_update_takes_out_keeps_its_stamps() {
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
fn event_shared_with_a_graph_has_the_latest_stamps() {
    with_and_without(|r| {
        let (list, event) = (r.immediate(), r.event(STAMPED));
        let graph = capture(r, list, || r.launch(list, lasting(r, 192), event));
        take_turns(r, event, || run_graph(r, list, graph, NONE));
    });
}

#[test]
fn capture_alone_leaves_an_events_stamps() {
    with_and_without(|r| {
        let (list, event) = (r.immediate(), r.event(STAMPED));
        r.launch(list, lasting(r, 384), event);
        r.sync(list);
        capture(r, list, || r.launch(list, lasting(r, 192), event));
        assert_eq!(seen(r, event), Some(384));
    });
}

#[test]
fn captured_query_reads_what_the_graph_signals() {
    with_and_without(|r| unsafe {
        let (list, mut event) = (r.immediate(), r.event(STAMPED));
        let (place, events) = (
            r.host_memory(size_of::<ze::KernelTimestampResult>()),
            &raw mut event,
        );
        r.launch(list, lasting(r, 384), event);
        r.sync(list);
        r.reset(event);
        let graph = capture(r, list, || {
            r.launch(list, lasting(r, 192), event);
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
            .unwrap();
        });
        run_graph(r, list, graph, NONE);
        assert_eq!(ticks(*place.cast()), 192);
    });
}

#[test]
fn clone_counts_what_its_source_held() {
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
        r.check(0, &[Immutable; 5]);
        assert_eq!(r.names(), ran(r));
        assert!(r.is_signalled(event));
        assert_untouched(r, 1);
    });
}

#[test]
fn graph_counts_once_at_each_append_and_not_in_its_capture() {
    timed(VIRTUAL, |r| {
        let (list, fork) = (r.immediate(), r.immediate());
        let [forked, joined, done] = [(); 3].map(|()| r.event(PLAIN));
        let graph = capture(r, list, || {
            r.work(list, forked);
            work_after(r, fork, forked, NONE);
            r.work(fork, joined);
            work_after(r, list, joined, NONE);
        });
        r.run_unseen();
        r.all_timed(0);
        assert!(!r.is_signalled(forked));
        for (count, signal) in [(1, NONE), (2, done)] {
            run_graph(r, list, graph, signal);
            r.check(0, &vec![Immutable; count]);
            assert_eq!(ran(r), vec![["k1", "k2", "k3", "k4"]; count].concat());
        }
        assert!(r.records().iter().all(|it| it.kind == Kind::Graph));
        assert!([forked, joined, done].iter().all(|&it| r.is_signalled(it)));
        assert_untouched(r, 3);
    });
}

#[test]
fn list_is_timed_before_and_after_its_capture_and_the_graph_outlives_the_timing() {
    bare(VIRTUAL, |r| unsafe {
        let (timing, list, event) = (r.attach(Timing::builder()), r.immediate(), r.event(PLAIN));
        let graph = query(|out| r.ze.ze_graph_create_ext(r.context, null(), out)).unwrap();
        r.work(list, NONE);
        r.ze.ze_command_list_begin_capture_into_graph_ext(list, graph, null())
            .unwrap();
        r.work(list, NONE);
        r.work(list, event);
        let graph = end(&r, list);
        r.work(list, NONE);
        r.sync(list);
        r.all_timed(2);

        // The driver refuses a graph with a destroyed event in it.
        drop(timing);
        assert_eq!(r.live("ze_event_handle_t"), 1);
        run_graph(&r, list, graph, NONE);
        assert_eq!(ran(&r), ["k1", "k4", "k2", "k3"]);
    });
}

#[test]
fn regular_list_is_timed_during_a_capture() {
    timed(VIRTUAL, |r| {
        let list = r.immediate();
        capture(r, list, || {
            r.work(list, NONE);
            run_list(r, r.regular(|it| r.work(it, NONE)));
        });
        r.all_timed(1);
    });
}

#[test]
fn other_immediate_list_is_timed_during_a_capture() {
    timed(VIRTUAL, |r| {
        let (list, other, event) = (r.immediate(), r.immediate(), r.event(PLAIN));
        capture(r, list, || {
            r.work(list, NONE);
            r.work(other, event);
            work_after(r, other, event, NONE);
            r.sync(other);
        });
        r.all_timed(2);
    });
}

#[test]
fn timing_goes_on_after_a_capture_that_ends_badly() {
    timed(VIRTUAL, |r| unsafe {
        let (list, fork, event) = (r.immediate(), r.immediate(), r.event(PLAIN));
        begin(r, list);
        r.work(list, event);
        work_after(r, fork, event, NONE);
        let ended = query(|out| {
            r.ze.ze_command_list_end_graph_capture_ext(list, null(), out)
        });
        assert_eq!(
            ended.unwrap_err().status(),
            ze::Result::ERROR_GRAPH_UNJOINED_FORKS
        );
        r.work(fork, NONE);
        r.sync(fork);
        r.all_timed(1);
    });
}

#[test]
fn timing_goes_on_after_a_list_is_destroyed_in_its_capture() {
    timed(VIRTUAL, |r| unsafe {
        let (list, other) = (r.immediate(), r.immediate());
        begin(r, list);
        r.ze.ze_command_list_destroy(list).unwrap();
        r.work(other, NONE);
        r.sync(other);
        r.all_timed(1);
    });
}

#[test]
fn capture_from_before_the_timing_gets_nothing_of_ours() {
    bare(VIRTUAL, |r| {
        let list = r.immediate();
        begin(&r, list);
        let _timing = r.attach(Timing::builder());
        r.work(list, NONE);
        let graph = end(&r, list);
        assert_untouched(&r, 0);
        run_graph(&r, list, graph, NONE);
        r.check(0, &[Immutable]);
    });
}
