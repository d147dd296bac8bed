//! A program on the software driver, with the timing attached, and the check against the driver's log.

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use level_zero::{Driver, LevelZero, query, ze};
use level_zero_tests::{Outcome, Run, isolated, need, stack};
use level_zero_timing::{Record, Sink, Timing, TimingBuilder, Untimed};
use ze_softgpu::{Kernel, SoftGpu};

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
    let mut outcome = None;
    let run = || {
        let library = need!(stack::loader(loader));
        let setup = |run: Run| setup(run.loader(&library).softgpus(personas));
        outcome = isolated(format!("{loader} {personas:?}"), setup, || {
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

#[derive(Default)]
pub(crate) struct Books {
    records: Mutex<Vec<Record>>,
    submitted: AtomicU64,
    pub(crate) paused: AtomicBool,
}

impl Sink for Books {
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
    pub(crate) books: Arc<Books>,
    kernels: Cell<u64>,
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
        Self {
            gpu,
            lz,
            ze,
            device,
            context,
            module,
            books: Arc::default(),
            kernels: Cell::new(0),
        }
    }

    pub(crate) fn attach(&self, builder: TimingBuilder) -> Timing {
        builder.attach(&self.lz, Arc::clone(&self.books)).unwrap()
    }

    pub(crate) fn named(&self, name: &str, time: Duration) -> ze::KernelHandle {
        self.gpu.define(Kernel::new(name, time));
        let name = CString::new(name).unwrap();
        let desc = ze::KernelDesc {
            p_kernel_name: name.as_ptr(),
            ..Default::default()
        };
        query(|out| unsafe { self.ze.ze_kernel_create(self.module, &desc, out) }).unwrap()
    }

    /// The next of `k1`, `k2` and so on. Each takes its own time, so that no stamps pass for another's.
    pub(crate) fn kernel(&self) -> ze::KernelHandle {
        let number = self.kernels.get() + 1;
        self.kernels.set(number);
        self.named(&format!("k{number}"), Duration::from_nanos(nanos(number)))
    }

    pub(crate) fn immediate_with(&self, desc: ze::CommandQueueDesc) -> List {
        query(|out| unsafe {
            self.ze
                .ze_command_list_create_immediate(self.context, self.device, &desc, out)
        })
        .unwrap()
    }

    pub(crate) fn immediate(&self) -> List {
        self.immediate_with(Default::default())
    }

    pub(crate) fn in_order(&self) -> List {
        self.immediate_with(ze::CommandQueueDesc {
            flags: ze::CommandQueueFlags::IN_ORDER,
            ..Default::default()
        })
    }

    pub(crate) fn regular_with(&self, desc: ze::CommandListDesc, fill: impl FnOnce(List)) -> List {
        let list = query(|out| unsafe {
            self.ze
                .ze_command_list_create(self.context, self.device, &desc, out)
        })
        .unwrap();
        fill(list);
        unsafe { self.ze.ze_command_list_close(list) }.unwrap();
        list
    }

    /// A closed list, with what `fill` appends.
    pub(crate) fn regular(&self, fill: impl FnOnce(List)) -> List {
        self.regular_with(Default::default(), fill)
    }

    /// Group 1 only copies.
    pub(crate) fn queue(&self, ordinal: u32) -> ze::CommandQueueHandle {
        let desc = ze::CommandQueueDesc {
            ordinal,
            ..Default::default()
        };
        query(|out| unsafe {
            self.ze
                .ze_command_queue_create(self.context, self.device, &desc, out)
        })
        .unwrap()
    }

    pub(crate) fn pool(&self, desc: ze::EventPoolDesc) -> ze::EventPoolHandle {
        let desc = ze::EventPoolDesc { count: 1, ..desc };
        query(|out| unsafe {
            self.ze
                .ze_event_pool_create(self.context, &desc, 0, null_mut(), out)
        })
        .unwrap()
    }

    pub(crate) fn event_of(&self, pool: ze::EventPoolHandle) -> Event {
        query(|out| unsafe { self.ze.ze_event_create(pool, &Default::default(), out) }).unwrap()
    }

    pub(crate) fn event(&self, flags: ze::EventPoolFlags) -> Event {
        self.event_of(self.pool(ze::EventPoolDesc {
            flags,
            ..Default::default()
        }))
    }

    pub(crate) fn host_memory(&self, size: usize) -> *mut c_void {
        query(|out| unsafe {
            self.ze
                .ze_mem_alloc_host(self.context, &Default::default(), size, 64, out)
        })
        .unwrap()
    }

    pub(crate) fn launch(&self, list: List, kernel: ze::KernelHandle, signal: Event) {
        unsafe {
            self.ze
                .ze_command_list_append_launch_kernel(list, kernel, &ONE, signal, 0, null_mut())
        }
        .unwrap();
    }

    /// Launches the next kernel.
    pub(crate) fn work(&self, list: List, signal: Event) {
        self.launch(list, self.kernel(), signal);
    }

    /// Holds up the list until the event that it gives is signalled.
    pub(crate) fn gate(&self, list: List) -> Event {
        let mut gate = self.event(PLAIN);
        unsafe {
            self.ze
                .ze_command_list_append_wait_on_events(list, 1, &mut gate)
        }
        .unwrap();
        gate
    }

    pub(crate) fn execute(&self, queue: ze::CommandQueueHandle, lists: &[List]) {
        let (count, lists) = (lists.len() as u32, lists.as_ptr().cast_mut());
        unsafe {
            self.ze
                .ze_command_queue_execute_command_lists(queue, count, lists, Default::default())
        }
        .unwrap();
    }

    pub(crate) fn signal(&self, event: Event) {
        unsafe { self.ze.ze_event_host_signal(event) }.unwrap();
    }

    pub(crate) fn reset(&self, event: Event) {
        unsafe { self.ze.ze_event_host_reset(event) }.unwrap();
    }

    #[track_caller]
    pub(crate) fn wait(&self, event: Event) {
        unsafe { self.ze.ze_event_host_synchronize(event, LONG) }.unwrap();
    }

    pub(crate) fn is_signalled(&self, event: Event) -> bool {
        let answer = unsafe { self.ze.ze_event_query_status(event) };
        answer
            .map_err(|it| assert_eq!(it.status(), ze::Result::NOT_READY))
            .is_ok()
    }

    #[track_caller]
    pub(crate) fn sync(&self, list: List) {
        unsafe { self.ze.ze_command_list_host_synchronize(list, LONG) }.unwrap();
    }

    #[track_caller]
    pub(crate) fn drain(&self, queue: ze::CommandQueueHandle) {
        unsafe { self.ze.ze_command_queue_synchronize(queue, LONG) }.unwrap();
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
        self.books.records.lock().unwrap().clone()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.records()
            .iter()
            .map(|it| it.name.to_string())
            .collect()
    }

    /// Checks that every execution in the driver's log was timed, and that there were so many.
    #[track_caller]
    pub(crate) fn all_timed(&self, count: usize) {
        self.check(count, &[]);
        assert_eq!(
            self.gpu.executions().len(),
            count,
            "the driver's executions"
        );
    }

    /// Checks the counts, and that each timed record is a different execution of the log, to one tick.
    #[track_caller]
    pub(crate) fn check(&self, timed: usize, untimed: &[Untimed]) {
        let (records, mut log) = (self.records(), self.gpu.executions());
        let reasons: Vec<_> = records.iter().filter_map(|it| it.span.err()).collect();
        assert_eq!(
            (records.len() - reasons.len(), &reasons[..]),
            (timed, untimed)
        );
        assert_eq!(
            self.books.submitted.load(SeqCst),
            records.len() as u64,
            "submitted"
        );
        for (record, span) in records.iter().filter_map(|it| Some((it, it.span.ok()?))) {
            let is_same = |it: &ze_softgpu::Execution| {
                let name = it.launch.as_ref().map_or(&it.function, |it| &it.name);
                record.name.split('(').next() == Some(name)
                    && record.bytes == it.bytes as u64
                    && (span.end_ns - span.start_ns).abs_diff(it.end_ns - it.start_ns) <= TICK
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
