//! Rows for the executions of one engine, or for ranges. They may overlap, and those of one track must not.

use std::collections::{BTreeMap, BTreeSet};

/// A lane remembers this many executions. The gaps between older ones count as taken.
const REMEMBERED: usize = 1024;
/// Further lanes are reused only in order, or a burst of overlaps would take quadratic time.
const SEARCHED: usize = 64;

#[derive(Default)]
pub(super) struct Lanes {
    /// For each lane, the end of each execution by its start.
    searched: Vec<BTreeMap<u64, u64>>,
    /// The other lanes, by the end of their last execution.
    further: BTreeSet<(u64, usize)>,
}

impl Lanes {
    /// The lane for an execution, from 0. A new lane has the next number.
    pub(super) fn place(&mut self, start: u64, end: u64) -> usize {
        // Viewers keep events of equal time in the file's order, so it may touch only earlier ones.
        let is_free = |lane: &BTreeMap<u64, u64>| {
            let last = lane.range(..=end).next_back();
            last.is_none_or(|(_, &last_end)| last_end <= start)
        };
        let index = self
            .searched
            .iter()
            .position(is_free)
            .unwrap_or(self.searched.len());
        if index == SEARCHED {
            let free = self.further.first().copied().filter(|it| it.0 <= start);
            let free = free.and_then(|it| self.further.take(&it));
            let index = free.map_or(SEARCHED + self.further.len(), |it| it.1);
            self.further.insert((end, index));
            return index;
        }
        self.searched
            .resize_with(self.searched.len().max(index + 1), BTreeMap::new);
        let lane = &mut self.searched[index];
        lane.insert(start, end);
        if lane.len() > REMEMBERED
            && let (Some((first, _)), Some((_, last))) = (lane.pop_first(), lane.pop_first())
        {
            lane.insert(first, last);
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn executions_that_do_not_overlap_share_a_lane_in_either_order() {
        let mut lanes = Lanes::default();
        assert!((1000..9000).all(|at| lanes.place(at * 10, at * 10 + 10) == 0));
        assert_eq!(lanes.place(5, 8), 0);
        assert_eq!(lanes.searched[0].len(), REMEMBERED);
    }

    #[test]
    fn no_lane_holds_two_that_overlap() {
        let (mut lanes, mut placed) = (Lanes::default(), Vec::new());
        for step in 0..4000u64 {
            let start = step * 7919 % 1000 + step * 20;
            let end = start + [0, 3, 50, 9000][step as usize % 4];
            placed.push((lanes.place(start, end), start, end));
        }
        placed.sort_unstable();
        assert!(placed[placed.len() - 1].0 > SEARCHED);
        assert!(
            placed
                .windows(2)
                .all(|it| it[0].0 != it[1].0 || it[0].2 <= it[1].1)
        );
    }
}
