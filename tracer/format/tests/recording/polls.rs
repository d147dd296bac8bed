//! Runs of polls, which are folded into a record that grows in place.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use zetrace_format::write::{Poll, Stream};
use zetrace_format::{Event, Events, Process};

use crate::{BLOCK, Recorder, lines};

const QUERY: Poll = Poll {
    function: level_zero_api::ApiId::zeEventQueryStatus.index(),
    handle: 9,
    timeout: None,
};
const NOT_READY: u64 = 1;

fn poll(stream: &mut Stream, poll: Poll, (start_ns, end_ns): (u64, u64), result: u64) {
    let entered = stream.enter_poll(poll, start_ns).unwrap();
    stream.leave_poll(entered, end_ns, result, result == NOT_READY);
}

/// Each call that the reader has not given yet: its first argument, its result, its count and its time.
fn rest(events: &mut Events, process: &Process) -> Vec<(String, u64, u64, u64)> {
    let mut calls = Vec::new();
    while let Some(event) = events.next(process) {
        if let Event::Call(it) = event {
            let handle = it.arguments().next().unwrap().1.unwrap().to_string();
            calls.push((handle, it.end.unwrap().result, it.count(), it.duration_ns()));
        }
    }
    calls
}

#[test]
fn a_long_run_fits_one_block_and_keeps_the_poll_in_progress() {
    let recorder = Recorder::new(Some(BLOCK as u64));
    let mut stream = recorder.stream(1);
    for turn in 1..=50_000 {
        poll(
            &mut stream,
            QUERY,
            (turn * 100, turn * 100 + 10 + turn % 7),
            NOT_READY,
        );
    }
    stream.enter_poll(QUERY, 5_000_100).unwrap();

    let (process, lines) = (recorder.process(), recorder.lines());
    assert_eq!((lines.finished.len(), process.dropped), (50_000, 0));
    assert_eq!(lines.unfinished, ["zeEventQueryStatus(9) 5000100.."]);
    let mut events = process.events(0).folded();
    (0..4).for_each(|_| _ = events.next(&process));
    let Some(Event::Call(run)) = events.next(&process) else {
        panic!("no run")
    };
    let polls = run.polls.unwrap();
    assert_eq!((run.start_ns, run.end.unwrap().time_ns), (500, 5_000_016));
    assert_eq!((polls.count, polls.min_ns, polls.max_ns), (49_996, 10, 16));
}

#[test]
fn a_timeout_is_part_of_a_poll() {
    let (recorder, function) = (
        Recorder::new(None),
        level_zero_api::ApiId::zeEventHostSynchronize.index(),
    );
    let mut stream = recorder.stream(1);
    for turn in 1..=20 {
        let timeout = Some(turn / 11 * 500);
        poll(
            &mut stream,
            Poll {
                function,
                timeout,
                ..QUERY
            },
            (turn * 100, turn * 100 + 10),
            NOT_READY,
        );
    }
    let process = recorder.process();
    let lines = lines::rest(&mut process.events(0), &process);
    assert_eq!(
        [0, 500].map(|it| lines
            .iter()
            .filter(|line| line.contains(&format!("(9, {it})")))
            .count()),
        [10, 10]
    );
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Each step is a run of polls, and then perhaps a note, or a look by a reader that follows the writer.
    #[test]
    fn counts_and_times_are_exact_for_any_reader(
        steps in prop::collection::vec((1..3u64, 0..2u64, 1..40u64, 0..4u8), 1..120),
        is_folded: bool,
    ) {
        let recorder = Recorder::new(None);
        let mut stream = recorder.stream(1);
        stream.note("first");
        let mut process = recorder.process();
        let mut events = if is_folded { process.events(0).folded() } else { process.events(0) };
        let (mut time, mut written, mut followed) = (0, Vec::new(), Vec::new());
        for (handle, result, count, then) in steps {
            for _ in 0..count {
                let duration = 1 + time % 50;
                poll(&mut stream, Poll { handle, ..QUERY }, (time + 5, time + 5 + duration), result);
                written.push((format!("{handle:#x}"), result, 1, duration));
                time += 5 + duration;
            }
            match then {
                0 => stream.note(&"x".repeat(300)),
                1 => {
                    process.refresh().unwrap();
                    followed.extend(rest(&mut events, &process));
                }
                _ => {}
            }
        }
        process.refresh().unwrap();
        followed.extend(rest(&mut events, &process));
        let merged = |mut calls: Vec<(String, u64, u64, u64)>| {
            calls.dedup_by(|later, earlier| {
                let is_same = (&later.0, later.1) == (&earlier.0, earlier.1);
                if is_same {
                    (earlier.2, earlier.3) = (earlier.2 + later.2, earlier.3 + later.3);
                }
                is_same
            });
            calls
        };
        let expected = merged(written);
        prop_assert_eq!(&merged(followed), &expected);
        prop_assert_eq!(&merged(rest(&mut process.events(0).folded(), &process)), &expected);
        let (mut spans, mut quick, mut again) = (Vec::new(), Vec::new(), process.events(0));
        while let Some(event) = again.next(&process) {
            if let Event::Call(it) = event {
                spans.push((it.function, it.start_ns, it.end.unwrap().time_ns));
            }
        }
        process.events(0).each_span(&process, |function, start_ns, end_ns| {
            quick.push((function, start_ns, end_ns));
            Ok::<_, TestCaseError>(())
        })?;
        prop_assert_eq!(quick, spans);
        prop_assert!(events.damage().is_none() && events.unfinished(&process).is_none());
    }
}
