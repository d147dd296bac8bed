//! The allocations of memory in a recording, replayed in the order of time.
//!
//! One thread may free what another has allocated, and a third get the same address at once. So an
//! allocation counts from the end of its call, and a free from the start.

use std::sync::Arc;

use anyhow::Result;
use level_zero::ze;
use rustc_hash::FxHashMap;
use zetrace_format::{Call, Function, Kind, Schema, Stack};

use super::meanings::{member, scalar};
use super::origins::Stacks;
use super::sorter::Sorter;

const PHYSICAL_HANDLE: &str = "ze_physical_mem_handle_t";

/// What kind of memory a function allocates.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Memory {
    Device,
    Host,
    Shared,
    Physical,
}

impl Memory {
    const ALL: [Self; 4] = [Self::Device, Self::Host, Self::Shared, Self::Physical];

    /// It goes by the descriptors. Reserving addresses or opening an IPC handle allocates nothing.
    pub(crate) fn allocated_by(schema: &Schema, function: &Function) -> Option<Self> {
        function.params.iter().find(|it| it.creates)?;
        let takes = |ty: &str| {
            function
                .params
                .iter()
                .any(|it| schema.types[it.ty].name == ty)
        };
        match (
            takes("ze_device_mem_alloc_desc_t"),
            takes("ze_host_mem_alloc_desc_t"),
        ) {
            (true, true) => Some(Self::Shared),
            (true, false) => Some(Self::Device),
            (false, true) => Some(Self::Host),
            (false, false) => takes("ze_physical_mem_desc_t").then_some(Self::Physical),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        ["device", "host", "shared", "physical"][self as usize]
    }
}

/// The arguments of a call that allocates.
#[derive(Default)]
pub(crate) struct Request {
    pub(crate) bytes: u64,
    /// It is 0 for the host's memory, and for shared memory that names no device.
    device: u64,
    address: u64,
}

impl Request {
    pub(crate) fn of(call: &Call<'_>) -> Self {
        let (mut request, mut is_on_host) = (Self::default(), false);
        for (field, value) in call.arguments() {
            let Some(value) = value else { continue };
            let own = |name| member(&value, name).and_then(scalar);
            match (&*field.name, scalar(&value)) {
                (_, Some(address)) if field.creates => request.address = address,
                ("size", Some(bytes)) => request.bytes = bytes,
                ("hDevice", Some(device)) => request.device = device,
                // Only the descriptor of physical memory has a size.
                _ => {
                    if let Some(bytes) = own("size") {
                        let host = u64::from(ze::PhysicalMemFlags::ALLOCATE_ON_HOST.0);
                        (request.bytes, is_on_host) =
                            (bytes, own("flags").unwrap_or(0) & host != 0);
                    }
                }
            }
        }
        if is_on_host {
            request.device = 0;
        }
        request
    }
}

#[derive(Clone)]
pub(crate) struct Allocation {
    /// How many allocations came before it.
    pub(crate) order: u64,
    /// The index of its process among those that were added.
    pub(crate) process: usize,
    pub(crate) thread: u32,
    pub(crate) memory: Memory,
    /// The handle of its device, or 0 for the host.
    pub(crate) device: u64,
    pub(crate) address: u64,
    pub(crate) bytes: u64,
    /// When its call returned, and how long that took.
    pub(crate) time_ns: u64,
    pub(crate) call_ns: u64,
    pub(crate) stack: Option<Arc<Stack>>,
}

pub(crate) enum Change {
    Allocated,
    /// By a call that took this long.
    Freed {
        call_ns: u64,
    },
    /// Its process has ended.
    Left,
}

#[derive(Clone, Copy)]
enum Role {
    Allocates(Memory),
    /// It frees the parameter with this index, which is a handle of physical memory or an address.
    Frees {
        param: usize,
        is_physical: bool,
    },
}

/// The first word of a sorter's entry, after those of [`Memory`].
const FREE: u64 = 4;
const FREE_PHYSICAL: u64 = 5;
const END: u64 = 6;

/// Collects the calls of one or more processes that share a clock.
#[derive(Default)]
pub(crate) struct Allocations {
    /// For each function of the current process.
    roles: Vec<Option<Role>>,
    processes: u64,
    stacks: Stacks,
    sorter: Sorter,
}

impl Allocations {
    /// The calls that follow are those of one more process.
    pub(crate) fn begin_process(&mut self, schema: &Schema) {
        let role = |function: &Function| {
            let Some(param) = function.params.iter().position(|it| it.releases) else {
                return Memory::allocated_by(schema, function).map(Role::Allocates);
            };
            let ty = &schema.types[function.params[param].ty];
            let is_physical = ty.name == PHYSICAL_HANDLE;
            (is_physical || ty.kind != Kind::Handle).then_some(Role::Frees { param, is_physical })
        };
        self.roles = schema.functions.iter().map(role).collect();
        self.processes += 1;
    }

    #[inline]
    pub(crate) fn wants(&self, function: usize) -> bool {
        self.roles[function].is_some()
    }

    #[inline]
    pub(crate) fn push(&mut self, thread: u32, call: &Call<'_>) -> Result<()> {
        match self.roles[call.function] {
            Some(role) if call.end.is_some() && !call.is_error() => {
                self.push_change(role, thread, call)
            }
            _ => Ok(()),
        }
    }

    fn push_change(&mut self, role: Role, thread: u32, call: &Call<'_>) -> Result<()> {
        let (process, call_ns) = (self.processes - 1, call.duration_ns());
        match role {
            Role::Allocates(memory) => {
                let Request {
                    bytes,
                    device,
                    address,
                } = Request::of(call);
                let stack = call
                    .stack()
                    .map_or(u64::MAX, |it| self.stacks.number(it) as u64);
                let words = [
                    memory as u64,
                    process,
                    address,
                    call_ns,
                    bytes,
                    device,
                    thread.into(),
                    stack,
                ];
                self.sorter.push_words(call.start_ns + call_ns, &words)
            }
            Role::Frees { param, is_physical } => {
                let address = call.arguments().nth(param).and_then(|it| scalar(&it.1?));
                let kind = if is_physical { FREE_PHYSICAL } else { FREE };
                self.sorter.push_words(
                    call.start_ns,
                    &[kind, process, address.unwrap_or(0), call_ns],
                )
            }
        }
    }

    /// Has the current process give up, at this time, what it has not freed.
    pub(crate) fn end_process(&mut self, time_ns: u64) -> Result<()> {
        self.sorter.push_words(time_ns, &[END, self.processes - 1])
    }

    /// Gives `take` each change with its time. A free of what was not seen allocated is left out.
    pub(crate) fn replay(
        self,
        mut take: impl FnMut(u64, Change, &Allocation) -> Result<()>,
    ) -> Result<()> {
        let mut live = vec![FxHashMap::<_, Allocation>::default(); self.processes as usize];
        let mut order = 0;
        self.sorter.finish_words(|time_ns, words| match *words {
            [END, process] => {
                let mut left =
                    Vec::from_iter(std::mem::take(&mut live[process as usize]).into_values());
                left.sort_by_key(|it| it.order);
                left.iter()
                    .try_for_each(|it| take(time_ns, Change::Left, it))
            }
            [kind, process, address, call_ns] => {
                let freed = live[process as usize].remove(&(kind == FREE_PHYSICAL, address));
                freed.map_or(Ok(()), |it| take(time_ns, Change::Freed { call_ns }, &it))
            }
            [
                memory,
                process,
                address,
                call_ns,
                bytes,
                device,
                thread,
                stack,
            ] => {
                let allocation = Allocation {
                    order,
                    process: process as usize,
                    thread: thread as u32,
                    memory: Memory::ALL[memory as usize],
                    device,
                    address,
                    bytes,
                    time_ns,
                    call_ns,
                    stack: self.stacks.values().get(stack as usize).cloned(),
                };
                order += 1;
                let (live, key) = (
                    &mut live[process as usize],
                    (allocation.memory == Memory::Physical, address),
                );
                // The address is in use again, so its free was not recorded.
                if let Some(old) = live.remove(&key) {
                    take(time_ns, Change::Freed { call_ns: 0 }, &old)?;
                }
                take(
                    time_ns,
                    Change::Allocated,
                    live.entry(key).or_insert(allocation),
                )
            }
            _ => Ok(()),
        })
    }
}
