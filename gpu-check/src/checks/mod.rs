//! The checks. Each runs in a child process of its own, on one device.

mod metrics;
mod results;
mod times;
mod zetrace;

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use level_zero::{Device, LevelZero};
use serde::{Deserialize, Serialize};

use crate::machine;
use crate::verdict::Verdict;
pub(crate) use zetrace::count_own_calls;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Check {
    /// Copies and fills give the right bytes in device, host and shared memory
    Copies,
    /// A SPIR-V kernel computes the right values
    Kernel,
    /// A launch with arguments works by the driver's route
    Routes,
    /// The device's global timestamps keep pace with the host's clock
    Clock,
    /// Device timing times each kernel and copy of a stream, in order
    Timing,
    /// Device timing works with each kind of command list and signal event
    TimingEvents,
    /// A long kernel's device time agrees with the host's wait for it
    Durations,
    /// zetrace's layer records each call, and times each command
    ZetraceLayer,
    /// zetrace does the same through Intel's tracing layer
    ZetraceZel,
    /// Sysman finds the device
    Sysman,
    /// A metric query gives values for each kernel
    MetricQueries,
    /// A metric streamer gives samples on the host's clock
    MetricSamples,
}

impl Check {
    pub(crate) fn name(self) -> String {
        let value = self.to_possible_value().expect("no check is hidden");
        value.get_name().to_owned()
    }

    /// The variable that must be 1 before Level Zero starts.
    pub(crate) fn variable(self) -> Option<&'static str> {
        matches!(self, Self::MetricQueries | Self::MetricSamples).then_some("ZET_ENABLE_METRICS")
    }

    /// An error is a failure of the check. `traced` is a command that runs [`count_own_calls`].
    pub(crate) fn run(self, id: DeviceId, zetrace: &Path, traced: &Command) -> Result<Verdict> {
        let check = match self {
            Self::ZetraceLayer => return zetrace::record(zetrace, "layer", traced),
            Self::ZetraceZel => return zetrace::record(zetrace, "zel", traced),
            Self::Copies => results::copies,
            Self::Kernel => results::kernel,
            Self::Routes => results::routes,
            Self::Sysman => results::sysman,
            Self::Clock => times::clock,
            Self::Timing => times::timing,
            Self::TimingEvents => times::timing_events,
            Self::Durations => times::durations,
            Self::MetricQueries => metrics::queries,
            Self::MetricSamples => metrics::samples,
        };
        let open = || -> Result<_> {
            let lz = LevelZero::load()?;
            Ok((lz, id.find(&lz)?))
        };
        match (open(), self.variable()) {
            (Ok((lz, device)), _) => check(&lz, device),
            // Intel's driver does not start if it cannot offer the metrics.
            (Err(error), Some(name)) => Ok(Verdict::Skip(format!("under {name}=1: {error}"))),
            (Err(error), None) => Err(error),
        }
    }
}

/// Names a device across processes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct DeviceId {
    pub(crate) index: usize,
    /// How many devices the survey found. With another number, `index` could mean another device.
    pub(crate) count: usize,
}

impl DeviceId {
    fn find(self, lz: &LevelZero) -> Result<Device> {
        let devices = machine::devices(lz)?;
        ensure!(
            devices.len() == self.count && self.index < self.count,
            "the drivers have {} devices, and had {} at the start",
            devices.len(),
            self.count
        );
        Ok(devices[self.index])
    }
}
