//! Summing up a recording. Each rank is merged once it is read, so memory hardly grows with the ranks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use zetrace_format::{Ending, Identity, Losses, Process};

use super::figures::{Key, Spread, Tables, add};
use super::groups::Groups;
use super::metric_figures::MetricRow;
use super::metrics::Metrics;
use super::model::{Lines, Owner, Ranks, Report, SharedDevice};
use super::options::{By, Options};
use super::shapes::Properties;
use super::tally::{Remark, Tally};
use crate::recording::{DeviceKey, FORMAT_1_LACKS, Scan, WindowArgs};
use crate::text;

#[derive(Default)]
struct Sums {
    report: Report,
    tables: Tables,
    groups: Groups,
    devices: BTreeMap<DeviceKey, SharedDevice>,
    /// Of kernels with one name, those that spill the most.
    kernels: HashMap<String, Properties>,
    /// The calls that processes have counted as dropped in their own files.
    dropped: u64,
    losses: Losses,
    ranks: u64,
    elapsed: Spread,
    device: Spread,
}

struct Reader {
    scan: Scan,
    options: Options,
    endings: HashMap<String, Option<Ending>>,
    sums: Mutex<Sums>,
}

impl Report {
    pub(super) fn read(dir: &Path, options: Options, window: WindowArgs) -> Result<Self> {
        let scan = Scan::open(dir, window)?;
        let (mut sums, mut endings, mut lowest_rank) = (Sums::default(), HashMap::new(), u32::MAX);
        let (mut has_queries, mut has_samples, mut has_stacks) = (false, false, false);
        let losses = scan.each_run(|run| {
            has_queries |= run.metrics.is_some();
            has_samples |= run.sample.is_some();
            has_stacks |= run.stacks;
            sums.losses.extend(run.losses);
            sums.report.take_run(&run);
            if run.rank.unwrap_or(0) <= lowest_rank {
                (lowest_rank, sums.report.command) = (run.rank.unwrap_or(0), run.command);
            }
            endings.insert(run.id, run.ending);
        })?;
        sums.report.options = options;
        sums.report.incomplete.extend(losses);
        sums.report.notes.extend(window.note());
        sums.report.take_unseen(&scan.unseen()?);
        let reader = Reader {
            scan,
            options,
            endings,
            sums: sums.into(),
        };
        let scan = &reader.scan;
        scan.each_rank_in_parallel(|rank, files| reader.read_rank(rank, files))?;
        let mut report = std::mem::take(&mut *reader.sums()).finish(scan)?;
        if has_queries || has_samples {
            let owner = |process: &Identity, thread| Owner::of(options.by, process, thread);
            report.take_metrics(Metrics::read(scan, options.shapes, &owner)?, has_samples);
        }
        report.explain_empty_groups(has_stacks);
        if scan.found_damage() {
            let reason = "a part of the recording could not be read";
            report.incomplete.insert(reason.to_owned());
        }
        report.warnings = reader.scan.finish();
        report.complete = report.incomplete.is_empty();
        Ok(report)
    }

    fn take_metrics(&mut self, metrics: Metrics<Owner>, has_samples: bool) {
        let Metrics { totals, rows } = metrics;
        let mut by_key = BTreeMap::<_, MetricRow>::new();
        for ((_, key), row) in &rows {
            by_key.entry(key).or_default().merge(row);
        }
        let key = |name: &Arc<str>, shape| Key {
            name: Arc::clone(name),
            shape,
        };
        for line in &mut self.lines.device {
            line.metrics = by_key
                .get(&key(&line.name, line.shape))
                .map(|it| it.line().into());
        }
        let has_owners = matches!(self.options.by, Some(By::Process | By::Thread | By::Rank));
        for group in self.groups.iter_mut().flatten().filter(|_| has_owners) {
            for line in &mut group.lines.device {
                let row = rows.get(&(group.owner.clone(), key(&line.name, line.shape)));
                line.metrics = row.map(|it| it.line().into());
            }
        }
        self.take_metric_totals(totals, has_samples);
    }
}

impl Sums {
    fn finish(self, scan: &Scan) -> Result<Report> {
        let (mut report, ranks) = (self.report, self.ranks);
        report.groups = report
            .options
            .by
            .map(|by| self.groups.finish(by, scan))
            .transpose()?;
        report.devices = self.devices.into_values().collect();
        report
            .busy
            .sort_by(|a, b| (a.rank, &a.host, a.pid).cmp(&(b.rank, &b.host, b.pid)));
        report.take_losses(self.dropped, self.losses);
        report.lines = Lines::new(self.tables, ranks);
        report.ranks = (ranks > 0).then(|| Ranks {
            count: ranks,
            elapsed: self.elapsed.balance(ranks),
            device: self.device.balance(ranks),
        });
        let mut demangled = HashMap::new();
        for line in report.all_lines().flat_map(|it| &mut it.device) {
            let name = demangled.entry(Arc::clone(&line.name));
            line.demangled = Some(Arc::clone(
                name.or_insert_with_key(|it| text::demangled(it).into()),
            ));
            line.properties = self.kernels.get(&*line.name).copied();
        }
        Ok(report)
    }

    fn take_devices_and_kernels(&mut self, process: &Identity, tally: &Tally) {
        for (&handle, name) in tally.busy.devices() {
            let mut device = tally.facts.device(process, handle);
            device.model.get_or_insert_with(|| name.to_string());
            let shared = self
                .devices
                .entry(device.key.clone())
                .or_insert_with(|| SharedDevice {
                    device: device.clone(),
                    host: process.host.clone(),
                    ranks: BTreeSet::new(),
                    processes: 0,
                });
            // Processes may number the devices differently, and they are read in any order.
            shared.device = device.min(shared.device.clone());
            shared.ranks.extend(process.rank);
            shared.processes += 1;
        }
        for kernel in tally.facts.kernels() {
            let known = self
                .kernels
                .entry(kernel.name.clone())
                .or_insert(kernel.into());
            *known = Properties::from(kernel).max(*known);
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
        let (mut sums, elapsed_ns) = (self.sums(), last_ns.saturating_sub(first_ns));
        sums.tables.merge(&tables, rank);
        // Format 1 has no wall time, nor has a launch that has not ended.
        sums.report.wall_ns = sums.report.wall_ns.max(elapsed_ns);
        if let Some(rank) = rank {
            sums.ranks += 1;
            sums.elapsed.push(rank, elapsed_ns);
            sums.device.push(rank, tables.device.total_ns());
        }
        if self.options.by == Some(By::Rank) {
            sums.groups.add_rank(rank, tables);
        }
        Ok(())
    }

    /// Adds a process to its rank's tables, and returns the end of its last call or command.
    fn read_process(&self, process: &Process, rank_tables: &mut Tables) -> Result<u64> {
        let (identity, mut was_in_a_call) = (&process.identity, false);
        let mut tally = Tally::of(&self.scan, process, self.options, |remark| {
            let report = &mut self.sums().report;
            match remark {
                Remark::InProgress(call) => {
                    was_in_a_call = true;
                    report.in_progress.insert(call);
                }
                Remark::Note(note) => report.notes.insert(note),
            }
        })?;
        tally
            .tables
            .values()
            .for_each(|it| rank_tables.merge(it, None));
        self.sums().take_devices_and_kernels(identity, &tally);
        let busy = std::mem::take(&mut tally.busy).finish(identity, &tally.facts);

        let mut sums = self.sums();
        if let Some(by) = self.options.by {
            sums.groups.add_process(by, identity, &mut tally);
        }
        add(&mut sums.dropped, process.dropped);
        sums.losses.extend(process.losses);
        let (report, who) = (&mut sums.report, text::process(identity));
        report.processes += 1;
        report.threads += tally.threads;
        report.commands.merge(&tally.commands);
        report.notes.extend(tally.facts.note());
        report.notes.extend(
            tally
                .facts
                .note_on_kernels()
                .filter(|_| self.options.shapes),
        );
        if process.version == 1 && self.options.need_format_2() {
            report.notes.insert(FORMAT_1_LACKS.into());
        }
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
