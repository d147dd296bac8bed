use std::ffi::c_void;
use std::ptr::null_mut;

use level_zero_api::{ApiId, ze, zet};
use level_zero_tests::isolated;
use serde_json::Value;
use ze_softgpu::{SoftGpu, function};

use crate::rig::*;

#[test]
fn a_function_has_the_routes_of_its_release_and_the_options() {
    const ID: ApiId = ApiId::zeCommandListAppendLaunchKernelWithArguments;
    for (persona, in_table, by_name) in [
        ("24.35".to_owned(), false, false),
        ("25.40".to_owned(), false, true),
        ("25.44".to_owned(), true, true),
        ("newest".to_owned(), true, false),
        (format!("+by-name={ID}"), true, true),
        (format!("25.44+without={ID}"), false, false),
    ] {
        on(&persona, |rig| {
            let found = unsafe {
                API.ze_driver_get_extension_function_address(
                    rig.driver,
                    ID.c_name().as_ptr(),
                    &mut null_mut(),
                )
            };
            assert_eq!(
                (function(ID).is_some(), found),
                (in_table, if by_name { Ok(()) } else { INVALID })
            );
            assert!(function(ApiId::zeImageCreate).is_none());
            Ok(())
        });
    }
}

#[test]
fn options_shape_the_devices_and_refuse_functions() {
    on(
        "23.05+devices=3+unsupported=zeContextGetStatus",
        |rig| unsafe {
            assert_eq!(
                out(|it| API.ze_driver_get_api_version(rig.driver, it)),
                ze::ApiVersion::new(1, 3)
            );
            assert_eq!(out(|it| API.ze_device_get(rig.driver, it, null_mut())), 3);
            assert_eq!(
                out(|it| API.ze_device_get_sub_devices(rig.device, it, null_mut())),
                2
            );
            let properties = out(|it| API.ze_device_get_properties(rig.device, it));
            assert_eq!(
                [
                    properties.timestamp_valid_bits,
                    properties.kernel_timestamp_valid_bits
                ],
                [36, 32]
            );
            assert_eq!(
                API.ze_context_get_status(rig.context),
                Err(ze::Result::ERROR_UNSUPPORTED_FEATURE)
            );
            Ok(())
        },
    );
}

#[test]
fn only_old_releases_trace_and_only_when_asked_in_time() {
    unsafe extern "C" fn count(
        _: *mut ze::InitParams,
        _: ze::Result,
        data: *mut c_void,
        _: *mut *mut c_void,
    ) {
        unsafe { *data.cast::<u32>() += 1 }
    }
    for (persona, asked, expected) in [
        ("24.35", "1", Ok(())),
        ("24.35", "0", Err(ze::Result::ERROR_UNINITIALIZED)),
        ("25.40", "1", Err(ze::Result::ERROR_UNSUPPORTED_FEATURE)),
    ] {
        let trace = || unsafe {
            let (rig, mut calls, mut tracer) = (Rig::new(persona), 0_u32, Default::default());
            let desc = zet::TracerExpDesc {
                p_user_data: (&raw mut calls).cast(),
                ..Default::default()
            };
            API.zet_tracer_exp_create(rig.context, &desc, &mut tracer)?;
            let mut callbacks = ze::Callbacks::default();
            callbacks.global.pfn_init_cb = Some(count);
            API.zet_tracer_exp_set_prologues(tracer, &mut callbacks)?;
            API.zet_tracer_exp_set_epilogues(tracer, &mut callbacks)?;
            for enabled in [0, 1, 0] {
                API.zet_tracer_exp_set_enabled(tracer, enabled)?;
                API.ze_init(ze::InitFlags::GPU_ONLY)?;
            }
            assert_eq!(calls, 2);
            API.zet_tracer_exp_destroy(tracer)
        };
        isolated(
            format!("{persona} {asked}"),
            |run| run.env("ZET_ENABLE_API_TRACING_EXP", asked),
            || assert_eq!(trace(), expected),
        );
    }
}

#[test]
fn a_bad_persona_is_told_what_there_is() {
    let error = |persona| SoftGpu::in_process(persona).unwrap_err().to_string();
    assert!(
        error("99.99").contains("unknown persona \"99.99\"; the known ones are newest, 23.05, ")
    );
    assert!(error("+colour").contains("clock=real|virtual|manual"));
    assert!(error("+without=zeNothing").contains("\"zeNothing\""));
    let outcome = isolated(
        "environment",
        |run| run.env("SOFTGPU_PERSONA", "99.99"),
        || assert!(function(ApiId::zeInit).is_none()),
    );
    assert!(outcome.unwrap().stderr.contains("softgpu: unknown persona"));
}

#[test]
fn drivers_are_listed_only_after_initialisation() {
    isolated(
        "fresh",
        |run| run,
        || unsafe {
            assert_eq!(
                API.ze_driver_get(&mut 0, null_mut()),
                Err(ze::Result::ERROR_UNINITIALIZED)
            );
            let every_type = ze::InitDriverTypeDesc {
                flags: ze::InitDriverTypeFlags(u32::MAX),
                ..Default::default()
            };
            assert_eq!(
                out(|it| API.ze_init_drivers(it, null_mut(), &mut { every_type })),
                1
            );
            assert_eq!(out(|it| API.ze_driver_get(it, null_mut())), 1);
        },
    );
}

#[test]
fn the_log_file_has_a_line_for_each_call_and_each_execution() {
    isolated(
        "file",
        |run| run.env("SOFTGPU_LOG", "log.jsonl"),
        || {
            let rig = Rig::new("+clock=manual+log");
            launch(rig.immediate(), rig.kernel(c"a\"\n"), NONE, &[]).unwrap();
            rig.advance(micros(10));
            assert!(rig.allocate(0).is_err());
            let text = std::fs::read_to_string("log.jsonl").unwrap();
            let lines = Vec::from_iter(text.lines().map(|line| line.parse::<Value>().unwrap()));
            let [.., ran, failed] = &lines[..] else {
                panic!("{text}")
            };
            assert_eq!(lines.len() as u64, rig.calls().values().sum::<u64>() + 1);
            assert_eq!(ran["ran"]["launch"]["name"], "a\"\n");
            assert_eq!(ran["ran"]["end_ns"], 10_000);
            assert_eq!(
                failed,
                &serde_json::json!({ "call": "zeMemAllocDevice", "result": "ERROR_UNSUPPORTED_SIZE" })
            );
        },
    );
}

#[test]
fn mutable_lists_clones_and_graphs_come_with_their_releases() {
    for (persona, functions, mutations) in [
        ("24.17", [false; 3], 0),
        ("24.22", [true, false, false], 0),
        ("25.22", [true, true, false], 0),
        ("26.22", [true, true, false], 0x7f),
        ("26.27", [true; 3], 0x7f),
    ] {
        on(persona, |rig| unsafe {
            let mut lists = ze::MutableCommandListExpProperties::default();
            let mut graphs = ze::RecordReplayGraphExtProperties {
                p_next: (&raw mut lists).cast(),
                ..Default::default()
            };
            let mut properties = ze::DeviceProperties {
                p_next: (&raw mut graphs).cast(),
                ..Default::default()
            };
            API.ze_device_get_properties(rig.device, &mut properties)?;
            let ids = [
                ApiId::zeCommandListUpdateMutableCommandsExp,
                ApiId::zeCommandListCreateCloneExp,
                ApiId::zeCommandListAppendGraphExt,
            ];
            assert_eq!(ids.map(|id| function(id).is_some()), functions);
            assert_eq!(lists.mutable_command_flags.0, mutations);
            assert_eq!(!graphs.graph_flags.is_empty(), functions[2]);
            Ok(())
        });
    }
}
