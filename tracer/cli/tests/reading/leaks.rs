//! `zetrace leaks`.

use std::sync::Arc;

use serde_json::json;
use zetrace_format::write::Stream;

use crate::made::*;

fn allocate(stream: &mut Stream, (start, end): (u64, u64), size: u64, address: u64) {
    stream.enter(function("zeMemAllocHost"), start, |to| {
        to.bare(0xc);
        to.pointer(0);
        to.bare(size);
        to.bare(8);
    });
    stream.leave(end, 0, |to| to.scalar(address));
}

fn free(stream: &mut Stream, (start, end): (u64, u64), address: u64, result: u64) {
    stream.enter(function("zeMemFree"), start, |to| {
        to.bare(0xc);
        to.bare(address);
    });
    stream.leave(end, result, nothing);
}

fn create_fence(stream: &mut Stream, time: u64, handle: u64) {
    stream.enter(function("zeFenceCreate"), time, |to| {
        to.bare(0x9);
        to.pointer(0);
    });
    stream.leave(time, 0, |to| to.scalar(handle));
}

#[test]
fn what_is_left_comes_with_its_call_and_the_peak() {
    let made = Made::new();
    let mut stream = made.thread(None);
    allocate(&mut stream, (0, 1), 1024, 0xa0);
    allocate(&mut stream, (2, 3), 2048, 0xb0);
    free(&mut stream, (4, 5), 0xb0, 0);
    free(&mut stream, (6, 7), 0xa0, DEVICE_LOST);
    create_fence(&mut stream, 8, 0xf0);
    // Another type of handle with the same value.
    call(&mut stream, "zeEventDestroy", (9, 9), 0xf0, 0);
    let expected = "\
== app (pid 7) ==

Made at  Thread      Size  Never released  Made by
   1 ns       7  1.00 KiB            0xa0  zeMemAllocHost(hContext: 0xc, host_desc: null, size: 1024, alignment: 8, pptr: 0xa0) = SUCCESS
   8 ns       7                      0xf0  zeFenceCreate(hCommandQueue: 0x9, desc: null, phFence: 0xf0) = SUCCESS

Leaks      Size  Kind
    1  1.00 KiB  memory
    1            ze_fence_handle_t

Never released: 2 of 3 handles and allocations.
Peak memory: 3.00 KiB
  3.00 KiB from zeMemAllocHost
";
    assert_eq!(made.text(&["leaks"]), expected);
}

#[test]
fn an_address_may_come_back_before_its_release_returns() {
    let made = Made::new();
    let mut first = made.thread(None);
    let mut second = Stream::new(Arc::clone(first.file()), 8);
    allocate(&mut second, (0, 10), 100, 0xa0);
    free(&mut first, (30, 90), 0xa0, 0);
    allocate(&mut second, (20, 40), 64, 0xa0);
    let process = &made.json(&["leaks"])["processes"][0];
    assert_eq!(
        columns(&process["leaks"], &["value", "bytes", "thread"]),
        json!([["0xa0", 64, 8]])
    );
    assert_eq!(
        [&process["peak_bytes"], &process["leaked_bytes"]],
        [100, 64]
    );
}

#[test]
fn a_live_handle_counts_once_and_in_its_own_process() {
    let made = Made::new();
    let mut streams = [0, 1].map(|rank| made.thread(Some(rank)));
    for stream in &mut streams {
        create_fence(stream, 1, 0xf0);
        create_fence(stream, 2, 0xf0);
    }
    call(&mut streams[1], "zeFenceDestroy", (3, 4), 0xf0, 0);
    let processes = &made.json(&["leaks"])["processes"];
    assert_eq!(columns(processes, &["created"]), json!([[1], [1]]));
    assert_eq!(columns(&processes[0]["leaks"], &["time_ns"]), json!([[1]]));
    assert_eq!(processes[1]["leaks"], json!([]));
}

#[test]
fn every_type_that_is_created_can_be_released() {
    let types = |pick: fn(&zetrace_format::Field) -> bool| {
        let params = SCHEMA
            .functions
            .iter()
            .flat_map(|it| &it.params)
            .filter(|it| pick(it));
        let handles = params
            .map(|it| &SCHEMA.types[it.ty])
            .filter(|it| it.kind == zetrace_format::Kind::Handle);
        handles
            .map(|it| it.name.as_str())
            .collect::<std::collections::BTreeSet<_>>()
    };
    let (created, released) = (types(|it| it.creates), types(|it| it.releases));
    assert_eq!(
        Vec::from_iter(created.difference(&released).copied()),
        [""; 0]
    );
}
