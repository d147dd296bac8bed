//! `zetrace run`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use level_zero::ApiId;
use level_zero::os::now_ns;
use zetrace_format::{
    Config, Control, Ending, Injection, RankVariables, Run, SampleRequest, Schema, Unseen,
};

use super::{doctor, log, report};
use crate::launch::child::{self, Pausing, Signals};
use crate::launch::destination::{self, Claim};
use crate::launch::inner_launcher::{self, InnerLauncher};
use crate::launch::layers::{self, LayerArgs};
use crate::launch::pause::{PauseSwitch, Schedule};
use crate::launch::setup::{Mechanism, Plan, Stack};
use crate::launch::unpack_dir::UnpackDir;
use crate::launch::{empty, rules};
use crate::recording::sources;
use crate::text::{self, names};

/// Run a program and record its calls. It keeps its input, output, signals and exit status
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording's folder [default: PROGRAM.zetrace, or the next free number]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace a recording that is in DIR, unless it is still running
    #[arg(short, long, requires = "output")]
    force: bool,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// Print each call on stderr as it returns
    #[arg(long)]
    log: bool,
    #[command(flatten)]
    stack: Stack,
    #[command(flatten)]
    layers: LayerArgs,
    /// How to see the calls [default: layer]
    #[arg(long)]
    mechanism: Option<Mechanism>,
    /// Record calls only, and time nothing on the device
    #[arg(long)]
    host_only: bool,
    /// Record the call stack of each append, allocation and wait, for `report --by site`
    #[arg(long)]
    stacks: bool,
    /// Query this group of hardware metrics around each kernel, which serialises kernels. `doctor` lists the groups
    #[arg(long, value_name = "GROUP", conflicts_with = "host_only")]
    metrics: Option<String>,
    /// Sample this group of hardware metrics over time, as in ComputeBasic:1ms [default period: 50us]
    #[arg(long, value_name = "GROUP[:PERIOD]", value_parser = rules::sample)]
    sample: Option<SampleRequest>,
    /// Record only these functions, as in 'zeMem*,zeKernelCreate'
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', value_parser = rules::pattern)]
    only: Vec<String>,
    /// Do not record these functions
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', value_parser = rules::pattern)]
    except: Vec<String>,
    #[command(flatten)]
    schedule: Schedule,
    /// The signal that pauses and resumes the whole job. The program gets all others [default: RTMIN]
    #[arg(long, ignore_case = true)]
    signal: Option<PauseSignal>,
    /// Drop calls once the records take this much, as in 500M
    #[arg(long, value_name = "SIZE", value_parser = rules::size)]
    max_size: Option<u64>,
    /// Make calls fail or wait: `FUNCTION[:error=NAME][:delay=TIME][:when=N|N+|N..M]`
    #[arg(long, value_name = "RULE", value_parser = rules::injection)]
    inject: Vec<Injection>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// A signal that pauses and resumes.
#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "UPPER")]
enum PauseSignal {
    Rtmin,
    Usr1,
    Usr2,
}

impl PauseSignal {
    fn number(self) -> libc::c_int {
        match self {
            Self::Rtmin => libc::SIGRTMIN(),
            Self::Usr1 => libc::SIGUSR1,
            Self::Usr2 => libc::SIGUSR2,
        }
    }

    fn name(self) -> &'static str {
        ["RTMIN", "USR1", "USR2"][self as usize]
    }
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let program = self.stack.find_program(&self.command[0])?;
        let plan = Plan::new(&self.stack, &program, self.mechanism)?;
        ensure!(
            plan.mechanism == Mechanism::Layer || self.inject.iter().all(|it| it.error.is_none()),
            "--inject can delay a call, but not make it fail: {}",
            plan.notes.join("; ")
        );
        child::exit_like_child(self.record(&plan, &program)?)
    }

    fn record(&self, plan: &Plan<'_>, program: &Path) -> Result<Ending> {
        let mut config = self.config()?;
        ensure!(
            plan.mechanism == Mechanism::Layer || !config.layers.use_validation_place(),
            "--layer and --zet-tracer need --mechanism layer"
        );
        let mut run = self.manifest(plan);
        self.check_metrics(plan, &run, &mut config)?;
        let signals = Signals::hold();
        let (folder, mut variables) = UnpackDir::create(|folder| {
            let mut variables = plan.unpack(folder)?;
            layers::unpack(&config.layers, folder, &mut variables)?;
            Ok(variables)
        })?;
        if config.metrics.is_some() || config.sample.is_some() {
            variables.set(doctor::METRICS_VARIABLE, "1");
        }
        if !variables.collect_itt(&folder) {
            let note = "INTEL_LIBITTNOTIFY64 was set already, so ITT ranges went to that collector and are not recorded";
            run.notes.push(note.into());
        }
        config.control = folder.path("control");
        let control = Control::create(&config.control)?;

        let mut claim = Claim::new(self.output.as_deref(), program, &run, self.force)?;
        let dir = claim.dir().to_owned();
        config.dir = std::path::absolute(&dir)?;
        config.schema = Schema::current().store(&dir)?;
        (config.run, config.rank) = (run.id.clone(), run.rank);
        config.rank_variables = RankVariables::current();
        variables.set(Config::VARIABLE, serde_json::to_string(&config)?);

        let signal = self.signal.unwrap_or(PauseSignal::Rtmin);
        // In other runs the preloaded library catches the signal, which changes less.
        let ignored = (self.schedule.paused || self.signal.is_some()).then(|| signal.number());
        if let Some(number) = ignored {
            variables.set(Config::IGNORED_SIGNAL, number.to_string());
        }
        let mut switch = PauseSwitch::new(&control, &dir, &run, self.schedule);
        let speaks = !self.quiet && run.rank.is_none_or(|rank| rank == 0);
        if self.schedule.paused && switch.is_paused() && speaks {
            let (name, pid) = (signal.name(), std::process::id());
            say(&format!(
                "paused; resume with `zetrace resume` on {dir:?}, or with: kill -s {name} {pid}"
            ));
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(&variables.0);
        let inherited = child::children();
        run.started_ns = Some(now_ns());
        let child = signals.spawn(&mut command, ignored);
        let child = child.map_err(|error| anyhow::anyhow!("cannot start {program:?}: {error}"))?;
        claim.mark_started();

        let follower = self.log.then(|| log::follow(&dir, &run.id));
        let announce = |is_paused| {
            if speaks {
                say(if is_paused { "paused" } else { "resumed" });
            }
        };
        let pausing = Pausing {
            signal: signal.number(),
            switch: &mut switch,
            announce: &announce,
        };
        let ending = signals.wait(&child, Some(pausing))?;
        run.ended_ns = Some(now_ns());
        claim.mark_ended();
        let was_paused = switch.was_paused();
        let has_orphans = signals.has_lasting_orphans(inherited.as_deref());
        if let Ok(child) = std::fs::read_link(folder.path(Config::UNRECORDED_LINK)) {
            let cause = format!(
                "a child ({child:?}) was started without zetrace's LD_PRELOAD or {}, so its calls, if any, are missing",
                Config::VARIABLE
            );
            store_loss(&dir, cause);
        }
        if !config.control.exists() {
            let cause = "zetrace's temporary files were deleted while the program ran, so later processes may be missing";
            store_loss(&dir, cause.to_owned());
        }
        if has_orphans {
            // One that has yet to start Level Zero would fail without the folder.
            let kept = folder.keep();
            text::warn(format!(
                "the program left processes running, which go on recording; remove {kept:?} once they have ended"
            ));
        } else {
            // An empty recording has a warning of its own.
            if let Some(warning) =
                layers::unused(&config.layers, &folder).filter(|_| control.bytes_used() > 0)
            {
                text::warn(warning);
            }
            drop(folder);
        }

        note_inner_launcher(&dir, &mut run, program);
        let is_over = !has_orphans && plan.mechanism != Mechanism::None;
        let cause = (is_over && control.bytes_used() <= empty::MAX_BYTES)
            .then(|| empty::cause(plan, &config, control.losses(), program, ending, was_paused))
            .flatten();
        if cause.is_some() && empty::is_privileged(program) {
            store_loss(&dir, empty::PRIVILEGED.to_owned());
        }
        run.notes.extend(cause.clone());
        run.end(ending, &control, has_orphans);
        // From here on, nothing may change the exit status.
        if let Err(error) = run.store(&dir) {
            text::warn(error);
        }
        signals.allow_interrupt();
        drop(follower);
        if self.stacks
            && let Err(error) = sources::store(&dir, &run.id)
        {
            text::warn(format!(
                "the names in call stacks were not stored: {error:#}"
            ));
        }
        match cause {
            Some(cause) if run.rank.is_none_or(|rank| rank == 0) => text::warn(cause),
            None if speaks => print_summary(&dir, &run),
            _ => {}
        }
        Ok(ending)
    }

    /// Fails unless the metrics that were asked for can be had.
    fn check_metrics(&self, plan: &Plan<'_>, run: &Run, config: &mut Config) -> Result<()> {
        if self.metrics.is_none() && self.sample.is_none() {
            return Ok(());
        }
        let stack = Stack {
            loader: plan.loader.as_ref().map(|it| it.0.path.clone()),
            softgpu: self.stack.softgpu.clone(),
        };
        let request = doctor::Request {
            queries: self.metrics.clone(),
            sample: self.sample.clone(),
            may_try: destination::is_alone(run),
        };
        let support = doctor::check_metrics(&stack, &request)
            .context("cannot record metrics, so the program was not started")?;
        config.metrics = request.queries;
        config.sample = request.sample.map(|it| SampleRequest {
            has_stalls: support.has_stalls,
            ..it
        });
        Ok(())
    }

    fn config(&self) -> Result<Config> {
        let mut config = Config::default();
        config.layers = self.layers.check()?;
        ensure!(
            !self.stacks || cfg!(target_arch = "x86_64"),
            "--stacks needs x86-64"
        );
        config.stacks = self.stacks;
        config.injections = self.inject.clone();
        (config.max_size, config.host_only) = (self.max_size, self.host_only);
        if !self.only.is_empty() || !self.except.is_empty() {
            let chosen: Vec<_> = (ApiId::ALL.iter().map(|id| id.name()))
                .filter(|name| names::is_chosen(name, &self.only, &self.except))
                .map(str::to_owned)
                .collect();
            ensure!(!chosen.is_empty(), "--except leaves no function to record");
            config.functions = Some(chosen);
        }
        Ok(config)
    }

    fn manifest(&self, plan: &Plan<'_>) -> Run {
        let words = self.command.iter();
        let mut run = Run::new(words.map(|it| it.to_string_lossy().into()).collect());
        destination::identify(&mut run);
        if plan.mechanism == Mechanism::Zel {
            run.mechanism = "zel".into();
        }
        run.notes = plan.notes.clone();
        (run.only, run.except) = (self.only.clone(), self.except.clone());
        (run.metrics, run.stacks) = (self.metrics.clone(), self.stacks);
        run.sample = self.sample.as_ref().map(|it| it.group.clone());
        if self.metrics.is_some() {
            let note = "--metrics puts a query around each kernel, which serialises kernels: they do not overlap as they do without it";
            run.notes.push(note.into());
        }
        for rule in &self.inject {
            run.notes
                .push(format!("--inject applied to {}", rule.function));
        }
        if self.stack.softgpu.is_some() {
            run.notes
                .push("run on the software GPU, whose times are simulated".into());
            if run.metrics.is_some() || run.sample.is_some() {
                run.notes
                    .push("the software GPU's metrics are simulated".into());
            }
        }
        run
    }
}

fn note_inner_launcher(dir: &Path, run: &mut Run, program: &Path) {
    let Some(launcher) = InnerLauncher::find(dir, run, program) else {
        return;
    };
    run.notes.push(inner_launcher::ADVICE.to_owned());
    if let Some(cause) = launcher.loss() {
        store_loss(dir, cause);
    }
}

/// Makes the recording incomplete, for this reason.
fn store_loss(dir: &Path, cause: String) {
    let mut unseen = Unseen::default();
    unseen.cause = Some(cause);
    if let Err(error) = unseen.store(dir) {
        text::warn(error);
    }
}

fn print_summary(dir: &Path, run: &Run) {
    // The other ranks may still be writing, so there is nothing to sum up yet.
    if destination::is_alone(run)
        && let Err(error) = report::summary(dir)
    {
        text::warn(format!("{error:#}"));
    }
    say(&format!(
        "recorded in {dir:?}; see `zetrace report`, `analyze`, `export` and `log`"
    ));
}

fn say(message: &str) {
    let _ = writeln!(io::stderr(), "zetrace: {message}");
}
