//! What `report` shows. The fields are the keys of its JSON.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use zetrace_format::Identity;

use super::busy::Use;
use super::figures::{Api, Balance, Device, Line, Tables};
use super::metric_figures::MetricTotals;
use super::options::{By, Options};
use super::tally::{Commands, InProgress, RangeTimes};
use crate::recording;
use crate::recording::sources::Source;
use crate::text::CappedSet;

#[derive(Default, Serialize)]
pub(super) struct Report {
    #[serde(skip)]
    pub(super) options: Options,
    pub(super) complete: bool,
    /// The program and its arguments. In a job, those of the lowest rank.
    pub(super) command: Vec<String>,
    /// From the start of the program to its end. In a job, the longest of any rank.
    pub(super) wall_ns: u64,
    pub(super) devices: Vec<SharedDevice>,
    #[serde(flatten)]
    pub(super) lines: Lines,
    pub(super) commands: Commands,
    pub(super) busy: Vec<Use>,
    pub(super) processes: u64,
    pub(super) threads: u64,
    pub(super) dropped: u64,
    pub(super) in_progress: CappedSet<InProgress>,
    /// Why it is not complete.
    pub(super) incomplete: CappedSet<String>,
    pub(super) warnings: CappedSet<String>,
    pub(super) notes: CappedSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ranks: Option<Ranks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) groups: Option<Vec<Group>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) metrics: Option<MetricTotals>,
}

impl Report {
    /// The lines of each group, and of the whole recording.
    pub(super) fn all_lines(&mut self) -> impl Iterator<Item = &mut Lines> {
        let groups = self.groups.iter_mut().flatten().map(|it| &mut it.lines);
        groups.chain([&mut self.lines])
    }
}

/// A device that ran a timed command, and who used it.
#[derive(Serialize)]
pub(super) struct SharedDevice {
    #[serde(flatten)]
    pub(super) device: recording::Device,
    pub(super) host: String,
    pub(super) ranks: BTreeSet<u32>,
    pub(super) processes: u64,
}

#[derive(Default, Serialize)]
pub(super) struct Lines {
    pub(super) api: Vec<Line<Api>>,
    pub(super) device: Vec<Line<Device>>,
    pub(super) barriers: Vec<Line<Device>>,
    /// The time of each table before any line was left out, of which a line's share is taken.
    pub(super) api_ns: u64,
    pub(super) device_ns: u64,
    pub(super) barriers_ns: u64,
}

impl Lines {
    pub(super) fn new(tables: Tables, ranks: u64) -> Self {
        Self {
            api_ns: tables.api.total_ns(),
            device_ns: tables.device.total_ns(),
            barriers_ns: tables.barriers.total_ns(),
            api: tables.api.lines(ranks),
            device: tables.device.lines(ranks),
            barriers: tables.barriers.lines(ranks),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Ranks {
    pub(super) count: u64,
    /// From the start of a rank's recording to the end of its last call or command.
    pub(super) elapsed: Option<Balance>,
    /// The time of a rank's kernels and copies.
    pub(super) device: Option<Balance>,
}

/// The lines of one part of the recording, as `--by` divides it.
#[derive(Serialize)]
pub(super) struct Group {
    #[serde(flatten)]
    pub(super) owner: Owner,
    #[serde(flatten)]
    pub(super) range_times: Option<RangeTimes>,
    #[serde(flatten)]
    pub(super) lines: Lines,
}

impl Group {
    pub(super) fn new(owner: Owner, tables: Tables) -> Self {
        Self {
            owner,
            range_times: None,
            lines: Lines::new(tables, 0),
        }
    }
}

/// Whose lines a group has. The default stands for all that has no rank, no site or no range.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Owner {
    pub(super) rank: Option<u32>,
    pub(super) host: Option<String>,
    pub(super) pid: Option<u32>,
    pub(super) program: Option<String>,
    pub(super) thread: Option<u32>,
    #[serde(flatten)]
    pub(super) device: Option<Box<recording::Device>>,
    #[serde(flatten)]
    pub(super) site: Option<Box<Source>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) range: Option<Arc<str>>,
}

impl Owner {
    /// The rank, the process or the thread, if `by` is one of those.
    pub(super) fn of(by: Option<By>, process: &Identity, thread: Option<u32>) -> Self {
        let rank = process.rank;
        match by {
            Some(By::Rank) => Self {
                rank,
                ..Self::default()
            },
            Some(By::Process | By::Thread) => Self {
                rank,
                host: Some(process.host.clone()),
                pid: Some(process.pid),
                program: Some(process.program.clone()),
                thread: thread.filter(|_| by == Some(By::Thread)),
                ..Self::default()
            },
            _ => Self::default(),
        }
    }
}
