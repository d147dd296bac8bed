//! Choosing how a command is timed, and the steps that follow from that.
//!
//! | The command has | It signals |
//! |---|---|
//! | no event | an event of ours |
//! | an event whose timestamps the program asked for | that event |
//! | any other event, on an in-order list | an event of ours, and a barrier behind it signals the program's |
//! | an event of a plain pool, to which we added timestamps | that event |
//!
//! A barrier keeps its event, and is lent one only on an out-of-order list. On an in-order list,
//! Intel's driver drops a barrier that signals no timestamps, so our event would cause what it measures.

use std::sync::Arc;

use level_zero::{Driver, ze};
use smallvec::SmallVec;

use super::event::{Event, HasTimestamps};
use crate::device::Device;
use crate::inject::{Injector, NO_EVENT};
use crate::lease::{Context, Request};
use crate::record::{Record, Untimed};

/// What never changes of a command list.
#[derive(Clone)]
pub(crate) struct ListDesc {
    pub(crate) handle: ze::CommandListHandle,
    pub(crate) context: Arc<Context>,
    pub(crate) device: Arc<Device>,
    /// A copy for this list, so that the records of several threads share no counter.
    pub(crate) device_name: Arc<str>,
    pub(crate) ordinal: u32,
    pub(crate) is_immediate: bool,
    /// It is `None` for a list that was made out of our sight, by a driver that does not tell.
    pub(crate) in_order: Option<bool>,
    /// Why its commands are only counted, if they are.
    pub(crate) refusal: Option<Untimed>,
}

impl ListDesc {
    pub(crate) fn driver(&self) -> Driver {
        self.device.driver()
    }

    /// # Safety
    ///
    /// As for [`Injector::new`].
    pub(crate) unsafe fn injector(&self) -> Injector {
        // SAFETY: the caller's promise.
        unsafe { Injector::new(self.driver(), self.handle) }
    }

    pub(crate) fn is_of(&self, context: ze::ContextHandle) -> bool {
        self.context.handle() == context
    }

    pub(crate) fn is_in_order(&self) -> bool {
        self.in_order == Some(true)
    }

    /// Whether Intel's driver may spin in a query of an event that the list has yet to signal.
    pub(super) fn may_spin(&self) -> bool {
        self.is_immediate && self.is_in_order()
    }

    /// Whether a query of ours may run on its engine.
    pub(super) fn can_save(&self) -> bool {
        self.refusal.is_none() && self.device.computes(self.ordinal)
    }

    /// An event of ours, in the memory of a [retired](Event::retire) one.
    #[inline(never)]
    pub(super) fn lease(
        &self,
        mut request: Request,
        retired: Option<Arc<Event>>,
    ) -> Result<Arc<Event>, Untimed> {
        request.device = self.device.handle();
        request.in_order =
            self.is_immediate && self.in_order != Some(false) && request.list.is_none();
        Ok(Event::of_lease(self.context.lease(request)?, retired))
    }

    /// Appends a query that saves the event's timestamps, and gives its step.
    pub(super) fn save(
        &self,
        injector: Injector,
        event: &Arc<Event>,
        retired: Option<Arc<Event>>,
        is_in_flight: bool,
    ) -> Result<Step, Untimed> {
        let request = Request {
            slots: 1,
            is_in_flight,
            ..Request::default()
        };
        let done = self.lease(request, retired)?;
        let lease = done.lease().ok_or(Untimed::NoResources)?;
        let appended = injector.query(&mut [event.handle()], lease, done.handle());
        appended.map_err(Untimed::of)?;
        // Without the barrier, the next command could overtake the query.
        if !self.is_in_order() && injector.barrier(NO_EVENT).is_err() {
            return Ok(Step::new(Effect::Signal, Ok(done)));
        }
        Ok(Step::new(Effect::Save(Arc::clone(event)), Ok(done)))
    }
}

#[derive(Clone)]
pub(super) enum Effect {
    /// A launch, a copy or a fill signals the event.
    Timed,
    /// A barrier of the program's signals the event, which is read if that needs no command of ours.
    Barrier,
    /// A barrier of ours behind the next step's command signals the event.
    Marker,
    /// The event is signalled, and not read.
    Signal,
    Reset,
    /// A query of ours saves the timestamps of this event, and signals the step's event.
    Save(Arc<Event>),
}

#[derive(Clone)]
pub(crate) struct Step {
    pub(super) effect: Effect,
    /// Only a command that cannot be timed has no event.
    pub(super) event: Result<Arc<Event>, Untimed>,
    pub(crate) record: Option<Box<Record>>,
    /// Whether a kernel signals an event of ours in place of the program's.
    pub(super) is_substituted: bool,
    /// Whether its event is one of the queue's own, which is reset and which nothing else writes.
    pub(super) is_lent: bool,
}

impl Step {
    pub(super) fn new(effect: Effect, event: Result<Arc<Event>, Untimed>) -> Self {
        Self {
            effect,
            event,
            record: None,
            is_substituted: false,
            is_lent: false,
        }
    }

    /// Whether it is a barrier of the program's that signals an event of ours.
    pub(super) fn is_lent_to_barrier(&self) -> bool {
        matches!((&self.effect, &self.event), (Effect::Barrier, Ok(it)) if it.lease().is_some())
    }

    /// A command that is only counted. The span of its record is the reason.
    pub(crate) fn untimed(record: Record) -> Self {
        let mut step = Self::new(Effect::Timed, Err(Untimed::Unfinished));
        step.record = Some(Box::new(record));
        step
    }
}

/// A command that the program is about to append.
#[derive(Default)]
pub(crate) struct Command {
    /// Whether it is a launch, a copy or a fill that gets a record.
    pub(crate) is_counted: bool,
    /// Whether it is a barrier that gets a record.
    pub(crate) is_barrier: bool,
    pub(crate) is_launch: bool,
    /// Whether it is a copy or a fill of no bytes.
    pub(crate) is_empty: bool,
    pub(crate) signal: Option<Arc<Event>>,
    pub(crate) resets: Option<Arc<Event>>,
    /// Why it is left alone, if it is.
    pub(crate) refusal: Option<Untimed>,
}

impl Command {
    /// Fails if the command has to be left alone.
    #[inline(always)]
    fn check(&self, list: &ListDesc) -> Result<(), Untimed> {
        let desc = self.signal.as_ref().map(|it| it.desc());
        let refusal = list.refusal.or(self.refusal);
        if let Some(reason) = refusal.or(desc.and_then(|it| it.refusal)) {
            return Err(reason);
        } else if desc.is_some_and(|it| !list.is_of(it.context)) {
            // An event that the driver would refuse has to reach it, so that the program gets the error.
            return Err(Untimed::UnknownObject);
        }
        Ok(())
    }

    /// The event that times a barrier. The arguments are those of [`Append::choose`].
    fn barrier_event(
        &self,
        list: &ListDesc,
        may_inject: bool,
        runs_now: bool,
        lend: impl FnOnce() -> Result<Arc<Event>, Untimed>,
    ) -> Result<Arc<Event>, Untimed> {
        self.check(list)?;
        let is_out_of_order = list.in_order == Some(false);
        let Some(event) = &self.signal else {
            return match is_out_of_order && may_inject {
                true => lend(),
                false => Err(Untimed::EventWithoutTimestamps),
            };
        };
        match event.desc().timestamps {
            HasTimestamps::No => Err(Untimed::EventWithoutTimestamps),
            HasTimestamps::Added if !is_out_of_order => Err(Untimed::EventWithoutTimestamps),
            // In a sequence, only a query could read a counter-based event. With a command id, an
            // update could replace the event.
            _ if !runs_now && (event.desc().is_counter_based || !may_inject) => {
                Err(Untimed::EventObserved)
            }
            _ => Ok(Arc::clone(event)),
        }
    }
}

/// The steps of one append, and what the timing changes in it.
#[derive(Default)]
pub(crate) struct Append {
    pub(super) steps: SmallVec<[Step; 2]>,
    pub(crate) change: Change,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Change {
    /// The event that the command signals in place of the program's.
    pub(crate) signal: Option<ze::EventHandle>,
    /// The event that a barrier behind the command signals.
    signal_behind: Option<ze::EventHandle>,
}

impl Change {
    /// Appends what has to follow the command, once the driver has taken it.
    pub(crate) fn follow(self, injector: Injector) {
        self.signal_behind.inspect(|&it| injector.signal(it));
    }
}

impl Append {
    /// Chooses the steps. With `may_inject`, commands of ours may go behind this one. With `runs_now`, its list
    /// runs it at once. `lend` gives an event of ours.
    #[inline(always)]
    pub(super) fn choose(
        &mut self,
        list: &ListDesc,
        command: &Command,
        may_inject: bool,
        runs_now: bool,
        mut lend: impl FnMut() -> Result<Arc<Event>, Untimed>,
    ) {
        let (Self { steps, change }, mut signal) = (self, command.signal.clone());
        let mut choose = || {
            let desc = signal.as_ref().map(|it| it.desc());
            command.check(list)?;
            let is_kept = match desc.map(|it| it.timestamps) {
                None => false,
                Some(HasTimestamps::Requested) => true,
                Some(_) if list.is_in_order() && may_inject => false,
                Some(HasTimestamps::Added) => true,
                Some(HasTimestamps::No) => return Err(Untimed::EventWithoutTimestamps),
            };
            if !is_kept {
                let event = lend()?;
                change.signal = Some(event.handle());
                change.signal_behind = signal.as_ref().map(|it| it.handle());
                return Ok(event);
            } else if runs_now && list.is_in_order() {
                // Here Intel's driver spins for up to 5 s in a query of an event with timestamps
                // whose kernel has not ended. A marker tells when the query is safe.
                let marker = lend()?;
                change.signal_behind = Some(marker.handle());
                let mut step = Step::new(Effect::Marker, Ok(marker));
                step.is_lent = true;
                steps.push(step);
            } else if !may_inject && desc.is_some_and(|it| it.is_counter_based) {
                // In a sequence, such an event is read only by a query right behind its command.
                return Err(Untimed::EventObserved);
            }
            signal.take().ok_or(Untimed::UnknownObject)
        };
        if command.is_counted {
            let mut step = Step::new(Effect::Timed, choose());
            let is_replaced = change.signal.and(change.signal_behind).is_some();
            step.is_substituted = command.is_launch && is_replaced;
            step.is_lent = runs_now && change.signal.is_some();
            steps.push(step);
        } else if command.is_barrier {
            let event = command.barrier_event(list, may_inject, runs_now, lend);
            if let Ok(event) = &event
                && signal.take().is_none()
            {
                change.signal = Some(event.handle());
            }
            let mut step = Step::new(Effect::Barrier, event);
            step.is_lent = runs_now && change.signal.is_some();
            steps.push(step);
        }
        if let Some(event) = signal {
            if command.is_empty && event.desc().timestamps == HasTimestamps::Added {
                // Intel's driver would never signal it, now that it has timestamps.
                (change.signal, change.signal_behind) = (Some(NO_EVENT), Some(event.handle()));
            }
            steps.push(Step::new(Effect::Signal, Ok(event)));
        } else if let Some(event) = command.resets.clone() {
            steps.push(Step::new(Effect::Reset, Ok(event)));
        }
    }

    /// The command has gone where we do not follow it, so its events may be written at any time.
    pub(crate) fn abandon(self) {
        for event in self.steps.into_iter().flat_map(|it| it.event) {
            event.release();
            std::mem::forget(event.lease().cloned());
        }
    }
}
