//! What each function means for timing. Commands are found by their parameters, so a new one needs no edit.

use level_zero::api::describe::Shape;
use level_zero::{ApiId, Call, ze};

use crate::Kind;

/// The index of a parameter.
#[derive(Clone, Copy)]
pub(crate) struct Parameter(usize);

impl Parameter {
    /// # Safety
    ///
    /// It must be a parameter of this call's function, of type `T`.
    unsafe fn place<T>(self, call: &Call<'_>) -> *mut T {
        // SAFETY: the params struct has a pointer for each parameter.
        unsafe { call.raw_params().add(self.0).read().cast() }
    }

    /// # Safety
    ///
    /// It must be a parameter of this call's function, of type `T`.
    pub(crate) unsafe fn get<T: Copy>(self, call: &Call<'_>) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.place::<T>(call).read() }
    }

    /// # Safety
    ///
    /// As for `get`, and the call must stay valid.
    pub(crate) unsafe fn set<T>(self, call: &Call<'_>, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.place::<T>(call).write(value) }
    }
}

/// A function that appends a command, which can signal an event.
pub(crate) struct Append {
    /// What the command is, if it counts as work.
    pub(crate) kind: Option<Kind>,
    pub(crate) list: Parameter,
    pub(crate) signal: Parameter,
    pub(crate) kernel: Option<Parameter>,
    /// A `ze_group_count_t`, and whether it is behind a pointer.
    pub(crate) groups: Option<(Parameter, bool)>,
    pub(crate) group_size: Option<Parameter>,
    pub(crate) size: Option<Parameter>,
    pub(crate) region: Option<Parameter>,
    /// The memory that it reads, and that it writes.
    pub(crate) memory: [Option<Parameter>; 2],
}

/// A function that hands regular lists to a queue, or to an immediate list.
pub(crate) struct Execute {
    pub(crate) queue: Parameter,
    pub(crate) count: Parameter,
    pub(crate) lists: Parameter,
    pub(crate) is_immediate: bool,
}

/// A function that appends what may hold its list up.
pub(crate) struct Holds {
    pub(crate) list: Parameter,
    /// The count and the array of its wait list, if it waits for nothing else.
    waits: Option<(Parameter, Parameter)>,
}

impl Holds {
    /// # Safety
    ///
    /// It must be the role of this call, which must be about to be made.
    pub(crate) unsafe fn waits<'a>(&self, call: &'a Call<'_>) -> Option<&'a [ze::EventHandle]> {
        let (count, array) = self.waits?;
        // SAFETY: the caller's promise, so an array that is not null has that many.
        unsafe {
            let array = array.get::<*const ze::EventHandle>(call);
            Some(match array.is_null() {
                true => &[],
                false => std::slice::from_raw_parts(array, count.get::<u32>(call) as usize),
            })
        }
    }
}

pub(crate) struct Role {
    pub(crate) holds: Option<Holds>,
    pub(crate) append: Option<Append>,
    pub(crate) execute: Option<Execute>,
    /// Whether its success tells that work has ended.
    pub(crate) waits: bool,
    /// Whether it starts to capture a graph.
    pub(crate) begins_graph: bool,
}

impl Role {
    pub(crate) fn of(id: ApiId) -> Self {
        let find = |ty: &str, shape: fn(Shape) -> bool, names: &[&str]| {
            let mut params = id
                .params()
                .filter(|it| it.ty().name() == ty && shape(it.shape()));
            params
                .find(|it| names.is_empty() || names.contains(&it.name()))
                .map(|it| Parameter(it.index()))
        };
        let [value, pointer, array]: [fn(Shape) -> bool; 3] = [
            |it| it == Shape::Value,
            |it| it == Shape::Pointer,
            |it| matches!(it, Shape::Counted(_)),
        ];

        let name = id.name();
        let list = find("ze_command_list_handle_t", value, &[]).filter(|_| name.contains("Append"));
        let signal_name = if id == ApiId::zeCommandListAppendSignalEvent {
            "hEvent"
        } else {
            "hSignalEvent"
        };
        let append = list
            .zip(find("ze_event_handle_t", value, &[signal_name]))
            .map(|(list, signal)| {
                let kinds = [
                    ("Launch", Kind::Kernel),
                    ("Copy", Kind::Copy),
                    ("Fill", Kind::Fill),
                    ("Graph", Kind::Graph),
                ];
                let groups = |shape| find("ze_group_count_t", shape, &[]);
                Append {
                    kind: kinds
                        .into_iter()
                        .find(|(word, _)| name.contains(word))
                        .map(|(_, kind)| kind),
                    list,
                    signal,
                    kernel: find("ze_kernel_handle_t", value, &[]),
                    groups: groups(value)
                        .map(|it| (it, false))
                        .or(groups(pointer).map(|it| (it, true))),
                    group_size: find("ze_group_size_t", value, &[]),
                    size: find("size_t", value, &["size"]),
                    region: find("ze_copy_region_t", pointer, &[]),
                    memory: [
                        find("address", value, &["srcptr"]),
                        find("address", value, &["dstptr", "ptr"]),
                    ],
                }
            });
        let queue = find("ze_command_queue_handle_t", value, &[]).or(list);
        let lists = find("uint32_t", value, &["numCommandLists"]).zip(find(
            "ze_command_list_handle_t",
            array,
            &[],
        ));
        let (count, events) = match id {
            ApiId::zeCommandListAppendWaitOnEvents => ("numEvents", "phEvents"),
            _ => ("numWaitEvents", "phWaitEvents"),
        };
        let waits =
            find("uint32_t", value, &[count]).zip(find("ze_event_handle_t", array, &[events]));
        let waits_otherwise = id != ApiId::zeCommandListAppendWaitOnEvents
            && ["Wait", "HostFunction", "Graph", "CommandLists"]
                .iter()
                .any(|it| name.contains(it));
        let holds = list.filter(|_| waits.is_some() || waits_otherwise);
        Self {
            holds: holds.map(|list| Holds {
                list,
                waits: waits.filter(|_| !waits_otherwise),
            }),
            append,
            execute: queue.zip(lists).map(|(queue, (count, lists))| Execute {
                queue,
                count,
                lists,
                is_immediate: list.is_some(),
            }),
            begins_graph: name.contains("Begin") && name.contains("Capture"),
            waits: name.ends_with("Synchronize") || name.ends_with("QueryStatus"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_to_a_kernel_a_copy_or_a_queue_is_found() {
        for &id in ApiId::ALL {
            let (role, name) = (Role::of(id), id.name());
            let kind = role.append.and_then(|append| append.kind);
            assert_eq!(
                kind == Some(Kind::Kernel),
                name.contains("Append") && name.contains("Launch"),
                "{name}"
            );
            assert_eq!(
                kind == Some(Kind::Fill),
                name.contains("AppendMemoryFill"),
                "{name}"
            );
            assert_eq!(
                kind == Some(Kind::Copy),
                name.contains("Append") && name.contains("Copy"),
                "{name}"
            );
            let waits = id.params().any(|it| it.name() == "phWaitEvents");
            assert!(
                role.holds.is_some() || !waits || !name.contains("Append"),
                "{name}"
            );
            assert_eq!(
                role.execute.is_some(),
                name.contains("CommandLists"),
                "{name}"
            );
        }
    }
}
