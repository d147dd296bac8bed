//! The few functions of OpenCL that the driver calls.
//!
//! They are taken from the dispatch table with which each object of an installable runtime starts
//! (`cl_khr_icd`). So the library may be the runtime itself, which exports next to nothing, or a loader.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use libloading::Library;

/// A platform, a device, a context, a queue, a program, a kernel or an event.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Object(*mut c_void);

// SAFETY: OpenCL's objects may be used from any thread. The runtime's queue lock guards kernel arguments.
unsafe impl Send for Object {}
// SAFETY: as above.
unsafe impl Sync for Object {}

impl Object {
    pub(super) const NULL: Self = Self(null_mut());
}

pub(super) const DEVICE_TYPE_CPU: u64 = 2;
pub(super) const DEVICE_NAME: u32 = 0x102B;
pub(super) const DEVICE_EXTENSIONS: u32 = 0x1030;
pub(super) const DEVICE_SVM_CAPABILITIES: u32 = 0x1053;
pub(super) const DEVICE_IL_VERSION: u32 = 0x105B;
pub(super) const DEVICE_SUB_GROUP_SIZES: u32 = 0x4108;
pub(super) const SVM_FINE_GRAIN_SYSTEM: u64 = 4;
pub(super) const QUEUE_PROPERTIES: u64 = 0x1093;
pub(super) const QUEUE_PROFILING_ENABLE: u64 = 2;
pub(super) const PROGRAM_BUILD_LOG: u32 = 0x1183;
pub(super) const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11B2;
pub(super) const KERNEL_PRIVATE_MEM_SIZE: u32 = 0x11B4;
pub(super) const KERNEL_MAX_SUB_GROUP_SIZE: u32 = 0x2033;
pub(super) const PROFILING_COMMAND_START: u32 = 0x1282;
pub(super) const PROFILING_COMMAND_END: u32 = 0x1283;

/// A pointer that the driver leaves null.
type Unused = *const c_void;
type Out = *mut c_void;
type GetPlatforms = unsafe extern "C" fn(u32, *mut Object, *mut u32) -> i32;
pub(super) type GetGlobal =
    unsafe extern "C" fn(Object, Object, *const c_char, *mut usize, *mut *mut c_void) -> i32;
pub(super) type GetFunction = unsafe extern "C" fn(Object, Object, *const c_char, *mut u64) -> i32;

macro_rules! api {
    ($($slot:literal $name:ident($($parameter:ty),*) -> $output:ty;)*) => {
        pub(super) struct Api {
            $(pub(super) $name: unsafe extern "C" fn($($parameter),*) -> $output,)*
        }

        impl Api {
            /// # Safety
            ///
            /// `platform` must be one of OpenCL 2.1 or newer, from a library that stays loaded.
            pub(super) unsafe fn of(platform: Object) -> Option<Self> {
                // SAFETY: the caller's promise. Each slot is null, or has the function of this type.
                unsafe {
                    let table = platform.0.cast::<*const usize>().read();
                    Some(Self {
                        $($name: table.add($slot).cast::<Option<_>>().read()?,)*
                    })
                }
            }
        }
    };
}

api! {
    2 get_device_ids(Object, u64, u32, *mut Object, *mut u32) -> i32;
    3 get_device_info(Object, u32, usize, Out, *mut usize) -> i32;
    4 create_context(Unused, u32, *const Object, Unused, Unused, *mut i32) -> Object;
    29 release_program(Object) -> i32;
    30 build_program(Object, u32, *const Object, *const c_char, Unused, Unused) -> i32;
    33 get_program_build_info(Object, Object, u32, usize, Out, *mut usize) -> i32;
    34 create_kernel(Object, *const c_char, *mut i32) -> Object;
    37 release_kernel(Object) -> i32;
    38 set_kernel_arg(Object, u32, usize, *const c_void) -> i32;
    40 get_kernel_work_group_info(Object, Object, u32, usize, Out, *mut usize) -> i32;
    44 release_event(Object) -> i32;
    45 get_event_profiling_info(Object, u32, usize, Out, *mut usize) -> i32;
    47 finish(Object) -> i32;
    59 enqueue_nd_range_kernel(Object, Object, u32, *const usize, *const usize, *const usize, u32, Unused, *mut Object) -> i32;
    98 compile_program(Object, u32, *const Object, *const c_char, u32, Unused, Unused, Unused, Unused) -> i32;
    99 link_program(Object, u32, *const Object, *const c_char, u32, *const Object, Unused, Unused, *mut i32) -> Object;
    107 get_extension_function_address_for_platform(Object, *const c_char) -> *mut c_void;
    123 create_command_queue_with_properties(Object, Object, *const u64, *mut i32) -> Object;
    134 set_kernel_arg_svm_pointer(Object, u32, *const c_void) -> i32;
    138 create_program_with_il(Object, *const u8, usize, *mut i32) -> Object;
    142 get_kernel_sub_group_info(Object, Object, u32, usize, *const usize, usize, Out, *mut usize) -> i32;
}

/// The platforms of OpenCL 2.1 or newer, or `None` if this is no OpenCL library.
///
/// # Safety
///
/// If the library exports OpenCL's names, they must be OpenCL's functions.
pub(super) unsafe fn platforms(library: &Library) -> Option<Vec<Object>> {
    type Lookup = unsafe extern "C" fn(*const c_char) -> Option<GetPlatforms>;
    let (mut platforms, mut count) = ([Object::NULL; 16], 0);
    // SAFETY: the caller's promise, and the array has the room that the call is told of.
    unsafe {
        let get = match library.get::<GetPlatforms>(b"clGetPlatformIDs\0") {
            Ok(get) => *get,
            Err(_) => {
                let lookup = library.get::<Lookup>(b"clGetExtensionFunctionAddress\0");
                lookup.ok()?(c"clIcdGetPlatformIDsKHR".as_ptr())?
            }
        };
        // A loader with no runtime gives an error, and no count.
        get(platforms.len() as u32, platforms.as_mut_ptr(), &mut count);
    }
    let platforms = platforms.into_iter().take(count as usize);
    // SAFETY: the library has just given these.
    let is_new = |platform: &Object| unsafe { version(*platform) }.as_str() >= "OpenCL 2.1";
    Some(platforms.filter(is_new).collect())
}

/// # Safety
///
/// `platform` must be one, of any version.
unsafe fn version(platform: Object) -> String {
    type GetInfo = unsafe extern "C" fn(Object, u32, usize, Out, *mut usize) -> i32;
    const PLATFORM_VERSION: u32 = 0x0901;
    // SAFETY: the caller's promise. Slot 1 of every dispatch table is `clGetPlatformInfo`.
    unsafe {
        let get = platform.0.cast::<*const GetInfo>().read().add(1).read();
        text(|room, out, size| get(platform, PLATFORM_VERSION, room, out, size))
    }
}

/// The text that a query gives, which is passed the room, the buffer and a place for the size.
pub(super) fn text(query: impl Fn(usize, Out, *mut usize) -> i32) -> String {
    let mut size = 0;
    query(0, null_mut(), &mut size);
    let mut bytes = vec![0_u8; size + 1];
    query(size, bytes.as_mut_ptr().cast(), null_mut());
    let text = CStr::from_bytes_until_nul(&bytes).unwrap_or_default();
    text.to_string_lossy().into_owned()
}

/// The number that such a query gives.
pub(super) fn number(query: impl Fn(usize, Out, *mut usize) -> i32) -> Option<u64> {
    let mut value = 0_u64;
    let status = query(size_of_val(&value), (&raw mut value).cast(), null_mut());
    (status == 0).then_some(value)
}

pub(super) fn check(function: &str, status: i32) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(format!("{function} gave OpenCL's error {status}")),
    }
}
