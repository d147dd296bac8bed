//! `zetrace report`.

use std::fs;
use std::sync::Arc;

use level_zero_timing::Untimed;
use serde_json::json;
use zetrace_format::write::Stream;
use zetrace_format::{CommandKind, Ending, MetricGroup, Number, Run, Timing};

use crate::made::*;

fn small() -> Made {
    let made = Made::new();
    let mut main = made.thread(None);
    let mut other = Stream::new(Arc::clone(main.file()), 8);
    call(&mut main, "zeEventQueryStatus", (0, 100), 1, NOT_READY);
    call(&mut main, "zeEventQueryStatus", (100, 400), 1, DEVICE_LOST);
    call(&mut other, "zeEventQueryStatus", (0, 200), 1, 0);
    call(&mut other, "zeCommandListClose", (200, 2_600), 2, 0);

    let mut copy = kernel("zeCommandListAppendMemoryCopy(M2D)", 5_000, 6_000);
    (copy.kind, copy.bytes, copy.thread) = (CommandKind::Copy, 8_000, 8);
    let mut lost = kernel("_ZTSN3app5scaleE", 0, 0);
    lost.timing = Timing::Untimed {
        reason: "the device was lost".into(),
    };
    for command in [kernel("_ZTSN3app5scaleE", 1_000, 4_000), copy, lost] {
        submit(&mut main, &command);
    }
    main.file().count_submitted(2);
    made
}

#[test]
fn json_has_the_sums() {
    let report = small().json(&["report"]);
    let unread = "no record was written for 2 submitted commands";
    assert_eq!(report["complete"], false);
    assert_eq!(report["incomplete"], serde_json::json!([unread]));
    assert_eq!(
        columns(
            &report["api"],
            &["name", "calls", "errors", "total_ns", "min_ns", "max_ns"]
        ),
        json!([
            ["zeCommandListClose", 1, 0, 2400, 2400, 2400],
            ["zeEventQueryStatus", 3, 1, 600, 100, 300]
        ])
    );
    assert_eq!(
        report["device"][0],
        json!({"name": "_ZTSN3app5scaleE", "calls": 1, "total_ns": 3000, "min_ns": 3000, "max_ns": 3000,
               "kind": "kernel", "untimed": 1, "append_ns": 10, "append_once_ns": 10,
               "submit_ns": 1000, "bytes": 0, "demangled": "app::scale", "median_ns": 3000, "p99_ns": 3000})
    );
    let counts = ["submitted", "timed", "untimed"].map(|key| &report["commands"][key]);
    assert_eq!(counts, [5, 2, 3]);
    let codes = json!({"device-lost": 1, "no-record": 2});
    assert_eq!(report["commands"]["codes"], codes);
}

#[test]
fn every_reason_has_its_documented_code_and_a_newer_reason_is_other() {
    let made = Made::new();
    let (mut main, mut command) = (made.thread(None), kernel("k", 0, 0));
    let known = Untimed::ALL.iter().map(|it| (it.reason(), it.code()));
    let mut expected = json!({});
    let manual = include_str!("../../../../docs/reference/report.md");
    for (reason, code) in known.chain([("a reason of a later release", "other")]) {
        command.timing = Timing::Untimed {
            reason: reason.into(),
        };
        submit(&mut main, &command);
        expected[code] = json!(1);
        assert!(manual.contains(&format!("| `{code}` |")), "{code}");
    }
    drop(main);
    assert_eq!(made.json(&["report"])["commands"]["codes"], expected);
}

#[test]
fn table_has_units_source_names_and_reasons() {
    let expected = "\
Command    app
Wall time  6.00 µs
Device     device 0xd: GPU

Calls  Execute     %  Average   Median      p99      Min      Max  Append   Submit  Bandwidth  Untimed  Kernel or copy
    1  3.00 µs  75.0  3.00 µs  3.00 µs  3.00 µs  3.00 µs  3.00 µs   10 ns  1.00 µs                   1  app::scale
    1  1.00 µs  25.0  1.00 µs  1.00 µs  1.00 µs  1.00 µs  1.00 µs   10 ns  5.00 µs  8.00 GB/s           zeCommandListAppendMemoryCopy(M2D)

Calls     Time     %  Average   Median      p99      Min      Max  Errors  Function
    1  2.40 µs  80.0  2.40 µs  2.40 µs  2.40 µs  2.40 µs  2.40 µs       0  zeCommandListClose
    3   600 ns  20.0   200 ns   200 ns   300 ns   100 ns   300 ns       1  zeEventQueryStatus

   Busy     Span     %  Pid  Device
4.00 µs  5.00 µs  80.0    7  device 0xd

4 calls with 1 error took 3.00 µs, in 2 threads of 1 process.
Commands: 5 submitted = 2 timed + 3 untimed
  2 untimed: still in flight at the end, or no room for its record
  1 untimed: the device was lost
incomplete: no record was written for 2 submitted commands
";
    assert_eq!(small().text(&["report"]), expected);
}

#[test]
fn csv_has_a_cell_for_each_head() {
    let made = small();
    for by in [&[][..], &["--by", "thread"]] {
        let csv = made.text(&[&["report", "--format", "csv"], by].concat());
        let cells: Vec<_> = csv.lines().map(|line| line.split(',').count()).collect();
        assert_eq!(cells, vec![cells[0]; 5 + by.len() / 2], "{csv}");
    }
    let csv = made.text(&["report", "--format", "csv"]);
    assert!(
        csv.contains("\napi,zeEventQueryStatus,3,600,20.00,200,100,300,1,,,,,,,"),
        "{csv}"
    );
    assert!(
        csv.contains("\ndevice,_ZTSN3app5scaleE,1,3000,75.00,3000,3000,3000,,1,10,1000,0,,,3000,3000,10,app::scale,"),
        "{csv}"
    );
}

#[test]
fn a_command_belongs_to_the_thread_that_appended_it() {
    let groups = &small().json(&["report", "--by", "thread"])["groups"];
    assert_eq!(columns(groups, &["pid", "thread"]), json!([[7, 7], [7, 8]]));
    assert_eq!(columns(&groups[0]["api"], &["calls"]), json!([[2]]));
    assert_eq!(columns(&groups[1]["device"], &["kind"]), json!([["copy"]]));
}

#[test]
fn kernel_filter_takes_either_name_and_leaves_the_totals() {
    let made = small();
    for (filter, kind) in [
        ("app::scale", "kernel"),
        ("_ZTS", "kernel"),
        ("Copy*2D", "copy"),
    ] {
        let report = made.json(&["report", "--kernel", filter]);
        assert_eq!(columns(&report["device"], &["kind"]), json!([[kind]]));
        assert_eq!(report["commands"]["submitted"], 5);
    }
    assert!(
        made.run(&["report", "--kernel", "scael"])
            .2
            .contains("no kernel or copy has \"scael\"")
    );
}

#[test]
fn row_keeps_its_share_when_others_are_left_out() {
    let made = small();
    for (option, value, share) in [("--kernel", "Copy", "25.0"), ("--top", "1", "75.0")] {
        let table = made.text(&["report", option, value]);
        assert!(table.contains(&format!("µs  {share}  ")), "{table}");
        assert!(
            table.contains("4 calls with 1 error took 3.00 µs"),
            "{table}"
        );
        assert!(!table.contains("100.0"), "{table}");
        let csv = made.text(&["report", "--format", "csv", option, value]);
        let rows = csv.lines().filter(|it| it.starts_with("device,"));
        let shares = Vec::from_iter(rows.map(|it| it.split(',').nth(4).unwrap()));
        assert_eq!(shares, [format!("{share}0")]);
    }
}

#[test]
fn top_keeps_the_rows_with_the_most_time_in_each_table() {
    let made = small();
    let table = made.text(&["report", "--top", "1"]);
    assert_eq!(table.matches("(first 1 of 2)").count(), 2, "{table}");
    let report = made.json(&["report", "--top", "1", "--by", "process"]);
    for lines in [&report, &report["groups"][0]] {
        assert_eq!(columns(&lines["api"], &["total_ns"]), json!([[2400]]));
        assert_eq!(columns(&lines["device"], &["total_ns"]), json!([[3000]]));
    }
}

#[test]
fn append_counts_once_however_often_its_command_runs() {
    // The larger one does not fit in memory at once.
    for executions in [3, 30_000] {
        let made = Made::new();
        let mut main = made.thread(None);
        let mut streams = [8, 9].map(|id| Stream::new(Arc::clone(main.file()), id));
        for execution in 0..executions {
            for (name, thread, append_ns) in
                [("a", 7, 20), ("b", 7, 40), ("a", 8, 20), ("a", 7, 60)]
            {
                let mut command = kernel(name, 500, 502);
                (command.thread, command.append_ns) = (thread, append_ns);
                command.submit_ns = 100 + execution as u64;
                submit(&mut streams[execution % 2], &command);
            }
        }
        submit(&mut main, &kernel("b", 500, 502));
        let report = made.json(&["report", "--by", "thread"]);
        assert_eq!(
            columns(&report["device"], &["name", "append_once_ns", "append_ns"]),
            json!([["a", 30, 30 * executions], ["b", 20, 10 * executions + 10]])
        );
        let of_thread_8 = columns(&report["groups"][1]["device"], &["append_once_ns"]);
        assert_eq!(of_thread_8, json!([[10]]));
        let table = made.text(&["report"]);
        assert!(table.contains("2 ns   30 ns  "), "{table}");
    }
}

#[test]
fn slowest_rank_has_the_most_device_work_and_not_the_longest_wait() {
    for (is_timed, expected) in [
        (
            true,
            "is rank 1, with 900 ns of device work. The mean is 500 ns",
        ),
        (false, "is rank 0, with 1.01 µs of elapsed time."),
    ] {
        let made = Made::new();
        for (rank, work_ns, end_ns) in [(0, 100, 1_010), (1, 900, 1_000)] {
            let mut stream = made.thread(Some(rank));
            is_timed.then(|| submit(&mut stream, &kernel("k", 0, work_ns)));
            call(&mut stream, "zeCommandListClose", (990, end_ns), 1, 0);
        }
        let (table, ranks) = (made.text(&["report"]), &made.json(&["report"])["ranks"]);
        assert!(table.contains(expected), "{table}");
        assert_eq!(ranks["elapsed"]["slowest"], 0);
        assert_eq!(ranks["device"]["slowest"], json!(is_timed.then_some(1)));
    }
}

#[test]
fn busy_time_is_the_union_in_any_order() {
    // The larger one does not fit in memory at once.
    for commands in [300, 120_000] {
        let made = Made::new();
        let mut main = made.thread(None);
        let mut streams = [8, 9].map(|id| Stream::new(Arc::clone(main.file()), id));
        let (mut covered, mut command) = (vec![false; commands * 10 + 40], kernel("k", 0, 0));
        for index in 0..commands {
            let start = index * 7919 % commands * 10;
            let end = start + index * 31 % 23;
            covered[start..end].fill(true);
            command.timing = Timing::Timed {
                start_ns: start as u64,
                end_ns: end as u64,
            };
            submit(&mut streams[index % 2], &command);
        }
        let mut elsewhere = kernel("k", 5, 50);
        elsewhere.device = 0xe;
        submit(&mut main, &elsewhere);
        let expected = covered.iter().filter(|&&it| it).count();
        let busy = columns(&made.json(&["report"])["busy"], &["handle", "busy_ns"]);
        assert_eq!(busy, json!([["0xd", expected], ["0xe", 45]]));
    }
}

#[test]
fn complete_means_that_nothing_can_be_missing() {
    let (failed, killed) = (Some(Ending::Exit(1)), Some(Ending::Signal(9)));
    for (ending, ended, in_a_call, dropped, complete) in [
        (SUCCEEDED, true, false, false, true),
        (failed, true, false, false, true),
        // As after `exec`.
        (SUCCEEDED, false, false, false, true),
        // A thread that still waits when the program exits.
        (SUCCEEDED, true, true, false, true),
        (SUCCEEDED, false, true, false, false),
        (failed, false, false, false, false),
        (killed, true, false, false, false),
        (None, true, false, false, false),
        (SUCCEEDED, true, false, true, false),
    ] {
        let made = Made::new();
        let mut stream = Stream::new(made.file(&made.launch(None, ending)), 7);
        call(&mut stream, "zeCommandListClose", (0, 5), 1, 0);
        ended.then(|| stream.file().mark_ended());
        dropped.then(|| stream.file().count_dropped());
        in_a_call.then(|| enter(&mut stream, "zeCommandListClose", 9, 0xab));
        let (report, table) = (made.json(&["report"]), made.text(&["report"]));
        assert_eq!(report["complete"], complete, "{table}");
        assert_eq!(table.contains("incomplete: "), !complete, "{table}");
        assert_eq!(
            table.contains("zeCommandListClose(hCommandList: 0xab) = <in progress>"),
            in_a_call
        );
        assert_eq!(
            report["in_progress"].as_array().unwrap().len(),
            usize::from(in_a_call)
        );
        assert_eq!(
            [&report["api"][0]["calls"], &report["dropped"]],
            [1, u64::from(dropped)]
        );
    }
}

#[test]
fn ranks_are_compared_with_their_children_and_with_few_files() {
    let made = Made::new();
    // They all have one host name and one process id.
    for rank in 0..100 {
        call(
            &mut made.thread(Some(rank)),
            "zeCommandListClose",
            (0, 100),
            1,
            0,
        );
    }
    let mut child = made.thread(Some(42));
    call(&mut child, "zeCommandListClose", (500, 2_500), 1, 0);
    submit(&mut child, &kernel("k", 0, 700));

    let report = made.json(&["report", "--by", "rank"]);
    assert_eq!(
        [&report["processes"], &report["ranks"]["count"]],
        [101, 100]
    );
    assert_eq!(
        [&report["api"][0]["ranks"], &report["device"][0]["ranks"]],
        [
            &json!({"min_ns": 100, "mean_ns": 120, "max_ns": 2100, "slowest": 42, "imbalance": 17.5}),
            &json!({"min_ns": 0, "mean_ns": 7, "max_ns": 700, "slowest": 42, "imbalance": 100.0}),
        ]
    );
    assert_eq!(report["groups"][42]["api"][0]["calls"], 2);
    let table = made.text(&["report"]);
    assert!(
        table.contains("42      17.50  zeCommandListClose"),
        "{table}"
    );
    assert!(
        table.contains("The slowest of 100 ranks is rank 42, with 700 ns of device work."),
        "{table}"
    );
}

/// The main thread of a launch with `--metrics` and `--sample`, which has named the device of `kernel`.
fn measured_thread(made: &Made) -> Stream {
    let mut stream = made.thread(None);
    let mut run: Run = serde_json::from_slice(&fs::read(made.path_of("run")).unwrap()).unwrap();
    (run.metrics, run.sample) = (Some("g".into()), Some("g".into()));
    run.store(made.dir()).unwrap();
    stream.device(kernel("", 0, 0).device, None, "00");
    stream
}

fn group(names: &[&str]) -> Arc<MetricGroup> {
    let metric = |name| json!({"name": name, "unit": "", "summary": "sum"});
    let metrics = Vec::from_iter(names.iter().map(metric));
    let group = json!({"name": "g", "period_ns": 100, "gpu": "00", "metrics": metrics});
    Arc::new(serde_json::from_value(group).unwrap())
}

/// Groups of two domains may both have a metric such as `GpuTime`.
#[test]
fn metric_that_queries_and_samples_both_have_counts_once() {
    let values = |both, own| [both, own].map(Number::Integer).into_iter();
    let (made, command) = (Made::new(), kernel("tick", 100, 300));
    let mut stream = measured_thread(&made);
    stream.query(&command, Ok((&group(&["both", "queried"]), values(200, 1))));
    submit(&mut stream, &command);
    stream.sample(&group(&["both", "sampled"]), (150, 0), None, values(100, 2));
    assert_eq!(
        made.json(&["report"])["device"][0]["metrics"],
        json!({"both": 200, "queried": 1, "sampled": 2})
    );
}

#[test]
fn stall_belongs_to_the_kernel_that_had_its_address_at_the_time() {
    let (made, stalls) = (Made::new(), group(&["SendStall"]));
    let mut stream = measured_thread(&made);
    for (time, address, name) in [(100, 0x100, "a"), (200, 0x100, "b"), (300, 0x120, "c")] {
        stream.code(time, address, name);
        submit(&mut stream, &kernel(name, time, time + 50 - time / 10));
        let count = [Number::Integer(time)].into_iter();
        stream.sample(&stalls, (time + 60, 0), Some(0x128), count);
    }
    let stall =
        |offset, count| json!([{"offset": offset, "count": count, "kinds": {"SendStall": count}}]);
    assert_eq!(
        columns(&made.json(&["report"])["device"], &["name", "stalls"]),
        json!([
            ["a", stall(40, 100)],
            ["b", stall(40, 200)],
            ["c", stall(8, 300)]
        ])
    );
}
