//! Passing started commands to the [`Meter`], and telling it up to which time its reports are complete.

use std::sync::Arc;

use super::Engine;
use super::meter::Meter;
use super::stream::StreamId;

impl Engine {
    pub(crate) fn meter(&mut self) -> &mut Meter {
        &mut self.meter
    }

    /// A kernel that really runs is counted once it has ended, so reports wait for it.
    fn metrics_known_until(&self, time: u64) -> u64 {
        let due = self.due_kernels.first().map(|it| it.0);
        let running = self.running_batch.map(|it| it.1);
        due.into_iter().chain(running).fold(time, u64::min)
    }

    #[cold]
    pub(super) fn count_metrics(&mut self, id: StreamId, span: [u64; 2]) {
        let known_until = self.metrics_known_until(span[0]);
        if let Some(stream) = self.streams.get(&id)
            && let Some(work) = stream.first()
        {
            let place = (stream.device(), id.queue);
            (self.meter).count(place, &work.action, span, known_until, &self.clock);
        }
    }

    /// Takes a streamer's reports. The engine must have caught up.
    pub(crate) fn read_streamer(
        &mut self,
        handle: usize,
        out: &mut [u8],
        most: usize,
    ) -> Option<(usize, bool)> {
        let known_until = self.metrics_known_until(self.caught_up_to());
        (self.meter).read(handle, (out, most), known_until, &self.clock)
    }

    /// A real clock moves on, so a command may have ended since the engine caught up.
    fn caught_up_to(&self) -> u64 {
        let next_end = self.ends.peek().map_or(u64::MAX, |it| it.0.0);
        self.clock.now().min(next_end)
    }

    /// Signals the events of streamers that are half full, and tells whether there were any.
    #[cold]
    pub(super) fn notify(&mut self) -> bool {
        let known_until = self.metrics_known_until(self.caught_up_to());
        let due = self.meter.notify(known_until, &self.clock);
        due.iter()
            .for_each(|it| self.unblock(Arc::as_ptr(it).addr()));
        !due.is_empty()
    }
}
