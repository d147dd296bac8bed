//! The files and variables that bring the layer into a program, and change nothing else in it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use zetrace_format::Config;

use super::elf::Elf;
use super::forwarder;
use super::loader::{self, LOADER, Loader, Search};
use super::unpack_dir::{self, UnpackDir};

/// The preloaded library finds our layer beside itself, by this name.
const LAYER: &str = "libzetrace_layer.so";
const VALIDATION: &str = "libze_validation_layer.so.1";
const TRACING: &str = "libze_tracing_layer.so.1";
/// The folder that leads to the loader of `--loader`. The preloaded library knows this name.
const IMPOSED: &str = "lib";

const ZEL_LIMITS: &str = "recorded through the loader's tracing layer, which misses zes and zet calls, and zer calls before loader 1.29; Level Zero was initialised before the program started";

/// The choice of a loader and a driver.
#[derive(clap::Args)]
pub(crate) struct Stack {
    /// Have the program use this libze_loader.so.1
    #[arg(long, value_name = "FILE")]
    pub(crate) loader: Option<PathBuf>,
    /// Use the built-in software GPU as the only driver; PERSONA is as in 24.35+devices=2
    #[arg(long, value_name = "PERSONA", require_equals = true, value_parser = persona)]
    pub(crate) softgpu: Option<Option<String>>,
}

impl Stack {
    /// The file of the program that is to be started, which no other zetrace may be watching.
    pub(crate) fn find_program(&self, name: &OsStr) -> Result<PathBuf> {
        ensure!(
            env::var_os(Config::VARIABLE).is_none(),
            "another zetrace is recording this process and its children already, or giving them layers; `zetrace run` takes the options of `exec` too"
        );
        loader::which(name).with_context(|| {
            let is_persona =
                self.softgpu == Some(None) && name.to_str().is_some_and(|it| persona(it).is_ok());
            let hint = if is_persona {
                "; a persona follows an equals sign, as in --softgpu=24.35"
            } else {
                ""
            };
            format!("cannot find the program {name:?}, or it is not executable{hint}")
        })
    }
}

/// Checks the value of `--softgpu`.
fn persona(text: &str) -> Result<String, ze_softgpu::Error> {
    ze_softgpu::SoftGpu::check_persona(text).map(|()| text.to_owned())
}

/// A way into the process.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Mechanism {
    /// Our own layer, which sees every call
    Layer,
    /// The loader's tracing layer, which sees the core API
    Zel,
    /// Record nothing: `doctor` looks at a stack as it is.
    #[value(hide = true)]
    None,
}

/// What has been decided for one program.
pub(crate) struct Plan<'a> {
    stack: &'a Stack,
    search: Search,
    program: Option<Elf>,
    /// That of `--loader`, or else a guess that serves only for advice.
    pub(crate) loader: Option<Loader>,
    pub(crate) mechanism: Mechanism,
    pub(crate) notes: Vec<String>,
}

/// The variables to set.
#[derive(Default)]
pub(crate) struct Variables(pub(crate) BTreeMap<&'static str, OsString>);

impl Variables {
    pub(crate) fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.0.insert(name, value.as_ref().into());
    }

    /// Makes our layer the program's ITT collector, unless the user has chosen another, or with an empty value none.
    pub(crate) fn collect_itt(&mut self, folder: &UnpackDir) -> bool {
        const COLLECTOR: &str = "INTEL_LIBITTNOTIFY64";
        let is_free = env::var_os(COLLECTOR).is_none();
        if is_free {
            self.set(COLLECTOR, folder.path(LAYER));
        }
        is_free
    }

    /// Changes a list with colons. An empty entry would mean the working folder.
    fn edit(&mut self, name: &'static str, edit: impl FnOnce(&mut Vec<OsString>)) {
        let old = self.0.remove(name).or_else(|| env::var_os(name));
        let mut list = Vec::from_iter(old.filter(|it| !it.is_empty()));
        edit(&mut list);
        self.set(name, list.join(OsStr::new(":")));
    }

    fn preload(&mut self, library: &Path) {
        self.edit("LD_PRELOAD", |list| list.push(library.into()));
        // AddressSanitizer ends a program in which any library comes before its own.
        let option = "verify_asan_link_order=0";
        self.edit("ASAN_OPTIONS", |list| list.insert(0, option.into()));
    }
}

impl<'a> Plan<'a> {
    pub(crate) fn new(stack: &'a Stack, program: &Path, asked: Option<Mechanism>) -> Result<Self> {
        let search = Search::new();
        let program = program.canonicalize().ok();
        let program = program.and_then(|path| Elf::open(&path).ok());
        let loader = match &stack.loader {
            Some(path) => Some(Loader::open(path)?),
            None => search.loader(program.as_ref()),
        };
        let mut notes = Vec::new();
        let mechanism = asked.unwrap_or(Mechanism::Layer);
        if mechanism == Mechanism::Zel
            && let Some(loader) = &loader
            && loader.companion(TRACING, &search).is_none()
        {
            bail!(
                "tracing by zel needs {TRACING}; install it beside {:?}",
                loader.0.path
            );
        }
        notes.extend((mechanism == Mechanism::Zel).then(|| ZEL_LIMITS.to_owned()));
        Ok(Self {
            stack,
            search,
            program,
            loader,
            mechanism,
            notes,
        })
    }

    /// Fills the private folder.
    pub(crate) fn unpack(&self, folder: &UnpackDir) -> Result<Variables> {
        let mut variables = Variables::default();
        if let Some(persona) = &self.stack.softgpu {
            let driver = folder.add("libze_softgpu.so", unpack_dir::SOFTGPU)?;
            variables.set("ZE_ENABLE_ALT_DRIVERS", driver);
            if let Some(persona) = persona {
                variables.set("SOFTGPU_PERSONA", persona);
            }
        }
        if let (Some(_), Some(loader)) = (&self.stack.loader, &self.loader) {
            self.impose(loader, folder, &mut variables)?;
        }
        if self.mechanism != Mechanism::None {
            folder.add(LAYER, unpack_dir::LAYER)?;
            variables.preload(&folder.add("libzetrace_preload.so", unpack_dir::PRELOAD)?);
        }
        if self.mechanism == Mechanism::Zel {
            variables.set("ZETRACE_ZEL", "1");
            variables.set("ZE_ENABLE_TRACING_LAYER", "1");
        }
        Ok(variables)
    }

    /// Has the program use a loader that it would not find.
    fn impose(&self, loader: &Loader, folder: &UnpackDir, variables: &mut Variables) -> Result<()> {
        let add = |name: &str, target: &Elf| {
            folder.add(Path::new(IMPOSED).join(name), &forwarder::to(target, None)?)
        };
        add(LOADER, &loader.0)?;
        add("libze_loader.so", &loader.0)?;
        for name in [TRACING, VALIDATION, "libze_null.so.1"] {
            if let Some(companion) = loader.companion(name, &self.search) {
                add(name, &companion)?;
            }
        }
        let imposed = folder.path(IMPOSED);
        // SYCL has a static part of the loader, which opens the rest from this folder.
        variables.set("ZEL_LIBRARY_PATH", &imposed);
        variables.edit("LD_LIBRARY_PATH", |list| list.insert(0, imposed.into()));
        // An RPATH wins over `LD_LIBRARY_PATH`, but not over a library that is loaded already.
        let rpath = self.program.as_ref().map(Elf::rpath).unwrap_or_default();
        if rpath.iter().any(|folder| folder.join(LOADER).exists()) {
            let alias = forwarder::to(&loader.0, Some(LOADER))?;
            variables.preload(&folder.add("loader.so", &alias)?);
        }
        Ok(())
    }
}
