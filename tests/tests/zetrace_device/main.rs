//! Device timing through the `zetrace` binary, on programs that know nothing of it.

mod cases;
mod exact;
mod graphs;
mod growth;
mod played_gpu;
mod processes;
mod profiling;
mod real_drivers;
mod validation;

use std::collections::BTreeMap;
use std::path::PathBuf;

use level_zero_tests::softgpu::{Log, LogFile};
use level_zero_tests::stack;
use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Outcome, Run, TempDir, scratch};
use serde_json::{Value, json};

const WORKLOAD: &str = include_str!("../../programs/workload.c");
const SCENARIOS: &str = include_str!("../../programs/scenarios.c");
const TIMED_CASES: &str = include_str!("../../programs/timed_cases.c");
/// The scenarios that lose kernels if those are still in flight, with the code of the reason.
const PARTLY_TIMED: [(&str, &str); 2] = [
    ("shared-event", "event-reused"),
    ("two-queues", "overlapped"),
];
/// Those, and one that races with the signal for its pause.
const NOT_ALL_TIMED: [&str; 3] = [PARTLY_TIMED[0].0, PARTLY_TIMED[1].0, "paused"];
/// One tick of the software GPU's clock, rounded up.
const TICK_NS: u64 = 53;

/// The program lives as long as the folder.
fn compile(source: &str) -> Result<(PathBuf, TempDir), Missing> {
    let dir = scratch();
    Ok((stack::compile_c(source, dir.path())?, dir))
}

/// All that the program lists, but those in `except`.
fn scenarios(program: &Run, except: &[&str]) -> Vec<String> {
    let names = program.success().stdout;
    let names = names.lines().filter(|name| !except.contains(name));
    names.map(Into::into).collect()
}

/// How often the driver was given each kind of command.
fn appends(log: &Log) -> BTreeMap<&str, u64> {
    let appends = log.calls.iter().filter(|it| it.0.contains("Append"));
    appends.map(|(name, count)| (&**name, *count)).collect()
}

/// A run under `zetrace` on the software GPU.
struct Traced {
    outcome: Outcome,
    log: Log,
    report: Value,
}

impl Traced {
    #[track_caller]
    fn new(run: Run, options: &[&str]) -> Self {
        let (trace, file) = (Trace::default(), LogFile::default());
        let run = run.recorded(&trace, &[&["--quiet"], options].concat());
        Self {
            outcome: run.softgpu_log(&file).success(),
            log: file.read(),
            report: trace.report(),
        }
    }

    /// Holds the report's rows against what the driver ran, and gives their names.
    #[track_caller]
    fn assert_all_timed(&self) -> Vec<&str> {
        let (count, outcome) = (self.log.executions.len(), &self.outcome);
        let all =
            json!({"submitted": count, "timed": count, "untimed": 0, "reasons": {}, "codes": {}});
        assert_eq!(self.report["commands"], all, "{outcome}");

        let (mut ran, mut timed) = (Sums::new(), Sums::new());
        for it in &self.log.executions {
            let (name, ns) = (it.kernel.as_ref(), it.end_ns - it.start_ns);
            let sum = ran.entry(name.unwrap_or(&it.function)).or_default();
            sum.add(1, it.bytes, ns, [ns, ns]);
        }
        let (rows, mut names) = (self.report["device"].as_array().unwrap(), Vec::new());
        for row in rows {
            let number = |key: &str| row[key].as_u64().unwrap();
            assert!(number("append_ns") > 0, "{row}: {outcome}");
            // The driver's log does not tell a copy's direction.
            let name = row["name"].as_str().unwrap();
            let sum = timed.entry(name.split('(').next().unwrap()).or_default();
            let extremes = ["min_ns", "max_ns"].map(number);
            sum.add(
                number("calls"),
                number("bytes"),
                number("total_ns"),
                extremes,
            );
            names.push(name);
        }
        let case = format!("ran {ran:?}, but timed {timed:?}: {outcome}");
        assert!(ran.keys().eq(timed.keys()), "{case}");
        for (ran, timed) in ran.values().zip(timed.values()) {
            assert_eq!((ran.calls, ran.bytes), (timed.calls, timed.bytes), "{case}");
            assert!(ran.ns.abs_diff(timed.ns) <= ran.calls * TICK_NS, "{case}");
            for (ran, timed) in ran.extremes.unwrap().iter().zip(timed.extremes.unwrap()) {
                assert!(ran.abs_diff(timed) <= TICK_NS, "{case}");
            }
        }
        names.sort_unstable();
        names
    }
}

type Sums<'a> = BTreeMap<&'a str, Sum>;

#[derive(Debug, Default)]
struct Sum {
    calls: u64,
    bytes: u64,
    ns: u64,
    extremes: Option<[u64; 2]>,
}

impl Sum {
    fn add(&mut self, calls: u64, bytes: u64, ns: u64, [min, max]: [u64; 2]) {
        (self.calls, self.bytes, self.ns) = (self.calls + calls, self.bytes + bytes, self.ns + ns);
        let [least, most] = self.extremes.unwrap_or([min, max]);
        self.extremes = Some([least.min(min), most.max(max)]);
    }
}
