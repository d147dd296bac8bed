//! Finding out how a driver offers a function.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::sync::{Arc, Mutex, OnceLock};

use level_zero_api::{self as api, ApiId, DriverRelease, Function, OfferRoute, RawFn, Version, ze};

use super::Dispatcher;
use super::emulation::{self, Emulation};
use crate::decode::Handles;
use crate::dispatch::translation::Translation;
use crate::error::Cause;
use crate::hooks::untraced;
use crate::library::{Kind, is_initialisation, query};
use crate::os::lock;

/// How calls of a function reach a driver. The routes are tried in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// Through the driver's dispatch table.
    Table,
    /// Through `zeDriverGetExtensionFunctionAddress`.
    ByName,
    /// As this other function, which the driver gives by name.
    Alias(ApiId),
    /// Through other functions.
    Emulated,
    /// Not at all.
    #[non_exhaustive]
    Missing {
        /// The version of the spec that added it.
        since: Version,
        /// The first release of Intel's GPU driver that has it.
        first_driver: Option<DriverRelease>,
    },
    /// Only a call can tell: the loader exports it, which says nothing of a driver that we do not know.
    Unknown,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table => f.pad("table"),
            Self::ByName => f.pad("by name"),
            Self::Alias(alias) => f.pad(&format!("as {alias}")),
            Self::Emulated => f.pad("emulated"),
            Self::Missing { .. } => f.pad("missing"),
            Self::Unknown => f.pad("unknown"),
        }
    }
}

/// A route that may work.
#[derive(Clone)]
enum Way {
    Table(RawFn),
    Named(ApiId, RawFn, Translation),
    Emulated(Arc<Emulation>),
}

impl Way {
    fn route(&self, id: ApiId) -> Route {
        match *self {
            Self::Table(_) => Route::Table,
            Self::Named(name, ..) if name == id => Route::ByName,
            Self::Named(alias, ..) => Route::Alias(alias),
            Self::Emulated(_) => Route::Emulated,
        }
    }
}

pub(super) struct Routes {
    /// For each function, the first way that has worked.
    proven: Box<[OnceLock<Way>]>,
    emulations: Mutex<BTreeMap<ApiId, Arc<Emulation>>>,
}

impl Routes {
    pub(super) fn new() -> Self {
        let routes = Self {
            proven: ApiId::ALL.iter().map(|_| OnceLock::new()).collect(),
            emulations: Mutex::default(),
        };
        routes.emulate(emulation::launch_with_arguments());
        routes
    }

    pub(super) fn emulate(&self, emulation: Emulation) {
        lock(&self.emulations).insert(emulation.function, Arc::new(emulation));
    }
}

/// Whether an answer may mean no more than that the function is not there.
///
/// For a null slot, a loader gives any of three codes. A function that returns a value gives null.
fn may_be_absent(call: &api::Call<'_>) -> bool {
    match call.status() {
        Some(
            ze::Result::ERROR_UNSUPPORTED_FEATURE
            | ze::Result::ERROR_UNSUPPORTED_VERSION
            | ze::Result::ERROR_UNINITIALIZED,
        ) => true,
        Some(ze::Result::ERROR_UNKNOWN) => call.id().returns().name() != "ze_result_t",
        _ => false,
    }
}

/// Whether an answer shows that the function is there. An error may be a validation layer's.
///
/// Besides `SUCCESS` these are `NOT_READY`, warnings, the answers of queries, and a driver's own codes.
fn is_from_the_function(status: ze::Result) -> bool {
    status.name().is_none_or(|name| !name.contains("ERROR"))
}

impl Dispatcher {
    /// Every way that may work, in order. Each is looked for only when it is reached.
    fn ways(&self, id: ApiId) -> impl Iterator<Item = Way> {
        let emulated = std::iter::once_with(move || self.emulation(id, &[]).map(Way::Emulated));
        self.table(id)
            .map(Way::Table)
            .into_iter()
            .chain(self.named(id))
            .chain(emulated.flatten())
    }

    fn named(&self, id: ApiId) -> impl Iterator<Item = Way> {
        [id].into_iter()
            .chain(id.aliases())
            .filter_map(move |name| {
                let function = self.by_name(name)?;
                let translation = match self.is_wrapped() {
                    true => Translation::of(self.library, name)?,
                    false => Translation::default(),
                };
                Some(Way::Named(name, function, translation))
            })
    }

    /// Its emulation, if all that it needs may be there without any of the `waiting` functions.
    fn emulation(&self, id: ApiId, waiting: &[ApiId]) -> Option<Arc<Emulation>> {
        let emulation = lock(&self.routes.emulations).get(&id).cloned()?;
        let waiting = [waiting, &[id]].concat();
        let is_there = |&need: &ApiId| {
            self.in_table(need) != Some(false)
                || self.named(need).next().is_some()
                || (!waiting.contains(&need) && self.emulation(need, &waiting).is_some())
        };
        emulation.needs.iter().all(is_there).then_some(emulation)
    }

    fn is_named(&self, id: ApiId) -> bool {
        [id].into_iter()
            .chain(id.aliases())
            .any(|name| self.by_name(name).is_some())
    }

    pub(super) fn by_name(&self, name: ApiId) -> Option<RawFn> {
        let look_up = ze::DriverGetExtensionFunctionAddress::restore(
            self.table(ApiId::zeDriverGetExtensionFunctionAddress)?,
        );
        let address = untraced(|| {
            // SAFETY: the handle is this driver's, and the name is a string.
            query(|out| unsafe { look_up(self.handle, name.c_name().as_ptr(), out) }.check())
        });
        // SAFETY: the address is null or a function's.
        unsafe { std::mem::transmute::<*mut c_void, Option<RawFn>>(address.ok()?) }
    }

    /// Whether the driver's table has the function, if that can be known without a call.
    fn in_table(&self, id: ApiId) -> Option<bool> {
        match (self.library.functions()[id].get(), self.library.kind()) {
            (None, _) => Some(false),
            (Some(_), Kind::Driver) => Some(true),
            (Some(_), _) => {
                let release = self.release()?;
                let mut offers = id.offers().iter();
                let is_offered =
                    offers.any(|it| it.route == OfferRoute::Table && it.includes(release));
                // A driver that lacks the getter is not as its release would be.
                if is_offered && self.library.is_doubtful(id) {
                    return None;
                }
                Some(is_offered)
            }
        }
    }

    pub(super) fn route(&self, id: ApiId) -> Route {
        if let Some(way) = self.routes.proven[id.index()].get() {
            return way.route(id);
        }
        let missing = Route::Missing {
            since: id.availability().since(),
            first_driver: id.first_driver(),
        };
        match self.in_table(id) {
            _ if self.library.is_ending() => Route::Unknown,
            None => Route::Unknown,
            Some(true) => Route::Table,
            Some(false) => self
                .ways(id)
                .find(|way| !matches!(way, Way::Table(_)))
                .map_or(missing, |way| way.route(id)),
        }
    }

    /// Makes the call by the first way that takes it.
    ///
    /// No error is remembered. So a refusal that depends on the arguments closes no way: if the
    /// remembered one refuses some call, the others get their turn again.
    ///
    /// # Safety
    ///
    /// The call must not have been made yet.
    #[inline(never)]
    pub(super) unsafe fn find_route(&self, call: &mut api::Call<'_>) -> Cause {
        let (id, proven) = (call.id(), &self.routes.proven[call.id().index()]);
        let remembered = proven.get().map(|way| way.route(id));
        if proven
            .get()
            // SAFETY: a way that refuses has not made the call.
            .is_some_and(|way| unsafe { self.take(way, call) })
        {
            if let Some(way @ Way::Table(_)) = proven.get() {
                self.remember(id, way);
            }
            return Cause::Driver;
        }
        let mut refusal = call.status();
        for way in self
            .ways(id)
            .filter(|way| Some(way.route(id)) != remembered)
        {
            // SAFETY: as above.
            if unsafe { self.take(&way, call) } {
                if call.status().is_some_and(is_from_the_function) {
                    let way = proven.get_or_init(|| way);
                    // An alias may refuse what the function itself takes, so that keeps its turn.
                    if refusal.is_none() || !matches!(way.route(id), Route::Alias(_)) {
                        self.remember(id, way);
                    }
                }
                return Cause::Driver;
            }
            if !matches!(way, Way::Table(_)) || self.in_table(id) != Some(false) {
                refusal = refusal.or(call.status());
            }
        }
        call.fail(refusal.unwrap_or(ze::Result::ERROR_UNSUPPORTED_FEATURE));
        match refusal {
            Some(_) if remembered.is_none() && self.in_table(id).is_none() => Cause::MaybeMissing,
            Some(_) => Cause::Driver,
            None if self.is_named(id) => Cause::Untranslatable,
            None => Cause::Missing,
        }
    }

    /// Tries one way, and tells whether it took the call.
    ///
    /// # Safety
    ///
    /// The call must not have been made yet.
    unsafe fn take(&self, way: &Way, call: &mut api::Call<'_>) -> bool {
        // SAFETY: each way implements this function, and the rest is the caller's promise.
        unsafe {
            match way {
                Way::Table(function) => call.invoke(*function),
                Way::Named(_, function, translation) => {
                    let invoke = |call: &mut api::Call<'_>| {
                        translation.invoke(self.library, call, *function)
                    };
                    match self.library.zel_hooks() {
                        Some(hooks) => {
                            _ = hooks.trace(call.forget_result(), Handles::Loader, invoke)
                        }
                        None => invoke(call),
                    }
                }
                Way::Emulated(emulation) => {
                    (self.library.hooks()).muted(|| emulation.run(self.driver(), call))
                }
            }
        }
        if is_initialisation(call.id()) {
            self.library.restore_tracing();
        }
        !may_be_absent(call)
    }

    fn remember(&self, id: ApiId, way: &Way) {
        match way {
            // These have to come back here each time.
            Way::Table(_) if is_initialisation(id) => {}
            Way::Table(function) => self.resolved[id].set(Some(*function)),
            Way::Named(_, function, translation) if translation.is_empty() => {
                self.resolved[id].set(Some(*function));
                // Either this thread sees the hooks, or `unresolve` sees the function.
                fence(SeqCst);
                if self.library.zel_hooks().is_some() {
                    self.resolved[id].set(None);
                }
            }
            _ => {}
        }
    }
}
