//! Around an append: lending the command an event, and passing its signal on.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use level_zero::{ApiId, Call, Driver, query, ze, zel};

use crate::clock::{Anchor, now};
use crate::collect::cause;
use crate::roles::Append;
use crate::state::{Command, Shape, State};
use crate::{Event, EventKind, Kind, Record, Span, Untimed};

/// More than any ring buffer holds. It bounds our memory where events are never signalled.
pub(crate) const MAX_IN_FLIGHT: usize = 1 << 16;
/// A list looks for commands that have ended once in this many appends.
const BATCH: usize = 32;

/// What a prologue leaves for its epilogue.
pub(crate) struct Appending {
    list: Option<(u64, Shape)>,
    event: Result<Event, Untimed>,
    /// The program's signal event: as it was passed, and as we know it.
    signal: [ze::EventHandle; 2],
    anchor: Anchor,
    start: u64,
    counts: bool,
    /// What a query of timestamps reads in place of the program's events.
    pub(crate) query: Option<Box<crate::own_stamps::Query>>,
}

/// Signals the program's event once all before it on the list has run.
pub(crate) struct Forward(Driver, ze::CommandListHandle, ze::EventHandle);

impl Forward {
    /// On a synchronous list this blocks, so no lock may be held.
    pub(crate) fn append(self) {
        let Self(driver, list, event) = self;
        // SAFETY: the program has just appended to this list, and passed this event with it.
        let barrier =
            |signal| unsafe { driver.ze_command_list_append_barrier(list, signal, 0, null_mut()) };
        // The program may wait for this for ever, so a passing shortage must not lose it.
        let _ = barrier(event).or_else(|_| barrier(event)).or_else(|_| {
            let _ = barrier(ze::EventHandle::NULL);
            // SAFETY: as above.
            unsafe { driver.ze_command_list_append_signal_event(list, event) }
        });
    }
}

impl State {
    /// # Safety
    ///
    /// `role` must be that of the call's function, and the call must be about to be made.
    pub(crate) unsafe fn begin_append(
        &mut self,
        call: &Call<'_>,
        role: &Append,
    ) -> Option<Appending> {
        let start = now();
        // SAFETY: the caller's promise.
        let (list, passed) = unsafe {
            (
                role.list.get(call),
                role.signal.get::<ze::EventHandle>(call),
            )
        };
        let signal = ze::EventHandle(self.known(call, passed.0));
        let list = self
            .list_ids
            .get(&ze::CommandListHandle(self.known(call, list)))
            .map(|&id| (id, self.lists[&id].shape));

        // A regular list may be executed after a pause has ended.
        let counts = role.kind.is_some()
            && (list.is_some_and(|(_, it)| !it.is_immediate) || !self.sink.is_paused());
        let is_stamped = self
            .events
            .get(&signal)
            .is_some_and(|it| it.traits.has_timestamps);
        let query = list.and_then(|(_, shape)| self.redirect_query(call, shape));
        if !counts && !is_stamped && query.is_none() {
            return None;
        }
        let mut appending = Appending {
            list,
            event: Err(Untimed::UnknownObject),
            signal: [passed, signal],
            anchor: Anchor::default(),
            start,
            counts,
            query,
        };
        if let Some((id, shape)) = list {
            appending.event = self.lend(id, shape, role, &mut appending);
        }
        if let Ok(event) = &appending.event {
            // SAFETY: the event is of the list's context, and fits the list.
            unsafe {
                let own = || self.lz.translate(zel::HandleType::EVENT, event.handle().0);
                role.signal.set(
                    call,
                    if call.has_driver_handles() {
                        own()
                    } else {
                        event.handle().0
                    },
                );
            }
        }
        Some(appending)
    }

    fn lend(
        &mut self,
        id: u64,
        shape: Shape,
        role: &Append,
        appending: &mut Appending,
    ) -> Result<Event, Untimed> {
        if self.finished {
            return Err(Untimed::Unfinished);
        }
        if shape.is_mutable
            || role.kind == Some(Kind::Graph)
            || (shape.is_immediate && self.captures > 0)
        {
            return Err(Untimed::Immutable);
        }
        // An event that the driver would refuse has to reach it, so that the program gets the error.
        let signal = appending.signal[1];
        let fits = |it: &crate::state::ProgramEvent| {
            it.traits.context == shape.context && (shape.in_order || !it.traits.is_counter_based)
        };
        if !signal.is_null() && !self.events.get(&signal).is_some_and(fits) {
            return Err(Untimed::UnknownObject);
        }
        if shape.is_immediate {
            let waiting = self.lists[&id].commands.len();
            if waiting > 0 && waiting.is_multiple_of(BATCH) {
                self.collect_list(id, None);
            }
            self.make_room()?;
            appending.anchor = self.devices[shape.device]
                .clock
                .anchor(appending.start)
                .map_err(cause)?;
        }
        let kind = EventKind {
            in_order: shape.is_immediate && shape.in_order,
            ..EventKind::TIMESTAMP
        };
        let cache = self
            .caches
            .get_mut(&shape.context)
            .ok_or(Untimed::UnknownObject)?;
        // SAFETY: the device is the list's, and so one of its context.
        unsafe { cache.take(self.devices[shape.device].handle, kind) }.map_err(cause)
    }

    pub(crate) fn make_room(&mut self) -> Result<(), Untimed> {
        if self.in_flight >= MAX_IN_FLIGHT {
            self.collect(None);
        }
        if self.in_flight < MAX_IN_FLIGHT {
            Ok(())
        } else {
            Err(Untimed::TooManyInFlight)
        }
    }

    /// Puts the program's arguments back, and tells what is left to do with no lock held.
    ///
    /// # Safety
    ///
    /// `role` and `appending` must be those of this call, which must have ended.
    pub(crate) unsafe fn take_back(
        &self,
        call: &Call<'_>,
        role: &Append,
        appending: &Appending,
    ) -> Option<Forward> {
        let ([passed, signal], (_, shape)) = (appending.signal, appending.list?);
        // SAFETY: it is the program's own argument.
        unsafe { role.signal.set(call, passed) };
        let is_owed = appending.event.is_ok()
            && !signal.is_null()
            && call.status() == Some(ze::Result::SUCCESS);
        is_owed.then(|| Forward(self.devices[shape.device].driver, shape.handle, signal))
    }

    /// # Safety
    ///
    /// As for `take_back`.
    pub(crate) unsafe fn end_append(
        &mut self,
        call: &Call<'_>,
        role: &Append,
        appending: Appending,
    ) {
        let Appending {
            list,
            event,
            signal: [_, signal],
            anchor,
            start,
            counts,
            query,
        } = appending;
        let (append, reads) = (
            Span { start, end: now() },
            query.map(|it| it.restore(call)).unwrap_or_default(),
        );
        let mut command = Command {
            record: None,
            event,
            stamped: None,
            reads,
            anchor,
        };
        let list = list.filter(|(id, _)| self.lists.contains_key(id));
        if call.status() != Some(ze::Result::SUCCESS)
            || list.is_some_and(|(_, shape)| self.is_captured(shape))
        {
            if let Some(cache) = list.and_then(|(_, shape)| self.caches.get_mut(&shape.context)) {
                // SAFETY: it was refused. A synchronous list may have run it first, so it is reset.
                command
                    .event
                    .iter()
                    .for_each(|event| unsafe { cache.cancel(event) });
                command.release(cache);
            }
            return;
        }

        let shape = list.map(|(_, shape)| shape);
        // SAFETY: the caller's promise, and the call has succeeded.
        command.record = role
            .kind
            .filter(|_| counts)
            .map(|kind| unsafe { self.describe(call, role, kind, shape, append) });
        if let (Some(theirs), Ok(ours), Some(shape)) =
            (self.events.get_mut(&signal), &command.event, shape)
            && let (true, Some(cache)) = (
                theirs.traits.has_timestamps,
                self.caches.get_mut(&shape.context),
            )
        {
            command.stamped = Some(signal);
            theirs
                .source
                .replace(cache.share(ours))
                .into_iter()
                .for_each(|old| cache.release(old));
        } else if let Some(theirs) = self.events.get_mut(&signal) {
            // This command signals the program's event itself, whose stamps are then its own.
            theirs.stamps = None;
            if let Some((old, cache)) = theirs
                .source
                .take()
                .zip(self.caches.get_mut(&theirs.traits.context))
            {
                cache.release(old);
            }
        }

        match list
            .filter(|(_, shape)| !shape.is_immediate)
            .and_then(|(id, _)| self.lists.get_mut(&id))
        {
            Some(regular) => regular.commands.push_back(command),
            None => self.submit(list, command),
        }
    }

    fn submit(&mut self, list: Option<(u64, Shape)>, mut command: Command) {
        if command.record.is_some() {
            self.sink.submitted(1);
        }
        let own = list.and_then(|(id, shape)| {
            Some((
                id,
                self.lists.get_mut(&id)?,
                self.caches.get_mut(&shape.context)?,
            ))
        });
        match (&command.event, own) {
            (Ok(event), Some((id, list, cache))) if !self.finished => {
                cache.signal(event);
                if !list.is_busy() {
                    self.busy.push(id);
                }
                list.commands.push_back(command);
                self.in_flight += 1;
            }
            // What it reads is never released, because nothing tells when it has run.
            (event, _) => {
                if let Some(record) = &mut command.record {
                    record.span = Err(event.as_ref().err().copied().unwrap_or(Untimed::Unfinished));
                    self.sink.record(record);
                }
            }
        }
    }

    /// Whether what is appended to the list goes into a graph, and does not run now.
    fn is_captured(&self, shape: Shape) -> bool {
        let driver = self.devices[shape.device].driver;
        let status = || {
            // SAFETY: the program has just used the list.
            unsafe { driver.ze_command_list_is_graph_capture_enabled_ext(shape.handle) }
                .map_err(|it| it.status())
        };
        self.captures > 0 && shape.is_immediate && status() == Err(ze::Result::QUERY_TRUE)
    }

    /// Copies all that a record tells, because the kernel and the memory may be gone when it has run.
    ///
    /// # Safety
    ///
    /// `role` must be that of the call, which must have succeeded.
    unsafe fn describe(
        &mut self,
        call: &Call<'_>,
        role: &Append,
        kind: Kind,
        shape: Option<Shape>,
        append: Span,
    ) -> Record {
        let device = shape.map(|shape| &self.devices[shape.device]);
        let owner = device
            .zip(shape)
            .map(|(device, shape)| (device.driver, shape.context));
        let (device, device_name) =
            device.map_or_else(Default::default, |it| (it.handle, Arc::clone(&it.name)));
        // SAFETY: the caller's promise, so each argument has the type that the role says, and is valid.
        unsafe {
            let kernel = role
                .kernel
                .map(|it| ze::KernelHandle(self.known(call, it.get(call))));
            let named = kernel
                .zip(owner)
                .and_then(|(kernel, (driver, _))| self.kernel_name(driver, kernel));
            let memory = role
                .memory
                .map(|it| Some(memory_kind(owner?, it?.get(call))));
            let groups = role.groups.map(|(it, is_pointer)| {
                if is_pointer {
                    *it.get::<*const [u32; 3]>(call)
                } else {
                    it.get(call)
                }
            });
            let region = role.region.map(|it| *it.get::<*const ze::CopyRegion>(call));
            let volume = region.map(|it| {
                (u64::from(it.width) * u64::from(it.height)).saturating_mul(it.depth.max(1).into())
            });
            let set_size = || Some(self.kernels.get(&kernel?)?.group_size);
            Record {
                group_size: role
                    .group_size
                    .map(|it| it.get(call))
                    .or_else(set_size)
                    .unwrap_or_default(),
                name: named.unwrap_or_else(|| self.function_name(call.id(), memory)),
                kind,
                function: call.id(),
                device,
                device_name,
                queue: self.known(call, role.list.get(call)).addr(),
                bytes: role
                    .size
                    .map(|it| it.get::<usize>(call) as u64)
                    .or(volume)
                    .unwrap_or(0),
                groups: groups.unwrap_or_default(),
                thread: crate::process::thread_id(),
                append,
                submit: append.start,
                span: Err(Untimed::Unfinished),
            }
        }
    }

    /// # Safety
    ///
    /// The kernel must be a live one of this driver.
    unsafe fn kernel_name(&mut self, driver: Driver, kernel: ze::KernelHandle) -> Option<Arc<str>> {
        let name = &mut self.kernels.entry(kernel).or_default().name;
        if name.is_none() {
            // SAFETY: the caller's promise.
            let text: Vec<u8> = level_zero::list(|size, text: *mut u8| unsafe {
                driver.ze_kernel_get_name(kernel, size, text.cast())
            })
            .ok()?;
            *name = Some(String::from_utf8_lossy(text.split(|&byte| byte == 0).next()?).into());
        }
        name.clone()
    }

    fn function_name(&mut self, function: ApiId, memory: [Option<char>; 2]) -> Arc<str> {
        let name = || match memory {
            [Some(from), Some(to)] => format!("{function}({from}2{to})").into(),
            [Some(only), None] | [None, Some(only)] => format!("{function}({only})").into(),
            [None, None] => function.name().into(),
        };
        Arc::clone(self.names.entry((function, memory)).or_insert_with(name))
    }
}

/// # Safety
///
/// The context must be a live one of this driver.
unsafe fn memory_kind(
    (driver, context): (Driver, ze::ContextHandle),
    pointer: *const c_void,
) -> char {
    // SAFETY: the caller's promise. Any pointer may be asked about.
    let properties = query(|out| unsafe {
        driver.ze_mem_get_alloc_properties(context, pointer, out, null_mut())
    });
    match properties.map(|it| it.type_) {
        Ok(ze::MemoryType::HOST) => 'H',
        Ok(ze::MemoryType::DEVICE) => 'D',
        Ok(ze::MemoryType::SHARED) => 'S',
        _ => 'M',
    }
}
