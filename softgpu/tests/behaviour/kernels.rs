use std::ptr::{null, null_mut};
use std::sync::mpsc;

use level_zero_api::ze;
use ze_softgpu::Kernel;

use crate::rig::*;

#[test]
fn a_closure_gets_each_launch_as_it_was_appended() {
    on("+clock=virtual", |rig| unsafe {
        let (sender, receiver) = mpsc::channel();
        let body = move |it: &ze_softgpu::Launch| {
            sender
                .send((it.arguments.concat(), it.groups[0], it.group_size[0]))
                .unwrap()
        };
        rig.define(Kernel::new("k", micros(5)).arguments([2]).body(body));
        let (list, kernel) = (rig.immediate(), rig.kernel(c"k"));
        API.ze_kernel_set_argument_value(kernel, 0, 2, b"ab".as_ptr().cast())?;
        launch(list, kernel, NONE, &[])?;
        let size = ze::GroupSize {
            group_size_x: 8,
            group_size_y: 1,
            group_size_z: 1,
        };
        let mut arguments = [b"cd".as_ptr().cast_mut().cast()];
        API.ze_command_list_append_launch_kernel_with_arguments(
            list,
            kernel,
            groups(3),
            size,
            arguments.as_mut_ptr(),
            null(),
            NONE,
            0,
            null_mut(),
        )?;
        finish(list)?;
        assert_eq!(
            Vec::from_iter(receiver.try_iter()),
            [(b"ab".to_vec(), 1, 1), (b"cd".to_vec(), 3, 8)]
        );
        Ok(())
    });
}

#[test]
fn a_closure_that_panics_does_not_stop_its_queue() {
    on("", |rig| {
        rig.define(Kernel::new("k", micros(1)).body(|_| panic!("on purpose")));
        let list = rig.immediate();
        launch(list, rig.kernel(c"k"), NONE, &[])?;
        finish(list)
    });
}

#[test]
fn spirv_tells_the_names_and_the_sizes_of_arguments() {
    let instructions: [&[u32]; 7] = [
        &[15, 6, 9, u32::from_le_bytes(*b"add\0")], // OpEntryPoint Kernel %9 "add"
        &[21, 1, 32, 0],                            // %1 = OpTypeInt 32
        &[23, 2, 1, 3],                             // %2 = OpTypeVector %1 3
        &[32, 3, 5, 1],                             // %3 = OpTypePointer CrossWorkgroup %1
        &[54, 7, 9, 0, 8],                          // %9 = OpFunction
        &[55, 3, 10],                               // OpFunctionParameter %3
        &[55, 2, 11],                               // OpFunctionParameter %2
    ];
    let mut words = vec![0x0723_0203, 0x1_0000, 0, 12, 0];
    for instruction in instructions {
        words.push((instruction.len() as u32) << 16 | instruction[0]);
        words.extend(&instruction[1..]);
    }
    let bytes = Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes));
    on("+known-kernels", |rig| unsafe {
        let module = rig.module(&bytes);
        assert_eq!(
            kernel_in(module, c"sub"),
            Err(ze::Result::ERROR_INVALID_KERNEL_NAME)
        );
        let kernel = kernel_in(module, c"add")?;
        let set = |index, size| {
            API.ze_kernel_set_argument_value(kernel, index, size, [0_u8; 16].as_ptr().cast())
        };
        assert_eq!([set(0, 8), set(1, 16)], [Ok(()); 2]);
        assert_eq!(
            set(1, 12),
            Err(ze::Result::ERROR_INVALID_KERNEL_ARGUMENT_SIZE)
        );
        assert_eq!(
            set(2, 4),
            Err(ze::Result::ERROR_INVALID_KERNEL_ARGUMENT_INDEX)
        );
        (1..bytes.len()).for_each(|length| _ = rig.module(&bytes[..length]));
        Ok(())
    });
}

#[test]
fn several_indirect_kernels_are_counted_when_they_start_and_share_one_span() {
    for (count, expected) in [(0, 0), (2, 2), (9, 3)] {
        on(
            &format!("+clock=virtual+log+memory={count}"),
            |rig| unsafe {
                let (list, mut gate, done) = (rig.immediate(), rig.event(), rig.event());
                let (mut kernels, mut buffer) =
                    ([c"a", c"b", c"c"].map(|name| rig.kernel(name)), 1);
                let (buffer, sizes) = (&raw mut buffer, [4, 5, 6].map(groups));
                API.ze_command_list_append_launch_multiple_kernels_indirect(
                    list,
                    3,
                    kernels.as_mut_ptr(),
                    buffer,
                    sizes.as_ptr(),
                    done,
                    1,
                    &mut gate,
                )?;
                buffer.write(count);
                rig.advance(micros(10));
                API.ze_event_host_signal(gate)?;
                finish(list)?;
                assert_eq!(rig.ran(), ["a 10..20", "b 20..30", "c 30..40"][..expected]);
                assert!(
                    rig.executions().into_iter().zip(4..).all(|(it, size)| it
                        .launch
                        .unwrap()
                        .groups[0]
                        == size)
                );
                assert_eq!(stamps(done), [1192, 1192 + 192 * expected as u64]);
                Ok(())
            },
        );
    }
}
