//! The generated types and their methods.

use std::marker::PhantomData;

use level_zero::{ApiId, query, ze, zes};
use level_zero_compute::objects::{
    CommandList, Context, Device, Driver, Event, EventPool, Kernel, Module, PhysicalMem,
};
use level_zero_compute::{Gpu, Stream, sysman};
use level_zero_tests::{isolated, need, stack};

use crate::rig::{assert_fails, load, on};

fn pool(context: &Context) -> EventPool {
    let flags = ze::EventPoolFlags::HOST_VISIBLE | ze::EventPoolFlags::KERNEL_TIMESTAMP;
    context
        .create_event_pool(
            &ze::EventPoolDesc {
                flags,
                count: 1,
                ..Default::default()
            },
            &[],
        )
        .unwrap()
}

fn event(pool: &EventPool) -> Event {
    // SAFETY: each pool of these tests has one event.
    unsafe { pool.create_event(&Default::default()) }.unwrap()
}

fn physical_memory(context: &Context, device: &Device) -> PhysicalMem {
    let desc = ze::PhysicalMemDesc {
        size: 1 << 16,
        ..Default::default()
    };
    // SAFETY: that is one page.
    unsafe { context.create_physical_mem(Some(device), &desc) }.unwrap()
}

#[test]
fn a_child_keeps_its_parents_alive() {
    on("newest", |rig| {
        let context = Driver::from(rig.gpu.device().driver())
            .create_context(&Default::default())
            .unwrap();
        let event = event(&pool(&context));
        let memory = physical_memory(&context, rig.gpu.device());
        drop((context, memory));
        let context = "ze_context_handle_t";
        assert_eq!(
            rig.live(),
            [
                context,
                context,
                "ze_event_handle_t",
                "ze_event_pool_handle_t"
            ]
        );
        drop(event);
    });
}

#[test]
fn raw_handles_go_both_ways() {
    on("newest", |rig| {
        let driver = Driver::from(rig.gpu.device().driver());
        let raw = driver
            .create_context(&Default::default())
            .unwrap()
            .into_raw();
        // SAFETY: the context is this driver's, and lives to the end of the block.
        unsafe {
            let gpu =
                Gpu::in_context(&Context::borrow_raw(&driver, raw), rig.gpu.device()).unwrap();
            let stream = Stream::new(&gpu).unwrap();
            let context = query(|out| {
                driver
                    .driver()
                    .ze_command_list_get_context_handle(stream.as_raw(), out)
            });
            assert_eq!(context, Ok(raw));
        }
        assert_eq!(rig.live().len(), 2);
        // SAFETY: the context is this driver's, and nothing else owns it.
        assert_eq!(unsafe { Context::from_raw(&driver, raw) }.as_raw(), raw);
    });
}

#[test]
fn outputs_are_values() {
    on("newest", |rig| {
        let (device, raw) = (
            rig.gpu.device(),
            rig.lz.drivers().unwrap()[0].devices().unwrap()[0],
        );
        let (properties, ip) = device.properties_with::<ze::DeviceIpVersionExt>().unwrap();
        assert!(properties.p_next.is_null());
        assert_eq!(properties.name, raw.properties().unwrap().name);
        assert_eq!(
            ip.ip_version,
            raw.extended_properties::<ze::DeviceIpVersionExt>()
                .unwrap()
                .ip_version
        );
        assert_ne!(ip.ip_version, 0);

        let sub_devices = device.sub_devices().unwrap();
        assert_eq!(sub_devices.len(), 2);
        assert_eq!(
            sub_devices[1].root_device().unwrap().unwrap().as_raw(),
            device.as_raw()
        );
        assert!(device.root_device().unwrap().is_none());
        assert_eq!(rig.adder().0.object().name().unwrap(), "add");

        let list = rig
            .gpu
            .context()
            .create_command_list_immediate(device, &Default::default())
            .unwrap();
        assert!(list.is_immediate().unwrap());
        assert!(!list.is_graph_capture_enabled_ext().unwrap());
        assert!(!list.intel_is_graph_capture_enabled_exp().unwrap());
    });
}

#[test]
fn not_ready_is_a_value() {
    on("newest", |rig| {
        let event = event(&pool(rig.gpu.context()));
        assert!(!event.query_status().unwrap() && !event.host_synchronize(0).unwrap());
        assert!(event.query_kernel_timestamp().unwrap().is_none());
        event.host_signal().unwrap();
        assert!(event.query_status().unwrap() && event.query_kernel_timestamp().unwrap().is_some());
        rig.soft
            .fail(ApiId::zeEventQueryStatus, ze::Result::ERROR_DEVICE_LOST, 1)
            .unwrap();
        assert_fails(
            event.query_status(),
            &[&format!(
                "{event:?}: zeEventQueryStatus returned ERROR_DEVICE_LOST"
            )],
        );
    });
}

#[test]
fn a_list_that_grows_between_its_calls_is_counted_again() {
    on("newest", |rig| {
        let device = sysman::drivers(&rig.lz).unwrap()[0]
            .devices()
            .unwrap()
            .remove(0);
        rig.soft
            .fail(
                ApiId::zesDeviceProcessesGetState,
                ze::Result::ERROR_INVALID_SIZE,
                2,
            )
            .unwrap();
        assert_eq!(
            device.processes_state().unwrap()[0].process_id,
            std::process::id()
        );
        assert_eq!(rig.calls("zesDeviceProcessesGetState"), 4);
    });
}

#[test]
fn a_safe_method_refuses_what_the_driver_could_not_survive() {
    on("newest", |rig| {
        let (context, device) = (rig.gpu.context(), rig.gpu.device());
        let create = |desc| context.create_command_queue(device, &desc);
        let good = ze::CommandQueueDesc::default();
        let p_next = std::ptr::without_provenance(8);
        assert_fails(
            create(ze::CommandQueueDesc { p_next, ..good }),
            &["zeCommandQueueCreate was not called: `desc` has a `p_next`"],
        );
        assert_fails(
            create(ze::CommandQueueDesc {
                stype: ze::StructureType::IMAGE_DESC,
                ..good
            }),
            &["`stype`"],
        );
        let mode = ze::CommandQueueMode(77);
        assert_fails(
            create(ze::CommandQueueDesc { mode, ..good }),
            &["has a `mode` that is 77"],
        );

        let foreign = Device::from(load().drivers().unwrap()[0].devices().unwrap()[0]);
        assert_fails(
            context.create_command_queue(&foreign, &good),
            &["`hDevice` is of another driver"],
        );
        assert_fails(
            context.create_event_pool(&Default::default(), &[device, &foreign]),
            &["another driver"],
        );
        assert_fails(Gpu::in_context(context, &foreign), &["different drivers"]);
        assert_eq!(
            rig.calls("zeCommandQueueCreate") + rig.calls("zeEventPoolCreate"),
            0
        );

        let other = Gpu::on(device.clone()).unwrap();
        let memory = physical_memory(other.context(), device);
        assert_fails(
            context.physical_mem_properties(&memory),
            &["is of another context"],
        );
        assert_fails(rig.module().object().global_pointer("a\0b"), &["has a NUL"]);
    });
}

#[test]
fn types_are_sync_only_as_the_spec_allows() {
    // An inherent constant hides a trait's, where its bound holds.
    struct Probe<T: Send>(PhantomData<T>);
    impl<T: Send + Sync> Probe<T> {
        const IS_SYNC: bool = true;
    }
    trait Otherwise {
        const IS_SYNC: bool = false;
    }
    impl<T> Otherwise for T {}

    let shared = [
        Probe::<Context>::IS_SYNC,
        Probe::<Module>::IS_SYNC,
        Probe::<Event>::IS_SYNC,
        Probe::<sysman::Power>::IS_SYNC,
    ];
    let exclusive = [
        Probe::<CommandList>::IS_SYNC,
        Probe::<Kernel>::IS_SYNC,
        Probe::<EventPool>::IS_SYNC,
    ];
    assert_eq!((shared, exclusive), ([true; 4], [false; 3]));
}

#[test]
fn sysman_pairs_its_drivers_with_the_core_ones() {
    let loader = need!(stack::loader("1.33.1"));
    let setup =
        |run: level_zero_tests::Run| run.loader(&loader).softgpus(&["newest+devices=2", "26.27"]);
    isolated("two drivers", setup, || {
        let drivers = sysman::drivers(&level_zero::LevelZero::load().unwrap()).unwrap();
        let counts = |it: &sysman::Driver| {
            (
                it.devices().unwrap().len(),
                it.driver().devices().unwrap().len(),
            )
        };
        let mut counts: Vec<_> = drivers.iter().map(counts).collect();
        counts.sort();
        assert_eq!(counts, [(1, 1), (2, 2)]);
        let (_, extension) = sysman::devices().unwrap()[0]
            .properties_with::<zes::DeviceExtProperties>()
            .unwrap();
        assert_eq!(extension.type_, zes::DeviceType::GPU);
        assert_fails(Gpu::new(3), &["there is no GPU 3: the drivers have 3"]);
    });
}
