//! Sampling each GPU on which the program makes a command list, from a thread of ours.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use level_zero::os::{at_exit, lock, now_ns, spawn};
use level_zero::{Device, LevelZero, Mechanism, Tracer, ze};
use level_zero_metrics::{Sampler, kernel_address};
use zetrace_format::{Config, MetricGroup, SampleRequest, SamplerClaim};

use crate::metrics::{describe, number};
use crate::{facts, output, pause};

/// The time between two reads. At 50 µs, the driver's buffer holds 300 times as much.
const INTERVAL: Duration = Duration::from_millis(10);
/// How long the exit waits for the last samples.
const PATIENCE: Duration = Duration::from_secs(2);

static IS_ENDING: AtomicBool = AtomicBool::new(false);
static THREADS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

struct Sampling {
    lz: LevelZero,
    config: &'static Config,
    request: &'static SampleRequest,
    /// The child of a fork has neither our threads nor the parent's right to the GPU.
    process: u32,
    /// The devices that the program has used, and their root devices.
    seen: Mutex<(Vec<Device>, Vec<Device>)>,
}

pub(crate) fn start(
    lz: &LevelZero,
    mechanism: Mechanism,
    config: &'static Config,
    request: &'static SampleRequest,
) -> Result<(), level_zero::Error> {
    let sampling = Arc::new(Sampling {
        lz: *lz,
        config,
        request,
        process: std::process::id(),
        seen: Mutex::default(),
    });
    // Before the call, so that our exit handler runs after the timing's has waited for the last kernels.
    let [first, second] = [(); 2].map(|()| Arc::clone(&sampling));
    let mut tracer = (Tracer::builder().mechanism(mechanism))
        .before(move |it: &ze::CommandListCreate| _ = first.use_device(it.h_device.get()))
        .before(move |it: &ze::CommandListCreateImmediate| {
            _ = second.use_device(it.h_device.get())
        });
    if request.has_stalls {
        let note = move |it: &ze::KernelCreate, result| {
            if result == ze::Result::SUCCESS {
                // SAFETY: the call has succeeded.
                unsafe { sampling.note_code(it) };
            }
        };
        tracer = tracer.track_handles().after(note);
    }
    tracer.attach(lz).map(Tracer::keep)
}

fn note(text: &str) {
    output::with(|output| output.stream.note(text));
}

/// The device's root device, and its index among the tiles of that.
fn root_of(device: Device) -> (Device, Option<u32>) {
    for root in device.driver().devices().unwrap_or_default() {
        let tiles = root.sub_devices().unwrap_or_default();
        if let Some(tile) = tiles.iter().position(|it| *it == device) {
            return (root, Some(tile as u32));
        }
    }
    (device, None)
}

impl Sampling {
    fn use_device(&self, handle: ze::DeviceHandle) -> Option<()> {
        (std::process::id() == self.process).then_some(())?;
        let device = self.lz.owner(handle)?.device()?;
        // It is held, so that no thread launches a kernel before the sampling has begun.
        let (devices, roots) = &mut *lock(&self.seen);
        if devices.contains(&device) {
            return None;
        }
        if devices.is_empty() {
            // One handler for all GPUs, since a later one would run before the timing's.
            let process = self.process;
            at_exit(move || {
                if std::process::id() == process {
                    stop();
                }
            });
        }
        devices.push(device);
        let (root, tile) = root_of(device);
        let gpu = facts::hexadecimal(&root.properties().ok()?.uuid.id);
        output::with(|output| output.stream.device(handle.0.addr() as u64, tile, &gpu));
        if !roots.contains(&root) {
            roots.push(root);
            let claim = SamplerClaim::take(&self.config.dir, &gpu)?;
            if let Err(error) = self.sample(root, &gpu, claim) {
                note(&format!("the GPU {gpu} was not sampled: {error}").replace("\n ", ";"));
            }
        }
        Some(())
    }

    fn sample(
        &self,
        root: Device,
        gpu: &str,
        claim: SamplerClaim,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let period = Duration::from_nanos(self.request.period_ns);
        let sampler = Sampler::open(root, &self.request.group, period)?;
        let mut group = describe(sampler.group());
        (group.period_ns, group.gpu) = (Some(sampler.period().as_nanos() as u64), Some(gpu.into()));
        let thread = spawn("zetrace-sample", move || {
            record(sampler, &Arc::new(group));
            drop(claim);
        })?;
        lock(&THREADS).push(thread);
        Ok(())
    }

    /// # Safety
    ///
    /// The call must have succeeded.
    unsafe fn note_code(&self, call: &ze::KernelCreate) -> Option<()> {
        let driver = self.lz.owner(call.h_module.get())?.driver();
        // SAFETY: the driver has just read the name, and written the kernel.
        let (name, address) = unsafe {
            let name = CStr::from_ptr((*call.desc.get()).p_kernel_name);
            (
                name,
                kernel_address(&self.lz, driver, *call.ph_kernel.get())?,
            )
        };
        output::with(|output| {
            output
                .stream
                .code(now_ns(), address, &name.to_string_lossy())
        })
    }
}

/// Records samples until the process ends.
fn record(mut sampler: Sampler, group: &Arc<MetricGroup>) {
    // The link cannot be read once the main thread has ended. Our thread must not keep the process alive then.
    let has_main_thread = || std::fs::read_link("/proc/self/exe").is_ok();
    let can_tell = has_main_thread();
    loop {
        std::thread::park_timeout(INTERVAL);
        let is_orphan = can_tell && !has_main_thread();
        let is_ending = is_orphan || IS_ENDING.load(Relaxed);
        if is_ending {
            // The period of the last kernel has yet to end.
            std::thread::sleep(sampler.period().min(INTERVAL));
        }
        let (gaps, is_paused) = (sampler.gaps(), pause::is_paused());
        let read = sampler.read(|sample| {
            let values = sample.values.iter().map(|it| number(*it));
            let (place, address) = ((sample.time_ns, sample.tile), sample.address);
            if !is_paused {
                output::with(|output| output.stream.sample(group, place, address, values));
            }
        });
        for _ in gaps..sampler.gaps() {
            output::with(|output| output.stream.gap(now_ns()));
        }
        match read {
            Err(error) => return note(&format!("sampling ended early: {error}")),
            _ if is_orphan => return note("sampling ended with the main thread"),
            _ if is_ending => return,
            _ => {}
        }
    }
}

/// It gives up after a while: a signal handler may have called `exit` while the driver's lock is held, or ours.
fn stop() {
    IS_ENDING.store(true, Relaxed);
    let Ok(threads) = THREADS.try_lock().map(|mut it| std::mem::take(&mut *it)) else {
        return;
    };
    threads.iter().for_each(|it| it.thread().unpark());
    let start = Instant::now();
    while !threads.iter().all(JoinHandle::is_finished) {
        if start.elapsed() > PATIENCE {
            return;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    threads.into_iter().for_each(|it| _ = it.join());
}
