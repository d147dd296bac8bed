//! What a tool receives.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use level_zero::{ApiId, ze};

/// One execution of a command. Times are nanoseconds of the host's clock: see [`now`](crate::now).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// A kernel's own name. Otherwise the function, with the kinds of memory as in
    /// `zeCommandListAppendMemoryCopy(M2D)`: plain Memory, Host, Device or Shared.
    pub name: Arc<str>,
    /// What it is.
    pub kind: Kind,
    /// The function that appended it.
    pub function: ApiId,
    /// Its device, or null if its list is unknown.
    pub device: ze::DeviceHandle,
    /// The device's name.
    pub device_name: Arc<str>,
    /// The address in the handle of the queue, or of the immediate list, that ran it.
    pub queue: usize,
    /// The bytes that it copies or fills, where the call tells.
    pub bytes: u64,
    /// A kernel's number of groups, or zeros if the launch is indirect.
    pub groups: [u32; 3],
    /// The size of each of its groups, or zeros if it was never set.
    pub group_size: [u32; 3],
    /// The system's id of the thread that appended it.
    pub thread: u32,
    /// The call that appended it.
    pub append: Span,
    /// When it was handed to the device. On an immediate list, that is the start of `append`.
    pub submit_ns: u64,
    /// When it ran, or why that is not known.
    pub span: Result<Span, Untimed>,
}

impl Record {
    /// One that is unfinished and otherwise empty. Set its fields to test a [`Sink`].
    pub fn new(name: &str, kind: Kind, function: ApiId) -> Self {
        Self {
            name: name.into(),
            kind,
            function,
            device: ze::DeviceHandle::NULL,
            device_name: Arc::default(),
            queue: 0,
            bytes: 0,
            groups: [0; 3],
            group_size: [0; 3],
            thread: 0,
            append: Span::default(),
            submit_ns: 0,
            span: Err(Untimed::Unfinished),
        }
    }
}

/// From when to when, in nanoseconds of the host's clock: see [`now`](crate::now).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// When it began.
    pub start_ns: u64,
    /// When it ended.
    pub end_ns: u64,
}

impl Span {
    /// How long it lasted.
    pub fn duration(self) -> Duration {
        Duration::from_nanos(self.end_ns.saturating_sub(self.start_ns))
    }
}

/// What a command is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// A kernel.
    Kernel,
    /// A copy of memory or of an image.
    Copy,
    /// A fill.
    Fill,
    /// A whole graph.
    Graph,
    /// Whatever a regular list held before the timing first saw it. It is never timed.
    List,
}

/// Why an execution has no time. A stale or guessed one would be worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Untimed {
    /// It had not ended when its context, the timing or the process did.
    Unfinished,
    /// The device was lost.
    DeviceLost,
    /// The driver would not give an event, or a list or memory of ours.
    NoResources,
    /// Too many commands were in flight.
    TooManyInFlight,
    /// Its list or its event was made where the timing could not see it.
    UnknownObject,
    /// It is a graph, or its list is mutable or cloneable. Our events must not get in there.
    Immutable,
    /// Its list was executed on a second queue, while on the first none of its commands ended for half a second.
    Overlapped,
    /// The driver gave no timestamps, or ones that cannot be this execution's.
    BadTimestamps,
    /// One call launched it among other kernels, and the device stamps only the whole.
    Batched,
    /// It had to signal the program's own event, as one of an IPC pool, and that may have been overwritten first.
    EventObserved,
}

impl Untimed {
    /// The reason, as the end of a sentence.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Unfinished => "it had not ended when its context or the timing did",
            Self::DeviceLost => "the device was lost",
            Self::NoResources => "the driver refused what timing needs",
            Self::TooManyInFlight => "too many commands were in flight",
            Self::UnknownObject => "its list or event was made out of the tracer's sight",
            Self::Immutable => "it is part of a graph, or of a mutable or cloneable list",
            Self::Overlapped => "its list ran on two queues at once",
            Self::BadTimestamps => "the driver's timestamps cannot be right",
            Self::Batched => "it was launched in one command with other kernels",
            Self::EventObserved => {
                "its event is shared, and may have been overwritten before it was read"
            }
        }
    }
}

impl fmt::Display for Untimed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.reason())
    }
}

/// Receives the records. A closure that takes a [`Record`] is one, and so is an `Arc` of a sink that
/// the tool reads later.
///
/// It runs on the program's threads or on the timing's, one at a time. It must not flush or drop the timing, wait
/// for the device or end the process. Any flush or traced call may run it, so hold no lock of its own across one.
/// At the exit it has 4 s for what is left. If it panics, that record is lost.
pub trait Sink: Send + Sync + 'static {
    /// One execution has ended, or has been given up. Each submitted command gets exactly one, unless the
    /// process crashes, or exits in the middle of a traced call.
    fn record(&self, record: &Record);

    /// This many commands were handed to a device.
    fn submitted(&self, _commands: u64) {}

    /// Whether what is submitted now is neither counted nor reported.
    fn is_paused(&self) -> bool {
        false
    }
}

impl<F: Fn(&Record) + Send + Sync + 'static> Sink for F {
    fn record(&self, record: &Record) {
        self(record);
    }
}

impl<S: Sink + ?Sized> Sink for Arc<S> {
    fn record(&self, record: &Record) {
        S::record(self, record);
    }

    fn submitted(&self, commands: u64) {
        S::submitted(self, commands);
    }

    fn is_paused(&self) -> bool {
        S::is_paused(self)
    }
}
