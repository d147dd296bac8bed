//! The record of a command.

use std::sync::Arc;

use crate::layout::Cursor;
use crate::{Command, CommandKind, Timing};

/// Reads over the last command. Its names are often the same, and counting their shares is slow.
#[inline(never)]
pub(super) fn read_command(
    command: &mut Command,
    mut bytes: Cursor<'_>,
    names: &[Arc<str>],
    time: u64,
) -> Option<()> {
    // A name may have been in a part that is lost.
    let named = |index: usize| names.get(index).map_or_else(|| "?".into(), Arc::clone);
    let rename = |name: &mut Arc<str>, index: usize| {
        if !names.get(index).is_some_and(|it| Arc::ptr_eq(it, name)) {
            *name = named(index);
        }
    };
    let Command {
        name,
        kind,
        function,
        device,
        device_name,
        queue,
        bytes: size,
        groups,
        group_size,
        thread,
        append_ns,
        append_duration_ns,
        submit_ns,
        timing,
    } = command;
    let outcome = bytes.index()?;
    rename(name, bytes.index()?);
    let kinds = [
        CommandKind::Other,
        CommandKind::Kernel,
        CommandKind::Copy,
        CommandKind::Fill,
        CommandKind::Barrier,
    ];
    *kind = kinds.get(bytes.index()?).copied().unwrap_or_default();
    (*function, *device) = (bytes.index()?, bytes.number()?);
    rename(device_name, bytes.index()?);
    (*queue, *size) = (bytes.number()?, bytes.number()?);
    let mut small = || u32::try_from(bytes.number()?).ok();
    *thread = small()?;
    *groups = [small()?, small()?, small()?];
    *group_size = [small()?, small()?, small()?];
    (*append_ns, *append_duration_ns) = (bytes.time(time)?, bytes.number()?);
    *submit_ns = bytes.time(*append_ns)?;
    *timing = match outcome.checked_sub(1) {
        Some(reason) => Timing::Untimed {
            reason: named(reason),
        },
        None => {
            let start_ns = bytes.time(*submit_ns)?;
            Timing::Timed {
                start_ns,
                end_ns: start_ns.checked_add(bytes.number()?)?,
            }
        }
    };
    Some(())
}
