use std::ptr::null_mut;

use level_zero_api::ze;

use crate::rig::*;

#[test]
fn bytes_pass_through_all_kinds_of_memory_and_not_before_their_time() {
    on("+clock=manual+log", |rig| unsafe {
        let (list, device, mut host, mut shared) =
            (rig.immediate(), rig.allocate(256)?, null_mut(), null_mut());
        API.ze_mem_alloc_host(rig.context, &Default::default(), 256, 4096, &mut host)?;
        API.ze_mem_alloc_shared(
            rig.context,
            &Default::default(),
            &Default::default(),
            256,
            0,
            rig.device,
            &mut shared,
        )?;
        assert_eq!(host.addr() % 4096, 0);
        for (pointer, kind) in [
            (device, ze::MemoryType::DEVICE),
            (host, ze::MemoryType::HOST),
            (shared, ze::MemoryType::SHARED),
        ] {
            let found = out(|it| {
                API.ze_mem_get_alloc_properties(rig.context, pointer.byte_add(255), it, null_mut())
            });
            assert_eq!(found.type_, kind);
            API.ze_context_make_memory_resident(rig.context, rig.device, pointer, 256)?;
        }

        let (mut source, mut result): (Vec<u8>, _) = ((0..=255).collect(), vec![0_u8; 256]);
        for pair in [
            source.as_mut_ptr().cast(),
            device,
            host,
            shared,
            result.as_mut_ptr().cast(),
        ]
        .windows(2)
        {
            API.ze_command_list_append_memory_copy(
                list,
                pair[1],
                pair[0],
                256,
                NONE,
                0,
                null_mut(),
            )?;
        }
        // A command keeps what it uses.
        API.ze_mem_free(rig.context, device)?;
        assert_eq!(result, [0; 256]);
        rig.advance(micros(100));
        assert_eq!(result, source);
        assert_eq!(
            Vec::from_iter(rig.executions().iter().map(|it| it.bytes)),
            [256; 4]
        );
        Ok(())
    });
}

#[test]
fn a_fill_repeats_its_pattern_as_it_was_when_appended() {
    on("+clock=virtual", |rig| unsafe {
        let (list, mut bytes, mut pattern) = (rig.immediate(), *b"..............", *b"abcd");
        let to = bytes.as_mut_ptr().add(1).cast();
        let fill = |pattern: &[u8]| {
            API.ze_command_list_append_memory_fill(
                list,
                to,
                pattern.as_ptr().cast(),
                pattern.len(),
                12,
                NONE,
                0,
                null_mut(),
            )
        };
        assert_eq!(fill(b"abc"), Err(ze::Result::ERROR_INVALID_SIZE));
        fill(&pattern)?;
        pattern.fill(0);
        finish(list)?;
        assert_eq!(&bytes, b".abcdabcdabcd.");
        Ok(())
    });
}

#[test]
fn a_region_copy_moves_exactly_its_box() {
    on("", |rig| unsafe {
        let (list, source, mut result) = (rig.immediate(), Vec::from_iter(0..64_u8), [0_u8; 12]);
        let region = |origin_x, origin_y, origin_z| ze::CopyRegion {
            origin_x,
            origin_y,
            origin_z,
            width: 2,
            height: 2,
            depth: 2,
        };
        let (to, from) = (result.as_mut_ptr().cast(), source.as_ptr().cast());
        let copy = |pitch| {
            API.ze_command_list_append_memory_copy_region(
                list,
                to,
                &region(1, 0, 0),
                pitch,
                6,
                from,
                &region(2, 1, 2),
                4,
                16,
                NONE,
                0,
                null_mut(),
            )
        };
        assert_eq!(copy(1), Err(ze::Result::ERROR_OVERLAPPING_REGIONS));
        copy(3)?;
        finish(list)?;
        assert_eq!(result, [0, 38, 39, 0, 42, 43, 0, 54, 55, 0, 58, 59]);
        Ok(())
    });
}

#[test]
fn an_overrun_and_a_bad_free_are_refused() {
    on("", |rig| unsafe {
        let (small, large) = (rig.allocate(8)?, rig.allocate(9)?);
        for (to, from) in [(small, large), (large, small)] {
            let copied = API.ze_command_list_append_memory_copy(
                rig.immediate(),
                to,
                from,
                9,
                NONE,
                0,
                null_mut(),
            );
            assert_eq!(copied, Err(ze::Result::ERROR_INVALID_SIZE));
        }
        assert_eq!(API.ze_mem_free(rig.context, small.byte_add(1)), INVALID);
        API.ze_mem_free(rig.context, small)?;
        assert_eq!(API.ze_mem_free(rig.context, small), INVALID);
        assert_eq!(
            API.ze_context_make_memory_resident(rig.context, rig.device, small, 1),
            INVALID
        );
        assert_eq!(rig.allocate(0), Err(ze::Result::ERROR_UNSUPPORTED_SIZE));
        Ok(())
    });
}

/// Whether the host can read the byte. The kernel refuses to send one that it cannot.
fn host_can_read(pointer: *mut std::ffi::c_void) -> bool {
    let (_reader, writer) = std::io::pipe().unwrap();
    unsafe { libc::write(std::os::fd::AsRawFd::as_raw_fd(&writer), pointer, 1) == 1 }
}

#[test]
fn device_memory_is_hidden_from_the_host_on_request() {
    for (persona, is_readable) in [("", true), ("+hidden-memory", false)] {
        on(persona, |rig| unsafe {
            const SIZE: usize = 3 << 12;
            const ALIGNMENT: usize = 1 << 20;
            let (context, desc) = (rig.context, Default::default());
            let device =
                out(|it| API.ze_mem_alloc_device(context, &desc, SIZE, ALIGNMENT, rig.device, it));
            let shared = out(|it| {
                API.ze_mem_alloc_shared(context, &desc, &Default::default(), 1, 0, rig.device, it)
            });
            let last = device.byte_add(SIZE - 1);
            assert_eq!(device.addr() % ALIGNMENT, 0);
            assert_eq!([device, last].map(host_can_read), [is_readable; 2]);
            assert!(host_can_read(shared));
            let base = out(|it| API.ze_mem_get_address_range(context, last, it, null_mut()));
            assert_eq!(base, device);

            let list = rig.immediate();
            let copy = |to, from, size| {
                API.ze_command_list_append_memory_copy(list, to, from, size, NONE, 0, null_mut())
            };
            let pattern = [7_u8].as_ptr().cast();
            API.ze_command_list_append_memory_fill(list, last, pattern, 1, 1, NONE, 0, null_mut())?;
            copy(shared, last, 1)?;
            assert_eq!(copy(last, device, 2), Err(ze::Result::ERROR_INVALID_SIZE));
            finish(list)?;
            assert_eq!(shared.cast::<u8>().read(), 7);
            API.ze_mem_free(context, device)
        });
    }
}

#[test]
fn a_query_reads_hidden_offsets_when_it_runs() {
    on("+clock=virtual+hidden-memory", |rig| unsafe {
        let (list, kernel) = (rig.immediate(), rig.kernel(c"tick"));
        let mut events = [(); 3].map(|()| rig.event());
        for event in events {
            launch(list, kernel, event, &[])?;
        }
        let copy = |to, from, size| {
            API.ze_command_list_append_memory_copy(list, to, from, size, NONE, 0, null_mut())
        };
        // The last offset is past the end.
        let (offsets, mut results) = ([32_usize, 0, 33], [ze::KernelTimestampResult::default(); 2]);
        let (to, hidden) = (rig.allocate(64)?, rig.allocate(size_of_val(&offsets))?);
        copy(hidden, offsets.as_ptr().cast(), size_of_val(&offsets))?;
        API.ze_command_list_append_query_kernel_timestamps(
            list,
            3,
            events.as_mut_ptr(),
            to,
            hidden.cast(),
            NONE,
            0,
            null_mut(),
        )?;
        copy(results.as_mut_ptr().cast(), to, 64)?;
        finish(list)?;
        assert_eq!(
            results.map(|it| [it.global.kernel_start, it.global.kernel_end]),
            [stamps(events[1]), stamps(events[0])]
        );
        Ok(())
    });
}
