//! What the timing keeps for each thread, and how it locks.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A thread takes this many append ids at once, so that threads seldom share a cache line.
const ID_BLOCK: u64 = 1 << 12;

struct Thread {
    id: Cell<u32>,
    append_id: Cell<u64>,
    /// The address of the arguments of the outermost call that submits or appends, or zero.
    outermost: Cell<usize>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread { id: Cell::new(0), append_id: Cell::new(0), outermost: Cell::new(0) }
    };
}

/// A panic leaves nothing that a lock of this crate guards unsound, so poison is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The system's id of this thread.
pub(crate) fn id() -> u32 {
    THREAD.with(|thread| {
        if thread.id.get() == 0 {
            // SAFETY: it touches no memory.
            let id = unsafe { libc::syscall(libc::SYS_gettid) };
            thread.id.set(id as u32);
        }
        thread.id.get()
    })
}

/// The child of a fork has another id.
pub(crate) fn forget_id() {
    THREAD.with(|thread| thread.id.set(0));
}

/// The id of this thread's latest append that a timing has seen, or zero. Ids are unique in a process.
///
/// Read it after the append, or in a tracer's epilogue, to match the call with its
/// [records](crate::Record::append_id).
pub fn append_id() -> u64 {
    THREAD.with(|thread| thread.append_id.get())
}

/// Marks a call in which a driver or an emulation may append again. Only the outer call counts.
pub(crate) struct Outermost {
    is_owner: bool,
}

impl Outermost {
    /// It is `None` inside another such call. Several timings may enter the same call.
    pub(crate) fn enter(arguments: usize) -> Option<Self> {
        static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
        THREAD.with(|thread| {
            let outer = thread.outermost.get();
            if outer != 0 {
                return (outer == arguments).then(|| Self { is_owner: false });
            }
            thread.outermost.set(arguments);
            let mut id = thread.append_id.get();
            if id.is_multiple_of(ID_BLOCK) {
                id = NEXT_BLOCK.fetch_add(ID_BLOCK, Relaxed);
            }
            thread.append_id.set(id + 1);
            Some(Self { is_owner: true })
        })
    }
}

impl Drop for Outermost {
    fn drop(&mut self) {
        if self.is_owner {
            THREAD.with(|thread| thread.outermost.set(0));
        }
    }
}
