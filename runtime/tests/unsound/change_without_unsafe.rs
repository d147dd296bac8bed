use level_zero::{Tracer, ze};

fn main() {
    let _ = Tracer::builder().before(|params: &ze::MemAllocHost| params.size.set(0));
    let _ = Tracer::builder().instead(|_: &ze::MemAllocHost| Some(ze::Result::SUCCESS));
}
