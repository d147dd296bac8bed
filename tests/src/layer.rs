//! Putting a library of ours in the place of a loader's validation layer.

use std::path::Path;

use crate::stack::Loader;
use crate::{Run, TempDir};

/// A private folder with our layer, and links to the rest of a loader. See [`Run::layer`].
#[derive(Debug)]
pub struct LayerFolder(TempDir, Loader);

impl LayerFolder {
    /// Makes one for `library`, which `level_zero::layer!` has made a layer.
    #[track_caller]
    pub fn new(library: &Path, loader: &Loader) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::symlink;
        #[cfg(windows)]
        use std::os::windows::fs::symlink_file as symlink;

        let dir = crate::scratch();
        let link = |file: &Path, name| symlink(file, dir.path().join(name)).expect("cannot link");
        link(library, "libze_validation_layer.so.1");
        for name in ["libze_loader.so.1", "libze_tracing_layer.so.1"] {
            link(&loader.lib.join(name), name);
        }
        Self(dir, loader.clone())
    }
}

impl Run {
    /// Runs under the folder's loader, with its layer.
    pub fn layer(self, folder: &LayerFolder) -> Self {
        self.loader(&folder.1)
            .libraries(folder.0.path())
            .env("ZEL_LIBRARY_PATH", folder.0.path())
            .env("ZE_ENABLE_VALIDATION_LAYER", "1")
    }
}
