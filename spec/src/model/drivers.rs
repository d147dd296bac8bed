//! What the releases of Intel's GPU driver offer.

use crate::Version;

/// A release of Intel's GPU driver.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct DriverRelease {
    /// The year and the week, as in 25.22.
    pub name: Version,
    /// What it reports as `driverVersion`.
    pub driver_version: u32,
    /// What it reports as its API version.
    pub api_version: Version,
    /// Whether it has `zetTracerExp`.
    pub zet_tracer: bool,
}

impl std::fmt::Display for DriverRelease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:02}", self.name.major, self.name.minor)
    }
}

/// A run of driver releases that offer a function.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Offer {
    /// How they offer it.
    pub route: Route,
    /// The index of the first of them in [`Model::driver_releases`](crate::Model::driver_releases).
    pub first: usize,
    /// The index of the last of them.
    pub last: usize,
}

/// How a driver offers a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Route {
    /// In a dispatch table.
    Table,
    /// Through `zeDriverGetExtensionFunctionAddress`.
    Name,
}
