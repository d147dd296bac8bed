//! Submitting work, and waiting for it.

use std::time::{Duration, Instant};

use super::threads::{CALL_GRACE, sleep};
use super::{Driver, Guard};
use crate::engine::{Engine, Signal, Work};
use crate::objects::Queue;
use crate::persona::ClockMode;
use crate::refusal::{NOT_READY, Result, ensure};

/// A submission waits while its queue has this many commands, as with a real ring buffer.
const RING: usize = 1 << 14;
/// How far a query that finds nothing moves a virtual clock, so that polling ends too.
const POLL_STEP: u64 = 1000;

/// What a wait is for. A queue is the address of its handle, or of an immediate command list's.
#[derive(Clone, Copy)]
pub(crate) enum Goal<'a> {
    Signal(&'a Signal),
    EmptyQueue(usize),
    RoomInQueue(usize),
    IdleDevice(u32),
}

impl Goal<'_> {
    #[inline]
    fn is_reached(self, engine: &Engine) -> bool {
        match self {
            Self::Signal(signal) => signal.is_set(),
            Self::EmptyQueue(queue) => engine.backlog(queue) == 0,
            // A queue that waits for the program takes any amount, or the program could never let it go.
            Self::RoomInQueue(queue) => {
                engine.backlog(queue) <= RING / 2 || !engine.is_moving(queue)
            }
            Self::IdleDevice(device) => engine.is_idle(device),
        }
    }
}

fn is_calling(engine: &Engine) -> bool {
    engine.has_due_call() || engine.has_running_call()
}

impl Driver {
    /// `address` is that of the handle of the queue, or of its immediate command list.
    pub(crate) fn submit(
        &self,
        mut state: Guard<'_>,
        address: usize,
        queue: &Queue,
        work: Vec<Work>,
    ) -> Result {
        self.status()?;
        state.engine.push(address, queue.root_index, work);
        self.run(&mut state);
        let mode = state.engine.clock().mode();
        if mode == ClockMode::Virtual {
            // Only those who wait move this clock, and they may have run out of work to move it to.
            self.tell_waiters(&state);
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
    pub(crate) fn wait(&self, mut state: Guard<'_>, timeout: u64, goal: Goal<'_>) -> Result {
        let (mut deadline, mut call_grace) = (None, None);
        let mut virtual_time = timeout.max(POLL_STEP);
        loop {
            self.run(&mut state);
            if goal.is_reached(&state.engine) {
                return Ok(());
            }
            self.status()?;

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

    /// Moves the clock, and returns when all that is due by then has run.
    pub(crate) fn advance(&self, nanos: u64) {
        let mut state = self.state();
        state.engine.advance_clock(nanos);
        // Whoever sleeps until some time of a real clock would now oversleep.
        self.tell_waiters(&state);
        self.wake.notify_one();
        self.run(&mut state);
        while is_calling(&state.engine) {
            state = self.await_progress(state, None);
            self.run(&mut state);
        }
    }
}
