//! Times every kernel and copy of a Level Zero program on the device, whatever it does with its events.
//!
//! ```
//! use std::{ptr::null_mut, sync::mpsc, time::Duration};
//!
//! use level_zero::{LevelZero, query, ze};
//! use level_zero_timing::{Record, Timing};
//!
//! // This is the software GPU. With a real GPU, call `LevelZero::load()`.
//! let lz = unsafe { LevelZero::from_functions(ze_softgpu::function) }?;
//! let (sender, spans) = mpsc::channel();
//! let timing = Timing::builder().attach(&lz, move |it: &Record| _ = sender.send(it.span))?;
//!
//! // The program copies 4 KiB on an immediate command list.
//! let (driver, from, mut to) = (lz.drivers()?[0], [7u8; 4096], [0u8; 4096]);
//! let (device, desc) = (driver.devices()?[0].handle(), Default::default());
//! unsafe {
//!     let context = query(|out| driver.ze_context_create(driver.handle(), &Default::default(), out))?;
//!     let list = query(|out| driver.ze_command_list_create_immediate(context, device, &desc, out))?;
//!     let (to, from, no_event) = (to.as_mut_ptr().cast(), from.as_ptr().cast(), ze::EventHandle::NULL);
//!     driver.ze_command_list_append_memory_copy(list, to, from, 4096, no_event, 0, null_mut())?;
//! }
//! assert!(timing.flush(Duration::from_secs(5)));
//! assert!(spans.try_recv()?.is_ok_and(|it| it.duration() > Duration::ZERO));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Record`] describes one execution of a command, and a [`Sink`] receives the records. A record has the
//! command's start and end, or the reason why it is [`Untimed`]. The [`EventCache`] can be used without the timing.
//!
//! A device reports a command's start and end through the command's signal event. The timing reads
//! the program's event where that has timestamps, and otherwise lends the command an event.
//! `docs/guides/device-timing.md` has the limits, and `docs/design/architecture.md` the method and a code map.

mod cache;
mod clock;
mod collect;
mod delivery;
mod device;
mod inject;
mod intercept;
mod lease;
mod process;
mod record;
mod registry;
mod thread;
mod track;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use level_zero::{ApiId, Call, Error, LevelZero, Mechanism, Tracer, TracerBuilder};

pub use cache::{Event, EventCache, EventKind};
pub use clock::now;
pub use inject::LaunchSite;
pub use record::{Kind, Record, Sink, Span, Untimed};
pub use thread::append_id;

use collect::Collector;

/// How a [`Timing`] gets to see the program's calls.
#[derive(Debug)]
#[must_use]
pub struct TimingBuilder {
    tracer: TracerBuilder,
    has_barriers: bool,
}

impl TimingBuilder {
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

    /// Also gives the sink one [`Record`] of [`Kind::Barrier`] for each execution of the program's barriers.
    ///
    /// [`Sink::submitted`] does not count them. No command is added for a barrier, so many have no time.
    pub fn barriers(mut self) -> Self {
        self.has_barriers = true;
        self
    }

    /// Gives `sink` one [`Record`] for each execution of a kernel, a copy or a fill.
    ///
    /// It is [innermost](TracerBuilder::innermost), so ordinary tracers on its mechanism see the program's own arguments.
    pub fn attach(self, lz: &LevelZero, sink: impl Sink) -> Result<Timing, Error> {
        let collector = Collector::new(*lz, Arc::new(sink), self.has_barriers);
        let tracer = intercept::hooks(self.tracer, &collector).attach(lz)?;
        // Intel's own tracers cannot answer for the driver.
        let refusals = match tracer.mechanism() {
            Mechanism::Wrappers => Some(intercept::refusals(Arc::clone(&collector)).attach(lz)?),
            _ => None,
        };
        Ok(Timing {
            collector,
            tracer,
            _refusals: refusals,
        })
    }
}

/// Device timing that is attached. Dropping it waits briefly for work in flight, and detaches it.
///
/// The exit does the same, unless it comes in the middle of a traced call. Attach the timing before the
/// program creates its command lists and events.
#[must_use = "dropping it ends the timing"]
pub struct Timing {
    collector: Arc<Collector>,
    tracer: Tracer,
    _refusals: Option<Tracer>,
}

impl Timing {
    /// A builder for a timing.
    pub fn builder() -> TimingBuilder {
        TimingBuilder {
            tracer: Tracer::builder().innermost(),
            has_barriers: false,
        }
    }

    /// The mechanism in use.
    pub fn mechanism(&self) -> Mechanism {
        self.tracer.mechanism()
    }

    /// The functions that the timing needs and its mechanism cannot see. Their commands get no records.
    pub fn unseen(&self) -> &[ApiId] {
        self.tracer.unseen()
    }

    /// As [`Tracer::check`].
    pub fn check(&self) -> Result<(), Error> {
        self.tracer.check()
    }

    /// Reports all that has run, waits up to `timeout` for the rest, and tells whether every record has been delivered.
    ///
    /// The program's own waits report the work that they have waited for.
    pub fn flush(&self, timeout: Duration) -> bool {
        level_zero::untraced(|| self.collector.current().flush(timeout, timeout))
    }

    /// Where a tool may append commands of its own around this launch, such as a metric query. Ask in the
    /// prologue of a later innermost tracer. An untimed list, a graph and a launch with a command id have no such place.
    pub fn launch_site(&self, call: &Call<'_>) -> Option<LaunchSite> {
        intercept::launch_site(&self.collector, call)
    }

    /// Leaves it attached until the process ends.
    pub fn keep(self) {
        // Not leaked, which a leak checker would report as the program's fault.
        static KEPT: Mutex<Vec<Timing>> = Mutex::new(Vec::new());
        level_zero::os::lock(&KEPT).push(self);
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
        level_zero::untraced(|| self.collector.current().finish());
    }
}
