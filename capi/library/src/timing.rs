//! The time of each kernel, copy and fill on the device.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::ptr::null;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use level_zero::os::lock;
use level_zero::ze;
use level_zero_metrics::Queries;
use level_zero_timing::{Kind, Record, Timing};

use crate::arguments::{bad_handle, null_pointer, output, write_if_asked, write_names};
use crate::error::{Failure, boundary, c_string};
use crate::functions::{
    LZRS_COMMAND_COPY, LZRS_COMMAND_FILL, LZRS_COMMAND_LAUNCH, LZRS_COMMAND_OTHER, lzrs_command_t,
};
use crate::mechanism::{Choice, lzrs_mechanism_t};

/// Device timing that is attached.
pub struct lzrs_timing_t {
    attached: Attached,
    /// Stops the callback from running again.
    close: Arc<dyn Fn() + Send + Sync>,
}

pub(crate) enum Attached {
    Timing(Timing),
    Queries(Queries),
}

impl lzrs_timing_t {
    fn timing(&self) -> &Timing {
        match &self.attached {
            Attached::Timing(timing) => timing,
            Attached::Queries(queries) => queries.timing(),
        }
    }
}

/// Lets one thread at a time run a callback, until the timing has been destroyed.
pub(crate) struct Gate<C>(Arc<Mutex<Option<C>>>);

impl<C> Gate<C> {
    pub(crate) fn new(callback: C) -> Self {
        Self(Arc::new(Mutex::new(Some(callback))))
    }

    pub(crate) fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    pub(crate) fn enter(&self, run: impl FnOnce(&mut C)) {
        lock(&self.0).as_mut().map(run);
    }
}

/// One execution of a command. It and its text last only for the callback. A later release may add members at the end.
///
/// Times are nanoseconds of `CLOCK_MONOTONIC`.
#[repr(C)]
pub struct lzrs_record_t {
    /// A kernel's name. Otherwise the function with the kinds of memory, as in "zeCommandListAppendMemoryCopy(M2D)".
    pub name: *const c_char,
    /// The function that appended it.
    pub function: *const c_char,
    /// What it is. `LZRS_COMMAND_OTHER` stands for a graph or a command list that was filled out of sight.
    pub command: lzrs_command_t,
    /// The system's id of the thread that appended it.
    pub thread: u32,
    /// NULL if it was timed. Otherwise a code that never changes, such as "device-lost".
    pub untimed_code: *const c_char,
    /// NULL if it was timed. Otherwise the reason, as the end of a sentence.
    pub untimed_reason: *const c_char,
    /// When it started on the device, if it was timed.
    pub start_ns: u64,
    /// When it ended, if it was timed.
    pub end_ns: u64,
    /// The timestamps as the device wrote them, if it was timed.
    pub ticks: ze::KernelTimestampResult,
    /// When the call that appended it began.
    pub append_start_ns: u64,
    /// When that call ended.
    pub append_end_ns: u64,
    /// When it was handed to the device.
    pub submit_ns: u64,
    /// What `lzrs_append_id` gave for that call. All executions of one command share it.
    pub append_id: u64,
    /// Its context, or NULL.
    pub context: ze::ContextHandle,
    /// Its device, or NULL.
    pub device: ze::DeviceHandle,
    /// The device's name.
    pub device_name: *const c_char,
    /// The command queue or the immediate command list that ran it.
    pub queue: *mut c_void,
    /// Its kernel, or NULL. The program may have destroyed the kernel since.
    pub kernel: ze::KernelHandle,
    /// The bytes that it copied or filled, where the call tells.
    pub bytes: u64,
    /// A kernel's number of groups, or zeros if the launch was indirect.
    pub groups: [u32; 3],
    /// The size of each group, or zeros if it was never set.
    pub group_size: [u32; 3],
}

/// Gets one record at a time, on one of the program's threads, and at the exit on a thread of the timing's.
///
/// It must not throw, wait for the device or end the process. Any Level Zero call may run it.
pub type lzrs_record_callback_t =
    Option<unsafe extern "C" fn(record: *const lzrs_record_t, user_data: *mut c_void)>;

struct Callback {
    function: unsafe extern "C" fn(*const lzrs_record_t, *mut c_void),
    user_data: *mut c_void,
}

// SAFETY: only the callback follows the user data, and it is made to run on any thread.
unsafe impl Send for Callback {}

/// The timings that have not been destroyed, by their addresses.
static LIVE: Mutex<BTreeMap<usize, Arc<lzrs_timing_t>>> = Mutex::new(BTreeMap::new());

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Gives a callback the record as C has it.
pub(crate) fn in_callback(record: &Record, callback: impl FnOnce(&lzrs_record_t)) {
    let (name, device_name) = (c_string(&record.name), c_string(&record.device_name));
    let untimed = record
        .span
        .err()
        .map(|it| [it.code(), it.reason()].map(c_string));
    let untimed = |index: usize| untimed.as_ref().map_or(null(), |it| it[index].as_ptr());
    let span = record.span.unwrap_or_default();
    let record = lzrs_record_t {
        name: name.as_ptr(),
        function: record.function.c_name().as_ptr(),
        command: match record.kind {
            Kind::Kernel => LZRS_COMMAND_LAUNCH,
            Kind::Copy => LZRS_COMMAND_COPY,
            Kind::Fill => LZRS_COMMAND_FILL,
            _ => LZRS_COMMAND_OTHER,
        },
        thread: record.thread,
        untimed_code: untimed(0),
        untimed_reason: untimed(1),
        start_ns: span.start_ns,
        end_ns: span.end_ns,
        ticks: record.ticks.unwrap_or_default(),
        append_start_ns: record.append.start_ns,
        append_end_ns: record.append.end_ns,
        submit_ns: record.submit_ns,
        append_id: record.append_id,
        context: record.context,
        device: record.device,
        device_name: device_name.as_ptr(),
        queue: std::ptr::with_exposed_provenance_mut(record.queue),
        kernel: record.kernel,
        bytes: record.bytes,
        groups: record.groups,
        group_size: record.group_size,
    };
    IS_IN_CALLBACK.set(true);
    callback(&record);
    IS_IN_CALLBACK.set(false);
}

/// Gives the handle of a new timing.
///
/// # Safety
///
/// `used` must be null, or valid for the write.
pub(crate) unsafe fn publish<C: Send + 'static>(
    attached: Attached,
    gate: Gate<C>,
    choice: &Choice,
    used: *mut lzrs_mechanism_t,
) -> *mut lzrs_timing_t {
    let close = Arc::new(move || drop(lock(&gate.0).take()));
    let timing = Arc::new(lzrs_timing_t { attached, close });
    // SAFETY: the caller's promise.
    unsafe { write_if_asked(used, choice.constant(timing.timing().mechanism())) };
    let handle = Arc::as_ptr(&timing).cast_mut();
    lock(&LIVE).insert(handle.addr(), timing);
    handle
}

fn find(handle: *mut lzrs_timing_t) -> Result<Arc<lzrs_timing_t>, Failure> {
    if IS_IN_CALLBACK.get() {
        let message = "it cannot be called in the callback for a record";
        return Err(Failure::new(
            ze::Result::ERROR_HANDLE_OBJECT_IN_USE,
            message,
        ));
    }
    let timing = lock(&LIVE).get(&handle.addr()).cloned();
    timing.ok_or_else(|| bad_handle(handle, "a timing"))
}

/// Gives `callback` one record for each execution of a kernel, a copy or a fill, until the timing or the process ends.
///
/// Call it before the program makes its command lists and events. `used` may be NULL. It gets the mechanism in use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_timing_create(
    mechanism: lzrs_mechanism_t,
    callback: lzrs_record_callback_t,
    user_data: *mut c_void,
    timing: *mut *mut lzrs_timing_t,
    used: *mut lzrs_mechanism_t,
) -> ze::Result {
    boundary("lzrs_timing_create", || {
        // SAFETY: the caller's promise.
        let out = unsafe { output(timing, "timing") }?;
        let function = callback.ok_or_else(|| null_pointer("callback"))?;
        let choice = Choice::new(mechanism)?;
        let gate = Gate::new(Callback {
            function,
            user_data,
        });
        let shared = gate.share();
        let sink = move |record: &Record| {
            shared.enter(|it| {
                // SAFETY: the promise of whoever made the timing, and the text outlives the call.
                in_callback(record, |record| unsafe {
                    (it.function)(record, it.user_data)
                })
            });
        };
        let builder = match choice.mechanism {
            Some(mechanism) => Timing::builder().mechanism(mechanism),
            None => Timing::builder().whole_process(),
        };
        let attached = Attached::Timing(builder.attach(&choice.lz, sink)?);
        // SAFETY: the caller's promise.
        out.write(unsafe { publish(attached, gate, &choice, used) });
        Ok(())
    })
}

/// Reports all that has run, and waits up to `timeout_ns` for the rest. It gives `ZE_RESULT_NOT_READY` if some is left.
///
/// The program's own waits report the work that they have waited for.
#[unsafe(no_mangle)]
pub extern "C" fn lzrs_timing_flush(timing: *mut lzrs_timing_t, timeout_ns: u64) -> ze::Result {
    boundary("lzrs_timing_flush", || {
        match find(timing)?
            .timing()
            .flush(Duration::from_nanos(timeout_ns))
        {
            true => Ok(()),
            false => Err(Failure::new(
                ze::Result::NOT_READY,
                "commands are still in flight",
            )),
        }
    })
}

/// As `lzrs_tracer_get_unseen`. What those functions append may get no record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_timing_get_unseen(
    timing: *mut lzrs_timing_t,
    count: *mut u32,
    names: *mut *const c_char,
) -> ze::Result {
    // SAFETY: the caller's promise.
    boundary("lzrs_timing_get_unseen", || unsafe {
        write_names(find(timing)?.timing().unseen(), count, names)
    })
}

/// As `lzrs_tracer_check`.
#[unsafe(no_mangle)]
pub extern "C" fn lzrs_timing_check(timing: *mut lzrs_timing_t) -> ze::Result {
    boundary("lzrs_timing_check", || {
        Ok(find(timing)?.timing().check()?)
    })
}

/// Waits briefly for work in flight, reports the rest as unfinished, and ends the timing. Afterwards the callback never runs.
#[unsafe(no_mangle)]
pub extern "C" fn lzrs_timing_destroy(timing: *mut lzrs_timing_t) -> ze::Result {
    boundary("lzrs_timing_destroy", || {
        let close = Arc::clone(&find(timing)?.close);
        let timing = lock(&LIVE).remove(&timing.addr());
        // With nothing locked, since this runs the callback.
        drop(timing);
        close();
        Ok(())
    })
}

/// The id of this thread's latest append that a timing has seen, or 0. Read it after the append, or in its epilogue.
#[unsafe(no_mangle)]
pub extern "C" fn lzrs_append_id() -> u64 {
    level_zero_timing::append_id()
}
