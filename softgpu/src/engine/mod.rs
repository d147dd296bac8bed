//! The device: a simulation of queues that run side by side. It has no lock and no thread.
//!
//! A command's start and end follow from the clock alone, and not from when a thread gets round to
//! it. Whoever looks at the device first brings it up to the present, with [`Engine::catch_up`].
//!
//! No step visits all streams. A stream with work is in exactly one of the engine's collections, by what
//! its first command waits for: an attempt to start, a signal, a run of its kernel, its end,
//! or a call of the program's code.
//! A main stream that waits for its side streams is in none.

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
pub(crate) use signal::Signal;
pub(crate) use stream::StreamId;
pub(crate) use streamer::Streamer;
pub(crate) use usage::TILES;
pub(crate) use work::{Action, Order, Transfer, Work};

use crate::log::{Execution, Log};
use crate::memory::Block;
use crate::os::{Content, SharedFile};
use crate::persona::{ClockMode, Persona};
use crate::refusal::Result;
use activity::Activity;
use batch::FreedMemory;
use meter::Meter;
use stream::{Attempt, Pending, Stream};
use work::Unit;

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

/// What bringing the device up to the present did.
#[derive(PartialEq, Eq)]
pub(crate) enum Progress {
    None,
    Some,
    Lost,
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

    /// Drops all work. Nothing that it would have signalled ever is.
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
            // A queue that waits for the program takes any amount, or the program could never let it go.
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

    #[inline]
    pub(crate) fn push(
        &mut self,
        queue: usize,
        device: u32,
        work: impl ExactSizeIterator<Item = Work>,
    ) {
        if work.len() == 0 {
            return;
        }
        let (id, now) = (StreamId::main(queue), self.clock.now());
        let stream = self.streams.entry(id).or_insert_with(|| {
            self.busy_queues[device as usize] += 1;
            let mut stream = self
                .spare
                .take()
                .unwrap_or_else(|| Box::new(Stream::new(device)));
            stream.restart(device);
            stream
        });
        if stream.first().is_none() {
            self.ready.push(id);
        }
        let ticket = || self.freed.as_ref().map(FreedMemory::ticket);
        stream.extend(work.map(|work| Pending::new(work, now, ticket())));
    }

    /// Sets a signal as the host does.
    pub(crate) fn signal(&mut self, signal: &Arc<Signal>) {
        signal.set_by_host(self.clock.now());
        self.unblock(Arc::as_ptr(signal).addr());
    }

    #[inline]
    fn unblock(&mut self, signal: usize) {
        let Some(waiting) = self.blocked.remove(&signal) else {
            return;
        };
        self.polled.remove(&signal);
        for id in waiting {
            if let Some(stream) = self.streams.get_mut(&id) {
                stream.unblock();
                self.ready.push(id);
            }
        }
    }

    /// Ends every command whose time has come, in the order of time.
    #[inline]
    pub(crate) fn catch_up(&mut self, log: &mut Log) -> Progress {
        if self.ready.is_empty() && self.next_end().is_none() {
            return Progress::None;
        }
        let (now, mut progress) = (self.clock.now(), Progress::None);
        loop {
            while let Some(id) = self.ready.pop() {
                self.try_start(id);
            }
            let Some(&Reverse((end, id))) = self.ends.peek().filter(|it| it.0.0 <= now) else {
                if self.meter.next_notification().is_some_and(|at| at <= now) && self.notify() {
                    progress = Progress::Some;
                    continue;
                }
                return progress;
            };
            self.ends.pop();
            let stream = self.streams.get_mut(&id).expect("it has started a command");
            let action = &stream.first().expect("it has started a command").action;
            if action.is_execution() && !stream.has_called() {
                if self.lose_at == Some(0) {
                    return Progress::Lost;
                }
                self.lose_at = self.lose_at.map(|left| left - 1);
                if action.calls_out() {
                    stream.call();
                    self.due_calls.insert((end, id));
                    self.count_moving(id, -1);
                    continue;
                }
            }
            self.count_moving(id, -1);
            self.finish(id, log);
            progress = Progress::Some;
        }
    }

    #[inline]
    fn try_start(&mut self, id: StreamId) {
        let Some(mut stream) = self.streams.get_mut(&id) else {
            return;
        };
        while id.is_main()
            && let Some(side) = stream.split_off()
        {
            self.side_streams += 1;
            let side_id = StreamId {
                side: self.side_streams,
                ..id
            };
            self.streams.insert(side_id, Box::new(side));
            self.ready.push(side_id);
            stream = self.streams.get_mut(&id).expect("it was there before");
        }
        match stream.try_start(&self.clock) {
            Attempt::Nothing => {}
            Attempt::Blocked(signal) => {
                let address = Arc::as_ptr(&signal).addr();
                self.blocked.entry(address).or_default().push(id);
                if signal.is_shared() {
                    self.polled.insert(address, signal);
                }
            }
            Attempt::Execute { start } => {
                self.due_kernels.insert((start, id));
                self.count_moving(id, 1);
            }
            Attempt::Started { span, unit } => {
                if let Some(unit) = unit {
                    self.activity[stream.device() as usize].add(unit, span);
                }
                if self.meter.is_on() {
                    self.count_metrics(id, span);
                }
                self.schedule(id, span[1]);
            }
        }
    }

    #[inline]
    fn schedule(&mut self, id: StreamId, end: u64) {
        self.ends.push(Reverse((end, id)));
        self.count_moving(id, 1);
    }

    /// Tells a main stream that one of its side streams has begun or ceased to move.
    #[inline]
    fn count_moving(&mut self, id: StreamId, change: isize) {
        if !id.is_main()
            && let Some(main) = self.streams.get_mut(&StreamId::main(id.queue))
        {
            main.count_moving_side(change);
        }
    }

    /// Removes a stream whose last command has just ended.
    fn retire(&mut self, id: StreamId, end: u64) {
        let Some(stream) = self.streams.remove(&id) else {
            return;
        };
        let main_id = StreamId::main(id.queue);
        if id.is_main() {
            self.busy_queues[stream.device() as usize] -= 1;
            self.spare = Some(stream);
        } else if let Some(main) = self.streams.get_mut(&main_id) {
            main.end_side(end);
            match main.backlog() {
                0 => self.retire(main_id, end),
                _ => self.ready.push(main_id),
            }
        }
    }

    fn finish(&mut self, id: StreamId, log: &mut Log) {
        let Some(stream) = self.streams.get_mut(&id) else {
            return;
        };
        let Some((work, [start, end])) = stream.finish() else {
            return;
        };
        match stream.backlog() {
            0 => self.retire(id, end),
            _ => self.ready.push(id),
        }
        work.take_effect(&self.clock, end);
        if let Some(freed) = &mut self.freed {
            freed.release();
        }
        if let Some(signal) = &work.signal {
            let start = match work.action {
                Action::Since(first) => first,
                _ => start,
            };
            signal.finish([start, end], work.writes_timestamps);
            self.unblock(Arc::as_ptr(signal).addr());
        }
        if log.is_on() && work.action.is_execution() {
            log.execution(Execution {
                function: work.function.name().to_owned(),
                queue: id.queue,
                bytes: work.action.bytes(),
                launch: match &work.action {
                    Action::Kernel(dispatch) => Some(dispatch.launch()),
                    _ => None,
                },
                start_ns: start,
                end_ns: end,
            });
        }
    }
}

/// Calls of the program's own code, which the driver makes with no lock held.
impl Engine {
    #[inline]
    pub(crate) fn has_due_call(&self) -> bool {
        !self.due_calls.is_empty()
    }

    pub(crate) fn has_running_call(&self) -> bool {
        !self.running_calls.is_empty()
    }

    /// Takes the call that has been due longest. Its stream waits for [`end_call`](Self::end_call).
    pub(crate) fn begin_call(&mut self) -> Option<(StreamId, Action)> {
        let (end, id) = self.due_calls.pop_first()?;
        self.running_calls.insert(id, end);
        Some((id, self.streams.get(&id)?.first()?.action.clone()))
    }

    pub(crate) fn end_call(&mut self, id: StreamId) {
        if let Some(end) = self.running_calls.remove(&id) {
            self.schedule(id, end);
        }
    }

    /// For the child of a fork, in which the running calls would never return.
    pub(crate) fn end_running_calls(&mut self) {
        for (id, end) in std::mem::take(&mut self.running_calls) {
            self.schedule(id, end);
        }
    }
}

/// Kernels that really run, which the driver does with no lock held.
impl Engine {
    /// Whether a kernel is due or running.
    pub(crate) fn has_kernels(&self) -> bool {
        !self.due_kernels.is_empty() || self.running_batch.is_some()
    }

    #[inline]
    pub(crate) fn can_begin_batch(&self) -> bool {
        !self.due_kernels.is_empty() && self.running_batch.is_none()
    }

    pub(crate) fn batches(&self) -> u64 {
        self.batches
    }

    /// Takes the kernels that have been due longest. With a `goal`, only if that cannot be reached without them.
    pub(crate) fn begin_batch(&mut self, goal: Option<Goal<'_>>) -> Option<Batch> {
        let &(_, id) = self
            .due_kernels
            .first()
            .filter(|_| self.running_batch.is_none())?;
        let stream = self.streams.get(&id)?;
        let is_needed = goal.is_none_or(|goal| match goal {
            Goal::Signal(signal) => !signal.is_shared() && stream.leads_to(signal),
            Goal::EmptyQueue(queue) | Goal::RoomInQueue(queue) => queue == id.queue,
            Goal::IdleDevice(device) => device == stream.device(),
        });
        if !is_needed {
            return None;
        }
        let may_run_ahead = self.lose_at.is_none() && self.clock.mode() != ClockMode::Manual;
        let (kernels, ticket) = stream.batch(may_run_ahead);
        self.due_kernels.pop_first();
        self.running_batch = Some((stream.device(), self.clock.now()));
        self.batches += 1;
        Some(Batch::new(id, kernels, ticket))
    }

    /// `spans` is what [`Batch::run`] gave.
    pub(crate) fn end_batch(&mut self, batch: Batch, spans: &[[u64; 2]]) {
        let (id, now) = (batch.stream(), self.clock.now());
        self.count_running_batch(now);
        self.running_batch = None;
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.end_batch(spans, (self.clock.mode() == ClockMode::Real).then_some(now));
            self.count_moving(id, -1);
            self.ready.push(id);
        }
    }

    /// On a real clock a monitor sees the device busy while a kernel runs, and not only afterwards.
    fn count_running_batch(&mut self, now: u64) {
        if let (Some((device, since)), ClockMode::Real) = (self.running_batch, self.clock.mode()) {
            self.activity[device as usize].add(Unit::Compute, [since, now]);
        }
    }

    /// For the child of a fork, in which a running batch would never end. Tells whether there was one.
    pub(crate) fn abandon_batch(&mut self) -> bool {
        self.running_batch.take().is_some()
    }

    /// Releases freed memory once no kernel can use it.
    pub(crate) fn release_later(&mut self, block: Arc<Block>) {
        if let Some(freed) = &mut self.freed {
            freed.keep(block);
        }
    }
}

/// Signals that other processes can set.
impl Engine {
    /// Moves signals that are not yet shared into a new file.
    pub(crate) fn share(
        &mut self,
        signals: &[Arc<Signal>],
        content: Content,
        flags: u32,
    ) -> Result<SharedFile> {
        let file = Signal::export(signals, content, flags, &self.clock)?;
        // Streams that wait for them block anew, and are then polled.
        for signal in signals {
            self.unblock(Arc::as_ptr(signal).addr());
        }
        Ok(file)
    }

    #[inline]
    pub(crate) fn needs_polling(&self) -> bool {
        !self.polled.is_empty()
    }

    /// Lets streams go on whose signals other processes have set. Tells whether there were any.
    pub(crate) fn poll(&mut self) -> bool {
        let set = self.polled.iter().filter(|(_, signal)| signal.is_set());
        let set: Vec<usize> = set.map(|(address, _)| *address).collect();
        set.iter().for_each(|&signal| self.unblock(signal));
        !set.is_empty()
    }
}

/// Metrics.
impl Engine {
    pub(crate) fn meter(&mut self) -> &mut Meter {
        &mut self.meter
    }

    /// A kernel that really runs is counted once it has ended, so reports wait for it.
    fn metrics_known_until(&self, time: u64) -> u64 {
        let due = self.due_kernels.first().map(|it| it.0);
        let running = self.running_batch.map(|it| it.1);
        due.into_iter().chain(running).fold(time, u64::min)
    }

    #[cold]
    fn count_metrics(&mut self, id: StreamId, span: [u64; 2]) {
        let known_until = self.metrics_known_until(span[0]);
        if let Some(stream) = self.streams.get(&id)
            && let Some(work) = stream.first()
        {
            let place = (stream.device(), id.queue);
            (self.meter).count(place, &work.action, span, known_until, &self.clock);
        }
    }

    /// Takes a streamer's reports. The engine must have caught up.
    pub(crate) fn read_streamer(
        &mut self,
        handle: usize,
        out: &mut [u8],
        most: usize,
    ) -> Option<(usize, bool)> {
        let known_until = self.metrics_known_until(self.caught_up_to());
        (self.meter).read(handle, (out, most), known_until, &self.clock)
    }

    /// A real clock moves on, so a command may have ended since the engine caught up.
    fn caught_up_to(&self) -> u64 {
        let next_end = self.ends.peek().map_or(u64::MAX, |it| it.0.0);
        self.clock.now().min(next_end)
    }

    /// Signals the events of streamers that are half full, and tells whether there were any.
    #[cold]
    fn notify(&mut self) -> bool {
        let known_until = self.metrics_known_until(self.caught_up_to());
        let due = self.meter.notify(known_until, &self.clock);
        due.iter()
            .for_each(|it| self.unblock(Arc::as_ptr(it).addr()));
        !due.is_empty()
    }
}
