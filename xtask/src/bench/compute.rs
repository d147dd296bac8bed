//! What `level-zero-compute` adds to a launch, and to a build.

use anyhow::Result;
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, program, scratch};

use super::Row;
use super::measure::{allocations, cost, instructions};

const PACKAGE: &str = "level-zero-compute";
/// Counts are the difference between a loop of this many launches and one of twice as many.
const LAUNCHES: u32 = 20_000;

type Count = fn(&Run) -> Result<u64>;

fn per_launch(run: Run, count: Count) -> Result<f64> {
    let total = |launches: u32| count(&run.clone().arg(launches.to_string()));
    let more = total(2 * LAUNCHES)? as f64 - total(LAUNCHES)? as f64;
    // Starting a process does not take quite the same number each time.
    Ok((more / f64::from(LAUNCHES)).round().abs())
}

pub(super) fn rows() -> Result<Vec<Row>> {
    program("valgrind")?;
    let example = Run::new(build::release(PACKAGE, Artefact::Example("launch_cost")));
    let loops: [(_, _, _, Count); 4] = [
        ("compute_launch", "same", "instructions", instructions),
        (
            "compute_launch_swapped",
            "swapped",
            "instructions",
            instructions,
        ),
        (
            "compute_launch_foreign",
            "foreign",
            "instructions",
            instructions,
        ),
        (
            "compute_launch_allocations",
            "same",
            "allocations",
            allocations,
        ),
    ];
    let mut rows = Vec::new();
    for (name, kind, unit, count) in loops {
        let way = |way| per_launch(example.clone().args([way, kind]), count);
        rows.push(Row {
            name,
            unit,
            ours: way("stream")?,
            peer: Some(way("raw")?),
            peer_name: "the same calls on a Driver",
        });
    }

    let target = scratch();
    let cargo = build::cargo().env("CARGO_TARGET_DIR", target.path());
    let build = cargo.clone().args(["build", "--package", PACKAGE]);
    cost(&build)?;
    cost(&cargo.args(["clean", "--package", PACKAGE]))?;
    rows.push(Row {
        name: "build_compute",
        unit: "s",
        ours: cost(&build)?.ms / 1e3,
        peer: None,
        peer_name: "none",
    });
    Ok(rows)
}
