//! `zetrace analyze`, where only exact numbers can show a rule's arithmetic.

use serde_json::{Value, json};
use zetrace_format::write::Stream;
use zetrace_format::{CommandKind, Fact, Timing};

use crate::made::*;

const MS: u64 = 1_000_000;

/// Kernels of 10 ms at 0, 50 and 100 ms. Each gap has a call of 10 ms, half of the second beside the next kernel.
fn idle(made: &Made, rank: Option<u32>, scale: u64) -> Stream {
    let (mut main, ms) = (made.thread(rank), MS * scale);
    call(&mut main, "zeCommandListClose", (20 * ms, 30 * ms), 1, 0);
    call(&mut main, "zeModuleDestroy", (95 * ms, 105 * ms), 1, 0);
    for start in [0, 50 * ms, 100 * ms] {
        submit(&mut main, &kernel("k", start, start + 10 * ms));
    }
    main
}

fn wasted(made: &Made, options: &[&str]) -> Value {
    columns(
        &made.json(&[&["analyze"], options].concat())["findings"],
        &["rule", "wasted_ns"],
    )
}

#[test]
fn idle_time_is_divided_among_the_calls_of_the_thread_that_feeds_the_device() {
    let made = Made::new();
    let main = idle(&made, None, 1);
    call(
        &mut Stream::new(main.file().clone(), 8),
        "zeFenceDestroy",
        (0, 110 * MS),
        1,
        0,
    );
    let finding = &made.json(&["analyze"])["findings"][0];
    let inside = json!([{"name": "zeCommandListClose", "idle_ns": 10 * MS}, {"name": "zeModuleDestroy", "idle_ns": 5 * MS}]);
    let expected = json!({"span_ns": 110 * MS, "gaps": 2, "longest_gap_ns": 40 * MS, "thread": 7, "outside_ns": 65 * MS, "inside": inside});
    assert_eq!(
        (&finding["wasted_ns"], &finding["figures"]),
        (&json!(80 * MS), &expected)
    );
    assert_eq!(
        wasted(&made, &["--from", "40ms"]),
        json!([["idle-device", 40 * MS]])
    );
}

#[test]
fn a_gap_with_a_pause_or_an_untimed_command_is_not_idle_time() {
    let made = Made::new();
    let mut main = idle(&made, None, 1);
    for (time_ns, is_paused) in [(20 * MS, true), (21 * MS, false)] {
        main.fact(&Fact::Collection { time_ns, is_paused });
    }
    assert_eq!(wasted(&made, &[]), json!([["idle-device", 40 * MS]]));
    let mut untimed = kernel("k", 0, 0);
    (untimed.submit_ns, untimed.timing) = (
        70 * MS,
        Timing::Untimed {
            reason: "lost".into(),
        },
    );
    submit(&mut main, &untimed);
    assert_eq!(wasted(&made, &[]), json!([]));
}

#[test]
fn ranks_share_a_finding_which_has_the_figures_of_the_worst() {
    let made = Made::new();
    for (rank, scale) in [(0, 1), (1, 3), (2, 2)] {
        idle(&made, Some(rank), scale);
    }
    let findings = &made.json(&["analyze"])["findings"];
    assert_eq!(
        columns(findings, &["wasted_ns", "rank", "processes"]),
        json!([[240 * MS, 1, 3]])
    );
}

#[test]
fn findings_come_with_the_most_waste_first_and_a_scalar_after_each_long_kernel_is_none() {
    for (kernel_ns, expected) in [
        (MS, json!([["small-groups", 200 * MS / 16 * 15]])),
        (
            16_000,
            json!([["small-groups", 200 * 15_000], ["tiny-copies", 199 * 2010]]),
        ),
    ] {
        let made = Made::new();
        let mut main = made.thread(None);
        for turn in 0..200 {
            let start = turn * (kernel_ns + 2000);
            let mut launch = kernel(AWKWARD[2], start, start + kernel_ns);
            (launch.groups, launch.group_size) = ([64, 1, 1], [1, 1, 1]);
            let mut copy = kernel(
                "zeCommandListAppendMemoryCopy(D2M)",
                start + kernel_ns,
                start + kernel_ns + 2000,
            );
            (copy.kind, copy.bytes) = (CommandKind::Copy, 8);
            [launch, copy].iter().for_each(|it| submit(&mut main, it));
        }
        assert_eq!(wasted(&made, &[]), expected);
        assert!(!made.text(&["analyze"]).contains('\u{1b}'));
    }
}

#[test]
fn unfolded_polls_count_unless_other_calls_come_between() {
    for (between, expected) in [
        (false, json!([["busy-polling", 1999 * 100]])),
        (true, json!([])),
    ] {
        let made = Made::new();
        let mut main = made.thread(None);
        for turn in 0..2000 {
            call(
                &mut main,
                "zeEventQueryStatus",
                (turn * 100, turn * 100 + 40),
                turn % 2,
                NOT_READY,
            );
            if between {
                call(
                    &mut main,
                    "zeCommandListClose",
                    (turn * 100 + 50, turn * 100 + 60),
                    1,
                    0,
                );
            }
        }
        assert_eq!(wasted(&made, &[]), expected);
    }
}
