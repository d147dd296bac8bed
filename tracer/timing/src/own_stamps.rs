//! When the host reads the timestamps of the program's event, it must get its command's, and not our barrier's.

use level_zero::{Call, query, ze};

use crate::clock::Clock;
use crate::state::{Stamps, State};

impl State {
    /// What to put in the place of `own`, and its device's clock.
    fn corrected(&mut self, event: ze::EventHandle, own: Stamps) -> Option<(Stamps, &Clock)> {
        self.events.get(&event)?.source.as_ref()?;
        self.collect_signallers(event);
        let (stamps, device) = self.true_stamps(event, own)?;
        Some((stamps, &self.devices[device].clock))
    }

    /// # Safety
    ///
    /// `array` must be null, or hold `count` results of a query of this event.
    unsafe fn correct_all(
        &mut self,
        event: ze::EventHandle,
        array: *mut Stamps,
        count: u32,
    ) -> Option<()> {
        let array = Some(array).filter(|it| !it.is_null())?;
        // SAFETY: the caller's promise.
        let results = unsafe { std::slice::from_raw_parts_mut(array, count as usize) };
        let (stamps, _) = self.corrected(event, *results.first()?)?;
        results.fill(stamps);
        Some(())
    }

    /// # Safety
    ///
    /// The call must have succeeded, and `room` be what [`room`] gave before it.
    pub(crate) unsafe fn correct_stamps(&mut self, call: &Call<'_>, room: u32) -> Option<()> {
        // SAFETY: the caller's promise, so the event is alive, and each array that is not null holds its count.
        unsafe {
            if let Some(p) = call.params::<ze::EventQueryKernelTimestamp>() {
                return self.correct_all(p.h_event.get(), p.dstptr.get(), 1);
            } else if let Some(p) = call.params::<ze::EventQueryTimestampsExp>() {
                let count = (*p.p_count.get()).min(room);
                return self.correct_all(p.h_event.get(), p.p_timestamps.get(), count);
            }
            let p = call.params::<ze::EventQueryKernelTimestampsExt>()?;
            let (event, count) = (p.h_event.get(), (*p.p_count.get()).min(room));
            let results = p.p_results.get().as_ref()?;
            let ticks = results.p_kernel_timestamps_buffer;
            let mapped = results.p_synchronized_timestamps_buffer;
            let driver = self
                .caches
                .get(&self.events.get(&event)?.traits.context)?
                .driver();
            for at in (0..count as usize).filter(|_| !mapped.is_null()) {
                let own = match ticks.is_null() {
                    true => query(|out| driver.ze_event_query_kernel_timestamp(event, out)).ok()?,
                    false => ticks.add(at).read(),
                };
                let ((stamps, clock), mapped) = (self.corrected(event, own)?, &mut *mapped.add(at));
                shift(&mut mapped.global, own.global, stamps.global, clock);
                shift(&mut mapped.context, own.context, stamps.context, clock);
            }
            self.correct_all(event, ticks, count)
        }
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
