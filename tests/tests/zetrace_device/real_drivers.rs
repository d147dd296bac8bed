//! Intel's drivers, which here discard work: no event is signalled, and yet a wait may succeed.

use level_zero_tests::stack::RealDriver;
use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Outcome, Run, need, stack};

use crate::{SCENARIOS, compile, scenarios};

/// No real driver offers a launch by that name, and a pause races with its signal. After a wait for an
/// in-order command list has falsely succeeded, the driver spins for 5 s in each query of timestamps.
const NOWHERE: [&str; 3] = ["by-name", "paused", "shared-event-in-order"];

fn assert_all_untimed(driver: &RealDriver, variables: &[&str], except: &[&str]) {
    let (program, _dir) = need!(compile(SCENARIOS));
    let mut program = Run::new(program).real_driver(driver);
    for name in ["WORK_IS_DISCARDED"].iter().chain(variables) {
        program = program.env(name, "1");
    }
    let names = scenarios(&program, &[&NOWHERE[..], except].concat());
    // `never-executed` submits nothing, and two scenarios add a fill.
    let commands = (names.len() - 1) * 100 + 2;

    let (outcome, trace) = traced_on(driver, &program.args(names));

    let report = trace.report();
    let counts = ["submitted", "timed", "untimed"].map(|key| &report["commands"][key]);
    assert_eq!(counts, [commands, 0, commands], "{outcome}");
    // Each has a record of its own, with its reason, and is not just missing from the sum.
    let rows = report["device"].as_array().unwrap().iter();
    let recorded: u64 = rows.map(|row| row["untimed"].as_u64().unwrap()).sum();
    assert_eq!(recorded, commands as u64, "{outcome}");
    // Intel's driver can spin for five seconds in one query of an unfinished command.
    for call in report["api"].as_array().unwrap() {
        let is_launch = call["name"].as_str().unwrap().contains("Append");
        let spun = is_launch && call["max_ns"].as_u64().unwrap() > 4_000_000_000;
        assert!(!spun, "{call}");
    }
}

#[test]
fn current_driver_ends_with_every_kernel_untimed() {
    need!(stack::part("compiler"));
    assert_all_untimed(&need!(RealDriver::current()), &[], &[]);
}

/// The stack has no compiler for this one, so it gets copies.
#[test]
fn legacy_driver_ends_with_every_copy_untimed() {
    let except = [
        "with-arguments",
        "with-parameters",
        "cooperative",
        "indirect",
        "wait-by-device",
    ];
    assert_all_untimed(&need!(RealDriver::legacy()), &["NO_COMPILER"], &except);
}

#[track_caller]
pub(crate) fn traced_on(driver: &RealDriver, program: &Run) -> (Outcome, Trace) {
    let (run, trace) = recorded_on(driver, program);
    (run.success(), trace)
}

/// These drivers start under a dynamic linker of their own, which zetrace has to run.
pub(crate) fn recorded_on(driver: &RealDriver, program: &Run) -> (Run, Trace) {
    let (inner, trace) = (program.command(), Trace::default());
    let loader = driver.library.with_file_name("libze_loader.so.1");
    let run = zetrace(["run", "--loader"]).arg(loader).arg("-o");
    let run = run.arg(trace.path()).arg(inner.get_program());
    let variables = inner.get_envs().filter_map(|(name, it)| Some((name, it?)));
    let run = variables.fold(run.args(inner.get_args()), |run, it| run.env(it.0, it.1));
    (run, trace)
}
