//! From a handle to what the timing knows of its object.
//!
//! A lookup clones an `Arc` out of a sharded map, so no lock of the registry is ever held for long.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use dashmap::DashMap;
use level_zero::{ApiId, Driver, LevelZero, ze};
use rustc_hash::FxBuildHasher;

use crate::device::Device;
use crate::lease::Context;
use crate::thread::lock;
use crate::track::{Event, EventDesc, Graph, List, Queue, Steps};

pub(crate) struct Table<K, V>(DashMap<K, Arc<V>, FxBuildHasher>);

impl<K: Eq + Hash, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(DashMap::with_hasher_and_shard_amount(FxBuildHasher, 64))
    }
}

impl<K: Eq + Hash + Copy, V> Table<K, V> {
    pub(crate) fn get(&self, key: K) -> Option<Arc<V>> {
        self.0.get(&key).map(|it| Arc::clone(&it))
    }

    pub(crate) fn insert(&self, key: K, value: Arc<V>) {
        self.0.insert(key, value);
    }

    /// `make` may call the driver, so it runs with nothing locked. Of two threads' values, one stays.
    pub(crate) fn get_or_make(
        &self,
        key: K,
        make: impl FnOnce() -> Option<Arc<V>>,
    ) -> Option<Arc<V>> {
        self.get(key).or_else(|| {
            let value = make()?;
            Some(Arc::clone(&self.0.entry(key).or_insert(value)))
        })
    }

    pub(crate) fn remove(&self, key: K) -> Option<Arc<V>> {
        self.0.remove(&key).map(|(_, value)| value)
    }

    /// Removes a destroyed object, unless another thread has got its handle for a new one already.
    pub(crate) fn remove_same(&self, key: K, value: &Arc<V>) {
        self.0.remove_if(&key, |_, it| Arc::ptr_eq(it, value));
    }

    /// Removes the chosen objects, and gives them.
    pub(crate) fn extract(&self, is_chosen: impl Fn(&V) -> bool) -> Vec<Arc<V>> {
        let mut chosen = Vec::new();
        self.0.retain(|_, value| {
            let is_chosen = is_chosen(value);
            chosen.extend(is_chosen.then(|| Arc::clone(value)));
            !is_chosen
        });
        chosen
    }

    pub(crate) fn values(&self) -> Vec<Arc<V>> {
        self.0.iter().map(|it| Arc::clone(&it)).collect()
    }
}

pub(crate) struct Pool {
    /// What its events are.
    pub(crate) desc: EventDesc,
    pub(crate) events: Mutex<HashSet<ze::EventHandle, FxBuildHasher>>,
}

pub(crate) struct Kernel {
    pub(crate) name: Arc<str>,
    pub(crate) group_size: Mutex<[u32; 3]>,
}

/// The submission that a fence was last given to.
pub(crate) struct Fence {
    pub(crate) queue: Arc<Queue>,
    pub(crate) number: u64,
}

/// The kinds of memory that a copy reads and writes.
pub(crate) type MemoryKinds = [Option<char>; 2];

pub(crate) struct Registry {
    lz: LevelZero,
    /// The drivers that the program has used. A layer may not have seen them start.
    drivers: Mutex<Vec<Driver>>,
    devices: Table<ze::DeviceHandle, Device>,
    pub(crate) context_drivers: Table<ze::ContextHandle, Driver>,
    pub(crate) contexts: Table<ze::ContextHandle, Context>,
    pub(crate) lists: Table<ze::CommandListHandle, List>,
    /// Command queues and immediate command lists, by the address in their handles.
    pub(crate) queues: Table<usize, Queue>,
    pub(crate) fences: Table<ze::FenceHandle, Fence>,
    pub(crate) pools: Table<ze::EventPoolHandle, Pool>,
    pub(crate) events: Table<ze::EventHandle, Event>,
    pub(crate) kernels: Table<ze::KernelHandle, Kernel>,
    /// By address: specs before 1.17 have no types for these handles.
    pub(crate) graphs: Table<usize, Graph>,
    pub(crate) executables: Table<usize, Steps>,
    /// The name of each function with each pair of kinds of memory.
    pub(crate) names: Table<(ApiId, MemoryKinds), Arc<str>>,
    /// The loader's handle for a driver's own handle, where they differ.
    pub(crate) loader_handles: Table<usize, usize>,
}

impl Registry {
    pub(crate) fn new(lz: LevelZero) -> Self {
        Self {
            lz,
            drivers: Mutex::default(),
            devices: Table::default(),
            context_drivers: Table::default(),
            contexts: Table::default(),
            lists: Table::default(),
            queues: Table::default(),
            fences: Table::default(),
            pools: Table::default(),
            events: Table::default(),
            kernels: Table::default(),
            graphs: Table::default(),
            executables: Table::default(),
            names: Table::default(),
            loader_handles: Table::default(),
        }
    }

    pub(crate) fn lz(&self) -> LevelZero {
        self.lz
    }

    pub(crate) fn add_driver(&self, driver: Driver) {
        let mut drivers = lock(&self.drivers);
        if !drivers.contains(&driver) {
            drivers.push(driver);
        }
    }

    pub(crate) fn drivers(&self) -> Vec<Driver> {
        for &driver in self.lz.drivers().unwrap_or_default() {
            self.add_driver(driver);
        }
        lock(&self.drivers).clone()
    }

    pub(crate) fn device(&self, handle: ze::DeviceHandle) -> Option<Arc<Device>> {
        (self.devices).get_or_make(handle, || {
            Device::find(&self.drivers(), handle).map(Arc::new)
        })
    }
}
