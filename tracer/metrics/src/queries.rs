//! The metrics of each kernel.
//!
//! A *query* counts a group between a begin and an end in a command list. [`Queries`] puts those around each
//! launch, and reads the query when the timing reports the kernel.

use std::fmt;
use std::sync::{Arc, Mutex};

use level_zero::os::lock;
use level_zero::{Device, LevelZero, Mechanism, Tracer, TracerBuilder, query, untraced};
use level_zero_timing::{Record, Sink, Timing, TimingBuilder};

use crate::error::{Error, NoValues};
use crate::group::{Group, Sampling};
use crate::hooks;
use crate::pool::Pool;
use crate::tracker::{Counts, Tracker};
use crate::values::Values;

/// Receives each record of the timing, with its kernel's values. A closure that takes both is one.
///
/// The rules of a [`Sink`] hold, and several threads may be in it at once.
pub trait QuerySink: Send + Sync + 'static {
    /// One execution has ended, or has been given up. A copy, a fill or a barrier has [`NoValues::NoKernel`].
    fn record(&self, record: &Record, values: Result<Values<'_>, NoValues>);

    /// As [`Sink::submitted`].
    fn submitted(&self, _commands: u64) {}

    /// As [`Sink::is_paused`]. While it is, a kernel on an immediate command list gets no query.
    fn is_paused(&self) -> bool {
        false
    }
}

impl<F: Fn(&Record, Result<Values<'_>, NoValues>) + Send + Sync + 'static> QuerySink for F {
    fn record(&self, record: &Record, values: Result<Values<'_>, NoValues>) {
        self(record, values);
    }
}

/// Device timing with a metric query around each kernel. Dropping it ends both.
///
/// **A query serialises kernels.** Each waits for all earlier commands of its command list, and holds up all later ones.
#[must_use = "dropping it ends the queries"]
pub struct Queries {
    /// It is `None` while the queries are dropped.
    timing: Option<Arc<Timing>>,
    tracker: Arc<Tracker>,
    _tracers: [Tracer; 3],
}

/// Which group [`Queries`] reads, and how it gets to see the program's calls.
#[derive(Debug)]
#[must_use]
pub struct QueriesBuilder {
    group: String,
    tracer: TracerBuilder,
    timing: TimingBuilder,
}

impl QueriesBuilder {
    /// As [`TracerBuilder::whole_process`].
    pub fn whole_process(mut self) -> Self {
        self.tracer = self.tracer.whole_process();
        self
    }

    /// As [`TracerBuilder::mechanism`].
    pub fn mechanism(mut self, mechanism: Mechanism) -> Self {
        self.tracer = self.tracer.mechanism(mechanism);
        self
    }

    /// As [`TimingBuilder::barriers`]. A barrier gets no query.
    pub fn barriers(mut self) -> Self {
        self.timing = self.timing.barriers();
        self
    }

    /// Attaches a [`Timing`], and gives `sink` each of its records, with the kernel's values.
    ///
    /// It fails if no device has the group. In a layer, where Level Zero has not started, [`Queries::error`] tells that later.
    pub fn attach(self, lz: &LevelZero, sink: impl QuerySink) -> Result<Queries, Error> {
        untraced(|| check_group(lz, &self.group))?;
        let (tracker, sink) = (Arc::new(Tracker::new(*lz, &self.group)), Arc::new(sink));
        let ends = hooks::ends(self.tracer, Arc::clone(&tracker)).attach(lz)?;
        let reader = Reader(Arc::clone(&tracker), Arc::clone(&sink));
        let timing = Arc::new(self.timing.mechanism(ends.mechanism()).attach(lz, reader)?);
        let builder = || Tracer::builder().innermost().mechanism(ends.mechanism());
        let is_paused: hooks::IsPaused = Arc::new(move || sink.is_paused());
        let lists = hooks::lists(builder(), Arc::clone(&tracker), Arc::clone(&is_paused));
        let begins = hooks::begins(
            builder(),
            Arc::clone(&tracker),
            Arc::downgrade(&timing),
            is_paused,
        );
        let (lists, begins) = (lists.attach(lz)?, begins.attach(lz)?);
        Ok(Queries {
            _tracers: [begins, lists, ends],
            timing: Some(timing),
            tracker,
        })
    }
}

impl Queries {
    /// A builder for queries of the group with this name. Attach them before the program creates its command lists and events.
    pub fn builder(group: &str) -> QueriesBuilder {
        QueriesBuilder {
            group: group.to_owned(),
            tracer: Tracer::builder().innermost(),
            timing: Timing::builder(),
        }
    }

    /// The timing, to flush it or to ask what it sees.
    pub fn timing(&self) -> &Timing {
        self.timing.as_ref().expect("it is not being dropped")
    }

    /// The executions of kernels that the sink has had so far.
    pub fn counts(&self) -> Counts {
        self.tracker.counts()
    }

    /// Why a device could not be given queries, and what to do about that. It is the first such error.
    pub fn error(&self) -> Option<Error> {
        self.tracker.error()
    }

    /// Leaves it attached until the process ends.
    pub fn keep(self) {
        // Not leaked, which a leak checker would report as the program's fault.
        static KEPT: Mutex<Vec<Queries>> = Mutex::new(Vec::new());
        lock(&KEPT).push(self);
    }

    /// Tries whether this process can have queries of the group on a device. It runs no kernel.
    pub fn check(device: Device, group: &str) -> Result<(), Error> {
        let (ze, group) = (
            device.driver(),
            Group::find(device, group, Sampling::EventBased)?,
        );
        // SAFETY: the context is ours, and outlives the pool, none of whose queries is used.
        untraced(|| unsafe {
            let context = query(|out| ze.ze_context_create(ze.handle(), &Default::default(), out))?;
            let outcome = Pool::new(group, context).map(|pool| pool.close(true));
            let _ = ze.ze_context_destroy(context);
            outcome
        })
    }
}

impl fmt::Debug for Queries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queries")
            .field("group", &self.tracker.group())
            .finish_non_exhaustive()
    }
}

/// Fails if there are devices, and none has the group. A device that has other groups tells more.
fn check_group(lz: &LevelZero, name: &str) -> Result<(), Error> {
    let (drivers, mut failure) = (lz.drivers().unwrap_or_default(), None);
    for device in drivers
        .iter()
        .flat_map(|it| it.devices().unwrap_or_default())
    {
        match Group::find(device, name, Sampling::EventBased) {
            Ok(_) => return Ok(()),
            Err(error @ Error::UnknownGroup { .. }) => failure = Some(error),
            Err(error) => _ = failure.get_or_insert(error),
        }
    }
    failure.map_or(Ok(()), Err)
}

impl Drop for Queries {
    fn drop(&mut self) {
        // A hook has the timing for a moment, and must not be the one to end it.
        while let Some(Err(shared)) = self.timing.take().map(Arc::try_unwrap) {
            if self.tracker.is_forked() {
                return std::mem::forget(shared);
            }
            self.timing = Some(shared);
            std::thread::yield_now();
        }
        untraced(|| self.tracker.close());
    }
}

/// Reads each kernel's query on the way to the tool's sink.
struct Reader<S>(Arc<Tracker>, Arc<S>);

impl<S: QuerySink> Sink for Reader<S> {
    fn record(&self, record: &Record) {
        self.0.read(record, |values| self.1.record(record, values));
    }

    fn submitted(&self, commands: u64) {
        self.1.submitted(commands);
    }

    fn is_paused(&self) -> bool {
        self.1.is_paused()
    }

    /// A record that waited in a backlog could find its query overwritten.
    fn is_concurrent(&self) -> bool {
        true
    }
}
