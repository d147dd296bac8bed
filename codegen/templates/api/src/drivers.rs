//! What the releases of Intel's GPU driver offer. The facts were read from its source.

use core::fmt;

use crate::Version;
use crate::tables::drivers::RELEASES;

/// A release of Intel's GPU driver for Linux. It prints as `25.22`, and later ones compare greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DriverRelease(pub(crate) u16);

pub(crate) struct ReleaseRow {
    pub(crate) name: &'static str,
    pub(crate) driver_version: u32,
    pub(crate) api_version: Version,
    pub(crate) zet_tracer: bool,
}

impl DriverRelease {
    /// The oldest release that the tables know. What it offers may be older still.
    pub const OLDEST: Self = Self(0);
    /// The newest release that the tables know.
    pub const NEWEST: Self = Self(RELEASES.len() as u16 - 1);

    /// Every known release, oldest first.
    pub fn all() -> impl ExactSizeIterator<Item = Self> + DoubleEndedIterator + Clone {
        (0..RELEASES.len() as u16).map(Self)
    }

    /// The release with a name such as `25.22`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|release| release.name() == name)
    }

    /// The release that reports this `driverVersion`. A build between two releases is neither.
    pub fn from_driver_version(driver_version: u32) -> Option<Self> {
        Self::all().find(|release| release.driver_version() == driver_version)
    }

    /// The year and the week, such as `25.22`.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// What it reports as `driverVersion`.
    pub fn driver_version(self) -> u32 {
        self.row().driver_version
    }

    /// The API version of its dispatch tables. It may report an older one, and neither tells which functions it offers.
    pub fn api_version(self) -> Version {
        self.row().api_version
    }

    /// Whether it has `zetTracerExp`.
    pub fn has_zet_tracer(self) -> bool {
        self.row().zet_tracer
    }

    fn row(self) -> &'static ReleaseRow {
        &RELEASES[usize::from(self.0)]
    }
}

impl fmt::Display for DriverRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for DriverRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A run of driver releases that offer a function. It may still answer `UNSUPPORTED_FEATURE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// How they offer it.
    pub route: OfferRoute,
    /// The first of them.
    pub first: DriverRelease,
    /// The last of them, which is [`DriverRelease::NEWEST`] unless it was withdrawn.
    pub last: DriverRelease,
}

impl Offer {
    /// Whether `release` is among them.
    pub fn includes(&self, release: DriverRelease) -> bool {
        (self.first..=self.last).contains(&release)
    }
}

/// How a driver offers a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OfferRoute {
    /// In a dispatch table.
    Table,
    /// By name, through the driver's lookup of extension functions.
    Name,
}
