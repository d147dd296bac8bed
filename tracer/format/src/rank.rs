//! A process's rank in an MPI job, as launchers put it in the environment.

use std::env;

use serde::{Deserialize, Serialize};

/// The variables of a rank and of the number of ranks. Slurm is last, as other launchers run under it.
const VARIABLES: [(&str, Option<&str>); 5] = [
    ("PMI_RANK", Some("PMI_SIZE")),
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("PMIX_RANK", None),
    ("PALS_RANKID", None),
    (SLURM_RANK, Some("SLURM_STEP_NUM_TASKS")),
];
const SLURM_RANK: &str = "SLURM_PROCID";
/// Slurm numbers its batch, extern and interactive steps from here up.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// A process's place in an MPI job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Rank {
    /// From 0.
    pub number: u32,
    /// The number of ranks, if the launcher tells it.
    pub job_size: Option<u32>,
}

/// The rank that each kind of launcher has given a process.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[doc(hidden)]
pub struct RankVariables([Option<Rank>; VARIABLES.len()]);

impl RankVariables {
    /// Those of this process.
    pub fn current() -> Self {
        Self::read(|name| env::var(name).ok()?.parse().ok())
    }

    fn read(number_in: impl Fn(&str) -> Option<u32>) -> Self {
        Self(VARIABLES.map(|(rank, size)| {
            let number = number_in(rank)?;
            // A batch script and the shell of `salloc` get a 0 too, though no `srun` started them.
            if rank == SLURM_RANK && number == 0 {
                let step = number_in("SLURM_STEP_ID").or_else(|| number_in("SLURM_STEPID"));
                if step.is_none_or(|step| step >= FIRST_SPECIAL_STEP) {
                    return None;
                }
            }
            let job_size = size.and_then(&number_in);
            Some(Rank { number, job_size })
        }))
    }

    /// The process's rank, if it has one.
    pub fn rank(&self) -> Option<Rank> {
        self.rank_since(&Self::default())
    }

    /// The rank from a launcher that ran after an ancestor of the process had `inherited`.
    pub fn rank_since(&self, inherited: &Self) -> Option<Rank> {
        let pairs = self.0.iter().zip(&inherited.0);
        pairs
            .filter(|(own, old)| own != old)
            .find_map(|(own, _)| *own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> RankVariables {
        RankVariables::read(|name| {
            let mut pairs = text.split(' ').filter_map(|it| it.split_once('='));
            pairs.find(|it| it.0 == name)?.1.parse().ok()
        })
    }

    #[test]
    fn slurm_gives_rank_0_only_to_a_task_of_srun() {
        for (variables, rank) in [
            ("SLURM_PROCID=0 SLURM_NTASKS=4", None),
            ("SLURM_PROCID=0 SLURM_STEP_ID=4294967290", None),
            ("SLURM_PROCID=0 SLURM_STEP_ID=0", Some(0)),
            ("SLURM_PROCID=0 SLURM_STEPID=3", Some(0)),
            ("SLURM_PROCID=2", Some(2)),
            ("SLURM_PROCID=0 PMI_RANK=0", Some(0)),
            ("SLURM_PROCID=1 SLURM_STEP_ID=0 PMIX_RANK=9", Some(9)),
            ("PMI_RANK=-1", None),
        ] {
            let found = read(variables).rank().map(|it| it.number);
            assert_eq!(found, rank, "{variables}");
        }
    }

    #[test]
    fn inner_launcher_wins_over_inherited_variables() {
        let outer = read("PMI_RANK=0 PMI_SIZE=1");
        let inner = read("PMI_RANK=0 PMI_SIZE=1 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4");
        let rank = inner.rank_since(&outer).unwrap();
        assert_eq!((rank.number, rank.job_size), (3, Some(4)));
        assert_eq!(outer.rank_since(&outer), None);
    }
}
