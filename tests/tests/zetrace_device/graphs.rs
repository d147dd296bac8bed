//! Graphs, by the spec's functions and by those that go only by name: the program sees no difference.

use std::collections::BTreeMap;
use std::path::Path;

use level_zero_tests::softgpu::LogFile;
use level_zero_tests::stack::RealDriver;
use level_zero_tests::{Run, need, stack};
use serde_json::Value;

use crate::real_drivers::traced_on;
use crate::{Traced, compile};

const GRAPHS: &str = include_str!("../../programs/graphs.c");

/// For each row of the report, how many were timed and how many were not.
fn rows(report: &Value) -> BTreeMap<&str, [u64; 2]> {
    let rows = report["device"].as_array().unwrap().iter();
    let counts = |row: &Value| ["calls", "untimed"].map(|key| row[key].as_u64().unwrap());
    rows.map(|row| (row["name"].as_str().unwrap(), counts(row)))
        .collect()
}

fn append_of(functions: &str) -> &'static str {
    match functions {
        "exp" => "zeCommandListAppendGraphExp",
        _ => "zeCommandListAppendGraphExt",
    }
}

#[test]
fn each_append_of_a_graph_counts_and_its_capture_does_not() {
    let (program, _dir) = need!(compile(GRAPHS));
    // With two drivers, the loader wraps handles.
    for (loader, personas, functions) in [
        ("1.33.1", &["25.40"][..], "exp"),
        ("1.33.1", &["newest"], "exp"),
        ("1.33.1", &["newest"], "ext"),
        ("1.33.1", &["26.27"], "ext"),
        ("1.21.2", &["newest"], "exp"),
        ("1.21.2", &["25.40", "25.40"], "exp"),
    ] {
        let run = Run::new(&program).loader(&need!(stack::loader(loader)));
        let (run, log) = (run.softgpus(personas).arg(functions), LogFile::default());
        let alone = run.clone().softgpu_log(&log).success();
        let Traced {
            outcome,
            log: traced,
            report,
        } = Traced::new(run, &[]);

        assert_eq!(outcome.stdout, alone.stdout);
        assert!(alone.stdout.ends_with("byte: 7\n"), "{alone}");
        assert_eq!(
            alone.stdout.contains("wrapped: 1"),
            personas.len() > 1,
            "{alone}"
        );
        assert_eq!(
            [log.read(), traced].map(|it| it.executions.len()),
            [2 + 3 * 5; 2]
        );
        let expected = [("tick", [2, 0]), (append_of(functions), [0, 3])];
        assert_eq!(rows(&report), expected.into(), "{outcome}");
        assert_eq!(report["commands"]["submitted"], 5, "{outcome}");
    }
}

/// The driver's dump of a graph, as words, with addresses left out.
fn dump(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap();
    let is_address = |word: &&str| word.starts_with("0x") && word.len() > 8;
    let words = text.split(|it: char| !it.is_ascii_alphanumeric());
    Vec::from_iter(words.filter(|it| !it.is_empty() && !is_address(it))).join(" ")
}

fn answers(output: &str) -> [&str; 2] {
    let lines = output.lines().filter(|it| it.starts_with("is_capturing"));
    Vec::from_iter(lines).try_into().unwrap()
}

/// It discards work here, so nothing can be timed.
#[test]
fn intels_driver_captures_the_same_graph_as_without_us() {
    need!(stack::part("compiler"));
    let (driver, (program, dir)) = (need!(RealDriver::current()), need!(compile(GRAPHS)));
    for functions in ["exp", "ext"] {
        let files = ["alone", "traced"].map(|it| dir.path().join(format!("{functions}-{it}.dot")));
        let run = Run::new(&program).real_driver(&driver);
        let run = run.env("WORK_IS_DISCARDED", "1").arg(functions);
        let alone = run.clone().arg(&files[0]).success();

        let (outcome, trace) = traced_on(&driver, &run.arg(&files[1]));

        assert_eq!(outcome.stdout, alone.stdout);
        let persona = Run::new(&program).loader(&need!(stack::loader("1.33.1")));
        let persona = persona.softgpu("26.27").arg(functions).success();
        assert_eq!(answers(&persona.stdout), answers(&alone.stdout));
        let [alone, traced] = files.map(|it| dump(&it));
        assert_eq!(traced, alone);
        // An event of ours would show, as the program's two do.
        assert_eq!(traced.matches("hSignalEvent").count(), 2, "{traced}");
        let (report, expected) = (
            trace.report(),
            [("tick", [0, 2]), (append_of(functions), [0, 3])],
        );
        assert_eq!(rows(&report), expected.into(), "{outcome}");
    }
}
