//! `tiny-copies`, whose time is all overhead, and `pageable-copies`, which the driver cannot hand to the device as they are.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::json;
use zetrace_format::CommandKind;

use crate::commands::analyze::finding::{Context, Finding, Rule, SeenCommand, Sum};
use crate::text::{bandwidth, bytes, count, duration};

const TINY_BYTES: u64 = 4 << 10;
const MIN_TINY_COPIES: u64 = 100;
/// A smaller copy gains little from memory of the driver's.
const MIN_PAGEABLE_BYTES: u64 = 64 << 10;
/// Fewer are the program's start and end, unless they move this much.
const MIN_PAGEABLE_COPIES: u64 = 4;
const MANY_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Copies {
    /// By name, with their bytes.
    tiny: FxHashMap<Arc<str>, (Sum, u64)>,
    pageable: FxHashMap<Arc<str>, (Sum, u64)>,
    kernels: u64,
    device_ns: u64,
}

/// Whether a copy with a name such as `zeCommandListAppendMemoryCopy(M2D)` is between plain memory and a device.
fn is_pageable(name: &str) -> bool {
    ["(M2D)", "(D2M)", "(M2S)", "(S2M)", "(M)"]
        .iter()
        .any(|it| name.ends_with(it))
}

impl Rule for Copies {
    fn command(&mut self, seen: &SeenCommand<'_>) -> Result<()> {
        let command = seen.command;
        self.kernels += u64::from(command.kind == CommandKind::Kernel);
        self.device_ns = self.device_ns.saturating_add(seen.duration_ns());
        let table = match (command.kind, command.bytes) {
            (CommandKind::Copy, 1..=TINY_BYTES) => &mut self.tiny,
            (CommandKind::Copy, MIN_PAGEABLE_BYTES..) if is_pageable(&command.name) => {
                &mut self.pageable
            }
            _ => return Ok(()),
        };
        let (sum, moved) = table.entry(Arc::clone(&command.name)).or_default();
        sum.add(1, seen.cost_ns(), seen.stack);
        *moved = moved.saturating_add(command.bytes);
        Ok(())
    }

    fn finish(self: Box<Self>, context: &Context<'_>) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (name, (sum, moved)) in &self.tiny {
            let (copies, total_ns) = (sum.count(), sum.total_ns());
            // One number that is read back after each long kernel is no fault.
            let matters = copies > self.kernels || total_ns >= self.device_ns / 100;
            if copies >= MIN_TINY_COPIES && matters {
                let (mean, took) = (bytes(moved / copies), duration(total_ns));
                findings.push(Finding {
                    rule: "tiny-copies",
                    subject: name.to_string(),
                    wasted_ns: sum.time_without(1),
                    evidence: vec![format!("{} copies of {mean} on average took {took} to append and to run.", count(copies))],
                    figures: json!({"copies": copies, "bytes": moved, "total_ns": total_ns}),
                    advice: "Gather the data and copy it once, or pass small values as kernel arguments.",
                    stack: sum.heaviest(context.stacks),
                });
            }
        }
        for (name, (sum, moved)) in &self.pageable {
            let (copies, total_ns) = (sum.count(), sum.total_ns());
            if copies >= MIN_PAGEABLE_COPIES || *moved >= MANY_BYTES {
                let (size, took, rate) = (
                    bytes(*moved),
                    duration(total_ns),
                    bandwidth(*moved, total_ns),
                );
                findings.push(Finding {
                    rule: "pageable-copies",
                    subject: name.to_string(),
                    wasted_ns: total_ns / 2,
                    evidence: vec![
                        format!("{size} went through memory that the driver did not allocate, in {} of the copies.", count(copies)),
                        format!("They took {took} to append and to run ({rate}). Half of that is assumed to be waste."),
                    ],
                    figures: json!({"copies": copies, "bytes": moved, "total_ns": total_ns}),
                    advice: "Allocate the host's buffer with zeMemAllocHost or sycl::malloc_host, so that the device reads it directly.",
                    stack: sum.heaviest(context.stacks),
                });
            }
        }
        Ok(findings)
    }
}
