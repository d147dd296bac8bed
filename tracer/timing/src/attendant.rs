//! A thread of ours, which runs only while a device waits for the host to do something.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::state::{Shared, State};
use crate::{Untimed, process};

/// How long it sleeps between two looks: at first, and when nothing has ended for long.
const PERIODS: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(1)];
/// How long it stays with nothing to do. A process cannot end by itself while a thread is left.
const LINGER: Duration = Duration::from_millis(200);
/// How long an execution waits for one of the same list on another queue, of which no command ends.
const PATIENCE: Duration = Duration::from_millis(500);

/// An execution that waits for one on another queue. That one might in turn wait for it.
#[derive(Clone, Copy)]
pub(crate) struct Crossing {
    /// The order of the last such execution.
    pub(crate) until: u64,
    /// What the list had reported when it last moved, and when that was.
    pub(crate) moved: (u64, Instant),
}

impl State {
    /// Sees to it that the thread looks once the lock is free.
    pub(crate) fn call_attendant(&mut self) -> Result<(), Untimed> {
        if let Some(attendant) = &self.attendant {
            attendant.thread().unpark();
            return Ok(());
        }
        let shared = self.shared.upgrade().filter(|_| !self.finished);
        let shared = shared.ok_or(Untimed::Unfinished)?;
        let body = move || {
            // Whatever goes wrong here, the device must not be left waiting.
            if catch_unwind(AssertUnwindSafe(|| level_zero::untraced(|| run(&shared)))).is_err() {
                level_zero::untraced(|| shared.lock().map(|mut state| state.give_up()));
            }
        };
        self.attendant = Some(process::spawn(body).map_err(|_| Untimed::NoResources)?);
        Ok(())
    }

    /// Collects the lists that need the host, which opens gates and passes signals on, and answers their queries.
    pub(crate) fn attend(&mut self) {
        for id in self.duties().collect::<Vec<_>>() {
            self.collect_list(id, None);
            self.serve(id);
            self.mind_crossing(id);
        }
    }

    fn duties(&self) -> impl Iterator<Item = u64> {
        let is_due = |id: &u64| self.lists[id].reported < self.lists[id].attend_until;
        self.busy.iter().copied().filter(is_due)
    }

    fn mind_crossing(&mut self, id: u64) -> Option<()> {
        let list = self.lists.get_mut(&id)?;
        let crossing = list.crossing.as_mut()?;
        if list.executions.front()?.submit.order >= crossing.until {
            list.crossing = None;
        } else if crossing.moved.0 != list.reported {
            crossing.moved = (list.reported, Instant::now());
        } else if crossing.moved.1.elapsed() > PATIENCE {
            (list.crossing, list.has_stalled) = (None, true);
            list.spoilt = list.spoilt.or(Some(Untimed::Overlapped));
            self.collect_list(id, None);
        }
        Some(())
    }
}

fn run(shared: &Shared) -> Option<()> {
    let (mut period, mut position, mut last_duty) = (PERIODS[0], 0, Instant::now());
    loop {
        let mut state = shared.lock().filter(|it| !it.finished)?;
        state.attend();
        let now = state.duties().map(|id| state.lists[&id].reported);
        if let Some(now) = now.reduce(u64::wrapping_add) {
            period = match std::mem::replace(&mut position, now) == now {
                true => PERIODS[1].min(period + period / 4),
                false => PERIODS[0],
            };
            last_duty = Instant::now();
            drop(state);
            thread::park_timeout(period);
        } else if last_duty.elapsed() < LINGER {
            period = PERIODS[0];
            drop(state);
            thread::park_timeout(LINGER);
        } else {
            state.attendant = None;
            return Some(());
        }
    }
}

/// Waits for the thread, whose code may be about to be unloaded. The timing must have finished.
pub(crate) fn dismiss(attendant: JoinHandle<()>) {
    if attendant.thread().id() != thread::current().id() {
        attendant.thread().unpark();
        let _ = attendant.join();
    }
}
