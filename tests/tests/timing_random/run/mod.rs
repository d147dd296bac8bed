//! Running a program, and noting all that it can see.

mod lists;
mod objects;

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::thread;
use std::time::Duration;

use level_zero::{ApiId, CallError, Driver, query, ze};
use ze_softgpu::SoftGpu;

use crate::faults::{own, take_appended};
use crate::program::*;
use lists::Recorded;

type Result<T = ()> = std::result::Result<T, CallError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Sight {
    /// The step's calls have all succeeded.
    Success,
    Signalled(bool),
    Bytes(Vec<u8>),
    /// From the start to the end of a command, global and context, before masking.
    Ticks([u64; 2]),
    /// The thread goes no further.
    Failure(ze::Result),
}

/// An append to an out-of-order immediate command list, as the driver got it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Received {
    function: ApiId,
    /// It is `None` unless it is an event of the program's.
    signal: Option<usize>,
    waits: Vec<Option<usize>>,
    lists: u32,
}

/// What a thread has seen at each step, and the work of each call that the driver has accepted.
#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) sights: Vec<Sight>,
    pub(crate) received: Vec<Vec<Received>>,
    pub(crate) submitted: Vec<Id>,
    /// The work of a call that has failed. On a synchronous queue, some of it may have run.
    pub(crate) refused: Vec<Id>,
    /// The executions of barriers in the calls that the driver has accepted.
    pub(crate) barriers: usize,
}

#[derive(Clone)]
pub(crate) struct Machine {
    pub(crate) gpu: SoftGpu,
    pub(crate) driver: Driver,
    pub(crate) devices: Vec<ze::DeviceHandle>,
    pub(crate) is_virtual: bool,
}

impl Machine {
    fn idle(&self, time: Duration) {
        if self.is_virtual {
            self.gpu.advance(time)
        } else {
            thread::sleep(time)
        }
    }

    /// Runs a program in a context of its own, and destroys all that it has made.
    pub(crate) fn run(&self, program: &Program) -> Vec<Seen> {
        let driver = self.driver;
        let bytes = ze::ModuleDesc {
            input_size: 1,
            p_input_module: &0,
            ..Default::default()
        };
        // SAFETY: the handles are this driver's, and the threads have ended when they are destroyed.
        unsafe {
            let context =
                query(|out| driver.ze_context_create(driver.handle(), &Default::default(), out))
                    .unwrap();
            let module = query(|out| {
                driver.ze_module_create(context, self.devices[0], &bytes, out, null_mut())
            })
            .unwrap();
            let seen = thread::scope(|scope| {
                let start = |part| scope.spawn(move || Runner::run(self, context, module, part));
                let threads: Vec<_> = program.0.iter().map(start).collect();
                threads.into_iter().map(|it| it.join().unwrap()).collect()
            });
            driver.ze_module_destroy(module).unwrap();
            driver.ze_context_destroy(context).unwrap();
            seen
        }
    }
}

#[derive(Clone, Copy)]
enum Lane {
    Immediate(ze::CommandListHandle),
    Queue(ze::CommandQueueHandle, ze::FenceHandle),
}

/// One thread's objects. Its unsafe functions need a part that the model has found valid.
struct Runner<'a> {
    machine: &'a Machine,
    driver: Driver,
    context: ze::ContextHandle,
    module: ze::ModuleHandle,
    part: &'a Part,
    lanes: Vec<Lane>,
    events: Vec<(ze::EventPoolHandle, ze::EventHandle)>,
    kernels: Vec<ze::KernelHandle>,
    lists: [Option<Recorded<'a>>; LISTS],
    /// Addresses, so that another thread can borrow the runner.
    places: Vec<usize>,
}

impl<'a> Runner<'a> {
    unsafe fn run(
        machine: &'a Machine,
        context: ze::ContextHandle,
        module: ze::ModuleHandle,
        part: &'a Part,
    ) -> Seen {
        let (lanes, events, kernels, lists, places) = Default::default();
        let mut runner = Self {
            machine,
            driver: machine.driver,
            context,
            module,
            part,
            lanes,
            events,
            kernels,
            lists,
            places,
        };
        let mut seen = Seen::default();
        // SAFETY: the caller's promise.
        unsafe {
            own(|| runner.set_up()).unwrap();
            for step in &part.steps {
                match runner.step(step) {
                    Ok(sight) => seen.sights.push(sight),
                    Err(error) => {
                        seen.sights.push(Sight::Failure(error.status()));
                        seen.refused = runner.work(step);
                        break;
                    }
                }
                seen.received.push(runner.received());
                seen.submitted.extend(runner.work(step));
                let commands = runner.commands(step).into_iter();
                seen.barriers += commands.filter(|it| matches!(it.op, Op::Barrier)).count();
            }
            own(|| runner.tear_down()).unwrap();
        }
        seen
    }

    /// The commands that the step submits.
    fn commands(&self, step: &'a Step) -> Vec<&'a Command> {
        match step {
            Step::Append(_, command) => vec![command],
            Step::Execute { slots, .. } | Step::AppendLists { slots, .. } => slots
                .iter()
                .flat_map(|&slot| &self.recorded(slot).list.commands)
                .collect(),
            _ => Vec::new(),
        }
    }

    fn work(&self, step: &'a Step) -> Vec<Id> {
        self.commands(step)
            .into_iter()
            .filter(|it| it.is_work())
            .map(|it| it.id)
            .collect()
    }

    fn place(&self, index: usize) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.places[index])
    }

    /// What out-of-order immediate command lists have received since the last call.
    fn received(&self) -> Vec<Received> {
        let is_watched = |list| {
            let mut lanes = self.lanes.iter().zip(&self.part.streams);
            lanes.any(|(lane, it)| {
                !it.in_order && matches!(lane, Lane::Immediate(own) if *own == list)
            })
        };
        let index = |event| self.events.iter().position(|it| it.1 == event);
        let appended = take_appended().into_iter().filter(|it| is_watched(it.list));
        let received = appended.map(|it| Received {
            function: it.function,
            signal: index(it.signal),
            waits: it.waits.into_iter().map(index).collect(),
            lists: it.lists,
        });
        received.collect()
    }

    fn events_of(&self, command: &Command) -> (ze::EventHandle, Vec<ze::EventHandle>) {
        let signal = command
            .signal
            .map_or(ze::EventHandle::NULL, |it| self.events[it].1);
        (
            signal,
            command.waits.iter().map(|&it| self.events[it].1).collect(),
        )
    }

    unsafe fn append(&self, list: ze::CommandListHandle, command: &Command) -> Result {
        let (driver, id, (signal, mut waits)) = (self.driver, command.id, self.events_of(command));
        let (count, waits) = (waits.len() as u32, waits.as_mut_ptr());
        assert!(id <= BUFFER_SIZE, "the program is too long for its buffers");
        // SAFETY: the caller's promise, and the buffers are large enough.
        unsafe {
            match command.op {
                Op::Kernel(kernel) => {
                    let groups = ze::GroupCount {
                        group_count_x: id as u32,
                        group_count_y: 1,
                        group_count_z: 1,
                    };
                    driver.ze_command_list_append_launch_kernel(
                        list,
                        self.kernels[kernel],
                        &groups,
                        signal,
                        count,
                        waits,
                    )
                }
                Op::Copy { from, to } => driver.ze_command_list_append_memory_copy(
                    list,
                    self.place(to),
                    self.place(from),
                    id,
                    signal,
                    count,
                    waits,
                ),
                Op::Fill(to) => {
                    let pattern = id as u8;
                    driver.ze_command_list_append_memory_fill(
                        list,
                        self.place(to),
                        (&raw const pattern).cast(),
                        1,
                        id,
                        signal,
                        count,
                        waits,
                    )
                }
                Op::Barrier => driver.ze_command_list_append_barrier(list, signal, count, waits),
                Op::Events => {
                    if count > 0 {
                        driver.ze_command_list_append_wait_on_events(list, count, waits)?;
                    }
                    driver.ze_command_list_append_signal_event(list, signal)
                }
                Op::Reset(event) => {
                    driver.ze_command_list_append_event_reset(list, self.events[event].1)
                }
                Op::QueryStamps { event, to } => {
                    let mut event = self.events[event].1;
                    driver.ze_command_list_append_query_kernel_timestamps(
                        list,
                        1,
                        &mut event,
                        self.place(to),
                        null(),
                        signal,
                        count,
                        waits,
                    )
                }
            }
        }
    }

    /// Whether the target has ended within the timeout.
    unsafe fn look(&self, target: Target, timeout: u64) -> Result<bool> {
        let driver = self.driver;
        // SAFETY: the caller's promise.
        let answer = unsafe {
            match target {
                Target::Event(event) if timeout == 0 => {
                    driver.ze_event_query_status(self.events[event].1)
                }
                Target::Event(event) => {
                    driver.ze_event_host_synchronize(self.events[event].1, timeout)
                }
                Target::Fence(stream) | Target::Stream(stream) => {
                    match (target, self.lanes[stream]) {
                        (_, Lane::Immediate(list)) => {
                            driver.ze_command_list_host_synchronize(list, timeout)
                        }
                        (Target::Stream(_), Lane::Queue(queue, _)) => {
                            driver.ze_command_queue_synchronize(queue, timeout)
                        }
                        (_, Lane::Queue(_, fence)) if timeout == 0 => {
                            driver.ze_fence_query_status(fence)
                        }
                        (_, Lane::Queue(_, fence)) => {
                            driver.ze_fence_host_synchronize(fence, timeout)
                        }
                    }
                }
            }
        };
        match answer {
            Err(error) if error.status() == ze::Result::NOT_READY => Ok(false),
            answer => answer.map(|()| true),
        }
    }

    unsafe fn wait(&self, target: Target, manner: Manner, gates: &[usize]) -> Result {
        let open = || {
            // SAFETY: the caller's promise.
            gates.iter().try_for_each(|&gate| unsafe {
                self.driver.ze_event_host_signal(self.events[gate].1)
            })
        };
        let wait = |timeout| {
            // SAFETY: the caller's promise.
            while !unsafe { self.look(target, timeout) }? {}
            Ok(())
        };
        match manner {
            Manner::Block => open().and_then(|()| wait(u64::MAX)),
            Manner::Poll => open().and_then(|()| wait(0)),
            Manner::Elsewhere => thread::scope(|scope| {
                let waiter = scope.spawn(|| wait(u64::MAX));
                open().and(waiter.join().unwrap())
            }),
        }
    }

    unsafe fn step(&mut self, step: &'a Step) -> Result<Sight> {
        let driver = self.driver;
        let ticks = |stamps: ze::KernelTimestampResult| {
            Sight::Ticks(
                [stamps.global, stamps.context]
                    .map(|it| it.kernel_end.wrapping_sub(it.kernel_start)),
            )
        };
        // SAFETY: the caller's promise, so objects are alive, and the device has finished with what is read or destroyed.
        unsafe {
            match *step {
                Step::Append(stream, ref command) => {
                    let Lane::Immediate(list) = self.lanes[stream] else {
                        unreachable!()
                    };
                    self.append(list, command)?;
                }
                Step::Record {
                    slot,
                    reset,
                    ref list,
                } => self.record(slot, reset, list)?,
                Step::Update {
                    slot,
                    index,
                    ref list,
                } => self.update(slot, index, list)?,
                Step::Execute {
                    queue,
                    ref slots,
                    fence: has_fence,
                } => {
                    let Lane::Queue(queue, fence) = self.lanes[queue] else {
                        unreachable!()
                    };
                    let mut lists = self.handles(slots);
                    let fence = if has_fence {
                        driver.ze_fence_reset(fence).map(|()| fence)?
                    } else {
                        ze::FenceHandle::NULL
                    };
                    driver.ze_command_queue_execute_command_lists(
                        queue,
                        lists.len() as u32,
                        lists.as_mut_ptr(),
                        fence,
                    )?;
                }
                Step::AppendLists {
                    stream,
                    ref slots,
                    ref around,
                } => {
                    let Lane::Immediate(list) = self.lanes[stream] else {
                        unreachable!()
                    };
                    self.append_lists(list, slots, around)?;
                }
                Step::Wait {
                    target,
                    manner,
                    ref gates,
                } => self.wait(target, manner, gates)?,
                Step::Glance(target) => _ = self.look(target, 0)?,
                Step::Status(event) => {
                    return self.look(Target::Event(event), 0).map(Sight::Signalled);
                }
                Step::Signal(event) => driver.ze_event_host_signal(self.events[event].1)?,
                Step::Reset(event) => own(|| driver.ze_event_host_reset(self.events[event].1))?,
                Step::ReadStamps(event) => {
                    return own(|| {
                        query(|out| {
                            driver.ze_event_query_kernel_timestamp(self.events[event].1, out)
                        })
                    })
                    .map(ticks);
                }
                Step::Read(place @ ..BUFFERS) => {
                    return Ok(Sight::Bytes(
                        std::slice::from_raw_parts(self.place(place).cast(), BUFFER_SIZE).to_vec(),
                    ));
                }
                Step::Read(place) => {
                    return Ok(ticks(
                        self.place(place).cast::<ze::KernelTimestampResult>().read(),
                    ));
                }
                Step::RenewEvent(event) => {
                    own(|| self.destroy_event(self.events[event]))?;
                    self.events[event] = own(|| self.create_event(self.part.events[event]))?;
                }
                Step::RenewStream(stream) => {
                    self.destroy_lane(self.lanes[stream])?;
                    self.lanes[stream] = self.create_lane(self.part.streams[stream])?;
                }
                Step::RenewKernel(kernel) => {
                    driver.ze_kernel_destroy(self.kernels[kernel])?;
                    self.kernels[kernel] = self.create_kernel(kernel)?;
                }
                Step::Idle(nanos) => self.machine.idle(Duration::from_nanos(nanos)),
            }
        }
        Ok(Sight::Success)
    }
}
