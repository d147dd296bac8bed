//! Metric groups, their activation, and the handles of query pools, queries and streamers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use level_zero_api::{ze, zet};

use super::device::Device;
use crate::counters::{self, Domain, GROUPS};
use crate::engine::{Query, TILES};
use crate::handles::{HandleTable, Header};
use crate::refusal::{Result, ensure, invalid};

/// A root device, and some of its tiles.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Tiles {
    pub(crate) device: u32,
    pub(crate) range: Range<usize>,
}

impl Tiles {
    pub(crate) fn of(device: Device) -> Self {
        let own = |(_, tile)| tile as usize..tile as usize + 1;
        Self {
            device: device.index,
            range: device.parent.map_or(0..TILES, own),
        }
    }

    pub(crate) fn overlap(&self, other: &Self) -> bool {
        self.device == other.device && self.range.clone().any(|it| other.range.contains(&it))
    }
}

/// A group of one device or sub-device.
pub(crate) struct MetricGroup {
    pub(crate) kind: &'static counters::Group,
    pub(crate) owner: Tiles,
    pub(crate) metrics: Vec<zet::MetricHandle>,
}

pub(crate) struct QueryPool {
    pub(crate) tiles: Tiles,
    pub(crate) count: u32,
}

pub(crate) struct QuerySlot {
    pub(crate) pool: zet::MetricQueryPoolHandle,
    pub(crate) query: Arc<Query>,
}

pub(crate) struct Metrics {
    /// The root devices on which metrics are enabled.
    enabled: BTreeSet<u32>,
    /// They are made when a device's groups are first listed.
    pub(crate) groups: HandleTable<zet::MetricGroupHandle, MetricGroup>,
    pub(crate) metrics: HandleTable<zet::MetricHandle, &'static counters::Metric>,
    pub(crate) pools: HandleTable<zet::MetricQueryPoolHandle, QueryPool>,
    pub(crate) queries: HandleTable<zet::MetricQueryHandle, QuerySlot>,
    pub(crate) streamers: HandleTable<zet::MetricStreamerHandle, (Tiles, Domain)>,
    /// By root device, tile and domain.
    active: BTreeMap<(u32, usize, Domain), &'static counters::Group>,
}

impl Metrics {
    pub(crate) fn new(header: Header) -> Self {
        Self {
            enabled: BTreeSet::new(),
            groups: HandleTable::new(header),
            metrics: HandleTable::new(header),
            pools: HandleTable::new(header),
            queries: HandleTable::new(header),
            streamers: HandleTable::new(header),
            active: BTreeMap::new(),
        }
    }

    pub(crate) fn enable(&mut self, device: u32) {
        self.enabled.insert(device);
    }

    pub(crate) fn disable(&mut self, device: u32) -> Result {
        let reason = "a metric group of the device is active";
        let in_use = invalid(reason).with_code(ze::Result::ERROR_HANDLE_OBJECT_IN_USE);
        ensure(self.active.keys().all(|it| it.0 != device), in_use)?;
        self.enabled.remove(&device);
        Ok(())
    }

    /// It has none unless its metrics are enabled.
    pub(crate) fn groups_of(&mut self, owner: &Tiles) -> Result<Vec<zet::MetricGroupHandle>> {
        if !self.enabled.contains(&owner.device) {
            return Ok(Vec::new());
        }
        let mut handles = Vec::new();
        for kind in GROUPS {
            let is_it = |it: &MetricGroup| it.owner == *owner && is_same(it.kind, kind);
            if let Some((handle, _)) = self.groups.iter().find(|(_, it)| is_it(it)) {
                handles.push(handle);
                continue;
            }
            let metrics = kind.words.iter().map(|&it| &kind.domain.metrics()[it]);
            let metrics = metrics.map(|it| self.metrics.insert(it));
            handles.push(self.groups.insert(MetricGroup {
                kind,
                owner: owner.clone(),
                metrics: metrics.collect::<Result<_>>()?,
            })?);
        }
        Ok(handles)
    }

    /// A group that may be used on these tiles: their own, or that of their root device.
    pub(crate) fn group_on(
        &self,
        handle: zet::MetricGroupHandle,
        tiles: &Tiles,
    ) -> Result<&'static counters::Group> {
        let MetricGroup { kind, owner, .. } = self.groups.get(handle)?;
        let fits = owner.overlap(tiles) && owner.range.len() >= tiles.range.len();
        ensure(fits, invalid("the metric group is of another device"))?;
        let disabled = invalid("metrics are disabled on the device");
        let disabled = disabled.with_code(ze::Result::ERROR_UNINITIALIZED);
        ensure(self.enabled.contains(&tiles.device), disabled).map(|()| *kind)
    }

    /// Replaces all that is active on these tiles. Of each domain, only the last group stays.
    pub(crate) fn activate(&mut self, tiles: &Tiles, handles: &[zet::MetricGroupHandle]) -> Result {
        let kinds = handles.iter().map(|&it| self.group_on(it, tiles));
        let kinds: Vec<_> = kinds.collect::<Result<_>>()?;
        let owner = |handle| self.groups.get(handle).map(|it| &it.owner);
        ensure(
            handles.iter().all(|&it| owner(it) == owner(handles[0])),
            invalid("groups of a root device and of its tile are mixed"),
        )?;
        (self.active).retain(|it, _| it.0 != tiles.device || !tiles.range.contains(&it.1));
        for (kind, tile) in kinds
            .iter()
            .flat_map(|it| tiles.range.clone().map(move |n| (it, n)))
        {
            self.active.insert((tiles.device, tile, kind.domain), kind);
        }
        Ok(())
    }

    pub(crate) fn is_active(&self, tiles: &Tiles, kind: &counters::Group) -> bool {
        let active = |tile| self.active.get(&(tiles.device, tile, kind.domain));
        (tiles.range.clone()).all(|tile| active(tile).is_some_and(|it| is_same(it, kind)))
    }

    pub(crate) fn has_streamer(&self, tiles: &Tiles, domain: Domain) -> bool {
        (self.streamers.iter()).any(|(_, it)| it.0.overlap(tiles) && it.1 == domain)
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = (&'static str, usize)> {
        (self.pools.live().chain(self.queries.live())).chain(self.streamers.live())
    }
}

fn is_same(one: &counters::Group, other: &counters::Group) -> bool {
    (one.name, one.is_time_based) == (other.name, other.is_time_based)
}
