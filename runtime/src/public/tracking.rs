//! The hook that records the owner of each new handle. A new handle has the same owner as the arguments of the
//! call that created it.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use level_zero_api::describe::{Direction, Field, Kind};
use level_zero_api::{ApiId, Namespace, ze};

use super::instance::LevelZero;
use super::owners::Entry;
use crate::decode::{Call, Limits, Token};
use crate::dispatch::{Device, Driver, translation};
use crate::hooks::{Hook, HookSet};

const DRIVER: &str = "ze_driver_handle_t";
const DEVICE: &str = "ze_device_handle_t";

fn handle_params(id: ApiId) -> impl Iterator<Item = Field> {
    id.params()
        .filter(|param| param.ty().kind() == Kind::Handle)
}

fn is_output(param: &Field) -> bool {
    param.direction() != Direction::In
}

/// The non-null handles that a parameter holds or points at.
fn handles(call: &Call<'_>, param: Field) -> Vec<*mut c_void> {
    let (mut found, mut limits) = (Vec::new(), Limits::default());
    limits.elements = usize::MAX;
    call.walk(param.index(), limits, &mut |token| {
        if let Token::Scalar(_, value @ 1..) = token {
            found.push(with_exposed_provenance_mut(value as usize));
        }
    });
    found
}

/// It is innermost, so that the epilogues of other tracers find the new handle.
pub(super) fn hooks(lz: LevelZero) -> HookSet {
    let is_wanted = |&id: &ApiId| handle_params(id).any(|it| is_output(&it) || it.releases());
    let functions: Vec<_> = ApiId::ALL.iter().copied().filter(is_wanted).collect();
    // Another thread may get the handle of a destroyed object before this call's epilogue.
    let before = move |call: &mut Call<'_>| {
        let destroyed = handle_params(call.id()).find(|param| param.releases());
        Some(destroyed.and_then(|param| lz.owners().get(*handles(call, param).first()?)))
    };
    let after = move |call: &Call<'_>, destroyed: Option<Entry>| {
        if call.status() == Some(ze::Result::SUCCESS) {
            destroyed.into_iter().for_each(|it| lz.owners().remove(it));
            handle_params(call.id())
                .filter(is_output)
                .for_each(|param| add(lz, call, param));
        }
    };
    HookSet::new(
        vec![Hook::new(None, &Arc::default(), before, after)],
        &functions,
        true,
    )
}

/// The driver of the call's arguments, and their device if they have just one.
fn owner_of_inputs(lz: LevelZero, call: &Call<'_>) -> Option<(Driver, Option<Device>)> {
    let (mut driver, mut named, mut inherited) = (None, Vec::new(), None);
    for param in handle_params(call.id()).filter(|it| !is_output(it)) {
        for owner in handles(call, param)
            .into_iter()
            .filter_map(|it| lz.owner(ze::DeviceHandle(it)))
        {
            driver = driver.or(Some(owner.driver()));
            inherited = inherited.or(owner.device());
            if param.ty().name() == DEVICE {
                named.extend(owner.device());
            }
        }
    }
    let device = match &named[..] {
        [] => inherited,
        [first, rest @ ..] => rest.iter().all(|it| it == first).then_some(*first),
    };
    match (driver, lz.drivers().unwrap_or_default()) {
        (Some(driver), _) | (None, &[driver]) => Some((driver, device)),
        _ => None,
    }
}

fn add(lz: LevelZero, call: &Call<'_>, param: Field) {
    let is_core = call.id().namespace() == Namespace::Ze;
    let mut new = handles(call, param);
    // Drivers are added when they are first asked for. A function that only returns a known handle changes
    // nothing.
    new.retain(|&it| param.creates() || lz.owners().get(it).is_none());
    if new.is_empty() || (is_core && param.ty().name() == DRIVER) {
        return;
    }
    let Some((driver, mut device)) = owner_of_inputs(lz, call) else {
        return;
    };
    let is_wrapped = driver.is_wrapped();
    let kind = translation::kind(param.ty()).filter(|_| is_wrapped && is_core);
    for handle in new {
        let is_loaders = !(is_wrapped && call.has_driver_handles());
        if is_core && param.ty().name() == DEVICE {
            if lz.owners().get(handle).is_some() {
                continue;
            }
            // SAFETY: a call on one of the driver's objects has just given it as a device.
            device = is_loaders.then(|| unsafe { Device::new(driver, ze::DeviceHandle(handle)) });
        }
        let own = match kind.filter(|_| is_loaders) {
            // SAFETY: the loader has just given out the handle, as one of this kind.
            Some(kind) => unsafe { lz.translate(kind, handle) },
            None => handle,
        };
        lz.owners()
            .insert(driver, device, is_loaders.then_some(handle), own);
    }
}
