//! When a list of the program's queries timestamps, it must get its commands', and not our barriers'.
//!
//! The query is given our event for the command that signals each of the program's. Where that command
//! is not certain until the query runs, the device then asks the host, and copies its answer over the guess.

use std::ptr::with_exposed_provenance_mut;
use std::time::Duration;

use level_zero::{Call, CallError, ze};

use crate::cache::Memory;
use crate::describe::memory_kind;
use crate::roles::Holds;
use crate::sequel::Step;
use crate::state::{Command, Extra, List, Shape, Stamps, State};
use crate::{Event, EventCache, EventKind};

/// A query of the program's, from its prologue to its epilogue.
pub(crate) struct Query {
    /// The program's events.
    events: Vec<ze::EventHandle>,
    /// What the driver gets.
    handles: Vec<ze::EventHandle>,
    /// The events of ours among those.
    reads: Vec<Event>,
    /// The program's events for which no signaller is known yet.
    early: Vec<ze::EventHandle>,
    pub(crate) is_guess: bool,
    original: usize,
}

/// Where a query waits for the host. In a regular list it is open unless the host has closed it for
/// one execution, so the list still runs when the timing has gone.
pub(crate) struct Desk {
    pub(crate) asked: Event,
    pub(crate) answered: Event,
    events: Vec<ze::EventHandle>,
    /// For each event the answer, which starts as the guess. Then for each its own stamps.
    memory: Memory,
}

impl Desk {
    /// # Safety
    ///
    /// The device must have finished with it.
    pub(crate) unsafe fn free(self, cache: &mut EventCache) {
        // SAFETY: the caller's promise.
        unsafe {
            cache.recycle(self.memory);
            cache.cancel(&self.asked);
        }
        cache.release(self.asked);
        cache.release(self.answered);
    }
}

impl Query {
    /// Puts the program's array back, and gives the command the events that have to last until it has run.
    pub(crate) fn restore(&mut self, call: &Call<'_>, command: &mut Command) {
        let p = call.params::<ze::CommandListAppendQueryKernelTimestamps>();
        if let Some(p) = p.filter(|_| !self.reads.is_empty()) {
            // SAFETY: it is the program's own argument.
            unsafe { p.ph_events.set(with_exposed_provenance_mut(self.original)) };
        }
        command.reads = std::mem::take(&mut self.reads);
    }
}

impl State {
    /// If the list may wait here for anything but its own commands, another list may signal any event meanwhile.
    ///
    /// # Safety
    ///
    /// `role` must be that of the call's function, and the call must be about to be made.
    pub(crate) unsafe fn note_hold(&mut self, call: &Call<'_>, role: &Holds) -> Option<()> {
        // SAFETY: the caller's promise.
        let (list, waits) = unsafe { (role.list.get(call), role.waits(call)) };
        if waits.is_some_and(<[_]>::is_empty) {
            return None;
        }
        let list = ze::CommandListHandle(self.known(call, list));
        let id = *self.list_ids.get(&list)?;
        let is_own = |event: &ze::EventHandle| {
            let event = self.events.get(&ze::EventHandle(self.known(call, event.0)));
            event.and_then(|it| it.settled).is_some_and(|it| it.0 == id)
        };
        if !waits.is_some_and(|waits| waits.iter().all(is_own)) {
            self.lists.get_mut(&id)?.holds += 1;
        }
        Some(())
    }

    /// If the call is a query, has it read our event for the likeliest signaller of each of the program's.
    ///
    /// # Safety
    ///
    /// The call must be about to be made.
    pub(crate) unsafe fn redirect_query(
        &mut self,
        call: &Call<'_>,
        (id, shape): (u64, Shape),
        is_closed_to_us: bool,
    ) -> Option<Box<Query>> {
        let p = call.params::<ze::CommandListAppendQueryKernelTimestamps>()?;
        let array = Some(p.ph_events.get()).filter(|it| !it.is_null())?;
        let cache = self.caches.get_mut(&shape.context);
        let cache = cache.filter(|_| !call.has_driver_handles())?;
        // SAFETY: the caller's promise, so the array has that many.
        let events = unsafe { std::slice::from_raw_parts(array, p.num_events.get() as usize) };
        let mut query = Box::new(Query {
            events: events.to_vec(),
            handles: events.to_vec(),
            reads: Vec::new(),
            early: Vec::new(),
            is_guess: false,
            original: array.expose_provenance(),
        });
        let root = self.devices[shape.device].root;
        let is_near = |device| {
            self.devices
                .iter()
                .any(|it| (it.handle, it.root) == (device, root))
        };
        for handle in &mut query.handles {
            let theirs = self.events.get_mut(handle).filter(|it| {
                it.traits.context == shape.context
                    && it.traits.has_timestamps
                    && !it.traits.is_exported
            });
            let Some(theirs) = theirs else { continue };
            // Such a list may be copied, and outlive any event of ours.
            if is_closed_to_us {
                theirs.is_observed = true;
                continue;
            }
            let is_settled = theirs.settled == Some((id, self.lists[&id].holds));
            let is_certain = match shape.is_immediate {
                // A counter-based event stands for the command that was last submitted with it.
                true if theirs.traits.is_counter_based => {
                    !theirs.is_spent && (theirs.source.is_none() || !theirs.is_given_away)
                }
                true => is_settled && !theirs.is_reset_by_list && !theirs.is_given_away,
                false => is_settled,
            };
            query.is_guess |= !is_certain;
            let recorded = |id| {
                let list = self.lists.get(&id).filter(|it: &&List| !it.is_retired)?;
                Some(list.commands[*list.signallers.get(handle)?.last()?].stand_in())
            };
            let submitted = (!theirs.is_spent).then_some(theirs.source.as_ref());
            let elsewhere = || recorded(theirs.recorded_in?);
            let signaller = match shape.is_immediate {
                true => submitted.or_else(elsewhere),
                false => recorded(id).or_else(elsewhere).or(submitted),
            };
            match signaller {
                // Our pools are for one device, and another root device has no memory for them.
                Some(Some(ours)) if !is_near(cache.device(ours)) => query.is_guess = true,
                Some(Some(ours)) => {
                    *handle = ours.handle();
                    query.reads.push(cache.share(ours));
                }
                Some(None) => {}
                None => query.early.push(*handle),
            }
        }
        if !query.reads.is_empty() {
            // SAFETY: the array lives until the epilogue, and our events have timestamps too.
            unsafe { p.ph_events.set(query.handles.as_mut_ptr()) };
        }
        Some(query)
    }

    /// Gives the command and the steps by which a query that has guessed gets the true stamps.
    ///
    /// # Safety
    ///
    /// The call must be that query, restored, and must have succeeded.
    pub(crate) unsafe fn follow_query(
        &mut self,
        call: &Call<'_>,
        shape: Shape,
        query: &Query,
        command: &mut Command,
    ) -> Option<(Command, Vec<Step>)> {
        let is_needed = query.is_guess && command.event.is_ok();
        // SAFETY: the caller's promise.
        let opened = is_needed.then(|| unsafe { self.open_desk(call, shape, query) });
        let Some((desk, done, steps)) = opened.flatten() else {
            // The guess has to stand. Where there was none, the commands to come can still make it true.
            for handle in &query.early {
                self.events.get_mut(handle)?.is_observed = true;
            }
            return None;
        };
        let mut follower = Command::new(Ok(done), command.anchor);
        follower.reads = std::mem::take(&mut command.reads);
        // The barrier that passes its signal on is a rival of readbacks until the desk has ended.
        let is_observed = |it: &mut _| self.events.get(it).is_some_and(|it| it.is_observed);
        follower.stamped = command.stamped.take_if(is_observed);
        follower.extra = Some(Box::new(Extra::Desk(desk)));
        Some((follower, steps))
    }

    /// # Safety
    ///
    /// As for `follow_query`.
    unsafe fn open_desk(
        &mut self,
        call: &Call<'_>,
        shape: Shape,
        query: &Query,
    ) -> Option<(Desk, Event, Vec<Step>)> {
        const SIZE: usize = size_of::<Stamps>();
        let p = call.params::<ze::CommandListAppendQueryKernelTimestamps>()?;
        let (count, offsets) = (query.handles.len(), p.p_offsets.get());
        let owner = (self.devices[shape.device].driver, shape.context);
        // SAFETY: the context is the list's.
        if !offsets.is_null() && unsafe { memory_kind(owner, offsets.cast()) } == 'D' {
            return None;
        }
        if shape.is_immediate {
            self.call_attendant().ok()?;
        }
        let cache = self.caches.get_mut(&shape.context)?;
        let device = self.devices[shape.device].handle;
        // SAFETY: the device is the list's.
        let ([asked, answered, done], memory) =
            unsafe { equip(cache, device, shape, count) }.ok()?;
        let events = query.events.clone();

        let mut steps = vec![
            Step::Barrier,
            Step::Query {
                events: [&query.handles[..], &events].concat(),
                to: memory.pointer(),
                signal: cache.signal(&asked),
            },
            Step::Wait(answered.handle()),
        ];
        for index in 0..count {
            let offset = match offsets.is_null() {
                true => index * SIZE,
                // SAFETY: the caller's promise, so the array has that many, and the host can read it.
                false => unsafe { offsets.add(index).read_unaligned() },
            };
            let place = p.dstptr.get().wrapping_byte_add(offset);
            match steps.last_mut() {
                Some(Step::Copy { to, size, .. }) if to.wrapping_byte_add(*size) == place => {
                    *size += SIZE;
                }
                _ => steps.push(Step::Copy {
                    to: place,
                    from: memory.pointer().wrapping_byte_add(index * SIZE),
                    size: SIZE,
                }),
            }
        }
        steps.push(Step::Barrier);
        let desk = Desk {
            asked,
            answered,
            events,
            memory,
        };
        Some((desk, done, steps))
    }

    /// The first desk of the list that is closed, if the device has come to it, with its order and its index.
    fn asking(&mut self, id: u64) -> Option<(&Desk, u64, usize)> {
        let list = self.lists.get(&id).filter(|it| it.is_busy())?;
        let cache = self.caches.get_mut(&list.shape.context)?;
        let front = list.executions.front();
        let (base, next) = front.map_or((0, 0), |it| (it.submit.order, it.next));
        let first = list.commands.get(next)?.order;
        let to_come = list.desks.partition_point(|&it| it < first);
        let mut desks = list.desks.range(to_come..).filter_map(|&order| {
            let index = list.commands.partition_point(|it| it.order < order);
            let desk = list.commands.get(index)?.desk()?;
            (!cache.is_signalled(&desk.answered)).then_some((desk, base + order, index))
        });
        let found = desks.next()?;
        let is_asked = cache.wait(&found.0.asked, Duration::ZERO);
        is_asked.unwrap_or(true).then_some(found)
    }

    /// Answers the query that the list is waiting at, if any.
    pub(crate) fn serve(&mut self, id: u64) -> Option<()> {
        // A signaller may have ended since the last look, and so may what is in front of the query.
        for event in self.asking(id)?.0.events.clone() {
            self.collect_signallers(event);
        }
        self.collect_list(id, None);
        let (desk, order, at) = self.asking(id)?;
        let (events, places) = (desk.events.clone(), desk.memory.pointer().cast::<Stamps>());
        for (index, handle) in events.iter().enumerate() {
            // A later command that signals the event itself hides the marks of those before it.
            if self
                .events
                .get(handle)
                .is_some_and(|it| it.last_direct < order)
            {
                // SAFETY: the memory has two places for each event, and the device is waiting.
                unsafe {
                    let own = places.add(events.len() + index).read_volatile();
                    let stamps = self.true_stamps(*handle, own).map_or(own, |it| it.0);
                    places.add(index).write_volatile(stamps);
                }
            }
        }
        let list = self.lists.get(&id)?;
        let cache = self.caches.get_mut(&list.shape.context)?;
        cache.host_signal(&list.commands[at].desk()?.answered).ok()
    }
}

/// All that a desk needs, or nothing.
///
/// # Safety
///
/// The device must be the list's.
unsafe fn equip(
    cache: &mut EventCache,
    device: ze::DeviceHandle,
    shape: Shape,
    count: usize,
) -> Result<([Event; 3], Memory), CallError> {
    let kinds = [shape.event_kind(), EventKind::HOST, shape.event_kind()];
    let mut events = Vec::new();
    let mut fill = || {
        for kind in kinds {
            // SAFETY: the caller's promise.
            events.push(unsafe { cache.take(device, kind) }?);
        }
        if !shape.is_immediate {
            cache.host_signal(&events[1])?;
        }
        cache.allocate::<Stamps>(2 * count)
    };
    match fill() {
        Ok(memory) => Ok((events.try_into().expect("there are three kinds"), memory)),
        Err(error) => {
            events.into_iter().for_each(|it| cache.release(it));
            Err(error)
        }
    }
}
