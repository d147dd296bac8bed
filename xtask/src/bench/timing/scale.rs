//! What `zetrace run` adds to a launch, and how that changes with more threads and more objects.

use anyhow::Result;
use level_zero_tests::{Run, program, stack};

use super::Rig;
use super::launch::{counted, ensure_timed};
use crate::bench::Row;

const LOCK_FREE_DRIVER: &str = include_str!("../../../../tests/programs/lock_free_driver.c");
/// Counts are the difference between a loop of this many launches and one of twice as many.
const LAUNCHES: u64 = 10_000;
/// Growth is from this many objects to ten times as many.
const OBJECTS: u64 = 100;
/// The threads share this many launches.
const THREAD_LAUNCHES: u64 = 800_000;

/// The instructions of the program alone, and under `zetrace`, which must time all of `launches`.
fn instructions(rig: &Rig, run: Run, launches: u64) -> Result<[f64; 2]> {
    let run = run.under(program("valgrind")?, ["--tool=callgrind"]);
    let alone = counted(&run, "Collected :")?;
    let traced = counted(&rig.traced(run, &[]), "Collected :")?;
    ensure_timed(rig, launches)?;
    Ok([alone, traced])
}

/// The instructions added to each launch, once the loop has got going.
fn added(rig: &Rig, looping: impl Fn(&str) -> Run) -> Result<f64> {
    let added = |launches: u64| -> Result<f64> {
        let [alone, traced] = instructions(rig, looping(&launches.to_string()), launches)?;
        Ok(traced - alone)
    };
    Ok((added(2 * LAUNCHES)? - added(LAUNCHES)?) / LAUNCHES as f64)
}

/// How many times the instructions grow with ten times the objects, alone and under `zetrace`. The start-up is left out.
fn growth(rig: &Rig, case: &str) -> Result<[f64; 2]> {
    // With this clock, how much is in flight does not depend on how fast the host is.
    let run = rig
        .cases
        .clone()
        .env("SOFTGPU_PERSONA", "newest+clock=virtual");
    let count = |size: u64| instructions(rig, run.clone().arg(case).arg(size.to_string()), size);
    let (start_up, small, large) = (count(1)?, count(1 + OBJECTS)?, count(1 + 10 * OBJECTS)?);
    Ok([0, 1].map(|it| (large[it] - start_up[it]) / (small[it] - start_up[it])))
}

/// The CPU time added to each launch. Instructions would not show threads that contend.
fn added_ns(rig: &Rig, run: &Run, threads: u64) -> Result<f64> {
    let numbers = [THREAD_LAUNCHES, threads].map(|it| it.to_string());
    let run = run.clone().arg("threads").args(numbers);
    let mut least = [f64::INFINITY; 2];
    for _ in 0..5 {
        for (run, least) in [run.clone(), rig.traced(run.clone(), &[])]
            .iter()
            .zip(&mut least)
        {
            *least = least.min(run.success().stdout.trim().parse()?);
        }
    }
    ensure_timed(rig, THREAD_LAUNCHES)?;
    Ok(least[1] - least[0])
}

pub(crate) fn rows() -> Result<Vec<Row>> {
    let rig = Rig::new("newest+kernel-time=0")?;
    let row = |name, unit, ours| Row {
        name,
        unit,
        ours,
        peer: None,
        peer_name: "none",
    };
    let no_event = added(&rig, |launches| {
        rig.bare.clone().args(["loop", "1", launches, "100"])
    })?;
    let mut rows = vec![row("timed-no-event", "instructions", no_event)];
    // The flags of the command list, and those of the pool.
    for (name, flags) in [
        ("timed-plain-event", ["0", "0"]),
        ("timed-timestamp-event", ["0", "4"]),
        ("timed-plain-event-in-order", ["2", "0"]),
        ("timed-timestamp-event-in-order", ["2", "4"]),
    ] {
        let looping = |launches: &str| {
            rig.cases
                .clone()
                .args(["launch-wait-reset", launches])
                .args(flags)
        };
        rows.push(row(name, "instructions", added(&rig, looping)?));
    }

    let driver = stack::compile_driver(LOCK_FREE_DRIVER, &rig.driver, rig.dir.path())?;
    let run = rig.cases.clone().drivers([driver]);
    let run = run.env("ZE_ENABLE_LOADER_DRIVER_DDI_PATH", "0");
    for (name, threads) in [
        ("timed-threads-1", 1),
        ("timed-threads-2", 2),
        ("timed-threads-8", 8),
    ] {
        rows.push(row(name, "ns", added_ns(&rig, &run, threads)?));
    }

    for (name, case) in [
        ("timed-growth-lists", "lists"),
        ("timed-growth-queues", "queues"),
        ("timed-growth-pools", "pools"),
        ("timed-growth-backlog", "backlog"),
    ] {
        let [alone, traced] = growth(&rig, case)?;
        rows.push(Row {
            peer: Some(alone),
            peer_name: "the program alone",
            ..row(name, "times", traced)
        });
    }
    Ok(rows)
}
