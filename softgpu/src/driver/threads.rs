//! The driver's threads. One keeps the device going while nobody looks, and starts the others.
//!
//! Each ends when it has nothing to do, so that none keeps a process alive whose own threads have ended.

use std::sync::{Condvar, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Driver, Guard};
use crate::engine::{Action, Progress, StreamId};
use crate::persona::ClockMode;
use crate::state::State;

/// The driver's thread sleeps at least this long, so that it seldom holds up a busy program.
const MIN_SLEEP: u64 = 200_000;
/// It ends after this long with nothing to do.
const LINGER: Duration = Duration::from_millis(100);
/// How long a virtual clock and other host functions stand still for one, which may itself be waiting.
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

/// When the driver's thread has to look at the device next, apart from calls that are due.
#[inline]
fn next_look(state: &State) -> Option<u64> {
    let engine = &state.engine;
    let end = engine.next_end()?;
    (engine.clock().mode() == ClockMode::Real).then(|| end.saturating_add(MIN_SLEEP))
}

impl Driver {
    /// The state, with the device brought up to the present.
    pub(crate) fn lock_and_advance(&self) -> Guard<'_> {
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
        let needed_at = match state.engine.has_due_call() {
            true => Some(0),
            false => next_look(state),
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

    /// Has those who wait look again.
    pub(crate) fn tell_waiters(&self, state: &State) {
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
        let mut was_idle = false;
        loop {
            // It is awake, so `run` need not wake it.
            state.threads.wakes_at = Some(0);
            self.run(&mut state);
            let mut until_turn = None;
            if state.engine.has_due_call() {
                // Calls take turns, so that their order is fixed, unless one seems to wait for another.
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
            state.threads.wakes_at = next_look(&state);
            let now = state.engine.clock().now();
            let until_look = state.threads.wakes_at.map(|at| at.saturating_sub(now));
            let limit = until_look.map(Duration::from_nanos);
            let limit = limit.into_iter().chain(until_turn).min();
            // `last_call` must outlive a running call.
            let is_idle = limit.is_none() && !state.engine.has_running_call();
            if is_idle && was_idle {
                state.threads.is_started = false;
                return;
            }
            let slept_from = Instant::now();
            state = sleep(&self.wake, state, limit.or(Some(LINGER)));
            was_idle = is_idle && slept_from.elapsed() >= LINGER;
        }
    }

    /// Runs the program's own code. It has a thread to itself, so other queues go on if it blocks.
    fn call_out(&self, id: StreamId, action: &Action) {
        action.call_out();
        let mut state = self.state();
        state.engine.end_call(id);
        self.run(&mut state);
    }
}
