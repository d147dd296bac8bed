//! Folded stacks, which flame graphs are drawn from: a line for each path to a kernel or a copy, with its device time.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use zetrace_format::{Command, Timing};

use crate::recording::origins::Origins;
use crate::recording::sources::Sources;
use crate::recording::{Analysis, FORMAT_1_LACKS, Scan, ThreadRef};
use crate::text;

/// The numbers of a path of ranges and of a stack, and the name of a command.
type Key = (Option<usize>, Option<usize>, Arc<str>);

/// The device time in one process.
struct Times {
    origins: Origins,
    sums: FxHashMap<Key, u64>,
}

impl Analysis for Times {
    fn call(&mut self, _: ThreadRef, _: &zetrace_format::Call<'_>) -> Result<()> {
        Ok(())
    }

    fn command(&mut self, _: ThreadRef, command: &Command) -> Result<()> {
        if let Timing::Timed { start_ns, end_ns } = command.timing {
            let path = self.origins.path_at(command.thread, command.append_ns)?;
            let key = (
                path,
                self.origins.stack_of(command)?,
                Arc::clone(&command.name),
            );
            let sum = self.sums.entry(key).or_default();
            *sum = sum.saturating_add(end_ns - start_ns);
        }
        Ok(())
    }
}

/// A line has the ranges, then the frames from the outermost to the call site, then the command.
pub(super) fn write(scan: &Scan, out: &mut dyn Write) -> Result<()> {
    let mut sums = HashMap::<_, u64>::new();
    for path in scan.files_in_order()? {
        let process = scan.reopen(&path)?;
        let mut times = Times {
            origins: Origins::read(&process)?,
            sums: FxHashMap::default(),
        };
        scan.read(&process, &mut times)?;
        if process.version == 1 {
            scan.warn(FORMAT_1_LACKS.into());
        }
        for ((path, stack, name), nanos) in times.sums {
            let path = path.map(|it| Arc::clone(&times.origins.paths()[it]));
            let stack = stack.map(|it| Arc::clone(&times.origins.stacks()[it]));
            let sum = sums.entry((path, stack, name)).or_default();
            *sum = sum.saturating_add(nanos);
        }
    }
    if sums.keys().all(|(_, stack, _)| stack.is_none()) {
        scan.warn("no timed command has a call stack; record with `zetrace run --stacks`".into());
    }
    let sources = Sources::new(scan, sums.keys().flat_map(|it| &it.1))?;
    let names = text::short_names(sums.keys().map(|it| &*it.2));
    let mut lines = BTreeMap::<String, u64>::new();
    for ((path, stack, name), nanos) in &sums {
        let ranges = path
            .iter()
            .flat_map(|it| it.iter())
            .map(|it| it.to_string());
        let frames = stack
            .iter()
            .flat_map(|it| sources.own_frames(it).into_iter().rev())
            .map(|it| it.name());
        let parts = ranges.chain(frames).chain([names[&**name].clone()]);
        // The format has no escapes.
        let parts = Vec::from_iter(parts.map(|it| text::escape_controls(&it).replace(';', ":")));
        let sum = lines.entry(parts.join(";")).or_default();
        *sum = sum.saturating_add(*nanos);
    }
    Ok(lines
        .iter()
        .try_for_each(|(line, nanos)| writeln!(out, "{line} {nanos}"))?)
}
