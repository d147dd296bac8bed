//! Versions of the API, and releases of the spec.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A version of the API. 1.10 follows 1.9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version {
    /// The number before the dot.
    pub major: u8,
    /// The number after the dot.
    pub minor: u8,
}

impl Version {
    /// The first version, which is that of everything the spec gives no version.
    pub(crate) const FIRST: Self = Self::new(1, 0);

    /// The version `major.minor`.
    pub const fn new(major: u8, minor: u8) -> Self {
        Self { major, minor }
    }

    /// The value of `ZE_MAKE_VERSION`.
    pub(crate) const fn packed(self) -> u32 {
        (self.major as u32) << 16 | self.minor as u32
    }

    pub(crate) fn unpack(value: u64) -> Option<Self> {
        let (major, minor) = ((value >> 16).try_into(), (value & 0xffff).try_into());
        Some(Self::new(major.ok()?, minor.ok()?))
    }
}

impl Default for Version {
    fn default() -> Self {
        Self::FIRST
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A release stands for its version: a patch adds none.
        let release = Release::parse(text.trim());
        let version = release.map(|release| release.version);
        version.ok_or_else(|| format!("`{text}` is not a version such as 1.14"))
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A release of the spec, such as 1.17.24.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Release {
    pub(crate) version: Version,
    pub(crate) patch: u32,
}

impl Release {
    pub(crate) const fn new(major: u8, minor: u8, patch: u32) -> Self {
        let version = Version::new(major, minor);
        Self { version, patch }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('.');
        let version = Version::new(parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let patch = parts.next().map_or(Ok(0), str::parse).ok()?;
        let plain = text
            .bytes()
            .all(|byte| byte == b'.' || byte.is_ascii_digit());
        plain.then_some(Self { version, patch })
    }

    /// The `1.17.24` of a tag or folder such as `v1.17.24` or `level-zero-spec-1.17.24`.
    pub(crate) fn find(name: &str) -> Option<&str> {
        let named = |word: &&str| Self::parse(word).is_some_and(|it| it.version.major > 0);
        let words = name.split(['-', '_', ' ', '/', '+']);
        words.map(|word| word.trim_start_matches('v')).find(named)
    }
}
