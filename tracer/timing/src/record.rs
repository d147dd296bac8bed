//! What a tool receives.
//!
//! A *record* describes one execution of a command. Its *span* is the start and the end on the host's
//! clock, or the reason why the execution is *untimed*. A *sink* is the tool's code that receives records.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use level_zero::{ApiId, CallError, ze};

/// One execution of a command. Times are nanoseconds of the host's clock: see [`now`](crate::now).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// A kernel's own name. Otherwise the function, with the kinds of memory as in
    /// `zeCommandListAppendMemoryCopy(M2D)`: plain Memory, Host, Device or Shared.
    pub name: Arc<str>,
    /// What the command is.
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
    /// Its context, or null if its command list is unknown.
    pub context: ze::ContextHandle,
    /// The kernel that it launched, or null. The program may have destroyed the kernel since.
    pub kernel: ze::KernelHandle,
    /// The timestamps as the device wrote them, in its own ticks. It has them if it has a `span`.
    pub ticks: Option<ze::KernelTimestampResult>,
    /// The [`append_id`](crate::append_id) of the call that appended it. All its executions share that.
    pub append_id: u64,
}

/// Records on their way to the sink. They are boxed, because moving one costs as much as filling it.
pub(crate) type Records = Vec<Box<Record>>;

impl Record {
    /// A record that is unfinished and otherwise empty. Set its fields to test a [`Sink`].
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
            context: ze::ContextHandle::NULL,
            kernel: ze::KernelHandle::NULL,
            ticks: None,
            append_id: 0,
        }
    }

    /// Boxes it in the memory of a free record, if there is one.
    #[inline(always)]
    pub(crate) fn boxed(self, free: &mut Records) -> Box<Self> {
        let Some(mut place) = free.pop() else {
            return Box::new(self);
        };
        *place = self;
        place
    }

    /// Says why it will have no time, unless it was made with a reason.
    pub(crate) fn untimed(mut self, reason: Untimed) -> Box<Self> {
        if self.span == Err(Untimed::Unfinished) {
            self.span = Err(reason);
        }
        Box::new(self)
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
    /// A whole graph, whose capture the timing did not see. It is never timed.
    Graph,
    /// Whatever a regular list held before the timing first saw it. It is never timed.
    List,
    /// A barrier of the program's, if the tool has [asked for those](crate::TimingBuilder::barriers).
    Barrier,
}

macro_rules! reasons {
    ($($(#[$docs:meta])* $name:ident $code:literal $reason:literal;)*) => {
        /// Why an execution has no time. A stale or guessed time would be worse.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Untimed {
            $($(#[$docs])* $name,)*
        }

        impl Untimed {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// A short name for scripts, such as `device-lost`. It never changes.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$name => $code,)*
                }
            }

            /// The reason, as the end of a sentence.
            pub fn reason(self) -> &'static str {
                match self {
                    $(Self::$name => $reason,)*
                }
            }
        }
    };
}

reasons! {
    /// It had not ended when its immediate command list, its context, the timing or the process did.
    Unfinished "unfinished" "it had not ended when its context or the timing did";
    /// The device was lost.
    DeviceLost "device-lost" "the device was lost";
    /// The driver refused an event, a command list or memory of ours.
    NoResources "no-resources" "the driver refused what timing needs";
    /// Too many commands, or too many queries of ours, were in flight.
    TooManyInFlight "too-many-in-flight" "too many commands were in flight";
    /// Its command list or its event was made where the timing could not see it.
    UnknownObject "unknown-object" "its list or event was made out of the tracer's sight";
    /// It is a graph whose capture the timing did not see.
    Immutable "immutable" "it is part of a graph, or of a mutable or cloneable list";
    /// Its command list or graph was submitted to a second queue before it had ended on the first.
    Overlapped "overlapped" "its list ran on two queues at once";
    /// The device never wrote its timestamps.
    BadTimestamps "bad-timestamps" "the driver's timestamps cannot be right";
    /// One call launched it among other kernels, and the device stamps only the whole.
    Batched "batched" "it was launched in one command with other kernels";
    /// It signals the program's own event, which was reset or given to another command too early.
    EventObserved "event-reused" "its event is shared, and may have been overwritten before it was read";
    /// Its command list or graph was submitted again before it had ended, on a queue that only
    /// copies or on an out-of-order immediate command list.
    ExecutedAgain "executed-again" "its command list was submitted again before its timestamps could be read";
    /// It signals an event that cannot have timestamps, on an out-of-order command list or with a command id.
    /// Or it is a barrier that has no event with timestamps, and cannot be lent one.
    EventWithoutTimestamps "event-without-timestamps" "its event has no timestamps, and cannot be replaced";
    /// Its device has no kernel timestamps, as an NPU has none.
    DeviceWithoutTimestamps "device-without-timestamps" "its device has no kernel timestamps";
    /// It, its command list or its event has a descriptor that is newer than this crate.
    UnknownDescriptor "unknown-descriptor" "it, its list or its event has a descriptor that the tracer does not know";
}

impl Untimed {
    /// The reason behind the failure of a call of ours.
    pub(crate) fn of(error: CallError) -> Self {
        match error.status() {
            ze::Result::ERROR_DEVICE_LOST | ze::Result::ERROR_DEVICE_REQUIRES_RESET => {
                Self::DeviceLost
            }
            ze::Result::ERROR_UNINITIALIZED => Self::Unfinished,
            _ => Self::NoResources,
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
/// It runs on the program's threads, and at the exit on a thread of the timing's, where it has 4 s.
/// It must not flush or drop the timing, wait for the device or end the process. Any flush or traced
/// call may run it, so hold none of its locks across those. If it panics, that record is lost.
pub trait Sink: Send + Sync + 'static {
    /// One execution has ended, or has been given up. Each submitted command gets exactly one, unless the
    /// process crashes, or exits in the middle of a traced call.
    ///
    /// It gets one record at a time. While it runs, other threads leave their records for later.
    fn record(&self, record: &Record);

    /// This many commands were handed to a device. Barriers are not counted.
    fn submitted(&self, _commands: u64) {}

    /// Whether what is submitted now is neither counted nor reported.
    fn is_paused(&self) -> bool {
        false
    }

    /// Whether several threads may be in [`record`](Self::record) at once. This is asked once.
    fn is_concurrent(&self) -> bool {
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

    fn is_concurrent(&self) -> bool {
        S::is_concurrent(self)
    }
}
