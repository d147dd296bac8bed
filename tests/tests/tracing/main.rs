//! Tracers on every mechanism, and printing calls.

mod appends;
mod device_memory;
mod layer;
mod mechanisms;
mod model;
mod printing;
mod sandbox;
mod suite;

use std::sync::Once;

use level_zero::LevelZero;
use ze_softgpu::SoftGpu;

/// A tracer that reads device memory crashes on this persona.
const PERSONA: &str = "newest+hidden-memory";

/// The software driver of this process, with tracers that no other test shares.
fn in_process() -> LevelZero {
    static START: Once = Once::new();
    if std::env::var_os("SOFTGPU_PERSONA").is_none() {
        START.call_once(|| _ = SoftGpu::in_process(PERSONA).unwrap());
    }
    // SAFETY: each function implements the one asked for.
    unsafe { LevelZero::from_functions(ze_softgpu::function) }.unwrap()
}
