//! Kernels, and what a persona or a test says that they do.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use level_zero_api::ze;

use super::module::Module;
use crate::engine::{
    Action, Body, Compiled, Dispatch, MAX_GROUP_SIZE, Program, SUBGROUP_SIZE, check_group_size,
};
use crate::handles::unlocked_word;
use crate::memory::MemoryRef;
use crate::opencl;
use crate::refusal::{Result, ensure, refuse, warn};
use crate::spirv::EntryPoint;

const DEFAULT_NANOS: u64 = 10_000;

/// The kernels that a test has defined, and what holds for all others.
#[derive(Default)]
pub(crate) struct Definitions {
    defined: HashMap<Vec<u8>, Program>,
    default_nanos: Option<u64>,
    only_known: bool,
}

impl Definitions {
    pub(crate) fn define(
        &mut self,
        name: &str,
        nanos: u64,
        sizes: Option<Vec<u32>>,
        body: Option<Body>,
    ) {
        let body = body.map(Arc::new);
        let program = Program {
            nanos: Some(nanos),
            body,
            sizes,
            is_lenient: false,
            compiled: None,
        };
        self.defined.insert(name.into(), program);
    }

    pub(crate) fn set_default_time(&mut self, nanos: u64) {
        self.default_nanos = Some(nanos);
    }

    pub(crate) fn refuse_unknown(&mut self) {
        self.only_known = true;
    }
}

pub(crate) struct Kernel {
    /// What the SPIR-V says of it. It has only the name if there is none.
    entry_point: EntryPoint,
    /// The bytes of local memory and of private memory that it needs.
    memory: [u32; 2],
    subgroup_size: u32,
    indirect_access: ze::KernelIndirectAccessFlags,
    /// The launch as it is set up now, except for its [`group_size`]. Command lists share it until it changes.
    next: Arc<Dispatch>,
}

impl Kernel {
    pub(crate) fn new(
        definitions: &Definitions,
        module: &Module,
        name: &CStr,
        is_lenient: bool,
    ) -> Result<Self> {
        let (defined, code) = (definitions.defined.get(name.to_bytes()), module.program()?);
        let found = module.kernels().iter().find(|it| *it.name == *name);
        let unknown = refuse(
            ze::Result::ERROR_INVALID_KERNEL_NAME,
            "the module has no kernel of this name",
        );
        let may_be_absent = code.is_none() && (!definitions.only_known || defined.is_some());
        ensure(found.is_some() || may_be_absent, unknown)?;
        let entry_point = found.cloned().unwrap_or_else(|| EntryPoint {
            name: name.to_owned(),
            ..EntryPoint::default()
        });

        let mut program = defined.cloned().unwrap_or(Program {
            nanos: definitions.default_nanos,
            body: None,
            sizes: None,
            is_lenient,
            compiled: None,
        });
        program.is_lenient = is_lenient;
        let sizes = found.map(|it| it.parameters.iter().map(|it| it.required_size()).collect());
        let (mut memory, mut subgroup_size) = ([0; 2], entry_point.subgroup_size);
        if let Some(code) = code {
            let kernel = opencl::Kernel::new(code, name).map_err(|error| {
                warn(format_args!("cannot create the kernel {name:?}: {error}"));
                refuse(
                    ze::Result::ERROR_MODULE_BUILD_FAILURE,
                    "OpenCL refuses the kernel",
                )
            })?;
            if subgroup_size.is_some() && !kernel.runtime().has_subgroup_sizes() {
                static WARNED: Once = Once::new();
                WARNED.call_once(|| {
                    warn(format_args!(
                        "the kernel {name:?} requires a size of sub-group, and this OpenCL runtime may compute \
                         wrong results for such kernels\n  help: set SOFTGPU_OPENCL to Intel's libintelocl.so"
                    ))
                });
            }
            subgroup_size = subgroup_size.or_else(|| kernel.subgroup_size(MAX_GROUP_SIZE as usize));
            (memory, program.sizes) = (kernel.memory(), sizes);
            program.compiled = Some(Arc::new(Compiled {
                kernel,
                parameters: entry_point.parameters.clone(),
                required_group_size: entry_point.group_size,
            }));
        } else {
            program.nanos = program.nanos.or(Some(DEFAULT_NANOS));
            program.sizes = program.sizes.or(sizes);
        }
        Ok(Self {
            entry_point,
            memory,
            subgroup_size: subgroup_size.filter(|&it| it > 0).unwrap_or(SUBGROUP_SIZE),
            indirect_access: Default::default(),
            next: Arc::new(Dispatch::new(name.to_string_lossy().into(), program)),
        })
    }

    pub(crate) fn entry_point(&self) -> &EntryPoint {
        &self.entry_point
    }

    pub(crate) fn memory(&self) -> [u32; 2] {
        self.memory
    }

    pub(crate) fn subgroup_size(&self) -> u32 {
        self.subgroup_size
    }

    /// The only group size with which it runs, if it really runs and has such a size.
    pub(crate) fn required_group_size(&self) -> Option<[u32; 3]> {
        self.next.program().compiled.as_ref()?.required_group_size
    }

    pub(crate) fn indirect_access(&self) -> ze::KernelIndirectAccessFlags {
        self.indirect_access
    }

    pub(crate) fn set_indirect_access(&mut self, flags: ze::KernelIndirectAccessFlags) {
        self.indirect_access = flags;
    }

    pub(crate) fn next(&self) -> &Dispatch {
        &self.next
    }

    pub(crate) fn next_mut(&mut self) -> &mut Dispatch {
        Arc::make_mut(&mut self.next)
    }

    /// `handle` is the kernel's own.
    pub(crate) fn launch(
        &mut self,
        handle: ze::KernelHandle,
        groups: [u32; 3],
        cooperative: bool,
    ) -> Result<Action> {
        let size = group_size(handle)?;
        if !self.next.has_shape(groups, size, cooperative) {
            let next = self.next_mut();
            next.set_group_size(size)?;
            next.set_groups(groups);
            next.set_cooperative(cooperative);
        }
        Ok(Action::Kernel(Arc::clone(&self.next)))
    }

    /// `handle` is the kernel's own.
    pub(crate) fn launch_indirect(
        &self,
        handle: ze::KernelHandle,
        groups: MemoryRef,
    ) -> Result<Action> {
        let mut dispatch = self.next().clone();
        dispatch.set_group_size(group_size(handle)?)?;
        dispatch.set_indirect_groups(groups);
        dispatch.set_cooperative(false);
        Ok(Action::Kernel(Arc::new(dispatch)))
    }
}

/// It takes no lock, as in Intel's driver. So a signal handler that calls `exit` here blocks no other thread.
pub(crate) fn set_group_size(kernel: ze::KernelHandle, size: [u32; 3]) -> Result {
    check_group_size(size)?;
    let [x, y, z] = size.map(|length| u64::from(length - 1));
    unlocked_word(kernel)?.store(x | y << 16 | z << 32, Relaxed);
    Ok(())
}

/// What [`set_group_size`] was last given, or ones.
pub(crate) fn group_size(kernel: ze::KernelHandle) -> Result<[u32; 3]> {
    let word = unlocked_word(kernel)?.load(Relaxed);
    Ok([0, 16, 32].map(|shift| u32::from((word >> shift) as u16) + 1))
}
