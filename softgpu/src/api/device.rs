//! Devices and their properties.

use level_zero_api::sys::FixedStr;
use level_zero_api::{ApiId, ze, zer};

use super::append::MAX_PATTERN;
use super::args::{Chain, Input, Output};
use super::handlers::Handlers;
use super::identity::{PCI_SPEED, pci_address, properties};
use super::mutable;
use crate::engine::{Goal, MAX_GROUP_SIZE, MAX_LOCAL_MEMORY, SUBGROUP_SIZE};
use crate::objects::{List, QUEUES};
use crate::refusal::{ensure, invalid};

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::DeviceGet| p.ph_devices.list(&p.p_count, &d.state().children(None)));
    h.add(|d, p: &ze::DeviceGetSubDevices| {
        p.ph_subdevices
            .list(&p.p_count, &d.state().children(Some(p.h_device.get())))
    });
    h.add(|d, p: &ze::DeviceGetRootDevice| {
        let parent = d.state().devices.get(p.h_device.get())?.parent;
        p.ph_root_device
            .write(parent.map(|(root, _)| root).unwrap_or_default())
    });
    h.add_value(|d, p: &zer::TranslateDeviceHandleToIdentifier| {
        let device = *d.state().devices.get(p.h_device.get())?;
        ensure(
            device.parent.is_none(),
            invalid("a sub-device has no identifier"),
        )
        .map(|()| device.index)
    });
    h.add_value(|d, p: &zer::TranslateIdentifierToDeviceHandle| {
        d.state()
            .children(None)
            .get(p.identifier.get() as usize)
            .copied()
            .ok_or(invalid("no device has this identifier"))
    });

    h.add(|d, _: &ze::DeviceGetStatus| d.status());
    h.add(|d, p: &ze::DeviceGetGlobalTimestamps| {
        d.status()?;
        let state = d.state();
        let clock = state.engine.clock();
        let now = clock.now();
        p.host_timestamp.write(clock.host(now))?;
        p.device_timestamp.write(clock.global_stamp(now))
    });
    h.add(|d, p: &ze::DeviceSynchronize| {
        let state = d.state();
        let index = state.devices.get(p.h_device.get())?.index;
        d.wait(state, u64::MAX, Goal::IdleDevice(index))?;
        d.status()
    });
    h.add(|_, p: &ze::DeviceCanAccessPeer| p.value.write(1));
    register_properties(h);
}

fn register_properties(h: &mut Handlers) {
    h.add(|d, p: &ze::DeviceGetProperties| {
        let (device, out) = (
            *d.state().devices.get(p.h_device.get())?,
            &p.p_device_properties,
        );
        // SAFETY: the caller has set `stype`, which comes first. The rest may be raw memory.
        let in_hertz =
            unsafe { (*out.pointer()).stype } == ze::StructureType::DEVICE_PROPERTIES_1_2;
        // That of Ponte Vecchio, for which every SYCL release has code.
        out.extend(ze::DeviceIpVersionExt {
            ip_version: 0x030f_0007,
            ..Default::default()
        });
        out.extend(ze::DeviceReadonlyMemoryExtProperties {
            readonly_capability: ze::DeviceReadonlyMemoryCapability::ENFORCED,
            ..Default::default()
        });
        if mutable::is_announced(d) {
            out.extend(ze::MutableCommandListExpProperties {
                mutable_command_flags: List::USUAL_PARTS
                    | ze::MutableCommandExpFlags::KERNEL_INSTRUCTION,
                ..Default::default()
            });
        }
        if d.has(ApiId::zeGraphCreateExt) {
            out.extend(ze::RecordReplayGraphExtProperties {
                graph_flags: ze::RecordReplayGraphExtFlags::IMMUTABLE_GRAPH,
                ..Default::default()
            });
        }
        out.fill(properties(d, device, in_hertz))
    });
    h.add(|d, p: &ze::DeviceGetComputeProperties| {
        let sizes = d
            .runtime()
            .map_or(&[16, SUBGROUP_SIZE][..], |it| it.subgroup_sizes());
        p.p_compute_properties.fill(ze::DeviceComputeProperties {
            max_total_group_size: MAX_GROUP_SIZE,
            max_group_size_x: MAX_GROUP_SIZE,
            max_group_size_y: MAX_GROUP_SIZE,
            max_group_size_z: MAX_GROUP_SIZE,
            max_group_count_x: u32::MAX,
            max_group_count_y: u32::MAX,
            max_group_count_z: u32::MAX,
            max_shared_local_memory: MAX_LOCAL_MEMORY,
            num_sub_group_sizes: sizes.len() as u32,
            sub_group_sizes: std::array::from_fn(|index| sizes.get(index).copied().unwrap_or(0)),
            ..Default::default()
        })
    });
    h.add(|d, p: &ze::DevicePciGetPropertiesExt| {
        p.p_pci_properties.fill(ze::PciExtProperties {
            address: pci_address(d, *d.state().devices.get(p.h_device.get())?),
            max_speed: PCI_SPEED,
            ..Default::default()
        })
    });
    h.add(|d, p: &ze::DeviceGetModuleProperties| {
        let floats = ze::DeviceFpFlags::INF_NAN
            | ze::DeviceFpFlags::ROUND_TO_NEAREST
            | ze::DeviceFpFlags::FMA;
        let (halves, fp16flags) = match d.runtime().is_none_or(|it| it.has_half_floats()) {
            true => (ze::DeviceModuleFlags::FP16, floats),
            false => Default::default(),
        };
        p.p_module_properties.fill(ze::DeviceModuleProperties {
            spirv_version_supported: ze::ApiVersion::new(1, 4).0,
            flags: halves | ze::DeviceModuleFlags::FP64 | ze::DeviceModuleFlags::INT64_ATOMICS,
            fp16flags,
            fp32flags: floats,
            fp64flags: floats,
            max_arguments_size: 4096,
            printf_buffer_size: 1 << 20,
            ..Default::default()
        })
    });
    h.add(|_, p: &ze::DeviceGetCommandQueueGroupProperties| {
        use ze::CommandQueueGroupPropertyFlags as Flags;
        let groups = [
            (
                Flags::COMPUTE | Flags::COPY | Flags::COOPERATIVE_KERNELS,
                QUEUES[0],
            ),
            (Flags::COPY, QUEUES[1]),
        ];
        let groups = groups.map(|(flags, num_queues)| ze::CommandQueueGroupProperties {
            flags,
            max_memory_fill_pattern_size: MAX_PATTERN,
            num_queues,
            ..Default::default()
        });
        p.p_command_queue_group_properties
            .list_structs(&p.p_count, &groups)
    });
    h.add(|d, p: &ze::DeviceGetMemoryProperties| {
        let memory = ze::DeviceMemoryProperties {
            max_clock_rate: 1000,
            max_bus_width: 128,
            total_size: d.state().memory.capacity(),
            name: FixedStr::new("host"),
            ..Default::default()
        };
        p.p_mem_properties.list_structs(&p.p_count, &[memory])
    });
    h.add(|_, p: &ze::DeviceGetMemoryAccessProperties| {
        let access = ze::MemoryAccessCapFlags::RW | ze::MemoryAccessCapFlags::ATOMIC;
        p.p_mem_access_properties
            .fill(ze::DeviceMemoryAccessProperties {
                host_alloc_capabilities: access,
                device_alloc_capabilities: access,
                shared_single_device_alloc_capabilities: access,
                shared_cross_device_alloc_capabilities: access,
                shared_system_alloc_capabilities: access
                    | ze::MemoryAccessCapFlags::CONCURRENT
                    | ze::MemoryAccessCapFlags::CONCURRENT_ATOMIC,
                ..Default::default()
            })
    });
    h.add(|_, p: &ze::DeviceGetCacheProperties| {
        let cache = ze::DeviceCacheProperties {
            cache_size: 1 << 20,
            ..Default::default()
        };
        p.p_cache_properties.list_structs(&p.p_count, &[cache])
    });
    // Limits of zero say that it has no images.
    h.add(|_, p: &ze::DeviceGetImageProperties| p.p_image_properties.fill(Default::default()));
    h.add(|_, p: &ze::DeviceGetExternalMemoryProperties| {
        p.p_external_memory_properties.fill(Default::default())
    });
    h.add(|_, p: &ze::DeviceGetP2PProperties| {
        let flags = ze::DeviceP2pPropertyFlags::ACCESS;
        p.p_p2_p_properties.fill(ze::DeviceP2pProperties {
            flags,
            ..Default::default()
        })
    });
}
