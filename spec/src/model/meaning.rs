//! A function's *meaning*: its [`Action`], which is what it does, and the [`Purpose`] of each parameter.

use std::fmt;
use std::str::FromStr;

/// What a function does. `level-zero-api` has the same variants, and documents each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
#[allow(missing_docs)]
pub enum Action {
    Launch,
    Copy,
    Fill,
    Signal,
    Wait,
    Barrier,
    ResetEvent,
    QueryTimestamps,
    HostFunction,
    Submit,
    SubmitGraph,
    Synchronize,
    QueryStatus,
    BeginCapture,
    EndCapture,
    NextCommandId,
    UpdateCommand,
    Create,
    Destroy,
    Other,
    Unknown,
}

impl Action {
    /// What an overlay row may say that an append does.
    const OF_APPENDS: [Self; 12] = [
        Self::Launch,
        Self::Copy,
        Self::Fill,
        Self::Signal,
        Self::Wait,
        Self::Barrier,
        Self::ResetEvent,
        Self::QueryTimestamps,
        Self::HostFunction,
        Self::Submit,
        Self::SubmitGraph,
        Self::Other,
    ];
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&super::snake_case(&format!("{self:?}")))
    }
}

impl FromStr for Action {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = Self::OF_APPENDS.map(|action| action.to_string());
        match names.iter().position(|name| name == text) {
            Some(index) => Ok(Self::OF_APPENDS[index]),
            None => Err(format!("`{text}` is none of {}", names.join(", "))),
        }
    }
}

/// What a parameter is for. `level-zero-api` has the same variants, and documents each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
#[allow(missing_docs)]
pub enum Purpose {
    CommandList,
    CommandQueue,
    CommandLists,
    Fence,
    Kernel,
    Kernels,
    GroupCount,
    GroupSize,
    Source,
    Destination,
    Size,
    Region,
    SignalEvent,
    WaitEvents,
    Event,
    Events,
    Graph,
    ExecutableGraph,
    CommandId,
}

/// What a function means to a tool. An index is that of a parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
#[non_exhaustive]
pub struct Meaning {
    /// What it does.
    pub action: Action,
    /// Whether it appends a command to a command list.
    pub is_append: bool,
    /// What its parameters are for. No purpose occurs twice.
    pub purposes: Vec<(Purpose, usize)>,
    /// The function that destroys what each parameter yields.
    pub destroyers: Vec<(usize, String)>,
    /// The outputs that a driver may write although the call fails.
    pub written_on_failure: Vec<usize>,
    /// The outputs that count as created only because of their type. They get no destroyer.
    pub(crate) maybe_borrowed: Vec<usize>,
}

impl Meaning {
    /// One line for a person, such as `signal (command list: hCommandList, signal event: hEvent)`.
    pub fn describe(&self, params: &[super::Field]) -> String {
        let words = |name: String| name.replace('_', " ");
        let purposes = self.purposes.iter().map(|(purpose, index)| {
            let purpose = words(super::snake_case(&format!("{purpose:?}")));
            format!("{purpose}: {}", params[*index].name)
        });
        let destroyers = self.destroyers.iter().map(|(index, destroyer)| {
            format!("{} is destroyed by {destroyer}", params[*index].name)
        });
        let failures = (self.written_on_failure.iter())
            .map(|index| format!("{} is written on failure", params[*index].name));
        let details: Vec<_> = purposes.chain(destroyers).chain(failures).collect();
        let action = words(self.action.to_string());
        if details.is_empty() {
            action
        } else {
            format!("{action} ({})", details.join(", "))
        }
    }
}
