//! The private folder, into which zetrace unpacks the libraries that it carries.

use std::env;
use std::ffi::CString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

// Naming any of these crates but the software GPU in another way would link its constructors and exports into zetrace.
pub(crate) static LAYER: &[u8] = zetrace_embed::cdylib!(zetrace_layer);
pub(crate) static PRELOAD: &[u8] = zetrace_embed::cdylib!(zetrace_preload);
pub(crate) static TRACING_LAYER: &[u8] = zetrace_embed::cdylib!(ze_tracing_layer);
pub(crate) static ZET_TRACER: &[u8] = zetrace_embed::cdylib!(ze_zet_tracer);
pub(crate) static SOFTGPU: &[u8] = zetrace_embed::cdylib!(ze_softgpu);

/// A folder for its owner alone, from which libraries can be loaded. Dropping it removes it.
pub(crate) struct UnpackDir(TempDir);

impl UnpackDir {
    /// Makes one in the first place where `fill` succeeds, as a place may be full or `noexec`.
    pub(crate) fn create<T>(fill: impl Fn(&Self) -> Result<T>) -> Result<(Self, T)> {
        let places = [
            Some(env::temp_dir()),
            env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from),
            Some("/dev/shm".into()),
            Some("/var/tmp".into()),
            env::home_dir(),
            env::current_dir().ok(),
        ];
        let mut refusals = String::new();
        for place in places.into_iter().flatten() {
            match Self::inside(&place).and_then(|it| fill(&it).map(|filled| (it, filled))) {
                Ok(made) => return Ok(made),
                Err(error) => refusals += &format!("\n  {place:?}: {error:#}"),
            }
        }
        bail!("no folder can hold zetrace's libraries; set TMPDIR to one that can{refusals}")
    }

    fn inside(place: &Path) -> Result<Self> {
        let place = fs::canonicalize(place)?;
        let name = place.as_os_str().as_bytes();
        ensure!(
            !name.iter().any(|byte| b" :;,$".contains(byte)),
            "a list of libraries cannot hold its name"
        );
        let name = CString::new(name)?;
        // SAFETY: all zeros is a valid `statvfs`, and both pointers are valid for the call.
        let flags = unsafe {
            let mut mount: libc::statvfs = std::mem::zeroed();
            libc::statvfs(name.as_ptr(), &mut mount);
            mount.f_flag
        };
        ensure!(flags & libc::ST_NOEXEC == 0, "it is mounted noexec");
        let mut builder = tempfile::Builder::new();
        builder.prefix("zetrace-");
        builder.permissions(Permissions::from_mode(0o700));
        Ok(Self(builder.tempdir_in(place)?))
    }

    /// Leaves it in place.
    pub(crate) fn keep(self) -> PathBuf {
        self.0.keep()
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a library, and gives its path.
    pub(crate) fn add(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.path(&name);
        ensure!(
            !bytes.is_empty(),
            "this zetrace was built without {:?}; build it with Cargo",
            name.as_ref()
        );
        let write = || {
            let folder = path.parent().unwrap_or(&path);
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            let mut options = File::options();
            options.write(true).create_new(true).mode(0o700);
            options.open(&path)?.write_all(bytes)
        };
        write().with_context(|| format!("cannot write {path:?}"))?;
        Ok(path)
    }
}
