//! One call that hands work to a queue, from its prologue to its epilogue.
//!
//! The prologue notes every write of an event, because the device may act at once. If the driver
//! refuses the call, the epilogue takes that back. If the work would overwrite unread signals of
//! its own queue, a command list of ours goes in front, which saves them and resets our events.

use std::sync::Arc;

use level_zero::ze;
use rustc_hash::FxHashSet;

use super::append::{Append, Change, Command, Effect, ListDesc, Step};
use super::barrier::Barrier;
use super::event::{Event, Undo};
use super::queue::{Draft, Ended, Entry, Queue};
use super::signal::{Ready, Signal, Source};
use crate::inject::Injector;
use crate::lease::Request;
use crate::record::{Kind, Record, Untimed};

/// How a command list of ours may get in front of the work.
#[derive(Clone, Copy)]
pub(crate) enum Saving {
    /// The caller puts it into the program's array of command lists.
    InArray,
    /// It is appended to the immediate command list.
    Appended(Injector),
}

/// Events, each with the source of its unread signal.
type Unread<'a> = Vec<(&'a Arc<Event>, Source)>;

pub(crate) struct Submission {
    queue: Arc<Queue>,
    draft: Box<Draft>,
}

impl Submission {
    /// Without `submit_ns` it gets no records.
    ///
    /// # Safety
    ///
    /// The program must be about to submit to the queue, and the steps that this is given until
    /// [`end`](Self::end) must be those of that work, so that all their events are alive.
    pub(crate) unsafe fn begin(queue: Arc<Queue>, submit_ns: Option<u64>) -> Self {
        let draft = queue.begin(submit_ns);
        Self { queue, draft }
    }

    /// Reads or saves the signal that a call on the immediate command list would overwrite or reset.
    #[inline(always)]
    pub(crate) fn save_before(&mut self, command: &Command, injector: Injector) {
        let list = self.queue.list();
        if let Some(event) = command.resets.as_ref().or(command.signal.as_ref())
            && let Some((source, position)) = event.unread()
            && list.is_in_order() && list.can_save() && command.refusal.is_none()
            // A valid program orders a reset behind the signal, on whichever queue that is.
            && (command.resets.is_some() || position.shares_queue(&self.draft.writer.position))
        {
            if self.queue.take_direct_query()
                && let Ok(step) = list.save(injector, event, true)
            {
                self.add(&[step], true);
                self.commit();
            } else {
                let (list, saving) = (list.clone(), Some(Saving::Appended(injector)));
                let saved = self.save(&list, vec![(event, source)], saving);
                self.draft.writer.save_failure = saved.err();
            }
        }
    }

    /// Adds a command that is appended to the immediate command list.
    pub(crate) fn append(&mut self, command: &Command, injector: Injector) {
        self.save_before(command, injector);
        let (list, mut append) = (self.queue.list(), Append::default());
        let fresh = || list.lease(Request::default());
        let lend = || self.queue.take_free_event()?.map_or_else(fresh, Ok);
        append.choose(list, command, true, true, lend);
        self.add(&append.steps, list.is_in_order());
        self.draft.change = append.change;
    }

    /// What has been noted so far has happened, whatever becomes of the program's call.
    fn commit(&mut self) {
        self.draft.writer.undo.clear();
        self.draft.appended = self.draft.entries.len();
    }

    /// Adds steps of this list, or of a graph on it. With `Saving::InArray`, it gives the command
    /// list that has to go in front.
    pub(crate) fn run(
        &mut self,
        list: &ListDesc,
        steps: &[Step],
        in_order: bool,
        saving: Option<Saving>,
    ) -> Option<ze::CommandListHandle> {
        let own = self.save(list, self.unread(steps), saving);
        self.draft.writer.save_failure = own.err().or(self.draft.writer.save_failure);
        self.add(steps, in_order);
        own.ok()?
    }

    /// Numbers the steps, and notes what they do to their events, whose signals must have been polled.
    fn add(&mut self, steps: &[Step], in_order: bool) {
        let (writer, mut marker) = (&mut self.draft.writer, None);
        let has_room = self.queue.reserve(writer, steps.len(), in_order);
        for (number, step) in (writer.first..).zip(steps) {
            let writer = &mut self.draft.writer;
            writer.position.number = number;
            if let Effect::Barrier = step.effect {
                self.add_barrier(step);
                continue;
            }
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
        self.draft.writer.save_failure = None;
    }

    #[inline(never)]
    fn add_barrier(&mut self, step: &Step) {
        let (writer, list) = (&mut self.draft.writer, self.queue.list());
        let signal = step.event.clone().and_then(|event| {
            let signal = match event.lease() {
                Some(_) if step.is_lent => event.signal_lent(writer),
                Some(_) => event.signal(writer, None, None)?,
                None => event.signal_by_barrier(writer, list.may_spin())?,
            };
            Ok((signal, event))
        });
        self.draft.barriers.push(Barrier {
            record: None,
            signal,
            is_lent: step.is_lent,
        });
        self.copy_record(step);
    }

    /// The events of these steps whose unread signals are of this queue. It reads those that have arrived.
    fn unread<'a>(&self, steps: &'a [Step]) -> Unread<'a> {
        let (mut unread, mut seen) = (Vec::new(), FxHashSet::default());
        for step in steps {
            if let Ok(event) = &step.event
                && let Some((source, position)) = event.unread()
                && !step.is_lent_to_barrier()
                && position.shares_queue(&self.draft.writer.position)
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
        let (draft, list) = (&mut *self.draft, self.queue.list());
        let (writer, index) = (&draft.writer, draft.entries.len());
        let implies = match list.is_immediate && list.is_in_order() {
            true if writer.in_order => writer.position.number,
            true => writer.first - 1,
            false => 0,
        };
        if let Effect::Timed = step.effect {
            draft.last_command = signal.as_ref().map(|_| index).map_err(|it| *it);
        }
        if let (Ok(signal), Ok(event)) = (signal, &step.event) {
            draft.entries.push(Entry {
                record: None,
                signal,
                event: Arc::clone(event),
                number: writer.position.number,
                implies,
                is_lent: step.is_lent,
                is_substituted: step.is_substituted,
            });
        }
        self.copy_record(step);
    }

    /// Gives this execution of a sequence's step its record.
    #[inline(always)]
    fn copy_record(&mut self, step: &Step) {
        if let (Some(submit_ns), Some(record)) = (self.draft.submit_ns, &step.record) {
            let mut record = Record::clone(record);
            (record.queue, record.submit_ns) = (self.draft.writer.queue, submit_ns);
            self.set_record(record);
        }
    }

    /// Saves unread signals by a command list of ours, where that can go in front of the work.
    fn save(
        &mut self,
        list: &ListDesc,
        mut unread: Unread<'_>,
        saving: Option<Saving>,
    ) -> Result<Option<ze::CommandListHandle>, Untimed> {
        let may_save = self.draft.writer.follows_queue && list.can_save();
        if unread.is_empty() || !may_save || saving.is_none() {
            return Ok(None);
        }
        // The slots of the events that are queried come first.
        unread.sort_by_key(|(_, source)| matches!(source, Source::Memory(..)));
        let (mut events, mut slots, mut resets) = (Vec::new(), Vec::new(), Vec::new());
        for (event, source) in &unread {
            match source {
                Source::Event(..) => events.push(event.handle()),
                Source::Memory(lease, slot, _) => slots.push(lease.slot(*slot).cast_const()),
            }
            resets.extend(event.lease().map(|ours| ours.event()));
        }
        let done = list.lease(Request {
            slots: unread.len(),
            is_in_flight: true,
            list: Some(list.ordinal),
            ..Request::default()
        })?;
        let lease = done.lease().ok_or(Untimed::NoResources)?;
        // SAFETY: the list is the lease's, which has a slot for each event. The constructor's promise
        // keeps the program's events, and the entries of the signals keep ours.
        let own = unsafe { Injector::new(list.driver(), lease.list()) };
        own.save_all(lease, &mut events, &slots, &resets)
            .map_err(Untimed::of)?;
        if let Some(Saving::Appended(injector)) = saving {
            injector.submit(lease.list()).map_err(Untimed::of)?;
        }
        let step = Step::new(Effect::Save(Arc::clone(&done)), Ok(Arc::clone(&done)));
        self.queue.reserve(&mut self.draft.writer, 1, true);
        let signal = done.signal(&mut self.draft.writer, None, None);
        self.enter(&step, signal);
        for (slot, (event, _)) in unread.iter().enumerate() {
            event.save(&mut self.draft.writer, (lease, slot), Ready::Signalled);
        }
        if let Some(Saving::Appended(_)) = saving {
            self.commit();
        }
        Ok(Some(lease.list()))
    }

    /// Adds the signal event of the call itself, which follows all its sequences.
    pub(crate) fn signal(&mut self, event: Arc<Event>) {
        event.unread();
        self.add(&[Step::new(Effect::Signal, Ok(event))], true);
    }

    /// Gives the last command its record. Any further record of a launch is only counted.
    #[inline(always)]
    pub(crate) fn set_record(&mut self, record: Record) {
        let draft = &mut *self.draft;
        let place = if record.kind == Kind::Barrier
            && let Some(barrier) = draft.barriers.last_mut()
        {
            &mut barrier.record
        } else {
            match std::mem::replace(&mut draft.last_command, Err(Untimed::Batched)) {
                Err(reason) => return draft.untimed.push(record.untimed(reason)),
                Ok(index) => &mut draft.entries[index].record,
            }
        };
        match draft.free_records.pop() {
            Some(free) => **place.insert(free) = record,
            None => *place = Some(Box::new(record)),
        }
    }

    /// The driver has refused the call, so its commands write no event.
    pub(crate) fn refuse(&mut self) {
        let draft = &mut *self.draft;
        draft.writer.undo.drain(..).rev().for_each(Undo::apply);
        let refused = draft.entries.drain(draft.appended..);
        for entry in refused.filter(|it| it.is_lent) {
            entry.event.take_back();
        }
        for barrier in draft.barriers.drain(..).filter(|it| it.is_lent) {
            barrier.signal.iter().for_each(|(_, it)| it.take_back());
        }
        draft.untimed.clear();
    }

    pub(crate) fn submit_ns(&self) -> Option<u64> {
        self.draft.submit_ns
    }

    /// What the timing changes in the command that was appended.
    pub(crate) fn change(&mut self) -> &mut Change {
        &mut self.draft.change
    }

    /// Has `count` count its records, and then puts the entries in flight.
    #[inline(always)]
    pub(crate) fn end(mut self, count: impl FnOnce(usize)) -> Ended {
        let entries = &mut self.draft.entries;
        count(entries.iter().filter(|it| it.record.is_some()).count());
        // A list of ours is read last: the device is still in it when it signals.
        entries.sort_by_key(|it| it.event.lease().is_some_and(|it| !it.list().is_null()));
        self.draft.writer.undo.clear();
        self.queue.end(self.draft)
    }
}
