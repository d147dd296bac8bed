//! A *mark* is an event that a queue signals when it reaches a position.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use level_zero::ze;

use crate::allocation::{Allocation, Place};
use crate::error::Result;
use crate::generated::objects::Event;
use crate::gpu::Gpu;
use crate::object::lock;

/// The events of one pool.
const POOL_SIZE: u32 = 32;

/// The position that a queue is known to have reached, and the events that its marks have released.
#[derive(Default)]
pub(super) struct Progress {
    completed: AtomicU64,
    free: Mutex<Vec<Slot>>,
}

/// An event, and a word of host memory for a timestamp.
struct Slot {
    event: Event,
    timestamps: Arc<Allocation>,
    index: usize,
}

/// The event that a queue signals at one position. Each queue that signals or waits for the event holds the mark
/// until that command has ended. So once a mark is dropped, its event can be reused.
pub(crate) struct Mark {
    progress: Arc<Progress>,
    position: u64,
    slot: Option<Slot>,
}

impl Progress {
    pub(super) fn has_reached(&self, position: u64) -> bool {
        self.completed.load(Acquire) >= position
    }

    pub(super) fn reach(&self, position: u64) {
        self.completed.fetch_max(position, Release);
    }

    /// A mark whose event is not signalled.
    pub(super) fn new_mark(self: &Arc<Self>, gpu: &Gpu, position: u64) -> Result<Mark> {
        let mut free = lock(&self.free);
        if free.is_empty() {
            *free = new_slots(gpu)?;
        }
        let slot = free.pop();
        drop(free);
        let mark = Mark {
            progress: self.clone(),
            position,
            slot,
        };
        mark.event().host_reset()?;
        Ok(mark)
    }
}

fn new_slots(gpu: &Gpu) -> Result<Vec<Slot>> {
    let desc = ze::EventPoolDesc {
        flags: ze::EventPoolFlags::HOST_VISIBLE,
        count: POOL_SIZE,
        ..Default::default()
    };
    let pool = gpu.context().create_event_pool(&desc, &[gpu.device()])?;
    let timestamps = Arc::new(Allocation::new::<u64>(
        gpu,
        Place::Host,
        POOL_SIZE as usize,
    )?);
    let slot = |index| {
        let (signal, wait) = (ze::EventScopeFlags::HOST, ze::EventScopeFlags::HOST);
        // SAFETY: each index is below the pool's count, and is used once.
        let event = unsafe {
            pool.create_event(&ze::EventDesc {
                index,
                signal,
                wait,
                ..Default::default()
            })
        }?;
        Ok(Slot {
            event,
            timestamps: timestamps.clone(),
            index: index as usize,
        })
    };
    (0..POOL_SIZE).map(slot).collect()
}

impl Mark {
    fn slot(&self) -> &Slot {
        self.slot.as_ref().expect("only the drop takes the slot")
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    pub(crate) fn event(&self) -> &Event {
        &self.slot().event
    }

    pub(super) fn timestamp_address(&self) -> *mut u64 {
        let slot = self.slot();
        slot.timestamps
            .address()
            .cast::<u64>()
            .wrapping_add(slot.index)
    }

    /// Whether it is known to be reached, without asking the driver.
    pub(super) fn is_known_reached(&self) -> bool {
        self.progress.has_reached(self.position)
    }

    pub(super) fn note_reached(&self) {
        self.progress.reach(self.position);
    }

    pub(crate) fn is_reached(&self) -> Result<bool> {
        if !self.is_known_reached() && self.event().query_status()? {
            self.note_reached();
        }
        Ok(self.is_known_reached())
    }

    pub(crate) fn wait(&self) -> Result<()> {
        while !self.is_known_reached() {
            if self.event().host_synchronize(u64::MAX)? {
                self.note_reached();
            }
        }
        Ok(())
    }

    /// Waits for the mark, and gives the device's clock there, if the queue was asked to write that.
    pub(crate) fn timestamp(&self) -> Result<u64> {
        self.wait()?;
        // SAFETY: the word is initialised host memory of this mark's, which the device has finished writing.
        Ok(unsafe { self.timestamp_address().read_volatile() })
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        lock(&self.progress.free).extend(self.slot.take());
    }
}
