//! Handing records to the sink, one at a time, with no lock held.
//!
//! A thread that finds the sink in use leaves its records in a backlog and goes on. A panic in
//! the sink must not reach the program, or cost other records.

use std::sync::{Arc, Condvar, Mutex};

use level_zero::os::{catch_panic, lock};

use crate::record::{Records, Sink};

/// With this many records in the backlog, threads wait for the sink. That bounds our memory.
const MAX_BACKLOG: usize = 1 << 18;

pub(crate) struct Delivery {
    sink: Arc<dyn Sink>,
    is_concurrent: bool,
    state: Mutex<State>,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    is_sink_in_use: bool,
    backlog: Records,
}

impl Delivery {
    pub(crate) fn new(sink: Arc<dyn Sink>) -> Self {
        Self {
            is_concurrent: catch_panic(|| sink.is_concurrent()) == Some(true),
            sink,
            state: Mutex::default(),
            has_room: Condvar::new(),
        }
    }

    pub(crate) fn sink(&self) -> Arc<dyn Sink> {
        Arc::clone(&self.sink)
    }

    pub(crate) fn is_paused(&self) -> bool {
        catch_panic(|| self.sink.is_paused()) == Some(true)
    }

    /// Counts commands. That must come before their records can be delivered.
    pub(crate) fn submitted(&self, commands: usize) {
        if commands > 0 {
            catch_panic(|| self.sink.submitted(commands as u64));
        }
    }

    /// What it leaves in `records` has been delivered.
    pub(crate) fn deliver(&self, records: &mut Records) {
        if self.is_concurrent {
            return self.call_sink(records);
        }
        let mut state = lock(&self.state);
        while state.is_sink_in_use && state.backlog.len() >= MAX_BACKLOG {
            state = (self.has_room.wait(state)).unwrap_or_else(|it| it.into_inner());
        }
        state.backlog.append(records);
        // The second round takes what arrived during the first. With more, other threads could
        // keep this one here for good.
        for _ in 0..2 {
            if state.is_sink_in_use || state.backlog.is_empty() {
                return;
            }
            let records = std::mem::take(&mut state.backlog);
            state.is_sink_in_use = true;
            drop(state);
            self.call_sink(&records);
            state = lock(&self.state);
            state.is_sink_in_use = false;
            if state.backlog.len() >= MAX_BACKLOG {
                self.has_room.notify_all();
            }
        }
    }

    /// Delivers the backlog if the sink is free, and tells whether the sink has had every record.
    pub(crate) fn flush(&self) -> bool {
        self.deliver(&mut Records::new());
        let state = lock(&self.state);
        !state.is_sink_in_use && state.backlog.is_empty()
    }

    fn call_sink(&self, records: &Records) {
        for record in records {
            catch_panic(|| self.sink.record(record));
        }
    }
}
