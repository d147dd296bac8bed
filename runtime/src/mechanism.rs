//! The ways of getting between a caller and a driver.

use std::fmt;

/// A way to get between a caller and a driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mechanism {
    /// This crate's wrappers, which see every function and are by far the cheapest.
    ///
    /// In a [layer](crate::layer!) they see the whole process. Elsewhere they see the calls that go
    /// through a [`Driver`](crate::Driver), and no others.
    Wrappers,
    /// The loader's tracing layer. It sees the whole process, but only `ze`, `zer`, and the
    /// functions that are fetched by name once it has been set up.
    Zel,
    /// The tracer inside older drivers. It sees the whole process, but only the functions of 1.0.
    Zet,
}

impl Mechanism {
    /// Every mechanism, the best first.
    pub const ALL: &[Self] = &[Self::Wrappers, Self::Zel, Self::Zet];
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["wrappers", "zelTracer", "zetTracerExp"][*self as usize])
    }
}
