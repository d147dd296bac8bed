//! Launches saxpy in a loop, for `cargo xtask bench compute`: `launch_cost raw|stream LOOP LAUNCHES`.
//!
//! The driver's functions for a launch do nothing, so the two ways differ only by their own instructions.

use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::{from_ref, null_mut};

use level_zero::api::RawFn;
use level_zero::{ApiId, CallError, Driver, LevelZero, ze};
use level_zero_compute::{DeviceBuffer, Gpu, Grid, Kernel, Module, Stream};

/// The header of a SPIR-V module. The persona defines the kernel.
const SPIRV: [u32; 5] = [0x0723_0203, 0x0001_0000, 0, 1, 0];

fn function(id: ApiId) -> Option<RawFn> {
    extern "C" fn succeed() -> ze::Result {
        ze::Result::SUCCESS
    }
    match id {
        ApiId::zeKernelSetGroupSize
        | ApiId::zeKernelSetArgumentValue
        | ApiId::zeCommandListAppendLaunchKernel => {
            // SAFETY: a C function may ignore the arguments that it is called with.
            Some(unsafe { std::mem::transmute::<extern "C" fn() -> ze::Result, RawFn>(succeed) })
        }
        _ => ze_softgpu::function(id),
    }
}

/// The calls that `Stream::launch` makes.
///
/// # Safety
///
/// The handles must be the driver's.
#[inline(never)]
unsafe fn raw_launch(
    driver: Driver,
    (list, kernel): (ze::CommandListHandle, ze::KernelHandle),
    (a, x, y, n): (f32, *mut f32, *mut f32, u32),
) -> Result<(), CallError> {
    let groups = ze::GroupCount {
        group_count_x: n.div_ceil(64),
        group_count_y: 1,
        group_count_z: 1,
    };
    // SAFETY: the caller's promise, and each value has the size that is passed with it.
    unsafe {
        let set = |index, size, value: *const c_void| {
            driver.ze_kernel_set_argument_value(kernel, index, size, value)
        };
        driver.ze_kernel_set_group_size(kernel, 64, 1, 1)?;
        set(0, 4, from_ref(&a).cast())?;
        set(1, 8, from_ref(&x).cast())?;
        set(2, 8, from_ref(&y).cast())?;
        set(3, 4, from_ref(&n).cast())?;
        driver.ze_command_list_append_launch_kernel(
            list,
            kernel,
            &groups,
            ze::EventHandle::NULL,
            0,
            null_mut(),
        )
    }
}

/// # Safety
///
/// The kernel must not run.
#[inline(never)]
unsafe fn stream_launch(
    stream: &Stream,
    kernel: &mut Kernel,
    (a, x, y, n): (f32, &DeviceBuffer<f32>, &mut DeviceBuffer<f32>, u32),
) -> level_zero_compute::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { stream.launch(kernel, Grid::covering(n, 64), (a, x, y, n)) }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [way, kind, launches] = &args[..] else {
        return Err("usage: launch_cost raw|stream same|swapped|foreign LAUNCHES".into());
    };
    ze_softgpu::SoftGpu::in_process("newest+clock=virtual+kernel=saxpy:1000:4/8/8/4")?;
    // SAFETY: each function implements its id, as far as this program looks.
    let driver = unsafe { LevelZero::from_functions(function) }?.drivers()?[0];
    let gpu = Gpu::on(driver.devices()?[0])?;
    let (stream, other) = (Stream::new(&gpu)?, Stream::new(&gpu)?);
    let mut kernel = Module::new(&gpu, bytemuck::cast_slice(&SPIRV))?.kernel("saxpy")?;
    let writer = if kind == "foreign" { &other } else { &stream };
    let (mut x, mut y) = (&mut writer.zeros::<f32>(64)?, &mut stream.zeros::<f32>(64)?);
    let (handles, is_raw, swaps) = (
        (stream.as_raw(), kernel.object().as_raw()),
        way == "raw",
        kind == "swapped",
    );

    for _ in 0..launches.parse::<u32>()? {
        let (a, n) = black_box((2.0_f32, 64_u32));
        if is_raw {
            // SAFETY: the handles are this driver's, and no kernel runs.
            unsafe { raw_launch(driver, handles, (a, x.as_ptr(), y.as_ptr(), n)) }?;
        } else {
            // SAFETY: no kernel runs.
            unsafe { stream_launch(&stream, &mut kernel, (a, x, y, n)) }?;
        }
        if swaps {
            std::mem::swap(&mut x, &mut y);
        }
    }
    Ok(())
}
