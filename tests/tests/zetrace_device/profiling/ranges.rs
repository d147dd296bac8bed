//! ITT ranges from Intel's `ittapi`, around dpnp.

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{need, stack};
use serde_json::{Value, json};

use super::{export, json, on_softgpu, select};

const SCRIPT: &str = include_str!("../../../programs/dpnp_ranges.py");
const AWKWARD: &str = "app::=x'); DROP TABLE ranges;--\"\u{1b}[2J";

#[test]
fn each_range_has_the_kernels_that_it_appended() {
    let (python, trace) = (need!(stack::python_with_dpnp(SCRIPT)), Trace::default());
    need!(on_softgpu(python, "newest"))
        .recorded(&trace, &["--quiet", "--stacks"])
        .success();
    let report = json(&trace, "report --by range");
    assert_eq!(report["complete"], true, "{report}");
    let group = |name: &str| {
        report["groups"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["range"] == name)
    };
    let kernels = |lines: &Value| {
        let rows = lines["device"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["kind"] == "kernel");
        Vec::from_iter(rows.map(|it| (it["demangled"].to_string(), it["calls"].as_u64().unwrap())))
    };
    for (name, instances, kernel) in [
        ("app::add", 3, "add_"),
        (AWKWARD, 1, "mul"),
        ("root", 1, "sqrt_"),
        ("app::resumed", 1, "sub"),
    ] {
        let group = group(name).expect(name);
        let [(own, executions)] = &kernels(group)[..] else {
            panic!("{group}")
        };
        assert!(
            own.contains(kernel) && *executions == instances && group["instances"] == instances,
            "{group}"
        );
    }
    assert_eq!(kernels(group("app::solve").unwrap()), kernels(&report));
    assert_eq!(group("app::converged").unwrap()["instances"], 1);
    assert!(
        group("app::hidden").is_none() && !report["device"].to_string().contains("exp_"),
        "{report}"
    );

    for options in [
        &["--by=range"][..],
        &["--by=range", "--format=csv"],
        &["--by=site"],
        &[],
    ] {
        let text = trace.command("report").args(options).success().stdout;
        assert!(
            !text.contains('\u{1b}')
                && text.contains("DROP TABLE") == options.contains(&"--by=range"),
            "{text}"
        );
        assert!(
            !options.is_empty()
                || text
                    .lines()
                    .all(|it| it.starts_with("note") || it.chars().count() < 170),
            "{text}"
        );
    }
    // Through SYCL and its adapter, a stack leads to the library that submitted.
    let site = &json(&trace, "report --by site --kernel add_")["groups"][0];
    assert!(
        site["function"].as_str().unwrap().contains("add_"),
        "{site}"
    );

    let query =
        "select name from ranges where name like '%DROP%' or kind = 'marker' order by start_ns";
    assert_eq!(
        need!(select(&export(&trace, "out.sqlite"), query)),
        json!([[AWKWARD], ["app::converged"]])
    );
    let slices = "slice s join thread_track k on track_id = k.id join thread t using (utid) \
                  where category in ('range', 'marker', 'pause') group by s.name order by min(ts)";
    let [slices] = need!(stack::perfetto_rows(
        &export(&trace, "out.pftrace"),
        [("s.name, substr(t.name, 1, 6), depth", slices)]
    ));
    let expected = json!([
        ["app::solve", "solver", 0],
        ["app::add", "solver", 1],
        [AWKWARD, "ranges", 0],
        ["root", "ranges", 0],
        ["app::converged", "solver", 1],
        ["paused", "record", 0],
        ["app::resumed", "solver", 1],
    ]);
    assert_eq!(slices, expected);
}

#[test]
fn an_overlapped_task_may_end_on_another_thread() {
    let script = "
import ittapi, threading
for _ in range(300):
    task = ittapi.overlapped_task('handed over', domain='app')
    task.begin()
    thread = threading.Thread(target=task.end)
    thread.start()
    thread.join()
with ittapi.task('later', domain='app'):
    pass";
    let trace = Trace::default();
    need!(stack::python_with_dpnp(script))
        .recorded(&trace, &["--quiet"])
        .success();
    let query = "select name, count(end_ns) from ranges group by name";
    let expected = json!([["app::handed over", 300], ["app::later", 1]]);
    assert_eq!(
        need!(select(&export(&trace, "out.sqlite"), query)),
        expected
    );
}
