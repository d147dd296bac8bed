//! Which kernel a handle meant at a given time, so that a launch can show its kernel's name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use level_zero::ApiId;
use level_zero::api::{Action, Purpose};
use zetrace_format::{Call, Event, Events, Fact, Process, Value};

use super::meanings::{self, Meaning};
use crate::text;

/// The kernels of one process.
pub(crate) struct KernelNames {
    meanings: Vec<Meaning>,
    /// The short name, by the handle and the time from which it meant that kernel.
    kernels: BTreeMap<(u64, u64), Arc<str>>,
    short: HashMap<String, Arc<str>>,
    /// How far each thread has been read.
    readers: Vec<Events>,
}

impl KernelNames {
    pub(crate) fn new(process: &Process) -> Self {
        let mut names = Self {
            meanings: Meaning::all(process.schema()),
            kernels: BTreeMap::new(),
            short: HashMap::new(),
            readers: Vec::new(),
        };
        names.update(process);
        names
    }

    /// Takes in what the process has recorded since the last call.
    pub(crate) fn update(&mut self, process: &Process) {
        let mut readers = std::mem::take(&mut self.readers);
        readers.extend(
            (readers.len()..process.threads().len())
                .map(|it| process.events(it).folded().without_commands()),
        );
        for events in &mut readers {
            while let Some(event) = events.next(process) {
                match event {
                    Event::Fact(Fact::Kernel(it)) => self.add(it.handle, it.time_ns, &it.name),
                    // Format 1 and `--host-only` have only the call.
                    Event::Call(call) if self.meanings[call.function].is(ApiId::zeKernelCreate) => {
                        self.add_created(&call);
                    }
                    _ => {}
                }
            }
        }
        self.readers = readers;
    }

    fn add_created(&mut self, call: &Call<'_>) -> Option<()> {
        let (handle, desc) = (
            meanings::number(call, "phKernel")?,
            meanings::argument(call, "desc")?,
        );
        if let Value::Text(name, _) = meanings::member(&desc, "pKernelName")? {
            self.add(handle, call.end?.time_ns, &String::from_utf8_lossy(name));
        }
        Some(())
    }

    fn add(&mut self, handle: u64, time_ns: u64, name: &str) {
        if !self.short.contains_key(name) {
            self.short.insert(name.into(), text::short(name).into());
        }
        self.kernels
            .insert((handle, time_ns), Arc::clone(&self.short[name]));
    }

    /// If the call launches a kernel: the name of that parameter, the handle, and the kernel's short name.
    pub(crate) fn launched(&self, call: &Call<'_>) -> Option<(&'static str, u64, &str)> {
        let meaning = self.meanings[call.function];
        if meaning.action() != Action::Launch {
            return None;
        }
        let handle = meaning.handle(call, Purpose::Kernel)?;
        let (_, name) = self
            .kernels
            .range((handle, 0)..=(handle, call.start_ns))
            .next_back()?;
        Some((meaning.param(Purpose::Kernel)?, handle, name))
    }
}
