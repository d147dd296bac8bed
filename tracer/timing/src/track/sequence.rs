//! The commands of a regular command list or a graph, as they are appended and updated.

use std::sync::{Arc, Mutex};

use level_zero::ze;
use rustc_hash::FxHashMap;

use super::event::{Event, HasTimestamps};
use super::method::{Command, EventArgument, ListDesc, Method};
use crate::inject::Injector;
use crate::lease::Request;
use crate::record::{Record, Untimed};
use crate::thread::lock;

/// The most queries that we put into one sequence. Each takes 260 KiB on Intel's driver.
const MAX_SAVES: usize = 1024;

/// What an execution does to events, in the order of the appends.
#[derive(Clone)]
pub(super) enum Step {
    /// A launch, a copy or a fill. The span of its record is the reason why it has no `event`.
    Command {
        record: Box<Record>,
        event: Option<Arc<Event>>,
    },
    /// A signal that is not read.
    Signal(Arc<Event>),
    Reset(Arc<Event>),
    /// A query of ours, which saves the timestamps of `saved` and signals `done`.
    Save {
        saved: Arc<Event>,
        done: Arc<Event>,
    },
}

/// A sequence as it was at one time. Clones and executable graphs share the steps, and their events.
#[derive(Clone, Default)]
pub(crate) struct Steps {
    steps: Arc<Vec<Step>>,
    has_unseen: bool,
}

impl Steps {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter()
    }

    /// Whether it may hold commands from before the timing first saw its list.
    pub(crate) fn has_unseen(&self) -> bool {
        self.has_unseen
    }
}

#[derive(Default)]
pub(crate) struct Sequence(Mutex<State>);

#[derive(Clone, Default)]
struct State {
    steps: Steps,
    /// The events that timed commands signal and that no query has saved, each with its command list.
    unsaved: FxHashMap<ze::EventHandle, ze::CommandListHandle>,
    saves: usize,
    /// The id that the next launch will have, and the launches that have an id.
    next_id: Option<u64>,
    ids: FxHashMap<u64, Mutable>,
}

/// A launch with a command id. Its steps are a `Command` and perhaps a `Signal` behind it.
#[derive(Clone, Copy)]
struct Mutable {
    index: usize,
    /// Whether its event is ours because the program gave it none.
    is_lent: bool,
}

impl State {
    fn push(&mut self, step: Step) {
        Arc::make_mut(&mut self.steps.steps).push(step);
    }
}

/// An append to a sequence, from its prologue to its epilogue.
pub(crate) struct RecordedAppend {
    command: Command,
    method: Result<Method, Untimed>,
    /// The event that is read.
    event: Option<Arc<Event>>,
}

impl RecordedAppend {
    /// The event of ours that the command is to signal, if any.
    pub(crate) fn lent_event(&self) -> Option<ze::EventHandle> {
        Some(self.event.as_ref()?.lease()?.event())
    }

    /// The driver has run the command, and not captured it. Its event is in flight for good.
    ///
    /// # Safety
    ///
    /// The driver must have taken the command, and the program's call must not have returned.
    pub(crate) unsafe fn abandon(self, list: &ListDesc) {
        // SAFETY: the caller's promise.
        unsafe { self.forward(list) };
        self.command.signal.known().inspect(|it| it.release());
        if let Some(lease) = self.event.as_ref().and_then(|it| it.lease()) {
            Arc::clone(lease).leak();
        }
    }

    /// # Safety
    ///
    /// As for `abandon`.
    unsafe fn forward(&self, list: &ListDesc) {
        if let (Ok(Method::Substitute), Some(event)) = (self.method, self.command.signal.known()) {
            // SAFETY: the caller's promise, so the list is open, and would have taken this event.
            unsafe { Injector::new(list.driver(), list.handle).forward(event.handle()) };
        }
    }
}

impl Sequence {
    /// That of a command list which was filled out of our sight.
    pub(super) fn unseen() -> Self {
        let sequence = Self::default();
        lock(&sequence.0).steps.has_unseen = true;
        sequence
    }

    pub(crate) fn steps(&self) -> Steps {
        lock(&self.0).steps.clone()
    }

    pub(super) fn duplicate(&self) -> Self {
        Self(Mutex::new(lock(&self.0).clone()))
    }

    pub(crate) fn clear(&self) {
        *lock(&self.0) = State::default();
    }

    /// Saves what the command is about to overwrite, and decides how it is timed.
    ///
    /// # Safety
    ///
    /// The program must be about to append the command to this list, which must add it to this sequence.
    pub(crate) unsafe fn begin(
        &self,
        list: &ListDesc,
        command: Command,
        is_joining: bool,
    ) -> RecordedAppend {
        let mut state = lock(&self.0);
        // A command id applies to the very next command.
        let may_inject = state.next_id.is_none() && command.refusal.is_none();
        let can_save = may_inject && list.can_save() && state.saves < MAX_SAVES;
        let signal = command.signal.known();
        let overwritten = match &command.resets {
            Some(event) if list.is_in_order() || !list.is_immediate => {
                Some(event).filter(|it| it.is_worth_saving())
            }
            Some(_) => None,
            None => signal.filter(|it| {
                list.is_in_order() && state.unsaved.get(&it.handle()) == Some(&list.handle)
            }),
        };
        // A list that this very command draws into a capture would run our query at once.
        if let Some(event) = overwritten.filter(|_| can_save && !is_joining) {
            // SAFETY: the caller's promise.
            unsafe { save(&mut state, list, event) };
        }

        let (mut method, mut event) = (Err(Untimed::Unfinished), None);
        if command.is_counted {
            method = command.method(list, may_inject).and_then(|method| {
                event = Some(match signal.filter(|_| method == Method::Keep) {
                    // A counter-based event is read only by a query right behind its command.
                    Some(event) if event.desc().is_counter_based && !can_save => {
                        return Err(Untimed::EventObserved);
                    }
                    Some(event) => Arc::clone(event),
                    None => Event::leased(list.context.handle(), list.lease(Request::default())?),
                });
                Ok(method)
            });
        }
        if let Some(event) = signal.filter(|it| it.desc().is_counter_based && !list.is_immediate) {
            event.overwrite_by_host();
        }
        RecordedAppend {
            command,
            method,
            event,
        }
    }

    /// Adds the command. It has several records if it launches several kernels, and is then not timed.
    ///
    /// # Safety
    ///
    /// The driver must have taken the command, and the program's call must not have returned.
    pub(crate) unsafe fn accept(
        &self,
        list: &ListDesc,
        append: RecordedAppend,
        records: impl Iterator<Item = Record>,
    ) {
        // SAFETY: the caller's promise.
        unsafe { append.forward(list) };
        let RecordedAppend {
            command,
            method,
            mut event,
        } = append;
        let mut state = lock(&self.0);
        if command.is_launch
            && let Some(id) = state.next_id.take()
        {
            let (index, is_lent) = (state.steps.steps.len(), method == Ok(Method::Lend));
            state.ids.insert(id, Mutable { index, is_lent });
        }
        for mut record in records {
            record.span = Err(method.err().unwrap_or(Untimed::Unfinished));
            let (record, event) = (Box::new(record), event.take());
            state.push(Step::Command { record, event });
        }
        match (command.resets, command.signal) {
            (Some(event), _) if event.desc().timestamps != HasTimestamps::No => {
                state.push(Step::Reset(event))
            }
            (_, EventArgument::Known(event)) if method == Ok(Method::Keep) => {
                event.keep();
                state.unsaved.insert(event.handle(), list.handle);
                if event.desc().is_counter_based {
                    // SAFETY: the caller's promise, so the list is open and the event alive.
                    unsafe { save(&mut state, list, &event) };
                }
            }
            (_, EventArgument::Known(event)) => state.push(Step::Signal(event)),
            _ => {}
        }
    }

    pub(crate) fn set_next_id(&self, id: u64) {
        lock(&self.0).next_id = Some(id);
    }

    /// Whether the launch with this id has an event only because we lent it one.
    pub(crate) fn has_lent_event(&self, id: u64) -> bool {
        lock(&self.0).ids.get(&id).is_some_and(|it| it.is_lent)
    }

    /// Changes the record of the launch with this id, or of each launch that has an id.
    pub(crate) fn update_records(&self, id: Option<u64>, mut change: impl FnMut(&mut Record)) {
        let State { steps, ids, .. } = &mut *lock(&self.0);
        let chosen: Vec<_> = match id {
            Some(id) => ids.get(&id).into_iter().collect(),
            None => ids.values().collect(),
        };
        let steps = Arc::make_mut(&mut steps.steps);
        for mutable in chosen {
            if let Some(Step::Command { record, .. }) = steps.get_mut(mutable.index) {
                change(record);
            }
        }
    }

    /// The launch with this id signals another event from now on.
    pub(crate) fn update_signal(&self, list: &ListDesc, id: u64, signal: EventArgument) {
        let State { steps, ids, .. } = &mut *lock(&self.0);
        let (Some(mutable), steps) = (ids.get_mut(&id), Arc::make_mut(&mut steps.steps)) else {
            return;
        };
        let command = Command {
            signal,
            ..Command::default()
        };
        let known = command.signal.known().cloned();
        let method = match command.method(list, false) {
            Ok(Method::Keep) if known.as_ref().is_some_and(|it| it.desc().is_counter_based) => {
                Err(Untimed::EventObserved)
            }
            Ok(Method::Keep) => Ok(()),
            other => Err(other.err().unwrap_or(Untimed::EventWithoutTimestamps)),
        };
        mutable.is_lent = false;
        if let Some(Step::Command { record, event }) = steps.get_mut(mutable.index) {
            record.span = Err(method.err().unwrap_or(Untimed::Unfinished));
            *event = known.clone().filter(|_| method.is_ok());
        }
        // An event that is written at times which we do not note can no longer be trusted.
        if let Some(event) = known.filter(|_| method.is_err()) {
            event.release();
        }
    }
}

/// Appends a query that saves the event's timestamps. If that fails, an execution loses them.
///
/// # Safety
///
/// The program must be in the middle of an append to the list, and the event must be alive.
unsafe fn save(state: &mut State, list: &ListDesc, saved: &Arc<Event>) {
    let Ok(lease) = list.lease(Request {
        slots: 1,
        ..Request::default()
    }) else {
        return;
    };
    // SAFETY: the caller's promise. The step keeps the lease, and leaks it if it may be in use.
    let injector = unsafe {
        let injector = Injector::new(list.driver(), list.handle);
        if injector.save(saved.handle(), &lease).is_err() {
            return;
        }
        injector
    };
    let done = Event::leased(list.context.handle(), lease);
    // Without the barrier, the next command could overtake the query.
    if list.is_in_order() || injector.barrier().is_ok() {
        state.push(Step::Save {
            saved: Arc::clone(saved),
            done,
        });
    } else {
        state.push(Step::Signal(done));
    }
    state.unsaved.remove(&saved.handle());
    state.saves += 1;
}
