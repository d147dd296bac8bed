//! Runs each check in a child process, and prints the verdicts.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::checks::{self, Check, DeviceId};
use crate::child;
use crate::machine::{self, Survey};
use crate::redact::Redactor;
use crate::verdict::Verdict;

/// What the parent asks of a child process.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Job {
    Survey,
    Check(Check, DeviceId),
    /// The program that the checks of zetrace record.
    Traced(DeviceId),
}

impl Job {
    pub(crate) fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// Does the job, in the child.
    pub(crate) fn run(self, zetrace: &Path) -> Result<()> {
        match self {
            Self::Survey => child::answer(Survey::take()),
            Self::Check(check, device) => {
                let traced = Self::Traced(device).command(zetrace)?;
                child::answer(check.run(device, zetrace, &traced))
            }
            Self::Traced(device) => child::answer(checks::count_own_calls(device)),
        }
    }

    fn command(&self, zetrace: &Path) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("--job").arg(serde_json::to_string(self)?);
        command.arg("--zetrace").arg(zetrace);
        Ok(command)
    }
}

pub(crate) struct Parent {
    zetrace: PathBuf,
    timeout: Duration,
    redactor: Redactor,
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Parent {
    pub(crate) fn new(zetrace: PathBuf, timeout: Duration) -> Self {
        Self {
            zetrace,
            timeout,
            redactor: Redactor::of_this_process(),
            passed: 0,
            failed: 0,
            skipped: 0,
        }
    }

    /// Runs the checks in `only`, or all if it is empty. Returns whether none failed.
    pub(crate) fn run(&mut self, only: &[Check], only_device: Option<usize>) -> Result<bool> {
        self.print(&machine::describe_host())?;
        match self.ask::<Survey>(&Job::Survey, None) {
            Ok(survey) => self.check_devices(&survey, only, only_device)?,
            Err(cause) => self.report("start", Verdict::Fail(format!("{cause:#}")))?,
        }
        let (passed, failed, skipped) = (self.passed, self.failed, self.skipped);
        self.print(&format!(
            "\n{passed} passed, {failed} failed, {skipped} skipped"
        ))?;
        Ok(failed == 0)
    }

    fn check_devices(
        &mut self,
        survey: &Survey,
        only: &[Check],
        only_device: Option<usize>,
    ) -> Result<()> {
        self.print(&survey.description)?;
        let count = survey.devices.len();
        if let Some(index) = only_device {
            ensure!(
                index < count,
                "there is no device {index}: numbers start at 0, and the drivers have {count}"
            );
        }
        let mut has_gpu = false;
        for (index, device) in survey.devices.iter().enumerate() {
            if only_device.is_some_and(|it| it != index) {
                continue;
            }
            self.print(&format!("\nDevice {index}: {}", device.description))?;
            if !device.is_gpu {
                self.report("all", Verdict::Skip("the device is not a GPU".into()))?;
                continue;
            }
            has_gpu = true;
            for &check in Check::value_variants() {
                if only.is_empty() || only.contains(&check) {
                    let job = Job::Check(check, DeviceId { index, count });
                    let verdict = self.ask(&job, check.variable());
                    let failure = |cause| Verdict::Fail(format!("{cause:#}"));
                    self.report(&check.name(), verdict.unwrap_or_else(failure))?;
                }
            }
        }
        if !has_gpu {
            self.report("start", Verdict::Fail("no GPU was found".into()))?;
        }
        Ok(())
    }

    /// Runs a job in a child, in which `variable` is set to 1.
    fn ask<T: DeserializeOwned>(&self, job: &Job, variable: Option<&str>) -> Result<T> {
        let mut command = job.command(&self.zetrace)?;
        command.envs(variable.map(|name| (name, "1")));
        child::ask(command, Some(self.timeout))
    }

    fn report(&mut self, check: &str, verdict: Verdict) -> Result<()> {
        let (word, count, text) = match verdict {
            Verdict::Pass(text) => ("pass", &mut self.passed, text),
            Verdict::Fail(text) => ("FAIL", &mut self.failed, text),
            Verdict::Skip(text) => ("skip", &mut self.skipped, text),
        };
        *count += 1;
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        let text = lines.join("\n                        ");
        self.print(&format!("  {word}  {check:<14}  {text}"))
    }

    /// All output goes through here, so all of it is redacted.
    fn print(&self, text: &str) -> Result<()> {
        writeln!(io::stdout(), "{}", self.redactor.apply(text)).context("cannot print the result")
    }
}
