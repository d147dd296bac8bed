//! What the timing needs to know of a device, and the readings of the device's clock.
//!
//! A *reading* pairs the device's ticks with the host's time. It is taken only while the device is idle.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use level_zero::os::lock;
use level_zero::{Driver, query, ze};

use crate::clock::{Clock, now};

/// The least time between two readings of a device's clock. It drifts by about 1 µs in that time.
const SYNC_INTERVAL_NS: u64 = 10_000_000;
/// A reading that takes longer than this is repeated, twice at most.
const SLOW_READING_NS: u64 = 5000;

pub(crate) struct Device {
    driver: Driver,
    handle: ze::DeviceHandle,
    /// The device whose engines it shares with its sub-devices.
    root: ze::DeviceHandle,
    name: Arc<str>,
    has_timestamps: bool,
    /// For each queue group, whether it runs kernels. A query of timestamps is a kernel.
    computes: Vec<bool>,
    clock: Mutex<Clock>,
    next_sync_ns: AtomicU64,
}

impl Device {
    /// Finds the device among the devices of these drivers, their sub-devices and their roots.
    pub(crate) fn find(drivers: &[Driver], handle: ze::DeviceHandle) -> Option<Self> {
        let listed = drivers.iter().filter_map(|it| it.devices().ok());
        let (driver, root) = listed.flatten().find_map(|listed| {
            let (driver, own) = (listed.driver(), listed.handle());
            // With the COMBINED hierarchy, the tiles are listed and their root is not.
            // SAFETY: the device is this driver's.
            let root = query(|out| unsafe { driver.ze_device_get_root_device(own, out) });
            let root = root.ok().filter(|it| !it.is_null()).unwrap_or(own);
            let sub_devices = listed.sub_devices().unwrap_or_default();
            let is_sub_device = sub_devices.iter().any(|it| it.handle() == handle);
            (handle == own || handle == root || is_sub_device).then_some((driver, root))
        })?;
        let ask = |stype| {
            let mut properties = ze::DeviceProperties {
                stype,
                ..Default::default()
            };
            // SAFETY: the driver has just given out this handle.
            unsafe { driver.ze_device_get_properties(handle, &mut properties) }.ok()?;
            Some(properties)
        };
        let newer = ask(ze::StructureType::DEVICE_PROPERTIES_1_2);
        let properties = newer.or_else(|| ask(ze::StructureType::DEVICE_PROPERTIES))?;
        // SAFETY: as above, and `list` gives an array of its count.
        let get = |count, groups| unsafe {
            driver.ze_device_get_command_queue_group_properties(handle, count, groups)
        };
        let groups = level_zero::list(get).unwrap_or_default();
        let compute = ze::CommandQueueGroupPropertyFlags::COMPUTE;
        Some(Self {
            driver,
            handle,
            root,
            name: properties.name.to_string().into(),
            has_timestamps: properties.kernel_timestamp_valid_bits > 0,
            computes: groups.iter().map(|it| it.flags.contains(compute)).collect(),
            clock: Mutex::new(Clock::new(&properties)),
            next_sync_ns: AtomicU64::new(0),
        })
    }

    pub(crate) fn driver(&self) -> Driver {
        self.driver
    }

    pub(crate) fn handle(&self) -> ze::DeviceHandle {
        self.handle
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn has_timestamps(&self) -> bool {
        self.has_timestamps
    }

    pub(crate) fn computes(&self, ordinal: u32) -> bool {
        self.computes.get(ordinal as usize) == Some(&true)
    }

    pub(crate) fn shares_engines(&self, other: &Self) -> bool {
        self.root == other.root
    }

    pub(crate) fn clock(&self) -> MutexGuard<'_, Clock> {
        lock(&self.clock)
    }

    /// Reads the device's clock if a reading is due and the device `is_idle`.
    ///
    /// On some systems a reading is a submission, which would block behind the program's work.
    pub(crate) fn synchronize_clock(&self, now_ns: u64, is_idle: impl FnOnce() -> bool) {
        if !self.has_timestamps || now_ns < self.next_sync_ns.load(Relaxed) {
            return;
        }
        self.next_sync_ns.store(now_ns + SYNC_INTERVAL_NS, Relaxed);
        if !is_idle() {
            return;
        }
        let (ze, device, mut quickest, mut best) = (self.driver, self.handle, u64::MAX, None);
        for _ in 0..3 {
            // The driver's host time is of a clock that the spec does not name.
            let (before, mut host, mut ticks) = (now(), 0, 0);
            // SAFETY: the device is this driver's.
            let answer =
                unsafe { ze.ze_device_get_global_timestamps(device, &mut host, &mut ticks) };
            // With the end of the reading as its time, no command seems to start too early.
            let after = now();
            if answer.is_ok() && after - before < quickest {
                (quickest, best) = (after - before, Some((after, ticks)));
            }
            if answer.is_err() || quickest <= SLOW_READING_NS {
                break;
            }
        }
        if let Some((host_ns, timestamp)) = best {
            self.clock().synchronize(host_ns, timestamp);
        }
    }
}
