//! Giving the records of one process to every rule.

use anyhow::Result;
use zetrace_format::{Call, Command, Fact, Process, Run, Timing};

use super::finding::{Context, Finding, Rule, SeenCall, SeenCommand};
use super::rules;
use crate::recording::meanings::Meaning;
use crate::recording::origins::Origins;
use crate::recording::{Analysis, Scan, ThreadRef};

pub(super) struct Outcome {
    pub(super) findings: Vec<Finding>,
    pub(super) notes: Vec<String>,
    pub(super) has_timed_commands: bool,
}

pub(super) fn analyze(scan: &Scan, process: &Process, run: Option<&Run>) -> Result<Outcome> {
    let rules = rules::all(process.schema());
    let wanted = |(function, meaning)| {
        Vec::from_iter((0..rules.len()).filter(|&it| rules[it].wants(function, meaning)))
    };
    let mut reader = Reader {
        functions: Meaning::all(process.schema())
            .into_iter()
            .enumerate()
            .map(wanted)
            .collect(),
        rules,
        origins: match run.is_some_and(|it| it.stacks) {
            true => Origins::read(process)?,
            false => Origins::default(),
        },
        previous_end_ns: 0,
        has_timed_commands: false,
    };
    let facts = scan.read(process, &mut reader)?;
    let context = Context {
        process,
        facts: &facts,
        is_filtered: run.is_some_and(|it| !it.only.is_empty() || !it.except.is_empty()),
        pauses: &facts.pauses(run),
        stacks: reader.origins.stacks(),
    };
    let mut findings = Vec::new();
    for rule in reader.rules {
        findings.extend(rule.finish(&context)?);
    }
    Ok(Outcome {
        findings,
        notes: facts.note().into_iter().collect(),
        has_timed_commands: reader.has_timed_commands,
    })
}

struct Reader {
    rules: Vec<Box<dyn Rule>>,
    /// For each function, the indices of the rules that want its calls.
    functions: Vec<Vec<usize>>,
    origins: Origins,
    previous_end_ns: u64,
    has_timed_commands: bool,
}

impl Analysis for Reader {
    #[inline]
    fn call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        let previous_end_ns = std::mem::replace(
            &mut self.previous_end_ns,
            call.end.map_or(0, |it| it.time_ns),
        );
        let rules = &self.functions[call.function];
        if rules.is_empty() {
            return Ok(());
        }
        let seen = SeenCall {
            call,
            thread: thread.id,
            stack: call.stack().map(|it| self.origins.number_of(it)),
            previous_end_ns,
        };
        rules.iter().try_for_each(|&it| self.rules[it].call(&seen))
    }

    fn command(&mut self, _: ThreadRef, command: &Command) -> Result<()> {
        let Timing::Timed { start_ns, end_ns } = command.timing else {
            return self
                .rules
                .iter_mut()
                .try_for_each(|it| it.untimed_command(command));
        };
        self.has_timed_commands = true;
        let seen = SeenCommand {
            command,
            span: start_ns..end_ns,
            stack: self.origins.stack_of(command)?,
        };
        self.rules.iter_mut().try_for_each(|it| it.command(&seen))
    }

    fn fact(&mut self, fact: &Fact) {
        self.rules.iter_mut().for_each(|it| it.fact(fact));
    }
}
