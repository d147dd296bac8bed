//! What the timing knows of the program's objects.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::JoinHandle;

use level_zero::{ApiId, CallError, Driver, LevelZero, ze};
use rustc_hash::{FxHashMap as Map, FxHashSet as Set};

use crate::attendant::Crossing;
use crate::batch::Batch;
use crate::clock::{Anchor, Clock};
use crate::device_query::Desk;
use crate::lists::Queue;
use crate::prelude::Prelude;
use crate::readback::Readback;
use crate::signallers::{ProgramEvent, Traits};
use crate::{Event, EventCache, EventKind, Record, Sink, Untimed};

pub(crate) type Stamps = ze::KernelTimestampResult;

pub(crate) struct Shared {
    pub(crate) state: Mutex<State>,
    /// The lock may be held for good: by a thread that a fork has left behind, or that hangs at the exit.
    pub(crate) abandoned: AtomicBool,
}

impl Shared {
    pub(crate) fn new(lz: LevelZero, sink: Box<dyn Sink>) -> Arc<Self> {
        let state = |shared| State {
            shared,
            lz,
            sink: Outlet(sink),
            drivers: Vec::new(),
            devices: Vec::new(),
            caches: Map::default(),
            lists: Map::default(),
            list_ids: Map::default(),
            next_list: 0,
            busy: Vec::new(),
            idle_looks: 0,
            host_reads_back: false,
            queues: Set::default(),
            pools: Map::default(),
            events: Map::default(),
            kernels: Map::default(),
            names: Map::default(),
            loader_handles: Map::default(),
            spare_arrays: Vec::new(),
            in_flight: 0,
            order: 1,
            has_graphs: false,
            last_opaque: 0,
            launching: Vec::new(),
            is_watched: false,
            attendant: None,
            finished: false,
            is_forked: false,
        };
        Arc::new_cyclic(|shared| Self {
            state: Mutex::new(state(Weak::clone(shared))),
            abandoned: AtomicBool::new(false),
        })
    }

    /// It is never held across a call that can block on the program.
    pub(crate) fn lock(&self) -> Option<MutexGuard<'_, State>> {
        (!self.abandoned.load(Relaxed))
            .then(|| self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub(crate) struct State {
    pub(crate) shared: Weak<Shared>,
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
    /// By how many the looks that left one of those busy have exceeded their share.
    pub(crate) idle_looks: usize,
    /// Whether the host has ever had to take a command's stamps from the program's own event.
    pub(crate) host_reads_back: bool,
    /// What has been given regular lists.
    pub(crate) queues: Set<Queue>,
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
    /// The next number in the order of submission. Each execution of a command in the books takes one.
    pub(crate) order: u64,
    /// Whether the program has ever captured a graph.
    pub(crate) has_graphs: bool,
    /// The order of the last graph or mutable list that was submitted.
    pub(crate) last_opaque: u64,
    /// The threads that are inside a call which counts. An emulation makes another such call in there.
    pub(crate) launching: Vec<u32>,
    /// Whether the end of the process will finish the timing.
    pub(crate) is_watched: bool,
    pub(crate) attendant: Option<JoinHandle<()>>,
    /// Whether the driver is no longer to be called.
    pub(crate) finished: bool,
    /// Whether this is the child of a fork. It shares the device's memory with its parent, and must destroy none.
    pub(crate) is_forked: bool,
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
    /// The device that it is a part of, or itself.
    pub(crate) root: ze::DeviceHandle,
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

/// What a list is, which a reset does not change.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) handle: ze::CommandListHandle,
    pub(crate) context: ze::ContextHandle,
    /// Its index in `devices`.
    pub(crate) device: usize,
    pub(crate) ordinal: u32,
    pub(crate) is_immediate: bool,
    /// Whether it runs its commands in turn. That is not known of one that we never saw made.
    pub(crate) in_order: Option<bool>,
    /// Whether it is known to run more than copies, and so can query timestamps.
    pub(crate) computes: bool,
    /// Why it must hold no event of ours: its commands may be changed or copied behind our back.
    pub(crate) refusal: Option<Untimed>,
}

impl Shape {
    pub(crate) fn is_in_order(self) -> bool {
        self.in_order == Some(true)
    }

    /// The kind of event that its commands get.
    pub(crate) fn event_kind(self) -> EventKind {
        // Without this, Intel's driver would have our queries wait for the command.
        EventKind {
            in_order: self.is_immediate && self.in_order != Some(false),
            ..EventKind::TIMESTAMP
        }
    }
}

pub(crate) struct List {
    pub(crate) shape: Shape,
    /// Whether the program has reset or destroyed it, so that only its work in flight is left.
    pub(crate) is_retired: bool,
    /// Whether the call that destroys it may yet be refused.
    pub(crate) is_parting: bool,
    /// On an immediate list those in flight, and on a regular one all.
    pub(crate) commands: VecDeque<Command>,
    /// The `order` of each of those that has a desk, and perhaps of some that have left.
    pub(crate) desks: VecDeque<u64>,
    /// The order of the last command that was reported.
    pub(crate) reported: u64,
    /// Until this order is reported, the device may be waiting for the host.
    pub(crate) attend_until: u64,
    /// How often it has been given something to wait for that may come from elsewhere.
    pub(crate) holds: u64,
    /// The end of the last command that was timed.
    pub(crate) last_end: Anchor,
    /// The stamps of the last command that was reported.
    pub(crate) last_stamps: Option<Stamps>,

    // The rest is for regular lists.
    /// The executions that have not been reported in full.
    pub(crate) executions: VecDeque<Execution>,
    /// The order of the latest.
    pub(crate) last_execution: u64,
    /// The indices of the commands with each of the program's events that has timestamps.
    pub(crate) signallers: Map<ze::EventHandle, Vec<usize>>,
    /// In a mutable list, the index for each id that the driver has given.
    pub(crate) command_ids: Map<u64, usize>,
    /// Whether a command has an [`Extra`], which no saver keeps.
    pub(crate) has_extras: bool,
    /// Whether a command needs the host while the list runs.
    pub(crate) needs_host: bool,
    pub(crate) spare: Vec<Prelude>,
    /// Preludes that were given up, and that may still run.
    pub(crate) lost: Vec<Prelude>,
    pub(crate) crossing: Option<Crossing>,
    /// Whether a crossing has run out of patience. No other is tried.
    pub(crate) has_stalled: bool,
    /// Why its events can no longer be told apart, if so.
    pub(crate) spoilt: Option<Untimed>,
    /// The queues that may still be running it.
    pub(crate) queues: Vec<Queue>,
    /// Whether it may hold commands from before we saw it.
    pub(crate) has_unseen: bool,
}

impl List {
    pub(crate) fn new(shape: Shape) -> Self {
        Self {
            shape,
            is_retired: false,
            is_parting: false,
            commands: VecDeque::new(),
            desks: VecDeque::new(),
            reported: 0,
            attend_until: 0,
            holds: 0,
            last_end: Anchor::default(),
            last_stamps: None,
            executions: VecDeque::new(),
            last_execution: 0,
            signallers: Map::default(),
            command_ids: Map::default(),
            has_extras: false,
            needs_host: false,
            spare: Vec::new(),
            lost: Vec::new(),
            crossing: None,
            has_stalled: false,
            spoilt: None,
            queues: Vec::new(),
            has_unseen: false,
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        if self.shape.is_immediate {
            !self.commands.is_empty()
        } else {
            !self.executions.is_empty()
        }
    }

    /// The events that our commands in it signal.
    pub(crate) fn events(&self) -> impl Iterator<Item = &Event> {
        let commands = self.commands.iter();
        commands.flat_map(|it| it.event.iter().chain(it.desk().map(|it| &it.asked)))
    }

    /// Readies the events of a regular list for one more execution.
    ///
    /// # Safety
    ///
    /// Every earlier execution must have been read to its end, and no later one may have started.
    pub(crate) unsafe fn rearm(&self, cache: &mut EventCache) -> Result<(), CallError> {
        // SAFETY: the caller's promise.
        unsafe {
            for event in self.events() {
                cache.reset(event)?;
                cache.signal(event);
            }
            // A desk that the list has taken only in part stays open.
            let whole = self.commands.iter().filter(|it| it.event.is_ok());
            whole
                .filter_map(Command::desk)
                .try_for_each(|desk| cache.reset(&desk.answered))
        }
    }

    /// Ends every wait for the host in a regular list. What has been submitted runs unread from here on.
    pub(crate) fn let_go(&self, cache: &mut EventCache) {
        let desks = self.commands.iter().filter_map(Command::desk);
        let gates = self.executions.iter().flat_map(|it| &it.gate);
        let events = desks
            .map(|it| &it.answered)
            .chain(gates.map(|it| &it.event));
        events.for_each(|event| _ = cache.host_signal(event));
    }
}

/// A command that counts, or that has an event of ours, or both.
pub(crate) struct Command {
    pub(crate) record: Option<Record>,
    pub(crate) event: Result<Event, Untimed>,
    /// On an immediate list its order, and on a regular one its index, which adds to its execution's order.
    pub(crate) order: u64,
    /// The program's event, if that has timestamps, which ought to be this command's.
    pub(crate) stamped: Option<ze::EventHandle>,
    /// Other events of ours that it reads.
    pub(crate) reads: Vec<Event>,
    /// The program's event, if the list would not take our barrier, so that the host has to signal it.
    pub(crate) owes: Option<ze::EventHandle>,
    pub(crate) extra: Option<Box<Extra>>,
    /// On an immediate list, the clock at its submission.
    pub(crate) anchor: Anchor,
}

/// What a command stands for if its event is signalled by a [`Sequel`](crate::sequel::Sequel).
pub(crate) enum Extra {
    Batch(Batch),
    Readback(Readback),
    Desk(Desk),
}

impl Command {
    pub(crate) fn new(event: Result<Event, Untimed>, anchor: Anchor) -> Self {
        Self {
            record: None,
            event,
            order: 0,
            stamped: None,
            reads: Vec::new(),
            owes: None,
            extra: None,
            anchor,
        }
    }

    pub(crate) fn batch(&self) -> Option<&Batch> {
        match self.extra.as_deref()? {
            Extra::Batch(batch) => Some(batch),
            _ => None,
        }
    }

    pub(crate) fn desk(&self) -> Option<&Desk> {
        match self.extra.as_deref()? {
            Extra::Desk(desk) => Some(desk),
            _ => None,
        }
    }

    /// Our event, if it has the stamps that the program's would have had.
    pub(crate) fn stand_in(&self) -> Option<&Event> {
        self.event.as_ref().ok().filter(|_| self.extra.is_none())
    }

    /// Whether it is one execution. How many a batch is, is known only once it has run.
    pub(crate) fn counts_once(&self) -> bool {
        self.record.is_some() && self.batch().is_none()
    }

    /// Gives back its event, and with `has_ended` all else that it uses.
    ///
    /// # Safety
    ///
    /// With `has_ended`, the device must have finished with it for good.
    pub(crate) unsafe fn release(&mut self, cache: &mut EventCache, has_ended: bool) {
        if let Ok(event) = std::mem::replace(&mut self.event, Err(Untimed::Unfinished)) {
            cache.release(event);
        }
        if !has_ended {
            return;
        }
        while let Some(event) = self.reads.pop() {
            cache.release(event);
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.extra.take().map(|it| *it) {
                Some(Extra::Batch(Batch {
                    count: Some(memory),
                    ..
                }))
                | Some(Extra::Readback(Readback {
                    memory: Some(memory),
                })) => cache.recycle(memory),
                Some(Extra::Desk(desk)) => desk.free(cache),
                _ => {}
            }
        }
    }
}

pub(crate) struct Execution {
    pub(crate) submit: Submit,
    /// Whether it is known to have reached the device. Until then, its call may yet fail.
    pub(crate) is_confirmed: bool,
    /// The first command that has not been reported.
    pub(crate) next: usize,
    /// Where its stamps will be, if the list was executed again before they were read.
    pub(crate) saver: Option<Prelude>,
    /// What holds it back until the execution before it has been read, where no saver could do that.
    pub(crate) gate: Option<Prelude>,
    /// Whether the execution before it may be on another queue.
    pub(crate) is_crossing: bool,
    /// The saver in front of it, once that is read. The device is still in that list when it signals.
    pub(crate) leader: Option<Prelude>,
}

/// How a command, or a whole regular list, was handed to the device.
#[derive(Clone, Copy)]
pub(crate) struct Submit {
    pub(crate) queue: usize,
    pub(crate) time: u64,
    pub(crate) anchor: Anchor,
    /// That of an execution's first command. On an immediate list it is 0.
    pub(crate) order: u64,
    /// Whether the timing was not paused.
    pub(crate) counts: bool,
}

impl Execution {
    pub(crate) fn confirm(&mut self, commands: &VecDeque<Command>, sink: &Outlet) {
        if !std::mem::replace(&mut self.is_confirmed, true) && self.submit.counts {
            sink.submitted(commands.iter().filter(|it| it.counts_once()).count());
        }
    }
}
