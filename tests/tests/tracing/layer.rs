//! Our wrappers as a layer in real loaders, under programs that know nothing of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use level_zero::{Function, LevelZero, ze, zel};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::layer::LayerFolder;
use level_zero_tests::softgpu::{Log, LogFile, SYCL_MODES};
use level_zero_tests::stack::{self, Loader};
use level_zero_tests::{Missing, Outcome, Run, isolated, need, program, scratch};

const WORKLOAD: &str = include_str!("../../programs/workload.c");
const VALIDATION: &str = "libze_validation_layer.so.1";
const NEXT: &str = "LEVEL_ZERO_NEXT_LAYER";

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
    for (name, rest) in outcome
        .stderr
        .lines()
        .filter_map(|line| line.split_once('('))
    {
        // SYCL asks an older driver for its default context. That slot is empty, so no driver logs the call.
        if rest.ends_with(") = null") && log.count(name) == 0 {
            continue;
        }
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
                .softgpu(crate::PERSONA)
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
        let run = Run::new(&program).layer(&folder).softgpu(crate::PERSONA);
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
    let run = Run::new(program).layer(&folder).softgpu(crate::PERSONA);
    let outcome = run.under(valgrind, ["--error-exitcode=9"]).success();
    assert!(
        outcome.stderr.contains("zeCommandListAppendLaunchKernel("),
        "{outcome}"
    );
}

/// As with the driver of an NPU on a machine that has none.
#[test]
fn layer_changes_nothing_beside_a_driver_that_did_not_start() {
    const BROKEN: &str = "24.35+fail=zeInit:UNINITIALIZED";
    let dir = scratch();
    let program = need!(stack::compile_c(WORKLOAD, dir.path()));
    for loader in need!(stack::loaders()) {
        let folder = printer(&loader);
        for personas in [["25.40", BROKEN], [BROKEN, "25.40"]] {
            let run = Run::new(&program).loader(&loader).softgpus(&personas);
            let (alone, traced) = (run.success(), run.layer(&folder).success());
            assert_eq!(traced.stdout, alone.stdout);
            assert!(traced.stderr.contains("zeInit("), "{traced}");
        }
    }
}

fn misuse(loader: &Loader, dir: &Path) -> Result<Run, Missing> {
    let program = stack::compile_c(include_str!("../../programs/misuse.c"), dir)?;
    Ok(Run::new(program).loader(loader).softgpu(crate::PERSONA))
}

#[test]
fn layer_below_ours_logs_as_it_does_alone() {
    let dir = scratch();
    for version in ["1.29.0", "1.33.1"] {
        let loader = need!(stack::loader(version));
        let run = need!(misuse(&loader, dir.path()))
            .env("ZE_ENABLE_VALIDATION_LAYER", "1")
            .env("ZE_ENABLE_PARAMETER_VALIDATION", "1")
            .env("ZEL_ENABLE_LOADER_LOGGING", "1")
            .env("ZEL_LOADER_LOGGING_LEVEL", "trace")
            .env("ZEL_LOADER_LOG_CONSOLE", "1")
            .env("HOME", dir.path());
        let errors = |run: &Run| run.success().stderr.matches("ERROR (").count();
        let (alone, folder) = (errors(&run), printer(&loader));
        let chained = run.layer(&folder).env(NEXT, loader.lib.join(VALIDATION));
        assert!(alone > 0, "{version}");
        assert_eq!(errors(&chained), alone, "{version}");
    }
}

#[test]
fn loader_lists_the_layer_below_ours_among_its_parts() {
    for loader in need!(stack::loaders()) {
        for (next, expected) in [(loader.lib.join(VALIDATION), 1), (PathBuf::new(), 0)] {
            let mut folder = None;
            let setup = |run: Run| {
                let run = run.layer(folder.insert(printer(&loader)));
                run.softgpu(crate::PERSONA).env(NEXT, &next)
            };
            isolated(format!("{} {expected}", loader.version), setup, || {
                LevelZero::load().unwrap();
                let mut parts = [zel::ComponentVersion::default(); 8];
                // SAFETY: the loader is initialised, the symbol has this type, and the count fits.
                unsafe {
                    let loader = libloading::Library::new("libze_loader.so.1").unwrap();
                    let get = loader.get::<zel::PfnLoaderGetVersions>(b"zelLoaderGetVersions");
                    get.unwrap()(&mut 8, parts.as_mut_ptr()).check().unwrap();
                }
                let names = parts.iter().map(|it| it.component_name.to_string());
                assert_eq!(names.filter(|it| it.contains("valid")).count(), expected);
            });
        }
    }
}

/// Both read one variable, so the lower one finds itself named as its next layer.
#[test]
fn two_layers_of_this_crate_chain_and_none_chains_to_itself() {
    let (dir, loader) = (scratch(), need!(stack::loader("1.33.1")));
    let (folder, copy) = (printer(&loader), dir.path().join("second.so"));
    std::fs::copy(build::debug(Artefact::Example("layer")), &copy).unwrap();
    let run = need!(misuse(&loader, dir.path())).layer(&folder);
    for (next, layers) in [(&*copy, 2), (VALIDATION.as_ref(), 1), ("".as_ref(), 1)] {
        let outcome = run.clone().env(NEXT, next).success();
        let seen = outcome.stderr.matches("zeContextGetStatus(").count();
        assert_eq!(seen, layers, "{outcome}");
        assert!(!outcome.stderr.contains(NEXT), "{outcome}");
    }
}

#[test]
fn next_layer_that_is_too_old_for_the_loader_is_reported_once() {
    let (dir, loader) = (scratch(), need!(stack::loader("1.33.1")));
    let (folder, old) = (printer(&loader), need!(stack::loader("1.21.2")));
    let run = need!(misuse(&loader, dir.path())).layer(&folder);
    let outcome = run.env(NEXT, old.lib.join(VALIDATION)).success();
    assert_eq!(
        outcome.stderr.matches("misses calls").count(),
        1,
        "{outcome}"
    );
}

/// A loader drops for good each driver that answers `zeDriverGet` before it has been initialised.
#[test]
fn drivers_in_a_layer_are_those_that_the_program_has_initialised_so_far() {
    for version in ["1.29.0", "1.33.1"] {
        let (loader, mut folder) = (need!(stack::loader(version)), None);
        let setup = |run: Run| {
            let library = build::debug(Artefact::Example("suite_layer"));
            run.layer(folder.insert(LayerFolder::new(&library, &loader)))
                .softgpus(&["newest", "24.35"])
        };
        // SAFETY: the files are the loader and our layer, and those are the types of their functions.
        isolated(version, setup, || unsafe {
            let open = |name| libloading::Library::new(name).unwrap();
            let (loader, layer) = (open("libze_loader.so.1"), open(VALIDATION));
            let in_layer = layer.get::<extern "C" fn() -> usize>(b"count_drivers");
            let in_layer = in_layer.unwrap();
            let (mut count, mut desc) = (0, ze::InitDriverTypeDesc::default());
            desc.flags = ze::InitDriverTypeFlags::GPU;
            let new = loader.get::<<ze::InitDrivers as Function>::Pfn>(b"zeInitDrivers");
            new.unwrap()(&mut count, null_mut(), &mut desc)
                .check()
                .unwrap();
            assert_eq!((count, in_layer()), (1, 1));

            let old = loader.get::<<ze::Init as Function>::Pfn>(b"zeInit");
            old.unwrap()(Default::default()).check().unwrap();
            let get = loader.get::<<ze::DriverGet as Function>::Pfn>(b"zeDriverGet");
            count = 0;
            get.unwrap()(&mut count, null_mut()).check().unwrap();
            assert_eq!((count, in_layer()), (2, 2));
        });
    }
}
