//! Modules. Any bytes make one, and those that are SPIR-V also tell their kernels.

use crate::spirv::{self, EntryPoint};

pub(crate) struct Module {
    binary: Vec<u8>,
    kernels: Vec<EntryPoint>,
}

impl Module {
    pub(crate) fn new(inputs: &[&[u8]]) -> Self {
        let kernels = inputs.iter().flat_map(|it| spirv::entry_points(it));
        Self {
            binary: inputs.concat(),
            kernels: kernels.collect(),
        }
    }

    pub(crate) fn binary(&self) -> &[u8] {
        &self.binary
    }

    pub(crate) fn kernels(&self) -> &[EntryPoint] {
        &self.kernels
    }
}
