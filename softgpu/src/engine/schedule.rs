//! The life of a command: it is submitted, starts once its waits are over, and ends when the clock says so.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Engine;
use super::batch::FreedMemory;
use super::signal::Signal;
use super::stream::{Attempt, Pending, Stream, StreamId};
use super::work::{Action, Work};
use crate::log::{Execution, Log};

/// Whether [`Engine::catch_up`] ended any command, or lost the device.
#[derive(PartialEq, Eq)]
pub(crate) enum Progress {
    None,
    Some,
    Lost,
}

impl Engine {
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
    pub(super) fn unblock(&mut self, signal: usize) {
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
    pub(super) fn schedule(&mut self, id: StreamId, end: u64) {
        self.ends.push(Reverse((end, id)));
        self.count_moving(id, 1);
    }

    /// Tells a main stream that one of its side streams has begun or ceased to move.
    #[inline]
    pub(super) fn count_moving(&mut self, id: StreamId, change: isize) {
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
