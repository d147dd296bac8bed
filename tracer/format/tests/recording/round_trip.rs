use std::os::unix::fs::PermissionsExt;

use level_zero_api::ApiId;
use level_zero_api::describe::Type;
use zetrace_format::{Command, CommandKind, Timing};

use crate::{BLOCK, INIT, Recorder, calls, lines};

const GET: usize = ApiId::zeDriverGet.index();
const CREATE: usize = ApiId::zeKernelCreate.index();

#[test]
fn every_kind_of_value_comes_back() {
    let (recorder, desc) = (
        Recorder::new(None),
        Type::from_name("ze_kernel_desc_t").unwrap(),
    );
    let mut stream = recorder.stream(1);
    stream.enter(CREATE, 5, |to| {
        to.bare(u64::MAX);
        to.array(9);
        to.scalar(128);
        to.pointer(0);
        to.text(b"\xff\0", false);
        to.text(b"", true);
        to.bytes(&[8, 0], 300);
        to.array(0);
        to.end();
        to.structure(desc);
        to.member(desc.fields().get(3).unwrap());
        to.text(b"tick", false);
        to.end();
        to.end();
    });
    stream.leave(u64::MAX, 0, |to| to.scalar(7));
    let desc = r"[128 &0 '\xff\x00' ''… <[8, 0] of 300> [of 0] {ze_kernel_desc_t pKernelName='tick'} of 9]";
    let expected = format!("zeKernelCreate({0}, {desc}, 7) 5..{0} = 0x0", u64::MAX);
    assert_eq!(recorder.lines().finished, [expected]);
}

#[test]
fn a_failed_call_keeps_its_inputs_and_an_answer_is_no_error() {
    use level_zero_api::sys::ze;
    let recorder = Recorder::new(None);
    let mut stream = recorder.stream(1);
    let results = [
        ze::Result::NOT_READY,
        ze::Result::QUERY_TRUE,
        ze::Result::QUERY_FALSE,
        ze::Result(0x7fff_0000),
        ze::Result(0x7fff_0001),
        ze::Result::ERROR_UNKNOWN,
        ze::Result::ERROR_DEVICE_LOST,
    ];
    for result in results {
        stream.enter(GET, 1, |to| to.scalar(3));
        stream.leave(1, result.0.into(), |_| {});
    }
    let expected = [
        "0x1",
        "0x78000022",
        "0x78000023",
        "0x7fff0000",
        "0x7fff0001",
        "0x7ffffffe!",
        "0x70000001!",
    ];
    assert_eq!(
        recorder.lines().finished,
        expected.map(|it| format!("zeDriverGet(3, _) 1..1 = {it}"))
    );
}

#[test]
fn commands_and_notes_come_back_with_more_names_than_a_thread_keeps() {
    let recorder = Recorder::new(None);
    let (mut stream, mut command, mut expected) =
        (recorder.stream(1), Command::default(), Vec::new());
    let kinds = [
        CommandKind::Other,
        CommandKind::Kernel,
        CommandKind::Copy,
        CommandKind::Fill,
    ];
    (command.device, command.device_name, command.queue) = (u64::MAX, "dévice".into(), 2);
    (command.groups, command.group_size, command.thread) = ([3, 4, u32::MAX], [5, 6, 7], 8);
    for number in 0..5000u64 {
        (command.name, command.kind) = (format!("k{number}").into(), kinds[number as usize % 4]);
        (command.function, command.bytes, command.append_duration_ns) = (GET, number << 30, 9);
        // Each time lies both before and after the one that it is counted from.
        (command.append_ns, command.submit_ns) = (number * 77 % 1000, number * 31 % 1000);
        command.timing = match number % 3 {
            0 => Timing::Untimed {
                reason: "lost".into(),
            },
            _ => Timing::Timed {
                start_ns: number,
                end_ns: number * 2,
            },
        };
        stream.command(&command);
        expected.push(format!("{command:?}"));
        expected.extend(calls(&mut stream, INIT, number..number + 1));
    }
    stream.note("the end");
    expected.push("note: the end".into());
    assert_eq!(recorder.lines().finished, expected);
}

#[test]
fn commands_of_one_name_come_back_whether_they_repeat_or_differ() {
    let recorder = Recorder::new(None);
    let (mut stream, mut command, mut expected) =
        (recorder.stream(1), Command::default(), Vec::new());
    let changes: [fn(&mut Command); 10] = [
        |_| {},
        |it| it.kind = CommandKind::Fill,
        |it| it.function = GET,
        |it| it.device = u64::MAX,
        |it| it.device_name = "other".into(),
        |it| it.queue = u64::MAX,
        |it| it.bytes = u64::MAX,
        |it| it.thread = u32::MAX,
        |it| it.groups = [u32::MAX; 3],
        |it| it.group_size = [u32::MAX; 3],
    ];
    for change in changes {
        change(&mut command);
        for _ in 0..2 {
            command.append_duration_ns += 1;
            stream.command(&command);
            expected.push(format!("{command:?}"));
        }
    }
    assert_eq!(recorder.lines().finished, expected);
}

#[test]
fn nested_calls_stay_open_across_chunks_of_several_threads() {
    let recorder = Recorder::new(None);
    let (mut streams, mut expected) = ([1, 2].map(|id| recorder.stream(id)), [vec![], vec![]]);
    for depth in 0..3 {
        for (stream, expected) in streams.iter_mut().zip(&mut expected) {
            stream.enter(INIT, depth * 2_000_000, |to| to.bare(depth));
            expected.extend(calls(stream, INIT, depth * 2000..(depth + 1) * 2000));
        }
    }
    streams[0].leave(7_000_000, 0, |_| {});
    expected[0].push("zeInit(2) 4000000..7000000 = 0x0".into());

    let lines = recorder.lines();
    assert_eq!(lines.finished, expected.concat());
    assert_eq!(
        lines.unfinished,
        [1, 0, 2, 1, 0].map(|it| format!("zeInit({it}) {}..", it * 2_000_000))
    );
    assert_eq!(lines.damage, [""; 0]);
    assert!(
        recorder
            .process()
            .threads()
            .iter()
            .all(|it| it.bytes >= 15 * BLOCK as u64)
    );
}

#[test]
fn a_record_of_any_size_meets_the_end_of_a_chunk() {
    let (recorder, mut expected) = (Recorder::new(None), Vec::new());
    for length in (BLOCK - 100..BLOCK).chain([120, 121, 122, 123, 124, 16_380, 16_384, 1_000_000]) {
        let (mut stream, text) = (recorder.stream(1), "x".repeat(length));
        stream.enter(GET, 0, |to| to.text(text.as_bytes(), false));
        stream.leave(0, 0, |_| {});
        expected.push(format!("zeDriverGet('{text}', _) 0..0 = 0x0"));
        expected.extend(calls(&mut stream, INIT, 1..9));
    }
    assert!(recorder.lines().finished == expected);
}

#[test]
fn a_call_too_large_for_a_chunk_loses_only_its_arguments() {
    let (recorder, huge) = (Recorder::new(None), vec![b'x'; 1 << 20]);
    let mut stream = recorder.stream(1);
    assert!(stream.enter(GET, 1, |to| to.text(&huge, false)));
    stream.leave(2, 0, |to| to.text(&huge, false));
    assert_eq!(recorder.lines().finished, ["zeDriverGet(_, _) 1..2 = 0x0"]);
}

#[test]
fn at_the_limit_every_started_call_still_ends_and_the_rest_are_counted() {
    const LIMIT: u64 = 6 * BLOCK as u64;
    let recorder = Recorder::new(Some(LIMIT));
    let mut stream = recorder.stream(1);
    assert!((0..8).all(|_| stream.enter(GET, 0, |_| {})));
    let mut expected = calls(&mut stream, INIT, 0..10_000);
    let dropped = 10_000 - expected.len() as u64;
    assert!(calls(&mut recorder.stream(2), INIT, 0..5).is_empty());
    for end in (1..=8).map(|it| u64::MAX / 8 * it) {
        stream.leave(end, u64::MAX, |to| to.text(&[0; 500], false));
        expected.push(format!("zeDriverGet(_, _) 0..{end} = {:#x}!", u64::MAX));
    }

    let (lines, process) = (recorder.lines(), recorder.process());
    assert_eq!(
        (lines.finished, lines.unfinished, lines.damage),
        (expected, vec![], vec![])
    );
    assert_eq!(process.dropped, dropped + 5);
    assert_eq!(process.path.metadata().unwrap().len(), BLOCK as u64 + LIMIT);
}

#[test]
fn a_reader_follows_a_running_writer_and_sees_each_call_once() {
    let recorder = Recorder::new(None);
    let (mut process, mut stream) = (recorder.process(), recorder.stream(1));
    stream.enter(INIT, 0, |to| to.bare(77));
    process.refresh().unwrap();
    let (mut events, mut seen) = (process.events(0), Vec::new());
    let (sender, turn) = std::sync::mpsc::sync_channel(1);
    let writer = std::thread::spawn(move || {
        let batch = |it: u64| {
            sender.send(()).unwrap();
            calls(&mut stream, INIT, it * 150..(it + 1) * 150)
        };
        let mut written: Vec<_> = (0..300).flat_map(batch).collect();
        stream.leave(1 << 40, 0, |_| {});
        stream.file().mark_ended();
        written.push(format!("zeInit(77) 0..{} = 0x0", 1u64 << 40));
        written
    });
    for () in turn.iter().chain([()]) {
        process.refresh().unwrap();
        seen.extend(lines::rest(&mut events, &process));
    }
    assert!(seen == writer.join().unwrap());
    assert_eq!(
        (process.ended, process.damage.as_deref(), events.damage()),
        (true, None, None)
    );
}

#[test]
fn files_are_for_their_owner_alone() {
    let recorder = Recorder::new(None);
    zetrace_format::Run::new(Vec::new())
        .store(recorder.dir.path())
        .unwrap();
    let entries = recorder.dir.path().read_dir().unwrap();
    let modes = entries.map(|it| it.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 3]);
}

#[test]
fn a_run_of_calls_on_one_handle_stores_it_once() {
    let size = |run: u64| {
        let (recorder, mut expected) = (Recorder::new(None), Vec::new());
        let mut stream = recorder.stream(1);
        for time in 0..20_000 {
            let handle = 0x7fff_0000_0000 + time / run;
            let function = ApiId::zeFenceHostSynchronize;
            assert!(stream.enter_on(function.index(), time, Some(handle), |to| to.bare(7)));
            stream.leave(time, 0, |_| {});
            expected.push(format!("{function}({handle}, 7) {time}..{time} = 0x0"));
        }
        assert_eq!(recorder.lines().finished, expected);
        recorder.process().threads()[0].bytes
    };
    assert!(size(100) < size(1));
}
