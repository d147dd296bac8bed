//! Recording what a reader needs to name devices, queues and kernels, whatever the filters and pauses.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use level_zero::{Device, Driver, Error, LevelZero, Mechanism, Tracer, query, ze};
use rustc_hash::FxBuildHasher;
use zetrace_format::{Config, Fact, Kernel, Queue};

use crate::lock::try_briefly;
use crate::{output, pause};

/// For each live module, whether it was compiled from SPIR-V.
static IS_JIT: Mutex<BTreeMap<usize, bool>> = Mutex::new(BTreeMap::new());

/// With `--host-only` the driver gets no call of ours, so only builds have facts.
pub(crate) fn record(lz: &LevelZero, mechanism: Mechanism, config: &Config) -> Result<(), Error> {
    let succeeded = |result| result == ze::Result::SUCCESS;
    let (lz, records_builds) = (*lz, config.records("zeModuleCreate"));
    let mut tracer = Tracer::builder().mechanism(mechanism);
    tracer = tracer.after(move |it: &ze::ModuleCreate, result| {
        if succeeded(result) {
            // SAFETY: the call has succeeded.
            unsafe { note_module(it, records_builds && !pause::is_paused()) };
        }
    });
    tracer = tracer.before(|it: &ze::ModuleDestroy| {
        try_briefly(&IS_JIT).map(|mut all| all.remove(&it.h_module.get().0.addr()));
    });
    if !config.host_only {
        tracer = tracer
            .after(move |_: &ze::ContextCreate, _| note_devices(&lz))
            .after(move |_: &ze::ContextCreateEx, _| note_devices(&lz))
            .after(move |it: &ze::CommandQueueCreate, result| {
                if succeeded(result) {
                    // SAFETY: the driver has just read the descriptor, and written the handle.
                    let (desc, queue) = unsafe { (&*it.desc.get(), *it.ph_command_queue.get()) };
                    note_queue(&lz, it.h_device.get(), desc, queue.0.addr());
                }
            })
            .after(move |it: &ze::CommandListCreateImmediate, result| {
                if succeeded(result) {
                    // SAFETY: as above.
                    let (desc, list) = unsafe { (&*it.altdesc.get(), *it.ph_command_list.get()) };
                    note_queue(&lz, it.h_device.get(), desc, list.0.addr());
                }
            })
            .after(move |it: &ze::KernelCreate, result| {
                if succeeded(result) {
                    // SAFETY: the call has succeeded.
                    unsafe { note_kernel(&lz, it) };
                }
            });
    }
    tracer.attach(&lz).map(Tracer::keep)
}

fn note(fact: impl FnOnce(u64) -> Fact) {
    output::with(|output| output.stream.fact(&fact(output.clock.now())));
}

pub(crate) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Describes every device, once in each process, and again if the program has started another driver.
fn note_devices(lz: &LevelZero) {
    static DESCRIBED: AtomicU64 = AtomicU64::new(0);
    let drivers = lz.drivers().unwrap_or_default();
    let state = u64::from(std::process::id()) << 32 | drivers.len() as u64;
    if DESCRIBED.swap(state, Relaxed) == state {
        return;
    }
    let mut counts = BTreeMap::new();
    for root in drivers
        .iter()
        .flat_map(|it| it.devices().unwrap_or_default())
    {
        let Some(mut fact) = describe(root) else {
            continue;
        };
        let count = counts.entry(fact.kind.clone()).or_insert(0);
        fact.index = std::mem::replace(count, *count + 1);
        for (tile, device) in (0..).zip(root.sub_devices().unwrap_or_default()) {
            if let Some(mut own) = describe(device) {
                (own.index, own.tile, own.pci) = (fact.index, Some(tile), fact.pci.clone());
                note(|_| Fact::Device(own));
            }
        }
        note(|_| Fact::Device(fact));
    }
}

fn describe(device: Device) -> Option<zetrace_format::Device> {
    let (driver, properties) = (device.driver(), device.properties().ok()?);
    // SAFETY: the device is this driver's.
    let pci = query(|out| unsafe { driver.ze_device_pci_get_properties_ext(device.handle(), out) });
    let pci = pci.ok().map(|ze::PciExtProperties { address: it, .. }| {
        format!(
            "{:04x}:{:02x}:{:02x}.{:x}",
            it.domain, it.bus, it.device, it.function
        )
    });
    let kind = match properties.type_ {
        ze::DeviceType::GPU => "GPU",
        ze::DeviceType::VPU => "NPU",
        _ => "device",
    };
    let is_tile = properties
        .flags
        .contains(ze::DevicePropertyFlags::SUBDEVICE);
    Some(zetrace_format::Device {
        handle: device.handle().0.addr() as u64,
        kind: kind.into(),
        index: 0,
        tile: is_tile.then_some(properties.subdevice_id),
        name: properties.name.to_string(),
        pci,
        uuid: hexadecimal(&properties.uuid.id),
        driver: versions(driver),
    })
}

/// As in `25.31, API 1.6`.
fn versions(driver: Driver) -> String {
    let number = || Some(format!("{:#x}", driver.properties().ok()?.driver_version));
    let release = driver.release().map(|it| it.to_string()).or_else(number);
    let api = driver.api_version().ok().map(|it| format!("API {it}"));
    Vec::from_iter(release.into_iter().chain(api)).join(", ")
}

fn note_queue(
    lz: &LevelZero,
    device: ze::DeviceHandle,
    desc: &ze::CommandQueueDesc,
    handle: usize,
) {
    note_devices(lz);
    let device = lz.owner(device).and_then(|it| it.device());
    let groups = device
        .and_then(|it| it.queue_groups().ok())
        .unwrap_or_default();
    let computes = |it: &ze::CommandQueueGroupProperties| {
        it.flags
            .contains(ze::CommandQueueGroupPropertyFlags::COMPUTE)
    };
    let (ordinal, index) = (desc.ordinal as usize, desc.index);
    let engine = match groups.get(ordinal).map(computes) {
        None => format!("queue {index} of group {ordinal}"),
        Some(is_compute) => {
            let kind = if is_compute { "compute" } else { "copy" };
            // The main copy engine and the link copy engines are two groups.
            match groups[..ordinal]
                .iter()
                .any(|it| computes(it) == is_compute)
            {
                true => format!("{kind} {index} of group {ordinal}"),
                false => format!("{kind} {index}"),
            }
        }
    };
    let handle = handle as u64;
    note(|time_ns| {
        Fact::Queue(Queue {
            time_ns,
            handle,
            engine,
        })
    });
}

/// # Safety
///
/// The call must have succeeded.
unsafe fn note_module(call: &ze::ModuleCreate, is_recorded: bool) {
    // SAFETY: the driver has just read the descriptor, and written the handle.
    let (desc, module) = unsafe { (&*call.desc.get(), *call.ph_module.get()) };
    let is_jit = desc.format == ze::ModuleFormat::IL_SPIRV;
    try_briefly(&IS_JIT).map(|mut all| all.insert(module.0.addr(), is_jit));

    // SAFETY: as above.
    let has_constants = unsafe { desc.p_constants.as_ref() }.is_some_and(|it| it.num_constants > 0);
    // An extension may replace the input, and only the driver knows the sizes of constants.
    if !is_recorded || has_constants || !desc.p_next.is_null() || desc.p_input_module.is_null() {
        return;
    }
    // SAFETY: the driver has just read both.
    let (input, flags) = unsafe {
        let flags = (!desc.p_build_flags.is_null()).then(|| CStr::from_ptr(desc.p_build_flags));
        (
            std::slice::from_raw_parts(desc.p_input_module, desc.input_size),
            flags,
        )
    };
    note(|_| Fact::Build(FxBuildHasher.hash_one((input, flags.unwrap_or_default()))));
}

/// # Safety
///
/// The call must have succeeded.
unsafe fn note_kernel(lz: &LevelZero, call: &ze::KernelCreate) -> Option<()> {
    // SAFETY: the driver has just read the descriptor, and written the handle.
    let (name, kernel) = unsafe { ((*call.desc.get()).p_kernel_name, *call.ph_kernel.get()) };
    // SAFETY: it has read the name too.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
    // The loader leads each call to the kernel's own driver.
    let driver = *lz.drivers().ok()?.first()?;
    // SAFETY: the kernel has just been made.
    let properties = query(|out| unsafe { driver.ze_kernel_get_properties(kernel, out) }).ok()?;
    let module = call.h_module.get().0.addr();
    let jit = try_briefly(&IS_JIT).and_then(|all| all.get(&module).copied());
    note(|time_ns| {
        Fact::Kernel(Kernel {
            time_ns,
            handle: kernel.0.addr() as u64,
            name: name.to_string_lossy().into_owned(),
            simd: properties.max_subgroup_size,
            local: properties.local_mem_size,
            private: properties.private_mem_size,
            spill: properties.spill_mem_size,
            jit,
        })
    });
    Some(())
}
