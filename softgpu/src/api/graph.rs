//! Graphs. During a *capture*, commands that are appended to immediate command lists go into a graph, which runs
//! later.

use std::sync::Arc;

use level_zero_api::{ze, zex};

use super::args::Output;
use super::handlers::{Handlers, alike};
use super::submit::{command, submission, submit_between};
use crate::driver::Driver;
use crate::engine::{Action, Signal, Work};
use crate::objects::{Capture, Command, Graph};
use crate::refusal::{Refusal, Result, ensure, invalid, refuse};

const NOT_CAPTURING: Refusal = refuse(
    ze::Result::ERROR_COMMAND_LIST_NOT_CAPTURING,
    "the command list is in no capture",
);
/// What the experimental query answers. The spec later chose other numbers.
const EXP_TRUE: ze::Result = ze::Result(0x7fff_0000);
const EXP_FALSE: ze::Result = ze::Result(0x7fff_0001);

fn begin(driver: &Driver, list: ze::CommandListHandle, into: Option<ze::GraphHandle>) -> Result {
    let mut state = driver.state();
    // Intel's first release with graphs could also capture a regular command list.
    let queue = match driver.persona().release.name() {
        "25.31" => state.lists.get(list)?.queue(),
        _ => state.lists.get(list)?.own_queue()?,
    };
    ensure(
        !queue.is_synchronous() && state.capture_of(list).is_none(),
        invalid("the command list is synchronous, or in a capture"),
    )?;
    let handle = into.map_or_else(|| state.graphs.insert(Graph::default()), Ok)?;
    ensure(
        state.captures.iter().all(|it| it.graph() != handle),
        invalid("the graph is in a capture"),
    )?;
    state
        .graphs
        .get_mut(handle)?
        .begin(list, queue, into.is_none())?;
    state.captures.push(Capture::new(handle, list));
    Ok(())
}

fn end(driver: &Driver, list: ze::CommandListHandle, out: &impl Output<ze::GraphHandle>) -> Result {
    let mut state = driver.state();
    let index = state.capture_of(list).ok_or(NOT_CAPTURING)?;
    ensure(
        state.captures[index].primary_list() == list,
        invalid("the capture began on another command list"),
    )?;
    let is_implicit = state
        .graphs
        .get(state.captures[index].graph())?
        .is_implicit();
    ensure(
        !(is_implicit && out.place().is_null()),
        invalid("phGraph is null, and the program has no handle of the graph"),
    )?;
    let capture = state.captures.remove(index);
    // The program needs the handle of an invalid graph too, to destroy it.
    out.write(capture.graph())?;
    state.graphs.get_mut(capture.graph())?.end(&capture)
}

fn instantiate(driver: &Driver, source: ze::GraphHandle) -> Result<ze::ExecutableGraphHandle> {
    let mut state = driver.state();
    let executable = state.graphs.get(source)?.instantiate(source)?;
    state.executables.insert(executable)
}

fn destroy(driver: &Driver, graph: ze::GraphHandle) -> Result {
    let mut state = driver.state();
    state.captures.retain(|it| it.graph() != graph);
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
        let commands = state.executables.get(handle)?.commands_for(queue)?.to_vec();
        let mut work = submission(state, commands)?;
        let end = Signal::new(false);
        let before = state
            .executables
            .get_mut(handle)?
            .replace_latest(Arc::clone(&end));
        work.push(Work::marker(function, Some(end)));
        work[0].waits.extend(before);
        Ok(work)
    })
}

fn answer(driver: &Driver, is_true: bool) -> ze::Result {
    match (driver.persona().release.name(), is_true) {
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
        Ok(d.state()
            .capture_of(p.h_command_list.get())
            .map_or(EXP_FALSE, |_| EXP_TRUE))
    });
    h.add_value(|d, p: &ze::CommandListIsGraphCaptureEnabledExt| {
        Ok(answer(
            d,
            d.state().capture_of(p.h_command_list.get()).is_some(),
        ))
    });
    h.add(|d, p: &ze::CommandListGetGraphExt| {
        let state = d.state();
        let graph = state
            .capture_of(p.h_command_list.get())
            .map(|it| state.captures[it].graph());
        p.ph_graph.write(graph.unwrap_or_default())?;
        ensure(graph.is_some(), NOT_CAPTURING)
    });
    h.add(|d, p: &ze::GraphGetPrimaryCommandListExt| {
        let primary = d.state().graphs.get(p.h_graph.get())?.primary_list()?;
        p.ph_command_list.write(primary)
    });
    h.add_value(|d, p: &ze::GraphIsEmptyExt| {
        Ok(answer(
            d,
            d.state().graphs.get(p.h_graph.get())?.is_empty()?,
        ))
    });
    h.add(|d, p: &ze::ExecutableGraphGetSourceGraphExt| {
        p.ph_source_graph
            .write(d.state().executables.get(p.h_graph.get())?.source())
    });
}
