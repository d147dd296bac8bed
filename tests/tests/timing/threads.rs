//! One thread that is held up in the sink or in the driver holds up no other.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use level_zero::{Function, ze};
use level_zero_timing::{Record, Sink, Timing};

use crate::rig::*;

/// Once it is armed, it holds the first thread that passes.
struct Pause {
    is_armed: AtomicBool,
    barrier: Barrier,
}

impl Pause {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            is_armed: AtomicBool::new(false),
            barrier: Barrier::new(2),
        })
    }

    fn pass(&self) {
        if self.is_armed.swap(false, SeqCst) {
            self.barrier.wait();
            self.barrier.wait();
        }
    }

    /// Runs `other` from start to end while `slow` is held in [`pass`](Self::pass).
    fn during(&self, slow: impl FnOnce() + Send, other: impl FnOnce()) {
        let (finished, watched) = channel::<()>();
        // The timeout only turns a deadlock into a failure.
        std::thread::spawn(move || {
            if watched.recv_timeout(Duration::from_secs(30)) == Err(RecvTimeoutError::Timeout) {
                eprintln!("the slow thread never paused, or has held up the other thread");
                std::process::abort();
            }
        });
        self.is_armed.store(true, SeqCst);
        std::thread::scope(|scope| {
            scope.spawn(slow);
            self.barrier.wait();
            other();
            self.barrier.wait();
        });
        drop(finished);
    }
}

/// Makes objects, appends enough for the appends to poll, executes a list twice, and waits.
fn busy_program(r: &Rig) {
    let (list, queue, kernel) = (r.in_order(), r.queue(0), r.kernel());
    for signal in [NONE, r.event(PLAIN)] {
        for _ in 0..40 {
            r.launch(list, kernel, signal);
            r.gpu.advance(Duration::from_micros(100));
        }
    }
    r.execute(queue, &[r.regular(|list| r.launch(list, kernel, NONE))]);
    r.sync(list);
    r.drain(queue);
}

const BUSY_COMMANDS: usize = 81;

#[test]
fn slow_sink_delays_no_append_and_no_wait_and_then_gets_every_record() {
    struct Slow(Arc<Pause>, Arc<Recorder>);
    impl Sink for Slow {
        fn record(&self, record: &Record) {
            self.0.pass();
            self.1.record(record);
        }

        fn submitted(&self, commands: u64) {
            self.1.submitted(commands);
        }
    }

    bare(VIRTUAL, |r| {
        let pause = Pause::new();
        let sink = Slow(Arc::clone(&pause), Arc::clone(&r.recorder));
        let timing = Timing::builder().attach(&r.lz, sink).unwrap();
        let list = r.immediate();
        r.work(list, NONE);
        pause.during(
            || r.sync(list),
            || {
                busy_program(&r);
                busy_program(&r.in_new_context());
                // The sink gets one record at a time.
                assert!(r.records().is_empty());
            },
        );
        assert!(timing.flush(Duration::ZERO));
        r.all_timed(1 + 2 * BUSY_COMMANDS);
    });
}

/// Holds `slow` in the timing's own call of `F`, and runs a program in another context meanwhile.
fn slow_call<F: Function>(
    answer: impl Fn(&Rig, &F) -> Result<F::Output, level_zero::CallError> + Send + Sync + 'static,
    slow: impl FnOnce(&Rig) + Send,
) {
    bare(&format!("{VIRTUAL}+without={}", F::ID), |r| {
        let (pause, other) = (Pause::new(), Arc::new(r.in_new_context()));
        let (paused, rig) = (Arc::clone(&pause), Arc::clone(&other));
        let emulation = move |_, params: &F| {
            paused.pass();
            answer(&rig, params)
        };
        unsafe { r.ze.emulate::<F>(&[], emulation) };
        let _timing = r.attach(Timing::builder());
        pause.during(
            || slow(&r),
            || {
                busy_program(&other);
                let is_timed = |it: &&Record| it.context == other.context && it.span.is_ok();
                assert_eq!(r.records().iter().filter(is_timed).count(), BUSY_COMMANDS);
            },
        );
    });
}

fn share_an_event(r: &Rig) {
    let (list, event) = (r.in_order(), r.event(STAMPED));
    (0..2).for_each(|_| r.work(list, event));
    r.sync(list);
}

const NO_MEMORY: ze::Result = ze::Result::ERROR_OUT_OF_HOST_MEMORY;

#[test]
fn slow_query_of_timestamps_delays_no_other_context() {
    let answer = |r: &Rig, p: &ze::EventQueryKernelTimestamp| {
        let (event, result) = (p.h_event.get(), p.dstptr.get());
        unsafe {
            r.ze.ze_event_query_timestamps_exp(event, r.device, &mut 1, result)
        }?;
        Ok(ze::Result::SUCCESS)
    };
    slow_call(answer, share_an_event);
    slow_call(answer, |r| {
        let (list, event) = (r.immediate(), r.event(PLAIN));
        r.work(list, event);
        r.run_unseen();
        r.reset(event);
    });
}

#[test]
fn slow_allocation_or_append_of_ours_delays_no_other_context() {
    slow_call(|_, _: &ze::MemAllocHost| Ok(NO_MEMORY), share_an_event);
    slow_call(
        |_, _: &ze::CommandListAppendQueryKernelTimestamps| Ok(NO_MEMORY),
        share_an_event,
    );
}

#[test]
fn slow_reading_of_the_clock_delays_no_other_context() {
    slow_call(
        |_, _: &ze::DeviceGetGlobalTimestamps| Ok(NO_MEMORY),
        share_an_event,
    );
}

#[test]
fn slow_launch_of_the_programs_delays_no_other_context() {
    slow_call(
        |_, _: &ze::CommandListAppendLaunchCooperativeKernel| Ok(NO_MEMORY),
        |r| {
            let (list, kernel) = (r.in_order(), r.kernel());
            unsafe {
                r.ze.ze_command_list_append_launch_cooperative_kernel(
                    list,
                    kernel,
                    &ONE,
                    NONE,
                    0,
                    std::ptr::null_mut(),
                )
            }
            .unwrap_err();
        },
    );
}
