//! How a tracer or a timing gets to see calls, and this library as a layer.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use level_zero::api::{Table, TableRequest};
use level_zero::layers::{self, Place};
use level_zero::os::result_of;
use level_zero::{Error, LevelZero, Mechanism, ze};

use crate::error::Failure;

/// A way to see calls: one of `LZRS_MECHANISM_…`.
pub type lzrs_mechanism_t = u32;
/// The first of the next three that works. Each of them sees the whole process.
pub const LZRS_MECHANISM_ANY: lzrs_mechanism_t = 0;
/// This library as a layer, which sees every function and is the cheapest.
/// Start the program with `zetrace exec --layer liblevel_zero_rs.so`.
pub const LZRS_MECHANISM_LAYER: lzrs_mechanism_t = 1;
/// The loader's tracing layer. It sees `ze` and `zer` functions, and those fetched by name from now on.
pub const LZRS_MECHANISM_ZEL: lzrs_mechanism_t = 2;
/// The tracer inside drivers before 25.40. It sees the functions of API 1.0.
pub const LZRS_MECHANISM_ZET: lzrs_mechanism_t = 3;
/// Every function, but only the calls through pointers from `lzrs_get_function`.
pub const LZRS_MECHANISM_OWN_CALLS: lzrs_mechanism_t = 4;

static LAYER: OnceLock<LevelZero> = OnceLock::new();
static LOADED: OnceLock<LevelZero> = OnceLock::new();

/// As [`LevelZero::load`]. Later calls take no lock, not even that of the dynamic linker.
pub(crate) fn load() -> Result<LevelZero, Failure> {
    if let Some(&lz) = LOADED.get() {
        return Ok(lz);
    }
    match LevelZero::load() {
        Ok(lz) => Ok(*LOADED.get_or_init(|| lz)),
        Err(Error::NotInitialised) => {
            let message = "this thread is inside the initialisation of Level Zero; call it once that has returned";
            Err(Failure::new(ze::Result::ERROR_UNINITIALIZED, message))
        }
        Err(error) => Err(error.into()),
    }
}

/// What to attach to.
pub(crate) struct Choice {
    pub(crate) lz: LevelZero,
    /// With none, it is the first that sees the whole process.
    pub(crate) mechanism: Option<Mechanism>,
    is_layer: bool,
}

impl Choice {
    pub(crate) fn new(asked: lzrs_mechanism_t) -> Result<Self, Failure> {
        let mechanism = match asked {
            LZRS_MECHANISM_ANY | LZRS_MECHANISM_LAYER => None,
            LZRS_MECHANISM_ZEL => Some(Mechanism::Zel),
            LZRS_MECHANISM_ZET => Some(Mechanism::Zet),
            LZRS_MECHANISM_OWN_CALLS => Some(Mechanism::Wrappers),
            _ => {
                let message = format!("{asked} is no LZRS_MECHANISM");
                return Err(Failure::new(ze::Result::ERROR_INVALID_ENUMERATION, message));
            }
        };
        if let Some(lz) = layers::in_constructor() {
            LAYER.get_or_init(|| lz);
        }
        let layer = || LAYER.get().copied().filter(|_| mechanism.is_none());
        // A loader opens its layers when it is initialised, so loading may bring the layer.
        let lz = layer().map_or_else(load, Ok)?;
        let layer = layer();
        if asked == LZRS_MECHANISM_LAYER && layer.is_none() {
            let message = "this library is no layer here; start the program with `zetrace exec --layer liblevel_zero_rs.so`";
            return Err(Failure::new(ze::Result::ERROR_NOT_AVAILABLE, message));
        }
        Ok(Self {
            lz: layer.unwrap_or(lz),
            mechanism,
            is_layer: layer.is_some(),
        })
    }

    /// The constant for the mechanism that attaching has led to.
    pub(crate) fn constant(&self, used: Mechanism) -> lzrs_mechanism_t {
        match used {
            Mechanism::Zel => LZRS_MECHANISM_ZEL,
            Mechanism::Zet => LZRS_MECHANISM_ZET,
            _ if self.is_layer => LZRS_MECHANISM_LAYER,
            _ => LZRS_MECHANISM_OWN_CALLS,
        }
    }
}

/// Each `LevelZero` that a tracer may be attached to.
pub(crate) fn instances() -> Result<impl Iterator<Item = LevelZero>, Failure> {
    // A layer's callback may run inside the program's first `zeInit`, where loading would deadlock.
    if LAYER.get().is_none() {
        load()?;
    }
    Ok([&LAYER, &LOADED]
        .into_iter()
        .filter_map(OnceLock::get)
        .copied())
}

/// What `zetrace exec --layer` calls in place of each table's getter, whose name the loader has too.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
unsafe extern "C" fn lzrs_get_layer_table(
    getter: *const c_char,
    version: ze::ApiVersion,
    table: *mut c_void,
) -> ze::Result {
    let start = |lz| {
        LAYER.get_or_init(|| lz);
        Ok(())
    };
    // SAFETY: a layer passes the name of a getter, and that getter's arguments with the table filled.
    result_of(|| unsafe {
        let getter = CStr::from_ptr(getter);
        match Table::all().find(|it| it.getter() == getter) {
            Some(known) => layers::fill(
                Place::Validation,
                &TableRequest::new(known, version, table)?,
                &start,
            )
            .check(),
            None => Ok(()),
        }
    })
}
