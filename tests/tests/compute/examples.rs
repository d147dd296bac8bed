//! The crate's examples, with kernels that run, and under Intel's validation layer.

use std::path::PathBuf;
use std::sync::LazyLock;

use level_zero_compute::{Gpu, Module};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::softgpu::{Execution, LogFile};
use level_zero_tests::stack::{self, OpenCl};
use level_zero_tests::{Missing, Outcome, Run, isolated, need, root, scratch};

fn source(file: &str) -> String {
    std::fs::read_to_string(root().join("compute/examples").join(file)).unwrap()
}

/// Holds the SPIR-V, and what PoCL has compiled.
fn folder() -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("compute");
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

pub(crate) fn spirv() -> Result<PathBuf, Missing> {
    static SPIRV: LazyLock<Result<PathBuf, Missing>> =
        LazyLock::new(|| stack::compile_spirv("kernels", &source("kernels.cl"), &folder()));
    SPIRV.clone()
}

/// An example under the newest loader, with the validation layer's checks.
pub(crate) fn example(name: &'static str) -> Result<Run, Missing> {
    let run = Run::new(build::debug(Artefact::Example(name)))
        .loader(&stack::loader(stack::LOADERS[stack::LOADERS.len() - 1])?)
        .env("ZE_ENABLE_VALIDATION_LAYER", "1")
        .env("ZE_ENABLE_PARAMETER_VALIDATION", "1")
        .env("ZEL_ENABLE_BASIC_LEAK_CHECKER", "1");
    // See `handle_tracking_knows_no_component_of_sysman`.
    Ok(run.env(
        "ZE_ENABLE_HANDLE_LIFETIME",
        if name == "monitor" { "0" } else { "1" },
    ))
}

fn executing(run: Run, persona: &str) -> Result<Run, Missing> {
    Ok(run
        .arg(spirv()?)
        .softgpu(&format!("{persona}+execute"))
        .opencl(&OpenCl::pocl()?, &folder()))
}

#[track_caller]
pub(crate) fn assert_no_leak(outcome: &Outcome) {
    let text = format!("{}{}", outcome.stdout, outcome.stderr);
    assert!(
        text.contains("zeContextCreate = "),
        "the leak checker did not run: {outcome}"
    );
    assert!(!text.contains("LEAK"), "{outcome}");
}

#[test]
fn the_examples_are_short() {
    for (file, most_lines, unsafe_blocks) in [("saxpy.rs", 24, 1), ("monitor.rs", 39, 0)] {
        let source = source(file);
        assert!(source.lines().count() <= most_lines, "{file}");
        assert_eq!(source.matches("unsafe").count(), unsafe_blocks, "{file}");
    }
    let manual = std::fs::read_to_string(root().join("docs/guides/compute.md")).unwrap();
    assert!(manual.contains(source("saxpy.rs").split_once("\n\n").unwrap().1));
}

#[test]
fn saxpy_computes() {
    for persona in ["newest", "24.35"] {
        let outcome = need!(executing(need!(example("saxpy")), persona)).success();
        assert!(
            outcome.stdout.starts_with("[12.0, 24.0, 36.0, 48.0]\n"),
            "{outcome}"
        );
        assert_no_leak(&outcome);
    }
}

#[test]
fn a_copy_overlaps_a_kernel() {
    // On a virtual clock the host's speed does not decide what overlaps.
    let (log, persona) = (
        LogFile::default(),
        "newest+clock=virtual+kernel-time=1000000",
    );
    let outcome = need!(executing(need!(example("overlap")), persona))
        .softgpu_log(&log)
        .success();
    let values = "[1000.0, 1000.0]\n[1001.0, 1001.0]\n[1002.0, 1002.0]\n[1003.0, 1003.0]\n";
    assert!(outcome.stdout.starts_with(values), "{outcome}");
    assert!(outcome.stdout.contains("computed after 4.0"), "{outcome}");
    assert_no_leak(&outcome);

    let ran = log.read().executions;
    let kernel = ran.iter().find(|it| it.kernel.is_some()).unwrap();
    let overlaps = |it: &Execution| {
        it.function.ends_with("Copy") && it.start_ns < kernel.end_ns && kernel.start_ns < it.end_ns
    };
    assert!(ran.iter().any(overlaps), "{ran:#?}");
}

#[test]
fn the_monitor_reads_an_idle_device() {
    let outcome = need!(example("monitor")).softgpu("newest").success();
    for line in [
        "  power: 20 W\n",
        ": 30 °C\n",
        "  memory: 16384 of 16384 MiB free\n",
        ": 0% busy\n",
    ] {
        assert!(outcome.stdout.contains(line), "{outcome}");
    }
    assert_no_leak(&outcome);
}

/// A fault of the layer: it refuses the handles that the driver has just listed.
#[test]
fn handle_tracking_knows_no_component_of_sysman() {
    let (log, run) = (
        LogFile::default(),
        need!(example("monitor")).softgpu("newest"),
    );
    let outcome = run
        .env("ZE_ENABLE_HANDLE_LIFETIME", "1")
        .softgpu_log(&log)
        .output();
    assert!(
        outcome.stderr.contains("ERROR_INVALID_NULL_HANDLE"),
        "{outcome}"
    );
    let calls = ["zesDeviceEnumPowerDomains", "zesPowerGetEnergyCounter"];
    assert_eq!(calls.map(|it| log.read().count(it)), [2, 0]);
}

#[test]
fn an_error_has_the_compilers_log() {
    let (spirv, pocl, cache) = (need!(spirv_of_child()), need!(OpenCl::pocl()), scratch());
    let loader = need!(stack::loader("1.33.1"));
    let setup = |run: Run| {
        run.loader(&loader)
            .softgpu("newest+execute")
            .opencl(&pocl, cache.path())
            .env("SPIRV", &spirv)
    };
    isolated("build log", setup, || {
        let (gpu, code) = (Gpu::new(0).unwrap(), std::fs::read(&spirv).unwrap());
        let binary = Module::new(&gpu, &code)
            .unwrap()
            .object()
            .native_binary()
            .unwrap();
        Module::new(&gpu, &binary).unwrap().kernel("saxpy").unwrap();

        let error = Module::with_flags(&gpu, &code, "-cl-no-such-flag").unwrap_err();
        let first_line = error.build_log().unwrap().lines().next().unwrap();
        assert!(
            error.to_string().contains(&format!("\n  | {first_line}")),
            "{error}"
        );
    });
}

/// The SPIR-V that the parent of an isolated case has compiled, and names in `SPIRV`.
fn spirv_of_child() -> Result<PathBuf, Missing> {
    std::env::var_os("SPIRV").map_or_else(spirv, |path| Ok(path.into()))
}
