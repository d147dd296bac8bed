//! The device: a simulation of queues that run side by side.
//!
//! A stream runs one command at a time. Each queue that has work has a main stream. When a command
//! that overlaps reaches the front of that, it moves to a side stream of its own.
//!
//! A command's start and end follow from the clock alone, and not from when a thread gets round to
//! it. Whoever looks at the device first brings it up to the present.

mod clock;
mod fork;
mod signal;
mod threads;
mod work;

use std::collections::{BTreeMap, VecDeque};

pub(crate) use clock::{Clock, ClockMode, FREQUENCY};
pub(crate) use fork::survive_forks;
pub(crate) use signal::Signal;
pub(crate) use work::{Action, Dispatch, Order, Transfer, Work};

use crate::log::{Execution, Log};
use crate::persona::Persona;

pub(crate) struct Engine {
    pub(crate) clock: Clock,
    /// The streams that have work.
    streams: BTreeMap<StreamId, Stream>,
    /// Whether any command may overlap, and how many have.
    overlap: bool,
    side_streams: u64,
    /// How many more executions end before the device is lost.
    pub(crate) lose_at: Option<u64>,
    threads: threads::Threads,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct StreamId {
    /// The address of the handle of a queue or an immediate list.
    queue: usize,
    /// The number of a side stream, from 1. The main stream has 0.
    side: u64,
}

impl StreamId {
    fn main(queue: usize) -> Self {
        Self { queue, side: 0 }
    }
}

struct Stream {
    /// The index of its root device.
    device: u32,
    /// Each command, with the time of its submission.
    pending: VecDeque<(u64, Work)>,
    /// When its last command ended.
    free_at: u64,
    /// The start and the end of its first command, once that has started.
    running: Option<(u64, u64)>,
    call: CallOut,
    /// How many side streams of this main stream have not ended, and when the latest of the others did.
    sides_running: usize,
    sides_ended_at: u64,
}

/// How far the program's own code in the first command has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CallOut {
    NotDue,
    Due,
    Running,
    Done,
}

/// What bringing the device up to the present did.
#[derive(PartialEq, Eq)]
enum Progress {
    None,
    Some,
    Lost,
}

impl Stream {
    fn new(device: u32) -> Self {
        Self {
            device,
            pending: VecDeque::new(),
            free_at: 0,
            running: None,
            call: CallOut::NotDue,
            sides_running: 0,
            sides_ended_at: 0,
        }
    }

    /// How many of its commands have not ended, with those on its side streams.
    fn backlog(&self) -> usize {
        self.pending.len() + self.sides_running
    }

    /// If its first command overlaps, moves that command to a new side stream.
    fn split_off(&mut self) -> Option<Self> {
        if self.pending.front()?.1.order != Order::Overlapping {
            return None;
        }
        let mut side = Self::new(self.device);
        side.free_at = self.free_at;
        side.pending.extend(self.pending.pop_front());
        self.sides_running += 1;
        Some(side)
    }

    fn try_start(&mut self) {
        if let (None, Some((submitted, work))) = (self.running, self.pending.front()) {
            let mut earliest = self.free_at.max(*submitted);
            if work.order == Order::Barrier {
                if self.sides_running > 0 {
                    return;
                }
                earliest = earliest.max(self.sides_ended_at);
            }
            let ready = work
                .waits
                .iter()
                .try_fold(earliest, |at, it| Some(at.max(it.set_at()?)));
            let Some(start) = ready else { return };
            self.unpack(start);
            self.running = Some((
                start,
                start.saturating_add(self.pending[0].1.action.nanos()),
            ));
        }
    }

    /// If the first command launches several kernels, puts those in front of it.
    fn unpack(&mut self, start: u64) {
        let work = &mut self.pending[0].1;
        let Action::Kernels { count, kernels } = &work.action else {
            return;
        };
        // SAFETY: the program keeps the count valid until the launch has run.
        let count = unsafe { count.pointer().cast::<u32>().read_unaligned() };
        let (function, kernels) = (work.function, kernels.clone());
        work.action = Action::Since(start);
        work.waits.clear();
        for action in kernels.iter().take(count as usize).rev().cloned() {
            let work = Work {
                action,
                ..Work::marker(function, None)
            };
            self.pending.push_front((start, work));
        }
    }

    /// When its first command ends, unless that waits for the program.
    fn end(&self) -> Option<u64> {
        self.running
            .filter(|_| matches!(self.call, CallOut::NotDue | CallOut::Done))
            .map(|(_, end)| end)
    }
}

impl Engine {
    pub(crate) fn new(persona: &Persona) -> Self {
        Self {
            clock: Clock::new(persona),
            streams: BTreeMap::new(),
            overlap: persona.overlap,
            side_streams: 0,
            lose_at: None,
            threads: Default::default(),
        }
    }

    /// How many commands of this queue or immediate list have not ended.
    pub(crate) fn backlog(&self, queue: usize) -> usize {
        self.streams
            .get(&StreamId::main(queue))
            .map_or(0, Stream::backlog)
    }

    /// Whether a command of this queue will end with no help from the program.
    fn is_moving(&self, queue: usize) -> bool {
        let streams = self.streams.range(StreamId::main(queue)..);
        streams
            .take_while(|(id, _)| id.queue == queue)
            .any(|(_, stream)| stream.end().is_some())
    }

    pub(crate) fn is_idle(&self, device: u32) -> bool {
        self.streams.values().all(|stream| stream.device != device)
    }

    #[inline]
    fn push(&mut self, queue: usize, device: u32, work: Vec<Work>) {
        let now = self.clock.now();
        if !work.is_empty() {
            self.streams
                .entry(StreamId::main(queue))
                .or_insert_with(|| Stream::new(device))
                .pending
                .extend(work.into_iter().map(|work| (now, work)));
        }
    }

    /// Gives a side stream to each overlapping command whose turn has come.
    fn start_side_streams(&mut self) {
        let mut sides = Vec::new();
        for (id, stream) in self.streams.iter_mut().filter(|(id, _)| id.side == 0) {
            while let Some(new) = stream.split_off() {
                self.side_streams += 1;
                let side = self.side_streams;
                sides.push((StreamId { side, ..*id }, new));
            }
        }
        self.streams.extend(sides);
    }

    /// The next time at which a command ends, and its stream.
    #[inline]
    fn next_end(&self) -> Option<(u64, StreamId)> {
        self.streams
            .iter()
            .filter_map(|(id, stream)| Some((stream.end()?, *id)))
            .min()
    }

    #[inline]
    fn is_calling(&self) -> bool {
        self.streams
            .values()
            .any(|stream| matches!(stream.call, CallOut::Due | CallOut::Running))
    }

    /// Ends every command whose time has come, in the order of time.
    #[inline]
    fn catch_up(&mut self, log: &mut Log) -> Progress {
        if self.streams.is_empty() {
            return Progress::None;
        }
        let (now, mut progress) = (self.clock.now(), Progress::None);
        loop {
            if self.overlap {
                self.start_side_streams();
            }
            self.streams.values_mut().for_each(Stream::try_start);
            let Some((_, id)) = self.next_end().filter(|&(end, _)| end <= now) else {
                return progress;
            };
            let stream = self.streams.get_mut(&id).expect("it was just found");
            let action = &stream.pending[0].1.action;
            if action.is_execution() && stream.call == CallOut::NotDue {
                if self.lose_at == Some(0) {
                    return Progress::Lost;
                }
                self.lose_at = self.lose_at.map(|left| left - 1);
                if action.calls_out() {
                    stream.call = CallOut::Due;
                    continue;
                }
            }
            self.finish(id, log);
            progress = Progress::Some;
        }
    }

    /// Removes a stream whose last command has just ended.
    fn retire(&mut self, id: StreamId, end: u64) {
        self.streams.remove(&id);
        let main_id = StreamId::main(id.queue);
        if id != main_id
            && let Some(main) = self.streams.get_mut(&main_id)
        {
            main.sides_running -= 1;
            main.sides_ended_at = main.sides_ended_at.max(end);
            if main.backlog() == 0 {
                self.streams.remove(&main_id);
            }
        }
    }

    fn finish(&mut self, id: StreamId, log: &mut Log) {
        let Some(stream) = self.streams.get_mut(&id) else {
            return;
        };
        let (Some((start, end)), Some((_, work))) =
            (stream.running.take(), stream.pending.pop_front())
        else {
            return;
        };
        (stream.free_at, stream.call) = (end, CallOut::NotDue);
        if stream.backlog() == 0 {
            self.retire(id, end);
        }
        work.take_effect(&self.clock, end);
        if let Some(signal) = &work.signal {
            match work.action {
                Action::Since(first) => signal.finish(first, end),
                _ => signal.finish(start, end),
            }
            if !work.writes_timestamps {
                signal.drop_timestamps();
            }
        }
        if log.is_on() && work.action.is_execution() {
            log.execution(Execution {
                function: work.function.name().to_owned(),
                queue: id.queue,
                bytes: work.action.bytes(),
                launch: if let Action::Kernel(it) = &work.action {
                    Some(it.launch())
                } else {
                    None
                },
                start_ns: start,
                end_ns: end,
            });
        }
    }
}
