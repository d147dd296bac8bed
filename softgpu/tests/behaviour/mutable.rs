//! Mutable and cloneable lists.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};

use level_zero_api::ze::{self, MutableCommandExpFlags as Flags};

use crate::rig::*;

const VIRTUAL: &str = "+clock=virtual+log+kernel=a:10000:4/4+kernel=b:20000:8";

fn chain<T>(link: &T) -> *const c_void {
    from_ref(link).cast()
}

fn create(rig: &Rig, desc: ze::CommandListDesc) -> List {
    out(|it| unsafe { API.ze_command_list_create(rig.context, rig.device, &desc, it) })
}

fn mutable(rig: &Rig) -> List {
    let mutable = ze::MutableCommandListExpDesc::default();
    create(
        rig,
        ze::CommandListDesc {
            p_next: chain(&mutable),
            ..Default::default()
        },
    )
}

fn next_id(list: List, flags: Flags) -> Outcome<u64> {
    let (desc, mut id) = (
        ze::MutableCommandIdExpDesc {
            flags,
            ..Default::default()
        },
        0,
    );
    unsafe { API.ze_command_list_get_next_command_id_exp(list, &desc, &mut id) }.map(|()| id)
}

fn update<T>(list: List, first: &T) -> Outcome {
    let desc = ze::MutableCommandsExpDesc {
        p_next: chain(first),
        ..Default::default()
    };
    unsafe { API.ze_command_list_update_mutable_commands_exp(list, &desc) }
}

fn argument<T>(
    command_id: u64,
    arg_index: u32,
    value: &'static T,
) -> ze::MutableKernelArgumentExpDesc {
    ze::MutableKernelArgumentExpDesc {
        command_id,
        arg_index,
        arg_size: size_of::<T>(),
        p_arg_value: chain(value),
        ..Default::default()
    }
}

/// Closes and executes the list, and gives the launches that ended within a millisecond.
fn run(rig: &Rig, list: List) -> Vec<ze_softgpu::Launch> {
    let before = rig.executions().len();
    unsafe { API.ze_command_list_close(list) }.unwrap();
    execute(rig.queue(), list, Default::default()).unwrap();
    rig.advance(micros(1000));
    rig.executions()
        .into_iter()
        .skip(before)
        .filter_map(|it| it.launch)
        .collect()
}

#[test]
fn an_update_changes_only_the_launch_with_its_id() {
    on(VIRTUAL, |rig| unsafe {
        let (list, kernel) = (mutable(rig), rig.kernel(c"a"));
        launch(list, kernel, NONE, &[])?;
        let command_id = next_id(list, Flags::empty())?;
        launch(list, kernel, NONE, &[])?;
        launch(list, kernel, NONE, &[])?;
        let before = run(rig, list);

        let (count, second) = (groups(7), argument(command_id, 1, &[2_u8; 4]));
        let first = ze::MutableKernelArgumentExpDesc {
            p_next: chain(&second),
            ..argument(command_id, 0, &[1_u8; 4])
        };
        let count = ze::MutableGroupCountExpDesc {
            p_next: chain(&first),
            command_id,
            p_group_count: &count,
            ..Default::default()
        };
        let size = ze::MutableGroupSizeExpDesc {
            p_next: chain(&count),
            command_id,
            group_size_x: 2,
            group_size_y: 3,
            group_size_z: 4,
            ..Default::default()
        };
        update(
            list,
            &ze::MutableGlobalOffsetExpDesc {
                p_next: chain(&size),
                command_id,
                offset_y: 5,
                ..Default::default()
            },
        )?;
        assert_eq!(
            execute(rig.queue(), list, Default::default()),
            INVALID,
            "it must be closed again"
        );

        let after = run(rig, list);
        assert_eq!([&after[0], &after[2]], [&before[0], &before[2]]);
        assert_eq!(
            [after[1].groups, after[1].group_size, after[1].offset],
            [[7, 1, 1], [2, 3, 4], [0, 5, 0]]
        );
        assert_eq!(after[1].arguments, [[1; 4], [2; 4]]);

        API.ze_command_list_reset(list)?;
        launch(list, kernel, NONE, &[])?;
        launch(list, kernel, NONE, &[])?;
        assert_eq!(update(list, &second), INVALID, "a reset ends its ids");
        Ok(())
    });
}

#[test]
fn a_launch_gets_other_events() {
    on(VIRTUAL, |rig| unsafe {
        let (list, [old, new, never, gate]) = (mutable(rig), [(); 4].map(|()| rig.event()));
        let id = next_id(list, Flags::empty())?;
        launch(list, rig.kernel(c"a"), old, &[never, never])?;
        let waits = |waits: &[Event]| {
            API.ze_command_list_update_mutable_command_wait_events_exp(
                list,
                id,
                waits.len() as u32,
                waits.as_ptr().cast_mut(),
            )
        };
        API.ze_command_list_update_mutable_command_signal_event_exp(list, id, new)?;
        waits(&[NONE, gate])?;
        assert_eq!(waits(&[never]), Err(ze::Result::ERROR_INVALID_SIZE));
        assert_eq!(
            waits(&[never, ze::EventHandle(list.0)]),
            Err(ze::Result::ERROR_INVALID_NULL_HANDLE)
        );
        assert_eq!(run(rig, list), []);
        API.ze_event_host_signal(gate)?;
        API.ze_event_host_synchronize(new, FOR_EVER)?;
        assert_eq!((rig.ran().len(), status(old)), (1, NOT_READY));

        waits(&[never, never])?;
        API.ze_command_list_update_mutable_command_wait_events_exp(list, id, 2, null_mut())?;
        assert_eq!(run(rig, list).len(), 1);
        Ok(())
    });
}

#[test]
fn a_launch_gets_another_of_the_kernels_that_were_listed() {
    on(VIRTUAL, |rig| unsafe {
        let (list, mut kernels) = (mutable(rig), [c"a", c"b"].map(|it| rig.kernel(it)));
        let desc = ze::MutableCommandIdExpDesc {
            flags: Flags::KERNEL_INSTRUCTION | Flags::KERNEL_ARGUMENTS,
            ..Default::default()
        };
        let id = out(|it| {
            API.ze_command_list_get_next_command_id_with_kernels_exp(
                list,
                &desc,
                2,
                kernels.as_mut_ptr(),
                it,
            )
        });
        API.ze_kernel_set_argument_value(kernels[0], 1, 4, chain(&7_u32))?;
        launch(list, kernels[0], NONE, &[])?;
        let switch = |mut kernel| {
            API.ze_command_list_update_mutable_command_kernels_exp(
                list,
                1,
                &mut { id },
                &mut kernel,
            )
        };
        assert_eq!(
            switch(rig.kernel(c"c")),
            Err(ze::Result::ERROR_INVALID_KERNEL_HANDLE)
        );
        switch(kernels[1])?;
        update(list, &argument(id, 0, &[3_u8; 8]))?;
        assert_eq!(run(rig, list)[0].arguments, [[3; 8]]);
        assert_eq!(rig.ran(), ["b 0..20"]);
        Ok(())
    });
}

#[test]
fn a_bad_update_is_refused_and_changes_nothing() {
    on(VIRTUAL, |rig| unsafe {
        let (list, plain, kernel) = (
            mutable(rig),
            create(rig, Default::default()),
            rig.kernel(c"a"),
        );
        assert_eq!(
            [list, plain].map(|list| out(|it| API.ze_command_list_is_mutable_exp(list, it))),
            [1, 0]
        );
        let ids = [Flags::empty(), Flags::GROUP_COUNT].map(|flags| {
            let id = next_id(list, flags).unwrap();
            launch(list, kernel, NONE, &[]).map(|()| id).unwrap()
        });
        assert_eq!(next_id(list, Flags::KERNEL_INSTRUCTION).map(drop), INVALID);
        let (unused, before) = (next_id(list, Flags::empty())?, run(rig, list));

        let good = argument(ids[0], 0, &1_u32);
        let bad = [0, ids[1], unused, u64::MAX].map(|id| argument(id, 0, &1_u32));
        for bad in bad
            .into_iter()
            .chain([argument(ids[0], 2, &1_u32), argument(ids[0], 0, &1_u64)])
        {
            assert_eq!(
                update(
                    list,
                    &ze::MutableKernelArgumentExpDesc {
                        p_next: chain(&bad),
                        ..good
                    }
                ),
                INVALID,
                "{bad:?}"
            );
        }
        let answers = [
            next_id(list, Flags::empty()).map(drop),
            next_id(plain, Flags::empty()).map(drop),
            update(plain, &good),
            API.ze_command_list_update_mutable_command_signal_event_exp(list, ids[0], rig.event()),
        ];
        assert_eq!(answers, [INVALID; 4]);
        let mut endless = good;
        let link = &raw mut endless;
        (*link).p_next = link.cast();
        assert_eq!(update(list, &*link), Err(ze::Result::ERROR_INVALID_SIZE));
        assert_eq!(run(rig, list), before);
        Ok(())
    });
}

#[test]
fn a_closed_cloneable_list_gives_a_clone_with_a_life_of_its_own() {
    on(VIRTUAL, |rig| unsafe {
        let flags = ze::CommandListFlags::EXP_CLONEABLE | ze::CommandListFlags::IN_ORDER;
        let (list, event) = (
            create(
                rig,
                ze::CommandListDesc {
                    flags,
                    ..Default::default()
                },
            ),
            rig.event(),
        );
        launch(list, rig.kernel(c"a"), event, &[])?;
        for unfit in [list, rig.regular(|_| Ok(())), rig.immediate()] {
            assert_eq!(
                API.ze_command_list_create_clone_exp(unfit, &mut Default::default()),
                INVALID
            );
        }
        API.ze_command_list_close(list)?;
        let clone = out(|it| API.ze_command_list_create_clone_exp(list, it));
        API.ze_command_list_reset(list)?;
        assert_eq!([list, clone].map(|it| run(rig, it).len()), [0, 1]);
        assert_eq!(out(|it| API.ze_command_list_get_flags(clone, it)), flags);
        status(event)
    });
}
