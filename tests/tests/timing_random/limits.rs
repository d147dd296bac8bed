//! Which commands of a program are past a stated limit of the timing. All others must be timed.
//!
//! A command counts as in flight until the host has synchronized its stream. That is more than the
//! timing needs, so a command that is listed here may well be timed.

use std::collections::{BTreeMap, BTreeSet};

use level_zero_timing::Untimed;

use crate::program::*;

#[derive(Default)]
pub(crate) struct Limits {
    /// The reasons that each command may give.
    reasons: BTreeSet<(Id, Untimed)>,
    list_kinds: BTreeMap<Id, &'static str>,
}

/// A signal or a reset that is in flight.
struct Write {
    id: Id,
    event: usize,
    stream: usize,
    /// Whether the command is timed through the program's event.
    is_read: bool,
    /// Whether it runs in turn, and the timing can put a query in front of it.
    can_save: bool,
    /// Whether only its queue's end tells it from an earlier signal that is not read.
    is_ambiguous: bool,
}

/// One thread's steps, in the order of their calls.
struct Walk<'a> {
    limits: &'a mut Limits,
    part: &'a Part,
    lists: [Option<&'a List>; LISTS],
    writes: Vec<Write>,
    /// The slot and the stream of each execution in flight.
    executions: Vec<(usize, usize)>,
}

impl Limits {
    pub(crate) fn of(program: &Program) -> Self {
        let mut limits = Self::default();
        for part in &program.0 {
            let mut walk = Walk {
                limits: &mut limits,
                part,
                lists: Default::default(),
                writes: Vec::new(),
                executions: Vec::new(),
            };
            part.steps.iter().for_each(|step| walk.step(step));
        }
        limits
    }

    pub(crate) fn allow(&self, id: Id, reason: Untimed) -> bool {
        self.reasons.contains(&(id, reason))
    }

    pub(crate) fn list_kind(&self, id: Id) -> &'static str {
        self.list_kinds[&id]
    }
}

impl<'a> Walk<'a> {
    fn step(&mut self, step: &'a Step) {
        match *step {
            Step::Append(stream, ref command) => self.submit(stream, None, command),
            Step::Record { slot, ref list, .. } => {
                self.lists[slot] = Some(list);
                self.executions.retain(|it| it.0 != slot);
                // Appending a counter-based event to a regular command list takes its counter away.
                for write in &self.writes {
                    if self.part.events[write.event].is_counter()
                        && list
                            .commands
                            .iter()
                            .any(|it| it.signal == Some(write.event))
                    {
                        self.limits
                            .reasons
                            .insert((write.id, Untimed::EventObserved));
                    }
                }
            }
            Step::Update { slot, ref list, .. } => self.lists[slot] = Some(list),
            Step::Execute {
                queue, ref slots, ..
            } => slots.iter().for_each(|&slot| self.execute(queue, slot)),
            Step::AppendLists {
                stream,
                ref slots,
                ref around,
            } => {
                let first = self.writes.len();
                slots.iter().for_each(|&slot| self.execute(stream, slot));
                // No query goes between the lists and the signal of the call itself.
                for write in &mut self.writes[first..] {
                    write.can_save &= around.signal != Some(write.event);
                }
                self.submit(stream, None, around);
            }
            Step::Wait {
                target: Target::Stream(stream),
                ..
            }
            | Step::RenewStream(stream) => {
                self.writes.retain(|it| it.stream != stream);
                self.executions.retain(|it| it.1 != stream);
            }
            Step::Reset(event) | Step::RenewEvent(event) => {
                for write in self.writes.extract_if(.., |it| it.event == event) {
                    if write.is_read && write.is_ambiguous {
                        self.limits
                            .reasons
                            .insert((write.id, Untimed::EventObserved));
                    }
                }
            }
            _ => {}
        }
    }

    /// Whether the timing can put a query in front of a submission to the stream.
    fn can_save(&self, stream: usize) -> bool {
        let stream = self.part.streams[stream];
        !stream.engine.only_copies && (stream.in_order || !stream.immediate)
    }

    fn execute(&mut self, stream: usize, slot: usize) {
        let list = self.lists[slot].unwrap();
        for &(_, earlier) in self.executions.iter().filter(|it| it.0 == slot) {
            let reason = match earlier == stream {
                true if self.can_save(stream) => continue,
                true => Untimed::ExecutedAgain,
                false => Untimed::Overlapped,
            };
            let reasons = list.commands.iter().map(|it| (it.id, reason));
            self.limits.reasons.extend(reasons);
        }
        self.executions.push((slot, stream));
        for command in &list.commands {
            self.submit(stream, Some(list), command);
        }
    }

    fn submit(&mut self, stream: usize, list: Option<&List>, command: &Command) {
        let (id, list_kind) = (command.id, list.map(|it| it.kind));
        let in_order = list.map_or(self.part.streams[stream].in_order, |it| it.in_order);
        let name = match (list_kind, in_order) {
            (None, true) => "in-order immediate",
            (None, false) => "out-of-order immediate",
            (Some(ListKind::Regular), true) => "in-order regular",
            (Some(ListKind::Regular), false) => "out-of-order regular",
            (Some(ListKind::Mutable), _) => "mutable",
            (Some(ListKind::Graph), _) => "graph",
        };
        self.limits.list_kinds.insert(id, name);
        let event = match (command.op, command.signal) {
            (Op::Reset(event), _) | (_, Some(event)) => event,
            _ => return,
        };
        // Nothing may go between a command id and its launch.
        let has_id = list_kind == Some(ListKind::Mutable) && matches!(command.op, Op::Kernel(_));
        let (kind, may_inject) = (self.part.events[event], in_order && !has_id);
        let write = Write {
            id,
            event,
            stream,
            is_read: command.is_work() && (kind.has_stamps() || !may_inject),
            can_save: may_inject && self.can_save(stream),
            is_ambiguous: list.is_some()
                && self
                    .writes
                    .iter()
                    .any(|it| it.event == event && !it.is_read),
        };
        let reasons = &mut self.limits.reasons;
        if write.is_read && matches!(kind, EventKind::Ipc | EventKind::Counter) {
            reasons.insert((id, Untimed::EventWithoutTimestamps));
        }
        // In a regular command list, only a query right behind the command reads a counter-based event.
        let is_copied = self.part.streams[stream].engine.only_copies;
        if kind == EventKind::StampedCounter && list.is_some() && (has_id || is_copied) {
            reasons.insert((id, Untimed::EventObserved));
        }
        for earlier in self.writes.iter().filter(|it| it.event == event) {
            if earlier.stream != stream || !earlier.can_save || !write.can_save {
                let read = [earlier, &write].into_iter().filter(|it| it.is_read);
                reasons.extend(read.map(|it| (it.id, Untimed::EventObserved)));
            }
        }
        self.writes.push(write);
    }
}
