//! The rules for what a function does.

use super::Words;
use super::purpose::Signature;
use crate::{Action, Field, Ownership, Purpose};

/// The action whose rule fits, if exactly one does.
pub(super) fn of_append(words: &Words, signature: &Signature<'_>) -> Action {
    let has = |purpose| signature.has(purpose);
    let says_only = |command: &str| words.end_with(&format!("append_{command}"));
    let signals = has(Purpose::SignalEvent);
    let has_kernel = has(Purpose::Kernel) || has(Purpose::Kernels);
    let writes = has(Purpose::Destination) || signature.has_image();
    let rules = [
        (Action::Launch, words.say("launch") && has_kernel && signals),
        (Action::Copy, words.say("copy") && writes && signals),
        (Action::Fill, words.say("fill") && writes && signals),
        (Action::Barrier, words.end_with("barrier")),
        (
            Action::Signal,
            says_only("signal_event") && (signals || has(Purpose::Event)),
        ),
        (
            Action::Wait,
            says_only("wait_on_events") && (has(Purpose::WaitEvents) || has(Purpose::Events)),
        ),
        (
            Action::ResetEvent,
            says_only("event_reset") && has(Purpose::Event),
        ),
        (
            Action::Submit,
            says_only("command_lists") && has(Purpose::CommandLists),
        ),
        (
            Action::SubmitGraph,
            says_only("graph") && has(Purpose::ExecutableGraph),
        ),
    ];
    let mut fitting = rules.into_iter().filter(|(_, fits)| *fits);
    match (fitting.next(), fitting.next()) {
        (Some((action, _)), None) => action,
        _ => Action::Unknown,
    }
}

pub(super) fn of_other(words: &Words, signature: &Signature<'_>, params: &[Field]) -> Action {
    let any = |ownership| params.iter().any(|it| it.ownership == Some(ownership));
    let takes_list = signature.has_command_list();
    let can_be_signalled = signature.has(Purpose::Event) || signature.has(Purpose::Fence);
    if words.say("execute") && signature.has(Purpose::CommandLists) {
        Action::Submit
    } else if words.end_with("synchronize") {
        Action::Synchronize
    } else if words.end_with("query_status") && can_be_signalled {
        Action::QueryStatus
    } else if takes_list && words.say("begin") && words.say("capture") {
        Action::BeginCapture
    } else if takes_list && words.say("end") && words.say("capture") {
        Action::EndCapture
    } else if takes_list && words.say("next_command_id") {
        Action::NextCommandId
    } else if takes_list && words.say("update_mutable") {
        Action::UpdateCommand
    } else if any(Ownership::Releases) {
        Action::Destroy
    } else if any(Ownership::Creates) {
        Action::Create
    } else {
        Action::Other
    }
}
