//! The destruction of the program's objects.
//!
//! The prologue reads what would be lost with the object. The object leaves the registry in the
//! epilogue, because the driver may refuse.

use std::sync::Arc;

use level_zero::api::describe::Field;
use level_zero::{ApiId, ze};

use super::arguments::{Arguments, Handle};
use crate::collect::FINAL_WAIT;
use crate::registry::{Kernel, Pool};
use crate::thread::lock;
use crate::track::{Event, Graph, List, Queue, Scan, Steps};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Context,
    CommandQueue,
    CommandList,
    Fence,
    EventPool,
    Event,
    Kernel,
    Graph,
    ExecutableGraph,
}

fn released(function: ApiId) -> Option<Field> {
    function.params().find(|param| param.releases())
}

impl Kind {
    pub(super) fn of(function: ApiId) -> Option<Self> {
        Some(match released(function)?.ty().name() {
            "ze_context_handle_t" => Self::Context,
            "ze_command_queue_handle_t" => Self::CommandQueue,
            "ze_command_list_handle_t" => Self::CommandList,
            "ze_fence_handle_t" => Self::Fence,
            "ze_event_pool_handle_t" => Self::EventPool,
            "ze_event_handle_t" => Self::Event,
            "ze_kernel_handle_t" => Self::Kernel,
            "ze_graph_handle_t" => Self::Graph,
            "ze_executable_graph_handle_t" => Self::ExecutableGraph,
            _ => return None,
        })
    }
}

pub(super) enum Pending {
    CommandQueue(Arc<Queue>),
    CommandList(Arc<List>),
    /// A pool takes with it the events that the program has left in it.
    Events(Vec<Arc<Event>>, Option<Arc<Pool>>),
    Kernel(ze::KernelHandle, Arc<Kernel>),
    Graph(usize, Arc<Graph>),
    ExecutableGraph(usize, Arc<Steps>),
}

/// # Safety
///
/// The kind must be that of the call's function, and the call must be about to be made.
pub(super) unsafe fn before(arguments: Arguments<'_, '_>, kind: Kind) -> Option<Pending> {
    let (collector, registry) = (arguments.collector(), arguments.registry());
    // SAFETY: the caller's promise, so the parameter is a handle.
    let handle: Handle = arguments
        .to_loader_handle(unsafe { arguments.get(released(arguments.call().id())?.index()) });
    Some(match kind {
        Kind::Context => {
            // SAFETY: the program vouches that the device has finished with the context.
            unsafe { end_context(arguments, ze::ContextHandle(handle)) };
            return None;
        }
        Kind::CommandQueue => {
            let queue = registry.queues.get(handle.addr())?;
            queue.synchronize(0);
            queue.set_destroyed(true);
            collector.poll(std::slice::from_ref(&queue), Scan::Front);
            Pending::CommandQueue(queue)
        }
        Kind::CommandList => {
            let list = registry.lists.get(ze::CommandListHandle(handle))?;
            // Intel's driver waits for an immediate list here itself. Afterwards, the first query
            // of an event that the list has signalled would write into the list's freed memory.
            if let Some(queue) = list.queue() {
                queue.synchronize(FINAL_WAIT.as_nanos() as u64);
                queue.set_destroyed(true);
                collector.give_up(std::slice::from_ref(queue));
            }
            collector
                .captures()
                .end(|primary| std::ptr::eq(primary, &*list));
            Pending::CommandList(list)
        }
        Kind::Fence => {
            registry.fences.remove(ze::FenceHandle(handle));
            return None;
        }
        Kind::EventPool => {
            let pool = registry.pools.get(ze::EventPoolHandle(handle))?;
            let handles: Vec<_> = lock(&pool.events).iter().copied().collect();
            let events: Vec<_> = handles
                .into_iter()
                .filter_map(|it| registry.events.get(it))
                .collect();
            events.iter().for_each(|it| it.release());
            Pending::Events(events, Some(pool))
        }
        Kind::Event => {
            let event = arguments.known_event(handle)?;
            event.release();
            // At once: another thread may get the handle for a new event of the same pool.
            if let Some(pool) = registry.pools.get(event.desc().pool) {
                lock(&pool.events).remove(&event.handle());
            }
            Pending::Events(vec![event], None)
        }
        Kind::Kernel => Pending::Kernel(
            ze::KernelHandle(handle),
            registry.kernels.get(ze::KernelHandle(handle))?,
        ),
        Kind::Graph => Pending::Graph(handle.addr(), registry.graphs.get(handle.addr())?),
        Kind::ExecutableGraph => {
            Pending::ExecutableGraph(handle.addr(), registry.executables.get(handle.addr())?)
        }
    })
}

pub(super) fn after(arguments: Arguments<'_, '_>, pending: Pending) {
    let registry = arguments.registry();
    // Nothing tells whether a lost device has kept the object, so it must not be used again.
    let is_destroyed = arguments.was_taken();
    let end_queue = |queue: &Arc<Queue>| match is_destroyed {
        true => registry.queues.remove_same(queue.handle().address(), queue),
        false => queue.set_destroyed(false),
    };
    match pending {
        Pending::CommandQueue(queue) => end_queue(&queue),
        Pending::CommandList(list) => {
            list.queue().inspect(|it| end_queue(it));
            if is_destroyed {
                registry.lists.remove_same(list.desc().handle, &list);
            }
        }
        Pending::Events(events, _) if !is_destroyed => {
            for event in events {
                event.retain();
                if let Some(pool) = registry.pools.get(event.desc().pool) {
                    lock(&pool.events).insert(event.handle());
                }
            }
        }
        _ if !is_destroyed => {}
        Pending::Events(events, pool) => {
            events
                .iter()
                .for_each(|it| registry.events.remove_same(it.handle(), it));
            pool.inspect(|it| registry.pools.remove_same(it.desc.pool, it));
        }
        Pending::Kernel(handle, kernel) => registry.kernels.remove_same(handle, &kernel),
        Pending::Graph(address, graph) => registry.graphs.remove_same(address, &graph),
        Pending::ExecutableGraph(address, steps) => {
            registry.executables.remove_same(address, &steps)
        }
    }
}

/// What we made in a context can only be destroyed before the context is.
///
/// # Safety
///
/// The device must have finished with the context.
unsafe fn end_context(arguments: Arguments<'_, '_>, handle: ze::ContextHandle) {
    let (collector, registry) = (arguments.collector(), arguments.registry());
    collector
        .captures()
        .end(|primary| primary.desc().context.handle() == handle);
    let mut queues = registry.queues.extract(|it| it.context() == handle);
    for queue in &queues {
        queue.synchronize(0);
        queue.set_destroyed(true);
    }
    // A command queue that was destroyed with work in flight is no longer in the registry.
    queues.extend(
        collector
            .busy_queues()
            .into_iter()
            .filter(|it| it.context() == handle),
    );
    collector.give_up(&queues);
    for event in registry.events.extract(|it| it.desc().context == handle) {
        event.release();
    }
    registry.pools.extract(|it| it.desc.context == handle);
    registry
        .lists
        .extract(|it| it.desc().context.handle() == handle);
    registry.context_drivers.remove(handle);
    if let Some(context) = registry.contexts.remove(handle) {
        // SAFETY: the caller's promise.
        unsafe { context.destroy() };
    }
}
