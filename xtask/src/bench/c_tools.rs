//! What each way of tracing adds to the calls that a C program makes most, beside Intel's tracing layer.

use anyhow::{Result, ensure};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::layer::LayerFolder;
use level_zero_tests::{Run, program, scratch, stack};

use super::Row;
use super::measure::{allocations, instructions};

const SOURCE: &str = include_str!("../../../tests/programs/call_loop.c");
const INTEL: &str = "Intel's tracing layer";
/// Counts are the difference between a loop of this many calls and one of twice as many.
const CALLS: u32 = 8192;

#[derive(Clone, Copy)]
struct Cost {
    instructions: f64,
    ns: f64,
}

fn per_call(run: &Run, count: impl Fn(&Run) -> Result<u64>) -> Result<f64> {
    let total = |calls: u32| count(&run.clone().args(["1", &calls.to_string()]));
    let more = total(2 * CALLS)? as f64 - total(CALLS)? as f64;
    // Starting a process does not take quite the same number each time.
    Ok((more / f64::from(CALLS)).round().abs())
}

/// What each run adds to a call of `bare`.
fn added(bare: &Run, runs: &[Run]) -> Result<Vec<Cost>> {
    let (runs, mut costs) = (Vec::from_iter([bare].into_iter().chain(runs)), Vec::new());
    for run in &runs {
        let (instructions, ns) = (per_call(run, instructions)?, f64::INFINITY);
        costs.push(Cost { instructions, ns });
    }
    // In turns, so that a busy moment of the machine spoils no run alone.
    for _ in 0..7 {
        for (&run, cost) in runs.iter().zip(&mut costs) {
            for line in run
                .clone()
                .args(["20", &CALLS.to_string()])
                .success()
                .stdout
                .lines()
            {
                cost.ns = cost.ns.min(line.parse()?);
            }
        }
    }
    let less_bare = |cost: &Cost| Cost {
        instructions: cost.instructions - costs[0].instructions,
        ns: cost.ns - costs[0].ns,
    };
    Ok(costs[1..].iter().map(less_bare).collect())
}

pub(super) fn rows() -> Result<Vec<Row>> {
    program("valgrind")?;
    let (dir, clients) = (scratch(), stack::part("clients")?.join("clients/lib"));
    let intel = stack::loader(stack::LOADERS[stack::LOADERS.len() - 1])?;
    let program = Run::new(stack::compile_c(SOURCE, dir.path())?);
    let softgpu = build::release("level-zero-softgpu", Artefact::Cdylib("ze_softgpu"));
    let hooks = build::release("level-zero", Artefact::Example("empty_layer"));
    let library = build::release("level-zero-capi", Artefact::Cdylib("level_zero_rs"));
    let tracing = build::release(
        "level-zero-tracing-layer",
        Artefact::Cdylib("ze_tracing_layer"),
    );
    let (layer, own) = (LayerFolder::new(&hooks, &intel), scratch());
    std::fs::copy(tracing, own.path().join("libze_tracing_layer.so.1"))?;

    let mut rows = Vec::new();
    for function in ["argument", "copy"] {
        let way = |name| {
            program
                .clone()
                .args([name, function])
                .libraries(&clients)
                .loader(&intel)
                .drivers([&softgpu])
        };
        let on_intels = |name| way(name).env("ZE_ENABLE_TRACING_LAYER", "1");
        let on_ours = |name| on_intels(name).env("ZEL_LIBRARY_PATH", own.path());
        // Both layers must give PTI every call.
        for run in [on_intels("pti-counted"), on_ours("pti-counted")] {
            run.args(["1", "1000"]).success();
        }
        let tool = |run: Run| run.env("TOOL", &hooks);
        let compared = [
            ("zel-pair", on_ours("zel"), on_intels("zel")),
            ("zel-other", on_ours("zel-other"), on_intels("zel-other")),
            (
                "layer-pair",
                way("plain").layer(&layer).env("HOOKED", "1"),
                on_intels("zel"),
            ),
            (
                "mechanism-zel",
                tool(on_ours("tool")),
                tool(on_intels("tool")),
            ),
            ("pti", on_ours("pti"), on_intels("pti")),
        ];
        let mut runs: Vec<_> = compared
            .iter()
            .flat_map(|it| [it.1.clone(), it.2.clone()])
            .collect();
        runs.push(way("pointer").env("TOOL", &library));
        let costs = added(&way("plain"), &runs)?;
        // An empty hook leaves no other sign.
        let unhooked = costs[2].instructions;
        ensure!(
            unhooked > 0.0 && unhooked < costs[3].instructions,
            "our tracing layer did not run"
        );
        ensure!(
            [0, 4, 6]
                .iter()
                .all(|&it| costs[it].instructions > unhooked + 20.0),
            "a tracer did not run"
        );

        let mut add = |name: &str, unit, ours, peer: Option<f64>| {
            rows.push(Row {
                name: format!("{name}-{function}").leak(),
                unit,
                ours,
                peer,
                peer_name: if peer.is_some() { INTEL } else { "none" },
            });
        };
        let names = compared.iter().map(|it| it.0).chain(["c-pointer"]);
        for (name, costs) in names.zip(costs.chunks(2)) {
            let peer = costs.get(1);
            add(
                name,
                "instructions",
                costs[0].instructions,
                peer.map(|it| it.instructions),
            );
            add(name, "ns", costs[0].ns, peer.map(|it| it.ns));
        }
        let [bare, ours, peer] =
            [way("plain"), on_ours("zel"), on_intels("zel")].map(|it| per_call(&it, allocations));
        let bare = bare?;
        add(
            "zel-pair-allocations",
            "per call",
            ours? - bare,
            Some(peer? - bare),
        );
    }
    Ok(rows)
}
