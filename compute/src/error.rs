//! What failed, on what, and what to do next.

use std::fmt;

use level_zero::{CallError, ze};

/// The result of a call of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. `Debug` prints the same text as `Display`, so `main` can return it.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    message: String,
    /// None, if the message has its own.
    help: Option<String>,
    call: Option<CallError>,
    build_log: Option<String>,
}

impl Error {
    /// The call that failed, with its result code. It is `None` if no driver was called.
    pub fn call(&self) -> Option<CallError> {
        self.0.call
    }

    /// What the compiler said, if a module did not build.
    pub fn build_log(&self) -> Option<&str> {
        self.0.build_log.as_deref()
    }

    /// A use that this crate refuses.
    #[cold]
    pub(crate) fn refused(message: impl fmt::Display, help: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            message: message.to_string(),
            help: Some(help.to_string()),
            call: None,
            build_log: None,
        }))
    }

    /// A call that failed on `subject`, such as `Device 0x1000`.
    #[cold]
    pub(crate) fn failed(call: CallError, subject: impl fmt::Display) -> Self {
        let text = call.to_string();
        let (cause, notes) = text.split_at(text.find('\n').unwrap_or(text.len()));
        Self(Box::new(Details {
            message: format!("{subject}: {cause}{notes}"),
            help: (!notes.contains("help:")).then(|| help(call.status()).to_owned()),
            call: Some(call),
            build_log: None,
        }))
    }

    /// Replaces the handle in the message by a clearer subject, such as `a buffer of 64 bytes`.
    #[cold]
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        match self.0.call {
            Some(call) => Self::failed(call, subject),
            None => self,
        }
    }

    pub(crate) fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    pub(crate) fn with_build_log(mut self, log: String) -> Self {
        self.0.build_log = Some(log).filter(|log| !log.trim().is_empty());
        self
    }

    pub(crate) fn status(&self) -> Option<ze::Result> {
        self.0.call.map(CallError::status)
    }
}

fn help(status: ze::Result) -> &'static str {
    use ze::Result as R;
    match status {
        R::ERROR_DEVICE_LOST | R::ERROR_DEVICE_REQUIRES_RESET => {
            "the device hung or was reset, often by a kernel's bad access; see `dmesg`, and start again with a new context"
        }
        R::ERROR_OUT_OF_DEVICE_MEMORY | R::ERROR_OUT_OF_HOST_MEMORY => {
            "drop buffers that are no longer needed, or ask for less"
        }
        R::ERROR_UNSUPPORTED_SIZE => {
            "keep each size above zero, and each allocation within the device's `max_mem_alloc_size`"
        }
        R::ERROR_INSUFFICIENT_PERMISSIONS => {
            "run as root, or with the capability that the driver asks for, such as CAP_PERFMON"
        }
        R::ERROR_UNSUPPORTED_FEATURE | R::ERROR_UNSUPPORTED_VERSION | R::ERROR_NOT_AVAILABLE => {
            "this device or driver does not offer it; do without it, or update the driver"
        }
        R::ERROR_MODULE_BUILD_FAILURE
        | R::ERROR_MODULE_LINK_FAILURE
        | R::ERROR_INVALID_MODULE_UNLINKED => {
            "mend what the build log names; SPIR-V must be that of a kernel, as from `ocloc -spv_only`"
        }
        R::ERROR_INVALID_NATIVE_BINARY => {
            "it is neither SPIR-V nor a binary for this device; compile OpenCL C with `ocloc -spv_only`"
        }
        R::ERROR_DEPENDENCY_UNAVAILABLE => {
            "install what the driver needs for this call, such as its compiler, libigc"
        }
        R::ERROR_INVALID_GROUP_SIZE_DIMENSION => {
            "keep the group size within the device's `compute_properties`, and to the size that the kernel requires"
        }
        R::ERROR_INVALID_KERNEL_ARGUMENT_INDEX | R::ERROR_INVALID_KERNEL_ARGUMENT_SIZE => {
            "pass one value of the right type for each parameter of the kernel"
        }
        R::ERROR_HANDLE_OBJECT_IN_USE => "wait for the work that uses the object, and try again",
        R::ERROR_UNINITIALIZED => {
            "this part of the driver has not started, or the process is ending"
        }
        _ => {
            "check the arguments against the spec; `zetrace run` records them, and ZE_ENABLE_VALIDATION_LAYER=1 checks them"
        }
    }
}

impl From<level_zero::Error> for Error {
    fn from(error: level_zero::Error) -> Self {
        match error {
            level_zero::Error::Call(call) => call.into(),
            other => Self(Box::new(Details {
                message: other.to_string(),
                help: None,
                call: None,
                build_log: None,
            })),
        }
    }
}

impl From<CallError> for Error {
    fn from(call: CallError) -> Self {
        Self::failed(call, "the driver")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        for line in self
            .0
            .build_log
            .iter()
            .flat_map(|log| log.trim_end().lines())
        {
            // The log quotes the module, which could hold a terminal's escape codes.
            write!(
                f,
                "\n  | {}",
                line.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}")
            )?;
        }
        self.0
            .help
            .iter()
            .try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
