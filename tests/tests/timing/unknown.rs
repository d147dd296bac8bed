//! What the timing does not understand, it counts and leaves alone.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};

use level_zero::{query, untraced, ze};
use level_zero_timing::{Kind, Timing, Untimed};

use crate::graphs::Api;
use crate::rig::*;

/// A descriptor that no release of the spec has.
fn newer() -> *const c_void {
    let stype = ze::StructureType(0x7ffe_0001);
    from_ref(Box::leak(Box::new(ze::BaseDesc {
        stype,
        p_next: std::ptr::null(),
    })))
    .cast()
}

#[test]
fn list_with_an_unknown_descriptor_gets_no_event_and_no_command() {
    unchanged(LIKE_INTEL, |r| {
        let (p_next, events) = (newer(), [NONE, r.event(PLAIN), r.event(STAMPED)]);
        let fill = |list| {
            events.repeat(2).into_iter().for_each(|it| r.work(list, it));
            r.append_reset(list, events[2]);
        };
        let flags = ze::CommandQueueFlags::IN_ORDER;
        let immediate = r.immediate_with(ze::CommandQueueDesc {
            p_next,
            flags,
            ..Default::default()
        });
        fill(immediate);
        r.sync(immediate);
        let (queue, flags) = (r.queue(0), ze::CommandListFlags::IN_ORDER);
        let regular = r.regular_with(
            ze::CommandListDesc {
                p_next,
                flags,
                ..Default::default()
            },
            fill,
        );
        r.execute(queue, &[regular, regular]);
        r.drain(queue);
        r.check(0, &[Untimed::UnknownDescriptor; 18]);
        assert_eq!(r.calls("zeEventCreate"), 2);
    });
}

#[test]
fn pool_or_event_with_an_unknown_descriptor_is_not_replaced() {
    unchanged(LIKE_INTEL, |r| {
        let (list, p_next) = (r.in_order(), newer());
        let pool = r.pool(ze::EventPoolDesc {
            p_next,
            flags: PLAIN,
            ..Default::default()
        });
        let flags = untraced(|| query(|out| unsafe { r.ze.ze_event_pool_get_flags(pool, out) }));
        assert_eq!(flags, Ok(PLAIN));
        let known = r.pool(ze::EventPoolDesc {
            flags: STAMPED,
            ..Default::default()
        });
        let desc = ze::EventDesc {
            p_next,
            ..Default::default()
        };
        let event = query(|out| unsafe { r.ze.ze_event_create(known, &desc, out) }).unwrap();
        for event in [r.event_of(pool), event] {
            r.work(list, event);
            r.wait(event);
        }
        r.work(list, NONE);
        r.sync(list);
        r.check(1, &[Untimed::UnknownDescriptor; 2]);
    });
}

#[test]
fn launch_with_an_unknown_descriptor_is_left_alone_and_one_with_a_known_one_is_timed() {
    unchanged(LIKE_INTEL, |r| {
        let (list, known) = (
            r.in_order(),
            ze::CommandListAppendLaunchKernelParamCooperativeDesc::default(),
        );
        let launch = |next, signal| {
            unsafe {
                r.ze.ze_command_list_append_launch_kernel_with_parameters(
                    list,
                    r.kernel(),
                    &ONE,
                    next,
                    signal,
                    0,
                    null_mut(),
                )
            }
            .unwrap();
        };
        let behind_known = ze::CommandListAppendLaunchKernelParamCooperativeDesc {
            p_next: newer(),
            ..known
        };
        launch(newer(), r.event(PLAIN));
        launch(from_ref(&behind_known).cast(), NONE);
        assert_eq!(r.calls("zeEventCreate"), 1);
        launch(from_ref(&known).cast(), NONE);
        r.sync(list);
        r.check(1, &[Untimed::UnknownDescriptor; 2]);
    });
}

#[test]
fn capture_with_an_unknown_descriptor_is_one_untimed_record() {
    unchanged(LIKE_INTEL, |r| {
        let list = r.in_order();
        unsafe { r.ze.ze_command_list_begin_graph_capture_ext(list, newer()) }.unwrap();
        r.work(list, NONE);
        r.work(list, r.event(PLAIN));
        let graph = Api::Ext.instantiate(r, Api::Ext.end(r, list));
        Api::Ext.run(r, list, graph, NONE);
        r.check(0, &[Untimed::Immutable]);
        assert_eq!(
            (r.records()[0].kind, r.calls("zeEventCreate")),
            (Kind::Graph, 1)
        );
    });
}

#[test]
fn device_with_no_timestamps_gets_nothing_of_ours() {
    bare(
        "newest+clock=virtual+without=zeDeviceGetProperties",
        |r| unsafe {
            r.ze.emulate::<ze::DeviceGetProperties>(&[], |_, p| {
                let properties = &mut *p.p_device_properties.get();
                (properties.timer_resolution, properties.timestamp_valid_bits) = (38_400_000, 64);
                properties.kernel_timestamp_valid_bits = 0;
                Ok(ze::Result::SUCCESS)
            });
            let _timing = r.attach(Timing::builder());
            let pool = r.pool(ze::EventPoolDesc {
                flags: PLAIN,
                ..Default::default()
            });
            assert_eq!(
                untraced(|| query(|out| r.ze.ze_event_pool_get_flags(pool, out))),
                Ok(PLAIN)
            );
            let (queue, immediate, event) = (r.queue(0), r.in_order(), r.event_of(pool));
            let fill = |list| [NONE, event].into_iter().for_each(|it| r.work(list, it));
            fill(immediate);
            r.sync(immediate);
            r.execute(queue, &[r.in_order_regular(fill); 2]);
            r.drain(queue);
            r.check(0, &[Untimed::DeviceWithoutTimestamps; 6]);
            let functions = [
                "zeEventCreate",
                "zeCommandListCreate",
                "zeCommandListAppendBarrier",
                "zeDeviceGetGlobalTimestamps",
            ];
            assert_eq!(functions.map(|it| r.calls(it)), [1, 1, 0, 0]);
        },
    );
}
