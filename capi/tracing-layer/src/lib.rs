//! A replacement for Intel's `libze_tracing_layer.so.1`.
//!
//! The loader's `zelTracer…` functions only pass their calls on to this library. It exports what
//! Intel's does, and has no interface of its own.
//!
//! To run a program with it:
//!
//! ```sh
//! zetrace exec --tracing-layer -- ./app
//! ```

mod tracer;

use std::ffi::c_void;

use level_zero::api::{API_VERSION, Provider, RawFn, Registrar, TableRequest};
use level_zero::layers::{self, Place};
use level_zero::{ApiId, ze, zel};

struct TracingLayer;

impl Provider for TracingLayer {
    fn fill(request: TableRequest<'_>) -> ze::Result {
        // SAFETY: the request is a loader's, to its tracing layer.
        unsafe { layers::fill(Place::Tracing, &request, &tracer::start) }
    }
}

impl Registrar for TracingLayer {
    unsafe fn register(
        function: Option<ApiId>,
        tracer: zel::TracerHandle,
        phase: zel::TracerReg,
        callback: Option<RawFn>,
    ) -> ze::Result {
        match function {
            // SAFETY: the caller's promise.
            Some(function) => unsafe { tracer::register(tracer, function, phase, callback) },
            None => ze::Result::ERROR_UNSUPPORTED_FEATURE,
        }
    }
}

level_zero::api::export_getters!(TracingLayer);
level_zero::api::export_registers!(TracingLayer);

/// Callbacks by name need hooks in the driver, which Intel's GPU driver does not have.
#[unsafe(export_name = "zelTracerDriverExtensionRegisterCallback")]
extern "C" fn register_by_name(
    _: zel::TracerHandle,
    _: ze::DriverHandle,
    _name: *const c_void,
    _: zel::TracerReg,
    _callback: *const c_void,
) -> ze::Result {
    ze::Result::ERROR_UNSUPPORTED_FEATURE
}

/// # Safety
///
/// `table` must be null, or valid for the write.
#[unsafe(export_name = "zelGetTracerApiProcAddrTable")]
unsafe extern "C" fn get_tracer_table(
    version: ze::ApiVersion,
    table: *mut tracer::Table,
) -> ze::Result {
    if table.is_null() {
        return ze::Result::ERROR_INVALID_NULL_POINTER;
    } else if version.major() != API_VERSION.major {
        return ze::Result::ERROR_UNSUPPORTED_VERSION;
    }
    // SAFETY: the caller's promise.
    unsafe { table.write(tracer::TABLE) };
    ze::Result::SUCCESS
}

/// # Safety
///
/// As for [`layers::get_version`].
#[unsafe(export_name = "zelLoaderGetVersion")]
unsafe extern "C" fn get_version(version: *mut zel::ComponentVersion) -> ze::Result {
    // SAFETY: the caller's promise.
    unsafe { layers::get_version(Place::Tracing, version) }
}
