//! Programs that seeds rarely give, or whose records can be told more exactly than the limits do.

use level_zero_timing::Untimed::{self, EventObserved, ExecutedAgain, Overlapped};

use crate::program::*;
use crate::{PERSONAS, on};

const COMPUTE: Engine = Engine {
    device: 0,
    only_copies: false,
};
const QUEUE: Stream = Stream {
    immediate: false,
    in_order: false,
    synchronous: false,
    engine: COMPUTE,
};
const OUT_OF_ORDER: Stream = Stream {
    immediate: true,
    ..QUEUE
};
const IN_ORDER: Stream = Stream {
    in_order: true,
    ..OUT_OF_ORDER
};

/// The events of every program here.
const GATE: usize = 0;
const PLAIN: usize = 1;
const STAMPED: usize = 2;

fn command(number: usize, op: Op, waits: &[usize], signal: Option<usize>) -> Command {
    Command {
        id: TIMESTAMPS_SIZE + number,
        op,
        waits: waits.to_vec(),
        signal,
    }
}

fn launch(number: usize, waits: &[usize], signal: Option<usize>) -> Command {
    command(number, Op::Kernel(number), waits, signal)
}

fn record(kind: ListKind, commands: Vec<Command>) -> Step {
    let list = List {
        kind,
        engine: COMPUTE,
        in_order: true,
        commands,
    };
    Step::Record {
        slot: 0,
        reset: false,
        list,
    }
}

fn execute(queue: usize) -> Step {
    Step::Execute {
        queue,
        slots: vec![0],
        fence: false,
    }
}

fn append_list(signal: Option<usize>) -> Step {
    Step::AppendLists {
        stream: 0,
        slots: vec![0],
        around: command(9, Op::Barrier, &[], signal),
    }
}

fn wait(target: Target) -> Step {
    Step::Wait {
        target,
        manner: Manner::Block,
        gates: Vec::new(),
    }
}

/// Checks the steps, and how many records have each reason. A timed record has none.
fn check(streams: &[Stream], mut steps: Vec<Step>, counts: &[(Option<Untimed>, usize)]) {
    steps.extend((0..streams.len()).map(|it| wait(Target::Stream(it))));
    let part = Part {
        streams: streams.to_vec(),
        events: vec![EventKind::Plain, EventKind::Plain, EventKind::Stamped],
        ranks: Vec::new(),
        steps,
    };
    on(PERSONAS[0], (), |bench| {
        bench.check(0, &Program(vec![part]), None).unwrap();
        for &(reason, count) in counts {
            assert_eq!(bench.tally.count(reason), count, "{}", bench.tally);
        }
    });
}

#[test]
fn event_has_the_stamps_of_the_command_that_ends_last_and_not_of_the_last_submitted() {
    let steps = vec![
        Step::Append(0, launch(1, &[GATE], Some(STAMPED))),
        Step::Append(1, launch(2, &[], Some(STAMPED))),
        wait(Target::Stream(1)),
        Step::Signal(GATE),
        wait(Target::Stream(0)),
        Step::ReadStamps(STAMPED),
    ];
    check(&[IN_ORDER; 2], steps, &[(Some(EventObserved), 2)]);
}

#[test]
fn query_that_a_second_queue_may_overtake_gives_no_time() {
    let steps = vec![
        record(
            ListKind::Regular,
            vec![launch(1, &[GATE], None), launch(3, &[], None)],
        ),
        execute(0),
        execute(0),
        execute(1),
        Step::Signal(GATE),
    ];
    check(&[QUEUE; 2], steps, &[(Some(Overlapped), 6)]);
}

#[test]
fn graph_of_one_in_order_list_times_commands_that_share_an_event() {
    let commands = (1..4).map(|it| launch(it, &[], Some(STAMPED))).collect();
    let steps = vec![
        record(ListKind::Graph, commands),
        append_list(None),
        append_list(None),
    ];
    check(&[IN_ORDER], steps, &[(None, 6)]);
}

#[test]
fn graph_is_timed_again_once_the_program_waits_for_each_execution() {
    let mut steps = vec![
        record(ListKind::Graph, vec![launch(1, &[], None)]),
        append_list(None),
    ];
    for _ in 0..5 {
        steps.extend([
            append_list(Some(PLAIN)),
            wait(Target::Event(PLAIN)),
            Step::Reset(PLAIN),
        ]);
    }
    check(
        &[OUT_OF_ORDER],
        steps,
        &[(Some(ExecutedAgain), 1), (None, 5)],
    );
}

#[test]
fn signal_from_a_destroyed_queue_costs_no_later_time() {
    let steps = vec![
        Step::Append(0, command(2, Op::Barrier, &[], Some(STAMPED))),
        wait(Target::Event(STAMPED)),
        Step::RenewStream(0),
        Step::Append(0, launch(1, &[], Some(STAMPED))),
    ];
    check(&[IN_ORDER], steps, &[(None, 1)]);
}

#[test]
fn reset_on_another_list_keeps_the_time() {
    let steps = vec![
        Step::Append(0, launch(1, &[GATE], Some(STAMPED))),
        Step::Append(1, command(4, Op::Barrier, &[STAMPED], None)),
        Step::Append(1, command(5, Op::Reset(STAMPED), &[], None)),
        Step::Append(1, launch(2, &[], Some(STAMPED))),
        Step::Signal(GATE),
    ];
    check(&[IN_ORDER; 2], steps, &[(None, 2)]);
}
