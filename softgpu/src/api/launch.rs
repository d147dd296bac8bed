//! Appending kernels, by each of the routes that the API has.

use level_zero_api::ze;

use super::args::{Chain, Input};
use super::handlers::Handlers;
use super::submit::appends;
use crate::engine::{Action, Dispatch};
use crate::handles::HandleTable;
use crate::memory::MemoryRef;
use crate::objects::{Kernel, set_group_size};
use crate::refusal::{NULL, Result, ensure};
use crate::spirv::Parameter;

type Kernels = HandleTable<ze::KernelHandle, Kernel>;

fn launch(
    kernels: &mut Kernels,
    handle: ze::KernelHandle,
    count: ze::GroupCount,
    cooperative: bool,
) -> Result<Action> {
    let groups = [
        count.group_count_x,
        count.group_count_y,
        count.group_count_z,
    ];
    kernels.get_mut(handle)?.launch(handle, groups, cooperative)
}

fn indirect(kernels: &Kernels, handle: ze::KernelHandle, groups: MemoryRef) -> Result<Action> {
    kernels.get(handle)?.launch_indirect(handle, groups)
}

fn is_cooperative(chain: &impl Chain) -> bool {
    let desc = chain.extension::<ze::CommandListAppendLaunchKernelParamCooperativeDesc>();
    desc.is_some_and(|desc| desc.is_cooperative != 0)
}

fn set_arguments(
    kernel: &mut Dispatch,
    p: &ze::CommandListAppendLaunchKernelWithArguments,
) -> Result {
    let size = p.group_sizes.get();
    set_group_size(
        p.h_kernel.get(),
        [size.group_size_x, size.group_size_y, size.group_size_z],
    )?;
    for index in 0..kernel.sizes().len() {
        ensure(!p.p_arguments.get().is_null(), NULL)?;
        // SAFETY: the caller passes a pointer to each of the kernel's arguments. That of local memory is its size.
        unsafe {
            let value = p.p_arguments.get().add(index).read();
            let (size, has_value) = match kernel.parameters().map(|it| it[index]) {
                Some(Parameter::Local) => (*value.cast::<usize>().as_ref().ok_or(NULL)?, false),
                Some(parameter) => (parameter.size() as usize, true),
                None => (kernel.sizes()[index] as usize, true),
            };
            kernel.set_argument(
                index,
                size,
                if has_value && size > 0 {
                    value
                } else {
                    std::ptr::null()
                },
            )?;
        }
    }
    Ok(())
}

pub(super) fn register(h: &mut Handlers) {
    appends!(h, ze::CommandListAppendLaunchKernel => |state, p| {
        launch(&mut state.kernels, p.h_kernel.get(), p.p_launch_func_args.read()?, false)?
    });
    appends!(h, ze::CommandListAppendLaunchCooperativeKernel => |state, p| {
        launch(&mut state.kernels, p.h_kernel.get(), p.p_launch_func_args.read()?, true)?
    });
    appends!(h, ze::CommandListAppendLaunchKernelWithParameters => |state, p| {
        launch(&mut state.kernels, p.h_kernel.get(), p.p_group_counts.read()?, is_cooperative(&p.p_next))?
    });
    appends!(h, ze::CommandListAppendLaunchKernelWithArguments => |state, p| {
        let kernel = state.kernels.get_mut(p.h_kernel.get())?;
        set_arguments(kernel.next_mut(), p)?;
        launch(&mut state.kernels, p.h_kernel.get(), p.group_counts.get(), is_cooperative(&p.p_next))?
    });
    appends!(h, ze::CommandListAppendLaunchKernelIndirect => |state, p| {
        indirect(&state.kernels, p.h_kernel.get(), state.memory.source(p.p_launch_arguments_buffer.get(), size_of::<ze::GroupCount>())?)?
    });
    appends!(h, ze::CommandListAppendLaunchMultipleKernelsIndirect => |state, p| {
        let kernel = |(index, &kernel): (usize, &ze::KernelHandle)| {
            let all = p.p_launch_arguments_buffer.get();
            state.memory.source(all, (index + 1) * size_of::<ze::GroupCount>())?;
            let groups = state.memory.source(all.wrapping_add(index), size_of::<ze::GroupCount>())?;
            indirect(&state.kernels, kernel, groups)
        };
        Action::Kernels {
            count: state.memory.source(p.p_count_buffer.get(), size_of::<u32>())?,
            kernels: p.ph_kernels.slice(&p.num_kernels)?.iter().enumerate().map(kernel).collect::<Result<_>>()?,
        }
    });
}
