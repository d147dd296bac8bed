//! Recording, updating and submitting regular command lists and graphs.

use std::ptr::null;

use level_zero::{query, ze};

use super::{Lane, Result, Runner};
use crate::faults::own;
use crate::program::*;

pub(super) struct Recorded<'a> {
    pub(super) list: &'a List,
    /// For a graph, it is the immediate command list that captured the graph.
    handle: ze::CommandListHandle,
    graph: Option<ze::ExecutableGraphHandle>,
    /// The command id of each command, or zero.
    ids: Vec<u64>,
}

impl<'a> Runner<'a> {
    pub(super) fn recorded(&self, slot: usize) -> &Recorded<'a> {
        self.lists[slot].as_ref().unwrap()
    }

    pub(super) fn handles(&self, slots: &[usize]) -> Vec<ze::CommandListHandle> {
        slots.iter().map(|&it| self.recorded(it).handle).collect()
    }

    unsafe fn create_list(&self, list: &List) -> Result<ze::CommandListHandle> {
        let (driver, device) = (self.driver, self.machine.devices[list.engine.device]);
        let mut desc = ze::CommandListDesc {
            command_queue_group_ordinal: list.engine.only_copies.into(),
            ..Default::default()
        };
        if list.in_order {
            desc.flags = ze::CommandListFlags::IN_ORDER;
        }
        let mut mutable = ze::MutableCommandListExpDesc::default();
        if list.kind == ListKind::Mutable {
            desc.push_next(&mut mutable);
        }
        let capturing = Stream {
            immediate: true,
            in_order: list.in_order,
            synchronous: false,
            engine: list.engine,
        };
        // SAFETY: the handles are alive.
        unsafe {
            if list.kind == ListKind::Graph
                && let Lane::Immediate(handle) = self.create_lane(capturing)?
            {
                return Ok(handle);
            }
            own(|| query(|out| driver.ze_command_list_create(self.context, device, &desc, out)))
        }
    }

    pub(super) unsafe fn destroy_list(&self, recorded: &Recorded<'_>) -> Result {
        // SAFETY: the caller's promise, so it has ended.
        unsafe {
            if let Some(graph) = recorded.graph {
                self.driver.ze_executable_graph_destroy_ext(graph)?;
            }
            self.driver.ze_command_list_destroy(recorded.handle)
        }
    }

    pub(super) unsafe fn record(&mut self, slot: usize, reset: bool, list: &'a List) -> Result {
        let driver = self.driver;
        let id_desc = ze::MutableCommandIdExpDesc {
            flags: ze::MutableCommandExpFlags::GROUP_COUNT
                | ze::MutableCommandExpFlags::SIGNAL_EVENT,
            ..Default::default()
        };
        // SAFETY: the caller's promise, so the old list has ended.
        unsafe {
            let handle = if reset {
                driver.ze_command_list_reset(self.recorded(slot).handle)?;
                self.recorded(slot).handle
            } else {
                if let Some(old) = self.lists[slot].take() {
                    self.destroy_list(&old)?;
                }
                self.create_list(list)?
            };
            let (mut ids, mut graph) = (vec![0; list.commands.len()], None);
            // It is noted at once, so that it is destroyed even if the device is lost.
            self.lists[slot] = Some(Recorded {
                list,
                handle,
                graph,
                ids: Vec::new(),
            });
            if list.kind == ListKind::Graph {
                driver.ze_command_list_begin_graph_capture_ext(handle, null())?;
            }
            for (command, id) in list.commands.iter().zip(&mut ids) {
                if list.kind == ListKind::Mutable && matches!(command.op, Op::Kernel(_)) {
                    driver.ze_command_list_get_next_command_id_exp(handle, &id_desc, id)?;
                }
                self.append(handle, command)?;
            }
            if list.kind == ListKind::Graph {
                let source =
                    query(|out| driver.ze_command_list_end_graph_capture_ext(handle, null(), out))?;
                graph = Some(query(|out| {
                    driver.ze_graph_instantiate_ext(source, null(), out)
                })?);
                driver.ze_graph_destroy_ext(source)?;
            } else {
                driver.ze_command_list_close(handle)?;
            }
            self.lists[slot] = Some(Recorded {
                list,
                handle,
                graph,
                ids,
            });
        }
        Ok(())
    }

    pub(super) unsafe fn update(&mut self, slot: usize, index: usize, list: &'a List) -> Result {
        let recorded = self.lists[slot].as_mut().unwrap();
        recorded.list = list;
        let (driver, handle, command_id) = (self.driver, recorded.handle, recorded.ids[index]);
        let command = &list.commands[index];
        let groups = ze::GroupCount {
            group_count_x: command.id as u32,
            group_count_y: 1,
            group_count_z: 1,
        };
        let mut count = ze::MutableGroupCountExpDesc {
            command_id,
            p_group_count: &groups,
            ..Default::default()
        };
        let mut desc = ze::MutableCommandsExpDesc::default();
        desc.push_next(&mut count);
        // SAFETY: the caller's promise, so the list has ended, and the id allows both updates.
        unsafe {
            driver.ze_command_list_update_mutable_commands_exp(handle, &desc)?;
            if let Some(event) = command.signal {
                let event = self.events[event].1;
                driver.ze_command_list_update_mutable_command_signal_event_exp(
                    handle, command_id, event,
                )?;
            }
            driver.ze_command_list_close(handle)
        }
    }

    pub(super) unsafe fn append_lists(
        &self,
        immediate: ze::CommandListHandle,
        slots: &[usize],
        around: &Command,
    ) -> Result {
        let (driver, mut lists) = (self.driver, self.handles(slots));
        let (signal, mut waits) = self.events_of(around);
        let (count, waits) = (waits.len() as u32, waits.as_mut_ptr());
        // SAFETY: the caller's promise.
        unsafe {
            match self.recorded(slots[0]).graph {
                Some(graph) => driver.ze_command_list_append_graph_ext(
                    immediate,
                    graph,
                    null(),
                    signal,
                    count,
                    waits,
                ),
                None => driver.ze_command_list_immediate_append_command_lists_exp(
                    immediate,
                    lists.len() as u32,
                    lists.as_mut_ptr(),
                    signal,
                    count,
                    waits,
                ),
            }
        }
    }
}
