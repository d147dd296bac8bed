//! Finding a runtime that can do the job, and its one context and queue.

use std::env;
use std::ffi::{CStr, OsStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};

use libloading::Library;

use super::ffi::{self, Api, Object, check};

const VARIABLE: &str = "SOFTGPU_OPENCL";
const ADVICE: &str = "install one with `micromamba create -p DIR -c conda-forge pocl-cpu`, \
    and set SOFTGPU_OPENCL=DIR/lib/libpocl.so.2";

pub(crate) struct Runtime {
    pub(super) api: Api,
    platform: Object,
    pub(super) device: Object,
    pub(super) context: Object,
    queue: Mutex<Object>,
    extensions: String,
    subgroup_sizes: Vec<u32>,
    is_closed: AtomicBool,
}

/// While it lives, no other thread runs a kernel.
pub(crate) struct Turn<'a>(MutexGuard<'a, Object>);

impl Turn<'_> {
    pub(super) fn queue(&self) -> Object {
        *self.0
    }
}

impl Runtime {
    /// Opens the library that `SOFTGPU_OPENCL` names, or else the system's. It stays loaded.
    pub(crate) fn open() -> Result<&'static Self, String> {
        let name = env::var_os(VARIABLE).filter(|it| !it.is_empty());
        let name = name.unwrap_or_else(|| "libOpenCL.so.1".into());
        match Self::find(&name) {
            Ok(runtime) => Ok(Box::leak(Box::new(runtime))),
            Err(cause) => Err(format!(
                "the option `execute` needs an OpenCL runtime for the CPU that takes SPIR-V, \
                 and {name:?} gives none: {cause}\n  help: {ADVICE}"
            )),
        }
    }

    fn find(name: &OsStr) -> Result<Self, String> {
        // SAFETY: the user names this library as OpenCL. It is never unloaded.
        let platforms = unsafe {
            let library = Library::new(name).map_err(|error| error.to_string())?;
            ffi::platforms(Box::leak(Box::new(library)))
        };
        let mut cause = "it has no platform of OpenCL 2.1 or newer with a CPU device".to_owned();
        for platform in platforms.ok_or("it is no OpenCL library")? {
            // SAFETY: the library has given this platform, and stays loaded.
            match unsafe { Self::on(platform) } {
                Ok(Some(runtime)) => return Ok(runtime),
                Ok(None) => {}
                Err(error) => cause = error,
            }
        }
        Err(cause)
    }

    /// `None` if the platform has no CPU device.
    ///
    /// # Safety
    ///
    /// `platform` must be one of OpenCL 2.1 or newer, from a library that stays loaded.
    unsafe fn on(platform: Object) -> Result<Option<Self>, String> {
        let (mut device, mut status) = (Object::NULL, 0);
        // SAFETY: the caller's promise. Each call has live objects, and pointers to locals.
        unsafe {
            let api = Api::of(platform).ok_or("its dispatch table lacks a function")?;
            if (api.get_device_ids)(platform, ffi::DEVICE_TYPE_CPU, 1, &mut device, null_mut()) != 0
            {
                return Ok(None);
            }
            let get = api.get_device_info;
            let info = |what| move |room, out, size| get(device, what, room, out, size);
            let name = ffi::text(info(ffi::DEVICE_NAME));
            if !ffi::text(info(ffi::DEVICE_IL_VERSION)).contains("SPIR-V") {
                return Err(format!("its device {name:?} takes no SPIR-V"));
            }
            let memory = ffi::number(info(ffi::DEVICE_SVM_CAPABILITIES)).unwrap_or(0);
            if memory & ffi::SVM_FINE_GRAIN_SYSTEM == 0 {
                return Err(format!("its device {name:?} cannot use the host's memory"));
            }
            let context = (api.create_context)(null(), 1, &device, null(), null(), &mut status);
            check("clCreateContext", status)?;
            let properties = [ffi::QUEUE_PROPERTIES, ffi::QUEUE_PROFILING_ENABLE, 0];
            let create_queue = api.create_command_queue_with_properties;
            let queue = create_queue(context, device, properties.as_ptr(), &mut status);
            check("clCreateCommandQueueWithProperties", status)?;
            let mut sizes = [0_usize; 8];
            info(ffi::DEVICE_SUB_GROUP_SIZES)(
                size_of_val(&sizes),
                sizes.as_mut_ptr().cast(),
                null_mut(),
            );
            let sizes = sizes.iter().filter(|it| **it > 0);
            Ok(Some(Self {
                api,
                platform,
                device,
                context,
                queue: Mutex::new(queue),
                extensions: ffi::text(info(ffi::DEVICE_EXTENSIONS)),
                subgroup_sizes: sizes.map(|&it| it as u32).collect(),
                is_closed: AtomicBool::new(false),
            }))
        }
    }

    pub(crate) fn has_half_floats(&self) -> bool {
        self.extensions.split(' ').any(|it| it == "cl_khr_fp16")
    }

    /// The sizes that its sub-groups can have, at most eight. Programs size their buffers by the largest.
    pub(crate) fn subgroup_sizes(&self) -> &[u32] {
        match &self.subgroup_sizes[..] {
            // PoCL lists none: it makes a whole row of a group one sub-group. It also takes a required size, but
            // then computes wrong results if the sub-groups of a group take different branches.
            // The list ends at a quarter of the largest group, since dpnp makes groups of four sub-groups.
            [] => &[8, 16, 32, 64, 128, 256],
            sizes => sizes,
        }
    }

    /// Whether a kernel that requires a size of sub-group gets sub-groups that can branch on their own.
    pub(crate) fn has_subgroup_sizes(&self) -> bool {
        !self.subgroup_sizes.is_empty()
    }

    pub(crate) fn is_running_kernel(&self) -> bool {
        self.queue.try_lock().is_err()
    }

    /// Waits until no kernel runs. The driver's lock must not be held.
    pub(crate) fn take_turn(&self) -> Turn<'_> {
        Turn(self.queue.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Ends all use of the runtime, whose destructors are about to run or whose threads a fork has left behind.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, SeqCst);
    }

    pub(crate) fn check_open(&self) -> Result<(), String> {
        match self.is_closed.load(SeqCst) {
            true => Err("OpenCL cannot be used in the child of a fork, or during the exit".into()),
            false => Ok(()),
        }
    }

    /// The address of an extension's function, or null.
    pub(super) fn extension(&self, name: &CStr) -> *mut c_void {
        let find = self.api.get_extension_function_address_for_platform;
        match self.check_open() {
            // SAFETY: the platform is alive, and the name is a string.
            Ok(()) => unsafe { find(self.platform, name.as_ptr()) },
            Err(_) => null_mut(),
        }
    }
}
