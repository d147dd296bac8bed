//! `needs`, `doctor`, the causes of an empty recording, and the demo.

use std::fs;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Run, need, program, scratch, stack};
use serde_json::{Value, json};

use crate::{HOST_ONLY, assert_has, newest_loader, traced};

/// A loader in the system's folders would spoil a test of having none.
fn has_system_loader() -> bool {
    // SAFETY: the library with this name is the loader.
    unsafe { libloading::Library::new("libze_loader.so.1") }.is_ok()
}

#[test]
fn empty_recording_names_its_cause_then_and_later() {
    let (idle, run) = (Run::new("true"), need!(traced(&[])));
    let mut cases = vec![
        (run.clone(), &["--paused"][..], "recording was paused"),
        (run.clone(), &["--only", "zes*"], "none of the functions"),
        (
            run.drivers(["/no/such/driver.so"]),
            &[],
            "there is no driver",
        ),
        (
            idle.clone().loader(&need!(newest_loader())),
            &[],
            "did not initialise",
        ),
    ];
    cases.extend((!has_system_loader()).then_some((
        idle,
        &["--softgpu"][..],
        "`sudo apt-get install libze1`",
    )));
    for (run, options, cause) in cases {
        let trace = Trace::default();
        assert_has(&run.recorded(&trace, options).output().stderr, cause);
        let report = trace.command("report").success();
        assert_has(&(report.stdout + &report.stderr), cause);
    }
}

fn needs(path: impl AsRef<std::ffi::OsStr>) -> Value {
    let needs = zetrace(["needs", "--format", "json"]).arg(path);
    serde_json::from_str(&needs.success().stdout).unwrap()
}

#[test]
fn binary_needs_what_its_newest_function_needs() {
    let dir = scratch();
    let source = "#include <ze_api.h>
        int main(void) { return zeInit(0) + zeCommandListHostSynchronize(0, 0) + zeInitDrivers(0, 0, 0); }";
    let answer = needs(need!(stack::compile_c(source, dir.path())));
    assert_eq!(
        answer["functions"],
        json!(["zeCommandListHostSynchronize", "zeInit", "zeInitDrivers"])
    );
    assert_eq!(
        answer["spec"],
        json!({"version": "1.10", "decided_by": ["zeInitDrivers"]})
    );
    assert_eq!(answer["driver"]["decided_by"], json!(["zeInitDrivers"]));
    let first = level_zero::ApiId::zeInitDrivers.first_driver().unwrap();
    assert_eq!(answer["driver"]["release"], first.name());
}

#[test]
fn recording_needs_what_was_called_and_not_refused() {
    let trace = Trace::default();
    let options = [
        "--host-only",
        "--inject",
        "zeMemAllocDevice:error=UNSUPPORTED_FEATURE",
    ];
    need!(traced(&["allocate", "by-name"]))
        .recorded(&trace, &options)
        .success();
    let answer = needs(trace.path());
    let driver = json!({"release": "24.22", "decided_by": ["zeIntelGetDriverVersionString"]});
    assert_eq!(answer["driver"], driver);
    assert_eq!(answer["refused"], json!(["zeMemAllocDevice"]));
    assert_has(
        &trace.command("needs").success().stdout,
        "24.22 or later\n  zeIntelGet",
    );
}

#[test]
fn needs_explains_what_it_cannot_read() {
    let dir = scratch();
    let cut = dir.path().join("cut");
    fs::write(&cut, &fs::read("/bin/sh").unwrap()[..40]).unwrap();
    for (path, cause) in [
        ("/bin/sh".as_ref(), "linked to no Level Zero function"),
        (cut.as_path(), "not a 64-bit ELF file"),
        (dir.path(), "holds no recording"),
    ] {
        let outcome = zetrace(["needs"]).arg(path).output();
        assert_eq!(outcome.status.code(), Some(1));
        assert_has(&outcome.stderr, cause);
    }
}

#[test]
fn doctor_tries_each_mechanism() {
    let run = zetrace(["doctor"]).loader(&need!(newest_loader()));
    for (release, zet) in [("24.35", "zet: works"), ("26.27", "zet: unusable")] {
        let printed = run
            .clone()
            .arg(format!("--softgpu={release}"))
            .success()
            .stdout;
        let found = [
            "release 1.33.1",
            release,
            "software GPU",
            "Routes: ",
            "layer: works",
            "zel: works",
            zet,
        ];
        found.iter().for_each(|part| assert_has(&printed, part));
    }
}

#[test]
fn doctor_survives_a_loader_that_crashes_or_is_absent() {
    let dir = scratch();
    let source = "int zeInit(int flags) { return *(volatile int *)0; }";
    fs::write(dir.path().join("bad.c"), source).unwrap();
    let compile =
        Run::new(need!(program("cc"))).args(["-shared", "bad.c", "-o", "libze_loader.so.1"]);
    compile.dir(dir.path()).success();
    let doctor = zetrace(["doctor"]);
    let mut cases = vec![
        (doctor.clone().libraries(dir.path()), "crashed"),
        (
            doctor.clone().args(["--loader", "/bin/sh"]),
            "no Level Zero loader",
        ),
    ];
    cases.extend((!has_system_loader()).then_some((doctor, "install the package")));
    for (run, cause) in cases {
        let outcome = run.output();
        assert_eq!(outcome.status.code(), Some(1), "{outcome}");
        assert_has(&outcome.stderr, cause);
    }
}

fn assert_demo_is_recorded(run: impl FnOnce(Run) -> Run) {
    let (trace, demo) = (Trace::default(), build::debug(Artefact::Example("demo")));
    run(Run::new(demo))
        .recorded(&trace, &[HOST_ONLY, &["--softgpu"]].concat())
        .success();
    assert_eq!(trace.calls()["zeCommandListAppendLaunchKernel"], 24);
    assert_eq!(trace.report()["complete"], true);
}

#[test]
fn demo_is_recorded_with_only_rust() {
    assert_demo_is_recorded(|run| run);
}

#[test]
fn demo_is_recorded_through_a_loader() {
    let loader = need!(newest_loader());
    assert_demo_is_recorded(|run| run.loader(&loader));
}
