//! Kernels and their arguments.

use level_zero_api::{ze, zex};

use super::args::{self, Input, Output};
use super::handlers::Handlers;
use crate::engine::MAX_GROUP_SIZE;
use crate::objects::{Kernel, set_group_size};
use crate::refusal::{invalid, refuse};

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::KernelCreate| {
        // SAFETY: it is the caller's string.
        let (mut state, name) = (d.state(), unsafe {
            args::string(p.desc.read()?.p_kernel_name)
        }?);
        let kernel = Kernel::new(
            &state.definitions,
            state.modules.get(p.h_module.get())?,
            name,
        )?;
        p.ph_kernel.write(state.kernels.insert(kernel)?)
    });
    h.add(|d, p: &ze::KernelDestroy| d.state().kernels.remove(p.h_kernel.get()).map(drop));
    h.add(|d, p: &ze::KernelGetName| {
        p.p_name.list(
            &p.p_size,
            &args::characters(d.state().kernels.get(p.h_kernel.get())?.name()),
        )
    });
    h.add(|d, p: &ze::KernelGetProperties| {
        p.p_kernel_properties.fill(ze::KernelProperties {
            num_kernel_args: d
                .state()
                .kernels
                .get(p.h_kernel.get())?
                .next()
                .sizes()
                .len() as u32,
            max_subgroup_size: 32,
            max_num_subgroups: MAX_GROUP_SIZE / 32,
            ..Default::default()
        })
    });
    h.add(|d, p: &zex::KernelGetArgumentSize| {
        let size = d
            .state()
            .kernels
            .get(p.h_kernel.get())?
            .next()
            .sizes()
            .get(p.arg_index.get() as usize)
            .copied();
        p.p_arg_size
            .write(size.ok_or(invalid("the kernel has fewer arguments"))?)
    });
    h.add(|d, p: &ze::KernelSetArgumentValue| {
        let (mut state, index) = (d.state(), p.arg_index.get() as usize);
        // SAFETY: the caller's value is null or has this size.
        unsafe {
            state
                .kernels
                .get_mut(p.h_kernel.get())?
                .next_mut()
                .set_argument(index, p.arg_size.get(), p.p_arg_value.get())
        }
    });
    h.add(|_, p: &ze::KernelSetGroupSize| {
        let size = [
            p.group_size_x.get(),
            p.group_size_y.get(),
            p.group_size_z.get(),
        ];
        set_group_size(p.h_kernel.get(), size)
    });
    h.add(|_, p: &ze::KernelSuggestGroupSize| {
        let mut room = MAX_GROUP_SIZE;
        for (global, group) in [
            (&p.global_size_x, &p.group_size_x),
            (&p.global_size_y, &p.group_size_y),
            (&p.global_size_z, &p.group_size_z),
        ] {
            let divisor = (1..=room.min(global.get()))
                .rev()
                .find(|size| global.get() % size == 0);
            let size = divisor.ok_or(refuse(
                ze::Result::ERROR_INVALID_GLOBAL_WIDTH_DIMENSION,
                "a global size is zero",
            ))?;
            room /= size;
            group.write(size)?;
        }
        Ok(())
    });
    h.add(|_, p: &ze::KernelSuggestMaxCooperativeGroupCount| p.total_group_count.write(64));
    h.add(|d, p: &ze::KernelSetIndirectAccess| {
        d.state()
            .kernels
            .get_mut(p.h_kernel.get())
            .map(|it| it.set_indirect_access(p.flags.get()))
    });
    h.add(|d, p: &ze::KernelGetIndirectAccess| {
        p.p_flags
            .write(d.state().kernels.get(p.h_kernel.get())?.indirect_access())
    });
    // The spec makes it a preference, which a driver may ignore.
    h.add(|_, _: &ze::KernelSetCacheConfig| Ok(()));
    h.add(|d, p: &ze::KernelSetGlobalOffsetExp| {
        let offset = [p.offset_x.get(), p.offset_y.get(), p.offset_z.get()];
        d.state()
            .kernels
            .get_mut(p.h_kernel.get())
            .map(|it| it.next_mut().set_offset(offset))
    });
}
