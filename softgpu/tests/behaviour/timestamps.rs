//! What resets and bare signals do to an event's timestamps.

use std::ptr::null_mut;

use level_zero_api::ze;

use crate::rig::*;

const NEVER_WRITTEN: [u64; 2] = [0xFFFF_FFFF; 2];
/// The clock starts at tick 1,000, and a kernel takes 192 ticks.
const START: [u64; 2] = [1000; 2];
const KERNEL: [u64; 2] = [1000, 1192];

/// The timestamps as a command reads them, which it can although the event is not signalled.
fn queried(list: List, mut event: Event) -> Outcome<[u64; 2]> {
    let mut result = ze::KernelTimestampResult::default();
    let (to, offsets) = ((&raw mut result).cast(), std::ptr::null());
    unsafe {
        API.ze_command_list_append_query_kernel_timestamps(
            list,
            1,
            &mut event,
            to,
            offsets,
            NONE,
            0,
            null_mut(),
        )?;
    }
    finish(list)?;
    Ok([result.global.kernel_start, result.global.kernel_end])
}

#[test]
fn only_a_host_reset_clears_timestamps_and_only_on_request() {
    for (options, new, after_host_reset) in [
        ("", START, KERNEL),
        ("+reset-clears-timestamps", START, START),
        ("+unwritten-timestamps", NEVER_WRITTEN, KERNEL),
        (
            "+reset-clears-timestamps+unwritten-timestamps",
            NEVER_WRITTEN,
            NEVER_WRITTEN,
        ),
    ] {
        on(&format!("+clock=virtual{options}"), |rig| unsafe {
            let (list, event) = (rig.immediate(), rig.event());
            assert_eq!(queried(list, event)?, new);
            launch(list, rig.kernel(c"tick"), event, &[])?;
            API.ze_command_list_append_event_reset(list, event)?;
            assert_eq!(queried(list, event)?, KERNEL);
            API.ze_event_host_reset(event)?;
            assert_eq!(queried(list, event)?, after_host_reset);
            Ok(())
        });
    }
}

#[test]
fn a_signal_with_no_timestamps_writes_two_on_request() {
    const NOW: [u64; 2] = [1192; 2];
    for (options, by_host, by_command) in
        [("", KERNEL, NOW), ("+unwritten-timestamps", [2; 2], [2; 2])]
    {
        on(&format!("+clock=virtual{options}"), |rig| unsafe {
            let (list, event) = (rig.immediate(), rig.event());
            launch(list, rig.kernel(c"tick"), event, &[])?;
            finish(list)?;
            API.ze_event_host_reset(event)?;
            API.ze_event_host_signal(event)?;
            assert_eq!(stamps(event), by_host);

            // A barrier writes timestamps, and so does a signal of a counter-based event.
            API.ze_command_list_append_barrier(list, event, 0, null_mut())?;
            assert_eq!(stamps(event), NOW);
            API.ze_command_list_append_signal_event(list, event)?;
            assert_eq!(stamps(event), by_command);
            let desc = ze::EventCounterBasedDesc {
                flags: ze::EventCounterBasedFlags::DEVICE_TIMESTAMP,
                ..Default::default()
            };
            let counter_based =
                out(|it| API.ze_event_counter_based_create(rig.context, rig.device, &desc, it));
            API.ze_command_list_append_signal_event(list, counter_based)?;
            assert_eq!(stamps(counter_based), NOW);
            Ok(())
        });
    }
}
