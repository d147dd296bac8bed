//! Modules. Without `execute`, any bytes are a valid module, and SPIR-V is read only for its kernels. With
//! `execute`, a module is compiled when it is created.

use std::ffi::{CStr, c_void};
use std::sync::{Arc, OnceLock};

use level_zero_api::ze;

use crate::opencl::{NoSymbol, Program, Runtime, Source};
use crate::refusal::{Refusal, Result, refuse, unsupported, warn};
use crate::spirv::{EntryPoint, Spirv};

/// One of the inputs of `zeModuleCreate`.
pub(crate) struct Input<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) flags: String,
    /// The id of each specialisation constant, and the address of its value.
    pub(crate) constants: Vec<(u32, *const c_void)>,
}

pub(crate) struct Module {
    binary: Vec<u8>,
    kernels: Vec<EntryPoint>,
    /// `None` without the option `execute`.
    code: Option<Code>,
}

struct Code {
    runtime: &'static Runtime,
    sources: Vec<Source>,
    /// The module by itself, or `None` if it needs another.
    alone: Option<Arc<Program>>,
    /// What its kernels and globals come from. Its first use or `zeModuleDynamicLink` settles that.
    program: OnceLock<Arc<Program>>,
}

impl Code {
    fn program(&self) -> Option<&Arc<Program>> {
        match &self.alone {
            Some(alone) => Some(self.program.get_or_init(|| Arc::clone(alone))),
            None => self.program.get(),
        }
    }

    fn has_globals(&self) -> bool {
        let mut modules = self.sources.iter().flat_map(|it| Spirv::split(&it.spirv));
        modules.any(|it| it.has_globals())
    }
}

impl Module {
    /// A module whose kernels only take time.
    pub(crate) fn simulated(inputs: &[Input<'_>]) -> Self {
        let modules = inputs.iter().flat_map(|it| Spirv::split(it.bytes));
        Self {
            binary: inputs.iter().flat_map(|it| it.bytes).copied().collect(),
            kernels: modules.flat_map(|it| it.entry_points()).collect(),
            code: None,
        }
    }

    /// Gives the module and the compiler's log, or else only the log.
    ///
    /// # Safety
    ///
    /// The value of each specialisation constant must have the size that the SPIR-V gives it.
    pub(crate) unsafe fn compile(
        runtime: &'static Runtime,
        inputs: &[Input<'_>],
    ) -> std::result::Result<(Self, String), String> {
        let (mut sources, mut kernels, mut imports) = (Vec::new(), Vec::new(), Vec::new());
        for input in inputs {
            let mut modules = Spirv::split(input.bytes);
            if modules.is_empty() {
                return Err(
                    "the input is not SPIR-V, and the software GPU runs nothing else".into(),
                );
            }
            for &(id, value) in &input.constants {
                // SAFETY: the caller's promise.
                let read =
                    |size| unsafe { std::slice::from_raw_parts(value.cast(), size) }.to_vec();
                let found = modules.iter_mut().map(|it| it.specialise(id, read));
                if found.filter(|&it| it).count() == 0 {
                    return Err(format!("the module has no specialisation constant {id}"));
                }
            }
            for mut module in modules {
                module.check()?;
                module.keep_function_addresses();
                kernels.extend(module.entry_points());
                imports.extend(module.imports());
                let (spirv, flags) = (module.bytes(), input.flags.clone());
                sources.push(Source { spirv, flags });
            }
        }
        // Builtins are imports too, so only the compiler can tell which of them another module must define.
        let names_an_import = |log: &str| {
            let mut words = log.split(|it: char| !it.is_alphanumeric() && it != '_');
            words.any(|word| imports.iter().any(|it| it.to_bytes() == word.as_bytes()))
        };
        let (log, alone) = match Program::build(runtime, &sources) {
            Ok(program) => (program.warnings(), Some(Arc::new(program))),
            Err(log) if names_an_import(&log) => (log, None),
            Err(log) => return Err(log),
        };
        let module = Self {
            binary: sources.iter().flat_map(|it| &it.spirv).copied().collect(),
            kernels,
            code: Some(Code {
                runtime,
                sources,
                alone,
                program: OnceLock::new(),
            }),
        };
        Ok((module, log))
    }

    /// If any module has imports, links all modules that are not yet in use into one program. The error is the
    /// compiler's log.
    pub(crate) fn link(modules: &[Arc<Self>]) -> std::result::Result<(), String> {
        let mut all = Vec::<&Code>::new();
        for code in modules.iter().filter_map(|it| it.code.as_ref()) {
            if !all.iter().any(|it| std::ptr::eq(*it, code)) {
                all.push(code);
            }
        }
        let is_unlinked = |it: &&&Code| it.alone.is_none() && it.program.get().is_none();
        let Some(unlinked) = all.iter().find(is_unlinked) else {
            return Ok(());
        };
        let sources: Vec<_> = all.iter().flat_map(|it| &it.sources).cloned().collect();
        let program = Arc::new(Program::build(unlinked.runtime, &sources)?);
        for code in all {
            if code.program.set(Arc::clone(&program)).is_err() && code.has_globals() {
                warn(
                    "zeModuleDynamicLink: a module is in use already, so the others get their own copy of its globals",
                );
            }
        }
        Ok(())
    }

    /// With `execute`, this is its SPIR-V with the specialisation constants filled in.
    pub(crate) fn binary(&self) -> &[u8] {
        &self.binary
    }

    pub(crate) fn kernels(&self) -> &[EntryPoint] {
        &self.kernels
    }

    pub(crate) fn has_imports(&self) -> bool {
        self.code.as_ref().is_some_and(|it| it.alone.is_none())
    }

    /// `None` without the option `execute`.
    pub(super) fn program(&self) -> Result<Option<&Arc<Program>>> {
        let reason = "the module has imports, and zeModuleDynamicLink has not resolved them";
        let unlinked = refuse(ze::Result::ERROR_INVALID_MODULE_UNLINKED, reason);
        let code = self.code.as_ref();
        code.map(|it| it.program().ok_or(unlinked)).transpose()
    }

    fn symbol<T>(
        &self,
        unknown: Refusal,
        find: impl FnOnce(&Program) -> std::result::Result<T, NoSymbol>,
    ) -> Result<T> {
        let program = self
            .program()?
            .ok_or(unsupported("this needs the option `execute`"))?;
        find(program).map_err(|error| match error {
            NoSymbol::Unsupported => {
                unsupported("the OpenCL runtime gives no addresses of symbols")
            }
            NoSymbol::Unknown => unknown,
        })
    }

    /// The address and the size of a global variable.
    pub(crate) fn global(&self, name: &CStr) -> Result<(*mut c_void, usize)> {
        let reason = "the module has no global variable of this name";
        let unknown = refuse(ze::Result::ERROR_INVALID_GLOBAL_NAME, reason);
        self.symbol(unknown, |program| program.global(name))
    }

    pub(crate) fn function(&self, name: &CStr) -> Result<usize> {
        let reason = "the module has no function of this name that can be called through a pointer";
        let unknown = refuse(ze::Result::ERROR_INVALID_FUNCTION_NAME, reason);
        self.symbol(unknown, |program| program.function(name))
    }
}
