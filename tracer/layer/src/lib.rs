//! The part of zetrace that runs inside the traced process.
//!
//! It is a guest there: it never writes to stdout, and leaves the program running
//! whatever goes wrong. `zetrace run` loads it as a library. A program with no loader can link it:
//!
//! ```no_run
//! // SAFETY: the file is a Level Zero driver.
//! let lz = unsafe { level_zero::LevelZero::load_driver("libze_softgpu.so") }?;
//! zetrace_layer::record(lz)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calls;
mod clock;
mod device;
mod facts;
mod failure;
mod inject;
mod itt;
mod lock;
mod metrics;
mod output;
mod pause;
mod polls;
mod ranges;
mod sampling;
#[cfg(target_arch = "x86_64")]
mod stacks;
mod unseen;

use std::error::Error;
use std::ffi::{CStr, c_char, c_void};
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use level_zero::os::catch_panic;
use level_zero::{LevelZero, Mechanism, Tracer};
use level_zero_metrics::Queries;
use level_zero_timing::Timing;
use zetrace_format::Config;
use zetrace_format::write::unnoticed;

level_zero::layer!(record);

/// Records the calls that `lz` lets it see, as `zetrace run` has asked in the environment.
///
/// It does nothing in a process that `zetrace run` did not start.
pub fn record(lz: LevelZero) -> Result<(), Box<dyn Error>> {
    start(lz, Mechanism::Wrappers)
}

/// Reserves this copy of the layer for a loader, with `next` below it. It fails if another loader has the copy.
///
/// # Safety
///
/// `next` must be null, or the handle of a layer. On success it is no longer the caller's.
#[doc(hidden)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zetrace_claim(next: *mut c_void) -> bool {
    // SAFETY: the caller's promise.
    unsafe { level_zero::__linker::claim(next) }
}

/// Puts other layers above this one, the lowest first.
///
/// # Safety
///
/// `layers` must point at `count` handles of layers that stay loaded.
#[doc(hidden)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zetrace_put_above(layers: *const *mut c_void, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { level_zero::__linker::put_above(std::slice::from_raw_parts(layers, count)) }
}

/// The launch's configuration, which the program may since have removed from its environment.
static CONFIG: OnceLock<String> = OnceLock::new();

/// Gives the layer the value that [`Config::VARIABLE`] had when the process started.
///
/// # Safety
///
/// `json` must point at `length` bytes.
#[doc(hidden)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zetrace_configure(json: *const u8, length: usize) {
    // SAFETY: the caller's promise.
    let json = unsafe { std::slice::from_raw_parts(json, length) };
    CONFIG.get_or_init(|| String::from_utf8_lossy(json).into_owned());
}

/// Initialises Level Zero and records through the loader's tracing layer.
#[unsafe(no_mangle)]
pub extern "C" fn zetrace_start_zel() {
    if let Ok(Err(error)) = std::panic::catch_unwind(|| start(LevelZero::load()?, Mechanism::Zel)) {
        let _ = writeln!(io::stderr(), "zetrace: {error}");
    }
}

/// Tells the layer that the program has set [`Config::COLLECTION_VARIABLE`] to `value`, or with null unset it.
///
/// # Safety
///
/// `value` must be null or a string.
#[doc(hidden)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zetrace_set_collection(value: *const c_char) {
    // SAFETY: the caller's promise.
    let value = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) });
    if output::has_started() {
        catch_panic(|| pause::obey_variable(value.unwrap_or_default()));
    }
}

/// The entry point of an ITT collector. Each library that links ITT calls it with its own `global`.
///
/// # Safety
///
/// `global` must be that library's `__itt_global`.
#[doc(hidden)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __itt_api_init(global: *mut c_void, groups: u32) {
    catch_panic(|| {
        let is_recorded = unnoticed(join_launch).is_ok_and(|it| it.is_some());
        // SAFETY: the caller's promise.
        unsafe { itt::fill_slots(global, if is_recorded { groups } else { 0 }) };
    });
}

/// Prepares the process's output, once. There is none unless `zetrace run` has started the process.
fn join_launch() -> Result<Option<&'static Config>, String> {
    static JOINED: OnceLock<Result<Option<&'static Config>, String>> = OnceLock::new();
    let join = || -> Result<_, Box<dyn Error>> {
        let given = CONFIG.get().cloned();
        let Some(config) = given.or_else(|| std::env::var(Config::VARIABLE).ok()) else {
            return Ok(None);
        };
        let config: Config = serde_json::from_str(&config)?;
        if config.is_exec {
            return Ok(None);
        }
        let config = output::start(config)?;
        pause::start();
        Ok(Some(config))
    };
    JOINED
        .get_or_init(|| join().map_err(|it| it.to_string()))
        .clone()
}

fn start(lz: LevelZero, mechanism: Mechanism) -> Result<(), Box<dyn Error>> {
    static IS_RECORDING: AtomicBool = AtomicBool::new(false);
    let Some(config) = join_launch()? else {
        return Ok(());
    };
    if IS_RECORDING.swap(true, Relaxed) {
        return Err("this process is being recorded already".into());
    }
    output::file().ok_or("the header of this process's file is too long")?;
    // These two are outside the recorder's hooks, so their time is in no call's.
    #[cfg(target_arch = "x86_64")]
    if config.stacks {
        stacks::record(&lz, mechanism)?;
    }
    facts::record(&lz, mechanism, config)?;
    calls::record(&lz, mechanism, config)?;
    if !config.injections.is_empty() {
        // Innermost, so that a delay is part of the recorded call.
        let builder = Tracer::builder().mechanism(mechanism).innermost();
        inject::tracer(builder, &config.injections)
            .attach(&lz)?
            .keep();
    }
    // Last, so that a call that was made to fail gets no event of ours.
    if !config.host_only {
        time(&lz, mechanism, config.metrics.as_deref())?;
    }
    if let Some(request) = &config.sample {
        sampling::start(&lz, mechanism, config, request)?;
    }
    Ok(unseen::watch(&lz, mechanism, config)?)
}

/// Attaches the timing, with queries of this group if they can be had.
fn time(
    lz: &LevelZero,
    mechanism: Mechanism,
    group: Option<&str>,
) -> Result<(), level_zero::Error> {
    let queries = group.map(|it| Queries::builder(it).mechanism(mechanism).barriers());
    match queries.map(|it| it.attach(lz, metrics::QueryRecorder)) {
        Some(Ok(queries)) => {
            queries.keep();
            return Ok(());
        }
        Some(Err(error)) => {
            let note = format!("a process has no metrics: {error}").replace("\n ", ";");
            output::with(|output| output.stream.note(&note));
        }
        None => {}
    }
    let timing = Timing::builder().mechanism(mechanism).barriers();
    timing.attach(lz, device::Recorder).map(Timing::keep)
}
