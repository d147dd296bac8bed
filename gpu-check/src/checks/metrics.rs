//! Checks of hardware metrics. They are skipped if the machine has no metrics, or the user may not read them.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use level_zero::{Device, LevelZero};
use level_zero_compute::Gpu;
use level_zero_metrics::{Error, Group, NoValues, Queries, Sampler, Sampling, Values};
use level_zero_timing::{Kind, Record, now};

use crate::kernel::Workload;
use crate::verdict::Verdict;

/// Intel's GPUs all have this group, and this metric in it.
const GROUP: &str = "ComputeBasic";
const GPU_TIME: &str = "GpuTime";

fn skip_if_unavailable(error: Error) -> Result<Verdict> {
    match error {
        Error::NoGroups { .. } | Error::UnknownGroup { .. } | Error::Refused(_) => {
            Ok(Verdict::Skip(error.to_string()))
        }
        other => Err(other.into()),
    }
}

pub(super) fn queries(lz: &LevelZero, device: Device) -> Result<Verdict> {
    const LAUNCHES: usize = 10;
    if let Err(error) = Queries::check(device, GROUP) {
        return skip_if_unavailable(error);
    }
    let (sender, times) = mpsc::channel();
    let sink = move |record: &Record, values: Result<Values<'_>, NoValues>| {
        if record.kind == Kind::Kernel {
            let _ = sender.send(values.map(|it| it.get(GPU_TIME)));
        }
    };
    let queries = Queries::builder(GROUP).attach(lz, sink)?;
    let mut workload = Workload::new(&Gpu::on(device)?)?;
    let start = Instant::now();
    for _ in 0..LAUNCHES {
        workload.launch(100)?;
    }
    workload.stream().synchronize()?;
    let host = start.elapsed();
    workload.verify(100 * LAUNCHES as u32)?;
    queries.timing().flush(Duration::from_secs(5));

    let (mut total, mut count) = (Duration::ZERO, 0);
    for time in times.try_iter() {
        let time = time.context("a kernel has no values")?;
        let time = time.with_context(|| format!("{GROUP} has no {GPU_TIME}"))?;
        total += Duration::from_nanos(time.to_f64() as u64);
        count += 1;
    }
    ensure!(
        count == LAUNCHES,
        "{count} of {LAUNCHES} kernels have a record"
    );
    let text =
        format!("{count} kernels have a {GPU_TIME} of {total:.2?}, in {host:.2?} on the host");
    ensure!(!total.is_zero() && total <= host, text);
    let groups = Group::all(device)?;
    let groups = groups.iter().filter(|it| it.supports(Sampling::EventBased));
    Ok(Verdict::Pass(format!("{text}; {} groups", groups.count())))
}

pub(super) fn samples(_: &LevelZero, device: Device) -> Result<Verdict> {
    /// How far a sample's time may lie outside the time of sampling.
    const SLACK_NS: u64 = 20_000_000;
    let mut workload = Workload::new(&Gpu::on(device)?)?;
    let start_ns = now();
    let mut sampler = match Sampler::open(device, GROUP, Duration::from_millis(1)) {
        Ok(sampler) => sampler,
        Err(error) => return skip_if_unavailable(error),
    };
    let mut times = Vec::new();
    for _ in 0..20 {
        // An idle GPU may power down, and then writes no samples.
        workload.launch(1000)?;
        workload.stream().synchronize()?;
        thread::sleep(Duration::from_millis(10));
        sampler.read(|sample| times.push(sample.time_ns))?;
    }
    let end_ns = now();

    let elapsed = Duration::from_nanos(end_ns - start_ns);
    ensure!(!times.is_empty(), "no sample came in {elapsed:.2?}");
    let window = start_ns.saturating_sub(SLACK_NS)..=end_ns + SLACK_NS;
    let outside = times.iter().filter(|time| !window.contains(time)).count();
    let count = times.len();
    ensure!(
        outside == 0,
        "{outside} of {count} samples have a time at which nothing was sampled"
    );
    Ok(Verdict::Pass(format!(
        "{count} samples in {elapsed:.2?}, with a period of {:.2?} and {} gaps",
        sampler.period(),
        sampler.gaps()
    )))
}
