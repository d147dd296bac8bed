//! Ten times the work takes at most 13 times the instructions. `cargo xtask bench` has larger sizes.

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{need, program};

use crate::cases::case;

fn assert_linear(name: &str, size: u64) {
    let (valgrind, (run, _dir)) = (need!(program("valgrind")), need!(case(name)));
    // With this clock the counts do not depend on how fast the host is.
    let run = run.softgpu("+clock=virtual");
    let [start_up, small, large] = [1, 1 + size, 1 + 10 * size].map(|size| {
        let (run, trace) = (run.clone().arg(size.to_string()), Trace::default());
        let run = run.under(&valgrind, ["--tool=cachegrind", "--cache-sim=no"]);
        let run = run
            .recorded(&trace, &["--quiet"])
            .timeout(std::time::Duration::from_secs(300));
        let said = run.success().stderr;
        assert_eq!(trace.report()["commands"]["submitted"], size);
        let total = said
            .split_once("refs:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        total.unwrap().replace(',', "").parse::<u64>().unwrap()
    });
    let (small, large) = (small - start_up, large - start_up);
    assert!(large <= 13 * small, "{small}, and then {large}");
}

#[test]
fn queued_lists_that_share_an_event() {
    assert_linear("backlog", 100);
}

#[test]
fn queues_that_are_destroyed_while_their_lists_live() {
    assert_linear("queues", 100);
}
