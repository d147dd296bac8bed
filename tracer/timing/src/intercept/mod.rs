//! The hooks. This is the only code that sees the raw arguments of the program's calls.
//!
//! A table gives each function its [`Handler`], by the function's generated meaning. A function that
//! has none is never hooked. What a prologue decides holds for its epilogue, whatever has changed since.

mod append;
mod args;
mod describe;
mod destroy;
mod events;
mod lists;
mod mutable;
mod submit;
mod wait;

use std::sync::Arc;
use std::time::Duration;

use level_zero::api::{Action, Purpose};
use level_zero::{ApiId, Mechanism, Tracer, TracerBuilder, ze};

use crate::process::Shared;
use crate::thread::Outermost;
use args::Args;

/// What is left to do once the call has ended. It must be given that same call.
type Epilogue = Box<dyn FnOnce(Args<'_>)>;

#[derive(Clone, Copy)]
enum Handler {
    /// A prologue. Its caller must run the epilogue that it gives before the call returns.
    Around(unsafe fn(Args<'_>) -> Option<Epilogue>),
    /// The same, for a call inside which a driver or an emulation may append again.
    Outermost(unsafe fn(Args<'_>) -> Option<Epilogue>),
    /// [`append::before`] and [`append::after`], for the outermost call.
    Append,
    /// It runs once the call has succeeded.
    After(fn(Args<'_>) -> Option<()>),
}

enum Pending {
    Epilogue(Option<Outermost>, Option<Epilogue>),
    Append(Outermost, Option<append::Begun>),
    After(fn(Args<'_>) -> Option<()>),
}

impl Handler {
    fn of(id: ApiId) -> Option<Self> {
        let created = args::created(id).map(|it| it.ty().name());
        let has_event = id.meaning().index(Purpose::Event).is_some();
        Some(match (id.meaning().action(), id) {
            (Action::Submit | Action::SubmitGraph, _) => Self::Outermost(submit::before),
            _ if id.meaning().is_append() => Self::Append,
            (Action::Synchronize | Action::QueryStatus, _) if has_event => {
                Self::After(wait::after_event)
            }
            (Action::Synchronize | Action::QueryStatus, _) => Self::Around(wait::before),
            (Action::Destroy, _) if destroy::is_followed(id) => Self::Around(destroy::before),
            (Action::BeginCapture, _) => Self::After(lists::begin_capture),
            (Action::EndCapture, _) => Self::Around(lists::end_capture),
            (Action::NextCommandId, _) => Self::After(mutable::next_id),
            (Action::UpdateCommand, _) => Self::After(mutable::update),
            (_, ApiId::zeEventPoolCreate) => Self::Around(events::create_pool),
            (_, ApiId::zeEventHostReset | ApiId::zeEventHostSignal) => Self::Around(events::write),
            (_, ApiId::zeEventPoolGetFlags) => Self::After(events::hide_added_flag),
            (_, ApiId::zeCommandListReset) => Self::After(lists::reset),
            (_, ApiId::zeKernelSetGroupSize) => Self::After(describe::set_group_size),
            (_, ApiId::zeDeviceGet) => Self::After(lists::note_driver),
            _ => match created? {
                "ze_context_handle_t" => Self::After(lists::note_driver),
                "ze_command_list_handle_t" => Self::After(lists::create),
                "ze_event_pool_handle_t" => Self::After(events::open_pool),
                "ze_event_handle_t" => Self::After(events::create),
                "ze_kernel_handle_t" => Self::After(describe::create_kernel),
                "ze_executable_graph_handle_t" => Self::Outermost(lists::instantiate),
                _ => return None,
            },
        })
    }
}

pub(crate) fn hooks(builder: TracerBuilder, shared: &Arc<Shared>) -> TracerBuilder {
    let handlers: Arc<[_]> = ApiId::ALL.iter().map(|&id| Handler::of(id)).collect();
    let builder = builder.only(|id| handlers[id.index()].is_some());
    let (first, second) = (Arc::clone(shared), Arc::clone(shared));
    builder.around_every(
        move |call| {
            // An earlier tracer may have answered in the driver's place.
            let handler = handlers[call.id().index()].filter(|_| call.status().is_none())?;
            let args = Args::new(&first, call);
            let enter = || Outermost::enter(call.raw_params().addr());
            // SAFETY: the call is about to be made, and the runtime gives each prologue its epilogue.
            Some(unsafe {
                match handler {
                    Handler::After(handler) => Pending::After(handler),
                    Handler::Around(prologue) => Pending::Epilogue(None, prologue(args)),
                    Handler::Outermost(prologue) => {
                        Pending::Epilogue(Some(enter()?), prologue(args))
                    }
                    Handler::Append => Pending::Append(enter()?, append::before(args)),
                }
            })
        },
        move |call, pending| {
            let args = Args::new(&second, call);
            match pending {
                Some(Pending::Epilogue(_outermost, Some(epilogue))) => epilogue(args),
                Some(Pending::Append(_outermost, Some(begun))) => {
                    // SAFETY: it is the call of the prologue.
                    unsafe { append::after(args, begun) };
                }
                Some(Pending::After(handler)) if args.has_succeeded() => _ = handler(args),
                _ => {}
            }
            // No wait may follow, and nothing more will run.
            if call.status() == Some(ze::Result::ERROR_DEVICE_LOST) {
                args.collector().flush(Duration::ZERO, Duration::ZERO);
            }
        },
    )
}

/// A tracer that fails the calls which would succeed only because the timing has lent an event.
pub(crate) fn refusals(shared: Arc<Shared>) -> TracerBuilder {
    let builder = Tracer::builder().mechanism(Mechanism::Wrappers).only(|id| {
        let meaning = id.meaning();
        meaning.action() == Action::UpdateCommand && meaning.index(Purpose::SignalEvent).is_some()
    });
    builder.fail_every(move |call| mutable::refusal(Args::new(&shared, call)))
}
