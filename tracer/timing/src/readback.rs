//! Timing a command that has to signal the program's own event, because its stamps are read out of our sight.

use std::time::{Duration, Instant};

use level_zero::{Call, query, ze};

use crate::cache::Memory;
use crate::collect::cause;
use crate::parting::ended_pool;
use crate::sequel::Step;
use crate::signallers::ProgramEvent;
use crate::state::{Command, Device, Extra, Shape, Shared, Stamps, State};

/// A readback follows its command at once. This is for a device that has stopped.
const PATIENCE: Duration = Duration::from_millis(500);

/// Our event marks the end of the command, and does not have its stamps.
pub(crate) struct Readback {
    /// Where a query of ours puts them. A queue that only copies has none, so the host reads the event.
    pub(crate) memory: Option<Memory>,
}

impl Readback {
    /// The command's stamps, unless something else may have written to the event first.
    ///
    /// # Safety
    ///
    /// `marker` must be the stamps of the command's event of ours, and `theirs` a live event.
    pub(crate) unsafe fn stamps(
        &self,
        marker: Stamps,
        order: u64,
        theirs: Option<(ze::EventHandle, &ProgramEvent)>,
        device: &Device,
    ) -> Option<Stamps> {
        let (handle, _) = theirs.filter(|(_, it)| order > it.contested_until)?;
        if let Some(memory) = &self.memory {
            // SAFETY: the caller's promise, so the query has run.
            return Some(unsafe { memory.read(0) });
        }
        // SAFETY: the caller's promise.
        let stamps =
            query(|out| unsafe { device.driver.ze_event_query_kernel_timestamp(handle, out) });
        // Another process may have signalled it again since.
        let lag = |it: &Stamps| {
            device
                .clock
                .distance(it.global.kernel_end, marker.global.kernel_end)
        };
        stamps.ok().filter(|it| lag(it) >= 0)
    }
}

impl State {
    /// Gives what has to follow a command that has signalled `theirs`, and not its event of ours.
    pub(crate) fn read_back(
        &mut self,
        shape: Shape,
        theirs: ze::EventHandle,
        command: &mut Command,
    ) -> Option<Vec<Step>> {
        let (cache, ours) = (
            self.caches.get_mut(&shape.context)?,
            command.event.as_ref().ok()?.handle(),
        );
        let is_queried = command.record.is_some() && shape.computes;
        self.host_reads_back |= command.record.is_some() && !is_queried;
        let memory = match is_queried.then(|| cache.allocate::<Stamps>(1)).transpose() {
            Ok(memory) => memory,
            Err(error) => {
                cache.release(std::mem::replace(&mut command.event, Err(cause(error))).ok()?);
                return None;
            }
        };
        // A wait for their event would not do: the program may reset it first.
        let query = memory.as_ref().map(|it| Step::Query {
            events: vec![theirs],
            to: it.pointer(),
            signal: ours,
        });
        command.extra = Some(Box::new(Extra::Readback(Readback { memory })));
        Some([Step::Barrier].into_iter().chain(query).collect())
    }

    /// Collects, and tells whether the event has been signalled by a command that is still unread.
    fn is_being_read_back(&mut self, handle: ze::EventHandle) -> Option<bool> {
        self.events.get(&handle).filter(|it| it.is_observed)?;
        self.collect_signallers(handle);
        let theirs = self.events.get(&handle)?;
        let mut lists = theirs.unread.iter().filter_map(|it| {
            let list = self.lists.get(&it.list)?;
            (list.is_busy() && list.reported < it.order).then_some(list)
        });
        let driver = self.devices[lists.next()?.shape.device].driver;
        // SAFETY: the event is alive, and has timestamps.
        Some(query(|out| unsafe { driver.ze_event_query_kernel_timestamp(handle, out) }).is_ok())
    }
}

impl Shared {
    /// Waits for any readback that is about to read an event which the call overwrites or ends.
    pub(crate) fn read_first(&self, call: &Call<'_>) -> Option<()> {
        let reset = call.params::<ze::EventHostReset>().map(|p| p.h_event.get());
        let signalled = || Some(call.params::<ze::EventHostSignal>()?.h_event.get());
        let destroyed = || Some(call.params::<ze::EventDestroy>()?.h_event.get());
        let one = reset.or_else(signalled).or_else(destroyed);
        let in_pool = match ended_pool(call) {
            Some(pool) => self.lock()?.exported_events(pool),
            None => Vec::new(),
        };
        let mut start = None;
        for handle in one.into_iter().chain(in_pool) {
            while self.lock()?.is_being_read_back(handle) == Some(true)
                && start.get_or_insert_with(Instant::now).elapsed() < PATIENCE
            {
                std::thread::sleep(Duration::from_micros(20));
            }
        }
        Some(())
    }
}
