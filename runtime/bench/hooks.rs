//! The tracer that the benchmarks measure.

use level_zero::{Function, Tracer, TracerBuilder, ze};

/// An empty prologue and epilogue on each function that a benchmark calls, or else on another.
pub(crate) fn builder(is_hooked: bool) -> TracerBuilder {
    fn on<F: Function>(builder: TracerBuilder) -> TracerBuilder {
        builder.around(|_: &F| (), |_, _, ()| {})
    }
    if !is_hooked {
        return on::<ze::MemFree>(Tracer::builder());
    }
    let builder = on::<ze::DriverGetApiVersion>(Tracer::builder());
    on::<ze::CommandListAppendMemoryCopy>(on::<ze::KernelSetArgumentValue>(builder))
}
