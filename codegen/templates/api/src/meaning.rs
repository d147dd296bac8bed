//! What each function does, and what its parameters are for.

use core::fmt;

use crate::ApiId;
use crate::describe::Field;
use crate::tables::meanings::MEANINGS;

/// What a function does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Action {
    /// Appends the launch of one or more kernels.
    Launch,
    /// Appends a copy of memory or of an image.
    Copy,
    /// Appends a fill of memory.
    Fill,
    /// Appends a command that only signals an event.
    Signal,
    /// Appends a command that only waits for events.
    Wait,
    /// Appends a barrier.
    Barrier,
    /// Appends the reset of an event.
    ResetEvent,
    /// Appends a query of events' kernel timestamps.
    QueryTimestamps,
    /// Appends a call of a function on the host.
    HostFunction,
    /// Submits regular command lists to a command queue, or to an immediate command list.
    Submit,
    /// Appends an executable graph.
    SubmitGraph,
    /// Makes the host wait for the device.
    Synchronize,
    /// Asks whether an event or a fence is signalled.
    QueryStatus,
    /// Makes a command list capture its commands into a graph.
    BeginCapture,
    /// Ends such a capture.
    EndCapture,
    /// Gives the id by which the next command of a mutable command list can be updated.
    NextCommandId,
    /// Updates commands of a mutable command list.
    UpdateCommand,
    /// Creates or opens an object or an allocation. See [`Meaning::destroyer`].
    Create,
    /// Destroys, frees or closes an object or an allocation.
    Destroy,
    /// None of the above.
    Other,
    /// Appends a command that fits no rule, and that no overlay explains. A tool should not change the call.
    Unknown,
}

/// What a parameter is for. Each purpose implies the parameter's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Purpose {
    /// The command list that the function acts on.
    CommandList,
    /// The command queue that the function acts on.
    CommandQueue,
    /// The array of regular command lists that are submitted.
    CommandLists,
    /// A fence.
    Fence,
    /// A kernel.
    Kernel,
    /// An array of kernels.
    Kernels,
    /// A `ze_group_count_t`, or a pointer to one. An indirect launch has none.
    GroupCount,
    /// A `ze_group_size_t`.
    GroupSize,
    /// The address that a copy reads.
    Source,
    /// The address that a copy or a fill writes.
    Destination,
    /// The bytes that a copy or a fill writes, as a `size_t`.
    Size,
    /// A pointer to the `ze_copy_region_t` that a copy writes.
    Region,
    /// The event that the command signals when it ends.
    SignalEvent,
    /// The array of events that the command waits for before it starts.
    WaitEvents,
    /// Any other event, such as one that is reset, queried, synchronized or destroyed.
    Event,
    /// An array of events whose timestamps are queried.
    Events,
    /// A graph.
    Graph,
    /// An executable graph.
    ExecutableGraph,
    /// The `uint64_t` id of a mutable command, or a pointer to one or more ids.
    CommandId,
}

const PURPOSES: usize = Purpose::CommandId as usize + 1;
const ABSENT: u16 = u16::MAX;

/// What a function means to a tool.
///
/// ```
/// use level_zero_api::{Action, ApiId, Purpose};
///
/// for id in ApiId::ALL.iter().filter(|id| id.meaning().action() == Action::Launch) {
///     println!("{id} signals {:?}", id.meaning().param(Purpose::SignalEvent));
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Meaning(&'static MeaningRow);

impl ApiId {
    /// What it does, and what its parameters are for.
    #[inline]
    pub const fn meaning(self) -> Meaning {
        Meaning(&MEANINGS[self.index()])
    }
}

impl Meaning {
    /// What the function does.
    #[inline]
    pub const fn action(self) -> Action {
        self.0.action
    }

    /// Whether the function appends a command to a command list.
    #[inline]
    pub const fn is_append(self) -> bool {
        self.0.is_append
    }

    /// The [index](Field::index) of the parameter with this purpose.
    #[inline]
    pub const fn index(self, purpose: Purpose) -> Option<usize> {
        match self.0.params[purpose as usize] {
            ABSENT => None,
            index => Some(index as usize),
        }
    }

    /// The parameter with this purpose. The shape of an array names its `uint32_t` count.
    #[inline]
    pub fn param(self, purpose: Purpose) -> Option<Field> {
        self.0.id.params().get(self.index(purpose)?)
    }

    /// The function that destroys what this parameter [creates](Field::creates), if that is known.
    pub fn destroyer(self, created: Field) -> Option<ApiId> {
        let mut destroyers = self.0.destroyers.iter();
        let found = destroyers.find(|(index, _)| usize::from(*index) == created.index());
        found.map(|(_, destroyer)| *destroyer)
    }

    /// Whether a driver may write this output although the call fails, as it does a build log.
    ///
    /// It need not: a call that fails early writes nothing.
    #[inline]
    pub fn is_written_on_failure(self, output: Field) -> bool {
        self.0.on_failure.contains(&(output.index() as u16))
    }
}

impl fmt::Debug for Meaning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.0.id, self.0.action)
    }
}

pub(crate) struct MeaningRow {
    id: ApiId,
    action: Action,
    is_append: bool,
    params: [u16; PURPOSES],
    destroyers: &'static [(u16, ApiId)],
    on_failure: &'static [u16],
}

#[allow(dead_code, reason = "a release need not use each")]
impl MeaningRow {
    pub(crate) const fn new(id: ApiId, action: Action) -> Self {
        Self {
            id,
            action,
            is_append: false,
            params: [ABSENT; PURPOSES],
            destroyers: &[],
            on_failure: &[],
        }
    }

    pub(crate) const fn append(mut self) -> Self {
        self.is_append = true;
        self
    }

    pub(crate) const fn with(mut self, purpose: Purpose, index: u16) -> Self {
        self.params[purpose as usize] = index;
        self
    }

    pub(crate) const fn destroyers(self, destroyers: &'static [(u16, ApiId)]) -> Self {
        Self { destroyers, ..self }
    }

    pub(crate) const fn on_failure(self, on_failure: &'static [u16]) -> Self {
        Self { on_failure, ..self }
    }
}
