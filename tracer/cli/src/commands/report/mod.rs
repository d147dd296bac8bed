//! `zetrace report`: where the time went.

mod appends;
mod busy;
mod csv;
mod figures;
mod gather;
mod metric_figures;
mod metric_table;
mod metrics;
mod table;
mod tally;

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use self::gather::Report;
use crate::text::{self, names};

/// Sum up a recording's calls, kernels and copies
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Give each process, thread or rank its own tables
    #[arg(long, value_enum)]
    by: Option<By>,
    /// Show only the kernels and copies whose name, mangled or not, contains this; `*` and `?` are wildcards
    #[arg(long, value_name = "FILTER")]
    kernel: Vec<String>,
    /// Show only this many rows of each table, those with the most time
    #[arg(long, value_name = "ROWS")]
    top: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum By {
    Process,
    Thread,
    Rank,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let mut report = Report::read(&self.dir, self.by)?;
        if !self.kernel.is_empty() {
            keep_kernels(&mut report, &self.kernel);
        }
        let rows = self.top.map_or(usize::MAX, NonZeroUsize::get);
        // The table counts the rows that it leaves out.
        if !matches!(self.format, Format::Table) {
            for lines in report.all_lines() {
                lines.api.truncate(rows);
                lines.device.truncate(rows);
            }
        }
        report.warnings.warn();
        let mut out = BufWriter::new(io::stdout().lock());
        match self.format {
            Format::Table => table::write(&report, rows, rows, &mut out)?,
            Format::Json => {
                text::write_json(&mut out, &report)?;
                writeln!(out)?;
            }
            Format::Csv => {
                let _ = table::write_remarks(&report, &mut io::stderr());
                csv::write(&report, &mut out)?;
            }
        }
        Ok(out.flush()?)
    }
}

fn keep_kernels(report: &mut Report, filters: &[String]) {
    let mut wanted = HashSet::new();
    for filter in filters {
        let pattern = format!("*{filter}*");
        let contains = |name: &str| names::matches(&pattern, name);
        let names = report.lines.device.iter().map(|line| &line.name);
        let mut found = names
            .filter(|name| contains(name) || contains(&text::demangled(name)))
            .peekable();
        if found.peek().is_none() {
            report
                .warnings
                .insert(format!("no kernel or copy has {filter:?} in its name"));
        }
        wanted.extend(found.cloned());
    }
    for lines in report.all_lines() {
        lines.device.retain(|line| wanted.contains(&line.name));
    }
}

/// Prints the top of the report on stderr, at the end of a run.
pub(crate) fn summary(dir: &Path) -> Result<()> {
    let report = Report::read(dir, None)?;
    let mut out = BufWriter::new(io::stderr().lock());
    table::write(&report, 10, 3, &mut out)?;
    report.warnings.write(&mut out, "warning", String::clone)?;
    Ok(out.flush()?)
}
