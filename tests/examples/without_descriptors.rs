//! Uses the name, the slot and the wrapper of every function, and no descriptor.

use level_zero_api::{ApiId, Hooks, RawFn};

struct NoDriver;

// SAFETY: it hands out no function.
unsafe impl Hooks for NoDriver {
    fn next(_: ApiId) -> Option<RawFn> {
        None
    }
}

fn main() {
    for id in ApiId::ALL {
        std::hint::black_box((id.slot(), id.wrapper::<NoDriver>()));
        println!("{id} {:?}", id.availability());
    }
}
