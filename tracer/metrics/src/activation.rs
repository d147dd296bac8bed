//! An *activation* keeps a group active on a device, which queries and streamers need.
//!
//! Each call of the driver replaces the device's whole set of active groups, so the process keeps one list of them.

use std::sync::Mutex;

use level_zero::os::lock;
use level_zero::{CallError, Device, untraced, ze};

use crate::error::Error;
use crate::group::{Group, Sampling};

/// The group and the context of each [`Activation`].
static ACTIVE: Mutex<Vec<(Group, ze::ContextHandle)>> = Mutex::new(Vec::new());

/// Keeps a group active until it is dropped.
#[derive(Debug)]
pub(crate) struct Activation {
    group: Group,
    context: ze::ContextHandle,
}

impl Activation {
    /// # Safety
    ///
    /// The context must be of the group's driver, and live until the activation is dropped.
    pub(crate) unsafe fn new(group: &Group, context: ze::ContextHandle) -> Result<Self, Error> {
        let mut active = lock(&ACTIVE);
        let mut rivals = (active.iter().map(|it| &it.0))
            .filter(|it| (it.device(), it.domain()) == (group.device(), group.domain()));
        match rivals.next() {
            Some(other) if other.handle() != group.handle() => {
                let [wanted, active] = [group, other].map(describe);
                return Err(Error::Conflict { wanted, active });
            }
            Some(_) => {}
            None => {
                let groups = active.iter().map(|it| &it.0).chain([group]);
                // SAFETY: the caller's promise.
                unsafe { activate(context, group.device(), groups) }.map_err(Error::Refused)?;
            }
        }
        active.push((group.clone(), context));
        let group = group.clone();
        Ok(Self { group, context })
    }
}

impl Drop for Activation {
    fn drop(&mut self) {
        let mut active = lock(&ACTIVE);
        let (device, handle) = (self.group.device(), self.group.handle());
        let is_own = |it: &(Group, _)| (it.0.handle(), it.1) == (handle, self.context);
        if let Some(index) = active.iter().position(is_own) {
            active.remove(index);
        }
        if active.iter().any(|it| it.0.handle() == handle) {
            return;
        }
        let groups = || active.iter().map(|it| &it.0);
        // SAFETY: the constructor's promise, for this activation and for each that is still listed.
        untraced(|| unsafe {
            let _ = activate(self.context, device, groups());
            // That has also deactivated the groups of the device's tiles, or of its root device.
            for (group, context) in active.iter() {
                if is_tile_of(group.device(), device) || is_tile_of(device, group.device()) {
                    let _ = activate(*context, group.device(), groups());
                }
            }
        });
    }
}

fn is_tile_of(tile: Device, root: Device) -> bool {
    root.sub_devices().is_ok_and(|it| it.contains(&tile))
}

fn describe(group: &Group) -> String {
    let sampling = match group.supports(Sampling::EventBased) {
        true => Sampling::EventBased,
        false => Sampling::TimeBased,
    };
    format!("{} for {}", group.name(), sampling.purpose())
}

/// Activates those of the groups that are of this device, and no others.
///
/// # Safety
///
/// The context must be alive, and of the device's driver.
unsafe fn activate<'a>(
    context: ze::ContextHandle,
    device: Device,
    groups: impl Iterator<Item = &'a Group>,
) -> Result<(), CallError> {
    let mut handles = Vec::from_iter(groups.filter(|it| it.device() == device).map(Group::handle));
    handles.sort();
    handles.dedup();
    let (ze, count) = (device.driver(), handles.len() as u32);
    let array = match count {
        0 => std::ptr::null_mut(),
        _ => handles.as_mut_ptr(),
    };
    // SAFETY: the caller's promise, and the array has that many groups of the device.
    unsafe { ze.zet_context_activate_metric_groups(context, device.handle(), count, array) }
}
