//! The tracks of one process, which are made as they are first used.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use zetrace_format::{Identity, MetricValues};

use super::counters::Counters;
use super::lanes::Lanes;
use super::sink::{Counter, Sink, Track};
use crate::recording::{Facts, clocks};
use crate::text;

/// Linux gives out ids below this.
const FIRST_SYNTHETIC_ID: u32 = 1 << 22;

/// Unique ids. Two hosts may use the same process or thread id, and viewers would merge the two.
#[derive(Default)]
pub(super) struct Ids {
    taken: HashSet<u32>,
    synthetic: u32,
}

impl Ids {
    fn claim(&mut self, id: u32) -> u32 {
        if (1..FIRST_SYNTHETIC_ID).contains(&id) && self.taken.insert(id) {
            id
        } else {
            self.next_synthetic()
        }
    }

    fn next_synthetic(&mut self) -> u32 {
        self.synthetic += 1;
        FIRST_SYNTHETIC_ID + self.synthetic
    }
}

pub(super) struct Tracks<'a> {
    sink: &'a mut dyn Sink,
    ids: &'a mut Ids,
    /// The process's own id, and its id in the timeline.
    pid: u32,
    process: u32,
    shift: i128,
    threads: BTreeMap<u32, Track>,
    lanes: HashMap<String, (Lanes, Vec<Track>)>,
    counters: HashMap<String, Track>,
    metrics: Counters,
}

impl<'a> Tracks<'a> {
    pub(super) fn new(
        sink: &'a mut dyn Sink,
        ids: &'a mut Ids,
        identity: &Identity,
        shift: i128,
    ) -> io::Result<Self> {
        let process = ids.claim(identity.pid);
        sink.process(process, &text::process(identity))?;
        Ok(Self {
            sink,
            ids,
            pid: identity.pid,
            process,
            shift,
            threads: BTreeMap::new(),
            lanes: HashMap::new(),
            counters: HashMap::new(),
            metrics: Counters::default(),
        })
    }

    pub(super) fn sink(&mut self) -> &mut dyn Sink {
        self.sink
    }

    /// A time of the process, as one of the timeline.
    pub(super) fn time(&self, time_ns: u64) -> u64 {
        clocks::shifted(time_ns, self.shift)
    }

    /// The track of this process that has this [`Track::id`].
    pub(super) fn with_id(&self, id: u64) -> Track {
        Track {
            process: self.process,
            id: id as u32,
        }
    }

    pub(super) fn thread(&mut self, thread: u32) -> io::Result<Track> {
        if let Some(known) = self.threads.get(&thread) {
            return Ok(*known);
        }
        let id = if thread == self.pid {
            self.process
        } else {
            self.ids.claim(thread)
        };
        let track = self.with_id(id.into());
        self.threads.insert(thread, track);
        self.sink.thread(track, &format!("thread {thread}"))?;
        Ok(track)
    }

    /// Gives each thread the last name that it had.
    pub(super) fn name_threads(&mut self, facts: &Facts) -> io::Result<()> {
        for (thread, track) in &self.threads {
            match facts.threads().get(thread) {
                // A viewer shows the id beside the name.
                Some(name) if track.id == *thread => self.sink.thread(*track, name)?,
                Some(name) => self
                    .sink
                    .thread(*track, &format!("{name} (thread {thread})"))?,
                None => {}
            }
        }
        Ok(())
    }

    /// A track with this name that is free from `start` to `end`. Further ones are marked `(2)`, `(3)` and so on.
    pub(super) fn lane(&mut self, name: &str, start: u64, end: u64) -> io::Result<Track> {
        if !self.lanes.contains_key(name) {
            self.lanes.insert(name.into(), Default::default());
        }
        let (lanes, tracks) = self.lanes.get_mut(name).expect("it has just been put in");
        let lane = lanes.place(start, end);
        if lane == tracks.len() {
            let more = if lane == 0 {
                String::new()
            } else {
                format!(" ({})", lane + 1)
            };
            tracks.push(Track {
                process: self.process,
                id: self.ids.next_synthetic(),
            });
            self.sink.thread(tracks[lane], &format!("{name}{more}"))?;
        }
        Ok(tracks[lane])
    }

    /// Gives the counter with this name a value.
    pub(super) fn count(&mut self, name: &str, time: u64, value: f64) -> io::Result<()> {
        let known = self.counters.get(name).copied();
        let track = known.unwrap_or_else(|| {
            let id = self.ids.next_synthetic();
            let track = self.with_id(id.into());
            *self.counters.entry(name.into()).or_insert(track)
        });
        let is_first = known.is_none();
        self.sink.counter(&Counter {
            track,
            name,
            is_first,
            time,
            value,
        })
    }

    pub(super) fn sample(
        &mut self,
        time_ns: u64,
        tile: u32,
        values: &MetricValues,
    ) -> io::Result<()> {
        let (place, process) = ((self.time(time_ns), tile), self.process);
        let new_track = || Track {
            process,
            id: self.ids.next_synthetic(),
        };
        self.metrics.write(self.sink, new_track, place, values)
    }
}
