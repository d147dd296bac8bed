//! Recording and reading only a part of a run, and folding its polls.

use std::fs;

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Run, files, need};
use serde_json::{Value, json};

use super::{export, habits_program, json, on_softgpu, record, select};

fn kernels(report: &Value) -> Vec<&str> {
    let mut names = Vec::from_iter(
        report["device"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it["name"].as_str()),
    );
    names.sort_unstable();
    names
}

#[test]
fn polls_take_no_room_and_their_count_survives_a_kill() {
    for (words, count) in [
        ("polling 1 200000", 200_001),
        ("polling 1 200000 1", 200_000),
    ] {
        let (trace, run) = (
            Trace::default(),
            Run::new(need!(habits_program())).args(words.split(' ')),
        );
        need!(on_softgpu(run, "newest"))
            .recorded(&trace, &["--quiet"])
            .output();
        assert_eq!(trace.calls()["zeEventQueryStatus"], count);
        let size = |path: std::path::PathBuf| fs::metadata(path).unwrap().len();
        let calls = files(&trace.path())
            .into_iter()
            .find(|it| it.extension().unwrap() == "calls");
        assert!(size(trace.path().join(calls.unwrap())) < 200_000);
        assert!(size(export(&trace, "out.json")) < 1_000_000);

        let log = trace
            .command("log")
            .arg("--only=zeEventQueryStatus")
            .success()
            .stdout;
        let repeats = log
            .lines()
            .map(|it| it.split_once(" × ").map_or(1, |it| it.1.parse().unwrap()));
        assert_eq!(repeats.sum::<u64>(), count, "{log}");
        let query = "select sum(count), (min(start_ns) + max(end_ns)) / 2 from calls where name = 'zeEventQueryStatus'";
        let rows = need!(select(&export(&trace, "out.sqlite"), query));
        assert_eq!(rows[0][0], count);
        let part = |option: &str| {
            let report = json(&trace, &format!("report {option} {}ns", rows[0][1]));
            let mut api = report["api"].as_array().unwrap().iter();
            api.find(|it| it["name"] == "zeEventQueryStatus").unwrap()["calls"]
                .as_u64()
                .unwrap()
        };
        assert_eq!(part("--from") + part("--to"), count);
    }
}

#[test]
fn the_programs_own_variable_pauses_and_resumes() {
    let trace = need!(record("collection", "newest", &[]));
    let report = trace.report();
    assert_eq!(kernels(&report), ["again", "before", "on"]);
    assert!(
        report["complete"] == true && report["notes"].to_string().contains("paused its own"),
        "{report}"
    );
    let timeline = fs::read_to_string(export(&trace, "out.json")).unwrap();
    assert_eq!(timeline.matches(r#""name":"paused""#).count(), 2);

    assert_eq!(
        kernels(&need!(record("collection", "newest", &["--paused"])).report()),
        ["again", "on"]
    );
    // The user's own pause holds.
    assert_eq!(
        kernels(&need!(record("collection", "newest", &["--delay", "1h"])).report()),
        [""; 0]
    );
    let (trace, run) = (
        Trace::default(),
        Run::new(need!(habits_program())).arg("collection"),
    );
    need!(on_softgpu(run, "newest"))
        .env("PTI_ENABLE_COLLECTION", "0")
        .recorded(&trace, &[])
        .success();
    assert_eq!(kernels(&trace.report()), ["again", "on"]);
}

#[test]
fn delay_and_duration_record_the_middle_with_the_names_from_before() {
    let trace = need!(record(
        "steady 3000",
        "newest",
        &["--delay", "1s", "--duration", "700ms"]
    ));
    let run = files(&trace.path())
        .into_iter()
        .find(|it| it.extension().unwrap() == "run");
    let run: Value =
        serde_json::from_slice(&fs::read(trace.path().join(run.unwrap())).unwrap()).unwrap();
    let at = |pause: usize, key: &str| run["pauses"][pause][key].as_u64().unwrap();
    assert!(
        at(0, "end_ns") - at(0, "start_ns") > 999_000_000
            && at(1, "start_ns") - at(0, "end_ns") >= 700_000_000,
        "{run}"
    );
    assert_eq!(run["pauses"][1]["end_ns"], json!(null));

    let query = "select max(append_ns) - min(append_ns) from commands";
    let span_ns = need!(select(&export(&trace, "out.sqlite"), query))[0][0]
        .as_u64()
        .unwrap();
    assert!(
        span_ns <= at(1, "start_ns") - at(0, "end_ns") + 100_000_000,
        "{span_ns} of {run}"
    );
    assert_eq!(kernels(&trace.report()), ["step"]);
    let log = trace
        .command("log")
        .arg("--only=*LaunchKernel")
        .success()
        .stdout;
    assert!(log.lines().all(|it| it.contains(" \"step\"")), "{log}");
    assert!(
        fs::read_to_string(export(&trace, "out.json"))
            .unwrap()
            .contains("GPU 0 / compute 0")
    );
}

#[test]
fn duration_counts_from_the_programs_own_resume() {
    let (trace, run) = (
        Trace::default(),
        Run::new(need!(habits_program())).args(["steady", "2000"]),
    );
    let run = need!(on_softgpu(run, "newest")).env("PTI_ENABLE_COLLECTION", "1");
    run.recorded(&trace, &["--paused", "--duration", "100ms"])
        .success();
    let timeline = fs::read_to_string(export(&trace, "out.json")).unwrap();
    let (last_kernel, last_pause) = (
        timeline.rfind(r#""name":"step""#),
        timeline.matches(r#""name":"paused""#).count(),
    );
    assert!(last_kernel.is_some() && last_pause == 2, "{last_pause}");
}
