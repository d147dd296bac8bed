//! The program's input, output, signals and ending are its own. These need no loader.

use std::os::unix::process::ExitStatusExt;

use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Run, need, scratch};

use crate::{HOST_ONLY, Live, assert_has, eventually, kill, polls, traced};

fn shell(script: &str) -> Run {
    Run::new("sh").args(["-c", script])
}

#[test]
fn input_output_and_arguments_pass_unchanged() {
    let trace = Trace::default();
    let script = r#"printf '%s|' "$@"; echo; cat; exit 42"#;
    let run = shell(script).args(["sh", "--help", "", "-o", "a b", "--"]);
    let mut live = Live::start(&run.recorded(&trace, &[]));
    assert_eq!(live.stdout(), "--help||-o|a b|--|");
    live.tell("from stdin");
    live.0.stdin.take();
    assert_eq!(live.stdout(), "");
    assert_eq!(live.finish().code(), Some(42));
}

#[test]
fn signal_to_zetrace_reaches_the_program() {
    for (name, signal) in [
        ("TERM", libc::SIGTERM),
        ("HUP", libc::SIGHUP),
        ("USR1", libc::SIGUSR1),
    ] {
        let trace = Trace::default();
        let script = format!(
            "trap 'echo caught; exit 7' {name}; echo ready; for _ in $(seq 400); do sleep 0.05; done"
        );
        let mut live = Live::start(&shell(&script).recorded(&trace, &[]));
        assert_eq!(live.stdout(), "ready");
        live.signal(signal);
        assert_eq!(live.stdout(), "caught");
        assert_eq!(live.finish().code(), Some(7));
    }
}

#[test]
fn signal_reaches_the_program_once_whoever_else_it_is_sent_to() {
    for words in [&["signals"][..], &["leave-group", "signals"]] {
        let trace = Trace::default();
        let mut live = Live::start(&need!(traced(words)).recorded(&trace, HOST_ONLY));
        let (zetrace, program) = (live.0.id() as i32, live.stdout().parse::<i32>().unwrap());
        // Lower numbers overtake, so each end mark waits until nothing else is pending.
        let mut count = || {
            let waits = |pid| {
                let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
                !status.contains("ShdPnd:\t0000000000000000")
            };
            eventually(|| !waits(zetrace));
            kill(zetrace, libc::SIGUSR2);
            let first = live.stdout();
            eventually(|| !waits(program));
            kill(zetrace, libc::SIGUSR2);
            (first + &live.stdout()).matches('+').count()
        };
        assert_eq!(count(), 0);
        // Real-time signals queue, so a second one cannot hide in the first.
        for signal in [libc::SIGRTMIN() + 1, libc::SIGINT, libc::SIGTERM] {
            for target in [-zetrace, zetrace, -zetrace, -zetrace, zetrace] {
                kill(target, signal);
                assert_eq!(count(), 1, "{words:?}: {signal} to {target}");
            }
        }
        (0..5).for_each(|_| kill(-zetrace, libc::SIGRTMIN() + 1));
        assert_eq!(count(), 5, "{words:?}");
        live.0.stdin.take();
        assert!(live.finish().success());
    }
}

#[test]
fn death_by_signal_is_passed_on() {
    for signal in [libc::SIGTERM, libc::SIGPIPE, libc::SIGABRT] {
        let run = shell(&format!("kill -{signal} $$"));
        let outcome = run.recorded(&Trace::default(), &[]).output();
        assert_eq!(outcome.status.signal(), Some(signal), "{outcome}");
    }
}

#[test]
fn program_inherits_signal_settings_and_no_descriptor_of_ours() {
    let signals = Run::new("grep").args(["-E", "^Sig(Blk|Ign)", "/proc/self/status"]);
    for run in [signals, Run::new("ls").arg("/proc/self/fd")] {
        for settings in [
            "--default-signal",
            "--ignore-signal=PIPE,CHLD,HUP",
            "--block-signal=USR1",
        ] {
            let trace = Trace::default();
            let recorded = run.clone().recorded(&trace, &[]).under("env", [settings]);
            let plain = run.clone().under("env", [settings]);
            assert_eq!(
                recorded.success().stdout,
                plain.success().stdout,
                "{settings}"
            );
        }
    }
}

#[test]
fn standard_descriptor_that_was_closed_stays_closed() {
    for closed in 0..3 {
        let trace = Trace::default();
        let run = shell(&format!("[ ! -e /proc/self/fd/{closed} ]")).recorded(&trace, &[]);
        let script = format!(r#"exec "$@" {closed}>&-"#);
        run.under("sh", ["-c", &script, "sh"]).success();
    }
}

#[test]
fn program_that_cannot_start_leaves_no_recording_in_the_way() {
    let trace = Trace::default();
    for program in ["no-such-program", "/etc/passwd"] {
        let outcome = Run::new(program).recorded(&trace, &[]).output();
        assert_eq!(outcome.status.code(), Some(1));
        assert_has(&outcome.stderr, program);
    }
    Run::new("true").recorded(&trace, &[]).success();
    assert_eq!(zetrace(["run"]).output().status.code(), Some(2));
}

#[test]
fn process_that_outlives_the_program_is_still_recorded() {
    let (trace, dir) = (Trace::default(), scratch());
    let script =
        r#"(for _ in $(seq 400); do [ -e go ] && break; sleep 0.05; done; "$@" && touch done) &"#;
    let run = need!(traced(&["poll", "8"])).under("sh", ["-c", script, "sh"]);
    let run = run.dir(dir.path()).env("TMPDIR", dir.path());
    let outcome = run.recorded(&trace, HOST_ONLY).success();
    assert_has(&outcome.stderr, "left processes running");
    std::fs::write(dir.path().join("go"), "").unwrap();
    eventually(|| dir.path().join("done").exists());
    assert_eq!(polls(&trace), 8);
}

#[test]
fn child_of_the_shell_is_not_taken_for_the_programs() {
    need!(level_zero_tests::program("bash"));
    let (trace, temporary) = (Trace::default(), scratch());
    let run = Run::new("true").recorded(&trace, &[]);
    let run = run.under("bash", ["-c", r#"exec "$@" > >(cat)"#, "bash"]);
    let outcome = run.env("TMPDIR", temporary.path()).success();
    assert_has(&outcome.stderr, "no call was recorded");
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn helper_that_ends_just_after_the_program_leaves_no_folder_and_no_warning() {
    let dir = scratch();
    let script = dir.path().join("spawn.py");
    let python = "import ctypes, multiprocessing, sys
def work(): ctypes.CDLL('libze_loader.so.1').zeInit(0)
if __name__ == '__main__':
    child = multiprocessing.get_context(sys.argv[1]).Process(target=work)
    child.start()
    child.join()
";
    std::fs::write(&script, python).unwrap();
    let python = Run::new(need!(level_zero_tests::program("python3"))).arg(script);
    let python = python.loader(&need!(crate::newest_loader()));
    let late = need!(traced(&[])).under("sh", ["-c", r#""$@"; sleep 0.2 &"#, "sh"]);
    for run in [python.clone().arg("spawn"), python.arg("forkserver"), late] {
        let (trace, temporary) = (Trace::default(), scratch());
        let run = run.softgpu("newest").env("TMPDIR", temporary.path());
        assert_eq!(run.recorded(&trace, &["--quiet"]).success().stderr, "");
        assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
        assert_eq!(trace.calls()["zeInit"], 1);
    }
}
