//! The parts of a layer, for one that [`layer!`](crate::layer!) cannot make.
//!
//! Such a library exports its getters with [`export_getters!`](crate::api::export_getters), and has them call [`fill`].

use level_zero_api::{TableRequest, ze};

use super::instance::LevelZero;
pub use crate::intercept::chain::set_logger;
pub use crate::intercept::layer::{Place, get_version};
use crate::intercept::{chain, layer};

/// The body of a layer's getters: puts our wrappers into the table.
///
/// `start` runs once, in the first call, as it does for [`layer!`](crate::layer!).
///
/// # Safety
///
/// The table must have been filled, as it is when a loader asks a layer. Every call must name the same place.
pub unsafe fn fill(
    place: Place,
    request: &TableRequest<'_>,
    start: &dyn Fn(LevelZero) -> Result<(), String>,
) -> ze::Result {
    // SAFETY: the caller's promise.
    unsafe { layer::fill(place, request, &|| start(LevelZero::of_layer())) };
    ze::Result::SUCCESS
}

/// What `start` will be given, if this thread is in the constructor of a layer that zetrace is opening.
///
/// The loader is starting then, so [`LevelZero::load`] fails.
pub fn in_constructor() -> Option<LevelZero> {
    chain::is_being_opened().then(LevelZero::of_layer)
}

/// Makes this `cdylib` a layer, which traces every call of an unmodified program.
///
/// The argument is a `fn(LevelZero) -> Result<(), E>`. It runs once, while the loader starts, and
/// should [attach](crate::TracerBuilder::attach) and [keep](crate::Tracer::keep) its tracers. It must
/// not call Level Zero, and [`LevelZero::load`] fails there. If it fails, the error goes to stderr and the program runs on. To report at the
/// end, it calls [`at_exit`](crate::at_exit).
///
/// ```no_run
/// use level_zero::{Error, LevelZero, Tracer};
///
/// fn start(lz: LevelZero) -> Result<(), Error> {
///     Tracer::builder().after_every(|call| eprintln!("{call}")).attach(&lz)?.keep();
///     Ok(())
/// }
///
/// level_zero::layer!(start);
/// ```
///
/// It exports the same symbols as a driver, so it cannot be linked into one file with the software GPU.
///
/// Run a program with it by `zetrace exec --layer FILE -- PROGRAM`. `docs/guides/tracing.md` tells how to do without zetrace.
#[macro_export]
macro_rules! layer {
    ($start:expr) => {
        const _: () = {
            struct __Layer;

            impl $crate::api::Provider for __Layer {
                fn fill(request: $crate::api::TableRequest<'_>) -> $crate::ze::Result {
                    // The user's expression must stay outside the `unsafe` block.
                    let start = |lz| ($start)(lz).map_err(|error| error.to_string());
                    // SAFETY: the request is a loader's, to a layer.
                    unsafe {
                        $crate::layers::fill($crate::layers::Place::Validation, &request, &start)
                    }
                }
            }

            $crate::api::export_getters!(__Layer);

            #[unsafe(export_name = "zelLoaderSetLogger")]
            unsafe extern "C" fn __set_logger(logger: *mut ::core::ffi::c_void) {
                // SAFETY: only a loader calls it.
                unsafe { $crate::layers::set_logger(logger) }
            }

            #[unsafe(export_name = "zelLoaderGetVersion")]
            unsafe extern "C" fn __get_version(
                version: *mut $crate::zel::ComponentVersion,
            ) -> $crate::ze::Result {
                // SAFETY: only a loader calls it.
                unsafe { $crate::layers::get_version($crate::layers::Place::Validation, version) }
            }
        };
    };
}
