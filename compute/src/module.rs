//! Modules and their kernels.

use std::ffi::CString;
use std::fmt;

use level_zero::{query, ze};

use crate::error::{Error, Result};
use crate::generated::objects;
use crate::gpu::Gpu;
use crate::spirv;
use crate::uses::{InUse, Uses};

/// How many of a module's kernels an error lists.
const LISTED: usize = 20;

/// Compiled kernels for one [`Gpu`].
#[derive(Clone, Debug)]
pub struct Module {
    gpu: Gpu,
    object: objects::Module,
}

impl Module {
    /// Compiles SPIR-V, or loads a native binary for this device. If that fails, the error has the build log.
    ///
    /// [`objects::Module::native_binary`] gives a binary to keep for the next run.
    ///
    /// The code is trusted, as a library that the program links is. SPIR-V that was cut short is refused, but
    /// other damage can crash Intel's driver. Check code that is not your own with `spirv-val` first.
    pub fn new(gpu: &Gpu, code: &[u8]) -> Result<Self> {
        Self::with_flags(gpu, code, "")
    }

    /// As [`new`](Self::new), with build flags such as `-ze-opt-disable`.
    pub fn with_flags(gpu: &Gpu, code: &[u8], flags: &str) -> Result<Self> {
        let format = if spirv::is_spirv(code) {
            spirv::check_whole(code).map_err(|why| {
                Error::refused(
                    format_args!("the SPIR-V of {} bytes {why}", code.len()),
                    "the file is cut short or damaged; compile it again",
                )
            })?;
            ze::ModuleFormat::IL_SPIRV
        } else {
            ze::ModuleFormat::NATIVE
        };
        let flags = c_string("the build flags", flags)?;
        let desc = ze::ModuleDesc {
            format,
            input_size: code.len(),
            p_input_module: code.as_ptr(),
            p_build_flags: flags.as_ptr(),
            ..Default::default()
        };
        let mut log = ze::ModuleBuildLogHandle::NULL;
        // SAFETY: the descriptor's pointers lead to the code and the flags, and `log` outlives the call.
        let built = unsafe {
            gpu.context()
                .create_module(gpu.device(), &desc, &raw mut log)
        };
        // SAFETY: the driver has created the log for the caller, whether or not the build worked.
        let log = (!log.is_null())
            .then(|| unsafe { objects::ModuleBuildLog::from_raw(gpu.context(), log) });
        let object = built.map_err(|error| {
            let text = log.and_then(|log| log.string().ok()).unwrap_or_default();
            error
                .about(format_args!("a module of {} bytes", code.len()))
                .with_build_log(text)
        })?;
        Ok(Self {
            gpu: gpu.clone(),
            object,
        })
    }

    /// One of its kernels, which keeps the module alive. Each thread that launches needs its own.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let c_name = c_string("the kernel's name", name)?;
        let desc = ze::KernelDesc {
            p_kernel_name: c_name.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the descriptor's pointer leads to the name.
        let object = unsafe { self.object.create_kernel(&desc) }
            .map_err(|error| self.explain(name, error))?;
        let (driver, handle) = (object.driver(), object.as_raw());
        let mut sizes = vec![0; object.properties()?.num_kernel_args as usize];
        for (index, size) in (0..).zip(&mut sizes) {
            // SAFETY: the kernel is alive and has this argument. A raw call builds no message for a refusal.
            match query(|out| unsafe { driver.zex_kernel_get_argument_size(handle, index, out) }) {
                Ok(told) => *size = told,
                Err(error) if error.is_missing() => break,
                Err(_) => {}
            }
        }
        Ok(Kernel {
            object: InUse::new(object, &self.gpu, "a kernel"),
            handle,
            name: name.into(),
            sizes: sizes.into(),
        })
    }

    fn explain(&self, name: &str, error: Error) -> Error {
        let error = error.about(format_args!("the kernel {name:?}"));
        if error.status() != Some(ze::Result::ERROR_INVALID_KERNEL_NAME) {
            return error;
        }
        let names = self.object.kernel_names().unwrap_or_default();
        let more = if names.len() > LISTED {
            " and more"
        } else {
            ""
        };
        error.with_help(format_args!(
            "the module has the kernels {:?}{more}",
            &names[..names.len().min(LISTED)]
        ))
    }

    /// The generated object, for the module's other functions.
    pub fn object(&self) -> &objects::Module {
        &self.object
    }
}

fn c_string(what: &str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| {
        Error::refused(
            format_args!("there is a NUL in {what}, {text:?}"),
            "remove the NUL",
        )
    })
}

/// A kernel, for [`Stream::launch`](crate::Stream::launch). Its drop waits for its launches.
pub struct Kernel {
    object: InUse<objects::Kernel>,
    handle: ze::KernelHandle,
    name: Box<str>,
    /// The size of each argument, or zero where the driver does not tell.
    sizes: Box<[u32]>,
}

impl Kernel {
    /// The generated object, for the kernel's other functions, such as `suggest_group_size`.
    pub fn object(&self) -> &objects::Kernel {
        self.object.value()
    }

    #[inline]
    pub(crate) fn handle(&self) -> ze::KernelHandle {
        self.handle
    }

    #[inline]
    pub(crate) fn sizes(&self) -> &[u32] {
        &self.sizes
    }

    #[inline]
    pub(crate) fn uses(&self) -> &Uses {
        self.object.uses()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the kernel {:?}", self.name)
    }
}
