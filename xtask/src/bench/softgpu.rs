//! The software driver: what a call and a kernel cost, and that memory and an idle device cost nothing.

use std::path::Path;

use anyhow::{Result, ensure};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::{self, OpenCl, RealDriver};
use level_zero_tests::{Run, program, root, scratch};

use super::measure::median;
use super::{Row, optional};

const PACKAGE: &str = "level-zero-softgpu";

/// The median of the number that each of several runs prints.
fn figure(run: Run, runs: usize) -> Result<f64> {
    let once = |_| {
        let outcome = run.output();
        ensure!(outcome.status.success(), "{outcome}");
        Ok(outcome.stdout.trim().parse()?)
    };
    Ok(median((0..runs).map(once).collect::<Result<Vec<f64>>>()?))
}

/// What a launch costs with `execute`, beside the same launch through OpenCL directly.
fn execute_rows(library: &Path) -> Result<Vec<Row>> {
    let (pocl, intel, dir) = (OpenCl::pocl()?, OpenCl::intel()?, scratch());
    let (loader, binary) = (stack::loader("1.33.1")?, dir.path().join("launch_cost"));
    let opencl = pocl.library.with_file_name("libOpenCL.so.1");
    Run::new(program("cc")?)
        .args(["-O2", "-Wl,--allow-shlib-undefined", "-isystem"])
        .arg(stack::headers()?)
        .arg("-isystem")
        .arg(pocl.library.with_file_name("../include"))
        .args([
            root().join("tests/programs/launch_cost.c"),
            loader.library(),
            opencl.clone(),
        ])
        .arg("-o")
        .arg(&binary)
        .success();
    let run = Run::new(binary)
        .libraries(pocl.library.with_file_name(""))
        .loader(&loader);
    let run = run.drivers([library]).env("SOFTGPU_PERSONA", "+execute");

    let mut rows = Vec::new();
    for (name, runtime, launches) in [
        ("softgpu_execute_waited", &pocl, ["10000", "1"]),
        ("softgpu_execute_queued", &pocl, ["100000", "1000"]),
        ("softgpu_execute_waited_intel", &intel, ["10000", "1"]),
        ("softgpu_execute_queued_intel", &intel, ["30000", "1000"]),
    ] {
        let run = run
            .clone()
            .opencl(runtime, dir.path())
            .env("OCL_ICD_VENDORS", &runtime.library);
        // The two take turns, so that other load on the machine meets both alike.
        let (mut ours, mut peer) = (Vec::new(), Vec::new());
        for _ in 0..7 {
            ours.push(figure(run.clone().arg("ze").args(launches), 1)?);
            peer.push(figure(run.clone().arg("cl").args(launches), 1)?);
        }
        rows.push(Row {
            name,
            unit: "ns",
            ours: median(ours),
            peer: Some(median(peer)),
            peer_name: "OpenCL directly",
        });
    }
    Ok(rows)
}

pub(super) fn rows() -> Result<Vec<Row>> {
    let library = build::release(PACKAGE, Artefact::Cdylib("ze_softgpu"));
    let program = Run::new(build::release(PACKAGE, Artefact::Example("driver_speed")));
    let row = |name, unit, persona, args: [&str; 2], runs| -> Result<Row> {
        let run = program.clone().env("SOFTGPU_PERSONA", persona);
        let ours = figure(run.arg(&library).args(args), runs)?;
        Ok(Row {
            name,
            unit,
            ours,
            peer: None,
            peer_name: "none",
        })
    };

    let (instant, calls) = ("+kernel-time=0", ["call", "10000000"]);
    let mut call = row("softgpu_call", "ns", "", calls, 5)?;
    // With no GPU it runs no kernel, so this is all that it can be compared on.
    let real = RealDriver::current().map_err(Into::into);
    if let Some(real) = optional("Intel's driver", real)? {
        let run = program.clone().real_driver(&real).arg(&real.library);
        call.peer = Some(figure(run.args(calls), 5)?);
        call.peer_name = "Intel's GPU driver";
    }
    let queues = |count| {
        row(
            "softgpu_queues",
            "ns",
            "+clock=virtual",
            ["queues", count],
            5,
        )
    };
    let queues = Row {
        peer: Some(queues("10")?.ours),
        peer_name: "10 queues, not 1,000",
        ..queues("1000")?
    };
    let mut rows = vec![
        call,
        queues,
        row(
            "softgpu_kernels",
            "per second",
            instant,
            ["kernels", "1000000"],
            5,
        )?,
        row("softgpu_growth", "MB", instant, ["growth", "10000000"], 1)?,
        // Kernels that take time start the driver's thread.
        row("softgpu_idle", "CPU ms/s", "", ["idle", "2"], 1)?,
    ];
    rows.extend(optional("OpenCL", execute_rows(&library))?.unwrap_or_default());
    Ok(rows)
}
