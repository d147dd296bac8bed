//! A started driver with a context, and short ways to make things in it.

use std::ffi::{CStr, c_void};
use std::ops::Deref;
use std::ptr::{null, null_mut};
use std::time::Duration;

use level_zero_api::{ApiId, Call, Dispatch, Methods, RawFn, ze};
use level_zero_tests::isolated;
use ze_softgpu::SoftGpu;

pub(crate) type Outcome<T = ()> = Result<T, ze::Result>;
pub(crate) type List = ze::CommandListHandle;
pub(crate) type Event = ze::EventHandle;

pub(crate) const API: Methods<Slots> = Methods(Slots);
pub(crate) const NONE: Event = Event::NULL;
pub(crate) const FOR_EVER: u64 = u64::MAX;
pub(crate) const NOT_READY: Outcome = Err(ze::Result::NOT_READY);
pub(crate) const INVALID: Outcome = Err(ze::Result::ERROR_INVALID_ARGUMENT);

pub(crate) struct Slots;

unsafe impl Dispatch for Slots {
    type Error = ze::Result;

    fn direct(&self, id: ApiId) -> Option<RawFn> {
        ze_softgpu::function(id).or_else(|| by_name(id))
    }

    unsafe fn dispatch(&self, call: &mut Call<'_>) -> Outcome {
        panic!("the persona lacks {}", call.id())
    }

    fn error(&self, _: ApiId, status: ze::Result) -> ze::Result {
        status
    }
}

fn by_name(id: ApiId) -> Option<RawFn> {
    let (mut driver, mut address) = Default::default();
    unsafe {
        API.ze_driver_get(&mut 1, &mut driver).ok()?;
        API.ze_driver_get_extension_function_address(driver, id.c_name().as_ptr(), &mut address)
            .ok()?;
        std::mem::transmute::<*mut c_void, Option<RawFn>>(address)
    }
}

/// What a call writes through its last parameter.
#[track_caller]
pub(crate) fn out<T: Default>(call: impl FnOnce(*mut T) -> Outcome) -> T {
    let mut value = T::default();
    call(&mut value).unwrap();
    value
}

pub(crate) fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

pub(crate) fn groups(group_count_x: u32) -> ze::GroupCount {
    ze::GroupCount {
        group_count_x,
        group_count_y: 1,
        group_count_z: 1,
    }
}

/// Runs `test` in a process of its own.
#[track_caller]
pub(crate) fn on(persona: &str, test: impl FnOnce(&Rig) -> Outcome) {
    isolated(
        persona,
        |run| run.timeout(Duration::from_secs(20)),
        || test(&Rig::new(persona)).unwrap(),
    );
}

pub(crate) struct Rig {
    gpu: SoftGpu,
    pub(crate) driver: ze::DriverHandle,
    pub(crate) device: ze::DeviceHandle,
    pub(crate) context: ze::ContextHandle,
}

impl Deref for Rig {
    type Target = SoftGpu;

    fn deref(&self) -> &SoftGpu {
        &self.gpu
    }
}

impl Rig {
    pub(crate) fn new(persona: &str) -> Self {
        let gpu = SoftGpu::in_process(persona).unwrap();
        unsafe {
            API.ze_init(ze::InitFlags::GPU_ONLY).unwrap();
            let driver = out(|it| API.ze_driver_get(&mut 1, it));
            let device = out(|it| API.ze_device_get(driver, &mut 1, it));
            let context = out(|it| API.ze_context_create(driver, &Default::default(), it));
            Self {
                gpu,
                driver,
                device,
                context,
            }
        }
    }

    pub(crate) fn immediate_with(&self, desc: ze::CommandQueueDesc) -> List {
        out(|it| unsafe {
            API.ze_command_list_create_immediate(self.context, self.device, &desc, it)
        })
    }

    /// An in-order immediate list.
    pub(crate) fn immediate(&self) -> List {
        self.immediate_with(ze::CommandQueueDesc {
            flags: ze::CommandQueueFlags::IN_ORDER,
            ..Default::default()
        })
    }

    /// An in-order regular list that `record` fills, closed.
    pub(crate) fn regular(&self, record: impl FnOnce(List) -> Outcome) -> List {
        let desc = ze::CommandListDesc {
            flags: ze::CommandListFlags::IN_ORDER,
            ..Default::default()
        };
        let list =
            out(|it| unsafe { API.ze_command_list_create(self.context, self.device, &desc, it) });
        record(list)
            .and_then(|()| unsafe { API.ze_command_list_close(list) })
            .unwrap();
        list
    }

    pub(crate) fn queue(&self) -> ze::CommandQueueHandle {
        out(|it| unsafe {
            API.ze_command_queue_create(self.context, self.device, &Default::default(), it)
        })
    }

    pub(crate) fn pool(&self, flags: ze::EventPoolFlags) -> ze::EventPoolHandle {
        let desc = ze::EventPoolDesc {
            flags,
            count: 2,
            ..Default::default()
        };
        out(|it| unsafe { API.ze_event_pool_create(self.context, &desc, 0, null_mut(), it) })
    }

    /// An event with timestamps.
    pub(crate) fn event(&self) -> Event {
        event_in(self.pool(ze::EventPoolFlags::HOST_VISIBLE | ze::EventPoolFlags::KERNEL_TIMESTAMP))
    }

    pub(crate) fn module(&self, bytes: &[u8]) -> ze::ModuleHandle {
        let desc = ze::ModuleDesc {
            input_size: bytes.len(),
            p_input_module: bytes.as_ptr(),
            ..Default::default()
        };
        out(|it| unsafe { API.ze_module_create(self.context, self.device, &desc, it, null_mut()) })
    }

    pub(crate) fn kernel(&self, name: &CStr) -> ze::KernelHandle {
        kernel_in(self.module(b"any bytes"), name).unwrap()
    }

    pub(crate) fn allocate(&self, size: usize) -> Outcome<*mut c_void> {
        let mut pointer = null_mut();
        unsafe {
            API.ze_mem_alloc_device(
                self.context,
                &Default::default(),
                size,
                0,
                self.device,
                &mut pointer,
            )
        }
        .map(|()| pointer)
    }

    /// The name, the start and the end of each kernel that has run, in microseconds.
    pub(crate) fn ran(&self) -> Vec<String> {
        let line = |it: ze_softgpu::Execution| {
            Some(format!(
                "{} {}..{}",
                it.launch?.name,
                it.start_ns / 1000,
                it.end_ns / 1000
            ))
        };
        self.executions().into_iter().filter_map(line).collect()
    }
}

pub(crate) fn event_in(pool: ze::EventPoolHandle) -> Event {
    out(|it| unsafe { API.ze_event_create(pool, &Default::default(), it) })
}

pub(crate) fn kernel_in(module: ze::ModuleHandle, name: &CStr) -> Outcome<ze::KernelHandle> {
    let desc = ze::KernelDesc {
        p_kernel_name: name.as_ptr(),
        ..Default::default()
    };
    let mut kernel = Default::default();
    unsafe { API.ze_kernel_create(module, &desc, &mut kernel) }.map(|()| kernel)
}

pub(crate) fn launch(
    list: List,
    kernel: ze::KernelHandle,
    signal: Event,
    waits: &[Event],
) -> Outcome {
    let (count, waits) = (waits.len() as u32, waits.as_ptr().cast_mut());
    unsafe {
        API.ze_command_list_append_launch_kernel(list, kernel, &groups(1), signal, count, waits)
    }
}

pub(crate) fn host(list: List, function: impl Fn() + 'static, signal: Event) -> Outcome {
    unsafe extern "system" fn call(data: *mut c_void) {
        unsafe { (*data.cast::<Box<dyn Fn()>>())() }
    }
    let data = Box::into_raw(Box::new(Box::new(function) as Box<dyn Fn()>)).cast();
    unsafe {
        API.ze_command_list_append_host_function(
            list,
            Some(call),
            data,
            null(),
            signal,
            0,
            null_mut(),
        )
    }
}

pub(crate) fn execute(
    queue: ze::CommandQueueHandle,
    mut list: List,
    fence: ze::FenceHandle,
) -> Outcome {
    unsafe { API.ze_command_queue_execute_command_lists(queue, 1, &mut list, fence) }
}

pub(crate) fn finish(list: List) -> Outcome {
    unsafe { API.ze_command_list_host_synchronize(list, FOR_EVER) }
}

pub(crate) fn status(event: Event) -> Outcome {
    unsafe { API.ze_event_query_status(event) }
}

pub(crate) fn stamps(event: Event) -> [u64; 2] {
    let stamps = out(|it| unsafe { API.ze_event_query_kernel_timestamp(event, it) }).global;
    [stamps.kernel_start, stamps.kernel_end]
}
