//! The timing beside what else a process has: other tracers, unseen calls, signals and forks.

use std::ptr::{null, null_mut};
use std::sync::mpsc::channel;

use level_zero::{ApiId, Tracer, query, untraced, ze};
use level_zero_timing::{Record, Timing, Untimed};

use crate::lists::copies;
use crate::own_stamps::{append_query, assert_of, read};
use crate::refusals::counter_based;
use crate::rig::*;

#[test]
fn tracers_see_the_programs_arguments_whenever_they_were_attached() {
    bare(VIRTUAL, |r| {
        let (sender, seen) = channel();
        let watch = || {
            let sender = sender.clone();
            let event = |p: &ze::CommandListAppendLaunchKernel| p.h_signal_event.get().0.addr();
            let after = move |p: &_, _, before| sender.send([before, event(p)]).unwrap();
            Tracer::builder()
                .around(event, after)
                .attach(&r.lz)
                .unwrap()
        };
        let _all = (watch(), r.attach(Timing::builder()), watch());
        let (list, event) = (r.immediate(), r.event(PLAIN));
        r.work(list, event);
        r.wait(event);
        r.all_timed(1);
        assert_eq!(Vec::from_iter(seen.try_iter()), [[event.0.addr(); 2]; 2]);
    });
}

#[test]
fn second_timing_counts_the_same_and_leaves_the_programs_arguments() {
    timed(VIRTUAL, |r| {
        let (sender, records) = channel();
        let sink = move |it: &Record| sender.send(it.span.err()).unwrap();
        let _second = Timing::builder().attach(&r.lz, sink).unwrap();
        let (sender, seen) = channel();
        let (counts, queried) = (sender.clone(), sender.clone());
        let _last = Tracer::builder()
            .innermost()
            .after(move |p: &ze::CommandListAppendLaunchKernel, _| {
                sender.send(p.h_signal_event.get().0.addr()).unwrap();
            })
            .after(move |p: &ze::CommandQueueExecuteCommandLists, _| {
                counts.send(p.num_command_lists.get() as usize).unwrap();
            })
            .after(move |p: &ze::CommandListAppendQueryKernelTimestamps, _| {
                let is_own = p.ph_events.get() == p.ph_wait_events.get();
                queried.send(is_own.into()).unwrap();
            })
            .attach(&r.lz)
            .unwrap();

        let (queue, immediate, event) = (r.queue(0), r.immediate(), r.event(STAMPED));
        let list = r.regular(|list| r.work(list, event));
        r.execute(queue, &[list, list]);
        r.drain(queue);
        let result = append_query(r, immediate, event);
        r.sync(immediate);
        assert_of(r, result(), "k1");
        r.check(2, &[]);
        assert_eq!(Vec::from_iter(seen.try_iter()), [event.0.addr(), 2, 1]);
        assert_eq!(
            Vec::from_iter(records.try_iter()),
            [Some(Untimed::UnknownObject); 2]
        );
    });
}

#[test]
fn list_that_first_ran_unseen_gives_no_stale_time() {
    timed(VIRTUAL, |r| {
        let (queue, mut gate) = (r.queue(0), NONE);
        let list = r.regular(|list| r.work(list, NONE));
        untraced(|| r.execute(queue, &[list]));
        r.drain(queue);
        r.execute(queue, &[r.regular(|list| gate = r.gate(list)), list]);
        r.sync(r.immediate());
        assert_eq!(r.names(), [""; 0]);
        r.signal(gate);
        r.drain(queue);
        r.check(1, &[]);
    });
}

#[test]
fn event_that_the_host_signals_has_no_earlier_kernels_stamps() {
    timed(VIRTUAL, |r| {
        let (list, event) = (r.immediate(), r.event(STAMPED));
        r.work(list, event);
        r.run_unseen();
        r.reset(event);
        r.signal(event);
        let own = untraced(|| read(r, event)).global;
        let result = append_query(r, list, event);
        r.sync(list);
        for stamps in [read(r, event).global, result().global] {
            assert_eq!(
                (stamps.kernel_start, stamps.kernel_end),
                (own.kernel_start, own.kernel_end)
            );
        }
        r.reset(event);
        r.work(list, event);
        r.sync(list);
        assert_of(r, read(r, event), "k2");
    });
}

#[test]
fn query_reads_the_graph_that_has_signalled_a_counter_based_event_since() {
    timed(VIRTUAL, |r| unsafe {
        let (list, event) = (r.in_order(), counter_based(r));
        r.work(list, event);
        r.ze.ze_command_list_begin_graph_capture_ext(list, null())
            .unwrap();
        r.work(list, event);
        let graph = query(|out| {
            r.ze.ze_command_list_end_graph_capture_ext(list, null(), out)
        });
        let graph = query(|out| r.ze.ze_graph_instantiate_ext(graph.unwrap(), null(), out));
        r.ze.ze_command_list_append_graph_ext(list, graph.unwrap(), null(), NONE, 0, null_mut())
            .unwrap();
        let result = append_query(r, list, event);
        r.sync(list);
        assert_of(r, result(), "k2");
    });
}

#[test]
fn execution_that_waits_for_us_runs_although_our_signal_is_refused_at_first() {
    timed(VIRTUAL, |r| {
        let (queue, list) = (r.queue(1), copies(r, |_| {}));
        let no_memory = ze::Result::ERROR_OUT_OF_HOST_MEMORY;
        r.gpu.fail(ApiId::zeEventHostSignal, no_memory, 1).unwrap();
        r.execute(queue, &[list, list]);
        r.drain(queue);
        r.all_timed(2);
    });
}

#[test]
fn our_thread_takes_none_of_the_programs_signals() {
    timed(VIRTUAL, |r| {
        let mask = |status: &str| {
            let line = status.lines().find_map(|it| it.strip_prefix("SigBlk:"));
            u64::from_str_radix(line.unwrap().trim(), 16).unwrap()
        };
        let own = || mask(&std::fs::read_to_string("/proc/thread-self/status").unwrap());
        let (queue, before, mut gate) = (r.queue(1), own(), NONE);
        let list = copies(r, |list| gate = r.gate(list));
        r.execute(queue, &[list, list]);
        assert_eq!(own(), before);
        // The thread names itself once it runs.
        let ours = (0..10_000).find_map(|_| {
            std::thread::sleep(std::time::Duration::from_millis(1));
            let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
            tasks
                .flat_map(|it| std::fs::read_to_string(it.path().join("status")))
                .find(|it| it.contains("ze-timing"))
        });
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGALRM, libc::SIGCHLD] {
            assert_eq!(
                mask(ours.as_ref().unwrap()) >> (signal - 1) & 1,
                1,
                "{signal}"
            );
        }
        r.signal(gate);
        r.drain(queue);
    });
}

#[test]
fn child_of_a_fork_destroys_nothing_of_its_parents() {
    bare("newest+clock=manual", |r| unsafe {
        let timing = r.attach(Timing::builder());
        let list = r.immediate();
        r.work(list, NONE);
        r.run_unseen();
        r.sync(list);
        // No thread of the driver's may hold a lock at the fork.
        std::thread::sleep(std::time::Duration::from_millis(50));
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            drop(timing);
            libc::_exit(r.calls("zeEventDestroy") as i32);
        }
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0);
        drop(timing);
        assert_eq!(r.calls("zeEventDestroy"), 1);
    });
}
