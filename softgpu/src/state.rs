//! Everything that the driver's one lock guards.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use level_zero_api::{ApiId, ze, zet};

use crate::engine::Engine;
use crate::handles::{Handle, HandleTable, Header};
use crate::log::{LiveObject, Log};
use crate::memory::{Memory, Physical};
use crate::objects::{
    Capture, Components, Definitions, Device, Event, Executable, Fence, Graph, Kernel, List,
    Metrics, Module, Pool, Queue, SUB_DEVICES, Tracer,
};
use crate::persona::{Fault, Persona};
use crate::refusal::Result;

/// The threads of this process that concern the driver. The child of a fork has none of them.
#[derive(Default)]
pub(crate) struct Threads {
    /// Whether the driver's thread exists.
    pub(crate) is_started: bool,
    /// Whether a thread exists that only runs kernels.
    pub(crate) has_executor: bool,
    /// When the driver's thread will next wake by itself, if ever.
    pub(crate) wakes_at: Option<u64>,
    /// How many of the program's threads wait for progress.
    pub(crate) waiters: usize,
}

pub(crate) struct State {
    pub(crate) devices: HandleTable<ze::DeviceHandle, Device>,
    pub(crate) components: Components,
    pub(crate) contexts: HandleTable<ze::ContextHandle, ()>,
    pub(crate) default_context: ze::ContextHandle,
    pub(crate) queues: HandleTable<ze::CommandQueueHandle, Queue>,
    pub(crate) fences: HandleTable<ze::FenceHandle, Fence>,
    pub(crate) lists: HandleTable<ze::CommandListHandle, List>,
    pub(crate) graphs: HandleTable<ze::GraphHandle, Graph>,
    pub(crate) executables: HandleTable<ze::ExecutableGraphHandle, Executable>,
    pub(crate) captures: Vec<Capture>,
    pub(crate) pools: HandleTable<ze::EventPoolHandle, Pool>,
    pub(crate) events: HandleTable<ze::EventHandle, Event>,
    pub(crate) modules: HandleTable<ze::ModuleHandle, Arc<Module>>,
    pub(crate) build_logs: HandleTable<ze::ModuleBuildLogHandle, CString>,
    pub(crate) kernels: HandleTable<ze::KernelHandle, Kernel>,
    pub(crate) tracers: HandleTable<zet::TracerExpHandle, Arc<Tracer>>,
    pub(crate) metrics: Metrics,

    pub(crate) definitions: Definitions,
    pub(crate) physical_memory: HandleTable<ze::PhysicalMemHandle, Physical>,
    pub(crate) memory: Memory,
    pub(crate) engine: Engine,
    pub(crate) threads: Threads,
    pub(crate) faults: Vec<Fault>,
    pub(crate) log: Log,
}

impl State {
    pub(crate) fn new(
        persona: &Persona,
        header: Header,
    ) -> std::result::Result<(ze::DriverHandle, Self), String> {
        let mut state = Self {
            devices: HandleTable::new(header),
            components: Components::new(header),
            contexts: HandleTable::new(header),
            default_context: ze::ContextHandle::NULL,
            queues: HandleTable::new(header),
            fences: HandleTable::new(header),
            lists: HandleTable::new(header),
            graphs: HandleTable::new(header),
            executables: HandleTable::new(header),
            captures: Vec::new(),
            pools: HandleTable::new(header),
            events: HandleTable::new(header),
            modules: HandleTable::new(header),
            build_logs: HandleTable::new(header),
            kernels: HandleTable::new(header),
            tracers: HandleTable::new(header),
            metrics: Metrics::new(header),

            definitions: Definitions::default(),
            physical_memory: HandleTable::new(header),
            memory: Memory::new(persona.hidden_memory),
            engine: Engine::new(persona),
            threads: Threads::default(),
            faults: Vec::new(),
            log: Log::from_environment()?,
        };
        let driver = state
            .populate(persona)
            .and_then(|()| HandleTable::new(header).insert(()));
        Ok((driver.map_err(|error| error.reason())?, state))
    }

    fn populate(&mut self, persona: &Persona) -> Result {
        for index in 0..persona.devices {
            let root = self.devices.insert(Device {
                index,
                parent: None,
            })?;
            self.components.add_device(root)?;
            if persona.enables_metrics {
                self.enable_metrics(index);
            }
            for sub in 0..SUB_DEVICES {
                self.devices.insert(Device {
                    index,
                    parent: Some((root, sub)),
                })?;
            }
        }
        self.default_context = self.contexts.insert(())?;
        Ok(())
    }

    pub(crate) fn enable_metrics(&mut self, device: u32) {
        self.metrics.enable(device);
        self.engine.meter().switch_on();
    }

    /// The sub-devices of `parent`, or else the root devices.
    pub(crate) fn children(&self, parent: Option<ze::DeviceHandle>) -> Vec<ze::DeviceHandle> {
        let children = self
            .devices
            .iter()
            .filter(|(_, it)| it.parent.map(|it| it.0) == parent);
        children.map(|(handle, _)| handle).collect()
    }

    /// Commands and kernels keep their memory alive, so every free is a deferred one.
    pub(crate) fn free(
        &mut self,
        context: Option<ze::ContextHandle>,
        pointer: *const c_void,
    ) -> Result {
        let block = self.memory.free(context, pointer)?;
        self.engine.release_later(block);
        Ok(())
    }

    /// The index of the capture in which this command list takes part.
    pub(crate) fn capture_of(&self, list: ze::CommandListHandle) -> Option<usize> {
        self.captures.iter().position(|it| it.has(list))
    }

    /// Counts a call, and gives the error that the option `fail` has for it.
    pub(crate) fn next_fault(&mut self, function: ApiId) -> Option<ze::Result> {
        let mut fault = None;
        self.faults.retain_mut(|it| {
            if it.function == function {
                it.nth = it.nth.map(|nth| nth - 1);
                fault = fault.or(it.nth.is_none_or(|left| left == 0).then_some(it.error));
            }
            it.nth != Some(0)
        });
        fault
    }

    /// What the program has created and not released.
    pub(crate) fn live(&self) -> Vec<LiveObject> {
        let contexts = self
            .contexts
            .live()
            .filter(|it| it.1 != self.default_context.address());
        let handles = contexts
            .chain(self.queues.live())
            .chain(self.fences.live())
            .chain(self.lists.live())
            .chain(self.graphs.live())
            .chain(self.executables.live())
            .chain(self.pools.live())
            .chain(self.events.live())
            .chain(self.modules.live())
            .chain(self.build_logs.live())
            .chain(self.kernels.live())
            .chain(self.physical_memory.live())
            .chain(self.metrics.live())
            .chain(self.tracers.live());
        let all = handles.chain(
            self.memory
                .addresses()
                .map(|address| ("allocation", address)),
        );
        all.map(|(kind, address)| LiveObject {
            kind: kind.to_owned(),
            address,
        })
        .collect()
    }
}
