//! The report against the software GPU's own log of what it ran.

use level_zero_tests::softgpu::{LogFile, SYCL_MODES};
use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Run, need, stack};
use serde_json::json;

use crate::{
    NOT_ALL_TIMED, PARTLY_TIMED, SCENARIOS, TICK_NS, Traced, WORKLOAD, appends, compile, scenarios,
};

const SYCL: &str = include_str!("../../programs/sycl.py");
const AS_HARDWARE: &str = "newest+overlap+reset-clears-timestamps+unwritten-timestamps";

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
fn sycl_in_its_default_mode_gets_no_added_command() {
    let script = SYCL.replace(r#", property="in_order""#, "");
    assert_ne!(script, SYCL);
    let run = need!(stack::python(&script)).loader(&need!(stack::loader("1.33.1")));
    let (run, alone) = (run.softgpu(AS_HARDWARE), LogFile::default());
    run.clone().softgpu_log(&alone).success();
    let traced = Traced::new(run, &[]);
    assert_eq!(appends(&traced.log), appends(&alone.read()));
    assert_eq!(traced.log.executions.len(), 5);
    traced.assert_all_timed();
}

#[test]
fn every_kernel_is_timed_or_has_its_reason_whatever_the_program_does_with_its_events() {
    let (program, _dir) = need!(compile(SCENARIOS));
    let run = Run::new(program).loader(&need!(stack::loader("1.33.1")));
    // Kernels that outlast their appends, so that work really is in flight.
    let options = "+kernel-time=100000+by-name=zeCommandListAppendLaunchKernelWithParameters";
    for persona in ["newest", AS_HARDWARE] {
        let run = run.clone().softgpu(&format!("{persona}{options}"));
        for name in scenarios(&run, &NOT_ALL_TIMED) {
            let traced = Traced::new(run.clone().arg(&name), &[]);
            let kernels = if name == "never-executed" { 0 } else { 100 };
            assert_eq!(traced.log.kernels().len(), kernels, "{name}");
            traced.assert_all_timed();
        }
    }
}

#[test]
fn kernel_whose_timestamps_may_be_overwritten_has_its_reason_or_the_right_time() {
    let (program, _dir) = need!(compile(SCENARIOS));
    let run = Run::new(program).loader(&need!(stack::loader("1.33.1")));
    // With this clock nothing runs until the program waits.
    let run = run.softgpu("+kernel-time=100000+clock=virtual");
    for (name, code) in PARTLY_TIMED {
        let Traced { report, .. } = Traced::new(run.clone().arg(name), &[]);
        let (commands, row) = (&report["commands"], &report["device"][0]);
        let timed = commands["timed"].as_u64().unwrap();
        assert_eq!(commands["submitted"], 100, "{name}");
        assert_eq!(commands["codes"], json!({code: 100 - timed}), "{name}");
        for ns in ["min_ns", "max_ns"].map(|key| row[key].as_u64().unwrap()) {
            assert!(timed == 0 || ns.abs_diff(100_000) <= TICK_NS, "{row}");
        }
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
        assert_ne!(timed.calls, alone);
    }
}
