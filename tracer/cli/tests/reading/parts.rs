//! The parts into which `report` divides a recording: shapes, percentiles, ranges and windows of time.

use std::sync::Arc;

use serde_json::json;
use zetrace_format::write::Stream;
use zetrace_format::{CommandKind, Fact, Kernel, RangeEvent};

use crate::made::*;

#[test]
fn median_and_99th_percentile_are_within_one_percent() {
    let made = Made::new();
    for rank in 0..2 {
        let mut main = made.thread(Some(rank));
        (1..=500).for_each(|it| {
            submit(
                &mut main,
                &kernel("k", 0, (2 * it - u64::from(rank)) * 1000),
            )
        });
        [10, 20, 9000]
            .into_iter()
            .for_each(|it| submit(&mut main, &kernel("few", 0, it)));
    }
    let rows = &made.json(&["report"])["device"];
    for (row, key, expected) in [
        (0, "median_ns", 500e3),
        (0, "p99_ns", 990e3),
        (1, "median_ns", 20.0),
        (1, "p99_ns", 9000.0),
    ] {
        assert!(
            (rows[row][key].as_f64().unwrap() / expected - 1.0).abs() <= 0.01,
            "{key}: {rows}"
        );
    }
}

#[test]
fn shapes_split_kernels_by_their_groups_and_copies_by_their_size() {
    let made = Made::new();
    let mut main = made.thread(None);
    main.fact(&Fact::Kernel(Kernel {
        name: "k".into(),
        simd: 32,
        local: 1,
        private: 2,
        spill: 3,
        jit: Some(false),
        ..Kernel::default()
    }));
    for (size, nanos) in [(1, 900), (64, 100), (1, 900)] {
        let mut launch = kernel("k", 0, nanos);
        (launch.groups, launch.group_size) = ([8, 2, 1], [size, 1, 1]);
        submit(&mut main, &launch);
    }
    for bytes in [33, 64, 65] {
        let mut copy = kernel("copy", 0, 10);
        (copy.kind, copy.bytes) = (CommandKind::Copy, bytes);
        submit(&mut main, &copy);
    }
    let rows = &made.json(&["report", "--shapes"])["device"];
    let expected = json!([
        ["k", 2, [1, 1, 1], null, null, 3],
        ["k", 1, [64, 1, 1], null, null, 3],
        ["copy", 2, null, 33, 64, null],
        ["copy", 1, null, 65, 128, null],
    ]);
    assert_eq!(
        columns(
            rows,
            &[
                "name",
                "calls",
                "group_size",
                "min_bytes",
                "max_bytes",
                "spill_bytes"
            ]
        ),
        expected
    );
    let table = made.text(&["report", "--shapes"]);
    assert!(
        table.contains("32    1 B      2 B    3 B  ahead   8×2×1 groups of 1×1×1  k\n"),
        "{table}"
    );
    let csv = made.text(&["report", "--shapes", "--format=csv"]);
    assert!(csv.contains(",20,k,8x2x1,1x1x1,,32,1,2,3,false\n"), "{csv}");
}

#[test]
fn a_command_counts_once_in_each_range_that_was_open_at_its_append() {
    let made = Made::new();
    let mut main = made.thread(None);
    let [outer, inner] = [AWKWARD[0], AWKWARD[2]].map(Arc::<str>::from);
    for (id, name) in (1..).zip([&outer, &inner, &outer]) {
        main.range(&RangeEvent::Begin {
            time_ns: id * 100,
            id,
            name: Arc::clone(name),
            is_nested: true,
        });
    }
    for (id, time_ns) in [(3, 400), (2, 500), (1, 600)] {
        main.range(&RangeEvent::End { time_ns, id });
    }
    // Another thread records them, after all ranges have ended.
    let mut helper = Stream::new(Arc::clone(main.file()), 8);
    for (append_ns, nanos) in [(50, 1), (150, 10), (350, 100), (550, 1000)] {
        let mut command = kernel("k", 9000, 9000 + nanos);
        command.append_ns = append_ns;
        submit(&mut helper, &command);
    }
    let groups = &made.json(&["report", "--by=range"])["groups"];
    let expected = json!([
        [AWKWARD[0], 1110, 2, 600],
        [AWKWARD[2], 100, 1, 300],
        [null, 1, null, null]
    ]);
    assert_eq!(
        columns(groups, &["range", "device_ns", "instances", "range_ns"]),
        expected
    );
    let csv = made.text(&["report", "--by=range", "--format=csv"]);
    assert!(csv.contains(",'=1+1,") && !csv.contains('\u{1b}'), "{csv}");
}

#[test]
fn a_window_keeps_what_started_inside() {
    let made = Made::new();
    let mut main = made.thread(None);
    for start in [1000, 2000, 3000] {
        call(
            &mut main,
            "zeCommandListClose",
            (start, start + 900),
            start,
            0,
        );
        submit(&mut main, &kernel("k", start, start + 1500));
    }
    let window = ["--from", "1.5us", "--to", "3us"];
    let report = made.json(&[&["report"], &window[..]].concat());
    assert_eq!(
        [
            &report["api"][0]["calls"],
            &report["device"][0]["calls"],
            &report["commands"]["submitted"]
        ],
        [1; 3]
    );
    assert!(
        report["complete"] == true
            && report["notes"]
                .to_string()
                .contains("from 1.50 µs to 3.00 µs"),
        "{report}"
    );
    let log = made.text(&[&["log"], &window[..]].concat());
    assert!(log.lines().count() == 1 && log.contains("0x7d0"), "{log}");

    let file = made.dir().join("out.json");
    made.text(&[&["export", "-o", file.to_str().unwrap()], &window[..]].concat());
    assert_eq!(
        std::fs::read_to_string(file)
            .unwrap()
            .matches(r#""ph":"X""#)
            .count(),
        2
    );
    assert_eq!(made.run(&["report", "--from=2", "--to=1"]).0, 2);
    assert_eq!(made.run(&["report", "--from=soon"]).0, 2);
}
