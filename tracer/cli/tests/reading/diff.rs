//! `zetrace diff`.

use serde_json::json;

use crate::made::*;

fn with_kernels(kernels: &[(&str, u64)]) -> Made {
    let made = Made::new();
    let mut main = made.thread(None);
    for &(name, nanos) in kernels {
        submit(&mut main, &kernel(name, 0, nanos));
    }
    made
}

/// `Made` puts its own folder last, so it is the new one.
fn diff(old: &Made, new: &Made, options: &[&str]) -> (i32, String, String) {
    new.run(&[&["diff"], options, &[old.dir().to_str().unwrap()]].concat())
}

#[test]
fn rows_are_changed_new_or_vanished_with_the_largest_change_first() {
    let old = with_kernels(&[
        ("same", 500),
        ("slower", 100),
        ("slower", 100),
        ("gone", 300),
    ]);
    let new = with_kernels(&[("same", 500), ("slower", 220), (AWKWARD[2], 50)]);
    let rows = &new.json(&["diff", old.dir().to_str().unwrap()])["device"];
    let expected = json!([
        ["gone", "vanished", -300, -100.0, 1, 0],
        [AWKWARD[2], "new", 50, null, 0, 1],
        ["slower", "both", 20, 10.0, 2, 1],
        ["same", "both", 0, 0.0, 1, 1],
    ]);
    assert_eq!(
        columns(
            rows,
            &[
                "name",
                "status",
                "change_ns",
                "change_percent",
                "old_calls",
                "new_calls"
            ]
        ),
        expected
    );

    // The new kernel takes 5% of all the old time.
    for (limit, status, cause) in [
        ("10", 0, ""),
        ("9.9", 1, "of slower grew"),
        ("4", 1, "and of 1 more"),
    ] {
        let (code, stdout, stderr) = diff(&old, &new, &["--fail-above", limit, "--top", "2"]);
        assert!(
            code == status && stderr.contains(cause),
            "{limit}: {stderr}"
        );
        assert!(
            stdout.contains("vanished") && !format!("{stdout}{stderr}").contains('\u{1b}'),
            "{stdout}"
        );
    }
}

#[test]
fn a_limit_needs_timed_commands_and_a_percentage() {
    let (some, none) = (with_kernels(&[("k", 5)]), with_kernels(&[]));
    let (code, _, stderr) = diff(&some, &none, &["--fail-above=5"]);
    assert!(
        code == 1 && stderr.contains("has no timed kernel or copy"),
        "{stderr}"
    );
    for limit in ["--fail-above=NaN", "--fail-above=-1", "--fail-above="] {
        assert_eq!(diff(&some, &some, &[limit]).0, 2);
    }
}

#[test]
fn a_run_that_lost_commands_does_not_pass_as_faster() {
    let (old, new) = (
        with_kernels(&[("k", 500), ("k", 500)]),
        with_kernels(&[("k", 500)]),
    );
    assert_eq!(diff(&old, &new, &["--fail-above=5"]).0, 0);
    new.thread(None).file().count_submitted(1);
    let (code, _, stderr) = diff(&old, &new, &["--fail-above=5"]);
    assert!(
        code == 1 && stderr.contains("is incomplete: no record"),
        "{stderr}"
    );
}
