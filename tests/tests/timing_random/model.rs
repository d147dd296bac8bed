//! Which steps are valid: those that cannot hang, and whose outcome does not depend on timing.
//!
//! Vector clocks tell what is certain to have ended before what. Each stream runs its commands in
//! turn, as on the software driver. A gate is an event that is waited for before anything signals it.

use level_zero_timing::Untimed;

use crate::order::{Clock, Point};
use crate::program::*;

/// An event since its last reset.
#[derive(Clone, Default)]
struct Event {
    reset: Clock,
    /// What a wait for it is certain to come after. Of signals that race, that is nothing.
    first: Option<Point>,
    /// Whether a command counts on `first`, so that no other signal may overtake it.
    relied_on: bool,
    signals: Clock,
    /// The command whose stamps it has in the end, if that is certain.
    stamps: Option<Id>,
    readers: Clock,
    users: Clock,
    gate: u64,
    /// A counter-based event has been put in a list that has not been executed since.
    armed: bool,
}

#[derive(Clone, Copy, Default)]
struct Place {
    written: Clock,
    used: Clock,
}

#[derive(Clone)]
struct Recorded {
    list: List,
    /// Whether one of its events or kernels has been destroyed.
    stale: bool,
    runs: Point,
    stream: usize,
}

#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) streams: Vec<Stream>,
    pub(crate) kinds: Vec<EventKind>,
    /// For each event, the command that was last appended or executed with it.
    pub(crate) latest: Vec<Option<Id>>,
    pub(crate) excused: Vec<(Id, Untimed)>,
    /// Each command that has signalled an event of an IPC pool with timestamps: the event, its stream, and its end.
    exported: Vec<(Id, usize, usize, Clock)>,
    /// Whether queries have to be right with no help from the host, which a shortage may deny them.
    must_guess: bool,
    host: Clock,
    tails: [Point; MAX_STREAMS],
    fences: [Option<Point>; MAX_STREAMS],
    events: Vec<Event>,
    places: [Place; PLACES],
    kernels: [Clock; KERNEL_NANOS.len()],
    lists: [Option<Recorded>; LISTS],
    gates_made: u32,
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
    pub(crate) fn new(streams: Vec<Stream>, kinds: Vec<EventKind>, must_guess: bool) -> Self {
        Self {
            events: kinds.iter().map(|&kind| Event::new(kind)).collect(),
            latest: vec![None; kinds.len()],
            streams,
            kinds,
            must_guess,
            excused: Vec::new(),
            exported: Vec::new(),
            host: Clock::default(),
            tails: Default::default(),
            fences: Default::default(),
            places: Default::default(),
            kernels: Default::default(),
            lists: Default::default(),
            gates_made: 0,
        }
    }

    /// Makes a change if it is valid.
    pub(crate) fn attempt(&mut self, change: impl FnOnce(&mut Self) -> Option<()>) -> bool {
        let mut next = self.clone();
        change(&mut next).map(|()| *self = next).is_some()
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

    /// One command reaches a stream.
    pub(crate) fn submit(
        &mut self,
        stream: usize,
        in_order: bool,
        command: &Command,
    ) -> Option<()> {
        let mut at = self.tails[stream];
        at.clock.join(self.host);
        let queued = at.clock;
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
        let start = at.clock;
        at.clock.0[stream] += 1;
        for (index, event) in self.events.iter_mut().enumerate() {
            if matches!(command.op, Op::Reset(it) if it == index) {
                require(
                    start.covers(event.users) && event.gate == 0 && !self.kinds[index].is_counter(),
                )?;
                *event = Event {
                    reset: at.clock,
                    ..Event::default()
                };
            }
            if command.uses(index) {
                event.users.join(at.clock);
            }
        }

        let computes = !self.streams[stream].engine.only_copies;
        let written = match command.op {
            Op::Kernel(kernel) => {
                require(computes)?;
                self.kernels[kernel].join(at.clock);
                None
            }
            Op::Copy { from, to } => {
                require(from != to && start.covers(self.places[from].written))?;
                self.places[from].used.join(at.clock);
                Some(to)
            }
            Op::Fill(to) => Some(to),
            Op::QueryStamps {
                event: index,
                to,
                latest,
            } => {
                let event = &mut self.events[index];
                require(computes && self.kinds[index].has_stamps() && !event.armed)?;
                require(start.covers(event.signals) && command.signal != Some(index))?;
                let stamps = event.stamps?;
                require(!self.must_guess || latest.is_none_or(|latest| latest == stamps))?;
                event.readers.join(at.clock);
                Some(to)
            }
            Op::Barrier | Op::Events | Op::Reset(_) => None,
        };
        if let Some(to) = written {
            require(start.covers(self.places[to].used))?;
            self.places[to] = Place {
                written: at.clock,
                used: at.clock,
            };
        }
        self.tails[stream] = at;
        command.signal.map_or(Some(()), |event| {
            if self.kinds[event] == EventKind::StampedIpc {
                self.export(command.id, event, stream);
            }
            self.signal(event, in_order, command.id, start, at)
        })
    }

    /// Such an event has the only stamps of its command, which another queue may overwrite before they are read.
    fn export(&mut self, id: Id, event: usize, stream: usize) {
        self.exported.retain(|it| !self.host.covers(it.3));
        self.exported
            .push((id, event, stream, self.tails[stream].clock));
        let sharers = self.exported.iter().filter(|it| it.1 == event);
        if sharers
            .clone()
            .any(|it| it.2 != stream || self.streams[it.2].engine.only_copies)
        {
            self.excused
                .extend(sharers.map(|it| (it.0, Untimed::EventObserved)));
        }
    }

    fn signal(
        &mut self,
        index: usize,
        in_order: bool,
        id: Id,
        start: Clock,
        end: Point,
    ) -> Option<()> {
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
            Some(first) if start.covers(first.clock) && first.must & closed & !end.must == 0 => {
                first
            }
            Some(first) => {
                require(!event.relied_on)?;
                let clock = Clock(std::array::from_fn(|at| {
                    first.clock.0[at].min(end.clock.0[at])
                }));
                Point {
                    clock,
                    must: first.must & end.must,
                    may: first.may | end.may,
                }
            }
        });
        event.stamps = start.covers(event.signals).then_some(id);
        event.signals.join(end.clock);
        event.gate = 0;
        Some(())
    }

    fn execute(&mut self, stream: usize, slots: &[usize]) -> Option<()> {
        for &slot in slots {
            let Recorded {
                list,
                stale,
                runs,
                stream: earlier,
            } = self.lists[slot].clone()?;
            require(!stale && list.engine == self.streams[stream].engine)?;
            let is_early = |it: &Command| matches!(it.op, Op::QueryStamps { latest: None, .. });
            require(
                !self.must_guess
                    || self.host.covers(runs.clock)
                    || !list.commands.iter().any(is_early),
            )?;
            // The earlier execution may be held back until this one has ended.
            if earlier != stream && runs.may & self.closed() != 0 {
                self.excused
                    .extend(list.commands.iter().map(|it| (it.id, Untimed::Overlapped)));
            }
            for command in &list.commands {
                self.submit(stream, list.in_order, command)?;
                self.note_append(command);
            }
            let recorded = self.lists[slot].as_mut()?;
            recorded.runs.join(self.tails[stream]);
            recorded.stream = stream;
        }
        Some(())
    }

    /// A call that submits returns.
    fn submitted(&mut self, stream: usize) -> Option<()> {
        if self.streams[stream].synchronous {
            self.wait(Target::Stream(stream))
        } else {
            Some(())
        }
    }

    fn wait(&mut self, target: Target) -> Option<()> {
        let point = self.point(target)?;
        self.host.join(point.clock);
        require(point.may & self.closed() == 0)
    }

    pub(crate) fn note_append(&mut self, command: &Command) {
        if let Some(event) = command.signal {
            self.latest[event] = Some(command.id);
        }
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
                self.submit(stream, self.streams[stream].in_order, command)?;
                self.note_append(command);
                self.submitted(stream)
            }
            Step::Record {
                slot,
                reset,
                ref list,
            } => {
                let old = self.lists[slot].as_ref();
                require(old.is_none_or(|it| self.host.covers(it.runs.clock)))?;
                require(
                    !reset
                        || (old?.list.engine, old?.list.in_order) == (list.engine, list.in_order),
                )?;
                for command in &list.commands {
                    self.note_append(command);
                    if let Some(event) = command.signal {
                        self.events[event].armed |= self.kinds[event].is_counter();
                    }
                }
                self.lists[slot] = Some(Recorded {
                    list: list.clone(),
                    stale: false,
                    runs: Point::default(),
                    stream: 0,
                });
                Some(())
            }
            Step::Execute {
                queue,
                ref slots,
                fence,
            } => {
                require(!self.streams[queue].immediate)?;
                self.execute(queue, slots)?;
                if fence {
                    // The fence is signalled after the last command, and only a wait tells of that.
                    self.tails[queue].clock.0[queue] += 1;
                    let earlier = self.fences[queue].replace(self.tails[queue]);
                    require(earlier.is_none_or(|it| self.host.covers(it.clock)))?;
                }
                self.submitted(queue)
            }
            Step::AppendLists {
                stream,
                ref slots,
                ref around,
            } => {
                let Stream {
                    immediate,
                    in_order,
                    ..
                } = self.streams[stream];
                require(immediate)?;
                self.submit(
                    stream,
                    in_order,
                    &Command {
                        signal: None,
                        ..around.clone()
                    },
                )?;
                self.execute(stream, slots)?;
                self.submit(
                    stream,
                    in_order,
                    &Command {
                        waits: Vec::new(),
                        ..around.clone()
                    },
                )?;
                self.note_append(around);
                self.submitted(stream)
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
                    clock: self.host,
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
                        && event.stamps.is_some()
                        && self.host.covers(event.signals),
                )
            }
            Step::Read(place) => require(self.host.covers(self.places[place].written)),
            Step::RenewEvent(index) => {
                require(self.host.covers(self.events[index].users))?;
                (self.events[index], self.latest[index]) = (Event::new(self.kinds[index]), None);
                self.spoil_lists(|command| command.uses(index));
                Some(())
            }
            Step::RenewStream(stream) => {
                self.fences[stream] = None;
                require(self.host.covers(self.tails[stream].clock))
            }
            Step::RenewKernel(kernel) => {
                self.spoil_lists(|command| matches!(command.op, Op::Kernel(it) if it == kernel));
                require(self.host.covers(self.kernels[kernel]))
            }
            Step::Idle(_) => Some(()),
        }
    }
}
