//! `zetrace leaks`: what a program created and never released.

mod ledger;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use serde::Serialize;
use zetrace_format::Recording;

use self::ledger::Ledger;
use crate::recording;
use crate::text::Few;
use crate::text::{self, Format, Table};

/// List the handles and allocations that were never released, and the peak of memory
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

#[derive(Default, Serialize)]
struct Findings {
    processes: Vec<Finding>,
    warnings: Few<String>,
    notes: Few<String>,
}

#[derive(Serialize)]
struct Finding {
    rank: Option<u32>,
    host: String,
    pid: u32,
    program: String,
    #[serde(skip)]
    title: String,
    /// Whether it ran its exit handlers, and so had the chance to release everything.
    ended: bool,
    #[serde(flatten)]
    ledger: Ledger,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let findings = find(&Recording::open(&self.dir)?)?;
        let mut out = BufWriter::new(io::stdout().lock());
        match self.format {
            Format::Json => {
                text::write_json(&mut out, &findings)?;
                writeln!(out)?;
            }
            Format::Table => {
                let shown = findings.processes.iter().filter(|it| it.ledger.created > 0);
                if shown.clone().next().is_none() {
                    writeln!(out, "No recorded call created a handle or an allocation.")?;
                }
                for (index, finding) in shown.enumerate() {
                    out.write_all(if index == 0 { b"" } else { b"\n" })?;
                    finding.write(&mut out)?;
                }
                findings.notes.write(&mut out, "note", String::clone)?;
            }
        }
        out.flush()?;
        findings.warnings.warn();
        Ok(())
    }
}

fn find(recording: &Recording) -> Result<Findings> {
    let mut findings = Findings::default();
    for run in recording.runs() {
        match recording::readable(run)? {
            Ok(run) => findings.notes.extend(run.notes),
            Err(warning) => findings.warnings.insert(warning),
        }
    }
    let (shared, progress) = (Mutex::new(findings), recording::progress(recording));
    let findings = || shared.lock().expect("no worker panics");
    recording::in_parallel(recording.process_files(), |path| {
        let Some(process) = recording::open(recording, path, |it| findings().warnings.insert(it))?
        else {
            return Ok(());
        };
        let (ledger, title) = (
            Ledger::of(&process, &progress)?,
            text::process(&process.identity),
        );
        let (mut findings, identity) = (findings(), process.identity);
        findings.warnings.extend(
            ledger
                .damage
                .as_ref()
                .map(|it| recording::damaged(path, it)),
        );
        if process.dropped > 0 {
            let calls = text::counted(process.dropped, "call");
            findings.warnings.insert(format!(
                "{calls} of {title} found no room, so a release may be missing"
            ));
        }
        findings.processes.push(Finding {
            rank: identity.rank,
            host: identity.host,
            pid: identity.pid,
            program: identity.program,
            title,
            ended: process.ended,
            ledger,
        });
        Ok(())
    })?;
    let mut findings = std::mem::take(&mut *findings());
    findings
        .processes
        .sort_by(|a, b| (a.rank, &a.host, a.pid).cmp(&(b.rank, &b.host, b.pid)));
    Ok(findings)
}

impl Finding {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let ledger = &self.ledger;
        writeln!(out, "== {} ==\n", text::inert(&self.title))?;
        let size = |bytes| {
            if bytes == 0 {
                String::new()
            } else {
                text::bytes(bytes)
            }
        };
        let mut kinds = BTreeMap::<_, (u64, u64)>::new();
        let mut table = Table::new(&["Made at", "Thread", "Size", "Never released", "Made by"]);
        for leak in &ledger.leaks {
            let (count, bytes) = kinds.entry(&leak.kind).or_default();
            (*count, *bytes) = (*count + 1, bytes.saturating_add(leak.bytes));
            let time = text::duration(leak.time_ns);
            table.row([
                time,
                leak.thread.to_string(),
                size(leak.bytes),
                leak.value.clone(),
                leak.call.clone(),
            ]);
        }
        table.write(out)?;
        let mut table = Table::new(&["Leaks", "Size", "Kind"]);
        for (kind, (count, bytes)) in kinds {
            table.row([text::count(count), size(bytes), kind.clone()]);
        }
        table.write(out)?;

        let (leaks, created) = (
            text::count(ledger.leaks.len() as u64),
            text::count(ledger.created),
        );
        writeln!(
            out,
            "Never released: {leaks} of {created} handles and allocations."
        )?;
        if !self.ended && !ledger.leaks.is_empty() {
            writeln!(
                out,
                "It did not exit in good order, so it may have had no chance to release them."
            )?;
        }
        writeln!(out, "Peak memory: {}", text::bytes(ledger.peak_bytes))?;
        ledger
            .peak_bytes_by_function
            .iter()
            .try_for_each(|(function, bytes)| {
                writeln!(
                    out,
                    "  {} from {}",
                    text::bytes(*bytes),
                    text::inert(function)
                )
            })
    }
}
