//! The sums of a report. They saturate, since a damaged recording can hold any number.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use zetrace_format::{Call, Command, Timing};

use super::distribution::Distribution;
use super::metric_figures::MetricLine;
use super::shapes::{Properties, Shape};
use crate::text;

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
        add(&mut self.calls, other.calls);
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

#[derive(Default)]
pub(super) struct Row<T> {
    pub(super) times: Times,
    distribution: Distribution,
    pub(super) own: T,
}

impl<T: Merge> Row<T> {
    pub(super) fn merge(&mut self, other: &Self) {
        self.times.merge(&other.times);
        self.distribution.merge(&other.distribution);
        self.own.merge(&other.own);
    }

    #[inline]
    fn push_time(&mut self, nanos: u64) {
        self.times.push(nanos);
        self.distribution.add(nanos, 1);
    }
}

impl Row<Api> {
    #[inline]
    pub(super) fn push(&mut self, call: &Call<'_>) {
        match call.polls {
            None => self.push_time(call.duration_ns()),
            Some(polls) => {
                self.times.merge(&Times {
                    calls: polls.count,
                    total_ns: polls.total_ns,
                    min_ns: polls.min_ns,
                    max_ns: polls.max_ns,
                });
                self.distribution
                    .add(polls.total_ns / polls.count, polls.count);
            }
        }
        self.own.errors += u64::from(call.is_error()) * call.count();
    }
}

/// Whether another execution may have the same append. On an immediate command list, the append is the submission.
pub(super) fn may_repeat(command: &Command) -> bool {
    command.submit_ns != command.append_ns
}

impl Row<Device> {
    pub(super) fn push(&mut self, command: &Command) {
        self.own.kind = text::kind(command);
        let Timing::Timed { start_ns, end_ns } = command.timing else {
            self.own.untimed += 1;
            return;
        };
        self.push_time(end_ns - start_ns);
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) demangled: Option<Arc<str>>,
    #[serde(flatten)]
    pub(super) shape: Option<Shape>,
    #[serde(flatten)]
    pub(super) times: Times,
    pub(super) median_ns: Option<u64>,
    pub(super) p99_ns: Option<u64>,
    #[serde(flatten)]
    pub(super) properties: Option<Properties>,
    #[serde(flatten)]
    pub(super) own: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ranks: Option<Box<Balance>>,
    #[serde(flatten)]
    pub(super) metrics: Option<Box<MetricLine>>,
}

/// What has a row of its own. Only `--shapes` gives it a shape.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub(super) name: Arc<str>,
    pub(super) shape: Option<Shape>,
}

impl Key {
    pub(super) fn named(name: impl Into<Arc<str>>) -> Self {
        let name = name.into();
        Self { name, shape: None }
    }

    pub(super) fn of(command: &Command, with_shape: bool) -> Self {
        Self {
            name: Arc::clone(&command.name),
            shape: Shape::of(command).filter(|_| with_shape),
        }
    }
}

#[derive(Default)]
pub(super) struct Rows<T>(BTreeMap<Key, (Row<T>, Spread)>);

impl<T: Merge> Rows<T> {
    pub(super) fn row(&mut self, key: Key) -> &mut Row<T> {
        &mut self.0.entry(key).or_default().0
    }

    pub(super) fn add(&mut self, key: Key, row: &Row<T>) {
        self.row(key).merge(row);
    }

    /// The time of all rows.
    pub(super) fn total_ns(&self) -> u64 {
        let times = self.0.values().map(|(row, _)| row.times.total_ns);
        times.fold(0, u64::saturating_add)
    }

    /// With a rank, `other` is all that the rank has.
    fn merge(&mut self, other: &Self, rank: Option<u32>) {
        for (key, (row, _)) in &other.0 {
            let (sum, spread) = self.0.entry(key.clone()).or_default();
            sum.merge(row);
            if let Some(rank) = rank {
                spread.push(rank, row.times.total_ns);
            }
        }
    }

    /// The most time first.
    pub(super) fn lines(self, ranks: u64) -> Vec<Line<T>> {
        let line = |(key, (row, spread)): (Key, (Row<T>, Spread))| Line {
            name: key.name,
            demangled: None,
            shape: key.shape,
            times: row.times,
            median_ns: row
                .distribution
                .percentile(50)
                .map(|it| it.min(row.times.max_ns)),
            p99_ns: row
                .distribution
                .percentile(99)
                .map(|it| it.min(row.times.max_ns)),
            properties: None,
            own: row.own,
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
    pub(super) barriers: Rows<Device>,
}

impl Tables {
    pub(super) fn merge(&mut self, other: &Self, rank: Option<u32>) {
        self.api.merge(&other.api, rank);
        self.device.merge(&other.device, rank);
        self.barriers.merge(&other.barriers, rank);
    }
}
