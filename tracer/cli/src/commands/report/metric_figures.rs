//! The sums of hardware metrics, and the form in which the outputs show them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use zetrace_format::{Metric, MetricGroup, MetricValues, Summary};

/// The addresses that a kernel's row names.
const TOP_ADDRESSES: usize = 10;
/// Of the counts of a stall sample, the one that is no stall.
const NO_STALL: &str = "Active";

type Query = Result<MetricValues, Arc<str>>;

/// `measured + unmeasured` executions had a query. `attributed` samples belong to a row, and `shared` ones to several.
#[derive(Default, Serialize)]
pub(super) struct MetricTotals {
    pub(super) measured: u64,
    pub(super) unmeasured: u64,
    pub(super) reasons: BTreeMap<Arc<str>, u64>,
    pub(super) samples: u64,
    pub(super) attributed: u64,
    pub(super) shared: u64,
    pub(super) gaps: u64,
    /// The period that the driver has chosen.
    pub(super) period_ns: Option<u64>,
    units: BTreeMap<String, String>,
    #[serde(skip)]
    last_group: Option<Arc<MetricGroup>>,
}

impl MetricTotals {
    pub(super) fn add_query(&mut self, values: &Query) {
        match values {
            Ok(values) => {
                self.measured += 1;
                self.note_group(&values.group);
            }
            Err(reason) => {
                self.unmeasured += 1;
                *self.reasons.entry(Arc::clone(reason)).or_default() += 1;
            }
        }
    }

    pub(super) fn add_sample(&mut self, group: &Arc<MetricGroup>) {
        self.samples += 1;
        self.period_ns = group.period_ns;
        self.note_group(group);
    }

    /// The metrics that add up, sorted.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.units.keys().map(String::as_str)
    }

    fn note_group(&mut self, group: &Arc<MetricGroup>) {
        if !self
            .last_group
            .as_ref()
            .is_some_and(|it| Arc::ptr_eq(it, group))
        {
            let shown = group
                .metrics
                .iter()
                .filter(|it| it.summary != Summary::None);
            (self.units).extend(shown.map(|it| (it.name.clone(), it.unit.clone())));
            self.last_group = Some(Arc::clone(group));
        }
    }
}

/// The sum and the number of the values of each metric, in the order in which they first came.
#[derive(Clone, Default)]
struct Sums(Vec<(Metric, f64, u64)>);

impl Sums {
    /// `usual` is where the metric is likely to be.
    fn add(&mut self, usual: usize, metric: &Metric, sum: f64, count: u64) {
        let is_it = |it: &(Metric, f64, u64)| it.0.name == metric.name;
        let place = match self.0.get(usual).is_some_and(is_it) {
            true => Some(usual),
            false => self.0.iter().position(is_it),
        };
        match place.map(|index| &mut self.0[index]) {
            Some(it) => (it.1, it.2) = ((it.1 + sum).clamp(f64::MIN, f64::MAX), it.2 + count),
            None => self.0.push((metric.clone(), sum, count)),
        }
    }

    fn add_all(
        &mut self,
        group: &MetricGroup,
        numbers: impl Iterator<Item = f64>,
        is_further_tile: bool,
    ) {
        let summable = group
            .metrics
            .iter()
            .zip(numbers)
            .filter(|it| it.0.summary != Summary::None);
        for (index, (metric, number)) in summable.enumerate() {
            if number.is_finite() && !(is_further_tile && metric.summary == Summary::Elapsed) {
                self.add(index, metric, number, 1);
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        for (index, (metric, sum, count)) in other.0.iter().enumerate() {
            self.add(index, metric, *sum, *count);
        }
    }

    fn figures(&self) -> Figures {
        let figure = |(metric, sum, count): &(Metric, f64, u64)| match metric.summary {
            Summary::Mean => (metric.clone(), sum / *count as f64),
            _ => (metric.clone(), *sum),
        };
        Figures(self.0.iter().map(figure).collect())
    }
}

/// The metrics of one kernel, copy or fill.
#[derive(Clone, Default)]
pub(super) struct MetricRow {
    queried: Sums,
    sampled: Sums,
    measured: u64,
    unmeasured: u64,
    samples: u64,
    /// By the offset from the kernel's start.
    stalls: BTreeMap<u64, Sums>,
}

impl MetricRow {
    pub(super) fn add_query(&mut self, values: &Query) {
        match values {
            Ok(values) => {
                self.measured += 1;
                self.queried.add_all(&values.group, numbers(values), false);
            }
            Err(_) => self.unmeasured += 1,
        }
    }

    pub(super) fn add_sample(
        &mut self,
        group: &MetricGroup,
        numbers: impl Iterator<Item = f64>,
        is_further_tile: bool,
    ) {
        self.samples += 1;
        self.sampled.add_all(group, numbers, is_further_tile);
    }

    pub(super) fn add_stalls(&mut self, offset: u64, values: &MetricValues) {
        self.add_sample(&values.group, numbers(values), false);
        (self.stalls.entry(offset).or_default()).add_all(&values.group, numbers(values), false);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.queried.merge(&other.queried);
        self.sampled.merge(&other.sampled);
        self.measured += other.measured;
        self.unmeasured += other.unmeasured;
        self.samples += other.samples;
        for (offset, sums) in &other.stalls {
            self.stalls.entry(*offset).or_default().merge(sums);
        }
    }

    pub(super) fn line(&self) -> MetricLine {
        let address = |(&offset, sums): (&u64, &Sums)| {
            let Figures(mut kinds) = sums.figures();
            kinds.retain(|it| it.1 > 0.0 && it.0.name != NO_STALL);
            kinds.sort_by(|a, b| b.1.total_cmp(&a.1));
            Stalls {
                offset,
                count: kinds.iter().map(|it| it.1).sum::<f64>() as u64,
                kinds: Figures(kinds),
            }
        };
        let mut stalls = Vec::from_iter(self.stalls.iter().map(address).filter(|it| it.count > 0));
        stalls.sort_by_key(|it| std::cmp::Reverse(it.count));
        stalls.truncate(TOP_ADDRESSES);
        // Both groups may have a metric such as `GpuTime`, and the queries' value is the exact one.
        let (Figures(queried), Figures(mut sampled)) =
            (self.queried.figures(), self.sampled.figures());
        sampled.retain(|it| queried.iter().all(|other| other.0.name != it.0.name));
        MetricLine {
            metrics: Figures([queried, sampled].concat()),
            measured: self.measured,
            unmeasured: self.unmeasured,
            samples: self.samples,
            stalls,
        }
    }
}

fn numbers(values: &MetricValues) -> impl Iterator<Item = f64> {
    values.numbers.iter().map(|it| it.to_f64())
}

/// What a row of the report gains. Its fields are keys of the JSON.
#[derive(Serialize)]
pub(super) struct MetricLine {
    pub(super) metrics: Figures,
    pub(super) measured: u64,
    pub(super) unmeasured: u64,
    pub(super) samples: u64,
    /// The most stalls first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) stalls: Vec<Stalls>,
}

/// The stalls of one instruction.
#[derive(Serialize)]
pub(super) struct Stalls {
    pub(super) offset: u64,
    pub(super) count: u64,
    /// The most frequent first.
    pub(super) kinds: Figures,
}

/// Each metric with its sum or its mean. In JSON, it is an object by name.
pub(super) struct Figures(pub(super) Vec<(Metric, f64)>);

/// The number, if it is a whole one.
pub(super) fn whole(number: f64) -> Option<u64> {
    (number as u64 as f64 == number).then_some(number as u64)
}

impl Serialize for Figures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = |number| whole(number).map_or(number.into(), serde_json::Value::from);
        serializer.collect_map(self.0.iter().map(|it| (&it.0.name, json(it.1))))
    }
}
