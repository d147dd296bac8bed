//! Quantities that users type.

/// Reads a number with one of these units, each of which is so many of the smallest.
pub(crate) fn quantity(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let unit = text.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
    let number: f64 = text.strip_suffix(unit)?.parse().ok()?;
    let value = number * units.iter().find(|it| it.0 == unit)?.1 as f64;
    (value < u64::MAX as f64).then_some(value.round() as u64)
}

/// Reads a time such as `5ms`.
pub(crate) fn nanos(text: &str) -> Option<u64> {
    let units = [
        ("ns", 1),
        ("us", 1_000),
        ("µs", 1_000),
        ("ms", 1_000_000),
        ("s", 1_000_000_000),
        ("min", 60_000_000_000),
        ("h", 3_600_000_000_000),
    ];
    quantity(text, &units)
}

/// As [`nanos`], for an option. A number with no unit is in seconds.
pub(crate) fn time(text: &str) -> Result<u64, String> {
    let seconds = || quantity(text, &[("", 1_000_000_000)]);
    nanos(text)
        .or_else(seconds)
        .ok_or_else(|| "it is not a time such as 250ms, 1.5s or 10min".to_owned())
}
