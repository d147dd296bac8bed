use level_zero::{Tracer, ze};

fn main() {
    let _ = Tracer::builder().around(|params: &ze::MemFree| params, |_, _, _| {});
    let _ = Tracer::builder().around(|params: &ze::MemFree| &params.ptr, |_, _, _| {});
    let _ = Tracer::builder().around_every(|call| call, |_, _| {});
}
