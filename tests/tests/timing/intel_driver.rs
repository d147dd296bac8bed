//! What the software driver would forgive, and Intel's would not, to judge by its source.

use std::sync::Mutex;

use level_zero::ze;
use level_zero_timing::{Timing, Untimed};

use crate::rig::*;

/// There the device reads them when the query runs, long after the append.
#[test]
fn query_that_saves_timestamps_has_no_offsets() {
    let persona = "newest+clock=virtual+without=zeCommandListAppendQueryKernelTimestamps";
    bare(persona, |r| unsafe {
        static OFFSETS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
        r.ze.emulate::<ze::CommandListAppendQueryKernelTimestamps>(&[], |_, p| {
            OFFSETS.lock().unwrap().push(p.p_offsets.get().addr());
            Ok(ze::Result::ERROR_OUT_OF_HOST_MEMORY)
        });
        let _timing = r.attach(Timing::builder());
        let (queue, list) = (r.queue(0), r.regular(|list| r.work(list, NONE)));
        r.execute(queue, &[list, list]);
        r.drain(queue);
        assert_eq!(*OFFSETS.lock().unwrap(), [0]);
    });
}

#[test]
fn saved_timestamps_stay_with_their_commands_around_one_that_has_no_event() {
    bare(VIRTUAL, |r| {
        let unknown = r.event(PLAIN);
        let _timing = r.attach(Timing::builder());
        let signals = [NONE, unknown, NONE];
        let list = r.regular(|list| signals.into_iter().for_each(|it| r.work(list, it)));
        let queue = r.queue(0);
        r.execute(queue, &[list, list]);
        r.drain(queue);
        r.check(4, &[Untimed::UnknownObject; 2]);
    });
}

/// There a free waits for the last kernel that may reach any memory, which may wait for the program.
#[test]
fn memory_of_ours_is_used_again_and_never_freed_by_a_call_that_could_wait() {
    let plain = "+without=zeMemFreeExt";
    for (option, is_held, frees) in [
        ("", true, [0, 1]),
        (plain, false, [1, 0]),
        (plain, true, [0, 0]),
    ] {
        bare(&format!("{VIRTUAL}{option}"), |r| {
            let timing = r.attach(Timing::builder());
            let (event, list) = (r.event(STAMPED), r.in_order());
            for _ in 0..10 {
                (0..2).for_each(|_| r.work(list, event));
                r.sync(list);
            }
            r.all_timed(20);
            assert_eq!(
                ["zeMemAllocHost", "zeMemFree"].map(|it| r.calls(it)),
                [1, 0]
            );
            if is_held {
                r.gate(list);
                r.work(list, NONE);
            }
            drop(timing);
            assert_eq!(["zeMemFree", "zeMemFreeExt"].map(|it| r.calls(it)), frees);
        });
    }
}

/// There an event's memory goes with its pool.
#[test]
fn ipc_event_is_read_before_its_pool_is_closed() {
    timed(VIRTUAL, |r| {
        let flags = STAMPED | ze::EventPoolFlags::IPC;
        let pool = r.open(r.pool(ze::EventPoolDesc {
            flags,
            ..Default::default()
        }));
        let list = r.copy_engine();
        r.copy(list, 64, r.event_of(pool));
        r.run_unseen();
        unsafe { r.ze.ze_event_pool_close_ipc_handle(pool) }.unwrap();
        let queries = r.calls("zeEventQueryKernelTimestamp");
        r.sync(list);
        r.all_timed(1);
        assert_eq!(r.calls("zeEventQueryKernelTimestamp"), queries);
    });
}

/// There a query of an event that an in-order immediate command list has yet to signal spins for seconds.
#[test]
fn timestamps_of_the_programs_event_are_not_queried_while_its_kernel_is_blocked() {
    bare(
        "newest+clock=virtual+without=zeEventQueryKernelTimestamp",
        |r| unsafe {
            static QUERIED: Mutex<Vec<Event>> = Mutex::new(Vec::new());
            let device = r.device;
            r.ze.emulate::<ze::EventQueryKernelTimestamp>(&[], move |driver, p| {
                QUERIED.lock().unwrap().push(p.h_event.get());
                driver.ze_event_query_timestamps_exp(
                    p.h_event.get(),
                    device,
                    &mut 1,
                    p.dstptr.get(),
                )?;
                Ok(ze::Result::SUCCESS)
            });
            let _timing = r.attach(Timing::builder());
            let (list, event) = (r.in_order(), r.event(STAMPED));
            let gate = r.gate(list);
            r.work(list, event);
            r.idle_wait();
            assert!(!QUERIED.lock().unwrap().contains(&event));
            r.signal(gate);
            r.sync(list);
            assert!(QUERIED.lock().unwrap().contains(&event));
            r.all_timed(1);
        },
    );
}

/// There an execution rewrites the jump at the end of its list, which follows the list's last signal.
#[test]
fn list_of_ours_is_not_used_again_until_what_follows_it_has_run() {
    timed(VIRTUAL, |r| {
        let (queue, mut gate) = (r.queue(0), NONE);
        let list = r.regular(|list| {
            gate = r.gate(list);
            unsafe { r.ze.ze_command_list_append_event_reset(list, gate) }.unwrap();
            r.work(list, NONE);
        });
        r.execute(queue, &[list, list]);
        r.signal(gate);
        r.run_unseen();
        let made = r.calls("zeCommandListCreate");
        r.execute(queue, &[list]);
        assert_eq!(r.calls("zeCommandListCreate"), made + 1);
        for _ in 0..2 {
            r.signal(gate);
            r.run_unseen();
        }
        r.drain(queue);
        r.all_timed(3);
    });
}

/// There any other event becomes counter-based on an in-order list, and a query of it then spins for seconds.
#[test]
fn list_from_before_the_timing_gets_the_events_of_an_in_order_one() {
    bare(VIRTUAL, |r| {
        let early = r.in_order();
        let _timing = r.attach(Timing::builder());
        for list in [r.in_order(), early] {
            r.work(list, NONE);
            r.sync(list);
        }
        r.all_timed(2);
        // Each kind of event has a pool of its own.
        assert_eq!(r.calls("zeEventPoolCreate"), 1);
    });
}
