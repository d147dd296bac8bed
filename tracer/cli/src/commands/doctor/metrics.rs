//! The part of `doctor` that asks for metrics. `run` uses it too, before it starts a program.

use std::time::Duration;

use anyhow::Result;
use level_zero::{Device, LevelZero, zet};
use level_zero_metrics::{Error, Group, Queries, Sampler, Sampling};
use serde::{Deserialize, Serialize};
use zetrace_format::SampleRequest;

use crate::text;

/// What a run wants to measure.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) queries: Option<String>,
    pub(crate) sample: Option<SampleRequest>,
    /// Whether to take the counters for a moment. A rank must not: another rank may have them by then.
    pub(crate) may_try: bool,
}

impl Request {
    pub(super) fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }
}

/// What the child has found.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) devices: usize,
    /// Whether any device lists groups.
    pub(super) has_groups: bool,
    /// The groups of each device, for people to read.
    pub(super) listing: String,
    /// Whether the group to be sampled has addresses.
    pub(super) has_stalls: bool,
    /// Why no device can do what was asked.
    pub(super) failure: Option<String>,
}

impl Answer {
    /// It fails if Level Zero does not start.
    pub(super) fn find(request: &Request) -> Result<Self> {
        let mut devices = Vec::new();
        for driver in LevelZero::load()?.drivers()? {
            devices.extend(driver.devices()?);
        }
        let mut answer = Self {
            devices: devices.len(),
            ..Self::default()
        };
        let (mut failure, mut is_usable) = (None, false);
        for device in devices {
            let groups = Group::all(device).inspect(|_| answer.has_groups = true);
            if let Ok(groups) = &groups {
                answer.listing += &list(&device.properties()?.name.to_string(), groups);
            }
            match groups.and_then(|_| try_on(device, request)) {
                Ok(has_stalls) => (is_usable, answer.has_stalls) = (true, has_stalls),
                // A device that has groups tells more.
                Err(error @ Error::NoGroups { .. }) => _ = failure.get_or_insert(error),
                Err(error) => failure = Some(error),
            }
        }
        if !is_usable {
            answer.failure = Some(failure.map_or("there is no device".into(), |it| it.to_string()));
        }
        Ok(answer)
    }
}

/// Tells whether the group to be sampled has addresses.
fn try_on(device: Device, request: &Request) -> Result<bool, Error> {
    let queries = request.queries.as_deref();
    let queries = (queries.map(|it| Group::find(device, it, Sampling::EventBased))).transpose()?;
    let (mut has_stalls, mut _sampler) = (false, None);
    if let Some(SampleRequest {
        group, period_ns, ..
    }) = &request.sample
    {
        let found = Group::find(device, group, Sampling::TimeBased)?;
        has_stalls = found
            .metrics()
            .iter()
            .any(|it| it.kind() == zet::MetricType::IP);
        // Trying both is what shows a conflict, and then the run would fail in any case.
        if request.may_try
            || queries
                .as_ref()
                .is_some_and(|it| it.domain() == found.domain())
        {
            _sampler = Some(Sampler::open(
                device,
                group,
                Duration::from_nanos(*period_ns),
            )?);
        }
    }
    if let Some(group) = queries.filter(|_| request.may_try || _sampler.is_some()) {
        Queries::check(device, group.name())?;
    }
    Ok(has_stalls)
}

fn list(device: &str, groups: &[Group]) -> String {
    let mut text = format!("  {device}:\n");
    for (index, group) in groups.iter().enumerate() {
        let is_same = |it: &&Group| it.name() == group.name();
        let has = |sampling| {
            groups
                .iter()
                .filter(is_same)
                .any(|it| it.supports(sampling))
        };
        let options = match (has(Sampling::EventBased), has(Sampling::TimeBased)) {
            _ if groups[..index].iter().any(|it| is_same(&it)) => continue,
            (true, true) => "--metrics and --sample",
            (true, false) => "--metrics",
            (false, true) => "--sample",
            (false, false) => continue,
        };
        let metrics = text::counted(group.metrics().len() as u64, "metric");
        let (name, description) = (group.name(), group.description());
        text += &format!("    {name}, for {options}, has {metrics}: {description}\n");
    }
    text
}
