//! PAPI's own test programs, unmodified, and our two examples that do its job.

use std::collections::BTreeMap;
use std::path::Path;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Missing, Run, need, papi, program, root, scratch, stack};

use crate::{assert_has, loader};

const GEMM: &str = "+kernel=GEMM:123456+metric=GEMM:L3_BYTE_READ:1000001+metric=GEMM:XVE_STALL:37";
const COMPARED: [&str; 5] = [
    "GpuTime",
    "GpuCoreClocks",
    "XVE_STALL",
    "XVE_COMPUTE_THREAD_COUNT",
    "L3_BYTE_READ",
];

fn papi(name: &str, persona: &str, dir: &Path) -> Result<Run, Missing> {
    let run = Run::new(papi::dir()?.join(name)).softgpu(persona);
    Ok(run.loader_for_papi(&loader()?, dir))
}

/// What PAPI has printed for each metric.
fn printed(run: &Run) -> BTreeMap<String, f64> {
    let stdout = run.success().stdout;
    let lines = stdout.lines().filter_map(|it| it.split_once(" ...... "));
    lines
        .map(|(name, it)| (name.trim().into(), it.trim().parse().unwrap()))
        .collect()
}

#[test]
fn papi_lists_the_metrics_and_reads_a_stream() {
    let dir = scratch();
    let list = need!(papi("gpu_metric_list", "newest", dir.path()))
        .success()
        .stdout;
    [
        "ComputeBasic.XVE_ACTIVE",
        "EuStallSampling.SbidStall",
        "Total 31 metrics",
    ]
    .iter()
    .for_each(|it| assert_has(&list, it));
    let read = printed(&need!(papi("gpu_metric_read", "newest", dir.path())).args(["-d", "1"]));
    assert!(
        (0.99e9..10e9).contains(&read["ComputeBasic.GpuTime"]),
        "{read:?}"
    );
    assert_eq!(read["ComputeBasic.AvgGpuCoreFrequencyMHz"], 300.0);
}

#[test]
fn papi_queries_need_the_zet_tracer_and_then_equal_ours() {
    let dir = scratch();
    // PAPI gives one tile at a time.
    let names =
        COMPARED.map(|it| [0, 1].map(|tile| format!("ComputeBasic.{it}:device=0:tile={tile}")));
    let gemm = |release: &str| {
        let run = papi("gpu_query_gemm", &format!("{release}{GEMM}"), dir.path())?;
        Ok::<_, Missing>(run.args(["64", "3", "-m", &names.as_flattened().join(",")]))
    };
    let theirs = printed(&need!(gemm("24.35")));
    assert_eq!(theirs[&names[0][0]], 3.0 * 123_456.0);

    let broken = need!(gemm("newest"));
    assert_has(
        &broken.success().stderr,
        "EnableEventBasedQuery: failed with status 0x78000003",
    );
    assert!(printed(&broken).values().all(|it| *it == 0.0));
    assert_eq!(printed(&broken.clone().exec(["--zet-tracer"])), theirs);

    // On the newest release PAPI is out of the way, so our examples can measure the same program.
    let rust = broken.clone().env("ZET_ENABLE_METRICS", "1");
    let layer = build::debug(Artefact::Example("kernel_metrics"));
    let rust = rust
        .exec(["--layer".as_ref(), layer.as_os_str()])
        .success()
        .stderr;
    let c = broken
        .env("ZET_ENABLE_METRICS", "1")
        .env("LD_PRELOAD", need!(c_example(dir.path())));
    let c = c.success().stderr;
    for (metric, [first, second]) in COMPARED.into_iter().zip(&names) {
        let values = |text: &str| {
            let lines = text
                .lines()
                .filter_map(|it| it.strip_prefix(&format!("GEMM {metric} ")));
            Vec::from_iter(lines.map(|it| it.split(' ').next().unwrap().parse::<f64>().unwrap()))
        };
        let (total, each) = match metric {
            "GpuTime" | "GpuCoreClocks" => (theirs[first], theirs[first] / 3.0),
            "XVE_STALL" => (theirs[first], theirs[first]),
            _ => (
                theirs[first] + theirs[second],
                (theirs[first] + theirs[second]) / 3.0,
            ),
        };
        assert!(total > 0.0);
        assert_eq!(
            (values(&rust), values(&c)),
            (vec![total], vec![each; 3]),
            "{metric}: {rust}{c}"
        );
    }
}

fn c_example(dir: &Path) -> Result<std::path::PathBuf, Missing> {
    let (library, tool) = (
        dir.join("liblevel_zero_rs.so.1"),
        dir.join("kernel_metrics.so"),
    );
    std::os::unix::fs::symlink(build::debug(Artefact::Cdylib("level_zero_rs")), &library).unwrap();
    let cc = Run::new(program("cc")?).args([
        "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-isystem",
    ]);
    let cc = cc
        .arg(stack::headers()?)
        .arg("-I")
        .arg(root().join("capi/library/include"));
    cc.arg(root().join("capi/library/examples/kernel_metrics.c"))
        .arg(library)
        .arg("-o")
        .arg(&tool)
        .success();
    Ok(tool)
}

#[test]
fn examples_are_short_and_safe() {
    for example in [
        "tracer/metrics/examples/kernel_metrics.rs",
        "capi/library/examples/kernel_metrics.c",
    ] {
        let source = std::fs::read_to_string(root().join(example)).unwrap();
        assert!(
            source.lines().count() < 40 && !source.contains("unsafe"),
            "{example}"
        );
    }
}
