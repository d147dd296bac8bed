//! What the timing knows of the program's objects.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use level_zero::{ApiId, Driver, LevelZero, ze};
use rustc_hash::FxHashMap as Map;

use crate::batch::Batch;
use crate::clock::{Anchor, Clock};
use crate::lists::Queue;
use crate::saver::Saver;
use crate::{Event, EventCache, Record, Sink, Untimed};

pub(crate) struct Shared {
    pub(crate) state: Mutex<State>,
    /// In the child of a fork, the lock may be held by a thread that is gone.
    pub(crate) abandoned: AtomicBool,
}

impl Shared {
    pub(crate) fn new(lz: LevelZero, sink: Box<dyn Sink>) -> Self {
        let state = State {
            lz,
            sink: Outlet(sink),
            drivers: Vec::new(),
            devices: Vec::new(),
            caches: Map::default(),
            lists: Map::default(),
            list_ids: Map::default(),
            next_list: 0,
            busy: Vec::new(),
            pools: Map::default(),
            events: Map::default(),
            kernels: Map::default(),
            names: Map::default(),
            loader_handles: Map::default(),
            spare_arrays: Vec::new(),
            in_flight: 0,
            captures: 0,
            launching: Vec::new(),
            is_watched: false,
            is_rescuing: false,
            finished: false,
        };
        Self {
            state: Mutex::new(state),
            abandoned: AtomicBool::new(false),
        }
    }

    /// It is never held across a call that can block on the program.
    pub(crate) fn lock(&self) -> Option<MutexGuard<'_, State>> {
        (!self.abandoned.load(Relaxed))
            .then(|| self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub(crate) struct State {
    pub(crate) lz: LevelZero,
    pub(crate) sink: Outlet,
    /// The drivers that the program has asked for devices.
    pub(crate) drivers: Vec<ze::DriverHandle>,
    pub(crate) devices: Vec<Device>,
    pub(crate) caches: Map<ze::ContextHandle, EventCache>,
    /// By an id of our own, because a list's work may outlive its handle.
    pub(crate) lists: Map<u64, List>,
    pub(crate) list_ids: Map<ze::CommandListHandle, u64>,
    pub(crate) next_list: u64,
    /// The lists that have work in flight.
    pub(crate) busy: Vec<u64>,
    pub(crate) pools: Map<ze::EventPoolHandle, Traits>,
    pub(crate) events: Map<ze::EventHandle, ProgramEvent>,
    pub(crate) kernels: Map<ze::KernelHandle, Kernel>,
    /// The name of each function with each pair of kinds of memory.
    pub(crate) names: Map<(ApiId, [Option<char>; 2]), Arc<str>>,
    /// The loader's handle for a driver's own, where they differ.
    pub(crate) loader_handles: Map<usize, usize>,
    /// Emptied arrays of lists, so that executing allocates nothing.
    pub(crate) spare_arrays: Vec<crate::execute::Submission>,
    /// The commands on immediate lists, and the executions of regular ones, that are waited for.
    pub(crate) in_flight: usize,
    /// How many graphs are being captured.
    pub(crate) captures: usize,
    /// The threads that are inside a call which counts. An emulation makes another such call in there.
    pub(crate) launching: Vec<u32>,
    /// Whether the end of the process will finish the timing.
    pub(crate) is_watched: bool,
    /// Whether a thread of ours looks after signals that a list would not take.
    pub(crate) is_rescuing: bool,
    /// Whether the driver is no longer to be called.
    pub(crate) finished: bool,
}

/// The tool's sink. Its panics must not leave our books half kept.
pub(crate) struct Outlet(Box<dyn Sink>);

impl Outlet {
    fn contain<T>(&self, call: impl FnOnce(&dyn Sink) -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(|| call(&*self.0)))
            .map_err(std::mem::forget)
            .ok()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.contain(Sink::is_paused).unwrap_or(false)
    }

    pub(crate) fn submitted(&self, commands: usize) {
        self.contain(|sink| sink.submitted(commands as u64));
    }

    pub(crate) fn record(&self, record: &Record) {
        self.contain(|sink| sink.record(record));
    }
}

pub(crate) struct Device {
    pub(crate) handle: ze::DeviceHandle,
    pub(crate) driver: Driver,
    pub(crate) name: Arc<str>,
    pub(crate) clock: Clock,
    /// For each group of queues, whether it can run more than copies.
    pub(crate) computes: Vec<bool>,
}

#[derive(Default)]
pub(crate) struct Kernel {
    pub(crate) name: Option<Arc<str>>,
    pub(crate) group_size: [u32; 3],
}

/// What matters of the program's own event.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    pub(crate) context: ze::ContextHandle,
    pub(crate) has_timestamps: bool,
    pub(crate) is_counter_based: bool,
    /// Whether another process may read its timestamps.
    pub(crate) is_exported: bool,
}

pub(crate) struct ProgramEvent {
    pub(crate) traits: Traits,
    /// Our event on the command that was submitted last with it, if it has timestamps.
    pub(crate) source: Option<Event>,
    /// Whether no command was submitted with it, or the host has reset it since the last one ended.
    pub(crate) is_spent: bool,
    /// The regular list that was last given it, or was last executed with it.
    pub(crate) recorded_in: Option<u64>,
    /// The queries on the device that read the event itself, for as long as each may run.
    pub(crate) readers: Vec<Weak<()>>,
    /// The device and the stamps of the last such command that was seen to end, and when it was in flight.
    pub(crate) stamps: Option<(usize, ze::KernelTimestampResult, crate::Span)>,
}

/// What a list is, which a reset does not change.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) handle: ze::CommandListHandle,
    pub(crate) context: ze::ContextHandle,
    /// Its index in `devices`.
    pub(crate) device: usize,
    pub(crate) ordinal: u32,
    pub(crate) is_immediate: bool,
    pub(crate) in_order: bool,
    /// Why it must hold no event of ours: its commands may be changed or copied behind our back.
    pub(crate) refusal: Option<Untimed>,
}

pub(crate) struct List {
    pub(crate) shape: Shape,
    /// Whether the program has reset or destroyed it, so that only its work in flight is left.
    pub(crate) is_retired: bool,
    /// On an immediate list those in flight, and on a regular one all.
    pub(crate) commands: VecDeque<Command>,
    /// The executions of a regular list that have not been reported in full.
    pub(crate) executions: VecDeque<Execution>,
    pub(crate) spare_savers: Vec<Saver>,
    /// Whether its events hold an earlier execution's stamps.
    pub(crate) has_run: bool,
    /// Why its events can no longer be told apart, if so.
    pub(crate) spoilt: Option<Untimed>,
    /// The queues that may still be running it.
    pub(crate) queues: Vec<Queue>,
    /// Savers that were given up, and that may still run.
    pub(crate) lost_savers: Vec<Saver>,
    /// Whether it may hold commands from before we saw it.
    pub(crate) has_unseen: bool,
    pub(crate) last: Last,
}

/// What reading a command needs of those before it on its list.
#[derive(Default)]
pub(crate) struct Last {
    /// The end of the last one that was timed, in ticks.
    pub(crate) end: i128,
    pub(crate) stamps: Option<ze::KernelTimestampResult>,
}

impl List {
    pub(crate) fn new(shape: Shape) -> Self {
        Self {
            shape,
            is_retired: false,
            commands: VecDeque::new(),
            executions: VecDeque::new(),
            spare_savers: Vec::new(),
            has_run: false,
            spoilt: None,
            queues: Vec::new(),
            lost_savers: Vec::new(),
            has_unseen: false,
            last: Last::default(),
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        if self.shape.is_immediate {
            !self.commands.is_empty()
        } else {
            !self.executions.is_empty()
        }
    }
}

/// A command that counts, or that has an event of ours, or both.
pub(crate) struct Command {
    pub(crate) record: Option<Record>,
    pub(crate) event: Result<Event, Untimed>,
    /// The program's event, if that has timestamps, which ought to be this command's.
    pub(crate) stamped: Option<ze::EventHandle>,
    /// Other events of ours that it reads.
    pub(crate) reads: Vec<Event>,
    /// Kept while it may read events of the program's: see [`ProgramEvent::readers`].
    pub(crate) reading: Option<Arc<()>>,
    /// The program's event, if the list would not take our barrier, so that the host has to signal it.
    pub(crate) owes: Option<ze::EventHandle>,
    /// The kernels that `record` stands for, if this is our copy of how many of them ran.
    pub(crate) batch: Option<Box<Batch>>,
    /// On an immediate list, the clock at its submission.
    pub(crate) anchor: Anchor,
}

impl Command {
    pub(crate) fn new(event: Result<Event, Untimed>, anchor: Anchor) -> Self {
        Self {
            record: None,
            event,
            stamped: None,
            reads: Vec::new(),
            reading: None,
            owes: None,
            batch: None,
            anchor,
        }
    }

    /// Whether it is one execution. How many a batch is, is known only once it has run.
    pub(crate) fn counts_once(&self) -> bool {
        self.record.is_some() && self.batch.is_none()
    }

    /// The device must have finished with what it reads, and with its batch.
    pub(crate) fn release(self, cache: &mut EventCache) {
        self.batch.into_iter().for_each(|batch| batch.free(cache));
        self.event
            .into_iter()
            .chain(self.reads)
            .for_each(|event| cache.release(event));
    }
}

pub(crate) struct Execution {
    pub(crate) queue: usize,
    pub(crate) submit: u64,
    pub(crate) anchor: Anchor,
    /// Whether the timing was not paused.
    pub(crate) counts: bool,
    /// Whether its submission has returned. Until then, it may yet fail.
    pub(crate) is_confirmed: bool,
    /// The first command that has not been reported.
    pub(crate) next: usize,
    /// Where its stamps will be, if the list was executed again before they were read.
    pub(crate) saver: Option<Saver>,
}
