//! Hardware metrics, as a recording holds them. The recorder has calculated them, so a reader needs no driver.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What the values of a [`MetricEvent`] are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MetricGroup {
    /// Such as `ComputeBasic`.
    pub name: String,
    /// The time between two samples. A group of queries has none.
    pub period_ns: Option<u64>,
    /// The UUID of the root device that was sampled, in hexadecimal. A group of queries has none.
    pub gpu: Option<String>,
    /// One for each value.
    pub metrics: Vec<Metric>,
}

/// One column of a [`MetricGroup`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metric {
    /// Such as `GpuTime`.
    pub name: String,
    /// Such as `ns`.
    pub unit: String,
    /// How its values add up.
    pub summary: Summary,
}

/// How the values of a [`Metric`] add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Summary {
    /// They are summed, over time and over tiles.
    Sum,
    /// They are summed over time. Tiles run at once, so only one counts.
    Elapsed,
    /// They are averaged.
    Mean,
    /// They do not add up, or in a way that is newer than this crate.
    #[default]
    #[serde(other)]
    None,
}

/// A value of a [`Metric`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Number {
    /// A whole number, or a flag.
    Integer(u64),
    /// Any other.
    Float(f64),
}

impl Number {
    /// It as a float.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(it) => it as f64,
            Self::Float(it) => it,
        }
    }
}

/// A value for each metric of a group.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MetricValues {
    /// Their group. Records of one thread share it for as long as it stays the same.
    pub group: Arc<MetricGroup>,
    /// In the order of its metrics.
    pub numbers: Vec<Number>,
}

/// A record about hardware metrics. Times are those of the recording.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MetricEvent {
    /// The query of one execution of a kernel. Its [`Command`](crate::Command) is the thread's next, unless that found no room.
    #[non_exhaustive]
    Query {
        /// The kernel's name.
        name: Arc<str>,
        /// The id of the thread that appended it.
        thread: u32,
        /// The command's [`append_ns`](crate::Command::append_ns).
        append_ns: u64,
        /// Its values for the whole device, or why it has none.
        values: Result<MetricValues, Arc<str>>,
    },
    /// What a tile has counted in one period, or the stalls of one instruction since the last read.
    #[non_exhaustive]
    Sample {
        /// The start of the period. Stalls have the time of the read.
        time_ns: u64,
        /// The index of the tile.
        tile: u32,
        /// For stalls, the address of the instruction.
        address: Option<u64>,
        /// Its values.
        values: MetricValues,
    },
    /// The device has dropped samples.
    #[non_exhaustive]
    Gap {
        /// When that was noticed.
        time_ns: u64,
    },
    /// Which GPU a device of this process is, or is a tile of.
    #[non_exhaustive]
    Device {
        /// As in [`Command::device`](crate::Command::device).
        handle: u64,
        /// Its index among the tiles of the GPU, if it is one.
        tile: Option<u32>,
        /// As in [`MetricGroup::gpu`].
        gpu: String,
    },
    /// Where the code of a kernel starts.
    #[non_exhaustive]
    Code {
        /// When the kernel was made.
        time_ns: u64,
        /// As stall samples count it.
        address: u64,
        /// The kernel's name.
        name: String,
    },
}
