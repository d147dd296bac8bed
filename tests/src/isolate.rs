//! Running part of a test in a process of its own. A loader reads its environment only once.

use std::{env, fmt, fs, process, thread};

use crate::{Outcome, Run};

const CASE: &str = "LEVEL_ZERO_TEST_CASE";
const RECEIPT: &str = "LEVEL_ZERO_TEST_RECEIPT";

/// Ends the body of an [`isolated`] case with success, and its process by `exit`.
pub fn pass() -> ! {
    let receipt = env::var_os(RECEIPT).expect("this is no isolated case");
    fs::write(receipt, "").expect("cannot write the receipt");
    process::exit(0)
}

/// Runs `body` in a new process that `setup` configures, and fails the test if that process fails.
///
/// The child runs the current test from its start, passes over every call with another `case`, and
/// exits after `body`. So each case of a test needs its own name, the same in every process.
///
/// Returns the child's output, or `None` inside the child of another case.
#[track_caller]
pub fn isolated(
    case: impl fmt::Display,
    setup: impl FnOnce(Run) -> Run,
    body: impl FnOnce(),
) -> Option<Outcome> {
    let case = case.to_string();
    if let Ok(wanted) = env::var(CASE) {
        if wanted != case {
            return None;
        }
        body();
        pass();
    }

    let thread = thread::current();
    let test = thread.name().expect("call this on the test's own thread");
    let scratch = crate::scratch();
    let receipt = scratch.path().join("receipt");
    let run = Run::new(env::current_exe().expect("cannot find the test's program"))
        .args([test, "--exact", "--include-ignored", "--nocapture"])
        .env(CASE, &case)
        .env(RECEIPT, &receipt);
    let outcome = setup(run).output();
    assert!(outcome.status.success(), "case {case} failed: {outcome}");
    assert!(receipt.exists(), "case {case} did not finish: {outcome}");
    Some(outcome)
}
