//! A layer that prints each execution's name and nanoseconds on stderr, for `tests/timing`.

use level_zero::Tracer;
use level_zero_timing::{Record, Timing};

fn print(record: &Record) {
    match record.span {
        Ok(span) => eprintln!("ran {} {}", record.name, span.end - span.start),
        Err(reason) => eprintln!("ran {} {reason:?}", record.name),
    }
}

level_zero::layer!(|lz| Timing::attach(&lz, Tracer::builder(), print).map(Timing::keep));
