//! What the software driver would forgive, and Intel's would not, to judge by its source.

use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::mpsc::channel;

use level_zero::{Tracer, query, ze};
use level_zero_timing::{Timing, Untimed};

use crate::own_stamps::{append_query, assert_of, exported};
use crate::rig::*;

/// There the device reads them when the query runs, long after the append.
#[test]
fn query_that_saves_stamps_has_no_offsets() {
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
fn saved_stamps_stay_with_their_commands_around_one_that_has_no_event() {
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

/// There a free waits for the last kernel that may reach any memory, which may wait for the program or for us.
#[test]
fn memory_of_ours_is_used_again_and_never_freed_by_a_call_that_could_wait() {
    let plain = "+without=zeMemFreeExt";
    for (option, is_held, frees) in [
        ("", true, [0, 1]),
        (plain, false, [1, 0]),
        (plain, true, [0, 0]),
    ] {
        bare(
            &format!("{VIRTUAL}{option}+devices={}", 1 + u8::from(is_held)),
            |r| {
                let timing = r.attach(Timing::builder());
                let ([event, _], list) = (exported(&r), r.immediate());
                for _ in 0..10 {
                    r.work(list, event);
                    r.sync(list);
                }
                r.all_timed(10);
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
            },
        );
    }
}

/// There an event has no memory on a device that its pool does not name.
#[test]
fn query_on_another_device_is_given_no_event_of_ours() {
    timed("newest+clock=virtual+devices=2", |r| unsafe {
        let (sender, seen) = channel();
        let _spy = Tracer::builder()
            .innermost()
            .before(move |p: &ze::CommandListAppendQueryKernelTimestamps| {
                sender.send(p.ph_events.get().read().0.addr()).unwrap();
            })
            .attach(&r.lz)
            .unwrap();
        let (device, desc) = (r.ze.devices().unwrap()[1].handle(), Default::default());
        let other = query(|out| {
            r.ze.ze_command_list_create_immediate(r.context, device, &desc, out)
        });
        let (other, event) = (other.unwrap(), r.event(STAMPED));
        r.work(r.immediate(), event);
        let result = append_query(r, other, event);
        r.sync(other);
        assert_of(r, result(), "k1");
        assert_eq!(seen.try_recv(), Ok(event.0.addr()));
    });
}

/// There an event's memory goes with its pool.
#[test]
fn exported_event_is_read_before_its_pool_is_closed() {
    timed(VIRTUAL, |r| unsafe {
        let owned = r.pool(ze::EventPoolDesc {
            flags: STAMPED | ze::EventPoolFlags::IPC,
            ..Default::default()
        });
        let handle = query(|out| r.ze.ze_event_pool_get_ipc_handle(owned, out)).unwrap();
        let pool = query(|out| r.ze.ze_event_pool_open_ipc_handle(r.context, handle, out)).unwrap();
        let (event, memory) = (r.event_of(pool), r.host_memory(4096));
        let list = r.immediate_with(ze::CommandQueueDesc {
            ordinal: 1,
            ..Default::default()
        });
        r.ze.ze_command_list_append_memory_copy(
            list,
            memory,
            memory.add(2048),
            64,
            event,
            0,
            null_mut(),
        )
        .unwrap();
        r.run_unseen();
        r.ze.ze_event_pool_close_ipc_handle(pool).unwrap();
        r.all_timed(1);
    });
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
        assert_eq!(
            (r.records().len(), r.calls("zeCommandListCreate")),
            (1, made + 1)
        );
        for _ in 0..2 {
            r.signal(gate);
            r.run_unseen();
        }
        r.drain(queue);
        r.all_timed(3);
    });
}

/// There any other event becomes counter-based on an in-order list, and a look at it then spins for seconds.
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
        assert_eq!(r.calls("zeEventCreate"), 1);
    });
}
