//! Facts: what the recorder has found out about devices, queues, kernels and threads.
//!
//! They are recorded whatever the filters, and during a pause, because later records need them.

use serde::{Deserialize, Serialize};

/// One fact. Times are those of the recording.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[doc(hidden)]
#[allow(missing_docs)]
pub enum Fact {
    Device(Device),
    Queue(Queue),
    Kernel(Kernel),
    /// A hash of the input and the options of the module that the thread's last call has built.
    Build(u64),
    ThreadName(String),
    /// The program has paused or resumed its own recording.
    Collection {
        time_ns: u64,
        is_paused: bool,
    },
}

/// A root device or a tile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Device {
    /// Its handle in this process.
    pub handle: u64,
    /// `GPU`, `NPU` or `device`.
    pub kind: String,
    /// The index of its root device among those of its kind that the process sees.
    pub index: u32,
    /// Its index among the tiles of its root device, if it is one.
    pub tile: Option<u32>,
    /// The name that the driver gives it.
    pub name: String,
    /// Its PCI address, as in `0000:3a:00.0`, if the driver tells it.
    pub pci: Option<String>,
    /// Its UUID, in hexadecimal.
    pub uuid: String,
    /// The versions of its driver, for people to read.
    pub driver: String,
}

/// A command queue or an immediate command list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Queue {
    /// When it was made. An earlier one may have had its handle.
    pub time_ns: u64,
    /// Its handle.
    pub handle: u64,
    /// Its kind of queue group and its index there, as in `compute 0`.
    pub engine: String,
}

/// A kernel, as it was when it was made. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Kernel {
    /// When it was made. An earlier one may have had its handle.
    pub time_ns: u64,
    /// Its handle.
    pub handle: u64,
    /// Its own name.
    pub name: String,
    /// Its `maxSubgroupSize`.
    pub simd: u32,
    /// The local memory of a group, without that of arguments.
    pub local: u32,
    /// The private memory of a thread.
    pub private: u32,
    /// The memory for registers that did not fit.
    pub spill: u32,
    /// Whether its module was compiled from SPIR-V at run time, if the recorder saw it made.
    pub jit: Option<bool>,
}
