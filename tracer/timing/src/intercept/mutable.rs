//! The updates of a mutable command list, which change the records of its launches.
//!
//! A *command id* names the launch that is appended next, so that an update can refer to that launch.

use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::ze;

use super::args::Args;
use super::{append, describe};
use crate::track::List;

/// The longest chain of updates that is followed. A driver may have stopped short of a loop.
const MAX_LINKS: usize = 1 << 20;

/// The command list, and the ids that the call takes or gives.
fn commands(args: Args<'_>) -> Option<(Arc<List>, Vec<u64>)> {
    let list = args.object(Purpose::CommandList, &args.registry().lists)?;
    let ids = args.values(args.index(Purpose::CommandId));
    Some((list, ids.iter().map(|id| id.addr() as u64).collect()))
}

pub(super) fn next_id(args: Args<'_>) -> Option<()> {
    let (list, ids) = commands(args)?;
    list.sequence().set_next_id(*ids.first()?);
    Some(())
}

/// A driver refuses a new signal event for a launch that was appended with none.
pub(super) fn refusal(args: Args<'_>) -> Option<ze::Result> {
    let (list, ids) = commands(args)?;
    let is_lent = list.sequence().has_lent_event(*ids.first()?);
    is_lent.then_some(ze::Result::ERROR_INVALID_ARGUMENT)
}

pub(super) fn update(args: Args<'_>) -> Option<()> {
    let (list, ids) = commands(args)?;
    let (sequence, unknown) = (list.sequence(), ([0; 3], [0; 3]));
    if args.index(Purpose::SignalEvent).is_some() {
        let mut command = append::command(args);
        command.is_counted = true;
        sequence.update_signal(list.desc(), *ids.first()?, &command);
    } else if args.index(Purpose::Kernels).is_some() {
        for (id, handle) in ids.into_iter().zip(args.handles(Purpose::Kernels)) {
            let kernel = describe::kernel(args, Some(list.desc().driver()), handle);
            let name = kernel.map_or_else(|| "unknown kernel".into(), |it| Arc::clone(&it.name));
            sequence.update_records(Some(id), |record| {
                if std::mem::replace(&mut record.kernel.0, handle) != handle {
                    // The program has to give a new kernel its sizes again.
                    (record.name, (record.groups, record.group_size)) =
                        (Arc::clone(&name), unknown);
                }
            });
        }
    } else if let Some(params) = args.params::<ze::CommandListUpdateMutableCommandsExp>() {
        let mut link = params.desc.get().cast::<ze::BaseDesc>();
        // SAFETY: the driver has just followed this chain. Every link starts as a `BaseDesc`, and
        // its `stype` tells what it is.
        unsafe {
            for _ in 0..MAX_LINKS {
                let base = link.as_ref()?;
                if base.stype == ze::StructureType::MUTABLE_GROUP_COUNT_EXP_DESC {
                    let it = &*link.cast::<ze::MutableGroupCountExpDesc>();
                    let groups = it.p_group_count.as_ref().map_or([0; 3], describe::groups);
                    sequence.update_records(Some(it.command_id), |record| record.groups = groups);
                } else if base.stype == ze::StructureType::MUTABLE_GROUP_SIZE_EXP_DESC {
                    let it = &*link.cast::<ze::MutableGroupSizeExpDesc>();
                    let size = [it.group_size_x, it.group_size_y, it.group_size_z];
                    sequence.update_records(Some(it.command_id), |record| record.group_size = size);
                }
                link = base.p_next.cast();
            }
        }
    } else if args.index(Purpose::WaitEvents).is_none() {
        // An update that we cannot read may have changed any size.
        sequence.update_records(None, |it| (it.groups, it.group_size) = unknown);
    }
    Some(())
}
