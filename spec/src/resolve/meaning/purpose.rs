//! The rules for what a parameter is for.
//!
//! Generated code reads a parameter as the type that its purpose implies, so every rule checks the
//! type, and no overlay can give a purpose.

use crate::{Action, Count, Direction, Field, Model, Purpose, Type};

const COMMAND_LIST: &str = "ze_command_list_handle_t";
const EVENT: &str = "ze_event_handle_t";
const EXECUTABLE_GRAPH: &str = "ze_executable_graph_handle_t";
const KERNEL: &str = "ze_kernel_handle_t";

/// A function's parameters, each with the purpose that its type and name suggest.
pub(super) struct Signature<'a> {
    params: &'a [Field],
    types: Vec<Type>,
    purposes: Vec<Option<Purpose>>,
}

impl<'a> Signature<'a> {
    pub(super) fn of(model: &Model, params: &'a [Field]) -> Self {
        let types: Vec<_> = params.iter().map(|it| model.resolve(&it.ty)).collect();
        let mut purposes = Vec::new();
        for (param, ty) in params.iter().zip(&types) {
            let purpose = suggested(param, ty, params);
            purposes.push(purpose.filter(|_| !purposes.contains(&purpose)));
        }
        Self {
            params,
            types,
            purposes,
        }
    }

    pub(super) fn has(&self, purpose: Purpose) -> bool {
        self.purposes.contains(&Some(purpose))
    }

    pub(super) fn has_command_list(&self) -> bool {
        self.has(Purpose::CommandList)
    }

    pub(super) fn has_image(&self) -> bool {
        self.types.iter().any(|ty| ty.is("ze_image_handle_t"))
    }

    /// The purposes, once it is known what the function does.
    pub(super) fn purposes(&self, action: Action, is_append: bool) -> Vec<(Purpose, usize)> {
        let settle = |purpose, index| match (purpose, action) {
            (Purpose::Event, Action::Signal) if !self.has(Purpose::SignalEvent) => {
                Some(Purpose::SignalEvent)
            }
            (Purpose::Events, Action::Wait) if !self.has(Purpose::WaitEvents) => {
                Some(Purpose::WaitEvents)
            }
            (Purpose::Event, Action::ResetEvent) | (Purpose::Events, Action::QueryTimestamps) => {
                Some(purpose)
            }
            (Purpose::Event | Purpose::Events, _) if is_append => None,
            (Purpose::Source | Purpose::Region, Action::Copy)
            | (Purpose::Destination | Purpose::Size, Action::Copy | Action::Fill)
            | (Purpose::GroupCount | Purpose::GroupSize, Action::Launch) => Some(purpose),
            (Purpose::Source | Purpose::Region | Purpose::Destination | Purpose::Size, _)
            | (Purpose::GroupCount | Purpose::GroupSize, _) => None,
            // The first parameter is the object that the function acts on.
            (_, Action::Other) if !is_append && index > 0 => None,
            _ => Some(purpose),
        };
        let purposes = self.purposes.iter().enumerate();
        purposes
            .filter_map(|(index, purpose)| Some((settle((*purpose)?, index)?, index)))
            .collect()
    }

    /// Whether each event, kernel, command list and graph among the parameters has a purpose that
    /// fits the action.
    pub(super) fn is_explained_by(&self, action: Action, purposes: &[(Purpose, usize)]) -> bool {
        let fits = |purpose| match purpose {
            Purpose::Kernel | Purpose::Kernels => action == Action::Launch,
            Purpose::CommandLists => action == Action::Submit,
            Purpose::ExecutableGraph => action == Action::SubmitGraph,
            _ => true,
        };
        (0..self.params.len()).all(|index| {
            let ty = &*self.types[index].base;
            let matters = [COMMAND_LIST, EVENT, EXECUTABLE_GRAPH, KERNEL].contains(&ty);
            !matters || (purposes.iter()).any(|&(purpose, it)| it == index && fits(purpose))
        })
    }
}

fn suggested(param: &Field, ty: &Type, siblings: &[Field]) -> Option<Purpose> {
    let is_counted = match &param.count {
        Some(Count::Value(count)) => {
            (siblings.iter()).any(|it| it.name == *count && it.ty.is("uint32_t"))
        }
        _ => false,
    };
    let is_single = param.count.is_none();
    let is_input = param.direction == Direction::In;
    Some(match (&*ty.base, ty.pointers.len(), &*param.name) {
        (COMMAND_LIST, 0, _) => Purpose::CommandList,
        (COMMAND_LIST, 1, _) if is_input && is_counted => Purpose::CommandLists,
        ("ze_command_queue_handle_t", 0, _) => Purpose::CommandQueue,
        ("ze_fence_handle_t", 0, _) => Purpose::Fence,
        (KERNEL, 0, _) => Purpose::Kernel,
        (KERNEL, 1, _) if is_input && is_counted => Purpose::Kernels,
        ("ze_group_count_t", 0, _) => Purpose::GroupCount,
        ("ze_group_count_t", 1, _) if is_input && is_single => Purpose::GroupCount,
        ("ze_group_size_t", 0, _) => Purpose::GroupSize,
        ("void", 1, "srcptr") => Purpose::Source,
        ("void", 1, "dstptr" | "ptr") if !ty.pointers[0] => Purpose::Destination,
        ("size_t", 0, "size") => Purpose::Size,
        ("ze_copy_region_t", 1, _) if is_input && is_single => Purpose::Region,
        (EVENT, 0, "hSignalEvent") => Purpose::SignalEvent,
        (EVENT, 1, "phWaitEvents") if is_counted => Purpose::WaitEvents,
        (EVENT, 0, _) => Purpose::Event,
        (EVENT, 1, _) if is_input && is_counted => Purpose::Events,
        ("ze_graph_handle_t", 0, _) => Purpose::Graph,
        (EXECUTABLE_GRAPH, 0, _) => Purpose::ExecutableGraph,
        ("uint64_t", 0, "commandId") | ("uint64_t", 1, "pCommandId") => Purpose::CommandId,
        _ => return None,
    })
}
