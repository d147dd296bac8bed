use level_zero_api::{ApiId, ze};

use crate::rig::*;

const LOST: Outcome = Err(ze::Result::ERROR_DEVICE_LOST);
const FULL: Outcome = Err(ze::Result::ERROR_OUT_OF_DEVICE_MEMORY);

#[test]
fn a_function_fails_once_or_always_as_asked() {
    on("+fail=zeMemAllocDevice:OUT_OF_DEVICE_MEMORY:2", |rig| {
        let thrice = || [(); 3].map(|()| rig.allocate(1).map(drop));
        assert_eq!(thrice(), [Ok(()), FULL, Ok(())]);
        rig.fail(ApiId::zeMemAllocDevice, ze::Result::ERROR_DEVICE_LOST, 3)
            .unwrap();
        assert_eq!(thrice(), [Ok(()), Ok(()), LOST]);
        rig.configure("fail=zeMemAllocDevice:ZE_RESULT_ERROR_DEVICE_LOST")
            .unwrap();
        assert_eq!(thrice(), [LOST; 3]);
        Ok(())
    });
}

#[test]
fn memory_runs_out_at_its_limit_and_comes_back() {
    on("+memory=100", |rig| {
        let all = rig.allocate(100)?;
        assert_eq!(rig.allocate(1).map(drop), FULL);
        unsafe { API.ze_mem_free(rig.context, all)? };
        rig.allocate(100).map(drop)
    });
}

#[test]
fn the_command_that_loses_the_device_is_no_success() {
    on("+clock=virtual+log+lose=2", |rig| {
        let list = rig.immediate_with(ze::CommandQueueDesc {
            mode: ze::CommandQueueMode::SYNCHRONOUS,
            ..Default::default()
        });
        assert_eq!(
            [(); 3].map(|()| launch(list, rig.kernel(c"k"), NONE, &[])),
            [Ok(()), LOST, LOST]
        );
        assert_eq!(rig.ran(), ["k 0..10"]);
        Ok(())
    });
}

#[test]
fn losing_the_device_ends_every_wait() {
    on("+clock=manual", |rig| unsafe {
        let (list, event) = (rig.immediate(), rig.event());
        launch(list, rig.kernel(c"k"), event, &[])?;
        let waiter = std::thread::spawn(move || finish(list));
        rig.lose_device();
        assert_eq!(
            [
                waiter.join().unwrap(),
                status(event),
                API.ze_device_get_status(rig.device),
                API.ze_context_get_status(rig.context)
            ],
            [LOST; 4]
        );
        Ok(())
    });
}
