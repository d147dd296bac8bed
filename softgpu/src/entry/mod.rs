//! The ways into the driver: its tables, and the control function of a [`SoftGpu`](crate::SoftGpu).

mod call;
pub(crate) mod control;
mod start;

use std::panic::catch_unwind;

use level_zero_api::{ApiId, Provider, RawFn, TableRequest, ze};

/// What the driver inside this program has in a function's slot, for use with no loader.
///
/// It starts the driver as `SOFTGPU_PERSONA` says, unless [`SoftGpu::in_process`](crate::SoftGpu::in_process) has.
pub fn function(id: ApiId) -> Option<RawFn> {
    start::get().ok()?.offers().in_table(id)
}

struct Getters;

impl Provider for Getters {
    fn fill(request: TableRequest<'_>) -> ze::Result {
        let Ok(Ok(driver)) = catch_unwind(start::get) else {
            return ze::Result::ERROR_UNINITIALIZED;
        };
        for slot in request.slots() {
            // SAFETY: it is that function's wrapper, and the library is never unloaded.
            unsafe { slot.set(driver.offers().in_table(slot.id())) };
        }
        ze::Result::SUCCESS
    }
}

level_zero_api::export_getters!(Getters);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handles::HandleTable;
    use crate::objects::group_size;

    #[test]
    fn group_size_is_set_while_the_driver_is_locked() {
        type Set = unsafe extern "C" fn(ze::KernelHandle, u32, u32, u32) -> ze::Result;
        let function = function(ApiId::zeKernelSetGroupSize).unwrap();
        let kernel: ze::KernelHandle = HandleTable::new([0; 4]).insert(()).unwrap();
        assert_eq!(group_size(kernel), Ok([1; 3]));
        let _state = start::get().unwrap().state();
        // SAFETY: that is the function's type, and it follows no pointer.
        let result = unsafe {
            std::mem::transmute::<unsafe extern "C" fn(), Set>(function)(kernel, 2, 1, 512)
        };
        assert_eq!(result, ze::Result::SUCCESS);
        assert_eq!(group_size(kernel), Ok([2, 1, 512]));
    }
}
