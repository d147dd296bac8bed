//! The capture and the instantiation of graphs, by the `…Ext` functions or Intel's earlier `…Exp` ones.

use std::sync::Arc;

use level_zero::api::Purpose;

use super::arguments::Arguments;
use super::lists;

/// # Safety
///
/// The call must have begun a capture.
pub(super) unsafe fn begin_capture(arguments: Arguments<'_, '_>) -> Option<()> {
    let (captures, graphs) = (
        arguments.collector().captures(),
        &arguments.registry().graphs,
    );
    let handle = arguments.handle(Purpose::Graph);
    // SAFETY: the driver has just accepted the list.
    match unsafe { lists::find(arguments, arguments.handle(Purpose::CommandList)?) } {
        Some(list) if !arguments.has_unknown_descriptor() => {
            let graph = captures.begin(list);
            graphs.insert(handle?.addr(), graph);
        }
        _ => {
            captures.begin_unknown();
            graphs.remove(handle?.addr());
        }
    }
    Some(())
}

/// A capture that is not valid ends too, although the call fails.
///
/// # Safety
///
/// The call must be the end of a capture, and must have ended.
pub(super) unsafe fn end_capture(arguments: Arguments<'_, '_>) -> Option<()> {
    let handle = level_zero::ze::CommandListHandle(arguments.handle(Purpose::CommandList)?);
    let list = arguments.registry().lists.get(handle)?;
    if !arguments.has_succeeded() && list.is_capturing() {
        return None;
    }
    let graph = arguments
        .collector()
        .captures()
        .end(|primary| std::ptr::eq(primary, &*list))?;
    arguments
        .registry()
        .graphs
        .insert(arguments.created()?.addr(), graph);
    Some(())
}

/// # Safety
///
/// The call must have instantiated a graph.
pub(super) unsafe fn instantiate(arguments: Arguments<'_, '_>) -> Option<()> {
    let registry = arguments.registry();
    let graph = registry
        .graphs
        .get(arguments.handle(Purpose::Graph)?.addr())?;
    registry.executables.insert(
        arguments.created()?.addr(),
        Arc::new(graph.sequence().steps()),
    );
    Some(())
}
