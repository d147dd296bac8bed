//! Following each command from its append until its timestamps have been read.
//!
//! | Term | Means |
//! |---|---|
//! | [`Queue`] | A command queue or an immediate command list. It holds the commands in flight. |
//! | [`Sequence`] | The commands of a regular command list or a graph. Each execution adds them to a queue. |
//! | [`Position`](position::Position) | The place of a submission on a queue. |
//! | [`Signal`](signal::Signal) | One write of timestamps into an event that others may use too. |
//! | [`Event`] | Knows its unread signal, and the other writes that may still come. |
//! | Save | A query of ours, which moves an unread signal into host memory before the event is reused. |
//!
//! Locks are taken in this order, and never two of one kind, but for a signal and the signal before it:
//! busy queues, sequence, queue, event, signal, and then a clock or a context's objects.
//! No lock is held while the program's own call or the sink runs.

mod busy;
mod event;
mod execution;
mod graph;
mod immediate;
mod list;
mod method;
mod position;
mod queue;
mod sequence;
mod signal;
mod submission;

pub(crate) use busy::BusyQueues;
pub(crate) use event::{Event, EventDesc, HasTimestamps};
pub(crate) use execution::{Execution, Saving};
pub(crate) use graph::{Captures, Graph, Target};
pub(crate) use immediate::ImmediateAppend;
pub(crate) use list::{List, ListKind};
pub(crate) use method::{Command, EventArgument, ListDesc};
pub(crate) use queue::{Followup, Queue, QueueHandle, Scan};
pub(crate) use sequence::{RecordedAppend, Sequence, Steps};
pub(crate) use submission::Submission;
