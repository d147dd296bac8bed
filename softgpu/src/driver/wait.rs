//! Submitting work, and waiting for it.

use std::time::{Duration, Instant};

use super::threads::{CALL_GRACE, TICK, sleep};
use super::{Driver, Guard};
use crate::engine::{Engine, Goal, RING, Work};
use crate::objects::Queue;
use crate::persona::ClockMode;
use crate::refusal::{NOT_READY, Result, ensure};
use crate::state::State;

/// How far an unsuccessful status query advances a virtual clock, so that a polling loop ends.
const POLL_STEP: u64 = 1000;

/// Whether the program's own code, on the host or in a kernel, is due or running.
fn is_calling(engine: &Engine) -> bool {
    engine.has_due_call() || engine.has_running_call() || engine.has_kernels()
}

impl Driver {
    /// `address` is that of the handle of the queue, or of its immediate command list.
    pub(crate) fn submit(
        &self,
        mut state: Guard<'_>,
        address: usize,
        queue: &Queue,
        work: impl IntoIterator<Item = Work, IntoIter: ExactSizeIterator>,
    ) -> Result {
        self.status()?;
        if state.engine.meter().is_on() {
            let tile = state.devices.get(queue.device)?.parent.map(|it| it.1);
            state.engine.meter().set_tile(address, tile);
        }
        state
            .engine
            .push(address, queue.root_index, work.into_iter());
        self.run(&mut state);
        let mode = state.engine.clock().mode();
        if mode == ClockMode::Virtual {
            // Only waiting threads advance a virtual clock, and they may be asleep because there was no work.
            self.wake_waiters(&state);
        }
        if queue.is_synchronous() {
            self.wait(state, u64::MAX, Goal::EmptyQueue(address))?;
            // Losing the device also empties the queue.
            return self.status();
        }
        if state.engine.backlog(address) > RING && mode != ClockMode::Manual {
            return self.wait(state, u64::MAX, Goal::RoomInQueue(address));
        }
        Ok(())
    }

    /// Waits for `goal`, for at most `timeout` nanoseconds.
    pub(crate) fn wait<'a>(&'a self, mut state: Guard<'a>, timeout: u64, goal: Goal<'_>) -> Result {
        let (mut deadline, mut call_grace) = (None, None);
        let mut virtual_time = timeout.max(POLL_STEP);
        loop {
            self.run(&mut state);
            if state.engine.has_reached(goal) {
                return Ok(());
            }
            self.status()?;

            if state.engine.can_begin_batch() {
                // Running a kernel here saves two switches of threads, but cannot keep to a timeout.
                if timeout == u64::MAX
                    && let Some(batch) = state.engine.begin_batch(Some(goal))
                {
                    state = self.run_batch(state, batch);
                    continue;
                }
                self.start_executor(&mut state);
            }

            let engine = &mut state.engine;
            let (mode, next_end) = (engine.clock().mode(), engine.next_end());
            let until_next = next_end.map(|end| end.saturating_sub(engine.clock().now()));
            let mut limit = until_next
                .filter(|_| mode == ClockMode::Real)
                .map(Duration::from_nanos);
            if let (Some(step), ClockMode::Virtual) = (until_next, mode) {
                if is_calling(engine)
                    && call_grace.get_or_insert_with(Instant::now).elapsed() < CALL_GRACE
                {
                    limit = Some(CALL_GRACE);
                } else if virtual_time > 0 {
                    call_grace = call_grace.filter(|_| is_calling(engine));
                    engine.advance_clock(step.min(virtual_time));
                    virtual_time -= step.min(virtual_time);
                    continue;
                } else {
                    return Err(NOT_READY);
                }
            }
            if matches!(goal, Goal::Signal(signal) if signal.is_shared()) {
                limit = Some(limit.map_or(TICK, |limit| limit.min(TICK)));
            }
            if timeout != u64::MAX {
                let now = Instant::now();
                let left = *deadline.get_or_insert(now + Duration::from_nanos(timeout)) - now;
                ensure(!left.is_zero(), NOT_READY)?;
                limit = Some(limit.map_or(left, |limit| limit.min(left)));
            }
            state = self.await_progress(state, limit);
        }
    }

    fn await_progress<'a>(&self, mut state: Guard<'a>, limit: Option<Duration>) -> Guard<'a> {
        state.threads.waiters += 1;
        state = sleep(&self.progress, state, limit);
        state.threads.waiters -= 1;
        state
    }

    /// Wakes the threads that wait for a signal which has just become shared, so that they start to poll it.
    pub(crate) fn note_shared_signals(&self, state: &mut State) {
        self.wake_waiters(state);
        self.run(state);
    }

    /// Moves the clock, and returns when all that is due by then has run.
    pub(crate) fn advance(&self, nanos: u64) {
        let mut state = self.state();
        state.engine.advance_clock(nanos);
        // Threads that sleep until a time on the real clock must recompute that time.
        self.wake_waiters(&state);
        self.wake.notify_one();
        self.run(&mut state);
        while is_calling(&state.engine) {
            self.start_executor(&mut state);
            state = self.await_progress(state, None);
            self.run(&mut state);
        }
    }
}
