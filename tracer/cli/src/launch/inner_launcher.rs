//! What to say when the MPI launcher runs inside zetrace, which then sees only the ranks of this host.

use std::collections::BTreeSet;
use std::path::Path;

use zetrace_format::{Recording, Run};

use super::destination;

pub(crate) const ADVICE: &str = "the launcher ran inside zetrace, which is sure to record only the ranks on this host; for other hosts, put zetrace inside the launcher, as in `mpirun -n 4 zetrace run -o DIR -- ./app`";

/// With one of these as the program, every rank may be on another host.
const LAUNCHERS: [&str; 7] = [
    "aprun", "jsrun", "mpiexec", "mpirun", "orterun", "prterun", "srun",
];

/// The ranks that a launcher inside zetrace has started.
pub(crate) struct InnerLauncher {
    recorded: usize,
    job_size: Option<u32>,
}

impl InnerLauncher {
    /// Call it once the program has ended.
    pub(crate) fn find(dir: &Path, run: &Run, program: &Path) -> Option<Self> {
        if !destination::is_alone(run) {
            return None;
        }
        let recording = Recording::open(dir).ok()?;
        let (mut ranks, mut job_size) = (BTreeSet::new(), None);
        for path in recording.process_files() {
            if let Ok(process) = recording.process(path) {
                ranks.extend(process.identity.rank);
                job_size = job_size.max(process.identity.job_size);
            }
        }
        // Debian's is `mpirun.openmpi`.
        let name = program.file_stem().unwrap_or_default();
        let is_found = LAUNCHERS.iter().any(|&it| it == name)
            || job_size.is_some()
            || ranks.iter().any(|&rank| Some(rank) != run.rank);
        is_found.then_some(Self {
            recorded: ranks.len(),
            job_size,
        })
    }

    /// Why the recording may be incomplete, if ranks are missing.
    pub(crate) fn loss(&self) -> Option<String> {
        let ranks = match (self.recorded, self.job_size) {
            (0, _) => "no rank was".to_owned(),
            (count, Some(size)) if count < size as usize => {
                format!("only {count} of {size} ranks were")
            }
            _ => return None,
        };
        Some(format!(
            "{ranks} recorded: a rank on another host needs zetrace inside the launcher, and a rank that does not use Level Zero leaves no record"
        ))
    }
}
