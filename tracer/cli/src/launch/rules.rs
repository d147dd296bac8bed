//! The values of `--inject`, `--only`, `--except`, `--max-size` and `--sample`.

use level_zero::api::describe::Type;
use level_zero::{ApiId, ze};
use zetrace_format::{Injection, SampleRequest};

use crate::text::names;
use crate::text::parse::{nanos, quantity};

const SHAPE: &str = "a rule is FUNCTION[:error=NAME][:delay=TIME][:when=N|N+|N..M]";

/// Reads a rule such as `zeMemAllocDevice:error=OUT_OF_DEVICE_MEMORY:when=3`.
pub(crate) fn injection(text: &str) -> Result<Injection, String> {
    let mut parts = text.split(':');
    let name = parts.next().unwrap_or_default();
    let known = ApiId::ALL.iter().map(|id| id.name());
    let function = ApiId::from_name(name).ok_or_else(|| names::unknown("function", name, known))?;
    let (mut rule, mut seen) = (Injection::default(), Vec::new());
    rule.function = name.to_owned();
    for part in parts {
        let (key, value) = part.split_once('=').ok_or(SHAPE)?;
        if seen.contains(&key) {
            return Err(format!("{key} is given twice"));
        }
        seen.push(key);
        match key {
            "error" => rule.error = Some(error(function, value)?),
            "delay" => rule.delay_ns = delay(value)?,
            "when" => (rule.first, rule.last) = when(value)?,
            _ => return Err(names::unknown("key", key, ["error", "delay", "when"])),
        }
    }
    match rule.error.is_some() || seen.contains(&"delay") {
        true => Ok(rule),
        false => Err(format!("it has neither an error nor a delay; {SHAPE}")),
    }
}

fn error(function: ApiId, name: &str) -> Result<u32, String> {
    let results: Type = function.returns();
    if results.name() != "ze_result_t" {
        return Err(format!(
            "{function} returns no result code, so it can only be delayed"
        ));
    }
    let bare = |name: &'_ str| {
        let name = name.to_ascii_uppercase();
        let name = name.strip_prefix("ZE_RESULT_").unwrap_or(&name);
        name.strip_prefix("ERROR_").unwrap_or(name).to_owned()
    };
    let known: Vec<_> = results
        .enumerators()
        .map(|it| (bare(it.name()), it.value()))
        .collect();
    let wanted = bare(name);
    let number = || u32::from_str_radix(name.strip_prefix("0x")?, 16).ok();
    let named = known.iter().find(|it| it.0 == wanted).map(|it| it.1);
    match named.or_else(number) {
        Some(value) if !ze::Result(value).is_failure() => Err(format!(
            "{} is no error: the call's outputs would stay unwritten",
            ze::Result(value)
        )),
        Some(value) => Ok(value),
        None => Err(names::unknown(
            "error",
            &wanted,
            known.iter().map(|it| &*it.0),
        )),
    }
}

fn when(text: &str) -> Result<(u64, Option<u64>), String> {
    let number = |text: &str| text.parse().ok().filter(|&it: &u64| it > 0);
    let range = || match text.strip_suffix('+') {
        Some(first) => Some((number(first)?, None)),
        None => {
            let (first, last) = text.split_once("..").unwrap_or((text, text));
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then_some((first, Some(last)))
        }
    };
    range().ok_or_else(|| format!("when={text:?} is not N, N+ or N..M, with calls counted from 1"))
}

fn delay(text: &str) -> Result<u64, String> {
    nanos(text).ok_or_else(|| format!("delay={text:?} is not a time such as 250us, 5ms or 1.5s"))
}

/// Reads a request such as `ComputeBasic:100us`.
pub(crate) fn sample(text: &str) -> Result<SampleRequest, String> {
    let (group, period) = text.split_once(':').unwrap_or((text, "50us"));
    // The driver takes the period as 32 bits of nanoseconds.
    let period_ns = nanos(period).filter(|it| (1000..=4_000_000_000).contains(it));
    Ok(SampleRequest {
        group: group.to_owned(),
        period_ns: period_ns
            .ok_or_else(|| format!("the period {period:?} is not a time from 1us to 4s"))?,
        has_stalls: false,
    })
}

/// Checks that a pattern fits some function.
pub(crate) fn pattern(text: &str) -> Result<String, String> {
    let known = ApiId::ALL.iter().map(|id| id.name());
    match known.clone().any(|name| names::matches(text, name)) {
        true => Ok(text.to_owned()),
        false => Err(names::unknown("function", text, known)),
    }
}

/// Reads a size such as `500M`.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let upper = text.to_ascii_uppercase();
    let bare = upper.strip_suffix("IB").or(upper.strip_suffix('B'));
    let units = [
        ("", 1),
        ("K", 1 << 10),
        ("M", 1 << 20),
        ("G", 1 << 30),
        ("T", 1 << 40),
    ];
    match quantity(bare.unwrap_or(&upper), &units) {
        Some(size @ 4096..) => Ok(size),
        Some(_) => Err("the least that can hold a call is 4K".to_owned()),
        None => Err("it is not a size such as 64K, 500M or 1.5G".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rule_gives_its_error_delay_and_calls() {
        let read = |text: &str| {
            let rule = injection(&format!("zeInit:{text}")).unwrap();
            (rule.error, rule.delay_ns, rule.first, rule.last)
        };
        let lost = Some(0x7000_0001);
        assert_eq!(read("error=DEVICE_LOST:when=3"), (lost, 0, 3, Some(3)));
        assert_eq!(
            read("error=ZE_RESULT_ERROR_DEVICE_LOST"),
            (lost, 0, 0, None)
        );
        assert_eq!(read("when=2+:error=0x70000001"), (lost, 0, 2, None));
        assert_eq!(read("delay=1.5ms:when=2..4"), (None, 1_500_000, 2, Some(4)));
    }

    #[test]
    fn bad_rule_names_its_fault() {
        for (rule, fault) in [
            ("zeInit", "neither"),
            ("zeInit:when=1", "neither"),
            ("zeInit:error", "a rule is"),
            ("zeInit:eror=DEVICE_LOST", "error"),
            ("zeInit:error=SUCCESS", "no error"),
            ("zeInit:error=WARNING_DROPPED_DATA", "no error"),
            ("zeInit:delay=5", "not a time"),
            ("zeInit:delay=-5s", "not a time"),
            ("zeInit:delay=1s:delay=2s", "twice"),
            ("zeInit:delay=1s:when=0", "from 1"),
            ("zeInit:delay=1s:when=3..2", "from 1"),
            ("zerGetDefaultContext:error=DEVICE_LOST", "no result code"),
        ] {
            let error = injection(rule).unwrap_err();
            assert!(error.contains(fault), "{rule}: {error}");
        }
    }

    #[test]
    fn sizes_count_in_powers_of_two() {
        let sizes = ["4096", "64k", "1.5GiB", "2MB"].map(|it| size(it).unwrap());
        assert_eq!(sizes, [4096, 1 << 16, 3 << 29, 2 << 20]);
        for bad in ["", "1", "-1M", "M", "1X", "99999999999T"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }
}
