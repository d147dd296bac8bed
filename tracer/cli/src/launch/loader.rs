//! Finding a loader's files without running it, for `doctor`, for `--loader` and for advice.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};

use super::elf::Elf;

pub(crate) const LOADER: &str = "libze_loader.so.1";
pub(crate) const INSTALL: &str = "install the package with `sudo apt-get install libze1` (Debian, Ubuntu) or `sudo dnf install oneapi-level-zero` (Fedora), or with no root run `micromamba create -p DIR -c conda-forge level-zero` and add --loader DIR/lib/libze_loader.so.1";

/// The dynamic linker's search for libraries.
pub(crate) struct Search {
    variable: Vec<PathBuf>,
    cache: Vec<u8>,
}

impl Search {
    pub(crate) fn new() -> Self {
        let variable = env::var_os("LD_LIBRARY_PATH").filter(|it| !it.is_empty());
        Self {
            variable: variable.iter().flat_map(env::split_paths).collect(),
            cache: fs::read("/etc/ld.so.cache").unwrap_or_default(),
        }
    }

    /// The library that an object with these two lists of folders would get.
    pub(crate) fn find(&self, name: &OsStr, rpath: &[PathBuf], runpath: &[PathBuf]) -> Option<Elf> {
        let rpath = if runpath.is_empty() { rpath } else { &[] };
        let listed = rpath.iter().chain(&self.variable).chain(runpath);
        // Every format of the cache holds each library's whole path as a C string.
        let cached = self.cache.split(|&byte| byte == 0);
        let cached = cached.filter(|it| it.starts_with(b"/") && it.ends_with(name.as_bytes()));
        let cached = cached.map(|it| PathBuf::from(OsStr::from_bytes(it)));
        let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
        let system = [&multiarch, "/usr/lib64", "/usr/lib"];
        (listed.map(|folder| folder.join(name)))
            .chain(cached.filter(|path| path.file_name() == Some(name)))
            .chain(system.map(|folder| Path::new(folder).join(name)))
            .find_map(|path| Elf::open(&path).ok())
    }

    /// The loader that `program` would find by itself. Its libraries and scripts may find another.
    pub(crate) fn loader(&self, program: Option<&Elf>) -> Option<Loader> {
        let paths = |it: &Elf| (it.rpath(), it.runpath());
        let (rpath, runpath) = program.map(paths).unwrap_or_default();
        self.find(LOADER.as_ref(), &rpath, &runpath).map(Loader)
    }
}

/// The file that a shell would run for this name.
pub(crate) fn which(program: &OsStr) -> Option<PathBuf> {
    // With no `PATH`, this is where `execvp` looks.
    let folders = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    which::which_in(program, Some(folders), ".").ok()
}

/// A Level Zero loader's file.
pub(crate) struct Loader(pub(crate) Elf);

impl Loader {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = Elf::open(path)?;
        ensure!(
            file.exports().contains(&"zeInit"),
            "{path:?} exports no zeInit, so it is no Level Zero loader; look for {LOADER}"
        );
        Ok(Self(file))
    }

    /// Its layer with this file name.
    pub(crate) fn companion(&self, name: &str, search: &Search) -> Option<Elf> {
        let beside = Elf::open(&self.0.folder().join(name)).ok();
        beside.or_else(|| search.find(name.as_ref(), &self.0.rpath(), &self.0.runpath()))
    }
}
