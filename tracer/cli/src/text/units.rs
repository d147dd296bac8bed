//! Numbers in units that can be taken in at a glance.

/// Three digits, in the first of `units` that needs no more. Each unit is `step` of the one before.
fn scaled(mut number: f64, step: f64, mut units: &[&str]) -> String {
    let is_whole = number < 999.5;
    while number >= 999.5 && units.len() > 1 {
        (number, units) = (number / step, &units[1..]);
    }
    let decimals = match number {
        _ if is_whole => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{number:.decimals$} {}", units[0])
}

/// As in `1.25 ms`.
pub(crate) fn duration(nanos: u64) -> String {
    scaled(nanos as f64, 1000.0, &["ns", "µs", "ms", "s"])
}

/// As in `64.0 MiB`.
pub(crate) fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// As in `12.5 GB/s`. It is empty if no bytes moved, or no time passed.
pub(crate) fn bandwidth(bytes: u64, nanos: u64) -> String {
    if bytes == 0 || nanos == 0 {
        return String::new();
    }
    let units = ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"];
    scaled(bytes as f64 * 1e9 / nanos as f64, 1000.0, &units)
}

pub(crate) fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// As in `1,234,567`.
pub(crate) fn count(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", count(thousands), number % 1000),
    }
}

/// As in `1 call` or `2 processes`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_gives_a_fourth_digit() {
        let times = [
            0,
            999,
            1000,
            9_996,
            99_960,
            999_499,
            999_500,
            7_200_000_000_000,
        ];
        let shown = [
            "0 ns", "999 ns", "1.00 µs", "10.0 µs", "100 µs", "999 µs", "1.00 ms", "7200 s",
        ];
        assert_eq!(times.map(duration), shown);
        assert_eq!(
            [64, 1024, 3 << 29].map(bytes),
            ["64 B", "1.00 KiB", "1.50 GiB"]
        );
        assert_eq!(
            [999, 1000, 1_002_003].map(count),
            ["999", "1,000", "1,002,003"]
        );
    }
}
