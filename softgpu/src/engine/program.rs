//! A [`Program`] is what a kernel does. A [`Dispatch`] is one launch of it, with its arguments and sizes.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero_api::ze;

use crate::log::Launch;
use crate::memory::MemoryRef;
use crate::opencl::{self, Argument, Run};
use crate::refusal::{Result, ensure, refuse};
use crate::spirv::Parameter;

pub(crate) const MAX_GROUP_SIZE: u32 = 1024;
/// The size of a sub-group, unless the kernel or the OpenCL runtime has another.
pub(crate) const SUBGROUP_SIZE: u32 = 32;
pub(crate) const MAX_LOCAL_MEMORY: u32 = 64 << 10;
/// The limits for a kernel whose arguments are unknown.
const MAX_ARGUMENTS: usize = 1024;
const MAX_ARGUMENT_SIZE: usize = 4096;

pub(crate) type Body = Box<dyn Fn(&Launch) + Send + Sync>;

/// What a kernel does. Each kernel has its own.
#[derive(Clone)]
pub(crate) struct Program {
    /// `None` if its time is measured.
    pub(crate) nanos: Option<u64>,
    pub(crate) body: Option<Arc<Body>>,
    /// The size of each argument, if a definition or the module tells. Zero allows any.
    pub(crate) sizes: Option<Vec<u32>>,
    /// Whether an argument may have another size all the same.
    pub(crate) is_lenient: bool,
    pub(crate) compiled: Option<Arc<Compiled>>,
}

/// A kernel that really runs.
pub(crate) struct Compiled {
    pub(crate) kernel: opencl::Kernel,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) required_group_size: Option<[u32; 3]>,
}

pub(crate) fn check_group_size(size: [u32; 3]) -> Result {
    let total = size
        .iter()
        .try_fold(1, |total: u32, &length| total.checked_mul(length));
    ensure(
        total.is_some_and(|it| (1..=MAX_GROUP_SIZE).contains(&it)),
        refuse(
            ze::Result::ERROR_INVALID_GROUP_SIZE_DIMENSION,
            "a group must have 1 to 1,024 items",
        ),
    )
}

/// A kernel with its arguments and sizes.
#[derive(Clone)]
pub(crate) struct Dispatch {
    program: Arc<Program>,
    launch: Launch,
    /// The size of each argument that is local memory, if the kernel really runs.
    local_sizes: Vec<usize>,
    /// Where the group counts will be, for an indirect launch.
    indirect_groups: Option<MemoryRef>,
}

impl Dispatch {
    pub(crate) fn new(name: String, program: Program) -> Self {
        Self {
            program: Arc::new(program),
            launch: Launch {
                name,
                group_size: [1; 3],
                ..Launch::default()
            },
            local_sizes: Vec::new(),
            indirect_groups: None,
        }
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    pub(super) fn name(&self) -> &str {
        &self.launch.name
    }

    pub(super) fn is_indirect(&self) -> bool {
        self.indirect_groups.is_some()
    }

    /// The parameters, if the kernel really runs.
    pub(crate) fn parameters(&self) -> Option<&[Parameter]> {
        self.program.compiled.as_ref().map(|it| &it.parameters[..])
    }

    pub(crate) fn sizes(&self) -> &[u32] {
        self.program.sizes.as_deref().unwrap_or_default()
    }

    /// The launch, with the group counts that an indirect launch has now.
    pub(super) fn launch(&self) -> Launch {
        Launch {
            groups: self.groups(),
            ..self.launch.clone()
        }
    }

    /// The group counts, and the size of a group.
    pub(super) fn shape(&self) -> [[u32; 3]; 2] {
        [self.groups(), self.launch.group_size]
    }

    fn groups(&self) -> [u32; 3] {
        match &self.indirect_groups {
            // SAFETY: the program keeps the counts valid until the launch has run.
            Some(counts) => unsafe { counts.pointer().cast::<[u32; 3]>().read_unaligned() },
            None => self.launch.groups,
        }
    }

    pub(crate) fn has_shape(&self, groups: [u32; 3], size: [u32; 3], cooperative: bool) -> bool {
        let own = &self.launch;
        (own.groups, own.group_size, own.cooperative) == (groups, size, cooperative)
    }

    pub(crate) fn set_groups(&mut self, groups: [u32; 3]) {
        self.launch.groups = groups;
    }

    pub(crate) fn set_indirect_groups(&mut self, groups: MemoryRef) {
        self.indirect_groups = Some(groups);
    }

    pub(crate) fn set_cooperative(&mut self, cooperative: bool) {
        self.launch.cooperative = cooperative;
    }

    pub(crate) fn set_offset(&mut self, offset: [u32; 3]) {
        self.launch.offset = offset;
    }

    pub(crate) fn set_group_size(&mut self, size: [u32; 3]) -> Result {
        check_group_size(size)?;
        let required = self
            .program
            .compiled
            .as_ref()
            .and_then(|it| it.required_group_size);
        ensure(
            required.is_none_or(|it| it == size),
            refuse(
                ze::Result::ERROR_INVALID_GROUP_SIZE_DIMENSION,
                "the kernel requires another group size",
            ),
        )?;
        self.launch.group_size = size;
        Ok(())
    }

    /// Launches the kernel of `other` from now on, with the same sizes.
    pub(crate) fn set_kernel(&mut self, other: &Self) {
        if !Arc::ptr_eq(&self.program, &other.program) {
            self.program = Arc::clone(&other.program);
            self.launch.name.clone_from(&other.launch.name);
            // Intel's driver takes no argument from the kernel. The program gives them in a later update.
            self.launch.arguments.clear();
            self.local_sizes.clear();
        }
    }

    /// # Safety
    ///
    /// `value` must be null, or valid for `size` bytes.
    pub(crate) unsafe fn set_argument(
        &mut self,
        index: usize,
        size: usize,
        value: *const c_void,
    ) -> Result {
        ensure(
            index < self.program.sizes.as_ref().map_or(MAX_ARGUMENTS, Vec::len),
            refuse(
                ze::Result::ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
                "the kernel has fewer arguments",
            ),
        )?;
        let fits = match self.sizes().get(index).map_or(0, |&size| size as usize) {
            expected if expected > 0 && !self.program.is_lenient => size == expected,
            _ => size <= MAX_ARGUMENT_SIZE,
        };
        ensure(
            fits || value.is_null(),
            refuse(
                ze::Result::ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
                "the kernel's argument has another size",
            ),
        )?;
        if self.parameters().and_then(|it| it.get(index)) == Some(&Parameter::Local) {
            let reason = "local memory takes a size up to maxSharedLocalMemory, and no value";
            let fits = size <= MAX_LOCAL_MEMORY as usize && value.is_null();
            ensure(
                fits,
                refuse(ze::Result::ERROR_INVALID_KERNEL_ARGUMENT_SIZE, reason),
            )?;
            self.local_sizes
                .resize(self.local_sizes.len().max(index + 1), 0);
            self.local_sizes[index] = size;
        }
        let arguments = &mut self.launch.arguments;
        arguments.resize(arguments.len().max(index + 1), Vec::new());
        arguments[index].clear();
        if !value.is_null() {
            // SAFETY: the caller's promise.
            let bytes = unsafe { std::slice::from_raw_parts(value.cast(), size) };
            arguments[index].extend_from_slice(bytes);
        }
        Ok(())
    }

    /// Adds the launch to `run`. With `is_repeated`, the same launch came just before, so its arguments are set.
    ///
    /// # Safety
    ///
    /// The kernel must be sound to run with its arguments, until `run` ends.
    pub(super) unsafe fn enqueue(
        &self,
        run: &mut Run,
        is_repeated: bool,
    ) -> std::result::Result<(), String> {
        let compiled = self.program.compiled.as_ref().ok_or("it is not compiled")?;
        let kernel = &compiled.kernel;
        let mut padded = Vec::new();
        for (index, parameter) in compiled
            .parameters
            .iter()
            .enumerate()
            .filter(|_| !is_repeated)
        {
            // As on Intel's driver, the bytes that the program has not set are zeros.
            let mut bytes = self
                .launch
                .arguments
                .get(index)
                .map_or(&[][..], Vec::as_slice);
            let size = parameter.size() as usize;
            if size > 0 && size != bytes.len() {
                padded.clear();
                padded.extend_from_slice(bytes);
                padded.resize(size, 0);
                bytes = &padded;
            }
            let argument = match (parameter, bytes.try_into()) {
                (Parameter::Pointer, Ok(address)) => {
                    Argument::Pointer(usize::from_ne_bytes(address))
                }
                (Parameter::Local, _) => {
                    Argument::Local(self.local_sizes.get(index).map_or(1, |&size| size.max(1)))
                }
                _ => Argument::Value(bytes),
            };
            run.set_argument(kernel, index, argument)?;
        }
        // SAFETY: the caller's promise.
        unsafe {
            run.launch(
                kernel,
                self.groups(),
                self.launch.group_size,
                self.launch.offset,
            )
        }
    }
}
