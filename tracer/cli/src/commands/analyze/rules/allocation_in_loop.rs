//! `allocation-in-loop`: memory that is freed, only to be allocated again with about the same size.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;
use zetrace_format::Schema;

use crate::commands::analyze::finding::{Context, Finding, Rule, SeenCall, Sum};
use crate::recording::allocations::{Allocations, Change};
use crate::recording::meanings::Meaning;
use crate::recording::origins::Stacks;
use crate::text::{bytes, count, duration};

/// The least number of allocations that could have used a freed one.
const MIN_REPEATS: u64 = 16;
/// A program with a few phases allocates its buffers a few times.
const MIN_ROUNDS: u64 = 4;

pub(super) struct AllocationInLoop(Allocations);

impl AllocationInLoop {
    pub(super) fn new(schema: &Schema) -> Self {
        let mut allocations = Allocations::default();
        allocations.begin_process(schema);
        Self(allocations)
    }
}

/// The allocations of one kind on one device whose sizes round up to one power of two.
#[derive(Default)]
struct Class {
    /// With the time of their frees.
    calls: Sum,
    alive: u64,
    most_alive: u64,
    largest: u64,
}

impl Rule for AllocationInLoop {
    fn wants(&self, function: usize, _: Meaning) -> bool {
        self.0.wants(function)
    }

    fn call(&mut self, seen: &SeenCall<'_>) -> Result<()> {
        self.0.push(seen.thread, seen.call)
    }

    fn finish(self: Box<Self>, _: &Context<'_>) -> Result<Vec<Finding>> {
        let (mut classes, mut stacks) = (BTreeMap::<_, Class>::new(), Stacks::default());
        self.0.replay(|_, change, it| {
            let key = (it.memory, it.device, it.bytes.checked_next_power_of_two());
            let (class, stack) = (
                classes.entry(key).or_default(),
                it.stack.as_ref().map(|it| stacks.number(it)),
            );
            match change {
                Change::Allocated => {
                    class.calls.add(1, it.call_ns, stack);
                    class.alive += 1;
                    (class.most_alive, class.largest) = (
                        class.most_alive.max(class.alive),
                        class.largest.max(it.bytes),
                    );
                }
                Change::Freed { call_ns } => {
                    class.calls.add(0, call_ns, stack);
                    class.alive -= 1;
                }
                Change::Left => {}
            }
            Ok(())
        })?;

        let mut by_memory = BTreeMap::<_, Vec<Class>>::new();
        for ((memory, ..), class) in classes {
            let (made, needed) = (class.calls.count(), class.most_alive);
            if made - needed >= MIN_REPEATS && made / needed >= MIN_ROUNDS {
                by_memory.entry(memory).or_default().push(class);
            }
        }
        let findings = by_memory.into_iter().filter_map(|(memory, classes)| {
            let wasted = |it: &Class| it.calls.time_without(it.most_alive);
            let sum = |of: &dyn Fn(&Class) -> u64| classes.iter().map(of).fold(0, u64::saturating_add);
            let (made, needed) = (sum(&|it| it.calls.count()), sum(&|it| it.most_alive));
            let (total_ns, largest) = (sum(&|it| it.calls.total_ns()), classes.iter().map(|it| it.largest).max()?);
            Some(Finding {
                rule: "allocation-in-loop",
                subject: format!("{} memory", memory.name()),
                wasted_ns: sum(&wasted),
                evidence: vec![format!(
                    "{} allocations of up to {} and their frees took {}. Keeping {} would have served them all.",
                    count(made), bytes(largest), duration(total_ns), count(needed)
                )],
                figures: json!({"allocations": made, "needed": needed, "max_bytes": largest, "total_ns": total_ns}),
                advice: "Allocate the buffers once, before the loop, or keep freed ones in a pool.",
                stack: classes.iter().max_by_key(|it| wasted(it))?.calls.heaviest(stacks.values()),
            })
        });
        Ok(findings.collect())
    }
}
