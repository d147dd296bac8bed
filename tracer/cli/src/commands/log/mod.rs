//! `zetrace log`: a line for each call.

mod follow;
mod merge;

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use zetrace_format::{Identity, Process};

pub(crate) use self::follow::follow;
use self::merge::{Source, merge};
use crate::recording::sorter::Sorter;
use crate::recording::{Scan, WindowArgs};
use crate::text::{self, names};

/// Up to this many threads are merged, with 1 MiB and one open file each. More go through a sort.
const MAX_MERGED: usize = 32;

/// Print a line for each call of a recording, in the order of time
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    window: WindowArgs,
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
                text::wrong_usage(&names::unknown("function", pattern, known.iter().copied()));
            }
        }
    }

    /// The indices of the threads to show.
    fn threads(&self, process: &Process) -> impl Iterator<Item = usize> {
        (0..process.threads().len()).filter(|&index| self.has_thread(process, index))
    }

    fn has_thread(&self, process: &Process, index: usize) -> bool {
        let Identity { pid, rank, .. } = process.identity;
        self.pid.is_none_or(|it| it == pid)
            && self.rank.is_none_or(|it| Some(it) == rank)
            && self
                .thread
                .is_none_or(|it| it == process.threads()[index].id)
    }
}

/// Which files to read, as their headers show.
struct Plan {
    /// Each file with calls to show.
    files: Vec<PathBuf>,
    threads: usize,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (scan, selection) = (Scan::open(&self.dir, self.window)?, &self.selection);
        let plan = self.plan(&scan)?;
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let sources = plan.files.iter().map(|path| {
            let process = scan.reopen(path)?;
            let (shift, window) = (scan.shift(&process) as u64, scan.window(&process));
            anyhow::Ok(Source::new(process, shift, window, selection))
        });
        let mut sorter = Sorter::default();
        if plan.threads <= MAX_MERGED {
            let mut sources = sources.collect::<Result<Vec<_>>>()?;
            merge(
                &mut sources,
                selection,
                |_| true,
                |line| Ok(out.write_all(line.as_bytes())?),
            )?;
            for source in &sources {
                source.report_damage(&scan);
            }
        } else {
            for source in sources {
                source?.sort_lines(&scan, selection, &mut sorter)?;
            }
        }
        let warnings = scan.finish();
        sorter.finish(|_, line| Ok(out.write_all(line)?))?;
        out.flush()?;
        warnings.warn();
        Ok(())
    }

    fn plan(&self, scan: &Scan) -> Result<Plan> {
        let (mut files, mut threads) = (Vec::new(), 0);
        let (mut schemas, mut dropped) = (HashMap::new(), 0u64);
        // The launches are read only to warn of damaged ones.
        for loss in scan.each_run(drop)? {
            scan.warn(loss);
        }
        scan.each_process(|process| {
            dropped = dropped.saturating_add(process.dropped);
            let shown = self.selection.threads(&process).count();
            threads += shown;
            schemas.insert(process.identity.schema.clone(), process.schema().clone());
            files.extend((shown > 0).then_some(process.path));
            Ok(())
        })?;
        // The recording may know functions that this build does not.
        let functions = schemas.values().flat_map(|schema| &schema.functions);
        self.selection
            .check_patterns(&functions.map(|it| it.name.as_str()).collect());
        if dropped > 0 {
            scan.warn(format!(
                "{} found no room in the recording",
                text::counted(dropped, "call")
            ));
        } else if threads == 0 {
            scan.warn("there is no thread to show; `zetrace report --by thread` lists those that made calls".to_owned());
        }
        Ok(Plan { files, threads })
    }
}
