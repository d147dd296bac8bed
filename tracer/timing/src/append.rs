//! Around an append: lending the command an event, and entering it in the books.

use level_zero::{Call, ze, zel};

use crate::batch::Counting;
use crate::clock::{Anchor, now};
use crate::collect::cause;
use crate::forward::Forward;
use crate::roles::Append;
use crate::state::{Command, Shape, State};
use crate::{Event, EventKind, Kind, Span, Untimed};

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
    /// What a query of timestamps reads in place of the program's events.
    pub(crate) query: Option<Box<crate::own_stamps::Query>>,
}

impl State {
    /// # Safety
    ///
    /// `role` must be that of the call's function, and the call must be about to be made.
    pub(crate) unsafe fn begin_append(
        &mut self,
        call: &Call<'_>,
        role: &Append,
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
        let query = list.and_then(|(id, shape)| self.redirect_query(call, id, shape));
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
            query,
        };
        if let Some((id, shape)) = list {
            appending.event = self.lend(id, shape, role, &mut appending);
        }
        if let Ok(event) = &appending.event {
            // SAFETY: the event is of the list's context, and fits the list.
            unsafe {
                let own = || self.lz.translate(zel::HandleType::EVENT, event.handle().0);
                role.signal.set(
                    call,
                    if call.has_driver_handles() {
                        own()
                    } else {
                        event.handle().0
                    },
                );
            }
        }
        Some(appending)
    }

    fn lend(
        &mut self,
        id: u64,
        shape: Shape,
        role: &Append,
        appending: &mut Appending,
    ) -> Result<Event, Untimed> {
        if self.finished {
            return Err(Untimed::Unfinished);
        }
        if let Some(reason) = shape.refusal {
            return Err(reason);
        }
        if role.kind == Some(Kind::Graph) || (shape.is_immediate && self.captures > 0) {
            return Err(Untimed::Immutable);
        }
        // An event that the driver would refuse has to reach it, so that the program gets the error.
        let signal = appending.signal[1];
        let fits = |it: &crate::state::ProgramEvent| {
            it.traits.context == shape.context && (shape.in_order || !it.traits.is_counter_based)
        };
        if !signal.is_null() && !self.events.get(&signal).is_some_and(fits) {
            return Err(Untimed::UnknownObject);
        }
        if self.is_observed(signal) {
            return Err(Untimed::EventObserved);
        }
        if shape.is_immediate {
            let waiting = self.lists[&id].commands.len();
            if waiting > 0 && waiting.is_multiple_of(BATCH) {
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
        // Without this, Intel's driver would have our queries wait for the command.
        let kind = EventKind {
            in_order: shape.is_immediate && shape.in_order,
            ..EventKind::TIMESTAMP
        };
        // SAFETY: the device is the list's, and so one of its context.
        unsafe { cache.take(self.devices[shape.device].handle, kind) }.map_err(cause)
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
        // SAFETY: it is the program's own argument.
        unsafe { role.signal.set(call, passed) };
        let ours = appending.event.as_ref().ok()?.handle();
        let is_owed = !signal.is_null() && call.status() == Some(ze::Result::SUCCESS);
        is_owed.then(|| Forward {
            driver: self.devices[shape.device].driver,
            list: (id, shape.handle),
            ours,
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
    ) -> Option<Counting> {
        let Appending {
            list,
            event,
            signal: [_, signal],
            anchor,
            start,
            counts,
            query,
        } = appending;
        let (append, mut command) = (Span { start, end: now() }, Command::new(event, anchor));
        if let Some(query) = query {
            query.restore(call, &mut command);
        }
        let list = list.filter(|(id, _)| self.lists.contains_key(id));
        // A synchronous list may run the command, and then find the device lost.
        let is_taken = match call.status() {
            Some(ze::Result::ERROR_DEVICE_LOST) => list.is_some_and(|(_, it)| it.is_immediate),
            status => status == Some(ze::Result::SUCCESS),
        };
        if !is_taken || list.is_some_and(|(_, shape)| self.is_captured(shape)) {
            if let Some(cache) = list.and_then(|(_, shape)| self.caches.get_mut(&shape.context)) {
                // SAFETY: it was refused. A synchronous list may have run it first, so it is reset.
                command
                    .event
                    .iter()
                    .for_each(|event| unsafe { cache.cancel(event) });
                command.release(cache);
            }
            return None;
        }

        let shape = list.map(|(_, shape)| shape);
        // SAFETY: the caller's promise, and the driver has found no fault in the arguments.
        command.record = role
            .kind
            .filter(|_| counts)
            .map(|kind| unsafe { self.describe(call, role, kind, shape, append) });
        if let Some(theirs) = self
            .events
            .get_mut(&signal)
            .filter(|it| it.traits.has_timestamps)
        {
            command.stamped = Some(signal);
            theirs.recorded_in = list.filter(|(_, it)| !it.is_immediate).map(|(id, _)| id);
            if let (None, Some(cache)) = (
                theirs.recorded_in,
                self.caches.get_mut(&theirs.traits.context),
            ) {
                theirs.submitted(&command, cache);
            }
        }
        // SAFETY: as above.
        let counting = unsafe { self.begin_batch(call, list, &mut command) };
        self.enter(list, command);
        counting
    }

    /// Adds a command that the driver has taken to its list. On any but a regular one, that submits it.
    pub(crate) fn enter(&mut self, list: Option<(u64, Shape)>, mut command: Command) {
        if let Some(regular) = list
            .filter(|(_, shape)| !shape.is_immediate)
            .and_then(|(id, _)| self.lists.get_mut(&id))
        {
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
                list.commands.push_back(command);
                self.in_flight += 1;
            }
            // What it reads is never released, because nothing tells when it has run.
            (event, _) => {
                if let Some(record) = &mut command.record {
                    record.span = Err(event.as_ref().err().copied().unwrap_or(Untimed::Unfinished));
                    match &command.batch {
                        Some(batch) => batch.report(&self.sink, record, None),
                        None => self.sink.record(record),
                    }
                }
            }
        }
    }

    /// Whether what is appended to the list goes into a graph, and does not run now.
    fn is_captured(&self, shape: Shape) -> bool {
        let driver = self.devices[shape.device].driver;
        let status = || {
            // SAFETY: the program has just used the list.
            unsafe { driver.ze_command_list_is_graph_capture_enabled_ext(shape.handle) }
                .map_err(|it| it.status())
        };
        self.captures > 0 && shape.is_immediate && status() == Err(ze::Result::QUERY_TRUE)
    }
}
