//! A program as data. Objects are indices, and printing one with `{}` gives a line for each step.

use std::fmt;

/// Buffers of bytes. After them come the places that a query of timestamps writes.
pub(crate) const BUFFERS: usize = 5;
pub(crate) const PLACES: usize = BUFFERS + 2;
pub(crate) const MAX_STREAMS: usize = 5;
pub(crate) const LISTS: usize = 3;
/// How long each kernel takes. All are shorter than the smallest clock's wrap.
pub(crate) const KERNEL_NANOS: [u64; 4] = [700, 5_300, 17_900, 61_000];
pub(crate) const BUFFER_SIZE: usize = 1 << 15;

/// Tells a command from all others. It is a kernel's number of groups, and the size of a copy or a fill.
pub(crate) type Id = usize;

/// The timing moves saved timestamps with copies of this size. Every id is greater.
pub(crate) const TIMESTAMPS_SIZE: Id = 32;

/// Where work can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Engine {
    pub(crate) device: usize,
    pub(crate) only_copies: bool,
}

/// A queue with its fence, or an immediate list.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stream {
    pub(crate) immediate: bool,
    pub(crate) in_order: bool,
    pub(crate) synchronous: bool,
    pub(crate) engine: Engine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventKind {
    Plain,
    Hidden,
    Ipc,
    Stamped,
    StampedIpc,
    Mapped,
    Counter,
    StampedCounter,
}

impl EventKind {
    pub(crate) fn has_stamps(self) -> bool {
        matches!(
            self,
            Self::Stamped | Self::StampedIpc | Self::Mapped | Self::StampedCounter
        )
    }

    pub(crate) fn is_counter(self) -> bool {
        matches!(self, Self::Counter | Self::StampedCounter)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Kernel(usize),
    Copy {
        from: usize,
        to: usize,
    },
    Fill(usize),
    Barrier,
    /// `zeCommandListAppendWaitOnEvents` for its waits, then `zeCommandListAppendSignalEvent`.
    Events,
    Reset(usize),
    QueryStamps {
        event: usize,
        to: usize,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Command {
    pub(crate) id: Id,
    pub(crate) op: Op,
    pub(crate) waits: Vec<usize>,
    pub(crate) signal: Option<usize>,
}

impl Command {
    pub(crate) fn is_work(&self) -> bool {
        matches!(self.op, Op::Kernel(_) | Op::Copy { .. } | Op::Fill(_))
    }

    pub(crate) fn uses_counter(&self, kinds: &[EventKind]) -> bool {
        (0..kinds.len()).any(|event| kinds[event].is_counter() && self.uses(event))
    }

    pub(crate) fn uses(&self, event: usize) -> bool {
        self.waits.contains(&event)
            || self.signal == Some(event)
            || matches!(self.op, Op::Reset(it) | Op::QueryStamps { event: it, .. } if it == event)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListKind {
    Regular,
    /// Each of its launches has a command id.
    Mutable,
    /// An executable graph, captured on an immediate command list of its own.
    Graph,
}

#[derive(Clone, Debug)]
pub(crate) struct List {
    pub(crate) kind: ListKind,
    pub(crate) engine: Engine,
    pub(crate) in_order: bool,
    pub(crate) commands: Vec<Command>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Event(usize),
    Fence(usize),
    Stream(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Manner {
    Block,
    Poll,
    /// Another thread waits while this one opens the gates.
    Elsewhere,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Append(usize, Command),
    /// Fills and closes a regular list, after resetting it, or else destroying and creating it.
    Record {
        slot: usize,
        reset: bool,
        list: List,
    },
    /// Gives the launch at `index` the group count and the signal event that it has in `list`.
    Update {
        slot: usize,
        index: usize,
        list: List,
    },
    Execute {
        queue: usize,
        slots: Vec<usize>,
        fence: bool,
    },
    /// Regular lists, or one graph, on an immediate list, with the events of `around`.
    AppendLists {
        stream: usize,
        slots: Vec<usize>,
        around: Command,
    },
    /// The host signals the `gates`, without which the wait would not end.
    Wait {
        target: Target,
        manner: Manner,
        gates: Vec<usize>,
    },
    /// A query whose answer depends on timing, and is ignored.
    Glance(Target),
    /// A query whose answer is certain.
    Status(usize),
    Signal(usize),
    Reset(usize),
    ReadStamps(usize),
    Read(usize),
    /// Each of these destroys an object, and creates another like it.
    RenewEvent(usize),
    RenewStream(usize),
    RenewKernel(usize),
    /// Nanoseconds pass on the device.
    Idle(u64),
}

/// What one thread does. Threads share the context and the module.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) streams: Vec<Stream>,
    pub(crate) events: Vec<EventKind>,
    pub(crate) steps: Vec<Step>,
    /// For each step, its place in an order in which every command comes after what it waits for.
    pub(crate) ranks: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Program(pub(crate) Vec<Part>);

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (thread, part) in self.0.iter().enumerate() {
            writeln!(f, "thread {thread}")?;
            for (index, stream) in part.streams.iter().enumerate() {
                writeln!(f, "  stream {index}: {stream:?}")?;
            }
            writeln!(
                f,
                "  events: {:?}",
                part.events.iter().enumerate().collect::<Vec<_>>()
            )?;
            for (index, step) in part.steps.iter().enumerate() {
                write!(f, "  {index:3}  ")?;
                match step {
                    Step::Append(stream, command) => {
                        writeln!(f, "Append to stream {stream}: {command}")?
                    }
                    Step::Record { slot, reset, list } => {
                        let List {
                            kind,
                            engine,
                            in_order,
                            commands,
                        } = list;
                        writeln!(
                            f,
                            "Record {kind:?} {slot}, reset: {reset}, in order: {in_order}, {engine:?}"
                        )?;
                        commands
                            .iter()
                            .try_for_each(|it| writeln!(f, "           {it}"))?;
                    }
                    Step::Update { slot, index, list } => writeln!(
                        f,
                        "Update {index} of list {slot}: {}",
                        list.commands[*index]
                    )?,
                    step => writeln!(f, "{step:?}")?,
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{} {:?}", self.id, self.op)?;
        if !self.waits.is_empty() {
            write!(f, ", waits for {:?}", self.waits)?;
        }
        self.signal
            .map_or(Ok(()), |event| write!(f, ", signals {event}"))
    }
}
