//! The hardware metrics of each row, from a second pass over the recording, one host at a time.
//!
//! A sample belongs to each command that was running on its tile in the middle of its period, in any
//! process of its host. A stall belongs to the kernel of the sampling process with the nearest address below.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use zetrace_format::{
    Command, Event, Identity, MetricEvent, MetricGroup, MetricValues, Process, Timing,
};

use super::figures::Key;
use super::metric_figures::{MetricRow, MetricTotals};
use crate::recording::Scan;
use crate::recording::sorter::Sorter;

/// The rows by their owners and names. An owner is what `--by` keeps apart.
pub(super) struct Metrics<O> {
    pub(super) totals: MetricTotals,
    pub(super) rows: BTreeMap<(O, Key), MetricRow>,
}

/// A timed command, in a sorter and while it runs.
#[derive(Clone, Copy)]
struct Running {
    end_ns: u64,
    row: usize,
    tile: Option<u64>,
}

/// The first word of an entry of a sorter.
const COMMAND: u64 = 0;
const SAMPLE: u64 = 1;

struct Reader<'a, O> {
    scan: &'a Scan,
    /// The owner of what a thread of a process has appended.
    owner: &'a dyn Fn(&Identity, Option<u32>) -> O,
    with_shapes: bool,
    totals: MetricTotals,
    rows: Vec<MetricRow>,
    indices: BTreeMap<(O, Key), usize>,
    /// The rows of the current process, by name and thread.
    recent: HashMap<(Key, Option<u32>), usize>,
    /// Of the current host: each group that was sampled, and each GPU's commands and samples by time.
    groups: Vec<Arc<MetricGroup>>,
    gpus: BTreeMap<String, Sorter>,
    entry: Vec<u64>,
}

/// What a process has said of its devices and kernels.
#[derive(Default)]
struct Names {
    devices: HashMap<u64, (String, Option<u32>)>,
    /// By address, and then by the time from which the kernel was there.
    kernels: BTreeMap<u64, BTreeMap<u64, Arc<str>>>,
}

impl Names {
    fn kernel_at(&self, address: u64, time_ns: u64) -> Option<(u64, &Arc<str>)> {
        let mut below = self.kernels.range(..=address).rev();
        below.find_map(|(start, made)| {
            Some((address - start, made.range(..=time_ns).next_back()?.1))
        })
    }
}

impl<O: Ord + Clone> Metrics<O> {
    pub(super) fn read(
        scan: &Scan,
        with_shapes: bool,
        owner: &dyn Fn(&Identity, Option<u32>) -> O,
    ) -> Result<Self> {
        let mut reader = Reader {
            scan,
            owner,
            with_shapes,
            totals: MetricTotals::default(),
            rows: Vec::new(),
            indices: BTreeMap::new(),
            recent: HashMap::new(),
            groups: Vec::new(),
            gpus: BTreeMap::new(),
            entry: Vec::new(),
        };
        for paths in scan.files_by_host()?.values() {
            paths
                .iter()
                .try_for_each(|it| reader.read_process(&reader.scan.reopen(it)?))?;
            for sorter in std::mem::take(&mut reader.gpus).into_values() {
                reader.attribute(sorter)?;
            }
            reader.groups.clear();
        }
        let take = |(key, index): (_, usize)| (key, std::mem::take(&mut reader.rows[index]));
        Ok(Self {
            rows: reader.indices.into_iter().map(take).collect(),
            totals: reader.totals,
        })
    }
}

impl<O: Ord + Clone> Reader<'_, O> {
    fn row(&mut self, process: &Process, key: Key, thread: Option<u32>) -> usize {
        if self.recent.len() > 1024 {
            self.recent.clear();
        }
        *self
            .recent
            .entry((key, thread))
            .or_insert_with_key(|(key, _)| {
                let key = ((self.owner)(&process.identity, thread), key.clone());
                *self.indices.entry(key).or_insert_with(|| {
                    self.rows.push(MetricRow::default());
                    self.rows.len() - 1
                })
            })
    }

    fn read_process(&mut self, process: &Process) -> Result<()> {
        let (mut names, mut query) = (Names::default(), None);
        self.recent.clear();
        self.scan.reread_all(process, |event| {
            match event {
                Event::Metric(MetricEvent::Device {
                    handle, tile, gpu, ..
                }) => {
                    names.devices.insert(*handle, (gpu.clone(), *tile));
                }
                Event::Metric(MetricEvent::Code {
                    time_ns,
                    address,
                    name,
                    ..
                }) => {
                    let made = names.kernels.entry(*address).or_default();
                    made.insert(*time_ns, name.as_str().into());
                }
                Event::Metric(it @ MetricEvent::Query { .. }) => {
                    self.add_query(process, query.replace(it.clone()), None);
                }
                Event::Command(command) => self.add_query(process, query.take(), Some(command)),
                Event::Metric(MetricEvent::Gap { .. }) => self.totals.gaps += 1,
                _ => {}
            }
            Ok(())
        })?;
        self.add_query(process, query, None);
        // Only a process that was to be sampled names its devices.
        if names.devices.is_empty() {
            return Ok(());
        }
        self.scan.reread_all(process, |event| match event {
            Event::Command(command) => self.add_command(process, &names, command),
            Event::Metric(&MetricEvent::Sample {
                time_ns,
                tile,
                address,
                ref values,
                ..
            }) => {
                self.totals.add_sample(&values.group);
                let Some(address) = address else {
                    return self.add_sample(time_ns, tile, values);
                };
                if let Some((offset, name)) = names.kernel_at(address, time_ns) {
                    let row = self.row(process, Key::named(Arc::clone(name)), None);
                    self.rows[row].add_stalls(offset, values);
                    self.totals.attributed += 1;
                }
                Ok(())
            }
            _ => Ok(()),
        })
    }

    /// A query has the shape of the command that follows it, unless that found no room.
    fn add_query(&mut self, process: &Process, query: Option<MetricEvent>, next: Option<&Command>) {
        if let Some(MetricEvent::Query {
            name,
            thread,
            values,
            ..
        }) = query
        {
            let command = next.filter(|it| it.name == name);
            let key = command.map_or(Key::named(name), |it| Key::of(it, self.with_shapes));
            let row = self.row(process, key, Some(thread));
            self.totals.add_query(&values);
            self.rows[row].add_query(&values);
        }
    }

    fn push(&mut self, gpu: &str, time_ns: u64, words: impl Iterator<Item = u64>) -> Result<()> {
        self.entry.clear();
        self.entry.extend(words);
        match self.gpus.get_mut(gpu) {
            Some(sorter) => sorter.push_words(time_ns, &self.entry),
            None => self
                .gpus
                .entry(gpu.to_owned())
                .or_default()
                .push_words(time_ns, &self.entry),
        }
    }

    fn add_command(&mut self, process: &Process, names: &Names, command: &Command) -> Result<()> {
        let (Timing::Timed { start_ns, end_ns }, Some((gpu, tile))) =
            (&command.timing, names.devices.get(&command.device))
        else {
            return Ok(());
        };
        let row = self.row(
            process,
            Key::of(command, self.with_shapes),
            Some(command.thread),
        );
        let words = [
            COMMAND,
            *end_ns,
            row as u64,
            tile.map_or(0, |it| u64::from(it) + 1),
        ];
        self.push(gpu, *start_ns, words.into_iter())
    }

    fn add_sample(&mut self, time_ns: u64, tile: u32, values: &MetricValues) -> Result<()> {
        let group = &values.group;
        if !self.groups.last().is_some_and(|it| Arc::ptr_eq(it, group)) {
            self.groups.push(Arc::clone(group));
        }
        let middle_ns = time_ns.saturating_add(group.period_ns.unwrap_or(0) / 2);
        let words = [SAMPLE, self.groups.len() as u64 - 1, tile.into()].into_iter();
        let numbers = values.numbers.iter().map(|it| it.to_f64().to_bits());
        self.push(
            group.gpu.as_deref().unwrap_or_default(),
            middle_ns,
            words.chain(numbers),
        )
    }

    /// Goes through one GPU's commands and samples in the order of time.
    fn attribute(&mut self, sorter: Sorter) -> Result<()> {
        let (mut running, mut owners) = (Vec::<Running>::new(), Vec::new());
        sorter.finish_words(|time_ns, words| {
            // With many commands running at once, each new one must not cost a look at all.
            if words[0] == SAMPLE || running.len() == running.capacity() {
                running.retain(|it| it.end_ns > time_ns);
            }
            match *words {
                [COMMAND, end_ns, row, tile] => running.push(Running {
                    end_ns,
                    row: row as usize,
                    tile: tile.checked_sub(1),
                }),
                [SAMPLE, group, tile, ref numbers @ ..] => {
                    let on_tile = running
                        .iter()
                        .filter(|it| it.tile.is_none_or(|own| own == tile));
                    owners.clear();
                    // The time of a command on several tiles is that of the first.
                    owners.extend(on_tile.map(|it| (it.row, it.tile.is_none() && tile > 0)));
                    owners.sort_unstable();
                    owners.dedup_by_key(|it| it.0);
                    self.totals.attributed += u64::from(!owners.is_empty());
                    self.totals.shared += u64::from(owners.len() > 1);
                    for &(row, is_further_tile) in &owners {
                        let numbers = numbers.iter().map(|it| f64::from_bits(*it));
                        self.rows[row].add_sample(
                            &self.groups[group as usize],
                            numbers,
                            is_further_tile,
                        );
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }
}
