//! `zetrace log`: a line for each call.

mod follow;
mod merge;

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use zetrace_format::{Identity, Process, Recording};

pub(crate) use self::follow::follow;
use self::merge::{Source, merge};
use crate::recording;
use crate::recording::clocks;
use crate::recording::sorter::Sorter;
use crate::text::Few;
use crate::text::{self, names};

/// So many threads are read side by side, with up to 1 MiB and one open file each. More are sorted.
const MAX_MERGED: usize = 32;

/// Print a line for each call of a recording, in the order of time
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args, Default)]
struct Selection {
    /// Show only these functions, as in 'zeMem*,zeKernelCreate'
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    only: Vec<String>,
    /// Do not show these functions
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    except: Vec<String>,
    /// Show only the calls that failed or never returned
    #[arg(long)]
    errors: bool,
    /// Show only this process
    #[arg(long)]
    pid: Option<u32>,
    /// Show only this thread
    #[arg(long, value_name = "ID")]
    thread: Option<u32>,
    /// Show only this rank
    #[arg(long)]
    rank: Option<u32>,
}

impl Selection {
    fn has_function(&self, name: &str) -> bool {
        names::is_chosen(name, &self.only, &self.except)
    }

    /// A pattern that fits no function is wrong usage, and ends the command.
    fn check_patterns(&self, known: &BTreeSet<&str>) {
        for pattern in self.only.iter().chain(&self.except) {
            if !known.is_empty() && !known.iter().any(|name| names::matches(pattern, name)) {
                let message = names::unknown("function", pattern, known.iter().copied());
                let message = format!("{}\n", text::inert(&message));
                clap::Error::raw(clap::error::ErrorKind::InvalidValue, message).exit();
            }
        }
    }

    /// The indices of the threads to show.
    fn threads(&self, process: &Process) -> impl Iterator<Item = usize> {
        let Identity { pid, rank, .. } = process.identity;
        let is_wanted =
            self.pid.is_none_or(|it| it == pid) && self.rank.is_none_or(|it| Some(it) == rank);
        (0..process.threads().len()).filter(move |&index| {
            is_wanted
                && self
                    .thread
                    .is_none_or(|it| it == process.threads()[index].id)
        })
    }
}

/// What a first look at each file has shown.
struct Plan<'a> {
    /// Each file with calls to show, and what to add to its times, with wrapping.
    files: Vec<(&'a Path, u64)>,
    threads: usize,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (recording, mut warnings) = (Recording::open(&self.dir)?, Few::default());
        let plan = self.plan(&recording, &mut warnings)?;
        let (selection, mut out) = (
            &self.selection,
            BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        );
        let sources = plan.files.iter().map(|&(path, shift)| {
            anyhow::Ok(Source::new(recording.process(path)?, shift, selection))
        });
        if plan.threads <= MAX_MERGED {
            let mut sources = sources.collect::<Result<Vec<_>>>()?;
            merge(
                &mut sources,
                selection,
                |_| true,
                |line| Ok(out.write_all(line.as_bytes())?),
            )?;
            warnings.extend(sources.iter().filter_map(Source::damage));
        } else {
            let (mut sorter, progress) = (Sorter::default(), recording::progress(&recording));
            for source in sources {
                let source = source?;
                warnings.extend(
                    source.each_line(selection, |key, line| sorter.push(key, line.as_bytes()))?,
                );
                progress.inc(source.process.threads().iter().map(|it| it.bytes).sum());
            }
            drop(progress);
            sorter.finish(|_, line| Ok(out.write_all(line)?))?;
        }
        out.flush()?;
        warnings.warn();
        Ok(())
    }

    fn plan<'a>(&self, recording: &'a Recording, warnings: &mut Few<String>) -> Result<Plan<'a>> {
        let (mut found, mut threads) = (Vec::new(), 0);
        let (mut schemas, mut dropped) = (HashMap::new(), 0u64);
        for run in recording.runs() {
            warnings.extend(recording::readable(run)?.err());
        }
        for path in recording.process_files() {
            let Some(process) = recording::open(recording, path, |it| warnings.insert(it))? else {
                continue;
            };
            dropped = dropped.saturating_add(process.dropped);
            let shown = self.selection.threads(&process).count();
            threads += shown;
            schemas.insert(process.identity.schema.clone(), process.schema().clone());
            found.push((process.identity, (shown > 0).then_some(path.as_path())));
        }
        // The recording may know functions that this build does not.
        let functions = schemas.values().flat_map(|schema| &schema.functions);
        self.selection
            .check_patterns(&functions.map(|it| it.name.as_str()).collect());
        if dropped > 0 {
            warnings.insert(format!(
                "{} found no room in the recording",
                text::counted(dropped, "call")
            ));
        } else if threads == 0 {
            warnings.insert("there is no thread to show; `zetrace report --by thread` lists those that made calls".to_owned());
        }
        let shifts = clocks::shifts(found.iter().map(|(identity, _)| identity));
        let files = (found.iter().zip(shifts))
            .filter_map(|((_, path), shift)| Some(((*path)?, shift as u64)))
            .collect();
        Ok(Plan { files, threads })
    }
}
