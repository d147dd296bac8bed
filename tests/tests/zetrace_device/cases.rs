//! Programs on the software driver that timing could disturb or lose. A case of `timed_cases.c` checks its own results.

use level_zero_tests::softgpu::{self, LogFile};
use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Outcome, Run, TempDir, need, stack};
use serde_json::{Value, json};

use crate::{TIMED_CASES, Traced, appends, compile};

const NEWER_DRIVER: &str = include_str!("../../programs/newer_driver.c");

pub(crate) fn case(name: &str) -> Result<(Run, TempDir), Missing> {
    let (program, dir) = compile(TIMED_CASES)?;
    let run = Run::new(program).loader(&stack::loader("1.33.1")?);
    Ok((run.softgpu("newest").arg(name), dir))
}

fn on_newer_driver(name: &str) -> Result<(Run, TempDir), Missing> {
    let (run, dir) = case(name)?;
    let driver = stack::compile_driver(NEWER_DRIVER, &softgpu::library(), dir.path())?;
    // The loader is to use the tables that it got from the getters, not those in the handles.
    let run = run.env("ZE_ENABLE_LOADER_DRIVER_DDI_PATH", "0");
    Ok((run.drivers([driver]), dir))
}

#[test]
fn out_of_order_list_gets_no_added_command_and_its_kernels_overlap() {
    let (run, _dir) = need!(case("event-for-each-kernel"));
    let traced = Traced::new(run.softgpu("+overlap+kernel-time=500000000"), &[]);
    assert_eq!(
        appends(&traced.log),
        [("zeCommandListAppendLaunchKernel", 100)].into()
    );
    traced.assert_all_timed();
    let ran = &traced.log.executions;
    assert!(ran[1].start_ns < ran[0].end_ns, "{ran:?}");
}

#[test]
fn device_never_waits_for_a_host_signal_of_ours() {
    let (run, _dir) = need!(case("replayed-copies"));
    let traced = Traced::new(
        run.softgpu("+fail=zeEventHostSignal:OUT_OF_HOST_MEMORY"),
        &[],
    );
    assert_eq!(traced.log.count("zeEventHostSignal"), 0);
    assert_eq!(traced.report["commands"]["submitted"], 1000);
}

#[test]
fn command_starts_after_its_cause_on_a_slow_clock() {
    let (run, dir) = need!(on_newer_driver("held-back-copy"));
    let (trace, file) = (Trace::default(), dir.path().join("timeline.json"));
    run.recorded(&trace, &[]).success();
    trace.command("export").arg("-o").arg(&file).success();
    let timeline: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let [signal, copy] = ["zeEventHostSignal", "zeCommandListAppendMemoryCopy(M2M)"].map(|name| {
        let mut events = timeline["traceEvents"].as_array().unwrap().iter();
        let span = events.find(|it| it["name"] == name && it["ph"] == "X");
        span.unwrap()["ts"].as_f64().unwrap()
    });
    assert!(copy >= signal, "{copy} < {signal}");
}

#[test]
fn event_has_the_timestamps_of_a_function_newer_than_the_pin() {
    let (run, _dir) = need!(on_newer_driver("newer-signal"));
    Traced::new(run.env("SOFTGPU_PERSONA", "24.35"), &[]).assert_all_timed();
}

#[test]
fn list_with_an_unknown_descriptor_is_left_alone() {
    let (run, _dir) = need!(on_newer_driver("updated-signal"));
    let (run, alone) = (run.arg("0x7fff004f"), LogFile::default());
    run.clone().softgpu_log(&alone).success();
    let traced = Traced::new(run, &[]);
    assert_eq!(appends(&traced.log), appends(&alone.read()));
    assert_eq!(
        traced.report["commands"]["codes"],
        json!({"unknown-descriptor": 1})
    );
}

#[test]
fn kernel_of_a_mutable_list_is_timed_after_its_event_was_updated() {
    let (run, _dir) = need!(case("updated-signal"));
    assert_eq!(
        Traced::new(run.arg("0x20016"), &[]).assert_all_timed(),
        ["tick"]
    );
}

#[test]
fn each_kernel_of_a_graph_has_a_row() {
    let (run, _dir) = need!(case("graph"));
    let traced = Traced::new(run, &[]);
    assert_eq!(traced.log.kernels(), ["tick", "tock"].repeat(5));
    assert_eq!(traced.assert_all_timed(), ["tick", "tock"]);
}

#[test]
fn kernel_of_a_late_exit_handler_keeps_its_name() {
    let (run, _dir) = need!(case("at-exit"));
    let Traced { report, log, .. } = Traced::new(run, &[]);
    assert_eq!(log.kernels(), ["tick"]);
    assert_eq!(report["device"][0]["name"], "tick");
}

#[test]
fn intels_leak_checker_finds_the_same_leaks() {
    let (run, _dir) = need!(case("one-copy"));
    let run = run.env("ZE_ENABLE_VALIDATION_LAYER", "1");
    let run = run.env("ZEL_ENABLE_BASIC_LEAK_CHECKER", "1");
    let leaks = |outcome: &Outcome| -> Vec<String> {
        let lines = outcome.stdout.lines().chain(outcome.stderr.lines());
        lines
            .filter(|it| it.contains("LEAK"))
            .map(Into::into)
            .collect()
    };
    let (alone, traced) = (leaks(&run.success()), Traced::new(run, &[]));
    assert!(!alone.is_empty());
    assert_eq!(leaks(&traced.outcome), alone);
    traced.assert_all_timed();
}
