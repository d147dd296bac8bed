//! Recording each call.

use level_zero::api::describe::{Direction, Field, Kind, Shape, Type};
use level_zero::decode::{Limits, Token};
use level_zero::{ApiId, Call, Error, LevelZero, Mechanism, Tracer, TracerBuilder, ze};
use zetrace_format::Config;
use zetrace_format::write::Arguments;

use crate::output::{self, Handle};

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
    /// A pointer to a struct of 32-bit numbers that the driver reads, such as a launch's groups.
    Words(Type),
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
        match (param.shape(), param.direction(), param.ty().kind()) {
            (Shape::Pointer, Direction::In, Kind::Struct) if param.ty().fields().all(is_word) => {
                return Self::Words(param.ty());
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

/// Attaches the recorder. It has to come before the timing.
pub(crate) fn record(lz: &LevelZero, mechanism: Mechanism, config: &Config) -> Result<(), Error> {
    let plans = std::array::from_fn(|index| Plan::new(ApiId::ALL[index]));
    let plans = &*Box::leak(Box::new(plans));
    let is_wanted = |id: ApiId| {
        let names = config.functions.as_ref();
        names.is_none_or(|names| names.iter().any(|name| name == id.name()))
    };
    // Beside the timing, a call's time leaves out the timing's epilogue. But that corrects the stamps of
    // an event, and those are to be recorded as the program gets them.
    let gives_stamps =
        |id: ApiId| id.name().starts_with("zeEventQuery") && id.name().contains("Timestamp");
    let builder = || Tracer::builder().mechanism(mechanism);
    let [beside, outside] =
        [(builder().innermost(), false), (builder(), true)].map(|(builder, stamps)| {
            let builder = builder.only(|id| is_wanted(id) && gives_stamps(id) == stamps);
            hooks(builder, plans).attach(lz).map(Tracer::keep)
        });
    // A filter may leave one of the two with no function.
    outside.or(beside)
}

fn hooks(builder: TracerBuilder, plans: &'static [Plan; ApiId::COUNT]) -> TracerBuilder {
    let control = output::control();
    builder.around_every(
        #[inline(always)]
        move |call| {
            if control.is_paused() {
                None
            } else {
                enter(call, plans)
            }
        },
        #[inline(always)]
        move |call, entered| {
            if let Some(handle) = entered {
                leave(call, plans, handle);
            }
        },
    )
}

#[inline(always)]
fn enter(call: &Call<'_>, plans: &[Plan; ApiId::COUNT]) -> Option<Handle> {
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
fn leave(call: &Call<'_>, plans: &[Plan; ApiId::COUNT], handle: Handle) -> Option<()> {
    let out = &mut *handle.borrow()?;
    let outputs = match call.status() {
        Some(ze::Result::SUCCESS) => &*plans[call.id().index()].outputs,
        _ => &[],
    };
    let (time, result) = (out.clock.now(), call.raw_result().unwrap_or(0));
    out.stream.leave(
        time,
        result,
        #[inline(always)]
        |to| encode(call, outputs, to),
    );
    Some(())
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
                Way::Words(_) | Way::Counted if target().is_null() => to.pointer(0),
                Way::Words(ty) => {
                    to.structure(ty);
                    for member in ty.fields() {
                        let word = target().add(member.offset()).cast::<u32>();
                        to.member(member);
                        to.scalar(word.read_unaligned().into());
                    }
                    to.end();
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
        Token::Bytes(bytes, length) => to.bytes(&bytes[..bytes.len().min(256)], length),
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
