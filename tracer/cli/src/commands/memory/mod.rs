//! `zetrace memory`: the peak of each device's memory and of each host's.
//!
//! The processes of a host are replayed together, because they may share a device.

mod peak;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use zetrace_format::{Call, Identity, Run, Stack};

use self::peak::Peak;
use crate::recording::allocations::{Allocation, Allocations, Change, Memory};
use crate::recording::sources::{Source, Sources};
use crate::recording::{
    Analysis, Device, FORMAT_1_LACKS, Facts, Scan, ThreadRef, Window, WindowArgs, clocks,
};
use crate::text::{self, CappedSet, Format, Table};

/// The allocations that a table shows by default.
const SHOWN: usize = 10;

/// Show the peak of each device's and each host's memory, and the allocations that were alive then
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Show only this many allocations of each peak, the largest [default: 10 in a table, all in JSON]
    #[arg(long, value_name = "ROWS")]
    top: Option<NonZeroUsize>,
    #[command(flatten)]
    window: WindowArgs,
}

#[derive(Default, Serialize)]
struct Answer {
    peaks: Vec<PeakLine>,
    notes: CappedSet<String>,
    warnings: CappedSet<String>,
}

#[derive(Serialize)]
struct PeakLine {
    /// As in `GPU 0`, or `host`.
    name: String,
    host: String,
    pci: Option<String>,
    peak_bytes: u64,
    time_ns: u64,
    /// How many allocations were alive, of which `allocations` may leave some out.
    alive: u64,
    allocations: Vec<AllocationLine>,
}

#[derive(Serialize)]
struct AllocationLine {
    bytes: u64,
    kind: Memory,
    address: String,
    time_ns: u64,
    rank: Option<u32>,
    pid: u32,
    thread: u32,
    site: Option<Source>,
    #[serde(skip)]
    stack: Option<Arc<Stack>>,
}

/// Gives [`Allocations`] the calls of one process.
struct Collector<'a> {
    allocations: &'a mut Allocations,
    last_ns: u64,
}

impl Analysis for Collector<'_> {
    fn call_outside(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.call(thread, call)
    }

    #[inline]
    fn call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.last_ns = self.last_ns.max(call.end.map_or(0, |it| it.time_ns));
        self.allocations.push(thread.id, call)
    }
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (scan, mut answer) = (Scan::open(&self.dir, self.window)?, Answer::default());
        let rows = match (self.top, self.format) {
            (Some(rows), _) => rows.get(),
            (None, Format::Table) => SHOWN,
            (None, Format::Json) => usize::MAX,
        };
        let runs = scan.runs(&mut answer.notes)?;
        for paths in scan.files_by_host()?.values() {
            let host = Host::read(&scan, paths, &runs, &mut answer.notes)?;
            answer.peaks.extend(host.peaks(rows)?);
        }
        let stacks = answer
            .peaks
            .iter()
            .flat_map(|it| &it.allocations)
            .flat_map(|it| &it.stack);
        let sources = Sources::new(&scan, stacks)?;
        for line in answer.peaks.iter_mut().flat_map(|it| &mut it.allocations) {
            line.site = line.stack.as_ref().and_then(|it| sources.site(it));
        }
        answer.warnings = scan.finish();
        text::print(self.format, &answer, Answer::write)?;
        answer.warnings.warn();
        Ok(())
    }
}

/// The allocations of one host's processes, which share a clock.
struct Host {
    allocations: Allocations,
    processes: Vec<(Identity, Facts)>,
    shift: i128,
    window: Window,
}

impl Host {
    fn read(
        scan: &Scan,
        paths: &[PathBuf],
        runs: &HashMap<String, Run>,
        notes: &mut CappedSet<String>,
    ) -> Result<Self> {
        let mut host = Self {
            allocations: Allocations::default(),
            processes: Vec::new(),
            shift: 0,
            window: Window::ALL,
        };
        for path in paths {
            let process = scan.reopen(path)?;
            host.allocations.begin_process(process.schema());
            let mut collector = Collector {
                allocations: &mut host.allocations,
                last_ns: 0,
            };
            let facts = scan.read(&process, &mut collector)?;
            let last_ns = collector.last_ns;
            host.allocations.end_process(last_ns)?;
            scan.warn_of_dropped(&process);
            notes.extend(facts.note());
            if facts.may_lack_releases(&process.identity, runs.get(&process.identity.run)) {
                notes.insert("a peak lacks what was allocated, and keeps what was freed, in calls that were paused over or filtered out".into());
            }
            notes.extend((process.version == 1).then(|| FORMAT_1_LACKS.into()));
            (host.shift, host.window) = (scan.shift(&process), scan.window(&process));
            host.processes.push((process.identity, facts));
        }
        Ok(host)
    }

    fn peaks(self, rows: usize) -> Result<Vec<PeakLine>> {
        let Self {
            allocations,
            processes,
            shift,
            window,
        } = self;
        // The host's own memory has no device.
        let mut peaks = Vec::<(Option<Device>, Peak)>::new();
        let (mut by_handle, mut by_key) = (FxHashMap::default(), BTreeMap::new());
        let mut has_begun = false;
        let observe_all = |peaks: &mut [(_, Peak)]| {
            peaks
                .iter_mut()
                .for_each(|it| it.1.observe(window.start_ns()))
        };
        allocations.replay(|time_ns, change, allocation| {
            // What was allocated before the window may be the peak inside it.
            if time_ns >= window.start_ns() && !std::mem::replace(&mut has_begun, true) {
                observe_all(&mut peaks);
            }
            // What is on a tile is on its root device too.
            let indices: &Vec<usize> = by_handle
                .entry((allocation.process, allocation.device))
                .or_insert_with(|| {
                    let (identity, facts) = &processes[allocation.process];
                    let index = |handle| {
                        let device = (handle != 0).then(|| facts.device(identity, handle));
                        *by_key
                            .entry(device.as_ref().map(|it| it.key.clone()))
                            .or_insert_with(|| {
                                peaks.push((device, Peak::default()));
                                peaks.len() - 1
                            })
                    };
                    [allocation.device]
                        .into_iter()
                        .chain(facts.root_of(allocation.device))
                        .map(index)
                        .collect()
                });
            for &index in indices {
                let (_, peak) = &mut peaks[index];
                match change {
                    Change::Allocated => peak.allocate(allocation),
                    Change::Freed { .. } | Change::Left => peak.free(allocation),
                }
                if window.contains(time_ns) {
                    peak.observe(time_ns);
                }
            }
            Ok(())
        })?;

        let time = |time_ns: u64| clocks::shifted(time_ns, shift);
        let line = |it: Allocation| AllocationLine {
            bytes: it.bytes,
            kind: it.memory,
            address: format!("{:#x}", it.address),
            time_ns: time(it.time_ns),
            rank: processes[it.process].0.rank,
            pid: processes[it.process].0.pid,
            thread: it.thread,
            site: None,
            stack: it.stack,
        };
        peaks.sort_by_key(|(device, _)| (device.is_none(), device.clone()));
        let lines = peaks.into_iter().filter_map(|(device, peak)| {
            let (peak_bytes, time_ns, alive) = peak.finish()?;
            Some(PeakLine {
                name: device.as_ref().map_or("host".into(), |it| it.label.clone()),
                host: processes[0].0.host.clone(),
                pci: device.and_then(|it| it.pci),
                peak_bytes,
                time_ns: time(time_ns),
                alive: alive.len() as u64,
                allocations: alive.into_iter().take(rows).map(line).collect(),
            })
        });
        Ok(lines.collect())
    }
}

impl Answer {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.peaks.is_empty() {
            writeln!(out, "No recorded call allocated memory.")?;
        }
        let has_hosts = self.peaks.iter().any(|it| it.host != self.peaks[0].host);
        let title = |peak: &PeakLine| {
            let pci = peak
                .pci
                .as_ref()
                .map(|it| format!(" ({it})"))
                .unwrap_or_default();
            let host = if has_hosts {
                format!(" on {}", peak.host)
            } else {
                String::new()
            };
            format!("{}{pci}{host}", peak.name)
        };
        let mut table = Table::new(&["Peak", "At", "Allocations", "Memory"]);
        for peak in &self.peaks {
            table.row([
                text::bytes(peak.peak_bytes),
                text::duration(peak.time_ns),
                text::count(peak.alive),
                title(peak),
            ]);
        }
        table.write(out)?;
        for peak in &self.peaks {
            let mut head = format!("Alive at the peak of {}", title(peak));
            if (peak.allocations.len() as u64) < peak.alive {
                head += &format!(
                    " (largest {} of {})",
                    peak.allocations.len(),
                    text::count(peak.alive)
                );
            }
            let mut table = Table::new(&["Size", "%", "Kind", "Made at", "Rank", "Pid", &head]);
            for it in &peak.allocations {
                let site = it
                    .site
                    .as_ref()
                    .map(|it| format!(" from {it}"))
                    .unwrap_or_default();
                table.row([
                    text::bytes(it.bytes),
                    format!("{:.1}", text::percent(it.bytes, peak.peak_bytes)),
                    it.kind.name().into(),
                    text::duration(it.time_ns),
                    it.rank.map(|it| it.to_string()).unwrap_or_default(),
                    it.pid.to_string(),
                    format!("{}{site}", it.address),
                ]);
            }
            table.write(out)?;
        }
        self.notes.write(out, "note", String::clone)
    }
}
