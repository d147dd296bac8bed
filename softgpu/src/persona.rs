//! A *persona* is the release of Intel's driver to imitate, with options. This module parses `SOFTGPU_PERSONA`.

use std::str::FromStr;

use level_zero_api::describe::Type;
use level_zero_api::{ApiId, DriverRelease, OfferRoute, Version, ze};

use crate::counters::Domain;

const OPTIONS: &str = "bits=GLOBAL/KERNEL, by-name=FUNCTION, clock=real|virtual|manual, devices=N, \
    execute, explain, fail=FUNCTION:ERROR[:NTH], hidden-events, hidden-memory, \
    kernel=NAME:NS[:SIZE/SIZE…], kernel-time=NS, known-kernels, lenient, log, lose=NTH, \
    memory=BYTES, metric=KERNEL:METRIC:VALUE, metrics=none|denied, \
    overlap, reset-clears-timestamps, unsupported=FUNCTION, unwritten-timestamps, \
    without=FUNCTION, wrap[=TICKS]";

/// What moves the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClockMode {
    /// The host's time.
    Real,
    /// A test, and the program by waiting: a wait jumps to the end of the work.
    Virtual,
    /// Only a test.
    Manual,
}

/// Whether the devices have counters to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MetricSource {
    Present,
    /// As without Intel's metric libraries.
    None,
    /// As when the kernel refuses the user.
    Denied,
}

/// What is fixed once the driver has started.
#[derive(Clone, Debug)]
pub(crate) struct Persona {
    pub(crate) release: DriverRelease,
    pub(crate) global_bits: u32,
    pub(crate) kernel_bits: u32,
    pub(crate) clock: ClockMode,
    /// Start the clock this many ticks before both timestamps wrap.
    pub(crate) wrap: Option<u64>,
    pub(crate) devices: u32,
    /// Whether kernels really run.
    pub(crate) execute: bool,
    /// Whether a refusal gives its reason on stderr.
    pub(crate) explain: bool,
    /// Whether it accepts the misuse that Intel's driver accepts.
    pub(crate) lenient: bool,
    /// Whether the host is refused events that were not made visible to it.
    pub(crate) hidden_events: bool,
    /// Whether the host faults on device memory.
    pub(crate) hidden_memory: bool,
    pub(crate) metrics: MetricSource,
    /// Whether `ZET_ENABLE_METRICS` was 1 when the driver started.
    pub(crate) enables_metrics: bool,
    /// Whether the commands of an out-of-order command list run side by side.
    pub(crate) overlap: bool,
    /// Whether a reset by the host leaves an event's timestamps unwritten.
    pub(crate) reset_clears_timestamps: bool,
    /// Whether timestamps that no command has written read as on Intel's driver.
    pub(crate) unwritten_timestamps: bool,
    by_name: Vec<ApiId>,
    unsupported: Vec<ApiId>,
    without: Vec<ApiId>,
    pub(crate) settings: Vec<Setting>,
}

/// What may also change while the driver runs.
#[derive(Clone, Debug)]
pub(crate) enum Setting {
    Fail(Fault),
    Kernel {
        name: String,
        nanos: u64,
        arguments: Option<Vec<u32>>,
    },
    KernelTime(u64),
    KnownKernels,
    Log,
    Lose(u64),
    Memory(u64),
    Metric {
        kernel: String,
        metric: (Domain, usize),
        value: f64,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) function: ApiId,
    pub(crate) error: ze::Result,
    /// Which call from now fails, from 1. With none, all do.
    pub(crate) nth: Option<u64>,
}

impl Persona {
    pub(crate) fn api_version(&self) -> Version {
        match self.release.name() {
            // It fills the slots of 1.17, but its builds still report 1.15.
            "26.27" => Version::new(1, 15),
            _ => self.release.api_version(),
        }
    }

    pub(crate) fn offers(&self, id: ApiId, route: OfferRoute) -> bool {
        let in_release = id
            .offers()
            .iter()
            .any(|it| it.route == route && it.includes(self.release));
        let forced = route == OfferRoute::Name && self.by_name.contains(&id);
        (in_release || forced) && !self.without.contains(&id)
    }

    /// Whether its slot holds a function that only answers `UNSUPPORTED_FEATURE`.
    pub(crate) fn refuses(&self, id: ApiId) -> bool {
        self.unsupported.contains(&id)
    }

    fn option(&mut self, option: &str) -> Result<(), String> {
        match option.split_once('=').unwrap_or((option, "")) {
            ("bits", value) => {
                let (global, kernel) = value.split_once('/').unwrap_or((value, value));
                (self.global_bits, self.kernel_bits) =
                    (within(global, 8, 64)?, within(kernel, 8, 64)?);
            }
            ("by-name", name) => self.by_name.push(function(name)?),
            ("clock", "real") => self.clock = ClockMode::Real,
            ("clock", "virtual") => self.clock = ClockMode::Virtual,
            ("clock", "manual") => self.clock = ClockMode::Manual,
            ("devices", count) => self.devices = within(count, 1, 64)?,
            ("execute", "") => self.execute = true,
            ("explain", "") => self.explain = true,
            ("hidden-events", "") => self.hidden_events = true,
            ("hidden-memory", "") => self.hidden_memory = true,
            ("lenient", "") => self.lenient = true,
            ("metrics", "none") => self.metrics = MetricSource::None,
            ("metrics", "denied") => self.metrics = MetricSource::Denied,
            ("overlap", "") => self.overlap = true,
            ("reset-clears-timestamps", "") => self.reset_clears_timestamps = true,
            ("unsupported", name) => self.unsupported.push(function(name)?),
            ("unwritten-timestamps", "") => self.unwritten_timestamps = true,
            ("without", name) => self.without.push(function(name)?),
            ("wrap", "") => self.wrap = Some(1000),
            ("wrap", ticks) => self.wrap = Some(number(ticks)?),
            _ => self.settings.push(option.parse()?),
        }
        Ok(())
    }
}

impl FromStr for Persona {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split('+').map(str::trim);
        let release = match parts.next().unwrap_or_default() {
            "" | "newest" => DriverRelease::NEWEST,
            name => DriverRelease::from_name(name).ok_or_else(|| {
                let known: Vec<_> = DriverRelease::all().map(DriverRelease::name).collect();
                format!(
                    "unknown persona {name:?}; the known ones are newest, {}",
                    known.join(", ")
                )
            })?,
        };
        // The hardware with full-width timestamps arrived in the drivers of late 2024.
        let (global_bits, kernel_bits) = if release.name() < "24.39" {
            (36, 32)
        } else {
            (64, 64)
        };
        let mut persona = Self {
            release,
            global_bits,
            kernel_bits,
            clock: ClockMode::Real,
            wrap: None,
            devices: 1,
            execute: false,
            explain: false,
            lenient: false,
            hidden_events: false,
            hidden_memory: false,
            metrics: MetricSource::Present,
            enables_metrics: std::env::var("ZET_ENABLE_METRICS").is_ok_and(|it| it == "1"),
            overlap: false,
            reset_clears_timestamps: false,
            unwritten_timestamps: false,
            by_name: Vec::new(),
            unsupported: Vec::new(),
            without: Vec::new(),
            settings: Vec::new(),
        };
        parts.try_for_each(|option| persona.option(option))?;
        if persona.execute && persona.hidden_memory {
            return Err(
                "`execute` and `hidden-memory` exclude each other: kernels run on the host".into(),
            );
        }
        Ok(persona)
    }
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(option: &str) -> Result<Self, String> {
        let (key, value) = option.split_once('=').unwrap_or((option, ""));
        Ok(match (key, &value.split(':').collect::<Vec<_>>()[..]) {
            ("fail", [name, error, nth @ ..]) if nth.len() < 2 => Self::Fail(Fault {
                function: function(name)?,
                error: result(error)?,
                nth: nth
                    .first()
                    .map(|nth| within(nth, 1, u32::MAX).map(u64::from))
                    .transpose()?,
            }),
            ("kernel", [name, nanos, sizes @ ..]) if sizes.len() < 2 => {
                let list = |sizes: &&str| {
                    sizes
                        .split_terminator('/')
                        .map(|it| within(it, 0, 4096))
                        .collect()
                };
                let arguments = sizes.first().map(list).transpose()?;
                Self::Kernel {
                    name: (*name).to_owned(),
                    nanos: number(nanos)?,
                    arguments,
                }
            }
            ("kernel-time", [nanos]) => Self::KernelTime(number(nanos)?),
            ("known-kernels", [""]) => Self::KnownKernels,
            ("log", [""]) => Self::Log,
            ("lose", [nth]) => Self::Lose(number(nth)?),
            ("memory", [bytes]) => Self::Memory(number(bytes)?),
            ("metric", [kernel, metric, value]) => Self::Metric {
                kernel: (*kernel).to_owned(),
                metric: Domain::find(metric)?,
                value: (value.parse().ok())
                    .filter(|it| (0.0..=2f64.powi(53)).contains(it))
                    .ok_or_else(|| format!("{value:?} is not a number from 0 to 2^53"))?,
            },
            _ => {
                return Err(format!(
                    "cannot use the option {option:?} here; the options are {OPTIONS}"
                ));
            }
        })
    }
}

fn number(text: &str) -> Result<u64, String> {
    text.parse()
        .map_err(|_| format!("{text:?} is not a whole number"))
}

fn within(text: &str, least: u32, most: u32) -> Result<u32, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("{text:?} is not a number from {least} to {most}"))
}

fn function(name: &str) -> Result<ApiId, String> {
    ApiId::from_name(name).ok_or_else(|| format!("no function is called {name:?}"))
}

/// Reads `DEVICE_LOST`, `ERROR_DEVICE_LOST` or `ZE_RESULT_ERROR_DEVICE_LOST`.
fn result(name: &str) -> Result<ze::Result, String> {
    let short = |name| str::trim_start_matches(name, "ZE_RESULT_").trim_start_matches("ERROR_");
    let mut results = Type::from_name("ze_result_t")
        .into_iter()
        .flat_map(Type::enumerators);
    let found = results.find(|it| it.value() != 0 && short(it.name()) == short(name));
    found
        .map(|it| ze::Result(it.value()))
        .ok_or_else(|| format!("no error is called {name:?}"))
}
