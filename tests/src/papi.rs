//! PAPI, as the stack's part `papi` has built it.

use std::path::{Path, PathBuf};

use crate::stack::{self, Loader};
use crate::{Missing, Run};

/// The folder of its test programs, `libpapi.a` and `papi.h`.
pub fn dir() -> Result<PathBuf, Missing> {
    Ok(stack::part("papi")?.join("papi"))
}

impl Run {
    /// As [`loader`](Self::loader), for a program with PAPI. That opens `libze_loader.so`, so `dir` gets a link of that name.
    #[track_caller]
    pub fn loader_for_papi(self, loader: &Loader, dir: &Path) -> Self {
        let link = dir.join("libze_loader.so");
        let _ = std::fs::remove_file(&link);
        #[cfg(unix)]
        std::os::unix::fs::symlink(loader.library(), link).expect("cannot make a link");
        self.loader(loader).libraries(dir)
    }
}
