//! Four ranks under Open MPI's launcher, on this host.

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run, TempDir, need, program, scratch};
use serde_json::Value;

use crate::{POLL, read, traced};

struct Job {
    trace: Trace,
    dir: TempDir,
}

impl Job {
    fn new() -> Self {
        Self {
            trace: Trace::default(),
            dir: scratch(),
        }
    }

    /// Each rank polls 100 times more than the last, and then does what `script` adds to `$more`.
    fn mpirun(&self, script: &str, options: &[&str]) -> Result<Run, Missing> {
        let script = format!(
            r#"rank=$OMPI_COMM_WORLD_RANK; {script}; exec "$0" poll $((100 * rank + 100)) $more"#
        );
        let rank = traced(self.dir.path())?.under("sh", ["-c", &script]);
        self.launch(rank.recorded(&self.trace, &["--softgpu"]), options)
    }

    /// Starts `rank` four times.
    fn launch(&self, rank: Run, options: &[&str]) -> Result<Run, Missing> {
        let mut words = vec![
            "-n",
            "4",
            "--host",
            "localhost:4",
            "--oversubscribe",
            "--mca",
            "btl",
            "self,vader",
        ];
        // No other host takes part, so nothing needs to listen on the network, or to find `ssh`.
        words.extend([
            "--mca",
            "oob_tcp_if_include",
            "lo",
            "--mca",
            "plm",
            "isolated",
        ]);
        // SAFETY: it has no arguments, and cannot fail.
        if unsafe { libc::geteuid() } == 0 {
            words.push("--allow-run-as-root");
        }
        words.extend(options);
        let job = rank.under(program("mpirun.openmpi")?, words);
        Ok(job.env("TMPDIR", self.dir.path()).env("more", ""))
    }

    fn polls_by_rank(&self) -> [usize; 4] {
        ["0", "1", "2", "3"].map(|rank| {
            let log = self
                .trace
                .command("log")
                .args(["--only", POLL, "--rank", rank]);
            log.success().stdout.matches(POLL).count()
        })
    }
}

#[test]
fn ranks_share_one_recording_which_no_second_job_joins() {
    let job = Job::new();
    let mpirun = need!(job.mpirun(r#"[ $rank = 2 ] && more="poll 20000""#, &[]));
    let ran = mpirun.success();
    assert_eq!(
        (ran.stdout.as_str(), ran.stderr.lines().count()),
        ("", 1),
        "{ran}"
    );
    assert_eq!(job.polls_by_rank(), [100, 200, 20_300, 400]);

    let report = job.trace.report();
    assert_eq!(report["complete"], true, "{report}");
    assert_eq!(report["ranks"]["count"], 4);
    // Which rank was slowest is up to the scheduler, so the ranks' own rows decide.
    let by_rank = job
        .trace
        .command("report")
        .args(["--format=json", "--by=rank"]);
    let by_rank: Value = serde_json::from_str(&by_rank.success().stdout).unwrap();
    let groups = by_rank["groups"].as_array().unwrap();
    let time = |group: &Value| polls(group)["total_ns"].as_u64().unwrap();
    let slowest = groups.iter().max_by_key(|it| time(it)).unwrap();
    let mean = groups.iter().map(time).sum::<u64>() as f64 / 4.0;
    let spread = &polls(&report)["ranks"];
    assert_eq!(spread["slowest"], slowest["rank"]);
    let imbalance = spread["imbalance"].as_f64().unwrap();
    assert!(
        (imbalance - time(slowest) as f64 / mean).abs() < 0.01,
        "{spread}"
    );
    let table = job.trace.command("report").success();
    assert!(table.stdout.contains("Imbalance"), "{table}");

    let file = job.dir.path().join("trace.json");
    job.trace.command("export").arg("-o").arg(&file).success();
    let timeline: Value = serde_json::from_str(&read(&file)).unwrap();
    let events = timeline["traceEvents"].as_array().unwrap();
    let exported = [0, 1, 2, 3].map(|rank| {
        let label = format!("(rank {rank},");
        let is_rank =
            |it: &&Value| it["name"] == "process_name" && it["args"].to_string().contains(&label);
        let pid = &events.iter().find(is_rank).expect(&label)["pid"];
        events
            .iter()
            .filter(|it| it["name"] == POLL && it["pid"] == *pid)
            .count()
    });
    assert_eq!(exported, [100, 200, 20_300, 400]);

    let again = mpirun.output();
    assert!(
        !again.status.success() && again.stderr.contains("another job"),
        "{again}"
    );
    assert_eq!(job.trace.report(), report);
}

#[test]
fn a_crash_costs_only_that_ranks_tail() {
    let job = Job::new();
    // By default, Open MPI kills the other ranks wherever they happen to be.
    let script = r#"[ $rank = 1 ] && more="crash poll 5""#;
    let ran = need!(job.mpirun(script, &["--enable-recovery"])).output();
    assert_eq!(job.polls_by_rank(), [100, 200, 300, 400], "{ran}");
    assert_eq!(job.trace.calls()["zeContextDestroy"], 3);

    let report = job.trace.report();
    assert_eq!(report["complete"], false);
    let [call] = &report["in_progress"].as_array().unwrap()[..] else {
        panic!("{report}");
    };
    assert_eq!(
        (&call["name"], &call["rank"]),
        (&"zeDriverGetApiVersion".into(), &1.into())
    );
}

#[test]
fn mpirun_inside_zetrace_gives_ranks() {
    let job = Job::new();
    let script = r#"exec "$0" poll $((100 * OMPI_COMM_WORLD_RANK + 100))"#;
    let rank = need!(traced(job.dir.path())).under("sh", ["-c", script]);
    let mpirun = need!(job.launch(rank, &[]));
    let ran = mpirun.recorded(&job.trace, &["--softgpu"]).success();
    assert!(ran.stderr.contains("inside the launcher"), "{ran}");
    assert_eq!(job.polls_by_rank(), [100, 200, 300, 400]);
    assert_eq!(job.trace.report()["complete"], true, "{ran}");
}

#[test]
fn pause_signal_to_mpirun_resumes_each_rank_once() {
    for is_inside in [false, true] {
        let job = Job::new();
        // Rank 0 signals the process group of `mpirun`, which forwards the signal to every rank.
        let script = r#"touch up$OMPI_COMM_WORLD_RANK
            if [ $OMPI_COMM_WORLD_RANK = 0 ]; then
                until [ -e up1 -a -e up2 -a -e up3 ]; do sleep 0.05; done
                kill -s USR1 -- -$GROUP; sleep 1; touch signalled
            fi
            until [ -e signalled ]; do sleep 0.05; done; exec "$0" poll 7"#;
        let rank = need!(traced(job.dir.path())).under("sh", ["-c", script]);
        let options = ["--softgpu", "--paused", "--signal", "USR1"];
        let run = match is_inside {
            true => need!(job.launch(rank, &[])).recorded(&job.trace, &options),
            false => need!(job.launch(rank.recorded(&job.trace, &options), &[])),
        };
        // The harness has made this shell the leader of a new process group.
        let run = run.under("sh", ["-c", r#"GROUP=$$ exec "$@""#, "sh"]);
        let ran = run.success();
        assert_eq!(job.polls_by_rank(), [7; 4], "{ran}");
    }
}

fn polls(tables: &Value) -> &Value {
    let mut rows = tables["api"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == POLL).unwrap()
}
