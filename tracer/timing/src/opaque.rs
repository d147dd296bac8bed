//! Graphs, and mutable and cloneable lists. Their commands are changed or copied, so nothing of ours may get in.

use level_zero::{Call, ze};

use crate::Record;
use crate::objects::links;
use crate::roles::Holds;
use crate::state::{Shape, State};

/// What a query answers for yes: by the spec, and in Intel's drivers. In 26.27 both queries give the second.
const YES: [ze::Result; 2] = [ze::Result::QUERY_TRUE, ze::Result(0x7fff_0000)];
const NO: [ze::Result; 2] = [ze::Result::QUERY_FALSE, ze::Result(0x7fff_0001)];

impl State {
    /// The event may now be signalled or read at any time, by what we cannot follow.
    pub(crate) fn give_away(&mut self, event: ze::EventHandle, list: Option<(u64, Shape)>) {
        if let Some(theirs) = self.events.get_mut(&event) {
            theirs.is_observed |= theirs.traits.has_timestamps;
            theirs.is_given_away = true;
            theirs.captured_on = list.map(|it| it.0);
        }
    }

    /// Whether what is appended to the list goes into a graph, and does not run now.
    pub(crate) fn is_in_graph(&self, shape: Shape) -> bool {
        self.has_graphs && self.is_capturing(shape)
    }

    /// It asks the driver, because a capture spreads to other lists, and may end in many ways.
    /// Intel's first graphs captured regular lists too.
    pub(crate) fn is_capturing(&self, shape: Shape) -> bool {
        let driver = self.devices[shape.device].driver;
        // SAFETY: the list is alive. A call by name translates its handle.
        let answer = unsafe {
            let answer = driver.ze_command_list_is_graph_capture_enabled_ext(shape.handle);
            match answer.map_err(|it| it.status()) {
                Err(status) if NO.contains(&status) => return false,
                Err(status) if YES.contains(&status) => return true,
                // The driver or the loader is too old for it.
                _ => driver.ze_command_list_is_graph_capture_enabled_exp(shape.handle),
            }
        };
        answer.is_err_and(|it| YES.contains(&it.status()))
    }

    /// Whether the call waits for an event of a capture, which draws its list into that capture.
    ///
    /// # Safety
    ///
    /// `role` must be that of the call's function, and the call must be about to be made.
    pub(crate) unsafe fn joins_graph(&self, call: &Call<'_>, role: &Holds) -> bool {
        let is_captured = |event: &ze::EventHandle| {
            let theirs = self.events.get(&ze::EventHandle(self.known(call, event.0)));
            let list = theirs.and_then(|it| self.lists.get(&it.captured_on?));
            list.is_some_and(|it| !it.is_retired && self.is_capturing(it.shape))
        };
        // SAFETY: the caller's promise.
        self.has_graphs && unsafe { role.waits(call) }.is_some_and(|it| it.iter().any(is_captured))
    }

    /// Keeps the records of a mutable list true to what it will run.
    ///
    /// # Safety
    ///
    /// The call must have succeeded.
    pub(crate) unsafe fn follow_mutations(&mut self, call: &Call<'_>) -> Option<()> {
        // SAFETY: the caller's promise, so outputs are written, and each array and link is as the spec says.
        unsafe {
            let plain = call.params::<ze::CommandListGetNextCommandIdExp>();
            let plain = plain.map(|p| (p.h_command_list.get(), *p.p_command_id.get()));
            let listed = call.params::<ze::CommandListGetNextCommandIdWithKernelsExp>();
            if let Some((list, id)) =
                plain.or(listed.map(|p| (p.h_command_list.get(), *p.p_command_id.get())))
            {
                let list = self.find_list(call, list.0)?;
                let list = self.lists.get_mut(&list)?;
                list.command_ids.insert(id, list.commands.len());
            } else if let Some(p) =
                call.params::<ze::CommandListUpdateMutableCommandSignalEventExp>()
            {
                let event = ze::EventHandle(self.known(call, p.h_signal_event.get().0));
                self.give_away(event, None);
            } else if let Some(p) = call.params::<ze::CommandListUpdateMutableCommandKernelsExp>() {
                let list = self.find_list(call, p.h_command_list.get().0)?;
                let driver = self.devices[self.lists[&list].shape.device].driver;
                for index in 0..p.num_kernels.get() as usize {
                    let kernel =
                        ze::KernelHandle(self.known(call, (*p.ph_kernels.get().add(index)).0));
                    let name = self.kernel_name(driver, kernel)?;
                    let record = self.mutated(list, *p.p_command_id.get().add(index))?;
                    // The program has to give a new kernel its sizes again.
                    (record.name, record.groups, record.group_size) = (name, [0; 3], [0; 3]);
                }
            } else if let Some(p) = call.params::<ze::CommandListUpdateMutableCommandsExp>() {
                let list = self.find_list(call, p.h_command_list.get().0)?;
                let chain = (*p.desc.get()).p_next;
                for it in links::<ze::MutableGroupCountExpDesc>(chain) {
                    self.mutated(list, it.command_id)?.groups = *it.p_group_count.cast();
                }
                for it in links::<ze::MutableGroupSizeExpDesc>(chain) {
                    self.mutated(list, it.command_id)?.group_size =
                        [it.group_size_x, it.group_size_y, it.group_size_z];
                }
            }
        }
        Some(())
    }

    /// The record of the launch with this id, once the executions so far have been reported as they were.
    fn mutated(&mut self, list: u64, command: u64) -> Option<&mut Record> {
        self.collect_list(list, None);
        let list = self.lists.get_mut(&list)?;
        list.commands
            .get_mut(*list.command_ids.get(&command)?)?
            .record
            .as_mut()
    }
}
