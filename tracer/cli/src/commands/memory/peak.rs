//! The most that one memory held at a time, and which allocations were alive then.

use rustc_hash::FxHashMap;

use crate::recording::allocations::Allocation;

/// It never copies the live allocations. Those alive at the peak are the older ones of today, and those freed since.
#[derive(Default)]
pub(super) struct Peak {
    /// By their order.
    live: FxHashMap<u64, Allocation>,
    bytes: u128,
    peak_bytes: u128,
    time_ns: u64,
    /// The allocations before this order had been made at the peak.
    next_order: u64,
    last_order: u64,
    freed_since: Vec<Allocation>,
}

impl Peak {
    pub(super) fn allocate(&mut self, allocation: &Allocation) {
        self.bytes += u128::from(allocation.bytes);
        self.last_order = allocation.order;
        self.live.insert(allocation.order, allocation.clone());
    }

    pub(super) fn free(&mut self, allocation: &Allocation) {
        if let Some(freed) = self.live.remove(&allocation.order) {
            self.bytes -= u128::from(freed.bytes);
            self.freed_since
                .extend((freed.order < self.next_order).then_some(freed));
        }
    }

    /// Takes the present for the peak, if the memory has never held as much.
    pub(super) fn observe(&mut self, time_ns: u64) {
        if self.bytes > self.peak_bytes {
            (self.peak_bytes, self.time_ns, self.next_order) =
                (self.bytes, time_ns, self.last_order + 1);
            self.freed_since.clear();
        }
    }

    /// The peak's bytes, its first time, and its allocations from the largest. A memory that held nothing has none.
    pub(super) fn finish(self) -> Option<(u64, u64, Vec<Allocation>)> {
        let mut alive = self.freed_since;
        alive.extend(
            self.live
                .into_values()
                .filter(|it| it.order < self.next_order),
        );
        alive.sort_by_key(|it| (std::cmp::Reverse(it.bytes), it.order));
        let bytes = u64::try_from(self.peak_bytes).unwrap_or(u64::MAX);
        (bytes > 0).then_some((bytes, self.time_ns, alive))
    }
}
