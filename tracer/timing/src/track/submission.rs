//! One call that hands work to a queue, from its prologue to its epilogue.
//!
//! The prologue notes every write of an event, because the device may act at once. If the driver
//! refuses the call, the epilogue takes that back.

use std::sync::Arc;

use super::event::{Event, Writer};
use super::method::ListDesc;
use super::queue::{Entry, Followup, Queue, QueueHandle, Reading};
use super::signal::Ready;
use crate::inject::{Injector, Location};
use crate::lease::{Lease, Request};
use crate::record::Untimed;

pub(crate) struct Submission {
    queue: Arc<Queue>,
    writer: Writer,
    /// What we have appended ourselves. It is in flight whatever becomes of the program's call.
    injected: Vec<Entry>,
    /// Whether all earlier calls on the queue had returned when it began.
    is_alone: bool,
    may_save: bool,
}

impl Submission {
    /// `in_order` tells whether an immediate command list is in-order. A command queue runs its
    /// submissions in turn.
    pub(crate) fn begin(queue: &Arc<Queue>, in_order: bool) -> Self {
        let (position, is_alone) = queue.begin();
        let is_command_queue = matches!(queue.handle(), QueueHandle::CommandQueue(_));
        Self {
            queue: Arc::clone(queue),
            writer: Writer {
                driver: queue.device().driver(),
                position,
                // Another thread's call that has not returned may yet reach the queue after this one.
                follows_queue: is_alone && (in_order || is_command_queue),
                in_order,
                save_failure: None,
                undo: Vec::new(),
            },
            injected: Vec::new(),
            is_alone,
            may_save: true,
        }
    }

    pub(crate) fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    /// Keeps command lists of ours out of a call that we do not understand.
    pub(crate) fn forbid_saves(&mut self) {
        self.may_save = false;
    }

    /// Whether a command list of ours in front of a sequence would follow all earlier submissions.
    pub(super) fn may_save(&self) -> bool {
        self.may_save && self.writer.follows_queue
    }

    /// The number that a fence of this call stands for, if it stands for all earlier submissions too.
    pub(crate) fn last_number(&self) -> Option<u64> {
        let number = self.writer.position.number();
        (self.is_alone && self.queue.is_latest(number)).then_some(number | 1)
    }

    pub(super) fn writer(&mut self) -> &mut Writer {
        &mut self.writer
    }

    /// Moves on to the next part of the call, whose commands run `in_order` or not.
    pub(super) fn advance(&mut self, in_order: bool) {
        self.writer.position = self.queue.advance();
        self.writer.in_order = in_order;
        self.writer.save_failure = None;
    }

    pub(super) fn entry(&self, reading: Reading, is_whole: bool) -> Entry {
        Entry {
            record: None,
            reading,
            number: self.writer.position.number(),
            is_whole,
            is_substituted: false,
        }
    }

    /// Saves the unread signal of the program's event, by a query on this in-order immediate command list.
    ///
    /// # Safety
    ///
    /// The injector must be for the list, and the event must be alive.
    pub(super) unsafe fn save_directly(
        &mut self,
        list: &ListDesc,
        injector: Injector,
        event: &Arc<Event>,
    ) {
        let unread = [(Arc::clone(event), Location::Event(event.handle()))];
        if !self.queue.take_direct_query() {
            // SAFETY: the caller's promise.
            unsafe { self.save_by_list(list, &unread, Some(injector)) };
            return;
        }
        let request = Request {
            slots: 1,
            is_in_flight: true,
            ..Request::default()
        };
        let lease = list.lease(request).and_then(|lease| {
            // SAFETY: the caller's promise. The queue leaks the lease unless it sees the query end.
            unsafe { injector.save(event.handle(), &lease) }.map_err(Untimed::of)?;
            Ok(lease)
        });
        self.note_save(lease, &unread, true);
    }

    /// Saves unread signals by a command list of ours. With an injector, it submits that list to
    /// the immediate command list. Otherwise the caller must submit the list of the lease that it gives.
    ///
    /// # Safety
    ///
    /// The events must be alive, and those whose location is an event must come first.
    pub(super) unsafe fn save_by_list(
        &mut self,
        list: &ListDesc,
        unread: &[(Arc<Event>, Location)],
        injector: Option<Injector>,
    ) -> Option<Arc<Lease>> {
        let request = Request {
            slots: unread.len(),
            is_in_flight: true,
            list: Some(list.ordinal),
            ..Request::default()
        };
        let lease = list.lease(request).and_then(|lease| {
            let own = lease.list().ok_or(Untimed::NoResources)?;
            let locations: Vec<_> = unread.iter().map(|(_, location)| *location).collect();
            let ours = unread.iter().filter(|(event, _)| event.lease().is_some());
            let resets: Vec<_> = ours.map(|(event, _)| event.handle()).collect();
            // SAFETY: the caller's promise. The list is the lease's, which has a slot for each event.
            // The entries of the signals keep the events of ours until the list has run.
            unsafe {
                let recorded = Injector::new(list.driver(), own)
                    .record_saving_list(&lease, &locations, &resets);
                recorded
                    .and_then(|()| injector.map_or(Ok(()), |it| it.submit(own)))
                    .map_err(Untimed::of)?;
            }
            Ok(lease)
        });
        self.note_save(lease, unread, injector.is_some())
    }

    /// Gives the lease back unless it `is_submitted`.
    fn note_save(
        &mut self,
        lease: Result<Arc<Lease>, Untimed>,
        unread: &[(Arc<Event>, Location)],
        is_submitted: bool,
    ) -> Option<Arc<Lease>> {
        let lease = lease
            .inspect_err(|&it| self.writer.save_failure = Some(it))
            .ok()?;
        let changes = self.writer.undo.len();
        for (slot, (event, _)) in unread.iter().enumerate() {
            event.save(&mut self.writer, &lease, slot, Ready::Signalled);
        }
        if !is_submitted {
            return Some(lease);
        }
        self.writer.undo.truncate(changes);
        self.injected
            .push(self.entry(Reading::Injected(lease), false));
        None
    }

    /// The driver has taken the call, and these entries are in flight.
    pub(super) fn accept(self, entries: impl IntoIterator<Item = Entry>) -> (Arc<Queue>, Followup) {
        // Ours come last: the device is still in a list of ours when that list signals.
        let followup = self.queue.end(entries.into_iter().chain(self.injected));
        (self.queue, followup)
    }

    /// The driver has refused the call, so its commands write no event.
    pub(crate) fn refuse(mut self) -> (Arc<Queue>, Followup) {
        while let Some(undo) = self.writer.undo.pop() {
            undo.apply();
        }
        self.accept([])
    }
}
