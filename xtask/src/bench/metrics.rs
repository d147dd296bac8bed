//! What a query adds to a launch, beside PAPI's query mode, and what sampling takes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::layer::LayerFolder;
use level_zero_tests::stack::{self, Loader};
use level_zero_tests::{Run, papi, program, scratch};

use super::Row;
use super::measure::{allocations, instructions, median};

const SOURCE: &str = include_str!("../../../tests/programs/metric_loop.c");
const PAPI: &str = "PAPI 7.2.0, query mode";
/// Counts are the difference between these two loops. PAPI measures no more than 1,024 launches.
const LAUNCHES: [u32; 2] = [256, 1024];

/// What the program prints: CPU time, wall time, peak memory and PAPI's `GpuTime`.
fn figures(run: &Run) -> Result<[f64; 4]> {
    let stdout = run.success().stdout;
    let numbers = stdout.lines().last().unwrap_or_default().split(' ');
    let numbers: Vec<f64> = numbers.map(str::parse).collect::<Result<_, _>>()?;
    numbers
        .try_into()
        .ok()
        .context("the program printed no figures")
}

fn looped(run: &Run, launches: u32) -> Run {
    run.clone().args([&launches.to_string(), "32"])
}

fn per_launch(run: &Run, count: impl Fn(&Run) -> Result<u64>) -> Result<f64> {
    let [few, many] = LAUNCHES;
    let more = count(&looped(run, many))? as f64 - count(&looped(run, few))? as f64;
    Ok(more / f64::from(many - few))
}

/// A figure that our layer prints at the exit.
fn reported(run: &Run, name: &str) -> Result<u64> {
    let stderr = run.success().stderr;
    let figure = stderr.lines().find_map(|it| it.strip_prefix(name));
    Ok(figure.context("our layer did not run")?.trim().parse()?)
}

fn launch_rows(plain: &Path, loader: &Loader) -> Result<Vec<Row>> {
    program("valgrind")?;
    let (dir, papi) = (scratch(), papi::dir()?);
    let library = papi.join("libpapi.a");
    let flags = [
        "-DWITH_PAPI".as_ref(),
        "-I".as_ref(),
        papi.as_os_str(),
        library.as_os_str(),
        "-lstdc++".as_ref(),
    ];
    let with_papi = stack::compile_c_with(SOURCE, dir.path(), &flags)?;
    let softgpu = build::release("level-zero-softgpu", Artefact::Cdylib("ze_softgpu"));
    let layer = build::release("level-zero-metrics", Artefact::Example("counting_layer"));
    let layer = LayerFolder::new(&layer, loader);
    let on_softgpu = |program: &Path| {
        let run = Run::new(program)
            .loader_for_papi(loader, dir.path())
            .drivers([&softgpu]);
        // The last release with the tracer that PAPI needs.
        run.env("SOFTGPU_PERSONA", "24.35+clock=virtual")
            .env("ZET_ENABLE_METRICS", "1")
    };
    let (bare, ours) = (on_softgpu(plain), on_softgpu(plain).layer(&layer));
    let peer = on_softgpu(&with_papi).env("ZET_ENABLE_API_TRACING_EXP", "1");

    let all = LAUNCHES[1];
    ensure!(
        reported(&looped(&ours, all), "measured")? == u64::from(all),
        "we missed launches"
    );
    ensure!(
        figures(&looped(&peer, all))?[3] == f64::from(all) * 1e4,
        "PAPI missed launches"
    );

    let mut ns = [f64::INFINITY; 3];
    // In turns, so that a busy moment of the machine spoils no run alone.
    for _ in 0..15 {
        for (run, least) in [&bare, &ours, &peer].into_iter().zip(&mut ns) {
            *least = least.min(figures(&looped(run, all))?[0] / f64::from(all));
        }
    }
    let [base, own, peers] = [&bare, &ours, &peer].map(|it| per_launch(it, instructions));
    let base = base?;
    let row = |name, unit, ours, peer: Option<f64>| Row {
        name,
        unit,
        ours,
        peer,
        peer_name: if peer.is_some() { PAPI } else { "none" },
    };
    let [bare_all, ours_all, peer_all] =
        [&bare, &ours, &peer].map(|it| per_launch(it, allocations));
    let bare_all = bare_all?;
    let mut rows = vec![
        row(
            "query-launch",
            "instructions",
            own? - base,
            Some(peers? - base),
        ),
        row("query-launch", "ns", ns[1] - ns[0], Some(ns[2] - ns[0])),
        row(
            "query-own-allocations",
            "per launch",
            per_launch(&ours, |it| reported(it, "allocations"))?,
            None,
        ),
        row(
            "query-all-allocations",
            "per launch",
            ours_all? - bare_all,
            Some(peer_all? - bare_all),
        ),
    ];
    // `metric_loop.c` explains the words.
    for (name, words) in [
        ("query-own-allocations-again", "again"),
        ("query-own-allocations-again-fence", "again fence"),
        ("query-own-allocations-reset", "reset"),
        ("query-own-allocations-reset-fence", "reset fence"),
    ] {
        let run = ours.clone().env("REGULAR", words);
        let measured = reported(&looped(&run, all), "measured")?;
        ensure!(measured == u64::from(all), "{name}: we missed launches");
        let count = per_launch(&run, |it| reported(it, "allocations"))?;
        rows.push(row(name, "per launch", count, None));
    }
    Ok(rows)
}

fn sampling_rows(plain: &Path, loader: &Loader) -> Result<Vec<Row>> {
    let zetrace = build::release("zetrace", Artefact::Bin("zetrace"));
    // The share of a core, the peak in MB and the gaps, while kernels of 1 ms run for this long.
    let measure = |seconds: u32, options: &[&str]| -> Result<[f64; 3]> {
        let dir = scratch();
        let run =
            Run::new(&zetrace)
                .loader(loader)
                .args(["run", "-q", "--softgpu=+kernel-time=1000000"]);
        let run = run.args(options).arg("-o").arg(dir.path()).arg(plain);
        let [cpu, wall, peak, _] = figures(&run.args([&(1000 * seconds).to_string(), "50"]))?;
        let report = Run::new(&zetrace)
            .args(["report", "--format=json"])
            .arg(dir.path());
        let report: serde_json::Value = serde_json::from_str(&report.success().stdout)?;
        let figure = |name: &str| report["metrics"][name].as_f64().unwrap_or(0.0);
        let is_whole =
            options.is_empty() || figure("samples") >= 2.0 * wall / 50e3 || figure("gaps") > 0.0;
        ensure!(is_whole, "samples are missing, with no gap");
        Ok([100.0 * cpu / wall, peak * 1.024e-3, figure("gaps")])
    };
    let sample = ["--sample", "ComputeBasic:50us"];
    let mut runs = Vec::new();
    for _ in 0..3 {
        runs.push((measure(1, &[])?, measure(1, &sample)?));
    }
    let long = measure(10, &sample)?;
    let row = |name, unit, ours| Row {
        name,
        unit,
        ours,
        peer: None,
        peer_name: "none",
    };
    Ok(vec![
        row(
            "sample-cpu",
            "% of a core",
            median(runs.iter().map(|it| it.1[0] - it.0[0])),
        ),
        row(
            "sample-gaps",
            "in 13 s",
            runs.iter().map(|it| it.1[2]).sum::<f64>() + long[2],
        ),
        row(
            "sample-peak-1s",
            "MB",
            median(runs.iter().map(|it| it.1[1])),
        ),
        row("sample-peak-10s", "MB", long[1]),
    ])
}

pub(super) fn rows() -> Result<Vec<Row>> {
    let (dir, loader) = (
        scratch(),
        stack::loader(stack::LOADERS[stack::LOADERS.len() - 1])?,
    );
    let plain = stack::compile_c(SOURCE, dir.path())?;
    let mut rows = launch_rows(&plain, &loader)?;
    rows.extend(sampling_rows(&plain, &loader)?);
    Ok(rows)
}
