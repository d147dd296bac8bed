//! The public types, which combine the modules below.

mod builder;
mod callback_tracer;
mod instance;
pub mod layers;
mod load;
mod owners;
mod tracer;
mod tracking;

pub use builder::TracerBuilder;
pub use callback_tracer::CallbackTracer;
pub use instance::LevelZero;
pub use owners::Owner;
pub use tracer::Tracer;
