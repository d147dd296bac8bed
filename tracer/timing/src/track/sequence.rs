//! The steps of a regular command list or a graph, as they are appended and updated.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use level_zero::os::lock;
use level_zero::ze;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::append::{Append, Command, Effect, ListDesc, Step};
use super::event::{Event, HasTimestamps};
use crate::inject::Injector;
use crate::lease::Request;
use crate::record::{Record, Records, Untimed};

/// The most queries that we put into one sequence. Each takes 260 KiB on Intel's driver.
const MAX_SAVES: usize = 1024;

#[derive(Default)]
pub(crate) struct Sequence(Mutex<State>);

#[derive(Clone, Default)]
struct State {
    /// Clones and executable graphs share the steps, and their events.
    steps: Arc<Vec<Step>>,
    /// The events that timed commands signal and that no query has saved, each with its command list.
    unsaved: FxHashMap<ze::EventHandle, ze::CommandListHandle>,
    saves: usize,
    /// The list of the first command. In a graph, any other list is a fork.
    primary: Option<ze::CommandListHandle>,
    /// The addresses of the lists that a graph has captured from, and of the events that it signals.
    members: FxHashSet<usize>,
    /// Whether a command came from a fork, or from an out-of-order list.
    is_unordered: bool,
    /// The id that the next launch will have, and the step of each launch that has an id.
    next_id: Option<u64>,
    ids: FxHashMap<u64, usize>,
    /// The memory of the steps from before a reset, which the next steps take.
    retired_events: Vec<Arc<Event>>,
    free_records: Records,
}

impl State {
    /// If the query cannot be appended, an execution loses the event's timestamps.
    fn save(&mut self, list: &ListDesc, injector: Injector, event: &Arc<Event>) {
        if self.saves < MAX_SAVES
            && list.can_save()
            && let Ok(step) = list.save(injector, event, self.retired_events.pop(), false)
        {
            step.event.iter().for_each(|it| it.note_in_sequence());
            Arc::make_mut(&mut self.steps).push(step);
            self.unsaved.remove(&event.handle());
            self.saves += 1;
        }
    }
}

impl Sequence {
    pub(crate) fn steps(&self) -> Arc<Vec<Step>> {
        Arc::clone(&lock(&self.0).steps)
    }

    pub(crate) fn is_in_order(&self) -> bool {
        !lock(&self.0).is_unordered
    }

    pub(crate) fn add_members(&self, handles: impl IntoIterator<Item = *mut c_void>) {
        let addresses = handles.into_iter().map(|it| it.addr());
        lock(&self.0).members.extend(addresses);
    }

    pub(super) fn has_member(&self, handle: *mut c_void) -> bool {
        lock(&self.0).members.contains(&handle.addr())
    }

    pub(crate) fn copy_from(&self, other: &Self) {
        let state = lock(&other.0).clone();
        *lock(&self.0) = state;
    }

    /// Forgets all steps, and keeps their memory.
    pub(crate) fn reset(&self) {
        let state = &mut *lock(&self.0);
        match Arc::get_mut(&mut state.steps) {
            Some(steps) => steps.drain(..).for_each(|step| {
                let retired = step.event.ok().and_then(Event::retire);
                state.retired_events.extend(retired);
                state.free_records.extend(step.record);
            }),
            None => state.steps = Arc::default(),
        }
        state.unsaved.clear();
        state.members.clear();
        state.ids.clear();
        (
            state.saves,
            state.primary,
            state.is_unordered,
            state.next_id,
        ) = (0, None, false, None);
    }

    /// Saves what the command is about to overwrite, and decides how it is timed.
    pub(crate) fn begin(&self, list: &ListDesc, command: &Command, injector: Injector) -> Append {
        let mut state = lock(&self.0);
        let is_fork = *state.primary.get_or_insert(list.handle) != list.handle;
        state.is_unordered |= is_fork || !list.is_in_order();
        // A graph need not signal a counter-based event, so a query of its timestamps may be stale.
        let desc = command.signal.as_ref().map(|it| it.desc());
        let is_unreadable = list.is_immediate
            && desc.is_some_and(|it| it.is_counter_based && it.timestamps != HasTimestamps::No);
        // A command id applies to the very next command.
        let may_inject = state.next_id.is_none() && command.refusal.is_none() && !is_unreadable;
        let is_unsaved = |handle| state.unsaved.get(&handle) == Some(&list.handle);
        let overwritten = match (&command.resets, &command.signal) {
            (Some(event), _) if list.is_in_order() || !list.is_immediate => {
                event.is_worth_saving().then_some(event)
            }
            (_, Some(event)) if list.is_in_order() && is_unsaved(event.handle()) => Some(event),
            _ => None,
        };
        // On a fork, our query could come before the list has joined the capture, or behind its last signal.
        if let Some(event) = overwritten.filter(|_| may_inject && !is_fork) {
            state.save(list, injector, event);
        }
        if let Some(event) = &command.signal
            && event.desc().is_counter_based
            && !list.is_immediate
        {
            // A regular command list takes over the event's counter at the append.
            event.write_by_host(false);
        }
        let mut append = Append::default();
        let lend = || list.lease(Request::default(), state.retired_events.pop());
        append.choose(list, command, may_inject, false, lend);
        append
    }

    /// Adds a command that the driver has taken.
    pub(crate) fn accept(
        &self,
        list: &ListDesc,
        append: Append,
        mut records: SmallVec<[Record; 1]>,
        injector: Injector,
    ) {
        let mut record = if records.len() > 1 {
            None
        } else {
            records.pop()
        };
        records.into_iter().for_each(|it| self.add_untimed(it));
        let mut state = lock(&self.0);
        for mut step in append.steps {
            let (is_timed, index) = (matches!(step.effect, Effect::Timed), state.steps.len());
            let is_barrier = matches!(step.effect, Effect::Barrier);
            if let Some(record) = record.take_if(|_| is_timed || is_barrier) {
                step.record = Some(record.boxed(&mut state.free_records));
            }
            if step.record.as_ref().is_some_and(|it| !it.kernel.is_null())
                && let Some(id) = state.next_id.take()
            {
                state.ids.insert(id, index);
            }
            if step.is_lent_to_barrier() {
                step.event.iter().for_each(|it| it.note_in_sequence());
            }
            let event = step.event.clone().ok().filter(|_| is_timed);
            Arc::make_mut(&mut state.steps).push(step);
            let Some(event) = event else { continue };
            event.note_in_sequence();
            state.unsaved.insert(event.handle(), list.handle);
            if event.desc().is_counter_based {
                state.save(list, injector, &event);
            }
        }
    }

    /// Adds a command that is only counted.
    pub(crate) fn add_untimed(&self, record: Record) {
        Arc::make_mut(&mut lock(&self.0).steps).push(Step::untimed(record));
    }

    pub(crate) fn set_next_id(&self, id: u64) {
        lock(&self.0).next_id = Some(id);
    }

    pub(crate) fn has_next_id(&self) -> bool {
        lock(&self.0).next_id.is_some()
    }

    /// Whether the launch with this id has an event only because we lent it one.
    pub(crate) fn has_lent_event(&self, id: u64) -> bool {
        let state = lock(&self.0);
        let step = state.ids.get(&id).map(|&index| &state.steps[index]);
        step.is_some_and(|it| it.event.as_ref().is_ok_and(|it| it.lease().is_some()))
    }

    /// Changes the record of the launch with this id, or of each launch that has an id.
    pub(crate) fn update_records(&self, id: Option<u64>, mut change: impl FnMut(&mut Record)) {
        let State { steps, ids, .. } = &mut *lock(&self.0);
        let chosen = id.map_or_else(|| ids.values().collect(), |id| Vec::from_iter(ids.get(&id)));
        for &index in chosen {
            let record = &mut Arc::make_mut(steps)[index].record;
            record.as_deref_mut().map(&mut change);
        }
    }

    /// The launch with this id has the signal event of `command` from now on.
    pub(crate) fn update_signal(&self, list: &ListDesc, id: u64, command: &Command) {
        let State { steps, ids, .. } = &mut *lock(&self.0);
        let (mut append, lend) = (Append::default(), || Err(Untimed::EventWithoutTimestamps));
        append.choose(list, command, false, false, lend);
        if let Some(&index) = ids.get(&id)
            && !append.steps.is_empty()
        {
            Arc::make_mut(steps)[index].event = append.steps.remove(0).event;
        }
        // An event that cannot time the launch has no step, so its writes go unnoted.
        append.abandon();
    }
}
