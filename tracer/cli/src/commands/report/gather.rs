//! Summing up a recording. Each rank is merged once it is read, so memory hardly grows with the ranks.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;
use serde::Serialize;
use zetrace_format::{Ending, Identity, Losses, Process, Run};

use super::By;
use super::busy::Use;
use super::figures::{Api, Balance, Device, Line, Spread, Tables, add};
use super::metric_figures::{MetricRow, MetricTotals};
use super::metrics::Metrics;
use super::tally::{Commands, InProgress, Remark, Tally};
use crate::recording::{self, Scan};
use crate::text::{self, CappedSet};

/// What `report` shows. Its fields are the keys of the JSON.
#[derive(Default, Serialize)]
pub(super) struct Report {
    pub(super) complete: bool,
    #[serde(flatten)]
    pub(super) lines: Lines,
    pub(super) commands: Commands,
    pub(super) busy: Vec<Use>,
    pub(super) processes: u64,
    pub(super) threads: u64,
    pub(super) dropped: u64,
    pub(super) in_progress: CappedSet<InProgress>,
    /// Why it is not complete.
    pub(super) incomplete: CappedSet<String>,
    pub(super) warnings: CappedSet<String>,
    pub(super) notes: CappedSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ranks: Option<Ranks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) groups: Option<Vec<Group>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) metrics: Option<MetricTotals>,
}

#[derive(Default, Serialize)]
pub(super) struct Lines {
    pub(super) api: Vec<Line<Api>>,
    pub(super) device: Vec<Line<Device>>,
    /// The time of each table before any line was left out, of which a line's share is taken.
    #[serde(skip)]
    pub(super) api_ns: u64,
    #[serde(skip)]
    pub(super) device_ns: u64,
}

impl Lines {
    fn new(tables: Tables, ranks: u64) -> Self {
        Self {
            api_ns: tables.api.total_ns(),
            device_ns: tables.device.total_ns(),
            api: tables.api.lines(ranks),
            device: tables.device.lines(ranks),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Ranks {
    pub(super) count: u64,
    /// From the start of a rank's recording to the end of its last call or command.
    pub(super) elapsed: Option<Balance>,
    /// The time of a rank's kernels and copies.
    pub(super) device: Option<Balance>,
}

/// The lines of one thread, process or rank.
#[derive(Serialize)]
pub(super) struct Group {
    #[serde(flatten)]
    pub(super) owner: Owner,
    #[serde(flatten)]
    pub(super) lines: Lines,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Owner {
    pub(super) rank: Option<u32>,
    pub(super) host: Option<String>,
    pub(super) pid: Option<u32>,
    pub(super) program: Option<String>,
    pub(super) thread: Option<u32>,
}

impl Owner {
    /// Whose tables get what a thread of a process has done.
    fn of(by: Option<By>, process: &Identity, thread: Option<u32>) -> Self {
        let rank = process.rank;
        match by {
            None => Self::default(),
            Some(By::Rank) => Self {
                rank,
                ..Self::default()
            },
            Some(By::Process | By::Thread) => Self {
                rank,
                host: Some(process.host.clone()),
                pid: Some(process.pid),
                program: Some(process.program.clone()),
                thread: thread.filter(|_| by == Some(By::Thread)),
            },
        }
    }
}

#[derive(Default)]
struct Sums {
    report: Report,
    tables: Tables,
    groups: Vec<Group>,
    /// The calls that processes have counted as dropped in their own files.
    dropped: u64,
    losses: Losses,
    ranks: u64,
    elapsed: Spread,
    device: Spread,
    /// The tables of the processes that have no rank, for `--by rank`.
    unranked: Option<Tables>,
}

struct Reader {
    scan: Scan,
    by: Option<By>,
    endings: HashMap<String, Option<Ending>>,
    sums: Mutex<Sums>,
}

impl Report {
    pub(super) fn read(dir: &Path, by: Option<By>) -> Result<Self> {
        let scan = Scan::open(dir)?;
        let (mut sums, mut endings) = (Sums::default(), HashMap::new());
        let (mut has_queries, mut has_samples) = (false, false);
        let losses = scan.each_run(|run| {
            has_queries |= run.metrics.is_some();
            has_samples |= run.sample.is_some();
            sums.losses.extend(run.losses);
            sums.report.take_run(&run);
            endings.insert(run.id, run.ending);
        })?;
        for loss in losses {
            sums.report.incomplete.insert(loss);
        }
        let unseen = scan.unseen()?;
        sums.report.take_unseen(&unseen);
        let reader = Reader {
            scan,
            by,
            endings,
            sums: sums.into(),
        };
        let scan = &reader.scan;
        scan.each_rank_in_parallel(|rank, files| reader.read_rank(rank, files))?;
        let metrics = match has_queries || has_samples {
            true => Some(Metrics::read(scan, &|it, thread| {
                Owner::of(by, it, thread)
            })?),
            false => None,
        };

        let Sums {
            mut report,
            tables,
            mut groups,
            dropped,
            losses,
            ranks,
            elapsed,
            device,
            unranked,
        } = std::mem::take(&mut *reader.sums());
        if reader.scan.found_damage() {
            let reason = "a part of the recording could not be read";
            report.incomplete.insert(reason.to_owned());
        }
        report.warnings = reader.scan.finish();
        groups.extend(unranked.map(|it| Group {
            owner: Owner::default(),
            lines: Lines::new(it, 0),
        }));
        groups.sort_by(|a, b| a.owner.cmp(&b.owner));
        report
            .busy
            .sort_by(|a, b| (a.rank, &a.host, a.pid).cmp(&(b.rank, &b.host, b.pid)));
        report.take_losses(dropped, losses);
        report.lines = Lines::new(tables, ranks);
        if let Some(metrics) = metrics {
            report.take_metrics(metrics, &mut groups, has_samples);
        }
        Ok(Self {
            complete: report.incomplete.is_empty(),
            ranks: (ranks > 0).then(|| Ranks {
                count: ranks,
                elapsed: elapsed.balance(ranks),
                device: device.balance(ranks),
            }),
            groups: by.map(|_| groups),
            ..report
        })
    }

    /// The lines of the whole recording, and of each group.
    pub(super) fn all_lines(&mut self) -> impl Iterator<Item = &mut Lines> {
        let groups = self.groups.iter_mut().flatten().map(|it| &mut it.lines);
        groups.chain([&mut self.lines])
    }

    fn take_metrics(&mut self, metrics: Metrics<Owner>, groups: &mut [Group], has_samples: bool) {
        let Metrics { totals, rows } = metrics;
        let mut by_name = BTreeMap::<_, MetricRow>::new();
        for ((_, name), row) in &rows {
            by_name.entry(name).or_default().merge(row);
        }
        for line in &mut self.lines.device {
            line.metrics = by_name.get(&line.name).map(|it| it.line().into());
        }
        for Group { owner, lines } in groups {
            for line in &mut lines.device {
                let row = rows.get(&(owner.clone(), line.name.clone()));
                line.metrics = row.map(|it| it.line().into());
            }
        }
        if totals.gaps > 0 {
            let gaps = text::counted(totals.gaps, "gap");
            self.incomplete.insert(format!(
                "the samples have {gaps}, in which the device dropped some; choose a longer period"
            ));
        } else if has_samples && totals.samples == 0 {
            let note = "there is no sample; sampling begins with the first command list, and needs a whole period";
            self.notes.insert(note.into());
        }
        self.metrics = Some(totals);
    }

    fn take_run(&mut self, run: &Run) {
        let who = text::launch(run);
        add(&mut self.dropped, run.dropped);
        match run.ending {
            None => self
                .incomplete
                .insert(format!("{who} is still running, or zetrace was killed")),
            Some(Ending::Signal(signal)) => self
                .incomplete
                .insert(format!("{who} was ended by signal {signal}")),
            Some(Ending::Exit(_)) => {}
        }
        run.notes
            .iter()
            .for_each(|note| self.notes.insert(note.clone()));
    }

    fn take_losses(&mut self, dropped: u64, losses: Losses) {
        add(&mut self.dropped, dropped);
        if dropped > 0 {
            let causes = match losses.is_empty() {
                // The first release stored no cause.
                true => "the disk was full, or the size limit was reached".to_owned(),
                false => losses.to_string(),
            };
            let calls = text::counted(dropped, "call");
            self.incomplete
                .insert(format!("{calls} found no room: {causes}"));
        } else if self.dropped == 0 && !losses.is_empty() {
            self.incomplete
                .insert(format!("records may be missing: {losses}"));
        }
        if let unread @ 1.. = self.commands.unrecorded() {
            let commands = text::counted(unread, "submitted command");
            self.incomplete
                .insert(format!("no record was written for {commands}"));
        }
    }

    fn take_unseen(&mut self, unseen: &recording::Unseen) {
        for loss in unseen.losses() {
            self.incomplete.insert(loss);
        }
        if let Some(note) = unseen.note() {
            self.notes.insert(note);
        }
    }
}

impl Reader {
    fn sums(&self) -> MutexGuard<'_, Sums> {
        self.sums.lock().expect("no worker panics")
    }

    /// Reads all files of a rank, or one file that has no rank.
    fn read_rank(&self, rank: Option<u32>, files: &[&PathBuf]) -> Result<()> {
        let (mut tables, mut first_ns, mut last_ns) = (Tables::default(), u64::MAX, 0);
        for path in files {
            if let Some(process) = self.scan.process(path)? {
                first_ns = first_ns.min(process.identity.started_ns);
                last_ns = last_ns.max(self.read_process(&process, &mut tables)?);
            }
        }
        let mut sums = self.sums();
        sums.tables.merge(&tables, rank);
        if let Some(rank) = rank {
            sums.ranks += 1;
            sums.elapsed.push(rank, last_ns.saturating_sub(first_ns));
            sums.device.push(rank, tables.device.total_ns());
        }
        match (self.by, rank) {
            (Some(By::Rank), None) => sums.unranked.get_or_insert_default().merge(&tables, None),
            (Some(By::Rank), _) => sums.groups.push(Group {
                owner: Owner {
                    rank,
                    ..Owner::default()
                },
                lines: Lines::new(tables, 0),
            }),
            _ => {}
        }
        Ok(())
    }

    /// Adds a process to its rank's tables, and returns the end of its last call or command.
    fn read_process(&self, process: &Process, rank_tables: &mut Tables) -> Result<u64> {
        let (identity, mut was_in_a_call) = (&process.identity, false);
        let tally = Tally::of(&self.scan, process, self.by == Some(By::Thread), |remark| {
            let report = &mut self.sums().report;
            match remark {
                Remark::InProgress(call) => {
                    was_in_a_call = true;
                    report.in_progress.insert(call);
                }
                Remark::Note(note) => report.notes.insert(note),
            }
        })?;
        let (busy, mut groups) = (tally.busy.finish(identity), Vec::new());
        for (thread, tables) in tally.tables {
            rank_tables.merge(&tables, None);
            if matches!(self.by, Some(By::Process | By::Thread)) {
                groups.push(Group {
                    owner: Owner::of(self.by, identity, thread),
                    lines: Lines::new(tables, 0),
                });
            }
        }

        let mut sums = self.sums();
        sums.groups.append(&mut groups);
        add(&mut sums.dropped, process.dropped);
        sums.losses.extend(process.losses);
        let (report, who) = (&mut sums.report, text::process(identity));
        report.processes += 1;
        report.threads += tally.threads;
        report.commands.merge(&tally.commands);
        match busy {
            Ok(uses) => report.busy.extend(uses),
            Err(error) => self
                .scan
                .warn(format!("the devices' busy time is left out: {error:#}")),
        }
        match self.endings.get(&identity.run) {
            None => self.scan.warn_of_damage(format!(
                "{who} has no {}.run to say how it ended",
                identity.run
            )),
            _ if process.ended => {}
            _ if was_in_a_call => report
                .incomplete
                .insert(format!("{who} stopped in the middle of a call")),
            // A shell or `mpirun` turns a child's crash into a status.
            Some(Some(Ending::Exit(status))) if *status != 0 => report.incomplete.insert(format!(
                "{who} did not exit in good order, and the program's status was {status}"
            )),
            _ => {}
        }
        Ok(tally.last_ns)
    }
}
