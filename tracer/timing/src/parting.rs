//! The end of an object of the program's.
//!
//! It leaves the books before the call, because another thread may get its handle at once. All that
//! belongs to it is kept until the call has ended, because the driver may refuse.

use level_zero::{Call, ze};

use crate::lists::Queue;
use crate::signallers::{ProgramEvent, Traits};
use crate::state::{Kernel, State};

pub(crate) enum Parted {
    List(u64),
    Events(
        Vec<(ze::EventHandle, ProgramEvent)>,
        Option<(ze::EventPoolHandle, Traits)>,
    ),
    Kernel(ze::KernelHandle, Kernel),
}

pub(crate) fn ended_pool(call: &Call<'_>) -> Option<ze::EventPoolHandle> {
    let destroyed = call.params::<ze::EventPoolDestroy>();
    let closed = || call.params::<ze::EventPoolCloseIpcHandle>();
    (destroyed.map(|p| p.h_event_pool.get())).or_else(|| closed().map(|p| p.h_event_pool.get()))
}

impl State {
    /// An imported pool may be closed with its events left in it.
    pub(crate) fn exported_events(&self, pool: ze::EventPoolHandle) -> Vec<ze::EventHandle> {
        if self.pools.get(&pool).is_none_or(|it| !it.is_exported) {
            return Vec::new();
        }
        let own = self.events.iter().filter(|it| it.1.traits.pool == pool);
        own.map(|it| *it.0).collect()
    }

    /// Takes out of the books what the call is to end, if anything.
    pub(crate) fn part(&mut self, call: &Call<'_>) -> Option<Box<Parted>> {
        let parted = if let Some(p) = call.params::<ze::CommandListDestroy>() {
            let handle = p.h_command_list.get();
            self.forget_queue(Queue::Immediate(handle));
            let id = self.list_ids.remove(&handle)?;
            let list = self.lists.get_mut(&id)?;
            (list.is_retired, list.is_parting) = (true, true);
            Parted::List(id)
        } else if let Some(p) = call.params::<ze::CommandQueueDestroy>() {
            self.forget_queue(Queue::Plain(p.h_command_queue.get()));
            return None;
        } else if let Some(p) = call.params::<ze::ContextDestroy>() {
            // What we made in it can only be destroyed first.
            self.end_context(p.h_context.get());
            return None;
        } else if let Some(p) = call.params::<ze::KernelDestroy>() {
            Parted::Kernel(p.h_kernel.get(), self.kernels.remove(&p.h_kernel.get())?)
        } else if let Some(p) = call.params::<ze::EventDestroy>() {
            Parted::Events(vec![self.events.remove_entry(&p.h_event.get())?], None)
        } else {
            let pool = ended_pool(call)?;
            let events = self.exported_events(pool).into_iter();
            let events = events.filter_map(|it| self.events.remove_entry(&it));
            Parted::Events(events.collect(), self.pools.remove_entry(&pool))
        };
        Some(Box::new(parted))
    }

    /// Lets go of it, or puts it back if the call was refused.
    pub(crate) fn end_parting(&mut self, call: &Call<'_>, parted: Parted) -> Option<()> {
        // Nothing tells whether a lost device has kept it, so it must not be used again.
        let is_gone = matches!(
            call.status(),
            Some(ze::Result::SUCCESS | ze::Result::ERROR_DEVICE_LOST)
        );
        match parted {
            Parted::List(id) => {
                let list = self.lists.get_mut(&id)?;
                (list.is_retired, list.is_parting) = (is_gone, false);
                self.list_ids
                    .extend((!is_gone).then_some((list.shape.handle, id)));
                self.collect_list(id, None);
            }
            Parted::Events(events, _) if is_gone => {
                for (_, mut event) in events {
                    event.release_source(&mut self.caches);
                }
            }
            Parted::Events(events, pool) => {
                self.events.extend(events);
                self.pools.extend(pool);
            }
            Parted::Kernel(handle, kernel) => {
                self.kernels.extend((!is_gone).then_some((handle, kernel)));
            }
        }
        Some(())
    }
}
