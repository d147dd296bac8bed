//! Running a program without and with timing, and holding the two against each other and the driver's log.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use level_zero::{ApiId, LevelZero, ze};
use level_zero_timing::{Kind, Record, Sink, Span, Timing, Untimed};
use ze_softgpu::{Execution, Kernel, SoftGpu};

use crate::faults::{self, Fault};
use crate::generate::{self, Features};
use crate::limits::Limits;
use crate::program::{Id, KERNEL_NANOS, Program, TIMESTAMPS_SIZE};
use crate::run::{Machine, Seen, Sight};
use crate::shrink::shrink;

/// A tick at 19.2 MHz, rounded up.
const TICK: u64 = 53;
const HANG: Duration = Duration::from_secs(20);

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

/// What the cases have exercised, so that a test can tell that it was not idle.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// For each kind of command list, the records by their reason. A timed record has none.
    records: BTreeMap<&'static str, BTreeMap<Option<Untimed>, usize>>,
    pub(crate) barriers: BTreeMap<Option<Untimed>, usize>,
    pub(crate) own_stamps: usize,
    pub(crate) strikes: usize,
}

impl Tally {
    pub(crate) fn count(&self, reason: Option<Untimed>) -> usize {
        self.records.values().filter_map(|it| it.get(&reason)).sum()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (list_kind, counts) in self.records.iter().chain([(&"barriers", &self.barriers)]) {
            write!(f, "tally: {list_kind}")?;
            for (reason, count) in counts {
                write!(f, ", {} {count}", reason.map_or("timed", Untimed::code))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Heard {
    submitted: u64,
    records: Vec<Record>,
}

struct Listener(Arc<Mutex<Heard>>);

impl Sink for Listener {
    fn record(&self, record: &Record) {
        self.0.lock().unwrap().records.push(record.clone());
    }

    fn submitted(&self, commands: u64) {
        self.0.lock().unwrap().submitted += commands;
    }
}

/// The driver of this process.
pub(crate) struct Bench {
    persona: String,
    lz: LevelZero,
    machine: Machine,
    features: Features,
    stamp_mask: u64,
    /// What the device's clock showed when the driver started.
    first_tick: u64,
    pub(crate) tally: Tally,
}

impl Bench {
    pub(crate) fn new(persona: &str) -> Self {
        let gpu = SoftGpu::in_process(&format!("{persona}+log")).unwrap();
        for (index, nanos) in KERNEL_NANOS.into_iter().enumerate() {
            gpu.define(Kernel::new(
                format!("kernel{index}"),
                Duration::from_nanos(nanos),
            ));
        }
        // SAFETY: each function implements the one asked for.
        let lz = unsafe { LevelZero::from_functions(faults::function) }.unwrap();
        let driver = lz.drivers().unwrap()[0];
        let roots = driver.devices().unwrap();
        let devices: Vec<_> = roots
            .iter()
            .chain(&roots[0].sub_devices().unwrap())
            .map(|it| it.handle())
            .collect();
        let has = |function| ze_softgpu::function(function).is_some();
        let wrap = persona.split('+').find_map(|it| it.strip_prefix("wrap="));
        Self {
            first_tick: wrap.map_or(1000, |it| it.parse::<u64>().unwrap().wrapping_neg()),
            persona: persona.to_owned(),
            lz,
            features: Features {
                devices: devices.len(),
                counters: driver
                    .has_extension(ze::EVENT_POOL_COUNTER_BASED_EXP_NAME)
                    .unwrap(),
                appends_lists: has(ApiId::zeCommandListImmediateAppendCommandListsExp),
                mutable_lists: has(ApiId::zeCommandListGetNextCommandIdExp),
                graphs: has(ApiId::zeCommandListAppendGraphExt),
                overlaps: persona.contains("overlap"),
            },
            stamp_mask: u64::MAX
                >> (64 - roots[0].properties().unwrap().kernel_timestamp_valid_bits),
            machine: Machine {
                gpu,
                driver,
                devices,
                is_virtual: persona.contains("clock=virtual"),
            },
            tally: Tally::default(),
        }
    }

    pub(crate) fn program(&self, seed: u64) -> Program {
        generate::program(seed, self.features)
    }

    /// Checks a seed's program. If it fails, this panics with a short form of it that fails too.
    pub(crate) fn prove(&mut self, seed: u64, fault: Option<Fault>) {
        let mut program = self.program(seed);
        let Err(mut error) = self.check(seed, &program, fault) else {
            return;
        };
        // Objects that were left behind, or a lost device, would fail every later case.
        if self.machine.gpu.live_objects().is_empty() && !matches!(fault, Some(Fault::Loss(_))) {
            program = shrink(program, self.features.overlaps, |smaller| {
                let outcome = self.check(seed, smaller, fault);
                outcome.map_err(|it| error = it).is_err()
            });
        }
        panic!("{}", self.report(seed, fault, &program, &error));
    }

    fn report(&self, seed: u64, fault: Option<Fault>, program: &Program, error: &str) -> String {
        format!(
            "\n{program}\nFAILED: {error}\npersona {}, fault {fault:?}; repeat it with TIMING_SEEDS={seed}..{}",
            self.persona,
            seed + 1
        )
    }

    pub(crate) fn check(
        &mut self,
        seed: u64,
        program: &Program,
        fault: Option<Fault>,
    ) -> Result<(), String> {
        let (program, gpu) = (Arc::new(program.clone()), self.machine.gpu);
        let run = |manner: &str| {
            let (machine, shared, (sender, receiver)) =
                (self.machine.clone(), Arc::clone(&program), mpsc::channel());
            std::thread::spawn(move || sender.send(machine.run(&shared)));
            receiver.recv_timeout(HANG).unwrap_or_else(|error| {
                eprintln!(
                    "{}",
                    self.report(
                        seed,
                        fault,
                        &program,
                        &format!("it does not end {manner} timing: {error}")
                    )
                );
                // Unwinding would wait for the threads that hang.
                std::process::abort()
            })
        };
        let expected = run("without");
        let failure = expected
            .iter()
            .flat_map(|it| &it.sights)
            .find(|it| matches!(it, Sight::Failure(_)));
        ensure!(failure.is_none(), "the program is not valid: {failure:?}");
        let executions = gpu.take_executions().len();

        let heard = Arc::new(Mutex::default());
        let has_barriers = seed % 2 == 1;
        let builder = match has_barriers {
            true => Timing::builder().barriers(),
            false => Timing::builder(),
        };
        let timing = builder
            .attach(&self.lz, Listener(Arc::clone(&heard)))
            .unwrap();
        if let Some(Fault::Loss(nth)) = fault {
            gpu.configure(&format!("lose={}", 1 + nth % executions.max(1)))
                .unwrap();
        }
        faults::set(fault);
        let seen = run("with");
        // All of this has to hold when the context has gone, with no help from a flush or a drop.
        let (live, ran, mut early) = (
            gpu.live_objects(),
            gpu.take_executions(),
            std::mem::take(&mut *heard.lock().unwrap()),
        );
        drop(timing);
        let strikes = faults::set(None);
        self.tally.strikes += strikes;

        let is_lost = matches!(fault, Some(Fault::Loss(_)));
        for (thread, (expected, seen)) in expected.iter().zip(&seen).enumerate() {
            self.compare(expected, seen, is_lost)
                .map_err(|error| format!("thread {thread}, {error}"))?;
        }
        if has_barriers {
            let barriers = early.records.extract_if(.., |it| it.kind == Kind::Barrier);
            self.check_barriers(&seen, &Vec::from_iter(barriers), is_lost)?;
        }
        let limits = Limits::of(&program);
        self.account(&seen, &ran, &early, &limits, |id, reason| match reason {
            Untimed::NoResources => strikes > 0,
            // A regular command list goes without a query that the driver had no room for.
            Untimed::EventObserved if strikes > 0 => true,
            Untimed::DeviceLost => is_lost,
            _ => limits.allow(id, reason),
        })?;
        ensure!(
            heard.lock().unwrap().records.is_empty(),
            "records came after the context had gone"
        );
        ensure!(live.is_empty(), "the timing has left behind {live:?}");
        Ok(())
    }

    fn compare(&mut self, expected: &Seen, seen: &Seen, is_lost: bool) -> Result<(), String> {
        for (step, (without, with)) in expected.received.iter().zip(&seen.received).enumerate() {
            ensure!(
                without == with,
                "step {step}: the driver gets {with:?} with timing, and {without:?} without"
            );
        }
        for (step, pair) in expected.sights.iter().zip(&seen.sights).enumerate() {
            match pair {
                (_, Sight::Failure(ze::Result::ERROR_DEVICE_LOST)) if is_lost => {}
                (Sight::Ticks(without), Sight::Ticks(with)) => {
                    let [without, with] =
                        [without, with].map(|it| it.map(|ticks| ticks & self.stamp_mask));
                    ensure!(
                        without
                            .iter()
                            .zip(with)
                            .all(|(without, with)| without.abs_diff(with) <= 1),
                        "step {step}: the program reads {with:?} ticks with timing, and {without:?} without"
                    );
                    self.tally.own_stamps += usize::from(with[0] > 0);
                }
                (Sight::Bytes(without), Sight::Bytes(with)) => {
                    ensure!(without == with, "step {step}: the bytes differ")
                }
                (without, with) => ensure!(
                    without == with,
                    "step {step}: the program sees {with:?} with timing, and {without:?} without"
                ),
            }
        }
        Ok(())
    }

    /// The driver's log has no barriers. They take no time there, so any duration is another command's.
    fn check_barriers(
        &mut self,
        seen: &[Seen],
        records: &[Record],
        is_lost: bool,
    ) -> Result<(), String> {
        let (submitted, reported) = (seen.iter().map(|it| it.barriers).sum(), records.len());
        ensure!(
            reported == submitted || is_lost && reported > submitted,
            "{submitted} barriers were submitted, and {reported} reported"
        );
        for record in records {
            let is_right = |it: Span| record.submit_ns <= it.start_ns && it.start_ns == it.end_ns;
            ensure!(
                record.span.map_or(true, is_right),
                "a barrier has the wrong time: {record:?}"
            );
            *self.tally.barriers.entry(record.span.err()).or_default() += 1;
        }
        Ok(())
    }

    /// Holds the records against what the program has submitted, and what the driver has run.
    fn account(
        &mut self,
        seen: &[Seen],
        ran: &[Execution],
        heard: &Heard,
        limits: &Limits,
        is_excused: impl Fn(Id, Untimed) -> bool,
    ) -> Result<(), String> {
        let (announced, reported) = (heard.submitted, heard.records.len());
        ensure!(
            announced == reported as u64,
            "{announced} commands were announced, and {reported} reported"
        );
        let mut all = BTreeMap::<Id, Books<'_>>::new();
        for &id in seen.iter().flat_map(|it| &it.submitted) {
            all.entry(id).or_default().submitted += 1;
        }
        for &id in seen.iter().flat_map(|it| &it.refused) {
            all.entry(id).or_default().refused += 1;
        }
        for execution in ran.iter().filter(|it| it.bytes != TIMESTAMPS_SIZE) {
            let launch = execution.launch.as_ref();
            let id = launch.map_or(execution.bytes, |it| it.groups[0] as Id);
            all.entry(id).or_default().ran.push(execution);
        }
        for record in &heard.records {
            let id = match record.kind {
                Kind::Kernel => record.groups[0] as Id,
                _ => record.bytes as Id,
            };
            all.entry(id).or_default().records.push(record);
        }

        for (id, mut books) in all {
            let (submitted, ran, records) = (books.submitted, books.ran.len(), books.records.len());
            ensure!(
                (submitted.max(ran)..=submitted + books.refused).contains(&records),
                "#{id} was submitted {submitted} times, ran {ran} times, and has {records} records"
            );
            // A queue runs the executions of one command in the order of their submission.
            books.records.sort_by_key(|it| it.submit_ns);
            let mut unclaimed = Vec::new();
            for record in &books.records {
                let index = books.ran.iter().position(|it| it.queue == record.queue);
                unclaimed.extend(index.map(|it| (record.submit_ns, books.ran.remove(it))));
            }
            for record in books.records {
                match record.span {
                    Ok(span) => self
                        .check_time(record, span, &mut unclaimed)
                        .map_err(|error| format!("#{id} {error}"))?,
                    Err(reason) => {
                        ensure!(is_excused(id, reason), "#{id} is untimed, because {reason}")
                    }
                }
                let counts = self.tally.records.entry(limits.list_kind(id)).or_default();
                *counts.entry(record.span.err()).or_default() += 1;
            }
        }
        Ok(())
    }

    /// A timed record must have the very ticks of an execution that its own call has submitted.
    fn check_time(
        &self,
        record: &Record,
        span: Span,
        unclaimed: &mut Vec<(u64, &Execution)>,
    ) -> Result<(), String> {
        let tick =
            |nanos: u64| self.first_tick.wrapping_add(nanos * 192 / 10_000) & self.stamp_mask;
        let ticks_of = |it: &Execution| [tick(it.start_ns), tick(it.end_ns)];
        let ticks = (record.ticks).map(|it| [it.global.kernel_start, it.global.kernel_end]);
        let found = unclaimed.iter().position(|&(submit_ns, it)| {
            (submit_ns, it.queue, Some(ticks_of(it))) == (record.submit_ns, record.queue, ticks)
        });
        let Some(index) = found else {
            let truth: Vec<_> = unclaimed.iter().map(|it| ticks_of(it.1)).collect();
            return Err(format!(
                "has the wrong ticks {ticks:?}: it ran at {truth:?}"
            ));
        };
        let (_, execution) = unclaimed.remove(index);
        let (timed, truth) = (
            span.end_ns - span.start_ns,
            execution.end_ns - execution.start_ns,
        );
        ensure!(
            timed.abs_diff(truth) <= TICK,
            "took {truth} ns, and was timed at {timed} ns"
        );
        let launch = execution.launch.as_ref();
        let name = launch.map_or(&execution.function, |it| &it.name);
        ensure!(
            record.name.starts_with(name),
            "is {name}, and was reported as {}",
            record.name
        );
        ensure!(
            record.append.start_ns <= record.submit_ns && record.submit_ns <= span.start_ns,
            "has its times out of order: {record:?}"
        );
        Ok(())
    }
}

/// What is known of one command.
#[derive(Default)]
struct Books<'a> {
    submitted: usize,
    refused: usize,
    ran: Vec<&'a Execution>,
    records: Vec<&'a Record>,
}
