//! Calling a function on one driver, by whichever route that driver has.

mod device;
mod driver;
mod drivers;
mod pointers;
pub(crate) mod translation;

pub use device::Device;
pub use driver::{Driver, Route};
pub(crate) use drivers::Drivers;
