//! Callbacks around calls.

use std::ffi::{c_char, c_void};

use level_zero::api::RawFn;
use level_zero::{CallbackTracer, Tracer, ze, zel};

use crate::arguments::{self, bad_handle, output, write_if_asked, write_names};
use crate::error::{Failure, boundary};
use crate::mechanism::{self, Choice, lzrs_mechanism_t};

/// A set of callbacks.
pub struct lzrs_tracer_t(());

/// A prologue or an epilogue, as `zelTracer` has them. `LZRS_CALLBACK` casts one with Intel's params type.
///
/// `params` has a pointer to each argument: see `LZRS_ARGUMENT`. What a prologue writes there reaches the driver.
/// `result` is 0 in a prologue. For a function that returns a handle, it has that type.
/// `*state` starts as NULL, and goes from the prologue to the epilogue. Calls in a callback are not traced.
pub type lzrs_callback_t = Option<
    unsafe extern "C" fn(
        params: *mut c_void,
        result: ze::Result,
        user_data: *mut c_void,
        state: *mut *mut c_void,
    ),
>;

fn find(handle: *mut lzrs_tracer_t) -> Result<CallbackTracer, Failure> {
    CallbackTracer::from_handle(handle.cast()).map_err(|_| bad_handle(handle, "a tracer"))
}

fn is_enabled(status: ze::Result) -> Failure {
    Failure::new(
        status,
        "the tracer is enabled; call lzrs_tracer_disable first",
    )
}

fn attached<T>(handle: *mut lzrs_tracer_t, read: impl FnOnce(&Tracer) -> T) -> Result<T, Failure> {
    let message = "the tracer is disabled, or has no callback";
    (find(handle)?.with_tracer(read))
        .ok_or_else(|| Failure::new(ze::Result::ERROR_INVALID_ARGUMENT, message))
}

/// Makes a tracer that is disabled and has no callbacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_tracer_create(tracer: *mut *mut lzrs_tracer_t) -> ze::Result {
    boundary("lzrs_tracer_create", || {
        // SAFETY: the caller's promise.
        let tracer = unsafe { output(tracer, "tracer") }?;
        tracer.write(CallbackTracer::create(std::ptr::null_mut()).handle().cast());
        Ok(())
    })
}

/// Sets both callbacks of the named function, and the user data that they get. Either may be NULL.
///
/// The tracer must be disabled. Callbacks run on the calling thread, and must not throw.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_tracer_set_callbacks(
    tracer: *mut lzrs_tracer_t,
    name: *const c_char,
    prologue: lzrs_callback_t,
    epilogue: lzrs_callback_t,
    user_data: *mut c_void,
) -> ze::Result {
    // SAFETY: the caller's promise. Each callback gets the function's own type back before it is called.
    boundary("lzrs_tracer_set_callbacks", || unsafe {
        let (tracer, function) = (find(tracer)?, arguments::function(name)?);
        let erase = |callback| std::mem::transmute::<lzrs_callback_t, Option<RawFn>>(callback);
        (tracer.set_user_data(function, user_data))
            .and_then(|()| {
                tracer.register(function, zel::TracerReg::REGISTER_PROLOGUE, erase(prologue))
            })
            .and_then(|()| {
                tracer.register(function, zel::TracerReg::REGISTER_EPILOGUE, erase(epilogue))
            })
            .map_err(is_enabled)
    })
}

/// Has the callbacks run. Tracers of one mechanism run in the order of enabling, before and after the call.
///
/// If no callback could ever run, the result is `ZE_RESULT_ERROR_NOT_AVAILABLE`, and the message has each reason.
/// `used` may be NULL. It gets the mechanism in use. Enabling an enabled tracer changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_tracer_enable(
    tracer: *mut lzrs_tracer_t,
    mechanism: lzrs_mechanism_t,
    used: *mut lzrs_mechanism_t,
) -> ze::Result {
    boundary("lzrs_tracer_enable", || {
        let (callbacks, choice) = (find(tracer)?, Choice::new(mechanism)?);
        let builder = match choice.mechanism {
            Some(mechanism) => Tracer::builder().mechanism(mechanism),
            None => Tracer::builder().whole_process(),
        };
        callbacks.enable(&choice.lz, builder.track_handles())?;
        let Some(mechanism) = callbacks.with_tracer(Tracer::mechanism) else {
            callbacks.disable();
            return Err(Failure::new(
                ze::Result::ERROR_NOT_AVAILABLE,
                "the tracer has no callback",
            ));
        };
        // SAFETY: the caller's promise.
        unsafe { write_if_asked(used, choice.constant(mechanism)) };
        Ok(())
    })
}

/// Has calls that start from now pass the tracer by. It never waits, and calls in flight still get their epilogues.
#[unsafe(no_mangle)]
pub extern "C" fn lzrs_tracer_disable(tracer: *mut lzrs_tracer_t) -> ze::Result {
    boundary("lzrs_tracer_disable", || {
        find(tracer).map(|it| it.disable())
    })
}

/// Gives the names of the functions whose calls an enabled tracer may miss.
///
/// With `*count` 0 or `names` NULL it gives only the count. Otherwise it writes at most `*count` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_tracer_get_unseen(
    tracer: *mut lzrs_tracer_t,
    count: *mut u32,
    names: *mut *const c_char,
) -> ze::Result {
    boundary("lzrs_tracer_get_unseen", || {
        // SAFETY: the caller's promise.
        attached(tracer, |it| unsafe {
            write_names(it.unseen(), count, names)
        })?
    })
}

/// Gives `ZE_RESULT_ERROR_NOT_AVAILABLE` if an enabled tracer has missed calls, because a later
/// `zeInitDrivers` or `zesInit` switched the loader's tracing layer off. It switches the layer on again where it can.
#[unsafe(no_mangle)]
pub extern "C" fn lzrs_tracer_check(tracer: *mut lzrs_tracer_t) -> ze::Result {
    boundary("lzrs_tracer_check", || {
        Ok(attached(tracer, Tracer::check)??)
    })
}

/// Destroys a disabled tracer. Afterwards none of its callbacks runs, so the user data can be freed.
///
/// It waits for up to 2 s for calls in flight to get their epilogues. In a callback it does not wait for calls.
#[unsafe(no_mangle)]
pub extern "C" fn lzrs_tracer_destroy(tracer: *mut lzrs_tracer_t) -> ze::Result {
    boundary("lzrs_tracer_destroy", || {
        find(tracer)?.destroy().map_err(is_enabled)
    })
}

/// Gives the driver and the device of any handle that a callback has got. Each output may be NULL.
///
/// It knows drivers, devices, and each object that was made since the first tracer was enabled.
/// `*device` is NULL for an object with no single device, such as a context.
/// A function that was fetched by name gets the driver's own handles, which differ from the loader's if there
/// are several drivers. `*usable` is the handle that the loader and `lzrs_get_function`'s pointers take, or NULL
/// if the loader never saw the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_get_owner(
    handle: *mut c_void,
    driver: *mut ze::DriverHandle,
    device: *mut ze::DeviceHandle,
    usable: *mut *mut c_void,
) -> ze::Result {
    boundary("lzrs_get_owner", || {
        let owner = mechanism::instances()?.find_map(|lz| lz.owner(ze::ContextHandle(handle)));
        let owner =
            owner.ok_or_else(|| bad_handle(handle, "a handle that a tracer has seen made"))?;
        // SAFETY: the caller's promise.
        unsafe {
            write_if_asked(driver, owner.driver().handle());
            write_if_asked(
                device,
                owner.device().map(|it| it.handle()).unwrap_or_default(),
            );
            write_if_asked(usable, owner.handle().unwrap_or_default().0);
        }
        Ok(())
    })
}
