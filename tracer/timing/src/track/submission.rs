//! One call that hands work to a queue, from its prologue to its epilogue.
//!
//! The prologue notes every write of an event, because the device may act at once. If the driver
//! refuses the call, the epilogue takes that back. If the work would overwrite unread signals of
//! its own queue, a command list of ours goes in front, which saves them and resets our events.

use std::sync::Arc;

use level_zero::ze;

use super::append::{Append, Change, Command, Effect, ListDesc, Step};
use super::barrier::Barrier;
use super::event::Event;
use super::queue::{Draft, Ended, Entry, ListArray, Queue};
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
    #[inline(always)]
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
                && let Ok(step) = list.save(injector, event, self.queue.take_retired_event(), true)
            {
                self.add(&[step], true);
                self.commit();
            } else {
                let (list, saving) = (list.clone(), Some(Saving::Appended(injector)));
                self.draft.unread.push((Arc::clone(event), source));
                let saved = self.save(&list, saving);
                self.draft.writer.save_failure = saved.err();
            }
        }
    }

    /// Adds a command that is appended to the immediate command list.
    pub(crate) fn append(&mut self, command: &Command, injector: Injector) {
        self.save_before(command, injector);
        let (list, mut append) = (self.queue.list(), Append::default());
        append.choose(
            list,
            command,
            true,
            true,
            #[inline(always)]
            || match self.queue.take_free_event()? {
                Some(event) => Ok(event),
                None => list.lease(Request::default(), None),
            },
        );
        self.add_inline(&append.steps, list.is_in_order());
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
        self.find_unread(steps);
        let own = self.save(list, saving);
        self.draft.writer.save_failure = own.err().or(self.draft.writer.save_failure);
        self.add(steps, in_order);
        own.ok()?
    }

    /// Numbers the steps, and notes what they do to their events, whose signals must have been polled.
    #[inline(never)]
    fn add(&mut self, steps: &[Step], in_order: bool) {
        self.add_inline(steps, in_order);
    }

    #[inline(always)]
    fn add_inline(&mut self, steps: &[Step], in_order: bool) {
        let (writer, mut marker) = (&mut self.draft.writer, None);
        let has_room = self.queue.reserve(writer, steps.len(), in_order);
        for (number, step) in (writer.first..).zip(steps) {
            let writer = &mut self.draft.writer;
            writer.position.number = number;
            let signal = match (&step.effect, &step.event) {
                (Effect::Barrier, _) => {
                    self.add_barrier(step);
                    continue;
                }
                (_, Err(reason)) => Err(*reason),
                (_, Ok(event)) if step.is_lent => Ok(event.signal_lent(writer)),
                (Effect::Timed | Effect::Marker, Ok(event)) if has_room => {
                    event.signal(writer, marker.take(), None)
                }
                (Effect::Save(saved), Ok(event)) if has_room => {
                    event.signal(writer, None, Some(saved))
                }
                (Effect::Reset, Ok(event)) => {
                    event.reset(writer);
                    continue;
                }
                (Effect::Signal, Ok(event)) => {
                    event.signal_unread(writer);
                    continue;
                }
                (_, Ok(event)) => {
                    event.signal_unread(writer);
                    Err(Untimed::TooManyInFlight)
                }
            };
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

    /// Notes the events of these steps whose unread signals are of this queue. It reads those that have arrived.
    fn find_unread(&mut self, steps: &[Step]) {
        for step in steps {
            if let Ok(event) = &step.event
                && let Some((source, position)) = event.unread()
                && !step.is_lent_to_barrier()
                && position.shares_queue(&self.draft.writer.position)
                && !event.desc().is_counter_based
            {
                self.draft.unread.push((Arc::clone(event), source));
            }
        }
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
        if let (Some(record), Some(submit_ns)) = (&step.record, self.draft.submit_ns) {
            let mut record = Record::clone(record);
            (record.queue, record.submit_ns) = (self.draft.writer.queue, submit_ns);
            self.set_record(record);
        }
    }

    /// Saves the draft's unread signals by a command list of ours, where that can go in front of the work.
    #[inline(never)]
    fn save(
        &mut self,
        list: &ListDesc,
        saving: Option<Saving>,
    ) -> Result<Option<ze::CommandListHandle>, Untimed> {
        let mut unread = std::mem::take(&mut self.draft.unread);
        // The slots of the events that are queried come first.
        unread.sort_unstable_by_key(|(it, source)| {
            (matches!(source, Source::Memory(..)), it.handle())
        });
        unread.dedup_by_key(|(it, _)| it.handle());
        let may_save = !unread.is_empty() && self.draft.writer.follows_queue && list.can_save();
        let own = saving
            .filter(|_| may_save)
            .map(|it| self.add_own_list(list, &unread, it));
        unread.clear();
        self.draft.unread = unread;
        own.transpose()
    }

    fn add_own_list(
        &mut self,
        list: &ListDesc,
        unread: &[(Arc<Event>, Source)],
        saving: Saving,
    ) -> Result<ze::CommandListHandle, Untimed> {
        let events = &mut self.draft.queried;
        let queried = unread.iter().filter(|it| matches!(it.1, Source::Event(..)));
        events.clear();
        events.extend(queried.map(|it| it.0.handle()));
        let slots = unread.iter().filter_map(|(_, source)| match source {
            Source::Memory(lease, slot, _) => Some(lease.slot(*slot)),
            Source::Event(..) => None,
        });
        let resets = unread.iter().filter_map(|it| Some(it.0.lease()?.event()));
        let request = Request {
            slots: unread.len(),
            is_in_flight: true,
            list: Some(list.ordinal),
            ..Request::default()
        };
        let done = list.lease(request, self.queue.take_retired_event())?;
        let lease = done.lease().ok_or(Untimed::NoResources)?;
        // SAFETY: the list is the lease's, which has a slot for each event. The constructor's promise
        // keeps the program's events, and the entries of the signals keep ours.
        let own = unsafe { Injector::new(list.driver(), lease.list()) };
        own.save_all(lease, events, slots, resets)
            .map_err(Untimed::of)?;
        if let Saving::Appended(injector) = saving {
            injector.submit(lease.list()).map_err(Untimed::of)?;
        }
        let step = Step::new(Effect::Save(Arc::clone(&done)), Ok(Arc::clone(&done)));
        self.queue.reserve(&mut self.draft.writer, 1, true);
        let signal = done.signal(&mut self.draft.writer, None, None);
        self.enter(&step, signal);
        self.draft.has_own_list = true;
        for (slot, (event, _)) in unread.iter().enumerate() {
            event.save(&mut self.draft.writer, (lease, slot), Ready::Signalled);
        }
        if let Saving::Appended(_) = saving {
            self.commit();
        }
        Ok(lease.list())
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
        *place = Some(record.boxed(&mut draft.free_records));
    }

    /// The driver has refused the call, so its commands write no event.
    pub(crate) fn refuse(&mut self) {
        let draft = &mut *self.draft;
        draft.writer.undo.undo();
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

    pub(crate) fn array(&mut self) -> &mut ListArray {
        &mut self.draft.array
    }

    /// What the timing changes in the command that was appended.
    pub(crate) fn change(&mut self) -> &mut Change {
        &mut self.draft.change
    }

    /// Has `count` count its records, and then puts the entries in flight.
    #[inline(always)]
    pub(crate) fn end(mut self, count: impl FnOnce(usize)) -> Ended {
        let Draft {
            entries,
            has_own_list,
            ..
        } = &mut *self.draft;
        count(entries.iter().filter(|it| it.record.is_some()).count());
        if std::mem::take(has_own_list) {
            // A list of ours is read last: the device is still in it when it signals.
            let is_own = |it: &Entry| it.event.lease().is_some_and(|it| !it.list().is_null());
            entries.sort_unstable_by_key(|it| (is_own(it), it.number));
        }
        self.draft.writer.undo.clear();
        self.queue.end(self.draft)
    }
}
