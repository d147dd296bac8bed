//! The one pair of hooks, which hands each call to the part that it concerns.

use std::sync::Arc;

use level_zero::{ApiId, Call, TracerBuilder, ze};

use crate::append::Appending;
use crate::execute::Submission;
use crate::objects::FOLLOWED;
use crate::parting::Parted;
use crate::roles::Role;
use crate::state::Shared;
use crate::{own_stamps, process};

/// What a prologue has decided. Its epilogue goes by this, whatever has changed since.
#[derive(Default)]
struct Decided {
    appending: Option<Appending>,
    submission: Option<Submission>,
    parted: Option<Box<Parted>>,
    room: u32,
    /// Whether the thread is in [`State::launching`](crate::state::State::launching) for this call.
    is_launching: bool,
}

pub(crate) fn add(builder: TracerBuilder, shared: &Arc<Shared>) -> TracerBuilder {
    let roles: Arc<[Role]> = ApiId::ALL.iter().map(|&id| Role::of(id)).collect();
    let builder = builder.only(|id| {
        let role = &roles[id.index()];
        role.append.is_some()
            || role.execute.is_some()
            || role.holds.is_some()
            || role.waits
            || role.begins_graph
            || FOLLOWED.contains(&id)
    });
    let (first, second) = (
        (Arc::clone(shared), Arc::clone(&roles)),
        (Arc::clone(shared), roles),
    );
    builder.around_every(
        move |call| before(&first.0, &first.1[call.id().index()], call).unwrap_or_default(),
        move |call, decided| _ = after(&second.0, &second.1[call.id().index()], call, decided),
    )
}

fn before(shared: &Shared, role: &Role, call: &Call<'_>) -> Option<Decided> {
    // An earlier tracer may have answered in the driver's place.
    if role.waits || call.status().is_some() {
        return None;
    }
    let is_followed = role.append.is_none() && role.execute.is_none();
    if is_followed {
        shared.read_first(call);
    }
    let mut state = shared.lock()?;
    if let Some(role) = &role.holds {
        // SAFETY: the role is this function's, and the call is about to be made.
        unsafe { state.note_hold(call, role) };
    }
    if is_followed {
        state.has_graphs |= role.begins_graph;
        state.before(call);
        return Some(Decided {
            parted: state.part(call),
            room: own_stamps::room(call),
            ..Decided::default()
        });
    }
    let is_launching = role.append.as_ref().is_some_and(|it| it.kind.is_some());
    if is_launching {
        let thread = process::thread_id();
        if state.launching.contains(&thread) {
            return None;
        }
        state.launching.push(thread);
    }
    // SAFETY: the role is this function's, and the call is about to be made.
    let (submission, appending) = unsafe {
        (
            role.execute
                .as_ref()
                .and_then(|role| state.begin_execute(call, role)),
            role.append
                .as_ref()
                .and_then(|append| state.begin_append(call, append, role.holds.as_ref())),
        )
    };
    if let Some(barrier) = appending.as_ref().and_then(|it| it.barrier(&state)) {
        drop(state);
        barrier();
    }
    Some(Decided {
        appending,
        submission,
        parted: None,
        room: 0,
        is_launching,
    })
}

fn after(shared: &Arc<Shared>, role: &Role, call: &Call<'_>, decided: Decided) -> Option<()> {
    let succeeded = call.status() == Some(ze::Result::SUCCESS);
    if role.waits && call.status() == Some(ze::Result::NOT_READY) {
        return None;
    }
    let mut state = shared.lock()?;
    if decided.is_launching {
        let thread = process::thread_id();
        state.launching.retain(|&it| it != thread);
    }
    if let Some(parted) = decided.parted {
        state.end_parting(call, *parted);
    }
    // SAFETY: the role and what was decided are this call's, and it has ended.
    let (forward, sequel) = unsafe {
        if let Some((role, submission)) = role.execute.as_ref().zip(decided.submission) {
            state.end_execute(call, role, submission);
        }
        if role.waits {
            state.collect_thriftily();
        } else if succeeded && role.append.is_none() && role.execute.is_none() {
            state.after(call);
            state.correct_stamps(call, decided.room);
        }
        // The books come first: once the program's event is signalled, another thread may read it.
        role.append
            .as_ref()
            .zip(decided.appending)
            .map_or((None, None), |(role, appending)| {
                (
                    state.take_back(call, role, &appending),
                    state.end_append(call, role, appending),
                )
            })
    };
    // No wait may follow, and nothing more will run.
    if call.status() == Some(ze::Result::ERROR_DEVICE_LOST) {
        state.collect(None);
    }
    if !state.is_watched && !state.devices.is_empty() {
        state.is_watched = true;
        process::watch(shared);
    }
    drop(state);
    if let Some(sequel) = sequel {
        // SAFETY: it was made for this call, which has not returned to the program.
        unsafe { sequel.append(shared) };
    }
    forward?.append(shared);
    Some(())
}
