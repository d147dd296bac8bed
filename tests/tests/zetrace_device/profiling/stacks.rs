//! `zetrace run --stacks`, and what the exports make of one recording.

use std::fs;

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Run, files, need, scratch, stack};
use serde_json::{Value, json};

use super::{columns, export, habits_program, json, line_of, on_softgpu, record, select};

const PERSONA: &str = "newest+kernel-time=20000000";

/// The function, the line, the kernel and the executions of each site that has commands.
fn launch_sites(trace: &Trace) -> Value {
    let report = json(trace, "report --by site");
    let groups = report["groups"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| !it["device"][0].is_null());
    groups
        .map(|it| {
            json!([
                it["function"],
                it["line"],
                it["device"][0]["name"],
                it["device"][0]["calls"]
            ])
        })
        .take(2)
        .collect()
}

fn expected_sites() -> Value {
    json!([
        ["smooth", line_of("smooth"), "relax", 6],
        ["cycle", line_of("cycle"), "relax", 2]
    ])
}

#[test]
fn each_execution_has_the_line_that_appended_it_with_either_mechanism() {
    for mechanism in ["layer", "zel"] {
        let trace = need!(record(
            "sites",
            PERSONA,
            &["--stacks", "--mechanism", mechanism]
        ));
        assert_eq!(launch_sites(&trace), expected_sites(), "{mechanism}");
        let table = trace.command("report").arg("--by=site").success().stdout;
        let wait = table
            .lines()
            .find(|it| it.ends_with(&format!("main.c:{}", line_of("wait"))));
        assert!(
            wait.is_some_and(|it| it.contains("zeCommandQueueSynchronize  sites at /")),
            "{table}"
        );

        let folded = fs::read_to_string(export(&trace, "out.folded")).unwrap();
        let nanos = |path: &str| {
            let line = folded
                .lines()
                .find_map(|it| it.split_once(path))
                .expect(&folded);
            (line.1.parse::<f64>().unwrap() / 2e7).round()
        };
        assert_eq!(
            [
                nanos(";worker;cycle;smooth;relax "),
                nanos(";worker;cycle;relax ")
            ],
            [6.0, 2.0]
        );
    }
}

#[test]
fn names_outlive_the_program_and_a_rebuilt_program_gives_none() {
    let (dir, trace) = (scratch(), Trace::default());
    let program = dir.path().join("app");
    Run::new("cp")
        .arg(need!(habits_program()))
        .arg(&program)
        .success();
    need!(on_softgpu(Run::new(&program).arg("sites"), PERSONA))
        .recorded(&trace, &["--stacks"])
        .success();
    let stored = files(&trace.path())
        .into_iter()
        .filter(|it| it.extension().unwrap() == "symbols");
    let stored = Vec::from_iter(stored.map(|it| trace.path().join(it)));

    fs::rename(&program, dir.path().join("aside")).unwrap();
    assert_eq!(launch_sites(&trace), expected_sites());
    // As after zetrace was killed.
    stored.iter().for_each(|it| fs::remove_file(it).unwrap());
    fs::rename(dir.path().join("aside"), &program).unwrap();
    assert_eq!(launch_sites(&trace), expected_sites());

    fs::remove_file(&program).unwrap();
    fs::copy("/bin/sh", &program).unwrap();
    let report = json(&trace, "report --by site");
    assert!(
        report["warnings"]
            .to_string()
            .contains("rebuilt since the recording"),
        "{report}"
    );
    assert_eq!(
        columns(&report["groups"], &["function", "module"])[0],
        json!([null, "app"])
    );
}

#[test]
fn a_repeated_stack_is_whole_and_is_stored_once() {
    let used = |options: &[&str], words| {
        let trace = record(words, "newest", options)?;
        let calls = files(&trace.path())
            .into_iter()
            .find(|it| it.extension().unwrap() == "calls");
        let bytes = fs::read(trace.path().join(calls.unwrap())).unwrap();
        Ok::<_, level_zero_tests::Missing>((trace, bytes.iter().filter(|&&it| it != 0).count()))
    };
    let (trace, with_stacks) = need!(used(&["--stacks"], "deep 40 2000"));
    assert!(with_stacks < need!(used(&[], "deep 40 2000")).1 + 2000 * 4);
    let query = "select count(*), count(distinct stack) from frames where function like 'descend%'";
    assert_eq!(
        need!(select(&export(&trace, "out.sqlite"), query)),
        json!([[41, 1]])
    );
}

#[test]
fn stacks_pass_through_intels_drivers_and_their_own_dynamic_linker() {
    for driver in need!(stack::real_drivers()) {
        let trace = Trace::default();
        let run = Run::new(need!(habits_program()))
            .args(["allocation", "1"])
            .real_driver(&driver);
        let dir = trace.path();
        let options = ["run", "--stacks", "-o", dir.to_str().unwrap(), "--"];
        run.inside(level_zero_tests::zetrace::binary(), options)
            .success();
        let finding = &json(&trace, "analyze")["findings"][0];
        assert_eq!(
            finding["site"]["line"],
            line_of("allocation"),
            "{}: {finding}",
            driver.name
        );
        assert_eq!(json(&trace, "memory")["peaks"][0]["name"], "GPU 0");
    }
}

#[test]
fn the_database_answers_the_queries_of_the_manual() {
    let trace = need!(record("sites", PERSONA, &["--stacks"]));
    let (database, report) = (export(&trace, "out.sqlite"), trace.report());
    let kernels =
        "select name, count(*), sum(end_ns - start_ns) from commands group by 1 order by 3 desc";
    assert_eq!(
        need!(select(&database, kernels)),
        columns(&report["device"], &["name", "calls", "total_ns"])
    );
    let calls = "select name, sum(count), sum(total_ns) from calls group by 1 order by 3 desc, 1";
    assert_eq!(
        need!(select(&database, calls)),
        columns(&report["api"], &["name", "calls", "total_ns"])
    );
    assert_eq!(
        need!(select(&database, "select count(*) from barriers")),
        json!([[2]])
    );

    let manual = include_str!("../../../../docs/reference/export.md");
    let queries = manual
        .split("```sql\n")
        .skip(1)
        .map(|it| it.split("```").next().unwrap());
    let answers = Vec::from_iter(queries.map(|it| select(&database, it).unwrap()));
    assert_eq!(answers.len(), 3);
    assert_eq!(
        (&answers[0][0][0], &answers[0][0][2]),
        (&json!("smooth"), &json!(line_of("smooth")))
    );
    assert!(answers.iter().all(|it| it[0].is_array()), "{answers:?}");
    let schema = "select m.name, c.name from sqlite_master m, pragma_table_info(m.name) c";
    for name in need!(select(&database, schema))
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| [&it[0], &it[1]])
    {
        assert!(
            manual.contains(&format!("`{}`", name.as_str().unwrap())),
            "{name}"
        );
    }
}

#[test]
fn the_timeline_has_names_numbers_arrows_and_counters() {
    // A wait must have begun before its kernel ends, even on a busy machine.
    let trace = need!(record("sites", "newest+kernel-time=150000000", &[]));
    let log = trace
        .command("log")
        .args(["--only", "*LaunchKernel"])
        .success()
        .stdout;
    assert_eq!(
        log.matches(" \"relax\", pLaunchFuncArgs").count(),
        4,
        "{log}"
    );
    assert_eq!(
        columns(&trace.report()["barriers"], &["name"]),
        json!([["zeCommandListAppendBarrier"]])
    );

    let on_threads = "slice s join thread_track k on track_id = k.id join thread t using (utid)";
    let tracks =
        format!("{on_threads} where s.name regexp 'relax|last|LaunchKernel' group by 1 order by 1");
    let tracks = tracks.replace("group by 1 order by 1", "group by t.name order by t.name");
    for file in ["out.pftrace", "out.json"].map(|it| export(&trace, it)) {
        let [tracks, arrows, arguments, depth] = need!(stack::perfetto_rows(
            &file,
            [
                ("t.name, count(*)", &tracks),
                (
                    "a.name, b.name, count(*)",
                    "flow join slice a on a.id = slice_out join slice b on b.id = slice_in group by a.name, b.name order by a.name, b.name"
                ),
                (
                    "substr(key, instr(key, '.') + 1), coalesce(int_value, real_value), string_value",
                    "args where key regexp '[.](kernel|groupSizeX)$' group by key, string_value order by key, string_value"
                ),
                (
                    "name, max(value)",
                    "counter join process_counter_track t on t.id = track_id group by name"
                ),
            ]
        ));
        assert_eq!(
            tracks,
            json!([["GPU 0 / compute 0", 9], ["main", 1], ["worker", 4]]),
            "{file:?}"
        );
        let expected = json!([
            ["last", "end of zeEventHostSynchronize", 1],
            ["relax", "end of zeCommandQueueSynchronize", 2],
            ["zeCommandListAppendLaunchKernel", "last", 1],
            ["zeCommandListAppendLaunchKernel", "relax", 8],
            ["zeCommandQueueExecuteCommandLists", "relax", 8],
        ]);
        assert_eq!(arrows, expected, "{file:?}");
        let expected = json!([
            ["groupSizeX", 1, null],
            ["kernel", null, "last"],
            ["kernel", null, "relax"]
        ]);
        assert_eq!(arguments, expected, "{file:?}");
        assert!(
            depth[0][0]
                .as_str()
                .unwrap()
                .starts_with("GPU 0 / compute 0 queue depth")
                && depth[0][1] == 4.0,
            "{depth}"
        );
    }
}

#[test]
fn a_fiber_and_the_child_of_a_fork_get_no_stack_and_no_harm() {
    let trace = need!(record("hazards", "newest", &["--stacks", "--host-only"]));
    let query = "select process, stack is not null from allocations order by start_ns";
    assert_eq!(
        need!(select(&export(&trace, "out.sqlite"), query)),
        json!([[1, 1], [1, 0], [2, 0]])
    );
}
