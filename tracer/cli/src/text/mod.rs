//! Text for people: units, tables, patterns, and escaping a recording's own text.

mod capped_set;
pub(crate) mod names;
pub(crate) mod parse;
mod symbols;
mod table;
mod units;
mod usage;

use std::fmt;
use std::io::{self, Write};

pub(crate) use capped_set::CappedSet;
pub(crate) use symbols::{demangled, short, short_names};
pub(crate) use table::Table;
pub(crate) use units::{bandwidth, bytes, count, counted, duration, percent};
pub(crate) use usage::wrong_usage;
pub(crate) use zetrace_format::text::inert as escape_controls;
use zetrace_format::text::is_active;
use zetrace_format::{Command, CommandKind, Identity};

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

/// Prints a command's answer on stdout: as JSON, or as `table` writes it.
pub(crate) fn print<T: serde::Serialize>(
    format: Format,
    answer: &T,
    table: impl FnOnce(&T, &mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match format {
        Format::Json => write_json(&mut out, answer).and_then(|()| writeln!(out))?,
        Format::Table => table(answer, &mut out)?,
    }
    out.flush()
}

/// What a command is, as JSON and SQL have it.
pub(crate) fn kind(command: &Command) -> &'static str {
    match command.kind {
        CommandKind::Kernel => "kernel",
        CommandKind::Copy => "copy",
        CommandKind::Fill => "fill",
        CommandKind::Barrier => "barrier",
        _ => "other",
    }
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
