//! Where a kernel's code is, to match it with stall samples.

use std::ffi::c_void;

use level_zero::{Driver, LevelZero, query, ze, zel};

/// The address at which a kernel's code starts, as [`Sample::address`](crate::Sample::address) counts it.
///
/// A stall belongs to the kernel with the nearest address at or below it. Only Intel's GPU driver tells.
///
/// # Safety
///
/// The kernel must be alive, and of this driver of `lz`.
pub unsafe fn kernel_address(
    lz: &LevelZero,
    driver: Driver,
    kernel: ze::KernelHandle,
) -> Option<u64> {
    type GetBaseAddress = unsafe extern "C" fn(*mut c_void, *mut u64) -> ze::Result;
    let name = c"zexKernelGetBaseAddress".as_ptr();
    // SAFETY: the name is a string, the driver's function has this signature and takes the driver's own
    // handle, and the caller's promise.
    unsafe {
        let find =
            |out| driver.ze_driver_get_extension_function_address(driver.handle(), name, out);
        let get = std::mem::transmute::<*mut c_void, Option<GetBaseAddress>>(query(find).ok()?)?;
        let own = lz.translate(zel::HandleType::KERNEL, kernel.0);
        let address: u64 = query(|out| get(own, out).check()).ok()?;
        Some(address & u64::from(u32::MAX))
    }
}
