//! When a call of ours fails or the device is lost, the program sees only what it would have seen.

use std::ptr::null_mut;

use level_zero::{ApiId, ze};
use level_zero_timing::{Record, Timing, Untimed};

use crate::rig::*;

const NO_MEMORY: ze::Result = ze::Result::ERROR_OUT_OF_DEVICE_MEMORY;

#[test]
fn command_with_no_event_to_borrow_runs_untimed() {
    timed(VIRTUAL, |r| {
        let list = r.immediate();
        for function in [ApiId::zeEventPoolCreate, ApiId::zeEventCreate] {
            r.gpu.fail(function, NO_MEMORY, 1).unwrap();
            r.work(list, NONE);
        }
        r.work(list, NONE);
        r.sync(list);
        r.check(1, &[Untimed::NoResources; 2]);

        let (list, event) = (r.in_order(), r.event(PLAIN));
        r.gpu
            .configure("fail=zeEventCreate:OUT_OF_DEVICE_MEMORY")
            .unwrap();
        r.work(list, event);
        r.wait(event);
        r.check(1, &[Untimed::NoResources; 3]);
        assert_eq!(r.gpu.executions().len(), 4);
    });
}

#[test]
fn durations_survive_a_clock_that_cannot_be_read() {
    timed(
        "newest+clock=virtual+unsupported=zeDeviceGetGlobalTimestamps",
        |r| {
            let list = r.immediate();
            (0..3).for_each(|_| r.work(list, NONE));
            r.sync(list);
            r.all_timed(3);
        },
    );
}

#[test]
fn shared_event_that_cannot_be_saved_costs_only_the_earlier_commands() {
    for function in [
        ApiId::zeMemAllocHost,
        ApiId::zeCommandListAppendQueryKernelTimestamps,
    ] {
        timed(LIKE_INTEL, |r| {
            let (list, event) = (r.in_order(), r.event(STAMPED));
            r.gpu
                .configure(&format!("fail={function}:OUT_OF_DEVICE_MEMORY"))
                .unwrap();
            (0..3).for_each(|_| r.work(list, event));
            r.sync(list);
            r.check(1, &[Untimed::NoResources; 2]);
        });
    }
}

#[test]
fn list_whose_timestamps_cannot_be_saved_runs_untimed_and_recovers() {
    bare(VIRTUAL, |r| {
        use ApiId::*;
        let timing = r.attach(Timing::builder());
        let (queue, list) = (r.queue(0), r.regular(|list| r.work(list, NONE)));
        for function in [
            zeMemAllocHost,
            zeCommandListCreate,
            zeEventCreate,
            zeCommandListAppendQueryKernelTimestamps,
            zeCommandListClose,
        ] {
            r.gpu.fail(function, NO_MEMORY, 1).unwrap();
            r.execute(queue, &[list, list]);
            r.drain(queue);
        }
        r.execute(queue, &[list, list]);
        r.drain(queue);
        // The second execution of each pair overwrites the first, and is timed.
        r.check(7, &[Untimed::NoResources; 5]);
        assert_eq!(r.gpu.executions().len(), 12);
        assert_eq!(r.live("allocation"), 1);
        drop(timing);
        assert_eq!(
            (r.live("allocation"), r.live("ze_command_list_handle_t")),
            (0, 1)
        );
    });
}

#[test]
fn event_of_ours_that_cannot_be_reset_gives_no_stale_time() {
    timed(VIRTUAL, |r| {
        r.gpu
            .configure("fail=zeEventHostReset:OUT_OF_DEVICE_MEMORY")
            .unwrap();
        let list = r.immediate();
        for _ in 0..3 {
            r.work(list, NONE);
            r.sync(list);
        }
        r.all_timed(3);
    });
}

#[test]
fn program_gets_its_signal_even_if_no_list_takes_our_barrier() {
    timed("newest", |r| {
        let (queue, immediate, event) = (r.queue(0), r.in_order(), r.event(PLAIN));
        let waits_for = |gate, count| {
            assert!(!r.is_signalled(event));
            r.signal(gate);
            r.wait(event);
            r.all_timed(count);
            r.reset(event);
        };
        // Once, then twice, and then always.
        for (count, faults) in [(1, &[":1"][..]), (2, &[":1", ":2"]), (3, &[""])] {
            for nth in faults {
                r.gpu
                    .configure(&format!(
                        "fail=zeCommandListAppendBarrier:OUT_OF_DEVICE_MEMORY{nth}"
                    ))
                    .unwrap();
            }
            let gate = r.gate(immediate);
            r.work(immediate, event);
            waits_for(gate, count);
        }
        let mut gate = NONE;
        let list = r.in_order_regular(|list| {
            gate = r.gate(list);
            r.work(list, event);
        });
        for count in [4, 5] {
            r.execute(queue, &[list]);
            waits_for(gate, count);
            r.reset(gate);
        }
    });
}

#[test]
fn append_that_fails_is_not_counted_and_signals_nothing() {
    timed(VIRTUAL, |r| {
        let (list, event) = (r.in_order(), r.event(PLAIN));
        r.gpu
            .fail(ApiId::zeCommandListAppendLaunchKernel, NO_MEMORY, 1)
            .unwrap();
        let refused = unsafe {
            r.ze.ze_command_list_append_launch_kernel(list, r.kernel(), &ONE, event, 0, null_mut())
        };
        assert_eq!(refused.unwrap_err().status(), NO_MEMORY);
        r.work(list, NONE);
        r.sync(list);
        assert!(!r.is_signalled(event));
        r.all_timed(1);
        assert_eq!(r.calls("zeEventCreate"), 2);
    });
}

#[test]
fn commands_that_a_lost_device_never_ends_are_untimed() {
    timed(VIRTUAL, |r| unsafe {
        let (queue, immediate, event) = (r.queue(0), r.in_order(), r.event(PLAIN));
        (0..5).for_each(|_| r.work(immediate, event));
        let list = r.regular(|list| {
            r.gate(list);
            r.work(list, NONE);
        });
        r.execute(queue, &[list, list]);
        r.gpu.configure("lose=4").unwrap();
        let lost = Err(ze::Result::ERROR_DEVICE_LOST);
        assert_eq!(
            r.ze.ze_command_list_host_synchronize(immediate, LONG)
                .map_err(|it| it.status()),
            lost
        );
        assert_eq!(
            r.ze.ze_command_list_append_launch_kernel(
                immediate,
                r.kernel(),
                &ONE,
                NONE,
                0,
                null_mut()
            )
            .map_err(|it| it.status()),
            lost
        );
        // That launch counts too: on a synchronous list, it could have run first.
        r.check(3, &[Untimed::DeviceLost; 5]);
        assert_eq!(r.gpu.executions().len(), 3);
    });
}

#[test]
fn sink_that_panics_does_not_reach_the_program() {
    let outcome = bare(VIRTUAL, |r| {
        let timing = Timing::builder()
            .attach(&r.lz, |it: &Record| panic!("got {}", it.name))
            .unwrap();
        let (list, event) = (r.immediate(), r.event(PLAIN));
        r.work(list, NONE);
        r.work(list, event);
        r.wait(event);
        assert!(timing.flush(std::time::Duration::ZERO));
    });
    if let Some(outcome) = outcome {
        assert_eq!(outcome.stderr.matches("got k").count(), 2, "{outcome}");
    }
}

#[test]
fn timestamps_that_are_unwritten_or_end_before_they_start_give_no_time() {
    for (kernel_start, kernel_end) in [
        (0, 0),
        (2, 2),
        (0xFFFF_FFFF, 0xFFFF_FFFF),
        (5000, 0xFFFF_FFFF),
        (5000, 4000),
    ] {
        bare("newest+without=zeEventQueryKernelTimestamp", |r| unsafe {
            r.ze.emulate::<ze::EventQueryKernelTimestamp>(&[], move |_, p| {
                let global = ze::KernelTimestampData {
                    kernel_start,
                    kernel_end,
                };
                p.dstptr.get().write(ze::KernelTimestampResult {
                    global,
                    context: global,
                });
                Ok(ze::Result::SUCCESS)
            });
            let _timing = r.attach(Timing::builder());
            let list = r.immediate();
            r.work(list, NONE);
            r.sync(list);
            r.check(0, &[Untimed::BadTimestamps]);
        });
    }
}
