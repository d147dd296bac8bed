//! Keeping the records of a mutable command list true to what it will run.

use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::decode::{Limits, Token};
use level_zero::ze;

use super::arguments::Arguments;
use super::describe;
use crate::track::{List, Sequence};

/// The longest chain of updates that is followed. A driver may have stopped short of a loop.
const MAX_LINKS: usize = 1 << 20;

fn list(arguments: Arguments<'_, '_>) -> Option<Arc<List>> {
    let handle = ze::CommandListHandle(arguments.handle(Purpose::CommandList)?);
    arguments.registry().lists.get(handle)
}

/// The id that the call takes or gives, if that is a single one.
fn command_id(arguments: Arguments<'_, '_>) -> Option<u64> {
    let mut id = None;
    arguments.call().walk(
        arguments.index(Purpose::CommandId)?,
        Limits::default(),
        &mut |token| {
            if let Token::Scalar(_, value) = token {
                id = Some(value);
            }
        },
    );
    id
}

/// # Safety
///
/// The call must have given a command id.
pub(super) unsafe fn next_id(arguments: Arguments<'_, '_>) -> Option<()> {
    list(arguments)?
        .sequence()?
        .set_next_id(command_id(arguments)?);
    Some(())
}

/// A driver refuses a new signal event for a launch that was appended with none.
pub(super) fn refusal(arguments: Arguments<'_, '_>) -> Option<ze::Result> {
    let is_lent = list(arguments)?
        .sequence()?
        .has_lent_event(command_id(arguments)?);
    is_lent.then_some(ze::Result::ERROR_INVALID_ARGUMENT)
}

/// # Safety
///
/// The call must have updated commands.
pub(super) unsafe fn update(arguments: Arguments<'_, '_>) -> Option<()> {
    let list = list(arguments)?;
    let sequence = list.sequence()?;
    if arguments.index(Purpose::SignalEvent).is_some() {
        sequence.update_signal(
            list.desc(),
            command_id(arguments)?,
            arguments.event(Purpose::SignalEvent),
        );
    } else if arguments.index(Purpose::Kernels).is_some() {
        let ids = arguments.elements(Purpose::CommandId);
        for (id, kernel) in ids.into_iter().zip(arguments.elements(Purpose::Kernels)) {
            let handle = ze::KernelHandle(
                arguments.to_loader_handle(with_exposed_provenance_mut(kernel as usize)),
            );
            // SAFETY: the driver has just accepted the kernel.
            let kernel = unsafe { describe::kernel(arguments, Some(list.desc()), handle) };
            let name = kernel.map_or_else(|| "unknown kernel".into(), |it| Arc::clone(&it.name));
            sequence.update_records(Some(id), |record| {
                if record.kernel != handle {
                    // The program has to give a new kernel its sizes again.
                    (record.kernel, record.name) = (handle, Arc::clone(&name));
                    (record.groups, record.group_size) = ([0; 3], [0; 3]);
                }
            });
        }
    } else if let Some(params) = arguments
        .call()
        .params::<ze::CommandListUpdateMutableCommandsExp>()
    {
        // SAFETY: the caller's promise, so the driver has followed this chain.
        unsafe { update_sizes(sequence, params.desc.get().as_ref()?.p_next.cast()) };
    } else if arguments.index(Purpose::WaitEvents).is_none() {
        // An update that we cannot read may have changed any size. Zeros say that it is not known.
        sequence.update_records(None, |record| {
            (record.groups, record.group_size) = ([0; 3], [0; 3])
        });
    }
    Some(())
}

/// # Safety
///
/// It must be a chain of updates that the driver has accepted.
unsafe fn update_sizes(sequence: &Sequence, mut link: *const ze::BaseDesc) {
    for _ in 0..MAX_LINKS {
        // SAFETY: the caller's promise. Every link starts as a `BaseDesc`, and its `stype` tells what it is.
        unsafe {
            let Some(base) = link.as_ref() else { return };
            if base.stype == ze::StructureType::MUTABLE_GROUP_COUNT_EXP_DESC {
                let update = &*link.cast::<ze::MutableGroupCountExpDesc>();
                let groups = update
                    .p_group_count
                    .as_ref()
                    .map_or([0; 3], describe::groups);
                sequence.update_records(Some(update.command_id), |record| record.groups = groups);
            } else if base.stype == ze::StructureType::MUTABLE_GROUP_SIZE_EXP_DESC {
                let update = &*link.cast::<ze::MutableGroupSizeExpDesc>();
                let size = [
                    update.group_size_x,
                    update.group_size_y,
                    update.group_size_z,
                ];
                sequence.update_records(Some(update.command_id), |record| record.group_size = size);
            }
            link = base.p_next.cast();
        }
    }
}
