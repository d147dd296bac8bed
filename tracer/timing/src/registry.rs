//! The *registry*, which maps each handle to what the timing knows of its object.
//!
//! Its keys are the loader's handles. A lookup clones an `Arc` out of a sharded map, so no lock is held for long.

use std::ffi::c_void;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, Weak};

use dashmap::DashMap;
use level_zero::os::lock;
use level_zero::{Driver, LevelZero, ze};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::device::Device;
use crate::lease::Context;
use crate::track::{BusyQueues, Captures, Event, EventDesc, List, Progress, Queue, Sequence};

/// A handle of any type, as the loader gives it out.
pub(crate) type Handle = *mut c_void;

pub(crate) struct Table<V: ?Sized>(DashMap<usize, Arc<V>, FxBuildHasher>);

impl<V: ?Sized> Default for Table<V> {
    fn default() -> Self {
        Self(DashMap::with_hasher_and_shard_amount(FxBuildHasher, 64))
    }
}

impl<V: ?Sized> Table<V> {
    #[inline(always)]
    pub(crate) fn get(&self, key: Handle) -> Option<Arc<V>> {
        self.0.get(&key.addr()).map(|it| Arc::clone(&it))
    }

    pub(crate) fn insert(&self, key: Handle, value: Arc<V>) -> Option<Arc<V>> {
        self.0.insert(key.addr(), value)
    }

    /// `make` may call the driver, so it runs with nothing locked. Of two threads' values, one stays.
    pub(crate) fn get_or(&self, key: Handle, make: impl Fn() -> Option<Arc<V>>) -> Option<Arc<V>> {
        let insert = |value| Arc::clone(&self.0.entry(key.addr()).or_insert(value));
        self.get(key).or_else(|| make().map(insert))
    }

    pub(crate) fn remove(&self, key: Handle) -> Option<Arc<V>> {
        self.0.remove(&key.addr()).map(|(_, value)| value)
    }

    /// Removes the chosen objects, and gives them.
    pub(crate) fn extract(&self, is_chosen: impl Fn(&V) -> bool) -> Vec<Arc<V>> {
        let chosen = self.0.iter().filter(|it| is_chosen(it));
        let keys: Vec<_> = chosen.map(|it| *it.key()).collect();
        let removed = keys.iter().filter_map(|key| self.0.remove(key));
        removed.map(|(_, value)| value).collect()
    }

    pub(crate) fn values(&self) -> Vec<Arc<V>> {
        self.0.iter().map(|it| Arc::clone(&it)).collect()
    }
}

impl<V> Table<V> {
    /// As [`insert`](Self::insert), in the memory of the key's earlier value if nothing else has that.
    pub(crate) fn overwrite(&self, key: Handle, value: V) {
        if let Some(mut earlier) = self.0.get_mut(&key.addr())
            && let Some(place) = Arc::get_mut(&mut earlier)
        {
            // Dropping the earlier value may call the driver, so the shard is unlocked first.
            let _replaced = std::mem::replace(place, value);
            return drop(earlier);
        }
        self.insert(key, Arc::new(value));
    }
}

pub(crate) struct Pool {
    /// What its events are.
    pub(crate) desc: EventDesc,
    /// By their index in the pool.
    pub(crate) events: Mutex<FxHashMap<u32, Weak<Event>>>,
}

pub(crate) struct Kernel {
    pub(crate) name: Arc<str>,
    pub(crate) group_size: [AtomicU32; 3],
}

#[derive(Default)]
pub(crate) struct Registry {
    /// The drivers that the program has used. A layer may not have seen them start.
    drivers: Mutex<Vec<Driver>>,
    devices: Table<Device>,
    pub(crate) context_drivers: Table<Driver>,
    pub(crate) contexts: Table<Context>,
    pub(crate) lists: Table<List>,
    /// Command queues and immediate command lists.
    pub(crate) queues: Table<Queue>,
    pub(crate) busy: BusyQueues,
    /// What the signal of a fence stands for, since its last submission.
    pub(crate) fences: Table<Progress>,
    pub(crate) pools: Table<Pool>,
    pub(crate) events: Table<Event>,
    pub(crate) kernels: Table<Kernel>,
    pub(crate) captures: Captures,
    /// Graphs and executable graphs.
    pub(crate) graphs: Table<Sequence>,
    /// The name of each function with each pair of kinds of memory, by a number for all three.
    pub(crate) names: Table<str>,
    /// The address in the loader's handle for a driver's own handle, where they differ.
    pub(crate) loader_handles: Table<usize>,
}

impl Registry {
    /// The drivers that are known, which `seen` joins.
    pub(crate) fn drivers(&self, lz: LevelZero, seen: Option<Driver>) -> Vec<Driver> {
        let listed = seen.is_none().then(|| lz.drivers().unwrap_or_default());
        let mut drivers = lock(&self.drivers);
        for driver in listed.into_iter().flatten().copied().chain(seen) {
            if !drivers.contains(&driver) {
                drivers.push(driver);
            }
        }
        drivers.clone()
    }

    pub(crate) fn device(&self, lz: LevelZero, handle: ze::DeviceHandle) -> Option<Arc<Device>> {
        let find = || Device::find(&self.drivers(lz, None), handle).map(Arc::new);
        self.devices.get_or(handle.0, find)
    }
}
