//! When the program reads its event's timestamps, it must get its command's, and not our barrier's.

use std::sync::Arc;
use std::time::Duration;

use level_zero::{Call, ze};

use crate::clock::{Clock, now};
use crate::state::{Command, List, ProgramEvent, Shape, State};
use crate::{Event, EventCache, Span};

type Stamps = ze::KernelTimestampResult;

impl ProgramEvent {
    /// Takes the stamps of a command that has signalled it, unless a later one has.
    pub(crate) fn offer(&mut self, device: usize, clock: &Clock, stamps: Stamps, submit: u64) {
        // Stamps wrap, so they decide only between commands that were in flight together.
        let is_older = |(own, last, flight): (usize, Stamps, Span)| {
            own == device
                && submit < flight.end
                && clock.distance(last.global.kernel_end, stamps.global.kernel_end) < 0
        };
        if !self.stamps.is_some_and(is_older) {
            let (start, end) = (submit, now());
            self.stamps = Some((device, stamps, Span { start, end }));
        }
    }

    /// A command that was given this event goes to the device. If it has none of ours, the stamps are its own.
    pub(crate) fn submitted(&mut self, command: &Command, cache: &mut EventCache) {
        let ours = command.event.as_ref().ok().map(|it| cache.share(it));
        self.stamps = self.stamps.filter(|_| ours.is_some());
        self.is_spent = false;
        if let Some(old) = std::mem::replace(&mut self.source, ours) {
            cache.release(old);
        }
    }
}

/// A query on the device, which has been given our events to read.
pub(crate) struct Query {
    handles: Vec<ze::EventHandle>,
    events: Vec<Event>,
    reading: Option<Arc<()>>,
    original: usize,
}

impl Query {
    /// Puts the program's array back, and gives the command the events that have to last until the query has run.
    #[allow(clippy::boxed_local, reason = "it is boxed to fit a hook's state")]
    pub(crate) fn restore(self: Box<Self>, call: &Call<'_>, command: &mut Command) {
        if let Some(p) = call.params::<ze::CommandListAppendQueryKernelTimestamps>() {
            // SAFETY: it is the program's own argument.
            unsafe {
                p.ph_events
                    .set(std::ptr::with_exposed_provenance_mut(self.original))
            };
        }
        (command.reads, command.reading) = (self.events, self.reading);
    }
}

impl State {
    /// Whether something may read this event's stamps where we cannot put its command's in their place.
    pub(crate) fn is_observed(&mut self, handle: ze::EventHandle) -> bool {
        match self.events.get(&handle) {
            Some(it) if !it.readers.is_empty() => self.collect(None),
            other => return other.is_some_and(|it| it.traits.is_exported),
        }
        self.events.get_mut(&handle).is_some_and(|it| {
            it.readers.retain(|reader| reader.strong_count() > 0);
            it.traits.is_exported || !it.readers.is_empty()
        })
    }

    /// The host resets the event, so a query from now on is not about a command that has ended.
    pub(crate) fn note_reset(&mut self, handle: ze::EventHandle) -> Option<()> {
        let theirs = self.events.get_mut(&handle).filter(|_| !self.finished)?;
        let cache = self.caches.get_mut(&theirs.traits.context)?;
        theirs.is_spent = match &theirs.source {
            Some(source) => cache.wait(source, Duration::ZERO).ok()?,
            None => true,
        };
        Some(())
    }

    /// Has a query on the device read our event for the command that signals each of the program's.
    ///
    /// Where no such command is known yet, it reads the program's, which later ones must signal themselves.
    pub(crate) fn redirect_query(
        &mut self,
        call: &Call<'_>,
        id: u64,
        shape: Shape,
    ) -> Option<Box<Query>> {
        let p = call
            .params::<ze::CommandListAppendQueryKernelTimestamps>()
            .filter(|p| !p.ph_events.get().is_null())?;
        let cache = self
            .caches
            .get_mut(&shape.context)
            .filter(|_| !call.has_driver_handles())?;
        // SAFETY: the array has that many.
        let handles =
            unsafe { std::slice::from_raw_parts(p.ph_events.get(), p.num_events.get() as usize) }
                .to_vec();
        let mut query = Box::new(Query {
            handles,
            events: Vec::new(),
            reading: None,
            original: p.ph_events.get().expose_provenance(),
        });
        for handle in &mut query.handles {
            let Some(theirs) = self
                .events
                .get_mut(handle)
                .filter(|it| it.traits.context == shape.context)
            else {
                continue;
            };
            let recorded = |id| {
                let list = self
                    .lists
                    .get(&id)
                    .filter(|it: &&List| !it.is_retired && !it.shape.is_immediate)?;
                let command = list
                    .commands
                    .iter()
                    .rfind(|it| it.stamped == Some(*handle))?;
                Some(command.event.as_ref().ok())
            };
            let (submitted, elsewhere) =
                ((!theirs.is_spent).then_some(theirs.source.as_ref()), || {
                    recorded(theirs.recorded_in?)
                });
            let signaller = match shape.is_immediate {
                true => submitted.or_else(elsewhere),
                false => recorded(id).or_else(elsewhere).or(submitted),
            };
            match signaller {
                Some(Some(ours)) => {
                    *handle = ours.handle();
                    query.events.push(cache.share(ours));
                }
                Some(None) => {}
                None => {
                    theirs.readers.retain(|reader| reader.strong_count() > 0);
                    theirs
                        .readers
                        .push(Arc::downgrade(query.reading.get_or_insert_default()));
                }
            }
        }
        // SAFETY: the array lives until the epilogue, and our events have timestamps too.
        unsafe { p.ph_events.set(query.handles.as_mut_ptr()) };
        Some(query)
    }

    /// The stamps of the last command that has signalled the program's event, and its device's clock.
    fn true_stamps(&mut self, handle: ze::EventHandle) -> Option<(Stamps, &Clock)> {
        self.events.get(&handle)?.source.as_ref()?;
        self.collect(None);
        let theirs = self.events.get_mut(&handle)?;
        // Where a saver is still to run, or a list is spoilt, a command that has ended is not collected.
        let unread = self
            .lists
            .values()
            .filter(|list| {
                list.spoilt.is_some() && !list.is_retired
                    || list.executions.len() > 1
                    || list.executions.iter().any(|it| !it.is_confirmed)
            })
            .filter(|list| list.shape.context == theirs.traits.context)
            .collect::<Vec<_>>();
        for list in unread {
            let (device, cache) = (list.shape.device, self.caches.get_mut(&list.shape.context)?);
            for event in list
                .commands
                .iter()
                .filter(|it| it.stamped == Some(handle))
                .flat_map(|it| &it.event)
            {
                if let Ok(Some(stamps)) = cache.timestamps(event) {
                    theirs.offer(device, &self.devices[device].clock, stamps, 0);
                }
            }
        }
        let (source, cache) = (
            theirs.source.as_ref()?,
            self.caches.get_mut(&theirs.traits.context)?,
        );
        let Ok(Some(latest)) = cache.timestamps(source) else {
            return theirs
                .stamps
                .map(|(device, stamps, _)| (stamps, &self.devices[device].clock));
        };
        // The command that was submitted last has ended last, unless stamps that cannot have wrapped deny it.
        let handle = cache.device(source);
        let device = self.devices.iter().position(|it| it.handle == handle)?;
        let clock = &self.devices[device].clock;
        let overtaken = theirs.stamps.filter(|(own, stamps, flight)| {
            *own == device
                && !theirs.traits.is_counter_based
                && clock.is_recent(flight.start)
                && clock.distance(latest.global.kernel_end, stamps.global.kernel_end) > 0
        });
        Some((overtaken.map_or(latest, |it| it.1), clock))
    }

    /// # Safety
    ///
    /// The call must have succeeded, and `room` be what [`room`] gave before it.
    pub(crate) unsafe fn correct_stamps(&mut self, call: &Call<'_>, room: u32) -> Option<()> {
        // SAFETY: the caller's promise, so each array that is not null holds as many as its count.
        unsafe {
            let all = |array: *mut Stamps, count: u32, stamps| {
                (0..count as usize)
                    .filter(|_| !array.is_null())
                    .for_each(|at| array.add(at).write(stamps))
            };
            if let Some(p) = call.params::<ze::EventQueryKernelTimestamp>() {
                all(p.dstptr.get(), 1, self.true_stamps(p.h_event.get())?.0);
            } else if let Some(p) = call.params::<ze::EventQueryTimestampsExp>() {
                all(
                    p.p_timestamps.get(),
                    (*p.p_count.get()).min(room),
                    self.true_stamps(p.h_event.get())?.0,
                );
            } else if let Some(p) = call.params::<ze::EventQueryKernelTimestampsExt>() {
                let (results, count) = (p.p_results.get().as_ref()?, (*p.p_count.get()).min(room));
                let (stamps, clock) = self.true_stamps(p.h_event.get())?;
                let (barriers, mapped) = (
                    results.p_kernel_timestamps_buffer,
                    results.p_synchronized_timestamps_buffer,
                );
                for at in (0..count as usize).filter(|_| !barriers.is_null() && !mapped.is_null()) {
                    let (barrier, mapped) = (barriers.add(at).read(), &mut *mapped.add(at));
                    shift(&mut mapped.global, barrier.global, stamps.global, clock);
                    shift(&mut mapped.context, barrier.context, stamps.context, clock);
                }
                all(barriers, count, stamps);
            }
        }
        Some(())
    }
}

/// Moves times on the host's clock by as much as the command's stamps differ from the barrier's.
fn shift(
    mapped: &mut ze::SynchronizedTimestampDataExt,
    from: ze::KernelTimestampData,
    to: ze::KernelTimestampData,
    clock: &Clock,
) {
    let moved = |time: u64, from, to| {
        if time == 0 {
            0
        } else {
            (i128::from(time) + clock.nanos(clock.distance(from, to))).max(0) as u64
        }
    };
    mapped.kernel_start = moved(mapped.kernel_start, from.kernel_start, to.kernel_start);
    mapped.kernel_end = moved(mapped.kernel_end, from.kernel_end, to.kernel_end);
}

/// How many results the caller of a query on the host has room for. The driver may write back more.
pub(crate) fn room(call: &Call<'_>) -> u32 {
    let older = call
        .params::<ze::EventQueryTimestampsExp>()
        .map(|p| p.p_count.get());
    let count = older.or_else(|| {
        call.params::<ze::EventQueryKernelTimestampsExt>()
            .map(|p| p.p_count.get())
    });
    // SAFETY: the count is null, or the caller's.
    count
        .and_then(|count| unsafe { count.as_ref() })
        .copied()
        .unwrap_or(0)
}
