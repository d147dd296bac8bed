//! [`SoftGpu`], with which a test controls the driver.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use level_zero_api::{ApiId, ze};
use serde::de::DeserializeOwned;

use crate::engine::Body;
use crate::entry::control::{self, Control, Receiver, Request};
use crate::log::{Execution, Launch, LiveObject};
use crate::persona::Persona;

/// Why the driver could not be opened, or refused a request.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Controls a software driver, and tells what it did.
///
/// A process has one driver for each copy of the library, and it lives until the process ends. So a
/// test that needs a persona of its own needs a process of its own.
#[derive(Clone, Copy, Debug)]
pub struct SoftGpu {
    control: Control,
}

impl SoftGpu {
    /// Starts the driver that is linked into this program. [`function`](crate::function) reaches it.
    ///
    /// `persona` is written as in `SOFTGPU_PERSONA`.
    pub fn in_process(persona: &str) -> Result<Self, Error> {
        Self {
            control: control::softgpu_control_1,
        }
        .start(persona)
    }

    /// Checks a persona for zetrace. It starts no driver, so the 64 MiB of handles are not linked in.
    #[doc(hidden)]
    pub fn check_persona(persona: &str) -> Result<(), Error> {
        persona.parse::<Persona>().map(drop).map_err(Error)
    }

    /// Starts the driver in a `libze_softgpu.so`. A loader that loads that file later gets this started driver.
    ///
    /// # Safety
    ///
    /// The file must be a build of this crate.
    pub unsafe fn open(library: impl AsRef<Path>, persona: &str) -> Result<Self, Error> {
        let error = |error: libloading::Error| {
            Error(format!(
                "cannot use {}: {error}",
                library.as_ref().display()
            ))
        };
        // SAFETY: the caller's promise. The library stays loaded, so its function stays valid.
        let control = unsafe {
            let library = Box::leak(Box::new(
                libloading::Library::new(library.as_ref()).map_err(error)?,
            ));
            *library
                .get::<Control>(b"softgpu_control_1\0")
                .map_err(error)?
        };
        Self { control }.start(persona)
    }

    fn start(self, persona: &str) -> Result<Self, Error> {
        self.ask(&Request::Start(persona.to_owned())).map(|()| self)
    }

    /// Applies options of `SOFTGPU_PERSONA` that may change while the driver runs, such as `memory=4096`.
    pub fn configure(&self, options: &str) -> Result<(), Error> {
        self.ask(&Request::Configure(options.to_owned()))
    }

    /// Makes the `nth` call of a function from now fail, counting from 1.
    pub fn fail(&self, function: ApiId, error: ze::Result, nth: u32) -> Result<(), Error> {
        self.configure(&format!("fail={function}:{error}:{nth}"))
    }

    /// Loses the device now. Work that has not ended never will.
    pub fn lose_device(&self) {
        self.tell(&Request::Configure("lose=0".to_owned()))
    }

    /// Defines what a kernel does. It applies to kernels that are created afterwards.
    pub fn define(&self, kernel: Kernel) {
        unsafe extern "C" fn run(body: *mut c_void, launch: *const c_char) {
            // SAFETY: `body` is the box that was leaked below, and `launch` is a string.
            let (body, launch) = unsafe { (&*body.cast::<Body>(), CStr::from_ptr(launch)) };
            // The panic hook has already reported the panic, and the driver must keep running.
            let _ = catch_unwind(AssertUnwindSafe(|| {
                serde_json::from_slice(launch.to_bytes()).map(|it| body(&it))
            }));
        }
        let Kernel {
            name,
            time,
            arguments,
            body,
        } = kernel;
        let body = body.map(|body| {
            (
                run as Receiver as usize,
                Box::into_raw(Box::new(body)).expose_provenance(),
            )
        });
        self.tell(&Request::Define {
            name,
            nanos: nanos(time),
            arguments,
            body,
        })
    }

    /// Moves the device's clock, and returns when all that is due by then has run.
    pub fn advance(&self, time: Duration) {
        self.tell(&Request::Advance(nanos(time)))
    }

    /// The device's time since the driver started.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.tell(&Request::Now))
    }

    /// How often each function was called, since the option `log` was set.
    pub fn calls(&self) -> BTreeMap<String, u64> {
        self.tell(&Request::Calls)
    }

    /// What has run since the option `log` was set, in the order in which it ended.
    pub fn executions(&self) -> Vec<Execution> {
        self.tell(&Request::Executions)
    }

    /// As [`executions`](Self::executions), and empties that log for the next case of a test.
    pub fn take_executions(&self) -> Vec<Execution> {
        self.tell(&Request::TakeExecutions)
    }

    /// What the program has created and not released.
    pub fn live_objects(&self) -> Vec<LiveObject> {
        self.tell(&Request::Live)
    }

    fn tell<T: DeserializeOwned>(&self, request: &Request) -> T {
        self.ask(request)
            .expect("a driver that has started answers this")
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        unsafe extern "C" fn keep(reply: *mut c_void, json: *const c_char) {
            // SAFETY: `reply` is the vector below, and `json` is a string.
            unsafe { (*reply.cast::<Vec<u8>>()).extend(CStr::from_ptr(json).to_bytes()) }
        }
        let mut reply = Vec::<u8>::new();
        // SAFETY: the request is a string, `keep` fits its context, and a body lives for ever.
        unsafe {
            (self.control)(
                control::to_c(request).as_ptr(),
                keep,
                (&raw mut reply).cast(),
            )
        };
        let answer: Result<T, String> =
            serde_json::from_slice(&reply).map_err(|it| Error(it.to_string()))?;
        answer.map_err(Error)
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// What a kernel of some name does, for [`SoftGpu::define`].
#[must_use]
pub struct Kernel {
    name: String,
    time: Duration,
    arguments: Option<Vec<u32>>,
    body: Option<Body>,
}

impl Kernel {
    /// A kernel that takes this long, and any arguments.
    pub fn new(name: impl Into<String>, time: Duration) -> Self {
        Self {
            name: name.into(),
            time,
            arguments: None,
            body: None,
        }
    }

    /// Gives it arguments of these sizes. Zero stands for local memory, which has any size.
    pub fn arguments(self, sizes: impl Into<Vec<u32>>) -> Self {
        Self {
            arguments: Some(sizes.into()),
            ..self
        }
    }

    /// Has each launch run this, on a thread of the driver's, just before it ends.
    pub fn body(self, body: impl Fn(&Launch) + Send + Sync + 'static) -> Self {
        Self {
            body: Some(Box::new(body)),
            ..self
        }
    }
}
