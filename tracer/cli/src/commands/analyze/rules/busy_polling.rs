//! `busy-polling`: a thread that asks again and again whether the device is done, and does nothing else.

use std::collections::BTreeMap;

use anyhow::Result;
use level_zero::ze;
use serde_json::json;

use crate::commands::analyze::finding::{Context, Finding, Rule, SeenCall, Sum};
use crate::recording::meanings::Meaning;
use crate::text::{count, duration};

/// A poll that takes longer, with the time before it, has slept or worked in between.
const MAX_PERIOD_NS: u64 = 20_000;
const MIN_POLLS: u64 = 1000;

#[derive(Default)]
pub(super) struct BusyPolling {
    /// By function.
    polls: BTreeMap<usize, Sum>,
    /// When the last poll that found nothing returned.
    last_end_ns: Option<u64>,
}

impl Rule for BusyPolling {
    fn wants(&self, _: usize, meaning: Meaning) -> bool {
        meaning.waits()
    }

    fn call(&mut self, seen: &SeenCall<'_>) -> Result<()> {
        let call = seen.call;
        let Some(end) = call
            .end
            .filter(|it| it.result == u64::from(ze::Result::NOT_READY.0))
        else {
            return Ok(());
        };
        let is_next = self.last_end_ns.replace(end.time_ns) == Some(seen.previous_end_ns);
        let since_ns = if is_next {
            seen.previous_end_ns
        } else {
            call.start_ns
        };
        let spent_ns = end.time_ns.saturating_sub(since_ns);
        if (is_next || call.count() > 1) && spent_ns / call.count() <= MAX_PERIOD_NS {
            self.polls
                .entry(call.function)
                .or_default()
                .add(call.count(), spent_ns, seen.stack);
        }
        Ok(())
    }

    fn finish(self: Box<Self>, context: &Context<'_>) -> Result<Vec<Finding>> {
        let finding = |(&function, sum): (&usize, &Sum)| Finding {
            rule: "busy-polling",
            subject: context.process.schema().functions[function].name.clone(),
            wasted_ns: sum.total_ns(),
            evidence: vec![format!(
                "{} calls found the device not ready, with no other call between them, and kept a core busy for {}.",
                count(sum.count()),
                duration(sum.total_ns())
            )],
            figures: json!({"polls": sum.count()}),
            advice: "Wait once with a synchronize call and a long timeout, or do other work between polls.",
            stack: sum.heaviest(context.stacks),
        };
        Ok(self
            .polls
            .iter()
            .filter(|it| it.1.count() >= MIN_POLLS)
            .map(finding)
            .collect())
    }
}
