//! Graphs, and the captures that fill them.
//!
//! A graph runs on one queue, in the order of its capture. That order honours every fork and join.

use std::collections::BTreeMap;
use std::sync::Arc;

use level_zero_api::ze;

use super::list::Command;
use super::queue::Queue;
use crate::engine::{Action, Signal};
use crate::refusal::{Result, ensure, invalid, refuse};

#[derive(Default)]
pub(crate) struct Graph {
    /// The list on which its capture began, and that list's queue.
    primary: Option<(ze::CommandListHandle, Queue)>,
    commands: Vec<Command>,
    /// Whether the driver created the graph for a capture. The program then gets its handle only at the end of
    /// the capture.
    is_implicit: bool,
    /// How its capture ended, once it has.
    ended: Option<Result>,
}

impl Graph {
    pub(crate) fn begin(
        &mut self,
        list: ze::CommandListHandle,
        queue: Queue,
        is_implicit: bool,
    ) -> Result {
        ensure(self.commands.is_empty(), invalid("the graph is not empty"))?;
        (self.primary, self.ended) = (Some((list, queue)), None);
        self.is_implicit = is_implicit;
        Ok(())
    }

    pub(crate) fn push(&mut self, command: Command) {
        self.commands.push(command);
    }

    pub(crate) fn end(&mut self, capture: &Capture) -> Result {
        let mut forks = capture.branches[1..].iter();
        let reason = "the primary command list has not waited for a fork's work";
        let refusal = refuse(ze::Result::ERROR_GRAPH_UNJOINED_FORKS, reason);
        *self
            .ended
            .insert(ensure(forks.all(|it| it.joined == Some(it.work)), refusal))
    }

    pub(crate) fn is_implicit(&self) -> bool {
        self.is_implicit
    }

    pub(crate) fn primary_list(&self) -> Result<ze::CommandListHandle> {
        Ok(self.primary.ok_or(invalid("no capture has begun"))?.0)
    }

    pub(crate) fn is_empty(&self) -> Result<bool> {
        let refusal = refuse(ze::Result::ERROR_INVALID_GRAPH, "its capture ended badly");
        ensure(self.ended.is_none_or(|it| it.is_ok()), refusal)?;
        Ok(self.commands.is_empty())
    }

    /// `source` is the graph's own handle.
    pub(crate) fn instantiate(&self, source: ze::GraphHandle) -> Result<Executable> {
        let (Some((_, queue)), Some(Ok(()))) = (self.primary, self.ended) else {
            return Err(invalid("no capture into the graph has ended well"));
        };
        Ok(Executable {
            source,
            queue,
            commands: self.commands.clone(),
            latest: None,
        })
    }
}

pub(crate) struct Executable {
    source: ze::GraphHandle,
    queue: Queue,
    commands: Vec<Command>,
    /// The end of its latest run, for which the next one waits.
    latest: Option<Arc<Signal>>,
}

impl Executable {
    pub(crate) fn source(&self) -> ze::GraphHandle {
        self.source
    }

    /// Its commands, if it can run on `queue`.
    pub(crate) fn commands_for(&self, queue: &Queue) -> Result<&[Command]> {
        let reason = "the graph was captured on another queue group";
        let refusal = refuse(ze::Result::ERROR_INVALID_COMMAND_LIST_TYPE, reason);
        ensure(self.queue.ordinal == queue.ordinal, refusal)?;
        let foreign = invalid("the graph is of another context");
        ensure(self.queue.context == queue.context, foreign).map(|()| &self.commands[..])
    }

    /// Notes the end of a new run, and gives that of the run before.
    pub(crate) fn replace_latest(&mut self, end: Arc<Signal>) -> Option<Arc<Signal>> {
        self.latest.replace(end)
    }
}

/// A capture in progress.
pub(crate) struct Capture {
    graph: ze::GraphHandle,
    /// The first is the primary list, and the others are forks.
    branches: Vec<Branch>,
    /// For each event that the capture signals: the branch that last signalled it, and that branch's `work` at
    /// the time.
    signals: BTreeMap<ze::EventHandle, (usize, usize)>,
}

struct Branch {
    list: ze::CommandListHandle,
    parent: usize,
    /// Counts its work, and the joins of its own forks.
    work: usize,
    /// The value of `work` that the parent branch has waited for.
    joined: Option<usize>,
}

impl Branch {
    fn new(list: ze::CommandListHandle, parent: usize) -> Self {
        Self {
            list,
            parent,
            work: 0,
            joined: None,
        }
    }
}

impl Capture {
    pub(crate) fn new(graph: ze::GraphHandle, list: ze::CommandListHandle) -> Self {
        Self {
            graph,
            branches: vec![Branch::new(list, 0)],
            signals: BTreeMap::new(),
        }
    }

    pub(crate) fn graph(&self) -> ze::GraphHandle {
        self.graph
    }

    pub(crate) fn primary_list(&self) -> ze::CommandListHandle {
        self.branches[0].list
    }

    pub(crate) fn has(&self, list: ze::CommandListHandle) -> bool {
        self.branch(list).is_some()
    }

    pub(crate) fn signals(&self, event: ze::EventHandle) -> bool {
        self.signals.contains_key(&event)
    }

    fn branch(&self, list: ze::CommandListHandle) -> Option<usize> {
        self.branches.iter().position(|it| it.list == list)
    }

    /// Whether a command on this command list, with these wait events, belongs to the capture.
    pub(crate) fn takes(&self, list: ze::CommandListHandle, waits: &[ze::EventHandle]) -> bool {
        self.branch(list).is_some() || waits.iter().any(|it| self.signals.contains_key(it))
    }

    /// Notes the forks and joins of a command.
    pub(crate) fn follow(&mut self, list: ze::CommandListHandle, command: &Command) {
        let sources = || {
            command
                .waits
                .iter()
                .filter_map(|it| self.signals.get(it).copied())
        };
        let own = self.branch(list).unwrap_or_else(|| {
            let parent = sources().next().unwrap_or_default().0;
            self.branches.push(Branch::new(list, parent));
            self.branches.len() - 1
        });
        for (other, work) in sources() {
            let fork = &mut self.branches[other];
            if other != own && fork.parent == own && fork.joined < Some(work) {
                fork.joined = Some(work);
                self.branches[own].work += 1;
            }
        }
        self.branches[own].work += usize::from(!matches!(
            command.action,
            Action::Nothing | Action::Reset(_)
        ));
        if !command.signal.is_null() {
            self.signals
                .insert(command.signal, (own, self.branches[own].work));
        }
    }
}
