//! The one driver of a library: its persona, and its state behind one lock.

mod offers;
mod process;
mod threads;
mod wait;

use std::env;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use level_zero_api::{ApiId, ze};

pub(crate) use offers::Offers;

use crate::opencl::Runtime;
use crate::persona::{Persona, Setting};
use crate::refusal::{self, ensure, refuse};
use crate::state::State;

pub(crate) type Guard<'a> = MutexGuard<'a, State>;

static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();

pub(crate) struct Driver {
    persona: Persona,
    offers: Offers,
    /// What runs kernels, with the option `execute`.
    runtime: Option<&'static Runtime>,
    handle: ze::DriverHandle,
    /// The persona's API version, cached.
    api_version: ze::ApiVersion,
    /// Tells apart the copies of this library that one loader has loaded.
    position: u8,
    /// Whether `zetTracerExp` was asked for before the driver started, as Intel's requires.
    zet_tracing: bool,
    /// Whether calls are logged, traced or made to fail. If not, a trivial call takes no lock.
    watched: AtomicBool,
    lost: AtomicBool,
    /// Whether the program has initialised the API, by any of its three functions for that.
    initialised: AtomicBool,
    state: Mutex<State>,
    /// Notified when work has finished, to wake the program's waiting threads.
    progress: Condvar,
    /// Notified when the driver's thread must wake earlier than it had planned.
    wake: Condvar,
}

/// The driver, or why it did not start. Only the first call starts it.
#[inline]
pub(crate) fn get_or_start(
    start: impl FnOnce() -> Result<Driver, String>,
) -> Result<&'static Driver, &'static String> {
    DRIVER.get_or_init(start).as_ref()
}

/// The driver, if it has started.
#[inline]
pub(crate) fn started() -> Option<&'static Driver> {
    DRIVER.get()?.as_ref().ok()
}

pub(crate) fn start(driver: Driver) -> Result<(), String> {
    let started = DRIVER.set(Ok(driver));
    started.map_err(|_| "the driver has already started, and a process has it only once".to_owned())
}

impl Driver {
    pub(crate) fn new(persona: Persona, offers: Offers, position: u8) -> Result<Self, String> {
        let runtime = persona.execute.then(process::open_runtime).transpose()?;
        let (handle, state) = State::new(&persona, offers.handle_header(&persona))?;
        process::survive_forks();
        let driver = Self {
            handle,
            api_version: persona.api_version().into(),
            position,
            offers,
            runtime,
            zet_tracing: env::var("ZET_ENABLE_API_TRACING_EXP").is_ok_and(|it| it == "1"),
            watched: AtomicBool::new(state.log.is_on()),
            lost: AtomicBool::new(false),
            initialised: AtomicBool::new(false),
            state: Mutex::new(state),
            progress: Condvar::new(),
            wake: Condvar::new(),
            persona,
        };
        driver
            .persona
            .settings
            .iter()
            .for_each(|setting| driver.apply(setting.clone()));
        Ok(driver)
    }

    #[inline]
    pub(crate) fn persona(&self) -> &Persona {
        &self.persona
    }

    pub(crate) fn runtime(&self) -> Option<&'static Runtime> {
        self.runtime
    }

    pub(crate) fn offers(&self) -> &Offers {
        &self.offers
    }

    /// Whether the function's slot is filled.
    pub(crate) fn has(&self, id: ApiId) -> bool {
        self.offers.in_table(id).is_some()
    }

    pub(crate) fn handle(&self) -> ze::DriverHandle {
        self.handle
    }

    pub(crate) fn api_version(&self) -> ze::ApiVersion {
        self.api_version
    }

    pub(crate) fn position(&self) -> u8 {
        self.position
    }

    pub(crate) fn has_zet_tracing(&self) -> bool {
        self.zet_tracing
    }

    pub(crate) fn state(&self) -> Guard<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn apply(&self, setting: Setting) {
        let mut state = self.state();
        match setting {
            Setting::Fail(fault) => {
                state.faults.push(fault);
                self.watch();
            }
            Setting::Log => {
                state.log.keep();
                self.watch();
            }
            Setting::Kernel {
                name,
                nanos,
                arguments,
            } => state.definitions.define(&name, nanos, arguments, None),
            Setting::KernelTime(nanos) => state.definitions.set_default_time(nanos),
            Setting::KnownKernels => state.definitions.refuse_unknown(),
            Setting::Memory(bytes) => state.memory.set_capacity(bytes),
            Setting::Metric {
                kernel,
                metric,
                value,
            } => state.engine.meter().kernels.set(kernel, metric, value),
            Setting::Lose(nth) => {
                state.engine.lose_after(nth.saturating_sub(1));
                if nth == 0 {
                    self.lose(&mut state);
                }
            }
        }
    }

    pub(crate) fn watch(&self) {
        self.watched.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.watched.load(Relaxed)
    }

    /// Loses the device. All work is dropped, and its events are never signalled.
    fn lose(&self, state: &mut State) {
        self.lost.store(true, Relaxed);
        state.engine.clear();
        self.wake_waiters(state);
    }

    pub(crate) fn initialise(&self) {
        self.initialised.store(true, Relaxed);
    }

    /// The drivers that a program may list.
    pub(crate) fn handles(&self) -> refusal::Result<[ze::DriverHandle; 1]> {
        let ready = self.initialised.load(Relaxed);
        ensure(
            ready,
            refuse(
                ze::Result::ERROR_UNINITIALIZED,
                "the API is not initialised",
            ),
        )
        .map(|()| [self.handle])
    }

    /// Fails once the device has been lost.
    #[inline]
    pub(crate) fn status(&self) -> refusal::Result {
        ensure(
            !self.lost.load(Relaxed),
            refuse(ze::Result::ERROR_DEVICE_LOST, "the device is lost"),
        )
    }
}
