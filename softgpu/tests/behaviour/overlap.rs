//! Out-of-order command lists, with and without `overlap`.

use std::ptr::null_mut;
use std::sync::{Arc, Barrier};

use level_zero_api::ze;

use crate::rig::*;

const SERIAL: &str = "+clock=virtual+log+kernel=long:30000+kernel=short:10000";
const OVERLAP: &str = "+clock=virtual+log+kernel=long:30000+kernel=short:10000+overlap";

fn kernels(rig: &Rig) -> [ze::KernelHandle; 2] {
    [c"long", c"short"].map(|name| rig.kernel(name))
}

fn out_of_order(rig: &Rig) -> List {
    rig.immediate_with(Default::default())
}

fn barrier(list: List, signal: Event) -> Outcome {
    unsafe { API.ze_command_list_append_barrier(list, signal, 0, null_mut()) }
}

fn regular(rig: &Rig, record: impl FnOnce(List) -> Outcome) -> Outcome<List> {
    let desc = Default::default();
    let list = out(|it| unsafe { API.ze_command_list_create(rig.context, rig.device, &desc, it) });
    record(list)?;
    unsafe { API.ze_command_list_close(list) }.map(|()| list)
}

/// Checks the times of what `record` appends, on an immediate and on a regular command list.
fn check(persona: &str, expected: &[&str], record: fn(&Rig, List) -> Outcome) {
    on(persona, |rig| {
        let list = out_of_order(rig);
        record(rig, list)?;
        finish(list)?;
        assert_eq!(rig.ran(), expected);
        Ok(())
    });
    on(&format!("newest{persona}"), |rig| {
        let (queue, list) = (rig.queue(), regular(rig, |list| record(rig, list))?);
        execute(queue, list, ze::FenceHandle::NULL)?;
        unsafe { API.ze_command_queue_synchronize(queue, FOR_EVER) }?;
        assert_eq!(rig.ran(), expected);
        Ok(())
    });
}

#[test]
fn a_long_command_holds_up_later_ones_only_without_the_option() {
    let record = |rig: &Rig, list| {
        let mut kernels = kernels(rig).into_iter();
        kernels.try_for_each(|kernel| launch(list, kernel, NONE, &[]))
    };
    check(SERIAL, &["long 0..30", "short 30..40"], record);
    check(OVERLAP, &["short 0..10", "long 0..30"], record);
}

#[test]
fn a_command_may_wait_for_a_later_one() {
    check(OVERLAP, &["short 0..10", "long 10..40"], |rig, list| {
        let ([long, short], event) = (kernels(rig), rig.event());
        launch(list, long, NONE, &[event])?;
        launch(list, short, event, &[])
    });
}

#[test]
fn a_barrier_waits_for_all_earlier_commands() {
    let expected = ["short 0..10", "long 0..30", "short 30..40", "long 30..60"];
    check(OVERLAP, &expected, |rig, list| {
        for _ in 0..2 {
            for kernel in kernels(rig) {
                launch(list, kernel, NONE, &[])?;
            }
            barrier(list, NONE)?;
        }
        Ok(())
    });
}

#[test]
fn a_wait_command_holds_up_later_commands_until_its_events_only() {
    let expected = ["short 0..10", "short 10..20", "long 0..30"];
    check(OVERLAP, &expected, |rig, list| {
        let ([long, short], mut event) = (kernels(rig), rig.event());
        launch(list, long, NONE, &[])?;
        launch(list, short, event, &[])?;
        unsafe { API.ze_command_list_append_wait_on_events(list, 1, &mut event) }?;
        launch(list, short, NONE, &[])
    });
}

#[test]
fn a_reset_and_a_signal_wait_for_no_command_and_precede_later_ones() {
    let expected = ["short 0..10", "short 10..20", "long 0..30"];
    check(OVERLAP, &expected, |rig, list| unsafe {
        let ([long, short], [stale, fresh]) = (kernels(rig), [rig.event(), rig.event()]);
        API.ze_event_host_signal(stale)?;
        launch(list, long, NONE, &[])?;
        API.ze_command_list_append_event_reset(list, stale)?;
        API.ze_command_list_append_signal_event(list, fresh)?;
        launch(list, short, NONE, &[stale])?;
        launch(list, short, stale, &[fresh])
    });
}

#[test]
fn an_in_order_command_list_stays_in_order() {
    on(OVERLAP, |rig| {
        let (list, [long, short]) = (rig.immediate(), kernels(rig));
        launch(list, long, NONE, &[])?;
        launch(list, short, NONE, &[])?;
        finish(list)?;
        assert_eq!(rig.ran(), ["long 0..30", "short 30..40"]);
        Ok(())
    });
}

#[test]
fn a_command_list_is_busy_while_any_command_is() {
    on(OVERLAP, |rig| unsafe {
        let (list, [long, short]) = (out_of_order(rig), kernels(rig));
        let [gate, early, late] = [(); 3].map(|()| rig.event());
        launch(list, long, NONE, &[gate])?;
        launch(list, short, early, &[])?;
        API.ze_event_host_synchronize(early, FOR_EVER)?;
        assert_eq!(API.ze_command_list_host_synchronize(list, 0), NOT_READY);
        barrier(list, late)?;
        assert_eq!(status(late), NOT_READY);
        API.ze_event_host_signal(gate)?;
        finish(list)?;
        assert_eq!(rig.ran(), ["short 0..10", "long 10..40"]);
        assert!(rig.executions().iter().all(|it| it.queue == list.0.addr()));
        status(late)
    });
}

#[test]
fn a_regular_command_list_ends_before_the_next_and_before_its_fence() {
    on(OVERLAP, |rig| unsafe {
        let (queue, [long, short]) = (rig.queue(), kernels(rig));
        let list = regular(rig, |list| {
            launch(list, long, NONE, &[])?;
            launch(list, short, NONE, &[])
        })?;
        let fence = out(|it| API.ze_fence_create(queue, &Default::default(), it));
        API.ze_command_queue_execute_command_lists(queue, 2, [list; 2].as_mut_ptr(), fence)?;
        API.ze_fence_host_synchronize(fence, FOR_EVER)?;
        let expected = ["short 0..10", "long 0..30", "short 30..40", "long 30..60"];
        assert_eq!(rig.ran(), expected);
        Ok(())
    });
}

#[test]
fn two_host_functions_run_at_once_on_the_real_clock() {
    on("+overlap", |rig| {
        let (list, meeting) = (out_of_order(rig), Arc::new(Barrier::new(2)));
        for meeting in [Arc::clone(&meeting), meeting] {
            host(list, move || _ = meeting.wait(), NONE)?;
        }
        finish(list)
    });
}
