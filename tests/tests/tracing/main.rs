//! Tracers on every mechanism, and printing calls.

mod appends;
mod layer;
mod mechanisms;
mod model;
mod printing;
mod sandbox;
mod suite;

use level_zero::LevelZero;

/// The software driver of this process, with tracers that no other test shares.
fn in_process() -> LevelZero {
    // SAFETY: each function implements the one asked for.
    unsafe { LevelZero::from_functions(ze_softgpu::function) }.unwrap()
}
