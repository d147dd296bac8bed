//! Metrics over time.
//!
//! The driver's *streamer* writes a report for each tile in each period. A *sample* is such a report on the
//! host's clock, and a *gap* is a time in which the device has dropped reports.

use std::fmt;
use std::time::Duration;

use level_zero::os::now_ns;
use level_zero::{CallError, Device, list_with_dropped, query, untraced, ze, zet};

use crate::activation::Activation;
use crate::calculate::Calculator;
use crate::clock::MetricClock;
use crate::error::Error;
use crate::group::{Group, Sampling};
use crate::metric::Value;

/// The reports that the driver is asked to make room for. After a refusal it is asked for a quarter.
const BUFFERED_REPORTS: [u32; 4] = [32768, 8192, 2048, 512];
/// The reports of each tile in one call, which bounds our memory.
const REPORTS_AT_ONCE: u32 = 256;
/// A read returns after this many calls, even if the device makes reports faster than they are taken.
const MAX_CALLS: u32 = 1024;

/// What one tile has counted in one period. For stalls, it is what one instruction has had since the last read.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The start of the period, in nanoseconds of `CLOCK_MONOTONIC`. Stalls have the time of the read.
    pub time_ns: u64,
    /// The index of the tile among the device's own.
    pub tile: u32,
    /// For stalls, the address of the instruction. See [`kernel_address`](crate::kernel_address).
    pub address: Option<u64>,
    /// In the order of [`Group::metrics`].
    pub values: &'a [Value],
}

/// Reads the metrics of a whole device over time. It does not slow kernels down or serialise them.
///
/// The device keeps its samples in a buffer, so [`read`](Self::read) about every 10 ms. One process on a host can
/// sample a GPU. No tracer sees the sampler's calls.
pub struct Sampler {
    // In the order in which they have to go.
    streamer: Streamer,
    _activation: Activation,
    _context: Context,

    group: Group,
    period: Duration,
    /// The index of the metric that is a report's time, and the clock of that.
    time: Option<(usize, MetricClock)>,
    /// The index of the metric that is an instruction's address.
    address: Option<usize>,
    calculator: Calculator,
    /// The time of each tile's last sample.
    latest: Vec<u64>,
    gaps: u64,
}

struct Context(Device, ze::ContextHandle);

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and what was made in it has gone.
        let _ = untraced(|| unsafe { self.0.driver().ze_context_destroy(self.1) });
    }
}

struct Streamer(Device, zet::MetricStreamerHandle);

impl Drop for Streamer {
    fn drop(&mut self) {
        // SAFETY: the streamer is ours.
        let _ = untraced(|| unsafe { self.0.driver().zet_metric_streamer_close(self.1) });
    }
}

impl Sampler {
    /// Starts to sample the group with this name. The driver may choose another [`period`](Self::period).
    pub fn open(device: Device, group: &str, period: Duration) -> Result<Self, Error> {
        untraced(|| Self::open_group(Group::find(device, group, Sampling::TimeBased)?, period))
    }

    fn open_group(group: Group, period: Duration) -> Result<Self, Error> {
        let (device, ze) = (group.device(), group.device().driver());
        let index = |kind| group.metrics().iter().position(|it| it.kind() == kind);
        let address = index(zet::MetricType::IP);
        // A group may have other timestamps, but none before the report's own.
        let named = group
            .metrics()
            .iter()
            .position(|it| it.name() == "QueryBeginTime");
        let time = match named.or(index(zet::MetricType::TIMESTAMP)) {
            Some(index) => Some((index, MetricClock::new(&group)?)),
            None => None,
        };
        // SAFETY: the handle is this driver's.
        let create = |out| unsafe { ze.ze_context_create(ze.handle(), &Default::default(), out) };
        let context = Context(device, query(create)?);
        // SAFETY: the context is dropped after the activation, here as in the sampler.
        let activation = unsafe { Activation::new(&group, context.1) }?;
        let open = |reports| {
            let mut desc = zet::MetricStreamerDesc {
                notify_every_n_reports: reports,
                sampling_period: period.as_nanos().clamp(1, u32::MAX.into()) as u32,
                ..Default::default()
            };
            let (on, group, no_event) = (device.handle(), group.handle(), ze::EventHandle::NULL);
            // SAFETY: the context, the device and the group are alive, and of this driver.
            let handle = query(|out| unsafe {
                ze.zet_metric_streamer_open(context.1, on, group, &mut desc, no_event, out)
            })?;
            Ok::<_, CallError>((Streamer(device, handle), desc.sampling_period))
        };
        let [most, fewer @ ..] = BUFFERED_REPORTS;
        let retry = |answer: Result<_, _>, reports| answer.or_else(|_| open(reports));
        let (streamer, period) = fewer
            .into_iter()
            .fold(open(most), retry)
            .map_err(Error::Refused)?;
        Ok(Self {
            streamer,
            _activation: activation,
            _context: context,
            group,
            period: Duration::from_nanos(period.into()),
            time,
            address,
            calculator: Calculator::default(),
            latest: Vec::new(),
            gaps: 0,
        })
    }

    /// The group that it samples.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The time between two samples, as the driver has set it.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// How often the device has dropped samples because its buffer was full. The samples that it kept are not lost.
    pub fn gaps(&self) -> u64 {
        self.gaps
    }

    /// Gives `take` the samples since the last read. The times of each tile's samples rise.
    pub fn read(&mut self, mut take: impl FnMut(Sample<'_>)) -> Result<(), Error> {
        for _ in 0..MAX_CALLS {
            let may_have_more = untraced(|| self.fetch())?;
            self.deliver(&mut take);
            if !may_have_more {
                break;
            }
        }
        Ok(())
    }

    /// Reads and calculates one block, and tells whether that was large enough to have left some behind.
    fn fetch(&mut self) -> Result<bool, CallError> {
        let (Streamer(device, streamer), mut room) = (&self.streamer, 0);
        let has_dropped = list_with_dropped(self.calculator.raw(), |size: *mut usize, out| {
            // SAFETY: the streamer is open, and the size and the buffer fit each other.
            unsafe {
                room = *size;
                (device.driver()).zet_metric_streamer_read_data(
                    *streamer,
                    REPORTS_AT_ONCE,
                    size,
                    out,
                )
            }
        })?;
        // The block may be full on only one of several tiles.
        let may_have_more = has_dropped || self.calculator.raw().len() > room / 8;
        // SAFETY: the data is that of this group's streamer, as all the calculator's has been.
        let calculated = unsafe { self.calculator.run(&self.group, false) };
        self.gaps += u64::from(has_dropped || calculated == Ok(true));
        self.time.iter_mut().for_each(|it| it.1.refresh());
        // With several tiles, Intel's driver gives no more than a part of a header with the warning.
        match has_dropped {
            true => Ok(true),
            false => calculated.map(|_| may_have_more),
        }
    }

    fn deliver(&mut self, take: &mut impl FnMut(Sample<'_>)) {
        let (width, read_ns) = (self.group.metrics().len().max(1), now_ns());
        let whole = |value| match value {
            Value::Integer(it) => it,
            other => other.to_f64() as u64,
        };
        for (tile, reports) in self.calculator.tiles().enumerate() {
            self.latest.resize(self.latest.len().max(tile + 1), 0);
            for values in reports.chunks_exact(width) {
                let time_ns = match &self.time {
                    Some((index, clock)) => clock.to_host(whole(values[*index])),
                    None => read_ns,
                };
                // A new reading of the clock may shift times back a little.
                self.latest[tile] = time_ns.max(self.latest[tile].saturating_add(1));
                take(Sample {
                    time_ns: self.latest[tile],
                    tile: tile as u32,
                    address: self
                        .address
                        .map(|index| whole(values[index]).wrapping_mul(8)),
                    values,
                });
            }
        }
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler")
            .field("group", &self.group.name())
            .field("period", &self.period)
            .finish_non_exhaustive()
    }
}
