//! Crashes, bad pointers and lack of room.

use std::os::unix::process::ExitStatusExt;

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run, files, need, program, scratch};

use crate::{HOST_ONLY, Live, POLL, assert_has, eventually, kill, polls, traced};

fn log(trace: &Trace) -> String {
    trace.command("log").success().stdout
}

#[track_caller]
fn assert_ends_in(trace: &Trace, function: &str) {
    assert_eq!(polls(trace), 5000);
    assert_eq!(trace.report()["complete"], false);
    let log = log(trace);
    let last = log.lines().last().unwrap();
    assert_has(last, function);
    assert!(!last.contains("SUCCESS"), "{last}");
}

#[test]
fn sigkill_leaves_every_finished_call_and_the_one_in_progress() {
    for kills_zetrace in [false, true] {
        let (trace, temporary) = (Trace::default(), scratch());
        let run = need!(traced(&["poll", "5000", "hang"])).env("TMPDIR", temporary.path());
        let mut live = Live::start(&run.recorded(&trace, HOST_ONLY));
        let pid: i32 = live.stdout().parse().unwrap();
        eventually(|| log(&trace).contains("zeEventHostSynchronize"));
        match kills_zetrace {
            true => live.signal(libc::SIGKILL),
            false => kill(pid, libc::SIGKILL),
        }
        // The pipe closes only once the program has gone too.
        let start = std::time::Instant::now();
        assert_eq!(live.stdout(), "");
        assert!(
            start.elapsed().as_secs() < 40,
            "the program outlived zetrace"
        );
        assert_eq!(live.finish().signal(), Some(libc::SIGKILL));
        assert_ends_in(&trace, "zeEventHostSynchronize");
    }
}

#[test]
fn crash_in_the_driver_leaves_the_call_that_crashed() {
    let trace = Trace::default();
    let run = need!(traced(&["poll", "5000", "crash"]));
    let outcome = run.recorded(&trace, HOST_ONLY).output();
    assert_eq!(outcome.status.signal(), Some(libc::SIGSEGV), "{outcome}");
    assert_has(&outcome.stderr, "zeDriverGetApiVersion");
    assert_ends_in(&trace, "zeDriverGetApiVersion");
}

#[test]
fn wild_and_circular_chains_harm_nothing() {
    let trace = Trace::default();
    need!(traced(&["chains"])).recorded(&trace, &[]).success();
    assert_eq!(trace.calls()["zeFenceCreate"], 5);
    assert_has(&log(&trace), "0xdeadbeefdeadbee0");
}

/// Checks that each of the program's calls is either recorded or counted as dropped.
#[track_caller]
fn assert_dropped_the_rest(report: &serde_json::Value) {
    let whole = Trace::default();
    need!(traced(&[])).recorded(&whole, HOST_ONLY).success();
    let made = 200_000 + whole.calls().values().sum::<u64>();

    let rows = report["api"].as_array().unwrap();
    let kept: u64 = rows.iter().map(|it| it["calls"].as_u64().unwrap()).sum();
    assert!(
        rows.iter().any(|it| it["name"] == POLL) && kept < made,
        "{report}"
    );
    assert_eq!(report["dropped"], made - kept, "{report}");
    assert_eq!(report["complete"], false);
}

#[test]
fn size_limit_is_kept_and_the_rest_is_counted() {
    let trace = Trace::default();
    let run = need!(traced(&["poll", "200000"]));
    run.recorded(&trace, &["--host-only", "--max-size", "64K"])
        .success();
    let calls = files(&trace.path())
        .into_iter()
        .find(|it| it.extension().unwrap() == "calls");
    let size = trace.path().join(calls.unwrap()).metadata().unwrap().len();
    assert!((32 << 10..=68 << 10).contains(&size), "{size}");
    assert_dropped_the_rest(&trace.report());
}

#[test]
fn file_size_limit_does_not_kill_the_program() {
    let trace = Trace::default();
    let run =
        need!(traced(&["poll", "200000"])).under("sh", ["-c", r#"ulimit -f 128; exec "$@""#, "sh"]);
    run.recorded(&trace, HOST_ONLY).success();
    assert_dropped_the_rest(&trace.report());
}

/// Runs `script` in a mount namespace of its own, with the program as its arguments.
pub(crate) fn with_mounts(run: Run, script: &str) -> Result<Run, Missing> {
    let unshare = program("unshare")?;
    let probe = ["-Urm", "mount", "-t", "tmpfs", "none", "."];
    match Run::new(&unshare).args(probe).output().status.success() {
        true => Ok(run.under(unshare, ["-Urm", "sh", "-ec", script, "sh"])),
        false => Err(Missing::new(
            "the right to mount a tmpfs in a user namespace",
        )),
    }
}

#[test]
fn full_disk_does_not_stop_the_program() {
    let (trace, script) = (
        Trace::default(),
        r#"mkdir "$DIR"; mount -t tmpfs -o size=512k none "$DIR"; "$@"; "$1" report "$DIR" --format json"#,
    );
    let run = need!(traced(&["poll", "200000"])).recorded(&trace, HOST_ONLY);
    let outcome = need!(with_mounts(run.env("DIR", trace.path()), script)).success();
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_dropped_the_rest(&report);
    let reasons = report["incomplete"].as_array().unwrap();
    assert_eq!(reasons.len(), 1, "{report}");
    assert!(
        reasons[0]
            .as_str()
            .unwrap()
            .ends_with("found no room: the disk was full"),
        "{report}"
    );
}
