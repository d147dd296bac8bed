//! One timeline for processes whose hosts each have a clock of their own.

use zetrace_format::Identity;

/// Offsets that differ by more belong to two machines with one name, or to two boots.
const SAME_CLOCK_NS: i128 = 1_000_000_000;

/// A process's time as one of the whole recording. Viewers and SQL take signed numbers, and a damaged file can hold any.
#[inline]
pub(crate) fn shifted(time_ns: u64, shift: i128) -> u64 {
    (i128::from(time_ns) + shift).clamp(0, 1 << 62) as u64
}

/// For each process, what to add to its times so that they count from the start of the first.
///
/// A host's processes share a clock, so they get one shift and stay exact among themselves.
pub(crate) fn shifts<'a>(processes: impl IntoIterator<Item = &'a Identity>) -> Vec<i128> {
    let processes: Vec<_> = processes.into_iter().collect();
    let to_1970 = |it: &&Identity| i128::from(it.started_unix_ns) - i128::from(it.started_ns);
    let mut offsets: Vec<_> = processes.iter().map(to_1970).collect();

    // The time of day is read after the monotonic clock, so a host's smallest offset is the most exact.
    let mut order: Vec<_> = (0..processes.len()).collect();
    order.sort_by_key(|&index| (&processes[index].host, offsets[index]));
    for (&last, &index) in order.iter().zip(order.iter().skip(1)) {
        if processes[last].host == processes[index].host
            && offsets[index] - offsets[last] <= SAME_CLOCK_NS
        {
            offsets[index] = offsets[last];
        }
    }

    let start = |(it, offset): (&&Identity, &i128)| i128::from(it.started_ns) + offset;
    let origin = processes.iter().zip(&offsets).map(start).min().unwrap_or(0);
    offsets.iter().map(|offset| offset - origin).collect()
}
