//! What zetrace has set up, and telling it of calls that will be missing.

use std::ffi::{CStr, OsStr};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use level_zero::__linker::Image;
use zetrace_format::write::unnoticed;
use zetrace_format::{Config, Layers, Unseen};

/// The variable that is set for `--mechanism zel`.
pub(crate) const ZEL: &str = "ZETRACE_ZEL";

/// The launch that this process belongs to.
pub(crate) struct Launch {
    config: Config,
    /// The configuration as the environment had it.
    json: String,
    uses_zel: bool,
}

impl Launch {
    /// There is none in a process that was given an environment without zetrace's variable.
    pub(crate) fn get() -> Option<&'static Self> {
        static LAUNCH: OnceLock<Option<Launch>> = OnceLock::new();
        let read = || {
            let json = std::env::var(Config::VARIABLE).ok()?;
            Some(Self {
                config: serde_json::from_str(&json).ok()?,
                json,
                uses_zel: std::env::var_os(ZEL).is_some(),
            })
        };
        LAUNCH.get_or_init(read).as_ref()
    }

    pub(crate) fn json(&self) -> &str {
        &self.json
    }

    pub(crate) fn uses_zel(&self) -> bool {
        self.uses_zel
    }

    pub(crate) fn records(&self) -> bool {
        !self.config.is_exec
    }

    pub(crate) fn layers(&self) -> &Layers {
        &self.config.layers
    }

    /// Whether our layer has to take the place of the validation layer, to record or to bring other layers there.
    pub(crate) fn uses_validation_place(&self) -> bool {
        !self.uses_zel && (self.records() || self.layers().use_validation_place())
    }

    pub(crate) fn report(&self, unseen: Unseen) {
        if let Err(error) = unseen.report(&self.config) {
            say(&format!(
                "the recording may lack calls, and cannot say so: {error}"
            ));
        }
    }

    /// Says why no call through the loader that holds this address reaches our layers.
    pub(crate) fn report_no_way_in(&self, loader: usize, cause: &str) {
        let (mut unseen, path) = (Unseen::default(), path_at(loader));
        let problem = format!("found no way into the loader {path:?}: {cause}");
        if !self.records() {
            return say(&problem);
        }
        unseen.cause = Some(format!("zetrace {problem}"));
        self.report(unseen);
    }
}

pub(crate) fn say(message: &str) {
    let _ = writeln!(io::stderr(), "zetrace: {message}");
}

/// The file of the image that holds this address.
pub(crate) fn path_at(address: usize) -> PathBuf {
    Image::at(address, |image| as_path(image.path()).to_owned()).unwrap_or_default()
}

pub(crate) fn as_path(text: &CStr) -> &Path {
    OsStr::from_bytes(text.to_bytes()).as_ref()
}

/// A file of zetrace's private folder, which holds this library too.
pub(crate) fn private_file(name: &str) -> PathBuf {
    path_at(private_file as *const () as usize).with_file_name(name)
}

/// Runs `work` so that the program meets no panic and no change of `errno`.
pub(crate) fn as_guest<T>(work: impl FnOnce() -> T) -> Option<T> {
    unnoticed(|| catch_unwind(AssertUnwindSafe(work)).ok())
}
