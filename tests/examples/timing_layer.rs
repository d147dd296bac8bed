//! A layer that prints each execution's name and nanoseconds on stderr, for `tests/timing`.

use level_zero_timing::{Record, Timing};

fn print(record: &Record) {
    match record.span {
        Ok(span) => eprintln!("ran {} {}", record.name, span.end_ns - span.start_ns),
        Err(reason) => eprintln!("ran {} {reason:?}", record.name),
    }
}

level_zero::layer!(|lz| Timing::builder().attach(&lz, print).map(Timing::keep));
