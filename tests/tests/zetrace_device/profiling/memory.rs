//! `zetrace memory`, and `leaks` as a check.

use level_zero_tests::{need, stack};
use serde_json::json;

use super::{columns, export, json, line_of, record, select};

#[test]
fn each_device_and_the_host_has_its_own_peak() {
    let trace = need!(record("memory", "newest+devices=2", &["--stacks"]));
    let peaks = &json(&trace, "memory")["peaks"];
    let expected = json!([
        ["GPU 0", 3 << 20, 2],
        ["GPU 1", 4 << 20, 1],
        ["host", 1 << 20, 1]
    ]);
    assert_eq!(columns(peaks, &["name", "peak_bytes", "alive"]), expected);
    let alive = &peaks[0]["allocations"];
    assert_eq!(
        columns(alive, &["bytes", "kind"]),
        json!([[2 << 20, "device"], [1 << 20, "device"]])
    );
    assert_eq!(
        (&alive[1]["time_ns"], &alive[1]["site"]["line"]),
        (&peaks[0]["time_ns"], &json!(line_of("allocation")))
    );

    // Once the second device has its memory, the first has freed its largest.
    let later = json(&trace, &format!("memory --from {}ns", peaks[1]["time_ns"]));
    assert_eq!(
        columns(&later["peaks"], &["peak_bytes"]),
        json!([[3 << 19], [4 << 20], [1 << 20]])
    );

    let query = "select kind, bytes from allocations where end_ns is null";
    assert_eq!(
        need!(select(&export(&trace, "out.sqlite"), query)),
        json!([["host", 1 << 20]])
    );
    let counters =
        "counter join process_counter_track t on t.id = track_id group by name order by name";
    let [counters] = need!(stack::perfetto_rows(
        &export(&trace, "out.pftrace"),
        [("name, cast(max(value) as int)", counters)]
    ));
    let expected = json!([
        ["GPU 0 memory (bytes)", 3 << 20],
        ["GPU 1 memory (bytes)", 4 << 20],
        ["host memory (bytes)", 1 << 20]
    ]);
    assert_eq!(counters, expected);
}

#[test]
fn leaks_fail_only_on_request() {
    let leaky = need!(record("memory", "newest+devices=2", &["--only", "zeMem*"]));
    leaky.command("leaks").success();
    let failed = leaky.command("leaks").arg("--fail-on-leak").output();
    assert!(
        failed.status.code() == Some(1) && failed.stderr.contains("found 1 leak"),
        "{failed}"
    );
    let clean = need!(record("allocation 1", "newest", &["--only", "zeMem*"]));
    clean.command("leaks").arg("--fail-on-leak").success();
}

#[test]
fn a_root_device_holds_what_its_tiles_hold() {
    let peaks = &json(&need!(record("tiles", "newest", &[])), "memory")["peaks"];
    let expected = json!([
        ["GPU 0", 5 << 20],
        ["GPU 0 tile 0", 2 << 20],
        ["GPU 0 tile 1", 2 << 20]
    ]);
    assert_eq!(columns(peaks, &["name", "peak_bytes"]), expected);
}
