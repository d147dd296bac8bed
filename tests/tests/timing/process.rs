//! The timing beside what else a process has: other tracers, unseen calls and forks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;

use level_zero::{Tracer, untraced, ze};
use level_zero_timing::{Record, Timing, Untimed};

use crate::rig::*;
use crate::timestamp_queries::{append_query, assert_of};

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
        let (list, event) = (r.in_order(), r.event(PLAIN));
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
        assert_eq!(Vec::from_iter(records.try_iter()), [None::<Untimed>; 2]);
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

#[test]
fn child_of_a_fork_times_its_own_commands_and_leaves_the_parents_to_the_parent() {
    timed(VIRTUAL, |r| unsafe {
        let list = r.in_order();
        r.work(list, NONE);
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                for list in [list, r.immediate()] {
                    r.work(list, NONE);
                    r.sync(list);
                }
                assert_eq!(r.names(), ["k2", "k3"]);
                assert!(
                    r.records()
                        .iter()
                        .all(|it| it.span.is_ok() && it.thread == std::process::id())
                );
            }));
            libc::_exit(outcome.is_err().into());
        }
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0);
        r.sync(list);
        r.all_timed(1);
    });
}

#[test]
fn timing_starts_no_thread_while_the_program_runs() {
    timed("newest+clock=manual", |r| {
        let (list, queues) = (
            r.regular(|list| r.work(list, NONE)),
            [r.queue(0), r.queue(0)],
        );
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        untraced(|| r.execute(queues[0], &[list]));
        r.run_unseen();
        let before = threads();
        queues.iter().for_each(|&it| r.execute(it, &[list, list]));
        assert_eq!(threads(), before);
        r.run_unseen();
    });
}
