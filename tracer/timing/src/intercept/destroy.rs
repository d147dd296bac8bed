//! The destruction of the program's objects.
//!
//! The prologue reads what would be lost with the object, and takes the object out of the registry,
//! because another thread may get its handle at once. If the driver refuses, the epilogue puts it back.

use std::sync::{Arc, Weak};

use level_zero::os::lock;
use level_zero::{ApiId, ze};

use super::Epilogue;
use super::args::Args;
use crate::collect::FINAL_WAIT;
use crate::registry::{Handle, Registry, Table};
use crate::track::Scan;

/// What puts an object back.
type Restore = Box<dyn FnOnce(&Registry)>;
type Prologue = fn(Args<'_>, Handle) -> Option<Restore>;

/// The index of the parameter that the function destroys, and what to do about that.
pub(super) fn prologue(function: ApiId) -> Option<(usize, Prologue)> {
    let param = function.params().find(|param| param.releases())?;
    let prologue: Prologue = match param.ty().name() {
        "ze_context_handle_t" => context,
        "ze_command_queue_handle_t" => |args, handle| queue(args, handle, 0),
        "ze_command_list_handle_t" => list,
        "ze_event_pool_handle_t" => pool,
        "ze_event_handle_t" => event,
        "ze_fence_handle_t" => |args, handle| remove(args, handle, |it| &it.fences, |_| {}),
        "ze_kernel_handle_t" => |args, handle| remove(args, handle, |it| &it.kernels, |_| {}),
        "ze_graph_handle_t" => |args, handle| remove(args, handle, |it| &it.graphs, |_| {}),
        "ze_executable_graph_handle_t" => |args, it| remove(args, it, |it| &it.graphs, |_| {}),
        _ => return None,
    };
    Some((param.index(), prologue))
}

pub(super) fn before(args: Args<'_>) -> Option<Epilogue> {
    let (index, prologue) = prologue(args.id())?;
    let restore = prologue(args, args.handle_at(index)?)?;
    Some(Epilogue::new(move |args| {
        // Nothing tells whether a lost device has kept the object, so it must not be used again.
        if !args.was_taken() {
            restore(args.registry());
        }
    }))
}

fn remove<V: 'static>(
    args: Args<'_>,
    handle: Handle,
    table: fn(&Registry) -> &Table<V>,
    keep: fn(&V),
) -> Option<Restore> {
    let object = table(args.registry()).remove(handle)?;
    Some(Box::new(move |registry| {
        keep(&object);
        table(registry).insert(handle, object);
    }))
}

fn event(args: Args<'_>, handle: Handle) -> Option<Restore> {
    args.registry().events.get(handle)?.release();
    remove(args, handle, |it| &it.events, |it| it.set_released(false))
}

/// A pool takes with it the events that the program has left in it.
fn pool(args: Args<'_>, handle: Handle) -> Option<Restore> {
    let pool = args.registry().pools.get(handle)?;
    let events = Vec::from_iter(lock(&pool.events).values().filter_map(Weak::upgrade));
    events.iter().for_each(|it| it.release());
    remove(args, handle, |it| &it.pools, |_| {})
}

fn queue(args: Args<'_>, handle: Handle, timeout_ns: u64) -> Option<Restore> {
    let queue = [args.registry().queues.get(handle)?];
    queue[0].synchronize(timeout_ns);
    queue[0].set_destroyed(true);
    match queue[0].list().is_immediate {
        true => args.collector().give_up(&queue),
        false => _ = args.collector().poll(&queue, Scan::Front),
    }
    remove(args, handle, |it| &it.queues, |it| it.set_destroyed(false))
}

fn list(args: Args<'_>, handle: Handle) -> Option<Restore> {
    // Intel's driver waits for an immediate list here itself. Afterwards, the first query of an
    // event that the list has signalled would write into the list's freed memory.
    let queue = queue(args, handle, FINAL_WAIT.as_nanos() as u64);
    let captures = &args.registry().captures;
    captures.end(|primary| primary.desc().handle.0 == handle);
    let list = remove(args, handle, |it| &it.lists, |_| {});
    Some(Box::new(|registry| {
        queue.into_iter().chain(list).for_each(|it| it(registry))
    }))
}

/// What we made in a context can only be destroyed before the context is.
fn context(args: Args<'_>, handle: Handle) -> Option<Restore> {
    let (collector, registry) = (args.collector(), args.registry());
    let context = ze::ContextHandle(handle);
    registry.captures.end(|it| it.desc().is_of(context));
    let mut queues = registry.queues.extract(|it| it.list().is_of(context));
    for queue in &queues {
        queue.synchronize(0);
        queue.set_destroyed(true);
    }
    // A command queue that was destroyed with work in flight is no longer in the registry.
    let busy = registry.busy.all().into_iter();
    queues.extend(busy.filter(|it| it.list().is_of(context)));
    collector.give_up(&queues);
    let events = registry.events.extract(|it| it.desc().context == context);
    events.iter().map(Arc::as_ref).for_each(|it| it.release());
    registry.pools.extract(|it| it.desc.context == context);
    registry.lists.extract(|it| it.desc().is_of(context));
    registry.context_drivers.remove(handle);
    // SAFETY: the program vouches that the device has finished with the context.
    unsafe { registry.contexts.remove(handle)?.close(true, true) };
    None
}
