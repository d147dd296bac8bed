//! Threads that end, in all the ways they can.

use level_zero_tests::need;
use level_zero_tests::zetrace::Trace;

use crate::{assert_has, polls, traced};

#[test]
fn threads_that_call_from_their_destructors_leave_nothing_behind() {
    let trace = Trace::default();
    let run = need!(traced(&["churn", "maps"]));
    let stdout = run.recorded(&trace, &[]).success().stdout;
    let (heap, maps) = stdout.split_once('\n').unwrap();
    // The first thread's records take some 17 KB, and the other 299 use them again.
    assert!(heap.parse::<i64>().unwrap() < 100_000, "{heap}");
    // The header, and the main thread's chunk.
    assert_eq!(maps.matches(".calls").count(), 2, "{maps}");
    assert_eq!(polls(&trace), 600);
}

#[test]
fn neither_recording_nor_a_delay_is_a_cancellation_point() {
    let trace = Trace::default();
    let delay = ["--inject", "zeContextGetStatus:delay=1us:when=1000"];
    let run = need!(traced(&["cancel"]));
    run.recorded(&trace, &delay).success();
    assert_eq!(polls(&trace), 2000);
}

#[test]
fn text_is_still_read_once_the_main_thread_has_ended() {
    let trace = Trace::default();
    let run = need!(traced(&["hand-over"]));
    run.recorded(&trace, &[]).success();
    let log = trace.command("log").success().stdout;
    assert_has(&log, "afterTheMainThread");
}
