//! Kernels and their arguments.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use level_zero_api::{ze, zex};

use super::device::MAX_GROUP_SIZE;
use crate::args::{self, Input, Output};
use crate::engine::Dispatch;
use crate::entry::Handlers;
use crate::handles::unlocked_word;
use crate::log::Launch;
use crate::{Result, ensure};

const BAD_INDEX: ze::Result = ze::Result::ERROR_INVALID_KERNEL_ARGUMENT_INDEX;
/// What a kernel takes whose arguments nobody has described.
const MAX_ARGUMENTS: usize = 1024;
const MAX_ARGUMENT_SIZE: usize = 4096;

pub(crate) type Body = Box<dyn Fn(&Launch) + Send + Sync>;

/// What a kernel does. Each kernel has its own.
#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) nanos: u64,
    pub(crate) body: Option<Arc<Body>>,
    /// The size of each argument, if a definition or the module tells. Zero allows any.
    arguments: Option<Vec<u32>>,
}

/// The kernels that a test has defined, and what holds for all others.
pub(crate) struct Programs {
    defined: HashMap<Vec<u8>, Program>,
    pub(crate) default_nanos: u64,
    pub(crate) only_known: bool,
}

impl Default for Programs {
    fn default() -> Self {
        Self {
            defined: HashMap::new(),
            default_nanos: 10_000,
            only_known: false,
        }
    }
}

impl Programs {
    pub(crate) fn define(
        &mut self,
        name: &str,
        nanos: u64,
        arguments: Option<Vec<u32>>,
        body: Option<Body>,
    ) {
        self.defined.insert(
            name.into(),
            Program {
                nanos,
                body: body.map(Arc::new),
                arguments,
            },
        );
    }
}

pub(crate) struct Kernel {
    name: CString,
    indirect: ze::KernelIndirectAccessFlags,
    /// The launch as it is set up now, except for its [`group_size`]. Lists share it until it changes.
    pub(super) next: Arc<Dispatch>,
}

impl Kernel {
    pub(super) fn next_mut(&mut self) -> &mut Dispatch {
        Arc::make_mut(&mut self.next)
    }
}

fn check_group_size(size: [u32; 3]) -> Result {
    let total = size
        .iter()
        .try_fold(1, |total: u32, &length| total.checked_mul(length));
    ensure(
        total.is_some_and(|it| (1..=MAX_GROUP_SIZE).contains(&it)),
        ze::Result::ERROR_INVALID_GROUP_SIZE_DIMENSION,
    )
}

/// It takes no lock, as in Intel's driver. So a signal handler that calls `exit` here blocks no other thread.
pub(super) fn set_group_size(kernel: ze::KernelHandle, size: [u32; 3]) -> Result {
    check_group_size(size)?;
    let [x, y, z] = size.map(|length| u64::from(length - 1));
    unlocked_word(kernel)?.store(x | y << 16 | z << 32, Relaxed);
    Ok(())
}

/// What [`set_group_size`] was last given, or ones.
pub(super) fn group_size(kernel: ze::KernelHandle) -> Result<[u32; 3]> {
    let word = unlocked_word(kernel)?.load(Relaxed);
    Ok([0, 16, 32].map(|shift| u32::from((word >> shift) as u16) + 1))
}

impl Dispatch {
    pub(super) fn sizes(&self) -> &[u32] {
        self.program.arguments.as_deref().unwrap_or_default()
    }

    pub(super) fn set_group_size(&mut self, size: [u32; 3]) -> Result {
        check_group_size(size)?;
        self.launch.group_size = size;
        Ok(())
    }

    /// # Safety
    ///
    /// `value` must be null, or valid for `size` bytes.
    pub(super) unsafe fn set_argument(
        &mut self,
        index: usize,
        size: usize,
        value: *const c_void,
    ) -> Result {
        ensure(
            index
                < self
                    .program
                    .arguments
                    .as_ref()
                    .map_or(MAX_ARGUMENTS, Vec::len),
            BAD_INDEX,
        )?;
        let expected = self.sizes().get(index).map_or(0, |&size| size as usize);
        let fits = if expected == 0 {
            size <= MAX_ARGUMENT_SIZE
        } else {
            size == expected
        };
        ensure(
            fits || value.is_null(),
            ze::Result::ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
        )?;
        let arguments = &mut self.launch.arguments;
        arguments.resize(arguments.len().max(index + 1), Vec::new());
        arguments[index].clear();
        if !value.is_null() {
            // SAFETY: the caller's promise.
            arguments[index]
                .extend_from_slice(unsafe { std::slice::from_raw_parts(value.cast(), size) });
        }
        Ok(())
    }
}

fn create(programs: &Programs, module: &super::module::Module, name: &CStr) -> Result<Kernel> {
    let defined = programs.defined.get(name.to_bytes()).cloned();
    let compiled = module
        .kernels
        .iter()
        .find(|(own, _)| **own == *name)
        .map(|(_, sizes)| sizes.clone());
    ensure(
        !programs.only_known || defined.is_some() || compiled.is_some(),
        ze::Result::ERROR_INVALID_KERNEL_NAME,
    )?;
    let mut program = defined.unwrap_or(Program {
        nanos: programs.default_nanos,
        body: None,
        arguments: None,
    });
    program.arguments = program.arguments.or(compiled);
    let launch = Launch {
        name: name.to_string_lossy().into_owned(),
        group_size: [1; 3],
        ..Launch::default()
    };
    Ok(Kernel {
        name: name.to_owned(),
        indirect: Default::default(),
        next: Arc::new(Dispatch {
            program: Arc::new(program),
            launch,
            groups: None,
        }),
    })
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::KernelCreate| {
        // SAFETY: it is the caller's string.
        let (mut state, name) = (d.state(), unsafe {
            args::string(p.desc.read()?.p_kernel_name)
        }?);
        let kernel = create(&state.programs, state.modules.get(p.h_module.get())?, name)?;
        p.ph_kernel.write(state.kernels.insert(kernel)?)
    });
    h.add(|d, p: &ze::KernelDestroy| d.state().kernels.remove(p.h_kernel.get()).map(drop));
    h.add(|d, p: &ze::KernelGetName| {
        p.p_name.list(
            &p.p_size,
            &args::characters(&d.state().kernels.get(p.h_kernel.get())?.name),
        )
    });
    h.add(|d, p: &ze::KernelGetProperties| {
        p.p_kernel_properties.fill(ze::KernelProperties {
            num_kernel_args: d.state().kernels.get(p.h_kernel.get())?.next.sizes().len() as u32,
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
            .next
            .sizes()
            .get(p.arg_index.get() as usize)
            .copied();
        p.p_arg_size.write(size.ok_or(super::INVALID)?)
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
            let size = divisor.ok_or(ze::Result::ERROR_INVALID_GLOBAL_WIDTH_DIMENSION)?;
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
            .map(|it| it.indirect = p.flags.get())
    });
    h.add(|d, p: &ze::KernelGetIndirectAccess| {
        p.p_flags
            .write(d.state().kernels.get(p.h_kernel.get())?.indirect)
    });
    // The spec makes it a preference, which a driver may ignore.
    h.add(|_, _: &ze::KernelSetCacheConfig| Ok(()));
    h.add(|d, p: &ze::KernelSetGlobalOffsetExp| {
        let offset = [p.offset_x.get(), p.offset_y.get(), p.offset_z.get()];
        d.state()
            .kernels
            .get_mut(p.h_kernel.get())
            .map(|it| it.next_mut().launch.offset = offset)
    });
}

#[cfg(test)]
mod tests {
    use level_zero_api::ApiId;

    use super::*;
    use crate::handles::Store;

    #[test]
    fn group_size_is_set_while_the_driver_is_locked() {
        type Set = unsafe extern "C" fn(ze::KernelHandle, u32, u32, u32) -> ze::Result;
        let function = crate::entry::function(ApiId::zeKernelSetGroupSize).unwrap();
        let kernel: ze::KernelHandle = Store::new([0; 4]).insert(()).unwrap();
        assert_eq!(group_size(kernel), Ok([1; 3]));
        let _state = crate::driver::get().unwrap().state();
        // SAFETY: that is the function's type, and it follows no pointer.
        let result = unsafe {
            std::mem::transmute::<unsafe extern "C" fn(), Set>(function)(kernel, 2, 1, 512)
        };
        assert_eq!(result, ze::Result::SUCCESS);
        assert_eq!(group_size(kernel), Ok([2, 1, 512]));
    }
}
