//! Intel's own clients, as they are shipped: SYCL through dpctl, and pyzes.

use level_zero_tests::softgpu::{Log, LogFile, SYCL_MODES};
use level_zero_tests::{Run, need, stack};

use crate::newest_loader;

const SYCL: &str = include_str!("../../programs/sycl.py");
const SYSMAN: &str = include_str!("../../programs/sysman.py");

/// The script checks its bytes itself, and the log shows that this driver moved them.
fn run_sycl(run: Run, mode: &[(&str, &str)]) -> Log {
    let file = LogFile::default();
    let run = mode.iter().fold(run, |run, (name, it)| run.env(name, it));
    let outcome = run.softgpu_log(&file).success();
    assert_eq!(outcome.stdout, "Level Zero software GPU: ok\n", "{outcome}");

    let log = file.read();
    let bytes: Vec<_> = log.executions.iter().map(|it| it.bytes).collect();
    assert_eq!(bytes, [4096, 4096, 4096, 4096, 0], "{outcome}");
    assert_eq!(log.kernels(), ["tick"], "{outcome}");
    assert_eq!(log.executions[4].arguments[1], 42_u32.to_ne_bytes());
    // SYCL probes for functions by name and polls, and a loader probes whether a driver has started.
    let refused = log.failures.iter().find(|(function, result)| {
        !matches!(
            (function.as_str(), result.as_str()),
            (
                "zeDriverGetExtensionFunctionAddress",
                "ERROR_INVALID_ARGUMENT"
            ) | (_, "NOT_READY")
                | ("zeDriverGet", "ERROR_UNINITIALIZED")
        )
    });
    assert_eq!(refused, None, "{outcome}");
    log
}

#[test]
fn sycl_gets_its_bytes_and_launches_a_kernel_in_every_mode() {
    let python = need!(stack::python(SYCL));
    for (loader, personas) in [
        ("1.33.1", &["newest"][..]),
        ("1.33.1", &["24.35"]),
        // V2 makes events by name, so beside another driver it needs handles that no loader wraps.
        ("1.33.1", &["25.40", "26.27"]),
        ("1.29.0", &["25.40"]),
        // On new drivers V2 calls zeCommandListAppendLaunchKernelWithArguments, which this loader lacks.
        ("1.21.2", &["25.13"]),
    ] {
        let run = python.clone().loader(&need!(stack::loader(loader)));
        let logs = SYCL_MODES.map(|(_, mode)| run_sycl(run.clone().softgpus(personas), mode));
        // SYCL really took another path in `v2` and in `queues`.
        let uses = |function| logs.each_ref().map(|log| log.count(function) > 0);
        let (v2, queues) = ([false, false, true, false], [false, false, false, true]);
        assert_eq!(uses("zeCommandListHostSynchronize"), v2, "{personas:?}");
        assert_eq!(uses("zeFenceCreate"), queues, "{personas:?}");
    }
}

#[test]
fn sycl_passes_parameter_validation() {
    let python = need!(stack::python(SYCL)).loader(&need!(newest_loader()));
    let python = crate::validation::check_parameters(python.softgpu("newest"));
    for (_, mode) in SYCL_MODES {
        run_sycl(python.clone(), mode);
    }
}

#[test]
fn pyzes_lists_the_devices() {
    let python = need!(stack::python(SYSMAN)).loader(&need!(newest_loader()));
    let device = |bytes| format!("Level Zero software GPU: {bytes} of {bytes} bytes free");
    for (personas, expected) in [
        (&["newest+memory=1000"][..], vec![device(1000)]),
        (&["24.35+memory=1000+devices=2"], vec![device(1000); 2]),
        (
            &["newest+memory=1000", "24.35+memory=2000"],
            vec![device(1000), device(2000)],
        ),
    ] {
        let printed = python.clone().softgpus(personas).success().stdout;
        let mut lines: Vec<_> = printed.lines().collect();
        lines.sort_unstable();
        assert_eq!(lines, expected);
    }
}

#[test]
fn sycl_gets_its_bytes_with_the_options_that_act_as_hardware() {
    const PERSONA: &str = "+hidden-memory+overlap+reset-clears-timestamps+unwritten-timestamps";
    let run = need!(stack::python(SYCL)).loader(&need!(newest_loader()));
    for (_, mode) in SYCL_MODES {
        run_sycl(run.clone().softgpu(PERSONA), mode);
    }
}

#[test]
fn lstopo_lists_the_devices() {
    // Those two plugins would look for the host's displays and OpenCL runtimes.
    let lstopo = need!(stack::lstopo()).env("HWLOC_COMPONENTS", "-gl,-opencl");
    let (lstopo, file) = (
        lstopo.args(["--verbose", "--only", "osdev"]),
        LogFile::default(),
    );
    let outcome = lstopo
        .softgpu("+devices=2+memory=1048576")
        .softgpu_log(&file)
        .success();
    let devices = outcome
        .stdout
        .lines()
        .filter(|it| it.contains("(LevelZero)"));
    let names: Vec<_> = devices.filter_map(|it| it.rsplit('"').nth(1)).collect();
    assert_eq!(names, ["ze0", "ze0.0", "ze0.1", "ze1", "ze1.0", "ze1.1"]);
    for part in ["Model=\"Level Zero software GPU\"", "DDRSize=1024"] {
        assert!(outcome.stdout.contains(part), "{part}: {outcome}");
    }
    assert!(file.read().count("zesDriverGetDeviceByUuidExp") >= 2);
}
