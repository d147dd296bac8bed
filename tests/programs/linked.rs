//! Prints facts of the loader and of the first device. `linked.c` does the same in C.

use level_zero_sys::{ze, zel};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut count = 1;
    let mut driver = ze::DriverHandle::default();
    let mut device = ze::DeviceHandle::default();
    let mut loader = zel::ComponentVersion::default();
    let mut ip = ze::DeviceIpVersionExt::default();
    let mut props = ze::DeviceProperties::default();
    props.push_next(&mut ip);
    // SAFETY: each pointer is to one live value, and each handle comes from the call before.
    unsafe {
        ze::init(ze::InitFlags::GPU_ONLY).check()?;
        zel::get_loader_version(&mut loader).check()?;
        ze::driver_get(&mut count, &mut driver).check()?;
        ze::device_get(driver, &mut count, &mut device).check()?;
        ze::device_get_properties(device, &mut props).check()?;
    }
    let version = loader.component_lib_version;
    println!(
        "loader {}.{}.{}",
        version.major, version.minor, version.patch
    );
    println!("{}", props.name.as_c_str()?.to_str()?);
    let (vendor, slices) = (props.vendor_id, props.num_slices);
    println!("vendor {vendor:x}, {slices} slices, IP {:x}", ip.ip_version);
    Ok(())
}
