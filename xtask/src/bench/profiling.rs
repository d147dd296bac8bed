//! What `--stacks` adds to a call, and how fast the commands that explain a recording read a real one.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, scratch, stack};
use serde_json::Value;

use super::Row;
use super::measure::{Cost, cost};

const SOURCE: &str = include_str!("../../../tests/programs/habits.c");
/// With `main` and the C library's frames, the stack has more than 20.
const DEPTH: &str = "20";
/// Each step of `habits solver` makes about 21 calls and runs 4 commands.
const STEPS: u64 = 100_000;

fn row(
    name: &'static str,
    unit: &'static str,
    ours: f64,
    peer: Option<f64>,
    peer_name: &'static str,
) -> Row {
    Row {
        name,
        unit,
        ours,
        peer,
        peer_name,
    }
}

fn stdout(run: &Run) -> Result<String> {
    let outcome = run.output();
    ensure!(outcome.status.success(), "{outcome}");
    Ok(outcome.stdout)
}

pub(super) fn rows() -> Result<Vec<Row>> {
    let dir = scratch();
    let softgpu = build::release("level-zero-softgpu", Artefact::Cdylib("ze_softgpu"));
    let zetrace = build::release("zetrace", Artefact::Bin("zetrace"));
    let program = Run::new(stack::compile_c(SOURCE, dir.path())?)
        .loader(&stack::loader(stack::LOADERS[stack::LOADERS.len() - 1])?)
        .drivers([&softgpu])
        .env("SOFTGPU_PERSONA", "newest+kernel-time=100");
    let record = |words: &[&str], options: &[&str], into: &Path| {
        let first = [
            "run",
            "--quiet",
            "--force",
            "-o",
            into.to_str().unwrap_or_default(),
        ];
        stdout(
            &program
                .clone()
                .args(words)
                .under(&zetrace, [&first, options, &["--"]].concat()),
        )
    };

    // In turns, so that a busy moment of the machine spoils no way alone.
    let (recording, mut ns) = (dir.path().join("recording"), [f64::INFINITY; 3]);
    for _ in 0..7 {
        for (best, (backtrace, options)) in
            ns.iter_mut()
                .zip([("0", &[][..]), ("0", &["--stacks"]), ("1", &[])])
        {
            *best = best.min(
                record(&["deep", DEPTH, "100000", backtrace], options, &recording)?
                    .trim()
                    .parse()?,
            );
        }
    }
    let mut rows = vec![row(
        "stack",
        "ns",
        ns[1] - ns[0],
        Some(ns[2] - ns[0]),
        "glibc's backtrace()",
    )];

    record(&["polling", "1", "10000000"], &[], &recording)?;
    let sizes = recording
        .read_dir()?
        .flatten()
        .filter(|it| it.path().extension().is_some_and(|it| it == "calls"));
    let bytes = sizes
        .flat_map(|it| it.metadata())
        .map(|it| it.len())
        .sum::<u64>();
    rows.push(row(
        "polls-10-million",
        "kB",
        bytes as f64 / 1e3,
        None,
        "none",
    ));

    let mut sizes = Vec::new();
    for steps in [STEPS, 10 * STEPS] {
        record(&["solver", &steps.to_string()], &[], &recording)?;
        sizes.push(Reading::measure(&zetrace, &recording)?);
    }
    let (small, large) = (&sizes[0], &sizes[1]);
    let rate = |count: u64, cost: Cost| count as f64 / cost.ms / 1e3;
    let report = Some(rate(large.calls, large.report));
    let names = [
        ["analyze", "analyze-memory", "analyze-growth"],
        ["memory", "memory-memory", "memory-growth"],
        ["diff", "diff-memory", "diff-growth"],
    ];
    for (index, [speed, memory, growth]) in names.into_iter().enumerate() {
        // `diff` reads two recordings.
        let (calls, cost) = (
            large.calls * if speed == "diff" { 2 } else { 1 },
            large.commands[index],
        );
        rows.push(row(
            speed,
            "M calls/s",
            rate(calls, cost),
            report,
            "zetrace report",
        ));
        rows.push(row(
            memory,
            "MB",
            cost.peak_mb,
            Some(large.report.peak_mb),
            "zetrace report",
        ));
        rows.push(row(
            growth,
            "times",
            cost.ms / small.commands[index].ms,
            Some(10.0),
            "the recording",
        ));
    }
    rows.push(row(
        "sqlite",
        "M rows/s",
        rate(large.rows, large.sqlite),
        None,
        "none",
    ));
    rows.push(row(
        "sqlite-memory",
        "MB",
        large.sqlite.peak_mb,
        None,
        "none",
    ));
    Ok(rows)
}

/// What it costs to read one recording.
struct Reading {
    calls: u64,
    /// Its calls and its commands.
    rows: u64,
    report: Cost,
    /// `analyze`, `memory` and `diff`.
    commands: [Cost; 3],
    sqlite: Cost,
}

impl Reading {
    fn measure(zetrace: &Path, recording: &Path) -> Result<Self> {
        let command = |name: &str| Run::new(zetrace).arg(name).arg(recording);
        let json = |name| {
            anyhow::Ok(serde_json::from_str::<Value>(&stdout(
                &command(name).arg("--format=json"),
            )?)?)
        };
        let (report, findings) = (json("report")?, json("analyze")?.to_string());
        // With an idle device, `analyze` has to read the calls twice.
        ensure!(
            findings.contains("idle-device") && findings.contains("allocation-in-loop"),
            "{findings}"
        );
        let api = report["api"]
            .as_array()
            .context("the report has no calls")?;
        let calls = api.iter().filter_map(|it| it["calls"].as_u64()).sum();
        let typical =
            |run: Run| anyhow::Ok(Cost::typical(&[cost(&run)?, cost(&run)?, cost(&run)?]));
        Ok(Self {
            calls,
            rows: calls
                + report["commands"]["timed"]
                    .as_u64()
                    .context("the report has no commands")?,
            report: typical(command("report"))?,
            commands: [
                typical(command("analyze"))?,
                typical(command("memory"))?,
                typical(command("diff").arg(recording))?,
            ],
            sqlite: cost(
                &command("export")
                    .args(["--force", "-o"])
                    .arg(recording.with_extension("sqlite")),
            )?,
        })
    }
}
