//! Choosing the recording's folder, which the ranks of one job share and nothing else does.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, bail};
use zetrace_format::{RankVariables, Run};

use super::folder_lock::FolderLock;
use super::pause_files::RequestFile;

/// Each is the same in all ranks of a job.
const JOB: [&str; 6] = [
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "PMI_JOBID",
    "PALS_APID",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
];
/// A rank with no job id takes a folder that has been idle for this long for an earlier job's.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// Fills in this launch's place in an MPI job, if it has one.
pub(crate) fn identify(run: &mut Run) {
    if let Some(rank) = RankVariables::current().rank() {
        (run.rank, run.job_size) = (Some(rank.number), rank.job_size);
        let job: Vec<_> = JOB.iter().filter_map(|it| env::var(it).ok()).collect();
        run.job = (!job.is_empty()).then(|| job.join("."));
        // So a rank sees that it has been recorded before, without reading every other rank's file.
        run.id = format!("rank-{}", rank.number);
    }
}

/// Whether no other launch shares this launch's folder.
pub(crate) fn is_alone(run: &Run) -> bool {
    run.rank.is_none() || (run.rank, run.job_size) == (Some(0), Some(1))
}

/// A launch's hold on its folder, in which its `.run` file has been stored.
pub(crate) struct Claim {
    dir: PathBuf,
    ack: RequestFile,
    /// The `.run` file, until the program has started. It must not stand in the way of the next try.
    unstarted: Option<PathBuf>,
    _lock: FolderLock,
}

impl Claim {
    /// Takes the folder `asked`, or else the first default folder that `run` may use.
    pub(crate) fn new(
        asked: Option<&Path>,
        program: &Path,
        run: &Run,
        force: bool,
    ) -> Result<Self> {
        let Some(dir) = asked else {
            return Self::first_free(program, run);
        };
        let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
        made.with_context(|| format!("cannot create {dir:?}"))?;
        let claim = Self::take(dir, run, force);
        match claim.with_context(|| format!("cannot record into {dir:?}"))? {
            Some(claim) => Ok(claim),
            None if !is_alone(run) => bail!(
                "{dir:?} holds the recording of another job; remove it before the ranks start, or choose another folder with -o"
            ),
            None if force || FolderLock::is_held(dir, None) == Some(true) => bail!(
                "another zetrace is still recording into {dir:?}; wait for it to end, or choose another folder with -o"
            ),
            None if run.rank.is_some() => bail!(
                "{dir:?} holds the recording of another job; choose another folder with -o, or replace it with --force"
            ),
            None => bail!(
                "{dir:?} holds a recording; choose another folder with -o, or replace it with --force"
            ),
        }
    }

    /// All ranks of a job pass over the same folders, so they meet in one with no message between them.
    fn first_free(program: &Path, run: &Run) -> Result<Self> {
        let mut stem = program.file_name().unwrap_or_default().to_owned();
        if let Some(job) = &run.job {
            stem.push(".");
            stem.push(job.replace(|it: char| !it.is_ascii_alphanumeric(), "-"));
        }
        for number in 1_u64.. {
            let mut dir = PathBuf::from(&stem);
            dir.as_mut_os_string().push(match number {
                1 => ".zetrace".to_owned(),
                _ => format!(".{number}.zetrace"),
            });
            match DirBuilder::new().mode(0o700).create(&dir) {
                Ok(()) => {}
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    bail!("cannot create {dir:?}: {error}; choose a folder with -o")
                }
                Err(_) if may_join_default(&dir, run) => {}
                Err(_) => continue,
            }
            let claim = Self::take(&dir, run, false);
            if let Some(claim) = claim.with_context(|| format!("cannot record into {dir:?}"))? {
                return Ok(claim);
            }
        }
        bail!("every name is taken; choose a folder with -o")
    }

    /// Gives `None` if another launch or its recording is in the way.
    fn take(dir: &Path, run: &Run, force: bool) -> Result<Option<Self>> {
        let Some(lock) = FolderLock::acquire(dir, run.rank.filter(|_| !is_alone(run)))? else {
            return Ok(None);
        };
        let (shared, ack) = (RequestFile::shared(dir), RequestFile::ack(dir, &run.id));
        if is_alone(run) {
            if !force && files(dir, &["run", "calls"])?.next().is_some() {
                return Ok(None);
            }
            if force {
                for path in files(
                    dir,
                    &[
                        "run", "calls", "schema", "unseen", "symbols", "ack", "sampler",
                    ],
                )? {
                    fs::remove_file(&path).with_context(|| format!("cannot remove {path:?}"))?;
                }
            }
            shared.remove();
        } else if run_file(dir, run).exists() || holds_other_job(dir, run)? {
            // `--force` cannot apply: no rank would know when the others had finished clearing.
            return Ok(None);
        }
        shared.create()?;
        // Where there are no locks, this still keeps out a second launch with the same rank.
        if !ack.create()? {
            return Ok(None);
        }
        let claim = Self {
            dir: dir.to_owned(),
            ack,
            unstarted: Some(run_file(dir, run)),
            _lock: lock,
        };
        run.store(dir)?;
        // Two jobs may both have found the folder empty.
        if !is_alone(run) && holds_other_job(dir, run)? {
            return Ok(None);
        }
        Ok(Some(claim))
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// From now on, the `.run` file stays.
    pub(crate) fn mark_started(&mut self) {
        self.unstarted = None;
    }

    /// From now on, `zetrace pause` does not wait for this launch.
    pub(crate) fn mark_ended(&self) {
        self.ack.remove();
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.ack.remove();
        if let Some(path) = &self.unstarted {
            let _ = fs::remove_file(path);
        }
    }
}

fn run_file(dir: &Path, run: &Run) -> PathBuf {
    dir.join(format!("{}.run", run.id))
}

/// Whether a default folder that exists already may be the one of this launch's job. It writes nothing.
fn may_join_default(dir: &Path, run: &Run) -> bool {
    if is_alone(run) || run_file(dir, run).exists() || holds_other_job(dir, run).unwrap_or(true) {
        return false;
    }
    let modified = dir.metadata().and_then(|it| it.modified());
    let idle = modified.ok().and_then(|it| it.elapsed().ok());
    run.job.is_some()
        || idle.is_none_or(|it| it < MAX_IDLE)
        || FolderLock::is_held(dir, None) != Some(false)
}

/// Each launch has checked the folder in turn, so one other launch stands for all.
fn holds_other_job(dir: &Path, run: &Run) -> io::Result<bool> {
    let own = run_file(dir, run);
    for path in files(dir, &["run"])?.filter(|path| *path != own) {
        let bytes = match fs::read(path) {
            // A rank whose program did not start has removed its file.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            bytes => bytes?,
        };
        let Ok(other) = serde_json::from_slice::<Run>(&bytes) else {
            return Ok(true);
        };
        return Ok(other.rank.is_none() || other.job != run.job || other.job_size != run.job_size);
    }
    Ok(false)
}

/// The files of a recording that have one of these extensions.
fn files(dir: &Path, kinds: &'static [&str]) -> io::Result<impl Iterator<Item = PathBuf> + use<>> {
    let paths = dir.read_dir()?.flatten().map(|entry| entry.path());
    Ok(paths.filter(move |path| {
        let extension = path.extension().unwrap_or_default();
        kinds.iter().any(|&kind| extension == kind) && is_ours(path)
    }))
}

/// The folder may hold other things, and `.run` is a common ending.
fn is_ours(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let last = stem.rsplit('-').next().unwrap_or_default();
    // A random number, or the UUID of a GPU.
    let digits = match path.extension() {
        Some(extension) if extension == "sampler" => 32,
        _ => 16,
    };
    let has_id = last.len() == digits && u128::from_str_radix(last, 16).is_ok();
    has_id
        || stem
            .strip_prefix("rank-")
            .is_some_and(|it| it.parse::<u32>().is_ok())
}
