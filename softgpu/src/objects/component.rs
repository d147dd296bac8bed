//! The parts of a root device that Sysman lists.

use level_zero_api::{ze, zes};

use crate::handles::{HandleTable, Header};
use crate::refusal::Result;

/// A part of a root device, and which of its kind it is.
#[derive(Clone, Copy)]
pub(crate) struct Component<K = ()> {
    pub(crate) device: ze::DeviceHandle,
    pub(crate) kind: K,
}

pub(crate) struct Components {
    pub(crate) memory: HandleTable<zes::MemHandle, Component>,
    pub(crate) engines: HandleTable<zes::EngineHandle, Component<zes::EngineGroup>>,
    pub(crate) frequencies: HandleTable<zes::FreqHandle, Component>,
    pub(crate) power: HandleTable<zes::PwrHandle, Component>,
    pub(crate) temperatures: HandleTable<zes::TempHandle, Component<zes::TempSensors>>,
}

impl Components {
    pub(crate) fn new(header: Header) -> Self {
        Self {
            memory: HandleTable::new(header),
            engines: HandleTable::new(header),
            frequencies: HandleTable::new(header),
            power: HandleTable::new(header),
            temperatures: HandleTable::new(header),
        }
    }

    pub(crate) fn add_device(&mut self, device: ze::DeviceHandle) -> Result {
        use zes::EngineGroup as Group;
        let only = Component { device, kind: () };
        self.memory.insert(only)?;
        self.frequencies.insert(only)?;
        self.power.insert(only)?;
        for kind in [
            Group::ALL,
            Group::COMPUTE_ALL,
            Group::COPY_ALL,
            Group::COMPUTE_SINGLE,
            Group::COPY_SINGLE,
        ] {
            self.engines.insert(Component { device, kind })?;
        }
        for kind in [zes::TempSensors::GLOBAL, zes::TempSensors::GPU] {
            self.temperatures.insert(Component { device, kind })?;
        }
        Ok(())
    }
}
