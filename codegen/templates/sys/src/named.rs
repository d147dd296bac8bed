//! Printing enums and flag sets by name. All of them share this code.

use core::fmt;

pub(crate) type Names = &'static [(u32, &'static str)];

/// An enum or a flag set.
pub(crate) trait Named {
    const NAMES: Names;
}

pub(crate) fn name(names: Names, value: u32) -> Option<&'static str> {
    names
        .iter()
        .find(|entry| entry.0 == value)
        .map(|entry| entry.1)
}

pub(crate) fn print_enum(names: Names, value: u32, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match name(names, value) {
        Some(name) => f.pad(name),
        None => write!(f, "{value:#x}"),
    }
}

pub(crate) fn print_flags(names: Names, mut rest: u32, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if rest == 0 {
        return f.pad(name(names, 0).unwrap_or("0"));
    }
    for &(bits, name) in names {
        if bits != 0 && rest & bits == bits {
            rest &= !bits;
            write!(f, "{name}{}", if rest == 0 { "" } else { " | " })?;
        }
    }
    if rest == 0 {
        Ok(())
    } else {
        write!(f, "{rest:#x}")
    }
}
