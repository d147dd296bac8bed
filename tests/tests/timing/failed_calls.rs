//! A call of the program's that the driver refuses has changed nothing, and the timing goes by that.

use level_zero::{ApiId, ze};

use crate::rig::*;
use crate::timestamp_queries::{append_query, assert_of};

const IN_USE: ze::Result = ze::Result::ERROR_HANDLE_OBJECT_IN_USE;

fn refuse(r: &Rig, function: ApiId) {
    r.gpu.fail(function, IN_USE, 1).unwrap();
}

#[track_caller]
fn execute_in_vain(r: &Rig, queue: ze::CommandQueueHandle, lists: &[List]) {
    refuse(r, ApiId::zeCommandQueueExecuteCommandLists);
    let (count, lists) = (lists.len() as u32, lists.as_ptr().cast_mut());
    unsafe {
        r.ze.ze_command_queue_execute_command_lists(queue, count, lists, Default::default())
    }
    .unwrap_err();
}

#[test]
fn list_that_was_not_destroyed_keeps_its_events() {
    timed(VIRTUAL, |r| unsafe {
        let (queue, event, mut result) = (r.queue(0), r.event(STAMPED), None);
        let list = r.regular(|list| {
            result = Some(append_query(r, list, event));
            r.work(list, NONE);
        });
        refuse(r, ApiId::zeCommandListDestroy);
        r.ze.ze_command_list_destroy(list).unwrap_err();
        r.work(r.immediate(), event);
        r.execute(queue, &[list]);
        r.drain(queue);
        assert_of(r, result.unwrap()(), "k2");
        r.check(2, &[]);
    });
}

#[test]
fn event_pool_and_kernel_that_were_not_destroyed_are_still_known() {
    timed(VIRTUAL, |r| unsafe {
        let (list, kernel, event) = (r.immediate(), r.kernel(), r.event(PLAIN));
        let pool = r.pool(Default::default());
        r.ze.ze_kernel_set_group_size(kernel, 8, 4, 2).unwrap();
        use ApiId::*;
        for function in [zeEventDestroy, zeEventPoolDestroy, zeKernelDestroy] {
            refuse(r, function);
        }
        r.ze.ze_event_destroy(event).unwrap_err();
        r.ze.ze_event_pool_destroy(pool).unwrap_err();
        r.ze.ze_kernel_destroy(kernel).unwrap_err();
        r.launch(list, kernel, event);
        r.launch(list, kernel, r.event_of(pool));
        r.sync(list);
        r.all_timed(2);
        assert!(r.records().iter().all(|it| it.group_size == [8, 4, 2]));
    });
}

#[test]
fn list_that_grows_after_a_refused_execution_has_all_its_timestamps_saved() {
    timed(VIRTUAL, |r| {
        let queue = r.queue(0);
        let list = r.regular(|list| {
            r.work(list, NONE);
            execute_in_vain(r, queue, &[list, list]);
            (0..3).for_each(|_| r.work(list, NONE));
        });
        r.execute(queue, &[list, list]);
        r.drain(queue);
        r.all_timed(8);
    });
}

#[test]
fn execution_that_a_second_queue_refuses_overlaps_nothing() {
    timed(VIRTUAL, |r| {
        let (queue, mut gate) = (r.queue(0), NONE);
        let list = r.regular(|list| {
            gate = r.gate(list);
            r.work(list, NONE);
        });
        r.execute(queue, &[list]);
        execute_in_vain(r, r.queue(0), &[list]);
        r.signal(gate);
        r.drain(queue);
        r.all_timed(1);
    });
}

#[test]
fn refused_execution_does_not_count_as_a_signal_of_its_event() {
    timed(VIRTUAL, |r| {
        let (event, immediate) = (r.event(STAMPED), r.immediate());
        execute_in_vain(r, r.queue(0), &[r.regular(|list| r.work(list, event))]);
        r.work(immediate, event);
        r.sync(immediate);
        r.all_timed(1);
    });
}

#[test]
fn query_does_not_read_a_kernel_whose_execution_was_refused() {
    timed(VIRTUAL, |r| {
        let (event, immediate) = (
            r.counter_based(ze::EventCounterBasedFlags::DEVICE_TIMESTAMP),
            r.in_order(),
        );
        let in_order = ze::CommandListDesc {
            flags: ze::CommandListFlags::IN_ORDER,
            ..Default::default()
        };
        let list = r.regular_with(in_order, |list| r.work(list, event));
        r.work(immediate, event);
        execute_in_vain(r, r.queue(0), &[list]);
        let result = append_query(r, immediate, event);
        r.sync(immediate);
        assert_of(r, result(), "k2");
    });
}

#[test]
fn query_reads_the_kernel_of_a_counter_based_event_that_would_not_be_reset() {
    timed(VIRTUAL, |r| {
        let (event, list) = (
            r.counter_based(ze::EventCounterBasedFlags::DEVICE_TIMESTAMP),
            r.in_order(),
        );
        r.work(list, event);
        r.sync(list);
        unsafe { r.ze.ze_event_host_reset(event) }.unwrap_err();
        let result = append_query(r, list, event);
        r.sync(list);
        assert_of(r, result(), "k1");
    });
}

#[test]
fn refused_launch_leaves_the_earlier_command_of_its_event_timed() {
    for create in [Rig::immediate, Rig::in_order] {
        timed(LIKE_INTEL, |r| {
            let (list, event, kernel) = (create(r), r.event(STAMPED), r.kernel());
            r.work(list, event);
            refuse(r, ApiId::zeCommandListAppendLaunchKernel);
            unsafe {
                r.ze.ze_command_list_append_launch_kernel(
                    list,
                    kernel,
                    &ONE,
                    event,
                    0,
                    std::ptr::null_mut(),
                )
            }
            .unwrap_err();
            r.sync(list);
            r.all_timed(1);
        });
    }
}
