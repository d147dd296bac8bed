//! The device: a simulation of queues that run side by side, each one command at a time.
//!
//! A command's start and end follow from the clock alone, and not from when a thread gets round to
//! it. Whoever looks at the device first brings it up to the present.

mod clock;
mod fork;
mod threads;
mod work;

use std::collections::{BTreeMap, VecDeque};

pub(crate) use clock::{Clock, ClockMode, FREQUENCY};
pub(crate) use fork::survive_forks;
pub(crate) use work::{Action, Dispatch, Signal, Transfer, Work};

use crate::log::{Execution, Log};
use crate::persona::Persona;

pub(crate) struct Engine {
    pub(crate) clock: Clock,
    /// The queues that have work, by the address of their handle.
    streams: BTreeMap<usize, Stream>,
    /// How many more executions end before the device is lost.
    pub(crate) lose_at: Option<u64>,
    threads: threads::Threads,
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
    fn try_start(&mut self) {
        if let (None, Some((submitted, work))) = (self.running, self.pending.front()) {
            let ready = work
                .waits
                .iter()
                .try_fold(self.free_at.max(*submitted), |at, it| {
                    Some(at.max(it.set_at()?))
                });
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
            lose_at: None,
            threads: Default::default(),
        }
    }

    /// How many commands of this queue or immediate list have not ended.
    pub(crate) fn backlog(&self, queue: usize) -> usize {
        self.streams
            .get(&queue)
            .map_or(0, |stream| stream.pending.len())
    }

    pub(crate) fn is_idle(&self, device: u32) -> bool {
        self.streams.values().all(|stream| stream.device != device)
    }

    #[inline]
    fn push(&mut self, queue: usize, device: u32, work: Vec<Work>) {
        let now = self.clock.now();
        let new = || Stream {
            device,
            pending: VecDeque::new(),
            free_at: 0,
            running: None,
            call: CallOut::NotDue,
        };
        if !work.is_empty() {
            self.streams
                .entry(queue)
                .or_insert_with(new)
                .pending
                .extend(work.into_iter().map(|work| (now, work)));
        }
    }

    /// The next time at which a command ends, and its queue.
    #[inline]
    fn next_end(&self) -> Option<(u64, usize)> {
        self.streams
            .iter()
            .filter_map(|(queue, stream)| Some((stream.end()?, *queue)))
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
            self.streams.values_mut().for_each(Stream::try_start);
            let Some((_, queue)) = self.next_end().filter(|&(end, _)| end <= now) else {
                return progress;
            };
            let stream = self.streams.get_mut(&queue).expect("it was just found");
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
            self.finish(queue, log);
            progress = Progress::Some;
        }
    }

    fn finish(&mut self, queue: usize, log: &mut Log) {
        let Some(stream) = self.streams.get_mut(&queue) else {
            return;
        };
        let (Some((start, end)), Some((_, work))) =
            (stream.running.take(), stream.pending.pop_front())
        else {
            return;
        };
        (stream.free_at, stream.call) = (end, CallOut::NotDue);
        if stream.pending.is_empty() {
            self.streams.remove(&queue);
        }
        work.take_effect(&self.clock, end);
        if let Some(signal) = &work.signal {
            match work.action {
                Action::Since(first) => signal.finish(first, end),
                _ => signal.finish(start, end),
            }
        }
        if log.is_on() && work.action.is_execution() {
            log.execution(Execution {
                function: work.function.name().to_owned(),
                queue,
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
