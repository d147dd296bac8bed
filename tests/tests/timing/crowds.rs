//! Waits while hundreds of lists have work in flight.

use std::ptr::null_mut;
use std::time::Duration;

use level_zero::ze;

use crate::own_stamps::{assert_of, exported, read};
use crate::rig::*;

/// Executes so many lists with a kernel each, and gives the event that holds up each, and the one that it signals.
fn held_lists(r: &Rig, count: usize) -> Vec<[Event; 2]> {
    let queue = r.queue(0);
    let hold = |_| {
        let (mut gate, done) = (NONE, r.event(PLAIN));
        let list = r.regular(|list| {
            gate = r.gate(list);
            r.work(list, done);
        });
        r.execute(queue, &[list]);
        [gate, done]
    };
    (0..count).map(hold).collect()
}

#[test]
fn wait_collects_its_list_among_many() {
    timed(VIRTUAL, |r| {
        for (before, [gate, done]) in held_lists(r, 200).into_iter().enumerate() {
            r.signal(gate);
            r.wait(done);
            assert_eq!(r.records().len(), before + 1);
        }
        r.all_timed(200);
    });
}

/// Holds up so many lists, and waits so often, that most waits no longer look at them all.
fn crowd(r: &Rig) -> Vec<[Event; 2]> {
    let (held, idle) = (held_lists(r, 640), r.immediate());
    (0..200).for_each(|_| r.sync(idle));
    held
}

/// Waits alone have to come round to every list.
fn disperse(r: &Rig, held: &[[Event; 2]], others: usize) {
    held.iter().for_each(|&[gate, _]| r.signal(gate));
    held.iter().for_each(|&[_, done]| r.wait(done));
    r.all_timed(held.len() + others);
}

#[test]
fn cost_of_a_wait_does_not_grow_with_the_lists_that_are_held_up() {
    const ROUNDS: usize = 100;
    timed(VIRTUAL, |r| {
        let held = crowd(r);
        let (list, kernel, event) = (r.immediate(), r.kernel(), r.event(STAMPED));
        let before = r.calls("zeEventQueryKernelTimestamp");
        for round in 1..=ROUNDS {
            r.launch(list, kernel, event);
            r.wait(event);
            assert_eq!(r.records().len(), round);
            read(r, event);
            r.signal(event);
            r.reset(event);
        }
        let looks = (r.calls("zeEventQueryKernelTimestamp") - before) as usize / ROUNDS;
        assert!((1..=75).contains(&looks), "{looks} looks in each round");
        disperse(r, &held, ROUNDS);
    });
}

#[test]
fn event_has_its_kernels_stamps_though_the_wait_has_passed_over_its_list() {
    timed(VIRTUAL, |r| {
        let (mut held, list, event) = (crowd(r), r.immediate(), r.event(STAMPED));
        let (kernel, mut passed_over) = (r.named("own", Duration::from_micros(7)), 0);
        for round in 1..=5 {
            r.launch(list, kernel, event);
            held.extend(held_lists(r, 1));
            r.wait(event);
            passed_over += round - r.records().len();
            assert_of(r, read(r, event), "own");
            r.reset(event);
        }
        assert!(passed_over > 0);
        disperse(r, &held, 5);
    });
}

#[test]
fn wait_reads_an_exported_event_before_a_list_can_reset_it() {
    timed(VIRTUAL, |r| unsafe {
        crowd(r);
        let ([event, _], memory) = (exported(r), r.host_memory(4096));
        let (ze, other, source) = (r.ze, r.immediate(), memory.add(2048));
        let list = r.immediate_with(ze::CommandQueueDesc {
            ordinal: 1,
            ..Default::default()
        });
        for size in [512, 1024, 2048] {
            ze.ze_command_list_append_memory_copy(list, memory, source, size, event, 0, null_mut())
                .unwrap();
            held_lists(r, 1);
            r.sync(list);
            ze.ze_command_list_append_event_reset(other, event).unwrap();
            r.sync(other);
        }
        assert!(r.records().iter().map(|it| it.span.is_ok()).eq([true; 3]));
        r.gpu.lose_device();
    });
}
