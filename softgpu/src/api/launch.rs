//! Appending kernels, by each of the routes that the API has.

use std::sync::Arc;

use level_zero_api::ze;

use super::append::appends;
use super::kernel::{Kernel, group_size, set_group_size};
use super::list::{Command, append};
use crate::args::{Chain, Input};
use crate::engine::{Action, Dispatch};
use crate::entry::Handlers;
use crate::handles::Store;
use crate::memory::Place;
use crate::{Result, ensure};

type Kernels = Store<ze::KernelHandle, Kernel>;

fn launch(
    kernels: &mut Kernels,
    handle: ze::KernelHandle,
    count: ze::GroupCount,
    cooperative: bool,
) -> Result<Action> {
    let kernel = kernels.get_mut(handle)?;
    let groups = [
        count.group_count_x,
        count.group_count_y,
        count.group_count_z,
    ];
    let (last, wanted) = (
        &kernel.next.launch,
        (groups, group_size(handle)?, cooperative),
    );
    if (last.groups, last.group_size, last.cooperative) != wanted {
        let launch = &mut kernel.next_mut().launch;
        (launch.groups, launch.group_size, launch.cooperative) = wanted;
    }
    Ok(Action::Kernel(Arc::clone(&kernel.next)))
}

fn indirect(kernels: &Kernels, handle: ze::KernelHandle, groups: Place) -> Result<Action> {
    let mut dispatch = Dispatch {
        groups: Some(groups),
        ..(*kernels.get(handle)?.next).clone()
    };
    dispatch.launch.cooperative = false;
    dispatch.launch.group_size = group_size(handle)?;
    Ok(Action::Kernel(Arc::new(dispatch)))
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
    for (index, size) in kernel.sizes().to_vec().into_iter().enumerate() {
        ensure(
            !p.p_arguments.get().is_null(),
            ze::Result::ERROR_INVALID_NULL_POINTER,
        )?;
        // SAFETY: the caller passes a pointer to each of the kernel's arguments.
        unsafe {
            let value = p.p_arguments.get().add(index).read();
            kernel.set_argument(
                index,
                size as usize,
                if size == 0 { std::ptr::null() } else { value },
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
        indirect(&state.kernels, p.h_kernel.get(), state.memory.place(p.p_launch_arguments_buffer.get(), size_of::<ze::GroupCount>())?)?
    });
    appends!(h, ze::CommandListAppendLaunchMultipleKernelsIndirect => |state, p| {
        let kernel = |(index, &kernel): (usize, &ze::KernelHandle)| {
            let all = p.p_launch_arguments_buffer.get();
            state.memory.place(all, (index + 1) * size_of::<ze::GroupCount>())?;
            let groups = state.memory.place(all.wrapping_add(index), size_of::<ze::GroupCount>())?;
            indirect(&state.kernels, kernel, groups)
        };
        Action::Kernels {
            count: state.memory.place(p.p_count_buffer.get(), size_of::<u32>())?,
            kernels: p.ph_kernels.slice(&p.num_kernels)?.iter().enumerate().map(kernel).collect::<Result<_>>()?,
        }
    });
}
