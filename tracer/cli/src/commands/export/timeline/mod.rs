//! From a recording to a timeline, one process at a time.
//!
//! A process is read twice: first for its calls and ranges, then for its commands, whose arrows can
//! start in any thread. What needs the order of time across threads comes last.

mod chrome;
mod commands;
mod counters;
mod dependencies;
mod host;
mod lanes;
mod perfetto;
mod sink;
mod tracks;

use std::collections::HashMap;

use anyhow::Result;
use zetrace_format::{Process, Run};

pub(super) use self::chrome::Chrome;
use self::commands::CommandWriter;
use self::dependencies::Dependencies;
use self::host::HostWriter;
pub(super) use self::perfetto::Perfetto;
use self::sink::{Sink, Slice};
use self::tracks::{Ids, Tracks};
use crate::recording::allocations::{Allocations, Change};
use crate::recording::{Facts, Scan};

pub(super) fn write(scan: &Scan, sink: &mut dyn Sink) -> Result<()> {
    let (files, mut ids) = (scan.files_in_order()?, Ids::default());
    let mut runs = HashMap::new();
    scan.each_run(|run| _ = runs.insert(run.id.clone(), run))?;
    for path in files {
        let process = scan.reopen(&path)?;
        scan.warn_of_dropped(&process);
        let mut tracks = Tracks::new(
            &mut *sink,
            &mut ids,
            &process.identity,
            scan.shift(&process),
        )?;
        write_process(scan, &process, runs.get(&process.identity.run), &mut tracks)?;
    }
    Ok(sink.finish()?)
}

fn write_process(
    scan: &Scan,
    process: &Process,
    run: Option<&Run>,
    tracks: &mut Tracks<'_>,
) -> Result<()> {
    let mut dependencies = Dependencies::default();
    let (calls, facts) = HostWriter::write(scan, process, tracks, &mut dependencies)?;
    tracks.name_threads(&facts)?;
    let mut commands = CommandWriter::new(process, &facts, calls.appends);
    for thread in calls.with_commands {
        scan.reread(process, thread, |event| {
            commands.write(event, tracks, &mut dependencies)
        })?;
    }
    dependencies.write(process.schema(), tracks)?;
    write_memory(scan, process, &facts, calls.allocations, tracks)?;

    let end_ns = run.and_then(|it| it.ended_ns).unwrap_or(calls.last_ns);
    let whole = process.identity.started_ns..end_ns;
    for pause in facts.pauses(run) {
        let pause = pause.start.max(whole.start)..pause.end.min(whole.end);
        if let Some(pause) = scan
            .window(process)
            .clip(pause.clone())
            .filter(|_| !pause.is_empty())
        {
            let (start, end) = (tracks.time(pause.start), tracks.time(pause.end));
            let slice = Slice {
                track: tracks.lane("recording", start, end)?,
                name: "paused",
                category: "pause",
                start,
                end: Some(end),
                details: &[],
            };
            tracks.sink().slice(&slice, None)?;
        }
    }
    Ok(())
}

/// A counter of the bytes that the process holds, for each device and for the host.
fn write_memory(
    scan: &Scan,
    process: &Process,
    facts: &Facts,
    allocations: Allocations,
    tracks: &mut Tracks<'_>,
) -> Result<()> {
    let (window, mut held) = (scan.window(process), HashMap::<u64, (String, f64)>::new());
    let mut has_begun = false;
    allocations.replay(|time_ns, change, allocation| {
        if window.contains(time_ns) && !std::mem::replace(&mut has_begun, true) {
            let start = tracks.time(window.start_ns());
            held.values()
                .try_for_each(|(name, bytes)| tracks.count(name, start, *bytes))?;
        }
        let (name, bytes) = held.entry(allocation.device).or_insert_with_key(|&device| {
            let place = if device == 0 {
                "host".into()
            } else {
                facts.device(&process.identity, device).label
            };
            (format!("{place} memory (bytes)"), 0.0)
        });
        *bytes += allocation.bytes as f64
            * if matches!(change, Change::Allocated) {
                1.0
            } else {
                -1.0
            };
        if window.contains(time_ns) {
            tracks.count(name, tracks.time(time_ns), *bytes)?;
        }
        Ok(())
    })
}
