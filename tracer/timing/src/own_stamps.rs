//! When the program reads its event's timestamps, it must get its command's, and not our barrier's.

use level_zero::{Call, ze};

use crate::Event;
use crate::clock::Clock;
use crate::state::{ProgramEvent, Shape, State};

type Stamps = ze::KernelTimestampResult;

impl ProgramEvent {
    /// Takes the stamps of a command that has signalled it, unless a later one has.
    pub(crate) fn offer(&mut self, device: usize, clock: &Clock, stamps: Stamps) {
        let is_older = |(own, last): (usize, Stamps)| {
            own == device && clock.distance(last.global.kernel_end, stamps.global.kernel_end) < 0
        };
        if !self.stamps.is_some_and(is_older) {
            self.stamps = Some((device, stamps));
        }
    }
}

/// A query on the device, which has been given our events to read.
pub(crate) struct Query {
    handles: Vec<ze::EventHandle>,
    events: Vec<Event>,
    original: usize,
}

impl Query {
    /// Puts the program's array back, and gives the events that have to last until the query has run.
    #[allow(clippy::boxed_local, reason = "it is boxed to fit a hook's state")]
    pub(crate) fn restore(self: Box<Self>, call: &Call<'_>) -> Vec<Event> {
        if let Some(p) = call.params::<ze::CommandListAppendQueryKernelTimestamps>() {
            // SAFETY: it is the program's own argument.
            unsafe {
                p.ph_events
                    .set(std::ptr::with_exposed_provenance_mut(self.original))
            };
        }
        self.events
    }
}

impl State {
    /// Has a query on the device read our event for the last command that was given each of the program's.
    pub(crate) fn redirect_query(&mut self, call: &Call<'_>, shape: Shape) -> Option<Box<Query>> {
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
            original: p.ph_events.get().expose_provenance(),
        });
        for handle in &mut query.handles {
            let theirs = self
                .events
                .get(handle)
                .filter(|it| it.traits.context == shape.context);
            if let Some(source) = theirs.and_then(|it| it.source.as_ref()) {
                *handle = source.handle();
                query.events.push(cache.share(source));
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
            .filter(|list| list.spoilt.is_some() || list.executions.len() > 1);
        for list in unread {
            let (device, cache) = (list.shape.device, self.caches.get_mut(&list.shape.context)?);
            for event in list
                .commands
                .iter()
                .filter(|it| it.stamped == Some(handle))
                .flat_map(|it| &it.event)
            {
                if let Ok(Some(stamps)) = cache.timestamps(event) {
                    theirs.offer(device, &self.devices[device].clock, stamps);
                }
            }
        }
        theirs
            .stamps
            .map(|(device, stamps)| (stamps, &self.devices[device].clock))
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
