//! A layer that sums up an unmodified program's calls, kernels and copies when it exits.
//!
//! Build it with `cargo build -p level-zero-timing --example profiler`. `docs/guides/tracing.md` tells how to
//! put a layer in place.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use level_zero::{Error, LevelZero, Tracer};
use level_zero_timing::{Record, Timing};

/// The count and the time of each name, in each place.
type Rows = BTreeMap<(&'static str, String), (u64, Duration)>;

static ROWS: Mutex<Rows> = Mutex::new(BTreeMap::new());

fn add(place: &'static str, name: &str, time: Duration) {
    let mut rows = ROWS.lock().unwrap();
    let (count, total) = rows.entry((place, name.to_owned())).or_default();
    *count += 1;
    *total += time;
}

fn report() {
    for ((place, name), (count, total)) in &*ROWS.lock().unwrap() {
        eprintln!("{place:7} {count:6} {total:10.1?} {}", name.escape_debug());
    }
}

fn start(lz: LevelZero) -> Result<(), Error> {
    let sink = |record: &Record| match record.span {
        Ok(span) => add("device", &record.name, span.duration()),
        Err(_) => add("untimed", &record.name, Duration::ZERO),
    };
    Timing::builder().attach(&lz, sink)?.keep();
    Tracer::builder()
        .around_every(
            |_| Instant::now(),
            |call, start| add("host", call.id().name(), start.elapsed()),
        )
        .attach(&lz)?
        .keep();
    level_zero::at_exit(report);
    Ok(())
}

level_zero::layer!(start);
