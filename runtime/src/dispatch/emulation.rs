//! Functions made of other functions.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;
use std::sync::Mutex;

use crate::{ApiId, CallError, Driver, Function, api, lock, query, ze};

type Body = dyn Fn(Driver, &mut api::Call<'_>) + Send + Sync;

pub(super) struct Emulation {
    pub(super) function: ApiId,
    pub(super) needs: Vec<ApiId>,
    body: Box<Body>,
}

impl Emulation {
    /// On success, `body` must have written the outputs of `F`.
    pub(super) fn new<F: Function>(
        needs: &[ApiId],
        body: impl Fn(Driver, &F) -> Result<F::Output, CallError> + Send + Sync + 'static,
    ) -> Self {
        let body = move |driver, call: &mut api::Call<'_>| match call
            .params()
            .map(|params| body(driver, params))
        {
            // SAFETY: the promise of whoever made the emulation.
            Some(Ok(output)) => unsafe { call.answer::<F>(output) },
            Some(Err(error)) => call.fail(error.status()),
            None => {}
        };
        Self {
            function: F::ID,
            needs: needs.to_vec(),
            body: Box::new(body),
        }
    }

    pub(super) fn run(&self, driver: Driver, call: &mut api::Call<'_>) {
        // The tracers' epilogues are still to come, and C may be further up the stack.
        if catch_unwind(AssertUnwindSafe(|| (self.body)(driver, call)))
            .map_err(std::mem::forget)
            .is_err()
        {
            call.fail(ze::Result::ERROR_UNKNOWN);
        }
    }
}

/// Sets a kernel's group size and arguments, and then launches it.
pub(super) fn launch_with_arguments() -> Emulation {
    Emulation::new(
        &[ApiId::zexKernelGetArgumentSize],
        |driver, p: &ze::CommandListAppendLaunchKernelWithArguments| {
            // The arguments are the kernel's own state until the launch has copied them.
            static KERNELS: [Mutex<()>; 61] = [const { Mutex::new(()) }; 61];
            let (kernel, size, groups) =
                (p.h_kernel.get(), p.group_sizes.get(), p.group_counts.get());
            let _turn = lock(&KERNELS[kernel.0.addr() % KERNELS.len()]);

            // SAFETY: the caller vouches for the handles, the chain, and a pointer for each argument.
            unsafe {
                let cooperative = is_cooperative(p.p_next.get())?;
                driver.ze_kernel_set_group_size(
                    kernel,
                    size.group_size_x,
                    size.group_size_y,
                    size.group_size_z,
                )?;
                for index in
                    0..query(|out| driver.ze_kernel_get_properties(kernel, out))?.num_kernel_args
                {
                    let value = p
                        .p_arguments
                        .get()
                        .as_ref()
                        .map(|_| p.p_arguments.get().add(index as usize).read());
                    let value = value.ok_or(refusal(ze::Result::ERROR_INVALID_NULL_POINTER))?;
                    let (size, value) =
                        match query(|out| driver.zex_kernel_get_argument_size(kernel, index, out))?
                        {
                            // Local memory has no value, and the caller gives its size in that place.
                            0 => (value.cast::<usize>().as_ref().copied().unwrap_or(0), null()),
                            size => (size as usize, value.cast_const()),
                        };
                    driver.ze_kernel_set_argument_value(kernel, index, size, value)?;
                }
                let (list, signal) = (p.h_command_list.get(), p.h_signal_event.get());
                let (count, waits) = (p.num_wait_events.get(), p.ph_wait_events.get());
                match cooperative {
                    true => driver.ze_command_list_append_launch_cooperative_kernel(
                        list, kernel, &groups, signal, count, waits,
                    )?,
                    false => driver.ze_command_list_append_launch_kernel(
                        list, kernel, &groups, signal, count, waits,
                    )?,
                }
            }
            Ok(ze::Result::SUCCESS)
        },
    )
}

fn refusal(status: ze::Result) -> CallError {
    CallError::new(ApiId::zeCommandListAppendLaunchKernelWithArguments, status)
}

/// Any other struct in the chain asks for something that a plain launch would not do.
///
/// # Safety
///
/// `next` must be null, or a valid chain.
unsafe fn is_cooperative(next: *const c_void) -> Result<bool, CallError> {
    type Desc = ze::CommandListAppendLaunchKernelParamCooperativeDesc;
    // SAFETY: the caller's promise, and the `stype` tells the struct.
    unsafe {
        match next.cast::<ze::BaseDesc>().as_ref() {
            None => Ok(false),
            Some(link) if link.stype == Desc::default().stype && link.p_next.is_null() => {
                Ok((*next.cast::<Desc>()).is_cooperative != 0)
            }
            Some(_) => Err(refusal(ze::Result::ERROR_UNSUPPORTED_FEATURE)),
        }
    }
}
