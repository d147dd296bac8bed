//! What can go wrong, and what to do about it.

use std::fmt;

use level_zero_api::{ApiId, DriverRelease, ze};

use crate::mechanism::Mechanism;

/// Why loading, a call or attaching a tracer failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The loader could not be opened.
    #[error(
        "no Level Zero loader: {reason}\n  help: install the package libze1 or level-zero, or put the folder of libze_loader.so.1 on LD_LIBRARY_PATH"
    )]
    #[non_exhaustive]
    NoLoader {
        /// What was wrong.
        reason: String,
    },
    /// There is no driver, or the one asked for could not be opened.
    #[error(
        "no Level Zero driver: {reason}\n  help: install one, such as libze-intel-gpu1, or name one in ZE_ENABLE_ALT_DRIVERS; libze_softgpu.so needs no GPU"
    )]
    #[non_exhaustive]
    NoDriver {
        /// What was wrong.
        reason: String,
    },
    /// There is a driver, but it did not start.
    #[error(
        "the Level Zero driver did not start: {0}\n  help: check that it supports this machine's device, and that you may open /dev/dri/renderD* or /dev/accel/*"
    )]
    InitFailed(ze::Result),
    /// A layer has asked for Level Zero before the program has initialised it.
    #[error(
        "the program has not initialised Level Zero yet\n  help: in a layer, use the `LevelZero` that `start` is given, and ask for its drivers in a hook"
    )]
    NotInitialised,
    /// A call failed.
    #[error(transparent)]
    Call(#[from] CallError),
    /// The tracer could never fire, or has missed calls.
    #[error("cannot trace{}: {reason}", mechanism.map(|it| format!(" with {it}")).unwrap_or_default())]
    #[non_exhaustive]
    CannotTrace {
        /// The mechanism at fault, unless it is the tracer or all of them.
        mechanism: Option<Mechanism>,
        /// The cause, and what to do.
        reason: String,
    },
}

impl Error {
    pub(crate) fn no_loader(reason: String) -> Self {
        Self::NoLoader { reason }
    }

    pub(crate) fn no_driver(reason: String) -> Self {
        Self::NoDriver { reason }
    }

    pub(crate) fn cannot_trace(
        mechanism: impl Into<Option<Mechanism>>,
        reason: impl Into<String>,
    ) -> Self {
        Self::CannotTrace {
            mechanism: mechanism.into(),
            reason: reason.into(),
        }
    }
}

/// A call that did not give `SUCCESS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub struct CallError {
    pub(crate) function: ApiId,
    pub(crate) status: ze::Result,
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Driver,
    Missing,
    /// A driver of an unknown release gave an answer that a loader also gives for an empty slot.
    MaybeMissing,
    /// The driver has it only by name, and the loader would not know the handles that it gives.
    Untranslatable,
    Teardown,
}

impl CallError {
    pub(crate) fn new(function: ApiId, status: ze::Result) -> Self {
        Self {
            function,
            status,
            cause: Cause::Driver,
        }
    }

    pub(crate) fn at_the_end(function: ApiId) -> Self {
        Self {
            function,
            status: ze::Result::ERROR_UNINITIALIZED,
            cause: Cause::Teardown,
        }
    }

    /// The function that was called.
    pub fn function(self) -> ApiId {
        self.function
    }

    /// What the driver answered, which may be `NOT_READY`.
    ///
    /// A missing function gives `ERROR_UNSUPPORTED_FEATURE`, and a process that is ending gives
    /// `ERROR_UNINITIALIZED`.
    pub fn status(self) -> ze::Result {
        self.status
    }

    /// Whether there is no route to the function on this driver.
    pub fn is_missing(self) -> bool {
        matches!(self.cause, Cause::Missing | Cause::Untranslatable)
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            function,
            status,
            cause,
        } = *self;
        match cause {
            Cause::Driver => write!(f, "{function} returned {status}"),
            Cause::Teardown => write!(f, "{function} was not called: the process is ending"),
            Cause::Untranslatable => write!(
                f,
                "{function} exists only by name on this driver, and the loader wraps handles that it \
                 cannot translate for it\n  help: use one driver at a time, through ZE_ENABLE_ALT_DRIVERS"
            ),
            Cause::Missing => {
                write!(f, "this driver or loader lacks {function}, which")?;
                origin(function, f)?;
                f.write_str(
                    "\n  help: update both if they are older, or supply it with `Driver::emulate`",
                )
            }
            Cause::MaybeMissing => {
                write!(
                    f,
                    "{function} returned {status}\n  note: this driver may lack it; it"
                )?;
                origin(function, f)
            }
        }
    }
}

fn origin(function: ApiId, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if function.slot().is_some() {
        write!(f, " came in spec {} and", function.availability().since())?;
    }
    match function.first_driver() {
        // The tables start there, so it may be older.
        Some(DriverRelease::OLDEST) => write!(
            f,
            " is in Intel's GPU driver from {} or earlier",
            DriverRelease::OLDEST
        ),
        Some(first) => write!(f, " is in Intel's GPU driver from {first}"),
        None => f.write_str(" is in no known release of Intel's GPU driver"),
    }
}
