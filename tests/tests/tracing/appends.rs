//! The view of an append. A hook fails each call, so any handle will do.

use std::ptr::{null, null_mut, without_provenance_mut as at};
use std::sync::mpsc;

use level_zero::api::Action;
use level_zero::decode::Append;
use level_zero::{Driver, Tracer, ze};

const LIST: ze::CommandListHandle = ze::CommandListHandle(at(0x10));
const KERNEL: ze::KernelHandle = ze::KernelHandle(at(0x20));
const EVENTS: [ze::EventHandle; 2] = [ze::EventHandle(at(0x30)), ze::EventHandle(at(0x40))];
const NO_EVENT: ze::EventHandle = ze::EventHandle::NULL;

/// What `read` finds in the last call of `body`, if that is an append.
fn seen<T: Send + 'static, R>(
    read: fn(Append<'_>) -> T,
    body: impl FnOnce(Driver) -> R,
) -> Option<T> {
    let (lz, (sender, views)) = (crate::in_process(), mpsc::channel());
    let driver = lz.drivers().unwrap()[0];
    let builder = Tracer::builder().fail_every(move |call| {
        sender.send(call.append().map(read)).unwrap();
        Some(ze::Result::ERROR_UNKNOWN)
    });
    let _tracer = builder.attach(&lz).unwrap();
    body(driver);
    views.try_iter().last().unwrap()
}

#[test]
fn every_launch_function_gives_the_same_view() {
    let read = |it: Append<'_>| {
        assert_eq!((it.action(), it.command_list()), (Action::Launch, LIST));
        assert_eq!(
            (it.kernels(), it.signal_event()),
            (vec![KERNEL], Some(EVENTS[0]))
        );
        assert_eq!(it.wait_events().collect::<Vec<_>>(), EVENTS);
        (it.group_count().map(|it| it.group_count_y), it.group_size())
    };
    let count = ze::GroupCount {
        group_count_x: 1,
        group_count_y: 2,
        group_count_z: 3,
    };
    let size = ze::GroupSize {
        group_size_x: 4,
        group_size_y: 5,
        group_size_z: 6,
    };
    let (mut waits, mut kernels, signal) = (EVENTS, [KERNEL], EVENTS[0]);
    let (waits, device_memory) = (waits.as_mut_ptr(), at::<ze::GroupCount>(0x7000));
    // SAFETY: no call reaches the driver.
    unsafe {
        let plain = seen(read, |it| {
            it.ze_command_list_append_launch_kernel(LIST, KERNEL, &count, signal, 2, waits)
        });
        assert_eq!(plain, Some((Some(2), None)));
        let with_arguments = seen(read, |it| {
            it.ze_command_list_append_launch_kernel_with_arguments(
                LIST,
                KERNEL,
                count,
                size,
                null_mut(),
                null(),
                signal,
                2,
                waits,
            )
        });
        assert_eq!(with_arguments, Some((Some(2), Some([4, 5, 6]))));
        let indirect = seen(read, |it| {
            it.ze_command_list_append_launch_kernel_indirect(
                LIST,
                KERNEL,
                device_memory,
                signal,
                2,
                waits,
            )
        });
        assert_eq!(indirect, Some((None, None)));
        let multiple = seen(read, |it| {
            let (kernels, count) = (kernels.as_mut_ptr(), device_memory.cast());
            it.ze_command_list_append_launch_multiple_kernels_indirect(
                LIST,
                1,
                kernels,
                count,
                device_memory,
                signal,
                2,
                waits,
            )
        });
        assert_eq!(multiple, Some((None, None)));
    }
}

#[test]
fn a_copy_tells_its_bytes_and_a_null_array_is_empty() {
    let read = |it: Append<'_>| (it.bytes(), it.signal_event(), it.wait_events().len());
    let region = ze::CopyRegion {
        width: 10,
        height: 20,
        ..Default::default()
    };
    // SAFETY: no call reaches the driver.
    unsafe {
        let copy = seen(read, |it| {
            it.ze_command_list_append_memory_copy(LIST, at(1), at(2), 64, NO_EVENT, 3, null_mut())
        });
        assert_eq!(copy, Some((Some(64), None, 0)));
        for (region, bytes) in [(&raw const region, Some(200)), (null(), None)] {
            let copy = seen(read, |it| {
                it.ze_command_list_append_memory_copy_region(
                    LIST,
                    at(1),
                    region,
                    0,
                    0,
                    at(2),
                    region,
                    0,
                    0,
                    NO_EVENT,
                    0,
                    null_mut(),
                )
            });
            assert_eq!(copy, Some((bytes, None, 0)));
        }
        assert_eq!(seen(read, |it| it.ze_command_list_close(LIST)), None);
    }
}
