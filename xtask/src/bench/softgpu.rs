//! The software driver: what a call and a kernel cost, and that memory and an idle device cost nothing.

use anyhow::{Result, ensure};
use level_zero_tests::Run;
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::RealDriver;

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
    Ok(vec![
        call,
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
    ])
}
