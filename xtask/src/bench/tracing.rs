//! What tracing and dispatch add to a call, beside Intel's tracing layer and loader.

use anyhow::{Result, ensure};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::layer::LayerFolder;
use level_zero_tests::{Run, program, stack};

use super::Row;
use super::measure::{allocations, instructions, median};

const PACKAGE: &str = "level-zero";
const INTEL: &str = "Intel's tracing layer";
const LOADER: &str = "Intel's loader";
/// Counts are the difference between a loop of this many calls and one of twice as many.
const CALLS: u32 = 20_000;

/// One way to make the call, and what that costs in all.
struct Way {
    run: Run,
    instructions: f64,
    ns: f64,
}

fn per_call(run: &Run, count: impl Fn(&Run) -> Result<u64>) -> Result<f64> {
    let total = |calls: u32| count(&run.clone().args(["1", "1", &calls.to_string()]));
    let more = total(2 * CALLS)? as f64 - total(CALLS)? as f64;
    // Starting a process does not take quite the same number each time.
    Ok((more / f64::from(CALLS)).round().abs())
}

/// The CPU time per call of each of many short rounds.
fn rounds(run: &Run, threads: &str) -> Result<Vec<f64>> {
    let outcome = run.clone().args([threads, "40", "20000"]).output();
    ensure!(outcome.status.success(), "{outcome}");
    outcome
        .stdout
        .lines()
        .map(|line| Ok(line.parse()?))
        .collect()
}

fn measure<const N: usize>(runs: [Run; N]) -> Result<[Way; N]> {
    let mut ways = runs.map(|run| Way {
        run,
        instructions: 0.0,
        ns: f64::INFINITY,
    });
    for way in &mut ways {
        way.instructions = per_call(&way.run, instructions)?;
    }
    // In turns, so that a busy moment of the machine spoils no way alone.
    for _ in 0..7 {
        for way in &mut ways {
            way.ns = rounds(&way.run, "1")?.into_iter().fold(way.ns, f64::min);
        }
    }
    Ok(ways)
}

pub(super) fn rows() -> Result<Vec<Row>> {
    program("valgrind")?;
    let newest = stack::loader(stack::LOADERS[stack::LOADERS.len() - 1])?;
    let softgpu = build::release("level-zero-softgpu", Artefact::Cdylib("ze_softgpu"));
    let folder = LayerFolder::new(
        &build::release(PACKAGE, Artefact::Example("empty_layer")),
        &newest,
    );
    let program = Run::new(build::release(PACKAGE, Artefact::Example("call_cost")));
    let way = |name| {
        program
            .clone()
            .loader(&newest)
            .drivers([&softgpu])
            .arg(name)
    };
    let in_layer = || way("loader").layer(&folder);
    let in_intel = || way("intel").env("ZE_ENABLE_TRACING_LAYER", "1");
    let hooked = |run: Run| run.env("HOOKED", "1");

    let [driver, loader, method, loader_method] =
        &measure(["driver", "loader", "method", "loader-method"].map(way))?;
    let [layer, layer_pair, own, own_pair, intel, intel_pair] = &measure([
        in_layer(),
        hooked(in_layer()),
        way("traced-method"),
        hooked(way("traced-method")),
        // Its cheapest case: with a tracer on another function it costs nearly as much as a pair.
        way("loader").env("ZE_ENABLE_TRACING_LAYER", "1"),
        hooked(in_intel()),
    ])?;
    // An empty hook leaves no other sign.
    for (without, with) in [
        (loader, layer),
        (layer, layer_pair),
        (own, own_pair),
        (intel, intel_pair),
    ] {
        ensure!(
            with.instructions > without.instructions,
            "the tracer did not run in {:?}",
            with.run
        );
    }

    let mut rows = Vec::new();
    for (name, ours, bare, peer, peer_bare, peer_name) in [
        ("unhooked", layer, loader, intel, loader, INTEL),
        ("hook-pair", layer_pair, loader, intel_pair, loader, INTEL),
        ("dispatch", method, driver, loader, driver, LOADER),
        ("unhooked-own", own, driver, intel, loader, INTEL),
        ("hook-pair-own", own_pair, driver, intel_pair, loader, INTEL),
        (
            "dispatch-on-loader",
            loader_method,
            loader,
            loader,
            driver,
            LOADER,
        ),
    ] {
        let row = |unit, of: fn(&Way) -> f64| Row {
            name,
            unit,
            ours: of(ours) - of(bare),
            peer: Some(of(peer) - of(peer_bare)),
            peer_name,
        };
        rows.extend([
            row("instructions", |it| it.instructions),
            row("ns", |it| it.ns),
        ]);
    }

    let beside_intel = |name, unit, ours, peer| Row {
        name,
        unit,
        ours,
        peer: Some(peer),
        peer_name: INTEL,
    };
    let peer = per_call(&intel_pair.run, allocations)?;
    for (name, way) in [
        ("hook-pair-allocations", layer_pair),
        ("hook-pair-own-allocations", own_pair),
    ] {
        rows.push(beside_intel(
            name,
            "per call",
            per_call(&way.run, allocations)?,
            peer,
        ));
    }
    for (name, threads) in [
        ("hook-pair-1-thread", "1"),
        ("hook-pair-2-threads", "2"),
        ("hook-pair-8-threads", "8"),
    ] {
        // The best round would be one in which the threads did not meet.
        let typical = |way: &Way| rounds(&way.run, threads).map(median);
        let bare = typical(loader)?;
        rows.push(beside_intel(
            name,
            "ns",
            typical(layer_pair)? - bare,
            typical(intel_pair)? - bare,
        ));
    }
    Ok(rows)
}
