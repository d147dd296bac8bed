//! The functions of `zelTracer`. A caller must meet the conditions of Intel's header.

use std::sync::OnceLock;

use level_zero::api::RawFn;
use level_zero::os::result_of;
use level_zero::{ApiId, CallbackTracer, LevelZero, Tracer, ze, zel};

static LAYER: OnceLock<LevelZero> = OnceLock::new();

/// `zel_tracer_dditable_t`.
#[repr(C)]
pub(crate) struct Table {
    create: zel::PfnTracerCreate,
    destroy: zel::PfnTracerDestroy,
    set_prologues: zel::PfnTracerSetPrologues,
    set_epilogues: zel::PfnTracerSetEpilogues,
    set_enabled: zel::PfnTracerSetEnabled,
}

pub(crate) const TABLE: Table = Table {
    create,
    destroy,
    set_prologues: set_table::<{ zel::TracerReg::REGISTER_PROLOGUE.0 }>,
    set_epilogues: set_table::<{ zel::TracerReg::REGISTER_EPILOGUE.0 }>,
    set_enabled,
};

pub(crate) fn start(lz: LevelZero) -> Result<(), String> {
    LAYER.get_or_init(|| lz);
    Ok(())
}

unsafe extern "C" fn create(
    desc: *const zel::TracerDesc,
    out: *mut zel::TracerHandle,
) -> ze::Result {
    result_of(|| {
        if desc.is_null() || out.is_null() {
            return Err(ze::Result::ERROR_INVALID_NULL_POINTER);
        }
        // SAFETY: the caller's promise. Tools leave the other members unwritten.
        unsafe {
            out.write(zel::TracerHandle(
                CallbackTracer::create((*desc).p_user_data).handle(),
            ))
        };
        Ok(())
    })
}

extern "C" fn destroy(tracer: zel::TracerHandle) -> ze::Result {
    result_of(|| CallbackTracer::from_handle(tracer.0)?.destroy())
}

unsafe extern "C" fn set_table<const PHASE: u32>(
    tracer: zel::TracerHandle,
    table: *mut ze::Callbacks,
) -> ze::Result {
    // SAFETY: the caller's promise.
    result_of(|| unsafe {
        CallbackTracer::from_handle(tracer.0)?.register_table(zel::TracerReg(PHASE), table)
    })
}

extern "C" fn set_enabled(tracer: zel::TracerHandle, is_enabled: ze::Bool) -> ze::Result {
    result_of(|| {
        let tracer = CallbackTracer::from_handle(tracer.0)?;
        if is_enabled == 0 {
            tracer.disable();
            return Ok(());
        }
        let lz = LAYER.get().ok_or(ze::Result::ERROR_UNINITIALIZED)?;
        // Only more than 128 tracers on one function can fail.
        (tracer.enable(lz, Tracer::builder())).map_err(|_| ze::Result::ERROR_OUT_OF_HOST_MEMORY)
    })
}

/// # Safety
///
/// As for [`CallbackTracer::register`].
pub(crate) unsafe fn register(
    tracer: zel::TracerHandle,
    function: ApiId,
    phase: zel::TracerReg,
    callback: Option<RawFn>,
) -> ze::Result {
    // SAFETY: the caller's promise.
    result_of(|| unsafe {
        CallbackTracer::from_handle(tracer.0)?.register(function, phase, callback)
    })
}
