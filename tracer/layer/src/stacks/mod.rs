//! Recording the call stack of appends, allocations and waits, for `--stacks`.
//!
//! A thread stores each distinct stack once, as addresses in files. Before a call it records a
//! *site*, which names that stack, unless its last site is the same. zetrace finds the names later.

mod forks;
mod images;
mod thread_stack;
mod unwind;

use level_zero::api::Action;
use level_zero::{ApiId, Error, LevelZero, Mechanism, Tracer};
use rustc_hash::FxHashMap;
use zetrace_format::write::{Stream, uninterrupted};

use self::unwind::Unwinder;
use crate::output::{self, Output};
use crate::pause;

/// One thread's stacks.
pub(crate) struct Stacks {
    unwinder: Unwinder,
    addresses: Vec<u64>,
    /// The index of each stack that the stream has.
    known: FxHashMap<Box<[u64]>, usize>,
    /// The index of each module that the stream has, by the module's first address.
    modules: FxHashMap<usize, usize>,
    /// The function and the stack of the stream's last site.
    site: Option<(usize, usize)>,
}

pub(crate) fn record(lz: &LevelZero, mechanism: Mechanism) -> Result<(), Error> {
    forks::watch();
    let tracer = Tracer::builder().mechanism(mechanism).only(has_stack);
    let tracer = tracer.before_every(|call| {
        output::with(|output| note_site(output, call.id().index()));
    });
    tracer.attach(lz).map(Tracer::keep)
}

fn has_stack(id: ApiId) -> bool {
    use Action::*;
    let meaning = id.meaning();
    meaning.is_append()
        || matches!(
            meaning.action(),
            Submit | Synchronize | QueryStatus | Create
        )
}

fn note_site(output: &mut Output, function: usize) {
    let stacks = output
        .stacks
        .get_or_insert_with(|| uninterrupted(Stacks::new));
    // A command that is appended during a pause must not get the stack of an earlier call.
    let stack = if pause::is_paused() {
        None
    } else {
        stacks.current(&mut output.stream)
    };
    let site = stack.map(|stack| (function, stack));
    if stacks.site != site && output.stream.site(output.clock.now(), function, stack) {
        stacks.site = site;
    }
}

impl Stacks {
    fn new() -> Box<Self> {
        Box::new(Self {
            unwinder: Unwinder::new(),
            addresses: Vec::new(),
            known: FxHashMap::default(),
            modules: FxHashMap::default(),
            site: None,
        })
    }

    /// The index of the caller's stack, which is recorded on its first use.
    fn current(&mut self, stream: &mut Stream) -> Option<usize> {
        let has_unloaded = self.unwinder.unwind(&mut self.addresses);
        if has_unloaded || self.known.len() == Stream::MAX_STACKS {
            self.known.clear();
            self.modules.clear();
            // The index of its stack is about to mean another.
            self.site = self.site.map(|(function, _)| (function, usize::MAX));
        }
        match self.known.get(&*self.addresses) {
            Some(&index) => Some(index),
            None if self.addresses.is_empty() => None,
            None => self.define(stream),
        }
    }

    #[cold]
    fn define(&mut self, stream: &mut Stream) -> Option<usize> {
        let mut frames = Vec::new();
        for &address in &self.addresses {
            let Some(image) = self.unwinder.image_at(address as usize) else {
                frames.push((None, address));
                continue;
            };
            let (next, start) = (self.modules.len(), image.addresses().start);
            let index = self.modules.get(&start).copied().unwrap_or(next);
            if index == next {
                (next < Stream::MAX_STACKS
                    && stream.module(index, &uninterrupted(|| image.module())))
                .then_some(())?;
                self.modules.insert(start, index);
            }
            frames.push((Some(index), image.address_in_file(address)));
        }
        let index = self.known.len();
        stream.stack(index, &frames).then(|| {
            self.known.insert(self.addresses.as_slice().into(), index);
            index
        })
    }
}
