//! Recording the calls with which a program can poll, so that the stream can fold a run of them.

use level_zero::api::Action;
use level_zero::api::describe::{Direction, Field, Kind, Shape};
use level_zero::{ApiId, TracerBuilder, ze};
use zetrace_format::write::Poll;

use crate::output::Handle;
use crate::pause;

/// Whether it asks for a status or waits, and takes only a handle and perhaps a 64-bit timeout.
pub(crate) fn can_poll(id: ApiId) -> bool {
    let is = |param: Field, kind| {
        let ty = param.ty();
        (param.shape(), param.direction()) == (Shape::Value, Direction::In)
            && (ty.kind(), ty.size()) == (kind, 8)
    };
    let mut params = id.params();
    matches!(
        id.meaning().action(),
        Action::QueryStatus | Action::Synchronize
    ) && params.len() <= 2
        && params.next().is_some_and(|it| is(it, Kind::Handle))
        && params.all(|it| is(it, Kind::Unsigned))
}

/// Adds the hooks for functions that [`can_poll`]. They leave any other function unrecorded.
pub(crate) fn hooks(builder: TracerBuilder) -> TracerBuilder {
    let arguments = ApiId::ALL.iter().map(|&id| {
        if can_poll(id) {
            id.params().len() as u8
        } else {
            0
        }
    });
    let arguments: &[u8] = Vec::from_iter(arguments).leak();
    builder.around_every(
        #[inline(always)]
        move |call| {
            let function = call.id().index();
            let count = arguments[function];
            if count == 0 || pause::is_paused() {
                return None;
            }
            // SAFETY: the params struct points at each argument, and this function's have 64 bits.
            let argument =
                |index| unsafe { call.raw_params().add(index).read().cast::<u64>().read() };
            let poll = Poll {
                function,
                handle: argument(0),
                timeout: (count == 2).then(|| argument(1)),
            };
            let handle = Handle::current()?;
            let out = &mut *handle.borrow()?;
            Some((handle, out.stream.enter_poll(poll, out.clock.now())?))
        },
        #[inline(always)]
        move |call, entered| {
            if let Some((handle, entered)) = entered
                && let Some(mut out) = handle.borrow()
            {
                // A wait that has succeeded stays a call of its own: the timeline shows which command ended it.
                let may_repeat = match call.status() {
                    Some(ze::Result::NOT_READY) => true,
                    Some(ze::Result::SUCCESS) => {
                        call.id().meaning().action() == Action::QueryStatus
                    }
                    _ => false,
                };
                let (time, result) = (out.clock.now(), call.raw_result().unwrap_or(0));
                out.stream.leave_poll(entered, time, result, may_repeat);
            }
        },
    )
}
