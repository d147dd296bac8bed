//! Our wrappers as a layer in real loaders, under programs that know nothing of them.

use std::collections::BTreeMap;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::layer::LayerFolder;
use level_zero_tests::softgpu::{Log, LogFile, SYCL_MODES};
use level_zero_tests::stack::{self, Loader};
use level_zero_tests::{Outcome, Run, isolated, need, program, scratch};

const WORKLOAD: &str = include_str!("../../programs/workload.c");

/// The example that prints each call on stderr.
fn printer(loader: &Loader) -> LayerFolder {
    LayerFolder::new(&build::debug(Artefact::Example("layer")), loader)
}

fn logged(run: Run) -> (Outcome, Log) {
    let log = LogFile::default();
    (run.softgpu_log(&log).success(), log.read())
}

/// Checks that the layer printed each call that the drivers logged, exactly once.
#[track_caller]
fn assert_same_calls(outcome: &Outcome, log: &Log, drivers: usize) {
    // A loader makes these calls of its own too, below every layer.
    const THE_LOADERS: [&str; 6] = [
        "zeInit",
        "zeInitDrivers",
        "zesInit",
        "zeDriverGet",
        "zeDriverGetProperties",
        "zeDriverGetExtensionProperties",
    ];
    let mut printed = BTreeMap::<String, u64>::new();
    for (name, _) in outcome
        .stderr
        .lines()
        .filter_map(|line| line.split_once('('))
    {
        *printed.entry(name.into()).or_default() += 1;
    }
    let mut logged = log.calls.clone();
    for calls in [&mut printed, &mut logged] {
        calls.retain(|name, _| !THE_LOADERS.contains(&name.as_str()));
        // It sorts several drivers by their devices.
        calls.retain(|name, _| {
            drivers == 1 || !["zeDeviceGet", "zeDeviceGetProperties"].contains(&name.as_str())
        });
    }
    assert!(logged.len() > 15, "{outcome}");
    assert_eq!(
        printed,
        logged,
        "{}",
        outcome.to_string().lines().next().unwrap()
    );
}

#[test]
fn suite_passes_in_a_layer_of_each_loader() {
    for loader in need!(stack::loaders()) {
        let mut folder = None;
        let setup = |run: Run| {
            let library = build::debug(Artefact::Example("suite_layer"));
            run.layer(folder.insert(LayerFolder::new(&library, &loader)))
                .softgpu("newest")
        };
        // SAFETY: the file is our layer, and that is the type of its function.
        isolated(loader.version, setup, || unsafe {
            let layer = libloading::Library::new("libze_validation_layer.so.1").unwrap();
            layer.get::<extern "C" fn()>(b"run_suite").unwrap()();
        });
    }
}

#[test]
fn layer_sees_each_call_of_a_c_program_once() {
    let dir = scratch();
    let program = need!(stack::compile_c(WORKLOAD, dir.path()));
    for loader in need!(stack::loaders()) {
        let folder = printer(&loader);
        for (personas, zel) in [
            (&["newest"][..], "0"),
            (&["newest", "24.35"], "0"),
            (&["newest"], "1"),
        ] {
            let run = Run::new(&program).layer(&folder).softgpus(personas);
            let (outcome, log) = logged(run.env("ZE_ENABLE_TRACING_LAYER", zel));
            assert_eq!(
                outcome.stdout.matches(": ok\n").count(),
                personas.len(),
                "{outcome}"
            );
            assert_same_calls(&outcome, &log, personas.len());
        }
    }
}

#[test]
fn layer_sees_each_call_of_sycl_even_those_fetched_by_name() {
    let python = need!(stack::python(include_str!("../../programs/sycl.py")));
    let [(_, default), _, (_, v2), _] = SYCL_MODES;
    for (version, persona, mode) in [
        ("1.33.1", "newest", default),
        ("1.29.0", "25.40", v2),
        ("1.21.2", "25.13", v2),
    ] {
        let folder = printer(&need!(stack::loader(version)));
        let run = python.clone().layer(&folder).softgpu(persona);
        let (outcome, log) = logged(mode.iter().fold(run, |run, (name, it)| run.env(name, it)));
        assert_eq!(outcome.stdout, "Level Zero software GPU: ok\n", "{outcome}");
        assert_same_calls(&outcome, &log, 1);
        assert!(
            mode != v2 || log.count("zexCounterBasedEventCreate2") > 0,
            "{log:?}"
        );
    }
}

#[test]
fn layer_chains_to_intels_validation_layer() {
    let dir = scratch();
    let program = need!(stack::compile_c(
        include_str!("../../programs/misuse.c"),
        dir.path()
    ));
    for loader in need!(stack::loaders()) {
        let folder = printer(&loader);
        let run = Run::new(&program).layer(&folder).softgpu("newest");
        let reached = |next: &str| {
            let run = run
                .clone()
                .env("LEVEL_ZERO_NEXT_LAYER", loader.lib.join(next));
            let (outcome, log) = logged(run.env("ZE_ENABLE_PARAMETER_VALIDATION", "1"));
            let seen = "pMemAccessProperties: null) = ERROR_INVALID_NULL_POINTER\n";
            assert!(outcome.stderr.contains(seen), "{outcome}");
            let warned = outcome.stderr.contains("cannot open LEVEL_ZERO_NEXT_LAYER");
            (log.count("zeDeviceGetMemoryAccessProperties"), warned)
        };
        assert_eq!(
            reached("libze_validation_layer.so.1"),
            (0, false),
            "{}",
            loader.version
        );
        assert_eq!(reached("absent.so"), (1, true), "{}", loader.version);
    }
}

#[test]
fn valgrind_finds_nothing_in_a_traced_c_program() {
    let (dir, valgrind) = (scratch(), need!(program("valgrind")));
    let program = need!(stack::compile_c(WORKLOAD, dir.path()));
    let folder = printer(&need!(stack::loader("1.33.1")));
    let run = Run::new(program).layer(&folder).softgpu("newest");
    let outcome = run.under(valgrind, ["--error-exitcode=9"]).success();
    assert!(
        outcome.stderr.contains("zeCommandListAppendLaunchKernel("),
        "{outcome}"
    );
}
