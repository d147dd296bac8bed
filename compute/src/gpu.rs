//! A device together with a context.

use level_zero::{LevelZero, ze};

use crate::error::{Error, Result};
use crate::generated::objects::{Context, Device, Driver};
use crate::object::Node;

/// A device, and the context in which its buffers, streams and modules live. A clone has the same two.
#[derive(Clone, Debug)]
pub struct Gpu {
    context: Context,
    device: Device,
}

impl Gpu {
    /// The GPU with this index among those of the system's loader, with a new context.
    pub fn new(index: usize) -> Result<Self> {
        let mut gpus = Vec::new();
        for driver in LevelZero::load()?.drivers()? {
            for device in driver.devices()? {
                if device.properties()?.type_ == ze::DeviceType::GPU {
                    gpus.push(device);
                }
            }
        }
        match gpus.get(index) {
            Some(&device) => Self::on(device),
            None => Err(Error::refused(
                format_args!("there is no GPU {index}: the drivers have {}", gpus.len()),
                "indexes start at 0, and ZE_AFFINITY_MASK hides devices",
            )),
        }
    }

    /// Any device or sub-device, with a new context.
    pub fn on(device: impl Into<Device>) -> Result<Self> {
        let device = device.into();
        let context = Driver::from(device.driver()).create_context(&Default::default())?;
        Ok(Self { context, device })
    }

    /// A device in a context that exists already, such as SYCL's.
    pub fn in_context(context: &Context, device: &Device) -> Result<Self> {
        if context.driver() != device.driver() {
            let message = format!("{context:?} and {device:?} are of different drivers");
            return Err(Error::refused(message, "pass objects of one driver"));
        }
        Ok(Self {
            context: context.clone(),
            device: device.clone(),
        })
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Refuses `what`, which belongs to `owner`, unless that is the same device in the same context.
    pub(crate) fn ensure_same(&self, what: &str, owner: &Self) -> Result<()> {
        let identity = |it: &Self| (it.context.driver(), it.context.as_raw(), it.device.as_raw());
        if identity(self) == identity(owner) {
            return Ok(());
        }
        Err(Error::refused(
            format_args!("{what} of {owner:?} cannot be used on {self:?}"),
            "make both from one `Gpu` or its clones, and move data to another through the host",
        ))
    }
}

impl From<level_zero::Driver> for Driver {
    fn from(driver: level_zero::Driver) -> Self {
        // SAFETY: a driver's handle is valid for as long as the driver takes calls.
        unsafe { Node::object(driver, driver.handle(), None, Vec::new()) }
    }
}

impl From<level_zero::Device> for Device {
    fn from(device: level_zero::Device) -> Self {
        // SAFETY: a device lives as long as its driver.
        unsafe { Node::object(device.driver(), device.handle(), None, Vec::new()) }
    }
}
