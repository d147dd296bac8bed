//! Every route by which a command reaches a driver, and every mechanism that sees it.

use std::ptr::{null, null_mut};

use level_zero::{ApiId, Mechanism, Route, query, ze, zel};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::layer::LayerFolder;
use level_zero_tests::{Run, need, stack};
use level_zero_timing::{Kind, Timing, Untimed};

use crate::rig::*;

type WithArguments = ze::CommandListAppendLaunchKernelWithArguments;

const GROUPS: ze::GroupCount = ze::GroupCount {
    group_count_x: 5,
    group_count_y: 3,
    group_count_z: 2,
};

fn with_arguments(r: &Rig, list: List, signal: Event) {
    let size = ze::GroupSize {
        group_size_x: 8,
        group_size_y: 2,
        group_size_z: 1,
    };
    unsafe {
        r.ze.ze_command_list_append_launch_kernel_with_arguments(
            list,
            r.kernel(),
            GROUPS,
            size,
            null_mut(),
            null(),
            signal,
            0,
            null_mut(),
        )
    }
    .unwrap();
}

#[test]
fn every_launch_is_timed_with_its_sizes() {
    timed(VIRTUAL, |r| unsafe {
        let (list, none) = (r.immediate(), null_mut());
        r.ze.ze_command_list_append_launch_kernel(list, r.kernel(), &GROUPS, NONE, 0, none)
            .unwrap();
        r.ze.ze_command_list_append_launch_cooperative_kernel(
            list,
            r.kernel(),
            &GROUPS,
            NONE,
            0,
            none,
        )
        .unwrap();
        r.ze.ze_command_list_append_launch_kernel_with_parameters(
            list,
            r.kernel(),
            &GROUPS,
            null(),
            NONE,
            0,
            none,
        )
        .unwrap();
        with_arguments(r, list, NONE);
        r.ze.ze_command_list_append_launch_kernel_indirect(
            list,
            r.kernel(),
            &GROUPS,
            NONE,
            0,
            none,
        )
        .unwrap();
        r.sync(list);
        r.all_timed(5);
        let records = r.records();
        for (record, ran) in records.iter().zip(r.gpu.executions()) {
            let is_indirect = record.function == ApiId::zeCommandListAppendLaunchKernelIndirect;
            assert_eq!(record.function.name(), ran.function);
            assert_eq!(record.groups, if is_indirect { [0; 3] } else { [5, 3, 2] });
        }
        assert_eq!(records[3].group_size, [8, 2, 1]);
    });
}

#[test]
fn every_copy_and_fill_is_timed_and_named_by_its_memory() {
    timed(VIRTUAL, |r| unsafe {
        let (list, none, mut bytes) = (r.immediate(), null_mut(), [0u8; 4096]);
        let (plain, host, desc) = (
            bytes.as_mut_ptr().cast(),
            r.host_memory(4096),
            Default::default(),
        );
        let device = query(|out| {
            r.ze.ze_mem_alloc_device(r.context, &desc, 4096, 64, r.device, out)
        })
        .unwrap();
        let shared = query(|out| {
            r.ze.ze_mem_alloc_shared(
                r.context,
                &desc,
                &Default::default(),
                4096,
                64,
                r.device,
                out,
            )
        })
        .unwrap();
        let (region, pattern) = (
            ze::CopyRegion {
                width: 32,
                height: 8,
                ..Default::default()
            },
            c"x".as_ptr().cast(),
        );
        r.ze.ze_command_list_append_memory_copy(list, device, plain, 4096, NONE, 0, none)
            .unwrap();
        r.ze.ze_command_list_append_memory_copy_with_parameters(
            list,
            host,
            device,
            2048,
            null(),
            NONE,
            0,
            none,
        )
        .unwrap();
        r.ze.ze_command_list_append_memory_copy_from_context(
            list, shared, r.context, host, 1024, NONE, 0, none,
        )
        .unwrap();
        r.ze.ze_command_list_append_memory_copy_region(
            list, plain, &region, 64, 0, shared, &region, 64, 0, NONE, 0, none,
        )
        .unwrap();
        r.ze.ze_command_list_append_memory_fill(list, device, pattern, 1, 512, NONE, 0, none)
            .unwrap();
        r.ze.ze_command_list_append_memory_fill_with_parameters(
            list,
            host,
            pattern,
            1,
            128,
            null(),
            NONE,
            0,
            none,
        )
        .unwrap();
        r.sync(list);
        r.all_timed(6);
        let names = [
            "Copy(M2D)",
            "CopyWithParameters(D2H)",
            "CopyFromContext(H2S)",
            "CopyRegion(S2M)",
            "Fill(D)",
            "FillWithParameters(H)",
        ];
        assert_eq!(
            r.names(),
            names.map(|it| format!("zeCommandListAppendMemory{it}"))
        );
        assert_eq!(
            (r.records()[3].kind, r.records()[4].kind),
            (Kind::Copy, Kind::Fill)
        );
    });
}

/// How many of them run is in memory that only the device may read.
#[test]
fn multiple_launch_counts_each_listed_kernel_and_times_a_single_one() {
    unchanged(VIRTUAL, |r| {
        let (immediate, event) = (r.immediate(), r.event(PLAIN));
        let (mut kernels, groups) = ([(); 3].map(|()| r.kernel()), [ONE; 3]);
        let mut launch = |list, listed, count: &'static u32, signal| {
            let (kernels, groups) = (kernels.as_mut_ptr(), groups.as_ptr());
            unsafe {
                r.ze.ze_command_list_append_launch_multiple_kernels_indirect(
                    list,
                    listed,
                    kernels,
                    count,
                    groups,
                    signal,
                    0,
                    null_mut(),
                )
            }
            .unwrap();
        };
        launch(immediate, 3, &2, event);
        r.wait(event);
        r.run(r.regular(|list| launch(list, 2, &2, NONE)));
        r.check(0, &[Untimed::Batched; 5]);
        assert_eq!(r.names(), ["k1", "k2", "k3", "k1", "k2"]);
        launch(immediate, 1, &1, NONE);
        r.sync(immediate);
        r.check(1, &[Untimed::Batched; 5]);
    });
}

#[test]
fn launch_by_name_or_by_emulation_counts_once() {
    for (personas, route) in [
        (&["25.18"][..], Route::Emulated),
        (&["25.40"], Route::ByName),
        (&["25.40", "24.35"], Route::ByName),
    ] {
        under(
            "1.21.2",
            personas,
            |run| run,
            |r| {
                let _timing = r.attach(Timing::builder());
                let (list, event) = (r.immediate(), r.event(PLAIN));
                with_arguments(&r, list, NONE);
                with_arguments(&r, list, event);
                r.wait(event);
                assert_eq!(r.ze.route::<WithArguments>(), route);
                r.all_timed(2);
            },
        );
    }
}

#[test]
fn layer_times_a_launch_by_name_where_the_loader_wraps_handles() {
    for version in ["1.21.2", "1.33.1"] {
        let (loader, mut folder) = (need!(stack::loader(version)), None);
        let setup = |run: Run| {
            run.layer(folder.insert(LayerFolder::new(
                &build::debug(Artefact::Example("timing_layer")),
                &loader,
            )))
        };
        let outcome = under(
            version,
            &[
                "25.18+by-name=zeCommandListAppendLaunchKernelWithArguments",
                "24.35",
            ],
            setup,
            |r| {
                let (queue, list, event) = (r.queue(0), r.immediate(), r.event(PLAIN));
                assert_ne!(
                    unsafe { r.lz.translate(zel::HandleType::COMMAND_LIST, list.0) },
                    list.0
                );
                with_arguments(&r, list, NONE);
                with_arguments(&r, list, event);
                r.wait(event);
                r.execute(
                    queue,
                    &[r.regular(|list| with_arguments(&r, list, NONE)); 2],
                );
                r.drain(queue);
                assert_eq!(
                    (
                        r.calls("zeCommandListAppendLaunchKernelWithArguments"),
                        r.gpu.executions().len()
                    ),
                    (3, 4)
                );
            },
        );
        let Some(outcome) = outcome else { continue };
        assert_eq!(outcome.stderr.lines().count(), 4, "{outcome}");
        for (line, number) in outcome.stderr.lines().zip([1, 2, 3, 3]) {
            let time = line
                .strip_prefix(&format!("ran k{number} "))
                .and_then(|it| it.parse::<u64>().ok());
            assert!(
                time.is_some_and(|it| it.abs_diff(nanos(number)) <= TICK),
                "{outcome}"
            );
        }
    }
}

#[test]
fn tracing_layer_of_the_loader_and_tracer_of_the_driver_serve_too() {
    for (loader, personas, mechanism) in [
        ("1.33.1", &["newest"][..], Mechanism::Zel),
        ("1.21.2", &["25.18", "24.35"], Mechanism::Zel),
        ("1.8.12", &["23.05"], Mechanism::Zel),
        ("1.21.2", &["24.35"], Mechanism::Zet),
    ] {
        let variable = if mechanism == Mechanism::Zel {
            "ZE_ENABLE_TRACING_LAYER"
        } else {
            "ZET_ENABLE_API_TRACING_EXP"
        };
        under(
            loader,
            personas,
            |run| run.env(variable, "1"),
            |r| {
                let timing = r.attach(Timing::builder().mechanism(mechanism));
                assert_eq!(timing.mechanism(), mechanism);
                let newer = ApiId::zeCommandListAppendLaunchKernelWithArguments;
                assert!(mechanism != Mechanism::Zet || timing.unseen().contains(&newer));
                let (queue, immediate, event) = (r.queue(0), r.immediate(), r.event(STAMPED));
                r.execute(queue, &[r.regular(|list| r.work(list, NONE)); 3]);
                r.drain(queue);
                r.work(immediate, NONE);
                r.work(immediate, event);
                r.wait(event);
                r.all_timed(5);
                let timestamps =
                    query(|out| unsafe { r.ze.ze_event_query_kernel_timestamp(event, out) })
                        .unwrap()
                        .global;
                assert!(
                    ((timestamps.kernel_end - timestamps.kernel_start) * 10_000 / 192)
                        .abs_diff(nanos(3))
                        <= TICK
                );
            },
        );
    }
}

#[test]
fn copy_and_fill_by_name_are_timed_and_signal_their_events() {
    timed("25.48+clock=virtual", |r| unsafe {
        let (list, mut filled, copied) = (r.immediate(), r.event(PLAIN), r.event(PLAIN));
        let (host, pattern, mut bytes) = (r.host_memory(64), c"x".as_ptr().cast(), [0u8; 32]);
        r.ze.zex_command_list_append_memory_fill_with_parameters(
            list,
            host,
            pattern,
            1,
            64,
            null(),
            filled,
            0,
            null_mut(),
        )
        .unwrap();
        r.ze.zex_command_list_append_memory_copy_with_parameters(
            list,
            bytes.as_mut_ptr().cast(),
            host,
            32,
            null(),
            1,
            &mut filled,
            copied,
        )
        .unwrap();
        r.wait(copied);
        r.all_timed(2);
        assert_eq!(bytes, [b'x'; 32]);
        let names = ["FillWithParameters(H)", "CopyWithParameters(H2M)"];
        assert_eq!(
            r.names(),
            names.map(|it| format!("zexCommandListAppendMemory{it}"))
        );
    });
}
