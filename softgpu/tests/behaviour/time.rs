use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use level_zero_api::ze;

use crate::rig::*;

#[test]
fn stamps_are_exact_by_every_route_and_wrap_at_their_own_widths() {
    // Ten microseconds are 192 ticks.
    for (persona, kernel, global) in [
        ("+clock=virtual", [1000, 1192], [1000, 1192]),
        (
            "24.35+clock=virtual+wrap=100",
            [(1 << 32) - 100, 92],
            [(1 << 36) - 100, 92],
        ),
        (
            "+clock=virtual+wrap=100+bits=64/16",
            [(1 << 16) - 100, 92],
            [u64::MAX - 99, 92],
        ),
    ] {
        on(persona, |rig| unsafe {
            let (list, mut event, mut written) = (rig.immediate(), rig.event(), [0; 2]);
            let mut queried = ze::KernelTimestampResult::default();
            written[0] = out(|it| API.ze_device_get_global_timestamps(rig.device, &mut 0, it));
            launch(list, rig.kernel(c"k"), event, &[])?;
            assert_eq!(
                API.ze_event_query_kernel_timestamp(event, &mut queried),
                NOT_READY
            );
            API.ze_command_list_append_write_global_timestamp(
                list,
                &mut written[1],
                NONE,
                0,
                null_mut(),
            )?;
            API.ze_command_list_append_query_kernel_timestamps(
                list,
                1,
                &mut event,
                (&raw mut queried).cast(),
                null(),
                NONE,
                0,
                null_mut(),
            )?;
            finish(list)?;
            assert_eq!((stamps(event), written), (kernel, global));
            assert_eq!(
                [queried.context.kernel_start, queried.context.kernel_end],
                kernel
            );
            Ok(())
        });
    }
}

#[test]
fn a_manual_clock_moves_only_when_told() {
    on("+clock=manual", |rig| unsafe {
        let event = rig.event();
        launch(rig.immediate(), rig.kernel(c"k"), event, &[])?;
        rig.advance(Duration::from_nanos(9999));
        assert_eq!(API.ze_event_host_synchronize(event, 1_000_000), NOT_READY);
        rig.advance(Duration::from_nanos(1));
        assert_eq!(rig.now(), micros(10));
        status(event)
    });
}

#[test]
fn a_virtual_clock_moves_by_waits_timeouts_and_polls() {
    on("+clock=virtual+kernel-time=3600000000000", |rig| unsafe {
        let event = rig.event();
        launch(rig.immediate(), rig.kernel(c"k"), event, &[])?;
        assert_eq!((status(event), rig.now()), (NOT_READY, micros(1)));
        assert_eq!(
            (API.ze_event_host_synchronize(event, 7000), rig.now()),
            (NOT_READY, micros(8))
        );
        API.ze_event_host_synchronize(event, FOR_EVER)?;
        assert_eq!(rig.now(), Duration::from_secs(3600));
        Ok(())
    });
}

#[test]
fn on_a_real_clock_a_kernel_takes_its_time() {
    on("+kernel-time=20000000", |rig| {
        let list = rig.immediate_with(ze::CommandQueueDesc {
            mode: ze::CommandQueueMode::SYNCHRONOUS,
            ..Default::default()
        });
        let (event, start) = (rig.event(), Instant::now());
        launch(list, rig.kernel(c"k"), event, &[])?;
        assert!(start.elapsed() >= micros(19_900));
        assert_eq!(stamps(event)[1] - stamps(event)[0], 384_000);
        Ok(())
    });
}
