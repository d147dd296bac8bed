//! Versions and extensions.

use core::fmt;

use crate::sys::ze;
use crate::tables::extensions::{EXTENSIONS, ExtensionId};
use crate::tables::replacements::{REPLACEMENTS, ReplacementId};

/// A version of the API. It prints as `1.14`, and 1.10 follows 1.9.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The number before the dot.
    pub major: u16,
    /// The number after the dot.
    pub minor: u16,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u16, minor: u16) -> Self {
        Self { major, minor }
    }

    pub(crate) const fn from_api(version: ze::ApiVersion) -> Self {
        Self::new(version.major(), version.minor())
    }
}

impl From<ze::ApiVersion> for Version {
    fn from(version: ze::ApiVersion) -> Self {
        Self::from_api(version)
    }
}

impl From<Version> for ze::ApiVersion {
    fn from(version: Version) -> Self {
        Self::new(version.major, version.minor)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// When something entered the spec, and whether it is deprecated.
///
/// Functions, types, members and enumerators each have one. [`Availability::of`] finds any by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Availability {
    since: [u8; 2],
    /// Zero where the spec names no version.
    deprecated: Option<[u8; 2]>,
    replacement: Option<Replacement>,
    extension: Option<ExtensionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "a release need not use each")]
struct Replacement {
    target: ReplacementId,
    is_exact: bool,
}

impl Availability {
    /// The first version that has it.
    pub const fn since(self) -> Version {
        Version::new(self.since[0] as u16, self.since[1] as u16)
    }

    /// Whether the spec calls it deprecated.
    pub const fn is_deprecated(self) -> bool {
        self.deprecated.is_some()
    }

    /// The version that deprecated it, where the spec names one.
    pub const fn deprecated_since(self) -> Option<Version> {
        match self.deprecated {
            Some([major, minor]) if major > 0 => Some(Version::new(major as u16, minor as u16)),
            _ => None,
        }
    }

    /// What to use instead, if it is deprecated: a C name, or the URL of something outside the spec.
    pub fn replacement(self) -> Option<&'static str> {
        let exact = self.replacement.filter(|it| it.is_exact);
        exact.map(|it| REPLACEMENTS[it.target as usize])
    }

    /// What the spec points to where it has no exact [`replacement`](Self::replacement).
    pub fn related(self) -> Option<&'static str> {
        let related = self.replacement.filter(|it| !it.is_exact);
        related.map(|it| REPLACEMENTS[it.target as usize])
    }

    /// The extension that it belongs to.
    pub fn extension(self) -> Option<Extension> {
        self.extension.map(Extension)
    }
}

/// How the generated tables spell one.
#[allow(dead_code, reason = "a release need not use each")]
impl Availability {
    pub(crate) const fn at(major: u8, minor: u8) -> Self {
        Self {
            since: [major, minor],
            deprecated: None,
            replacement: None,
            extension: None,
        }
    }

    pub(crate) const fn deprecated(self, major: u8, minor: u8) -> Self {
        Self {
            deprecated: Some([major, minor]),
            ..self
        }
    }

    pub(crate) const fn replaced_by(self, target: ReplacementId) -> Self {
        Self {
            replacement: Some(Replacement { target, is_exact: true }),
            ..self
        }
    }

    pub(crate) const fn related_to(self, target: ReplacementId) -> Self {
        Self {
            replacement: Some(Replacement { target, is_exact: false }),
            ..self
        }
    }

    pub(crate) const fn part_of(self, extension: ExtensionId) -> Self {
        Self {
            extension: Some(extension),
            ..self
        }
    }

    /// The availability of a member or an enumerator, completed with the availability of its type.
    pub(crate) fn within(self, owner: Self) -> Self {
        Self {
            since: self.since.max(owner.since),
            extension: owner.extension,
            ..self
        }
    }
}

/// An extension that the spec defines.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Extension(ExtensionId);

pub(crate) struct ExtensionRow {
    pub(crate) id: ExtensionId,
    pub(crate) name: &'static str,
    pub(crate) availability: Availability,
}

impl Extension {
    /// Every extension.
    pub fn all() -> impl ExactSizeIterator<Item = Self> + Clone {
        EXTENSIONS.iter().map(|row| Self(row.id))
    }

    /// The extension that drivers report under this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|extension| extension.name() == name)
    }

    /// The name that drivers report, such as `ZE_extension_float_atomics`.
    pub fn name(self) -> &'static str {
        EXTENSIONS[self.0 as usize].name
    }

    /// Its versions.
    pub fn availability(self) -> Availability {
        EXTENSIONS[self.0 as usize].availability.part_of(self.0)
    }
}

impl fmt::Debug for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
