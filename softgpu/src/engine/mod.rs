//! The device: a simulation of queues that run side by side. It has no lock and no thread.
//!
//! A command's start and end follow from the clock alone, and not from when a thread happens to run.
//! Before reading the device's state, a caller advances it to the present with [`Engine::catch_up`].
//!
//! No step visits all [streams](stream). A stream with work is in exactly one of the engine's
//! collections, according to what its first command waits for: an attempt to start, a signal, a run
//! of its kernel, its end, or a call of the program's code. A main stream that waits for its side
//! streams is in none.

// The engine's jobs.
mod execute;
mod host_calls;
mod metrics;
mod schedule;
mod shared;

// Its parts.
mod activity;
mod batch;
mod clock;
mod meter;
mod program;
mod query;
mod signal;
mod stream;
mod streamer;
mod usage;
mod work;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use activity::{BUSY_MHZ, IDLE_MHZ, MAX_WATTS, Reading};
pub(crate) use batch::Batch;
pub(crate) use clock::{Clock, FREQUENCY};
pub(crate) use program::{
    Body, Compiled, Dispatch, MAX_GROUP_SIZE, MAX_LOCAL_MEMORY, Program, SUBGROUP_SIZE,
    check_group_size,
};
pub(crate) use query::{Edge, Query};
pub(crate) use schedule::Progress;
pub(crate) use signal::Signal;
pub(crate) use stream::StreamId;
pub(crate) use streamer::Streamer;
pub(crate) use usage::TILES;
pub(crate) use work::{Action, Order, Transfer, Work};

use crate::persona::Persona;
use activity::Activity;
use batch::FreedMemory;
use meter::Meter;
use stream::Stream;

/// A submission waits while its queue has this many commands, as with a real ring buffer.
pub(crate) const RING: usize = 1 << 14;

/// What a wait is for. A queue is the address of its handle, or of an immediate command list's.
#[derive(Clone, Copy)]
pub(crate) enum Goal<'a> {
    Signal(&'a Signal),
    EmptyQueue(usize),
    RoomInQueue(usize),
    IdleDevice(u32),
}

pub(crate) struct Engine {
    clock: Clock,
    /// The streams that have work.
    streams: FxHashMap<StreamId, Box<Stream>>,
    /// A stream that has ended, kept so that a queue which often runs empty allocates nothing.
    spare: Option<Box<Stream>>,
    /// How many main streams each root device has.
    busy_queues: Vec<usize>,
    /// Streams whose first command may be able to start.
    ready: Vec<StreamId>,
    /// Streams that wait for a signal, by the signal's address.
    blocked: BTreeMap<usize, Vec<StreamId>>,
    /// Those of the signals that another process may set.
    polled: BTreeMap<usize, Arc<Signal>>,
    /// Streams whose first command has a kernel to run, by its start.
    due_kernels: BTreeSet<(u64, StreamId)>,
    /// The root device on which a batch is running, and since when. One runs at a time.
    running_batch: Option<(u32, u64)>,
    /// How many batches have begun.
    batches: u64,
    /// `None` without the option `execute`.
    freed: Option<FreedMemory>,
    /// One for each root device.
    activity: Vec<Activity>,
    meter: Meter,
    /// Streams whose first command has started, by its end.
    ends: BinaryHeap<Reverse<(u64, StreamId)>>,
    /// Streams whose first command has the program's code to call, by its end.
    due_calls: BTreeSet<(u64, StreamId)>,
    /// Streams on which that code is running, with the same end.
    running_calls: BTreeMap<StreamId, u64>,
    /// How many side streams there have been.
    side_streams: u64,
    /// How many more executions end before the device is lost.
    lose_at: Option<u64>,
}

impl Engine {
    pub(crate) fn new(persona: &Persona) -> Self {
        Self {
            clock: Clock::new(persona),
            streams: FxHashMap::default(),
            spare: None,
            busy_queues: vec![0; persona.devices as usize],
            ready: Vec::new(),
            blocked: BTreeMap::new(),
            polled: BTreeMap::new(),
            due_kernels: BTreeSet::new(),
            running_batch: None,
            batches: 0,
            freed: persona.execute.then(FreedMemory::default),
            activity: vec![Activity::default(); persona.devices as usize],
            meter: Meter::default(),
            ends: BinaryHeap::new(),
            due_calls: BTreeSet::new(),
            running_calls: BTreeMap::new(),
            side_streams: 0,
            lose_at: None,
        }
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(crate) fn advance_clock(&mut self, nanos: u64) {
        self.clock.advance(nanos);
    }

    /// Loses the device once this many more executions have ended.
    pub(crate) fn lose_after(&mut self, executions: u64) {
        self.lose_at = Some(executions);
    }

    /// Drops all work, without setting its signals.
    pub(crate) fn clear(&mut self) {
        self.streams.clear();
        self.busy_queues.fill(0);
        self.ready.clear();
        self.blocked.clear();
        self.polled.clear();
        self.due_kernels.clear();
        self.ends.clear();
        self.due_calls.clear();
        self.running_calls.clear();
    }

    /// How many commands of this queue or immediate command list have not ended.
    pub(crate) fn backlog(&self, queue: usize) -> usize {
        let main = self.streams.get(&StreamId::main(queue));
        main.map_or(0, |it| it.backlog())
    }

    #[inline]
    pub(crate) fn has_reached(&self, goal: Goal<'_>) -> bool {
        let main = |queue| self.streams.get(&StreamId::main(queue));
        match goal {
            Goal::Signal(signal) => signal.is_set(),
            Goal::EmptyQueue(queue) => main(queue).is_none(),
            // A queue that waits for the program is never full, or the program would block before it could signal.
            Goal::RoomInQueue(queue) => {
                main(queue).is_none_or(|it| it.backlog() <= RING / 2 || !it.is_moving())
            }
            Goal::IdleDevice(device) => self.busy_queues[device as usize] == 0,
        }
    }

    /// The state of a root device. The engine must have caught up.
    pub(crate) fn read_sensors(&mut self, device: u32) -> Reading {
        let now = self.clock.now();
        self.count_running_batch(now);
        self.activity[device as usize].read(now, self.clock.host(now))
    }

    /// The next time at which a command ends, or a streamer may signal its event.
    #[inline]
    pub(crate) fn next_end(&self) -> Option<u64> {
        let end = self.ends.peek().map(|Reverse((end, _))| *end);
        match self.meter.next_notification() {
            Some(at) => Some(end.map_or(at, |end| end.min(at))),
            None => end,
        }
    }
}
