//! The layer of `cargo xtask bench metrics`, and of the test of allocations.
//!
//! It sums up the values of all kernels, and counts its own allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use level_zero::LevelZero;
use level_zero_metrics::{Error, NoValues, Queries, Totals, Values};
use level_zero_timing::Record;

struct Counting;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

static TOTALS: LazyLock<Mutex<Totals>> = LazyLock::new(Mutex::default);

/// The pools count as warm after this many kernels with values.
const WARM_UP: u64 = 256;
/// The allocations up to the end of the warm-up, and up to the latest kernel.
static WHEN_WARM: AtomicU64 = AtomicU64::new(0);
static LATEST: AtomicU64 = AtomicU64::new(0);

fn add(_: &Record, values: Result<Values<'_>, NoValues>) {
    let Ok(values) = values else { return };
    let mut totals = TOTALS.lock().unwrap();
    totals.add(values);
    let allocations = ALLOCATIONS.load(Relaxed);
    LATEST.store(allocations, Relaxed);
    if totals.executions() <= WARM_UP {
        WHEN_WARM.store(allocations, Relaxed);
    }
}

fn start(lz: LevelZero) -> Result<(), Error> {
    let builder = Queries::builder("ComputeBasic").barriers();
    builder.attach(&lz, add)?.keep();
    level_zero::at_exit(|| {
        let executions = TOTALS.lock().unwrap().executions();
        let (warm, latest) = (WHEN_WARM.load(Relaxed), LATEST.load(Relaxed));
        eprintln!(
            "measured {executions}\nwarm-up {warm}\nallocations {}",
            latest - warm
        );
    });
    Ok(())
}

level_zero::layer!(start);
