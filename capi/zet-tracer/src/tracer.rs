//! The five functions of `zetTracerExp`. A caller must meet the conditions of the spec.
//!
//! A driver that still has the tracer gets the calls for its contexts, and those for the tracers that it has made.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::ptr::without_provenance_mut;
use std::sync::{Mutex, OnceLock};

use level_zero::api::describe::Kind;
use level_zero::api::{RawFn, Slot};
use level_zero::decode::{Limits, Token};
use level_zero::os::{lock, result_of};
use level_zero::{ApiId, Call, CallbackTracer, Driver, Function, LevelZero, Tracer, ze, zel, zet};

/// It is set only if the process has asked for tracing, as the old drivers demand.
static LAYER: OnceLock<LevelZero> = OnceLock::new();
/// What each of the five slots held before it got our function.
static BELOW: Mutex<BTreeMap<ApiId, RawFn>> = Mutex::new(BTreeMap::new());
/// The tracers that a driver has made.
static OF_DRIVERS: Mutex<BTreeSet<zet::TracerExpHandle>> = Mutex::new(BTreeSet::new());

pub(crate) fn start(lz: LevelZero) -> Result<(), String> {
    if std::env::var_os("ZET_ENABLE_API_TRACING_EXP").is_none_or(|it| it != "1") {
        return Ok(());
    }
    LAYER.get_or_init(|| lz);
    let tracking = Tracer::builder().track_handles().attach(&lz);
    tracking.map(drop).map_err(|error| error.to_string())
}

fn ours(function: ApiId) -> Option<RawFn> {
    Some(match function {
        ApiId::zetTracerExpCreate => zet::TracerExpCreate::erase(create),
        ApiId::zetTracerExpDestroy => zet::TracerExpDestroy::erase(destroy),
        ApiId::zetTracerExpSetPrologues => zet::TracerExpSetPrologues::erase(set_prologues),
        ApiId::zetTracerExpSetEpilogues => zet::TracerExpSetEpilogues::erase(set_epilogues),
        ApiId::zetTracerExpSetEnabled => zet::TracerExpSetEnabled::erase(set_enabled),
        _ => return None,
    })
}

/// Puts our function into the slot, if it is one of the five.
///
/// # Safety
///
/// The slot must have been filled.
pub(crate) unsafe fn take(slot: &Slot<'_>) {
    // SAFETY: the caller's promise, and ours implements the slot's function.
    unsafe {
        if let (Some(ours), Some(below)) = (ours(slot.id()), slot.get()) {
            lock(&BELOW).insert(slot.id(), below);
            slot.set(Some(ours));
        }
    }
}

/// Undoes [`take`]. A loader passes each table several times, and does not reset the slots that no driver fills.
///
/// # Safety
///
/// The slot must have been filled.
pub(crate) unsafe fn leave(slot: &Slot<'_>) {
    // SAFETY: the caller's promise, and the earlier function implements the slot's.
    unsafe {
        if ours(slot.id())
            .zip(slot.get())
            .is_some_and(|(a, b)| std::ptr::fn_addr_eq(a, b))
        {
            slot.set(lock(&BELOW).get(&slot.id()).copied());
        }
    }
}

fn below<F: Function>() -> Result<F::Pfn, ze::Result> {
    let function = lock(&BELOW).get(&F::ID).copied();
    function
        .map(F::restore)
        .ok_or(ze::Result::ERROR_UNINITIALIZED)
}

fn is_of_a_driver(tracer: zet::TracerExpHandle) -> bool {
    lock(&OF_DRIVERS).contains(&tracer)
}

/// The driver of the call's first handle.
fn driver_of(lz: LevelZero, call: &Call<'_>) -> Option<Driver> {
    let param = call
        .id()
        .params()
        .find(|it| it.ty().kind() == Kind::Handle)?;
    let mut handle: *mut c_void = std::ptr::null_mut();
    call.walk(param.index(), Limits::default(), &mut |token| {
        if let Token::Scalar(_, value) = token {
            handle = without_provenance_mut(value as usize);
        }
    });
    Some(lz.owner(ze::ContextHandle(handle))?.driver())
}

unsafe extern "C" fn create(
    context: ze::ContextHandle,
    desc: *const zet::TracerExpDesc,
    out: *mut zet::TracerExpHandle,
) -> ze::Result {
    result_of(|| {
        let lz = *LAYER.get().ok_or(ze::Result::ERROR_UNINITIALIZED)?;
        if desc.is_null() || out.is_null() {
            return Err(ze::Result::ERROR_INVALID_NULL_POINTER);
        }
        let drivers = lz.drivers().map_err(|_| ze::Result::ERROR_UNINITIALIZED)?;
        // With one driver, the old tracer takes any context.
        let driver = match drivers {
            [only] => Some(*only),
            _ => lz.owner(context).map(|owner| owner.driver()),
        };
        // SAFETY: the caller's promise. Tools leave `stype` and `pNext` unwritten, so only the user data is read.
        unsafe {
            let user_data = (*desc).p_user_data;
            if driver
                .and_then(|it| it.release())
                .is_some_and(|it| it.has_zet_tracer())
            {
                let desc = zet::TracerExpDesc {
                    p_user_data: user_data,
                    ..Default::default()
                };
                below::<zet::TracerExpCreate>()?(context, &desc, out).check()?;
                lock(&OF_DRIVERS).insert(out.read());
                return Ok(());
            }
            // A tracer inside a driver sees only that driver's calls.
            let tracer = match driver.filter(|_| drivers.len() > 1) {
                Some(own) => CallbackTracer::create_filtered(user_data, move |call| {
                    driver_of(lz, call).is_none_or(|driver| driver == own)
                }),
                None => CallbackTracer::create(user_data),
            };
            out.write(zet::TracerExpHandle(tracer.handle()));
        }
        Ok(())
    })
}

unsafe extern "C" fn destroy(tracer: zet::TracerExpHandle) -> ze::Result {
    result_of(|| {
        let below = below::<zet::TracerExpDestroy>()?;
        // Remove the handle before destroying the tracer, because another thread may get the same handle at
        // once.
        if !lock(&OF_DRIVERS).remove(&tracer) {
            return CallbackTracer::from_handle(tracer.0)?.destroy();
        }
        // SAFETY: the caller's promise.
        let result = unsafe { below(tracer) }.check();
        result.inspect_err(|_| _ = lock(&OF_DRIVERS).insert(tracer))
    })
}

unsafe extern "C" fn set_prologues(
    tracer: zet::TracerExpHandle,
    table: *mut ze::Callbacks,
) -> ze::Result {
    // SAFETY: the caller's promise.
    result_of(|| unsafe {
        match is_of_a_driver(tracer) {
            true => below::<zet::TracerExpSetPrologues>()?(tracer, table).check(),
            false => CallbackTracer::from_handle(tracer.0)?
                .register_table(zel::TracerReg::REGISTER_PROLOGUE, table),
        }
    })
}

unsafe extern "C" fn set_epilogues(
    tracer: zet::TracerExpHandle,
    table: *mut ze::Callbacks,
) -> ze::Result {
    // SAFETY: the caller's promise.
    result_of(|| unsafe {
        match is_of_a_driver(tracer) {
            true => below::<zet::TracerExpSetEpilogues>()?(tracer, table).check(),
            false => CallbackTracer::from_handle(tracer.0)?
                .register_table(zel::TracerReg::REGISTER_EPILOGUE, table),
        }
    })
}

unsafe extern "C" fn set_enabled(tracer: zet::TracerExpHandle, is_enabled: ze::Bool) -> ze::Result {
    result_of(|| {
        if is_of_a_driver(tracer) {
            // SAFETY: the caller's promise.
            return unsafe { below::<zet::TracerExpSetEnabled>()?(tracer, is_enabled) }.check();
        }
        let tracer = CallbackTracer::from_handle(tracer.0)?;
        match LAYER.get().filter(|_| is_enabled != 0) {
            // Only more than 128 tracers on one function can fail.
            Some(lz) => (tracer.enable(lz, Tracer::builder()))
                .map_err(|_| ze::Result::ERROR_OUT_OF_HOST_MEMORY)?,
            None => tracer.disable(),
        }
        Ok(())
    })
}
