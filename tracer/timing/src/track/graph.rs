//! Which command lists are capturing into a graph's sequence.
//!
//! A capture begins on its primary command list. Another list joins the capture by waiting for an
//! event that a captured command signals.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use level_zero::os::lock;

use super::list::List;
use super::sequence::Sequence;

/// Where the next command of a list goes.
pub(crate) enum Target {
    List,
    Graph(Arc<Sequence>),
    /// Into this graph, if the driver lets the list join its capture.
    Joining(Arc<Sequence>),
    /// Into a graph whose capture we do not follow.
    UnknownGraph,
}

#[derive(Default)]
pub(crate) struct Captures {
    /// The captures in progress, each with its primary command list.
    active: Mutex<Vec<(Arc<List>, Arc<Sequence>)>>,
    /// Counts those, and for good each capture that we do not follow.
    count: AtomicUsize,
}

impl Captures {
    pub(crate) fn begin(&self, primary: Arc<List>) -> Arc<Sequence> {
        let (graph, mut active) = (Arc::<Sequence>::default(), lock(&self.active));
        graph.add_members([primary.desc().handle.0]);
        active.push((primary, Arc::clone(&graph)));
        self.count.fetch_add(1, Relaxed);
        graph
    }

    pub(crate) fn begin_unknown(&self) {
        self.count.fetch_add(1, Relaxed);
    }

    /// Ends the captures whose primary list is chosen, and gives the graph of the newest.
    pub(crate) fn end(&self, is_chosen: impl Fn(&List) -> bool) -> Option<Arc<Sequence>> {
        let mut active = lock(&self.active);
        let mut ended = Vec::from_iter(active.extract_if(.., |(list, _)| is_chosen(list)));
        self.count.fetch_sub(ended.len(), Relaxed);
        ended.pop().map(|(_, graph)| graph)
    }

    pub(crate) fn may_be_active(&self) -> bool {
        self.count.load(Relaxed) > 0
    }

    /// `waits` has the events that the command waits for.
    pub(crate) fn target(&self, list: &List, waits: &[*mut c_void]) -> Target {
        let (is_capturing, desc) = (list.is_capturing(), list.desc());
        // The newest comes first: a list may have left an older capture that goes on.
        let active = lock(&self.active).clone();
        for (primary, graph) in active.into_iter().rev() {
            let has = |handle| graph.has_member(handle);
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
