//! Recording each kernel's metrics with its command.

use std::sync::Arc;

use level_zero_metrics::{Group, NoValues, QuerySink, Value, Values};
use level_zero_timing::{Record, Sink};
use zetrace_format::{Metric, MetricGroup, Number, Summary};

use crate::device::{self, Recorder};
use crate::output;

pub(crate) fn describe(group: &Group) -> MetricGroup {
    let describe = |it: &level_zero_metrics::Metric| {
        let mut metric = Metric::default();
        (metric.name, metric.unit) = (it.name().into(), it.unit().into());
        metric.summary = match it.summary() {
            level_zero_metrics::Summary::Sum => Summary::Sum,
            level_zero_metrics::Summary::Elapsed => Summary::Elapsed,
            level_zero_metrics::Summary::Mean => Summary::Mean,
            _ => Summary::None,
        };
        metric
    };
    let mut described = MetricGroup::default();
    described.name = group.name().into();
    described.metrics = group.metrics().iter().map(describe).collect();
    described
}

pub(crate) fn number(value: Value) -> Number {
    match value {
        Value::Integer(it) => Number::Integer(it),
        Value::Bool(it) => Number::Integer(it.into()),
        other => Number::Float(other.to_f64()),
    }
}

/// What a thread has used before. A stream stores a group or a name again for each new `Arc`.
#[derive(Default)]
pub(crate) struct Known {
    groups: Vec<(Group, Arc<MetricGroup>)>,
    reasons: Vec<(NoValues, Arc<str>)>,
}

impl Known {
    fn group(&mut self, group: &Group) -> &Arc<MetricGroup> {
        let known = (self.groups.iter()).position(|it| it.0.handle() == group.handle());
        let index = known.unwrap_or_else(|| {
            // Devices of one kind share a description, so a thread that takes turns among them stores it once.
            let described = Arc::new(describe(group));
            let equal = self
                .groups
                .iter()
                .map(|it| &it.1)
                .find(|it| **it == described);
            (self.groups).push((group.clone(), equal.cloned().unwrap_or(described)));
            self.groups.len() - 1
        });
        &self.groups[index].1
    }

    fn reason(&mut self, reason: NoValues) -> &Arc<str> {
        let known = self.reasons.iter().position(|it| it.0 == reason);
        let index = known.unwrap_or_else(|| {
            let text = reason.to_string();
            (self.reasons).push((reason, text.lines().next().unwrap_or_default().into()));
            self.reasons.len() - 1
        });
        &self.reasons[index].1
    }
}

/// As [`Recorder`], with a record of its query before each kernel.
pub(crate) struct QueryRecorder;

impl QuerySink for QueryRecorder {
    fn record(&self, record: &Record, values: Result<Values<'_>, NoValues>) {
        output::with(|output| {
            device::fill(&mut output.command, record, &mut output.reasons);
            let values = match values {
                Err(NoValues::NoKernel) => return output.stream.command(&output.command),
                Err(reason) => Err(output.metrics.reason(reason)),
                Ok(values) => {
                    let numbers = values.iter().map(|it| number(it.1));
                    Ok((output.metrics.group(values.group()), numbers))
                }
            };
            output.stream.query(&output.command, values);
            output.stream.command(&output.command);
        });
    }

    fn submitted(&self, commands: u64) {
        Recorder.submitted(commands);
    }

    fn is_paused(&self) -> bool {
        Recorder.is_paused()
    }
}
