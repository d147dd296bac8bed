//! Checks of `zetrace run` and `zetrace report`.
//!
//! The recorded program counts its own calls. Each tracing mechanism must give those same counts.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use level_zero::os::lock;
use level_zero::{LevelZero, Tracer};
use level_zero_compute::Gpu;
use serde_json::Value;

use super::DeviceId;
use crate::child;
use crate::kernel::Workload;
use crate::verdict::Verdict;

const LAUNCHES: u32 = 20;
/// The launches, and a copy in each direction.
const COMMANDS: u64 = LAUNCHES as u64 + 2;

/// How often each function was called, by its C name.
type Counts = BTreeMap<String, u64>;

/// The program that is recorded.
pub(crate) fn count_own_calls(id: DeviceId) -> Result<Counts> {
    let lz = LevelZero::load()?;
    let counts = Arc::new(Mutex::new(Counts::new()));
    let shared = Arc::clone(&counts);
    let _tracer = Tracer::builder()
        // Intel's tracing layer sees only the functions of the dispatch tables.
        .only(|id| id.slot().is_some())
        .after_every(move |call| *lock(&shared).entry(call.id().to_string()).or_default() += 1)
        .attach(&lz)?;

    let mut workload = Workload::new(&Gpu::on(id.find(&lz)?)?)?;
    for _ in 0..LAUNCHES {
        workload.launch(1)?;
    }
    workload.verify(LAUNCHES)?;
    drop(workload);
    Ok(std::mem::take(&mut *lock(&counts)))
}

pub(super) fn record(zetrace: &Path, mechanism: &str, traced: &Command) -> Result<Verdict> {
    let dir = tempfile::tempdir()?;
    let mut run = Command::new(zetrace);
    run.args(["run", "--quiet", "--mechanism", mechanism, "-o"]);
    run.arg(dir.path()).arg("--");
    run.arg(traced.get_program()).args(traced.get_args());
    let made: Counts = child::ask(run, None).context("under `zetrace run`")?;

    let mut report = Command::new(zetrace);
    report.args(["report", "--format", "json"]).arg(dir.path());
    let output = report.output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`zetrace report` failed: {stderr}");
    let report: Value = serde_json::from_slice(&output.stdout)?;

    let rows = report["api"]
        .as_array()
        .context("the report has no calls")?;
    for (function, &count) in &made {
        let row = rows.iter().find(|row| row["name"] == **function);
        let recorded = row.and_then(|row| row["calls"].as_u64()).unwrap_or(0);
        ensure!(
            recorded == count,
            "the program made {count} calls of {function}, and the report has {recorded}"
        );
    }
    let commands = &report["commands"];
    ensure!(
        commands["submitted"] == COMMANDS && commands["timed"] == COMMANDS,
        "{COMMANDS} commands ran, and the report has {} submitted and {} timed; reasons: {}",
        commands["submitted"],
        commands["timed"],
        commands["codes"]
    );
    ensure!(
        report["complete"] == true,
        "the report is incomplete: {}",
        report["incomplete"]
    );
    Ok(Verdict::Pass(format!(
        "all {} calls are recorded, and all {COMMANDS} commands timed",
        made.values().sum::<u64>()
    )))
}
