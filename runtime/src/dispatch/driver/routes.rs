//! Finding out how a driver offers a function.
//!
//! A [`Route`] is what the user is told. A `Candidate` is a route that may work, with all that a call needs to
//! try it.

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
    /// Only a call can tell. The loader exports the function, but the driver's release is unknown.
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
enum Candidate {
    Table(RawFn),
    Named(ApiId, RawFn, Translation),
    Emulated(Arc<Emulation>),
}

impl Candidate {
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
    /// For each function, the first candidate that has worked.
    proven: Box<[OnceLock<Candidate>]>,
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

/// Whether the call's result may only mean that the driver lacks the function.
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

/// Whether a result proves that the driver has the function. An error does not: it may come from a validation
/// layer.
///
/// Besides `SUCCESS` these are `NOT_READY`, warnings, the answers of queries, and a driver's own codes.
fn is_from_the_function(status: ze::Result) -> bool {
    status.name().is_none_or(|name| !name.contains("ERROR"))
}

impl Dispatcher {
    /// Every route that may work, in order. Each is looked up only when the iterator reaches it.
    fn candidates(&self, id: ApiId) -> impl Iterator<Item = Candidate> {
        let emulated =
            std::iter::once_with(move || self.emulation(id, &[]).map(Candidate::Emulated));
        self.table(id)
            .map(Candidate::Table)
            .into_iter()
            .chain(self.named(id))
            .chain(emulated.flatten())
    }

    fn named(&self, id: ApiId) -> impl Iterator<Item = Candidate> {
        [id].into_iter()
            .chain(id.aliases())
            .filter_map(move |name| {
                let function = self.by_name(name)?;
                let translation = match self.is_wrapped() {
                    true => Translation::of(self.library, name)?,
                    false => Translation::default(),
                };
                Some(Candidate::Named(name, function, translation))
            })
    }

    /// The function's emulation, if each function that it needs may have a route. `waiting` has the functions
    /// being resolved, to break cycles.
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
                // If the driver's file lacks the table's getter, its release says nothing about the function.
                if is_offered && self.library.lacks_getter(id) {
                    return None;
                }
                Some(is_offered)
            }
        }
    }

    pub(super) fn route(&self, id: ApiId) -> Route {
        if let Some(candidate) = self.routes.proven[id.index()].get() {
            return candidate.route(id);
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
                .candidates(id)
                .find(|candidate| !matches!(candidate, Candidate::Table(_)))
                .map_or(missing, |candidate| candidate.route(id)),
        }
    }

    /// Makes the call by the first route that accepts it.
    ///
    /// No error is cached, since a refusal may depend on the arguments. If the cached route
    /// refuses a call, the other routes are tried again.
    ///
    /// # Safety
    ///
    /// The call must not have been made yet.
    #[inline(never)]
    pub(super) unsafe fn find_route(&self, call: &mut api::Call<'_>) -> Cause {
        let (id, proven) = (call.id(), &self.routes.proven[call.id().index()]);
        let remembered = proven.get().map(|candidate| candidate.route(id));
        if proven
            .get()
            // SAFETY: a candidate that refuses has not made the call.
            .is_some_and(|candidate| unsafe { self.try_route(candidate, call) })
        {
            if let Some(candidate @ Candidate::Table(_)) = proven.get() {
                self.remember(id, candidate);
            }
            return Cause::Driver;
        }
        let mut refusal = call.status();
        for candidate in self
            .candidates(id)
            .filter(|candidate| Some(candidate.route(id)) != remembered)
        {
            // SAFETY: as above.
            if unsafe { self.try_route(&candidate, call) } {
                if call.status().is_some_and(is_from_the_function) {
                    let candidate = proven.get_or_init(|| candidate);
                    // An alias may refuse arguments that the real function accepts, so the alias must not hide
                    // that function.
                    if refusal.is_none() || !matches!(candidate.route(id), Route::Alias(_)) {
                        self.remember(id, candidate);
                    }
                }
                return Cause::Driver;
            }
            if !matches!(candidate, Candidate::Table(_)) || self.in_table(id) != Some(false) {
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

    /// Tries one route, and returns whether it accepted the call.
    ///
    /// # Safety
    ///
    /// The call must not have been made yet.
    unsafe fn try_route(&self, candidate: &Candidate, call: &mut api::Call<'_>) -> bool {
        // SAFETY: each candidate implements this function, and the rest is the caller's promise.
        unsafe {
            match candidate {
                Candidate::Table(function) => call.invoke(*function),
                Candidate::Named(_, function, translation) => {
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
                Candidate::Emulated(emulation) => {
                    (self.library.hooks()).muted(|| emulation.run(self.driver(), call))
                }
            }
        }
        if is_initialisation(call.id()) {
            self.library.restore_tracing();
        }
        !may_be_absent(call)
    }

    fn remember(&self, id: ApiId, candidate: &Candidate) {
        match candidate {
            // Never cached: after each initialisation, tracing must be switched on again.
            Candidate::Table(_) if is_initialisation(id) => {}
            Candidate::Table(function) => self.resolved[id].set(Some(*function)),
            Candidate::Named(_, function, translation) if translation.is_empty() => {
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
