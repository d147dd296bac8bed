//! Metric groups, queries and streamers.

use std::collections::BTreeMap;
use std::ptr::null_mut;

use level_zero_api::{ze, zet};
use level_zero_tests::isolated;

use crate::rig::*;

type Group = zet::MetricGroupHandle;
type Row = BTreeMap<String, f64>;

const FOR_QUERIES: zet::MetricGroupSamplingTypeFlags =
    zet::MetricGroupSamplingTypeFlags::EVENT_BASED;
const FOR_STREAMS: zet::MetricGroupSamplingTypeFlags =
    zet::MetricGroupSamplingTypeFlags::TIME_BASED;
const VALUES: zet::MetricGroupCalculationType = zet::MetricGroupCalculationType::METRIC_VALUES;

fn with_metrics(persona: &str, test: impl FnOnce(&Rig) -> Outcome) {
    let enable = |run: level_zero_tests::Run| run.env("ZET_ENABLE_METRICS", "1");
    isolated(persona, enable, || test(&Rig::new(persona)).unwrap());
}

fn all<T: Default + Clone>(get: impl Fn(*mut u32, *mut T) -> Outcome) -> Vec<T> {
    let mut count = out(|count| get(count, null_mut()));
    let mut items = vec![T::default(); count as usize];
    get(&mut count, items.as_mut_ptr()).unwrap();
    items
}

fn groups_of(device: ze::DeviceHandle) -> Vec<Group> {
    all(|count, it| unsafe { API.zet_metric_group_get(device, count, it) })
}

fn group(device: ze::DeviceHandle, name: &str, kind: zet::MetricGroupSamplingTypeFlags) -> Group {
    let fits = |&group: &Group| {
        let it = out(|it| unsafe { API.zet_metric_group_get_properties(group, it) });
        it.name.to_string() == name && it.sampling_type == kind
    };
    groups_of(device).into_iter().find(fits).unwrap()
}

fn activate(rig: &Rig, groups: &[Group]) -> Outcome {
    let (count, groups) = (groups.len() as u32, groups.as_ptr().cast_mut());
    unsafe { API.zet_context_activate_metric_groups(rig.context, rig.device, count, groups) }
}

fn pool(rig: &Rig, group: Group) -> Outcome<zet::MetricQueryPoolHandle> {
    let mut pool = Default::default();
    let desc = zet::MetricQueryPoolDesc {
        count: 1,
        ..Default::default()
    };
    unsafe { API.zet_metric_query_pool_create(rig.context, rig.device, group, &desc, &mut pool) }?;
    Ok(pool)
}

/// With a period of 10 µs, and room for 64 reports.
fn open(rig: &Rig, group: Group, event: Event) -> Outcome<zet::MetricStreamerHandle> {
    let mut streamer = Default::default();
    let desc = &mut zet::MetricStreamerDesc {
        notify_every_n_reports: 32,
        sampling_period: 10_000,
        ..Default::default()
    };
    unsafe {
        API.zet_metric_streamer_open(rig.context, rig.device, group, desc, event, &mut streamer)?;
    }
    Ok(streamer)
}

fn bytes(get: impl Fn(*mut usize, *mut u8) -> Outcome) -> (Vec<u8>, Outcome) {
    let mut size = out(|size| get(size, null_mut()));
    let mut raw = vec![0; size];
    let answer = get(&mut size, raw.as_mut_ptr());
    raw.truncate(size);
    (raw, answer)
}

fn read(streamer: zet::MetricStreamerHandle) -> (Vec<u8>, Outcome) {
    bytes(|size, raw| unsafe { API.zet_metric_streamer_read_data(streamer, u32::MAX, size, raw) })
}

/// The rows of each tile.
fn calculate(group: Group, raw: &[u8]) -> Outcome<Vec<Vec<Row>>> {
    let metrics = all(|count, it| unsafe { API.zet_metric_get(group, count, it) });
    let name = |metric| out(|it| unsafe { API.zet_metric_get_properties(metric, it) }).name;
    let names = Vec::from_iter(metrics.into_iter().map(|it| name(it).to_string()));
    let (mut sets, mut total) = (0, 0);
    let call = |sets: &mut u32, total: &mut u32, counts, values| unsafe {
        let (size, raw) = (raw.len(), raw.as_ptr());
        API.zet_metric_group_calculate_multiple_metric_values_exp(
            group, VALUES, size, raw, sets, total, counts, values,
        )
    };
    call(&mut sets, &mut total, null_mut(), null_mut())?;
    let mut counts = vec![0; sets as usize];
    let mut values = vec![zet::TypedValue::default(); total as usize];
    call(
        &mut sets,
        &mut total,
        counts.as_mut_ptr(),
        values.as_mut_ptr(),
    )?;
    assert_eq!(counts.iter().sum::<u32>(), total);
    let mut values = values.iter().map(|it| match it.type_ {
        zet::ValueType::FLOAT32 => unsafe { it.value.fp32 }.into(),
        _ => (unsafe { it.value.ui64 }) as f64,
    });
    let mut row = |_| names.iter().cloned().zip(&mut values).collect();
    let rows = |count: &u32| (0..*count as usize / names.len()).map(&mut row).collect();
    Ok(counts.iter().map(rows).collect())
}

fn column(rows: &[Row], name: &str) -> Vec<f64> {
    rows.iter().map(|row| row[name]).collect()
}

#[test]
fn groups_are_listed_only_once_metrics_are_enabled() {
    on("24.35", |rig| {
        assert_eq!(groups_of(rig.device), []);
        Ok(())
    });
    with_metrics("24.22", |rig| {
        assert_eq!(groups_of(rig.device).len(), 5);
        Ok(())
    });
    on("newest", |rig| unsafe {
        let list = || API.zet_metric_group_get(rig.device, &mut 0, null_mut());
        let disabled = Err(ze::Result::ERROR_DEPENDENCY_UNAVAILABLE);
        assert_eq!(list(), disabled);
        API.zet_device_enable_metrics_exp(rig.device)?;
        activate(rig, &groups_of(rig.device)[..1])?;
        let in_use = Err(ze::Result::ERROR_HANDLE_OBJECT_IN_USE);
        assert_eq!(API.zet_device_disable_metrics_exp(rig.device), in_use);
        activate(rig, &[])?;
        API.zet_device_disable_metrics_exp(rig.device)?;
        assert_eq!(list(), disabled);
        Ok(())
    });
    let enable = |run: level_zero_tests::Run| run.env("ZET_ENABLE_METRICS", "1");
    isolated("none", enable, || {
        ze_softgpu::SoftGpu::in_process("+metrics=none").unwrap();
        let answer = unsafe { API.ze_init(ze::InitFlags::GPU_ONLY) };
        assert_eq!(answer, Err(ze::Result::ERROR_DEPENDENCY_UNAVAILABLE));
    });
}

#[test]
fn query_counts_the_commands_between_its_edges_on_each_tile() {
    let persona =
        "+clock=manual+overlap+kernel=k:7000+metric=k:L3_BYTE_READ:1001+metric=k:XVE_STALL:12.5";
    with_metrics(persona, |rig| unsafe {
        let group = group(rig.device, "ComputeBasic", FOR_QUERIES);
        activate(rig, &[group])?;
        let pool = pool(rig, group)?;
        let query = out(|it| API.zet_metric_query_create(pool, 0, it));
        assert_eq!(
            API.zet_metric_query_create(pool, 1, &mut Default::default()),
            INVALID
        );
        let data = || bytes(|size, raw| API.zet_metric_query_get_data(query, size, raw)).0;
        let (list, kernel) = (rig.immediate_with(Default::default()), rig.kernel(c"k"));

        launch(list, kernel, NONE, &[])?;
        API.zet_command_list_append_metric_query_begin(list, query)?;
        launch(list, kernel, NONE, &[])?;
        API.zet_command_list_append_metric_query_end(list, query, NONE, 0, null_mut())?;
        // Too early, which is no error.
        assert_eq!(calculate(group, &data())?[0][0]["GpuTime"], 0.0);
        rig.advance(micros(20));
        let tiles = calculate(group, &data())?.concat();
        assert_eq!(column(&tiles, "GpuTime"), [7000.0; 2]);
        assert_eq!(column(&tiles, "L3_BYTE_READ"), [501.0, 500.0]);
        assert_eq!(column(&tiles, "XVE_STALL"), [12.5; 2]);

        let (from, to) = (rig.allocate(4096)?, rig.allocate(4096)?);
        API.zet_command_list_append_metric_query_begin(list, query)?;
        API.ze_command_list_append_memory_copy(list, to, from, 4096, NONE, 0, null_mut())?;
        API.zet_command_list_append_metric_query_end(list, query, NONE, 0, null_mut())?;
        rig.advance(micros(20));
        let raw = data();
        let tiles = calculate(group, &raw)?.concat();
        assert_eq!(column(&tiles, "GPU_MEMORY_BYTE_WRITE"), [2048.0; 2]);

        assert_eq!(calculate(group, &[]).map(drop), NOT_READY);
        let cut = calculate(group, &raw[..raw.len() - 1]);
        assert_eq!(cut, Err(ze::Result::ERROR_INVALID_SIZE));
        let (size, raw, none) = (raw.len(), raw.as_ptr(), null_mut());
        let plain =
            API.zet_metric_group_calculate_metric_values(group, VALUES, size, raw, &mut 0, none);
        assert_eq!(plain, Err(ze::Result::ERROR_UNKNOWN));
        Ok(())
    });
}

#[test]
fn activation_pools_and_streamers_exclude_each_other_as_on_intels_driver() {
    with_metrics("newest", |rig| unsafe {
        let [basic, memory, stalls] = ["ComputeBasic", "MemoryProfile", "EuStallSampling"]
            .map(|name| group(rig.device, name, FOR_STREAMS));
        let for_queries = group(rig.device, "ComputeBasic", FOR_QUERIES);
        let refusal = |group| open(rig, group, NONE).unwrap_err();
        activate(rig, &[basic, memory, stalls])?;
        assert_eq!(refusal(basic), ze::Result::NOT_READY);
        assert_eq!(refusal(for_queries), ze::Result::ERROR_INVALID_ARGUMENT);
        let streamer = open(rig, memory, NONE)?;
        open(rig, stalls, NONE)?;
        assert_eq!(refusal(memory), ze::Result::ERROR_HANDLE_OBJECT_IN_USE);
        assert_eq!(pool(rig, for_queries), Err(ze::Result::ERROR_NOT_AVAILABLE));
        API.zet_metric_streamer_close(streamer)?;
        pool(rig, for_queries)?;
        assert_eq!(refusal(memory), ze::Result::ERROR_NOT_AVAILABLE);

        let tile = out(|it| API.ze_device_get_sub_devices(rig.device, &mut 1, it));
        let of_tile = group(tile, "EuStallSampling", FOR_STREAMS);
        assert_eq!(activate(rig, &[basic, of_tile]), INVALID);
        Ok(())
    });
    with_metrics("+metrics=denied", |rig| {
        let basic = group(rig.device, "ComputeBasic", FOR_STREAMS);
        activate(rig, &[basic])?;
        assert_eq!(open(rig, basic, NONE), Err(ze::Result::ERROR_UNKNOWN));
        Ok(())
    });
}

#[test]
fn streamer_spreads_a_kernel_over_its_periods_and_drops_what_finds_no_room() {
    let persona = "+clock=manual+kernel=k:25000+metric=k:L3_BYTE_READ:1000";
    with_metrics(persona, |rig| {
        let (group, event) = (group(rig.device, "ComputeBasic", FOR_STREAMS), rig.event());
        activate(rig, &[group])?;
        let streamer = open(rig, group, event)?;
        launch(rig.immediate(), rig.kernel(c"k"), NONE, &[])?;
        // The kernel is still running at the first read.
        rig.advance(micros(15));
        let mut rows = calculate(group, &read(streamer).0)?.remove(1);
        rig.advance(micros(25));
        rows.extend(calculate(group, &read(streamer).0)?.remove(1));
        assert_eq!(column(&rows, "GPU_BUSY"), [100.0, 100.0, 50.0, 0.0]);
        assert_eq!(column(&rows, "L3_BYTE_READ"), [200.0, 200.0, 100.0, 0.0]);
        assert_eq!(column(&rows, "GpuTime"), [10_000.0; 4]);

        rig.advance(micros(310));
        assert_eq!(status(event), NOT_READY);
        rig.advance(micros(10));
        assert_eq!(status(event), Ok(()));
        rig.advance(micros(1000));
        let (raw, answer) = read(streamer);
        assert_eq!(answer, Err(ze::Result::WARNING_DROPPED_DATA));
        assert_eq!(calculate(group, &raw)?[0].len(), 64);
        assert_eq!((read(streamer).1, status(event)), (Ok(()), NOT_READY));
        Ok(())
    });
}
