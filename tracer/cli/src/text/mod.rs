//! Text for people: units, tables, patterns, and escaping a recording's own text.

mod capped_set;
pub(crate) mod names;
mod table;
mod units;

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

pub(crate) use capped_set::CappedSet;
pub(crate) use table::Table;
pub(crate) use units::{bandwidth, bytes, count, counted, duration};
use zetrace_format::Identity;
pub(crate) use zetrace_format::text::inert as escape_controls;
use zetrace_format::text::is_active;

/// The `--format` of a command whose answer is no single table, and so has no CSV.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

/// Text for a CSV cell, with a `'` in front if a spreadsheet would run it as a formula.
pub(crate) fn guard_formula(text: &str) -> String {
    let mut cell = escape_controls(text).into_owned();
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        cell.insert(0, '\'');
    }
    cell
}

/// Writes JSON that is safe to look at in a terminal. JSON itself asks for fewer escapes.
pub(crate) fn write_json(out: impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    struct EscapeControls;
    impl serde_json::ser::Formatter for EscapeControls {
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
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(
        out,
        EscapeControls,
    ))?)
}

/// A C++ kernel's name as its source has it. Any other name stays as it is.
pub(crate) fn demangled(name: &str) -> Cow<'_, str> {
    /// Caps the output: a short mangled name can expand to any length.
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

/// What a launch has started, as the subject of a sentence.
pub(crate) fn launch(run: &zetrace_format::Run) -> String {
    run.rank
        .map_or("the program".to_owned(), |rank| format!("rank {rank}"))
}

/// Names a process, as in `app (pid 41)` or `app (rank 2, pid 41 on node7)`. Control characters are not escaped.
pub(crate) fn process(identity: &Identity) -> String {
    let Identity {
        program, pid, host, ..
    } = identity;
    match identity.rank {
        Some(rank) => format!("{program} (rank {rank}, pid {pid} on {host})"),
        None => format!("{program} (pid {pid})"),
    }
}

/// Prints a warning on stderr. A closed stderr is ignored.
pub(crate) fn warn(message: impl fmt::Display) {
    let _ = writeln!(
        io::stderr(),
        "warning: {}",
        escape_controls(&message.to_string())
    );
}
