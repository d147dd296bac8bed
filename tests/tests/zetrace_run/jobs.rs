//! Batch scripts and launchers, imitated by their variables. `install/mpi.rs` has a real launcher.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Run, files, need, scratch};
use serde_json::Value;

use crate::{HOST_ONLY, Live, assert_has, polls, traced};

/// `zetrace run OPTIONS true` in `dir`, with variables such as `A=1 B=2`.
fn launch(dir: &Path, variables: &str, options: &[&str]) -> Run {
    let run = zetrace(["run"]).args(options).arg("true").dir(dir);
    run.under("env", variables.split_whitespace())
}

/// The `.run` file of each launch under `dir`, as a path from there.
fn launches(dir: &Path) -> Vec<String> {
    let paths = files(dir).into_iter();
    let paths = paths.map(|it| Path::new(&it).display().to_string());
    let mut runs: Vec<_> = paths.filter(|it| it.ends_with(".run")).collect();
    runs.sort();
    runs
}

#[test]
fn slurm_script_with_no_srun_is_no_rank() {
    for step in ["", "SLURM_STEP_ID=4294967290"] {
        let dir = scratch();
        let variables = format!("SLURM_PROCID=0 SLURM_JOB_ID=77 SLURM_NTASKS=4 {step}");
        for options in [&[][..], &[], &["-o", "out"], &["-o", "out", "--force"]] {
            launch(dir.path(), &variables, options).success();
        }
        let runs = launches(dir.path());
        let folders: Vec<_> = runs.iter().filter_map(|it| it.split('/').next()).collect();
        assert_eq!(folders, ["out", "true.2.zetrace", "true.zetrace"]);
        assert!(!runs.concat().contains("/rank-"), "{runs:?}");
    }
}

#[test]
fn job_of_one_rank_may_replace_a_recording() {
    let dir = scratch();
    let variables = "SLURM_PROCID=0 SLURM_JOB_ID=77 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1";
    for options in [&[][..], &[], &["-o", "out"], &["-o", "out", "--force"]] {
        launch(dir.path(), variables, options).success();
    }
    let folders = ["out", "true.77-0.2.zetrace", "true.77-0.zetrace"];
    let expected = folders.map(|it| format!("{it}/rank-0.run"));
    assert_eq!(launches(dir.path()), expected);
}

#[test]
fn each_job_takes_the_next_folder_though_no_id_tells_jobs_apart() {
    // Several `mpirun` in one batch script may have only the script's id.
    for (id, stem) in [("", "true"), ("SLURM_PROCID=0 SLURM_JOB_ID=7", "true.7")] {
        let (dir, mut expected) = (scratch(), Vec::new());
        for (number, size) in [("", 2), (".2", 2), (".3", 4)] {
            std::thread::scope(|scope| {
                for rank in 0..size {
                    let variables = format!("{id} PMI_RANK={rank} PMI_SIZE={size}");
                    let run = launch(dir.path(), &variables, &[]);
                    scope.spawn(move || run.success());
                    expected.push(format!("{stem}{number}.zetrace/rank-{rank}.run"));
                }
            });
        }
        expected.sort();
        assert_eq!(launches(dir.path()), expected);
    }
}

#[test]
fn rank_with_no_job_id_passes_over_a_file_a_plain_run_and_an_old_job() {
    let dir = scratch();
    fs::write(dir.path().join("true.zetrace"), "").unwrap();
    launch(dir.path(), "", &[]).success();
    launch(dir.path(), "PMI_RANK=0", &[]).success();
    let old = File::open(dir.path().join("true.3.zetrace")).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_secs(3600))
        .unwrap();
    for variables in ["PMI_RANK=1", "PMI_RANK=0"] {
        launch(dir.path(), variables, &[]).success();
    }
    let ranks = ["3.zetrace/rank-0", "4.zetrace/rank-0", "4.zetrace/rank-1"];
    assert_eq!(
        launches(dir.path())[1..],
        ranks.map(|it| format!("true.{it}.run"))
    );
}

#[test]
fn live_run_keeps_its_folder_until_it_ends_or_is_killed() {
    for rank in ["none", "0"] {
        let trace = Trace::default();
        let run = need!(traced(&["obey"])).env("PMI_RANK", rank);
        let temporary = scratch();
        let run = run.env("TMPDIR", temporary.path());
        let mut live = Live::start(&run.recorded(&trace, HOST_ONLY));
        live.tell("5");
        let other = Run::new("echo").arg("started");
        for options in [&[][..], &["--force"]] {
            let refused = other.clone().recorded(&trace, options).output();
            assert_eq!((refused.status.code(), &*refused.stdout), (Some(1), ""));
            assert_has(&refused.stderr, "still recording");
        }
        let other_job = other.clone().env("PMI_RANK", "1").env("PMI_JOBID", "9");
        assert_has(
            &other_job.recorded(&trace, &[]).output().stderr,
            "another job",
        );
        assert_eq!(polls(&trace), 5);
        drop(live);
        other.recorded(&trace, &["--force"]).success();
        assert_eq!(launches(&trace.path()).len(), 1);
    }
}

#[test]
fn one_of_several_runs_that_start_at_once_gets_the_folder() {
    for options in [&[][..], &["--force"]] {
        let trace = Trace::default();
        let run = Run::new("sh").args(["-c", "echo started; cat"]);
        let mut runs = [(); 4].map(|()| Live::start(&run.clone().recorded(&trace, options)));
        let lines = runs.each_mut().map(Live::stdout);
        assert_eq!(lines.concat(), "started");
        assert_eq!(
            runs.map(Live::finish).map(|it| it.success()),
            lines.map(|it| !it.is_empty())
        );
    }
}

#[test]
fn launcher_inside_zetrace_gives_ranks_and_a_word_on_other_hosts() {
    for (size, is_complete) in [("2", true), ("4", false)] {
        let trace = Trace::default();
        let script = r#"for rank in 0 1; do PMI_RANK=$rank "$@" $((rank + 5)) & done; wait"#;
        let run = need!(traced(&["poll"])).under("sh", ["-c", script, "sh"]);
        let run = run.env("PMI_SIZE", size).env("SLURM_PROCID", "0");
        let outcome = run.recorded(&trace, HOST_ONLY).success();
        assert_has(&outcome.stderr, "put zetrace inside the launcher");
        for (rank, calls) in [("0", 5), ("1", 6)] {
            let log = trace.command("log").args(["--rank", rank]).success();
            assert_eq!(log.stdout.matches(crate::POLL).count(), calls);
        }
        let report: Value = trace.report();
        assert_eq!(report["ranks"]["count"], 2);
        assert_eq!(report["complete"], is_complete, "{report}");
        let says_why = report["incomplete"].to_string().contains("2 of 4 ranks");
        assert_eq!(says_why, !is_complete, "{report}");
    }
}

#[test]
fn launcher_whose_ranks_are_all_elsewhere_is_the_cause_of_an_empty_recording() {
    let (trace, dir) = (Trace::default(), scratch());
    let srun = dir.path().join("srun");
    std::os::unix::fs::symlink("/bin/sh", &srun).unwrap();
    let run = Run::new(srun).args(["-c", ":"]);
    let outcome = run.recorded(&trace, &[]).success();
    assert_has(&outcome.stderr, "needs zetrace inside the launcher");
    assert_eq!(trace.report()["complete"], false);
}

#[test]
fn job_is_incomplete_until_every_rank_is_in_the_folder() {
    // With no size, a gap in the numbers still shows a missing rank.
    for size in ["PMI_SIZE=3", ""] {
        let (trace, dir) = (Trace::default(), scratch());
        for (rank, reason) in [(2, "only 1 of"), (0, "only 2 of"), (1, "[]")] {
            let variables = format!("PMI_RANK={rank} {size}");
            let folder = trace.path().display().to_string();
            launch(dir.path(), &variables, &["-o", &folder]).success();
            assert_has(&trace.report()["incomplete"].to_string(), reason);
        }
    }
}
