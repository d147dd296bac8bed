//! The committed recordings were put together from the format's description, not by the writer.
//! They never change: every later version has to read them.

use std::fs;

use zetrace_format::{Command, CommandKind, Ending, Error, Event, Process, Recording, Timing};

use crate::{copy_of_sample, lines, sample_dir};

fn sample_process() -> Process {
    let recording = Recording::open(sample_dir()).unwrap();
    recording.process(&recording.process_files()[0]).unwrap()
}

#[test]
fn call_prints_as_one_line() {
    let process = sample_process();
    let mut events = process.events(0);
    let Some(Event::Call(call)) = events.next(&process) else {
        panic!("the sample starts with a call");
    };
    assert_eq!(call.to_string(), "zeInit(flags: GPU_ONLY) = SUCCESS");
    assert_eq!(call.result().unwrap().to_string(), "SUCCESS");
    assert!(format!("{call:?}").len() < 200);
}

#[test]
#[should_panic = "the reader is another process's"]
fn reader_refuses_another_process() {
    sample_process().events(0).next(&sample_process());
}

#[test]
#[should_panic = "41 is no index of 2 threads"]
fn thread_id_is_not_taken_for_an_index() {
    sample_process().events(41);
}

#[test]
fn version_1_opens_whole() {
    let recording = Recording::open(sample_dir()).unwrap();
    let run = recording.runs().next().unwrap().unwrap();
    assert_eq!((run.rank, run.ending), (Some(2), Some(Ending::Signal(9))));
    let process = recording.process(&recording.process_files()[0]).unwrap();
    assert_eq!(
        (process.identity.pid, &*process.identity.host),
        (41, "node1")
    );
    assert_eq!(
        (process.ended, process.dropped, process.submitted),
        (false, 3, 2)
    );
    assert_eq!(
        process.threads().iter().map(|it| it.id).collect::<Vec<_>>(),
        [41, 42]
    );
    assert!(process.schema().functions[1].params[2].creates);
    assert!(process.schema().functions[5].params[0].releases);

    let mut timed = Command::default();
    (timed.name, timed.kind, timed.function) = ("tick".into(), CommandKind::Kernel, 4);
    (timed.device, timed.device_name, timed.queue) = (0xe0, "Software GPU".into(), 0xf0);
    (timed.groups, timed.group_size, timed.thread) = ([4, 1, 1], [32, 1, 1], 41);
    (timed.append_ns, timed.append_duration_ns, timed.submit_ns) = (2850, 40, 2860);
    timed.timing = Timing::Timed {
        start_ns: 3000,
        end_ns: 3500,
    };
    let mut untimed = timed.clone();
    (
        untimed.append_ns,
        untimed.append_duration_ns,
        untimed.submit_ns,
    ) = (2840, 50, 2850);
    untimed.timing = Timing::Untimed {
        reason: "the device was lost".into(),
    };

    let lines = lines::read(&sample_dir()).unwrap();
    let expected = [
        "zeInit(1) 2000..2100 = 0x0",
        "zeDriverGet(1, [208 of 1]) 2200..2300 = 0x0",
        "zeKernelCreate(160, {ze_kernel_desc_t pNext=&0 pKernelName='tick'}, 176) 2400..2500 = 0x0",
        "zeKernelSetArgumentValue(176, <[1, 2] of 8>) 2600..2700 = 0x78000004!",
        "zeCommandListAppendLaunchKernel(176) 2800..2900 = 0x0",
        &format!("{timed:?}"),
        &format!("{untimed:?}"),
        "note: a note",
    ];
    assert_eq!(lines.finished, expected);
    assert_eq!(lines.unfinished, ["zeKernelDestroy(176) 3000.."]);
    assert_eq!(lines.damage, [""; 0]);
}

#[test]
fn version_2_opens_whole() {
    let recording = Recording::open(sample_dir().with_file_name("version-2")).unwrap();
    let run = recording.runs().next().unwrap().unwrap();
    assert_eq!(
        (run.stacks, run.started_ns, run.ended_ns),
        (true, Some(900), Some(3000))
    );
    assert!(run.pauses[0].is_initial);
    let symbols = recording.symbols().next().unwrap().unwrap();
    assert_eq!(symbols.addresses[&0x1234][0].line, Some(12));

    let process = recording.process(&recording.process_files()[0]).unwrap();
    let (mut events, mut lines) = (process.events(0), Vec::new());
    while let Some(event) = events.next(&process) {
        lines.push(match event {
            Event::Call(it) => {
                let frames = &it.stack().unwrap().0;
                assert!(
                    symbols.are_of(frames[0].module.as_ref().unwrap())
                        && frames[1].module.is_none()
                );
                format!(
                    "{it} {}+{} at {:#x}",
                    it.start_ns,
                    it.duration_ns(),
                    frames[0].address
                )
            }
            Event::Barrier(it) => format!("{} {:?}", it.name, it.timing),
            Event::Site(it) => format!("site {}", it.time_ns),
            Event::Range(it) => format!("{it:?}"),
            Event::Fact(it) => format!("{it:?}"),
            _ => panic!("{event:?}"),
        });
    }
    let poll = |time: &str| format!("zeEventQueryStatus(hEvent: 0x9) = NOT_READY {time} at 0x1234");
    let expected = [
        r#"ThreadName("solver")"#,
        r#"Device(Device { handle: 224, kind: "GPU", index: 0, tile: Some(1), name: "Software GPU", pci: Some("0000:3a:00.0"), uuid: "01", driver: "26.31, API 1.17" })"#,
        r#"Queue(Queue { time_ns: 1100, handle: 240, engine: "compute 0" })"#,
        r#"Kernel(Kernel { time_ns: 1200, handle: 176, name: "tick", simd: 32, local: 64, private: 128, spill: 256, jit: Some(true) })"#,
        "Build(7)",
        "Collection { time_ns: 1300, is_paused: false }",
        r#"Begin { time_ns: 1400, id: 1, name: "app::step", is_nested: true }"#,
        "site 1500",
        &poll("1600+10"),
        &poll("1620+20"),
        &poll("1720+20"),
        &poll("1820+20"),
        r#"Marker { time_ns: 2010, name: "app::step" }"#,
        "End { time_ns: 2110, id: 1 }",
        "zeCommandListAppendBarrier Timed { start_ns: 2230, end_ns: 2260 }",
    ];
    assert_eq!(lines, expected);
    assert_eq!((process.version, events.damage()), (2, None));
}

#[test]
fn a_newer_version_of_any_file_says_so() {
    for (name, offset) in [
        ("sample.calls", 8),
        ("sample.run", 11),
        ("trimmed.schema", 11),
    ] {
        let dir = copy_of_sample();
        let path = dir.path().join(name);
        let mut bytes = fs::read(&path).unwrap();
        bytes[offset] += 2;
        fs::write(&path, bytes).unwrap();
        let error = lines::read(dir.path()).unwrap_err();
        assert!(
            matches!(&error, Error::Newer { path: it, version: 3, .. } if *it == path),
            "{error}"
        );
    }
}

#[test]
fn a_byte_order_mark_or_crlf_changes_nothing() {
    let dir = copy_of_sample();
    for path in ["sample.run", "trimmed.schema"].map(|name| dir.path().join(name)) {
        let text = fs::read_to_string(&path).unwrap().replace('\n', "\r\n");
        fs::write(&path, format!("\u{feff}{text}")).unwrap();
    }
    assert_eq!(lines::read(dir.path()).unwrap().finished.len(), 8);
}

#[test]
fn a_schema_that_never_ends_is_refused() {
    let dir = copy_of_sample();
    let path = dir.path().join("trimmed.schema");
    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink("/dev/zero", path).unwrap();
    let error = lines::read(dir.path()).unwrap_err().to_string();
    assert!(error.contains("not a regular file"), "{error}");
}
