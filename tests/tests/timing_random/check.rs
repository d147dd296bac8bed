//! Running a program without and with timing, and holding the two against each other and the driver's log.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use level_zero::{LevelZero, ze};
use level_zero_timing::{Kind, Record, Sink, Timing, Untimed};
use ze_softgpu::{Execution, Kernel, SoftGpu};

use crate::faults::{self, Fault};
use crate::generate::{self, Features, ROUNDS};
use crate::program::{CORRECTION, Id, KERNEL_NANOS, Program};
use crate::run::{Machine, Seen, Sight};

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
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) timed: usize,
    pub(crate) untimed: usize,
    pub(crate) overlapped: usize,
    pub(crate) own_stamps: usize,
    pub(crate) corrections: usize,
    pub(crate) strikes: usize,
}

#[derive(Default)]
struct Heard {
    submitted: u64,
    /// Each with the device's time when it came.
    records: Vec<(Record, u64)>,
}

struct Listener(SoftGpu, Arc<Mutex<Heard>>);

impl Sink for Listener {
    fn record(&self, record: &Record) {
        self.1
            .lock()
            .unwrap()
            .records
            .push((record.clone(), self.0.now().as_nanos() as u64));
    }

    fn submitted(&self, commands: u64) {
        self.1.lock().unwrap().submitted += commands;
    }
}

/// The driver of this process.
pub(crate) struct Bench {
    persona: String,
    lz: LevelZero,
    machine: Machine,
    features: Features,
    stamp_mask: u64,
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
        Self {
            persona: persona.to_owned(),
            lz,
            features: Features {
                devices: devices.len(),
                roots: roots.len(),
                counters: driver
                    .has_extension(ze::EVENT_POOL_COUNTER_BASED_EXP_NAME)
                    .unwrap(),
                appends_lists: ze_softgpu::function(
                    level_zero::ApiId::zeCommandListImmediateAppendCommandListsExp,
                )
                .is_some(),
                is_short: false,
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

    /// Checks a seed's program. If it fails, this panics with the shortest start of it that fails too.
    pub(crate) fn prove(&mut self, seed: u64, fault: Option<Fault>) {
        let Err(error) = self.case(seed, ROUNDS, fault) else {
            return;
        };
        // Objects that were left behind, or a lost device, would fail every later case.
        let can_repeat =
            self.machine.gpu.live_objects().is_empty() && !matches!(fault, Some(Fault::Loss(_)));
        let mut shorter = (1..ROUNDS).filter(|_| can_repeat);
        let shortest =
            shorter.find_map(|rounds| Some((rounds, self.case(seed, rounds, fault).err()?)));
        let (rounds, error) = shortest.unwrap_or((ROUNDS, error));
        panic!(
            "{}",
            self.report(
                seed,
                fault,
                &generate::program(seed, rounds, self.features),
                &error
            )
        );
    }

    fn report(&self, seed: u64, fault: Option<Fault>, program: &Program, error: &str) -> String {
        format!(
            "\n{program}\nFAILED: {error}\npersona {}, fault {fault:?}; repeat it with TIMING_SEEDS={seed}..{}",
            self.persona,
            seed + 1
        )
    }

    pub(crate) fn case(
        &mut self,
        seed: u64,
        rounds: usize,
        fault: Option<Fault>,
    ) -> Result<(), String> {
        self.features.is_short = matches!(fault, Some(Fault::Shortage { .. }));
        self.check(seed, generate::program(seed, rounds, self.features), fault)
    }

    pub(crate) fn check(
        &mut self,
        seed: u64,
        program: Program,
        fault: Option<Fault>,
    ) -> Result<(), String> {
        let (program, gpu) = (Arc::new(program), self.machine.gpu);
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
        let timing = Timing::builder()
            .attach(&self.lz, Listener(gpu, Arc::clone(&heard)))
            .unwrap();
        if let Some(Fault::Loss(nth)) = fault {
            gpu.configure(&format!("lose={}", 1 + nth % executions.max(1)))
                .unwrap();
        }
        faults::set(fault);
        let seen = run("with");
        // All of this has to hold when the context has gone, with no help from a flush or a drop.
        let (live, ran, early) = (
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
        let excused: Vec<_> = program.0.iter().flat_map(|part| &part.excused).collect();
        self.account(&seen, &ran, &early, |id, reason| match reason {
            Untimed::NoResources => strikes > 0,
            Untimed::EventObserved if strikes > 0 => true,
            Untimed::DeviceLost => is_lost,
            _ => excused.contains(&&(id, reason)),
        })?;
        ensure!(
            heard.lock().unwrap().records.is_empty(),
            "records came after the context had gone"
        );
        ensure!(live.is_empty(), "the timing has left behind {live:?}");
        Ok(())
    }

    fn compare(&mut self, expected: &Seen, seen: &Seen, is_lost: bool) -> Result<(), String> {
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

    /// Holds the records against what the program has submitted, and what the driver has run.
    fn account(
        &mut self,
        seen: &[Seen],
        ran: &[Execution],
        heard: &Heard,
        is_excused: impl Fn(Id, Untimed) -> bool,
    ) -> Result<(), String> {
        #[derive(Default)]
        struct Books<'a> {
            submitted: usize,
            refused: usize,
            ran: Vec<&'a Execution>,
            records: Vec<&'a (Record, u64)>,
        }
        let mut all = BTreeMap::<Id, Books<'_>>::new();
        seen.iter()
            .flat_map(|it| &it.submitted)
            .for_each(|&id| all.entry(id).or_default().submitted += 1);
        seen.iter()
            .flat_map(|it| &it.refused)
            .for_each(|&id| all.entry(id).or_default().refused += 1);
        let is_correction = |it: &Execution| it.bytes == CORRECTION;
        self.tally.corrections += ran.iter().filter(|it| is_correction(it)).count();
        for execution in ran.iter().filter(|it| !is_correction(it)) {
            let id = execution
                .launch
                .as_ref()
                .map_or(execution.bytes, |it| it.groups[0] as Id);
            all.entry(id).or_default().ran.push(execution);
        }
        for entry @ (record, _) in &heard.records {
            let id = if record.kind == Kind::Kernel {
                record.groups[0] as Id
            } else {
                record.bytes as Id
            };
            all.entry(id).or_default().records.push(entry);
        }
        let (announced, reported) = (heard.submitted, heard.records.len());
        ensure!(
            announced == reported as u64,
            "{announced} commands were announced, and {reported} reported"
        );

        for (
            id,
            Books {
                submitted,
                refused,
                ran,
                records,
            },
        ) in all
        {
            ensure!(
                (submitted..=submitted + refused).contains(&records.len())
                    && ran.len() <= submitted + refused,
                "#{id} was submitted {submitted} times, ran {} times, and has {} records",
                ran.len(),
                records.len()
            );
            ensure!(
                ran.len() <= records.len(),
                "#{id} ran {} times, and has {} records",
                ran.len(),
                records.len()
            );
            let mut ran = ran.into_iter();
            for (record, heard_at) in records {
                let span = match record.span {
                    Ok(span) => span,
                    Err(reason) => {
                        ensure!(is_excused(id, reason), "#{id} is untimed, because {reason}");
                        self.tally.untimed += 1;
                        self.tally.overlapped += usize::from(reason == Untimed::Overlapped);
                        continue;
                    }
                };
                // Executions of one command take equally long. A record that is stale shows by coming too soon.
                let Some(execution) = ran
                    .find(|it| it.queue == record.queue)
                    .filter(|it| it.end_ns <= *heard_at)
                else {
                    return Err(format!("#{id} was timed before it had run on that queue"));
                };
                let (timed, truth) = (
                    span.end_ns - span.start_ns,
                    execution.end_ns - execution.start_ns,
                );
                ensure!(
                    timed.abs_diff(truth) <= TICK,
                    "#{id} took {truth} ns, and was timed at {timed} ns"
                );
                let name = execution
                    .launch
                    .as_ref()
                    .map_or_else(|| &execution.function, |it| &it.name);
                ensure!(
                    record.name.starts_with(name),
                    "#{id} is {name}, and was reported as {}",
                    record.name
                );
                ensure!(
                    record.append.start_ns <= record.submit_ns && record.submit_ns <= span.start_ns,
                    "#{id} has its times out of order: {record:?}"
                );
                self.tally.timed += 1;
            }
        }
        Ok(())
    }
}
