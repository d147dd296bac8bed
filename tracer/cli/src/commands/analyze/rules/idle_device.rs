//! `idle-device`: the *gaps* between a device's commands, and what the host was doing in them.
//!
//! The host is the thread that fed the device: the one whose commands ended the most idle time.
//! A gap is left out if the device may have been busy unseen, because of a pause or an untimed command.

use std::collections::BTreeMap;

use anyhow::Result;
use level_zero::api::Action;
use serde_json::json;
use zetrace_format::{Command, Event};

use crate::commands::analyze::finding::{Context, Finding, Rule, SeenCall, SeenCommand, Sum};
use crate::recording::TimeIndex;
use crate::recording::meanings::Meaning;
use crate::recording::sorter::Sorter;
use crate::text::{counted, duration, percent};

const MIN_IDLE_PERCENT: f64 = 30.0;
const MIN_IDLE_NS: u64 = 10_000_000;
/// In place of the thread of a command on a regular command list, which another thread may have submitted.
const SUBMITTER: u64 = u64::MAX;
const NO_STACK: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct IdleDevice {
    /// By start: the device, and if the command was timed its end, its thread and its stack.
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
    idle_ns_by_thread: BTreeMap<u64, u64>,
    /// From the start of each gap: its length, and the idle time before it.
    index: TimeIndex<2>,
}

impl Usage {
    fn push(
        &mut self,
        start_ns: u64,
        [end_ns, thread, stack]: [u64; 3],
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
                self.gaps
                    .add(1, gap_ns, (stack != NO_STACK).then_some(stack as usize));
                self.longest_gap_ns = self.longest_gap_ns.max(gap_ns);
                *self.idle_ns_by_thread.entry(thread).or_default() += gap_ns;
            }
        }
        self.busy_ns += end_ns.saturating_sub(start_ns.max(self.last_end_ns));
        self.last_end_ns = self.last_end_ns.max(end_ns);
        self.busy_until_ns = Some(self.last_end_ns);
        Ok(())
    }

    #[inline]
    fn idle_ns_before(&mut self, time_ns: u64) -> Result<u64> {
        let gap = self.index.at(0, time_ns)?;
        Ok(gap.map_or(0, |(start_ns, [gap_ns, earlier_ns])| {
            earlier_ns + gap_ns.min(time_ns.saturating_sub(start_ns))
        }))
    }

    /// The idle time in which a thread was inside each function, the most first.
    fn calls_of(&mut self, thread: u64, context: &Context<'_>) -> Result<Vec<(String, u64)>> {
        let (process, functions) = (context.process, &context.process.schema().functions);
        let (mut inside, mut counted_until_ns) = (vec![0u64; functions.len()], 0);
        for (index, _) in process
            .threads()
            .iter()
            .enumerate()
            .filter(|it| u64::from(it.1.id) == thread)
        {
            context.scan.reread(process, index, |event| {
                if let Event::Call(call) = event
                    && let Some(end) = call.end
                {
                    // A callback's calls have been counted. A run of polls counts whole.
                    let before_ns = self.idle_ns_before(call.start_ns.max(counted_until_ns))?;
                    let idle_ns = self.idle_ns_before(end.time_ns)?.saturating_sub(before_ns);
                    inside[call.function] = inside[call.function].saturating_add(idle_ns);
                    counted_until_ns = end.time_ns.max(counted_until_ns);
                }
                Ok(())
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
        let thread = if command.submit_ns == command.append_ns {
            command.thread.into()
        } else {
            SUBMITTER
        };
        let stack = seen.stack.map_or(NO_STACK, |it| it as u64);
        self.commands.push_words(
            seen.span.start,
            &[command.device, seen.span.end, thread, stack],
        )
    }

    fn untimed_command(&mut self, command: &Command) -> Result<()> {
        self.commands
            .push_words(command.submit_ns, &[command.device])
    }

    fn finish(self: Box<Self>, context: &Context<'_>) -> Result<Vec<Finding>> {
        let mut devices = BTreeMap::<u64, Usage>::new();
        self.commands.finish_words(|start_ns, words| {
            let usage = devices.entry(words[0]).or_default();
            match words[1..].try_into() {
                Ok(timed) => usage.push(start_ns, timed, context)?,
                Err(_) => usage.busy_until_ns = None,
            }
            Ok(())
        })?;
        let submitter = self
            .submissions
            .iter()
            .max_by_key(|it| it.1)
            .map(|it| u64::from(*it.0));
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
            let thread = feeder.filter(|&it| it != SUBMITTER).or(submitter);
            let thread = thread.unwrap_or(context.process.identity.pid.into());
            let calls = usage.calls_of(thread, context)?;
            let outside_ns = calls
                .iter()
                .fold(idle_ns, |rest, it| rest.saturating_sub(it.1));
            let (meanwhile, advice) = explain(&calls, outside_ns, idle_ns);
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
                ],
                figures: json!({
                    "span_ns": span_ns, "gaps": gaps, "longest_gap_ns": usage.longest_gap_ns,
                    "thread": thread, "outside_ns": outside_ns, "inside": inside,
                }),
                advice,
                stack: usage.gaps.heaviest(context.stacks),
            });
        }
        Ok(findings)
    }
}

/// The three places where the host spent the most idle time, and the advice for the first.
fn explain(calls: &[(String, u64)], outside_ns: u64, idle_ns: u64) -> (String, &'static str) {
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
            let place = name.map_or("outside Level Zero".into(), |it| format!("inside {it}"));
            format!("{place} for {:.0}%", percent(ns, idle_ns))
        });
    let action = |name: &String| level_zero::ApiId::from_name(name).map(|it| it.meaning().action());
    let advice = match places[0].0.map(action) {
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
