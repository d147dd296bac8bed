//! A program on the software driver, in a process of its own.

use std::ffi::CStr;
use std::ptr::null_mut;

use level_zero::{CallError, Device, Driver, LevelZero, query, ze};
use level_zero_tests::{Run, isolated};
use ze_softgpu::SoftGpu;

pub(crate) const NONE: ze::EventHandle = ze::EventHandle::NULL;
pub(crate) const ONE: ze::GroupCount = ze::GroupCount {
    group_count_x: 1,
    group_count_y: 1,
    group_count_z: 1,
};

pub(crate) struct Rig {
    pub(crate) gpu: SoftGpu,
    pub(crate) lz: LevelZero,
    pub(crate) ze: Driver,
    pub(crate) device: Device,
    pub(crate) context: ze::ContextHandle,
}

/// Only a persona that cannot enable metrics later gets the variable.
pub(crate) fn on(persona: &str, body: impl FnOnce(&Rig)) {
    let setup = |run: Run| match persona.starts_with('2') {
        true => run.env("ZET_ENABLE_METRICS", "1"),
        false => run,
    };
    isolated(persona, setup, || {
        let gpu = SoftGpu::in_process(persona).unwrap();
        let lz = unsafe { LevelZero::from_functions(ze_softgpu::function) }.unwrap();
        let ze = lz.drivers().unwrap()[0];
        let create = |out| unsafe { ze.ze_context_create(ze.handle(), &Default::default(), out) };
        let (device, context) = (ze.devices().unwrap()[0], query(create).unwrap());
        if !persona.starts_with('2') {
            level_zero_metrics::enable(device).unwrap();
        }
        body(&Rig {
            gpu,
            lz,
            ze,
            device,
            context,
        });
    });
}

impl Rig {
    pub(crate) fn kernel(&self, name: &CStr) -> ze::KernelHandle {
        let (ze, device) = (self.ze, self.device.handle());
        let code = ze::ModuleDesc {
            input_size: 1,
            p_input_module: &0,
            ..Default::default()
        };
        let desc = ze::KernelDesc {
            p_kernel_name: name.as_ptr(),
            ..Default::default()
        };
        let module = query(|out| unsafe {
            ze.ze_module_create(self.context, device, &code, out, null_mut())
        });
        query(|out| unsafe { ze.ze_kernel_create(module.unwrap(), &desc, out) }).unwrap()
    }

    /// An out-of-order immediate command list.
    pub(crate) fn immediate(&self, device: Device) -> ze::CommandListHandle {
        let (ze, desc) = (self.ze, Default::default());
        query(|out| unsafe {
            ze.ze_command_list_create_immediate(self.context, device.handle(), &desc, out)
        })
        .unwrap()
    }

    pub(crate) fn regular(&self, desc: &ze::CommandListDesc) -> ze::CommandListHandle {
        query(|out| unsafe {
            self.ze
                .ze_command_list_create(self.context, self.device.handle(), desc, out)
        })
        .unwrap()
    }

    pub(crate) fn launch(&self, list: ze::CommandListHandle, kernel: ze::KernelHandle) {
        unsafe {
            self.ze
                .ze_command_list_append_launch_kernel(list, kernel, &ONE, NONE, 0, null_mut())
        }
        .unwrap();
    }

    pub(crate) fn wait(&self, list: ze::CommandListHandle) {
        unsafe { self.ze.ze_command_list_host_synchronize(list, u64::MAX) }.unwrap();
    }

    pub(crate) fn event(&self) -> ze::EventHandle {
        let desc = ze::EventPoolDesc {
            flags: ze::EventPoolFlags::HOST_VISIBLE,
            count: 1,
            ..Default::default()
        };
        let (ze, context) = (self.ze, self.context);
        let pool =
            query(|out| unsafe { ze.ze_event_pool_create(context, &desc, 0, null_mut(), out) });
        query(|out| unsafe { ze.ze_event_create(pool.unwrap(), &Default::default(), out) }).unwrap()
    }

    pub(crate) fn queue(&self) -> ze::CommandQueueHandle {
        let (ze, device, desc) = (self.ze, self.device.handle(), Default::default());
        query(|out| unsafe { ze.ze_command_queue_create(self.context, device, &desc, out) })
            .unwrap()
    }

    pub(crate) fn submit(
        &self,
        queue: ze::CommandQueueHandle,
        mut list: ze::CommandListHandle,
    ) -> Result<(), CallError> {
        let (ze, fence) = (self.ze, Default::default());
        unsafe { ze.ze_command_queue_execute_command_lists(queue, 1, &mut list, fence) }
    }

    /// Runs a closed command list this many times on a new queue, and then waits.
    pub(crate) fn execute(&self, list: ze::CommandListHandle, times: usize) {
        let queue = self.queue();
        (0..times).for_each(|_| self.submit(queue, list).unwrap());
        unsafe { self.ze.ze_command_queue_synchronize(queue, u64::MAX) }.unwrap();
    }

    pub(crate) fn calls(&self, function: &str) -> u64 {
        self.gpu.calls().get(function).copied().unwrap_or(0)
    }

    /// The queries, pools and streamers that are alive.
    pub(crate) fn metric_objects(&self) -> usize {
        let live = self.gpu.live_objects();
        live.iter()
            .filter(|it| it.kind.starts_with("zet_metric"))
            .count()
    }
}
