//! The hooks. This is the only code that sees the raw arguments of the program's calls.
//!
//! A table gives each function its [`Handler`], by the function's generated meaning. A function that
//! has none is never hooked.

mod append;
mod arguments;
mod describe;
mod destroy;
mod events;
mod graphs;
mod lists;
mod mutable;
mod submit;
mod wait;

use std::sync::Arc;

use level_zero::api::{Action, Purpose};
use level_zero::{ApiId, Call, Mechanism, Tracer, TracerBuilder, ze};

use crate::process::Shared;
use crate::thread::Outermost;
use crate::track::Scan;
use arguments::Arguments;

#[derive(Clone, Copy)]
enum Handler {
    Append,
    Submit,
    Wait,
    Destroy(destroy::Kind),
    CreatePool,
    /// The host resets or signals an event.
    WriteEvent,
    /// A function that needs no prologue. This runs once it has succeeded.
    AfterSuccess(unsafe fn(Arguments<'_, '_>) -> Option<()>),
    EndCapture,
    /// A driver may replay a graph's appends through the loader while it instantiates the graph.
    Instantiate,
}

impl Handler {
    fn of(id: ApiId) -> Option<Self> {
        let meaning = id.meaning();
        let has = |purpose| meaning.index(purpose).is_some();
        let created = arguments::created(id).map(|it| it.ty().name());
        Some(match (meaning.action(), id) {
            (Action::Submit | Action::SubmitGraph, _) => Self::Submit,
            _ if meaning.is_append() => Self::Append,
            (Action::Synchronize | Action::QueryStatus, _) => Self::Wait,
            (Action::Destroy, _) => Self::Destroy(destroy::Kind::of(id)?),
            (Action::BeginCapture, _) => Self::AfterSuccess(graphs::begin_capture),
            (Action::EndCapture, _) => Self::EndCapture,
            (Action::NextCommandId, _) => Self::AfterSuccess(mutable::next_id),
            (Action::UpdateCommand, _) => Self::AfterSuccess(mutable::update),
            (_, ApiId::zeEventPoolCreate) => Self::CreatePool,
            (_, ApiId::zeEventHostReset | ApiId::zeEventHostSignal) => Self::WriteEvent,
            (_, ApiId::zeEventPoolGetFlags) => Self::AfterSuccess(events::hide_added_flag),
            (_, ApiId::zeCommandListReset) => Self::AfterSuccess(lists::reset),
            (_, ApiId::zeKernelSetGroupSize) => Self::AfterSuccess(describe::set_group_size),
            (_, ApiId::zeDeviceGet) => Self::AfterSuccess(lists::note_driver),
            _ => match created? {
                "ze_context_handle_t" => Self::AfterSuccess(lists::note_driver),
                "ze_command_list_handle_t" => Self::AfterSuccess(lists::create),
                "ze_event_pool_handle_t" => Self::AfterSuccess(events::open_pool),
                "ze_event_handle_t" => Self::AfterSuccess(events::create),
                "ze_kernel_handle_t" => Self::AfterSuccess(describe::create_kernel),
                "ze_executable_graph_handle_t" if has(Purpose::Graph) => Self::Instantiate,
                _ => return None,
            },
        })
    }
}

/// What a prologue leaves for its epilogue, which goes by this whatever has changed since.
enum Pending {
    Nothing,
    Append(append::Pending),
    Submit(Box<submit::Pending>),
    Wait(wait::Pending),
    Destroy(destroy::Pending),
    CreatePool(events::ChangedDesc),
}

pub(crate) fn hooks(builder: TracerBuilder, shared: &Arc<Shared>) -> TracerBuilder {
    let handlers: Arc<[_]> = ApiId::ALL.iter().map(|&id| Handler::of(id)).collect();
    let builder = builder.only(|id| handlers[id.index()].is_some());
    let (first, second) = (
        (Arc::clone(shared), Arc::clone(&handlers)),
        (Arc::clone(shared), handlers),
    );
    builder.around_every(
        move |call| {
            // An earlier tracer may have answered in the driver's place.
            let handler = first.1[call.id().index()].filter(|_| call.status().is_none())?;
            let outermost = match handler {
                Handler::Append | Handler::Submit | Handler::Instantiate => {
                    Some(Outermost::enter(call.raw_params().addr())?)
                }
                _ => None,
            };
            // SAFETY: the handler is this function's, and the call is about to be made.
            Some((
                unsafe { before(Arguments::new(&first.0, call), handler) },
                outermost,
            ))
        },
        move |call, pending| {
            if let (Some((pending, _outermost)), Some(handler)) =
                (pending, second.1[call.id().index()])
            {
                // SAFETY: the handler and `pending` are this call's, which has ended.
                unsafe { after(Arguments::new(&second.0, call), handler, pending) };
            }
        },
    )
}

/// A tracer that fails the calls which would succeed only because the timing has lent an event.
pub(crate) fn refusals(shared: &Arc<Shared>) -> TracerBuilder {
    let shared = Arc::clone(shared);
    let builder = Tracer::builder().mechanism(Mechanism::Wrappers).only(|id| {
        let meaning = id.meaning();
        meaning.action() == Action::UpdateCommand && meaning.index(Purpose::SignalEvent).is_some()
    });
    builder.fail_every(move |call: &Call<'_>| mutable::refusal(Arguments::new(&shared, call)))
}

/// # Safety
///
/// The handler must be that of the call's function, and the call must be about to be made.
unsafe fn before(arguments: Arguments<'_, '_>, handler: Handler) -> Pending {
    // SAFETY: the caller's promise.
    let pending = unsafe {
        match handler {
            Handler::Append => append::before(arguments).map(Pending::Append),
            Handler::Submit => submit::before(arguments).map(Pending::Submit),
            Handler::Wait => Some(Pending::Wait(wait::before(arguments))),
            Handler::Destroy(kind) => destroy::before(arguments, kind).map(Pending::Destroy),
            Handler::CreatePool => events::add_timestamps(arguments).map(Pending::CreatePool),
            Handler::WriteEvent => {
                events::write_by_host(arguments);
                None
            }
            Handler::AfterSuccess(_) | Handler::EndCapture | Handler::Instantiate => None,
        }
    };
    pending.unwrap_or(Pending::Nothing)
}

/// # Safety
///
/// The handler and `pending` must be those of this call, which must have ended and not returned.
unsafe fn after(arguments: Arguments<'_, '_>, handler: Handler, pending: Pending) {
    // SAFETY: the caller's promise.
    unsafe {
        match (pending, handler) {
            (Pending::Append(pending), _) => append::after(arguments, pending),
            (Pending::Submit(pending), _) => submit::after(arguments, *pending),
            (Pending::Wait(pending), _) => wait::after(arguments, pending),
            (Pending::Destroy(pending), _) => destroy::after(arguments, pending),
            (Pending::CreatePool(changed), _) => _ = events::create_pool(arguments, Some(changed)),
            (_, Handler::EndCapture) => _ = graphs::end_capture(arguments),
            _ if !arguments.has_succeeded() => {}
            (_, Handler::CreatePool) => _ = events::create_pool(arguments, None),
            (_, Handler::Instantiate) => _ = graphs::instantiate(arguments),
            (_, Handler::AfterSuccess(handle)) => _ = handle(arguments),
            _ => {}
        }
    }
    // No wait may follow, and nothing more will run.
    if arguments.call().status() == Some(ze::Result::ERROR_DEVICE_LOST) {
        let collector = arguments.collector();
        collector.poll(&collector.busy_queues(), Scan::All);
    }
}
