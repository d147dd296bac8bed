//! The calls that the tests make as a program. Each has to succeed.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use level_zero::{query, ze};
use ze_softgpu::Kernel;

use crate::rig::*;

impl Rig {
    pub(crate) fn named(&self, name: &str, time: Duration) -> ze::KernelHandle {
        self.gpu.define(Kernel::new(name, time));
        let name = CString::new(name).unwrap();
        let desc = ze::KernelDesc {
            p_kernel_name: name.as_ptr(),
            ..Default::default()
        };
        query(|out| unsafe { self.ze.ze_kernel_create(self.module, &desc, out) }).unwrap()
    }

    /// The next of `k1`, `k2` and so on. Each takes its own time, so that no timestamps pass for another's.
    pub(crate) fn kernel(&self) -> ze::KernelHandle {
        let number = self.kernels.fetch_add(1, SeqCst) + 1;
        self.named(&format!("k{number}"), Duration::from_nanos(nanos(number)))
    }

    pub(crate) fn immediate_with(&self, desc: ze::CommandQueueDesc) -> List {
        query(|out| unsafe {
            self.ze
                .ze_command_list_create_immediate(self.context, self.device, &desc, out)
        })
        .unwrap()
    }

    pub(crate) fn immediate(&self) -> List {
        self.immediate_with(Default::default())
    }

    pub(crate) fn in_order(&self) -> List {
        self.immediate_with(ze::CommandQueueDesc {
            flags: ze::CommandQueueFlags::IN_ORDER,
            ..Default::default()
        })
    }

    pub(crate) fn regular_with(&self, desc: ze::CommandListDesc, fill: impl FnOnce(List)) -> List {
        let list = query(|out| unsafe {
            self.ze
                .ze_command_list_create(self.context, self.device, &desc, out)
        })
        .unwrap();
        fill(list);
        unsafe { self.ze.ze_command_list_close(list) }.unwrap();
        list
    }

    /// A closed list, with what `fill` appends.
    pub(crate) fn regular(&self, fill: impl FnOnce(List)) -> List {
        self.regular_with(Default::default(), fill)
    }

    /// Group 1 only copies.
    pub(crate) fn queue(&self, ordinal: u32) -> ze::CommandQueueHandle {
        let desc = ze::CommandQueueDesc {
            ordinal,
            ..Default::default()
        };
        query(|out| unsafe {
            self.ze
                .ze_command_queue_create(self.context, self.device, &desc, out)
        })
        .unwrap()
    }

    pub(crate) fn pool(&self, desc: ze::EventPoolDesc) -> ze::EventPoolHandle {
        let desc = ze::EventPoolDesc { count: 1, ..desc };
        query(|out| unsafe {
            self.ze
                .ze_event_pool_create(self.context, &desc, 0, null_mut(), out)
        })
        .unwrap()
    }

    pub(crate) fn event_of(&self, pool: ze::EventPoolHandle) -> Event {
        query(|out| unsafe { self.ze.ze_event_create(pool, &Default::default(), out) }).unwrap()
    }

    pub(crate) fn event(&self, flags: ze::EventPoolFlags) -> Event {
        self.event_of(self.pool(ze::EventPoolDesc {
            flags,
            ..Default::default()
        }))
    }

    pub(crate) fn host_memory(&self, size: usize) -> *mut c_void {
        query(|out| unsafe {
            self.ze
                .ze_mem_alloc_host(self.context, &Default::default(), size, 64, out)
        })
        .unwrap()
    }

    pub(crate) fn launch(&self, list: List, kernel: ze::KernelHandle, signal: Event) {
        unsafe {
            self.ze
                .ze_command_list_append_launch_kernel(list, kernel, &ONE, signal, 0, null_mut())
        }
        .unwrap();
    }

    /// Launches the next kernel.
    pub(crate) fn work(&self, list: List, signal: Event) {
        self.launch(list, self.kernel(), signal);
    }

    /// Holds up the list until the event that it gives is signalled.
    pub(crate) fn gate(&self, list: List) -> Event {
        let mut gate = self.event(PLAIN);
        unsafe {
            self.ze
                .ze_command_list_append_wait_on_events(list, 1, &mut gate)
        }
        .unwrap();
        gate
    }

    pub(crate) fn execute(&self, queue: ze::CommandQueueHandle, lists: &[List]) {
        let (count, lists) = (lists.len() as u32, lists.as_ptr().cast_mut());
        unsafe {
            self.ze
                .ze_command_queue_execute_command_lists(queue, count, lists, Default::default())
        }
        .unwrap();
    }

    pub(crate) fn signal(&self, event: Event) {
        unsafe { self.ze.ze_event_host_signal(event) }.unwrap();
    }

    pub(crate) fn reset(&self, event: Event) {
        unsafe { self.ze.ze_event_host_reset(event) }.unwrap();
    }

    #[track_caller]
    pub(crate) fn wait(&self, event: Event) {
        unsafe { self.ze.ze_event_host_synchronize(event, LONG) }.unwrap();
    }

    pub(crate) fn is_signalled(&self, event: Event) -> bool {
        let answer = unsafe { self.ze.ze_event_query_status(event) };
        answer
            .map_err(|it| assert_eq!(it.status(), ze::Result::NOT_READY))
            .is_ok()
    }

    #[track_caller]
    pub(crate) fn sync(&self, list: List) {
        unsafe { self.ze.ze_command_list_host_synchronize(list, LONG) }.unwrap();
    }

    #[track_caller]
    pub(crate) fn drain(&self, queue: ze::CommandQueueHandle) {
        unsafe { self.ze.ze_command_queue_synchronize(queue, LONG) }.unwrap();
    }

    pub(crate) fn in_order_regular(&self, fill: impl FnOnce(List)) -> List {
        let flags = ze::CommandListFlags::IN_ORDER;
        self.regular_with(
            ze::CommandListDesc {
                flags,
                ..Default::default()
            },
            fill,
        )
    }

    /// An out-of-order immediate command list that only copies.
    pub(crate) fn copy_engine(&self) -> List {
        self.immediate_with(ze::CommandQueueDesc {
            ordinal: 1,
            ..Default::default()
        })
    }

    /// Executes the list on a new queue, and waits.
    pub(crate) fn run(&self, list: List) {
        let queue = self.queue(0);
        self.execute(queue, &[list]);
        self.drain(queue);
    }

    /// A counter-based event that the host can see, for any in-order command list.
    pub(crate) fn counter_based(&self, more: ze::EventCounterBasedFlags) -> Event {
        use ze::EventCounterBasedFlags as Flags;
        let flags = Flags::HOST_VISIBLE | Flags::IMMEDIATE | Flags::NON_IMMEDIATE | more;
        let desc = ze::EventCounterBasedDesc {
            flags,
            ..Default::default()
        };
        query(|out| unsafe {
            self.ze
                .ze_event_counter_based_create(self.context, self.device, &desc, out)
        })
        .unwrap()
    }

    /// One event of an IPC pool, as its owner has it and as another process would.
    pub(crate) fn ipc_event(&self, flags: ze::EventPoolFlags) -> [Event; 2] {
        let flags = flags | ze::EventPoolFlags::IPC;
        let pool = self.pool(ze::EventPoolDesc {
            flags,
            ..Default::default()
        });
        [pool, self.open(pool)].map(|it| self.event_of(it))
    }

    pub(crate) fn open(&self, pool: ze::EventPoolHandle) -> ze::EventPoolHandle {
        let handle =
            query(|out| unsafe { self.ze.ze_event_pool_get_ipc_handle(pool, out) }).unwrap();
        query(|out| unsafe {
            self.ze
                .ze_event_pool_open_ipc_handle(self.context, handle, out)
        })
        .unwrap()
    }

    /// Launches the next kernel, which waits for an event.
    pub(crate) fn work_after(&self, list: List, mut wait: Event, signal: Event) {
        let kernel = self.kernel();
        unsafe {
            self.ze
                .ze_command_list_append_launch_kernel(list, kernel, &ONE, signal, 1, &mut wait)
        }
        .unwrap();
    }

    pub(crate) fn copy(&self, list: List, size: usize, signal: Event) {
        let (to, from) = (self.host_memory(size), self.host_memory(size));
        unsafe {
            self.ze
                .ze_command_list_append_memory_copy(list, to, from, size, signal, 0, null_mut())
        }
        .unwrap();
    }

    pub(crate) fn barrier(&self, list: List, signal: Event) {
        unsafe {
            self.ze
                .ze_command_list_append_barrier(list, signal, 0, null_mut())
        }
        .unwrap();
    }

    pub(crate) fn append_wait(&self, list: List, mut event: Event) {
        unsafe {
            self.ze
                .ze_command_list_append_wait_on_events(list, 1, &mut event)
        }
        .unwrap();
    }

    pub(crate) fn append_signal(&self, list: List, event: Event) {
        unsafe { self.ze.ze_command_list_append_signal_event(list, event) }.unwrap();
    }

    pub(crate) fn append_reset(&self, list: List, event: Event) {
        unsafe { self.ze.ze_command_list_append_event_reset(list, event) }.unwrap();
    }

    /// A wait for nothing. It brings the records that were read in a reset or a destruction.
    pub(crate) fn idle_wait(&self) {
        self.sync(self.immediate());
    }
}
