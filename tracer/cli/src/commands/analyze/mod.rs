//! `zetrace analyze`: why a program is slow.
//!
//! A *rule* looks for one habit that wastes time, and a *finding* is one place where a process has
//! that habit. Each process is read once, for all rules.

mod finding;
mod reader;
mod rules;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use serde::Serialize;

use self::finding::Finding;
use crate::recording::sources::{Source, Sources};
use crate::recording::{FORMAT_1_LACKS, Scan, WindowArgs};
use crate::text::{self, CappedSet, Format, escape_controls};

/// Find what wastes time: an idle device, tiny or pageable copies, small groups, polling, repeated allocations and builds
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Show only this many findings, those that waste the most
    #[arg(long, value_name = "ROWS")]
    top: Option<NonZeroUsize>,
    #[command(flatten)]
    window: WindowArgs,
}

#[derive(Default, Serialize)]
struct Answer {
    findings: Vec<Line>,
    notes: CappedSet<String>,
    warnings: CappedSet<String>,
}

/// A finding in the process where it wastes the most. Processes run side by side, so their sum would mislead.
#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    finding: Finding,
    site: Option<Source>,
    rank: Option<u32>,
    host: String,
    pid: u32,
    /// How many processes have it.
    processes: u64,
    #[serde(skip)]
    process: String,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (scan, mut notes) = (Scan::open(&self.dir, self.window)?, CappedSet::default());
        let runs = scan.runs(&mut notes)?;
        let found = Mutex::new((BTreeMap::<_, Line>::new(), notes, false));
        scan.each_process_in_parallel(|process| {
            let outcome = reader::analyze(&scan, &process, runs.get(&process.identity.run))?;
            scan.warn_of_dropped(&process);
            let (lines, notes, has_commands) = &mut *found.lock().expect("no worker panics");
            notes.extend(outcome.notes);
            notes.extend((process.version == 1).then(|| FORMAT_1_LACKS.into()));
            *has_commands |= outcome.has_timed_commands;
            for finding in outcome.findings {
                let (key, identity) = ((finding.rule, finding.subject.clone()), &process.identity);
                let mut line = Line {
                    finding,
                    site: None,
                    rank: identity.rank,
                    host: identity.host.clone(),
                    pid: identity.pid,
                    processes: 1,
                    process: text::process(identity),
                };
                if let Some(other) = lines.remove(&key) {
                    let processes = other.processes + 1;
                    line = std::cmp::max_by_key(line, other, |it| {
                        (it.finding.wasted_ns, it.rank, it.pid)
                    });
                    line.processes = processes;
                }
                lines.insert(key, line);
            }
            Ok(())
        })?;
        let (lines, mut notes, has_commands) = found.into_inner().expect("no worker panics");
        let mut findings = Vec::from_iter(lines.into_values());
        findings.sort_by_key(|it| std::cmp::Reverse(it.finding.wasted_ns));
        findings.truncate(self.top.map_or(usize::MAX, NonZeroUsize::get));
        let sources = Sources::new(&scan, findings.iter().flat_map(|it| &it.finding.stack))?;
        for line in &mut findings {
            line.site = line.finding.stack.as_ref().and_then(|it| sources.site(it));
        }
        if !has_commands {
            notes.insert("no command was timed, so the rules about devices, kernels and copies did not apply".into());
        }
        if !findings.is_empty() && !runs.values().any(|it| it.stacks) {
            notes.insert(
                "to see the line of code behind each finding, record with `zetrace run --stacks`"
                    .into(),
            );
        }
        let warnings = scan.finish();
        let answer = Answer {
            findings,
            notes,
            warnings,
        };
        text::print(self.format, &answer, Answer::write)?;
        answer.warnings.warn();
        Ok(())
    }
}

impl Answer {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.findings.is_empty() {
            writeln!(out, "No finding.")?;
        }
        for (number, line) in (1..).zip(&self.findings) {
            let Finding {
                rule,
                subject,
                wasted_ns,
                evidence,
                advice,
                ..
            } = &line.finding;
            let (wasted, subject) = (text::duration(*wasted_ns), text::short(subject));
            writeln!(
                out,
                "{number}. {wasted} wasted by {rule}: {}",
                escape_controls(&subject)
            )?;
            let process = match line.processes {
                1 if line.rank.is_none() => None,
                1 => Some(format!("In {}.", line.process)),
                all => Some(format!(
                    "In {all} processes. These figures are of {}, the worst.",
                    line.process
                )),
            };
            let site = line.site.as_ref().map(|it| format!("Call site: {it}"));
            let texts = evidence.iter().cloned().chain(process).chain(site);
            for text in texts.chain([format!("Advice: {advice}")]) {
                writeln!(out, "   {}", escape_controls(&text))?;
            }
            writeln!(out)?;
        }
        self.notes.write(out, "note", String::clone)
    }
}
