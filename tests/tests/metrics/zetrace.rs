//! `zetrace run --metrics` and `--sample`, and the commands that read such a recording.

use level_zero_tests::softgpu::SYCL_MODES;
use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Run, files, need, scratch, stack};
use serde_json::{Value, json};

use crate::{assert_has, loader, program};

const SET: &str = "+metric=tick:L3_BYTE_READ:1000001+metric=tick:XVE_STALL:12.5";

fn record(run: Run, options: &[&str]) -> (Trace, Value) {
    let trace = Trace::default();
    run.recorded(&trace, options).success();
    let report = trace.report();
    (trace, report)
}

fn row<'a>(lines: &'a Value, name: &str) -> &'a Value {
    let mut rows = lines["device"].as_array().unwrap().iter();
    rows.find(|it| it["name"] == name).unwrap()
}

#[test]
fn every_way_to_launch_and_to_wait_gives_each_kernels_values() {
    let scenarios = need!(program("scenarios"));
    // In these, the timing has no time for some executions, or a query is overwritten.
    let others = [
        "shared-event",
        "two-queues",
        "executed-again-at-once",
        "paused",
    ];
    let listed = scenarios.success().stdout;
    let names = Vec::from_iter(listed.lines().filter(|it| !others.contains(it)));
    let persona = format!("--softgpu={SET}+by-name=zeCommandListAppendLaunchKernelWithParameters");
    let run = scenarios.clone().args(&names);
    let (trace, report) = record(run, &[&persona, "--metrics", "ComputeBasic"]);
    let (tick, launches) = (row(&report, "tick"), (names.len() - 1) * 100);
    assert_eq!(
        [&tick["measured"], &tick["unmeasured"]],
        [launches, 0],
        "{}",
        report["metrics"]
    );
    let figures =
        ["GpuTime", "L3_BYTE_READ", "XVE_STALL", "QueryBeginTime"].map(|it| &tick["metrics"][it]);
    assert_eq!(
        json!(figures),
        json!([launches * 10_000, launches * 1_000_001, 12.5, null])
    );
    // The report needs no driver and no loader.
    let table = trace.command("report").success().stdout;
    [
        "12.50  percent  XVE_STALL (mean)",
        "serialises kernels",
        "metrics are simulated",
    ]
    .iter()
    .for_each(|it| assert_has(&table, it));
    let csv = trace.command("report").arg("--format=csv").success().stdout;
    let cells = |start| {
        csv.lines()
            .find(|it| it.starts_with(start))
            .unwrap()
            .split(',')
    };
    assert!(
        cells("table,")
            .zip(cells("device,tick"))
            .any(|it| it == ("XVE_STALL", "12.5"))
    );

    let run = scenarios.arg("executed-again-at-once");
    let (_, report) = record(
        run,
        &["--softgpu=+clock=virtual", "--metrics", "ComputeBasic"],
    );
    let reason = "its command list was submitted again before its query could be read";
    assert_eq!(report["metrics"]["reasons"], json!({reason: 90}));
    assert_eq!(row(&report, "tick")["metrics"]["GpuTime"], 100_000);
}

#[test]
fn old_drivers_and_loaders_two_drivers_and_zel_give_the_same() {
    let run = need!(program("metric_loop"))
        .args(["8", "4"])
        .env("FORK", "1");
    for (version, personas, mechanism) in [
        ("1.21.2", &["24.35"][..], "layer"),
        ("1.21.2", &["newest", "24.35"], "layer"),
        ("1.33.1", &["newest"], "zel"),
    ] {
        let run = run
            .clone()
            .loader(&need!(stack::loader(version)))
            .softgpus(personas);
        let options = [
            "--mechanism",
            mechanism,
            "--metrics=MemoryProfile",
            "--sample=EuStallSampling",
        ];
        let (_, report) = record(run, &options);
        let figures = ["GpuTime", "SendStall"].map(|it| &row(&report, "tick")["metrics"][it]);
        assert_eq!(figures, [80_000, 160], "{personas:?} {mechanism}: {report}");
    }
}

#[test]
fn sycl_gets_values_on_immediate_lists_and_on_queues() {
    let script = include_str!("../../programs/sycl.py");
    for (mode, variables) in [SYCL_MODES[2], SYCL_MODES[3]] {
        let run = need!(stack::python(script)).loader(&need!(loader()));
        let run = variables.iter().fold(run, |run, it| run.env(it.0, it.1));
        let (_, report) = record(run, &["--softgpu", "--metrics=ComputeBasic"]);
        let rows = report["device"].as_array().unwrap().iter();
        let kernels = Vec::from_iter(rows.filter(|it| it["kind"] == "kernel"));
        assert!(!kernels.is_empty());
        for kernel in kernels {
            assert_eq!(
                kernel["metrics"]["GpuTime"],
                kernel["calls"].as_u64().unwrap() * 10_000,
                "{mode}"
            );
        }
    }
}

#[test]
fn samples_belong_to_the_kernel_on_their_tile_and_become_counter_tracks() {
    let persona = format!("--softgpu={SET}+kernel-time=20000000");
    for (tile, tiles) in [(None, 2), (Some("1"), 1)] {
        let run = need!(program("metric_loop")).args(["2", "2"]).args(tile);
        let (trace, report) = record(run, &[&persona, "--sample=ComputeBasic:200us"]);
        let tick = row(&report, "tick");
        let near =
            |figure: &Value, expected: f64| (figure.as_f64().unwrap() / expected - 1.0).abs() < 0.1;
        assert!(near(&tick["samples"], 200.0 * f64::from(tiles)), "{tick}");
        assert!(near(&tick["metrics"]["GpuTime"], 40e6), "{tick}");
        assert!(near(&tick["metrics"]["L3_BYTE_READ"], 2e6), "{tick}");
        assert!(near(&tick["metrics"]["XVE_STALL"], 12.5), "{tick}");
        assert_eq!(
            [&report["metrics"]["gaps"], &report["metrics"]["period_ns"]],
            [0, 200_000]
        );
        assert!(
            !files(&trace.path())
                .iter()
                .any(|it| it.extension().unwrap() == "sampler")
        );

        let (dir, name) = (
            scratch(),
            if tile.is_some() {
                "timeline.json"
            } else {
                "timeline.pftrace"
            },
        );
        trace
            .command("export")
            .arg("-o")
            .arg(dir.path().join(name))
            .success();
        let sql = "select count(distinct t.id) || ' ' || max(value) from counter join process_counter_track t \
                   on t.id = track_id where name like 'GPU 0 tile _ XVE_STALL (percent)%'";
        assert_eq!(
            need!(stack::perfetto_query(&dir.path().join(name), sql)).trim(),
            "2 12.5"
        );
    }
}

#[test]
fn stalls_give_the_top_addresses_and_kinds_of_a_kernel() {
    let run = need!(program("metric_loop"))
        .args(["3", "3"])
        .env("END_MAIN_THREAD", "1");
    let (trace, report) = record(
        run,
        &[
            "--softgpu=+metric=tick:SbidStall:500",
            "--sample=EuStallSampling",
        ],
    );
    let expected = json!([
        {"offset": 96, "count": 1500, "kinds": {"SbidStall": 1500}},
        {"offset": 64, "count": 60, "kinds": {"SendStall": 60}},
    ]);
    assert_eq!(row(&report, "tick")["stalls"], expected);
    assert_has(
        &trace.command("report").success().stdout,
        "1,500    0x60  SbidStall 1,500",
    );
}

/// The ranks wait for each other, so that no GPU is free when the last starts.
#[test]
fn one_rank_samples_each_gpu_and_the_others_get_its_samples() {
    let (trace, dir) = (Trace::default(), scratch());
    let rank = need!(program("metric_loop"))
        .args(["75", "1"])
        .softgpu("+kernel-time=20000000");
    let barrier = r#"touch "$OMPI_COMM_WORLD_RANK"; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.01; done; exec "$0" "$@""#;
    let rank = rank.under("sh", ["-c", barrier]).dir(dir.path());
    let rank = rank.recorded(&trace, &["--sample=MemoryProfile:1ms"]);
    let log = level_zero_tests::softgpu::LogFile::default();
    let rank = rank
        .softgpu_log(&log)
        .env("OMPI_COMM_WORLD_SIZE", "3")
        .env("PMIX_NAMESPACE", "job");
    std::thread::scope(|scope| {
        for number in ["0", "1", "2"] {
            let rank = rank.clone().env("OMPI_COMM_WORLD_RANK", number);
            scope.spawn(move || rank.success());
        }
    });
    assert_eq!(log.read().count("zetMetricStreamerOpen"), 1);
    let report = trace
        .command("report")
        .args(["--format=json", "--by=rank"])
        .success();
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    let groups = report["groups"].as_array().unwrap();
    assert_eq!(groups.len(), 3);
    assert!(
        groups
            .iter()
            .all(|it| row(it, "tick")["samples"].as_u64() > Some(0)),
        "{report}"
    );
}

#[test]
fn doctor_lists_the_groups() {
    for persona in ["--softgpu", "--softgpu=24.35"] {
        let said = zetrace(["doctor", persona])
            .loader(&need!(loader()))
            .success()
            .stdout;
        assert_has(
            &said,
            "ComputeBasic, for --metrics and --sample, has 13 metrics",
        );
        assert_has(&said, "EuStallSampling, for --sample, has 10 metrics");
    }
}

#[test]
fn sampling_outlasts_the_kernels_that_the_exit_waits_for_on_two_gpus() {
    let run = need!(program("metric_loop"))
        .args(["5", "100"])
        .env("SECOND_GPU", "1");
    let persona = "--softgpu=+devices=2+kernel-time=100000000";
    let (_, report) = record(run, &[persona, "--sample=MemoryProfile:1ms"]);
    // Two tiles, for 500 ms.
    let samples = row(&report, "tick")["samples"].as_u64().unwrap_or(0);
    assert!(samples >= 980, "{report}");
}

/// The id in a link that a killed process has left may be another process's by now.
#[test]
fn force_removes_an_earlier_runs_claim_to_a_gpu() {
    let dir = scratch();
    let links = [&"0".repeat(32), "mine"].map(|it| dir.path().join(format!("host-{it}.sampler")));
    for link in &links {
        std::os::unix::fs::symlink("1", link).unwrap();
    }
    let run = zetrace(["run", "--softgpu", "--force", "-o"]).arg(dir.path());
    run.args(["--", "true"]).loader(&need!(loader())).success();
    assert_eq!(links.map(|it| it.is_symlink()), [false, true]);
}
