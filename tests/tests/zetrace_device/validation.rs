//! Intel's validation layer below ours, where it sees the calls that timing adds.

use level_zero_tests::{Missing, Run, need, stack};

use crate::{NOT_ALL_TIMED, SCENARIOS, Traced, WORKLOAD, compile, scenarios};

const MISUSE: &str = include_str!("../../programs/misuse.c");

fn validated(run: Run) -> Run {
    run.env("ZE_ENABLE_VALIDATION_LAYER", "1")
        .env("ZE_ENABLE_PARAMETER_VALIDATION", "1")
        .env("ZE_ENABLE_HANDLE_LIFETIME", "1")
}

#[test]
fn c_program_is_timed_through_the_layer_of_every_loader() {
    let (program, _dir) = need!(compile(WORKLOAD));
    for loader in need!(stack::loaders()) {
        let run = Run::new(&program).loader(&loader).softgpu("newest");
        let traced = Traced::new(validated(run.arg("reset")), &[]);
        assert_eq!(traced.log.executions.len(), 12);
        assert_eq!(traced.outcome.stderr, "");
        traced.assert_all_timed();
    }
}

/// Has the layer print each call that it is given, and each error. Only this release logs by itself.
fn logged(run: Run) -> Result<Run, Missing> {
    Ok(validated(run.loader(&stack::loader("1.29.0")?))
        .env("ZEL_ENABLE_LOADER_LOGGING", "1")
        .env("ZEL_LOADER_LOGGING_LEVEL", "trace")
        .env("ZEL_LOADER_LOG_CONSOLE", "1"))
}

fn faults(traced: &Traced) -> Vec<&str> {
    let is_fault = |line: &&str| line.contains("ERROR (") && !line.contains("NOT_READY");
    traced.outcome.stderr.lines().filter(is_fault).collect()
}

#[test]
fn layer_sees_the_added_calls_and_refuses_none() {
    let (program, _dir) = need!(compile(SCENARIOS));
    let run = need!(logged(Run::new(program)));
    // A function that is fetched by name passes no layer of Intel's.
    let names = scenarios(&run, &[&NOT_ALL_TIMED[..], &["by-name"]].concat());
    let traced = Traced::new(run.args(names).softgpu("newest+kernel-time=50000"), &[]);
    assert_eq!(faults(&traced), [""; 0]);
    traced.assert_all_timed();
    for added in [
        "zeEventCreate",
        "zeEventHostReset",
        "zeEventQueryKernelTimestamp",
        "zeCommandListAppendBarrier",
        "zeCommandListAppendQueryKernelTimestamps",
        "zeDeviceGetGlobalTimestamps",
    ] {
        let seen = traced
            .outcome
            .stderr
            .matches(&format!("] {added}("))
            .count();
        assert!(seen > 0, "{added}");
        assert_eq!(seen as u64, traced.log.count(added), "{added}");
    }
}

/// The control. The driver refuses these calls with the same errors, so its log tells who did.
#[test]
fn layer_below_ours_refuses_misuse() {
    let (program, _dir) = need!(compile(MISUSE));
    let traced = Traced::new(need!(logged(Run::new(program))).softgpu("newest"), &[]);
    for function in ["zeDeviceGetMemoryAccessProperties", "zeContextGetStatus"] {
        assert_eq!(traced.log.count(function), 0, "{function}");
        let is_logged = faults(&traced).iter().any(|it| it.contains(function));
        assert!(is_logged, "{}", traced.outcome);
    }
}
