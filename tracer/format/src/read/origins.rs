//! The records of call stacks and of ranges.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use crate::layout::{Cursor, MAX_STACKS, range};
use crate::{Frame, Module, RangeEvent, Site, Stack};

/// The recorder keeps half as many.
const MAX_FRAMES: usize = 256;

/// A thread's tables of modules and stacks, and its last site. An entry may have been in a part that is lost.
#[derive(Debug, Default)]
pub(super) struct StackReader {
    modules: Vec<Option<Arc<Module>>>,
    stacks: Vec<Option<Arc<Stack>>>,
    site: Site,
}

fn define<T>(table: &mut Vec<Option<Arc<T>>>, index: usize, entry: T) -> Option<()> {
    if index >= MAX_STACKS {
        return None;
    }
    table.resize(table.len().max(index + 1), None);
    table[index] = Some(Arc::new(entry));
    Some(())
}

/// The entry for a number that is 0, or 1 + an index.
fn look_up<T>(table: &[Option<Arc<T>>], number: usize) -> Option<Arc<T>> {
    table.get(number.checked_sub(1)?)?.clone()
}

impl StackReader {
    #[inline]
    pub(super) fn site(&self) -> &Site {
        &self.site
    }

    pub(super) fn forget_site(&mut self) {
        self.site.stack = None;
    }

    pub(super) fn read_module(&mut self, mut bytes: Cursor<'_>) -> Option<()> {
        let (index, build_id) = (bytes.index()?, bytes.bytes()?.to_vec());
        let path = OsStr::from_bytes(bytes.0).into();
        define(&mut self.modules, index, Module { path, build_id })
    }

    pub(super) fn read_stack(&mut self, mut bytes: Cursor<'_>) -> Option<()> {
        let (index, mut frames) = (bytes.index()?, Vec::new());
        while !bytes.0.is_empty() && frames.len() < MAX_FRAMES {
            frames.push(Frame {
                module: look_up(&self.modules, bytes.index()?),
                address: bytes.number()?,
            });
        }
        define(&mut self.stacks, index, Stack(frames))
    }

    pub(super) fn read_site(&mut self, mut bytes: Cursor<'_>, time: u64) -> Option<()> {
        self.site = Site {
            time_ns: bytes.time(time)?,
            function: bytes.index()?,
            stack: look_up(&self.stacks, bytes.index()?),
        };
        Some(())
    }
}

pub(super) fn read_range(
    mut bytes: Cursor<'_>,
    names: &[Arc<str>],
    time: u64,
) -> Option<RangeEvent> {
    let (kind, time_ns, id) = (bytes.number()?, bytes.time(time)?, bytes.number()?);
    if kind == range::END {
        return Some(RangeEvent::End { time_ns, id });
    }
    let name = names
        .get(bytes.index()?)
        .map_or_else(|| "?".into(), Arc::clone);
    Some(match kind {
        range::MARKER => RangeEvent::Marker { time_ns, name },
        _ => RangeEvent::Begin {
            time_ns,
            id,
            name,
            is_nested: kind == range::BEGIN_NESTED,
        },
    })
}
