//! Kernels, and what a persona or a test says that they do.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use level_zero_api::ze;

use super::module::Module;
use crate::engine::{Action, Body, Dispatch, Program, check_group_size};
use crate::handles::unlocked_word;
use crate::memory::MemoryRef;
use crate::refusal::{Result, ensure, refuse};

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
        let program = Program { nanos, body, sizes };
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
    name: CString,
    indirect_access: ze::KernelIndirectAccessFlags,
    /// The launch as it is set up now, except for its [`group_size`]. Command lists share it until it changes.
    next: Arc<Dispatch>,
}

impl Kernel {
    pub(crate) fn new(definitions: &Definitions, module: &Module, name: &CStr) -> Result<Self> {
        let defined = definitions.defined.get(name.to_bytes()).cloned();
        let compiled = module.kernels().iter().find(|(own, _)| **own == *name);
        ensure(
            !definitions.only_known || defined.is_some() || compiled.is_some(),
            refuse(
                ze::Result::ERROR_INVALID_KERNEL_NAME,
                "the module has no kernel of this name",
            ),
        )?;
        let mut program = defined.unwrap_or(Program {
            nanos: definitions.default_nanos.unwrap_or(DEFAULT_NANOS),
            body: None,
            sizes: None,
        });
        program.sizes = program.sizes.or(compiled.map(|it| it.1.clone()));
        Ok(Self {
            name: name.to_owned(),
            indirect_access: Default::default(),
            next: Arc::new(Dispatch::new(name.to_string_lossy().into(), program)),
        })
    }

    pub(crate) fn name(&self) -> &CStr {
        &self.name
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
