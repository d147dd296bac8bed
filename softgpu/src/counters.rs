//! The simulated metrics and their groups. A *report* is the raw data of one query or period on one tile. It is
//! an array of 64-bit *words*.

use level_zero_api::zet::{MetricType, ValueType};

/// A report has a word for each metric of `ComputeBasic`, whatever its group shows.
pub(crate) const WORDS: usize = 16;
pub(crate) const REPORT_SIZE: usize = size_of::<Report>();
pub(crate) type Report = [u64; WORDS];

/// The words of a report.
pub(crate) const GPU_TIME: usize = 0;
pub(crate) const CLOCKS: usize = 1;
pub(crate) const MHZ: usize = 2;
pub(crate) const BUSY: usize = 3;
pub(crate) const ACTIVE: usize = 4;
pub(crate) const STALL: usize = 5;
pub(crate) const OCCUPANCY: usize = 6;
pub(crate) const THREADS: usize = 7;
pub(crate) const BYTES_READ: [usize; 2] = [8, 10];
pub(crate) const BYTES_WRITTEN: [usize; 2] = [9, 11];
pub(crate) const BEGIN_TIME: usize = 12;

/// The words of a report of `EuStallSampling`.
pub(crate) const IP: usize = 0;
pub(crate) const STALL_ACTIVE: usize = 1;
pub(crate) const STALL_SEND: usize = 4;

/// How a metric follows from the commands in an interval.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Each tile counts all of it.
    Elapsed,
    /// The tiles that run a command share it.
    Shared,
    /// A mean over time.
    Level,
    /// A time or an address, which no test can set.
    Label,
}

pub(crate) struct Metric {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) unit: &'static str,
    pub(crate) kind: MetricType,
    pub(crate) rule: Rule,
}

impl Metric {
    /// A word holds the bits of a value of this type.
    pub(crate) fn value_type(&self) -> ValueType {
        match self.unit {
            "percent" => ValueType::FLOAT32,
            _ => ValueType::UINT64,
        }
    }

    pub(crate) fn encode(&self, value: f64) -> u64 {
        match self.value_type() {
            ValueType::FLOAT32 => (value as f32).to_bits().into(),
            _ => value.round() as u64,
        }
    }
}

macro_rules! metrics {
    ($($name:ident $unit:literal $kind:ident $rule:ident $description:literal;)*) => {
        &[$(Metric {
            name: stringify!($name),
            description: $description,
            unit: $unit,
            kind: MetricType::$kind,
            rule: Rule::$rule,
        }),*]
    };
}

/// In the order of their words. PAPI averages a metric whose description has "Average" or "percentage".
pub(crate) const COUNTERS: &[Metric] = metrics! {
    GpuTime "ns" DURATION Elapsed "Simulated time of the measurement.";
    GpuCoreClocks "cycles" EVENT Elapsed "Simulated clock cycles in that time.";
    AvgGpuCoreFrequencyMHz "MHz" EVENT Level "Average of the simulated frequency.";
    GPU_BUSY "percent" DURATION Level "Simulated percentage of the time with a command running.";
    XVE_ACTIVE "percent" DURATION Level "Simulated percentage of the time in which vector engines execute.";
    XVE_STALL "percent" DURATION Level "Simulated percentage of the time in which vector engines wait.";
    XVE_THREADS_OCCUPANCY_ALL "percent" DURATION Level "Simulated percentage of the hardware threads in use.";
    XVE_COMPUTE_THREAD_COUNT "threads" EVENT Shared "Simulated hardware threads that kernels start.";
    L3_BYTE_READ "bytes" THROUGHPUT Shared "Simulated bytes read through the cache.";
    L3_BYTE_WRITE "bytes" THROUGHPUT Shared "Simulated bytes written through the cache.";
    GPU_MEMORY_BYTE_READ "bytes" THROUGHPUT Shared "Simulated bytes read from memory.";
    GPU_MEMORY_BYTE_WRITE "bytes" THROUGHPUT Shared "Simulated bytes written to memory.";
    QueryBeginTime "ns" TIMESTAMP Label "Start of the measurement, on the metric clock.";
};

pub(crate) const STALLS: &[Metric] = metrics! {
    IP "Address" IP Label "Simulated address of an instruction, divided by 8.";
    Active "Events" EVENT Shared "Simulated samples in which it executes.";
    ControlStall "Events" EVENT Shared "Simulated samples in which it waits for a branch.";
    PipeStall "Events" EVENT Shared "Simulated samples in which it waits for a pipeline.";
    SendStall "Events" EVENT Shared "Simulated samples in which it waits to send a message.";
    DistStall "Events" EVENT Shared "Simulated samples in which it waits for an earlier instruction.";
    SbidStall "Events" EVENT Shared "Simulated samples in which it waits for the scoreboard.";
    SyncStall "Events" EVENT Shared "Simulated samples in which it waits for other threads.";
    InstrFetchStall "Events" EVENT Shared "Simulated samples in which it has yet to be fetched.";
    OtherStall "Events" EVENT Shared "Simulated samples in which it waits for anything else.";
};

/// The hardware behind a group. Only one group of each can be active.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Domain {
    Counters = 1,
    Stalls = 100,
}

impl Domain {
    pub(crate) fn metrics(self) -> &'static [Metric] {
        match self {
            Self::Counters => COUNTERS,
            Self::Stalls => STALLS,
        }
    }

    /// The domain and the word of a metric that a test may set.
    pub(crate) fn find(name: &str) -> Result<(Self, usize), String> {
        let words = |domain: Self| {
            let all = domain.metrics().iter().enumerate();
            let settable = all.filter(|(_, it)| it.rule != Rule::Label);
            settable.map(move |(word, it)| (it.name, (domain, word)))
        };
        let all = || words(Self::Counters).chain(words(Self::Stalls));
        all().find(|it| it.0 == name).map(|it| it.1).ok_or_else(|| {
            let known = Vec::from_iter(all().map(|it| it.0)).join(", ");
            format!("cannot set a metric {name:?}; the metrics are {known}")
        })
    }
}

pub(crate) struct Group {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) domain: Domain,
    /// Whether it is for streamers, or else for queries.
    pub(crate) is_time_based: bool,
    /// The word of each of its metrics.
    pub(crate) words: &'static [usize],
}

const fn compute_basic(is_time_based: bool) -> Group {
    Group {
        name: "ComputeBasic",
        description: "Simulated time, activity and memory traffic",
        domain: Domain::Counters,
        is_time_based,
        words: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12],
    }
}

const fn memory_profile(is_time_based: bool) -> Group {
    Group {
        name: "MemoryProfile",
        description: "Simulated memory traffic",
        words: &[0, 1, 2, 8, 9, 10, 11, 12],
        ..compute_basic(is_time_based)
    }
}

/// As on Intel's driver, a name has one group for streamers and another for queries.
pub(crate) const GROUPS: &[Group] = &[
    compute_basic(true),
    compute_basic(false),
    memory_profile(true),
    memory_profile(false),
    Group {
        name: "EuStallSampling",
        description: "Simulated stalls, by the address of the instruction",
        domain: Domain::Stalls,
        is_time_based: true,
        words: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9],
    },
];

/// Starts the raw data of several tiles. The size of each tile's data follows, and then that data.
const MAGIC: [u8; 8] = *b"\xffTILES\xff\xff";

pub(crate) fn header_size(tiles: usize) -> usize {
    if tiles > 1 { 8 + 8 * tiles } else { 0 }
}

/// Writes raw data to the start of `out`, which has room for it, and gives its size.
pub(crate) fn pack(
    out: &mut [u8],
    counts: &[usize],
    reports: impl Iterator<Item = Report>,
) -> usize {
    let mut size = 0;
    let mut put = |bytes: &[u8]| {
        out[size..size + bytes.len()].copy_from_slice(bytes);
        size += bytes.len();
    };
    if counts.len() > 1 {
        put(&MAGIC);
        for count in counts {
            put(&((count * REPORT_SIZE) as u64).to_ne_bytes());
        }
    }
    reports.for_each(|report| put(report.map(u64::to_ne_bytes).as_flattened()));
    size
}

/// The data of each of `N` tiles, and how many tiles have data. It gives `None` for part of a report.
pub(crate) fn unpack<const N: usize>(raw: &[u8]) -> Option<([&[u8]; N], usize)> {
    let mut tiles = [&raw[..0]; N];
    let count = match raw.strip_prefix(&MAGIC) {
        None => {
            tiles[0] = raw;
            1
        }
        Some(rest) => {
            let (sizes, mut data) = rest.split_at_checked(8 * N)?;
            for (tile, size) in tiles.iter_mut().zip(sizes.as_chunks().0) {
                *tile = data.split_off(..usize::try_from(u64::from_ne_bytes(*size)).ok()?)?;
            }
            data.is_empty().then_some(N)?
        }
    };
    let is_whole = tiles.iter().all(|it| it.len().is_multiple_of(REPORT_SIZE));
    is_whole.then_some((tiles, count))
}

pub(crate) fn reports(data: &[u8]) -> impl ExactSizeIterator<Item = Report> {
    data.as_chunks::<REPORT_SIZE>().0.iter().map(|bytes| {
        let words = bytes.as_chunks().0;
        std::array::from_fn(|index| u64::from_ne_bytes(words[index]))
    })
}
