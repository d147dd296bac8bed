//! The execution of sequences: of regular command lists, or of a graph.
//!
//! The host reads a sequence's events once it has run. If the program executes it again before
//! that, a command list of ours goes in front, which saves the timestamps and resets our events.

use std::sync::Arc;

use level_zero::ze;
use rustc_hash::FxHashSet;

use super::event::Event;
use super::method::ListDesc;
use super::queue::{Entry, Followup, Queue, Reading};
use super::sequence::{Step, Steps};
use super::submission::Submission;
use crate::inject::{Injector, Location};
use crate::record::Record;

/// How a command list of ours gets in front of a sequence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Saving {
    /// The caller puts it into the program's array of command lists.
    InArray,
    /// It is appended to the immediate command list that runs the graph.
    Appended,
}

pub(crate) struct Execution {
    entries: Vec<Entry>,
    untimed: Vec<Record>,
    submit_ns: u64,
    /// Whether the sink wants records, and is not paused.
    is_counted: bool,
}

impl Execution {
    pub(crate) fn new(submit_ns: u64, is_counted: bool) -> Self {
        Self {
            entries: Vec::new(),
            untimed: Vec::new(),
            submit_ns,
            is_counted,
        }
    }

    /// Counts what cannot be timed. The record's span is the reason.
    pub(crate) fn add_untimed(&mut self, record: &Record, queue: usize) {
        self.untimed.extend(self.record(record, queue));
    }

    /// Counts the commands of a sequence, and leaves their events alone.
    pub(crate) fn add_unread(&mut self, steps: &Steps, queue: usize) {
        for step in steps.iter() {
            if let Step::Command { record, .. } = step {
                self.add_untimed(record, queue);
            }
        }
    }

    fn record(&self, appended: &Record, queue: usize) -> Option<Record> {
        self.is_counted.then(|| Record {
            queue,
            submit_ns: self.submit_ns,
            ..appended.clone()
        })
    }

    /// Adds one sequence. It gives the command list that has to go in front, with `Saving::InArray`.
    ///
    /// `list` is the regular command list, or the immediate one that runs the graph.
    ///
    /// # Safety
    ///
    /// The program must be about to submit the sequence, so that all its events are alive.
    pub(crate) unsafe fn add(
        &mut self,
        submission: &mut Submission,
        list: &ListDesc,
        steps: &Steps,
        saving: Saving,
    ) -> Option<ze::CommandListHandle> {
        submission.advance(true);
        let (unread, mut lease) = (unread_events(submission, steps), None);
        if !unread.is_empty() && submission.may_save() && list.can_save() {
            // SAFETY: the caller's promise. A graph is about to be appended to the list.
            lease = unsafe {
                let injector =
                    (saving == Saving::Appended).then(|| Injector::new(list.driver(), list.handle));
                submission.save_by_list(list, &unread, injector)
            };
        }
        // The branches of a graph run in no order.
        submission.advance(saving == Saving::InArray && list.is_in_order());
        let room = submission.queue().check_room();
        let queue = submission.queue().handle().address();
        for step in steps.iter() {
            let writer = submission.writer();
            let (signal, event, record) = match step {
                Step::Command {
                    record,
                    event: Some(event),
                } => {
                    let signal = room
                        .inspect_err(|_| event.signal_untimed(writer))
                        .and_then(|()| event.signal_timed(writer, None));
                    let record = self.record(record, queue);
                    match signal {
                        Ok(signal) => (signal, event, record),
                        Err(reason) => {
                            self.untimed.extend(record.map(|it| Record {
                                span: Err(reason),
                                ..it
                            }));
                            continue;
                        }
                    }
                }
                Step::Save { saved, done } if room.is_ok() => {
                    match done.signal_by_save(writer, saved) {
                        Some(signal) => (signal, done, None),
                        None => continue,
                    }
                }
                Step::Command {
                    record,
                    event: None,
                } => {
                    self.add_untimed(record, queue);
                    continue;
                }
                Step::Signal(event) | Step::Save { done: event, .. } => {
                    event.signal_untimed(writer);
                    continue;
                }
                Step::Reset(event) => {
                    event.reset(writer);
                    continue;
                }
            };
            let entry = submission.entry(Reading::Shared(signal, Arc::clone(event)), false);
            self.entries.push(Entry { record, ..entry });
        }
        let own = lease.as_ref()?.list();
        // It comes last: the device is still in our list when that list signals.
        self.entries
            .push(submission.entry(Reading::Injected(lease?), false));
        own
    }

    /// Notes the signal event of the call itself, which follows all its sequences.
    pub(crate) fn signal(submission: &mut Submission, event: &Arc<Event>) {
        submission.advance(true);
        event.signal_untimed(submission.writer());
    }

    pub(crate) fn count(&self) -> usize {
        self.entries.iter().filter(|it| it.record.is_some()).count() + self.untimed.len()
    }

    /// Puts the commands in flight, and gives the records of those that cannot be timed.
    pub(crate) fn accept(
        self,
        submission: Option<Submission>,
    ) -> (Option<(Arc<Queue>, Followup)>, Vec<Record>) {
        (submission.map(|it| it.accept(self.entries)), self.untimed)
    }
}

/// Reads the signals that the sequence would overwrite, and gives those that are still pending on its queue.
fn unread_events(submission: &mut Submission, steps: &Steps) -> Vec<(Arc<Event>, Location)> {
    let (mut unread, mut seen) = (Vec::new(), FxHashSet::default());
    for step in steps.iter() {
        let (Step::Command {
            event: Some(event), ..
        }
        | Step::Signal(event)
        | Step::Reset(event)
        | Step::Save { done: event, .. }) = step
        else {
            continue;
        };
        if let Some((location, position)) = event.unread()
            && position.shares_queue(&submission.writer().position)
            && !event.desc().is_counter_based
            && seen.insert(event.handle())
        {
            unread.push((Arc::clone(event), location));
        }
    }
    unread.sort_by_key(|(_, location)| matches!(location, Location::Memory(_)));
    unread
}
