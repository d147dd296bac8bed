//! Kernels and their arguments.

use level_zero_api::{ze, zex};

use super::args::{self, Chain, Input, Output};
use super::handlers::Handlers;
use crate::engine::{MAX_GROUP_SIZE, check_group_size};
use crate::objects::{Kernel, set_group_size};
use crate::refusal::{invalid, refuse};
use crate::spirv::EntryPoint;

/// The attributes of a kernel, as OpenCL C writes them.
fn attributes(kernel: &EntryPoint) -> String {
    let sizes = [
        ("reqd_work_group_size", kernel.group_size),
        ("work_group_size_hint", kernel.group_size_hint),
    ];
    let mut all = Vec::new();
    for (name, size) in sizes {
        all.extend(size.map(|[x, y, z]| format!("{name}({x},{y},{z})")));
    }
    all.extend(
        kernel
            .subgroup_size
            .map(|it| format!("intel_reqd_sub_group_size({it})")),
    );
    all.join(" ")
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::KernelCreate| {
        // SAFETY: it is the caller's string.
        let (mut state, name) = (d.state(), unsafe {
            args::string(p.desc.read()?.p_kernel_name)
        }?);
        let module = state.modules.get(p.h_module.get())?;
        let kernel = Kernel::new(&state.definitions, module, name, d.persona().lenient)?;
        let size = kernel.required_group_size().unwrap_or([1; 3]);
        check_group_size(size)?;
        let handle = state.kernels.insert(kernel)?;
        set_group_size(handle, size)?;
        p.ph_kernel.write(handle)
    });
    h.add(|d, p: &ze::KernelDestroy| d.state().kernels.remove(p.h_kernel.get()).map(drop));
    h.add(|d, p: &ze::KernelGetName| {
        p.p_name.list(
            &p.p_size,
            &args::characters(
                d.state()
                    .kernels
                    .get(p.h_kernel.get())?
                    .entry_point()
                    .name
                    .as_c_str(),
            ),
        )
    });
    h.add(|d, p: &ze::KernelGetProperties| {
        let (state, out) = (d.state(), &p.p_kernel_properties);
        let kernel = state.kernels.get(p.h_kernel.get())?;
        let (entry_point, [local_mem_size, private_mem_size]) =
            (kernel.entry_point(), kernel.memory());
        let [x, y, z] = entry_point.group_size.unwrap_or_default();
        let width = kernel.subgroup_size();
        out.extend(ze::KernelPreferredGroupSizeProperties {
            preferred_multiple: width,
            ..Default::default()
        });
        out.extend(ze::KernelMaxGroupSizePropertiesExt {
            max_group_size: MAX_GROUP_SIZE,
            ..Default::default()
        });
        out.fill(ze::KernelProperties {
            num_kernel_args: kernel.next().sizes().len() as u32,
            required_group_size_x: x,
            required_group_size_y: y,
            required_group_size_z: z,
            required_subgroup_size: entry_point.subgroup_size.unwrap_or(0),
            max_subgroup_size: width,
            max_num_subgroups: MAX_GROUP_SIZE / width,
            local_mem_size,
            private_mem_size,
            ..Default::default()
        })
    });
    h.add(|d, p: &ze::KernelGetSourceAttributes| {
        let text = attributes(d.state().kernels.get(p.h_kernel.get())?.entry_point());
        // SAFETY: the pointer is null, or leads to the address of the caller's buffer, which has the room that it tells.
        unsafe {
            let buffer = p.p_string.get().as_ref().copied().unwrap_or_default();
            let room = p.p_size.read()? as usize;
            if room > 0 && !buffer.is_null() {
                let length = text.len().min(room - 1);
                buffer.copy_from(text.as_ptr().cast(), length);
                buffer.add(length).write(0);
                return p.p_size.write(length as u32 + 1);
            }
        }
        p.p_size.write(text.len() as u32 + 1)
    });
    h.add(|d, p: &zex::KernelGetArgumentSize| {
        let (state, index) = (d.state(), p.arg_index.get() as usize);
        let next = state.kernels.get(p.h_kernel.get())?.next();
        let size = match next.parameters() {
            Some(parameters) => parameters.get(index).map(|it| it.size()),
            None => next.sizes().get(index).copied(),
        };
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
    h.add(|d, p: &ze::KernelSuggestGroupSize| {
        if let Some([x, y, z]) = d
            .state()
            .kernels
            .get(p.h_kernel.get())?
            .required_group_size()
        {
            p.group_size_x.write(x)?;
            p.group_size_y.write(y)?;
            return p.group_size_z.write(z);
        }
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
    h.add(|d, p: &ze::KernelSuggestMaxCooperativeGroupCount| {
        // OpenCL does not promise that two groups run at the same time.
        p.total_group_count
            .write(if d.persona().execute { 1 } else { 64 })
    });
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
