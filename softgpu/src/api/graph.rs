//! Graphs: what immediate lists are given during a capture, to be run later and many times.
//!
//! A graph runs on one queue, in the order of its capture. That order honours every fork and join.

use std::collections::BTreeMap;
use std::sync::Arc;

use level_zero_api::{ze, zex};

use super::INVALID;
use super::append::command;
use super::list::{Command, immediate, submission, submit_between};
use super::queue::Queue;
use crate::args::Output;
use crate::driver::Driver;
use crate::engine::{Action, Signal, Work};
use crate::entry::{Handlers, alike};
use crate::state::State;
use crate::{Result, ensure};

const WHILE_CAPTURING: ze::Result = ze::Result::ERROR_GRAPH_CAPTURE_UNSUPPORTED;
const NOT_CAPTURING: ze::Result = ze::Result::ERROR_COMMAND_LIST_NOT_CAPTURING;
/// What the experimental query answers. The spec later chose other numbers.
const EXP_TRUE: ze::Result = ze::Result(0x7fff_0000);
const EXP_FALSE: ze::Result = ze::Result(0x7fff_0001);

#[derive(Default)]
pub(crate) struct Graph {
    /// The list on which its capture began, and that list's queue.
    primary: Option<(ze::CommandListHandle, Queue)>,
    commands: Vec<Command>,
    /// Whether the driver made it for a capture, so that only the end of that tells its handle.
    is_implicit: bool,
    /// How its capture ended, once it has.
    ended: Option<Result>,
}

pub(crate) struct Executable {
    source: ze::GraphHandle,
    queue: Queue,
    commands: Vec<Command>,
    /// The end of its latest run, for which the next one waits.
    latest: Option<Arc<Signal>>,
}

/// A capture in progress.
pub(crate) struct Capture {
    graph: ze::GraphHandle,
    /// The first is the primary list, and the others are forks.
    branches: Vec<Branch>,
    /// For each event that it signals: which branch did so last, and the `work` of that by then.
    signals: BTreeMap<ze::EventHandle, (usize, usize)>,
}

struct Branch {
    list: ze::CommandListHandle,
    parent: usize,
    /// Counts its work, and the joins of its own forks.
    work: usize,
    /// How much of that its parent has waited for.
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
    fn branch(&self, list: ze::CommandListHandle) -> Option<usize> {
        self.branches.iter().position(|it| it.list == list)
    }

    /// Whether it takes what this list is given with these waits.
    fn takes(&self, list: ze::CommandListHandle, waits: &[ze::EventHandle]) -> bool {
        self.branch(list).is_some() || waits.iter().any(|it| self.signals.contains_key(it))
    }

    /// Notes the forks and joins of a command.
    fn follow(&mut self, list: ze::CommandListHandle, command: &Command) {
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

/// Fails if a capture would take what this list is given with these waits. The list may be null.
pub(super) fn check_outside(
    state: &State,
    list: ze::CommandListHandle,
    waits: &[ze::EventHandle],
) -> Result {
    ensure(
        !state.captures.iter().any(|it| it.takes(list, waits)),
        WHILE_CAPTURING,
    )
}

/// Puts the command into a graph if a capture takes it, and tells whether one did.
#[cold]
pub(super) fn capture(
    state: &mut State,
    handle: ze::CommandListHandle,
    command: &Command,
) -> Result<bool> {
    let list = state.lists.get(handle)?;
    let is_internal = |event| state.events.get(event).is_ok_and(|it| it.stays_in_graph());
    let can_capture =
        (list.is_immediate && !list.queue.is_synchronous()) || capture_of(state, handle).is_some();
    let mut takers = (0..state.captures.len())
        .filter(|&it| can_capture && state.captures[it].takes(handle, &command.waits));
    let Some(taker) = takers.next() else {
        let is_taken = |event| {
            is_internal(event)
                && state
                    .captures
                    .iter()
                    .any(|it| it.signals.contains_key(&event))
        };
        let intrudes = is_taken(command.signal) || command.waits.iter().copied().any(is_taken);
        return ensure(!intrudes, ze::Result::ERROR_GRAPH_INTERNAL_EVENT).map(|()| false);
    };
    ensure(
        takers.next().is_none(),
        ze::Result::ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT,
    )?;
    if let Ok(event) = state.events.get(command.signal) {
        event.check_list(list.in_order())?;
    }
    // The graph's order does the job of its internal events, so the program may reuse or destroy them.
    let (capture, mut kept) = (&mut state.captures[taker], command.clone());
    kept.waits
        .retain(|&it| !(is_internal(it) && capture.signals.contains_key(&it)));
    if is_internal(kept.signal) {
        kept.signal = ze::EventHandle::NULL;
    }
    capture.follow(handle, command);
    state.graphs.get_mut(capture.graph)?.commands.push(kept);
    Ok(true)
}

/// Ends a capture whose primary list is destroyed. Its graph can never be instantiated.
pub(super) fn forget(state: &mut State, list: ze::CommandListHandle) {
    state.captures.retain(|it| it.branches[0].list != list);
}

fn capture_of(state: &State, list: ze::CommandListHandle) -> Option<usize> {
    state
        .captures
        .iter()
        .position(|it| it.branch(list).is_some())
}

fn begin(driver: &Driver, list: ze::CommandListHandle, into: Option<ze::GraphHandle>) -> Result {
    let mut state = driver.state();
    // Intel's first graphs did not ask what kind of list they captured.
    let queue = match driver.persona.release.name() {
        "25.31" => state.lists.get(list)?.queue,
        _ => immediate(&state, list)?,
    };
    ensure(
        !queue.is_synchronous() && capture_of(&state, list).is_none(),
        INVALID,
    )?;
    let handle = into.map_or_else(|| state.graphs.insert(Graph::default()), Ok)?;
    ensure(state.captures.iter().all(|it| it.graph != handle), INVALID)?;
    let graph = state.graphs.get_mut(handle)?;
    ensure(graph.commands.is_empty(), INVALID)?;
    (graph.primary, graph.ended) = (Some((list, queue)), None);
    graph.is_implicit = into.is_none();
    state.captures.push(Capture {
        graph: handle,
        branches: vec![Branch::new(list, 0)],
        signals: BTreeMap::new(),
    });
    Ok(())
}

fn end(driver: &Driver, list: ze::CommandListHandle, out: &impl Output<ze::GraphHandle>) -> Result {
    let mut state = driver.state();
    let index = capture_of(&state, list).ok_or(NOT_CAPTURING)?;
    ensure(state.captures[index].branches[0].list == list, INVALID)?;
    let is_implicit = state.graphs.get(state.captures[index].graph)?.is_implicit;
    ensure(!(is_implicit && out.place().is_null()), INVALID)?;
    let capture = state.captures.remove(index);
    let is_joined = capture.branches[1..]
        .iter()
        .all(|it| it.joined == Some(it.work));
    // The program needs the handle of an invalid graph too, to destroy it.
    out.write(capture.graph)?;
    let outcome = ensure(is_joined, ze::Result::ERROR_GRAPH_UNJOINED_FORKS);
    state.graphs.get_mut(capture.graph)?.ended = Some(outcome);
    outcome
}

fn instantiate(driver: &Driver, source: ze::GraphHandle) -> Result<ze::ExecutableGraphHandle> {
    let mut state = driver.state();
    let graph = state.graphs.get(source)?;
    let (Some((_, queue)), Some(Ok(()))) = (graph.primary, graph.ended) else {
        return Err(INVALID);
    };
    let executable = Executable {
        source,
        queue,
        commands: graph.commands.clone(),
        latest: None,
    };
    state.executables.insert(executable)
}

fn destroy(driver: &Driver, graph: ze::GraphHandle) -> Result {
    let mut state = driver.state();
    state.captures.retain(|it| it.graph != graph);
    state.graphs.remove(graph).map(drop)
}

fn run(
    driver: &Driver,
    list: ze::CommandListHandle,
    handle: ze::ExecutableGraphHandle,
    events: Command,
) -> Result {
    let function = events.function;
    submit_between(driver, list, events, |state, queue| {
        let graph = state.executables.get(handle)?;
        ensure(
            graph.queue.ordinal == queue.ordinal,
            ze::Result::ERROR_INVALID_COMMAND_LIST_TYPE,
        )?;
        ensure(graph.queue.context == queue.context, INVALID)?;
        let mut work = submission(state, graph.commands.clone())?;
        let end = Arc::new(Signal::default());
        let before = state
            .executables
            .get_mut(handle)?
            .latest
            .replace(Arc::clone(&end));
        work.push(Work::marker(function, Some(end)));
        work[0].waits.extend(before);
        Ok(work)
    })
}

fn answer(driver: &Driver, is_true: bool) -> ze::Result {
    match (driver.persona.release.name(), is_true) {
        // It has the spec's functions, but its builds still give the experimental answers.
        ("26.27", true) => EXP_TRUE,
        ("26.27", false) => EXP_FALSE,
        (_, true) => ze::Result::QUERY_TRUE,
        (_, false) => ze::Result::QUERY_FALSE,
    }
}

/// The `zex` functions are the same graphs, as Intel's driver gave them by name before the spec had any.
pub(super) fn register(h: &mut Handlers) {
    alike!(h, ze::GraphCreateExt, zex::GraphCreateExp => |d, p| {
        p.ph_graph.write(d.state().graphs.insert(Graph::default())?)
    });
    alike!(h, ze::GraphDestroyExt, zex::GraphDestroyExp => |d, p| destroy(d, p.h_graph.get()));
    alike!(h, ze::CommandListBeginGraphCaptureExt, zex::CommandListBeginGraphCaptureExp => |d, p| {
        begin(d, p.h_command_list.get(), None)
    });
    alike!(h, ze::CommandListBeginCaptureIntoGraphExt, zex::CommandListBeginCaptureIntoGraphExp => |d, p| {
        begin(d, p.h_command_list.get(), Some(p.h_graph.get()))
    });
    alike!(h, ze::CommandListEndGraphCaptureExt, zex::CommandListEndGraphCaptureExp => |d, p| {
        end(d, p.h_command_list.get(), &p.ph_graph)
    });
    alike!(h, ze::GraphInstantiateExt, zex::CommandListInstantiateGraphExp => |d, p| {
        p.ph_executable_graph.write(instantiate(d, p.h_graph.get())?)
    });
    alike!(h, ze::CommandListAppendGraphExt, zex::CommandListAppendGraphExp => |d, p| {
        run(d, p.h_command_list.get(), p.h_graph.get(), command!(p, Action::Nothing))
    });
    alike!(h, ze::ExecutableGraphDestroyExt, zex::ExecutableGraphDestroyExp => |d, p| {
        d.state().executables.remove(p.h_graph.get()).map(drop)
    });

    h.add_value(|d, p: &zex::CommandListIsGraphCaptureEnabledExp| {
        Ok(capture_of(&d.state(), p.h_command_list.get()).map_or(EXP_FALSE, |_| EXP_TRUE))
    });
    h.add_value(|d, p: &ze::CommandListIsGraphCaptureEnabledExt| {
        Ok(answer(
            d,
            capture_of(&d.state(), p.h_command_list.get()).is_some(),
        ))
    });
    h.add(|d, p: &ze::CommandListGetGraphExt| {
        let state = d.state();
        let graph = capture_of(&state, p.h_command_list.get()).map(|it| state.captures[it].graph);
        p.ph_graph.write(graph.unwrap_or_default())?;
        ensure(graph.is_some(), NOT_CAPTURING)
    });
    h.add(|d, p: &ze::GraphGetPrimaryCommandListExt| {
        let primary = d.state().graphs.get(p.h_graph.get())?.primary;
        p.ph_command_list.write(primary.ok_or(INVALID)?.0)
    });
    h.add_value(|d, p: &ze::GraphIsEmptyExt| {
        let state = d.state();
        let graph = state.graphs.get(p.h_graph.get())?;
        ensure(
            graph.ended.is_none_or(|it| it.is_ok()),
            ze::Result::ERROR_INVALID_GRAPH,
        )?;
        Ok(answer(d, graph.commands.is_empty()))
    });
    h.add(|d, p: &ze::ExecutableGraphGetSourceGraphExt| {
        p.ph_source_graph
            .write(d.state().executables.get(p.h_graph.get())?.source)
    });
}
