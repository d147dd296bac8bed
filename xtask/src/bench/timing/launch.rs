//! What timing adds to a launch, and that it leaves nothing behind.

use anyhow::{Context, Result, ensure};
use level_zero_tests::softgpu::LogFile;
use level_zero_tests::{Run, program};
use serde_json::Value;

use super::{PTI, Rig};
use crate::bench::Row;

/// Counts are the difference between a loop of this many launches and one of twice as many.
const LAUNCHES: u64 = 20_000;
/// Records no call that the loop makes, as PTI does when only its kernel view is on.
const DEVICE_ONLY: &[&str] = &["--only", "zeInit"];

/// A loop that waits for its list after every `wait_every` launches, or never if that is 0.
fn looping(run: &Run, rounds: u64, launches: u64, wait_every: u64) -> Run {
    let numbers = [rounds, launches, wait_every].map(|it| it.to_string());
    run.clone().arg("loop").args(numbers)
}

/// The CPU time per launch and the peak resident set in MB, after each round.
fn rounds(run: &Run) -> Result<Vec<(f64, f64)>> {
    let round = |line: &str| {
        let (ns, kib) = line.split_once(' ').context("a round is cut short")?;
        Ok((ns.parse()?, kib.parse::<f64>()? * 1024.0 / 1e6))
    };
    run.success().stdout.lines().map(round).collect()
}

/// A tool that skipped launches would look cheap.
pub(super) fn ensure_timed(rig: &Rig, launches: u64) -> Result<()> {
    let report = rig.read("report").args(["--format", "json"]).success();
    let commands = &serde_json::from_str::<Value>(&report.stdout)?["commands"];
    ensure!(commands["timed"] == launches, "of {launches}: {commands}");
    Ok(())
}

/// The time added by us and by the cheapest mode of PTI, with or without a record of each call.
fn added_ns(rig: &Rig, with_calls: bool, wait_every: u64) -> Result<[f64; 2]> {
    let (count, launches) = (20, 2000);
    let each = |run: &Run| looping(run, count, launches, wait_every);
    let options = if with_calls { &[] } else { DEVICE_ONLY };
    let mut runs = vec![each(&rig.bare), rig.traced(each(&rig.bare), options)];
    for pti in rig.pti.iter().map(each) {
        let pti = if with_calls {
            pti.env("PTI_CALLS", "1")
        } else {
            pti
        };
        let said = pti.success().stderr;
        let all = format!("kernels: {},", count * launches);
        ensure!(said.contains(&all), "PTI missed kernels: {said}");
        runs.push(pti);
    }
    // In turns, so that a busy moment of the machine spoils no run alone.
    let mut least = vec![f64::INFINITY; runs.len()];
    for _ in 0..7 {
        for (run, least) in runs.iter().zip(&mut least) {
            *least = rounds(run)?
                .iter()
                .fold(*least, |it, round| it.min(round.0));
        }
    }
    ensure_timed(rig, count * launches)?;
    let pti = least[2..].iter().copied().fold(f64::INFINITY, f64::min);
    Ok([least[1] - least[0], pti - least[0]])
}

/// The number after `label` in what Valgrind prints.
pub(super) fn counted(run: &Run, label: &str) -> Result<f64> {
    let said = run.success().stderr;
    let (_, rest) = said.split_once(label).context("Valgrind gave no total")?;
    let number = rest.split_whitespace().next().unwrap_or_default();
    Ok(number.replace(',', "").parse()?)
}

/// What we and PTI add to `count` in [`LAUNCHES`] launches of a loop that has got going.
fn added(
    rig: &Rig,
    prepare: impl Fn(Run) -> Run,
    count: impl Fn(Run) -> Result<f64>,
) -> Result<[f64; 2]> {
    let steady = |run: &Run, is_traced| -> Result<f64> {
        let total = |launches| {
            let run = prepare(looping(run, 1, launches, 100));
            count(if is_traced { rig.traced(run, &[]) } else { run })
        };
        Ok(total(2 * LAUNCHES)? - total(LAUNCHES)?)
    };
    let (bare, ours) = (steady(&rig.bare, false)?, steady(&rig.bare, true)?);
    ensure_timed(rig, LAUNCHES)?;
    let pti = steady(&rig.pti[0].clone().env("PTI_CALLS", "1"), false)?;
    Ok([ours - bare, pti - bare])
}

/// How much the peak grows after the first 100,000 launches: of ten million for us, of one for PTI.
fn growth(rig: &Rig, kernel_ns: u64, wait_every: u64) -> Result<[f64; 2]> {
    let persona = format!("newest+kernel-time={kernel_ns}");
    let each = |run, count| looping(run, count, 100_000, wait_every);
    let grown = |run: Run| -> Result<f64> {
        let rounds = rounds(&run.env("SOFTGPU_PERSONA", &persona))?;
        let (first, last) = rounds.first().zip(rounds.last()).context("no rounds")?;
        Ok(last.1 - first.1)
    };
    let ours = grown(rig.traced(each(&rig.bare, 100), &[]))?;
    ensure_timed(rig, 10_000_000)?;
    Ok([ours, grown(each(&rig.pti[0], 10))?])
}

pub(crate) fn rows() -> Result<Vec<Row>> {
    let (valgrind, rig) = (program("valgrind")?, Rig::new("newest+kernel-time=0")?);
    let mut rows = Vec::new();
    let mut add = |name, unit, peer_name, [ours, peer]: [f64; 2]| {
        rows.push(Row {
            name,
            unit,
            ours,
            peer: Some(peer),
            peer_name,
        });
    };
    for (name, with_calls, wait_every) in [
        ("timed-launch", true, 100),
        ("timed-launch-device-only", false, 100),
        ("timed-launch-waited", true, 1),
        ("timed-launch-waited-device-only", false, 1),
    ] {
        add(name, "ns", PTI, added_ns(&rig, with_calls, wait_every)?);
    }

    let callgrind = |run: Run| run.under(&valgrind, ["--tool=callgrind"]);
    let instructions = added(&rig, callgrind, |run| counted(&run, "Collected :"))?;
    let each = instructions.map(|it| it / LAUNCHES as f64);
    add("timed-launch", "instructions", PTI, each);
    let memcheck = |run: Run| run.under(&valgrind, ["--undef-value-errors=no"]);
    let allocations = added(&rig, memcheck, |run| counted(&run, "total heap usage:"))?;
    add("timed-launch-allocations", "in 20,000", PTI, allocations);
    let events = |run: Run| {
        let log = LogFile::default();
        run.softgpu_log(&log).success();
        Ok(log.read().count("zeEventCreate") as f64)
    };
    let events = added(&rig, |run| run, events)?;
    add("timed-launch-events", "in 20,000", PTI, events);

    let shorter = "Intel PTI 1.2.0, over a tenth of the launches";
    add("timed-launch-growth", "MB", shorter, growth(&rig, 0, 100)?);
    // These kernels take longer than their launches, so the driver's queue stays full.
    let unwaited = growth(&rig, 2000, 0)?;
    add("timed-launch-growth-unwaited", "MB", shorter, unwaited);
    Ok(rows)
}
