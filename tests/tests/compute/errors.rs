//! An error says which call failed, on what, and what to do next.

use level_zero::{ApiId, ze};
use level_zero_compute::{Gpu, Grid, HostBuffer, Local, Module, Stream};

use crate::rig::{SPIRV, assert_fails, on};

#[test]
fn a_launch_refuses_arguments_that_do_not_fit() {
    on("newest+clock=virtual", |rig| {
        let (stream, mut adder, grid) = (rig.stream(), rig.adder(), Grid::covering(1, 1));
        let (kernel, from, mut to) = (
            &mut adder.0,
            stream.zeros::<u32>(1).unwrap(),
            stream.zeros::<u32>(1).unwrap(),
        );
        let copies = Stream::for_copies(&rig.gpu).unwrap();
        // SAFETY: each launch is refused.
        unsafe {
            let count = "the kernel \"add\" takes 3 arguments, and was given 2";
            assert_fails(stream.launch(kernel, grid, (&from, &mut to)), &[count]);
            let size = "takes 4 bytes as argument 2, and was given 8 bytes";
            assert_fails(
                stream.launch(kernel, grid, (&from, &mut to, 1_usize)),
                &[size],
            );
            let local = "takes 8 bytes as argument 0, and was given local memory";
            assert_fails(
                stream.launch(kernel, grid, (Local::<u32>::new(2), &mut to, 1_u32)),
                &[local],
            );
            assert_fails(
                copies.launch(kernel, grid, (&from, &mut to, 1_u32)),
                &["a stream for copies"],
            );
            let huge = Grid::new([1; 3], [1 << 22; 3]);
            assert_fails(
                stream.launch(kernel, huge, (&from, &mut to, 1_u32)),
                &["such large groups"],
            );
            for size in [0, 1 << 15] {
                let result =
                    stream.launch(kernel, Grid::covering(1, size), (&from, &mut to, 1_u32));
                assert_fails(
                    result,
                    &[
                        "\"add\" on Grid",
                        "zeKernelSetGroupSize",
                        "compute_properties",
                    ],
                );
            }
        }
        assert_eq!(
            rig.calls("zeKernelSetArgumentValue") + rig.calls("zeCommandListAppendLaunchKernel"),
            0
        );
    });
}

#[test]
fn a_driver_that_tells_no_sizes_still_gets_them() {
    on("24.35+clock=virtual", |rig| {
        let (stream, mut adder) = (rig.stream(), rig.adder());
        // SAFETY: the launch is refused.
        let result =
            unsafe { stream.launch(&mut adder.0, Grid::covering(1, 1), (0_usize, 0_u8, 0_u32)) };
        assert_fails(
            result,
            &[
                "argument 1 of the kernel \"add\"",
                "ERROR_INVALID_KERNEL_ARGUMENT_SIZE",
            ],
        );
    });
}

#[test]
fn things_of_another_gpu_are_refused() {
    on("newest+clock=virtual+devices=2", |rig| {
        let devices = rig.lz.drivers().unwrap()[0].devices().unwrap();
        let other_device = Gpu::in_context(rig.gpu.context(), &devices[1].into()).unwrap();
        for other in [Gpu::on(devices[0]).unwrap(), other_device] {
            let (own, foreign) = (rig.stream(), Stream::new(&other).unwrap());
            let (mut buffer, mut theirs) = (
                own.zeros::<u32>(4).unwrap(),
                foreign.zeros::<u32>(4).unwrap(),
            );
            assert_fails(
                foreign.download(&buffer),
                &["a buffer of", "cannot be used on"],
            );
            assert_fails(foreign.fill(1, &mut buffer), &["a buffer of"]);
            assert_fails(foreign.wait(&own.record().unwrap()), &["an event of"]);
            assert_fails(
                own.record()
                    .unwrap()
                    .elapsed_since(&foreign.record().unwrap()),
                &["an event of"],
            );
            assert_fails(
                rig.adder()
                    .add(&foreign, buffer.view(..), theirs.view_mut(..), 4),
                &["a kernel of"],
            );
        }
    });
}

#[test]
fn failures_name_their_subject_and_a_cure() {
    on("newest+clock=virtual+memory=4096+known-kernels", |rig| {
        let stream = rig.stream();
        let error = stream.zeros::<u32>(2000).unwrap_err();
        let expected = "a device buffer of 8000 bytes: zeMemAllocDevice returned ERROR_OUT_OF_DEVICE_MEMORY\n  \
            help: drop buffers that are no longer needed, or ask for less";
        assert_eq!(format!("{error:?}"), expected);
        assert_eq!(error.call().unwrap().function(), ApiId::zeMemAllocDevice);

        assert_fails(
            HostBuffer::<u64>::zeros(&rig.gpu, usize::MAX / 4),
            &["too large"],
        );
        assert_fails(
            stream.write(&[1_u8; 3], &mut stream.zeros(4).unwrap()),
            &["from 3 values to 4"],
        );
        assert_fails(
            rig.module().kernel("ad"),
            &[
                "the kernel \"ad\": zeKernelCreate",
                "the module has the kernels",
            ],
        );
        assert_fails(rig.module().kernel("a\0"), &["NUL"]);
        rig.soft
            .fail(
                ApiId::zeModuleCreate,
                ze::Result::ERROR_MODULE_BUILD_FAILURE,
                1,
            )
            .unwrap();
        assert_fails(
            Module::new(&rig.gpu, &SPIRV),
            &["a module of 20 bytes: zeModuleCreate"],
        );
    });
}

#[test]
fn spirv_that_is_not_whole_never_reaches_the_driver() {
    on("newest", |rig| {
        let header = [0x0723_0203_u32, 0x0001_0000, 0, 9, 0];
        let entry_point = [4 << 16 | 15, 6, 7, 0];
        let (function, end) = ([5 << 16 | 54, 1, 7, 0, 2], [1 << 16 | 56]);
        let call = [4 << 16 | 57, 1, 3, 8];
        let cases: [(&[&[u32]], &str); 6] = [
            (&[&header[..4]], "of 16 bytes ends within its header"),
            (&[&header, &[0]], "no whole instruction at byte 20"),
            (
                &[&header, &function[..4]],
                "no whole instruction at byte 20",
            ),
            (&[&header, &entry_point], "the function %7"),
            (&[&header, &function], "the function %7"),
            (&[&header, &function, &call, &end], "the function %8"),
        ];
        for encode in [u32::to_le_bytes, u32::to_be_bytes] {
            for (words, why) in cases {
                let code: Vec<_> = words.concat().into_iter().flat_map(encode).collect();
                assert_fails(Module::new(&rig.gpu, &code), &[why]);
            }
        }
        let odd = [&SPIRV[..], &[0]].concat();
        assert_fails(Module::new(&rig.gpu, &odd), &["ends within a word"]);
        assert_eq!(rig.calls("zeModuleCreate"), 0);
    });
}

#[test]
fn a_driver_from_before_in_order_lists_is_refused() {
    on("23.05", |rig| {
        assert_fails(
            Stream::new(&rig.gpu),
            &["lacks zeCommandListHostSynchronize", "23.22"],
        )
    });
}

#[test]
#[should_panic = "the range 3..5 is outside a buffer of 4 values"]
fn a_view_outside_its_buffer_panics() {
    let gpu = Gpu::on(crate::rig::load().drivers().unwrap()[0].devices().unwrap()[0]).unwrap();
    HostBuffer::<u8>::zeros(&gpu, 4).unwrap().view(3..=4);
}
