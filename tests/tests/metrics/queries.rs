//! Listing groups, and the values of each kernel.

use std::ptr::null_mut;
use std::sync::mpsc;

use level_zero::{ApiId, query, ze};
use level_zero_metrics::{Group, NoValues, Queries, Sampling, Summary, Totals, Value, Values};
use level_zero_timing::{Kind, Record, Untimed};

use crate::assert_has;
use crate::rig::{NONE, ONE, Rig, on};

const KERNELS: &str =
    "+clock=virtual+overlap+log+kernel=a:3000+kernel=b:5000+metric=b:L3_BYTE_READ:1001";

/// For each execution, its `GpuTime` and its `L3_BYTE_READ`.
type Outcome = Result<[u64; 2], NoValues>;
const A: Outcome = Ok([3000, 0]);
const B: Outcome = Ok([5000, 1001]);

/// The function gives what has come since its last call.
fn attach(rig: &Rig) -> (Queries, impl Fn() -> Vec<Outcome> + use<>) {
    let (sender, outcomes) = mpsc::channel();
    let sink = move |_: &Record, values: Result<Values<'_>, NoValues>| {
        let figure = |values: Values<'_>, name| match values.get(name) {
            Some(Value::Integer(it)) => it,
            other => panic!("{name} is {other:?}"),
        };
        _ = sender.send(values.map(|it| [figure(it, "GpuTime"), figure(it, "L3_BYTE_READ")]));
    };
    let queries = Queries::builder("ComputeBasic")
        .attach(&rig.lz, sink)
        .unwrap();
    (queries, move || outcomes.try_iter().collect())
}

#[test]
fn groups_have_units_and_descriptions_and_an_unknown_one_lists_the_known() {
    for persona in ["newest", "24.35"] {
        on(persona, |r| {
            assert_eq!(Group::all(r.device).unwrap().len(), 5);
            let group = Group::find(r.device, "ComputeBasic", Sampling::EventBased).unwrap();
            let metric = &group.metrics()[4];
            assert_eq!(
                (metric.name(), metric.unit(), metric.summary()),
                ("XVE_ACTIVE", "percent", Summary::Mean)
            );
            assert_has(metric.description(), "Simulated");
            let sink = |_: &Record, _: Result<Values<'_>, NoValues>| {};
            let error = Queries::builder("EuStallSampling")
                .attach(&r.lz, sink)
                .unwrap_err();
            assert_has(
                &error.to_string(),
                "the known ones are ComputeBasic, MemoryProfile",
            );
        });
    }
    on("+log", |r| {
        unsafe { r.ze.zet_device_disable_metrics_exp(r.device.handle()) }.unwrap();
        assert_has(
            &Group::all(r.device).unwrap_err().to_string(),
            "set ZET_ENABLE_METRICS=1",
        );
    });
}

#[test]
fn each_execution_has_its_own_values_and_queries_are_used_again() {
    on(KERNELS, |r| unsafe {
        let (queries, taken) = attach(r);
        let (a, b, list) = (r.kernel(c"a"), r.kernel(c"b"), r.immediate(r.device));
        for _ in 0..300 {
            r.launch(list, a);
            r.launch(list, b);
            r.wait(list);
            assert_eq!(taken(), [A, B]);
        }
        assert_eq!(r.calls("zetMetricQueryCreate"), 2);
        // Without the queries, the two would overlap.
        let ran = r.gpu.executions();
        assert!(ran[0].end_ns <= ran[1].start_ns);

        // With no wait, the timing reads records in the middle of an append.
        for _ in 0..100 {
            r.launch(list, a);
            r.gpu.advance(std::time::Duration::from_millis(1));
        }
        r.wait(list);
        assert_eq!(taken(), [A; 100]);
        let created = r.calls("zetMetricQueryCreate");

        let tile = r.immediate(r.device.sub_devices().unwrap()[1]);
        r.launch(tile, b);
        r.wait(tile);
        assert_eq!(taken(), [B]);

        let regular = r.regular(&Default::default());
        for (kernel, expected) in [(a, A), (b, B), (a, A)] {
            r.launch(regular, kernel);
            r.ze.ze_command_list_close(regular).unwrap();
            r.execute(regular, 1);
            r.execute(regular, 2);
            assert_eq!(taken(), [expected, Err(NoValues::ExecutedAgain), expected]);
            r.ze.ze_command_list_reset(regular).unwrap();
        }
        assert_eq!(r.calls("zetMetricQueryCreate"), created + 1);
        let counts = queries.counts();
        assert_eq!(
            (counts.measured, counts.missing),
            (707, vec![(NoValues::ExecutedAgain, 3)])
        );
        drop(queries);
        assert_eq!(r.metric_objects(), 0);
    });
}

#[test]
fn totals_sum_counts_and_average_percentages() {
    on(
        "+clock=virtual+kernel=a:3000+metric=a:XVE_STALL:50+metric=a:L3_BYTE_READ:7",
        |r| {
            let totals = std::sync::Arc::new(std::sync::Mutex::new(Totals::default()));
            let shared = totals.clone();
            let add = move |_: &Record, it: Result<Values<'_>, NoValues>| {
                shared.lock().unwrap().add(it.unwrap())
            };
            let _queries = Queries::builder("ComputeBasic").attach(&r.lz, add).unwrap();
            let list = r.immediate(r.device);
            [c"a", c"other"]
                .into_iter()
                .for_each(|it| r.launch(list, r.kernel(it)));
            r.wait(list);
            let totals = totals.lock().unwrap();
            let total = |name| {
                totals
                    .iter()
                    .find(|it| it.0.name() == name)
                    .map(|it| it.1.to_f64())
            };
            let figures = ["GpuTime", "XVE_STALL", "L3_BYTE_READ", "QueryBeginTime"].map(total);
            assert_eq!(figures, [Some(13_000.0), Some(35.0), Some(7.0), None]);
        },
    );
}

#[test]
fn query_begins_after_the_kernels_waits() {
    on(KERNELS, |r| unsafe {
        let (sender, begins) = mpsc::channel();
        let sink = move |_: &Record, it: Result<Values<'_>, NoValues>| {
            _ = sender.send(it.unwrap().get("QueryBeginTime"))
        };
        let _queries = Queries::builder("ComputeBasic")
            .attach(&r.lz, sink)
            .unwrap();
        let (ze, list) = (r.ze, r.immediate(r.device));
        let mut event = r.event();
        ze.ze_command_list_append_launch_kernel(list, r.kernel(c"a"), &ONE, NONE, 1, &mut event)
            .unwrap();
        r.gpu.advance(std::time::Duration::from_millis(7));
        ze.ze_event_host_signal(event).unwrap();
        r.wait(list);
        assert!(begins.try_recv().unwrap().unwrap().to_f64() >= 7e6);
    });
}

#[test]
fn clone_keeps_its_queries_after_the_original_has_gone() {
    on(KERNELS, |r| unsafe {
        let (_queries, taken) = attach(r);
        let original = r.regular(&ze::CommandListDesc {
            flags: ze::CommandListFlags::EXP_CLONEABLE,
            ..Default::default()
        });
        r.launch(original, r.kernel(c"a"));
        r.ze.ze_command_list_close(original).unwrap();
        let clone = query(|out| r.ze.ze_command_list_create_clone_exp(original, out)).unwrap();
        r.ze.ze_command_list_destroy(original).unwrap();
        let list = r.immediate(r.device);
        r.launch(list, r.kernel(c"b"));
        r.execute(clone, 1);
        r.wait(list);
        let mut outcomes = taken();
        outcomes.sort_by_key(|it| it.ok());
        assert_eq!(outcomes, [A, B]);
    });
}

#[test]
fn execution_with_no_values_has_its_reason_and_still_runs() {
    on(KERNELS, |r| unsafe {
        let (_queries, taken) = attach(r);
        let (ze, a, list) = (r.ze, r.kernel(c"a"), r.immediate(r.device));
        let after_a_launch = || {
            r.launch(list, a);
            r.wait(list);
            taken()
        };
        for function in [
            ApiId::zetCommandListAppendMetricQueryBegin,
            ApiId::zetCommandListAppendMetricQueryEnd,
            ApiId::zetMetricQueryGetData,
            ApiId::zetMetricGroupCalculateMultipleMetricValuesExp,
        ] {
            r.gpu
                .fail(function, ze::Result::ERROR_OUT_OF_HOST_MEMORY, 1)
                .unwrap();
            let refused = after_a_launch();
            assert!(
                matches!(refused[..], [Err(NoValues::Refused(it))] if it.function() == function),
                "{refused:?}"
            );
            assert_eq!(after_a_launch(), [A]);
        }
        r.gpu
            .fail(
                ApiId::zeCommandListAppendLaunchKernel,
                ze::Result::ERROR_UNKNOWN,
                1,
            )
            .unwrap();
        ze.ze_command_list_append_launch_kernel(list, a, &ONE, NONE, 0, null_mut())
            .unwrap_err();
        assert_eq!(after_a_launch(), [A]);

        let (mut kernels, groups) = ([a, a], [ONE; 2]);
        for (count, expected) in [
            (1, vec![A]),
            (2, vec![Err(NoValues::Untimed(Untimed::Batched)); 2]),
        ] {
            let (kernels, groups, none) = (kernels.as_mut_ptr(), groups.as_ptr(), null_mut());
            ze.ze_command_list_append_launch_multiple_kernels_indirect(
                list, count, kernels, &count, groups, NONE, 0, none,
            )
            .unwrap();
            r.wait(list);
            assert_eq!(taken(), expected);
        }

        let mut mutable = ze::MutableCommandListExpDesc::default();
        let mut desc = ze::CommandListDesc::default();
        desc.push_next(&mut mutable);
        let regular = r.regular(&desc);
        query(|out| ze.ze_command_list_get_next_command_id_exp(regular, &Default::default(), out))
            .unwrap();
        r.launch(regular, a);
        r.launch(regular, a);
        ze.ze_command_list_close(regular).unwrap();
        r.execute(regular, 1);
        assert_eq!(taken(), [Err(NoValues::Unqueried), A]);

        ze.zet_context_activate_metric_groups(r.context, r.device.handle(), 0, null_mut())
            .unwrap();
        assert_eq!(after_a_launch(), [Err(NoValues::NoReport)]);

        r.launch(list, a);
        r.gpu.advance(std::time::Duration::from_millis(1));
        ze.ze_context_destroy(r.context).unwrap();
        assert_eq!((taken().len(), r.metric_objects()), (1, 0));
    });
    on("+clock=virtual+metrics=denied", |r| {
        let (queries, taken) = attach(r);
        let list = r.immediate(r.device);
        r.launch(list, r.kernel(c"a"));
        r.wait(list);
        assert_eq!(taken()[0].unwrap_err().code(), "refused");
        assert_has(
            &queries.error().unwrap().to_string(),
            "sysctl dev.i915.perf_stream_paranoid=0",
        );
    });
}

/// A root device and its tiles share their counters, and each activation replaces the whole set.
#[test]
fn end_of_a_context_leaves_the_queries_of_a_root_device_and_of_its_tile_alone() {
    on(KERNELS, |r| unsafe {
        let (_queries, taken) = attach(r);
        let (ze, tile) = (r.ze, r.device.sub_devices().unwrap()[1]);
        let create = |out| ze.ze_context_create(ze.handle(), &Default::default(), out);
        let launch = |context, device| {
            let rig = Rig { context, ..*r };
            let list = rig.immediate(device);
            rig.launch(list, rig.kernel(c"b"));
            rig.wait(list);
        };
        for [kept, ended] in [[r.device, tile], [tile, r.device]] {
            let [first, second] = [(); 2].map(|()| query(create).unwrap());
            launch(first, kept);
            launch(second, ended);
            ze.ze_context_destroy(second).unwrap();
            launch(first, kept);
            ze.ze_context_destroy(first).unwrap();
            assert_eq!(taken(), [B; 3]);
        }
        // No group is left active.
        ze.zet_device_disable_metrics_exp(r.device.handle())
            .unwrap();
    });
}

#[test]
fn report_of_one_tile_does_not_pass_for_the_whole_device() {
    on(KERNELS, |r| unsafe {
        let (_queries, taken) = attach(r);
        let (b, list) = (r.kernel(c"b"), r.immediate(r.device));
        r.launch(list, b);
        r.wait(list);
        let tile = r.device.sub_devices().unwrap()[1].handle();
        r.ze.zet_context_activate_metric_groups(r.context, tile, 0, null_mut())
            .unwrap();
        r.launch(list, b);
        r.wait(list);
        assert_eq!(taken(), [B, Err(NoValues::NoReport)]);
    });
}

#[test]
fn query_of_a_refused_launch_in_a_regular_command_list_is_used_again() {
    on(KERNELS, |r| unsafe {
        let (_queries, taken) = attach(r);
        let (a, list) = (r.kernel(c"a"), r.regular(&Default::default()));
        for _ in 0..3 {
            let launch = ApiId::zeCommandListAppendLaunchKernel;
            r.gpu.fail(launch, ze::Result::ERROR_UNKNOWN, 1).unwrap();
            r.ze.ze_command_list_append_launch_kernel(list, a, &ONE, NONE, 0, null_mut())
                .unwrap_err();
            r.launch(list, a);
            r.ze.ze_command_list_close(list).unwrap();
            r.execute(list, 1);
            r.ze.ze_command_list_reset(list).unwrap();
        }
        assert_eq!(taken(), [A; 3]);
        assert_eq!(r.calls("zetMetricQueryCreate"), 2);
    });
}

#[test]
fn barrier_has_a_record_and_no_query() {
    on(KERNELS, |r| unsafe {
        let (sender, records) = mpsc::channel();
        let sink = move |record: &Record, values: Result<Values<'_>, NoValues>| {
            _ = sender.send((record.kind, record.span.is_ok(), values.err()))
        };
        let builder = Queries::builder("ComputeBasic").barriers();
        let (queries, list) = (builder.attach(&r.lz, sink).unwrap(), r.immediate(r.device));
        r.launch(list, r.kernel(c"a"));
        r.ze.ze_command_list_append_barrier(list, NONE, 0, null_mut())
            .unwrap();
        r.wait(list);
        assert_eq!(
            Vec::from_iter(records.try_iter()),
            [
                (Kind::Kernel, true, None),
                (Kind::Barrier, true, Some(NoValues::NoKernel))
            ]
        );
        assert_eq!(r.calls("zetCommandListAppendMetricQueryBegin"), 1);
        assert_eq!(queries.counts().missing, []);
    });
}

#[test]
fn query_of_an_untimed_kernel_is_used_again_if_its_record_comes_after_the_reset() {
    on(KERNELS, |r| unsafe {
        let (_queries, taken) = attach(r);
        let (a, list) = (r.kernel(c"a"), r.regular(&Default::default()));
        let (queue, event) = (r.queue(), r.event());
        for _ in 0..3 {
            // Two kernels of an out-of-order list that share an event are not timed.
            for _ in 0..2 {
                r.ze.ze_command_list_append_launch_kernel(list, a, &ONE, event, 0, null_mut())
                    .unwrap();
            }
            r.ze.ze_command_list_close(list).unwrap();
            r.submit(queue, list).unwrap();
            r.gpu.advance(std::time::Duration::from_millis(1));
            let untimed = Err(NoValues::Untimed(Untimed::EventObserved));
            assert_eq!(taken(), [untimed]);
            r.ze.ze_command_list_reset(list).unwrap();
            r.ze.ze_command_queue_synchronize(queue, u64::MAX).unwrap();
            assert_eq!(taken(), [untimed]);
        }
        assert_eq!(r.calls("zetMetricQueryCreate"), 2);
    });
}

#[test]
fn refused_execution_leaves_the_earlier_executions_as_they_were() {
    on(KERNELS, |r| unsafe {
        let (_queries, taken) = attach(r);
        let (queue, list) = (r.queue(), r.regular(&Default::default()));
        r.launch(list, r.kernel(c"a"));
        r.ze.ze_command_list_close(list).unwrap();
        for expected in [&[A][..], &[Err(NoValues::ExecutedAgain), A]] {
            expected.iter().for_each(|_| r.submit(queue, list).unwrap());
            let execute = ApiId::zeCommandQueueExecuteCommandLists;
            r.gpu.fail(execute, ze::Result::ERROR_UNKNOWN, 1).unwrap();
            r.submit(queue, list).unwrap_err();
            r.ze.ze_command_queue_synchronize(queue, u64::MAX).unwrap();
            assert_eq!(taken(), expected);
        }
    });
}
