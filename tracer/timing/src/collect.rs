//! Reading what has run, and reporting each execution exactly once.

use std::sync::TryLockError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use level_zero::{CallError, ze};
use rustc_hash::FxHashMap as Map;

use crate::clock::Anchor;
use crate::state::{Command, Device, Last, List, Outlet, ProgramEvent, Shared, State};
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

    /// `submission` is the queue, the time, and whether the execution counts. `ran` is a batch's count.
    fn report(
        &mut self,
        command: &mut Command,
        (stamps, ran): (Stamps, Option<u32>),
        anchor: Anchor,
        (queue, submit, counts): (usize, u64, bool),
        last: &mut Last,
    ) {
        let (index, device) = &mut self.device;
        if let (Ok(stamps), Some(theirs)) = (
            stamps,
            command.stamped.and_then(|it| self.events.get_mut(&it)),
        ) {
            theirs.offer(*index, &device.clock, stamps, submit);
        }
        if let Some(theirs) = command
            .owes
            .filter(|it| stamps.is_ok() && self.events.contains_key(it))
        {
            // SAFETY: the event is alive, and the program has asked for this signal.
            let _ = unsafe { device.driver.ze_event_host_signal(theirs) };
        }
        // The launch of a batch is the command before the copy of its count.
        let before = std::mem::replace(&mut last.stamps, stamps.ok());
        let stamps = match command.batch {
            Some(_) => stamps.and(before.ok_or(Untimed::BadTimestamps)),
            None => stamps,
        };
        if let Some(record) = command.record.as_mut().filter(|_| counts) {
            (record.queue, record.submit) = (queue, submit);
            record.span =
                stamps.and_then(|it| device.clock.span(it.global, anchor, submit, &mut last.end));
            match &command.batch {
                Some(batch) => batch.report(self.sink, record, ran),
                None => self.sink.record(record),
            }
        }
    }

    /// Gives how many commands have left the list.
    fn immediate(&mut self, list: &mut List) -> usize {
        // A command is large, so it is read where it lies.
        let mut ended = 0;
        for command in &mut list.commands {
            let Some(stamps) = self.read(&command.event) else {
                break;
            };
            let (anchor, record) = (command.anchor, command.record.as_ref());
            let submission =
                record.map_or((0, anchor.host(), false), |it| (it.queue, it.submit, true));
            // SAFETY: the copy has signalled its event.
            let ran = stamps
                .ok()
                .and(command.batch.as_ref())
                .map(|it| unsafe { it.ran() });
            self.report(command, (stamps, ran), anchor, submission, &mut list.last);
            if let (Some(batch), Some(_)) = (&command.batch, ran) {
                batch.free(self.cache);
            }
            if let Ok(event) = std::mem::replace(&mut command.event, Err(Untimed::Unfinished)) {
                self.cache.release(event);
            }
            // What a command that may still run reads must stay as it is.
            while let Some(event) = command.reads.pop().filter(|_| stamps.is_ok()) {
                self.cache.release(event);
            }
            ended += 1;
        }
        list.commands.drain(..ended);
        ended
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
                let (stamps, ran) = match (&command.event, &execution.saver, list.spoilt) {
                    // SAFETY: the saver has run, and the command has an event.
                    (Ok(_), Some(saver), _) if saved => unsafe {
                        match command.batch {
                            Some(_) => {
                                let ran = saver.saved(execution.next);
                                (
                                    ran.map(|_| Default::default()).ok_or(Untimed::Overlapped),
                                    ran,
                                )
                            }
                            None => (saver.saved(execution.next).ok_or(Untimed::Overlapped), None),
                        }
                    },
                    (Ok(_), _, Some(reason)) => (Err(reason), None),
                    (event, ..) => {
                        let Some(stamps) = self.read(event) else {
                            break 'executions;
                        };
                        let batch = stamps.ok().and(command.batch.as_ref());
                        // SAFETY: the copy has signalled its event.
                        (stamps, batch.map(|it| unsafe { it.ran() }))
                    }
                };
                if let (Ok(_), Err(reason), false) = (&command.event, stamps, saved) {
                    list.spoilt = Some(reason);
                }
                let submission = (execution.queue, execution.submit, execution.counts);
                self.report(
                    command,
                    (stamps, ran),
                    execution.anchor,
                    submission,
                    &mut list.last,
                );
                execution.next += 1;
            }
            let savers = if saved {
                &mut list.spare_savers
            } else {
                &mut list.lost_savers
            };
            savers.extend(list.executions.pop_front().and_then(|it| it.saver));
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
        if list.is_retired {
            self.discard(id);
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

    /// Waits briefly, gives up on the rest, and lends no more events. Tells whether it could.
    pub(crate) fn finish(&self) -> bool {
        // A signal handler that ends the process may have interrupted the holder of the lock.
        let start = Instant::now();
        while matches!(self.state.try_lock(), Err(TryLockError::WouldBlock)) {
            if start.elapsed() > FINAL_WAIT || self.abandoned.load(Relaxed) {
                return false;
            }
            std::thread::sleep(Duration::from_micros(20));
        }
        level_zero::untraced(|| {
            self.flush(FINAL_WAIT, FINAL_PATIENCE);
            let mut state = self.lock()?;
            state.collect(Some(Untimed::Unfinished));
            state.finished = true;
            Some(())
        })
        .is_some()
    }
}

impl State {
    /// Destroys what we made, but for what the device or a list of the program's may still use.
    pub(crate) fn tear_down(&mut self) {
        for event in self.events.values_mut() {
            if let Some((source, cache)) = event
                .source
                .take()
                .zip(self.caches.get_mut(&event.traits.context))
            {
                cache.release(source);
            }
        }
        for list in self.lists.values_mut() {
            if let Some(cache) = self.caches.get_mut(&list.shape.context) {
                list.spare_savers.drain(..).for_each(|it| it.destroy(cache));
            }
        }
        self.caches.values_mut().for_each(EventCache::trim);
    }
}

impl Drop for State {
    /// This may come long after detaching, when the program has destroyed a context unseen.
    fn drop(&mut self) {
        self.caches.drain().for_each(|(_, cache)| cache.abandon());
    }
}
