//! Submitting, waiting, and the thread that keeps the device going while nobody looks.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use level_zero_api::ze;

use super::{Action, CallOut, ClockMode, Progress, StreamId, Work};
use crate::Result;
use crate::driver::{self, Driver};
use crate::state::State;

type Guard<'a> = MutexGuard<'a, State>;

/// A submission waits while its queue has this many commands, as with a real ring buffer.
const RING: usize = 1 << 14;
/// The driver's thread sleeps at least this long, so that it seldom holds up a busy program.
const MIN_SLEEP: u64 = 200_000;
/// How far a query that finds nothing moves a virtual clock, so that polling ends too.
const POLL_STEP: u64 = 1000;
/// How long a virtual clock and other host functions stand still for one, which may itself be waiting.
const CALL_GRACE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Threads {
    /// Whether this process has the driver's thread. The child of a fork does not.
    started: bool,
    /// When the driver's thread will look next by itself, if ever.
    wakes_at: Option<u64>,
    waiters: usize,
}

fn sleep<'a>(condition: &Condvar, state: Guard<'a>, limit: Option<Duration>) -> Guard<'a> {
    match limit {
        Some(limit) => {
            condition
                .wait_timeout(state, limit)
                .unwrap_or_else(PoisonError::into_inner)
                .0
        }
        None => condition
            .wait(state)
            .unwrap_or_else(PoisonError::into_inner),
    }
}

impl Driver {
    /// The state, with the device brought up to the present.
    pub(crate) fn present(&self) -> Guard<'_> {
        let mut state = self.state();
        self.run(&mut state);
        state
    }

    /// Runs what can run now, and sees to it that the rest will.
    pub(crate) fn run(&self, state: &mut State) {
        match state.engine.catch_up(&mut state.log) {
            Progress::Lost => self.lose(state),
            Progress::Some => self.tell_waiters(state),
            Progress::None => {}
        }
        let engine = &mut state.engine;
        let next_end = engine
            .next_end()
            .filter(|_| engine.clock.mode == ClockMode::Real);
        let is_due = engine
            .streams
            .values()
            .any(|stream| stream.call == CallOut::Due);
        let needed_at = if is_due {
            Some(0)
        } else {
            next_end.map(|(end, _)| end.saturating_add(MIN_SLEEP))
        };
        if needed_at.is_some_and(|at| engine.threads.wakes_at.is_none_or(|wakes| at < wakes)) {
            engine.threads.wakes_at = needed_at;
            if !engine.threads.started {
                engine.threads.started = spawn(|| _ = driver::started().map(Self::work));
                if !engine.threads.started {
                    self.lose(state);
                }
            }
            self.wake.notify_one();
        }
    }

    /// Has those who wait look again.
    pub(crate) fn tell_waiters(&self, state: &State) {
        if state.engine.threads.waiters > 0 {
            self.progress.notify_all();
        }
    }

    /// Drops all work. Nothing that it would have signalled ever is.
    pub(crate) fn lose(&self, state: &mut State) {
        self.lost.store(true, Relaxed);
        state.engine.streams.clear();
        self.tell_waiters(state);
    }

    pub(crate) fn submit(
        &self,
        mut state: Guard<'_>,
        queue: usize,
        device: u32,
        work: Vec<Work>,
        synchronous: bool,
    ) -> Result {
        self.status()?;
        state.engine.push(queue, device, work);
        self.run(&mut state);
        if state.engine.clock.mode == ClockMode::Virtual {
            // Only those who wait move this clock, and they may have run out of work to move it to.
            self.tell_waiters(&state);
        }
        if synchronous {
            self.wait(state, u64::MAX, |state| state.engine.backlog(queue) == 0)?;
            // Losing the device also empties the queue.
            return self.status();
        }
        if state.engine.backlog(queue) > RING && state.engine.clock.mode != ClockMode::Manual {
            // A queue that waits for the program takes any amount, or the program could never let it go.
            return self.wait(state, u64::MAX, |state| {
                state.engine.backlog(queue) <= RING / 2 || !state.engine.is_moving(queue)
            });
        }
        Ok(())
    }

    /// Waits until `done`, for at most `timeout` nanoseconds.
    pub(crate) fn wait(
        &self,
        mut state: Guard<'_>,
        timeout: u64,
        done: impl Fn(&State) -> bool,
    ) -> Result {
        let (mut deadline, mut call_grace) = (None, None);
        let mut virtual_time = timeout.max(POLL_STEP);
        loop {
            self.run(&mut state);
            if done(&state) {
                return Ok(());
            }
            self.status()?;

            let engine = &mut state.engine;
            let until_next = engine
                .next_end()
                .map(|(end, _)| end.saturating_sub(engine.clock.now()));
            let mut limit = until_next
                .filter(|_| engine.clock.mode == ClockMode::Real)
                .map(Duration::from_nanos);
            if let (Some(step), ClockMode::Virtual) = (until_next, engine.clock.mode) {
                if engine.is_calling()
                    && call_grace.get_or_insert_with(Instant::now).elapsed() < CALL_GRACE
                {
                    limit = Some(CALL_GRACE);
                } else if virtual_time > 0 {
                    call_grace = call_grace.filter(|_| engine.is_calling());
                    engine.clock.advance(step.min(virtual_time));
                    virtual_time -= step.min(virtual_time);
                    continue;
                } else {
                    return Err(ze::Result::NOT_READY);
                }
            }
            if timeout != u64::MAX {
                let now = Instant::now();
                let left = *deadline.get_or_insert(now + Duration::from_nanos(timeout)) - now;
                crate::ensure(!left.is_zero(), ze::Result::NOT_READY)?;
                limit = Some(limit.map_or(left, |limit| limit.min(left)));
            }
            state = self.await_progress(state, limit);
        }
    }

    fn await_progress<'a>(&self, mut state: Guard<'a>, limit: Option<Duration>) -> Guard<'a> {
        state.engine.threads.waiters += 1;
        state = sleep(&self.progress, state, limit);
        state.engine.threads.waiters -= 1;
        state
    }

    /// Moves the clock, and returns when all that is due by then has run.
    pub(crate) fn advance(&self, nanos: u64) {
        let mut state = self.state();
        state.engine.clock.advance(nanos);
        // Whoever sleeps until some time of a real clock would now oversleep.
        self.tell_waiters(&state);
        self.wake.notify_one();
        self.run(&mut state);
        while state.engine.is_calling() {
            state = self.await_progress(state, None);
            self.run(&mut state);
        }
    }

    /// The driver's thread. With nothing to do, it sleeps for good.
    fn work(&'static self) {
        let (mut state, mut last_call) = (self.state(), Instant::now());
        loop {
            // It is awake, so `run` need not wake it.
            state.engine.threads.wakes_at = Some(0);
            self.run(&mut state);
            let engine = &mut state.engine;
            // Calls take turns, so that their order is fixed, unless one seems to wait for another.
            let is_busy = engine
                .streams
                .values()
                .any(|it| it.call == CallOut::Running);
            let turn = is_busy
                .then(|| CALL_GRACE.checked_sub(last_call.elapsed()))
                .flatten();
            let due = engine
                .streams
                .iter_mut()
                .filter(|(_, it)| it.call == CallOut::Due);
            let due = due.min_by_key(|(_, it)| it.running.map(|(_, end)| end));
            let turn = match (due, turn) {
                (Some((&id, stream)), None) => {
                    stream.call = CallOut::Running;
                    let action = stream.pending[0].1.action.clone();
                    last_call = Instant::now();
                    if !spawn(move || self.call_out(id, &action)) {
                        self.lose(&mut state);
                    }
                    continue;
                }
                (due, turn) => due.and(turn),
            };
            let next_end = engine
                .next_end()
                .filter(|_| engine.clock.mode == ClockMode::Real);
            engine.threads.wakes_at = next_end.map(|(end, _)| end.saturating_add(MIN_SLEEP));
            let limit = engine
                .threads
                .wakes_at
                .map(|at| Duration::from_nanos(at.saturating_sub(engine.clock.now())));
            state = sleep(&self.wake, state, limit.into_iter().chain(turn).min());
        }
    }

    /// Runs the program's own code. It has a thread to itself, so other queues go on if it blocks.
    fn call_out(&self, id: StreamId, action: &Action) {
        action.call_out();
        let mut state = self.state();
        if let Some(stream) = state.engine.streams.get_mut(&id) {
            stream.call = CallOut::Done;
        }
        self.run(&mut state);
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> bool {
    let builder = thread::Builder::new().name("softgpu".to_owned());
    builder.spawn(work).is_ok()
}
