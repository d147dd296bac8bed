//! A recorded call as one line of inert text, in the form in which `level-zero` prints a live one.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter, Write};

use crate::{Call, Kind, Type, Value};

/// Whether a terminal would obey it, or let it break or reorder a line.
pub fn is_active(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with an escape, such as `\n`, for each character that a terminal would obey.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut shown = String::new();
    for letter in text.chars() {
        if is_active(letter) {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown.into()
}

/// As in `zeInit(flags: GPU_ONLY) = SUCCESS`. An output that was never written is `_`.
impl Display for Call<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}(", inert(&self.signature().name))?;
        list(f, self.arguments(), |f, (param, argument)| {
            write!(f, "{}: ", inert(&param.name))?;
            match argument {
                Some(argument) => write_value(f, &argument),
                None => f.write_char('_'),
            }
        })?;
        match (self.end, self.result()) {
            (None, _) => f.write_str(") = <in progress>"),
            (_, None) => f.write_char(')'),
            (_, Some(result)) => write!(f, ") = {result}"),
        }
    }
}

/// It leaves out the schema, which is far larger than any call.
impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("call", &format_args!("{self}"))
            .field("start_ns", &self.start_ns)
            .field("end", &self.end)
            .finish()
    }
}

/// With the names of enumerators and flags, and with control characters as escapes.
impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_value(f, self)
    }
}

fn scalar(f: &mut Formatter<'_>, ty: &Type, bits: u64) -> fmt::Result {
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
}

fn write_value(f: &mut Formatter<'_>, value: &Value<'_>) -> fmt::Result {
    let more = |cut| if cut { "…" } else { "" };
    match value {
        Value::Scalar(ty, bits) => scalar(f, ty, *bits),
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
