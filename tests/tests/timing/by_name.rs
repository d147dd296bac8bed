//! The graphs, the copy and the fill that Intel's driver gives only by name.

use std::ptr::{null, null_mut};

use level_zero::{query, ze};
use level_zero_timing::{Kind, Timing, Untimed::Immutable};

use crate::immutable::{assert_untouched, ran, work_after};
use crate::rig::*;

fn capture(r: &Rig, list: List, fill: impl FnOnce()) -> ze::ExecutableGraphHandle {
    unsafe {
        r.ze.ze_command_list_begin_graph_capture_exp(list, null())
            .unwrap();
        fill();
        end(r, list)
    }
}

fn end(r: &Rig, list: List) -> ze::ExecutableGraphHandle {
    unsafe {
        let graph = query(|out| {
            r.ze.ze_command_list_end_graph_capture_exp(list, out, null())
        })
        .unwrap();
        query(|out| {
            r.ze.ze_command_list_instantiate_graph_exp(graph, out, null())
        })
        .unwrap()
    }
}

/// Appends the graph and waits.
fn run_graph(r: &Rig, list: List, graph: ze::ExecutableGraphHandle, signal: Event) {
    unsafe {
        r.ze.ze_command_list_append_graph_exp(list, graph, null(), signal, 0, null_mut())
    }
    .unwrap();
    r.sync(list);
}

#[test]
fn graph_counts_once_at_each_append_and_not_in_its_capture() {
    // The spec's query is missing in the driver, in the loader, and in neither.
    for (loader, persona) in [
        ("1.33.1", "25.40+clock=virtual"),
        ("1.21.2", VIRTUAL),
        ("1.33.1", VIRTUAL),
    ] {
        under(
            loader,
            &[persona],
            |run| run,
            |r| {
                let _timing = r.attach(Timing::builder());
                let (list, fork) = (r.immediate(), r.immediate());
                let [forked, joined, done] = [(); 3].map(|()| r.event(PLAIN));
                let graph = capture(&r, list, || {
                    r.work(list, forked);
                    work_after(&r, fork, forked, NONE);
                    r.work(fork, joined);
                    work_after(&r, list, joined, NONE);
                });
                r.run_unseen();
                r.all_timed(0);
                for (count, signal) in [(1, NONE), (2, done)] {
                    run_graph(&r, list, graph, signal);
                    r.check(0, &vec![Immutable; count]);
                    assert_eq!(ran(&r), vec![["k1", "k2", "k3", "k4"]; count].concat());
                }
                assert!(r.records().iter().all(|it| it.kind == Kind::Graph));
                assert!([forked, joined, done].iter().all(|&it| r.is_signalled(it)));
                assert_untouched(&r, 3);

                r.work(fork, NONE);
                r.sync(fork);
                r.check(1, &[Immutable; 2]);
            },
        );
    }
}

#[test]
fn capture_from_before_the_timing_gets_nothing_of_ours() {
    bare("25.40+clock=virtual", |r| unsafe {
        let list = r.immediate();
        let graph = query(|out| r.ze.ze_graph_create_exp(r.context, out, null())).unwrap();
        r.ze.ze_command_list_begin_capture_into_graph_exp(list, graph, null())
            .unwrap();
        let _timing = r.attach(Timing::builder());
        r.work(list, NONE);
        let graph = end(&r, list);
        assert_untouched(&r, 0);
        run_graph(&r, list, graph, NONE);
        r.check(0, &[Immutable]);
    });
}

#[test]
fn captured_regular_list_gets_nothing_of_ours_and_counts_only_what_it_keeps() {
    timed("25.31+clock=virtual", |r| {
        let (queue, mut graph) = (r.queue(0), Default::default());
        let list = r.regular(|list| {
            graph = capture(r, list, || r.work(list, NONE));
            assert_untouched(r, 0);
            r.work(list, NONE);
        });
        r.execute(queue, &[list]);
        r.drain(queue);
        r.all_timed(1);
        run_graph(r, r.immediate(), graph, NONE);
        r.check(1, &[Immutable]);
        assert_eq!(ran(r), ["k2", "k1"]);
    });
}

#[test]
fn copy_and_fill_are_timed_and_signal_their_events() {
    timed("25.48+clock=virtual", |r| unsafe {
        let (list, mut filled, copied) = (r.immediate(), r.event(PLAIN), r.event(PLAIN));
        let (host, pattern, mut bytes) = (r.host_memory(64), c"x".as_ptr().cast(), [0u8; 32]);
        r.ze.zex_command_list_append_memory_fill_with_parameters(
            list,
            host,
            pattern,
            1,
            64,
            null(),
            filled,
            0,
            null_mut(),
        )
        .unwrap();
        r.ze.zex_command_list_append_memory_copy_with_parameters(
            list,
            bytes.as_mut_ptr().cast(),
            host,
            32,
            null(),
            1,
            &mut filled,
            copied,
        )
        .unwrap();
        r.wait(copied);
        r.all_timed(2);
        assert_eq!(bytes, [b'x'; 32]);
        let names = ["FillWithParameters(H)", "CopyWithParameters(H2M)"];
        assert_eq!(
            r.names(),
            names.map(|it| format!("zexCommandListAppendMemory{it}"))
        );
    });
}
