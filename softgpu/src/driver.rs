//! The one driver of a library: how it starts, and what watches its calls.

use std::ffi::{CStr, OsStr};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{env, fs, io};

use level_zero_api::{Call, ze};

use crate::api::tracer;
use crate::persona::{Persona, Setting};
use crate::state::State;

static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();

pub(crate) struct Driver {
    pub(crate) persona: Persona,
    pub(crate) handle: ze::DriverHandle,
    /// The persona's, worked out once.
    pub(crate) api_version: ze::ApiVersion,
    /// Tells apart the copies of this library that one loader has loaded.
    pub(crate) position: u8,
    /// Whether `zetTracerExp` was asked for before the driver started, as Intel's requires.
    pub(crate) zet_tracing: bool,
    /// Whether calls are logged, traced or made to fail. If not, a trivial call takes no lock.
    watched: AtomicBool,
    pub(crate) lost: AtomicBool,
    /// Whether the program has initialised the API, by any of its three functions for that.
    initialised: AtomicBool,
    state: Mutex<State>,
    /// Signalled when work has finished, for those who wait for some.
    pub(crate) progress: Condvar,
    /// Signalled when the driver's thread has something to do sooner than it thought.
    pub(crate) wake: Condvar,
}

/// The driver, started as the environment says.
#[inline]
pub(crate) fn get() -> Result<&'static Driver, &'static String> {
    let from_environment = || {
        let (position, personas) = (position(), env::var("SOFTGPU_PERSONA").unwrap_or_default());
        let persona = personas
            .split(',')
            .take(position + 1)
            .last()
            .unwrap_or_default();
        persona.parse().and_then(Driver::new).inspect_err(|error| {
            let _ = writeln!(io::stderr(), "softgpu: {error}");
        })
    };
    DRIVER.get_or_init(from_environment).as_ref()
}

/// The driver, if it has started.
pub(crate) fn started() -> Option<&'static Driver> {
    DRIVER.get()?.as_ref().ok()
}

/// Starts the driver as `persona`, whatever the environment says.
pub(crate) fn start(persona: &str) -> Result<(), String> {
    let started = DRIVER.set(Ok(Driver::new(persona.parse()?)?));
    started.map_err(|_| "the driver has already started, and a process has it only once".to_owned())
}

/// Where this library stands among the software drivers in `ZE_ENABLE_ALT_DRIVERS`.
fn position() -> usize {
    // SAFETY: all zeros is a valid `Dl_info`, and on success its name is a string that outlives us.
    let own = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr((&raw const DRIVER).cast(), &mut info) == 0 || info.dli_fname.is_null() {
            return 0;
        }
        Path::new(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()))
    };
    let drivers = env::var("ZE_ENABLE_ALT_DRIVERS").unwrap_or_default();
    drivers
        .split(',')
        .position(|path| {
            own.ends_with(path) || fs::canonicalize(path).is_ok_and(|path| path == own)
        })
        .unwrap_or(0)
}

impl Driver {
    fn new(persona: Persona) -> Result<Self, String> {
        let (handle, state) = State::new(&persona)?;
        crate::engine::survive_forks();
        let driver = Self {
            handle,
            api_version: persona.api_version().into(),
            position: position() as u8,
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

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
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
            } => state.programs.define(&name, nanos, arguments, None),
            Setting::KernelTime(nanos) => state.programs.default_nanos = nanos,
            Setting::KnownKernels => state.programs.only_known = true,
            Setting::Memory(bytes) => state.memory.capacity = bytes,
            Setting::Lose(nth) => {
                state.engine.lose_at = Some(nth.saturating_sub(1));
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

    /// A call with its tracers, its faults and its line in the log.
    #[cold]
    pub(crate) fn watched(&self, call: &mut Call<'_>, perform: &dyn Fn(&mut Call<'_>)) {
        tracer::around(self, call, |call| {
            let mut fault = None;
            self.state().faults.retain_mut(|it| {
                if it.function == call.id() {
                    it.nth = it.nth.map(|nth| nth - 1);
                    fault = fault.or(it.nth.is_none_or(|left| left == 0).then_some(it.error));
                }
                it.nth != Some(0)
            });
            match fault {
                Some(error) => call.fail(error),
                None => perform(call),
            }
        });
        self.state().log.call(call);
    }

    pub(crate) fn initialise(&self) {
        self.initialised.store(true, Relaxed);
    }

    /// The drivers that a program may list.
    pub(crate) fn handles(&self) -> crate::Result<[ze::DriverHandle; 1]> {
        let ready = self.initialised.load(Relaxed);
        crate::ensure(ready, ze::Result::ERROR_UNINITIALIZED).map(|()| [self.handle])
    }

    /// Fails once the device has been lost.
    #[inline]
    pub(crate) fn status(&self) -> crate::Result {
        crate::ensure(!self.lost.load(Relaxed), ze::Result::ERROR_DEVICE_LOST)
    }
}
