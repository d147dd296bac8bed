//! What zetrace counts, against what the driver says it was asked.

use std::collections::{BTreeMap, BTreeSet};

use level_zero_tests::softgpu::{LogFile, SYCL_MODES};
use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Outcome, Run, need, scratch, stack};

use crate::{HOST_ONLY, POLL, assert_has, newest_loader, traced, traced_program};

const WORKLOAD: &str = include_str!("../../programs/workload.c");
/// A loader with several drivers makes further calls of these, below every layer, to list and sort them.
const DISCOVERY: [&str; 6] = [
    "zeInit",
    "zeDriverGetExtensionProperties",
    "zeDriverGet",
    "zeDriverGetProperties",
    "zeDeviceGet",
    "zeDeviceGetProperties",
];

type Counts = BTreeMap<String, u64>;

/// Records a run, checks its counts against the driver's log, and gives them.
#[track_caller]
fn agree(run: &Run, options: &[&str]) -> (Counts, Outcome) {
    agree_except(run, options, &[])
}

#[track_caller]
fn agree_except(run: &Run, options: &[&str], skipped: &[&str]) -> (Counts, Outcome) {
    let (trace, log) = (Trace::default(), LogFile::default());
    let outcome = run
        .clone()
        .softgpu_log(&log)
        .recorded(&trace, options)
        .success();
    let (recorded, logged) = (trace.calls(), log.read().calls);
    let names: BTreeSet<_> = recorded.keys().chain(logged.keys()).collect();
    let differences: Vec<_> = (names.into_iter())
        .filter(|name| !skipped.contains(&name.as_str()))
        .map(|name| (name, recorded.get(name), logged.get(name)))
        .filter(|(_, recorded, logged)| recorded != logged)
        .collect();
    assert_eq!(differences, [], "name, recorded, logged: {outcome}");
    assert_eq!(trace.report()["complete"], true, "{outcome}");
    (recorded, outcome)
}

#[test]
fn c_program_is_counted_exactly_under_every_loader() {
    let dir = scratch();
    let program = need!(stack::compile_c(WORKLOAD, dir.path()));
    for loader in need!(stack::loaders()) {
        for personas in [&["newest"][..], &["24.35", "25.40"]] {
            let multiplied = if personas.len() > 1 {
                &DISCOVERY[..]
            } else {
                &[]
            };
            let run = Run::new(&program).loader(&loader).softgpus(personas);
            let (counts, outcome) = agree_except(&run, HOST_ONLY, multiplied);
            // With two drivers, the program itself calls each of the last four twice.
            for &name in multiplied.iter().skip(2) {
                assert_eq!(counts[name], 2, "{name}: {outcome}");
            }
            assert_eq!(counts["zeEventCreate"], 4 * personas.len() as u64);
            assert_eq!(outcome.stdout, run.success().stdout);
        }
    }
}

#[test]
fn sycl_is_counted_exactly_in_every_mode() {
    let python = need!(stack::python(include_str!("../../programs/sycl.py")));
    let run = python.loader(&need!(newest_loader())).softgpu("newest");
    for (name, mode) in SYCL_MODES {
        let run = mode.iter().fold(run.clone(), |run, it| run.env(it.0, it.1));
        let (counts, outcome) = agree(&run, HOST_ONLY);
        assert_eq!(outcome.stdout, "Level Zero software GPU: ok\n", "{name}");
        assert_eq!(counts["zeKernelCreate"], 1, "{name}");
    }
}

#[test]
fn pyzes_is_counted_exactly() {
    let python = need!(stack::python(include_str!("../../programs/sysman.py")));
    let run = python.loader(&need!(newest_loader()));
    let (counts, _) = agree(&run.softgpu("newest+devices=2"), HOST_ONLY);
    assert_eq!(counts["zesMemoryGetState"], 2);
}

#[test]
fn eight_threads_lose_no_call() {
    assert_eq!(
        agree(&need!(traced(&["threads"])), HOST_ONLY).0[POLL],
        16_000
    );
}

#[test]
fn forks_and_children_are_recorded_apart() {
    let (counts, outcome) = agree(&need!(traced(&["family"])), HOST_ONLY);
    assert_eq!(counts[POLL], 100);
    assert_has(&outcome.stderr, "3 processes");
}

#[test]
fn function_fetched_by_name_is_counted() {
    let (counts, _) = agree(&need!(traced(&["by-name"])), HOST_ONLY);
    assert_eq!(counts["zeIntelGetDriverVersionString"], 1);
}

#[test]
fn zel_counts_the_core_api_and_says_what_it_misses() {
    let options = ["--host-only", "--mechanism", "zel"];
    let run = need!(traced(&["poll", "7", "by-name"]));
    for loader in need!(stack::loaders()) {
        let trace = Trace::default();
        let outcome = run
            .clone()
            .loader(&loader)
            .recorded(&trace, &options)
            .success();
        assert_has(&outcome.stderr, "misses zes and zet calls");
        let counts = trace.calls();
        assert_eq!(
            (counts[POLL], counts["zeContextDestroy"]),
            (7, 1),
            "{outcome}"
        );
        assert_eq!(counts["zeIntelGetDriverVersionString"], 1);
    }
}

#[test]
fn zel_sees_sycl_which_opens_the_loader_itself() {
    let (trace, log) = (Trace::default(), LogFile::default());
    let python = need!(stack::python(include_str!("../../programs/sycl.py")));
    let run = python
        .loader(&need!(newest_loader()))
        .softgpu("newest")
        .softgpu_log(&log);
    run.recorded(&trace, &["--host-only", "--mechanism", "zel"])
        .success();
    let copy = "zeCommandListAppendMemoryCopy";
    assert_eq!(trace.calls()[copy], log.read().count(copy));
}

#[test]
fn both_real_drivers_are_traced() {
    let program =
        Run::new(need!(traced_program())).args(["poll", "3", "allocate", "by-name", "chains"]);
    for driver in need!(stack::real_drivers()) {
        // These drivers start under a dynamic linker of their own, which zetrace has to run.
        let (inner, trace) = (
            program.clone().real_driver(&driver).command(),
            Trace::default(),
        );
        let loader = driver.library.with_file_name("libze_loader.so.1");
        let run = zetrace(["run", "--host-only", "--loader"]).arg(loader);
        let run = run
            .arg("-o")
            .arg(trace.path())
            .arg(inner.get_program())
            .args(inner.get_args());
        let variables = inner.get_envs().filter_map(|(name, it)| Some((name, it?)));
        let outcome = variables
            .fold(run, |run, (name, it)| run.env(name, it))
            .success();
        assert_eq!(outcome.stdout, "0 0 0 0 0 ");
        let counts = trace.calls();
        let names = [
            POLL,
            "zeMemAllocDevice",
            "zeIntelGetDriverVersionString",
            "zeFenceCreate",
        ];
        assert_eq!(names.map(|it| counts[it]), [3, 5, 1, 5], "{outcome}");
    }
}
