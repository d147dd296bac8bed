//! An *emulation* implements a function that the driver lacks, by calling other functions of that driver.

use std::ffi::c_void;
use std::ptr::null;
use std::sync::{Condvar, Mutex, PoisonError};

use level_zero_api::{self as api, ApiId, Function, ze};

use super::Driver;
use crate::error::CallError;
use crate::library::query;
use crate::os::{catch_panic, lock};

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
        // A panic must not unwind: the epilogues have yet to run, and the caller may be C.
        if catch_panic(|| (self.body)(driver, call)).is_none() {
            call.fail(ze::Result::ERROR_UNKNOWN);
        }
    }
}

/// Sets a kernel's group size and arguments, and then launches it.
pub(super) fn launch_with_arguments() -> Emulation {
    Emulation::new(
        &[ApiId::zexKernelGetArgumentSize],
        |driver, p: &ze::CommandListAppendLaunchKernelWithArguments| {
            let (kernel, size, groups) =
                (p.h_kernel.get(), p.group_sizes.get(), p.group_counts.get());
            let _lock = KernelLock::take(kernel)?;

            // SAFETY: the caller vouches for the handles, the chain, and a pointer for each argument.
            unsafe {
                let cooperative = is_cooperative(p.p_next.get())?;
                driver.ze_kernel_set_group_size(
                    kernel,
                    size.group_size_x,
                    size.group_size_y,
                    size.group_size_z,
                )?;
                let properties = query(|out| driver.ze_kernel_get_properties(kernel, out))?;
                let arguments = p.p_arguments.get();
                if arguments.is_null() && properties.num_kernel_args > 0 {
                    return Err(refusal(ze::Result::ERROR_INVALID_NULL_POINTER));
                }
                for index in 0..properties.num_kernel_args {
                    let size =
                        query(|out| driver.zex_kernel_get_argument_size(kernel, index, out))?;
                    let (size, value) = argument(size, arguments.add(index as usize).read());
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

/// What `zeKernelSetArgumentValue` takes for an argument whose size the driver gives as `size`.
///
/// Intel's driver gives zero for local memory, whose size the caller passes in place of a value, and
/// also for a buffer whose address the kernel's binary does not ask for. They are told apart by
/// magnitude: a device's local memory is counted in a `u32`, and allocations lie above 4 GiB.
///
/// # Safety
///
/// `value` must be null, or point at the argument.
unsafe fn argument(size: u32, value: *const c_void) -> (usize, *const c_void) {
    if size != 0 || value.is_null() {
        return (size as usize, value);
    }
    // SAFETY: a size and an address are both this wide. Packed arguments need not be aligned.
    let word = unsafe { value.cast::<usize>().read_unaligned() };
    match u32::try_from(word) {
        Ok(_) => (word, null()),
        Err(_) => (size_of::<usize>(), value),
    }
}

/// A lock on one kernel, held from setting its arguments until the launch has copied them.
///
/// A launch on a synchronous list may wait for one of another kernel, so no two kernels share a lock.
struct KernelLock(usize);

/// Each locked kernel, and the thread that has locked it.
static HELD: Mutex<Vec<(usize, libc::pthread_t)>> = Mutex::new(Vec::new());
static RELEASED: Condvar = Condvar::new();

impl KernelLock {
    fn take(kernel: ze::KernelHandle) -> Result<Self, CallError> {
        // SAFETY: it has no conditions. Unlike `thread::current`, it works while a thread ends.
        let (kernel, thread) = (kernel.0.addr(), unsafe { libc::pthread_self() });
        let mut held = lock(&HELD);
        // A hook on one of the emulation's own calls may launch this kernel, and must not deadlock.
        if held.contains(&(kernel, thread)) {
            return Err(refusal(ze::Result::ERROR_HANDLE_OBJECT_IN_USE));
        }
        while held.iter().any(|it| it.0 == kernel) {
            held = RELEASED.wait(held).unwrap_or_else(PoisonError::into_inner);
        }
        held.push((kernel, thread));
        Ok(Self(kernel))
    }
}

impl Drop for KernelLock {
    fn drop(&mut self) {
        lock(&HELD).retain(|it| it.0 != self.0);
        RELEASED.notify_all();
    }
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
