//! A tracer that is attached.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use level_zero_api::ApiId;

use super::instance::LevelZero;
use crate::error::Error;
use crate::hooks::{HookRegistry, HookSet};
use crate::intercept::by_name::is_unwrapped;
use crate::intercept::intel::Bridge;
use crate::library::Kind;
use crate::mechanism::Mechanism;
use crate::os::{at_exit, lock, warn};

const SWITCHED_OFF: &str = "calls were missed, because the tracing layer was switched off, as a later zeInitDrivers or zesInit does; set ZE_ENABLE_TRACING_LAYER=1";

/// Hooks that are attached. Dropping it detaches them.
///
/// Tracers run in the order of attaching, both before and after the call: P1 P2 P3, the call, E1 E2 E3.
/// The exception is one that is [innermost](crate::TracerBuilder::innermost).
///
/// It may be enabled, disabled and dropped at any time, on any thread, and in a hook. None of that
/// waits for calls in flight: they still get their epilogues, and the closures are dropped after them.
#[must_use = "dropping a tracer detaches it"]
pub struct Tracer {
    lz: LevelZero,
    mechanism: Mechanism,
    /// Intel's tracer, unless the mechanism is our wrappers.
    bridge: Option<&'static Bridge>,
    set: Arc<HookSet>,
    hooked: Vec<ApiId>,
    unseen: Vec<ApiId>,
    unknown_functions: Vec<String>,
    panics: Arc<AtomicU64>,
    /// The bridge's gaps before this tracer, and whether a later gap has been reported.
    earlier_gaps: usize,
    is_gap_reported: AtomicBool,
}

impl Tracer {
    /// Attaches the set, unless the mechanism cannot be used or sees none of its functions.
    pub(super) fn new(
        lz: LevelZero,
        mechanism: Mechanism,
        set: &Arc<HookSet>,
        panics: &Arc<AtomicU64>,
        prepare: impl FnOnce(&'static HookRegistry) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (bridge, hooked, mut unseen) = (lz.bridge(mechanism)?, set.functions(), Vec::new());
        if let Some(bridge) = bridge {
            let drivers = lz.drivers()?;
            let is_visible = |id: &ApiId| bridge.visible().binary_search(id).is_ok();
            let bypasses = |&id: &ApiId| drivers.iter().any(|it| it.may_bypass_loader(id));
            let may_fire = |id| is_visible(id) || (mechanism == Mechanism::Zel && bypasses(id));
            if !hooked.is_empty() && !hooked.iter().any(may_fire) {
                let reason = format!(
                    "it sees none of the hooked functions, such as {}",
                    hooked[0]
                );
                return Err(Error::cannot_trace(mechanism, reason));
            }
            unseen.extend(hooked.iter().filter(|id| !is_visible(id) || bypasses(id)));
        }
        let registry = bridge.map_or(lz.library().hooks(), Bridge::hooks);
        prepare(registry)?;
        registry.attach(set)?;
        let sees_process = bridge.is_some() || lz.library().kind() == Kind::Layer;
        Ok(Self {
            lz,
            mechanism,
            bridge,
            set: Arc::clone(set),
            hooked,
            unseen,
            unknown_functions: match sees_process && set.has_hook_on_every_function() {
                true => lz.unknown_functions(),
                false => Vec::new(),
            },
            panics: Arc::clone(panics),
            earlier_gaps: bridge.map_or(0, Bridge::gaps),
            is_gap_reported: AtomicBool::new(false),
        })
    }

    pub(super) fn registry(&self) -> &'static HookRegistry {
        self.bridge.map_or(self.lz.library().hooks(), Bridge::hooks)
    }

    pub(super) fn set(&self) -> &Arc<HookSet> {
        &self.set
    }

    /// The mechanism in use.
    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// The hooked functions whose calls the tracer may miss. That is all of them after a failed
    /// [`check`](Self::check), or in a layer once the program has fetched one of them by name from a third
    /// driver.
    ///
    /// These are the functions that its mechanism cannot see. With Intel's tracers they include those that a
    /// driver gives by name, since other code may have fetched them earlier, and those that are emulated.
    /// Functions that have no [`ApiId`] are in [`unknown_functions`](Self::unknown_functions).
    pub fn unseen(&self) -> &[ApiId] {
        let is_layer = self.lz.library().kind() == Kind::Layer;
        if self.check().is_err() || (is_layer && self.hooked.iter().any(|&id| is_unwrapped(id))) {
            return &self.hooked;
        }
        &self.unseen
    }

    /// Fails if the loader's tracing layer has been switched off since the tracer was attached.
    ///
    /// A loader does that silently in the first `zeInitDrivers` or `zesInit`, unless `ZE_ENABLE_TRACING_LAYER` is 1.
    /// This switches the layer on again where it can, so call it once other code has initialised. If nobody
    /// has asked, a line on stderr says so when the tracer or the process ends.
    pub fn check(&self) -> Result<(), Error> {
        let Some(bridge) = self.bridge.filter(|it| it.is_switchable()) else {
            return Ok(());
        };
        bridge.keep_on(self.lz.library(), self.lz.drivers()?[0]);
        if bridge.gaps() == self.earlier_gaps {
            return Ok(());
        }
        self.is_gap_reported.store(true, Relaxed);
        Err(Error::cannot_trace(self.mechanism, SWITCHED_OFF))
    }

    fn report_gap(&self) {
        if !self.is_gap_reported.load(Relaxed) && self.check().is_err() {
            warn(&format!("level-zero: {SWITCHED_OFF}"));
        }
    }

    /// The functions of a [newer loader](LevelZero::unknown_functions), whose calls bypass the tracer's hooks on
    /// every function.
    ///
    /// It is empty if the tracer has no such hook, or sees only the calls of a [`Driver`](crate::Driver).
    pub fn unknown_functions(&self) -> &[String] {
        &self.unknown_functions
    }

    /// Resumes tracing after [`disable`](Self::disable).
    pub fn enable(&self) {
        self.registry().set_enabled(&self.set, true);
    }

    /// Stops tracing calls that start from now on.
    pub fn disable(&self) {
        self.registry().set_enabled(&self.set, false);
    }

    /// How often its hooks have panicked.
    ///
    /// A panic goes to the panic hook as usual, and then the call goes on. A prologue that has
    /// panicked has no state, so its epilogue does not run.
    pub fn panics(&self) -> u64 {
        self.panics.load(Relaxed)
    }

    /// Leaves it attached until the process ends.
    pub fn keep(self) {
        // Not leaked, which a leak checker would report as the program's fault.
        static KEPT: Mutex<Vec<Arc<Tracer>>> = Mutex::new(Vec::new());
        let tracer = Arc::new(self);
        lock(&KEPT).push(Arc::clone(&tracer));
        if tracer.bridge.is_some_and(Bridge::is_switchable) {
            at_exit(move || tracer.report_gap());
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.report_gap();
        self.registry().detach(&self.set);
    }
}

impl fmt::Debug for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer")
            .field("mechanism", &self.mechanism)
            .finish_non_exhaustive()
    }
}
