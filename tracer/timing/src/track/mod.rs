//! Following each command from its append until its timestamps have been read.
//!
//! | Term | Means |
//! |---|---|
//! | [`Step`] | What a command does to an event. An [`Append`](append::Append) makes a few steps. |
//! | [`Sequence`] | The steps of a regular command list or a graph. |
//! | [`Queue`] | A command queue or an immediate command list, with the commands in flight on it. |
//! | [`Submission`] | Puts steps on a queue: those of one append, or of whole sequences. |
//! | [`Signal`](signal::Signal) | One write of timestamps into an [`Event`]. |
//! | Lent event | An event of ours, which a command signals in place of the program's event or of none. |
//! | Marker | A barrier of ours behind a command. Its event tells that the command's own event can be read. |
//! | Save | A query of ours, which moves an unread signal into host memory before its event is reused. |
//!
//! Locks are taken in this order, and never two of one kind, but for an event of ours and then the
//! event that it saves, and a signal and then the signal that it waits for:
//! captures or busy queues, sequence, queue, event, signal, and a clock or a context's objects.
//! No lock is held while the program's own call or the sink runs.

mod append;
mod barrier;
mod busy;
mod event;
mod graph;
mod list;
mod queue;
mod sequence;
mod signal;
mod submission;

pub(crate) use append::{Change, Command, ListDesc, Step};
pub(crate) use busy::{BusyQueues, NEIGHBOURS};
pub(crate) use event::{Event, EventDesc, HasTimestamps};
pub(crate) use graph::{Captures, Target};
pub(crate) use list::{List, PendingAppend};
pub(crate) use queue::{ListArray, Progress, Queue, Scan};
pub(crate) use sequence::Sequence;
pub(crate) use submission::{Saving, Submission};
