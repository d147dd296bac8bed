//! The drivers that the traced program has initialised so far, as a layer sees them.
//!
//! We list drivers only with the function that matches the program's own initialisation. A loader permanently
//! drops a driver whose `zeDriverGet` is called before its `zeInit`.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use level_zero_api::{self as api, ApiId, ze};

use crate::dispatch::{Driver, Drivers};
use crate::error::Error;
use crate::library::{is_initialisation, listing};

/// Whether any kind of initialisation has succeeded, that of Sysman too.
static BY_ANY: AtomicBool = AtomicBool::new(false);
static BY_INIT: AtomicBool = AtomicBool::new(false);
/// The flags of every `zeInitDrivers`.
static KINDS: AtomicU32 = AtomicU32::new(0);
/// Changes whenever there may be further drivers.
static EPOCH: AtomicUsize = AtomicUsize::new(0);
/// Null, or a leaked list. It has no lock, which a fork could inherit.
static LATEST: AtomicPtr<(usize, Vec<Driver>)> = AtomicPtr::new(std::ptr::null_mut());

pub(super) fn is_initialised() -> bool {
    BY_ANY.load(SeqCst)
}

/// Forgets everything, because the loader is being unloaded.
pub(super) fn forget() {
    BY_ANY.store(false, SeqCst);
    BY_INIT.store(false, SeqCst);
    KINDS.store(0, SeqCst);
    EPOCH.fetch_add(1, SeqCst);
}

/// Takes note of the call if it is a `zeInit`, `zeInitDrivers` or `zesInit` that has succeeded.
pub(super) fn note(call: &api::Call<'_>) {
    if !is_initialisation(call.id()) || call.status() != Some(ze::Result::SUCCESS) {
        return;
    }
    BY_ANY.store(true, SeqCst);
    let is_news = match call.params::<ze::InitDrivers>() {
        Some(params) => {
            // SAFETY: the call has succeeded, so its descriptor is null or valid.
            let kinds = unsafe { params.desc.get().as_ref() }.map_or(0, |desc| desc.flags.0);
            kinds & !KINDS.fetch_or(kinds, SeqCst) != 0
        }
        None => call.id() == ApiId::zeInit && !BY_INIT.swap(true, SeqCst),
    };
    EPOCH.fetch_add(is_news.into(), SeqCst);
}

pub(super) fn drivers(known: &'static Drivers) -> Result<&'static [Driver], Error> {
    let (layer, epoch) = (known.library(), EPOCH.load(SeqCst));
    // SAFETY: a list is never freed or changed.
    if let Some((_, drivers)) = unsafe { LATEST.load(SeqCst).as_ref() }.filter(|it| it.0 == epoch) {
        return Ok(drivers);
    }
    let (kinds, is_open) = (KINDS.load(SeqCst), !layer.is_ending());
    let old = (is_open && BY_INIT.load(SeqCst)).then(|| listing::driver_handles(layer));
    let new = (is_open && kinds != 0)
        .then(|| listing::init_drivers(layer, ze::InitDriverTypeFlags(kinds)));
    // SAFETY: the loader has just reported each handle.
    let drivers = unsafe { known.all([old, new].into_iter().flatten().flatten().flatten()) };
    if drivers.is_empty() {
        return Err(Error::NotInitialised);
    }
    let latest = Box::into_raw(Box::new((epoch, drivers)));
    LATEST.store(latest, SeqCst);
    // SAFETY: as above.
    Ok(unsafe { &(*latest).1 })
}
