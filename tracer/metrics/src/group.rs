//! The groups of a device.
//!
//! A *group* is a set of metrics that a device counts together, by queries or by samples.

use std::sync::Arc;

use level_zero::{CallError, Device, list, query, zet};

use crate::error::Error;
use crate::metric::Metric;

/// A way to read a group. Intel's driver has a group of each name for each way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampling {
    /// By [`Queries`](crate::Queries), around each kernel.
    EventBased,
    /// By a [`Sampler`](crate::Sampler), over time.
    TimeBased,
}

impl Sampling {
    pub(crate) fn purpose(self) -> &'static str {
        match self {
            Self::EventBased => "queries",
            Self::TimeBased => "sampling",
        }
    }
}

/// Metrics of one device that are read together. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group(Arc<Properties>);

#[derive(Debug, PartialEq, Eq)]
struct Properties {
    device: Device,
    handle: zet::MetricGroupHandle,
    name: String,
    description: String,
    sampling: zet::MetricGroupSamplingTypeFlags,
    domain: u32,
    metrics: Vec<Metric>,
}

impl Group {
    /// The groups of a device. There is at least one.
    ///
    /// It needs `ZET_ENABLE_METRICS=1` before Level Zero starts, or else [`enable`].
    pub fn all(device: Device) -> Result<Vec<Self>, Error> {
        let groups = listed(device)?.into_iter().map(Self::new);
        Ok(groups.collect::<Result<_, _>>()?)
    }

    /// The group with this name that can be read in this way. The error lists the known ones.
    pub fn find(device: Device, name: &str, sampling: Sampling) -> Result<Self, Error> {
        let mut known = Vec::new();
        for group in listed(device)? {
            let properties = group.properties()?;
            if !allows(properties.sampling_type, sampling) {
                continue;
            } else if properties.name.as_bytes() == name.as_bytes() {
                return Ok(Self::new(group)?);
            }
            known.push(properties.name.to_string());
        }
        Err(Error::UnknownGroup {
            name: name.to_owned(),
            purpose: sampling.purpose(),
            known,
        })
    }

    fn new(listed @ Listed(device, handle): Listed) -> Result<Self, CallError> {
        let (ze, group) = (device.driver(), listed.properties()?);
        // SAFETY: the driver has listed the group, and `list` gives a count and an array that fit.
        let metrics = list(|count, out| unsafe { ze.zet_metric_get(handle, count, out) })?;
        let describe = |metric| {
            // SAFETY: the driver has listed the metric, and `query` gives a struct with its `stype`.
            let properties = query(|out| unsafe { ze.zet_metric_get_properties(metric, out) });
            properties.map(|it| Metric::new(&it))
        };
        Ok(Self(Arc::new(Properties {
            device,
            handle,
            name: group.name.to_string(),
            description: group.description.to_string(),
            sampling: group.sampling_type,
            domain: group.domain,
            metrics: metrics
                .into_iter()
                .map(describe)
                .collect::<Result<_, _>>()?,
        })))
    }

    /// Such as `ComputeBasic`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What the driver says of it.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// Its metrics, in the order of their values.
    pub fn metrics(&self) -> &[Metric] {
        &self.0.metrics
    }

    /// Whether it can be read in this way.
    pub fn supports(&self, sampling: Sampling) -> bool {
        allows(self.0.sampling, sampling)
    }

    /// The hardware that it needs. A device reads one group of each domain at a time.
    pub fn domain(&self) -> u32 {
        self.0.domain
    }

    /// Its device.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// Its handle, for the driver's methods.
    pub fn handle(&self) -> zet::MetricGroupHandle {
        self.0.handle
    }
}

/// Enables the metrics of a device without `ZET_ENABLE_METRICS`, which Intel's driver can do from 25.31.
///
/// Call it before the program makes command lists. With no GPU behind it, that driver crashes here.
pub fn enable(device: Device) -> Result<(), Error> {
    // SAFETY: the device is this driver's.
    Ok(unsafe {
        device
            .driver()
            .zet_device_enable_metrics_exp(device.handle())
    }?)
}

fn allows(flags: zet::MetricGroupSamplingTypeFlags, sampling: Sampling) -> bool {
    flags.contains(match sampling {
        Sampling::EventBased => zet::MetricGroupSamplingTypeFlags::EVENT_BASED,
        Sampling::TimeBased => zet::MetricGroupSamplingTypeFlags::TIME_BASED,
    })
}

fn listed(owner: Device) -> Result<Vec<Listed>, Error> {
    let (ze, device) = (owner.driver(), owner.handle());
    // SAFETY: the device is this driver's, and `list` gives a count and an array that fit.
    let answer = list(|count, out| unsafe { ze.zet_metric_group_get(device, count, out) });
    match answer {
        Ok(handles) if !handles.is_empty() => {
            Ok(handles.iter().map(|&it| Listed(owner, it)).collect())
        }
        other => Err(Error::NoGroups { cause: other.err() }),
    }
}

/// A group that its device has listed. It lives as long as the driver.
#[derive(Clone, Copy)]
struct Listed(Device, zet::MetricGroupHandle);

impl Listed {
    fn properties(self) -> Result<zet::MetricGroupProperties, CallError> {
        // SAFETY: the group is alive, and `query` gives a struct with its `stype`.
        query(|out| unsafe { self.0.driver().zet_metric_group_get_properties(self.1, out) })
    }
}
