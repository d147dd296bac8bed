//! Enough of Sysman to list the devices and their memory. Its handles are those of the core API.

use level_zero_api::sys::FixedStr;
use level_zero_api::zes;

use super::args::{Chain, Output};
use super::handlers::Handlers;
use super::identity;
use crate::objects::SUB_DEVICES;

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, _: &zes::Init| {
        d.initialise();
        Ok(())
    });
    h.add(|d, p: &zes::DriverGet| p.ph_drivers.list(&p.p_count, &d.handles()?));
    h.add(|d, p: &zes::DeviceGet| p.ph_devices.list(&p.p_count, &d.state().children(None)));
    h.add(|d, p: &zes::DeviceGetProperties| {
        let own = *d.state().devices.get(p.h_device.get())?;
        let core = identity::properties(d, own, false);
        p.p_properties.extend(zes::DeviceExtProperties {
            uuid: zes::Uuid { id: core.uuid.id },
            type_: zes::DeviceType::GPU,
            flags: zes::DevicePropertyFlags(core.flags.0),
            ..Default::default()
        });
        p.p_properties.fill(zes::DeviceProperties {
            core,
            num_subdevices: own.parent.map_or(SUB_DEVICES, |_| 0),
            serial_number: FixedStr::new("unknown"),
            board_number: FixedStr::new("unknown"),
            brand_name: FixedStr::new("softgpu"),
            model_name: FixedStr::new(identity::NAME),
            vendor_name: FixedStr::new("softgpu"),
            driver_version: FixedStr::new(&identity::version_text(d)),
            ..Default::default()
        })
    });
    h.add(|d, p: &zes::DeviceEnumMemoryModules| {
        let state = d.state();
        let own = state
            .memory_modules
            .iter()
            .filter(|(_, device)| **device == p.h_device.get());
        p.ph_memory.list(
            &p.p_count,
            &own.map(|(handle, _)| handle).collect::<Vec<_>>(),
        )
    });
    h.add(|d, p: &zes::MemoryGetProperties| {
        p.p_properties.fill(zes::MemProperties {
            type_: zes::MemType::DDR,
            location: zes::MemLoc::SYSTEM,
            physical_size: d.state().memory.capacity,
            bus_width: -1,
            num_channels: -1,
            ..Default::default()
        })
    });
    h.add(|d, p: &zes::MemoryGetState| {
        let memory = &d.state().memory;
        p.p_state.fill(zes::MemState {
            health: zes::MemHealth::OK,
            free: memory.capacity.saturating_sub(memory.used),
            size: memory.capacity,
            ..Default::default()
        })
    });
}
