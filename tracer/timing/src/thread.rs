//! What the timing keeps for each thread.
//!
//! An *append id* numbers a call that appends or submits. A driver may make more such calls inside that
//! call, and only the *outermost* call counts.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use level_zero::{Call, os};

/// A thread takes this many append ids at once, so that threads seldom share a cache line.
const ID_BLOCK: u64 = 1 << 12;

thread_local! {
    static ID: Cell<u32> = const { Cell::new(0) };
    static APPEND_ID: Cell<u64> = const { Cell::new(0) };
    /// The address of the arguments of the outermost call that submits or appends, or zero.
    static OUTERMOST: Cell<usize> = const { Cell::new(0) };
}

/// The system's id of this thread.
pub(crate) fn id() -> u32 {
    if ID.get() == 0 {
        ID.set(os::thread_id());
    }
    ID.get()
}

/// The child of a fork has another id.
pub(crate) fn forget_id() {
    ID.set(0);
}

/// The id of this thread's latest append that a timing has seen, or zero. Ids are unique in a process.
///
/// Read it after the append, or in a tracer's epilogue, to match the call with its
/// [records](crate::Record::append_id).
pub fn append_id() -> u64 {
    APPEND_ID.get()
}

/// Marks a call in which a driver or an emulation may append again. Only the outer call counts.
pub(crate) struct Outermost {
    is_owner: bool,
}

impl Outermost {
    /// It is `None` inside another such call. Several timings may enter the same call.
    pub(crate) fn enter(call: &Call<'_>) -> Option<Self> {
        static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
        let (outer, arguments) = (OUTERMOST.get(), call.raw_params().addr());
        if outer != 0 {
            return (outer == arguments).then(|| Self { is_owner: false });
        }
        OUTERMOST.set(arguments);
        let mut id = APPEND_ID.get();
        if id.is_multiple_of(ID_BLOCK) {
            id = NEXT_BLOCK.fetch_add(ID_BLOCK, Relaxed);
        }
        APPEND_ID.set(id + 1);
        Some(Self { is_owner: true })
    }
}

impl Drop for Outermost {
    fn drop(&mut self) {
        if self.is_owner {
            OUTERMOST.set(0);
        }
    }
}
