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
use level_zero::{ApiId, Call, Mechanism, Tracer, TracerBuilder, ze};

use crate::collect::Collector;
use crate::inject::LaunchSite;
use crate::thread::Outermost;
use crate::track::{List, PendingAppend, Submission, Target};
use args::Args;

/// Its caller must run the epilogue that it gives before the call returns.
type Prologue = unsafe fn(Args<'_>) -> Option<Epilogue>;

/// What is left to do once the call has ended. The frequent calls need no allocation for that.
enum Epilogue {
    Append(Arc<List>, Submission),
    AppendToSequence(Arc<List>, Box<PendingAppend>),
    Submit(Submission),
    Wait(wait::Awaited),
    OnSuccess(fn(Args<'_>) -> Option<()>),
    Other(Box<dyn FnOnce(Args<'_>)>),
}

impl Epilogue {
    fn new(epilogue: impl FnOnce(Args<'_>) + 'static) -> Self {
        Self::Other(Box::new(epilogue))
    }
}

#[derive(Clone, Copy)]
enum Handler {
    Around(Prologue),
    /// For a call inside which a driver or an emulation may append again.
    Outermost(Prologue),
    /// It runs once the call has succeeded.
    After(fn(Args<'_>) -> Option<()>),
}

impl Handler {
    fn of(id: ApiId) -> Option<Self> {
        let created = args::created(id).map(|it| it.ty().name());
        let has_event = id.meaning().index(Purpose::Event).is_some();
        let is_followed = destroy::prologue(id).is_some();
        Some(match (id.meaning().action(), id) {
            (Action::Submit | Action::SubmitGraph, _) => Self::Outermost(submit::before),
            _ if id.meaning().is_append() => Self::Outermost(append::before),
            (Action::Synchronize | Action::QueryStatus, _) if has_event => {
                Self::After(wait::after_event)
            }
            (Action::Synchronize | Action::QueryStatus, _) => Self::Around(wait::before),
            (Action::Destroy, _) if is_followed => Self::Around(destroy::before),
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

pub(crate) fn hooks(builder: TracerBuilder, collector: &Arc<Collector>) -> TracerBuilder {
    let handlers: Box<[_]> = ApiId::ALL.iter().map(|&id| Handler::of(id)).collect();
    let builder = builder.only(|id| handlers[id.index()].is_some());
    let (first, second) = (Arc::clone(collector), Arc::clone(collector));
    builder.around_every(
        #[inline(always)]
        move |call| {
            // An earlier tracer may have answered in the driver's place.
            let handler = handlers[call.id().index()].filter(|_| call.raw_result().is_none());
            let (prologue, outermost) = match handler? {
                Handler::After(handler) => return Some((Some(Epilogue::OnSuccess(handler)), None)),
                Handler::Around(prologue) => (prologue, None),
                Handler::Outermost(prologue) => (prologue, Some(Outermost::enter(call)?)),
            };
            // SAFETY: the call is about to be made, and the runtime gives each prologue its epilogue.
            Some((unsafe { prologue(Args::new(&first, call)) }, outermost))
        },
        #[inline(always)]
        move |call, state| {
            let (args, (epilogue, _outermost)) =
                (Args::new(&second, call), state.unwrap_or_default());
            match epilogue {
                // SAFETY: it is the call of the prologue.
                Some(Epilogue::Append(list, it)) => unsafe { append::after(args, list.desc(), it) },
                // SAFETY: as above.
                Some(Epilogue::AppendToSequence(list, it)) => unsafe {
                    append::after_sequence(args, &list, it)
                },
                // SAFETY: as above.
                Some(Epilogue::Submit(it)) => unsafe { submit::after(args, it, args.was_taken()) },
                Some(Epilogue::Wait(awaited)) => wait::after(args, awaited),
                Some(Epilogue::OnSuccess(handler)) if args.has_succeeded() => _ = handler(args),
                Some(Epilogue::Other(epilogue)) => epilogue(args),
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
pub(crate) fn refusals(collector: Arc<Collector>) -> TracerBuilder {
    let builder = Tracer::builder().mechanism(Mechanism::Wrappers).only(|id| {
        let meaning = id.meaning();
        meaning.action() == Action::UpdateCommand && meaning.index(Purpose::SignalEvent).is_some()
    });
    builder.fail_every(move |call| mutable::refusal(Args::new(&collector, call)))
}

pub(crate) fn launch_site(collector: &Arc<Collector>, call: &Call<'_>) -> Option<LaunchSite> {
    let args = Args::new(collector, call);
    let list = args.object(Purpose::CommandList, &args.registry().lists)?;
    let (desc, captures) = (list.desc(), &args.registry().captures);
    let target = || captures.target(&list, &args.handles(Purpose::WaitEvents));
    let is_in_graph = captures.may_be_active() && !matches!(target(), Target::List);
    (desc.refusal.is_none() && !is_in_graph && !list.sequence().has_next_id()).then(|| LaunchSite {
        list: desc.handle,
        context: desc.context.handle(),
        device: desc.device.handle(),
        is_immediate: desc.is_immediate,
    })
}
