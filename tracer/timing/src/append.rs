//! Around an append: lending the command an event, and entering it in the books.

use std::ptr::null_mut;

use level_zero::{ApiId, Call, Driver, ze, zel};

use crate::clock::{Anchor, now};
use crate::collect::cause;
use crate::device_query::Query;
use crate::forward::Forward;
use crate::roles::{Append, Holds};
use crate::sequel::Sequel;
use crate::signallers::{ProgramEvent, Signaller};
use crate::state::{Command, Extra, Shape, State};
use crate::{Event, Kind, Span, Untimed};

/// More than any ring buffer holds. It bounds our memory where events are never signalled.
pub(crate) const MAX_IN_FLIGHT: usize = 1 << 16;
/// A list looks for commands that have ended once in this many appends.
const BATCH: usize = 32;

/// What a prologue leaves for its epilogue.
pub(crate) struct Appending {
    list: Option<(u64, Shape)>,
    event: Result<Event, Untimed>,
    /// The program's signal event: as it was passed, and as we know it.
    signal: [ze::EventHandle; 2],
    anchor: Anchor,
    start: u64,
    counts: bool,
    /// Whether it keeps the program's event, so that ours is signalled by a [`Readback`](crate::readback::Readback).
    is_read_back: bool,
    is_announced: bool,
    query: Option<Box<Query>>,
}

impl Appending {
    /// What has to go before the command. Once the program has its signal, a readback must wait for nothing else.
    pub(crate) fn barrier(&self, state: &State) -> Option<impl FnOnce() + use<>> {
        let (_, shape) = self
            .list
            .filter(|(_, it)| self.is_read_back && !it.is_in_order())?;
        let driver: Driver = state.devices[shape.device].driver;
        let none = ze::EventHandle::NULL;
        Some(move || {
            // SAFETY: the program is about to append to this list.
            _ = unsafe { driver.ze_command_list_append_barrier(shape.handle, none, 0, null_mut()) }
        })
    }
}

impl State {
    /// # Safety
    ///
    /// `role` and `holds` must be those of the call's function, and the call must be about to be made.
    pub(crate) unsafe fn begin_append(
        &mut self,
        call: &Call<'_>,
        role: &Append,
        holds: Option<&Holds>,
    ) -> Option<Appending> {
        let start = now();
        // SAFETY: the caller's promise.
        let (list, passed) = unsafe {
            (
                role.list.get(call),
                role.signal.get::<ze::EventHandle>(call),
            )
        };
        let signal = ze::EventHandle(self.known(call, passed.0));
        // SAFETY: the program is about to use the list.
        let list = unsafe { self.find_list(call, list) }.map(|id| (id, self.lists[&id].shape));

        // A regular list may be executed after a pause has ended.
        let counts = role.kind.is_some()
            && (list.is_some_and(|(_, it)| !it.is_immediate) || !self.sink.is_paused());
        let is_stamped = self
            .events
            .get(&signal)
            .is_some_and(|it| it.traits.has_timestamps);
        // SAFETY: the caller's promise.
        let joins_graph = holds.is_some_and(|it| unsafe { self.joins_graph(call, it) });
        let refusal = list.and_then(|(_, shape)| {
            let is_in_graph = joins_graph || self.is_in_graph(shape);
            shape.refusal.or(is_in_graph.then_some(Untimed::Immutable))
        });
        if refusal == Some(Untimed::Immutable) {
            self.give_away(signal, list);
        }
        // SAFETY: the caller's promise.
        let query =
            list.and_then(|list| unsafe { self.redirect_query(call, list, refusal.is_some()) });
        if !counts && !is_stamped && query.is_none() {
            return None;
        }
        let mut appending = Appending {
            list,
            event: Err(Untimed::UnknownObject),
            signal: [passed, signal],
            anchor: Anchor::default(),
            start,
            counts,
            is_read_back: false,
            is_announced: false,
            query,
        };
        if let Some(reason) = refusal {
            appending.event = Err(reason);
        } else if let Some((id, shape)) = list {
            appending.event = self.lend(call.id(), (id, shape), role, &mut appending);
            appending.is_read_back &= appending.event.is_ok();
            let theirs = (is_stamped && shape.is_immediate).then(|| self.events.get_mut(&signal));
            if let Some(theirs) = theirs.flatten().filter(|it| it.is_observed) {
                theirs.announce(id, &self.lists);
                appending.is_announced = true;
            }
        }
        if let (Ok(event), false) = (&appending.event, appending.is_read_back) {
            // SAFETY: the event is of the list's context, and fits the list.
            unsafe {
                let ours = self.for_call(call, zel::HandleType::EVENT, event.handle().0);
                role.signal.set(call, ours);
            }
        }
        Some(appending)
    }

    fn lend(
        &mut self,
        function: ApiId,
        (id, shape): (u64, Shape),
        role: &Append,
        appending: &mut Appending,
    ) -> Result<Event, Untimed> {
        if self.finished {
            return Err(Untimed::Unfinished);
        }
        if role.kind == Some(Kind::Graph) {
            self.last_opaque = self.order;
            return Err(Untimed::Immutable);
        }
        // An event that the driver would refuse has to reach it, so that the program gets the error.
        let signal = appending.signal[1];
        let fits = |it: &&ProgramEvent| {
            it.traits.context == shape.context
                && (shape.is_in_order() || !it.traits.is_counter_based)
        };
        if !signal.is_null() {
            let theirs = self.events.get(&signal).filter(fits);
            // The signal of a query has to follow the host's answer, whoever reads its stamps.
            appending.is_read_back = theirs.ok_or(Untimed::UnknownObject)?.is_observed
                && !appending.query.as_ref().is_some_and(|it| it.is_guess);
        }
        // Once it has its signal, the program may free the count that we would copy.
        if appending.is_read_back
            && function == ApiId::zeCommandListAppendLaunchMultipleKernelsIndirect
        {
            return Err(Untimed::EventObserved);
        }
        if shape.is_immediate {
            if !signal.is_null() {
                self.catch_up(self.rivals(id, [&signal]));
            }
            let waiting = self.lists[&id].commands.len();
            // On a queue that only copies, an unread command of the same list is a rival too.
            if waiting > 0 && (waiting.is_multiple_of(BATCH) || appending.is_read_back) {
                self.collect_list(id, None);
            }
            self.make_room()?;
            appending.anchor = self.devices[shape.device]
                .clock
                .anchor(appending.start)
                .map_err(cause)?;
        }

        let cache = self
            .caches
            .get_mut(&shape.context)
            .ok_or(Untimed::UnknownObject)?;
        // SAFETY: the device is the list's, and so one of its context.
        unsafe { cache.take(self.devices[shape.device].handle, shape.event_kind()) }.map_err(cause)
    }

    pub(crate) fn make_room(&mut self) -> Result<(), Untimed> {
        if self.in_flight >= MAX_IN_FLIGHT {
            self.collect(None);
        }
        if self.in_flight < MAX_IN_FLIGHT {
            Ok(())
        } else {
            Err(Untimed::TooManyInFlight)
        }
    }

    /// Puts the program's arguments back, and tells what is left to do with no lock held.
    ///
    /// # Safety
    ///
    /// `role` and `appending` must be those of this call, which must have ended.
    pub(crate) unsafe fn take_back(
        &self,
        call: &Call<'_>,
        role: &Append,
        appending: &Appending,
    ) -> Option<Forward> {
        let ([passed, signal], (id, shape)) = (appending.signal, appending.list?);
        // What we have left alone may be an earlier tracer's, which has put the program's back by now.
        if appending.event.is_err() || appending.is_read_back {
            return None;
        }
        // SAFETY: it is the program's own argument.
        unsafe { role.signal.set(call, passed) };
        let is_owed = !signal.is_null() && call.status() == Some(ze::Result::SUCCESS);
        is_owed.then(|| Forward {
            driver: self.devices[shape.device].driver,
            list: (id, shape.handle),
            theirs: signal,
        })
    }

    /// # Safety
    ///
    /// As for `take_back`.
    pub(crate) unsafe fn end_append(
        &mut self,
        call: &Call<'_>,
        role: &Append,
        appending: Appending,
    ) -> Option<Sequel> {
        let Appending {
            list,
            event,
            signal: [_, signal],
            anchor,
            start,
            counts,
            is_read_back,
            is_announced,
            mut query,
        } = appending;
        if is_announced && let Some(theirs) = self.events.get_mut(&signal) {
            theirs.end_announcement(self.order);
        }
        let (append, mut command) = (
            Span {
                start_ns: start,
                end_ns: now(),
            },
            Command::new(event, anchor),
        );
        if let Some(query) = &mut query {
            query.restore(call, &mut command);
        }
        let list = list.filter(|(id, _)| self.lists.contains_key(id));
        // A synchronous list may run the command, and then find the device lost.
        let is_taken = match call.status() {
            Some(ze::Result::ERROR_DEVICE_LOST) => list.is_some_and(|(_, it)| it.is_immediate),
            status => status == Some(ze::Result::SUCCESS),
        };
        if !is_taken || list.is_some_and(|(_, shape)| self.is_in_graph(shape)) {
            if let Some(cache) = list.and_then(|(_, shape)| self.caches.get_mut(&shape.context)) {
                // SAFETY: it was refused. A synchronous list may have run it first, so it is reset.
                unsafe {
                    command.event.iter().for_each(|event| cache.cancel(event));
                    command.release(cache, true);
                }
            }
            return None;
        }

        let shape = list.map(|(_, shape)| shape);
        // SAFETY: the caller's promise, and the driver has found no fault in the arguments.
        command.record = role
            .kind
            .filter(|_| counts)
            .map(|kind| unsafe { self.describe(call, role, kind, shape, append) });
        let is_mutable = shape.is_some_and(|it| it.refusal == Some(Untimed::Immutable));
        let is_stamped = |it: &ProgramEvent| it.traits.has_timestamps && !is_mutable;
        command.stamped = self
            .events
            .get(&signal)
            .is_some_and(is_stamped)
            .then_some(signal);

        // What is particular to few commands: each needs more commands of ours behind it.
        let own_steps = shape
            .filter(|_| is_read_back)
            .and_then(|it| self.read_back(it, signal, &mut command));
        // SAFETY: as above.
        let follower = unsafe {
            match query.zip(shape) {
                Some((query, shape)) => self.follow_query(call, shape, &query, &mut command),
                None => self.begin_batch(call, shape, &mut command),
            }
        };
        let mut sequel = own_steps.zip(command.event.as_ref().ok().map(Event::handle));
        self.enter(list, command);
        if let Some((follower, steps)) = follower {
            sequel = follower.event.as_ref().ok().map(|it| (steps, it.handle()));
            self.enter(list, follower);
        }
        let ((steps, signal), list) = (sequel.filter(|_| !self.finished)?, list?);
        Some(Sequel {
            driver: self.devices[list.1.device].driver,
            list,
            steps,
            signal,
        })
    }

    /// Notes that the command is the last to have been given the program's event.
    fn enter_signaller(&mut self, list: Option<u64>, command: &Command) -> Option<()> {
        let handle = command.stamped?;
        let theirs = self.events.get_mut(&handle)?;
        let Some((id, list)) = list.and_then(|id| Some((id, self.lists.get_mut(&id)?))) else {
            (theirs.settled, theirs.last_direct) = (None, command.order);
            return None;
        };
        theirs.settled = Some((id, list.holds));
        theirs.recorded_in = (!list.shape.is_immediate).then_some(id);
        if list.shape.is_immediate {
            let cache = self.caches.get_mut(&theirs.traits.context)?;
            let place = Signaller {
                list: id,
                queue: list.shape.handle.0.addr(),
                order: command.order,
                is_blind: false,
            };
            theirs.submitted(command, place, &self.lists, cache);
        } else {
            list.signallers
                .entry(handle)
                .or_default()
                .push(list.commands.len());
        }
        Some(())
    }

    /// Adds a command that the driver has taken to its list. On any but a regular one, that submits it.
    fn enter(&mut self, list: Option<(u64, Shape)>, mut command: Command) {
        (command.order, self.order) = (self.order, self.order + 1);
        self.enter_signaller(list.map(|(id, _)| id), &command);
        if let Some(regular) = list
            .filter(|(_, shape)| !shape.is_immediate)
            .and_then(|(id, _)| self.lists.get_mut(&id))
        {
            // It may run by a route that we cannot see, so even its first execution has to reset this.
            if let (Ok(event), Some(cache)) =
                (&command.event, self.caches.get_mut(&regular.shape.context))
            {
                cache.signal(event);
            }
            command.order = regular.commands.len() as u64;
            regular.has_extras |= command.extra.is_some();
            regular.needs_host |= command.desk().is_some();
            regular.desks.extend(command.desk().map(|_| command.order));
            return regular.commands.push_back(command);
        }
        if command.counts_once() {
            self.sink.submitted(1);
        }
        let own = list.and_then(|(id, shape)| {
            Some((
                id,
                self.lists.get_mut(&id)?,
                self.caches.get_mut(&shape.context)?,
            ))
        });
        match (&command.event, own) {
            (Ok(event), Some((id, list, cache))) if !self.finished => {
                cache.signal(event);
                if !list.is_busy() {
                    self.busy.push(id);
                }
                if command.desk().is_some() {
                    list.attend_until = command.order;
                    let left = list.desks.partition_point(|&it| it <= list.reported);
                    list.desks.drain(..left);
                    list.desks.push_back(command.order);
                }
                list.commands.push_back(command);
                self.in_flight += 1;
            }
            // What it reads is never released, because nothing tells when it has run.
            (event, _) => {
                if let Some(record) = &mut command.record {
                    record.span = Err(event.as_ref().err().copied().unwrap_or(Untimed::Unfinished));
                    match command.extra.as_deref() {
                        Some(Extra::Batch(batch)) => batch.report(&self.sink, record, None),
                        _ => self.sink.record(record),
                    }
                }
            }
        }
    }
}
