//! The rules for what a function does.

use super::Words;
use super::purpose::Signature;
use crate::{Action, Field, Ownership, Purpose};

pub(super) fn of_append(words: &Words, signature: &Signature<'_>) -> Action {
    let has = |purpose| signature.has(purpose);
    if words.say("launch") && (has(Purpose::Kernel) || has(Purpose::Kernels)) {
        Action::Launch
    } else if words.say("copy") {
        Action::Copy
    } else if words.say("fill") {
        Action::Fill
    } else if words.say("signal_event") {
        Action::Signal
    } else if words.say("wait_on_events") {
        Action::Wait
    } else if words.say("barrier") {
        Action::Barrier
    } else if words.say("event_reset") {
        Action::ResetEvent
    } else if has(Purpose::CommandLists) {
        Action::Submit
    } else if has(Purpose::ExecutableGraph) {
        Action::SubmitGraph
    } else {
        Action::Unknown
    }
}

pub(super) fn of_other(words: &Words, signature: &Signature<'_>, params: &[Field]) -> Action {
    let any = |ownership| params.iter().any(|it| it.ownership == Some(ownership));
    let takes_list = signature.has_command_list();
    if words.say("execute") && signature.has(Purpose::CommandLists) {
        Action::Submit
    } else if words.say("synchronize") {
        Action::Synchronize
    } else if words.say("query_status") {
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
