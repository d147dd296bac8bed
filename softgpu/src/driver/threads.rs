//! The driver's threads.
//!
//! *The driver's thread* advances the simulation while the program makes no call, and starts the other threads.
//! The *executor* runs kernels. Each host function or kernel closure gets a thread of its own.
//!
//! Each thread ends when it is idle, so that none keeps the process alive after the program's threads have
//! ended.

use std::sync::{Condvar, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Driver, Guard};
use crate::engine::{Action, Batch, Progress, StreamId};
use crate::persona::ClockMode;
use crate::refusal::warn;
use crate::state::State;

/// The driver's thread sleeps at least this long, so that it seldom holds up a busy program.
const MIN_SLEEP: u64 = 200_000;
/// How often the driver's thread wakes while it polls shared signals, or while kernels are running.
pub(super) const TICK: Duration = Duration::from_nanos(MIN_SLEEP);
/// The driver's thread ends after being idle for this long.
const IDLE_TIMEOUT: Duration = Duration::from_millis(100);
/// How long a running host function may delay a virtual clock and other host functions. It may be waiting for
/// them.
pub(super) const CALL_GRACE: Duration = Duration::from_millis(100);

pub(super) fn sleep<'a>(
    condition: &Condvar,
    state: Guard<'a>,
    limit: Option<Duration>,
) -> Guard<'a> {
    match limit {
        Some(limit) => {
            let woken = condition.wait_timeout(state, limit);
            woken.unwrap_or_else(PoisonError::into_inner).0
        }
        None => condition
            .wait(state)
            .unwrap_or_else(PoisonError::into_inner),
    }
}

/// When the driver's thread must next advance the simulation, not counting host functions that are due.
#[inline]
fn next_wake_time(state: &State) -> Option<u64> {
    let engine = &state.engine;
    let end = engine.next_end()?;
    (engine.clock().mode() == ClockMode::Real).then(|| end.saturating_add(MIN_SLEEP))
}

/// Whether the driver's thread must wake every [`TICK`].
#[inline]
fn needs_ticks(state: &State) -> bool {
    state.engine.needs_polling() || (state.engine.can_begin_batch() && !state.threads.has_executor)
}

impl Driver {
    /// Locks the state, and advances the simulation to the present.
    pub(crate) fn lock_and_advance(&self) -> Guard<'_> {
        let mut state = self.state();
        self.run(&mut state);
        state
    }

    /// Ends the commands that are due, and wakes or starts the driver's thread for the rest.
    pub(crate) fn run(&self, state: &mut State) {
        match state.engine.catch_up(&mut state.log) {
            Progress::Lost => self.lose(state),
            Progress::Some => self.wake_waiters(state),
            Progress::None => {}
        }
        let needed_at = match state.engine.has_due_call() || needs_ticks(state) {
            true => Some(0),
            false => next_wake_time(state),
        };
        let threads = &mut state.threads;
        if needed_at.is_some_and(|at| threads.wakes_at.is_none_or(|wakes| at < wakes)) {
            threads.wakes_at = needed_at;
            if !threads.is_started {
                threads.is_started = true;
                self.spawn(state, Self::keep_going);
            }
            self.wake.notify_one();
        }
    }

    /// Wakes the program's waiting threads, so that they check their goals again.
    pub(crate) fn wake_waiters(&self, state: &State) {
        if state.threads.waiters > 0 {
            self.progress.notify_all();
        }
    }

    /// Starts a thread, or else loses the device.
    fn spawn(&self, state: &mut State, work: impl FnOnce(&Self) + Send + 'static) {
        let builder = thread::Builder::new().name("softgpu".to_owned());
        if builder.spawn(|| super::started().map(work)).is_err() {
            self.lose(state);
        }
    }

    fn keep_going(&self) {
        let (mut state, mut last_call) = (self.state(), Instant::now());
        let (mut was_idle, mut batches, mut was_due) = (false, state.engine.batches(), false);
        loop {
            // It is awake, so `run` need not wake it.
            state.threads.wakes_at = Some(0);
            let was_unblocked = state.engine.poll();
            self.run(&mut state);
            if was_unblocked {
                self.wake_waiters(&state);
            }
            // A thread that waits for a kernel runs that kernel itself, so it is given one tick to do so.
            let has_begun = std::mem::replace(&mut batches, state.engine.batches()) != batches;
            if was_due && !has_begun {
                self.start_executor(&mut state);
            }
            was_due = state.engine.can_begin_batch();

            let mut until_turn = None;
            if state.engine.has_due_call() {
                // Host functions run one at a time, so that their order is fixed. After `CALL_GRACE` the next
                // one starts anyway.
                if state.engine.has_running_call() {
                    until_turn = CALL_GRACE.checked_sub(last_call.elapsed());
                }
                if until_turn.is_none()
                    && let Some((id, action)) = state.engine.begin_call()
                {
                    last_call = Instant::now();
                    self.spawn(&mut state, move |driver| driver.call_out(id, &action));
                    continue;
                }
            }
            state.threads.wakes_at = next_wake_time(&state);
            let now = state.engine.clock().now();
            let until_look = state.threads.wakes_at.map(|at| at.saturating_sub(now));
            let limit = until_look.map(Duration::from_nanos);
            let tick = (has_begun || needs_ticks(&state)).then_some(TICK);
            if tick.is_some() {
                state.threads.wakes_at = Some(0);
            }
            let limit = limit.into_iter().chain(until_turn).chain(tick).min();
            // `last_call` must outlive a running call.
            let is_idle = limit.is_none() && !state.engine.has_running_call();
            if is_idle && was_idle {
                state.threads.is_started = false;
                return;
            }
            let slept_from = Instant::now();
            state = sleep(&self.wake, state, limit.or(Some(IDLE_TIMEOUT)));
            was_idle = is_idle && slept_from.elapsed() >= IDLE_TIMEOUT;
        }
    }

    /// Starts a thread that runs kernels until none is due, unless there is one.
    pub(super) fn start_executor(&self, state: &mut State) {
        if !state.engine.can_begin_batch()
            || std::mem::replace(&mut state.threads.has_executor, true)
        {
            return;
        }
        self.spawn(state, |driver| {
            let mut state = driver.state();
            while let Some(batch) = state.engine.begin_batch(None) {
                state = driver.run_batch(state, batch);
            }
            state.threads.has_executor = false;
        });
    }

    /// Runs kernels with the lock released. If one cannot run, the device is lost: nothing may take it for done.
    pub(super) fn run_batch<'a>(&'a self, state: Guard<'a>, batch: Batch) -> Guard<'a> {
        drop(state);
        let spans = batch
            .run()
            .inspect_err(|error| warn(format_args!("{error}; the device is lost")));
        let mut state = self.state();
        if spans.is_err() {
            self.lose(&mut state);
        }
        state.engine.end_batch(batch, &spans.unwrap_or_default());
        self.run(&mut state);
        // Even if no command has ended, the waiting threads now have a new end time to wait for.
        self.wake_waiters(&state);
        state
    }

    /// Runs the program's own code. It has a thread to itself, so other queues go on if it blocks.
    fn call_out(&self, id: StreamId, action: &Action) {
        action.call_out();
        let mut state = self.state();
        state.engine.end_call(id);
        self.run(&mut state);
    }
}
