//! A layer that restores `zetTracerExp` on drivers that lack it.
//!
//! A loader offers the table of `zetTracerExp` only to its validation layer, so this library takes that place.
//! It has no interface of its own.
//!
//! To run a program with it:
//!
//! ```sh
//! zetrace exec --zet-tracer -- ./app
//! ```

mod tracer;

use std::ffi::c_void;

use level_zero::api::{Provider, TableRequest};
use level_zero::layers::{self, Place};
use level_zero::{ze, zel};

struct ZetTracer;

impl Provider for ZetTracer {
    fn fill(request: TableRequest<'_>) -> ze::Result {
        // Our functions go into the table itself. As hooks they would not run for a call in a callback.
        // SAFETY: the request is a loader's, to its validation layer.
        unsafe {
            request.slots().for_each(|slot| tracer::leave(&slot));
            let result = layers::fill(Place::Validation, &request, &tracer::start);
            request.slots().for_each(|slot| tracer::take(&slot));
            result
        }
    }
}

level_zero::api::export_getters!(ZetTracer);

/// # Safety
///
/// As for [`layers::set_logger`].
#[unsafe(export_name = "zelLoaderSetLogger")]
unsafe extern "C" fn set_logger(logger: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { layers::set_logger(logger) }
}

/// # Safety
///
/// As for [`layers::get_version`].
#[unsafe(export_name = "zelLoaderGetVersion")]
unsafe extern "C" fn get_version(version: *mut zel::ComponentVersion) -> ze::Result {
    // SAFETY: the caller's promise.
    unsafe { layers::get_version(Place::Validation, version) }
}
