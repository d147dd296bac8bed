//! Making chosen calls fail, or slow.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use level_zero::{ApiId, Call, TracerBuilder, ze};
use zetrace_format::Injection;
use zetrace_format::write::unnoticed;

pub(crate) fn tracer(builder: TracerBuilder, injections: &'static [Injection]) -> TracerBuilder {
    let rules: Vec<_> = injections
        .iter()
        .map(|rule| (ApiId::from_name(&rule.function), rule, AtomicU64::new(0)))
        .collect();
    let inject = move |call: &Call<'_>| {
        let mut error = None;
        for (_, rule, calls) in rules.iter().filter(|(id, ..)| *id == Some(call.id())) {
            if (rule.first..=rule.last.unwrap_or(u64::MAX))
                .contains(&(calls.fetch_add(1, Relaxed) + 1))
            {
                unnoticed(|| std::thread::sleep(Duration::from_nanos(rule.delay_ns)));
                error = error.or(rule.error.map(ze::Result));
            }
        }
        error
    };
    let builder = builder.only(|id| injections.iter().any(|rule| rule.function == id.name()));
    // Any mechanism can delay a call.
    match injections.iter().any(|rule| rule.error.is_some()) {
        true => builder.fail_every(inject),
        false => builder.before_every(move |call| _ = inject(call)),
    }
}
