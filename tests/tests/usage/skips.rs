//! How a skipped test is reported.

use level_zero_tests::{Run, SKIP_LOG, scratch};

#[test]
fn a_skip_is_printed_or_logged_and_fails_in_ci() {
    let (empty, test) = (scratch(), "readme::profiling_gives_a_report_and_a_timeline");
    let log = empty.path().join("log");
    let run = Run::new(std::env::current_exe().unwrap()).args(["--exact", test]);
    let run = run.env("PATH", empty.path()).env("CI", "");

    let mut plain = run.command();
    let printed = plain.env_remove(SKIP_LOG).output().unwrap().stderr;
    let printed = String::from_utf8(printed).unwrap();
    let line = format!("SKIPPED {test} (tests/tests/usage/readme.rs): needs `cc` on PATH\n");
    assert_eq!(printed, line);

    let logging = run.env(SKIP_LOG, &log);
    assert_eq!(logging.success().stderr, "");
    let logged = std::fs::read_to_string(log).unwrap();
    assert!(
        logged.starts_with(test) && logged.ends_with("\t`cc` on PATH\n"),
        "{logged}"
    );

    let outcome = logging.env("CI", "true").output();
    assert!(!outcome.status.success(), "{outcome}");
}
