//! The files and variables that bring the layer into a program, and change nothing else in it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::forwarder;
use super::private::{self, Private};
use crate::elf::Elf;
use crate::loader::{LOADER, Loader, Search};

const VALIDATION: &str = "libze_validation_layer.so.1";
const TRACING: &str = "libze_tracing_layer.so.1";
/// The folder that goes first on `LD_LIBRARY_PATH`.
const SEARCHED: &str = "lib";
/// The folder for `ZEL_LIBRARY_PATH`, where a loader then looks for all of its parts.
const NAMED: &str = "zel";

const ZEL_LIMITS: &str = "recorded through the loader's tracing layer, which misses zes and zet calls, functions fetched by name, and zer calls before loader 1.29; Level Zero was initialised before the program started";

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

/// Only the driver knows all that a persona may say, so this starts one, which stays idle.
pub(super) fn persona(text: &str) -> Result<String, ze_softgpu::Error> {
    ze_softgpu::SoftGpu::in_process(text).map(|_| text.to_owned())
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
pub(super) struct Plan<'a> {
    stack: &'a Stack,
    search: Search,
    program: Option<Elf>,
    pub(super) loader: Option<Loader>,
    pub(super) mechanism: Mechanism,
    pub(super) notes: Vec<String>,
}

/// The variables to set.
#[derive(Default)]
pub(super) struct Variables(pub(super) BTreeMap<&'static str, OsString>);

impl Variables {
    pub(super) fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.0.insert(name, value.as_ref().into());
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
    pub(super) fn new(stack: &'a Stack, program: &Path, asked: Option<Mechanism>) -> Result<Self> {
        let search = Search::new();
        let program = program.canonicalize().ok();
        let program = program.and_then(|path| Elf::open(&path).ok());
        let loader = match &stack.loader {
            Some(path) => Some(Loader::open(path)?),
            None => search.loader(program.as_ref()),
        };
        let mut notes = Vec::new();
        let mechanism = asked.unwrap_or(Mechanism::Layer);
        if let Some(loader) = &loader {
            let path = &loader.0.path;
            if mechanism == Mechanism::Zel && loader.companion(TRACING, &search).is_none() {
                bail!("tracing by zel needs {TRACING}; install it beside {path:?}");
            }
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
    pub(super) fn unpack(&self, folder: &Private) -> Result<Variables> {
        let mut variables = Variables::default();
        let searched = folder.path(SEARCHED).into();
        variables.edit("LD_LIBRARY_PATH", |list| list.insert(0, searched));
        if let Some(persona) = &self.stack.softgpu {
            let driver = folder.add("libze_softgpu.so", private::SOFTGPU)?;
            variables.set("ZE_ENABLE_ALT_DRIVERS", driver);
            if let Some(persona) = persona {
                variables.set("SOFTGPU_PERSONA", persona);
            }
        }
        if let (Some(_), Some(loader)) = (&self.stack.loader, &self.loader) {
            self.impose(loader, folder, &mut variables)?;
        }
        match self.mechanism {
            Mechanism::Layer => self.as_layer(folder, &mut variables)?,
            Mechanism::Zel => {
                let layer = folder.add("libzetrace_layer.so", private::LAYER)?;
                open_early(&layer, folder, &mut variables)?;
                variables.set("ZETRACE_CALL", "zetrace_start_zel");
                variables.set("ZE_ENABLE_TRACING_LAYER", "1");
            }
            Mechanism::None => {}
        }
        Ok(variables)
    }

    fn companion(&self, name: &str) -> Option<Elf> {
        self.loader.as_ref()?.companion(name, &self.search)
    }

    /// Has the program use a loader that it would not find.
    fn impose(&self, loader: &Loader, folder: &Private, variables: &mut Variables) -> Result<()> {
        let add = |name: &str, target: &Elf| {
            folder.add(Path::new(SEARCHED).join(name), &forwarder::to(target, None))
        };
        add(LOADER, &loader.0)?;
        add("libze_loader.so", &loader.0)?;
        let is_ours = |name: &str| name == VALIDATION && self.mechanism == Mechanism::Layer;
        for name in [TRACING, VALIDATION].into_iter().filter(|it| !is_ours(it)) {
            self.companion(name).map(|it| add(name, &it)).transpose()?;
        }
        // An RPATH wins over `LD_LIBRARY_PATH`, but not over a library that is loaded already.
        let rpath = self.program.as_ref().map(Elf::rpath).unwrap_or_default();
        if rpath.iter().any(|folder| folder.join(LOADER).exists()) {
            let alias = forwarder::to(&loader.0, Some(LOADER));
            variables.preload(&folder.add("loader.so", &alias)?);
        }
        Ok(())
    }

    fn as_layer(&self, folder: &Private, variables: &mut Variables) -> Result<()> {
        let layer = folder.add(Path::new(SEARCHED).join(VALIDATION), private::LAYER)?;
        let layer = Elf::open(&layer)?;
        // A loader takes no other value for true.
        let wants_validation =
            env::var_os("ZE_ENABLE_VALIDATION_LAYER").is_some_and(|it| it == "1");
        if let Some(intels) = self.companion(VALIDATION).filter(|_| wants_validation) {
            variables.set("LEVEL_ZERO_NEXT_LAYER", &intels.path);
        }
        variables.set("ZE_ENABLE_VALIDATION_LAYER", "1");

        let named = |name: &str, target: &Elf| {
            folder.add(Path::new(NAMED).join(name), &forwarder::to(target, None))
        };
        let has_rpath = |file: &Elf| !file.rpath().is_empty();
        match &self.loader {
            Some(loader) if loader.takes_library_path() => {
                named(VALIDATION, &layer)?;
                // SYCL has a static part of the loader, which opens the rest from this folder.
                let is_free = self.stack.loader.is_none();
                let chosen = self.companion(LOADER).filter(|_| is_free);
                named(LOADER, chosen.as_ref().unwrap_or(&loader.0))?;
                for name in [TRACING, "libze_null.so.1"] {
                    self.companion(name)
                        .map(|it| named(name, &it))
                        .transpose()?;
                }
                variables.set("ZEL_LIBRARY_PATH", folder.path(NAMED));
            }
            Some(loader) if !has_rpath(&loader.0) && !self.program.iter().any(has_rpath) => {}
            // An RPATH may lead the loader to Intel's layer, unless a library of that name is loaded.
            _ => {
                let alias = folder.add("alias.so", &forwarder::to(&layer, Some(VALIDATION)))?;
                open_early(&alias, folder, variables)?;
            }
        }
        Ok(())
    }
}

fn open_early(library: &Path, folder: &Private, variables: &mut Variables) -> Result<()> {
    variables.preload(&folder.add("libzetrace_preload.so", private::PRELOAD)?);
    variables.set("ZETRACE_OPEN", library);
    Ok(())
}
