//! A counter track for each sampled metric of each tile.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use zetrace_format::{MetricGroup, MetricValues, Summary};

use super::sink::{Counter, Sink, Track};

/// A counter's track, and its last value. Its name, which may be long, is not kept for each tile.
type Last = (Track, f64);

/// The counters of one process.
#[derive(Default)]
pub(super) struct Counters {
    /// The index of a group is in the names of its tracks, and tells GPUs apart.
    groups: Vec<Arc<MetricGroup>>,
    /// By group, tile and metric.
    tracks: HashMap<(usize, u32, usize), Last>,
}

impl Counters {
    /// Writes the values that have changed. A viewer holds a counter's value until the next.
    pub(super) fn write(
        &mut self,
        sink: &mut dyn Sink,
        mut new_track: impl FnMut() -> Track,
        (time, tile): (u64, u32),
        MetricValues { group, numbers, .. }: &MetricValues,
    ) -> io::Result<()> {
        let gpu = (self.groups.iter())
            .position(|it| Arc::ptr_eq(it, group))
            .unwrap_or_else(|| {
                self.groups.push(Arc::clone(group));
                self.groups.len() - 1
            });
        for (index, (metric, number)) in group.metrics.iter().zip(numbers).enumerate() {
            let value = number.to_f64();
            if metric.summary == Summary::None || !value.is_finite() {
                continue;
            }
            let entry = self.tracks.entry((gpu, tile, index));
            let (track, last) = entry.or_insert_with(|| (new_track(), f64::NAN));
            let previous = std::mem::replace(last, value);
            if previous != value {
                sink.counter(&Counter {
                    track: *track,
                    name: &format!("GPU {gpu} tile {tile} {} ({})", metric.name, metric.unit),
                    is_first: previous.is_nan(),
                    time,
                    value,
                })?;
            }
        }
        Ok(())
    }
}
