//! Reading what has run, and reporting each execution exactly once.

use std::time::Duration;

use level_zero::{CallError, ze};
use rustc_hash::FxHashMap as Map;

use crate::signallers::{Mark, ProgramEvent};
use crate::state::{Command, Device, Extra, List, Outlet, Stamps, State, Submit};
use crate::{Event, EventCache, Untimed};

/// How many lists a wait may look at in vain, on average, and how far all waits together may exceed that.
const IDLE_LOOKS: usize = 64;
const IDLE_ALLOWANCE: usize = 1 << 16;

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
    id: u64,
    sink: &'a Outlet,
    cache: &'a mut EventCache,
    device: &'a mut Device,
    events: &'a mut Map<ze::EventHandle, ProgramEvent>,
    /// The next order to be given.
    now: u64,
    /// The reason for what has not ended, if that is not to be waited for.
    give_up: Option<Untimed>,
}

impl Reader<'_> {
    /// The stamps in an event, or `None` to look again later.
    fn read(&mut self, event: &Result<Event, Untimed>) -> Option<Result<Stamps, Untimed>> {
        match event.as_ref().map(|event| self.cache.timestamps(event)) {
            Err(&reason) => Some(Err(reason)),
            Ok(Ok(stamps)) => stamps.map(Ok).or(self.give_up.map(Err)),
            Ok(Err(error)) => Some(Err(cause(error))),
        }
    }

    /// `stamps` must be those of the command's event, from this execution.
    fn report(
        &mut self,
        list: &mut List,
        index: usize,
        mut stamps: Result<Stamps, Untimed>,
        submit: Submit,
    ) {
        let command = &mut list.commands[index];
        let order = submit.order + command.order;
        let (before, mut ran) = (std::mem::replace(&mut list.last_stamps, stamps.ok()), None);
        list.reported = order;
        let theirs = command
            .stamped
            .and_then(|it| Some((it, self.events.get_mut(&it)?)));
        match (stamps, command.extra.as_deref(), theirs) {
            (Ok(stamps), None, Some((_, theirs))) => theirs.offer(Mark {
                list: self.id,
                queue: Some(submit.queue),
                device: list.shape.device,
                order,
                seen: self.now,
                stamps,
            }),
            (Ok(marker), Some(Extra::Readback(readback)), theirs) => {
                let theirs = theirs.map(|(handle, it)| (handle, &*it));
                // SAFETY: the stamps are as promised, and an event leaves the books before it is destroyed.
                let own = unsafe { readback.stamps(marker, order, theirs, self.device) };
                stamps = own.ok_or(Untimed::EventObserved);
            }
            (Ok(_), Some(Extra::Batch(batch)), _) => {
                // SAFETY: the copy of the count has signalled its event.
                ran = batch.count.as_ref().map(|it| unsafe { it.read::<u32>(0) });
                // The launch is the command before that copy.
                stamps = before.ok_or(Untimed::BadTimestamps);
            }
            (Err(_), Some(Extra::Desk(desk)), _) => _ = self.cache.host_signal(&desk.answered),
            _ => {}
        }
        let is_due = |it: &_| list.last_stamps.is_some() && self.events.contains_key(it);
        if let Some(theirs) = command.owes.filter(is_due) {
            // SAFETY: the event is alive, and the program has asked for this signal.
            let _ = unsafe { self.device.driver.ze_event_host_signal(theirs) };
        }
        if let Some(record) = command.record.as_mut().filter(|_| submit.counts) {
            let (clock, earlier) = (&mut self.device.clock, &mut list.last_end);
            (record.queue, record.submit_ns) = (submit.queue, submit.time);
            record.span =
                stamps.and_then(|it| clock.span(it.global, submit.anchor, submit.time, earlier));
            match command.extra.as_deref() {
                Some(Extra::Batch(batch)) => batch.report(self.sink, record, ran),
                _ => self.sink.record(record),
            }
        }
    }

    /// Gives how many commands have left the list.
    fn immediate(&mut self, list: &mut List) -> usize {
        // A command is large, so it is read where it lies.
        let mut ended = 0;
        while let Some(command @ Command { record, .. }) = list.commands.get(ended)
            && let Some(stamps) = self.read(&command.event)
        {
            let submit = Submit {
                queue: list.shape.handle.0.addr(),
                time: record.as_ref().map_or(0, |it| it.submit_ns),
                anchor: command.anchor,
                order: 0,
                counts: true,
            };
            self.report(list, ended, stamps, submit);
            // SAFETY: it has ended if its event has stamps.
            unsafe { list.commands[ended].release(self.cache, stamps.is_ok()) };
            ended += 1;
        }
        list.commands.drain(..ended);
        ended
    }

    /// Gives how many executions have left the list.
    fn regular(&mut self, list: &mut List) -> usize {
        let before = list.executions.len();
        while self.oldest_execution(list).is_some() {}
        if list.is_busy() {
            list.spoilt = list.spoilt.or(self.give_up);
        }
        if list.spoilt.is_some() && before > 0 {
            list.let_go(self.cache);
        }
        before - list.executions.len()
    }

    /// Lets the oldest execution start, if it waits for the one before it to be read.
    fn open_gate(&mut self, list: &List) -> Result<(), Untimed> {
        let gate = list.executions.front().and_then(|it| it.gate.as_ref());
        let Some(gate) = gate.filter(|it| !self.cache.is_signalled(&it.event)) else {
            return Ok(());
        };
        let ready = match list.spoilt.or(self.give_up) {
            Some(reason) => Err(reason),
            // SAFETY: it is the oldest, and is held back.
            None => unsafe { list.rearm(self.cache) }.map_err(cause),
        };
        ready.and(self.cache.host_signal(&gate.event).map_err(cause))
    }

    /// Reports what has run of the oldest execution, and removes it if that is all.
    fn oldest_execution(&mut self, list: &mut List) -> Option<()> {
        if let Err(reason) = self.open_gate(list) {
            list.spoilt = Some(reason);
        }
        let execution = list.executions.front_mut()?;
        let saver = execution.saver.as_ref();
        let is_saved = saver.map(|it| self.cache.wait(&it.event, Duration::ZERO));
        // A synchronous queue may be waiting for us before its call returns.
        if !execution.is_confirmed {
            let first = list.commands.iter().find_map(|it| it.event.as_ref().ok());
            if is_saved != Some(Ok(true)) {
                let first = first.filter(|_| list.spoilt.is_none())?;
                self.cache.timestamps(first).ok()??;
            }
            execution.confirm(&list.commands, self.sink);
        }
        match is_saved {
            Some(Ok(false)) => list.spoilt = Some(list.spoilt.or(self.give_up)?),
            Some(Err(error)) => list.spoilt = list.spoilt.or(Some(cause(error))),
            _ => {}
        }
        let (is_saved, submit) = (is_saved == Some(Ok(true)), execution.submit);

        let read = list
            .commands
            .range(..if is_saved { execution.next } else { 0 });
        let mut places = read.filter(|it| it.event.is_ok()).count()..;
        for index in execution.next..list.commands.len() {
            let (event, saver) = (&list.commands[index].event, &list.executions[0].saver);
            let stamps = match (event, saver, list.spoilt) {
                (Ok(_), Some(saver), _) if is_saved => {
                    // SAFETY: the saver has run, and has a place for each command with an event.
                    unsafe { saver.saved(places.next()?) }.ok_or(Untimed::Overlapped)
                }
                (Ok(_), _, Some(reason)) => Err(reason),
                _ => self.read(event)?,
            };
            if let (Ok(_), Err(reason)) = (event, stamps) {
                list.spoilt = Some(reason);
            }
            self.report(list, index, stamps, submit);
            list.executions[0].next += 1;
        }
        let mut execution = list.executions.pop_front()?;
        if let Some(next) = list.executions.front_mut().filter(|_| is_saved) {
            next.leader = execution.saver.take();
        }
        let has_run = is_saved || list.spoilt.is_none();
        let preludes = [execution.saver, execution.gate, execution.leader]
            .into_iter()
            .flatten();
        match has_run {
            true => list.spare.extend(preludes),
            false => list.lost.extend(preludes),
        }
        Some(())
    }
}

impl State {
    /// Reports what has run on every list. With `give_up`, it reports the rest as untimed.
    pub(crate) fn collect(&mut self, give_up: Option<Untimed>) {
        for index in (0..self.busy.len()).rev() {
            self.collect_list(self.busy[index], give_up);
        }
    }

    /// As `collect`, at a cost that on average does not grow with the lists whose work is held up.
    ///
    /// Where that would be exceeded, it looks only at the list that became busy last.
    pub(crate) fn collect_thriftily(&mut self) {
        self.idle_looks = self.idle_looks.saturating_sub(IDLE_LOOKS);
        if self.host_reads_back {
            // After this wait, a list or another process may reset the event that has the stamps.
            self.collect(None);
        } else if self.idle_looks < IDLE_ALLOWANCE {
            self.collect(None);
            self.idle_looks += self.busy.len();
        } else if let Some(&newest) = self.busy.last() {
            self.collect_list(newest, None);
        }
    }

    /// As `collect`, for the lists that may have an unread command with this event of the program's.
    pub(crate) fn collect_signallers(&mut self, event: ze::EventHandle) {
        let mut at = 0;
        while let Some(signaller) = self.events.get(&event).and_then(|it| it.unread.get(at)) {
            if self.lists.get(&signaller.list).is_some_and(List::is_busy) {
                self.collect_list(signaller.list, None);
            }
            at += 1;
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
        let was_busy = list.is_busy();
        let mut reader = Reader {
            id,
            sink: &self.sink,
            cache,
            device: &mut self.devices[list.shape.device],
            events: &mut self.events,
            now: self.order,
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
        // `collect` goes from the back, so this is soon found.
        let find = || self.busy.iter().rposition(|&busy| busy == id);
        if let Some(index) = was_busy.then(find).flatten() {
            self.busy.remove(index);
        }
        if list.is_retired && !list.is_parting {
            self.discard(id);
        }
    }
}
