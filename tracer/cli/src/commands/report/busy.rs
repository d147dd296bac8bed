//! How long each device of a process had work: the union of its commands' intervals.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use zetrace_format::{Command, Identity};

use crate::recording::sorter::Sorter;

/// One process's use of one device. A recording cannot tell which devices two processes share.
#[derive(Serialize)]
pub(super) struct Use {
    pub(super) name: Arc<str>,
    pub(super) handle: String,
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
            let content = [command.device, end_ns].map(u64::to_ne_bytes);
            self.failure = self.intervals.push(start_ns, content.as_flattened()).err();
        }
    }

    pub(super) fn finish(self, identity: &Identity) -> Result<Vec<Use>> {
        self.failure.map_or(Ok(()), Err)?;
        let mut unions = BTreeMap::new();
        self.intervals.finish(|start, content| {
            let device = u64::from_ne_bytes(content[..8].try_into()?);
            let end = u64::from_ne_bytes(content[8..].try_into()?);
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
                host: identity.host.clone(),
                rank: identity.rank,
                pid: identity.pid,
                busy_ns,
                span_ns: last - first,
            });
        Ok(uses.collect())
    }
}
