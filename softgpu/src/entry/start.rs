//! Starting the one driver of this library.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs};

use level_zero_api::{ApiId, OfferRoute};

use super::call;
use crate::driver::{self, Driver, Offers};
use crate::persona::Persona;
use crate::refusal::warn;

/// The driver, started as the environment says.
#[inline]
pub(super) fn get() -> Result<&'static Driver, &'static String> {
    driver::get_or_start(|| {
        let personas = env::var("SOFTGPU_PERSONA").unwrap_or_default();
        let persona = personas.split(',').take(position() + 1).last();
        new(persona.unwrap_or_default()).inspect_err(|error| warn(error))
    })
}

/// Starts the driver as `persona`, whatever the environment says.
pub(super) fn start(persona: &str) -> Result<(), String> {
    driver::start(new(persona)?)
}

fn new(persona: &str) -> Result<Driver, String> {
    let persona: Persona = persona.parse()?;
    let offers = Offers::new(|id: ApiId, route| {
        if route == OfferRoute::Table && persona.refuses(id) {
            return Some(call::refused(id));
        }
        call::implemented(id).filter(|_| persona.offers(id, route))
    });
    Driver::new(persona, offers, position() as u8)
}

/// Where this library stands among the software drivers in `ZE_ENABLE_ALT_DRIVERS`.
fn position() -> usize {
    // SAFETY: all zeros is a valid `Dl_info`, and on success its name is a string that outlives us.
    let own = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(position as *const _, &mut info) == 0 || info.dli_fname.is_null() {
            return 0;
        }
        Path::new(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()))
    };
    let drivers = env::var("ZE_ENABLE_ALT_DRIVERS").unwrap_or_default();
    drivers
        .split(',')
        .position(|path| {
            own.ends_with(path) || fs::canonicalize(path).is_ok_and(|path| path == own)
        })
        .unwrap_or(0)
}
