//! `small-groups`: a hardware thread runs items of one group only, so a small group leaves its other SIMD lanes unused.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::json;

use crate::commands::analyze::finding::{Context, Finding, Rule, SeenCommand, Sum};
use crate::text::{count, counted, duration};

/// For a recording that does not have the kernel's own.
const USUAL_SIMD_WIDTH: u64 = 16;
const MAX_SIMD_WIDTH: u64 = 64;
/// A group is small if it fills at most one in this many lanes.
const LANES_FOR_EACH_ITEM: u64 = 4;
/// With fewer groups there is too little work to fill the lanes anyway.
const MIN_GROUPS: u64 = 32;

#[derive(Default)]
pub(super) struct SmallGroups {
    /// By kernel and size of group, with the most groups of any launch.
    launches: FxHashMap<(Arc<str>, [u32; 3]), (Sum, u64)>,
}

fn product(sizes: [u32; 3]) -> u64 {
    sizes
        .iter()
        .fold(1, |product, &it| product.saturating_mul(it.into()))
}

impl Rule for SmallGroups {
    fn command(&mut self, seen: &SeenCommand<'_>) -> Result<()> {
        let command = seen.command;
        let (items, groups) = (product(command.group_size), product(command.groups));
        if (1..=MAX_SIMD_WIDTH / LANES_FOR_EACH_ITEM).contains(&items) && groups >= MIN_GROUPS {
            let (sum, most) = self
                .launches
                .entry((Arc::clone(&command.name), command.group_size))
                .or_default();
            sum.add(1, seen.duration_ns(), seen.stack);
            *most = groups.max(*most);
        }
        Ok(())
    }

    fn finish(self: Box<Self>, context: &Context<'_>) -> Result<Vec<Finding>> {
        // A kernel has one finding: that of its worst size.
        let mut findings = BTreeMap::<_, Finding>::new();
        for ((name, size @ [x, y, z]), (sum, groups)) in self.launches {
            let known = context.facts.kernel(&name).map(|it| u64::from(it.simd));
            let (items, width) = (
                product(size),
                known.filter(|&it| it > 0).unwrap_or(USUAL_SIMD_WIDTH),
            );
            let wasted_ns = sum.total_ns() / width * width.saturating_sub(items);
            let is_worst = findings
                .get(&name)
                .is_none_or(|it| it.wasted_ns < wasted_ns);
            if items * LANES_FOR_EACH_ITEM > width || !is_worst {
                continue;
            }
            let (launches, took) = (counted(sum.count(), "execution"), duration(sum.total_ns()));
            let finding = Finding {
                rule: "small-groups",
                subject: name.to_string(),
                wasted_ns,
                evidence: vec![format!(
                    "{launches} with up to {} groups of {x}×{y}×{z} took {took}, and used {items} of {width} SIMD lanes.",
                    count(groups)
                )],
                figures: json!({"executions": sum.count(), "total_ns": sum.total_ns(), "group_size": size, "groups": groups, "simd_width": width}),
                advice: "Use groups that are a multiple of the SIMD width, such as those of zeKernelSuggestGroupSize.",
                stack: sum.heaviest(context.stacks),
            };
            findings.insert(name, finding);
        }
        Ok(findings.into_values().collect())
    }
}
