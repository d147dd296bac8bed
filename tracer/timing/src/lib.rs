//! Times every kernel and copy of a Level Zero program on the device, whatever it does with its events.
//!
//! ```no_run
//! use level_zero::LevelZero;
//! use level_zero_timing::{Record, Timing};
//!
//! let lz = LevelZero::load()?;
//! let timing = Timing::builder().attach(&lz, |record: &Record| match &record.span {
//!     Ok(span) => eprintln!("{}: {:?}", record.name, span.duration()),
//!     Err(reason) => eprintln!("{}: untimed, because {reason}", record.name),
//! })?;
//! // Create lists, and launch kernels.
//! timing.flush(std::time::Duration::from_secs(1));
//! # Ok::<(), level_zero::Error>(())
//! ```
//!
//! Each command signals an event of ours, and a barrier behind it signals the program's.
//! `docs/device-timing.md` has the rest.

mod append;
mod attendant;
mod batch;
mod cache;
mod clock;
mod collect;
mod describe;
mod device_query;
mod execute;
mod flush;
mod forward;
mod hooks;
mod lists;
mod objects;
mod opaque;
mod own_stamps;
mod parting;
mod prelude;
mod process;
mod readback;
mod record;
mod roles;
mod sequel;
mod signallers;
mod state;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use level_zero::{ApiId, Error, LevelZero, Mechanism, Tracer, TracerBuilder};

pub use cache::{Event, EventCache, EventKind};
pub use clock::now;
pub use record::{Kind, Record, Sink, Span, Untimed};

use state::Shared;

/// How a [`Timing`] gets to see the program's calls.
#[derive(Debug)]
#[must_use]
pub struct TimingBuilder(TracerBuilder);

impl TimingBuilder {
    /// As [`TracerBuilder::whole_process`].
    pub fn whole_process(self) -> Self {
        Self(self.0.whole_process())
    }

    /// As [`TracerBuilder::mechanism`].
    pub fn mechanism(self, mechanism: Mechanism) -> Self {
        Self(self.0.mechanism(mechanism))
    }

    /// Gives `sink` one [`Record`] for each execution of a kernel, a copy or a fill.
    ///
    /// It is [innermost](TracerBuilder::innermost), so ordinary tracers on its mechanism see the program's own arguments.
    pub fn attach(self, lz: &LevelZero, sink: impl Sink) -> Result<Timing, Error> {
        let shared = Shared::new(*lz, Box::new(sink));
        Ok(Timing {
            tracer: hooks::add(self.0, &shared).attach(lz)?,
            shared,
        })
    }
}

/// Device timing that is attached. Dropping it waits briefly for work in flight, and detaches it.
///
/// So does the end of the process, unless that comes in the middle of a traced call. Attach it before the program creates its lists and events.
#[must_use = "dropping it ends the timing"]
pub struct Timing {
    shared: Arc<Shared>,
    tracer: Tracer,
}

impl Timing {
    /// Starts on a timing.
    pub fn builder() -> TimingBuilder {
        TimingBuilder(Tracer::builder().innermost())
    }

    /// The mechanism in use.
    pub fn mechanism(&self) -> Mechanism {
        self.tracer.mechanism()
    }

    /// The functions that it watches and its mechanism cannot see. What they append is not counted.
    pub fn unseen(&self) -> &[ApiId] {
        self.tracer.unseen()
    }

    /// Reports all that has run, waits up to `timeout` for the rest, and tells whether none is left.
    ///
    /// The program's own waits and queries do this too.
    pub fn flush(&self, timeout: Duration) -> bool {
        level_zero::untraced(|| self.shared.flush(timeout, timeout))
    }

    /// Leaves it attached until the process ends.
    pub fn keep(self) {
        Box::leak(Box::new(self));
    }
}

impl fmt::Debug for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timing")
            .field("mechanism", &self.mechanism())
            .finish_non_exhaustive()
    }
}

impl Drop for Timing {
    fn drop(&mut self) {
        if let Some(is_idle) = self.shared.finish() {
            level_zero::untraced(|| self.shared.lock().map(|mut it| it.tear_down(is_idle)));
        }
    }
}
