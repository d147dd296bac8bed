//! From call stacks to places in source code.
//!
//! `zetrace run` stores the names in the recording when the program ends. For a launch that was
//! killed before that, they are read from the modules' files, if those are still the same.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use level_zero::ApiId;
use serde::Serialize;
use zetrace_format::{Event, Frame, Module, Recording, Stack, Symbol, Symbols};

use super::debug_info;
use super::origins::Stacks;
use super::scan::Scan;
use crate::text;

/// How the files start that lie between a program and the driver.
const RUNTIME_MODULES: [&str; 9] = [
    "libze_",
    "libzetrace_",
    "liblevel_zero_rs",
    "libsycl",
    "libur_",
    "libpi_",
    "libumf",
    "libomptarget",
    "libxpti",
];
/// The same for functions that are compiled into the program.
const RUNTIME_FUNCTIONS: [&str; 4] = [
    "sycl::",
    "level_zero::",
    "level_zero_api::",
    "level_zero_compute::",
];

/// A place in a program.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Source {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    /// The name of the program's or library's file.
    pub(crate) module: Option<String>,
    /// The address in that file, if the line is not known.
    pub(crate) address: Option<String>,
}

impl Source {
    fn is_runtime(&self) -> bool {
        let (module, function) = (self.module.as_deref(), self.function.as_deref());
        let (module, function) = (module.unwrap_or_default(), function.unwrap_or_default());
        RUNTIME_MODULES.iter().any(|it| module.starts_with(it))
            || RUNTIME_FUNCTIONS
                .iter()
                .any(|it| function.trim_start_matches('<').starts_with(it))
            || ApiId::from_name(function).is_some()
            || self
                .file
                .as_ref()
                .is_some_and(|it| it.contains("/include/sycl/"))
    }

    /// Its function, or else its module and address.
    pub(crate) fn name(&self) -> String {
        self.function
            .as_deref()
            .map_or_else(|| self.binary_place(), text::short)
    }

    fn binary_place(&self) -> String {
        let parts = [&self.module, &self.address].into_iter().flatten();
        Vec::from_iter(parts.map(String::as_str)).join("+")
    }
}

/// As in `solve at /src/solver.c:41`, `solve in app+0x1a20` or `app+0x1a20`.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())?;
        match (&self.file, self.line, &self.function) {
            (Some(file), Some(line), _) => write!(f, " at {file}:{line}"),
            (.., Some(_)) => write!(f, " in {}", self.binary_place()),
            _ => Ok(()),
        }
    }
}

type Addresses = BTreeMap<Arc<Module>, BTreeSet<u64>>;

fn addresses<'a>(stacks: impl IntoIterator<Item = &'a Arc<Stack>>) -> Addresses {
    let mut all = Addresses::new();
    for Frame { module, address } in stacks.into_iter().flat_map(|it| &it.0) {
        if let Some(module) = module {
            all.entry(Arc::clone(module)).or_default().insert(*address);
        }
    }
    all
}

/// The names of the addresses in some stacks.
pub(crate) struct Sources(BTreeMap<Arc<Module>, BTreeMap<u64, Vec<Symbol>>>);

impl Sources {
    pub(crate) fn new<'a>(
        scan: &Scan,
        stacks: impl IntoIterator<Item = &'a Arc<Stack>>,
    ) -> Result<Self> {
        let mut missing = addresses(stacks);
        let mut known = BTreeMap::<_, BTreeMap<_, _>>::new();
        if !missing.is_empty() {
            scan.each_symbols(|stored| {
                for (module, addresses) in missing.iter_mut().filter(|it| stored.are_of(it.0)) {
                    let found = stored.addresses.iter().filter(|it| addresses.remove(it.0));
                    let found = found.map(|(address, symbols)| (*address, symbols.clone()));
                    known.entry(Arc::clone(module)).or_default().extend(found);
                }
            })?;
        }
        for (module, addresses) in missing.into_iter().filter(|it| !it.1.is_empty()) {
            match debug_info::look_up(&module, addresses.into_iter()) {
                Ok(symbols) => known.entry(module).or_default().extend(symbols.addresses),
                Err(error) => scan.warn(format!(
                    "the frames in {:?} have no names: {error}",
                    module.path
                )),
            }
        }
        Ok(Self(known))
    }

    /// The frames of a stack, inlined ones too, from the innermost.
    pub(crate) fn frames(&self, stack: &Stack) -> Vec<Source> {
        let (mut frames, unknown) = (Vec::new(), [Symbol::default()]);
        for Frame { module, address } in &stack.0 {
            let symbols = module.as_ref().and_then(|it| self.0.get(it)?.get(address));
            let name = module.as_ref().and_then(|it| it.path.file_name());
            for symbol in symbols.map_or(&unknown[..], Vec::as_slice) {
                frames.push(Source {
                    function: symbol.function.clone(),
                    file: symbol.file.clone(),
                    line: symbol.line,
                    module: name.map(|it| it.to_string_lossy().into_owned()),
                    address: symbol.line.is_none().then(|| format!("{address:#x}")),
                });
            }
        }
        frames
    }

    /// The frames from the *call site* outwards. That is the innermost frame that is not in the loader or a runtime.
    pub(crate) fn own_frames(&self, stack: &Stack) -> Vec<Source> {
        let mut frames = self.frames(stack);
        frames.drain(..frames.iter().position(|it| !it.is_runtime()).unwrap_or(0));
        frames
    }

    pub(crate) fn site(&self, stack: &Stack) -> Option<Source> {
        self.own_frames(stack).into_iter().next()
    }
}

/// Stores the names of the addresses in the stacks of one launch. A module that cannot be read is left out.
pub(crate) fn store(dir: &Path, run: &str) -> Result<()> {
    let (recording, mut stacks) = (Recording::open(dir)?, Stacks::default());
    let files = recording.process_files().iter();
    let processes = files.filter_map(|path| recording.process(path).ok());
    for process in processes.filter(|it| it.identity.run == run) {
        for thread in 0..process.threads().len() {
            let mut events = process.events(thread).folded().without_commands();
            while let Some(event) = events.next(&process) {
                if let Event::Site(site) = event {
                    site.stack.iter().for_each(|it| _ = stacks.number(it));
                }
            }
        }
    }
    let modules = addresses(stacks.values()).into_iter();
    let named =
        modules.filter_map(|(module, all)| debug_info::look_up(&module, all.into_iter()).ok());
    Ok(named
        .into_iter()
        .try_for_each(|it: Symbols| it.store(dir))?)
}
