//! The pause signal, and `zetrace pause` and `resume`.

use std::fs;

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run, need};

use crate::{Live, POLL, assert_has, eventually, kill, polls, traced};

/// A rank that polls as it is told. It has started Level Zero, and makes no call until then.
fn rank(trace: &Trace, number: u32, options: &[&str]) -> Result<Live, Missing> {
    let run = traced(&["obey"])?.env("PMI_RANK", number.to_string());
    let options = [&["--host-only"], options].concat();
    let mut live = Live::start(&run.recorded(trace, &options));
    live.tell("0");
    Ok(live)
}

#[test]
fn signal_resumes_and_pauses() {
    for (name, signal) in [("RTMIN", libc::SIGRTMIN()), ("USR2", libc::SIGUSR2)] {
        // The signal goes to zetrace, or to its process group.
        for sign in [1, -1] {
            let trace = Trace::default();
            let options = ["--host-only", "--paused", "--signal", name];
            let run = need!(traced(&["obey"])).under("sh", ["-c", r#""$@"; exit $?"#, "sh"]);
            let mut live = Live::start(&run.recorded(&trace, &options));
            assert_has(&live.stderr(), &format!("kill -s {name} {}", live.0.id()));
            live.tell("1");
            for (state, calls) in [("resumed", "20"), ("paused", "300")] {
                kill(sign * live.0.id() as i32, signal);
                assert_has(&live.stderr(), state);
                live.tell(calls);
            }
            assert!(live.finish().success());
            assert_eq!(trace.calls(), [(POLL.into(), 20)].into());
        }
    }
}

#[test]
fn signal_to_the_job_kills_nothing_in_a_run_with_no_pause_option() {
    let trace = Trace::default();
    let run = need!(traced(&["obey"])).under("sh", ["-c", r#""$@"; exit $?"#, "sh"]);
    let mut live = Live::start(&run.recorded(&trace, &["--host-only"]));
    live.tell("1");
    kill(-(live.0.id() as i32), libc::SIGRTMIN());
    assert_has(&live.stderr(), "paused");
    live.tell("20");
    assert!(live.finish().success());
    assert_eq!(polls(&trace), 1);
}

#[test]
fn signal_is_ignored_where_a_launcher_resets_it_and_where_nothing_is_preloaded() {
    for wrapper in ["--default-signal", "--ignore-environment"] {
        let run = Run::new("env").args([wrapper, "/bin/sh", "-c", "kill -s USR1 $$"]);
        run.recorded(&Trace::default(), &["--signal", "USR1"])
            .success();
    }
}

#[test]
fn signal_that_arrives_by_two_ways_toggles_once() {
    let trace = Trace::default();
    let mut live = need!(rank(&trace, 0, &["--paused"]));
    assert_has(&live.stderr(), "paused;");
    // While zetrace is stopped both wait for it, however busy this machine is.
    live.signal(libc::SIGSTOP);
    live.signal(libc::SIGRTMIN());
    kill(-(live.0.id() as i32), libc::SIGRTMIN());
    live.signal(libc::SIGCONT);
    assert_has(&live.stderr(), "resumed");
    live.tell("20");
    live.0.stdin.take();
    assert_has(&live.stderr(), "recorded in");
    assert_eq!(polls(&trace), 20);
}

#[test]
fn signal_to_one_rank_or_to_each_toggles_the_job_once() {
    let trace = Trace::default();
    let mut first = need!(rank(&trace, 0, &["--paused"]));
    let mut second = need!(rank(&trace, 1, &["--paused"]));
    assert_has(&first.stderr(), "paused;");
    second.signal(libc::SIGRTMIN());
    assert_has(&first.stderr(), "resumed");
    // A launcher's copy of the same signal comes after the other rank's request.
    first.signal(libc::SIGRTMIN());
    let status = format!("/proc/{}/status", first.0.id());
    eventually(|| (fs::read_to_string(&status).unwrap()).contains("ShdPnd:\t0000000000000000"));
    std::thread::sleep(std::time::Duration::from_millis(150));
    first.tell("1");
    second.tell("20");
    assert!(first.finish().success() && second.finish().success());
    assert_eq!(polls(&trace), 21);
}

#[test]
fn commands_return_once_every_rank_has_obeyed() {
    let trace = Trace::default();
    let mut ranks = vec![need!(rank(&trace, 0, &[])), need!(rank(&trace, 1, &[]))];
    for (command, calls) in [("pause", "300"), ("pause", "300"), ("resume", "20")] {
        assert_eq!(trace.command(command).success().stderr, "");
        ranks.iter_mut().for_each(|it| it.tell(calls));
    }
    trace.command("pause").success();
    ranks.push(need!(rank(&trace, 2, &[])));
    ranks[2].tell("4000");
    // A rank that was killed holds nothing up.
    drop(ranks.remove(0));
    trace.command("resume").success();
    ranks[1].tell("1");
    assert!(ranks.into_iter().all(|it| it.finish().success()));
    assert_eq!(polls(&trace), 41);

    let late = trace.command("pause").output();
    assert_eq!(late.status.code(), Some(1));
    assert_has(&late.stderr, "no `zetrace run` is recording");
}

#[test]
fn rank_that_does_not_answer_is_named_and_obeys_later() {
    let trace = Trace::default();
    let mut live = need!(rank(&trace, 0, &[]));
    live.signal(libc::SIGSTOP);
    let outcome = trace.command("pause").output();
    assert_eq!(outcome.status.code(), Some(1));
    assert_has(&outcome.stderr, "from rank 0 on");
    live.signal(libc::SIGCONT);
    assert_has(&live.stderr(), "paused");
}

#[test]
fn request_does_not_outlive_its_recording() {
    let trace = Trace::default();
    let run = need!(traced(&["obey"])).recorded(&trace, &["--host-only", "--force"]);
    for pauses in [true, false] {
        let mut live = Live::start(&run);
        live.tell("3");
        if pauses {
            trace.command("pause").success();
        }
        live.tell("20");
        assert!(live.finish().success());
        assert_eq!(polls(&trace), if pauses { 3 } else { 23 });
    }
}
