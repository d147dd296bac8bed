//! Everything that the driver's one lock guards.

use std::ffi::CString;
use std::sync::Arc;

use level_zero_api::{ze, zes, zet};

use crate::api::event::{Event, Pool};
use crate::api::graph::{Capture, Executable, Graph};
use crate::api::kernel::{Kernel, Programs};
use crate::api::list::List;
use crate::api::module::Module;
use crate::api::queue::{Fence, Queue};
use crate::api::tracer::Tracer;
use crate::engine::Engine;
use crate::handles::{Handle, Store};
use crate::log::{LiveObject, Log};
use crate::memory::Memory;
use crate::persona::{Fault, Persona};
use crate::{Result, entry};

pub(crate) const SUB_DEVICES: u32 = 2;

#[derive(Clone, Copy)]
pub(crate) struct Device {
    /// That of its root device, from 0.
    pub(crate) index: u32,
    /// The root device and the own index, of a sub-device.
    pub(crate) parent: Option<(ze::DeviceHandle, u32)>,
}

pub(crate) struct State {
    pub(crate) devices: Store<ze::DeviceHandle, Device>,
    pub(crate) memory_modules: Store<zes::MemHandle, ze::DeviceHandle>,
    pub(crate) contexts: Store<ze::ContextHandle, ()>,
    pub(crate) default_context: ze::ContextHandle,
    pub(crate) queues: Store<ze::CommandQueueHandle, Queue>,
    pub(crate) fences: Store<ze::FenceHandle, Fence>,
    pub(crate) lists: Store<ze::CommandListHandle, List>,
    pub(crate) graphs: Store<ze::GraphHandle, Graph>,
    pub(crate) executables: Store<ze::ExecutableGraphHandle, Executable>,
    pub(crate) captures: Vec<Capture>,
    pub(crate) pools: Store<ze::EventPoolHandle, Pool>,
    pub(crate) events: Store<ze::EventHandle, Event>,
    pub(crate) modules: Store<ze::ModuleHandle, Arc<Module>>,
    pub(crate) build_logs: Store<ze::ModuleBuildLogHandle, CString>,
    pub(crate) kernels: Store<ze::KernelHandle, Kernel>,
    pub(crate) tracers: Store<zet::TracerExpHandle, Arc<Tracer>>,
    pub(crate) programs: Programs,
    pub(crate) memory: Memory,
    pub(crate) engine: Engine,
    pub(crate) faults: Vec<Fault>,
    pub(crate) log: Log,
}

impl State {
    pub(crate) fn new(persona: &Persona) -> std::result::Result<(ze::DriverHandle, Self), String> {
        let header = entry::handle_header(persona);
        let mut state = Self {
            devices: Store::new(header),
            memory_modules: Store::new(header),
            contexts: Store::new(header),
            default_context: ze::ContextHandle::NULL,
            queues: Store::new(header),
            fences: Store::new(header),
            lists: Store::new(header),
            graphs: Store::new(header),
            executables: Store::new(header),
            captures: Vec::new(),
            pools: Store::new(header),
            events: Store::new(header),
            modules: Store::new(header),
            build_logs: Store::new(header),
            kernels: Store::new(header),
            tracers: Store::new(header),
            programs: Programs::default(),
            memory: Memory::new(persona.hidden_memory),
            engine: Engine::new(persona),
            faults: Vec::new(),
            log: Log::from_environment()?,
        };
        let driver = state
            .populate(persona)
            .and_then(|()| Store::new(header).insert(()));
        Ok((driver.map_err(|error| error.to_string())?, state))
    }

    fn populate(&mut self, persona: &Persona) -> Result {
        for index in 0..persona.devices {
            let root = self.devices.insert(Device {
                index,
                parent: None,
            })?;
            self.memory_modules.insert(root)?;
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

    /// The sub-devices of `parent`, or else the root devices.
    pub(crate) fn children(&self, parent: Option<ze::DeviceHandle>) -> Vec<ze::DeviceHandle> {
        let children = self
            .devices
            .iter()
            .filter(|(_, it)| it.parent.map(|it| it.0) == parent);
        children.map(|(handle, _)| handle).collect()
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
