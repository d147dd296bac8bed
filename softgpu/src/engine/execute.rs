//! The option `execute`: choosing the next [`Batch`] of kernels, and taking its measured times.

use std::sync::Arc;

use super::batch::Batch;
use super::work::Unit;
use super::{Engine, Goal};
use crate::memory::Block;
use crate::persona::ClockMode;

impl Engine {
    /// Whether a kernel is due or running.
    pub(crate) fn has_kernels(&self) -> bool {
        !self.due_kernels.is_empty() || self.running_batch.is_some()
    }

    #[inline]
    pub(crate) fn can_begin_batch(&self) -> bool {
        !self.due_kernels.is_empty() && self.running_batch.is_none()
    }

    pub(crate) fn batches(&self) -> u64 {
        self.batches
    }

    /// Takes the kernels that have been due longest. With a `goal`, only if that cannot be reached without them.
    pub(crate) fn begin_batch(&mut self, goal: Option<Goal<'_>>) -> Option<Batch> {
        let &(_, id) = self
            .due_kernels
            .first()
            .filter(|_| self.running_batch.is_none())?;
        let stream = self.streams.get(&id)?;
        let is_needed = goal.is_none_or(|goal| match goal {
            Goal::Signal(signal) => !signal.is_shared() && stream.leads_to(signal),
            Goal::EmptyQueue(queue) | Goal::RoomInQueue(queue) => queue == id.queue,
            Goal::IdleDevice(device) => device == stream.device(),
        });
        if !is_needed {
            return None;
        }
        let may_run_ahead = self.lose_at.is_none() && self.clock.mode() != ClockMode::Manual;
        let (kernels, ticket) = stream.batch(may_run_ahead);
        self.due_kernels.pop_first();
        self.running_batch = Some((stream.device(), self.clock.now()));
        self.batches += 1;
        Some(Batch::new(id, kernels, ticket))
    }

    /// `spans` is what [`Batch::run`] gave.
    pub(crate) fn end_batch(&mut self, batch: Batch, spans: &[[u64; 2]]) {
        let (id, now) = (batch.stream(), self.clock.now());
        self.count_running_batch(now);
        self.running_batch = None;
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.end_batch(spans, (self.clock.mode() == ClockMode::Real).then_some(now));
            self.count_moving(id, -1);
            self.ready.push(id);
        }
    }

    /// On a real clock a monitor sees the device busy while a kernel runs, and not only afterwards.
    pub(super) fn count_running_batch(&mut self, now: u64) {
        if let (Some((device, since)), ClockMode::Real) = (self.running_batch, self.clock.mode()) {
            self.activity[device as usize].add(Unit::Compute, [since, now]);
        }
    }

    /// For the child of a fork, in which a running batch would never end. Tells whether there was one.
    pub(crate) fn abandon_batch(&mut self) -> bool {
        self.running_batch.take().is_some()
    }

    /// Releases freed memory once no kernel can use it.
    pub(crate) fn release_later(&mut self, block: Arc<Block>) {
        if let Some(freed) = &mut self.freed {
            freed.keep(block);
        }
    }
}
