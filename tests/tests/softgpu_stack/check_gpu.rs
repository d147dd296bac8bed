//! `cargo xtask check-gpu`: each check passes on the software GPU, and fails where that has a fault.

use std::collections::BTreeMap;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::{self, OpenCl, RealDriver};
use level_zero_tests::{Missing, Outcome, Run, need, root, scratch, softgpu, zetrace};

use crate::newest_loader;

fn checks() -> Run {
    let run = Run::new(build::debug(Artefact::Bin("level-zero-gpu-check")));
    run.arg("--zetrace").arg(zetrace::binary())
}

/// Puts `run` on the software GPU, with kernels that really run.
fn executing(run: Run, persona: &str) -> Result<Run, Missing> {
    let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("check-gpu");
    let run = run.loader(&newest_loader()?);
    let run = run.softgpu(&format!("{persona}+execute"));
    Ok(run.opencl(&OpenCl::pocl()?, &cache))
}

/// Each check's verdict, by the check's name.
fn verdicts(outcome: &Outcome) -> BTreeMap<&str, &str> {
    let mut verdicts = BTreeMap::new();
    for line in outcome.stdout.lines() {
        let mut words = line.split_whitespace();
        if let (Some(verdict @ ("pass" | "FAIL" | "skip")), Some(check)) =
            (words.next(), words.next())
        {
            verdicts.insert(check, verdict);
        }
    }
    verdicts
}

#[track_caller]
fn assert_fails(run: Run, check: &str, cause: &str) {
    let outcome = run.args(["--only", check]).output();
    assert_eq!(verdicts(&outcome), [(check, "FAIL")].into(), "{outcome}");
    assert!(outcome.stdout.contains(cause), "{outcome}");
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
}

#[test]
fn every_check_passes_and_the_manual_names_each() {
    let xtask = Run::new(build::debug(Artefact::Bin("xtask"))).args(["check-gpu", "--debug"]);
    let xtask = xtask.timeout(std::time::Duration::from_secs(600));
    let outcome = need!(executing(xtask, "newest")).success();
    let summary = "\n12 passed, 0 failed, 0 skipped\n";
    assert!(outcome.stdout.ends_with(summary), "{outcome}");
    assert!(outcome.stdout.contains("Loader: 1.33.1"), "{outcome}");

    let manual = std::fs::read_to_string(root().join("docs/guides/check-your-gpu.md")).unwrap();
    for check in verdicts(&outcome).keys() {
        assert!(manual.contains(&format!("`{check}`")), "{check}");
    }
}

#[test]
fn what_a_machine_lacks_is_skipped() {
    let only = ["--only", "routes,metric-queries,metric-samples"];
    for persona in ["24.35+metrics=none", "24.35+metrics=denied"] {
        let outcome = need!(executing(checks(), persona)).args(only).success();
        let summary = "\n0 passed, 0 failed, 3 skipped\n";
        assert!(outcome.stdout.ends_with(summary), "{outcome}");
    }
}

#[test]
fn a_fault_of_the_driver_fails_its_check_with_the_cause() {
    for (fault, check, cause) in [
        ("lose=2", "copies", "DEVICE_LOST"),
        ("clock=virtual", "clock", "the device counted"),
        (
            "clock=virtual+kernel-time=9000000000",
            "timing",
            "the host measured only",
        ),
        (
            "bits=8/8+kernel-time=30000000",
            "durations",
            "a kernel took",
        ),
        (
            "fail=zeEventQueryKernelTimestamp:UNKNOWN",
            "timing-events",
            "is untimed",
        ),
        (
            "fail=zeEventQueryKernelTimestamp:UNKNOWN",
            "zetrace-layer",
            "22 submitted and 0 timed",
        ),
        ("fail=zesDeviceGet:UNKNOWN", "sysman", "zesDeviceGet"),
        (
            "fail=zetMetricQueryGetData:UNKNOWN",
            "metric-queries",
            "no values",
        ),
        (
            "fail=zetMetricStreamerReadData:UNKNOWN",
            "metric-samples",
            "ERROR_UNKNOWN",
        ),
    ] {
        let run = need!(executing(checks(), &format!("newest+{fault}")));
        assert_fails(run, check, cause);
    }
}

#[test]
fn a_kernel_that_does_not_run_gives_wrong_values() {
    let run = checks().loader(&need!(newest_loader())).softgpu("newest");
    for check in ["kernel", "routes", "zetrace-zel"] {
        assert_fails(run.clone(), check, "1024 of 1024 values are wrong");
    }
}

#[test]
fn a_hang_and_a_crash_are_findings() {
    let run = checks().loader(&need!(newest_loader()));
    let hanging = run.clone().softgpu("newest+clock=manual");
    assert_fails(hanging.args(["--timeout", "3"]), "copies", "hung for 3s");

    let source = r#"
        #include "over_softgpu.h"
        ze_result_t zeGetModuleProcAddrTable(ze_api_version_t version, ze_module_dditable_t *table) {
            ze_result_t result = FILL(version, table);
            table->pfnCreate = (ze_pfnModuleCreate_t)abort;
            return result;
        }"#;
    let dir = scratch();
    let driver = need!(stack::compile_driver(
        source,
        &softgpu::library(),
        dir.path()
    ));
    // Newer loaders take the tables from the driver's handles, and would pass over the replacement.
    let run = checks().loader(&need!(stack::loader("1.21.2")));
    let outcome = run.drivers([driver]).args(["--only=kernel,clock"]).output();
    let expected = [("kernel", "FAIL"), ("clock", "pass")];
    assert_eq!(verdicts(&outcome), expected.into(), "{outcome}");
    assert!(outcome.stdout.contains("SIGABRT"), "{outcome}");
}

#[test]
fn the_result_has_no_path_and_no_name() {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let host = host.trim();
    let missing = "/home/alice/Top Secret Project/libdriver.so";
    let run = checks().loader(&need!(newest_loader()));
    let run = run
        .env("USER", "alice")
        .drivers([missing, "alice.so", host]);
    let outcome = run.env("ZE_AFFINITY_MASK", "0").output();
    assert_eq!(verdicts(&outcome), [("start", "FAIL")].into(), "{outcome}");
    for public in ["no Level Zero driver", "<path>", "ZE_AFFINITY_MASK=0"] {
        assert!(outcome.stdout.contains(public), "{outcome}");
    }
    for private in ["alice", "Secret", "/", &format!(" {host}:")] {
        assert!(!outcome.stdout.contains(private), "{outcome}");
    }
}

/// That driver discards the launch, so the check gets as far as the values.
#[test]
fn intels_compiler_builds_the_kernel() {
    need!(stack::part("compiler"));
    let dir = scratch();
    let answer = dir.path().join("answer");
    // The job of a child, since the parent cannot start children through that driver's own `ld.so`.
    let job = r#"{"Check": ["Kernel", {"index": 0, "count": 1}]}"#;
    let run = checks().real_driver(&need!(RealDriver::current()));
    let run = run.env("LEVEL_ZERO_GPU_CHECK_ANSWER", &answer);
    run.args(["--job", job]).success();
    let answer = std::fs::read_to_string(answer).unwrap();
    assert!(answer.contains("values are wrong"), "{answer}");
}
