//! What commands add to the metrics, and the reports that follow from that.

use std::collections::HashMap;
use std::ops::Range;

use super::activity::{BUSY_MHZ, IDLE_MHZ};
use super::work::Action;
use crate::counters::{self as word, COUNTERS, Domain, Report, Rule, WORDS};

/// The sub-devices of a root device.
pub(crate) const TILES: usize = 2;
/// As in the device's properties.
const SIMD_WIDTH: f64 = 16.0;
const THREADS_OF_A_TILE: f64 = 256.0;
/// The room for each kernel's code, and where the first starts.
const KERNEL_SIZE: u64 = 1 << 16;
const FIRST_KERNEL: u64 = 0x8000_0001_0000;

/// What is known of kernels, by their names.
#[derive(Default)]
pub(crate) struct Kernels {
    set: HashMap<String, Vec<(Domain, usize, f64)>>,
    addresses: HashMap<String, u64>,
}

impl Kernels {
    /// Each execution of the kernel has this value from now on.
    pub(crate) fn set(&mut self, name: String, (domain, word): (Domain, usize), value: f64) {
        let values = self.set.entry(name).or_default();
        values.retain(|it| (it.0, it.1) != (domain, word));
        values.push((domain, word, value));
    }

    pub(crate) fn address(&mut self, name: &str) -> u64 {
        if let Some(&known) = self.addresses.get(name) {
            return known;
        }
        let next = FIRST_KERNEL + self.addresses.len() as u64 * KERNEL_SIZE;
        self.addresses.insert(name.to_owned(), next);
        next
    }
}

/// The metrics of one execution, in one domain.
#[derive(Clone)]
pub(super) struct Usage {
    pub(super) span: [u64; 2],
    pub(super) tiles: Range<usize>,
    values: [f64; WORDS],
}

impl Usage {
    /// It is `None` if the command adds nothing to the domain.
    pub(super) fn of(
        action: &Action,
        span: [u64; 2],
        tiles: Range<usize>,
        domain: Domain,
        kernels: &mut Kernels,
    ) -> Option<Self> {
        let (nanos, mut values) = ((span[1] - span[0]) as f64, [0.0; WORDS]);
        if domain == Domain::Counters {
            values[word::GPU_TIME] = nanos;
            values[word::CLOCKS] = (nanos * f64::from(BUSY_MHZ) / 1e3).round();
            (values[word::MHZ], values[word::BUSY]) = (BUSY_MHZ.into(), 100.0);
        }
        match (action, domain) {
            (Action::Kernel(dispatch), Domain::Counters) => {
                let [groups, size] = dispatch.shape().map(|it| it.map(f64::from));
                let per_group = (size.iter().product::<f64>() / SIMD_WIDTH).ceil();
                let threads = groups.iter().product::<f64>() * per_group;
                let room = THREADS_OF_A_TILE * tiles.len() as f64;
                (values[word::ACTIVE], values[word::STALL]) = (80.0, 20.0);
                values[word::OCCUPANCY] = 100.0 * (threads / room).min(1.0);
                values[word::THREADS] = threads;
            }
            (Action::Kernel(dispatch), Domain::Stalls) => {
                values[word::IP] = (kernels.address(dispatch.name()) as u32).into();
                values[word::STALL_ACTIVE] = (nanos * 0.008).round();
                values[word::STALL_SEND] = (nanos * 0.002).round();
            }
            (Action::Copy(_) | Action::Fill { .. }, Domain::Counters) => {
                let bytes = action.bytes() as f64;
                let is_copy = matches!(action, Action::Copy(_));
                for (read, written) in word::BYTES_READ.into_iter().zip(word::BYTES_WRITTEN) {
                    (values[read], values[written]) = (if is_copy { bytes } else { 0.0 }, bytes);
                }
            }
            _ => return None,
        }
        if let Action::Kernel(dispatch) = action
            && let Some(set) = kernels.set.get(dispatch.name())
        {
            let own = set.iter().filter(|it| it.0 == domain);
            own.for_each(|&(_, word, value)| values[word] = value);
        }
        Some(Self {
            span,
            tiles,
            values,
        })
    }

    /// The part of a count that falls to a tile between two times. The parts add up exactly.
    fn part(&self, word: usize, rule: Rule, tile: usize, [from, to]: [u64; 2]) -> f64 {
        let mut total = self.values[word];
        if rule == Rule::Shared {
            let up_to = |tile: usize| {
                (total * (tile - self.tiles.start) as f64 / self.tiles.len() as f64).ceil()
            };
            total = up_to(tile + 1) - up_to(tile);
        }
        let [start, end] = self.span;
        let until = |time: u64| match time {
            _ if time <= start => 0.0,
            _ if time >= end => total,
            _ => (total * (time - start) as f64 / (end - start) as f64).floor(),
        };
        until(to) - until(from)
    }

    /// A report for each kind of stall that it has between two times. Each kind has its own instruction.
    pub(super) fn stalls(&self, tile: usize, times: [u64; 2]) -> impl Iterator<Item = Report> {
        (word::STALL_ACTIVE..word::STALLS.len()).filter_map(move |kind| {
            let mut report = Report::default();
            report[word::IP] = (self.values[word::IP] as u64 + 16 * kind as u64) / 8;
            report[kind] = self.part(kind, Rule::Shared, tile, times) as u64;
            (report[kind] > 0).then_some(report)
        })
    }
}

/// What a tile has counted in a query, or in one period of a streamer.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    /// Each level is weighted by its time.
    values: [f64; WORDS],
    busy_nanos: f64,
}

impl Totals {
    /// Adds the part of an execution that lies between two times.
    pub(super) fn add(&mut self, usage: &Usage, tile: usize, times: [u64; 2]) {
        let nanos = times[1].min(usage.span[1]) - times[0].max(usage.span[0]);
        self.busy_nanos += nanos as f64;
        for (word, metric) in COUNTERS.iter().enumerate() {
            self.values[word] += match metric.rule {
                _ if usage.values[word] == 0.0 => 0.0,
                Rule::Level => usage.values[word] * nanos as f64,
                rule => usage.part(word, rule, tile, times),
            };
        }
    }

    /// The report of a query, which counts only the time of its commands, or else of a whole period.
    pub(super) fn report(mut self, begin_ns: u64, period: Option<u64>) -> Report {
        let nanos = period.map_or(0.0, |it| it as f64).max(self.busy_nanos);
        self.values[word::MHZ] += (nanos - self.busy_nanos) * f64::from(IDLE_MHZ);
        if let Some(period) = period {
            self.values[word::GPU_TIME] = period as f64;
            self.values[word::CLOCKS] = self.values[word::MHZ] / nanos * period as f64 / 1e3;
        }
        let mut report = Report::default();
        for (word, metric) in COUNTERS.iter().enumerate() {
            report[word] = metric.encode(match metric.rule {
                Rule::Level => self.values[word] / nanos.max(1.0),
                _ => self.values[word],
            });
        }
        report[word::BEGIN_TIME] = begin_ns;
        report
    }
}
