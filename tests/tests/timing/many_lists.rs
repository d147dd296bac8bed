//! Waits while hundreds of command lists have work in flight.

use crate::rig::*;
use crate::timestamp_queries::read;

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

fn release(r: &Rig, held: &[[Event; 2]], others: usize) {
    held.iter().for_each(|&[gate, _]| r.signal(gate));
    held.iter().for_each(|&[_, done]| r.wait(done));
    r.all_timed(held.len() + others);
}

#[test]
fn cost_of_a_wait_does_not_grow_with_the_lists_that_are_held_up() {
    const ROUNDS: usize = 100;
    timed(VIRTUAL, |r| {
        let held = held_lists(r, 640);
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
        let queries = (r.calls("zeEventQueryKernelTimestamp") - before) as usize / ROUNDS;
        assert!(
            (1..=10).contains(&queries),
            "{queries} queries in each round"
        );
        release(r, &held, ROUNDS);
    });
}

#[test]
fn event_is_read_before_another_list_resets_it_among_many_busy_queues() {
    timed(LIKE_INTEL, |r| {
        let held: Vec<_> = (0..100).flat_map(|_| held_lists(r, 1)).collect();
        let (list, other, event) = (r.copy_engine(), r.immediate(), r.event(STAMPED));
        for size in [512, 1024, 2048] {
            r.copy(list, size, event);
            r.run_unseen();
            r.append_reset(other, event);
            r.sync(other);
        }
        r.sync(list);
        release(r, &held, 3);
    });
}
