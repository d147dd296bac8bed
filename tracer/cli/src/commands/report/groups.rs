//! The groups of `--by`. Those of a device, a site or a range span processes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use zetrace_format::{Identity, Stack};

use super::figures::Tables;
use super::model::{Group, Owner};
use super::options::By;
use super::tally::{Part, RangeTimes, Tally};
use crate::recording::sources::Sources;
use crate::recording::{Device, DeviceKey, Scan};

#[derive(Default)]
pub(super) struct Groups {
    finished: Vec<Group>,
    /// What has no rank, no site or no range.
    rest: Option<Tables>,
    devices: BTreeMap<DeviceKey, (Device, String, Tables)>,
    stacks: HashMap<Arc<Stack>, Tables>,
    ranges: BTreeMap<Arc<str>, (RangeTimes, Tables)>,
}

impl Groups {
    /// Takes the tables out of a process's tally. A rank's come later, through [`add_rank`](Self::add_rank).
    pub(super) fn add_process(&mut self, by: By, process: &Identity, tally: &mut Tally) {
        for (part, tables) in std::mem::take(&mut tally.tables) {
            match (by, part) {
                (By::Process, _) => self
                    .finished
                    .push(Group::new(Owner::of(Some(by), process, None), tables)),
                (_, Part::Thread(id)) => self
                    .finished
                    .push(Group::new(Owner::of(Some(by), process, Some(id)), tables)),
                (_, Part::Device(handle)) => {
                    let device = tally.facts.device(process, handle);
                    let new = || (device.clone(), process.host.clone(), Tables::default());
                    let (known, _, sum) =
                        self.devices.entry(device.key.clone()).or_insert_with(new);
                    *known = device.min(known.clone());
                    sum.merge(&tables, None);
                }
                (_, Part::Stack(number)) => {
                    let stack = Arc::clone(&tally.origins.stacks()[number]);
                    self.stacks.entry(stack).or_default().merge(&tables, None);
                }
                // A range that is open twice, as in a recursion, counts once.
                (_, Part::Ranges(number)) => {
                    for name in BTreeSet::from_iter(tally.origins.paths()[number].iter()) {
                        self.ranges
                            .entry(Arc::clone(name))
                            .or_default()
                            .1
                            .merge(&tables, None);
                    }
                }
                (By::Site | By::Range, Part::Rest) => {
                    self.rest.get_or_insert_default().merge(&tables, None)
                }
                (_, Part::Rest) => {}
            }
        }
        for (name, times) in std::mem::take(&mut tally.ranges) {
            self.ranges.entry(name).or_default().0.merge(times);
        }
    }

    pub(super) fn add_rank(&mut self, rank: Option<u32>, tables: Tables) {
        match rank {
            None => self.rest.get_or_insert_default().merge(&tables, None),
            Some(_) => self.finished.push(Group::new(
                Owner {
                    rank,
                    ..Owner::default()
                },
                tables,
            )),
        }
    }

    /// Sites and ranges come with the most device time first, and the others by their owners.
    pub(super) fn finish(self, by: By, scan: &Scan) -> Result<Vec<Group>> {
        let (mut groups, mut sites) = (self.finished, BTreeMap::<_, Tables>::new());
        groups.extend(self.rest.map(|it| Group::new(Owner::default(), it)));
        for (device, host, tables) in self.devices.into_values() {
            let (device, host) = (Some(device.into()), Some(host));
            groups.push(Group::new(
                Owner {
                    device,
                    host,
                    ..Owner::default()
                },
                tables,
            ));
        }
        let sources = Sources::new(scan, self.stacks.keys())?;
        for (stack, tables) in self.stacks {
            sites
                .entry(sources.site(&stack))
                .or_default()
                .merge(&tables, None);
        }
        for (site, tables) in sites {
            let site = site.map(Box::new);
            groups.push(Group::new(
                Owner {
                    site,
                    ..Owner::default()
                },
                tables,
            ));
        }
        for (name, (times, tables)) in self.ranges {
            let owner = Owner {
                range: Some(name),
                ..Owner::default()
            };
            groups.push(Group {
                range_times: Some(times),
                ..Group::new(owner, tables)
            });
        }
        groups.sort_by(|a, b| a.owner.cmp(&b.owner));
        if matches!(by, By::Site | By::Range) {
            groups.sort_by_key(|it| std::cmp::Reverse((it.lines.device_ns, it.lines.api_ns)));
        }
        Ok(groups)
    }
}
