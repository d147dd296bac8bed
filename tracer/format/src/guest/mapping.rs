//! A shared mapping of a file that anyone may truncate.
//!
//! Touching a page beyond the file's end raises `SIGBUS`. Our handler then puts anonymous memory in the
//! mapping's place, so the write goes nowhere and the program goes on. Any other `SIGBUS` is treated as
//! the program had arranged.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use memmap2::MmapRaw;

use super::{Slot, Slots, uninterrupted};

/// A mapping's addresses. `start` is zero while they change.
#[derive(Debug, Default)]
struct Range {
    start: AtomicUsize,
    length: AtomicUsize,
}

static RANGES: Slots<Range> = Slots::new();
static FAULTS: AtomicU64 = AtomicU64::new(0);
/// What the program had arranged for `SIGBUS`.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// How many mappings have lost their file so far.
pub(crate) fn faults() -> u64 {
    FAULTS.load(Relaxed)
}

#[derive(Debug)]
pub(crate) struct Mapping {
    map: MmapRaw,
    range: &'static Slot<Range>,
}

impl Mapping {
    pub(crate) fn new(map: MmapRaw) -> Self {
        static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
        if !IS_INSTALLED.swap(true, Relaxed) {
            uninterrupted(install);
        }
        let range = RANGES.claim();
        range.get().length.store(map.len(), SeqCst);
        range.get().start.store(map.as_ptr().addr(), SeqCst);
        Self { map, range }
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    pub(crate) fn len(&self) -> usize {
        self.map.len()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.range.get().start.store(0, SeqCst);
        self.range.release();
    }
}

fn install() {
    // SAFETY: all zeros is a valid action, and the handler is sound at any time. It fits `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, null(), &mut action);
        // Unlike a handler, this is inherited across `exec`.
        if action.sa_sigaction == libc::SIG_IGN {
            return;
        }
        PREVIOUS.get_or_init(|| action);
        action.sa_sigaction = on_sigbus as *const () as usize;
        action.sa_flags = action.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, null_mut());
    }
}

/// Replaces the mapping that holds this address, if it is ours.
fn detach(address: usize) -> bool {
    RANGES.iter().map(Slot::get).any(|range| {
        let (start, length) = (range.start.load(SeqCst), range.length.load(SeqCst));
        let is_hit = start != 0 && address.wrapping_sub(start) < length;
        if !is_hit || range.start.load(SeqCst) != start {
            return false;
        }
        FAULTS.fetch_add(1, Relaxed);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the thread that faulted is using the mapping, so it is still ours. Nothing relies on its content.
        unsafe {
            libc::mmap(start as *mut c_void, length, access, flags, -1, 0) != libc::MAP_FAILED
        }
    })
}

unsafe extern "C" fn on_sigbus(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Plain = unsafe extern "C" fn(c_int);
    type WithInfo = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: `info` is the kernel's, or that of a later handler which calls ours, and which may have
    // none. The previous handler has the type that its flags say.
    unsafe {
        let fault = info.as_ref().filter(|it| it.si_code == libc::BUS_ADRERR);
        if fault.is_some_and(|it| detach(it.si_addr().addr())) {
            return;
        }
        let Some(previous) = PREVIOUS.get() else {
            return;
        };
        let handler = previous.sa_sigaction;
        if handler == libc::SIG_DFL || previous.sa_flags & libc::SA_RESETHAND != 0 {
            libc::signal(signal, libc::SIG_DFL);
        }
        match handler {
            // The fault comes again, and the core file then shows its place.
            libc::SIG_DFL if fault.is_some() => {}
            libc::SIG_DFL => _ = libc::raise(signal),
            _ if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, WithInfo>(handler)(signal, info, context);
            }
            _ => std::mem::transmute::<usize, Plain>(handler)(signal),
        }
    }
}
