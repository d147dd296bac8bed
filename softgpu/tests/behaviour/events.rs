use std::ptr::null_mut;

use level_zero_api::ze::{self, EventPoolFlags as Flags};

use crate::rig::*;

const UNFIT: Outcome = Err(ze::Result::ERROR_INVALID_SYNCHRONIZATION_OBJECT);
const UNSUPPORTED: Outcome = Err(ze::Result::ERROR_UNSUPPORTED_FEATURE);

fn counter_based(rig: &Rig) -> [Event; 2] {
    let counter = ze::EventPoolCounterBasedExpDesc::default();
    let desc = ze::EventPoolDesc {
        p_next: (&raw const counter).cast(),
        count: 1,
        ..Default::default()
    };
    unsafe {
        [
            event_in(out(|it| {
                API.ze_event_pool_create(rig.context, &desc, 0, null_mut(), it)
            })),
            out(|it| {
                API.ze_event_counter_based_create(rig.context, rig.device, &Default::default(), it)
            }),
        ]
    }
}

#[test]
fn the_host_and_lists_signal_and_reset() {
    on("+clock=virtual", |rig| unsafe {
        let (list, event) = (rig.immediate(), event_in(rig.pool(Flags::HOST_VISIBLE)));
        assert_eq!(status(event), NOT_READY);
        API.ze_command_list_append_signal_event(list, event)?;
        status(event)?;
        API.ze_event_host_reset(event)?;
        assert_eq!(status(event), NOT_READY);
        API.ze_event_host_signal(event)?;
        assert_eq!(
            API.ze_event_query_kernel_timestamp(event, &mut Default::default()),
            UNFIT
        );
        assert_eq!(
            API.ze_event_query_kernel_timestamps_ext(event, rig.device, &mut 0, null_mut()),
            UNFIT
        );
        API.ze_command_list_append_event_reset(list, event)?;
        assert_eq!(status(event), NOT_READY);
        Ok(())
    });
}

#[test]
fn hidden_events_are_kept_from_the_host_on_request() {
    for (persona, expected) in [("", NOT_READY), ("+hidden-events", UNFIT)] {
        on(persona, |rig| {
            assert_eq!(status(event_in(rig.pool(Flags::empty()))), expected);
            Ok(())
        });
    }
}

#[test]
fn a_mapped_event_tells_the_time_on_the_hosts_clock() {
    on("+clock=virtual", |rig| unsafe {
        let (list, event) = (
            rig.immediate(),
            event_in(rig.pool(Flags::KERNEL_MAPPED_TIMESTAMP)),
        );
        let start = out(|it| API.ze_device_get_global_timestamps(rig.device, it, &mut 0));
        launch(list, rig.kernel(c"k"), event, &[])?;
        finish(list)?;
        let mut mapped = ze::SynchronizedTimestampResultExt::default();
        let mut results = ze::EventQueryKernelTimestampsResultsExtProperties {
            p_synchronized_timestamps_buffer: &mut mapped,
            ..Default::default()
        };
        API.ze_event_query_kernel_timestamps_ext(event, rig.device, &mut 1, &mut results)?;
        assert_eq!(
            [mapped.global.kernel_start, mapped.global.kernel_end],
            [start, start + 10_000]
        );
        Ok(())
    });
}

#[test]
fn an_opened_ipc_pool_shares_its_events() {
    on("", |rig| unsafe {
        let pool = rig.pool(Flags::IPC | Flags::HOST_VISIBLE);
        let mut ipc = out(|it| API.ze_event_pool_get_ipc_handle(pool, it));
        let opened = out(|it| API.ze_event_pool_open_ipc_handle(rig.context, ipc, it));
        let theirs = event_in(opened);
        assert_eq!(status(theirs), NOT_READY);
        API.ze_event_host_signal(event_in(pool))?;
        status(theirs)?;
        status(event_in(opened))?;
        assert_eq!(status(event_in(pool)), NOT_READY);
        assert_eq!(API.ze_event_pool_close_ipc_handle(pool), INVALID);
        API.ze_event_pool_close_ipc_handle(opened)?;
        ipc.data[0] ^= 1;
        assert_eq!(
            API.ze_event_pool_open_ipc_handle(rig.context, ipc, &mut Default::default()),
            INVALID
        );
        assert_eq!(
            API.ze_event_pool_get_ipc_handle(rig.pool(Flags::empty()), &mut ipc),
            UNSUPPORTED
        );
        Ok(())
    });
}

#[test]
fn only_in_order_commands_change_a_counter_based_event() {
    on("+clock=manual", |rig| unsafe {
        let (list, kernel) = (rig.immediate(), rig.kernel(c"k"));
        for event in counter_based(rig) {
            assert_eq!(
                [
                    API.ze_event_host_signal(event),
                    API.ze_event_host_reset(event)
                ],
                [UNSUPPORTED; 2]
            );
            assert_eq!(API.ze_command_list_append_event_reset(list, event), INVALID);
            assert_eq!(
                launch(rig.immediate_with(Default::default()), kernel, event, &[]),
                INVALID
            );
            status(event)?;
            (0..2).try_for_each(|_| launch(list, kernel, event, &[]))?;
            for expected in [NOT_READY, Ok(())] {
                rig.advance(micros(10));
                assert_eq!(status(event), expected);
            }
        }
        Ok(())
    });
}

#[test]
fn a_command_may_wait_for_the_counter_based_event_that_it_signals() {
    on("+clock=manual+log", |rig| {
        let ([event, _], kernel) = (counter_based(rig), rig.kernel(c"k"));
        (0..2).try_for_each(|_| launch(rig.immediate(), kernel, event, &[event]))?;
        let list = rig.regular(|list| launch(list, kernel, event, &[event]));
        (0..2).try_for_each(|_| execute(rig.queue(), list, Default::default()))?;
        rig.advance(micros(100));
        assert_eq!(rig.ran(), ["k 0..10", "k 10..20", "k 20..30", "k 30..40"]);
        status(event)
    });
}
