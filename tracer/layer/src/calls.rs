//! Recording each call.

use level_zero::api::describe::{Direction, Field, Kind, Shape, Type};
use level_zero::api::{Action, Purpose};
use level_zero::decode::{Limits, Token};
use level_zero::{ApiId, Call, Error, LevelZero, Mechanism, Tracer, TracerBuilder, ze};
use zetrace_format::Config;
use zetrace_format::write::Arguments;

use crate::output::Handle;
use crate::{failure, pause, polls};

/// The most bytes of an array of bytes that are recorded.
const MAX_BYTES: usize = 256;

type Plans = [Plan; ApiId::COUNT];

/// A parameter's index, and how to read it.
type Parameter = (u8, Way);

/// Most arguments are handles and counts, which need no descriptor.
#[derive(Clone, Copy)]
enum Way {
    Bare32,
    Bare64,
    /// A pointer to a number that the driver has just written.
    Written32,
    Written64,
    /// A pointer to a struct of this many 32-bit numbers that the driver reads, such as a launch's groups.
    Words(Type, u8),
    /// A pointer to an array, which is mostly null, as a list of events to wait for is.
    Counted,
    Walk {
        is_bare: bool,
    },
}

impl Way {
    fn of(param: Field, is_output: bool) -> Self {
        if param.may_be_unreadable() {
            return Self::Walk { is_bare: false };
        }
        let is_word = |it: Field| {
            (it.shape(), it.direction()) == (Shape::Value, Direction::In)
                && (it.ty().kind(), it.ty().size()) == (Kind::Unsigned, 4)
        };
        let members = param.ty().fields();
        let (count, has_words) = (members.len(), members.clone().all(is_word));
        match (param.shape(), param.direction(), param.ty().kind()) {
            (Shape::Pointer, Direction::In, Kind::Struct) if has_words && count <= 128 => {
                return Self::Words(param.ty(), count as u8);
            }
            (Shape::Counted(_), ..) => return Self::Counted,
            _ => {}
        }
        let is_bare = Arguments::is_bare(param);
        let is_written = is_output
            && param.shape() == Shape::Pointer
            && matches!(
                param.ty().kind(),
                Kind::Unsigned | Kind::Handle | Kind::Enum | Kind::Flags
            );
        match param.ty().size() {
            4 if is_bare => Self::Bare32,
            8 if is_bare => Self::Bare64,
            4 if is_written => Self::Written32,
            8 if is_written => Self::Written64,
            _ => Self::Walk { is_bare },
        }
    }
}

/// What is recorded of a function.
struct Plan {
    /// Whether its first parameter is a handle, which is then not among the inputs.
    has_subject: bool,
    inputs: Box<[Parameter]>,
    outputs: Box<[Parameter]>,
}

impl Plan {
    fn new(id: ApiId) -> Self {
        let is_handle = |it: Field| Arguments::is_bare(it) && it.ty().kind() == Kind::Handle;
        let first = id
            .params()
            .next()
            .filter(|it| it.direction() == Direction::In);
        let has_subject = first.is_some_and(is_handle);
        let [inputs, outputs] = [Direction::Out, Direction::In].map(|skipped| {
            let params = id.params().skip(has_subject.into());
            let recorded = params.filter(|param| param.direction() != skipped);
            recorded
                .map(|param| {
                    (
                        param.index() as u8,
                        Way::of(param, skipped == Direction::In),
                    )
                })
                .collect()
        });
        Self {
            has_subject,
            inputs,
            outputs,
        }
    }
}

/// Functions that share a pair of hooks.
#[derive(Clone, Copy, PartialEq)]
enum Group {
    Usual,
    /// The timing corrects an event's timestamps in its epilogue, and they are recorded as the program
    /// gets them. So these hooks run outside the timing's, unlike the others.
    GivesTimestamps,
    WritesOnFailure,
    /// `zeKernelSetArgumentValue`, which most programs call more often than all the rest.
    SetsArgument,
    Polls,
}

impl Group {
    fn of(id: ApiId) -> Self {
        if id == ApiId::zeKernelSetArgumentValue {
            Self::SetsArgument
        } else if failure::has_outputs_on_failure(id) {
            Self::WritesOnFailure
        } else if polls::can_poll(id) {
            Self::Polls
        } else if gives_timestamps(id) {
            Self::GivesTimestamps
        } else {
            Self::Usual
        }
    }
}

/// Whether it reads something other than the status from an event.
fn gives_timestamps(id: ApiId) -> bool {
    let meaning = id.meaning();
    let has_output = id.params().any(|it| it.direction() != Direction::In);
    meaning.index(Purpose::Event) == Some(0) && meaning.action() == Action::Other && has_output
}

/// Attaches the recorder. It has to come before the timing.
pub(crate) fn record(lz: &LevelZero, mechanism: Mechanism, config: &Config) -> Result<(), Error> {
    // Not through an array, which would not fit on a small stack.
    let plans = Vec::from_iter(ApiId::ALL.iter().map(|&id| Plan::new(id))).leak();
    let plans: &Plans = (&*plans)
        .try_into()
        .expect("it has a plan for each function");
    let attach = |group| {
        let builder = Tracer::builder().mechanism(mechanism);
        let builder = builder.only(|id| config.records(id.name()) && Group::of(id) == group);
        let builder = match group {
            Group::Usual => hooks(builder.innermost(), plans),
            Group::GivesTimestamps => hooks(builder, plans),
            Group::WritesOnFailure => hooks_with_failure(builder.innermost(), plans),
            Group::SetsArgument => hooks_for_argument(builder.innermost()),
            Group::Polls => polls::hooks(builder.innermost()),
        };
        builder.attach(lz).map(Tracer::keep)
    };
    // A filter may leave a group with no function.
    let mut attached = attach(Group::Usual);
    for group in [
        Group::GivesTimestamps,
        Group::WritesOnFailure,
        Group::SetsArgument,
        Group::Polls,
    ] {
        attached = attached.or(attach(group));
    }
    attached
}

fn hooks(builder: TracerBuilder, plans: &'static Plans) -> TracerBuilder {
    builder.around_every(
        #[inline(always)]
        move |call| {
            if pause::is_paused() {
                None
            } else {
                enter(call, plans)
            }
        },
        #[inline(always)]
        move |call, entered| {
            if let Some(handle) = entered {
                leave(
                    call,
                    handle,
                    #[inline(always)]
                    |to| {
                        if call.status() == Some(ze::Result::SUCCESS) {
                            encode(call, &plans[call.id().index()].outputs, to);
                        }
                    },
                );
            }
        },
    )
}

fn hooks_with_failure(builder: TracerBuilder, plans: &'static Plans) -> TracerBuilder {
    builder.around_every(
        move |call| {
            if pause::is_paused() {
                return None;
            }
            Some((enter(call, plans)?, failure::watch(call)))
        },
        move |call, entered| {
            let Some((handle, watched)) = entered else {
                return;
            };
            // SAFETY: this is the epilogue of the call.
            let written = watched.into_iter().filter_map(|it| unsafe { it.finish() });
            let (written, outputs) = (Vec::from_iter(written), &plans[call.id().index()].outputs);
            leave(call, handle, |to| {
                if call.status() == Some(ze::Result::SUCCESS) {
                    return encode(call, outputs, to);
                }
                for &(index, _) in outputs {
                    failure::encode(&written, index.into(), to);
                }
            });
        },
    )
}

/// It records what [`hooks`] would, with no plan to follow.
fn hooks_for_argument(builder: TracerBuilder) -> TracerBuilder {
    builder.around_every(
        #[inline(always)]
        move |call| {
            if pause::is_paused() {
                return None;
            }
            let handle = Handle::current()?;
            let out = &mut *handle.borrow()?;
            let params = call.params::<ze::KernelSetArgumentValue>()?;
            let is_recorded = out.stream.enter_on(
                ApiId::zeKernelSetArgumentValue.index(),
                out.clock.now(),
                Some(params.h_kernel.get().0.addr() as u64),
                #[inline(always)]
                |to| {
                    to.bare(params.arg_index.get().into());
                    let size = params.arg_size.get();
                    let value = params.p_arg_value.get().cast::<u8>();
                    to.bare(size as u64);
                    // SAFETY: the driver reads that many bytes, unless the pointer is null.
                    unsafe {
                        match size {
                            _ if value.is_null() => to.pointer(0),
                            8 => to.few_bytes(value.cast::<[u8; 8]>().read()),
                            4 => to.few_bytes(value.cast::<[u8; 4]>().read()),
                            _ => to.apart(|to| bytes(value, size, to)),
                        }
                    }
                },
            );
            is_recorded.then_some(handle)
        },
        #[inline(always)]
        move |call, entered| {
            if let Some(handle) = entered {
                leave(call, handle, |_| {});
            }
        },
    )
}

/// # Safety
///
/// `at` must point at `length` bytes.
#[inline(never)]
unsafe fn bytes(at: *const u8, length: usize, to: &mut Arguments<'_>) {
    // SAFETY: the caller's promise.
    let shown = unsafe { std::slice::from_raw_parts(at, length.min(MAX_BYTES)) };
    to.bytes(shown, length);
}

#[inline(always)]
fn enter(call: &Call<'_>, plans: &Plans) -> Option<Handle> {
    let (index, plan) = (call.id().index(), &plans[call.id().index()]);
    let handle = Handle::current()?;
    let out = &mut *handle.borrow()?;
    // SAFETY: the params struct points at each argument, and the first is a handle.
    let subject = || unsafe { call.raw_params().read().cast::<usize>().read() } as u64;
    let (time, subject) = (out.clock.now(), plan.has_subject.then(subject));
    let is_recorded = out.stream.enter_on(
        index,
        time,
        subject,
        #[inline(always)]
        |to| encode(call, &plan.inputs, to),
    );
    is_recorded.then_some(handle)
}

#[inline(always)]
fn leave(call: &Call<'_>, handle: Handle, outputs: impl FnOnce(&mut Arguments<'_>)) {
    if let Some(mut out) = handle.borrow() {
        let (time, result) = (out.clock.now(), call.raw_result().unwrap_or(0));
        out.stream.leave(time, result, outputs);
    }
}

#[inline(always)]
fn encode(call: &Call<'_>, parameters: &[Parameter], to: &mut Arguments<'_>) {
    for &(index, way) in parameters {
        // SAFETY: the params struct points at each argument, and the plan has this function's sizes.
        // Outputs are read only after a success, and so their targets are there. So is an input
        // that is not null, because the driver reads it. A pointer that may be unreadable is walked.
        unsafe {
            let at = call.raw_params().add(index.into()).read();
            let target = || at.cast::<*const u8>().read();
            match way {
                Way::Bare64 => to.bare(at.cast::<u64>().read()),
                Way::Bare32 => to.bare(at.cast::<u32>().read().into()),
                Way::Written32 | Way::Written64 if target().is_null() => to.pointer(0),
                Way::Written64 => to.scalar(target().cast::<u64>().read_unaligned()),
                Way::Written32 => to.scalar(target().cast::<u32>().read_unaligned().into()),
                Way::Words(..) | Way::Counted if target().is_null() => to.pointer(0),
                Way::Words(ty, count) => {
                    let first = target().cast::<u32>();
                    to.words(
                        ty,
                        (0..count.into()).map(|it| first.add(it).read_unaligned()),
                    );
                }
                Way::Counted => to.apart(|to| walk(call, index, false, to)),
                Way::Walk { is_bare } => to.apart(|to| walk(call, index, is_bare, to)),
            }
        }
    }
}

#[inline(never)]
fn walk(call: &Call<'_>, index: u8, is_bare: bool, to: &mut Arguments<'_>) {
    // Mangled kernel names are long, and a call can create many handles.
    let mut limits = Limits::default();
    (limits.bytes, limits.elements) = (4096, 64);
    call.walk(index.into(), limits, &mut |token| match token {
        Token::Scalar(_, bits) if is_bare => to.bare(bits),
        Token::Scalar(_, bits) => to.scalar(bits),
        Token::Pointer(address) => to.pointer(address),
        Token::Text(text, cut) => to.text(text, cut),
        Token::Bytes(bytes, length) => to.bytes(&bytes[..bytes.len().min(MAX_BYTES)], length),
        Token::Struct(ty) => to.structure(ty),
        Token::Member(member) => to.member(member),
        Token::Array(length) => to.array(length),
        Token::End => to.end(),
        _ => to.pointer(0),
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_that_may_be_unreadable_is_left_to_the_decoder() {
        let params = ApiId::ALL.iter().flat_map(|id| id.params());
        let guarded: Vec<_> = params.filter(|it| it.may_be_unreadable()).collect();
        assert!(!guarded.is_empty());
        for param in guarded {
            let ways = [false, true].map(|is_output| Way::of(param, is_output));
            let is_walked = |way| matches!(way, Way::Walk { is_bare: false });
            assert!(ways.into_iter().all(is_walked), "{param:?}");
        }
    }
}
