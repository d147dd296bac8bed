//! Percentiles of durations, in bounded memory.

use hdrhistogram::Histogram;

/// A histogram takes some kilobytes, and a report may have very many rows with few durations each.
const FEW: usize = 128;
/// A histogram takes no more than this.
const MAX_NS: u64 = 1 << 61;

pub(super) enum Distribution {
    /// Each duration with its count.
    Few(Vec<(u64, u64)>),
    /// It rounds up, by less than 1%.
    Many(Box<Histogram<u64>>),
}

impl Default for Distribution {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl Distribution {
    #[inline]
    pub(super) fn add(&mut self, nanos: u64, count: u64) {
        match self {
            Self::Few(few) if few.len() < FEW => few.push((nanos, count)),
            _ => self
                .histogram()
                .record_n(nanos.min(MAX_NS), count)
                .expect("it grows as needed"),
        }
    }

    #[inline]
    fn histogram(&mut self) -> &mut Histogram<u64> {
        if let Self::Few(few) = self {
            let few = std::mem::take(few);
            self.make_histogram(few);
        }
        match self {
            Self::Many(histogram) => histogram,
            Self::Few(_) => unreachable!("it has just been replaced"),
        }
    }

    #[cold]
    fn make_histogram(&mut self, few: Vec<(u64, u64)>) {
        *self = Self::Many(Box::new(Histogram::new(2).expect("two digits are allowed")));
        few.into_iter()
            .for_each(|(nanos, count)| self.add(nanos, count));
    }

    pub(super) fn merge(&mut self, other: &Self) {
        match other {
            Self::Few(few) => few
                .iter()
                .for_each(|&(nanos, count)| self.add(nanos, count)),
            Self::Many(other) => self.histogram().add(&**other).expect("it grows as needed"),
        }
    }

    /// The least duration that this percentage of all do not exceed.
    pub(super) fn percentile(&self, percent: u64) -> Option<u64> {
        let mut few = match self {
            Self::Many(histogram) => {
                return Some(histogram.value_at_quantile(percent as f64 / 100.0));
            }
            Self::Few(few) => few.clone(),
        };
        few.sort_unstable();
        let (all, mut seen) = (few.iter().map(|it| it.1).sum::<u64>(), 0);
        let reaches = |&(_, count): &(u64, u64)| {
            seen += count;
            seen * 100 >= all * percent
        };
        few.into_iter().find(reaches).map(|it| it.0)
    }
}
