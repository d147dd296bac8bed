//! An append to an immediate command list, which submits its command at once.

use std::sync::Arc;

use level_zero::ze;

use super::event::{Event, HasTimestamps};
use super::method::{Command, ListDesc, Method};
use super::queue::{Followup, Queue, Reading};
use super::submission::Submission;
use crate::inject::Injector;
use crate::lease::{Lease, Request};
use crate::record::{Record, Untimed};

pub(crate) struct ImmediateAppend {
    submission: Submission,
    reading: Result<Reading, Untimed>,
    /// The program's event, if a barrier has to signal it.
    forward: Option<ze::EventHandle>,
    /// An event of ours to signal behind the command.
    marker: Option<Arc<Lease>>,
}

impl ImmediateAppend {
    /// Saves what the command is about to overwrite, where the list allows that.
    ///
    /// # Safety
    ///
    /// The program must be about to append the command to this list.
    pub(crate) unsafe fn prepare(
        list: &ListDesc,
        queue: &Arc<Queue>,
        command: &Command,
    ) -> Submission {
        let mut submission = Submission::begin(queue, list.is_in_order());
        let event = command.resets.as_ref().or(command.signal.known());
        if let Some(event) = event.filter(|it| it.desc().timestamps != HasTimestamps::No)
            && let Some((_, position)) = event.unread()
            && list.is_in_order()
            && list.can_save()
            && command.refusal.is_none()
            // A valid program orders a reset behind the signal, on whichever queue that is.
            && (command.resets.is_some() || position.shares_queue(&submission.writer().position))
        {
            // SAFETY: the caller's promise, so the list is open and the event alive.
            unsafe {
                submission.save_directly(list, Injector::new(list.driver(), list.handle), event)
            };
        }
        submission
    }

    /// Decides how the command is timed, and notes what it does to events.
    pub(crate) fn begin(list: &ListDesc, mut submission: Submission, command: &Command) -> Self {
        if let Some(event) = &command.resets {
            event.reset(submission.writer());
        }
        let mut append = Self {
            submission,
            reading: Err(Untimed::Unfinished),
            forward: None,
            marker: None,
        };
        let event = command.signal.known();
        let mut is_noted = false;
        if command.is_counted {
            append.reading = command.method(list, true).and_then(|method| {
                append.submission.queue().check_room()?;
                if let (Method::Keep, Some(event)) = (method, event) {
                    return append.keep(list, event, &mut is_noted);
                }
                let lease = lend(list, append.submission.queue())?;
                append.forward = event.map(|it| it.handle());
                Ok(Reading::Lent(lease))
            });
        }
        if let Some(event) = event.filter(|_| !is_noted) {
            event.signal_untimed(append.submission.writer());
        }
        append
    }

    fn keep(
        &mut self,
        list: &ListDesc,
        event: &Arc<Event>,
        is_noted: &mut bool,
    ) -> Result<Reading, Untimed> {
        let marker = list
            .is_in_order()
            .then(|| list.lease(Request::default()))
            .transpose()?;
        *is_noted = true;
        let signal = event.signal_timed(self.submission.writer(), marker.as_ref())?;
        self.marker = marker;
        Ok(Reading::Shared(signal, Arc::clone(event)))
    }

    /// The event of ours that the command is to signal, if any.
    pub(crate) fn lent_event(&self) -> Option<ze::EventHandle> {
        match &self.reading {
            Ok(Reading::Lent(lease)) => Some(lease.event()),
            _ => None,
        }
    }

    pub(crate) fn refuse(self) -> (Arc<Queue>, Followup) {
        self.submission.refuse()
    }

    /// Puts the command in flight. If it has a record and cannot be timed, that goes to `untimed`.
    ///
    /// # Safety
    ///
    /// The driver must have taken the command, and the program's call must not have returned.
    pub(crate) unsafe fn accept(
        self,
        list: &ListDesc,
        record: Option<Record>,
        untimed: &mut Vec<Record>,
    ) -> (Arc<Queue>, Followup) {
        let submission = self.submission;
        // SAFETY: the caller's promise, so the list is open, and has just taken the program's event.
        let marker = unsafe {
            let injector = Injector::new(list.driver(), list.handle);
            if let Some(event) = self.forward {
                injector.forward(event);
            }
            self.marker
                .map(|marker| injector.signal(marker.event()).map(|()| marker))
        };
        if let (Some(Err(error)), Ok(Reading::Shared(signal, _))) = (&marker, &self.reading) {
            signal.lose(Untimed::of(*error));
        }
        let marker = marker.and_then(Result::ok);
        let marker = marker.map(|it| submission.entry(Reading::Injected(it), true));
        let entry = match self.reading {
            Ok(reading) => {
                let mut entry = submission.entry(reading, true);
                entry.is_substituted = self.forward.is_some()
                    && record.as_ref().is_some_and(|it| !it.kernel.is_null());
                entry.record = record;
                Some(entry)
            }
            Err(reason) => {
                untimed.extend(record.map(|it| Record {
                    span: Err(reason),
                    ..it
                }));
                None
            }
        };
        submission.accept(entry.into_iter().chain(marker))
    }
}

fn lend(list: &ListDesc, queue: &Queue) -> Result<Arc<Lease>, Untimed> {
    match queue.take_free_event() {
        Some(lease) => Ok(lease),
        None => list.lease(Request::default()),
    }
}
