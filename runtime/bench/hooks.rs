//! The tracer that the benchmarks measure.

use level_zero::{Error, Function, LevelZero, Tracer, ze};

/// Attaches an empty prologue and epilogue to the function that is called, or else to another.
pub(crate) fn attach(lz: LevelZero, hooked: bool) -> Result<(), Error> {
    fn on<F: Function>(lz: LevelZero) -> Result<(), Error> {
        let builder = Tracer::builder().around(|_: &F| (), |_, _, ()| {});
        builder.attach(&lz).map(Tracer::keep)
    }
    if hooked {
        on::<ze::DriverGetApiVersion>(lz)
    } else {
        on::<ze::MemFree>(lz)
    }
}
