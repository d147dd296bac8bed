//! What a record tells of its command. All of it is copied at the append, because the kernel and
//! the memory may be gone by the time that the command has run.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use level_zero::api::Action;
use level_zero::{query, ze, zel};

use super::arguments::Arguments;
use crate::record::{Kind, Record, Span, Untimed};
use crate::registry::{Kernel, MemoryKinds};
use crate::thread::{self, lock};
use crate::track::ListDesc;

/// What the command of such an append is, if it gets a record.
pub(super) fn kind(action: Action) -> Option<Kind> {
    match action {
        Action::Launch => Some(Kind::Kernel),
        Action::Copy => Some(Kind::Copy),
        Action::Fill => Some(Kind::Fill),
        _ => None,
    }
}

pub(super) fn groups(count: &ze::GroupCount) -> [u32; 3] {
    [
        count.group_count_x,
        count.group_count_y,
        count.group_count_z,
    ]
}

/// The record of an append. For a launch of several kernels, each kernel's record goes to `batch`.
///
/// # Safety
///
/// The driver must have found no fault in the call's arguments.
pub(super) unsafe fn record(
    arguments: Arguments<'_, '_>,
    list: Option<&ListDesc>,
    span: Span,
    batch: &mut Vec<Record>,
) -> Option<Record> {
    let append = arguments.call().append()?;
    let kind = kind(append.action())?;
    let describe = |kernel: ze::KernelHandle| {
        let handle = ze::KernelHandle(arguments.to_loader_handle(kernel.0));
        // SAFETY: the caller's promise, so the kernel and the list's context are alive.
        let (kernel, memory) = unsafe {
            let memory =
                [append.source(), append.destination()].map(|it| Some(memory_kind(list?, it?)));
            (self::kernel(arguments, list, handle), memory)
        };
        let set_size = || Some(*lock(&kernel.as_ref()?.group_size));
        Record {
            name: kernel.as_ref().map_or_else(
                || function_name(arguments, memory),
                |it| Arc::clone(&it.name),
            ),
            kind,
            function: arguments.call().id(),
            device: list.map(|it| it.device.handle()).unwrap_or_default(),
            device_name: list
                .map(|it| Arc::clone(&it.device_name))
                .unwrap_or_default(),
            queue: arguments.to_loader_handle(append.command_list().0).addr(),
            bytes: append.bytes().unwrap_or(0),
            groups: append
                .group_count()
                .as_ref()
                .map(groups)
                .unwrap_or_default(),
            group_size: append.group_size().or_else(set_size).unwrap_or_default(),
            thread: thread::id(),
            append: span,
            submit_ns: span.start_ns,
            span: Err(Untimed::Unfinished),
            context: list.map(|it| it.context.handle()).unwrap_or_default(),
            kernel: handle,
            ticks: None,
            append_id: thread::append_id(),
        }
    };
    if kind != Kind::Kernel || append.kernel().is_some() {
        return Some(describe(append.kernel().unwrap_or_default()));
    }
    // How many of them run is in the device's memory, so all that are listed count.
    match append.kernels()[..] {
        [only] => return Some(describe(only)),
        ref kernels => batch.extend(kernels.iter().map(|&it| Record {
            span: Err(Untimed::Batched),
            ..describe(it)
        })),
    }
    None
}

/// A record that stands for all the unknown commands of a list or a graph.
pub(super) fn whole(
    arguments: Arguments<'_, '_>,
    kind: Kind,
    name: &str,
    submit_ns: u64,
    reason: Untimed,
) -> Record {
    Record {
        thread: thread::id(),
        append: Span {
            start_ns: submit_ns,
            end_ns: submit_ns,
        },
        span: Err(reason),
        append_id: thread::append_id(),
        ..Record::new(name, kind, arguments.call().id())
    }
}

pub(super) fn place(record: &mut Record, list: &ListDesc) {
    (record.context, record.device) = (list.context.handle(), list.device.handle());
    record.device_name = Arc::clone(&list.device_name);
}

/// The kernel behind a handle. The list's driver is asked for the name of one that we never saw made.
///
/// # Safety
///
/// The handle must be null, or a live kernel of the list's driver.
pub(super) unsafe fn kernel(
    arguments: Arguments<'_, '_>,
    list: Option<&ListDesc>,
    handle: ze::KernelHandle,
) -> Option<Arc<Kernel>> {
    if handle.is_null() {
        return None;
    }
    arguments.registry().kernels.get_or_make(handle, || {
        // Under a loader, the call finds its own way to the kernel's driver.
        let driver = list
            .map(ListDesc::driver)
            .or_else(|| arguments.registry().drivers().first().copied());
        let driver = driver.filter(|_| list.is_some() || !arguments.call().has_driver_handles())?;
        // SAFETY: the caller's promise, and `list` gives a buffer of its size.
        let name: Vec<u8> = level_zero::list(|size, text: *mut u8| unsafe {
            driver.ze_kernel_get_name(handle, size, text.cast())
        })
        .ok()?;
        Some(new_kernel(name.split(|&byte| byte == 0).next()?))
    })
}

fn new_kernel(name: &[u8]) -> Arc<Kernel> {
    Arc::new(Kernel {
        name: String::from_utf8_lossy(name).into(),
        group_size: Mutex::default(),
    })
}

/// The name is noted now, because the driver can no longer be asked in a late exit handler.
///
/// # Safety
///
/// The call must have made a kernel.
pub(super) unsafe fn create_kernel(arguments: Arguments<'_, '_>) -> Option<()> {
    let (kernels, handle) = (
        &arguments.registry().kernels,
        ze::KernelHandle(arguments.created()?),
    );
    kernels.remove(handle);
    // SAFETY: the caller's promise, so the kernel is alive, and the descriptor has its name.
    unsafe {
        arguments.note_handle(zel::HandleType::KERNEL, handle.0);
        let name = arguments
            .call()
            .params::<ze::KernelCreate>()?
            .desc
            .get()
            .as_ref()?
            .p_kernel_name;
        kernels.insert(
            handle,
            new_kernel(
                CStr::from_ptr(std::ptr::NonNull::new(name.cast_mut())?.as_ptr()).to_bytes(),
            ),
        );
    }
    Some(())
}

/// # Safety
///
/// The call must have set a kernel's group size.
pub(super) unsafe fn set_group_size(arguments: Arguments<'_, '_>) -> Option<()> {
    let params = arguments.call().params::<ze::KernelSetGroupSize>()?;
    let handle = ze::KernelHandle(arguments.to_loader_handle(params.h_kernel.get().0));
    // SAFETY: the driver has just accepted the kernel.
    let kernel = unsafe { kernel(arguments, None, handle) }?;
    *lock(&kernel.group_size) = [
        &params.group_size_x,
        &params.group_size_y,
        &params.group_size_z,
    ]
    .map(|it| it.get());
    Some(())
}

fn function_name(arguments: Arguments<'_, '_>, memory: MemoryKinds) -> Arc<str> {
    let function = arguments.call().id();
    let name = arguments
        .registry()
        .names
        .get_or_make((function, memory), || {
            Some(Arc::new(match memory {
                [Some(from), Some(to)] => format!("{function}({from}2{to})").into(),
                [Some(only), None] | [None, Some(only)] => format!("{function}({only})").into(),
                [None, None] => function.name().into(),
            }))
        });
    name.as_deref().cloned().unwrap_or_default()
}

/// # Safety
///
/// The list's context must be alive.
unsafe fn memory_kind(list: &ListDesc, pointer: *const c_void) -> char {
    // SAFETY: the caller's promise. Any pointer may be asked about.
    let properties = query(|out| unsafe {
        (list.driver()).ze_mem_get_alloc_properties(list.context.handle(), pointer, out, null_mut())
    });
    match properties.map(|it| it.type_) {
        Ok(ze::MemoryType::HOST) => 'H',
        Ok(ze::MemoryType::DEVICE) => 'D',
        Ok(ze::MemoryType::SHARED) => 'S',
        _ => 'M',
    }
}
