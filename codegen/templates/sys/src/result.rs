//! What C does with macros and conventions on results and versions.

use crate::ze;

impl ze::Result {
    /// `Ok` for `SUCCESS`. Everything else is an `Err`, `NOT_READY` and the warnings included.
    #[inline]
    pub const fn check(self) -> Result<(), Self> {
        if self.0 == 0 { Ok(()) } else { Err(self) }
    }

    /// Whether it is an error or a warning. `NOT_READY`, `QUERY_TRUE` and `QUERY_FALSE` are answers, and so are
    /// the numbers that Intel's driver gives for the last two.
    #[inline]
    pub const fn is_error(self) -> bool {
        // As numbers, because older releases lack the names.
        !matches!(
            self.0,
            0 | 1 | 0x7800_0022 | 0x7800_0023 | 0x7fff_0000 | 0x7fff_0001
        )
    }

    /// Whether the caller of a function that gives it expects no output: it is an error, or `NOT_READY`.
    ///
    /// That leaves out `SUCCESS`, warnings, the answers of queries, and a build that is deferred or is to be retried.
    pub fn is_failure(self) -> bool {
        match self.name() {
            Some(name) => name == "NOT_READY" || name.contains("ERROR"),
            None => self.is_error(),
        }
    }
}

impl core::error::Error for ze::Result {}

impl ze::ApiVersion {
    /// The version `major.minor`.
    #[doc(alias = "ZE_MAKE_VERSION")]
    pub const fn new(major: u16, minor: u16) -> Self {
        Self((major as u32) << 16 | minor as u32)
    }

    /// The number before the dot.
    #[doc(alias = "ZE_MAJOR_VERSION")]
    pub const fn major(self) -> u16 {
        (self.0 >> 16) as u16
    }

    /// The number after the dot.
    #[doc(alias = "ZE_MINOR_VERSION")]
    pub const fn minor(self) -> u16 {
        self.0 as u16
    }
}
