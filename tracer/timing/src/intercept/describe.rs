//! What a record tells of its command. All of it is copied at the append, because the kernel and
//! the memory may be gone by the time that the command has run.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut, without_provenance_mut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use level_zero::api::{Action, Purpose};
use level_zero::decode::Append;
use level_zero::{Driver, query, ze, zel};

use super::args::Args;
use crate::clock::now;
use crate::record::{Kind, Record, Span, Untimed};
use crate::registry::{Handle, Kernel};
use crate::thread;
use crate::track::ListDesc;

/// What the command of such an append is, if it gets a record.
pub(super) fn kind(action: Action) -> Option<Kind> {
    match action {
        Action::Launch => Some(Kind::Kernel),
        Action::Copy => Some(Kind::Copy),
        Action::Fill => Some(Kind::Fill),
        Action::Barrier => Some(Kind::Barrier),
        _ => None,
    }
}

pub(super) fn groups(it: &ze::GroupCount) -> [u32; 3] {
    [it.group_count_x, it.group_count_y, it.group_count_z]
}

/// Gives `take` the record of an append that the driver has taken, if it is counted and so has a
/// start. A launch of several kernels has a record for each.
#[inline(always)]
pub(super) fn records(
    args: Args<'_>,
    list: Option<&ListDesc>,
    start_ns: Option<u64>,
    mut take: impl FnMut(Record),
) {
    let kind = kind(args.id().meaning().action());
    let (Some(start_ns), Some(append), Some(kind)) = (start_ns, args.append(), kind) else {
        return;
    };
    let (end_ns, only) = (now(), [append.kernel().unwrap_or_default()]);
    // How many of them run is in the device's memory, so all that are listed count.
    let listed = args.index(Purpose::Kernels).map(|_| append.kernels());
    let (kernels, reason) = match listed.as_deref().unwrap_or(&only) {
        one @ [_] => (one, Untimed::Unfinished),
        several => (several, Untimed::Batched),
    };
    for handle in kernels {
        let handle = args.to_loader_handle(handle.0);
        let (mut group_size, mut bytes) = ([0; 3], 0);
        let name = if let Some(kernel) = kernel(args, list.map(ListDesc::driver), handle) {
            group_size = kernel.group_size.each_ref().map(|it| it.load(Relaxed));
            Arc::clone(&kernel.name)
        } else {
            bytes = append.bytes().unwrap_or(0);
            function_name(args, list, append)
        };
        take(Record {
            name,
            kind,
            function: args.id(),
            device: list.map(|it| it.device.handle()).unwrap_or_default(),
            device_name: list.map(|it| it.device_name.clone()).unwrap_or_default(),
            queue: args.to_loader_handle(append.command_list().0).addr(),
            bytes,
            groups: append.group_count().map_or([0; 3], |it| groups(&it)),
            group_size: append.group_size().unwrap_or(group_size),
            thread: thread::id(),
            append: Span { start_ns, end_ns },
            submit_ns: start_ns,
            span: Err(reason),
            context: list.map(|it| it.context.handle()).unwrap_or_default(),
            kernel: ze::KernelHandle(handle),
            ticks: None,
            append_id: thread::append_id(),
        });
    }
}

/// A record that stands for all the commands of a list or a graph that we never saw appended.
pub(super) fn unseen(args: Args<'_>, kind: Kind) -> Record {
    let (name, reason) = match kind {
        Kind::Graph => (args.id().name(), Untimed::Immutable),
        _ => ("unknown command list", Untimed::UnknownObject),
    };
    let mut record = Record::new(name, kind, args.id());
    (record.thread, record.span, record.append.start_ns) = (thread::id(), Err(reason), now());
    record.append.end_ns = record.append.start_ns;
    record
}

/// The kernel behind a handle among the arguments. The driver is asked for the name of a kernel
/// that we never saw made.
#[inline(always)]
pub(super) fn kernel(args: Args<'_>, ze: Option<Driver>, handle: Handle) -> Option<Arc<Kernel>> {
    let kernel = ze::KernelHandle(NonNull::new(handle)?.as_ptr());
    let ask = || {
        let ze = ze.or_else(|| args.any_driver())?;
        // SAFETY: the driver has just accepted the kernel, and `list` gives a buffer of its size.
        let get = |size, text: *mut u8| unsafe { ze.ze_kernel_get_name(kernel, size, text.cast()) };
        let name = level_zero::list(get).ok()?;
        Some(new_kernel(name.split(|&it| it == 0).next()?))
    };
    args.registry().kernels.get_or(handle, ask)
}

fn new_kernel(name: &[u8]) -> Arc<Kernel> {
    let (name, group_size) = (String::from_utf8_lossy(name).into(), Default::default());
    Arc::new(Kernel { name, group_size })
}

/// The name is noted now, because the driver can no longer be asked in a late exit handler.
pub(super) fn create_kernel(args: Args<'_>) -> Option<()> {
    let handle = args.created_as(zel::HandleType::KERNEL)?;
    args.registry().kernels.remove(handle);
    let desc = args.params::<ze::KernelCreate>()?.desc.get();
    // SAFETY: the call has succeeded, so the descriptor has the kernel's name.
    let name = NonNull::new(unsafe { desc.as_ref() }?.p_kernel_name.cast_mut())?;
    // SAFETY: as above.
    let kernel = new_kernel(unsafe { CStr::from_ptr(name.as_ptr()) }.to_bytes());
    args.registry().kernels.insert(handle, kernel).map(drop)
}

pub(super) fn set_group_size(args: Args<'_>) -> Option<()> {
    let it = args.params::<ze::KernelSetGroupSize>()?;
    let size = [&it.group_size_x, &it.group_size_y, &it.group_size_z].map(|it| it.get());
    let kernel = kernel(args, None, args.to_loader_handle(it.h_kernel.get().0))?;
    (0..3).for_each(|axis| kernel.group_size[axis].store(size[axis], Relaxed));
    Some(())
}

/// Such as `zeCommandListAppendMemoryCopy(M2D)`.
fn function_name(args: Args<'_>, list: Option<&ListDesc>, append: Append<'_>) -> Arc<str> {
    let memory = [append.source(), append.destination()].map(|it| Some(memory_kind(list?, it?)));
    let (function, [from, to]) = (args.id(), memory.map(|it| it.map_or(0, |it| it as usize)));
    let key = without_provenance_mut(function.index() << 16 | from << 8 | to);
    let name = || match memory {
        [Some(from), Some(to)] => Some(format!("{function}({from}2{to})").into()),
        [Some(only), None] | [None, Some(only)] => Some(format!("{function}({only})").into()),
        [None, None] => Some(function.name().into()),
    };
    args.registry().names.get_or(key, name).unwrap_or_default()
}

fn memory_kind(list: &ListDesc, pointer: *const c_void) -> char {
    let (ze, context) = (list.driver(), list.context.handle());
    // SAFETY: the context is that of a list in use. Any pointer may be asked about.
    let ask = |out| unsafe { ze.ze_mem_get_alloc_properties(context, pointer, out, null_mut()) };
    match query(ask).map(|it| it.type_) {
        Ok(ze::MemoryType::HOST) => 'H',
        Ok(ze::MemoryType::DEVICE) => 'D',
        Ok(ze::MemoryType::SHARED) => 'S',
        _ => 'M',
    }
}
