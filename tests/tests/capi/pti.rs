//! Intel's PTI 1.2.0, unmodified, on Intel's tracing layer and on ours.

use level_zero_tests::softgpu::SYCL_MODES;
use level_zero_tests::{Run, need, scratch, stack};

use crate::{compiled, newest_loader, with_our_tracing_layer};

/// With this clock, what has ended at each call does not depend on how fast the host is.
const PERSONA: &str =
    "newest+clock=virtual+kernel-time=200000+by-name=zeCommandListAppendLaunchKernelWithParameters";

#[test]
fn pti_gives_the_same_records_for_the_c_scenarios() {
    let (dir, files, intels) = (scratch(), scratch(), need!(newest_loader()));
    let ours = with_our_tracing_layer(&intels, dir.path(), |_| {});
    let libraries = need!(stack::part("clients")).join("clients/lib");
    let source = [
        include_str!("../../programs/scenarios.c"),
        include_str!("../../programs/pti.c"),
    ]
    .concat();
    let run = Run::new(need!(compiled("pti", &source, &[])))
        .libraries(&libraries)
        .softgpu(PERSONA);
    let run = run.env("PTI_LIBRARY", libraries.join("libpti_view.so.1"));
    let run = run.env("PTI_CALLS", "1").env("PTI_LIST_CALLS", "1");
    let (mut kernels, file) = (0, files.path().join("kernels"));
    for (index, scenario) in run
        .clone()
        .loader(&intels)
        .success()
        .stdout
        .lines()
        .enumerate()
    {
        // By turns with the layer on from the start, and with PTI switching it on.
        let run = run
            .clone()
            .arg(scenario)
            .env("ZE_ENABLE_TRACING_LAYER", ["1", "0"][index % 2]);
        // A virtual clock moves only in a wait, so here the kernels take no time.
        let has_no_wait = [
            "wait-by-polling",
            "wait-never",
            "exit-in-flight",
            "destroyed-early",
        ]
        .contains(&scenario);
        let run = if has_no_wait {
            run.softgpu("newest+kernel-time=0")
        } else {
            run
        };
        let run = run.timeout(std::time::Duration::from_secs(10));
        let [theirs, own] = [&intels, &ours].map(|loader| {
            let stdout = run
                .clone()
                .loader(loader)
                .env("PTI_RECORDS", &file)
                .success()
                .stdout;
            // A start is on the host's clock.
            let duration = |line: &str| {
                let (start, end) = line.split_once(' ').unwrap();
                (end.parse::<u64>()
                    .unwrap()
                    .wrapping_sub(start.parse().unwrap())
                    + 500)
                    / 1000
            };
            let durations: Vec<_> = std::fs::read_to_string(&file)
                .unwrap()
                .lines()
                .map(duration)
                .collect();
            (durations, stdout)
        });
        assert_eq!(own, theirs, "{scenario}");
        kernels += own.0.iter().filter(|&&us| us == 200).count();
    }
    assert!(kernels > 2000, "{kernels}");
}

#[test]
fn pti_gives_the_same_records_for_sycl() {
    let loader = need!(newest_loader());
    let script = [
        include_str!("../../programs/sycl_pti.py"),
        include_str!("../../programs/sycl.py"),
        "print_records()",
    ];
    let run = need!(stack::python(&script.concat()))
        .loader(&loader)
        .softgpu(PERSONA);
    for (name, mode) in [SYCL_MODES[0], SYCL_MODES[2]] {
        let run = mode
            .iter()
            .fold(run.clone(), |run, (name, it)| run.env(name, it));
        let theirs = run
            .clone()
            .env("ZE_ENABLE_TRACING_LAYER", "1")
            .success()
            .stdout;
        assert!(
            theirs.contains("kernel b'tick' 200\n") && theirs.contains("\ncall "),
            "{theirs}"
        );
        let ours = run.exec(["--tracing-layer"]).success();
        assert_eq!(
            (ours.stdout, ours.stderr),
            (theirs, String::new()),
            "{name}"
        );
    }
}
