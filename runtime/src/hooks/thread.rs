//! Each thread's *record*: its stack of [`Frame`]s, one for each traced call in progress, and whether it is
//! silent.
//!
//! The record is allocated at the thread's first hooked call, and reused after the thread has ended.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::fence::{self, kernel_helps};
use super::hazard::Hazard;
use crate::os::dl::stay_loaded;

/// How deeply traced calls may nest, as they do in a host function. Deeper calls are not traced.
const DEPTH: usize = 8;
/// The bytes of state that all hooks of one function may pass from prologue to epilogue.
pub(super) const STATE: usize = 2048;
pub(super) const STATE_ALIGN: usize = 16;

/// The value of `silence` that hides calls from all registries. Zero hides none, and any other value is the
/// address of one registry.
pub(super) const ALL_SILENT: usize = 1;

/// A call between its prologues and its epilogues.
#[repr(C, align(16))]
pub(super) struct Frame {
    pub(super) state: UnsafeCell<MaybeUninit<[u8; STATE]>>,
    /// Keeps alive the plan whose prologues ran.
    pub(super) hazard: Hazard,
    /// The counts that the caller passed for arrays that the driver fills.
    pub(super) room: Cell<[usize; 2]>,
}

/// Only its owner touches the cells. Other threads read the hazards and the silence.
#[repr(align(128))]
pub(super) struct Thread {
    silence: AtomicUsize,
    pub(super) depth: Cell<usize>,
    pub(super) frames: [Frame; DEPTH],
    taken: AtomicBool,
    next: *const Thread,
}

/// Every record there is. Records are reused, and never freed.
static THREADS: AtomicPtr<Thread> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    static CURRENT: Cell<Option<&'static Thread>> = const { Cell::new(None) };
    /// The thread's record again, but set only if the fence is free, so that the fast path checks one value.
    static FAST: Cell<Option<&'static Thread>> = const { Cell::new(None) };
}

/// Registers a destructor that releases this thread's record when the thread ends.
///
/// Other destructors make calls too. A key's runs after those of thread-locals, and again if a later
/// call sets it again.
fn release_at_thread_exit(thread: &'static Thread) {
    extern "C" fn give_back(_: *mut c_void) {
        if let Some(thread) = CURRENT.get() {
            // A thread that was cancelled inside a traced call has left frames open, to which it never returns.
            thread.frames.iter().for_each(|it| it.hazard.clear());
            thread.depth.set(0);
            thread.set_silence(0);
            CURRENT.set(None);
            FAST.set(None);
            thread.taken.store(false, Release);
        }
    }
    static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: `key` is valid for the write, and the destructor stays loaded once the key is set.
        (unsafe { libc::pthread_key_create(&mut key, Some(give_back)) } == 0).then_some(key)
    });
    stay_loaded();
    if let Some(key) = *KEY {
        // SAFETY: the key is never deleted, and its value is never followed.
        unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(thread).cast()) };
    }
}

fn all() -> impl Iterator<Item = &'static Thread> {
    // SAFETY: each link is null, or a leaked record.
    std::iter::successors(unsafe { THREADS.load(SeqCst).as_ref() }, |thread| unsafe {
        thread.next.as_ref()
    })
}

pub(super) fn hazards() -> impl Iterator<Item = &'static Hazard> {
    all()
        .flat_map(|thread| &thread.frames)
        .map(|frame| &frame.hazard)
}

/// As [`fence::heavy_fence`], for the threads that have a record. A thread that gets its record later sees all
/// earlier writes.
#[must_use]
pub(super) fn heavy_fence() -> bool {
    fence::heavy_fence(|| all().all(|it| CURRENT.get().is_some_and(|own| std::ptr::eq(own, it))))
}

/// The hazards of the other threads that are running a hook.
pub(super) fn hazards_in_hooks() -> impl Iterator<Item = &'static Hazard> {
    let is_other = |it: &&Thread| CURRENT.get().is_none_or(|own| !std::ptr::eq(own, *it));
    let in_hooks = all()
        .filter(is_other)
        .filter(|it| it.silence.load(SeqCst) == ALL_SILENT);
    in_hooks
        .flat_map(|thread| &thread.frames)
        .map(|frame| &frame.hazard)
}

impl Thread {
    #[inline(always)]
    pub(super) fn silence(&self) -> usize {
        self.silence.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn set_silence(&self, silence: usize) {
        self.silence.store(silence, Release);
    }

    #[inline]
    pub(super) fn current() -> &'static Self {
        CURRENT.get().unwrap_or_else(Self::take)
    }

    /// This thread's record, if it is in no traced call, is not silent, and needs only a [free fence](fence::free_fence).
    #[inline]
    pub(super) fn for_fast_call() -> Option<&'static Self> {
        FAST.get().filter(|it| it.is_idle())
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.silence() | self.depth.get() == 0
    }

    pub(super) fn is_busy() -> bool {
        CURRENT.get().is_some_and(|it| !it.is_idle())
    }

    #[cold]
    fn take() -> &'static Self {
        let free = all().find(|it| {
            it.taken
                .compare_exchange(false, true, Acquire, Relaxed)
                .is_ok()
        });
        let thread = free.unwrap_or_else(Self::add);
        CURRENT.set(Some(thread));
        FAST.set(kernel_helps().then_some(thread));
        release_at_thread_exit(thread);
        thread
    }

    fn add() -> &'static Self {
        // In place: a whole record would not fit on the smallest stack that a thread may have.
        let thread = Box::into_raw(Box::<Self>::new_uninit()).cast::<Self>();
        // SAFETY: the box is new. Zeros are valid for each field: numbers, flags, and raw or atomic pointers.
        unsafe {
            thread.write_bytes(0, 1);
            (*thread).taken = AtomicBool::new(true);
            for frame in &mut (*thread).frames {
                frame.hazard = Hazard::new();
            }
        }
        let _ = THREADS.fetch_update(SeqCst, SeqCst, |first| {
            // SAFETY: no other thread can see the record yet.
            unsafe { (*thread).next = first };
            Some(thread)
        });
        // SAFETY: it is never freed, and from now on only shared.
        unsafe { &*thread }
    }

    /// Runs `body` with this value of `silence`, unless all is silent already.
    pub(super) fn silenced<T>(silence: usize, body: impl FnOnce() -> T) -> T {
        struct Restore(&'static Thread, usize);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.set_silence(self.1);
            }
        }
        let thread = Self::current();
        let restore = Restore(thread, thread.silence());
        if restore.1 != ALL_SILENT {
            thread.set_silence(silence);
        }
        body()
    }
}
