//! `repeated-builds`: the same module is built again for the same device.

use std::hash::BuildHasher;

use anyhow::Result;
use level_zero::ApiId;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::json;
use zetrace_format::{Call, Fact, Value};

use crate::commands::analyze::finding::{Context, Finding, Rule, SeenCall, Sum};
use crate::recording::meanings::{self, Meaning};
use crate::text::{bytes, count, duration};

/// A second build alone counts only if it takes this long.
const MIN_BUILDS: u64 = 3;
const LONG_NS: u64 = 100_000_000;

/// A call of `zeModuleCreate` that succeeded.
struct Build {
    /// A hash of its context, its device, and what the recording has of its input: the size and the first bytes.
    call: u64,
    bytes: u64,
    duration_ns: u64,
    stack: Option<usize>,
}

#[derive(Default)]
pub(super) struct RepeatedBuilds {
    /// The last build, until the fact with the hash of its whole input comes.
    pending: Option<Build>,
    /// By the call's hash and that of the whole input, which format 1 lacks. With the size of the input.
    builds: FxHashMap<(u64, Option<u64>), (Sum, u64)>,
}

/// There is none if an extension or specialisation constants make the input unknown.
fn describe(call: &Call<'_>) -> Option<(u64, u64)> {
    let desc = meanings::argument(call, "desc")?;
    let member = |name| meanings::member(&desc, name);
    let constants = member("pConstants").and_then(|it| meanings::member(it, "numConstants"));
    let is_extended = member("pNext").is_some_and(|it| !matches!(it, Value::Pointer(0)));
    if is_extended || constants.and_then(meanings::scalar).unwrap_or(0) > 0 {
        return None;
    }
    let input = ["format", "inputSize", "pInputModule", "pBuildFlags"]
        .map(|it| member(it).map(Value::to_string));
    let handles = ["hContext", "hDevice"].map(|it| meanings::number(call, it));
    Some((
        FxBuildHasher.hash_one((handles, input)),
        meanings::scalar(member("inputSize")?)?,
    ))
}

impl RepeatedBuilds {
    fn add_pending(&mut self, whole_input: Option<u64>) {
        if let Some(build) = self.pending.take() {
            let (sum, bytes) = self.builds.entry((build.call, whole_input)).or_default();
            sum.add(1, build.duration_ns, build.stack);
            *bytes = build.bytes;
        }
    }
}

impl Rule for RepeatedBuilds {
    fn wants(&self, _: usize, meaning: Meaning) -> bool {
        meaning.is(ApiId::zeModuleCreate)
    }

    fn call(&mut self, seen: &SeenCall<'_>) -> Result<()> {
        self.add_pending(None);
        self.pending =
            describe(seen.call)
                .filter(|_| !seen.call.is_error())
                .map(|(call, bytes)| Build {
                    call,
                    bytes,
                    duration_ns: seen.call.duration_ns(),
                    stack: seen.stack,
                });
        Ok(())
    }

    fn fact(&mut self, fact: &Fact) {
        if let Fact::Build(hash) = fact {
            self.add_pending(Some(*hash));
        }
    }

    fn finish(mut self: Box<Self>, context: &Context<'_>) -> Result<Vec<Finding>> {
        self.add_pending(None);
        let is_repeated = |sum: &Sum| sum.count() >= MIN_BUILDS || sum.time_without(1) >= LONG_NS;
        let repeated = Vec::from_iter(self.builds.iter().filter(|(_, (sum, _))| is_repeated(sum)));
        let Some(((_, whole_input), (worst, size))) = repeated
            .iter()
            .max_by_key(|(key, it)| (it.0.total_ns(), **key))
        else {
            return Ok(Vec::new());
        };
        let (builds, took) = (count(worst.count()), duration(worst.total_ns()));
        let mut evidence = vec![format!(
            "One module of {} was built {builds} times, in {took}.",
            bytes(*size)
        )];
        if repeated.len() > 1 {
            evidence.push(format!(
                "In all, {} modules were built repeatedly.",
                count(repeated.len() as u64)
            ));
        }
        if whole_input.is_none() {
            evidence.push("This recording has only their sizes and first 256 bytes, so the inputs may differ.".into());
        }
        Ok(vec![Finding {
            rule: "repeated-builds",
            subject: ApiId::zeModuleCreate.name().into(),
            wasted_ns: repeated
                .iter()
                .fold(0, |sum, (_, it)| sum.saturating_add(it.0.time_without(1))),
            evidence,
            figures: json!({"builds": worst.count(), "input_bytes": size, "modules": repeated.len()}),
            advice: "Build each module once, and keep it and its kernels.",
            stack: worst.heaviest(context.stacks),
        }])
    }
}
