//! The end of an object, of the timing, and of the process.

use std::time::Duration;

use level_zero::{Tracer, ze};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::layer::LayerFolder;
use level_zero_tests::{Outcome, Run, need, stack};
use level_zero_timing::{Record, Timing, Untimed};

use crate::rig::*;

#[test]
fn report_of_a_layer_at_exit_has_the_work_that_nobody_waited_for() {
    for version in ["1.8.12", "1.33.1"] {
        let (loader, mut folder) = (need!(stack::loader(version)), None);
        let setup = |run: Run| {
            let profiler = build::debug(Artefact::Example("profiler"));
            run.layer(folder.insert(LayerFolder::new(&profiler, &loader)))
        };
        let outcome = under(version, &["23.05"], setup, |r| {
            // The panic of one handler must not cost the others, or the exit status.
            level_zero::at_exit(|| panic!("on purpose"));
            let slow = r.named("slow", Duration::from_millis(50));
            r.launch(r.immediate(), slow, NONE);
        });
        let Some(outcome) = outcome else { continue };
        let words: Vec<_> = outcome.stderr.split_whitespace().collect();
        let text = words.join(" ");
        for part in ["on purpose", "device 1 50.0ms slow", "LaunchKernel"] {
            assert!(text.contains(part), "{outcome}");
        }
    }
}

#[test]
fn exit_waits_for_work_in_flight_and_gives_up_on_what_never_ends() {
    for loader in ["1.8.12", "1.21.2", "1.33.1"] {
        let outcome = under(
            loader,
            &["23.05"],
            |run| run.timeout(Duration::from_secs(20)),
            |r| {
                let print = |it: &Record| {
                    eprintln!(
                        "{} {:?}",
                        it.name,
                        it.span.map(|it| (it.end_ns - it.start_ns + TICK) / 1000)
                    )
                };
                Timing::builder().attach(&r.lz, print).unwrap().keep();
                let list = r.immediate();
                r.launch(list, r.named("slow", Duration::from_millis(50)), NONE);
                r.gate(list);
                r.work(list, NONE);
            },
        );
        if let Some(outcome) = outcome {
            assert_eq!(outcome.stderr, "slow Ok(50000)\nk1 Err(Unfinished)\n");
        }
    }
}

/// Leaves a kernel in flight. The timing's query of it runs `query`.
fn with_query_at_exit(query: fn() -> !, end: impl FnOnce(Rig)) -> Option<Outcome> {
    let persona = "newest+clock=manual+without=zeEventQueryKernelTimestamp";
    let setup = |run: Run| run.timeout(Duration::from_secs(60));
    under("1.33.1", &[persona], setup, |r| unsafe {
        r.ze.emulate::<ze::EventQueryKernelTimestamp>(&[], move |_, _| query());
        r.attach(Timing::builder()).keep();
        r.work(r.immediate(), NONE);
        end(r);
    })
}

/// As when a signal handler has interrupted the holder of the driver's lock.
#[test]
fn exit_goes_on_without_a_driver_that_never_answers() {
    let hang = || {
        eprintln!("asked");
        loop {
            std::thread::park();
        }
    };
    if let Some(outcome) = with_query_at_exit(hang, drop) {
        assert_eq!(outcome.stderr, "asked\n");
    }
}

#[test]
fn exit_in_the_middle_of_a_call_leaves_the_driver_alone() {
    with_query_at_exit(std::process::abort, |r| {
        let exit = |_: &ze::DriverGetApiVersion| level_zero_tests::pass();
        Tracer::builder().before(exit).attach(&r.lz).unwrap().keep();
        r.ze.api_version().unwrap();
        unreachable!("the hook has ended the process");
    });
}

#[test]
fn kernel_module_and_list_may_go_before_their_work_is_read() {
    bare(VIRTUAL, |r| unsafe {
        let timing = r.attach(Timing::builder());
        let (queue, immediate, kernel) = (r.queue(0), r.immediate(), r.kernel());
        r.ze.ze_kernel_set_group_size(kernel, 8, 4, 2).unwrap();
        let list = r.regular(|list| r.launch(list, kernel, NONE));
        r.launch(immediate, kernel, NONE);
        r.ze.ze_kernel_set_group_size(kernel, 1, 1, 1).unwrap();
        r.ze.ze_kernel_destroy(kernel).unwrap();
        r.ze.ze_module_destroy(r.module).unwrap();
        r.execute(queue, &[list, list]);
        r.ze.ze_command_list_destroy(immediate).unwrap();
        r.ze.ze_command_list_destroy(list).unwrap();
        r.drain(queue);
        r.all_timed(3);
        assert!(r.records().iter().all(|it| it.group_size == [8, 4, 2]));
        drop(timing);
        assert_eq!(r.live("ze_command_list_handle_t"), 0);
        assert_eq!(r.live("allocation"), 0);
    });
}

#[test]
fn context_that_goes_early_takes_all_of_ours_with_it() {
    timed(VIRTUAL, |r| unsafe {
        let (queue, mut gate) = (r.queue(0), NONE);
        let list = r.regular(|list| {
            r.work(list, NONE);
            gate = r.gate(list);
            r.work(list, NONE);
        });
        r.execute(queue, &[list]);
        r.run_unseen();
        assert!(!r.is_signalled(gate));
        r.work(r.immediate(), NONE);
        r.run_unseen();
        r.execute(queue, &[list]);
        r.ze.ze_context_destroy(r.context).unwrap();
        r.check(2, &[Untimed::Unfinished; 3]);
        let kinds = [
            "ze_event_handle_t",
            "ze_event_pool_handle_t",
            "ze_command_list_handle_t",
            "allocation",
        ];
        assert_eq!(kinds.map(|it| r.live(it)), [1, 1, 2, 0]);
    });
}

#[test]
fn dropping_the_timing_drains_and_leaves_no_object_of_ours() {
    bare(VIRTUAL, |r| {
        let timing = r.attach(Timing::builder());
        let (queue, immediate, event, kernel) =
            (r.queue(0), r.in_order(), r.event(STAMPED), r.kernel());
        let before = r.gpu.live_objects();
        let list = r.regular(|list| r.launch(list, kernel, NONE));
        r.execute(queue, &[list, list]);
        r.drain(queue);
        unsafe { r.ze.ze_command_list_destroy(list) }.unwrap();
        r.launch(immediate, kernel, event);
        drop(timing);
        r.all_timed(3);
        assert_eq!(r.gpu.live_objects(), before);
    });
}

#[test]
fn program_runs_on_after_the_timing_is_dropped() {
    bare(VIRTUAL, |r| {
        let timing = r.attach(Timing::builder());
        let (queue, immediate, [first, second]) =
            (r.queue(0), r.in_order(), [r.event(PLAIN), r.event(PLAIN)]);
        let list = r.in_order_regular(|list| r.work(list, first));
        r.execute(queue, &[list, list]);
        let gate = r.gate(immediate);
        r.work(immediate, second);
        drop(timing);
        r.check(2, &[Untimed::Unfinished]);
        // Besides the program's three, those of the list and of the command that is held up.
        assert_eq!((r.live("ze_event_handle_t"), r.live("allocation")), (5, 0));

        r.reset(first);
        r.execute(queue, &[list]);
        r.signal(gate);
        [first, second].into_iter().for_each(|it| r.wait(it));
        assert_eq!((r.gpu.executions().len(), r.records().len()), (4, 3));
    });
}

#[test]
fn thread_that_finishes_at_exit_takes_none_of_the_programs_signals() {
    let outcome = bare(VIRTUAL, |r| {
        let print = |_: &Record| {
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            let mask = status.lines().find_map(|it| it.strip_prefix("SigBlk:"));
            let mask = u64::from_str_radix(mask.unwrap().trim(), 16).unwrap();
            let signals = [libc::SIGINT, libc::SIGTERM, libc::SIGALRM, libc::SIGSEGV];
            eprintln!("{:?}", signals.map(|it| mask >> (it - 1) & 1));
        };
        Timing::builder().attach(&r.lz, print).unwrap().keep();
        r.work(r.immediate(), NONE);
    });
    if let Some(outcome) = outcome {
        assert_eq!(outcome.stderr, "[1, 1, 1, 0]\n");
    }
}
