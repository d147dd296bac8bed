//! Why a program is slow, where in its code, and whether a change helped: on programs with planted habits.

mod analyze;
mod long_jobs;
mod memory;
mod ranges;
mod stacks;
mod two_hosts;

use std::path::PathBuf;
use std::sync::OnceLock;

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run, stack};
use serde_json::Value;

const HABITS: &str = include_str!("../../../programs/habits.c");

/// `habits.c` with debug information, compiled once.
fn habits_program() -> Result<PathBuf, Missing> {
    static PROGRAM: OnceLock<Result<PathBuf, Missing>> = OnceLock::new();
    let compile = || {
        let dir = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("habits");
        std::fs::create_dir_all(&dir).unwrap();
        stack::compile_c_with(HABITS, &dir, &["-g".as_ref()])
    };
    PROGRAM.get_or_init(compile).clone()
}

fn on_softgpu(run: Run, persona: &str) -> Result<Run, Missing> {
    Ok(run.loader(&stack::loader("1.33.1")?).softgpu(persona))
}

/// Records `habits` with these words, on this persona.
fn record(words: &str, persona: &str, options: &[&str]) -> Result<Trace, Missing> {
    let (trace, run) = (
        Trace::default(),
        Run::new(habits_program()?).args(words.split(' ')),
    );
    on_softgpu(run, persona)?
        .recorded(&trace, &[&["--quiet"], options].concat())
        .success();
    Ok(trace)
}

/// The number of the line of `habits.c` that has the comment `site: NAME`.
fn line_of(site: &str) -> usize {
    let comment = format!("// site: {site}");
    1 + HABITS
        .lines()
        .position(|it| it.ends_with(&comment))
        .expect(site)
}

#[track_caller]
fn json(trace: &Trace, words: &str) -> Value {
    let (command, options) = words.split_once(' ').unwrap_or((words, ""));
    let run = trace
        .command(command)
        .args(options.split_whitespace())
        .arg("--format=json");
    serde_json::from_str(&run.success().stdout).unwrap()
}

/// These keys of each row.
#[track_caller]
fn columns(rows: &Value, keys: &[&str]) -> Value {
    let pick = |row: &Value| keys.iter().map(|&key| row[key].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(pick).collect()
}

#[track_caller]
fn export(trace: &Trace, name: &str) -> PathBuf {
    let file = trace.path().with_file_name(name);
    trace.command("export").arg("-o").arg(&file).success();
    file
}

/// The rows of a query on the export, as Python's own SQLite reads them.
#[track_caller]
fn select(database: &std::path::Path, query: &str) -> Result<Value, Missing> {
    let script = "import json, sqlite3, sys; print(json.dumps(sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchall()))";
    let python = Run::new(level_zero_tests::program("python3")?).args(["-c", script]);
    Ok(serde_json::from_str(&python.arg(database).arg(query).success().stdout).unwrap())
}
