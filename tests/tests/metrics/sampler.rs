//! Samples over time, and stalls.

use std::collections::BTreeMap;
use std::time::Duration;

use level_zero::os::now_ns;
use level_zero_metrics::{Error, NoValues, Queries, Sampler, Values, kernel_address};
use level_zero_timing::Record;

use crate::rig::on;

const PERIOD: Duration = Duration::from_micros(100);

fn index(sampler: &Sampler, name: &str) -> usize {
    let metrics = sampler.group().metrics();
    metrics.iter().position(|it| it.name() == name).unwrap()
}

/// 23.05 tells nothing of its metric clock, and each clock wraps 2 ms after the start.
#[test]
fn samples_are_on_the_hosts_clock_across_a_wrap() {
    for release in ["newest", "24.35", "23.05"] {
        on(
            &format!("{release}+wrap=40000+kernel=k:20000000+metric=k:L3_BYTE_READ:123457"),
            |r| {
                let (list, kernel) = (r.immediate(r.device), r.kernel(c"k"));
                let opened = now_ns();
                let mut sampler = Sampler::open(r.device, "ComputeBasic", PERIOD).unwrap();
                let launched = now_ns();
                r.launch(list, kernel);
                let appended = now_ns();
                std::thread::sleep(Duration::from_millis(22));
                let (bytes, mut all) = (index(&sampler, "L3_BYTE_READ"), Vec::new());
                sampler
                    .read(|it| all.push((it.tile, it.time_ns, it.values[bytes].to_f64())))
                    .unwrap();

                assert_eq!(all.iter().map(|it| it.2).sum::<f64>(), 123_457.0);
                all.retain(|it| it.0 == 1);
                assert!(all.is_sorted_by(|a, b| a.1 < b.1));
                // A reading of the clock that the scheduler interrupts makes times late, but never early.
                assert!(all[0].1 >= opened && all[all.len() - 1].1 <= now_ns() + 5_000_000);
                let first_busy = all.iter().find(|it| it.2 > 0.0).unwrap().1;
                assert!((launched - 101_000..appended + 5_000_000).contains(&first_busy));
                drop(sampler);
                assert_eq!(r.metric_objects(), 0);
            },
        );
    }
}

#[test]
fn data_that_comes_with_a_warning_is_kept_and_the_gap_counted() {
    on("+clock=manual", |r| {
        let tile = r.device.sub_devices().unwrap()[0];
        let mut sampler = Sampler::open(tile, "MemoryProfile", PERIOD).unwrap();
        let mut after = |periods| {
            let mut samples = 0;
            r.gpu.advance(PERIOD * periods);
            sampler.read(|_| samples += 1).unwrap();
            (samples, sampler.gaps())
        };
        assert_eq!(
            [after(1000), after(70_000), after(10), after(0)],
            [(1000, 0), (65_536, 1), (10, 1), (0, 1)]
        );
    });
}

#[test]
fn stalls_lie_in_their_kernels_and_go_with_queries_but_a_second_group_does_not() {
    on(
        "+clock=virtual+kernel-time=1000000+metric=b:SyncStall:77",
        |r| {
            let mut sampler = Sampler::open(r.device, "EuStallSampling", PERIOD).unwrap();
            let sink = |_: &Record, _: Result<Values<'_>, NoValues>| {};
            let queries = Queries::builder("ComputeBasic")
                .attach(&r.lz, sink)
                .unwrap();
            let (list, kernels) = (r.immediate(r.device), [c"a", c"b"].map(|it| r.kernel(it)));
            kernels.iter().for_each(|it| r.launch(list, *it));
            r.wait(list);
            r.gpu.advance(PERIOD);

            let starts = kernels.map(|it| unsafe { kernel_address(&r.lz, r.ze, it) }.unwrap());
            let (kinds, mut sums) = (
                ["SendStall", "SyncStall"].map(|it| index(&sampler, it)),
                BTreeMap::new(),
            );
            let read = sampler.read(|sample| {
                let start = starts
                    .iter()
                    .filter(|it| Some(**it) <= sample.address)
                    .max();
                let sum: &mut [f64; 2] = sums.entry(*start.unwrap()).or_default();
                *sum = [0, 1].map(|kind| sum[kind] + sample.values[kinds[kind]].to_f64());
            });
            read.unwrap();
            assert_eq!(starts.map(|it| sums[&it]), [[2000.0, 0.0], [2000.0, 77.0]]);
            assert_eq!(queries.counts().measured, 2);
            let second = Sampler::open(r.device, "MemoryProfile", PERIOD);
            assert!(matches!(second, Err(Error::Conflict { .. })), "{second:?}");
        },
    );
}
