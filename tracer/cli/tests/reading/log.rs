//! `zetrace log`.

use std::sync::Arc;

use zetrace_format::write::Stream;

use crate::made::*;

/// The handle of each line's call.
fn handles(log: &str) -> Vec<u64> {
    let handle = |line: &str| {
        let digits = line.split_once("0x").unwrap().1.split_once(')').unwrap().0;
        u64::from_str_radix(digits, 16).unwrap()
    };
    log.lines().map(handle).collect()
}

#[test]
fn a_line_has_time_thread_duration_arguments_and_result() {
    let made = Made::new();
    let (mut stream, desc) = (made.thread(Some(3)), ty("ze_kernel_desc_t"));
    for (start, result) in [(1_500_000_000, 0), (2_000_000_000, DEVICE_LOST)] {
        stream.enter(function("zeKernelCreate"), start, |to| {
            to.bare(0x10);
            to.structure(desc);
            to.member(desc.fields().get(1).unwrap());
            to.pointer(0);
            to.member(desc.fields().get(2).unwrap());
            to.scalar(0x13);
            to.member(desc.fields().get(3).unwrap());
            to.text(b"a\"\x1b", true);
            to.end();
        });
        stream.leave(start + 1_250, result, |to| {
            _ = (result == 0).then(|| to.scalar(0x20))
        });
    }
    let call = r#"zeKernelCreate(hModule: 0x10, desc: {pNext: null, flags: FORCE_RESIDENCY | EXPLICIT_RESIDENCY | 0x10, pKernelName: "a\"\u{1b}"…}"#;
    let expected = format!(
        "  1.500000000 [rank 3 7:7] 1.25 µs {call}, phKernel: 0x20) = SUCCESS\n  \
           2.000000000 [rank 3 7:7] 1.25 µs {call}, phKernel: _) = ERROR_DEVICE_LOST\n"
    );
    assert_eq!(made.text(&["log"]), expected);
}

#[test]
fn calls_are_in_time_order_across_threads_processes_and_hosts() {
    // The larger has more processes than may be open.
    for processes in [3, 70] {
        let (made, mut streams) = (Made::new(), Vec::new());
        for rank in 0..processes {
            let (mut identity, host) = (made.launch(Some(rank), SUCCEEDED), u64::from(rank % 2));
            identity.host = format!("node{host}");
            (identity.started_ns, identity.started_unix_ns) = (host * 5_000_000, 1 << 60);
            let file = made.file(&identity);
            streams
                .extend([8, 9].map(|id| (Stream::new(Arc::clone(&file), id), identity.started_ns)));
        }
        enter(
            &mut Stream::new(Arc::clone(streams[0].0.file()), 10),
            "zeEventDestroy",
            0,
            2001,
        );
        for turn in 1..=2000 {
            let (stream, boot) = &mut streams[turn as usize * 11 % (2 * processes as usize)];
            let start = *boot + turn * 10;
            call(
                stream,
                "zeCommandListClose",
                (start, start + turn % 40),
                turn,
                0,
            );
        }
        let log = made.text(&["log"]);
        assert_eq!(handles(&log), Vec::from_iter(1..=2001));
        assert!(log.ends_with("zeEventDestroy(hEvent: 0x7d1) = <in progress>\n"));
    }
}

#[test]
fn filters_choose_calls() {
    let made = Made::new();
    let mut main = made.thread(Some(0));
    call(&mut main, "zeEventQueryStatus", (1, 2), 1, NOT_READY);
    call(&mut main, "zeEventDestroy", (2, 3), 2, DEVICE_LOST);
    call(
        &mut Stream::new(Arc::clone(main.file()), 8),
        "zeCommandListClose",
        (3, 4),
        3,
        0,
    );
    enter(&mut made.thread(Some(1)), "zeFenceDestroy", 4, 4);
    for (args, expected) in [
        (&["--errors"][..], &[2, 4][..]),
        (&["--only", "zeEvent*,zeCommandListClos?"], &[1, 2, 3]),
        (&["--only", "*Destroy", "--except", "zeFence*"], &[2]),
        (&["--thread", "8"], &[3]),
        (&["--rank", "1", "--pid", "7"], &[4]),
        (&["--pid", "8"], &[]),
    ] {
        assert_eq!(
            handles(&made.text(&[&["log"], args].concat())),
            expected,
            "{args:?}"
        );
    }
    let (status, _, error) = made.run(&["log", "--only", "zeEventDestory"]);
    assert!(
        status == 2 && error.contains("did you mean zeEventDestroy?"),
        "{error}"
    );
}
