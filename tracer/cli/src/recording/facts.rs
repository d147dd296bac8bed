//! What one process has recorded about its devices, queues, kernels, threads and pauses.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::Serialize;
use zetrace_format::{Fact, Identity, Kernel, Run};

/// A recording of format 1 has no facts, and one with `--host-only` has none of devices, queues or kernels.
#[derive(Default)]
pub(crate) struct Facts {
    devices: BTreeMap<u64, zetrace_format::Device>,
    /// By handle, and the time from which it meant that engine.
    engines: BTreeMap<(u64, u64), String>,
    kernels: HashMap<String, Kernel>,
    /// A name of several kernels with different properties.
    namesake: Option<String>,
    threads: BTreeMap<u32, String>,
    /// When the program paused or resumed itself, and whether it paused.
    switches: Vec<(u64, bool)>,
    commands_left_out: u64,
}

/// What tells a device from every other in a recording, whichever process uses it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeviceKey {
    host: String,
    pci: Option<String>,
    tile: Option<u32>,
    uuid: String,
    /// The process and the handle, if nothing else is known.
    private: Option<(u32, u64)>,
}

/// A device, as the outputs show it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Device {
    #[serde(skip)]
    pub(crate) key: DeviceKey,
    /// As in `GPU 0 tile 1`, or `device 0x5a10` if nothing is known.
    pub(crate) label: String,
    pub(crate) model: Option<String>,
    pub(crate) pci: Option<String>,
    pub(crate) tile: Option<u32>,
    pub(crate) uuid: Option<String>,
    pub(crate) driver: Option<String>,
}

impl Device {
    /// As in `GPU 0 tile 1 (0000:3a:00.0)`.
    pub(crate) fn with_address(&self) -> String {
        match &self.pci {
            Some(pci) => format!("{} ({pci})", self.label),
            None => self.label.clone(),
        }
    }
}

impl Facts {
    pub(super) fn take(&mut self, thread: u32, fact: &Fact) {
        match fact {
            Fact::Device(it) => _ = self.devices.insert(it.handle, it.clone()),
            Fact::Queue(it) => {
                if self.engine(it.handle, it.time_ns) != Some(&it.engine) {
                    self.engines
                        .insert((it.handle, it.time_ns), it.engine.clone());
                }
            }
            Fact::Kernel(it) => {
                let figures = |it: &Kernel| (it.spill, it.private, it.local, it.simd);
                let known = self
                    .kernels
                    .entry(it.name.clone())
                    .or_insert_with(|| it.clone());
                if figures(known) != figures(it) {
                    self.namesake = Some(it.name.clone());
                    *known = std::cmp::max_by_key(known.clone(), it.clone(), figures);
                }
            }
            Fact::ThreadName(name) => _ = self.threads.insert(thread, name.clone()),
            Fact::Collection { time_ns, is_paused } => self.switches.push((*time_ns, *is_paused)),
            Fact::Build(_) => {}
        }
    }

    pub(super) fn leave_out_command(&mut self) {
        self.commands_left_out += 1;
    }

    /// The commands that have a record outside the window.
    pub(crate) fn commands_left_out(&self) -> u64 {
        self.commands_left_out
    }

    pub(crate) fn device(&self, process: &Identity, handle: u64) -> Device {
        let known = self.devices.get(&handle);
        let label = known.map_or(format!("device {handle:#x}"), |it| match it.tile {
            Some(tile) => format!("{} {} tile {tile}", it.kind, it.index),
            None => format!("{} {}", it.kind, it.index),
        });
        let (pci, tile) = (
            known.and_then(|it| it.pci.clone()),
            known.and_then(|it| it.tile),
        );
        let uuid = known.map(|it| it.uuid.clone());
        Device {
            key: DeviceKey {
                host: process.host.clone(),
                pci: pci.clone(),
                tile,
                uuid: uuid.clone().unwrap_or_default(),
                private: known.is_none().then_some((process.pid, handle)),
            },
            label,
            model: known.map(|it| it.name.clone()),
            pci,
            tile,
            uuid,
            driver: known.map(|it| it.driver.clone()),
        }
    }

    /// The root device of a tile, if the process has one.
    pub(crate) fn root_of(&self, tile: u64) -> Option<u64> {
        let tile = self.devices.get(&tile).filter(|it| it.tile.is_some())?;
        let mut roots = self.devices.values().filter(|it| it.tile.is_none());
        roots
            .find(|it| (&it.kind, it.index) == (&tile.kind, tile.index))
            .map(|it| it.handle)
    }

    pub(crate) fn device_handles(&self) -> impl Iterator<Item = u64> {
        self.devices.keys().copied()
    }

    /// The engine that a queue or an immediate command list had at this time, as in `compute 0`.
    pub(crate) fn engine(&self, queue: u64, time_ns: u64) -> Option<&str> {
        let earlier = self.engines.range((queue, 0)..=(queue, time_ns));
        earlier.into_iter().next_back().map(|it| it.1.as_str())
    }

    /// Of the kernels with this name, the one that spills the most.
    pub(crate) fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.get(name)
    }

    pub(crate) fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.kernels.values()
    }

    /// The name of each thread, by its id.
    pub(crate) fn threads(&self) -> &BTreeMap<u32, String> {
        &self.threads
    }

    /// What a reader must be told, if the program has paused itself.
    pub(crate) fn note(&self) -> Option<String> {
        let note = "the program paused its own recording, through ITT or PTI_ENABLE_COLLECTION";
        self.switches.iter().any(|it| it.1).then(|| note.into())
    }

    /// What a reader of the kernels' properties must be told.
    pub(crate) fn note_on_kernels(&self) -> Option<String> {
        let name = crate::text::short(self.namesake.as_ref()?);
        Some(format!(
            "some kernels share a name, such as {name}; the properties are of the one that spills the most"
        ))
    }

    /// Whether the process may have released something unseen, because of a filter or a pause after its start.
    pub(crate) fn may_lack_releases(&self, process: &Identity, run: Option<&Run>) -> bool {
        run.is_some_and(|it| !it.only.is_empty() || !it.except.is_empty())
            || self
                .pauses(run)
                .iter()
                .any(|it| it.start > process.started_ns)
    }

    /// When the process was not recorded, in order and apart. A pause that never ended lasts until `u64::MAX`.
    pub(crate) fn pauses(&self, run: Option<&Run>) -> Vec<Range<u64>> {
        let mut switches = self.switches.clone();
        switches.sort_unstable();
        let first_resume = switches.iter().find(|it| !it.1).map_or(u64::MAX, |it| it.0);
        let mut pauses = Vec::new();
        for pause in run.iter().flat_map(|it| &it.pauses) {
            let end = pause.end_ns.unwrap_or(u64::MAX);
            pauses.push(
                pause.start_ns..if pause.is_initial {
                    end.min(first_resume)
                } else {
                    end
                },
            );
        }
        let ends = switches.iter().skip(1).map(|it| it.0).chain([u64::MAX]);
        let own = switches.iter().zip(ends).filter(|(switch, _)| switch.1);
        pauses.extend(own.map(|(switch, end)| switch.0..end));
        pauses.retain(|it| !it.is_empty());
        pauses.sort_by_key(|it| it.start);
        pauses.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
        pauses
    }
}
