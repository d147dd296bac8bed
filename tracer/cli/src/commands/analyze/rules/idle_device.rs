//! `idle-device`: the *gaps* between a device's commands, and what the host was doing in them.
//!
//! The host is the thread that fed the device: the one whose commands ended the most idle time.
//! A gap is left out if the device may have been busy unseen, because of a pause or an untimed command.

use std::collections::BTreeMap;

use anyhow::Result;
use level_zero::api::Action;
use serde_json::json;
use zetrace_format::Command;

use crate::commands::analyze::finding::{Context, Finding, Rule, SeenCall, SeenCommand, Sum};
use crate::recording::TimeIndex;
use crate::recording::meanings::Meaning;
use crate::recording::origins::Numbered;
use crate::recording::sorter::Sorter;
use crate::text::{counted, duration, percent};

const MIN_IDLE_PERCENT: f64 = 30.0;
const MIN_IDLE_NS: u64 = 10_000_000;

/// Where a command ran, and who appended it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Source {
    device: u64,
    /// A command of a regular command list has none, because another thread may have submitted it.
    thread: Option<u32>,
    stack: Option<usize>,
}

#[derive(Default)]
pub(super) struct IdleDevice {
    sources: Numbered<Source>,
    /// By start: the number of its source, and its end if it was timed.
    commands: Sorter,
    /// How often each thread submitted regular command lists.
    submissions: BTreeMap<u32, u64>,
}

/// One device's time, as its commands come in order.
#[derive(Default)]
struct Usage {
    /// There is none before the first command, nor after one that was not timed.
    busy_until_ns: Option<u64>,
    last_end_ns: u64,
    busy_ns: u64,
    /// With the stacks of the commands that ended them.
    gaps: Sum,
    longest_gap_ns: u64,
    idle_ns_by_thread: BTreeMap<Option<u32>, u64>,
    /// From the start of each gap: its length, and the idle time before it.
    index: TimeIndex<2>,
}

impl Usage {
    fn push(
        &mut self,
        [start_ns, end_ns]: [u64; 2],
        Source { thread, stack, .. }: Source,
        context: &Context<'_>,
    ) -> Result<()> {
        if let Some(since_ns) = self.busy_until_ns.filter(|&it| it < start_ns) {
            let next_pause = context
                .pauses
                .get(context.pauses.partition_point(|it| it.end <= since_ns));
            if next_pause.is_none_or(|it| it.start >= start_ns) {
                let gap_ns = start_ns - since_ns;
                self.index
                    .push(0, since_ns, [gap_ns, self.gaps.total_ns()])?;
                self.gaps.add(1, gap_ns, stack);
                self.longest_gap_ns = self.longest_gap_ns.max(gap_ns);
                *self.idle_ns_by_thread.entry(thread).or_default() += gap_ns;
            }
        }
        self.busy_ns += end_ns.saturating_sub(start_ns.max(self.last_end_ns));
        self.last_end_ns = self.last_end_ns.max(end_ns);
        self.busy_until_ns = Some(self.last_end_ns);
        Ok(())
    }

    #[inline(always)]
    fn idle_ns_before(&mut self, time_ns: u64) -> Result<u64> {
        let gap = self.index.at(0, time_ns)?;
        Ok(gap.map_or(0, |(start_ns, [gap_ns, earlier_ns])| {
            earlier_ns + gap_ns.min(time_ns.saturating_sub(start_ns))
        }))
    }

    /// The idle time in which a thread was inside each function, the most first.
    fn calls_of(&mut self, thread: u32, context: &Context<'_>) -> Result<Vec<(String, u64)>> {
        let (process, functions) = (context.process, &context.process.schema().functions);
        let (mut inside, mut counted_until_ns) = (vec![0u64; functions.len()], 0);
        for (index, _) in process
            .threads()
            .iter()
            .enumerate()
            .filter(|it| it.1.id == thread)
        {
            let mut events = process.events(index).folded().without_commands();
            // No gap lies outside the window, so no call needs leaving out.
            events.each_span(process, |function, start_ns, end_ns| {
                // A callback's calls have been counted. A run of polls counts whole.
                let before_ns = self.idle_ns_before(start_ns.max(counted_until_ns))?;
                let idle_ns = self.idle_ns_before(end_ns)?.saturating_sub(before_ns);
                inside[function] = inside[function].saturating_add(idle_ns);
                counted_until_ns = end_ns.max(counted_until_ns);
                anyhow::Ok(())
            })?;
        }
        let called = functions.iter().zip(inside).filter(|it| it.1 > 0);
        let mut called =
            Vec::from_iter(called.map(|(function, idle_ns)| (function.name.clone(), idle_ns)));
        called.sort_by_key(|it| std::cmp::Reverse(it.1));
        Ok(called)
    }
}

impl Rule for IdleDevice {
    fn wants(&self, _: usize, meaning: Meaning) -> bool {
        matches!(meaning.action(), Action::Submit | Action::SubmitGraph)
    }

    fn call(&mut self, seen: &SeenCall<'_>) -> Result<()> {
        *self.submissions.entry(seen.thread).or_default() += 1;
        Ok(())
    }

    fn command(&mut self, seen: &SeenCommand<'_>) -> Result<()> {
        let command = seen.command;
        let source = self.sources.number(Source {
            device: command.device,
            thread: (command.submit_ns == command.append_ns).then_some(command.thread),
            stack: seen.stack,
        });
        self.commands
            .push_words(seen.span.start, &[source as u64, seen.span.end])
    }

    fn untimed_command(&mut self, command: &Command) -> Result<()> {
        let source = self.sources.number(Source {
            device: command.device,
            thread: None,
            stack: None,
        });
        self.commands
            .push_words(command.submit_ns, &[source as u64])
    }

    fn finish(self: Box<Self>, context: &Context<'_>) -> Result<Vec<Finding>> {
        let mut devices = BTreeMap::<u64, Usage>::new();
        self.commands.finish_words(|start_ns, words| {
            let source = self.sources.values()[words[0] as usize];
            let usage = devices.entry(source.device).or_default();
            match words.get(1) {
                Some(&end_ns) => usage.push([start_ns, end_ns], source, context)?,
                None => usage.busy_until_ns = None,
            }
            Ok(())
        })?;
        let submitter = self
            .submissions
            .iter()
            .max_by_key(|it| it.1)
            .map(|it| *it.0);
        let mut findings = Vec::new();
        for (handle, mut usage) in devices {
            let (idle_ns, gaps) = (usage.gaps.total_ns(), usage.gaps.count());
            let span_ns = idle_ns.saturating_add(usage.busy_ns);
            if idle_ns < MIN_IDLE_NS || percent(idle_ns, span_ns) < MIN_IDLE_PERCENT {
                continue;
            }
            let feeder = usage
                .idle_ns_by_thread
                .iter()
                .max_by_key(|it| it.1)
                .map(|it| *it.0);
            let thread = feeder
                .flatten()
                .or(submitter)
                .unwrap_or(context.process.identity.pid);
            let calls = usage.calls_of(thread, context)?;
            let outside_ns = calls
                .iter()
                .fold(idle_ns, |rest, it| rest.saturating_sub(it.1));
            let (meanwhile, advice) = explain(&calls, outside_ns, idle_ns, context.is_filtered);
            // Rounding must not claim that the device did nothing at all.
            let (share, longest) = (
                percent(idle_ns, span_ns).floor(),
                duration(usage.longest_gap_ns),
            );
            let inside = Vec::from_iter(
                calls
                    .iter()
                    .map(|(name, ns)| json!({"name": name, "idle_ns": ns})),
            );
            let stack = usage.gaps.heaviest(context.stacks);
            findings.push(Finding {
                rule: "idle-device",
                subject: context.facts.device(&context.process.identity, handle).label,
                wasted_ns: idle_ns,
                evidence: vec![
                    format!(
                        "It ran no command of this process for {share:.0}% of the {} from its first to its last, in {} of up to {longest}.",
                        duration(span_ns), counted(gaps, "gap")
                    ),
                    format!("Meanwhile thread {thread} was {meanwhile}."),
                ].into_iter().chain(stack.as_ref().map(|_| "The call site is the append that the device waited for the longest.".into())).collect(),
                figures: json!({
                    "span_ns": span_ns, "gaps": gaps, "longest_gap_ns": usage.longest_gap_ns,
                    "thread": thread, "outside_ns": outside_ns, "inside": inside,
                }),
                advice,
                stack,
            });
        }
        Ok(findings)
    }
}

/// The three places where the host spent the most idle time, and the advice for the first.
fn explain(
    calls: &[(String, u64)],
    outside_ns: u64,
    idle_ns: u64,
    is_filtered: bool,
) -> (String, &'static str) {
    let outside = if is_filtered {
        "outside the recorded calls"
    } else {
        "outside Level Zero"
    };
    let mut places = Vec::from_iter(
        calls
            .iter()
            .map(|(name, ns)| (Some(name), *ns))
            .chain([(None, outside_ns)]),
    );
    places.sort_by_key(|it| std::cmp::Reverse(it.1));
    let shown = places
        .iter()
        .take(3)
        .filter(|it| it.1 >= idle_ns / 100)
        .map(|&(name, ns)| {
            let place = name.map_or(outside.into(), |it| format!("inside {it}"));
            format!("{place} for {:.0}%", percent(ns, idle_ns))
        });
    let action = |name: &String| level_zero::ApiId::from_name(name).map(|it| it.meaning().action());
    let advice = match places[0].0.map(action) {
        None if is_filtered => {
            "Record without --only and --except, to see what the host was doing."
        }
        None => {
            "Append the next commands before the host starts its own work, so that both run at once."
        }
        Some(Some(Action::Synchronize | Action::QueryStatus)) => {
            "Wait less often: append more commands before each wait, and order them with events."
        }
        Some(Some(Action::Create | Action::Destroy)) => {
            "Create modules, memory and other objects ahead, and keep them."
        }
        Some(_) => {
            "Give each call more work: fewer and larger kernels, or a regular command list that is executed again."
        }
    };
    (Vec::from_iter(shown).join(", "), advice)
}
