//! Choosing the recording's folder, which the ranks of one job share and nothing else does.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use zetrace_format::Run;

const RANK: [&str; 5] = [
    "PMI_RANK",
    "PMIX_RANK",
    "OMPI_COMM_WORLD_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
];
/// Each is the same in all ranks of a job.
const JOB: [&str; 6] = [
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "PMI_JOBID",
    "PALS_APID",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
];

/// Fills in this launch's place in an MPI job, if it has one.
pub(crate) fn identify(run: &mut Run) {
    run.rank = RANK.iter().find_map(|it| env::var(it).ok()?.parse().ok());
    if let Some(rank) = run.rank {
        let job: Vec<_> = JOB.iter().filter_map(|it| env::var(it).ok()).collect();
        run.job = (!job.is_empty()).then(|| job.join("."));
        // So a rank sees that it has been recorded before, without reading every other rank's file.
        run.id = format!("rank-{rank}");
    }
}

/// Makes the folder, or checks that `run` may join it.
pub(crate) fn claim(
    asked: Option<&Path>,
    program: &Path,
    run: &Run,
    force: bool,
) -> Result<PathBuf> {
    let name = |middle: &str| {
        let mut name = program.file_name().unwrap_or_default().to_owned();
        name.push(format!("{middle}.zetrace"));
        PathBuf::from(name)
    };
    let dir = match (asked, run.rank, &run.job) {
        (Some(dir), ..) => dir.to_owned(),
        (None, Some(_), None) => name(""),
        (None, Some(_), Some(job)) => {
            let job = job.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
            name(&format!(".{job}"))
        }
        (None, None, _) => {
            let numbered = (2_u64..).map(|number| name(&format!(".{number}")));
            return first_free(std::iter::once(name("")).chain(numbered));
        }
    };
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
    made.with_context(|| format!("cannot create {dir:?}"))?;
    let files = |kinds| files(&dir, kinds).with_context(|| format!("cannot list {dir:?}"));

    if run.rank.is_some() {
        // `--force` cannot apply: no rank would know when the others had finished clearing.
        let is_same_job = |path: PathBuf| {
            let other = serde_json::from_slice::<Run>(&fs::read(path).unwrap_or_default());
            other.is_ok_and(|it| it.rank.is_some() && it.job == run.job)
        };
        let is_repeated = dir.join(format!("{}.run", run.id)).exists();
        ensure!(
            !is_repeated && files(&["run"])?.next().is_none_or(is_same_job),
            "{dir:?} holds the recording of another job; remove it before the ranks start, or choose another folder with -o"
        );
    } else if force {
        for path in files(&["run", "calls", "schema", "unseen"])? {
            fs::remove_file(&path).with_context(|| format!("cannot remove {path:?}"))?;
        }
    } else if files(&["run", "calls"])?.next().is_some() {
        bail!(
            "{dir:?} holds a recording; choose another folder with -o, or replace it with --force"
        );
    }
    Ok(dir)
}

fn first_free(names: impl Iterator<Item = PathBuf>) -> Result<PathBuf> {
    for dir in names {
        match DirBuilder::new().mode(0o700).create(&dir) {
            Ok(()) => return Ok(dir),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => bail!("cannot create {dir:?}: {error}; choose a folder with -o"),
        }
    }
    bail!("every name is taken; choose a folder with -o")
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
    let is_random = last.len() == 16 && u64::from_str_radix(last, 16).is_ok();
    is_random
        || stem
            .strip_prefix("rank-")
            .is_some_and(|it| it.parse::<u32>().is_ok())
}
