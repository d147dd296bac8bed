//! `zetrace export`, as Perfetto's own trace processor reads it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use level_zero::ApiId;
use level_zero_tests::{Run, TempDir, files, need, scratch, stack};
use serde_json::{Value, json};
use zetrace_format::write::{ProcessFile, Stream};
use zetrace_format::{Command, CommandKind, Config, Control, Identity, Schema, Timing};

const AWKWARD: &str = "=k\"\\,\n\u{1b}[2J×";
const LAUNCH: usize = ApiId::zeCommandListAppendLaunchKernel.index();

fn process(
    dir: &Path,
    host: &str,
    rank: u32,
    started_ns: u64,
    since_1970: u64,
) -> Arc<ProcessFile> {
    let (mut config, mut identity) = (Config::default(), Identity::default());
    config.dir = dir.into();
    identity.schema = Schema::current().store(dir).unwrap();
    (identity.host, identity.rank, identity.pid) = (host.into(), Some(rank), 41);
    (identity.program, identity.started_ns) = ("app".into(), started_ns);
    identity.started_unix_ns = 1_700_000_000_000_000_000 + since_1970;
    let control = Control::unshared().unwrap().into();
    ProcessFile::create_as(&config, control, &identity)
        .unwrap()
        .into()
}

fn kernel(name: &str, append_ns: u64, timing: Timing) -> Command {
    let mut command = Command::default();
    (command.name, command.kind, command.function) = (name.into(), CommandKind::Kernel, LAUNCH);
    (command.device_name, command.device, command.queue) = ("GPU".into(), 1, 2);
    (command.thread, command.append_ns, command.submit_ns) = (42, append_ns, append_ns);
    command.timing = timing;
    command
}

/// Three ranks with one process id. The second is on a host whose monotonic clock is far ahead.
fn recording() -> TempDir {
    let (dir, init) = (scratch(), ApiId::zeInit.index());
    let first = process(dir.path(), "a", 0, 1000, 0);
    let mut main = Stream::new(Arc::clone(&first), 41);
    main.enter(init, 1001, |to| to.bare(1));
    main.enter(ApiId::zeMemFree.index(), 1010, |to| to.bare(0xa0));
    main.leave(1020, 0x7000_0001, |_| {});
    main.leave(1100, 0, |_| {});
    main.enter(init, 9000, |to| to.bare(0));

    // The first thread records what a later one has appended.
    let mut worker = Stream::new(first, 42);
    for start in [2000, 2100] {
        worker.enter(LAUNCH, start, |_| {});
        worker.leave(start + 100, 0, |_| {});
    }
    let timed = |start_ns, end_ns| Timing::Timed { start_ns, end_ns };
    main.command(&kernel("_Z4tickv", 2001, timed(3000, 4000)));
    main.command(&kernel(AWKWARD, 2150, timed(3500, 4500)));
    main.command(&kernel("again", 2001, timed(4000, 5000)));
    main.command(&kernel(
        "lost",
        2160,
        Timing::Untimed {
            reason: "no event".into(),
        },
    ));
    main.command(&kernel("unseen", 1500, timed(6000, 6001)));

    // The third read the time of day late, but shares its clock with the first.
    for (host, rank, started, since_1970) in [("b", 1, 1 << 50, 500), ("a", 2, 1700, 90_000)] {
        let mut stream = Stream::new(process(dir.path(), host, rank, started, since_1970), 42);
        stream.enter(init, started + 5, |to| to.bare(0));
        stream.leave(started + 7, 0, |_| {});
    }
    dir
}

fn zetrace() -> Run {
    Run::new(env!("CARGO_BIN_EXE_zetrace"))
}

fn export(dir: &Path, file: &Path) -> Run {
    zetrace().arg("export").arg(dir).arg("-o").arg(file)
}

#[test]
fn perfetto_reads_the_same_timeline_from_both_formats() {
    let dir = recording();
    for file in ["out.pftrace", "out.json"].map(|name| dir.path().join(name)) {
        assert_eq!(export(dir.path(), &file).success().stderr, "");
        let [calls, executions, arrows, details] = need!(stack::perfetto_rows(
            &file,
            [
                (
                    "p.name, t.name, s.name, ts, dur, depth, category",
                    "slice s join thread_track k on track_id = k.id join thread t using (utid) \
                     join process p using (upid) where category in ('call', 'error') order by ts"
                ),
                (
                    "t.name, s.name, ts, dur, depth",
                    "slice s join thread_track k on track_id = k.id join thread t using (utid) \
                     where category in ('kernel', 'untimed') order by ts"
                ),
                (
                    "a.ts, b.name",
                    "flow join slice a on a.id = slice_out join slice b on b.id = slice_in order by b.ts"
                ),
                (
                    "ts, substr(key, instr(key, '.') + 1), display_value",
                    "slice join args using (arg_set_id) where ts in (1, 10, 8000) \
                     and key regexp '^(debug|args)' order by ts, key"
                ),
            ]
        ));
        let (first, launch) = (
            "app (rank 0, pid 41 on a)",
            "zeCommandListAppendLaunchKernel",
        );
        let expected = json!([
            [first, "thread 41", "zeInit", 1, 99, 0, "call"],
            [first, "thread 41", "zeMemFree", 10, 10, 1, "error"],
            [
                "app (rank 1, pid 41 on b)",
                "thread 42",
                "zeInit",
                505,
                2,
                0,
                "call"
            ],
            [
                "app (rank 2, pid 41 on a)",
                "thread 42",
                "zeInit",
                705,
                2,
                0,
                "call"
            ],
            [first, "thread 42", launch, 1000, 100, 0, "call"],
            [first, "thread 42", launch, 1100, 100, 0, "call"],
            [first, "thread 41", "zeInit", 8000, -1, 0, "call"],
        ]);
        assert_eq!(calls, expected, "{file:?}");
        let queue = "GPU 0x1 queue 0x2";
        let expected = json!([
            [queue, "lost", 1160, 0, 0],
            [queue, "tick()", 2000, 1000, 0],
            ["GPU 0x1 queue 0x2 (2)", AWKWARD, 2500, 1000, 0],
            [queue, "again", 3000, 1000, 0],
            [queue, "unseen", 5000, 1, 0],
        ]);
        assert_eq!(executions, expected, "{file:?}");
        let expected = json!([
            [1100, "lost"],
            [1000, "tick()"],
            [1100, AWKWARD],
            [1000, "again"]
        ]);
        assert_eq!(arrows, expected, "{file:?}");
        let expected = json!([
            [1, "flags", "GPU_ONLY"],
            [1, "return", "SUCCESS"],
            [10, "hContext", "0xa0"],
            [10, "return", "ERROR_DEVICE_LOST"],
            [8000, "flags", "0"],
            [8000, "return", "<in progress>"],
        ]);
        assert_eq!(details, expected, "{file:?}");
    }
}

#[test]
fn perfetto_sees_every_call_and_execution_that_the_driver_saw() {
    let (dir, log) = (scratch(), level_zero_tests::softgpu::LogFile::default());
    let source = include_str!("../../../tests/programs/workload.c");
    let program = need!(stack::compile_c(source, dir.path()));
    let (recording, file) = (dir.path().join("recording"), dir.path().join("out.pftrace"));
    let run = zetrace()
        .args(["run", "-o"])
        .arg(&recording)
        .arg("--")
        .arg(program);
    run.loader(&need!(stack::loader("1.33.1")))
        .softgpu("newest")
        .softgpu_log(&log)
        .success();
    export(&recording, &file).success();

    let joined = "flow join slice a on a.id = slice_out join slice b on b.id = slice_in where a.name like '%Append%' and a.category = 'call' order by b.ts";
    let copies = "slice where name = 'zeCommandListAppendMemoryCopy' and category = 'call'";
    let [arrows, copies] = need!(stack::perfetto_rows(
        &file,
        [("a.name", joined), ("count(*)", copies)]
    ));
    let log = log.read();
    let ran: Vec<_> = log.executions.iter().map(|it| [&it.function]).collect();
    assert_eq!(arrows, json!(ran));
    assert_eq!(
        copies,
        json!([[log.count("zeCommandListAppendMemoryCopy")]])
    );
}

#[test]
fn an_existing_file_is_replaced_only_on_request() {
    let (dir, out) = (recording(), scratch());
    let file = out.path().join("trace");
    fs::write(&file, "mine").unwrap();
    let refused = export(dir.path(), &file).output();
    assert!(
        refused.status.code() == Some(1) && refused.stderr.contains("--force"),
        "{refused}"
    );
    assert_eq!(fs::read(&file).unwrap(), b"mine");

    let relative = export(dir.path(), Path::new("trace")).dir(out.path());
    relative.args(["--force", "--format", "chrome"]).success();
    let text = fs::read_to_string(&file).unwrap();
    assert!(serde_json::from_str::<Value>(&text).unwrap()["traceEvents"].is_array());
    let folder = export(dir.path(), out.path()).arg("--force").output();
    assert!(folder.stderr.contains("not a regular file"), "{folder}");
    for (name, cause) in [("-", "stdout"), ("absent/trace", "folder does not exist")] {
        let refused = export(dir.path(), Path::new(name)).dir(out.path()).output();
        assert!(refused.stderr.contains(cause), "{refused}");
    }
}

#[test]
fn an_unknown_extension_is_wrong_usage() {
    let (dir, out) = (recording(), scratch());
    let file = out.path().join("out.csv");
    let refused = export(dir.path(), &file).output();
    assert!(
        refused.status.code() == Some(2) && refused.stderr.contains(".pftrace or .json"),
        "{refused}"
    );
    assert_eq!(files(out.path()).len(), 0);
    export(dir.path(), &file)
        .args(["--format", "chrome"])
        .success();
    for (name, first_byte) in [("a.JSON", b'{'), ("a.perfetto-trace", b'\n'), ("a", b'\n')] {
        let file = out.path().join(name);
        export(dir.path(), &file).success();
        assert_eq!(fs::read(file).unwrap()[0], first_byte, "{name}");
    }
}

#[test]
fn a_failed_export_leaves_no_file() {
    let (dir, out) = (recording(), scratch());
    let export = export(dir.path(), &out.path().join("out.json"));
    let limited = ["-c", r#"trap '' XFSZ; ulimit -f 1; exec "$0" "$@""#];
    let full = export.under("sh", limited).output();
    assert!(
        full.status.code() == Some(1) && full.stderr.contains("too large"),
        "{full}"
    );
    assert_eq!(files(out.path()).len(), 0);
}

#[test]
fn a_cut_recording_gives_the_rest_and_a_warning() {
    let dir = recording();
    let cut = files(dir.path())
        .into_iter()
        .find(|it| it.to_string_lossy().starts_with("b-"));
    let cut = fs::File::options()
        .write(true)
        .open(dir.path().join(cut.unwrap()));
    cut.unwrap().set_len(4096).unwrap();
    let file = dir.path().join("out.json");
    let outcome = export(dir.path(), &file).success();
    assert!(
        outcome.stderr.contains("cut short at byte 4096"),
        "{outcome}"
    );
    assert_eq!(
        fs::read_to_string(file).unwrap().matches("zeInit").count(),
        3
    );
}
