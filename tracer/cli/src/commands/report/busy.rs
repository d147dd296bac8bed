//! How long each device of a process had work: the union of its commands' intervals.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use zetrace_format::{Command, Identity};

use crate::recording::Facts;
use crate::recording::sorter::Sorter;

/// One process's use of one device.
#[derive(Serialize)]
pub(super) struct Use {
    pub(super) name: Arc<str>,
    pub(super) handle: String,
    /// As in `GPU 0 tile 1`.
    pub(super) label: String,
    pub(super) pci: Option<String>,
    pub(super) host: String,
    pub(super) rank: Option<u32>,
    pub(super) pid: u32,
    /// The time in which at least one command ran.
    pub(super) busy_ns: u64,
    /// From the start of the first command to the end of the last.
    pub(super) span_ns: u64,
}

/// Commands are recorded in no order, by whichever thread sees them finish.
#[derive(Default)]
pub(super) struct Busy {
    names: BTreeMap<u64, Arc<str>>,
    intervals: Sorter,
    failure: Option<anyhow::Error>,
}

impl Busy {
    pub(super) fn push(&mut self, command: &Command, start_ns: u64, end_ns: u64) {
        if self.failure.is_none() {
            self.names
                .entry(command.device)
                .or_insert_with(|| Arc::clone(&command.device_name));
            self.failure = self
                .intervals
                .push_words(start_ns, &[command.device, end_ns])
                .err();
        }
    }

    /// The handle and the name of each device that ran a timed command.
    pub(super) fn devices(&self) -> &BTreeMap<u64, Arc<str>> {
        &self.names
    }

    pub(super) fn finish(self, identity: &Identity, facts: &Facts) -> Result<Vec<Use>> {
        self.failure.map_or(Ok(()), Err)?;
        let mut unions = BTreeMap::new();
        self.intervals.finish_words(|start, words| {
            let [device, end] = words.try_into()?;
            let (_, last, busy) = unions.entry(device).or_insert((start, start, 0));
            *busy += end.saturating_sub(start.max(*last));
            *last = end.max(*last);
            Ok(())
        })?;
        let uses = unions
            .into_iter()
            .map(|(device, (first, last, busy_ns))| Use {
                name: Arc::clone(&self.names[&device]),
                handle: format!("{device:#x}"),
                label: facts.device(identity, device).label,
                pci: facts.device(identity, device).pci,
                host: identity.host.clone(),
                rank: identity.rank,
                pid: identity.pid,
                busy_ns,
                span_ns: last - first,
            });
        Ok(uses.collect())
    }
}
