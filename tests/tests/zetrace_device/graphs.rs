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

const FILL: &str = "zeCommandListAppendMemoryFill(H)";

#[test]
fn each_command_of_a_graph_is_timed_at_each_append() {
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
        let traced = Traced::new(run, &[]);

        assert_eq!(traced.outcome.stdout, alone.stdout);
        assert!(alone.stdout.ends_with("byte: 7\n"), "{alone}");
        assert_eq!(
            alone.stdout.contains("wrapped: 1"),
            personas.len() > 1,
            "{alone}"
        );
        assert_eq!(log.read().executions.len(), 2 + 3 * 5);
        let expected = [("tick", [2 + 3 * 4, 0]), (FILL, [3, 0])];
        assert_eq!(rows(&traced.report), expected.into(), "{}", traced.outcome);
        traced.assert_all_timed();
    }
}

/// The driver's dump of a graph: its words, without addresses and signal events, and how many of those it has.
fn dump(file: &Path) -> (String, usize) {
    let text = std::fs::read_to_string(file).unwrap();
    let is_address = |word: &&str| word.starts_with("0x") && word.len() > 8;
    let rows = text
        .split_inclusive("</TR>")
        .filter(|it| !it.contains("hSignalEvent"));
    let words = rows.flat_map(|row| row.split(|it: char| !it.is_ascii_alphanumeric()));
    let words = Vec::from_iter(words.filter(|it| !it.is_empty() && !is_address(it)));
    (words.join(" "), text.matches("hSignalEvent").count())
}

fn answers(output: &str) -> [&str; 2] {
    let lines = output.lines().filter(|it| it.starts_with("is_capturing"));
    Vec::from_iter(lines).try_into().unwrap()
}

/// It discards work here, so nothing can be timed.
#[test]
fn intels_driver_captures_the_same_commands_as_without_us() {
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
        assert_eq!(traced.0, alone.0);
        // The three commands with no event get one of ours.
        assert_eq!([alone.1, traced.1], [2, 5]);
        let (report, expected) = (trace.report(), [("tick", [0, 2 + 3 * 4]), (FILL, [0, 3])]);
        assert_eq!(rows(&report), expected.into(), "{outcome}");
    }
}
