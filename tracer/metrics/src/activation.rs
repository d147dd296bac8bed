//! Keeping groups active. Each activation replaces a device's whole set, so the process keeps one list.

use std::sync::Mutex;

use level_zero::os::lock;
use level_zero::{CallError, Device, untraced, ze};

use crate::error::Error;
use crate::group::{Group, Sampling};

/// An entry for each [`Activation`].
static ACTIVE: Mutex<Vec<Group>> = Mutex::new(Vec::new());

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
        let mut rivals = (active.iter())
            .filter(|it| (it.device(), it.domain()) == (group.device(), group.domain()));
        match rivals.next() {
            Some(other) if other.handle() != group.handle() => {
                let [wanted, active] = [group, other].map(describe);
                return Err(Error::Conflict { wanted, active });
            }
            Some(_) => {}
            None => {
                let groups = active.iter().chain([group]);
                // SAFETY: the caller's promise.
                unsafe { activate(context, group.device(), groups) }.map_err(Error::Refused)?;
            }
        }
        active.push(group.clone());
        let group = group.clone();
        Ok(Self { group, context })
    }
}

impl Drop for Activation {
    fn drop(&mut self) {
        let mut active = lock(&ACTIVE);
        let is_own = |it: &Group| it.handle() == self.group.handle();
        if let Some(index) = active.iter().position(is_own) {
            active.swap_remove(index);
        }
        if !active.iter().any(is_own) {
            // SAFETY: the constructor's promise.
            let _ =
                untraced(|| unsafe { activate(self.context, self.group.device(), active.iter()) });
        }
    }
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
