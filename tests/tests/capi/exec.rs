//! `zetrace exec`, and the same options of `run`.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Missing, Run, need, scratch, stack};

use crate::{SUITE, WORKLOAD, assert_has, compiled, newest_loader};

const LAUNCH: &str = "zeCommandListAppendLaunchKernel";

/// The example that prints each call on stderr.
fn printer() -> PathBuf {
    build::debug(Artefact::Example("layer"))
}

/// A layer in C with one getter, which prints `NAME` in each `zeContextCreate`. It links the loader.
fn small_layer(name: &'static str) -> Result<PathBuf, Missing> {
    let source = format!(
        "#include <stdio.h>
        #include <ze_ddi.h>
        static ze_pfnContextCreate_t next;
        static ze_result_t create(ze_driver_handle_t driver, const ze_context_desc_t *desc, ze_context_handle_t *out) {{
            fputs(\"{name} \", stderr);
            return next(driver, desc, out);
        }}
        ze_result_t zeGetContextProcAddrTable(ze_api_version_t version, ze_context_dditable_t *table) {{
            next = table->pfnCreate, table->pfnCreate = create;
            return ZE_RESULT_SUCCESS;
        }}
        void *keeps_the_loader = zeInit;"
    );
    compiled(name, &source, &["-shared".as_ref(), "-fPIC".as_ref()])
}

pub(crate) fn workload() -> Result<Run, Missing> {
    Ok(Run::new(compiled("workload", WORKLOAD, &[])?)
        .loader(&newest_loader()?)
        .softgpu("newest"))
}

#[test]
fn a_users_layer_runs_under_each_loader_and_nothing_is_left_behind() {
    let (dir, run) = (scratch(), need!(workload()));
    let untraced = run.success().stdout;
    for loader in need!(stack::loaders()) {
        let run = run
            .clone()
            .loader(&loader)
            .env("TMPDIR", dir.path())
            .dir(dir.path());
        let outcome = run
            .exec(["--layer".as_ref(), printer().as_os_str()])
            .success();
        assert_eq!(outcome.stdout, untraced);
        assert_has(&outcome.stderr, &format!("{LAUNCH}("));
        assert!(!outcome.stderr.contains("warning"), "{outcome}");
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn several_layers_run_in_their_order_above_intels_validation() {
    let [first, second] = [need!(small_layer("first")), need!(small_layer("second"))];
    let options = [
        "--layer".as_ref(),
        first.as_os_str(),
        "--layer".as_ref(),
        second.as_os_str(),
    ];
    assert_eq!(
        need!(workload()).exec(options).success().stderr,
        "first second "
    );

    let misuse = need!(compiled(
        "misuse",
        include_str!("../../programs/misuse.c"),
        &[]
    ));
    let log = level_zero_tests::softgpu::LogFile::default();
    let run = Run::new(misuse)
        .loader(&need!(newest_loader()))
        .softgpu("newest")
        .softgpu_log(&log);
    let run = run
        .env("ZE_ENABLE_VALIDATION_LAYER", "1")
        .env("ZE_ENABLE_PARAMETER_VALIDATION", "1");
    let outcome = run
        .exec(["--layer".as_ref(), printer().as_os_str()])
        .success();
    assert_has(
        &outcome.stderr,
        "pMemAccessProperties: null) = ERROR_INVALID_NULL_POINTER",
    );
    assert_eq!(log.read().count("zeDeviceGetMemoryAccessProperties"), 0);
}

#[test]
fn under_run_a_layer_sees_the_programs_calls_and_none_of_the_timings() {
    let (trace, run, layer) = (Trace::default(), need!(workload()), printer());
    let options = ["--layer", layer.to_str().unwrap()];
    let names = |run: Run| {
        let stderr = run.success().stderr;
        let calls = stderr
            .lines()
            .filter_map(|it| Some(it.split_once('(')?.0.to_owned()));
        calls
            .filter(|it| it.starts_with("ze") && !it.contains(' '))
            .collect::<Vec<_>>()
    };
    let recorded = names(
        run.clone()
            .recorded(&trace, &["--quiet", options[0], options[1]]),
    );
    assert_eq!(recorded, names(run.exec(options)));
    assert_eq!(
        trace.calls()[LAUNCH],
        recorded.iter().filter(|it| *it == LAUNCH).count() as u64
    );
    assert_eq!(trace.report()["commands"]["untimed"], 0);
}

#[test]
fn run_records_a_tool_on_our_tracing_layer_and_on_the_restored_tracer() {
    let loader = need!(newest_loader());
    let [zel, zet] = [
        need!(compiled("zel", SUITE, &[])),
        need!(compiled("zet", SUITE, &["-DZET".as_ref()])),
    ];
    for (program, options) in [
        (&zel, &["--tracing-layer"][..]),
        (&zel, &["--tracing-layer", "--mechanism", "zel"]),
        (&zet, &["--zet-tracer"]),
    ] {
        let (trace, run) = (
            Trace::default(),
            Run::new(program).loader(&loader).softgpu("newest"),
        );
        run.arg("enabled_again_in_a_call")
            .recorded(&trace, options)
            .success();
        assert_eq!(trace.calls()["zeDriverGetApiVersion"], 2, "{options:?}");
    }
}

#[test]
fn the_program_keeps_its_ending_and_an_unused_layer_is_reported() {
    let shell = |script: &str| {
        Run::new("sh")
            .args(["-c", script])
            .exec(["--tracing-layer"])
            .output()
    };
    let outcome = shell("echo out; exit 7");
    assert_eq!(
        (outcome.status.code(), &*outcome.stdout),
        (Some(7), "out\n")
    );
    assert_has(&outcome.stderr, "no loader opened the tracing layer");
    assert_eq!(
        shell("kill -s RTMIN $$; sleep 5").status.signal(),
        Some(libc::SIGRTMIN())
    );
    assert_has(&shell("env -i /bin/true").stderr, "so it had no layer");
    let outcome = Run::new("true").exec(["--zet-tracer"]).success();
    assert_has(&outcome.stderr, "no loader opened the layer");
}

#[test]
fn a_file_that_is_no_layer_is_refused_before_the_program_starts() {
    let (dir, loader, layer) = (scratch(), need!(newest_loader()), printer());
    std::fs::write(dir.path().join("text.so"), "text").unwrap();
    for (file, cause) in [
        (dir.path().join("absent.so"), "No such file"),
        (dir.path().join("text.so"), "not a 64-bit ELF file"),
        (loader.lib.join("libstdc++.so.6"), "exports no getter"),
        (loader.library(), "is a loader"),
        (layer.clone(), "given twice"),
    ] {
        let run = zetrace(["exec", "--layer"])
            .arg(&layer)
            .arg("--layer")
            .arg(&file);
        let outcome = run.args(["echo", "started"]).output();
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(1), ""));
        assert_has(&outcome.stderr, cause);
        assert_has(&outcome.stderr, file.to_str().unwrap());
    }
}

#[test]
fn the_program_runs_on_without_a_layer_that_does_not_open() {
    let source =
        "extern int absent; int *uses = &absent; int zeGetGlobalProcAddrTable(void) { return 0; }";
    let layer = need!(compiled(
        "broken",
        source,
        &["-shared".as_ref(), "-fPIC".as_ref()]
    ));
    let outcome = need!(workload())
        .exec(["--layer".as_ref(), layer.as_os_str()])
        .success();
    assert_has(&outcome.stdout, ": ok");
    assert_has(&outcome.stderr, "runs without the layer");
    assert_has(&outcome.stderr, "undefined symbol: absent");
}

#[test]
fn a_tool_may_make_its_first_calls_on_a_small_stack() {
    let zel = need!(compiled("zel", SUITE, &[]));
    let zet = need!(compiled("zet", SUITE, &["-DZET".as_ref()]));
    // The second calls the driver from a hook. With neither optimised, that takes more than 16 KiB.
    for (program, option, kib) in [(zel, "--tracing-layer", "16"), (zet, "--zet-tracer", "28")] {
        let run = Run::new(program).loader(&need!(newest_loader()));
        run.softgpu("newest")
            .args(["small_stack", kib])
            .exec([option])
            .success();
    }
}

#[test]
fn the_next_layer_of_the_variable_is_in_the_chain_once() {
    let (next, layer) = (need!(small_layer("first")), printer());
    let run = need!(workload()).env("LEVEL_ZERO_NEXT_LAYER", next);
    let options = [
        "--zet-tracer".as_ref(),
        "--layer".as_ref(),
        layer.as_os_str(),
    ];
    let stderr = run.exec(options).success().stderr;
    assert_eq!(stderr.matches("first ").count(), 1, "{stderr}");
}
