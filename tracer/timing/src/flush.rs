//! Waiting for the work in flight, and ending the timing.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, TryLockError};
use std::time::{Duration, Instant};

use crate::state::{Shared, State};
use crate::{Untimed, attendant, process};

/// At the end, how long to wait for all work, and for any one command to end.
const FINAL_WAIT: Duration = Duration::from_secs(2);
const FINAL_PATIENCE: Duration = Duration::from_millis(500);
/// How long a flush holds the lock while it waits.
const SLICE: Duration = Duration::from_millis(1);

impl State {
    /// Waits a moment for the oldest work of one busy list.
    fn wait(&mut self, turn: usize) -> Option<bool> {
        let list = &self.lists[self.busy.get(turn % self.busy.len().max(1))?];
        let event = match list.executions.front() {
            Some(execution) => match &execution.saver {
                Some(saver) => &saver.event,
                None => list.commands.get(execution.next)?.event.as_ref().ok()?,
            },
            None => list.commands.front()?.event.as_ref().ok()?,
        };
        self.caches
            .get_mut(&list.shape.context)?
            .wait(event, SLICE)
            .ok()
    }
}

impl Shared {
    /// Collects until nothing is in flight, for `timeout` in all, and for `patience` with no progress.
    pub(crate) fn flush(&self, timeout: Duration, patience: Duration) -> bool {
        let (start, mut progress) = (Instant::now(), (Instant::now(), None));
        for turn in 0.. {
            let Some(mut state) = self.lock() else { break };
            state.collect(None);
            state.attend();
            let cursors = state
                .busy
                .iter()
                .filter_map(|id| state.lists[id].executions.front())
                .map(|it| it.next);
            let position = Some((state.in_flight, cursors.sum::<usize>()));
            if state.busy.is_empty() {
                return true;
            } else if position != progress.1 {
                progress = (Instant::now(), position);
            }
            if start.elapsed() >= timeout || progress.0.elapsed() >= patience {
                break;
            }
            state.wait(turn);
            drop(state);
            // The program's other threads need the lock too.
            std::thread::sleep(Duration::from_micros(20));
        }
        false
    }

    /// As `finish`, but it returns even if a call of the driver never does. The process must be ending.
    ///
    /// A signal handler may have interrupted a call that no hook has seen, and that holds a lock.
    pub(crate) fn finish_in_time(self: &Arc<Self>) {
        if self.abandoned.load(Relaxed) {
            return;
        }
        let is_idle = self.state.try_lock().is_ok_and(|it| it.busy.is_empty());
        let (shared, start) = (Arc::clone(self), Instant::now());
        let helper = (!is_idle).then(|| process::spawn(move || _ = shared.finish()));
        let Some(Ok(helper)) = helper else {
            self.finish();
            return;
        };
        while !helper.is_finished() {
            if start.elapsed() > 2 * FINAL_WAIT {
                return self.abandoned.store(true, Relaxed);
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        let _ = helper.join();
    }

    /// Waits briefly, gives up on the rest, and lends no more events.
    ///
    /// If it could do that, it tells whether all had ended.
    pub(crate) fn finish(&self) -> Option<bool> {
        // A signal handler that ends the process may have interrupted the holder of the lock.
        let start = Instant::now();
        while matches!(self.state.try_lock(), Err(TryLockError::WouldBlock)) {
            if start.elapsed() > FINAL_WAIT || self.abandoned.load(Relaxed) {
                return None;
            }
            std::thread::sleep(Duration::from_micros(20));
        }
        let (is_idle, attendant) = level_zero::untraced(|| {
            let is_idle = self.flush(FINAL_WAIT, FINAL_PATIENCE);
            let mut state = self.lock()?;
            state.give_up();
            Some((is_idle, state.attendant.take()))
        })?;
        attendant.into_iter().for_each(attendant::dismiss);
        Some(is_idle)
    }
}

impl State {
    /// Reports the work in flight as untimed, and lets all of it run with no help from the host.
    pub(crate) fn give_up(&mut self) {
        self.finished = true;
        self.collect(Some(Untimed::Unfinished));
    }

    /// Destroys what we made, but for what the device or a list of the program's may still use.
    pub(crate) fn tear_down(&mut self, is_idle: bool) {
        if self.is_forked {
            return;
        }
        for event in self.events.values_mut() {
            event.release_source(&mut self.caches);
        }
        for list in self.lists.values_mut() {
            if let Some(cache) = self.caches.get_mut(&list.shape.context) {
                // SAFETY: a spare one is not in flight.
                list.spare
                    .drain(..)
                    .for_each(|it| unsafe { it.destroy(cache) });
            }
        }
        for cache in self.caches.values_mut() {
            cache.free_spare(is_idle);
            cache.trim();
        }
    }
}

impl Drop for State {
    /// This may come long after detaching, when the program has destroyed a context unseen.
    fn drop(&mut self) {
        self.caches.drain().for_each(|(_, cache)| cache.abandon());
    }
}
