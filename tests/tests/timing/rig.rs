//! A program on the software driver, with the timing attached, and the check against the driver's log.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use level_zero::{Call, Driver, LevelZero, Tracer, query, ze};
use level_zero_tests::{Outcome, Run, isolated, need, stack};
use level_zero_timing::{Kind, Record, Sink, Timing, TimingBuilder, Untimed};
use ze_softgpu::SoftGpu;

pub(crate) type List = ze::CommandListHandle;
pub(crate) type Event = ze::EventHandle;

pub(crate) const NONE: Event = Event::NULL;
pub(crate) const ONE: ze::GroupCount = ze::GroupCount {
    group_count_x: 1,
    group_count_y: 1,
    group_count_z: 1,
};
/// The timeout of a wait that has to succeed.
pub(crate) const LONG: u64 = 10_000_000_000;
/// One tick at 19.2 MHz, rounded up.
pub(crate) const TICK: u64 = 53;
/// A wait jumps to the end of the work, and nothing runs until there is one.
pub(crate) const VIRTUAL: &str = "newest+clock=virtual";
/// As [`VIRTUAL`], with the overlap and the timestamps of Intel's driver.
pub(crate) const LIKE_INTEL: &str =
    "newest+clock=virtual+overlap+reset-clears-timestamps+unwritten-timestamps";
pub(crate) const PLAIN: ze::EventPoolFlags = ze::EventPoolFlags::HOST_VISIBLE;
pub(crate) const STAMPED: ze::EventPoolFlags =
    ze::EventPoolFlags(PLAIN.0 | ze::EventPoolFlags::KERNEL_TIMESTAMP.0);

/// Runs `body` in a process of its own, with a software driver for each persona. The rig is on the first.
pub(crate) fn under(
    loader: &'static str,
    personas: &[&str],
    setup: impl FnOnce(Run) -> Run,
    body: impl FnOnce(Rig),
) -> Option<Outcome> {
    // The child makes the same calls up to its own case, so it counts the same.
    thread_local!(static CASES: Cell<u32> = const { Cell::new(0) });
    let case = CASES.replace(CASES.get() + 1);
    let mut outcome = None;
    let run = || {
        let library = need!(stack::loader(loader));
        let setup = |run: Run| setup(run.loader(&library).softgpus(personas));
        outcome = isolated(format!("{case}: {loader} {personas:?}"), setup, || {
            body(Rig::new(personas[0]))
        });
    };
    run();
    outcome
}

/// As [`under`], with the newest loader, and nothing attached.
pub(crate) fn bare(persona: &str, body: impl FnOnce(Rig)) -> Option<Outcome> {
    under("1.33.1", &[persona], |run| run, body)
}

/// As [`bare`], with the timing attached.
pub(crate) fn timed(persona: &str, body: impl FnOnce(&Rig)) {
    bare(persona, |rig| {
        let _timing = rig.attach(Timing::builder());
        body(&rig);
    });
}

/// As [`timed`], and checks that the driver gets the program's commands with the program's events,
/// and nothing else. Only a command with no event may get one.
pub(crate) fn unchanged(persona: &str, body: impl FnOnce(&Rig)) {
    timed(persona, |r| {
        let watch = |builder: level_zero::TracerBuilder| {
            let appends = Arc::new(Mutex::new(Vec::new()));
            let seen = Arc::clone(&appends);
            let note = move |call: &Call<'_>| {
                if let Some(append) = call.append() {
                    let signal = append.signal_event().unwrap_or(NONE);
                    let waits: Vec<_> = append.wait_events().collect();
                    seen.lock().unwrap().push((call.id().name(), signal, waits));
                }
            };
            (builder.before_every(note).attach(&r.lz).unwrap(), appends)
        };
        let (_outer, passed) = watch(Tracer::builder());
        let (_inner, received) = watch(Tracer::builder().innermost());
        body(r);
        let (passed, received) = (passed.lock().unwrap(), received.lock().unwrap());
        let mut counts = BTreeMap::new();
        assert_eq!(passed.len(), received.len());
        for (passed, received) in passed.iter().zip(received.iter()) {
            assert!(passed.1 == received.1 || passed.1 == NONE, "{received:?}");
            assert_eq!(passed.2, received.2);
            *counts.entry(passed.0.to_owned()).or_default() += 1;
        }
        let mut calls = r.gpu.calls();
        calls.retain(|name, _| name.contains("Append"));
        assert_eq!(calls, counts, "the driver's appends, and the program's");
    });
}

#[derive(Default)]
pub(crate) struct Recorder {
    records: Mutex<Vec<Record>>,
    submitted: AtomicU64,
    pub(crate) paused: AtomicBool,
}

impl Sink for Recorder {
    fn record(&self, record: &Record) {
        self.records.lock().unwrap().push(record.clone());
    }

    fn submitted(&self, commands: u64) {
        self.submitted.fetch_add(commands, SeqCst);
    }

    fn is_paused(&self) -> bool {
        self.paused.load(SeqCst)
    }
}

pub(crate) struct Rig {
    pub(crate) gpu: SoftGpu,
    pub(crate) lz: LevelZero,
    pub(crate) ze: Driver,
    pub(crate) device: ze::DeviceHandle,
    pub(crate) context: ze::ContextHandle,
    pub(crate) module: ze::ModuleHandle,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) kernels: Arc<AtomicU64>,
    /// Whether the device's clock starts just before a wrap.
    wraps: bool,
}

impl Rig {
    fn new(persona: &str) -> Self {
        let files = std::env::var("ZE_ENABLE_ALT_DRIVERS").unwrap();
        let gpu = unsafe { SoftGpu::open(files.split(',').next().unwrap(), persona) }.unwrap();
        gpu.configure("log").unwrap();
        let lz = LevelZero::load().unwrap();
        let release = persona.split('+').next().unwrap();
        let is_first =
            |it: &&Driver| release == "newest" || it.release().unwrap().name() == release;
        let ze = *lz.drivers().unwrap().iter().find(is_first).unwrap();
        let device = ze.devices().unwrap()[0].handle();
        let (context, module) = context_and_module(ze, device);
        Self {
            gpu,
            lz,
            ze,
            device,
            context,
            module,
            recorder: Arc::default(),
            kernels: Arc::default(),
            wraps: persona.contains("+wrap"),
        }
    }

    /// The same driver and sink, with a context of its own.
    pub(crate) fn in_new_context(&self) -> Self {
        let (context, module) = context_and_module(self.ze, self.device);
        let (recorder, kernels) = (Arc::clone(&self.recorder), Arc::clone(&self.kernels));
        Self {
            context,
            module,
            recorder,
            kernels,
            ..*self
        }
    }

    pub(crate) fn attach(&self, builder: TimingBuilder) -> Timing {
        builder
            .attach(&self.lz, Arc::clone(&self.recorder))
            .unwrap()
    }

    /// Lets the device run all that it can, with no call that the timing sees.
    pub(crate) fn run_unseen(&self) {
        self.gpu.advance(Duration::from_secs(1));
    }

    pub(crate) fn calls(&self, function: &str) -> u64 {
        self.gpu.calls().get(function).copied().unwrap_or(0)
    }

    pub(crate) fn live(&self, kind: &str) -> usize {
        self.gpu
            .live_objects()
            .iter()
            .filter(|it| it.kind == kind)
            .count()
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        self.recorder.records.lock().unwrap().clone()
    }

    pub(crate) fn take_records(&self, kind: Kind) -> Vec<Record> {
        let mut records = self.recorder.records.lock().unwrap();
        records.extract_if(.., |it| it.kind == kind).collect()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.records()
            .iter()
            .map(|it| it.name.to_string())
            .collect()
    }

    /// The kernels in the driver's log.
    pub(crate) fn ran(&self) -> Vec<String> {
        let launches = self.gpu.executions().into_iter().filter_map(|it| it.launch);
        launches.map(|it| it.name).collect()
    }

    /// The timestamps that the device has written for an execution.
    pub(crate) fn ticks_of(&self, ran: &ze_softgpu::Execution) -> [u64; 2] {
        let properties = self.ze.devices().unwrap()[0].properties().unwrap();
        let mask = u64::MAX >> (64 - properties.kernel_timestamp_valid_bits);
        [ran.start_ns, ran.end_ns].map(|nanos| (1000 + nanos * 192 / 10_000) & mask)
    }

    /// Checks that every execution in the driver's log was timed, and that there were so many.
    #[track_caller]
    pub(crate) fn all_timed(&self, count: usize) {
        self.check(count, &[]);
        // The timing itself copies timestamps that it has saved. No test copies so few bytes.
        let mut log = self.gpu.executions();
        log.retain(|it| {
            (&*it.function, it.bytes)
                != (
                    "zeCommandListAppendMemoryCopy",
                    size_of::<ze::KernelTimestampResult>(),
                )
        });
        assert_eq!(log.len(), count, "the driver's executions");
    }

    /// Checks the counts, and that each timed record has the ticks and the duration of a different
    /// execution of the log. The reasons may come in any order.
    #[track_caller]
    pub(crate) fn check(&self, timed: usize, untimed: &[Untimed]) {
        let (records, mut log) = (self.records(), self.gpu.executions());
        let mut reasons: Vec<_> = records.iter().filter_map(|it| it.span.err()).collect();
        let mut untimed = untimed.to_vec();
        reasons.sort();
        untimed.sort();
        assert_eq!((records.len() - reasons.len(), reasons), (timed, untimed));
        assert_eq!(
            self.recorder.submitted.load(SeqCst),
            records.len() as u64,
            "submitted"
        );
        assert!(
            records
                .iter()
                .all(|it| it.ticks.is_some() == it.span.is_ok())
        );
        for (record, span) in records.iter().filter_map(|it| Some((it, it.span.ok()?))) {
            let ticks = record.ticks.unwrap().global;
            let is_same = |it: &ze_softgpu::Execution| {
                let name = it.launch.as_ref().map_or(&it.function, |it| &it.name);
                record.name.split('(').next() == Some(name)
                    && record.bytes == it.bytes as u64
                    && (span.end_ns - span.start_ns).abs_diff(it.end_ns - it.start_ns) <= TICK
                    && (self.wraps || self.ticks_of(it) == [ticks.kernel_start, ticks.kernel_end])
            };
            let found = log.iter().position(is_same);
            log.remove(found.unwrap_or_else(|| panic!("{record:?} is not in {log:#?}")));
            assert!(
                record.append.start_ns <= record.submit_ns && record.submit_ns <= span.start_ns,
                "{record:?}"
            );
        }
    }
}

/// The time of the kernel with this number.
pub(crate) fn nanos(number: u64) -> u64 {
    10_000 + number * 1_013
}

fn context_and_module(
    ze: Driver,
    device: ze::DeviceHandle,
) -> (ze::ContextHandle, ze::ModuleHandle) {
    let desc = ze::ModuleDesc {
        input_size: 1,
        p_input_module: &0,
        ..Default::default()
    };
    let context =
        query(|out| unsafe { ze.ze_context_create(ze.handle(), &Default::default(), out) })
            .unwrap();
    let module =
        query(|out| unsafe { ze.ze_module_create(context, device, &desc, out, null_mut()) })
            .unwrap();
    (context, module)
}
