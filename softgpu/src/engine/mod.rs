//! The device: a simulation of queues that run side by side. It has no lock and no thread.
//!
//! A command's start and end follow from the clock alone, and not from when a thread gets round to
//! it. Whoever looks at the device first brings it up to the present, with [`Engine::catch_up`].
//!
//! No step visits all streams. A stream with work is in exactly one of the engine's collections, by what
//! its first command waits for: an attempt to start, a signal, its end, or a call of the program's code.
//! A main stream that waits for its side streams is in none.

mod clock;
mod program;
mod signal;
mod stream;
mod work;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

pub(crate) use clock::{Clock, FREQUENCY};
pub(crate) use program::{Body, Dispatch, MAX_GROUP_SIZE, Program, check_group_size};
pub(crate) use signal::Signal;
pub(crate) use stream::StreamId;
pub(crate) use work::{Action, Order, Transfer, Work};

use crate::log::{Execution, Log};
use crate::persona::Persona;
use stream::{Attempt, Pending, Stream};

pub(crate) struct Engine {
    clock: Clock,
    /// The streams that have work.
    streams: BTreeMap<StreamId, Stream>,
    /// How many main streams each root device has.
    busy_queues: Vec<usize>,
    /// Streams whose first command may be able to start.
    ready: Vec<StreamId>,
    /// Streams that wait for a signal, by the signal's address.
    blocked: BTreeMap<usize, Vec<StreamId>>,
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
            streams: BTreeMap::new(),
            busy_queues: vec![0; persona.devices as usize],
            ready: Vec::new(),
            blocked: BTreeMap::new(),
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
        self.ends.clear();
        self.due_calls.clear();
        self.running_calls.clear();
    }

    /// How many commands of this queue or immediate command list have not ended.
    pub(crate) fn backlog(&self, queue: usize) -> usize {
        let main = self.streams.get(&StreamId::main(queue));
        main.map_or(0, Stream::backlog)
    }

    /// Whether a command of this queue will end with no help from the program.
    pub(crate) fn is_moving(&self, queue: usize) -> bool {
        let main = self.streams.get(&StreamId::main(queue));
        main.is_some_and(Stream::is_moving)
    }

    pub(crate) fn is_idle(&self, device: u32) -> bool {
        self.busy_queues[device as usize] == 0
    }

    /// The next time at which a command ends.
    #[inline]
    pub(crate) fn next_end(&self) -> Option<u64> {
        self.ends.peek().map(|Reverse((end, _))| *end)
    }

    #[inline]
    pub(crate) fn push(&mut self, queue: usize, device: u32, work: Vec<Work>) {
        if work.is_empty() {
            return;
        }
        let (id, now) = (StreamId::main(queue), self.clock.now());
        let stream = self.streams.entry(id).or_insert_with(|| {
            self.busy_queues[device as usize] += 1;
            Stream::new(device)
        });
        if stream.first().is_none() {
            self.ready.push(id);
        }
        stream.extend(work.into_iter().map(|work| Pending::new(work, now)));
    }

    /// Sets a signal as the host does.
    pub(crate) fn signal(&mut self, signal: &Arc<Signal>) {
        signal.set_by_host(self.clock.now());
        self.unblock(Arc::as_ptr(signal).addr());
    }

    #[inline]
    fn unblock(&mut self, signal: usize) {
        for id in self.blocked.remove(&signal).unwrap_or_default() {
            if let Some(stream) = self.streams.get_mut(&id) {
                stream.unblock();
                self.ready.push(id);
            }
        }
    }

    /// Ends every command whose time has come, in the order of time.
    #[inline]
    pub(crate) fn catch_up(&mut self, log: &mut Log) -> Progress {
        if self.ready.is_empty() && self.ends.is_empty() {
            return Progress::None;
        }
        let (now, mut progress) = (self.clock.now(), Progress::None);
        loop {
            while let Some(id) = self.ready.pop() {
                self.try_start(id);
            }
            let Some(&Reverse((end, id))) = self.ends.peek().filter(|it| it.0.0 <= now) else {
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
            self.streams.insert(side_id, side);
            self.ready.push(side_id);
            stream = self.streams.get_mut(&id).expect("it was there before");
        }
        match stream.try_start(&self.clock) {
            Attempt::Nothing => {}
            Attempt::Blocked(signal) => {
                let waiting = self.blocked.entry(Arc::as_ptr(&signal).addr());
                waiting.or_default().push(id);
            }
            Attempt::Started { end } => self.schedule(id, end),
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
