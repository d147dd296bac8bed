//! Which steps are valid: those that cannot hang, and whose outcome does not depend on timing.
//!
//! The commands of an out-of-order command list may overlap, as with the software driver's `overlap`.
//! A gate is an event that is waited for before anything signals it.

use crate::order::{Ended, Point};
use crate::program::*;

/// An event since its last reset.
#[derive(Clone, Default)]
struct Event {
    reset: Ended,
    /// What a wait for it is certain to come after. Of signals that race, that is nothing.
    first: Option<Point>,
    /// Whether a command counts on `first`, so that no other signal may overtake it.
    relied_on: bool,
    signals: Ended,
    /// Whether it is certain which command's stamps it has in the end.
    has_stamps: bool,
    readers: Ended,
    users: Ended,
    gate: u64,
    /// A counter-based event has been put in a list that has not been executed since.
    armed: bool,
}

#[derive(Clone, Copy, Default)]
struct Place {
    written: Ended,
    used: Ended,
}

#[derive(Clone)]
struct Recorded {
    list: List,
    /// Whether one of its events or kernels has been destroyed.
    stale: bool,
    runs: Point,
}

#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) streams: Vec<Stream>,
    pub(crate) kinds: Vec<EventKind>,
    /// Whether the driver lets a command pass one that is blocked.
    overlaps: bool,
    host: Ended,
    /// For each stream: the end of all its commands, and of those that hold up any later command.
    tails: [Point; MAX_STREAMS],
    fronts: [Point; MAX_STREAMS],
    fences: [Option<Point>; MAX_STREAMS],
    events: Vec<Event>,
    places: [Place; PLACES],
    kernels: [Ended; KERNEL_NANOS.len()],
    lists: [Option<Recorded>; LISTS],
    gates_made: u32,
    submitted: usize,
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Event {
    fn new(kind: EventKind) -> Self {
        Self {
            first: kind.is_counter().then(Point::default),
            ..Self::default()
        }
    }
}

impl Model {
    pub(crate) fn new(streams: Vec<Stream>, kinds: Vec<EventKind>, overlaps: bool) -> Self {
        Self {
            events: kinds.iter().map(|&kind| Event::new(kind)).collect(),
            streams,
            kinds,
            overlaps,
            host: Ended::default(),
            tails: Default::default(),
            fronts: Default::default(),
            fences: Default::default(),
            places: Default::default(),
            kernels: Default::default(),
            lists: Default::default(),
            gates_made: 0,
            submitted: 0,
        }
    }

    /// Makes a change if it is valid.
    pub(crate) fn attempt(&mut self, change: impl FnOnce(&mut Self) -> Option<()>) -> bool {
        let mut next = self.clone();
        change(&mut next).map(|()| *self = next).is_some()
    }

    pub(crate) fn list(&self, slot: usize) -> Option<&List> {
        Some(&self.lists[slot].as_ref()?.list)
    }

    /// Whether the host knows that all has ended.
    pub(crate) fn is_idle(&self) -> bool {
        self.tails.iter().all(|it| self.host.covers(it.ended))
    }

    fn closed(&self) -> u64 {
        self.events.iter().fold(0, |all, event| all | event.gate)
    }

    fn point(&self, target: Target) -> Option<Point> {
        match target {
            Target::Stream(stream) => Some(self.tails[stream]),
            Target::Fence(queue) => self.fences[queue],
            Target::Event(event) => self.visible(event)?.first,
        }
    }

    /// An event that the host may look at, and that no list is about to reset.
    fn visible(&self, index: usize) -> Option<&Event> {
        let event = &self.events[index];
        require(
            self.kinds[index] != EventKind::Hidden && !event.armed && self.host.covers(event.reset),
        )?;
        Some(event)
    }

    /// The gates that have to be opened for a wait to end.
    pub(crate) fn gates(&self, target: Target) -> Vec<usize> {
        let may = self.point(target).map_or(0, |it| it.may);
        (0..self.events.len())
            .filter(|&event| self.events[event].gate & may != 0)
            .collect()
    }

    /// One command reaches a stream: from a list with this order, or else by an append to the stream.
    pub(crate) fn submit(
        &mut self,
        stream: usize,
        list_in_order: Option<bool>,
        command: &Command,
    ) -> Option<()> {
        let in_order = list_in_order.unwrap_or(self.streams[stream].in_order);
        let is_barrier = in_order || matches!(command.op, Op::Barrier);
        let mut at = if is_barrier {
            self.tails[stream]
        } else {
            self.fronts[stream]
        };
        // On Intel's driver too, a wait in a regular command list holds up all that follows.
        if !self.overlaps || list_in_order.is_some() {
            at.may |= self.tails[stream].may;
        }
        at.ended.join(self.host);
        let queued = at.ended;
        for &index in &command.waits {
            let event = &self.events[index];
            require(queued.covers(event.reset) && !event.armed)?;
            if event.first.is_none() && event.gate == 0 {
                self.visible(index)?;
                self.events[index].gate = 1u64.checked_shl(self.gates_made)?;
                self.gates_made += 1;
            }
            let event = &mut self.events[index];
            event.relied_on = event.first.is_some();
            at.join(event.first.unwrap_or(Point {
                must: event.gate,
                may: event.gate,
                ..Point::default()
            }));
        }
        let start = at.ended;
        at.ended.insert(self.submitted)?;
        self.submitted += 1;
        for (index, event) in self.events.iter_mut().enumerate() {
            if matches!(command.op, Op::Reset(it) if it == index) {
                require(
                    start.covers(event.users) && event.gate == 0 && !self.kinds[index].is_counter(),
                )?;
                *event = Event {
                    reset: at.ended,
                    ..Event::default()
                };
            }
            if command.uses(index) {
                event.users.join(at.ended);
            }
        }

        let computes = !self.streams[stream].engine.only_copies;
        let written = match command.op {
            Op::Kernel(kernel) => {
                require(computes)?;
                self.kernels[kernel].join(at.ended);
                None
            }
            Op::Copy { from, to } => {
                require(from != to && start.covers(self.places[from].written))?;
                self.places[from].used.join(at.ended);
                Some(to)
            }
            Op::Fill(to) => Some(to),
            Op::QueryStamps { event: index, to } => {
                let event = &mut self.events[index];
                require(computes && self.kinds[index].has_stamps() && !event.armed)?;
                require(start.covers(event.signals) && command.signal != Some(index))?;
                require(event.has_stamps)?;
                event.readers.join(at.ended);
                Some(to)
            }
            Op::Barrier | Op::Events | Op::Reset(_) => None,
        };
        if let Some(to) = written {
            require(start.covers(self.places[to].used))?;
            self.places[to] = Place {
                written: at.ended,
                used: at.ended,
            };
        }
        self.tails[stream].join(at);
        if is_barrier || matches!(command.op, Op::Events | Op::Reset(_)) {
            self.fronts[stream] = at;
        }
        (command.signal).map_or(Some(()), |event| self.signal(event, in_order, start, at))
    }

    /// What follows on the stream starts after all that it has now.
    pub(crate) fn drain(&mut self, stream: usize) {
        self.fronts[stream] = self.tails[stream];
    }

    fn signal(&mut self, index: usize, in_order: bool, start: Ended, end: Point) -> Option<()> {
        let (closed, event) = (self.closed(), &mut self.events[index]);
        require(start.covers(event.reset) && start.covers(event.readers))?;
        require(event.gate == 0 || end.may & closed == 0)?;
        if self.kinds[index].is_counter() {
            require(in_order)?;
            *event = Event {
                users: event.users,
                ..Event::default()
            };
        }
        event.first = Some(match event.first {
            None => end,
            Some(first) if start.covers(first.ended) && first.must & closed & !end.must == 0 => {
                first
            }
            Some(first) => {
                require(!event.relied_on)?;
                Point {
                    ended: first.ended.common(end.ended),
                    must: first.must & end.must,
                    may: first.may | end.may,
                }
            }
        });
        event.has_stamps = start.covers(event.signals);
        event.signals.join(end.ended);
        event.gate = 0;
        Some(())
    }

    fn execute(&mut self, stream: usize, slots: &[usize]) -> Option<()> {
        for &slot in slots {
            let Recorded { list, stale, runs } = self.lists[slot].clone()?;
            require(!stale && list.engine == self.streams[stream].engine)?;
            if list.kind == ListKind::Graph {
                require(slots.len() == 1 && self.streams[stream].immediate)?;
                // The driver starts a graph after its last execution.
                self.tails[stream].may |= runs.may;
            }
            self.drain(stream);
            for command in &list.commands {
                self.submit(stream, Some(list.in_order), command)?;
            }
            // A list is in use until the stream has passed its end.
            self.mark(stream)?;
            self.drain(stream);
            self.lists[slot].as_mut()?.runs.join(self.tails[stream]);
        }
        Some(())
    }

    /// Adds a point behind the stream's commands, which a wait for one of those does not tell of.
    fn mark(&mut self, stream: usize) -> Option<()> {
        self.submitted += 1;
        self.tails[stream].ended.insert(self.submitted - 1)
    }

    /// A call that submits returns.
    fn end_call(&mut self, stream: usize) -> Option<()> {
        if self.streams[stream].synchronous {
            self.wait(Target::Stream(stream))
        } else {
            Some(())
        }
    }

    fn wait(&mut self, target: Target) -> Option<()> {
        let point = self.point(target)?;
        self.host.join(point.ended);
        require(point.may & self.closed() == 0)
    }

    fn spoil_lists(&mut self, is_hit: impl Fn(&Command) -> bool) {
        for recorded in self.lists.iter_mut().flatten() {
            recorded.stale |= recorded.list.commands.iter().any(&is_hit);
        }
    }

    /// Takes a step. If it is not valid, the model is left in any state.
    pub(crate) fn step(&mut self, step: &Step) -> Option<()> {
        match *step {
            Step::Append(stream, ref command) => {
                require(self.streams[stream].immediate)?;
                self.submit(stream, None, command)?;
                self.end_call(stream)
            }
            Step::Record {
                slot,
                reset,
                ref list,
            } => {
                let old = self.lists[slot].as_ref();
                require(old.is_none_or(|it| self.host.covers(it.runs.ended)))?;
                let desc = |it: &List| (it.kind, it.engine, it.in_order);
                require(
                    !reset || (desc(&old?.list) == desc(list) && list.kind != ListKind::Graph),
                )?;
                for command in &list.commands {
                    if let Some(event) = command.signal {
                        self.events[event].armed |= self.kinds[event].is_counter();
                    }
                }
                self.lists[slot] = Some(Recorded {
                    list: list.clone(),
                    stale: false,
                    runs: Point::default(),
                });
                Some(())
            }
            Step::Update {
                slot,
                index,
                ref list,
            } => {
                let recorded = self.lists[slot].as_mut()?;
                let mut old = std::mem::replace(&mut recorded.list, list.clone());
                old.commands.get_mut(index)?.id = list.commands[index].id;
                let ids = |list: &List| list.commands.iter().map(|it| it.id).collect::<Vec<_>>();
                require(old.kind == ListKind::Mutable && ids(&old) == ids(list))?;
                require(!recorded.stale && self.host.covers(recorded.runs.ended))
            }
            Step::Execute {
                queue,
                ref slots,
                fence,
            } => {
                require(!self.streams[queue].immediate)?;
                self.execute(queue, slots)?;
                if fence {
                    self.mark(queue)?;
                    let earlier = self.fences[queue].replace(self.tails[queue]);
                    require(earlier.is_none_or(|it| self.host.covers(it.ended)))?;
                }
                self.end_call(queue)
            }
            Step::AppendLists {
                stream,
                ref slots,
                ref around,
            } => {
                require(self.streams[stream].immediate)?;
                let (mut first, mut last) = (around.clone(), around.clone());
                (first.signal, last.waits) = (None, Vec::new());
                self.submit(stream, None, &first)?;
                self.execute(stream, slots)?;
                self.submit(stream, None, &last)?;
                self.end_call(stream)
            }
            Step::Wait {
                target, ref gates, ..
            } => {
                gates
                    .iter()
                    .try_for_each(|&gate| self.step(&Step::Signal(gate)))?;
                self.wait(target)
            }
            Step::Glance(target) => self.point(target).map(drop),
            Step::Status(index) => {
                let event = self.visible(index)?;
                let is_set = self.host.covers(event.signals);
                require(
                    event
                        .first
                        .is_none_or(|it| is_set || it.must & self.closed() != 0),
                )
            }
            Step::Signal(index) => {
                require(self.visible(index)?.first.is_none())?;
                self.events[index].first = Some(Point {
                    ended: self.host,
                    ..Point::default()
                });
                self.events[index].gate = 0;
                Some(())
            }
            Step::Reset(index) => {
                require(
                    self.host.covers(self.visible(index)?.users) && !self.kinds[index].is_counter(),
                )?;
                self.events[index] = Event::default();
                Some(())
            }
            Step::ReadStamps(index) => {
                let event = self.visible(index)?;
                require(
                    self.kinds[index].has_stamps()
                        && event.has_stamps
                        && self.host.covers(event.signals),
                )
            }
            Step::Read(place) => require(self.host.covers(self.places[place].written)),
            Step::RenewEvent(index) => {
                require(self.host.covers(self.events[index].users))?;
                self.events[index] = Event::new(self.kinds[index]);
                self.spoil_lists(|command| command.uses(index));
                Some(())
            }
            Step::RenewStream(stream) => {
                self.fences[stream] = None;
                require(self.host.covers(self.tails[stream].ended))
            }
            Step::RenewKernel(kernel) => {
                self.spoil_lists(|command| matches!(command.op, Op::Kernel(it) if it == kernel));
                require(self.host.covers(self.kernels[kernel]))
            }
            Step::Idle(_) => Some(()),
        }
    }
}
