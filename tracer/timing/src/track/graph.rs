//! Graphs, and which command lists are capturing into them.
//!
//! A capture begins on its primary command list. Another list joins the capture by waiting for an
//! event that a captured command signals.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;

use super::list::List;
use super::sequence::Sequence;
use crate::thread::lock;

#[derive(Default)]
pub(crate) struct Graph {
    sequence: Sequence,
    /// The addresses of the lists that it has captured from, and of the events that it signals.
    members: Mutex<FxHashSet<usize>>,
}

impl Graph {
    pub(crate) fn sequence(&self) -> &Sequence {
        &self.sequence
    }

    pub(crate) fn add_members(&self, addresses: [usize; 2]) {
        lock(&self.members).extend(addresses.into_iter().filter(|&it| it != 0));
    }
}

/// Where the next command of a list goes.
pub(crate) enum Target {
    List,
    Graph(Arc<Graph>),
    /// Into this graph, if the driver lets the list join its capture.
    Joining(Arc<Graph>),
    /// Into a graph whose capture we do not follow.
    UnknownGraph,
}

impl Target {
    pub(crate) fn sequence<'a>(&'a self, list: &'a List) -> &'a Sequence {
        match self {
            Self::Graph(graph) | Self::Joining(graph) => graph.sequence(),
            _ => list.sequence(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Captures {
    /// The captures in progress, each with its primary command list.
    active: Mutex<Vec<(Arc<List>, Arc<Graph>)>>,
    has_active: AtomicBool,
    /// Whether a list has ever been in a capture that we do not follow.
    has_unknown: AtomicBool,
}

impl Captures {
    pub(crate) fn begin(&self, primary: Arc<List>) -> Arc<Graph> {
        let (graph, mut active) = (Arc::<Graph>::default(), lock(&self.active));
        graph.add_members([primary.desc().handle.0.addr(), 0]);
        active.push((primary, Arc::clone(&graph)));
        self.has_active.store(true, Relaxed);
        graph
    }

    pub(crate) fn begin_unknown(&self) {
        self.has_unknown.store(true, Relaxed);
    }

    /// Ends the captures whose primary list is chosen, and gives the graph of the newest.
    pub(crate) fn end(&self, is_chosen: impl Fn(&List) -> bool) -> Option<Arc<Graph>> {
        let mut active = lock(&self.active);
        let ended = active.extract_if(.., |(list, _)| is_chosen(list)).last();
        self.has_active.store(!active.is_empty(), Relaxed);
        ended.map(|(_, graph)| graph)
    }

    pub(crate) fn may_be_active(&self) -> bool {
        self.has_active.load(Relaxed) || self.has_unknown.load(Relaxed)
    }

    /// `waits` has the events that the command waits for.
    pub(crate) fn target(&self, list: &List, waits: &[*mut c_void]) -> Target {
        let (is_capturing, desc) = (list.is_capturing(), list.desc());
        // The newest comes first: a list may have left an older capture that goes on.
        let active = lock(&self.active).clone();
        for (primary, graph) in active.into_iter().rev() {
            let has = |handle: *mut c_void| lock(&graph.members).contains(&handle.addr());
            let may_join = !is_capturing && desc.is_immediate && waits.iter().any(|&it| has(it));
            if is_capturing && has(desc.handle.0) {
                return Target::Graph(graph);
            } else if may_join && primary.is_capturing() {
                return Target::Joining(graph);
            }
        }
        match is_capturing {
            true => Target::UnknownGraph,
            false => Target::List,
        }
    }
}
