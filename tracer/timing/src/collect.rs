//! Reading what has run, and reporting each execution exactly once.

use std::time::{Duration, Instant};

use level_zero::{CallError, ze};
use rustc_hash::FxHashMap as Map;

use crate::clock::Anchor;
use crate::state::{Command, Device, List, Outlet, ProgramEvent, Shared, State};
use crate::{Event, EventCache, Untimed};

/// At the end, how long to wait for all work, and for any one command to end.
const FINAL_WAIT: Duration = Duration::from_secs(2);
const FINAL_PATIENCE: Duration = Duration::from_millis(500);
/// How long a flush holds the lock while it waits.
const SLICE: Duration = Duration::from_millis(1);

type Stamps = Result<ze::KernelTimestampResult, Untimed>;

/// What a failed call of ours means for the command that it was for.
pub(crate) fn cause(error: CallError) -> Untimed {
    match error.status() {
        ze::Result::ERROR_DEVICE_LOST | ze::Result::ERROR_DEVICE_REQUIRES_RESET => {
            Untimed::DeviceLost
        }
        ze::Result::ERROR_UNINITIALIZED => Untimed::Unfinished,
        _ => Untimed::NoResources,
    }
}

impl Command {
    pub(crate) fn release(self, cache: &mut EventCache) {
        self.event
            .into_iter()
            .chain(self.reads)
            .for_each(|event| cache.release(event));
    }
}

/// What reading one list needs of the state.
struct Reader<'a> {
    sink: &'a Outlet,
    cache: &'a mut EventCache,
    device: (usize, &'a mut Device),
    events: &'a mut Map<ze::EventHandle, ProgramEvent>,
    /// The reason for what has not ended, if that is not to be waited for.
    give_up: Option<Untimed>,
}

impl Reader<'_> {
    /// The stamps in an event, or `None` to look again later.
    fn read(&mut self, event: &Result<Event, Untimed>) -> Option<Stamps> {
        match event.as_ref().map(|event| self.cache.timestamps(event)) {
            Err(&reason) => Some(Err(reason)),
            Ok(Ok(stamps)) => stamps.map(Ok).or(self.give_up.map(Err)),
            Ok(Err(error)) => Some(Err(cause(error))),
        }
    }

    /// `submission` is the queue and the time, if the execution counts.
    fn report(
        &mut self,
        command: &mut Command,
        stamps: Stamps,
        anchor: Anchor,
        submission: Option<(usize, u64)>,
        earlier: &mut i128,
    ) {
        let (index, device) = &mut self.device;
        if let (Ok(stamps), Some(theirs)) = (
            stamps,
            command.stamped.and_then(|it| self.events.get_mut(&it)),
        ) {
            theirs.offer(*index, &device.clock, stamps);
        }
        if let (Some(record), Some((queue, submit))) = (&mut command.record, submission) {
            (record.queue, record.submit) = (queue, submit);
            record.span =
                stamps.and_then(|it| device.clock.span(it.global, anchor, submit, earlier));
            self.sink.record(record);
        }
    }

    /// Gives how many commands have left the list.
    fn immediate(&mut self, list: &mut List) -> usize {
        let before = list.commands.len();
        while let Some(stamps) = list.commands.front().and_then(|it| self.read(&it.event)) {
            let Some(mut command) = list.commands.pop_front() else {
                break;
            };
            let (anchor, submission) = (
                command.anchor,
                command.record.as_ref().map(|it| (it.queue, it.submit)),
            );
            self.report(
                &mut command,
                stamps,
                anchor,
                submission,
                &mut list.last_start,
            );
            // What a command that may still run reads must stay as it is.
            command
                .reads
                .truncate(if stamps.is_ok() { usize::MAX } else { 0 });
            command.release(self.cache);
        }
        before - list.commands.len()
    }

    /// Gives how many executions have left the list.
    fn regular(&mut self, list: &mut List) -> usize {
        let before = list.executions.len();
        'executions: while let Some(execution) =
            list.executions.front_mut().filter(|it| it.is_confirmed)
        {
            let saved = match execution
                .saver
                .as_ref()
                .map(|it| self.cache.wait(&it.done, Duration::ZERO))
            {
                Some(Ok(false)) if self.give_up.or(list.spoilt).is_none() => break,
                Some(Ok(is_done)) => is_done,
                Some(Err(error)) => {
                    list.spoilt = list.spoilt.or(Some(cause(error)));
                    false
                }
                None => false,
            };
            if execution.saver.is_some() && !saved {
                list.spoilt = list.spoilt.or(self.give_up);
            }
            while let Some(command) = list.commands.get_mut(execution.next) {
                let stamps = match (&command.event, &execution.saver, list.spoilt) {
                    (Ok(_), Some(saver), _) if saved => {
                        // SAFETY: the saver has run, and the command has an event.
                        unsafe { saver.stamps(execution.next) }.ok_or(Untimed::Overlapped)
                    }
                    (Ok(_), _, Some(reason)) => Err(reason),
                    (event, ..) => match self.read(event) {
                        Some(stamps) => stamps,
                        None => break 'executions,
                    },
                };
                if let (Ok(_), Err(reason), false) = (&command.event, stamps, saved) {
                    list.spoilt = Some(reason);
                }
                let submission = execution
                    .counts
                    .then_some((execution.queue, execution.submit));
                self.report(
                    command,
                    stamps,
                    execution.anchor,
                    submission,
                    &mut list.last_start,
                );
                execution.next += 1;
            }
            // A saver that may still run is left alone for good.
            list.spare_savers.extend(
                list.executions
                    .pop_front()
                    .and_then(|it| it.saver)
                    .filter(|_| saved),
            );
        }
        before - list.executions.len()
    }
}

impl State {
    /// Reports what has run on every list. With `give_up`, it reports the rest as untimed.
    pub(crate) fn collect(&mut self, give_up: Option<Untimed>) {
        for index in (0..self.busy.len()).rev() {
            self.collect_list(self.busy[index], give_up);
        }
    }

    /// As `collect`, for one list. A retired one goes when it has nothing left in flight.
    pub(crate) fn collect_list(&mut self, id: u64, give_up: Option<Untimed>) {
        let Some(list) = self.lists.get_mut(&id) else {
            return;
        };
        let Some(cache) = self.caches.get_mut(&list.shape.context) else {
            return;
        };
        let (was_busy, device) = (
            list.is_busy(),
            (list.shape.device, &mut self.devices[list.shape.device]),
        );
        let mut reader = Reader {
            sink: &self.sink,
            cache,
            device,
            events: &mut self.events,
            give_up,
        };
        self.in_flight -= if list.shape.is_immediate {
            reader.immediate(list)
        } else {
            reader.regular(list)
        };
        if list.is_busy() {
            return;
        }
        if was_busy {
            self.busy.retain(|&busy| busy != id);
        }
        if list.is_retired
            && let Some(list) = self.lists.remove(&id)
        {
            let driver = self.devices[list.shape.device].driver;
            list.spare_savers
                .into_iter()
                .for_each(|saver| saver.destroy(driver, list.shape.context, cache));
            // The events of a spoilt list may yet be signalled, so they are never used again.
            list.commands
                .into_iter()
                .filter(|_| list.spoilt.is_none())
                .for_each(|command| command.release(cache));
        }
    }

    /// Waits a moment for the oldest work of one busy list.
    fn wait(&mut self, turn: usize) -> Option<bool> {
        let list = &self.lists[self.busy.get(turn % self.busy.len().max(1))?];
        let event = match list.executions.front() {
            Some(execution) => match &execution.saver {
                Some(saver) => &saver.done,
                None => list.commands.get(execution.next)?.event.as_ref().ok()?,
            },
            None => list.commands.front()?.event.as_ref().ok()?,
        };
        self.caches
            .get_mut(&list.shape.context)?
            .wait(event, SLICE)
            .ok()
    }
}

impl Shared {
    /// Collects until nothing is in flight, for `timeout` in all, and for `patience` with no progress.
    pub(crate) fn flush(&self, timeout: Duration, patience: Duration) -> bool {
        let (start, mut progress) = (Instant::now(), (Instant::now(), None));
        for turn in 0.. {
            let Some(mut state) = self.lock() else { break };
            state.collect(None);
            let cursors = state
                .busy
                .iter()
                .filter_map(|id| state.lists[id].executions.front())
                .map(|it| it.next);
            let position = Some((state.in_flight, cursors.sum::<usize>()));
            if state.busy.is_empty() {
                return true;
            } else if position != progress.1 {
                progress = (Instant::now(), position);
            }
            if start.elapsed() >= timeout || progress.0.elapsed() >= patience {
                break;
            }
            state.wait(turn);
            drop(state);
            // The program's other threads need the lock too.
            std::thread::sleep(Duration::from_micros(20));
        }
        false
    }

    /// Waits briefly, gives up on the rest, and lends no more events.
    pub(crate) fn finish(&self) {
        level_zero::untraced(|| {
            self.flush(FINAL_WAIT, FINAL_PATIENCE);
            if let Some(mut state) = self.lock() {
                state.collect(Some(Untimed::Unfinished));
                state.finished = true;
            }
        });
    }
}

impl Drop for State {
    /// A cache destroys its events only if no list of the program still holds any.
    fn drop(&mut self) {
        for (_, event) in self.events.drain() {
            if let Some((source, cache)) =
                event.source.zip(self.caches.get_mut(&event.traits.context))
            {
                cache.release(source);
            }
        }
    }
}
