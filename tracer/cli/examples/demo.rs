//! The program that `cargo xtask demo` traces: a small image pipeline on two queues.
//!
//! Its module is no SPIR-V, so it runs only on the software GPU: `zetrace run --softgpu -- demo`.

use std::error::Error;
use std::ffi::CStr;
use std::ptr::null_mut;

use level_zero::{CallError, Driver, LevelZero, query, ze};

const FRAMES: usize = 8;
const FRAME_SIZE: usize = 4 << 20;

fn main() -> Result<(), Box<dyn Error>> {
    let driver = level_zero()?.drivers()?[0];
    let device = driver.devices()?[0].handle();
    // SAFETY: the device is that driver's.
    unsafe { process_frames(driver, device) }?;
    println!("demo: processed {FRAMES} frames");
    Ok(())
}

/// With a loader this program is traced like any other. With none there is no place for a layer, so
/// it opens the driver that zetrace has named, and attaches the recorder by itself.
fn level_zero() -> Result<LevelZero, Box<dyn Error>> {
    match (LevelZero::load(), std::env::var_os("ZE_ENABLE_ALT_DRIVERS")) {
        (Err(level_zero::Error::NoLoader { .. }), Some(driver)) => {
            println!("demo: no Level Zero loader is installed, so the recorder is linked in");
            // SAFETY: that variable names a driver.
            let lz = unsafe { LevelZero::load_driver(driver) }?;
            zetrace_layer::record(lz)?;
            Ok(lz)
        }
        (loaded, _) => Ok(loaded?),
    }
}

/// # Safety
///
/// The device must be the driver's.
unsafe fn process_frames(ze: Driver, device: ze::DeviceHandle) -> Result<(), CallError> {
    // SAFETY: the handles are this driver's, and each is used only while it lives.
    unsafe {
        let context = query(|out| ze.ze_context_create(ze.handle(), &Default::default(), out))?;
        let host =
            query(|out| ze.ze_mem_alloc_host(context, &Default::default(), FRAME_SIZE, 0, out))?;
        let frame = query(|out| {
            ze.ze_mem_alloc_device(context, &Default::default(), FRAME_SIZE, 0, device, out)
        })?;

        let desc = ze::ModuleDesc {
            input_size: 1,
            p_input_module: &0,
            ..Default::default()
        };
        let module = query(|out| ze.ze_module_create(context, device, &desc, out, null_mut()))?;
        let kernel = |name: &CStr| {
            let desc = ze::KernelDesc {
                p_kernel_name: name.as_ptr(),
                ..Default::default()
            };
            let kernel = query(|out| ze.ze_kernel_create(module, &desc, out))?;
            ze.ze_kernel_set_group_size(kernel, 16, 16, 1)?;
            ze.ze_kernel_set_argument_value(
                kernel,
                0,
                size_of_val(&frame),
                (&raw const frame).cast(),
            )?;
            Ok::<_, CallError>(kernel)
        };
        let kernels = [
            kernel(c"blur")?,
            kernel(c"find_edges")?,
            kernel(c"histogram")?,
        ];

        let desc = ze::CommandQueueDesc {
            flags: ze::CommandQueueFlags::IN_ORDER,
            mode: ze::CommandQueueMode::ASYNCHRONOUS,
            ..Default::default()
        };
        let list = |ordinal| {
            let desc = ze::CommandQueueDesc { ordinal, ..desc };
            query(|out| ze.ze_command_list_create_immediate(context, device, &desc, out))
        };
        // The software GPU's second queue group only copies.
        let (copies, compute) = (list(1)?, list(0)?);

        let flags = ze::EventPoolFlags::HOST_VISIBLE;
        let desc = ze::EventPoolDesc {
            flags,
            count: 3,
            ..Default::default()
        };
        let pool = query(|out| ze.ze_event_pool_create(context, &desc, 0, null_mut(), out))?;
        let event = |index| {
            let desc = ze::EventDesc {
                index,
                signal: ze::EventScopeFlags::HOST,
                ..Default::default()
            };
            query(|out| ze.ze_event_create(pool, &desc, out))
        };
        let events = [event(0)?, event(1)?, event(2)?];
        let [mut uploaded, mut computed, downloaded] = events;

        let groups = ze::GroupCount {
            group_count_x: 64,
            group_count_y: 64,
            group_count_z: 1,
        };
        let ([blur, edges, histogram], none) = (kernels, ze::EventHandle::NULL);
        for _ in 0..FRAMES {
            ze.ze_command_list_append_memory_copy(
                copies,
                frame,
                host,
                FRAME_SIZE,
                uploaded,
                0,
                null_mut(),
            )?;
            ze.ze_command_list_append_launch_kernel(
                compute,
                blur,
                &groups,
                none,
                1,
                &mut uploaded,
            )?;
            ze.ze_command_list_append_launch_kernel(compute, edges, &groups, none, 0, null_mut())?;
            ze.ze_command_list_append_launch_kernel(
                compute,
                histogram,
                &groups,
                computed,
                0,
                null_mut(),
            )?;
            ze.ze_command_list_append_memory_copy(
                copies,
                host,
                frame,
                FRAME_SIZE,
                downloaded,
                1,
                &mut computed,
            )?;
            ze.ze_event_host_synchronize(downloaded, u64::MAX)?;
            events
                .iter()
                .try_for_each(|&it| ze.ze_event_host_reset(it))?;
        }

        [copies, compute]
            .iter()
            .try_for_each(|&it| ze.ze_command_list_destroy(it))?;
        events.iter().try_for_each(|&it| ze.ze_event_destroy(it))?;
        kernels
            .iter()
            .try_for_each(|&it| ze.ze_kernel_destroy(it))?;
        [host, frame]
            .iter()
            .try_for_each(|&it| ze.ze_mem_free(context, it))?;
        ze.ze_event_pool_destroy(pool)?;
        ze.ze_module_destroy(module)?;
        ze.ze_context_destroy(context)
    }
}
