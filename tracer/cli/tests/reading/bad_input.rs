//! Damage, awkward names and closed pipes, under each command.

use std::fs;
use std::process::{Command, Stdio};

use object::{Object, ObjectSegment};
use zetrace_format::write::Stream;

use crate::made::*;

const COMMANDS: [&[&str]; 7] = [
    &["report"],
    &["report", "--by", "thread"],
    &["report", "--format", "json"],
    &["report", "--format", "csv", "--by", "process"],
    &["log"],
    &["leaks"],
    &["leaks", "--format", "json"],
];

fn with_calls(calls: u64) -> Made {
    let made = Made::new();
    let mut stream = made.thread(None);
    for turn in 0..calls {
        call(&mut stream, "zeFenceDestroy", (turn, turn + 1), 1, 0);
    }
    made
}

#[test]
fn a_cut_file_gives_its_first_calls_and_a_warning() {
    let made = with_calls(2000);
    let file = fs::File::options().write(true).open(made.path_of("calls"));
    file.unwrap().set_len(10_000).unwrap();
    for args in COMMANDS {
        let (status, _, warning) = made.run(args);
        assert!(
            status == 0 && warning.contains("cut short"),
            "{args:?}: {warning}"
        );
    }
    let (report, lines) = (
        made.json(&["report"]),
        made.text(&["log"]).matches("SUCCESS").count(),
    );
    assert_eq!(report["complete"], false);
    assert!(
        (500..1000).contains(&lines) && report["api"][0]["calls"] == lines,
        "{lines}"
    );
}

#[test]
fn a_bad_file_costs_no_other() {
    for name in ["x.calls", "x.run"] {
        let made = with_calls(3);
        fs::write(made.dir().join(name), "nonsense").unwrap();
        for args in COMMANDS.into_iter().chain([&["needs"][..]]) {
            let (status, _, warning) = made.run(args);
            assert!(status == 0 && warning.contains(name), "{args:?}: {warning}");
        }
        let report = made.json(&["report"]);
        assert!(report["complete"] == false && report["api"][0]["calls"] == 3);
    }
}

#[test]
fn a_newer_format_says_so() {
    let made = with_calls(1);
    let mut bytes = fs::read(made.path_of("calls")).unwrap();
    bytes[8] = 99;
    fs::write(made.path_of("calls"), bytes).unwrap();
    for args in COMMANDS {
        let (status, out, error) = made.run(args);
        assert!(
            status == 1 && out.is_empty() && error.contains("use a newer zetrace"),
            "{args:?}: {error}"
        );
    }
}

#[test]
fn the_largest_numbers_do_not_overflow() {
    let made = Made::new();
    for rank in 0..2 {
        let mut stream = made.thread(Some(rank));
        call(&mut stream, "zeFenceDestroy", (0, u64::MAX), 1, 0);
        let mut command = kernel("k", 0, u64::MAX);
        (command.bytes, command.append_duration_ns) = (u64::MAX, u64::MAX);
        stream.command(&command);
        stream.command(&command);
        stream.file().count_submitted(u64::MAX);
    }
    COMMANDS.iter().for_each(|args| _ = made.text(args));
    assert_eq!(made.json(&["report"])["api"][0]["total_ns"], u64::MAX);
}

#[test]
fn awkward_names_stay_text() {
    let made = Made::new();
    for (rank, name) in (0..).zip(AWKWARD) {
        let mut identity = made.launch(Some(rank), SUCCEEDED);
        (identity.program, identity.host) = (name.into(), name.into());
        let (mut stream, mut command) = (
            Stream::new(made.file(&identity), 7),
            kernel(name, 0, 9 - u64::from(rank)),
        );
        command.device_name = name.into();
        submit(&mut stream, &command);
        command.timing = zetrace_format::Timing::Untimed {
            reason: name.into(),
        };
        submit(&mut stream, &command);
        stream.note(name);
        for ends in [true, false] {
            stream.enter(function("zeFenceCreate"), 1, |to| {
                to.bare(1);
                to.text(name.as_bytes(), false);
            });
            ends.then(|| stream.leave(1, 0, |to| to.scalar(2)));
        }
    }
    fs::write(made.dir().join("\u{1b}[2J.calls"), "").unwrap();
    for args in COMMANDS {
        let (_, out, warnings) = made.run(args);
        assert!(out.contains("=1+1"), "{args:?}");
        let is_active = |it: char| it == '\u{202e}' || (it.is_control() && it != '\n');
        let all = out + &warnings;
        assert!(
            !all.contains(is_active) && !all.contains("x\ny"),
            "{args:?}: {all:?}"
        );
    }
    let names = columns(&made.json(&["report"])["device"], &["name"]);
    assert_eq!(names, serde_json::json!(AWKWARD.map(|name| [name])));
    let csv = made.text(&["report", "--format", "csv"]);
    for cell in ["'=1+1", r#""a,""b""""#, r"\u{1b}[2Jx\ny", r"'-\u{202e}z"] {
        assert!(
            csv.contains(&format!("\ndevice,{cell},1,")),
            "{cell}: {csv}"
        );
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() {
    let made = with_calls(3);
    for args in COMMANDS {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        for (stdout, status) in [(Stdio::from(writer), 0), (full.into(), 1)] {
            let output = made.command(args).stdout(stdout).output().unwrap();
            assert_eq!(
                (output.status.code(), output.stderr.is_empty()),
                (Some(status), status == 0),
                "{args:?}"
            );
        }
    }
}

#[test]
fn csv_quotes_semicolons_and_a_long_one_may_meet_a_closed_pipe() {
    let made = Made::new();
    let mut stream = made.thread(None);
    for index in 0..1000 {
        submit(&mut stream, &kernel(&format!("a;=b{index}"), 0, 1));
    }
    let args = ["report", "--format", "csv"];
    assert!(made.text(&args).contains("\ndevice,\"a;=b0\",1,"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = made.command(&args).stdout(writer).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn reading_works_when_no_thread_can_start() {
    let made = Made::new();
    for rank in 0..4 {
        call(&mut made.thread(Some(rank)), "zeFenceDestroy", (0, 5), 1, 0);
    }
    for args in COMMANDS {
        // No address space has room for such a stack.
        let stack = (1u64 << 60).to_string();
        let output = made
            .command(args)
            .env("RUST_MIN_STACK", stack)
            .output()
            .unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
        assert_eq!(output.stdout, made.text(args).as_bytes(), "{args:?}");
    }
}

/// A debug build's file alone exceeds `ulimit -v 70000`, so the limit counts from its mapped size.
#[test]
fn zetrace_starts_with_little_address_space() {
    let zetrace = env!("CARGO_BIN_EXE_zetrace");
    let bytes = fs::read(zetrace).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let mapped: u64 = file.segments().map(|it| it.file_range().1).sum();
    let script = format!(
        "ulimit -v {} && exec \"$0\" --version",
        mapped / 1024 + 20_000
    );
    let output = Command::new("sh")
        .args(["-c", &script, zetrace])
        .output()
        .unwrap();
    assert!(output.stdout.starts_with(b"zetrace "), "{output:?}");
}
