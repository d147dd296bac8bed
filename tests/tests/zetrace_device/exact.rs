//! The report against the software GPU's own log of what it ran.

use level_zero_tests::softgpu::{LogFile, SYCL_MODES};
use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Run, need, stack};

use crate::{NOT_ALL_TIMED, SCENARIOS, Traced, WORKLOAD, compile, scenarios};

const SYCL: &str = include_str!("../../programs/sycl.py");

#[test]
fn c_program_is_timed_under_every_loader() {
    let (program, _dir) = need!(compile(WORKLOAD));
    for loader in need!(stack::loaders()) {
        // With two drivers, the loader wraps handles.
        for personas in [&["newest"][..], &["24.35+wrap", "25.13"]] {
            let traced = Traced::new(Run::new(&program).loader(&loader).softgpus(personas), &[]);
            assert_eq!(traced.log.executions.len(), 12 * personas.len());
            let names = [
                "tick",
                "zeCommandListAppendMemoryCopy(D2S)",
                "zeCommandListAppendMemoryCopy(H2D)",
                "zeCommandListAppendMemoryFill(D)",
            ];
            assert_eq!(traced.assert_all_timed(), names, "{}", traced.outcome);
        }
    }
}

#[test]
fn sycl_is_timed_in_every_mode() {
    let python = need!(stack::python(SYCL));
    for (loader, persona) in [("1.33.1", "newest"), ("1.21.2", "24.35")] {
        let run = python.clone().loader(&need!(stack::loader(loader)));
        for (_, variables) in SYCL_MODES {
            let run = run.clone().softgpu(persona);
            let run = variables.iter().fold(run, |run, it| run.env(it.0, it.1));
            let traced = Traced::new(run, &[]);
            assert_eq!(traced.outcome.stdout, "Level Zero software GPU: ok\n");
            assert_eq!(traced.log.executions.len(), 5, "{}", traced.outcome);
            let names = [
                "tick",
                "zeCommandListAppendMemoryCopy(D2M)",
                "zeCommandListAppendMemoryCopy(M2D)",
                "zeCommandListAppendMemoryFill(D)",
            ];
            assert_eq!(traced.assert_all_timed(), names, "{}", traced.outcome);
        }
    }
}

#[test]
fn every_kernel_is_timed_whatever_the_program_does_with_its_events() {
    let (program, _dir) = need!(compile(SCENARIOS));
    let run = Run::new(program).loader(&need!(stack::loader("1.33.1")));
    // Kernels that outlast their appends, so that work really is in flight.
    let run =
        run.softgpu("+kernel-time=100000+by-name=zeCommandListAppendLaunchKernelWithParameters");
    for name in scenarios(&run, &NOT_ALL_TIMED) {
        let corrections = if name == "query-in-list" { 100 } else { 0 };
        let traced = Traced::new(run.clone().arg(&name), &[]).without_corrections(corrections);
        let kernels = if name == "never-executed" { 0 } else { 100 };
        assert_eq!(traced.log.kernels().len(), kernels, "{name}");
        traced.assert_all_timed();
    }
}

#[test]
fn log_has_the_timestamps_that_the_program_got() {
    let (program, _dir) = need!(compile(SCENARIOS));
    let run = Run::new(program).loader(&need!(stack::loader("1.33.1")));
    let (run, trace) = (run.softgpu("+kernel-time=100000"), Trace::default());
    let only = ["--only", "zeEventQueryKernelTimestamp"];
    run.arg("own-timestamps").recorded(&trace, &only).success();
    let log = trace.command("log").success().stdout;
    let ticks = |line: &str| {
        let [start, end] = ["kernelStart: ", "kernelEnd: "].map(|label| {
            let rest = line.split_once(label).unwrap().1;
            rest.split([',', '}'])
                .next()
                .unwrap()
                .parse::<u32>()
                .unwrap()
        });
        end.wrapping_sub(start)
    };
    // 100 µs at 19.2 MHz.
    let right = log.lines().filter(|line| ticks(line).abs_diff(1920) <= 1);
    assert_eq!(right.count(), 100, "{log}");
}

#[test]
fn host_only_adds_no_call_to_the_driver() {
    let (program, _dir) = need!(compile(WORKLOAD));
    for loader in need!(stack::loaders()) {
        let run = Run::new(&program).loader(&loader).softgpu("newest");
        let alone = LogFile::default();
        run.clone().softgpu_log(&alone).success();
        let alone = alone.read().calls;

        let traced = Traced::new(run.clone(), &["--host-only"]);
        assert_eq!(traced.log.calls, alone, "{}", traced.outcome);
        assert_eq!(traced.report["commands"]["submitted"], 0);
        // The control: the log does show the calls that timing adds.
        let timed = Traced::new(run, &[]).log;
        assert!(timed.count("zeEventCreate") > alone["zeEventCreate"]);
    }
}
