//! A *refusal* is a failed call's result code, with the reason that the option `explain` prints.

use level_zero_api::ze;

pub(crate) type Result<T = ()> = std::result::Result<T, Refusal>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    code: ze::Result,
    reason: &'static str,
    /// The index of the parameter that `reason` is about.
    parameter: Option<u8>,
}

pub(crate) const NOT_READY: Refusal = refuse(ze::Result::NOT_READY, "the work has not ended");
pub(crate) const NULL: Refusal = refuse(
    ze::Result::ERROR_INVALID_NULL_POINTER,
    "a pointer that the spec requires is null",
);
pub(crate) const BAD_HANDLE: Refusal = refuse(
    ze::Result::ERROR_INVALID_NULL_HANDLE,
    "the handle is null, destroyed, of another type or of another driver",
);

impl Refusal {
    pub(crate) fn code(self) -> ze::Result {
        self.code
    }

    pub(crate) fn reason(self) -> &'static str {
        self.reason
    }

    pub(crate) fn parameter(self) -> Option<usize> {
        self.parameter.map(usize::from)
    }

    pub(crate) fn with_code(self, code: ze::Result) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn of_parameter(self, index: usize) -> Self {
        let parameter = Some(index as u8);
        Self { parameter, ..self }
    }
}

pub(crate) const fn refuse(code: ze::Result, reason: &'static str) -> Refusal {
    Refusal {
        code,
        reason,
        parameter: None,
    }
}

pub(crate) const fn invalid(reason: &'static str) -> Refusal {
    refuse(ze::Result::ERROR_INVALID_ARGUMENT, reason)
}

pub(crate) const fn bad_size(reason: &'static str) -> Refusal {
    refuse(ze::Result::ERROR_INVALID_SIZE, reason)
}

pub(crate) const fn unsupported(reason: &'static str) -> Refusal {
    refuse(ze::Result::ERROR_UNSUPPORTED_FEATURE, reason)
}

/// Fails with `refusal` unless `condition` holds.
#[inline]
pub(crate) fn ensure(condition: bool, refusal: Refusal) -> Result {
    if condition { Ok(()) } else { Err(refusal) }
}

/// Writes one line to stderr, in one write.
pub(crate) fn warn(message: impl std::fmt::Display) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("softgpu: {message}\n").as_bytes());
}
