//! Graphs, and which command lists are capturing into them.
//!
//! A capture begins on its primary command list. Another list joins the capture by waiting for an
//! event that a captured command signals.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use level_zero::ze;
use rustc_hash::FxHashSet;

use super::list::List;
use super::sequence::Sequence;
use crate::thread::lock;

pub(crate) struct Graph {
    sequence: Sequence,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    lists: FxHashSet<ze::CommandListHandle>,
    events: FxHashSet<ze::EventHandle>,
}

impl Graph {
    pub(crate) fn sequence(&self) -> &Sequence {
        &self.sequence
    }

    /// Notes that the capture has taken a command from this list, with this signal event.
    pub(crate) fn note(&self, list: ze::CommandListHandle, signal: Option<ze::EventHandle>) {
        let mut members = lock(&self.members);
        members.lists.insert(list);
        members.events.extend(signal);
    }
}

/// Where the next command of a list goes.
pub(crate) enum Target {
    /// To the list itself.
    List,
    Graph(Arc<Graph>),
    /// Into this graph, if the driver lets the list join its capture.
    Joining(Arc<Graph>),
    /// Into a graph whose capture we do not follow.
    UnknownGraph,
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
        let graph = Arc::new(Graph {
            sequence: Sequence::default(),
            members: Mutex::default(),
        });
        graph.note(primary.desc().handle, None);
        let mut active = lock(&self.active);
        active.retain(|(list, _)| !Arc::ptr_eq(list, &primary));
        active.push((primary, Arc::clone(&graph)));
        self.has_active.store(true, Relaxed);
        graph
    }

    pub(crate) fn begin_unknown(&self) {
        self.has_unknown.store(true, Relaxed);
    }

    /// Ends the captures whose primary list is chosen, and gives the graph of one of them.
    pub(crate) fn end(&self, is_chosen: impl Fn(&List) -> bool) -> Option<Arc<Graph>> {
        let mut active = lock(&self.active);
        let ended = active.extract_if(.., |(list, _)| is_chosen(list)).last();
        self.has_active.store(!active.is_empty(), Relaxed);
        ended.map(|(_, graph)| graph)
    }

    pub(crate) fn may_be_active(&self) -> bool {
        self.has_active.load(Relaxed) || self.has_unknown.load(Relaxed)
    }

    pub(crate) fn target(
        &self,
        list: &List,
        waits: impl Iterator<Item = ze::EventHandle> + Clone,
    ) -> Target {
        let is_capturing = list.is_capturing();
        let active = lock(&self.active);
        // The newest comes first: a list may have left an older capture that goes on.
        for (primary, graph) in active.iter().rev() {
            let members = lock(&graph.members);
            if is_capturing && members.lists.contains(&list.desc().handle) {
                return Target::Graph(Arc::clone(graph));
            }
            let waits_for_it = waits.clone().any(|it| members.events.contains(&it));
            if !is_capturing && list.desc().is_immediate && waits_for_it && primary.is_capturing() {
                return Target::Joining(Arc::clone(graph));
            }
        }
        if is_capturing {
            Target::UnknownGraph
        } else {
            Target::List
        }
    }
}
