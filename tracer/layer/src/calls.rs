//! Recording each call.

use level_zero::api::describe::{Direction, Field, Kind, Shape};
use level_zero::decode::{Limits, Token};
use level_zero::{ApiId, Call, TracerBuilder, ze};
use zetrace_format::Config;
use zetrace_format::write::Arguments;

use crate::output;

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
    Walk {
        is_bare: bool,
    },
}

impl Way {
    fn of(param: Field, is_output: bool) -> Self {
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

/// The parameters of a function that are recorded at its start, and at its end.
struct Plan([Box<[Parameter]>; 2]);

impl Plan {
    fn new(id: ApiId) -> Self {
        Self([Direction::Out, Direction::In].map(|skipped| {
            let recorded = id.params().filter(|param| param.direction() != skipped);
            recorded
                .map(|param| {
                    (
                        param.index() as u8,
                        Way::of(param, skipped == Direction::In),
                    )
                })
                .collect()
        }))
    }
}

pub(crate) fn tracer(builder: TracerBuilder, config: &Config) -> TracerBuilder {
    let plans: &[Plan] = ApiId::ALL
        .iter()
        .copied()
        .map(Plan::new)
        .collect::<Vec<_>>()
        .leak();
    let control = output::control();
    let before = move |call: &Call<'_>| {
        let index = call.id().index();
        let enter = |out: &mut output::Output| {
            out.stream.enter(index, out.clock.now(), |to| {
                encode(call, &plans[index].0[0], to)
            })
        };
        !control.is_paused() && output::with(enter) == Some(true)
    };
    let after = move |call: &Call<'_>, is_recorded: bool| {
        if is_recorded {
            let succeeded = call.status() == Some(ze::Result::SUCCESS);
            let outputs = if succeeded {
                &*plans[call.id().index()].0[1]
            } else {
                &[]
            };
            output::with(|out| {
                out.stream
                    .leave(out.clock.now(), call.raw_result().unwrap_or(0), |to| {
                        encode(call, outputs, to)
                    })
            });
        }
    };
    let is_wanted = |id: ApiId| {
        config
            .functions
            .as_ref()
            .is_none_or(|names| names.iter().any(|name| name == id.name()))
    };
    builder.only(is_wanted).around_every(before, after)
}

#[inline(always)]
fn encode(call: &Call<'_>, parameters: &[Parameter], to: &mut Arguments<'_>) {
    for &(index, way) in parameters {
        // SAFETY: the params struct points at each argument, and the plan has this function's sizes.
        // Outputs are read only after a success, and so their targets are there.
        unsafe {
            let at = call.raw_params().add(index.into()).read();
            let target = || at.cast::<*const u8>().read();
            match way {
                Way::Bare64 => to.bare(at.cast::<u64>().read()),
                Way::Bare32 => to.bare(at.cast::<u32>().read().into()),
                Way::Written32 | Way::Written64 if target().is_null() => to.pointer(0),
                Way::Written64 => to.scalar(target().cast::<u64>().read_unaligned()),
                Way::Written32 => to.scalar(target().cast::<u32>().read_unaligned().into()),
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
