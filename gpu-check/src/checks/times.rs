//! Checks of the device's timestamps and of device timing, against the host's clock.
//!
//! A busy host makes its own measurements longer. Each bound allows for that, so load fails no check.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use level_zero::{Device, LevelZero, ze};
use level_zero_compute::{Gpu, HostBuffer, Stream};
use level_zero_timing::{Kind, Record, Span, Timing};

use crate::kernel::{Workload, compare};
use crate::verdict::Verdict;

/// How much faster or slower than the host's clock a device's clock may run.
const CLOCK_TOLERANCE: f64 = 0.02;
/// A kernel of this length hides the cost of its launch and of the wait.
const LONG_KERNEL: Duration = Duration::from_millis(20);
const LAUNCHES: usize = 50;

/// Device timing, with the records that it has given.
struct Timed {
    timing: Timing,
    records: Receiver<Record>,
}

impl Timed {
    fn attach(lz: &LevelZero) -> Result<Self> {
        let (sender, records) = mpsc::channel();
        let sink = move |record: &Record| _ = sender.send(record.clone());
        let timing = Timing::builder().attach(lz, sink)?;
        Ok(Self { timing, records })
    }

    /// The spans of the commands since the last call, which must be of these kinds, in this order.
    fn spans(&self, kinds: &[Kind]) -> Result<Vec<Span>> {
        let is_flushed = self.timing.flush(Duration::from_secs(5));
        ensure!(is_flushed, "some commands have no record after 5 s");
        let mut records: Vec<_> = self.records.try_iter().collect();
        records.sort_by_key(|record| record.append_id);
        ensure!(
            records.iter().map(|it| &it.kind).eq(kinds),
            "{} commands ran, and there are {} records, or records of other kinds",
            kinds.len(),
            records.len()
        );
        let span = |record: &Record| {
            let untimed = |reason| anyhow!("{} is untimed, because {reason}", record.name);
            record.span.map_err(untimed)
        };
        records.iter().map(span).collect()
    }
}

/// Fails if the device took longer than the host waited.
fn ensure_within(device: Duration, host: Duration) -> Result<()> {
    ensure!(
        device <= host.mul_f64(1.0 + CLOCK_TOLERANCE),
        "the device reports {device:.2?}, but the host measured only {host:.2?}"
    );
    Ok(())
}

pub(super) fn clock(_: &LevelZero, device: Device) -> Result<Verdict> {
    let stream = Stream::new(&Gpu::on(device)?)?;
    // The first command of a command list is slow, which would widen the bounds.
    stream.record()?.synchronize()?;

    let outer = Instant::now();
    let start = stream.record()?;
    start.synchronize()?;
    let inner = Instant::now();
    thread::sleep(Duration::from_millis(200));
    let least = inner.elapsed();
    let elapsed = stream.record()?.elapsed_since(&start)?;
    let most = outer.elapsed();

    let text = format!("the device counted {elapsed:.2?}, and the host {least:.2?} to {most:.2?}");
    ensure!(elapsed >= least.mul_f64(1.0 - CLOCK_TOLERANCE), text);
    ensure_within(elapsed, most)?;
    Ok(Verdict::Pass(text))
}

pub(super) fn timing(lz: &LevelZero, device: Device) -> Result<Verdict> {
    let timed = Timed::attach(lz)?;
    let mut workload = Workload::new(&Gpu::on(device)?)?;
    workload.stream().synchronize()?;
    timed.spans(&[Kind::Copy])?;

    let start = Instant::now();
    for _ in 0..LAUNCHES {
        workload.launch(10)?;
    }
    workload.stream().synchronize()?;
    let host = start.elapsed();
    let spans = timed.spans(&[Kind::Kernel; LAUNCHES])?;
    workload.verify(10 * LAUNCHES as u32)?;

    ensure!(
        spans.is_sorted_by_key(|span| span.start_ns),
        "the kernels of an in-order command list start out of order"
    );
    let total: Duration = spans.iter().map(|span| span.duration()).sum();
    ensure!(!total.is_zero(), "each kernel has a duration of zero");
    ensure_within(total, host)?;
    Ok(Verdict::Pass(format!(
        "{LAUNCHES} kernels took {total:.2?} on the device, within {host:.2?} on the host"
    )))
}

pub(super) fn durations(lz: &LevelZero, device: Device) -> Result<Verdict> {
    let timed = Timed::attach(lz)?;
    let mut workload = Workload::new(&Gpu::on(device)?)?;
    workload.stream().synchronize()?;
    timed.spans(&[Kind::Copy])?;

    for rounds in (10..28).map(|power| 1 << power) {
        // The launch with the shortest wait has had the least disturbance.
        let mut best = (Duration::MAX, Duration::ZERO);
        for _ in 0..5 {
            let start = Instant::now();
            workload.launch(rounds)?;
            workload.stream().synchronize()?;
            let host = start.elapsed();
            let device = timed.spans(&[Kind::Kernel])?[0].duration();
            ensure_within(device, host)?;
            best = best.min((host, device));
        }
        let (host, device) = best;
        if host >= LONG_KERNEL {
            let text =
                format!("a kernel took {device:.2?} on the device, and {host:.2?} on the host");
            ensure!(device >= host / 2, text);
            return Ok(Verdict::Pass(text));
        }
    }
    Ok(Verdict::Skip(format!(
        "no kernel took as long as {LONG_KERNEL:?}"
    )))
}

#[derive(Clone, Copy, Debug)]
enum ListKind {
    ImmediateInOrder,
    ImmediateOutOfOrder,
    /// It is executed twice.
    Regular,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum SignalEvent {
    None,
    Plain,
    Timestamps,
}

/// Device timing has a different method for most of these pairs.
pub(super) fn timing_events(lz: &LevelZero, device: Device) -> Result<Verdict> {
    use ListKind::*;
    let (timed, gpu) = (Timed::attach(lz)?, Gpu::on(device)?);
    let mut cases = 0;
    for list in [ImmediateInOrder, ImmediateOutOfOrder, Regular] {
        for event in [
            SignalEvent::None,
            SignalEvent::Plain,
            SignalEvent::Timestamps,
        ] {
            time_a_fill(&timed, &gpu, list, event)
                .with_context(|| format!("command list {list:?}, signal event {event:?}"))?;
            cases += 1;
        }
    }
    Ok(Verdict::Pass(format!(
        "a fill is right and timed with {cases} pairs of command list and signal event"
    )))
}

fn time_a_fill(timed: &Timed, gpu: &Gpu, kind: ListKind, signal: SignalEvent) -> Result<()> {
    const LEN: usize = 1 << 16;
    const PATTERN: u32 = 0x0a0b_0c0d;
    let (context, device) = (gpu.context(), gpu.device());
    // A failure must not free memory that the device may still write. The process ends soon.
    let buffer = Box::leak(Box::new(HostBuffer::<u32>::zeros(gpu, LEN)?));

    let mut pool = ze::EventPoolDesc {
        flags: ze::EventPoolFlags::HOST_VISIBLE,
        count: 1,
        ..Default::default()
    };
    if signal == SignalEvent::Timestamps {
        pool.flags |= ze::EventPoolFlags::KERNEL_TIMESTAMP;
    }
    let desc = ze::EventDesc {
        signal: ze::EventScopeFlags::HOST,
        ..Default::default()
    };
    // SAFETY: the pool is new, so index 0 is unused.
    let event = unsafe { context.create_event_pool(&pool, &[])?.create_event(&desc) }?;
    let event = (signal != SignalEvent::None).then_some(&event);

    let groups = device.command_queue_group_properties()?;
    let compute = ze::CommandQueueGroupPropertyFlags::COMPUTE;
    let ordinal = groups.iter().position(|it| it.flags.contains(compute));
    let mut queue = ze::CommandQueueDesc {
        ordinal: ordinal.context("the device has no compute engine")? as u32,
        mode: ze::CommandQueueMode::ASYNCHRONOUS,
        ..Default::default()
    };
    if let ListKind::ImmediateInOrder = kind {
        queue.flags = ze::CommandQueueFlags::IN_ORDER;
    }
    let regular = ze::CommandListDesc {
        command_queue_group_ordinal: queue.ordinal,
        ..Default::default()
    };
    let list = match kind {
        ListKind::Regular => context.create_command_list(device, &regular)?,
        _ => context.create_command_list_immediate(device, &queue)?,
    };

    let start = Instant::now();
    let (address, size) = (buffer.as_ptr().cast(), LEN * size_of::<u32>());
    // SAFETY: the buffer has `size` bytes and is never freed. The waits below come before the event's drop.
    unsafe { list.append_memory_fill(address, &PATTERN.to_ne_bytes(), size, event, &[]) }?;
    let mut executions = 1;
    if let ListKind::Regular = kind {
        list.close()?;
        let queue = context.create_command_queue(device, &queue)?;
        executions = 2;
        for _ in 0..executions {
            if let Some(event) = event {
                event.host_reset()?;
            }
            // SAFETY: the command list is closed and idle, and the next call waits for it.
            unsafe { queue.execute_command_lists(&[&list], None) }?;
            queue.synchronize(u64::MAX)?;
        }
    } else {
        list.host_synchronize(u64::MAX)?;
    }
    let host = start.elapsed();

    if let Some(event) = event {
        ensure!(event.query_status()?, "the event was not signalled");
    }
    compare("the fill", buffer.as_slice()?, &vec![PATTERN; LEN])?;
    let spans = timed.spans(&vec![Kind::Fill; executions])?;
    ensure_within(spans.iter().map(|span| span.duration()).sum(), host)
}
