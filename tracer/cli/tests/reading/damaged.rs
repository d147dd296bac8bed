//! Every command that reads, on a recording with every kind of record, damaged at random.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use level_zero_tests::{Outcome, Run, scratch};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use zetrace_format::write::{Poll, Stream};
use zetrace_format::{
    CommandKind, Device, Fact, Kernel, MetricGroup, Module, Number, RangeEvent, Schema, Timing,
};

use crate::made::*;

const BLOCK: usize = 4096;
const COMMANDS: [&str; 17] = [
    "report",
    "report --format json --by thread",
    "report --format csv --by rank",
    "report --by site --shapes",
    "report --format json --by range --from 100ns --to 900ns",
    "report --by device",
    "analyze --format json",
    "memory",
    "diff --fail-above 5 recording",
    "export -o calls.sqlite",
    "export -o stacks.folded",
    "log",
    "leaks",
    "leaks --format json",
    "needs",
    "export -o timeline.json",
    "export -o timeline.pftrace",
];
const FUNCTIONS: [&str; 5] = [
    "zeMemAllocHost",
    "zeMemFree",
    "zeKernelCreate",
    "zeFenceDestroy",
    "zeEventQueryStatus",
];

type Files = BTreeMap<&'static str, Vec<u8>>;

/// The files by name. They are the same in every run, so that the seed alone decides a case.
static FILES: LazyLock<Files> = LazyLock::new(|| {
    let made = Made::new();
    let mut identity = made.launch(Some(3), SUCCEEDED);
    (identity.run, identity.schema) = ("app".into(), "app.schema".into());
    let file = made.file(&identity);
    record_calls(&mut Stream::new(file.clone(), 7));
    record_commands(&mut Stream::new(file.clone(), 8));
    record_metrics(&mut Stream::new(file.clone(), 9));
    record_origins(&mut Stream::new(file, 7));
    let run = r#"{"version":1,"id":"app","host":"node","rank":3,"job":null,"command":["app"],"mechanism":"layer","notes":["a note"],"metrics":"g","sample":"g","stacks":true,"started_ns":1,"ended_ns":99,"pauses":[{"start_ns":5,"end_ns":9}],"ending":{"exit":0}}"#;
    Files::from([
        ("app.calls", fs::read(made.path_of("calls")).unwrap()),
        ("app.run", run.into()),
        ("app.symbols", br#"{"version":2,"path":"/app","build_id":[1],"addresses":{"16":[{"function":"solve","file":"a.c","line":3}]}}"#.into()),
        ("app.schema", serde_json::to_vec(&small_schema()).unwrap()),
    ])
});

/// Only what the records use, so that damage hits that, and a command starts quickly.
fn small_schema() -> Schema {
    let mut schema = SCHEMA.clone();
    schema.functions = FUNCTIONS
        .map(|name| SCHEMA.functions[function(name)].clone())
        .into();
    schema.types.clear();
    let mut keep = |index: &mut usize| {
        let mut ty = SCHEMA.types[*index].clone();
        ty.values.truncate(3);
        // Each member becomes one of the first type, which is a number.
        ty.members.iter_mut().for_each(|member| member.ty = 0);
        *index = schema.types.len();
        schema.types.push(ty);
    };
    keep(&mut ty("uint32_t").index());
    keep(&mut ty("ze_kernel_desc_t").index());
    for function in &mut schema.functions {
        keep(&mut function.returns);
        function.params.iter_mut().for_each(|it| keep(&mut it.ty));
    }
    schema
}

/// Calls with every kind of value, over two chunks. The last two never end.
fn record_calls(stream: &mut Stream) {
    let [allocate, free, create, destroy] = [0, 1, 2, 3];
    // The writer takes only a type's index, which in the small schema is the descriptor's.
    let desc = level_zero::api::describe::Type::all().nth(1).unwrap();
    for address in [0xa0, 0xb0] {
        stream.enter_on(allocate, address, Some(0xc), |to| {
            to.pointer(0);
            to.bare(1024);
            to.bare(8);
        });
        stream.leave(address + 1, 0, |to| to.scalar(address));
    }
    stream.enter_on(free, 200, Some(0xc), |to| to.bare(0xa0));
    stream.leave(201, 0, nothing);
    stream.enter(create, 300, |to| {
        to.bare(0xe);
        to.array(9);
        to.bytes(&[1, 2], 8);
        to.text(b"cut", true);
        to.structure(desc);
        to.member(ty("ze_kernel_desc_t").fields().last().unwrap());
        to.text(b"tick", false);
        to.end();
        to.end();
    });
    stream.note(&"x".repeat(BLOCK));
    stream.leave(400, 0, |to| to.scalar(0xf0));
    stream.enter(destroy, 500, |to| to.bare(1));
    stream.leave(501, DEVICE_LOST, nothing);
    stream.enter(destroy, 600, |to| to.bare(2));
    stream.enter(destroy, 601, |to| to.bare(3));
}

/// Each kind of command, timed and not. They overlap, and lead back to a call of the other thread.
fn record_commands(stream: &mut Stream) {
    use CommandKind::{Copy, Fill, Kernel, Other};
    stream.note("a note");
    for (kind, name) in [
        (Kernel, "_Z4tickPi"),
        (Copy, "copy"),
        (Fill, "fill"),
        (Other, "graph"),
    ] {
        let mut command = kernel(name, 450, 700);
        (command.kind, command.function, command.bytes) = (kind, 2, 64);
        (command.groups, command.append_ns, command.submit_ns) = ([4, 1, 1], 350, 360);
        submit(stream, &command);
        command.timing = Timing::Untimed {
            reason: "lost".into(),
        };
        submit(stream, &command);
    }
}

/// Each kind of record about metrics, for the commands of the other thread.
fn record_metrics(stream: &mut Stream) {
    let json = r#"{"name":"g","period_ns":100,"gpu":"00","metrics":[{"name":"a","unit":"ns","summary":"elapsed"},{"name":"b","unit":"%","summary":"mean"}]}"#;
    let group = std::sync::Arc::new(serde_json::from_str::<MetricGroup>(json).unwrap());
    let values = || [Number::Integer(7), Number::Float(0.1)].into_iter();
    let command = kernel("_Z4tickPi", 450, 700);
    stream.device(command.device, None, "00");
    stream.code(300, 0x1000, &command.name);
    stream.query(&command, Ok((&group, values())));
    stream.query(&command, Err::<(_, std::iter::Empty<_>), _>(&"lost".into()));
    stream.sample(&group, (500, 1), None, values());
    stream.sample(&group, (600, 0), Some(0x1010), values());
    stream.gap(650);
}

/// A stack and ranges for the commands of the other thread, facts, a barrier and a run of polls.
fn record_origins(stream: &mut Stream) {
    let (handle, name) = (0xd, String::from("_Z4tickPi"));
    stream.fact(&Fact::Device(Device {
        handle,
        ..Device::default()
    }));
    stream.fact(&Fact::Kernel(Kernel {
        name,
        simd: 8,
        ..Kernel::default()
    }));
    stream.fact(&Fact::Collection {
        time_ns: 800,
        is_paused: true,
    });
    stream.module(
        0,
        &Module {
            path: "/app".into(),
            build_id: vec![1],
        },
    );
    stream.stack(0, &[(Some(0), 16), (None, 32)]);
    stream.site(340, 2, Some(0));
    for (id, is_nested) in [(1, true), (2, false)] {
        stream.range(&RangeEvent::Begin {
            time_ns: 300,
            id,
            name: "step".into(),
            is_nested,
        });
    }
    stream.range(&RangeEvent::Marker {
        time_ns: 310,
        name: "mark".into(),
    });
    stream.range(&RangeEvent::End {
        time_ns: 800,
        id: 1,
    });
    let mut barrier = kernel("barrier", 700, 710);
    barrier.kind = CommandKind::Barrier;
    stream.command(&barrier);
    for time in 1000..3000 {
        let entered = stream
            .enter_poll(
                Poll {
                    function: 4,
                    handle,
                    timeout: None,
                },
                2 * time,
            )
            .unwrap();
        stream.leave_poll(entered, 2 * time + 1, NOT_READY, true);
    }
}

/// Runs each command on the files, and gives `check` how it ended. A hang ends in a panic here.
fn run_all(files: &Files, check: impl Fn(&str, &Outcome)) {
    let work = scratch();
    let dir = work.path().join("recording");
    fs::create_dir(&dir).unwrap();
    for (name, bytes) in files {
        fs::write(dir.join(name), bytes).unwrap();
    }
    for command in COMMANDS {
        let run = Run::new(env!("CARGO_BIN_EXE_zetrace")).dir(work.path());
        let run = run.args(command.split(' ')).arg("recording");
        let outcome = run.timeout(Duration::from_secs(30)).output();
        check_result(command, &outcome, work.path());
        check(command, &outcome);
    }
}

/// A command that succeeds has given a whole result, and one that fails has left no file.
fn check_result(command: &str, outcome: &Outcome, work: &Path) {
    let file = command
        .strip_prefix("export -o ")
        .map(|name| fs::read(work.join(name)).ok());
    let result = match file {
        Some(file) if !outcome.status.success() => return assert_eq!(file, None, "{outcome}"),
        Some(file) => file.unwrap(),
        None => outcome.stdout.clone().into_bytes(),
    };
    if outcome.status.success() && command.contains("json") {
        let json = serde_json::from_slice::<serde_json::Value>(&result);
        assert!(json.is_ok(), "{json:?}: {outcome}");
    }
}

/// The kind of each record in a `.calls` file.
fn kinds(file: &[u8]) -> BTreeSet<u8> {
    let word = |at: usize| u32::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize;
    let (mut kinds, mut chunk) = (BTreeSet::new(), BLOCK);
    while chunk < file.len() {
        let mut records = &file[chunk + 32..chunk + word(chunk + 8)];
        while let Some((&kind, rest)) = records.split_first() {
            kinds.insert(kind);
            records = match *rest {
                [short @ ..0x80, ..] => &rest[1 + usize::from(short)..],
                _ => &rest[2 + usize::from(rest[0] & 0x7f) + (usize::from(rest[1]) << 7)..],
            };
        }
        chunk += word(chunk + 4);
    }
    kinds
}

#[test]
fn the_whole_recording_has_every_kind_of_record_and_reads_as_undamaged() {
    assert_eq!(kinds(&FILES["app.calls"]), (1..=19).collect());
    run_all(&FILES, |command, outcome| {
        let shown = match command {
            "report" => "8 submitted = 4 timed + 4 untimed",
            "log" => r#"desc: [<0102…>, "cut"…, {pKernelName: "tick"}, … 9 in all]"#,
            "report --by site --shapes" => "solve at a.c:3",
            "analyze --format json" => "busy-polling",
            "memory" => "2.00 KiB",
            "leaks" => "Never released: 1 of 2",
            _ => "",
        };
        let is_clean = outcome.status.success() && !outcome.stderr.contains("damaged");
        assert!(is_clean && outcome.stdout.contains(shown), "{outcome}");
    });
}

/// Bytes to write over a file: at random, or such as make huge numbers, other records or other JSON.
fn garbage() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        3 => prop::collection::vec(any::<u8>(), 1..3),
        3 => select(&b"\0\x01\x02\x03\x04\x05\x06\x07\x08\x7f09"[..]).prop_map(|it| vec![it]),
        1 => (1..10usize).prop_map(|count| [vec![0xff; count], vec![1]].concat()),
    ]
}

/// Where a change can matter: not in padding, nor in the middle of the long note.
fn places(bytes: &[u8]) -> Vec<usize> {
    let is_filler = |at: usize| {
        bytes[at.saturating_sub(8)..=at]
            .iter()
            .all(|&it| it == bytes[at])
    };
    (0..bytes.len())
        .filter(|&at| at % BLOCK < 40 || !is_filler(at))
        .collect()
}

proptest! {
    #![proptest_config(Config { cases: 100, max_shrink_iters: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_command_gives_a_result_or_an_error_that_names_the_place(
        name in prop_oneof![8 => Just("app.calls"), 1 => Just("app.schema"), 1 => Just("app.run"), 1 => Just("app.symbols")],
        changes in prop::collection::vec((any::<Index>(), garbage()), 1..4),
        cut in prop::option::weighted(0.1, any::<Index>()),
    ) {
        let mut files = FILES.clone();
        let bytes = files.get_mut(name).unwrap();
        let places = places(bytes);
        for (place, garbage) in changes {
            bytes[*place.get(&places)..].iter_mut().zip(garbage).for_each(|(old, new)| *old = new);
        }
        bytes.truncate(cut.map_or(usize::MAX, |it| *it.get(&places)));

        run_all(&files, |_, outcome| {
            let names_place = |text: &str| text.contains("\"recording");
            match outcome.status.code() {
                Some(0) => {}
                Some(1) => assert!(outcome.stderr.contains("error: ") && names_place(&outcome.stderr), "{outcome}"),
                _ => panic!("{outcome}"),
            }
            let mut warnings = outcome.stderr.lines().filter(|line| line.contains("is damaged"));
            assert!(warnings.all(names_place), "{outcome}");
        });
    }
}
