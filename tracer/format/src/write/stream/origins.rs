//! Writing the records of call stacks and of ranges. Each method tells whether its record found room.

use std::os::unix::ffi::OsStrExt;

use super::Stream;
use crate::layout::{MAX_STACKS, difference, put, range, record};
use crate::{Module, RangeEvent};

impl Stream {
    /// The indices of modules and of stacks must be below this.
    pub const MAX_STACKS: usize = MAX_STACKS;

    /// Defines a module, for the stacks that follow.
    pub fn module(&mut self, index: usize, module: &Module) -> bool {
        self.record.clear();
        put(
            &mut self.record,
            [index as u64, module.build_id.len() as u64],
        );
        self.record.extend(&module.build_id);
        self.record.extend(module.path.as_os_str().as_bytes());
        self.commit(record::MODULE, self.reserved)
    }

    /// Defines a stack, for the sites that follow. A frame is the index of its module, and its address.
    pub fn stack(&mut self, index: usize, frames: &[(Option<usize>, u64)]) -> bool {
        self.record.clear();
        put(&mut self.record, [index as u64]);
        for &(module, address) in frames {
            put(&mut self.record, [one_plus(module), address]);
        }
        self.commit(record::STACK, self.reserved)
    }

    /// Gives the thread's later calls of `function` the stack with this index.
    pub fn site(&mut self, time_ns: u64, function: usize, stack: Option<usize>) -> bool {
        self.record.clear();
        let time = difference(time_ns, self.time);
        put(&mut self.record, [time, function as u64, one_plus(stack)]);
        self.commit(record::SITE, self.reserved)
    }

    /// Records the begin or the end of a range, or a marker.
    pub fn range(&mut self, event: &RangeEvent) -> bool {
        let (kind, time_ns, id, name) = match *event {
            RangeEvent::Begin {
                time_ns,
                id,
                ref name,
                is_nested,
            } => {
                let kind = if is_nested {
                    range::BEGIN_NESTED
                } else {
                    range::BEGIN_OVERLAPPED
                };
                (kind, time_ns, id, Some(name))
            }
            RangeEvent::End { time_ns, id } => (range::END, time_ns, id, None),
            RangeEvent::Marker { time_ns, ref name } => (range::MARKER, time_ns, 0, Some(name)),
        };
        self.make_room_for_names(1);
        let name = name.map(|it| self.name(it));
        self.record.clear();
        put(&mut self.record, [kind, difference(time_ns, self.time), id]);
        match name {
            Some(Some(index)) => put(&mut self.record, [index]),
            Some(None) => return false,
            None => {}
        }
        self.commit(record::RANGE, self.reserved)
    }
}

fn one_plus(index: Option<usize>) -> u64 {
    index.map_or(0, |it| it as u64 + 1)
}
