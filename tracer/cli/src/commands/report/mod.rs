//! `zetrace report`: where the time went.

mod appends;
mod busy;
mod csv;
mod distribution;
mod figures;
mod gather;
mod groups;
mod metric_figures;
mod metric_table;
mod metrics;
mod model;
mod options;
mod remarks;
mod rows;
mod shapes;
mod table;
mod tally;

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;

use self::figures::Line;
use self::model::Report;
use self::options::Options;
use crate::recording::WindowArgs;
use crate::text::{self, names};

/// Sum up a recording's calls, kernels and copies
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    #[command(flatten)]
    options: Options,
    /// Show only the kernels and copies whose name, mangled or not, contains this; `*` and `?` are wildcards
    #[arg(long, value_name = "FILTER")]
    kernel: Vec<String>,
    /// Show only this many rows of each table, those with the most time
    #[arg(long, value_name = "ROWS")]
    top: Option<NonZeroUsize>,
    #[command(flatten)]
    window: WindowArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let mut report = Report::read(&self.dir, self.options, self.window)?;
        if !self.kernel.is_empty() {
            keep_kernels(&mut report, &self.kernel);
        }
        let rows = self.top.map_or(usize::MAX, NonZeroUsize::get);
        // The table counts the rows that it leaves out.
        if !matches!(self.format, Format::Table) {
            if let Some(groups) = report
                .groups
                .as_mut()
                .filter(|_| self.options.is_by_origin())
            {
                groups.truncate(rows);
            }
            for lines in report.all_lines() {
                lines.api.truncate(rows);
                lines.barriers.truncate(rows);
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
        lines.barriers.clear();
    }
    if let Some(groups) = report
        .groups
        .as_mut()
        .filter(|_| report.options.is_by_origin())
    {
        groups.retain(|it| !it.lines.device.is_empty());
        for lines in groups.iter_mut().map(|it| &mut it.lines) {
            let times = lines.device.iter().map(|it| it.times.total_ns);
            lines.device_ns = times.fold(0, u64::saturating_add);
        }
        groups.sort_by_key(|it| std::cmp::Reverse(it.lines.device_ns));
    }
}

/// Prints the top of the report on stderr, at the end of a run.
pub(crate) fn summary(dir: &Path) -> Result<()> {
    let report = Report::read(dir, Options::default(), WindowArgs::default())?;
    let mut out = BufWriter::new(io::stderr().lock());
    table::write(&report, 10, 3, &mut out)?;
    report.warnings.write(&mut out, "warning", String::clone)?;
    Ok(out.flush()?)
}

/// The sums of a recording, for comparing it with another.
pub(crate) struct Totals {
    pub(crate) wall_ns: u64,
    pub(crate) device: Vec<Total>,
    pub(crate) api: Vec<Total>,
    /// Why records are missing.
    pub(crate) incomplete: Vec<String>,
    /// Those reasons, and others for which the sums may be too low.
    pub(crate) doubts: Vec<String>,
    pub(crate) notes: Vec<String>,
}

/// One row of the report.
pub(crate) struct Total {
    pub(crate) name: Arc<str>,
    pub(crate) calls: u64,
    pub(crate) total_ns: u64,
}

impl Totals {
    pub(crate) fn read(dir: &Path, window: WindowArgs) -> Result<Self> {
        fn total<T>(line: Line<T>) -> Total {
            Total {
                name: line.name,
                calls: line.times.calls,
                total_ns: line.times.total_ns,
            }
        }
        let report = Report::read(dir, Options::default(), window)?;
        let incomplete = Vec::from_iter(report.incomplete);
        let mut doubts = Vec::from_iter(report.warnings.into_iter().chain(incomplete.clone()));
        if let untimed @ 1.. = report.commands.untimed {
            doubts.push(format!(
                "it has no time for {}",
                text::counted(untimed, "command")
            ));
        }
        Ok(Self {
            wall_ns: report.wall_ns,
            device: report.lines.device.into_iter().map(total).collect(),
            api: report.lines.api.into_iter().map(total).collect(),
            incomplete,
            doubts,
            notes: report.notes.into_iter().collect(),
        })
    }
}
