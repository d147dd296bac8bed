//! A tracer for C callbacks, with the life cycle of `zelTracer` and `zetTracerExp`.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use level_zero_api::{ApiId, RawFn, ze, zel};

use super::builder::TracerBuilder;
use super::instance::LevelZero;
use super::tracer::Tracer;
use crate::decode::Call;
use crate::error::Error;
use crate::hooks::{Callbacks, Filter, Hook, HookRegistry, HookSet, is_inside_call};
use crate::os::lock;

/// How long destroying waits for calls in flight. A call may be waiting for the very thread that destroys.
const DESTROY_TIMEOUT: Duration = Duration::from_secs(2);

/// The tracers that have not been destroyed, by their handles.
static LIVE: Mutex<BTreeMap<usize, CallbackTracer>> = Mutex::new(BTreeMap::new());

/// A tracer whose hooks are C functions with the signature of `zelTracer`'s callbacks.
///
/// It starts disabled, and lives until it is [destroyed](Self::destroy). Tracers run in the order of enabling.
/// A clone is the same tracer.
#[derive(Clone)]
pub struct CallbackTracer(Arc<Shared>);

struct Shared {
    /// The initial callbacks and user data of each function.
    unset: Callbacks,
    filter: Option<Filter>,
    /// The process that made it.
    process: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    callbacks: BTreeMap<ApiId, Callbacks>,
    is_enabled: bool,
    /// It is `None` while the tracer is disabled or has no callback.
    tracer: Option<Tracer>,
    /// The hooks from earlier times when the tracer was enabled. Calls in flight may still be using them.
    detached: Vec<(&'static HookRegistry, Weak<HookSet>)>,
}

impl CallbackTracer {
    /// Creates a tracer with no callbacks. Callbacks that are registered later receive `user_data`.
    pub fn create(user_data: *mut c_void) -> Self {
        Self::new(user_data, None)
    }

    /// As [`create`](Self::create). Its callbacks run only for a call that `is_wanted`, which is asked before the prologue.
    pub fn create_filtered(
        user_data: *mut c_void,
        is_wanted: impl Fn(&Call<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::new(user_data, Some(Arc::new(is_wanted)))
    }

    fn new(user_data: *mut c_void, filter: Option<Filter>) -> Self {
        let tracer = Self(Arc::new(Shared {
            unset: Callbacks {
                user_data,
                ..Callbacks::default()
            },
            filter,
            process: std::process::id(),
            state: Mutex::default(),
        }));
        lock(&LIVE).insert(tracer.handle().addr(), tracer.clone());
        tracer
    }

    /// The tracer's handle, for C.
    pub fn handle(&self) -> *mut c_void {
        Arc::as_ptr(&self.0).cast_mut().cast()
    }

    /// The tracer behind a handle, or the error for a handle that is null, none of ours, or destroyed.
    pub fn from_handle(handle: *mut c_void) -> Result<Self, ze::Result> {
        if handle.is_null() {
            return Err(ze::Result::ERROR_INVALID_NULL_HANDLE);
        }
        let tracer = lock(&LIVE).get(&handle.addr()).cloned();
        tracer.ok_or(ze::Result::ERROR_INVALID_ARGUMENT)
    }

    fn change(
        &self,
        function: ApiId,
        change: impl FnOnce(&mut Callbacks),
    ) -> Result<(), ze::Result> {
        let mut state = lock(&self.0.state);
        if state.is_enabled {
            return Err(ze::Result::ERROR_INVALID_ARGUMENT);
        }
        change(state.callbacks.entry(function).or_insert(self.0.unset));
        Ok(())
    }

    /// Sets or clears one callback. It gives `ERROR_INVALID_ARGUMENT` while the tracer is enabled.
    ///
    /// # Safety
    ///
    /// The callback must have the type of this function's. It must be sound to run on any thread, with the
    /// user data, until the tracer has been destroyed.
    pub unsafe fn register(
        &self,
        function: ApiId,
        phase: zel::TracerReg,
        callback: Option<RawFn>,
    ) -> Result<(), ze::Result> {
        self.change(function, |callbacks| match phase {
            zel::TracerReg::REGISTER_PROLOGUE => callbacks.prologue = callback,
            // Intel's layer takes any other value for the epilogue too.
            _ => callbacks.epilogue = callback,
        })
    }

    /// As [`register`](Self::register) for each function of API 1.0, the null callbacks of the table included.
    ///
    /// # Safety
    ///
    /// As for [`register`](Self::register), and the table must be null or valid.
    pub unsafe fn register_table(
        &self,
        phase: zel::TracerReg,
        table: *const ze::Callbacks,
    ) -> Result<(), ze::Result> {
        if table.is_null() {
            return Err(ze::Result::ERROR_INVALID_NULL_POINTER);
        }
        for &function in ApiId::ALL {
            if let Some(slot) = function.callback_slot() {
                // SAFETY: the struct is an array of optional callbacks, and the rest is the caller's promise.
                unsafe {
                    self.register(
                        function,
                        phase,
                        table.cast::<Option<RawFn>>().add(slot).read(),
                    )
                }?;
            }
        }
        Ok(())
    }

    /// Gives the callbacks of one function other user data. It fails as [`register`](Self::register) does.
    ///
    /// # Safety
    ///
    /// The function's callbacks must be sound to run with it.
    pub unsafe fn set_user_data(
        &self,
        function: ApiId,
        user_data: *mut c_void,
    ) -> Result<(), ze::Result> {
        self.change(function, |callbacks| callbacks.user_data = user_data)
    }

    /// Attaches the callbacks as `builder` says, unless the tracer is enabled already.
    pub fn enable(&self, lz: &LevelZero, builder: TracerBuilder) -> Result<(), Error> {
        let mut state = lock(&self.0.state);
        let mut used = Vec::from_iter(&state.callbacks);
        used.retain(|(_, it)| it.prologue.is_some() || it.epilogue.is_some());
        if !state.is_enabled && !used.is_empty() {
            // SAFETY: the promise of `register`, and destroying closes the hooks.
            let hook = |(&id, &callbacks)| unsafe {
                Hook::callbacks(id, callbacks, self.0.filter.clone())
            };
            let builder = used
                .into_iter()
                .map(hook)
                .fold(builder, TracerBuilder::with);
            state.tracer = Some(builder.attach(lz)?);
        }
        state.is_enabled = true;
        Ok(())
    }

    /// Stops tracing calls that start from now on. Calls in flight still get their epilogues.
    pub fn disable(&self) {
        let mut state = lock(&self.0.state);
        state.is_enabled = false;
        state.detached.retain(|(_, set)| set.strong_count() > 0);
        if let Some(tracer) = state.tracer.take() {
            state
                .detached
                .push((tracer.registry(), Arc::downgrade(tracer.set())));
        }
    }

    /// What `read` gives for the attached [`Tracer`]. There is none while it is disabled or has no callback.
    pub fn with_tracer<T>(&self, read: impl FnOnce(&Tracer) -> T) -> Option<T> {
        lock(&self.0.state).tracer.as_ref().map(read)
    }

    /// Ends the tracer. Once this returns, none of its callbacks starts, and none is running on another thread.
    ///
    /// It gives `ERROR_HANDLE_OBJECT_IN_USE` while the tracer is enabled. It waits for up to 2 s for calls
    /// in flight to get their epilogues, and then for as long as one of those calls is in a hook of any tracer.
    /// Inside a callback it does not wait for calls, and waits for other threads' callbacks for at most 2 s,
    /// since those may be waiting for this thread. Only then may a callback still be running afterwards.
    pub fn destroy(self) -> Result<(), ze::Result> {
        let mut state = lock(&self.0.state);
        if state.is_enabled {
            return Err(ze::Result::ERROR_HANDLE_OBJECT_IN_USE);
        }
        lock(&LIVE).remove(&self.handle().addr());
        // A clone can still be enabled, or be destroyed on another thread, which then has to wait too.
        state.callbacks.clear();
        let detached = state.detached.clone();
        drop(state);

        // The child of a fork inherits calls in flight, but not their threads, so those calls never end.
        let may_wait = !is_inside_call() && std::process::id() == self.0.process;
        let is_in_flight = || detached.iter().any(|(_, set)| set.strong_count() > 0);
        if may_wait {
            wait_while(DESTROY_TIMEOUT, is_in_flight);
        }
        for set in detached.iter().filter_map(|(_, set)| set.upgrade()) {
            set.close();
        }
        let is_running = || {
            detached
                .iter()
                .any(|(hooks, set)| hooks.is_in_hook_of(set.as_ptr()))
        };
        wait_while(
            if may_wait {
                Duration::MAX
            } else {
                DESTROY_TIMEOUT
            },
            is_running,
        );
        Ok(())
    }
}

fn wait_while(timeout: Duration, is_busy: impl Fn() -> bool) {
    let start = Instant::now();
    while is_busy() && start.elapsed() < timeout {
        std::thread::sleep(Duration::from_micros(100));
    }
}

impl fmt::Debug for CallbackTracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CallbackTracer")
            .field(&self.handle())
            .finish()
    }
}
