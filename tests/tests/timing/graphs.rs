//! Graphs, by the spec's `…Ext` functions and by Intel's `…Exp` ones.

use std::ptr::{null, null_mut};

use level_zero::ze::EventCounterBasedFlags as CounterFlags;
use level_zero::{query, ze};
use level_zero_timing::{Kind, Timing, Untimed};

use crate::rig::*;
use crate::timestamp_queries::{lasting, seen, take_turns, ticks, with_and_without};
use Api::{Exp, Ext};

type Executable = ze::ExecutableGraphHandle;

#[derive(Clone, Copy)]
pub(crate) enum Api {
    Ext,
    Exp,
}

impl Api {
    fn begin(self, r: &Rig, list: List) {
        match self {
            Ext => unsafe { r.ze.ze_command_list_begin_graph_capture_ext(list, null()) },
            Exp => unsafe { r.ze.ze_command_list_begin_graph_capture_exp(list, null()) },
        }
        .unwrap();
    }

    pub(crate) fn end(self, r: &Rig, list: List) -> ze::GraphHandle {
        query(|out| match self {
            Ext => unsafe {
                r.ze.ze_command_list_end_graph_capture_ext(list, null(), out)
            },
            Exp => unsafe {
                r.ze.ze_command_list_end_graph_capture_exp(list, out, null())
            },
        })
        .unwrap()
    }

    pub(crate) fn instantiate(self, r: &Rig, graph: ze::GraphHandle) -> Executable {
        query(|out| match self {
            Ext => unsafe { r.ze.ze_graph_instantiate_ext(graph, null(), out) },
            Exp => unsafe {
                r.ze.ze_command_list_instantiate_graph_exp(graph, out, null())
            },
        })
        .unwrap()
    }

    fn capture(self, r: &Rig, list: List, fill: impl FnOnce()) -> Executable {
        self.begin(r, list);
        fill();
        self.instantiate(r, self.end(r, list))
    }

    #[track_caller]
    fn append(self, r: &Rig, list: List, graph: Executable, signal: Event) {
        match self {
            Ext => unsafe {
                r.ze.ze_command_list_append_graph_ext(list, graph, null(), signal, 0, null_mut())
            },
            Exp => unsafe {
                r.ze.ze_command_list_append_graph_exp(list, graph, null(), signal, 0, null_mut())
            },
        }
        .unwrap();
    }

    /// Appends the graph and waits.
    #[track_caller]
    pub(crate) fn run(self, r: &Rig, list: List, graph: Executable, signal: Event) {
        self.append(r, list, graph, signal);
        r.sync(list);
    }
}

/// The spec's query of a capture is missing in the driver, in the loader, and in neither.
fn with_each_api(body: impl Fn(&Rig, Api)) {
    for (loader, persona, api) in [
        ("1.33.1", "25.40+clock=virtual", Exp),
        ("1.21.2", LIKE_INTEL, Exp),
        ("1.33.1", LIKE_INTEL, Exp),
        ("1.33.1", LIKE_INTEL, Ext),
    ] {
        under(
            loader,
            &[persona],
            |run| run,
            |r| {
                let _timing = r.attach(Timing::builder());
                body(&r, api);
            },
        );
    }
}

/// Captures four kernels, of which the second and the third are on the fork.
fn forked(r: &Rig, api: Api, [list, fork]: [List; 2], [forked, joined]: [Event; 2]) -> Executable {
    api.capture(r, list, || {
        r.work(list, forked);
        r.work_after(fork, forked, NONE);
        r.barrier(fork, NONE);
        r.work(fork, joined);
        r.work_after(list, joined, NONE);
    })
}

#[test]
fn each_command_is_timed_at_each_append_and_not_in_its_capture() {
    with_each_api(|r, api| {
        let (list, done) = (r.immediate(), r.event(STAMPED));
        let graph = api.capture(r, list, || {
            r.work(list, NONE);
            r.copy(list, 512, r.event(PLAIN));
            r.work(list, r.event(STAMPED));
        });
        r.run_unseen();
        r.all_timed(0);
        let other = r.immediate();
        for (round, (list, signal)) in [(list, NONE), (list, done), (other, NONE)]
            .into_iter()
            .enumerate()
        {
            let before = level_zero_timing::now();
            api.run(r, list, graph, signal);
            r.all_timed(3 * (round + 1));
            for record in &r.records()[3 * round..] {
                assert_eq!(record.queue, list.0.addr());
                assert!(record.append.end_ns < before && before < record.submit_ns);
            }
        }
        assert!(r.is_signalled(done));
        assert_eq!(r.calls("zeCommandListAppendBarrier"), 0);
    });
}

#[test]
fn commands_of_a_fork_are_timed_and_its_list_is_timed_afterwards() {
    for create in [Rig::immediate, Rig::in_order] {
        with_each_api(|r, api| {
            let (lists, events) = ([create(r), create(r)], [r.event(PLAIN), r.event(PLAIN)]);
            let graph = forked(r, api, lists, events);
            r.run_unseen();
            r.all_timed(0);
            assert!(!r.is_signalled(events[0]));
            for round in 1..=2 {
                api.run(r, lists[0], graph, NONE);
                r.all_timed(4 * round);
                assert!(events.iter().all(|&it| r.is_signalled(it)));
                events.iter().for_each(|&it| r.reset(it));
            }
            r.work(lists[1], NONE);
            r.sync(lists[1]);
            r.all_timed(9);
        });
    }
}

#[test]
fn fork_by_counter_based_events_is_timed_but_for_the_commands_whose_event_has_timestamps() {
    let (external, timestamps) = (CounterFlags::GRAPH_EXTERNAL, CounterFlags::DEVICE_TIMESTAMP);
    for (flags, untimed) in [
        (CounterFlags::empty(), 0),
        (external, 0),
        (timestamps, 6),
        (external | timestamps, 6),
    ] {
        timed(LIKE_INTEL, |r| {
            let lists = [r.in_order(), r.in_order()];
            let graph = forked(r, Ext, lists, [(); 2].map(|()| r.counter_based(flags)));
            Ext.run(r, lists[0], graph, NONE);
            (0..2).for_each(|_| Ext.append(r, lists[0], graph, NONE));
            r.sync(lists[0]);
            r.check(12 - untimed, &vec![Untimed::EventObserved; untimed]);
        });
    }
}

/// Such an event means nothing outside its graph, so a driver need not signal it.
#[test]
fn counter_based_event_that_stays_in_its_graph_gives_no_stale_time() {
    timed(LIKE_INTEL, |r| {
        let (list, event) = (
            r.in_order(),
            r.counter_based(CounterFlags::DEVICE_TIMESTAMP),
        );
        r.work(list, event);
        r.sync(list);
        let graph = Ext.capture(r, list, || r.work(list, event));
        (0..2).for_each(|_| Ext.run(r, list, graph, NONE));
        r.check(1, &[Untimed::EventObserved; 2]);
    });
}

#[test]
fn in_order_list_times_a_replay_that_comes_before_the_last_has_ended() {
    with_each_api(|r, api| {
        let (list, events) = (r.in_order(), [NONE, r.event(PLAIN), r.event(STAMPED)]);
        let graph = api.capture(r, list, || events.iter().for_each(|&it| r.work(list, it)));
        let gate = r.gate(list);
        (0..5).for_each(|_| api.append(r, list, graph, NONE));
        r.run_unseen();
        assert!(r.records().is_empty());
        r.signal(gate);
        r.sync(list);
        r.all_timed(15);
    });
}

#[test]
fn out_of_order_list_times_only_the_last_of_several_replays() {
    for api in [Ext, Exp] {
        unchanged(LIKE_INTEL, |r| {
            let list = r.immediate();
            let graph = api.capture(r, list, || (0..2).for_each(|_| r.work(list, NONE)));
            (0..3).for_each(|_| api.append(r, list, graph, NONE));
            r.sync(list);
            r.check(2, &[Untimed::ExecutedAgain; 4]);
            api.run(r, list, graph, NONE);
            r.check(4, &[Untimed::ExecutedAgain; 4]);
        });
    }
}

#[test]
fn executables_of_one_graph_are_timed_unless_they_run_at_once() {
    with_each_api(|r, api| {
        let lists = [r.in_order(), r.in_order()];
        api.begin(r, lists[0]);
        (0..2).for_each(|_| r.work(lists[0], NONE));
        let graph = api.end(r, lists[0]);
        let executables = [(); 2].map(|()| api.instantiate(r, graph));
        (0..2).for_each(|it| api.run(r, lists[it], executables[it], NONE));
        (0..2).for_each(|it| api.append(r, lists[0], executables[it], NONE));
        r.sync(lists[0]);
        r.all_timed(8);

        (0..2).for_each(|it| api.append(r, lists[it], executables[it], NONE));
        lists.iter().for_each(|&it| r.sync(it));
        r.check(8, &[Untimed::Overlapped; 4]);
    });
}

#[test]
fn executable_outlives_its_graph_and_the_last_one_returns_the_events() {
    timed(LIKE_INTEL, |r| unsafe {
        let list = r.in_order();
        for round in 1..=3 {
            Ext.begin(r, list);
            r.work(list, NONE);
            let graph = Ext.end(r, list);
            let executable = Ext.instantiate(r, graph);
            r.ze.ze_graph_destroy_ext(graph).unwrap();
            Ext.run(r, list, executable, NONE);
            r.ze.ze_executable_graph_destroy_ext(executable).unwrap();
            r.all_timed(round);
        }
        assert_eq!(r.calls("zeEventCreate"), 1);
    });
}

#[test]
fn graph_whose_capture_began_before_the_timing_is_one_untimed_record() {
    for (persona, api) in [(VIRTUAL, Ext), ("25.40+clock=virtual", Exp)] {
        bare(persona, |r| {
            let list = r.immediate();
            api.begin(&r, list);
            let _timing = r.attach(Timing::builder());
            r.work(list, NONE);
            let graph = api.instantiate(&r, api.end(&r, list));
            api.run(&r, list, graph, NONE);
            r.check(0, &[Untimed::Immutable]);
            assert_eq!(
                (r.records()[0].kind, r.calls("zeEventCreate")),
                (Kind::Graph, 0)
            );
        });
    }
}

#[test]
fn captured_regular_list_counts_only_the_commands_that_it_keeps() {
    timed("25.31+clock=virtual", |r| {
        let mut graph = Default::default();
        r.run(r.regular(|list| {
            graph = Exp.capture(r, list, || r.work(list, NONE));
            r.work(list, NONE);
        }));
        r.all_timed(1);
        Exp.run(r, r.immediate(), graph, NONE);
        r.all_timed(2);
        assert_eq!(r.names(), ["k2", "k1"]);
    });
}

#[test]
fn event_shared_with_a_graph_has_the_latest_timestamps() {
    with_and_without(|r| {
        let (list, event) = (r.immediate(), r.event(STAMPED));
        let graph = Ext.capture(r, list, || r.launch(list, lasting(r, 192), event));
        take_turns(r, event, || Ext.run(r, list, graph, NONE));
    });
}

#[test]
fn capture_alone_leaves_an_events_timestamps() {
    with_and_without(|r| {
        let (list, event) = (r.immediate(), r.event(STAMPED));
        r.launch(list, lasting(r, 384), event);
        r.sync(list);
        Ext.capture(r, list, || r.launch(list, lasting(r, 192), event));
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
        let graph = Ext.capture(r, list, || {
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
        Ext.run(r, list, graph, NONE);
        assert_eq!(ticks(*place.cast()), 192);
    });
}

#[test]
fn regular_list_is_timed_during_a_capture() {
    timed(VIRTUAL, |r| {
        let list = r.immediate();
        Ext.capture(r, list, || {
            r.work(list, NONE);
            r.run(r.regular(|it| r.work(it, NONE)));
        });
        r.all_timed(1);
    });
}

#[test]
fn other_immediate_list_is_timed_during_a_capture() {
    timed(VIRTUAL, |r| {
        let (list, other, event) = (r.immediate(), r.immediate(), r.event(PLAIN));
        Ext.capture(r, list, || {
            r.work(list, NONE);
            r.work(other, event);
            r.work_after(other, event, NONE);
            r.sync(other);
        });
        r.all_timed(2);
    });
}

#[test]
fn timing_goes_on_after_a_capture_that_ends_badly() {
    timed(VIRTUAL, |r| unsafe {
        let (list, fork, event) = (r.immediate(), r.immediate(), r.event(PLAIN));
        Ext.begin(r, list);
        r.work(list, event);
        r.work_after(fork, event, NONE);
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
        Ext.begin(r, list);
        r.ze.ze_command_list_destroy(list).unwrap();
        r.work(other, NONE);
        r.sync(other);
        r.all_timed(1);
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
        let graph = Ext.instantiate(&r, Ext.end(&r, list));
        r.work(list, NONE);
        r.sync(list);
        r.all_timed(2);

        // The driver refuses a graph with a destroyed event in it.
        drop(timing);
        Ext.run(&r, list, graph, NONE);
        assert_eq!(r.ran(), ["k1", "k4", "k2", "k3"]);
    });
}

/// A query of ours behind the signal that joins a fork would be work that nothing waits for.
#[test]
fn fork_may_reset_an_event_after_the_signal_that_joins_it() {
    timed(LIKE_INTEL, |r| {
        let ([list, fork], [forked, joined]) = (
            [r.in_order(), r.in_order()],
            [r.event(STAMPED), r.event(PLAIN)],
        );
        let graph = Ext.capture(r, list, || {
            r.work(list, forked);
            r.work_after(fork, forked, joined);
            r.append_reset(fork, forked);
            r.work_after(list, joined, NONE);
        });
        Ext.run(r, list, graph, NONE);
        assert!(!r.is_signalled(forked));
        r.check(2, &[Untimed::EventObserved]);
    });
}

#[test]
fn graph_of_an_in_order_list_times_each_command_of_a_shared_or_reset_event() {
    for flags in [PLAIN, STAMPED] {
        timed(LIKE_INTEL, |r| {
            let (list, event) = (r.in_order(), r.event(flags));
            let graph = Ext.capture(r, list, || {
                (0..2).for_each(|_| r.work(list, event));
                r.append_reset(list, event);
                r.work(list, event);
            });
            Ext.run(r, list, graph, NONE);
            (0..2).for_each(|_| Ext.append(r, list, graph, NONE));
            r.sync(list);
            r.all_timed(9);
        });
    }
}
