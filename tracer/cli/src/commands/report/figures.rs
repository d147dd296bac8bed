//! The sums of a report. They saturate, since a damaged recording can hold any number.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use zetrace_format::{Command, CommandKind, Timing};

use super::metric_figures::MetricLine;

pub(super) fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// The durations of finished calls, or of timed commands.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Times {
    pub(super) calls: u64,
    pub(super) total_ns: u64,
    pub(super) min_ns: u64,
    pub(super) max_ns: u64,
}

impl Times {
    #[inline]
    pub(super) fn push(&mut self, nanos: u64) {
        self.merge(&Self {
            calls: 1,
            total_ns: nanos,
            min_ns: nanos,
            max_ns: nanos,
        });
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        if self.calls == 0 || (other.calls > 0 && other.min_ns < self.min_ns) {
            self.min_ns = other.min_ns;
        }
        self.max_ns = self.max_ns.max(other.max_ns);
        self.calls += other.calls;
        add(&mut self.total_ns, other.total_ns);
    }

    /// A sum over the calls, for one of them.
    pub(super) fn each(&self, sum: u64) -> u64 {
        sum.checked_div(self.calls).unwrap_or(0)
    }
}

/// What only a function has.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Api {
    pub(super) errors: u64,
}

/// What only a kernel, a copy or a fill has. The sums are over its timed executions.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Device {
    pub(super) kind: &'static str,
    pub(super) untimed: u64,
    pub(super) append_ns: u64,
    /// Here an append counts once, however often its command ran.
    pub(super) append_once_ns: u64,
    pub(super) submit_ns: u64,
    pub(super) bytes: u64,
}

pub(super) trait Merge: Default {
    fn merge(&mut self, other: &Self);
}

impl Merge for Api {
    fn merge(&mut self, other: &Self) {
        self.errors += other.errors;
    }
}

impl Merge for Device {
    fn merge(&mut self, other: &Self) {
        self.kind = self.kind.max(other.kind);
        self.untimed += other.untimed;
        add(&mut self.append_ns, other.append_ns);
        add(&mut self.append_once_ns, other.append_once_ns);
        add(&mut self.submit_ns, other.submit_ns);
        add(&mut self.bytes, other.bytes);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Row<T> {
    pub(super) times: Times,
    pub(super) own: T,
}

impl<T: Merge> Row<T> {
    pub(super) fn merge(&mut self, other: &Self) {
        self.times.merge(&other.times);
        self.own.merge(&other.own);
    }
}

/// Whether another execution may have the same append. On an immediate command list, the append is the submission.
pub(super) fn may_repeat(command: &Command) -> bool {
    command.submit_ns != command.append_ns
}

impl Row<Device> {
    pub(super) fn push(&mut self, command: &Command) {
        self.own.kind = match command.kind {
            CommandKind::Kernel => "kernel",
            CommandKind::Copy => "copy",
            CommandKind::Fill => "fill",
            _ => "other",
        };
        let Timing::Timed { start_ns, end_ns } = command.timing else {
            self.own.untimed += 1;
            return;
        };
        self.times.push(end_ns - start_ns);
        add(&mut self.own.append_ns, command.append_duration_ns);
        if !may_repeat(command) {
            add(&mut self.own.append_once_ns, command.append_duration_ns);
        }
        add(
            &mut self.own.submit_ns,
            start_ns.saturating_sub(command.submit_ns),
        );
        add(&mut self.own.bytes, command.bytes);
    }
}

/// How one time is shared among the ranks. A rank that has none counts as zero.
#[derive(Clone, Copy, Default)]
pub(super) struct Spread {
    times: Times,
    slowest: u32,
}

/// What a [`Spread`] comes to.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Balance {
    pub(super) min_ns: u64,
    pub(super) mean_ns: u64,
    pub(super) max_ns: u64,
    pub(super) slowest: u32,
    /// The slowest rank's time over the mean.
    pub(super) imbalance: f64,
}

impl Spread {
    pub(super) fn push(&mut self, rank: u32, nanos: u64) {
        // Ranks come in any order, so the lowest wins a tie.
        if self.times.calls == 0 || (nanos, self.slowest) > (self.times.max_ns, rank) {
            self.slowest = rank;
        }
        self.times.push(nanos);
    }

    /// There is none unless there are ranks to compare.
    pub(super) fn balance(&self, ranks: u64) -> Option<Balance> {
        let Times {
            calls,
            total_ns,
            min_ns,
            max_ns,
        } = self.times;
        (ranks > 1 && total_ns > 0).then(|| Balance {
            min_ns: if calls < ranks { 0 } else { min_ns },
            mean_ns: total_ns / ranks,
            max_ns,
            slowest: self.slowest,
            imbalance: max_ns as f64 * ranks as f64 / total_ns as f64,
        })
    }
}

/// A row with its name, as the outputs show it.
#[derive(Serialize)]
pub(super) struct Line<T> {
    pub(super) name: Arc<str>,
    #[serde(flatten)]
    pub(super) times: Times,
    #[serde(flatten)]
    pub(super) own: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ranks: Option<Box<Balance>>,
    #[serde(flatten)]
    pub(super) metrics: Option<Box<MetricLine>>,
}

pub(super) fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// Rows by name.
#[derive(Default)]
pub(super) struct Rows<T>(BTreeMap<Arc<str>, (Row<T>, Spread)>);

impl<T: Merge> Rows<T> {
    pub(super) fn add(&mut self, name: Arc<str>, row: &Row<T>) {
        self.0.entry(name).or_default().0.merge(row);
    }

    /// The time of all rows.
    pub(super) fn total_ns(&self) -> u64 {
        let times = self.0.values().map(|(row, _)| row.times.total_ns);
        times.fold(0, u64::saturating_add)
    }

    /// With a rank, `other` is all that the rank has.
    fn merge(&mut self, other: &Self, rank: Option<u32>) {
        for (name, (row, _)) in &other.0 {
            let (sum, spread) = self.0.entry(Arc::clone(name)).or_default();
            sum.merge(row);
            if let Some(rank) = rank {
                spread.push(rank, row.times.total_ns);
            }
        }
    }

    /// The most time first.
    pub(super) fn lines(self, ranks: u64) -> Vec<Line<T>> {
        let line = |(name, (Row { times, own }, spread)): (_, (_, Spread))| Line {
            name,
            times,
            own,
            ranks: spread.balance(ranks).map(Box::new),
            metrics: None,
        };
        let mut lines: Vec<_> = self.0.into_iter().map(line).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.times.total_ns));
        lines
    }
}

/// The rows of a thread, a process, a rank or a whole recording.
#[derive(Default)]
pub(super) struct Tables {
    pub(super) api: Rows<Api>,
    pub(super) device: Rows<Device>,
}

impl Tables {
    pub(super) fn merge(&mut self, other: &Self, rank: Option<u32>) {
        self.api.merge(&other.api, rank);
        self.device.merge(&other.device, rank);
    }
}
