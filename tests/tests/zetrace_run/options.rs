//! Filters, injected faults, and the choice of a loader and a driver.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use level_zero_tests::softgpu::LogFile;
use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Run, need, scratch, stack};

use crate::{HOST_ONLY, Live, POLL, assert_has, newest_loader, polls, traced, traced_program};

#[test]
fn filters_choose_functions_by_pattern() {
    let trace = Trace::default();
    let options = [
        "--host-only",
        "--only",
        "zeContext*,zeDeviceGe?",
        "--except",
        "*Create",
    ];
    need!(traced(&["poll", "2"]))
        .recorded(&trace, &options)
        .success();
    let expected = [("zeContextDestroy", 1), (POLL, 2), ("zeDeviceGet", 1)];
    assert_eq!(
        trace.calls(),
        expected.map(|(name, it)| (name.into(), it)).into()
    );
}

#[test]
fn log_shows_calls_while_the_program_runs() {
    let trace = Trace::default();
    let options = ["--host-only", "--log", "--only", POLL];
    let mut live = Live::start(&need!(traced(&["obey"])).recorded(&trace, &options));
    for _ in 0..2 {
        live.tell("1");
        assert_has(&live.stderr(), "zeContextGetStatus(hContext: 0x");
    }
    assert!(live.finish().success());
}

#[test]
fn injected_error_is_recorded_and_never_reaches_the_driver() {
    for (when, printed, errors) in [
        ("3", "0 0 E 0 0 ", 1),
        ("2..3", "0 E E 0 0 ", 2),
        ("4+", "0 0 0 E E ", 2),
    ] {
        let (trace, log) = (Trace::default(), LogFile::default());
        let rule = format!("zeMemAllocDevice:error=OUT_OF_DEVICE_MEMORY:when={when}");
        let options = ["--host-only", "--only", "zeMem*", "--inject", &rule];
        let run = need!(traced(&["allocate"])).softgpu_log(&log);
        let outcome = run.recorded(&trace, &options).success();
        assert_eq!(outcome.stdout, printed.replace('E', "0x70000003"));
        let row = &trace.report()["api"][0];
        assert_eq!([&row["calls"], &row["errors"]], [5, errors]);
        assert_eq!(log.read().count("zeMemAllocDevice"), 5 - errors);
    }
}

#[test]
fn injected_delay_is_part_of_the_call() {
    for mechanism in ["layer", "zel"] {
        let (trace, rule) = (Trace::default(), "zeContextGetStatus:delay=30ms");
        let options = [
            "--host-only",
            "--only",
            POLL,
            "--inject",
            rule,
            "--mechanism",
            mechanism,
        ];
        need!(traced(&["poll", "2"]))
            .recorded(&trace, &options)
            .success();
        assert!(trace.report()["api"][0]["total_ns"].as_u64().unwrap() >= 60_000_000);
    }
}

#[test]
fn mistyped_name_is_wrong_usage_and_suggests_the_nearest() {
    for (option, value, nearest) in [
        ("--only", "zeMemAlocDevice", "zeMemAllocDevice"),
        ("--except", "zememfree", "zeMemFree"),
        ("--inject", "zeInti:delay=1s", "zeInit"),
        (
            "--inject",
            "zeInit:error=OUT_OF_DEVCE_MEMORY",
            "OUT_OF_DEVICE_MEMORY",
        ),
    ] {
        let outcome = zetrace(["run", option, value, "echo", "ran"]).output();
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(2), ""));
        assert_has(&outcome.stderr, &format!("did you mean {nearest}?"));
    }
}

#[test]
fn persona_in_the_programs_place_is_pointed_out() {
    for (word, is_persona) in [("24.35", true), ("absent", false)] {
        let outcome = zetrace(["run", "--softgpu", word, "--", "echo"]).output();
        assert_eq!(
            outcome.stderr.contains("--softgpu="),
            is_persona,
            "{outcome}"
        );
    }
}

#[test]
fn built_in_gpu_and_a_named_loader_need_no_variables() {
    let program = Run::new(need!(traced_program())).args(["poll", "4", "maps"]);
    for loader in need!(stack::loaders()) {
        let (trace, file) = (Trace::default(), loader.library());
        let options = [
            "--host-only",
            "--softgpu=24.35",
            "--loader",
            file.to_str().unwrap(),
        ];
        let outcome = program.clone().recorded(&trace, &options).success();
        assert_has(
            &outcome.stdout,
            file.canonicalize().unwrap().to_str().unwrap(),
        );
        assert_eq!(polls(&trace), 4);
    }
}

/// `programs/traced.c`, which finds its loader through a path in its own file.
fn linked_with(dir: &Path, loader: &stack::Loader, tags: &str) -> PathBuf {
    let source = level_zero_tests::root().join("tests/programs/traced.c");
    std::os::unix::fs::symlink(&loader.lib, dir.join("lib")).unwrap();
    Run::new("cc")
        .args(["-pthread", "-isystem"])
        .args([stack::headers().unwrap(), source, loader.library()])
        .arg(format!(
            "-Wl,--allow-shlib-undefined,{tags},-rpath,$ORIGIN/lib"
        ))
        .dir(dir)
        .success();
    dir.join("a.out")
}

#[test]
fn program_gets_the_libraries_that_it_gets_without_zetrace() {
    need!(traced_program());
    let libraries = |maps: String| -> BTreeSet<String> {
        let paths = maps
            .lines()
            .filter_map(|line| line.split_whitespace().nth(5));
        let is_library = |path: &&str| path.contains(".so") && !path.contains("/zetrace-");
        paths.filter(is_library).map(Into::into).collect()
    };
    // Conda's loaders bring their own libstdc++, and the older one knows no ZEL_LIBRARY_PATH.
    for version in ["1.9.9", "1.33.1"] {
        for tags in ["--disable-new-dtags", "--enable-new-dtags"] {
            let (dir, trace) = (scratch(), Trace::default());
            let program = linked_with(dir.path(), &need!(stack::loader(version)), tags);
            let run = Run::new(program)
                .args(["poll", "6", "maps"])
                .softgpu("newest");
            let plain = libraries(run.success().stdout);
            assert!(
                plain
                    .iter()
                    .any(|it| it.contains(&format!("{version}/lib/libstdc++")))
            );
            let outcome = run.recorded(&trace, HOST_ONLY).success();
            assert_eq!(libraries(outcome.stdout), plain, "{version} {tags}");
            assert_eq!(polls(&trace), 6, "{version} {tags}");
        }
    }
}

#[test]
fn loader_that_zetrace_cannot_foresee_is_traced() {
    need!(traced_program());
    let (dir, trace) = (scratch(), Trace::default());
    let program = linked_with(dir.path(), &need!(newest_loader()), "--disable-new-dtags");
    let run = Run::new("env")
        .arg(program)
        .args(["poll", "6"])
        .softgpu("newest");
    run.recorded(&trace, HOST_ONLY).success();
    assert_eq!(polls(&trace), 6);
}

#[test]
fn named_loader_wins_over_the_programs_own() {
    need!(traced_program());
    let (dir, trace) = (scratch(), Trace::default());
    let program = linked_with(dir.path(), &need!(newest_loader()), "--disable-new-dtags");
    let other = need!(stack::loader("1.29.0")).library();
    let options = [
        "--host-only",
        "--softgpu",
        "--loader",
        other.to_str().unwrap(),
    ];
    let outcome = Run::new(program)
        .args(["poll", "6", "maps"])
        .recorded(&trace, &options)
        .success();
    assert_has(&outcome.stdout, "libze_loader.so.1.29.0");
    assert!(
        !outcome.stdout.contains("libze_loader.so.1.33"),
        "{outcome}"
    );
    assert_eq!(polls(&trace), 6);
}

#[test]
fn intels_validation_layer_runs_if_and_only_if_the_user_enabled_it() {
    let dir = scratch();
    let misuse = need!(stack::compile_c(
        include_str!("../../programs/misuse.c"),
        dir.path()
    ));
    let function = "zeDeviceGetMemoryAccessProperties";
    for loader in need!(stack::loaders()) {
        for (enabled, reaches_driver) in [("1", 0), ("0", 1)] {
            let (trace, log) = (Trace::default(), LogFile::default());
            let run = Run::new(&misuse)
                .loader(&loader)
                .softgpu("newest")
                .softgpu_log(&log);
            let run = run
                .env("ZE_ENABLE_VALIDATION_LAYER", enabled)
                .env("ZE_ENABLE_PARAMETER_VALIDATION", "1");
            run.recorded(&trace, &["--host-only", "--quiet"]).success();
            let counts = (trace.calls()[function], log.read().count(function));
            assert_eq!(counts, (1, reaches_driver), "{}", loader.version);
        }
    }
}

#[test]
fn unknown_persona_is_wrong_usage_and_starts_nothing() {
    for (persona, part) in [
        ("bogus", "the known ones are newest, 23.05, "),
        ("24.35+device=2", "device"),
        ("24.35+devices=0", "64"),
    ] {
        let (trace, option) = (Trace::default(), format!("--softgpu={persona}"));
        let run = Run::new("echo").arg("started").recorded(&trace, &[&option]);
        for run in [run, zetrace(["doctor", &option])] {
            let outcome = run.output();
            assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(2), ""));
            assert_has(outcome.stderr.split_once("': ").unwrap().1, part);
        }
        assert!(!trace.path().exists());
    }
}
