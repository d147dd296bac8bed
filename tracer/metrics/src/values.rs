//! The values of one execution, and the totals of many.

use crate::group::Group;
use crate::metric::{Metric, Summary, Value};

/// The values of one execution of a kernel. It has a report for each tile of its device.
#[derive(Clone, Copy, Debug)]
pub struct Values<'a> {
    group: &'a Group,
    /// One or more whole reports.
    reports: &'a [Value],
}

impl<'a> Values<'a> {
    pub(crate) fn new(group: &'a Group, reports: &'a [Value]) -> Option<Self> {
        let is_whole = reports.len().is_multiple_of(group.metrics().len());
        (is_whole && !reports.is_empty()).then_some(Self { group, reports })
    }

    /// Their group.
    pub fn group(self) -> &'a Group {
        self.group
    }

    /// Each metric with its value for the whole device, as its [`Summary`] combines the tiles.
    ///
    /// A metric that does not add up has the value of the first tile.
    pub fn iter(self) -> impl ExactSizeIterator<Item = (&'a Metric, Value)> {
        let metrics = self.group.metrics().iter().enumerate();
        metrics.map(move |(index, metric)| (metric, self.combined(index, metric.summary())))
    }

    /// The value that [`iter`](Self::iter) has for the metric with this name.
    pub fn get(self, name: &str) -> Option<Value> {
        self.iter().find(|it| it.0.name() == name).map(|it| it.1)
    }

    /// The report of each tile, in the order of [`Group::metrics`].
    pub fn tiles(self) -> impl ExactSizeIterator<Item = &'a [Value]> {
        self.reports.chunks_exact(self.group.metrics().len())
    }

    fn combined(self, index: usize, summary: Summary) -> Value {
        let (first, others) = (
            self.reports[index],
            self.tiles().skip(1).map(|it| it[index]),
        );
        let longer = |one: Value, other: Value| match other.to_f64() > one.to_f64() {
            true => other,
            false => one,
        };
        match summary {
            Summary::Sum => others.fold(first, Value::plus),
            Summary::Elapsed => others.fold(first, longer),
            Summary::Mean => {
                (others.fold(first, Value::plus)).divided_by(self.tiles().len() as u64)
            }
            Summary::None => first,
        }
    }
}

/// The values of many executions, summed or averaged as each metric's [`Summary`] says.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// Each metric that adds up, with its sum and its number of values.
    sums: Vec<(Metric, Value, u64)>,
    executions: u64,
}

impl Totals {
    /// Adds an execution. Metrics are matched by name, so it may be of any device.
    pub fn add(&mut self, values: Values<'_>) {
        self.executions += 1;
        let summable = values.iter().filter(|it| it.0.summary() != Summary::None);
        for (usual, (metric, value)) in summable.enumerate() {
            let is_it = |it: &(Metric, Value, u64)| it.0.name() == metric.name();
            let place = match self.sums.get(usual).is_some_and(is_it) {
                true => Some(usual),
                false => self.sums.iter().position(is_it),
            };
            match place.map(|index| &mut self.sums[index]) {
                Some((_, sum, count)) => (*sum, *count) = (sum.plus(value), *count + 1),
                None => self.sums.push((metric.clone(), value, 1)),
            }
        }
    }

    /// How many executions were added.
    pub fn executions(&self) -> u64 {
        self.executions
    }

    /// Each metric that adds up, with its sum or its mean.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Metric, Value)> {
        self.sums
            .iter()
            .map(|(metric, sum, count)| match metric.summary() {
                Summary::Mean => (metric, sum.divided_by(*count)),
                _ => (metric, *sum),
            })
    }
}
