//! `zetrace pause` and `zetrace resume`.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use zetrace_format::{Recording, Run};

use crate::launch::folder_lock::FolderLock;
use crate::launch::pause_files::{Request, RequestFile};

const TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_NAMED: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder of a `zetrace run` that is still running, on any host that shares the folder
    dir: PathBuf,
}

impl Args {
    /// Returns once every live launch has obeyed.
    pub(crate) fn set_paused(self, paused: bool) -> Result<()> {
        let (dir, this_host) = (&self.dir, Run::new(Vec::new()).host);
        // Some file systems keep each host's locks apart, so a free lock proves nothing about another host.
        let is_killed =
            |run: &Run| run.host == this_host && FolderLock::is_held(dir, run.rank) == Some(false);
        let recording = Recording::open(dir)?;
        let mut waiting: Vec<Run> = recording.runs().flatten().collect();
        waiting.retain(|run| run.ending.is_none() && !is_killed(run));
        ensure!(
            !waiting.is_empty(),
            "no `zetrace run` is recording into {dir:?}"
        );

        let (mut request, shared) = (Request::new(paused, false), RequestFile::shared(dir));
        let written = shared.write(request);
        written.with_context(|| format!("cannot write the request into {dir:?}"))?;
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let is_last_poll = Instant::now() >= deadline;
            waiting.retain(|run| match RequestFile::ack(dir, &run.id).read() {
                Ok(Some(obeyed)) if obeyed == request => false,
                // The launch has ended since.
                Err(error) if error.kind() == ErrorKind::NotFound => false,
                _ => !is_killed(run),
            });
            if waiting.is_empty() {
                return Ok(());
            }
            // Each rank of a job may ask for the same, and only the latest request is answered.
            if let Ok(Some(latest)) = shared.read() {
                ensure!(
                    latest.paused == paused,
                    "a later request has undone this one"
                );
                request = latest;
            }
            if is_last_poll {
                bail!("{}", no_answer(&waiting));
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

fn no_answer(runs: &[Run]) -> String {
    let name = |run: &Run| match run.rank {
        Some(rank) => format!("rank {rank} on {:?}", run.host),
        None => format!("the run on {:?}", run.host),
    };
    let mut names: Vec<_> = runs.iter().take(MAX_NAMED).map(name).collect();
    if runs.len() > MAX_NAMED {
        names.push(format!("{} more", runs.len() - MAX_NAMED));
    }
    format!(
        "no answer in {TIMEOUT:?} from {}; zetrace was killed or is stopped there, and obeys if it continues",
        names.join(", ")
    )
}
