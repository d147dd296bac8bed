//! The hooks that put a query around each launch, and that follow regular command lists.
//!
//! A query must be the last thing before its launch and the first behind it. Innermost tracers run both their
//! prologues and their epilogues in the order of attaching. So [`ends`] is attached before the timing, and the others after it.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::{Arc, Weak};

use level_zero::api::{Action, Purpose};
use level_zero::decode::{Limits, Token};
use level_zero::os::now_ns;
use level_zero::{ApiId, Call, TracerBuilder, ze, zel};
use level_zero_timing::{LaunchSite, Timing, append_id};

use crate::error::NoValues;
use crate::ledger::{List, Outcome, Submission};
use crate::pool::Query;
use crate::tracker::Tracker;

pub(crate) type IsPaused = Arc<dyn Fn() -> bool + Send + Sync>;

thread_local! {
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
    // It has no destructor, so it is still there for the calls of destructors and exit handlers.
    static BEGUN: ManuallyDrop<RefCell<Option<Begun>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// A query between the prologue and the epilogue of its launch.
struct Begun {
    /// The addresses of the tracker, and of the call's arguments.
    owner: [usize; 2],
    site: LaunchSite,
    query: Outcome,
}

fn owner(tracker: &Tracker, call: &Call<'_>) -> [usize; 2] {
    [std::ptr::from_ref(tracker).addr(), call.raw_params().addr()]
}

/// Marks a call in which a driver or an emulation may launch or submit again. Only the outer call counts.
struct Outermost;

impl Outermost {
    fn enter(tracker: &Tracker, call: &Call<'_>) -> Option<Self> {
        // An earlier tracer may have answered in the driver's place.
        if call.raw_result().is_some() || tracker.is_forked() || IS_IN_CALL.replace(true) {
            return None;
        }
        Some(Self)
    }
}

impl Drop for Outermost {
    fn drop(&mut self) {
        IS_IN_CALL.set(false);
    }
}

fn is_launch(id: ApiId) -> bool {
    id.meaning().action() == Action::Launch
}

/// Ends the query that [`begins`] has begun.
pub(crate) fn ends(builder: TracerBuilder, tracker: Arc<Tracker>) -> TracerBuilder {
    builder.only(is_launch).after_every(move |call| {
        let is_own = |it: &mut Begun| it.owner == owner(&tracker, call);
        if let Some(Begun { site, query, .. }) = BEGUN.with(|it| it.borrow_mut().take_if(is_own)) {
            // SAFETY: it is the call in which the query began.
            unsafe { end(&tracker, call, site, query) };
        }
    })
}

pub(crate) fn begins(
    builder: TracerBuilder,
    tracker: Arc<Tracker>,
    timing: Weak<Timing>,
    is_paused: IsPaused,
) -> TracerBuilder {
    let prologue = move |call: &Call<'_>| {
        let outermost = Outermost::enter(&tracker, call)?;
        let site = timing.upgrade()?.launch_site(call);
        // A regular command list may be executed after a pause has ended.
        let begun = site
            .filter(|it| !(it.is_immediate && is_paused()))
            .map(|site| Begun {
                owner: owner(&tracker, call),
                site,
                // SAFETY: it is the site of this call, which is about to be made.
                query: unsafe { begin(&tracker, call, site) },
            });
        BEGUN.with(|it| it.replace(begun));
        Some(outermost)
    };
    builder.only(is_launch).around_every(prologue, |_, _| {})
}

/// Follows the submissions of regular command lists, their clones and their ends, and the ends of contexts.
pub(crate) fn lists(
    builder: TracerBuilder,
    tracker: Arc<Tracker>,
    is_paused: IsPaused,
) -> TracerBuilder {
    let first = Arc::clone(&tracker);
    builder.only(is_of_lists).around_every(
        move |call| {
            Some((
                Outermost::enter(&first, call)?,
                before(&first, call, &*is_paused),
            ))
        },
        move |call, state| {
            if let Some((_outermost, change)) = state {
                after(&tracker, call, change);
            }
        },
    )
}

/// Whether the call has had its effect. A synchronous queue may run the work and then lose the device.
fn was_taken(call: &Call<'_>) -> bool {
    matches!(
        call.status(),
        Some(ze::Result::SUCCESS | ze::Result::ERROR_DEVICE_LOST)
    )
}

/// # Safety
///
/// The call must be about to append a launch at this site.
unsafe fn begin(tracker: &Tracker, call: &Call<'_>, site: LaunchSite) -> Outcome {
    let append = call.append().ok_or(NoValues::Unqueried)?;
    // The loader would not know the driver's own handles of those events.
    if append.command_list() != site.list && append.wait_events().len() > 0 {
        return Err(NoValues::Unqueried);
    }
    // SAFETY: the caller's promise, and `before` sees the context destroyed.
    unsafe { tracker.pool(site)?.begin(site, append.wait_events()) }
}

/// # Safety
///
/// The call must be the one that [`begin`] was given, and not have returned.
unsafe fn end(tracker: &Tracker, call: &Call<'_>, site: LaunchSite, query: Outcome) {
    // SAFETY: the caller's promise.
    let query = query.and_then(|it| unsafe { it.end(site.list) }.map(|()| it));
    let is_refused = !was_taken(call);
    if site.is_immediate && is_refused {
        return query.iter().for_each(|it| it.abandon());
    }
    // A regular command list keeps the query even if the launch was refused.
    // SAFETY: the program is in a call on the list.
    let own_handle = || unsafe { own_handle(tracker, site.list) };
    tracker
        .ledger()
        .add(append_id(), site, query, is_refused, own_handle);
}

/// # Safety
///
/// The handle must be the loader's, of a live command list.
unsafe fn own_handle(tracker: &Tracker, list: ze::CommandListHandle) -> ze::CommandListHandle {
    // SAFETY: the caller's promise.
    ze::CommandListHandle(unsafe {
        tracker
            .lz()
            .translate(zel::HandleType::COMMAND_LIST, list.0)
    })
}

fn is_of_lists(id: ApiId) -> bool {
    use ApiId::*;
    id.meaning().action() == Action::Submit
        || matches!(
            id,
            zeCommandListReset
                | zeCommandListDestroy
                | zeCommandListCreateCloneExp
                | zeContextDestroy
        )
}

/// What a prologue has changed in the ledger, which is undone if the driver refuses the call.
enum Change {
    None,
    Submitted(Submission),
    Taken(ze::CommandListHandle, List),
}

/// Visits the regular command lists that the call submits.
fn each_submitted(call: &Call<'_>, mut visit: impl FnMut(ze::CommandListHandle)) {
    let mut limits = Limits::default();
    limits.elements = usize::MAX;
    let index = call.id().meaning().index(Purpose::CommandLists);
    call.walk(index.unwrap_or(usize::MAX), limits, &mut |token| {
        if let Token::Scalar(_, value) = token {
            let address = std::ptr::with_exposed_provenance_mut(value as usize);
            visit(ze::CommandListHandle(address));
        }
    });
}

fn before(tracker: &Tracker, call: &Call<'_>, is_paused: &dyn Fn() -> bool) -> Change {
    let is_own = call.has_driver_handles();
    let reset = call
        .params::<ze::CommandListReset>()
        .map(|it| it.h_command_list.get());
    let destroyed = call
        .params::<ze::CommandListDestroy>()
        .map(|it| it.h_command_list.get());
    if let Some(list) = reset.or(destroyed) {
        let mut ledger = tracker.ledger();
        let key = ledger.key(list, is_own);
        return ledger
            .take_list(key)
            .map_or(Change::None, |it| Change::Taken(key, it));
    } else if let Some(params) = call.params::<ze::ContextDestroy>() {
        // SAFETY: the program vouches that the device has finished with the context.
        unsafe { tracker.end_context(params.h_context.get()) };
        return Change::None;
    }
    let (is_paused, mut ledger) = (is_paused(), tracker.ledger());
    let mut submission = ledger.begin_submission(now_ns(), is_paused);
    each_submitted(call, |list| {
        let key = ledger.key(list, is_own);
        ledger.submit(&mut submission, key);
    });
    Change::Submitted(submission)
}

fn after(tracker: &Tracker, call: &Call<'_>, change: Change) {
    // SAFETY: the program has reset or destroyed each list with the query, so the device has finished with it.
    let free = |query: Arc<Query>| unsafe { query.free() };
    match change {
        Change::Submitted(submission) => {
            let unused = tracker.ledger().end_submission(submission, was_taken(call));
            unused.into_iter().for_each(free);
        }
        Change::Taken(_, mut list) if was_taken(call) => {
            std::iter::from_fn(|| tracker.ledger().release_next(&mut list)).for_each(free);
        }
        Change::Taken(key, list) => tracker.ledger().put_list(key, list),
        Change::None => {}
    }
    if let Some(params) = call.params::<ze::CommandListCreateCloneExp>()
        && call.status() == Some(ze::Result::SUCCESS)
    {
        let mut ledger = tracker.ledger();
        let original = ledger.key(params.h_command_list.get(), call.has_driver_handles());
        // SAFETY: the call has just written the handle of a new list.
        let handles = unsafe {
            let clone = *params.ph_cloned_command_list.get();
            [
                clone,
                if call.has_driver_handles() {
                    clone
                } else {
                    own_handle(tracker, clone)
                },
            ]
        };
        ledger.clone_list(original, handles);
    }
}
