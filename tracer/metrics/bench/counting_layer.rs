//! The layer of `cargo xtask bench metrics`. It sums up the values of all kernels, and counts its own allocations.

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

fn add(_: &Record, values: Result<Values<'_>, NoValues>) {
    values
        .into_iter()
        .for_each(|it| TOTALS.lock().unwrap().add(it));
}

fn start(lz: LevelZero) -> Result<(), Error> {
    Queries::builder("ComputeBasic").attach(&lz, add)?.keep();
    level_zero::at_exit(|| {
        let executions = TOTALS.lock().unwrap().executions();
        eprintln!(
            "measured {executions}\nallocations {}",
            ALLOCATIONS.load(Relaxed)
        );
    });
    Ok(())
}

level_zero::layer!(start);
