//! The recorder inside the program: it changes nothing there, and names what it loses.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Outcome, Run, files, need, scratch, softgpu, stack};
use serde_json::{Value, json};

use crate::{assert_has, compile, newest_loader, polls};

const SOURCE: &str = include_str!("../../programs/guest.c");

fn with_steps(program: PathBuf, steps: &str) -> Result<Run, Missing> {
    let run = Run::new(program).args(steps.split(' '));
    Ok(run.loader(&newest_loader()?).softgpu("newest"))
}

/// `programs/guest.c`, which takes these steps.
fn guest(steps: &str) -> Result<Run, Missing> {
    static PROGRAM: OnceLock<Result<PathBuf, Missing>> = OnceLock::new();
    let compile = || {
        let dir = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("guest");
        std::fs::create_dir_all(&dir).unwrap();
        stack::compile_c(SOURCE, &dir)
    };
    with_steps(PROGRAM.get_or_init(compile).clone()?, steps)
}

fn record(run: Run, options: &[&str]) -> (Outcome, Trace) {
    let trace = Trace::default();
    let run = run.env("RECORDING", trace.path());
    let run = run.env("CALLS", trace.path().join("*.calls"));
    (run.recorded(&trace, options).output(), trace)
}

#[track_caller]
fn succeed(run: Run) -> Trace {
    let (outcome, trace) = record(run, &[]);
    assert!(outcome.status.success(), "{outcome}");
    trace
}

#[track_caller]
fn assert_whole(trace: &Trace, count: u64) {
    assert_eq!(trace.report()["incomplete"], json!([]));
    assert_eq!(polls(trace), count);
}

#[track_caller]
fn assert_incomplete(trace: &Trace, reason: &str) {
    let report = trace.report();
    assert_eq!(report["complete"], false);
    let reasons = report["incomplete"].to_string();
    assert_has(&reasons, reason);
    assert!(!reasons.contains("disk was full"), "{reasons}");
}

#[test]
fn no_descriptor_is_taken_even_for_a_moment() {
    assert_whole(&succeed(need!(guest("init close-all"))), 200);
}

#[test]
fn no_descriptor_is_taken_on_an_old_kernel() {
    for lacks in ["lack-close-range", "lack-close-range lack-unshare"] {
        let steps =
            format!("{lacks} init max-descriptors 64 use-up-descriptors poll 3000 close-all");
        assert_whole(&succeed(need!(guest(&steps))), 3200);
    }
}

#[test]
fn process_that_can_start_no_thread_is_recorded_if_it_has_only_one() {
    let recorded = |steps| Ok::<_, Missing>(record(guest(steps)?, &["--host-only"]).1);
    assert_whole(&need!(recorded("lack-clone init poll 3000")), 3000);
    let trace = need!(recorded("pausing-thread lack-clone init poll 10"));
    assert_incomplete(&trace, "could start no thread");
}

#[test]
fn process_that_has_used_up_its_descriptors_loses_nothing() {
    let steps = "init max-descriptors 64 use-up-descriptors poll 3000 fork poll 1000";
    assert_whole(&succeed(need!(guest(steps))), 4000);
}

#[test]
fn process_that_cannot_make_its_file_is_counted_and_records_once_it_can() {
    for (limit, reason) in [
        ("max-descriptors", "no file descriptor"),
        ("max-file-size", "limit on the size of a file"),
    ] {
        let steps = format!("init fork {limit} 0 poll 7 {limit} max sleep poll 1000");
        let trace = succeed(need!(guest(&steps)));
        assert_incomplete(&trace, reason);
        assert_eq!(
            (polls(&trace), &trace.report()["dropped"]),
            (1000, &json!(7))
        );
    }
}

#[test]
fn process_that_has_no_right_to_make_its_file_is_counted() {
    let trace = succeed(need!(guest("init fork drop-rights poll 7")));
    std::fs::set_permissions(trace.path(), PermissionsExt::from_mode(0o700)).unwrap();
    assert_incomplete(&trace, "no right to write");
    assert_eq!(trace.report()["dropped"], 7);
}

#[test]
fn size_limit_is_named_as_the_cause() {
    let (_, trace) = record(need!(guest("init poll 5000")), &["--max-size", "8K"]);
    assert_incomplete(&trace, "found no room: the size limit was reached");
}

#[test]
fn deleted_file_is_missed() {
    let trace = succeed(need!(guest("init poll 10 delete poll 5000")));
    assert_incomplete(&trace, "1 of the 1 *.calls files");

    let trace = succeed(need!(guest("init fork poll 10")));
    assert_whole(&trace, 10);
    std::fs::remove_file(file_of(&trace, "calls")).unwrap();
    assert_incomplete(&trace, "1 of the 2 *.calls files");
    assert_has(&trace.command("leaks").success().stderr, "deleted");
}

fn file_of(trace: &Trace, extension: &str) -> PathBuf {
    let mut names = files(&trace.path()).into_iter();
    let name = names.find(|it| it.extension().is_some_and(|it| it == extension));
    trace.path().join(name.unwrap())
}

#[test]
fn truncating_a_live_recording_does_not_kill_the_program() {
    for length in [0, 100, 4096, 9000] {
        for first in ["init", "catch-faults init"] {
            let steps = format!("{first} poll 3000 truncate {length} poll 9000 small-poll 10");
            assert_incomplete(&succeed(need!(guest(&steps))), "was truncated");
        }
    }
}

#[test]
fn sigbus_of_the_program_is_treated_as_it_arranged() {
    for (steps, code, signal) in [
        ("init own-fault", None, Some(libc::SIGBUS)),
        ("init raise-sigbus", None, Some(libc::SIGBUS)),
        ("catch-faults init own-fault", Some(5), None),
        ("catch-faults init raise-sigbus", Some(6), None),
        ("init catch-faults own-fault", Some(5), None),
    ] {
        let status = record(need!(guest(steps)), &[]).0.status;
        assert_eq!((status.code(), status.signal()), (code, signal), "{steps}");
    }
}

#[test]
fn smallest_stack_is_enough() {
    assert_whole(&succeed(need!(guest("init small-poll 5000"))), 5000);
    assert_whole(&succeed(need!(guest("init fork small-poll 10"))), 10);
}

#[test]
fn exit_from_a_signal_handler_leaves_no_lock_taken() {
    let trace = succeed(need!(guest("init exit-in-handler")));
    assert_incomplete(&trace, "began to exit in the middle of a call");
}

#[test]
fn sanitizers_find_nothing_of_ours() {
    let (loader, dir) = (need!(newest_loader()), scratch());
    need!(stack::headers());
    let library = loader.library();
    for (sanitizer, steps, count) in [
        ("address", "init poll 5 fork poll 3000 fork", 3005),
        ("address", "init idle-thread fork poll 5", 6),
        ("thread", "init close-all", 200),
    ] {
        let flags = [
            &format!("-fsanitize={sanitizer}"),
            "-pthread",
            library.to_str().unwrap(),
            "-Wl,--allow-shlib-undefined",
        ];
        let program = compile(SOURCE, &dir.path().join(sanitizer), &flags);
        let run = need!(with_steps(program, steps));
        // ThreadSanitizer cannot start where addresses are randomised widely.
        let run = run.under("setarch", ["-R"]);
        run.success();
        assert_whole(&succeed(run), count);
    }
}

#[test]
fn program_that_leaves_a_process_running_is_incomplete() {
    let (trace, dir) = (Trace::default(), scratch());
    let script =
        r#""$@"; (for _ in $(seq 400); do [ -e stay ] || break; sleep 0.05; done) >&- 2>&- &"#;
    std::fs::write(dir.path().join("stay"), "").unwrap();
    let run = need!(guest("init poll 8")).under("sh", ["-c", script, "sh"]);
    let run = run.dir(dir.path()).env("TMPDIR", dir.path());
    run.recorded(&trace, &[]).success();
    assert_incomplete(&trace, "left processes running");
}

#[test]
fn build_logs_of_failed_builds_are_recorded_and_garbage_is_not() {
    let (dir, source) = (scratch(), include_str!("../../programs/failing_builds.c"));
    let driver = need!(stack::compile_driver(
        source,
        &softgpu::library(),
        dir.path()
    ));
    let run = need!(guest("init failed-builds")).drivers([driver]);
    let (outcome, trace) = record(run.env("ZE_ENABLE_LOADER_DRIVER_DDI_PATH", "0"), &[]);
    assert!(outcome.status.success(), "{outcome}");
    let leaks = trace.command("leaks").args(["--format", "json"]).success();
    let leaks: Value = serde_json::from_str(&leaks.stdout).unwrap();
    let leaks = leaks["processes"][0]["leaks"].as_array().unwrap().iter();
    let made = leaks.filter(|it| it["function"] == "zeModuleCreate");
    let found = Vec::from_iter(made.map(|it| it["value"].as_str().unwrap()));
    assert_eq!(found, Vec::from_iter(outcome.stdout.lines()));
    assert_eq!(found.len(), 3);
    let log = trace.command("log").success().stdout;
    assert!(
        !log.contains("0xbad0,") && !log.contains("0xbad0)"),
        "{log}"
    );
}

#[test]
fn kernel_argument_of_any_size_is_recorded() {
    let trace = succeed(need!(guest("init set-arguments")));
    let log = trace.command("log").success().stdout;
    let long = format!("<0102030405060708{}", "00".repeat(8));
    let values = [
        "<>",
        "<01>",
        "<01020304>",
        "<0102030405060708>",
        &long,
        "null",
    ];
    for (index, (size, value)) in [0, 1, 4, 8, 300, 8].into_iter().zip(values).enumerate() {
        assert_has(
            &log,
            &format!("argIndex: {index}, argSize: {size}, pArgValue: {value}"),
        );
    }
}

#[test]
fn filters_and_pauses_are_stored_as_data_and_shown_as_sentences() {
    let options = [
        "--only",
        "zeContext*,zeInit",
        "--except",
        "*Create",
        "--paused",
    ];
    let (_, trace) = record(need!(guest("init")), &options);
    let run: Value =
        serde_json::from_slice(&std::fs::read(file_of(&trace, "run")).unwrap()).unwrap();
    assert_eq!(run["only"], json!(["zeContext*", "zeInit"]));
    assert_eq!(run["except"], json!(["*Create"]));
    assert!(run["pauses"][0]["start_ns"].is_u64() && run["pauses"][0]["end_ns"].is_null());
    let shown = trace.report()["notes"].to_string();
    for sentence in [
        "recorded with --only zeContext*,zeInit",
        "recorded with --except *Create",
        "recording was paused for part of the run",
    ] {
        assert_has(&shown, sentence);
        assert!(!run["notes"].to_string().contains(sentence));
    }
}
