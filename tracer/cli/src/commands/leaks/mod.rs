//! `zetrace leaks`: what a program created and never released.

mod ledger;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use serde::Serialize;

use self::ledger::Ledger;
use crate::recording::{Scan, WindowArgs};
use crate::text::{self, CappedSet, Format, Table};

/// List the handles and allocations that were never released, and the peak of memory
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Exit with 1 if anything was never released
    #[arg(long, visible_alias = "fail")]
    fail_on_leak: bool,
    #[command(flatten)]
    window: WindowArgs,
}

#[derive(Serialize)]
struct Findings {
    processes: Vec<Finding>,
    warnings: CappedSet<String>,
    notes: CappedSet<String>,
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
        let findings = find(Scan::open(&self.dir, self.window)?)?;
        text::print(self.format, &findings, Findings::write)?;
        findings.warnings.warn();
        let leaks = findings
            .processes
            .iter()
            .map(|it| it.ledger.leaks.len() as u64)
            .sum();
        ensure!(
            !self.fail_on_leak || leaks == 0,
            "found {}",
            text::counted(leaks, "leak")
        );
        Ok(())
    }
}

fn find(scan: Scan) -> Result<Findings> {
    let mut notes = CappedSet::default();
    let runs = scan.runs(&mut notes)?;
    let notes = Mutex::new(notes);
    let processes = Mutex::new(Vec::new());
    scan.each_process_in_parallel(|process| {
        let (ledger, facts) = Ledger::of(&scan, &process)?;
        let is_unsure = !ledger.leaks.is_empty()
            && facts.may_lack_releases(&process.identity, runs.get(&process.identity.run));
        let doubt = is_unsure
            .then(|| "a release that was paused over or filtered out shows as a leak".to_owned());
        notes
            .lock()
            .expect("no worker panics")
            .extend(facts.note().into_iter().chain(doubt));
        let title = text::process(&process.identity);
        if process.dropped > 0 {
            let calls = text::counted(process.dropped, "call");
            scan.warn(format!(
                "{calls} of {title} found no room, so a release may be missing"
            ));
        }
        let identity = process.identity;
        processes.lock().expect("no worker panics").push(Finding {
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
    let mut processes = processes.into_inner().expect("no worker panics");
    processes.sort_by(|a, b| (a.rank, &a.host, a.pid).cmp(&(b.rank, &b.host, b.pid)));
    Ok(Findings {
        processes,
        warnings: scan.finish(),
        notes: notes.into_inner().expect("no worker panics"),
    })
}

impl Findings {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let shown = self.processes.iter().filter(|it| it.ledger.created > 0);
        if shown.clone().next().is_none() {
            writeln!(out, "No recorded call created a handle or an allocation.")?;
        }
        for (index, finding) in shown.enumerate() {
            out.write_all(if index == 0 { b"" } else { b"\n" })?;
            finding.write(out)?;
        }
        self.notes.write(out, "note", String::clone)
    }
}

impl Finding {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let ledger = &self.ledger;
        writeln!(out, "== {} ==\n", text::escape_controls(&self.title))?;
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
                    text::escape_controls(function)
                )
            })
    }
}
