//! A recorded call as one line of inert text, in the form in which `level-zero` prints a live one.

use std::fmt::{self, Display, Formatter, Write};

use zetrace_format::{Call, Kind, Schema, Type, Value};

use super::inert;

/// Shows what a closure writes.
struct Shown<F>(F);

impl<F: Fn(&mut Formatter<'_>) -> fmt::Result> Display for Shown<F> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0(f)
    }
}

/// As in `zeInit(flags: GPU_ONLY) = SUCCESS`. An output that was never written is `_`.
pub(crate) fn call(schema: &Schema, call: &Call<'_>) -> impl Display {
    Shown(move |f: &mut Formatter<'_>| {
        let function = call.signature();
        write!(f, "{}(", inert(&function.name))?;
        list(f, call.arguments(), |f, (param, argument)| {
            write!(f, "{}: ", inert(&param.name))?;
            match argument {
                Some(argument) => value(&argument).fmt(f),
                None => f.write_char('_'),
            }
        })?;
        let returns = &schema.types[function.returns];
        match call.end {
            None => f.write_str(") = <in progress>"),
            Some(_) if returns.kind == Kind::Void => f.write_char(')'),
            Some(end) => write!(f, ") = {}", scalar(returns, end.result)),
        }
    })
}

/// An argument, or a part of one.
pub(crate) fn value(value: &Value<'_>) -> impl Display {
    Shown(move |f: &mut Formatter<'_>| write_value(f, value))
}

/// A number as its type reads it, such as a call's result.
pub(crate) fn scalar(ty: &Type, bits: u64) -> impl Display {
    Shown(move |f: &mut Formatter<'_>| {
        let spare = 64 - 8 * ty.size.clamp(1, 8);
        match ty.kind {
            Kind::Bool => write!(f, "{}", bits != 0),
            Kind::Unsigned => write!(f, "{bits}"),
            Kind::Signed => write!(f, "{}", (bits << spare) as i64 >> spare),
            Kind::Float if ty.size == 4 => write!(f, "{:?}", f32::from_bits(bits as u32)),
            Kind::Float => write!(f, "{:?}", f64::from_bits(bits)),
            Kind::Enum => match ty.values.iter().find(|it| u64::from(it.1) == bits) {
                Some((name, _)) => f.write_str(&inert(name)),
                None => write!(f, "{bits:#x}"),
            },
            Kind::Flags => flags(f, ty, bits),
            _ => address(f, bits),
        }
    })
}

fn write_value(f: &mut Formatter<'_>, value: &Value<'_>) -> fmt::Result {
    let more = |cut| if cut { "…" } else { "" };
    match value {
        Value::Scalar(ty, bits) => scalar(ty, *bits).fmt(f),
        Value::Pointer(pointer) => address(f, *pointer),
        Value::Text(text, cut) => write!(f, "{:?}{}", String::from_utf8_lossy(text), more(*cut)),
        Value::Bytes(bytes, length) => {
            f.write_char('<')?;
            bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
            write!(f, "{}>", more((bytes.len() as u64) < *length))
        }
        Value::Struct(_, members) => {
            f.write_char('{')?;
            list(f, members, |f, (member, value)| {
                write!(f, "{}: ", inert(&member.name))?;
                write_value(f, value)
            })?;
            f.write_char('}')
        }
        Value::Array(elements, length) => {
            f.write_char('[')?;
            list(f, elements, write_value)?;
            if (elements.len() as u64) < *length {
                let comma = if elements.is_empty() { "" } else { ", " };
                write!(f, "{comma}… {length} in all")?;
            }
            f.write_char(']')
        }
        _ => f.write_char('?'),
    }
}

fn list<T>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        f.write_str(if index == 0 { "" } else { ", " })?;
        write(f, item)
    })
}

fn address(f: &mut Formatter<'_>, address: u64) -> fmt::Result {
    match address {
        0 => f.write_str("null"),
        _ => write!(f, "{address:#x}"),
    }
}

fn flags(f: &mut Formatter<'_>, ty: &Type, mut rest: u64) -> fmt::Result {
    if rest == 0 {
        return f.write_char('0');
    }
    for (name, flag) in &ty.values {
        let flag = u64::from(*flag);
        if flag != 0 && rest & flag == flag {
            rest &= !flag;
            write!(f, "{}{}", inert(name), if rest == 0 { "" } else { " | " })?;
        }
    }
    match rest {
        0 => Ok(()),
        _ => write!(f, "{rest:#x}"),
    }
}
