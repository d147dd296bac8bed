use std::ffi::c_void;
use std::ptr::{null, null_mut, without_provenance_mut};

use level_zero_api::ze;

use crate::rig::*;

#[test]
fn a_null_destroyed_foreign_or_mistyped_handle_is_refused() {
    on("", |rig| unsafe {
        let (list, kernel, destroyed, mut local) =
            (rig.immediate(), rig.kernel(c"k"), rig.event(), [0_u64; 8]);
        API.ze_event_destroy(destroyed)?;
        let inside = rig.event().0.wrapping_byte_add(8);
        for bad in [
            null_mut(),
            destroyed.0,
            local.as_mut_ptr().cast(),
            without_provenance_mut(64),
            list.0,
            inside,
        ] {
            let bad = ze::EventHandle(bad);
            let answers = [
                status(bad),
                API.ze_event_destroy(bad),
                launch(list, kernel, NONE, &[bad]),
            ];
            assert_eq!(
                answers,
                [Err(ze::Result::ERROR_INVALID_NULL_HANDLE); 3],
                "{bad:?}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_wrong_stype_pointer_or_enum_is_refused() {
    on("", |rig| unsafe {
        let create = |desc, out| API.ze_command_queue_create(rig.context, rig.device, desc, out);
        let (good, queue) = (
            ze::CommandQueueDesc::default(),
            &mut Default::default() as *mut _,
        );
        let wrong_type = ze::CommandQueueDesc {
            stype: ze::StructureType::FENCE_DESC,
            ..good
        };
        let wrong_mode = ze::CommandQueueDesc {
            mode: ze::CommandQueueMode(9),
            ..good
        };
        let wrong_group = ze::CommandQueueDesc { ordinal: 2, ..good };
        assert_eq!(
            [create(&wrong_type, queue), create(&wrong_group, queue)],
            [INVALID; 2]
        );
        assert_eq!(
            create(&wrong_mode, queue),
            Err(ze::Result::ERROR_INVALID_ENUMERATION)
        );
        assert_eq!(
            [create(null(), queue), create(&good, null_mut())],
            [Err(ze::Result::ERROR_INVALID_NULL_POINTER); 2]
        );
        Ok(())
    });
}

#[test]
fn live_objects_are_those_not_yet_released() {
    on("", |rig| unsafe {
        let kinds = || Vec::from_iter(rig.live_objects().into_iter().map(|it| it.kind));
        let (list, memory) = (rig.immediate(), rig.allocate(1)?);
        assert_eq!(
            kinds(),
            [
                "ze_context_handle_t",
                "ze_command_list_handle_t",
                "allocation"
            ]
        );
        API.ze_command_list_destroy(list)?;
        API.ze_mem_free(rig.context, memory)?;
        API.ze_context_destroy(rig.context)?;
        assert_eq!(kinds(), [""; 0]);
        Ok(())
    });
}

/// Calls at random with live, destroyed and mistyped handles. A panic would show as `ERROR_UNKNOWN`.
#[test]
fn random_misuse_never_crashes() {
    for (mut seed, clock) in [(1_u64, "manual"), (2, "virtual"), (3, "real")] {
        on(&format!("+clock={clock}"), |rig| unsafe {
            let mut below = |limit: usize| {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                (seed >> 33) as usize % limit
            };
            let memory = rig.allocate(64)?;
            let make = |kind| match kind {
                0 => rig.immediate().0,
                1 => {
                    out(|it| {
                        API.ze_command_list_create(rig.context, rig.device, &Default::default(), it)
                    })
                    .0
                }
                2 => rig.event().0,
                3 => {
                    out(|it| {
                        API.ze_event_counter_based_create(
                            rig.context,
                            rig.device,
                            &Default::default(),
                            it,
                        )
                    })
                    .0
                }
                4 => rig.kernel(c"k").0,
                _ => rig.queue().0,
            };
            let mut handles: [*mut c_void; 6] = std::array::from_fn(make);
            let mut successes = [0; 16];
            for _ in 0..20_000 {
                let kinds = [below(2), 2 + below(2), 2 + below(2), 4, 5];
                let [list, event, wait, kernel, queue] =
                    kinds.map(|kind| handles[if below(8) == 0 { below(6) } else { kind }]);
                let (list, event, wait) = (
                    ze::CommandListHandle(list),
                    ze::EventHandle(event),
                    ze::EventHandle(wait),
                );
                let (kernel, queue) = (ze::KernelHandle(kernel), ze::CommandQueueHandle(queue));
                let [a, b, c] = [(); 3].map(|()| [0, 1, 2, 8, 64, u32::MAX][below(6)]);
                let region = ze::CopyRegion {
                    origin_x: b,
                    width: a,
                    height: c,
                    depth: b,
                    ..Default::default()
                };
                let step = below(20);
                let result = match step {
                    0 => launch(list, kernel, event, &[wait][..below(2)]),
                    1 => API.ze_command_list_append_memory_copy(
                        list,
                        memory,
                        memory.byte_add(below(64)),
                        a as usize,
                        event,
                        0,
                        null_mut(),
                    ),
                    2 => API.ze_command_list_append_memory_copy_region(
                        list,
                        memory,
                        &region,
                        a,
                        c,
                        memory,
                        &region,
                        b,
                        a,
                        event,
                        0,
                        null_mut(),
                    ),
                    3 => API.ze_command_list_append_event_reset(list, event),
                    4 => API.ze_command_list_append_query_kernel_timestamps(
                        list,
                        1,
                        &mut { wait },
                        memory,
                        &(a as usize),
                        event,
                        0,
                        null_mut(),
                    ),
                    5 => API.ze_command_list_close(list),
                    6 => API.ze_command_list_reset(list),
                    7 => execute(queue, list, Default::default()),
                    8 => API.ze_event_host_signal(event),
                    9 => API.ze_event_host_reset(event),
                    10 => API.ze_command_list_host_synchronize(list, 0),
                    11 => API.ze_kernel_set_group_size(kernel, a, b, c),
                    12 => API.ze_kernel_set_argument_value(
                        kernel,
                        a,
                        b as usize,
                        [0_u8; 64].as_ptr().cast(),
                    ),
                    13 => API.ze_event_destroy(event),
                    14 => API.ze_command_list_destroy(list),
                    15 => API
                        .ze_command_queue_destroy(queue)
                        .and(API.ze_kernel_destroy(kernel)),
                    _ => {
                        let kind = below(6);
                        handles[kind] = make(kind);
                        rig.advance(micros(below(20) as u64));
                        continue;
                    }
                };
                assert_ne!(result, Err(ze::Result::ERROR_UNKNOWN), "step {step}");
                successes[step] += u32::from(result.is_ok());
            }
            assert!(
                !successes.contains(&0),
                "a step never got past its checks: {successes:?}"
            );
            Ok(())
        });
    }
}
