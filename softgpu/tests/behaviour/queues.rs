use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use level_zero_api::ze;

use crate::rig::*;

#[test]
fn queues_run_side_by_side_and_a_barrier_joins_them() {
    on("+clock=virtual+log+kernel=long:30000", |rig| unsafe {
        let (first, second, mut done) = (rig.immediate(), rig.immediate(), rig.event());
        launch(first, rig.kernel(c"long"), done, &[])?;
        launch(second, rig.kernel(c"beside"), NONE, &[])?;
        API.ze_command_list_append_barrier(second, NONE, 1, &mut done)?;
        launch(second, rig.kernel(c"after"), NONE, &[])?;
        API.ze_device_synchronize(rig.device)?;
        assert_eq!(rig.ran(), ["beside 0..10", "long 0..30", "after 30..40"]);
        Ok(())
    });
}

#[test]
fn work_waits_for_every_event_of_its_list() {
    on("+clock=manual+log", |rig| unsafe {
        let gates = [rig.event(), rig.event()];
        launch(rig.immediate(), rig.kernel(c"k"), NONE, &gates)?;
        for gate in gates {
            rig.advance(micros(50));
            API.ze_event_host_signal(gate)?;
        }
        rig.advance(micros(50));
        assert_eq!(rig.ran(), ["k 100..110"]);
        Ok(())
    });
}

#[test]
fn a_regular_list_runs_once_for_each_execution() {
    on("+clock=virtual+log", |rig| unsafe {
        let (queue, immediate) = (rig.queue(), rig.immediate());
        let mut list = rig.regular(|list| launch(list, rig.kernel(c"k"), NONE, &[]));
        assert_eq!(launch(list, rig.kernel(c"late"), NONE, &[]), INVALID);
        execute(queue, list, Default::default())?;
        execute(queue, list, Default::default())?;
        API.ze_command_queue_synchronize(queue, FOR_EVER)?;
        API.ze_command_list_immediate_append_command_lists_exp(
            immediate,
            1,
            &mut list,
            NONE,
            0,
            null_mut(),
        )?;
        finish(immediate)?;
        assert_eq!(rig.ran(), ["k 0..10", "k 10..20", "k 20..30"]);
        API.ze_command_list_reset(list)?;
        assert_eq!(execute(queue, list, Default::default()), INVALID);
        Ok(())
    });
}

#[test]
fn a_fence_tells_of_its_latest_work() {
    on("+clock=manual", |rig| unsafe {
        let (queue, list) = (
            rig.queue(),
            rig.regular(|list| launch(list, rig.kernel(c"k"), NONE, &[])),
        );
        let fence = out(|it| API.ze_fence_create(queue, &Default::default(), it));
        for _ in 0..2 {
            execute(queue, list, fence)?;
            assert_eq!(API.ze_fence_host_synchronize(fence, 1000), NOT_READY);
            rig.advance(micros(10));
            API.ze_fence_query_status(fence)?;
        }
        API.ze_fence_reset(fence)?;
        assert_eq!(API.ze_fence_query_status(fence), NOT_READY);
        assert_eq!(
            execute(rig.queue(), list, fence),
            Err(ze::Result::ERROR_INVALID_SYNCHRONIZATION_OBJECT)
        );
        Ok(())
    });
}

#[test]
fn a_host_function_runs_in_its_turn_with_nobody_waiting() {
    on("+log", |rig| {
        let (list, kernel, gpu, (sender, receiver)) =
            (rig.immediate(), rig.kernel(c"k"), **rig, mpsc::channel());
        launch(list, kernel, NONE, &[])?;
        host(
            list,
            move || sender.send(gpu.executions().len()).unwrap(),
            NONE,
        )?;
        launch(list, kernel, NONE, &[])?;
        assert_eq!(receiver.recv(), Ok(1));
        finish(list)?;
        assert_eq!(rig.executions().len(), 3);
        Ok(())
    });
}

#[test]
fn a_blocked_host_function_holds_up_only_its_own_queue() {
    for persona in ["+clock=real", "+clock=virtual"] {
        on(persona, |rig| {
            let (both, lists) = (
                Arc::new(Barrier::new(2)),
                [rig.immediate(), rig.immediate()],
            );
            for list in lists {
                let both = Arc::clone(&both);
                launch(list, rig.kernel(c"k"), NONE, &[])?;
                host(list, move || _ = both.wait(), NONE)?;
            }
            lists.into_iter().try_for_each(finish)
        });
    }
}

#[test]
fn a_wait_sees_work_that_another_thread_submits_later() {
    for persona in ["+clock=real", "+clock=virtual"] {
        on(persona, |rig| {
            let done = rig.event();
            let waiter =
                thread::spawn(move || unsafe { API.ze_event_host_synchronize(done, FOR_EVER) });
            thread::sleep(micros(50_000));
            launch(rig.immediate(), rig.kernel(c"k"), done, &[])?;
            waiter.join().unwrap()
        });
    }
}

#[test]
fn the_child_of_a_fork_can_go_on_while_other_threads_were_in_the_driver() {
    static STOP: AtomicBool = AtomicBool::new(false);
    on("+kernel-time=1000", |rig| unsafe {
        let (busy, list, kernel) = (rig.immediate(), rig.immediate(), rig.kernel(c"k"));
        let other = thread::spawn(move || {
            while !STOP.load(SeqCst) {
                launch(busy, kernel, NONE, &[]).unwrap();
            }
        });
        for _ in 0..20 {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::_exit(
                    host(list, || (), NONE)
                        .and_then(|()| finish(list))
                        .is_err()
                        .into(),
                );
            }
            libc::waitpid(child, &mut status, 0);
            assert_eq!(status, 0);
        }
        STOP.store(true, SeqCst);
        other.join().unwrap();
        Ok(())
    });
}

#[test]
fn a_list_that_only_copies_refuses_a_query_of_timestamps() {
    on("", |rig| unsafe {
        let (mut event, memory) = (rig.event(), rig.allocate(64)?);
        for (ordinal, expected) in [
            (0, Ok(())),
            (1, Err(ze::Result::ERROR_INVALID_COMMAND_LIST_TYPE)),
        ] {
            let desc = ze::CommandListDesc {
                command_queue_group_ordinal: ordinal,
                ..Default::default()
            };
            let regular = out(|it| API.ze_command_list_create(rig.context, rig.device, &desc, it));
            for list in [
                regular,
                rig.immediate_with(ze::CommandQueueDesc {
                    ordinal,
                    ..Default::default()
                }),
            ] {
                let answer = API.ze_command_list_append_query_kernel_timestamps(
                    list,
                    1,
                    &mut event,
                    memory,
                    std::ptr::null(),
                    NONE,
                    0,
                    null_mut(),
                );
                assert_eq!(answer, expected);
            }
        }
        Ok(())
    });
}
