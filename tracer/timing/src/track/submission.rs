//! One call that hands work to a queue, from its prologue to its epilogue.
//!
//! The prologue notes every write of an event, because the device may act at once. If the driver
//! refuses the call, the epilogue takes that back. If the work would overwrite unread signals of
//! its own queue, a command list of ours goes in front, which saves them and resets our events.

use std::sync::Arc;

use level_zero::ze;
use rustc_hash::FxHashSet;

use super::append::{Append, Change, Command, Effect, ListDesc, Step};
use super::event::{Event, Writer};
use super::queue::{Entry, Queue};
use super::signal::{Ready, Signal, Source};
use crate::inject::Injector;
use crate::lease::Request;
use crate::record::{Record, Records, Untimed};

/// How a command list of ours may get in front of the work.
#[derive(Clone, Copy)]
pub(crate) enum Saving {
    /// The caller puts it into the program's array of command lists.
    InArray,
    /// It is appended to the immediate command list.
    Appended(Injector),
    Never,
}

/// Events, each with the source of its unread signal.
type Unread<'a> = Vec<(&'a Arc<Event>, Source)>;

pub(crate) struct Submission {
    queue: Arc<Queue>,
    writer: Writer,
    /// When it was submitted, unless it gets no records.
    submit_ns: Option<u64>,
    entries: Vec<Entry>,
    /// How many entries are of commands that we have appended ourselves, and so cannot be refused.
    appended: usize,
    count: usize,
    untimed: Vec<Record>,
    free_records: Records,
    /// The entry of the last launch, copy or fill, or why it has none.
    last_command: Result<usize, Untimed>,
}

impl Submission {
    pub(crate) fn new(queue: &Arc<Queue>) -> Self {
        let writer = Writer {
            driver: queue.list().driver(),
            queue: queue.address(),
            position: queue.start(),
            first: 0,
            in_order: false,
            follows_queue: false,
            save_failure: None,
            undo: Vec::new(),
        };
        Self {
            queue: Arc::clone(queue),
            writer,
            submit_ns: None,
            entries: Vec::new(),
            appended: 0,
            count: 0,
            untimed: Vec::new(),
            free_records: Records::new(),
            last_command: Err(Untimed::Unfinished),
        }
    }

    /// # Safety
    ///
    /// The program must be about to submit to the queue, and the steps that this is given until
    /// [`end`](Self::end) must be those of that work, so that all their events are alive.
    pub(crate) unsafe fn begin(&mut self, submit_ns: Option<u64>) {
        let (is_alone, list) = (self.queue.begin(&mut self.free_records), self.queue.list());
        // Another thread's call that has not returned may yet reach the queue after this one.
        self.writer.follows_queue = is_alone && (list.is_in_order() || !list.is_immediate);
        (self.submit_ns, self.appended, self.count) = (submit_ns, 0, 0);
    }

    /// Saves the unread signal that a call on the immediate command list would overwrite or reset.
    pub(crate) fn save_before(&mut self, command: &Command, injector: Injector) {
        let queue = Arc::clone(&self.queue);
        let list = queue.list();
        if let Some(event) = command.resets.as_ref().or(command.signal.as_ref())
            && list.is_in_order() && list.can_save() && command.refusal.is_none()
            && let Some((source, position)) = event.unread()
            // A valid program orders a reset behind the signal, on whichever queue that is.
            && (command.resets.is_some() || position.shares_queue(&self.writer.position))
        {
            if queue.take_direct_query()
                && let Ok(step) = list.save(injector, event, true)
            {
                self.run(list, &[step], true, Saving::Never);
                self.commit();
            } else {
                self.save(list, vec![(event, source)], Saving::Appended(injector));
            }
        }
    }

    /// Adds a command that is appended to the immediate command list.
    pub(crate) fn append(&mut self, command: &Command, injector: Injector) -> Change {
        if self.queue.list().is_in_order() {
            self.save_before(command, injector);
        }
        let queue = Arc::clone(&self.queue);
        let list = queue.list();
        let fresh = || list.lease(Request::default());
        let lend = || queue.take_free_event()?.map_or_else(fresh, Ok);
        let mut append = Append::default();
        append.choose(list, command, true, true, lend);
        self.run(list, &append.steps, list.is_in_order(), Saving::Never);
        append.change()
    }

    /// What has been noted so far has happened, whatever becomes of the program's call.
    fn commit(&mut self) {
        self.writer.undo.clear();
        self.appended = self.entries.len();
    }

    /// Adds steps of this list, or of a graph on it. With `Saving::InArray`, it gives the command
    /// list that has to go in front.
    pub(crate) fn run(
        &mut self,
        list: &ListDesc,
        steps: &[Step],
        in_order: bool,
        saving: Saving,
    ) -> Option<ze::CommandListHandle> {
        let is_unread = |it: &Step| it.event.as_ref().is_ok_and(|it| it.unread().is_some());
        let mut own = None;
        if !matches!(steps, [Step { is_lent: true, .. }]) && steps.iter().any(is_unread) {
            own = self.save(list, self.unread(steps), saving);
        }
        let (first, has_room) = self.queue.reserve(steps.len().max(1));
        (self.writer.first, self.writer.in_order) = (first, in_order);
        let mut marker = None;
        self.writer.position.number = first;
        for (number, step) in (first..).zip(steps) {
            let writer = &mut self.writer;
            writer.position.number = number;
            let signal = step.event.as_ref().map_err(|it| *it).and_then(|event| {
                match &step.effect {
                    _ if step.is_lent => return Ok(event.signal_lent(writer)),
                    Effect::Reset => event.reset(writer),
                    Effect::Signal => event.signal_unread(writer),
                    _ if !has_room => event.signal_unread(writer),
                    Effect::Save(saved) => return event.signal(writer, None, Some(saved)),
                    _ => return event.signal(writer, marker.take(), None),
                }
                Err(Untimed::TooManyInFlight)
            });
            if let Effect::Marker = step.effect {
                marker = signal.clone().ok();
            }
            self.enter(step, signal);
        }
        self.writer.save_failure = None;
        own
    }

    /// The events of these steps whose unread signals are of this queue. It reads those that have arrived.
    fn unread<'a>(&self, steps: &'a [Step]) -> Unread<'a> {
        let (mut unread, mut seen) = (Vec::new(), FxHashSet::default());
        for event in steps.iter().flat_map(|it| &it.event) {
            if let Some((source, position)) = event.unread()
                && position.shares_queue(&self.writer.position)
                && !event.desc().is_counter_based
                && seen.insert(event.handle())
            {
                unread.push((event, source));
            }
        }
        unread
    }

    #[inline(always)]
    fn enter(&mut self, step: &Step, signal: Result<Arc<Signal>, Untimed>) {
        let (writer, list, index) = (&self.writer, self.queue.list(), self.entries.len());
        let implies = match list.is_immediate && list.is_in_order() {
            true if writer.in_order => writer.position.number,
            true => writer.first - 1,
            false => 0,
        };
        let entered = signal.and_then(|signal| {
            self.entries.push(Entry {
                record: None,
                signal,
                event: step.event.clone()?,
                number: writer.position.number,
                implies,
                is_lent: step.is_lent,
                is_substituted: step.is_substituted,
            });
            Ok(index)
        });
        if let Effect::Timed = step.effect {
            self.last_command = entered;
        }
        if let (Some(submit_ns), Some(record)) = (self.submit_ns, step.record()) {
            let queue = writer.queue;
            self.set_record(|reason| Record {
                queue,
                submit_ns,
                span: Err(reason),
                ..record.clone()
            });
        }
    }

    /// Saves unread signals by a command list of ours, where that can go in front of the work.
    fn save(
        &mut self,
        list: &ListDesc,
        unread: Unread<'_>,
        saving: Saving,
    ) -> Option<ze::CommandListHandle> {
        let may_save = self.writer.follows_queue && list.can_save();
        if unread.is_empty() || !may_save || matches!(saving, Saving::Never) {
            return None;
        }
        let own = self.record_saves(list, unread, saving);
        own.inspect_err(|&it| self.writer.save_failure = Some(it))
            .ok()
    }

    fn record_saves(
        &mut self,
        list: &ListDesc,
        unread: Unread<'_>,
        saving: Saving,
    ) -> Result<ze::CommandListHandle, Untimed> {
        let (mut queried, mut copied, mut slots) = (Vec::new(), Vec::new(), Vec::new());
        for (event, source) in &unread {
            if let Source::Memory(lease, slot, _) = source {
                slots.push(lease.slot(*slot).cast_const());
                copied.push(event);
            } else {
                queried.push(event);
            }
        }
        let done = list.lease(Request {
            slots: unread.len(),
            is_in_flight: true,
            list: Some(list.ordinal),
            ..Request::default()
        })?;
        let lease = done.lease().ok_or(Untimed::NoResources)?;
        let all = queried.iter().chain(&copied);
        let ours = all.clone().filter(|it| it.lease().is_some());
        let resets: Vec<_> = ours.map(|it| it.handle()).collect();
        let mut events: Vec<_> = queried.iter().map(|it| it.handle()).collect();
        // SAFETY: the list is the lease's, which has a slot for each event. The constructor's promise
        // keeps the program's events, and the entries of the signals keep ours.
        let own = unsafe { Injector::new(list.driver(), lease.list()) };
        own.save_all(lease, &mut events, &slots, &resets)
            .map_err(Untimed::of)?;
        if let Saving::Appended(injector) = saving {
            injector.submit(lease.list()).map_err(Untimed::of)?;
        }
        let step = Step::new(Effect::Save(Arc::clone(&done)), Ok(Arc::clone(&done)));
        (self.writer.position.number, _) = self.queue.reserve(1);
        (self.writer.first, self.writer.in_order) = (self.writer.position.number, true);
        let signal = done.signal(&mut self.writer, None, None);
        self.enter(&step, signal);
        for (slot, event) in all.enumerate() {
            event.save(&mut self.writer, (lease, slot), Ready::Signalled);
        }
        if let Saving::Appended(_) = saving {
            self.commit();
        }
        Ok(lease.list())
    }

    /// Adds the signal event of the call itself, which follows all its sequences.
    pub(crate) fn signal(&mut self, event: Arc<Event>) {
        let queue = Arc::clone(&self.queue);
        let step = Step::new(Effect::Signal, Ok(event));
        self.run(queue.list(), &[step], true, Saving::Never);
    }

    /// Gives the last launch, copy or fill its record.
    #[inline(always)]
    pub(crate) fn set_record(&mut self, describe: impl FnOnce(Untimed) -> Record) {
        let record = describe(self.last_command.err().unwrap_or(Untimed::Unfinished));
        let Ok(index) = self.last_command else {
            return self.untimed.push(record);
        };
        let slot = &mut self.entries[index].record;
        self.count += 1;
        match self.free_records.pop() {
            Some(free) => **slot.insert(free) = record,
            None => *slot = Some(Box::new(record)),
        }
    }

    /// The driver has refused the call, so its commands write no event.
    pub(crate) fn refuse(&mut self) {
        self.writer.undo.drain(..).rev().for_each(|it| it.apply());
        for entry in self.entries.drain(self.appended..).filter(|it| it.is_lent) {
            entry.event.take_back();
        }
        self.untimed.clear();
        self.count = 0;
    }

    pub(crate) fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    /// How many of its records are in flight.
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn untimed(&mut self) -> &mut Vec<Record> {
        &mut self.untimed
    }

    /// Puts the entries in flight. Gives the number up to which a fence of this call shows the queue
    /// to have ended, and whether the queue may need a poll or a place among the busy queues.
    pub(crate) fn end(&mut self) -> (u64, bool) {
        // A list of ours is read last: the device is still in it when it signals.
        let has_list = |it: &Entry| it.event.lease().is_some_and(|it| !it.list().is_null());
        self.entries.sort_by_key(has_list);
        if !self.writer.undo.is_empty() {
            self.writer.undo.clear();
        }
        self.last_command = Err(Untimed::Unfinished);
        let (accepted, is_due) = self.queue.end(&mut self.entries);
        let is_known = self.writer.follows_queue && accepted == self.writer.position.number;
        (if is_known { accepted } else { 0 }, is_due)
    }
}
