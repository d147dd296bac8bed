//! What `zetrace run --host-only` adds to a call and to a start, beside Intel's layer and PTI.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, program, scratch, stack};
use serde_json::Value;

use super::Row;
use super::measure::cost;

const SOURCE: &str = include_str!("../../../tests/programs/call_loop.c");
const INTEL: &str = "Intel's tracing layer, with empty callbacks";
const PTI: &str = "Intel PTI, recording API calls";
/// A round fills several chunks, so that even the best one pays for growing the file.
const CALLS: u64 = 100_000;
const ROUNDS: u64 = 10;

/// Gives the command for one way to run the loop, which may record into a folder.
type Way<'a> = &'a dyn Fn(Run, &Path) -> Run;

fn succeed(run: &Run) -> Result<String> {
    let outcome = run.output();
    ensure!(outcome.status.success(), "{outcome}");
    Ok(outcome.stdout)
}

/// What each way costs for one function: untraced, recorded, with Intel's tracer, and with PTI.
struct Figures {
    ns: [f64; 4],
    instructions: [f64; 4],
    start_ms: [f64; 4],
    bytes_per_call: f64,
}

/// `function` is as `call_loop.c` names it.
fn measure(function: &str) -> Result<Figures> {
    let (valgrind, dir) = (program("valgrind")?, scratch());
    let clients = stack::part("clients")?.join("clients/lib");
    let newest = stack::loader(stack::LOADERS[stack::LOADERS.len() - 1])?;
    let program = Run::new(stack::compile_c(SOURCE, dir.path())?);
    let softgpu = build::release("level-zero-softgpu", Artefact::Cdylib("ze_softgpu"));
    let zetrace = build::release("zetrace", Artefact::Bin("zetrace"));

    let looping = |way: &str, rounds: u64, calls: u64| {
        let run = program
            .clone()
            .args([way, function, &rounds.to_string(), &calls.to_string()]);
        match way {
            "plain" => run,
            "zel" => run.env("ZE_ENABLE_TRACING_LAYER", "1"),
            _ => run.libraries(&clients),
        }
        .loader(&newest)
        .drivers([&softgpu])
    };
    let recorded = |run: Run, dir: &Path| {
        let options = ["run", "--host-only", "-o"].map(Path::new);
        run.under(&zetrace, options.into_iter().chain([dir, Path::new("--")]))
    };
    let ways: [(&str, Way<'_>); 4] = [
        ("plain", &|run, _| run),
        ("plain", &recorded),
        ("zel", &|run, _| run),
        ("pti", &|run, _| run),
    ];

    // Both recorders must have every call.
    succeed(&looping("pti-counted", 1, CALLS))?;
    let recording = dir.path().join("recording");
    succeed(&recorded(looping("plain", ROUNDS, CALLS), &recording))?;
    let report = Run::new(&zetrace)
        .args(["report", "--format=json"])
        .arg(&recording);
    let report: Value = serde_json::from_str(&succeed(&report)?)?;
    let api = report["api"]
        .as_array()
        .context("the report has no calls")?;
    ensure!(
        api.iter().any(|it| it["calls"] == ROUNDS * CALLS),
        "calls were lost: {report}"
    );
    let mut bytes = 0;
    for file in recording.read_dir()? {
        bytes += file?.metadata()?.len();
    }

    // In turns, so that a busy moment of the machine spoils no way alone.
    let (mut ns, mut start_ms) = ([f64::INFINITY; 4], [f64::INFINITY; 4]);
    for _ in 0..9 {
        for (index, (name, way)) in ways.into_iter().enumerate() {
            let dir = scratch();
            for line in succeed(&way(looping(name, ROUNDS, CALLS), &dir.path().join("a")))?.lines()
            {
                ns[index] = ns[index].min(line.parse()?);
            }
            let start = cost(&way(looping(name, 1, 1), &dir.path().join("b")))?.ms;
            start_ms[index] = start_ms[index].min(start);
        }
    }

    let count = |(name, way): (&str, Way<'_>), calls| -> Result<f64> {
        let dir = scratch();
        let profile = dir.path().join("profile");
        let options = [
            "--tool=callgrind".to_owned(),
            format!("--callgrind-out-file={}", profile.display()),
        ];
        succeed(&way(
            looping(name, 1, calls).under(&valgrind, options),
            &dir.path().join("a"),
        ))?;
        let profile = std::fs::read_to_string(profile)?;
        let total = profile
            .lines()
            .find_map(|line| line.strip_prefix("totals:"));
        Ok(total.context("callgrind gave no total")?.trim().parse()?)
    };
    let mut instructions = [0.0; 4];
    for (per_call, way) in instructions.iter_mut().zip(ways) {
        *per_call = (count(way, CALLS)? - count(way, CALLS / 2)?) / (CALLS / 2) as f64;
    }
    ensure!(
        instructions[2] > instructions[0] + 100.0,
        "Intel's tracer did not run"
    );

    Ok(Figures {
        ns,
        instructions,
        start_ms,
        bytes_per_call: bytes as f64 / (ROUNDS * CALLS) as f64,
    })
}

pub(super) fn rows() -> Result<Vec<Row>> {
    let (version, argument) = (measure("version")?, measure("argument")?);
    let added = |name, unit, figures: [f64; 4], (peer, peer_name): (usize, _)| Row {
        name,
        unit,
        ours: figures[1] - figures[0],
        peer: Some(figures[peer] - figures[0]),
        peer_name,
    };
    let (intel, pti) = ((2, INTEL), (3, PTI));
    let time = |name, of: &Figures, peer| added(name, "ns", of.ns, peer);
    let count = |name, of: &Figures, peer| added(name, "instructions", of.instructions, peer);
    let size = |name, of: &Figures| Row {
        name,
        unit: "bytes a call",
        ours: of.bytes_per_call,
        peer: None,
        peer_name: "",
    };
    Ok(vec![
        time("record", &version, intel),
        time("record-beside-pti", &version, pti),
        count("record-instructions", &version, intel),
        count("record-instructions-beside-pti", &version, pti),
        added("record-start", "ms", version.start_ms, pti),
        size("record-size", &version),
        time("record-argument", &argument, intel),
        time("record-argument-beside-pti", &argument, pti),
        count("record-argument-instructions", &argument, intel),
        count("record-argument-instructions-beside-pti", &argument, pti),
        size("record-argument-size", &argument),
    ])
}
