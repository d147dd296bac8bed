//! Choosing how a command is timed.

use std::sync::Arc;

use level_zero::{Driver, ze};

use super::event::{Event, HasTimestamps};
use crate::device::Device;
use crate::lease::{Context, Lease, Request};
use crate::record::Untimed;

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

    pub(super) fn is_in_order(&self) -> bool {
        self.in_order == Some(true)
    }

    /// Whether a query of ours may run on its engine.
    pub(super) fn can_save(&self) -> bool {
        self.refusal.is_none() && self.device.computes(self.ordinal)
    }

    pub(super) fn lease(&self, request: Request) -> Result<Arc<Lease>, Untimed> {
        let in_order = self.is_immediate && self.in_order != Some(false) && request.list.is_none();
        // SAFETY: the program has made the list with this context and this device.
        unsafe {
            (self.context).lease(
                self.device.handle(),
                Request {
                    in_order,
                    ..request
                },
            )
        }
    }
}

/// An event among the arguments of an append.
#[derive(Clone, Default)]
pub(crate) enum EventArgument {
    #[default]
    Null,
    Unknown,
    Known(Arc<Event>),
}

impl EventArgument {
    pub(crate) fn known(&self) -> Option<&Arc<Event>> {
        match self {
            Self::Known(event) => Some(event),
            _ => None,
        }
    }
}

/// A command that the program is about to append.
#[derive(Default)]
pub(crate) struct Command {
    /// Whether it gets a record: it is a launch, a copy or a fill.
    pub(crate) is_counted: bool,
    pub(crate) is_launch: bool,
    pub(crate) signal: EventArgument,
    pub(crate) resets: Option<Arc<Event>>,
    /// Why it is left alone, if it is.
    pub(crate) refusal: Option<Untimed>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    /// It has no event, and gets one of ours.
    Lend,
    /// It signals an event of ours, and a barrier behind it signals the program's event.
    Substitute,
    /// It signals the program's event, which we read.
    Keep,
}

impl Command {
    /// With `may_inject`, commands of ours may go around this one.
    pub(super) fn method(&self, list: &ListDesc, may_inject: bool) -> Result<Method, Untimed> {
        if let Some(reason) = list.refusal.or(self.refusal) {
            return Err(reason);
        }
        let desc = match &self.signal {
            EventArgument::Null => return Ok(Method::Lend),
            // An event that the driver would refuse has to reach it, so that the program gets the error.
            EventArgument::Known(event) if event.desc().context == list.context.handle() => {
                event.desc()
            }
            _ => return Err(Untimed::UnknownObject),
        };
        if let Some(reason) = desc.refusal {
            return Err(reason);
        }
        match desc.timestamps {
            HasTimestamps::Requested => Ok(Method::Keep),
            // This also keeps the program's queries of its event quick: Intel's driver spins in them
            // when a kernel on an in-order immediate command list signals an event with timestamps.
            _ if list.is_in_order() && may_inject => Ok(Method::Substitute),
            HasTimestamps::Added => Ok(Method::Keep),
            HasTimestamps::No => Err(Untimed::EventWithoutTimestamps),
        }
    }
}
