//! How many kernels each tool times, for each way in which a program treats its events.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use level_zero_tests::Run;
use level_zero_tests::softgpu::LogFile;
use serde_json::Value;

use super::{PTI, Rig};
use crate::bench::Row;

/// Long enough for kernels to outlast their appends.
const KERNEL_NS: u64 = 200_000;
/// One tick of the device's clock, rounded up.
const TICK_NS: u64 = 53;

/// Kernels that the driver ran, and that a tool timed.
struct Count {
    ran: usize,
    timed: usize,
}

/// `spans` gives the start and the duration of each of the tool's records, once the program has ended.
fn count(run: Run, spans: impl FnOnce() -> Result<Vec<(u64, u64)>>) -> Result<Count> {
    let log = LogFile::default();
    run.softgpu_log(&log).success();
    // No two kernels start in the same tick, so a second record with the same start is a stale one.
    let is_right = |&(start, ns): &(u64, u64)| start > 0 && ns.abs_diff(KERNEL_NS) <= TICK_NS;
    let right = spans()?.into_iter().filter(is_right);
    let starts: BTreeSet<_> = right.map(|(start, _)| start).collect();
    Ok(Count {
        ran: log.read().kernels().len(),
        timed: starts.len(),
    })
}

fn ours(rig: &Rig, scenario: &str) -> Result<Count> {
    count(rig.traced(rig.bare.clone().arg(scenario), &[]), || {
        let file = rig.dir.path().join("timeline.json");
        let export = rig.read("export").args(["--force", "-o"]);
        export.arg(&file).success();
        let timeline: Value = serde_json::from_slice(&fs::read(file)?)?;
        let events = timeline["traceEvents"].as_array().context("no events")?;
        let ns = |micros: &Value| Some((micros.as_f64()? * 1e3).round() as u64);
        let kernels = events.iter().filter(|it| it["cat"] == "kernel");
        let spans = kernels.filter_map(|it| ns(&it["ts"]).zip(ns(&it["dur"])));
        Ok(spans.collect())
    })
}

fn theirs(rig: &Rig, pti: &Run, scenario: &str) -> Result<Count> {
    let file = rig.dir.path().join("pti.txt");
    count(pti.clone().arg(scenario).env("PTI_RECORDS", &file), || {
        let span = |line: &str| {
            let (start, end) = line.split_once(' ').context("a record is cut short")?;
            let (start, end): (u64, u64) = (start.parse()?, end.parse()?);
            Ok((start, end.wrapping_sub(start)))
        };
        fs::read_to_string(&file)?.lines().map(span).collect()
    })
}

pub(crate) fn rows() -> Result<Vec<Row>> {
    let by_name = "by-name=zeCommandListAppendLaunchKernelWithParameters";
    let rig = Rig::new(&format!("newest+kernel-time={KERNEL_NS}+{by_name}"))?;
    let row = |scenario: &'static str| {
        let ours = ours(&rig, scenario)?;
        let modes = rig.pti.iter().map(|pti| theirs(&rig, pti, scenario));
        let modes = modes.collect::<Result<Vec<_>>>()?;
        // PTI gets the best of its modes. Half of `paused` is not to be timed.
        let wanted = if scenario == "paused" { 50 } else { 100 };
        let best = modes.iter().min_by_key(|it| it.timed.abs_diff(wanted));
        let best = best.context("PTI has no mode")?;
        Ok(Row {
            name: scenario,
            unit: format!("of {} run", ours.ran).leak(),
            ours: ours.timed as f64,
            peer: Some(best.timed as f64),
            peer_name: format!("{PTI}, of {} run", best.ran).leak(),
        })
    };
    rig.bare.success().stdout.leak().lines().map(row).collect()
}
