//! Text for people: units, tables, and keeping a recording's own text harmless.

mod capped_set;
pub(crate) mod names;
mod table;
mod units;

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

pub(crate) use capped_set::Few;
pub(crate) use table::Table;
pub(crate) use units::{bandwidth, bytes, count, counted, duration};
use zetrace_format::Identity;
pub(crate) use zetrace_format::text::inert;
use zetrace_format::text::is_active;

/// The `--format` of a command whose answer is no single table, and so has no CSV.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

/// A cell of a CSV file, which no spreadsheet takes for a formula.
pub(crate) fn csv_cell(text: &str) -> String {
    let mut cell = inert(text).into_owned();
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        cell.insert(0, '\'');
    }
    // In much of the world a spreadsheet splits at semicolons.
    if cell.contains([',', ';', '"']) {
        cell = format!("\"{}\"", cell.replace('"', "\"\""));
    }
    cell
}

/// Writes JSON that is safe to look at in a terminal. JSON itself asks for fewer escapes.
pub(crate) fn write_json(out: impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    struct Inert;
    impl serde_json::ser::Formatter for Inert {
        fn write_string_fragment<W>(&mut self, out: &mut W, mut text: &str) -> io::Result<()>
        where
            W: Write + ?Sized,
        {
            while let Some((at, letter)) = text.char_indices().find(|it| is_active(it.1)) {
                write!(out, "{}\\u{:04x}", &text[..at], u32::from(letter))?;
                text = &text[at + letter.len_utf8()..];
            }
            out.write_all(text.as_bytes())
        }
    }
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Inert))?)
}

/// A C++ kernel's name as its source has it. Any other name stays as it is.
pub(crate) fn demangled(name: &str) -> Cow<'_, str> {
    /// A short name can stand for one of any length.
    struct Limited(String);
    impl fmt::Write for Limited {
        fn write_str(&mut self, part: &str) -> fmt::Result {
            if self.0.len() > 1 << 16 {
                return Err(fmt::Error);
            }
            self.0.write_str(part)
        }
    }
    let demangle = || {
        // Without the prefix, a kernel named `f` would be taken for the type `float`.
        name.strip_prefix("_Z")?;
        let (symbol, mut out) = (
            cpp_demangle::Symbol::new(name).ok()?,
            Limited(String::new()),
        );
        symbol
            .structured_demangle(&mut out, &Default::default())
            .ok()?;
        // SYCL names a kernel after a type.
        Some(
            out.0
                .strip_prefix("typeinfo name for ")
                .unwrap_or(&out.0)
                .to_owned(),
        )
    };
    demangle().map_or(name.into(), Cow::Owned)
}

/// Names a process, as in `app (pid 41)` or `app (rank 2, pid 41 on node7)`. It is not yet inert.
pub(crate) fn process(identity: &Identity) -> String {
    let Identity {
        program, pid, host, ..
    } = identity;
    match identity.rank {
        Some(rank) => format!("{program} (rank {rank}, pid {pid} on {host})"),
        None => format!("{program} (pid {pid})"),
    }
}

/// Puts a warning on stderr, if that is still open.
pub(crate) fn warn(message: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "warning: {}", inert(&message.to_string()));
}
