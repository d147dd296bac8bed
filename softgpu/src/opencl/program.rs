//! Compiling SPIR-V, and what a compiled program offers.

use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::ffi::{self, GetFunction, GetGlobal, Object, check};
use super::options::translate;
use super::runtime::Runtime;

/// A module of SPIR-V, with Level Zero's build flags for it.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) spirv: Vec<u8>,
    pub(crate) flags: String,
}

pub(crate) struct Program {
    runtime: &'static Runtime,
    object: Object,
}

/// Why a program gives no address for a name.
pub(crate) enum NoSymbol {
    Unsupported,
    Unknown,
}

impl Program {
    /// Compiles and links. The error is the compiler's log.
    pub(crate) fn build(runtime: &'static Runtime, sources: &[Source]) -> Result<Self, String> {
        runtime.check_open()?;
        let (api, device, none) = (&runtime.api, &runtime.device, null());
        if let [source] = sources {
            let (program, options) = (Self::load(runtime, source)?, translate(&source.flags));
            // SAFETY: the objects are alive, and the options are a string.
            let status = unsafe {
                (api.build_program)(program.object, 1, device, options.as_ptr(), none, none)
            };
            return program.checked("clBuildProgram", status);
        }
        let compile = |source: &Source| {
            let (part, options) = (Self::load(runtime, source)?, translate(&source.flags));
            let (compile, options) = (api.compile_program, options.as_ptr());
            // SAFETY: as above.
            let status =
                unsafe { compile(part.object, 1, device, options, 0, none, none, none, none) };
            part.checked("clCompileProgram", status)
        };
        let parts: Vec<_> = sources.iter().map(compile).collect::<Result<_, _>>()?;
        let objects: Vec<_> = parts.iter().map(|it| it.object).collect();
        let (link, count, mut status) = (api.link_program, objects.len() as u32, 0);
        let (context, options, objects) = (runtime.context, c"".as_ptr(), objects.as_ptr());
        // SAFETY: the objects are alive, and the array has `count` of them.
        let object = unsafe {
            link(
                context,
                1,
                device,
                options,
                count,
                objects,
                none,
                none,
                &mut status,
            )
        };
        Self { runtime, object }.checked("clLinkProgram", status)
    }

    fn load(runtime: &'static Runtime, source: &Source) -> Result<Self, String> {
        let (create, spirv, mut status) = (runtime.api.create_program_with_il, &source.spirv, 0);
        // SAFETY: the context is alive, and the bytes have this length.
        let object = unsafe { create(runtime.context, spirv.as_ptr(), spirv.len(), &mut status) };
        Self { runtime, object }.checked("clCreateProgramWithIL", status)
    }

    fn checked(self, function: &str, status: i32) -> Result<Self, String> {
        match check(function, status) {
            Ok(()) => Ok(self),
            Err(error) => Err(format!("{}\n{error}", self.log()).trim_start().to_owned()),
        }
    }

    /// The warnings of a build that has succeeded. Intel's runtime also logs its progress, and a GPU's driver does not.
    pub(crate) fn warnings(&self) -> String {
        let log = self.log();
        let is_warning = |line: &&str| line.to_lowercase().contains("warning:");
        log.lines()
            .filter(is_warning)
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn log(&self) -> String {
        if self.object == Object::NULL {
            return String::new();
        }
        let (get, device) = (self.runtime.api.get_program_build_info, self.runtime.device);
        // SAFETY: the objects are alive, and `text` passes a buffer with its room.
        let log = ffi::text(|room, out, size| unsafe {
            get(self.object, device, ffi::PROGRAM_BUILD_LOG, room, out, size)
        });
        log.trim_end().to_owned()
    }

    /// The address and the size of a global variable.
    pub(crate) fn global(&self, name: &CStr) -> Result<(*mut c_void, usize), NoSymbol> {
        let get = self
            .runtime
            .extension(c"clGetDeviceGlobalVariablePointerINTEL");
        let (device, mut pointer, mut size) = (self.runtime.device, null_mut(), 0);
        // SAFETY: that is the function's type. The objects are alive, and the outputs are locals.
        let status = unsafe {
            let get =
                transmute::<*mut c_void, Option<GetGlobal>>(get).ok_or(NoSymbol::Unsupported)?;
            get(device, self.object, name.as_ptr(), &mut size, &mut pointer)
        };
        (status == 0)
            .then_some((pointer, size))
            .ok_or(NoSymbol::Unknown)
    }

    /// The address by which kernels can call a function.
    pub(crate) fn function(&self, name: &CStr) -> Result<usize, NoSymbol> {
        let (get, mut address) = (
            self.runtime.extension(c"clGetDeviceFunctionPointerINTEL"),
            0,
        );
        // SAFETY: that is the function's type. The objects are alive, and the output is a local.
        let status = unsafe {
            let get =
                transmute::<*mut c_void, Option<GetFunction>>(get).ok_or(NoSymbol::Unsupported)?;
            get(
                self.runtime.device,
                self.object,
                name.as_ptr(),
                &mut address,
            )
        };
        (status == 0)
            .then_some(address as usize)
            .ok_or(NoSymbol::Unknown)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if self.object != Object::NULL && self.runtime.check_open().is_ok() {
            // SAFETY: this is the only owner of the reference.
            unsafe { (self.runtime.api.release_program)(self.object) };
        }
    }
}

pub(crate) struct Kernel {
    program: Arc<Program>,
    object: Object,
}

impl Kernel {
    pub(crate) fn new(program: &Arc<Program>, name: &CStr) -> Result<Self, String> {
        program.runtime.check_open()?;
        let (create, mut status) = (program.runtime.api.create_kernel, 0);
        // SAFETY: the program is alive, and the name is a string.
        let object = unsafe { create(program.object, name.as_ptr(), &mut status) };
        check("clCreateKernel", status)?;
        let program = Arc::clone(program);
        Ok(Self { program, object })
    }

    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.program.runtime
    }

    pub(super) fn object(&self) -> Object {
        self.object
    }

    /// The bytes of local memory and of private memory that it needs. Ask before it has run.
    pub(crate) fn memory(&self) -> [u32; 2] {
        let (get, device) = (
            self.runtime().api.get_kernel_work_group_info,
            self.runtime().device,
        );
        [ffi::KERNEL_LOCAL_MEM_SIZE, ffi::KERNEL_PRIVATE_MEM_SIZE].map(|what| {
            // SAFETY: the objects are alive, and `number` passes a buffer with its room.
            let bytes = ffi::number(|room, out, size| unsafe {
                get(self.object, device, what, room, out, size)
            });
            bytes.unwrap_or(0) as u32
        })
    }

    /// The size of its sub-groups in a group of `group_size` items.
    pub(crate) fn subgroup_size(&self, group_size: usize) -> Option<u32> {
        let runtime = self.runtime();

        let (get, what) = (
            runtime.api.get_kernel_sub_group_info,
            ffi::KERNEL_MAX_SUB_GROUP_SIZE,
        );
        // SAFETY: the objects are alive, the input is one length, and `number` passes a buffer with its room.
        let size = ffi::number(|room, out, size| unsafe {
            get(
                self.object,
                runtime.device,
                what,
                size_of::<usize>(),
                &group_size,
                room,
                out,
                size,
            )
        });
        size.map(|it| it as u32)
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        if self.runtime().check_open().is_ok() {
            // SAFETY: this is the only owner of the reference.
            unsafe { (self.runtime().api.release_kernel)(self.object) };
        }
    }
}
