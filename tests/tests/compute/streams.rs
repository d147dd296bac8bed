//! Copies, fills, launches and events.

use std::thread;
use std::time::Duration;

use level_zero::{Tracer, ze};
use level_zero_compute::{Grid, HostBuffer, Local, Pod, Stream};

use crate::rig::{KERNEL_TIME, on};

const VIRTUAL: &str = "newest+clock=virtual";

#[test]
fn slices_of_any_size_go_there_and_back() {
    on("newest+clock=virtual+hidden-memory", |rig| {
        let stream = rig.stream();
        // The last needs two copies through the stream's host buffer.
        for len in [0, 1, 1000, (1 << 20) + 3] {
            let values: Vec<u64> = (0..len).collect();
            assert!(stream.download(&stream.upload(&values).unwrap()).unwrap() == values);
        }
    });
}

#[test]
fn fills_take_values_of_any_size() {
    fn check<T: Pod + PartialEq + std::fmt::Debug>(stream: &Stream, value: T) {
        let mut buffer = stream.zeros::<T>(9).unwrap();
        stream.fill(value, buffer.view_mut(1..8)).unwrap();
        let expected = [&[T::zeroed()][..], &[value; 7], &[T::zeroed()]].concat();
        assert_eq!(stream.download(&buffer).unwrap(), expected);
    }
    on(VIRTUAL, |rig| {
        for stream in [rig.stream(), Stream::for_copies(&rig.gpu).unwrap()] {
            check(&stream, 7_u8);
            check(&stream, 1.5_f64);
            check(&stream, [1_u8, 2, 3]);
            check(&stream, [9_u16; 3]);
            check(
                &stream,
                std::array::from_fn::<u64, 32, _>(|index| index as u64),
            );
        }
    });
}

#[test]
fn a_launch_passes_each_kind_of_argument_on_old_and_new_drivers() {
    for persona in ["23.22", "24.35", "25.18", "newest"] {
        on(
            &format!("{persona}+clock=virtual+kernel=mixed:1000:1/8/0/12/8"),
            |rig| {
                let (stream, mut kernel) = (rig.stream(), rig.module().kernel("mixed").unwrap());
                let (from, mut to) = (
                    stream.zeros::<u16>(8).unwrap(),
                    stream.zeros::<u8>(8).unwrap(),
                );
                let addresses =
                    [from.as_ptr().addr() + 6, to.as_ptr().addr()].map(usize::to_ne_bytes);
                let args = (
                    5_u8,
                    from.view(3..),
                    Local::<f32>::new(64),
                    [1_u32, 2, 3],
                    &mut to,
                );
                // SAFETY: the kernel has no body.
                unsafe { stream.launch(&mut kernel, Grid::new([2, 3, 4], [5, 6, 7]), args) }
                    .unwrap();
                stream.synchronize().unwrap();

                let launch = rig.soft.executions().pop().unwrap().launch.unwrap();
                assert_eq!((launch.groups, launch.group_size), ([2, 3, 4], [5, 6, 7]));
                let vector = [1_u32, 2, 3].map(u32::to_ne_bytes).concat();
                assert_eq!(
                    launch.arguments,
                    [&[5][..], &addresses[0], &[], &vector, &addresses[1]]
                );
            },
        );
    }
}

#[test]
fn one_stream_appends_no_event_and_an_empty_grid_no_launch() {
    on(VIRTUAL, |rig| {
        let (stream, mut adder) = (rig.stream(), rig.adder());
        let (from, mut to) = (stream.upload(&[1; 8]).unwrap(), stream.zeros(8).unwrap());
        for len in [8, 0, 8] {
            adder
                .add(&stream, from.view(..), to.view_mut(..), len)
                .unwrap();
        }
        assert_eq!(stream.download(&to).unwrap(), [2; 8]);
        assert_eq!(rig.calls("zeCommandListAppendLaunchKernel"), 2);
        assert_eq!(rig.calls("zeEventCreate"), 0);
    });
}

#[test]
fn events_give_the_time_across_a_wrap_of_the_clock() {
    on("24.35+clock=virtual+wrap", |rig| {
        let (stream, mut adder) = (rig.stream(), rig.adder());
        let (from, mut to) = (stream.zeros(8).unwrap(), stream.zeros(8).unwrap());
        let start = stream.record().unwrap();
        adder
            .add(&stream, from.view(..), to.view_mut(..), 8)
            .unwrap();
        let end = stream.record().unwrap();
        assert!(!end.is_reached().unwrap());
        let elapsed = end.elapsed_since(&start).unwrap();
        assert!(
            elapsed.abs_diff(KERNEL_TIME) < Duration::from_micros(5),
            "{elapsed:?}"
        );
        assert_eq!(start.elapsed_since(&end).unwrap(), Duration::ZERO);
        drop(stream);
        assert!(end.is_reached().unwrap());
    });
}

#[test]
fn a_stream_waits_for_an_event_and_a_buffer_for_no_more_than_the_next_event() {
    on(VIRTUAL, |rig| {
        let (first, second, mut adder) = (rig.stream(), rig.stream(), rig.adder());
        let [from, mut early, mut late] = [(); 3].map(|()| HostBuffer::zeros(&rig.gpu, 8).unwrap());
        let start = first.record().unwrap();
        adder
            .add(&first, from.view(..), early.view_mut(..), 8)
            .unwrap();
        let between = first.record().unwrap();
        adder
            .add(&first, from.view(..), late.view_mut(..), 8)
            .unwrap();
        second.wait(&between).unwrap();
        let followed = second.record().unwrap();

        early.as_slice().unwrap();
        let once = KERNEL_TIME..KERNEL_TIME * 2;
        assert!(once.contains(&rig.soft.now()), "{:?}", rig.soft.now());
        assert!(
            once.contains(&(followed.elapsed_since(&start).unwrap() + Duration::from_micros(1)))
        );
    });
}

#[test]
fn events_are_reused_on_a_stream_that_nobody_waits_for() {
    on("newest+clock=manual", |rig| {
        let stream = rig.stream();
        for _ in 0..200 {
            stream.record().unwrap();
            rig.soft.advance(Duration::from_millis(1));
        }
        assert_eq!(rig.calls("zeEventPoolCreate"), 1);
    });
}

#[test]
fn threads_share_a_stream_and_a_buffer_that_they_read() {
    on(VIRTUAL, |rig| {
        let shared = rig.stream();
        let from = shared.upload(&[3; 8]).unwrap();
        thread::scope(|scope| {
            for index in 0..4 {
                let (shared, from) = (&shared, &from);
                scope.spawn(move || {
                    let (own, mut adder) = (rig.stream(), rig.adder());
                    let mut sum = own.zeros(8).unwrap();
                    for round in 0..50 {
                        let stream = [shared, &own][(index + round) % 2];
                        adder
                            .add(stream, from.view(..), sum.view_mut(..), 8)
                            .unwrap();
                    }
                    assert_eq!(shared.download(&sum).unwrap(), [150; 8]);
                });
            }
        });
    });
}

#[test]
fn tracers_and_routes_apply() {
    on(
        "25.18+clock=virtual+without=zeCommandListAppendMemoryFill+by-name=zeDeviceGetStatus",
        |rig| {
            let (sender, seen) = std::sync::mpsc::channel();
            let tracer =
                Tracer::builder().after_every(move |call| sender.send(call.id().name()).unwrap());
            let tracer = tracer.attach(&rig.lz).unwrap();
            rig.gpu.device().status().unwrap();
            drop(tracer);
            assert_eq!(Vec::from_iter(seen.try_iter()), ["zeDeviceGetStatus"]);

            let stream = rig.stream();
            assert!(
                stream
                    .zeros::<u8>(4)
                    .unwrap_err()
                    .call()
                    .unwrap()
                    .is_missing()
            );
            // SAFETY: the software driver's memory is the host's, and the stream is idle.
            unsafe {
                rig.gpu
                    .device()
                    .driver()
                    .emulate::<ze::CommandListAppendMemoryFill>(&[], |_, params| {
                        params.ptr.get().cast::<u8>().write_bytes(
                            params.pattern.get().cast::<u8>().read(),
                            params.size.get(),
                        );
                        Ok(ze::Result::SUCCESS)
                    });
            }
            let mut buffer = stream.zeros::<u8>(4).unwrap();
            stream.fill(9, &mut buffer).unwrap();
            assert_eq!(stream.download(&buffer).unwrap(), [9; 4]);
        },
    );
}
