//! Intel's driver 26.27, with a program that stands in for the GPU. A case of `played_gpu.c` checks its own results.

use level_zero_tests::stack::{self, RealDriver};
use level_zero_tests::{Missing, Outcome, Run, TempDir, need};
use serde_json::{Value, json};

use crate::compile;
use crate::real_drivers::recorded_on;

const PLAYED_GPU: &str = include_str!("../../programs/played_gpu.c");
/// What the program's commands last: 120 ticks at 12 MHz.
const COMMAND_NS: u64 = 10_000;
// The program takes flags as numbers.
const OUT_OF_ORDER: &str = "0";
const IN_ORDER: &str = "2";
const PLAIN: &str = "0";
const STAMPED: &str = "4";

struct Case {
    driver: RealDriver,
    run: Run,
    _dir: TempDir,
}

impl Case {
    fn new(words: &[&str]) -> Result<Self, Missing> {
        stack::part("compiler")?;
        let (driver, (program, _dir)) = (RealDriver::current()?, compile(PLAYED_GPU)?);
        let run = Run::new(program).real_driver(&driver).args(words);
        let run = run.env("ZE_ENABLE_LOADER_INTERCEPT", "1");
        Ok(Self { driver, run, _dir })
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.run = self.run.env(name, value);
        self
    }

    /// How it ends under `zetrace`, and the report.
    fn ending(&self) -> (Outcome, Value) {
        let (run, trace) = recorded_on(&self.driver, &self.run);
        (run.output(), trace.report())
    }

    #[track_caller]
    fn traced(&self) -> (Outcome, Value) {
        let (outcome, report) = self.ending();
        assert!(outcome.status.success(), "{outcome}");
        (outcome, report)
    }

    /// It passes its own checks, the driver never spins, and this many commands have their exact time.
    #[track_caller]
    fn assert_timed(&self, count: u64) -> Value {
        let (outcome, report) = self.traced();
        assert_eq!(outcome.stdout, "", "{outcome}");
        assert_durations(&report, count);
        report
    }

    /// The MiB that the program prints under `zetrace`, less those that it prints alone.
    #[track_caller]
    fn added_mib(&self) -> (i64, Value) {
        let mib = |it: &Outcome| {
            it.stdout
                .trim()
                .parse::<i64>()
                .unwrap_or_else(|_| panic!("{it}"))
        };
        let (outcome, report) = self.traced();
        (mib(&outcome) - mib(&self.run.success()), report)
    }
}

#[track_caller]
fn assert_durations(report: &Value, count: u64) {
    assert_eq!(report["commands"]["timed"], count, "{}", report["commands"]);
    for row in report["device"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["calls"] != 0)
    {
        let extremes = ["min_ns", "max_ns"].map(|key| row[key].as_u64().unwrap());
        assert!(
            extremes.iter().all(|ns| ns.abs_diff(COMMAND_NS) <= 1),
            "{row}"
        );
    }
}

/// What the driver says of its waits during the program's copy.
fn waits_in_copy(case: Case) -> String {
    let (outcome, _) = case.env("LogWaitingForCompletion", "1").traced();
    outcome.stdout.split("[copy]").nth(1).unwrap().into()
}

#[test]
fn copy_on_the_host_does_not_wait_for_an_earlier_kernel() {
    // The control has a barrier of the program's own.
    for (barrier, waits) in [("0", false), ("1", true)] {
        let case = need!(Case::new(&["copy-behind-blocked-kernel", barrier]));
        let said = waits_in_copy(case.env("ExperimentalForceCopyThroughLock", "1"));
        assert_eq!(!said.is_empty(), waits, "{said}");
    }
}

#[test]
fn append_does_not_wait_for_a_clock_that_is_read_by_a_submission() {
    let case = need!(Case::new(&["copy-behind-blocked-kernel"]));
    assert_eq!(
        waits_in_copy(case.env("EnableGlobalTimestampViaSubmission", "1")),
        ""
    );
}

#[test]
fn nothing_writes_into_a_destroyed_list() {
    need!(Case::new(&["destroyed-list"])).assert_timed(1);
}

#[test]
fn wait_for_a_kernels_event_prints_its_output() {
    for order in [OUT_OF_ORDER, IN_ORDER] {
        need!(Case::new(&["printing-kernel", order])).assert_timed(1);
    }
}

#[test]
fn launches_with_an_ipc_event_map_little() {
    let (mib, report) = need!(Case::new(&["ipc-event"])).added_mib();
    assert!(mib < 32, "{mib} MiB");
    assert_eq!(report["commands"]["submitted"], 1000);
}

#[test]
fn executions_with_no_wait_take_little_memory() {
    let (mib, report) = need!(Case::new(&["replayed-list"])).added_mib();
    assert!(mib < 64, "{mib} MiB");
    assert_eq!(report["commands"]["submitted"], 50_000);
}

#[test]
fn memory_stays_bounded_in_a_long_run() {
    for (order, has_event) in [
        (OUT_OF_ORDER, "0"),
        (OUT_OF_ORDER, "1"),
        (IN_ORDER, "0"),
        (IN_ORDER, "1"),
    ] {
        let (mib, report) = need!(Case::new(&["long-run", order, has_event, PLAIN])).added_mib();
        // The recording itself is mapped.
        assert!(mib < 8, "{order} {has_event}: {mib} MiB");
        assert_durations(&report, 10_000);
    }
}

#[test]
fn counter_based_event_may_have_no_descriptor() {
    need!(Case::new(&["null-descriptor"])).assert_timed(0);
}

#[test]
fn signal_command_keeps_its_counter_based_event() {
    need!(Case::new(&["counter-based-signal"])).assert_timed(0);
}

#[test]
fn durations_survive_a_clock_with_fewer_bits_than_it_claims() {
    let case = need!(Case::new(&["narrow-clock"])).env("ProductFamilyOverride", "bmg");
    let case = case.env("HardwareInfoOverride", "5x4x8");
    case.env("UseExternalAllocatorForSshAndDsh", "0")
        .assert_timed(5);
}

#[test]
fn root_device_of_the_combined_hierarchy_is_timed() {
    let case = need!(Case::new(&["root-device"])).env("CreateMultipleSubDevices", "2");
    case.env("ZE_FLAT_DEVICE_HIERARCHY", "COMBINED")
        .assert_timed(5);
}

#[test]
fn empty_copy_does_not_hold_back_the_records_behind_it() {
    for order in [OUT_OF_ORDER, IN_ORDER] {
        let (outcome, report) = need!(Case::new(&["empty-copy", order])).ending();
        assert!(
            !outcome.status.success() && outcome.stdout.is_empty(),
            "{outcome}"
        );
        assert_durations(&report, 10);
    }
}

#[test]
fn unwritten_timestamps_are_no_time_and_cost_one_spin_at_most() {
    let (outcome, report) = need!(Case::new(&["unwritten-timestamps", "5"])).traced();
    assert!(outcome.stdout.lines().count() <= 1, "{outcome}");
    assert_eq!(report["commands"]["timed"], 0);
    assert_eq!(report["commands"]["codes"], json!({"bad-timestamps": 5}));
}

#[test]
fn save_that_writes_nothing_gives_no_time() {
    // Here the program plays no query, so the timing's memory stays as it was.
    let case = need!(Case::new(&["long-run", IN_ORDER, "1", "6"]));
    let (_, report) = case.traced();
    assert_durations(&report, report["commands"]["timed"].as_u64().unwrap());
    assert!(
        report["commands"]["codes"]["bad-timestamps"].as_u64() > Some(0),
        "{report}"
    );
}

#[test]
fn running_kernel_on_an_in_order_list_makes_no_query_spin() {
    need!(Case::new(&["running-kernels", PLAIN])).assert_timed(41);
    // This one ends while its kernels run.
    let report = need!(Case::new(&["running-kernels", STAMPED])).assert_timed(0);
    assert_eq!(report["commands"]["submitted"], 41);
}

/// The control: the program does report a spin.
#[test]
fn programs_query_of_a_running_kernels_timestamp_event_spins_untraced_too() {
    let case = need!(Case::new(&["query-running-kernel"]));
    assert_eq!(case.run.success().stdout, "spin in QueryStatus\n");
}
