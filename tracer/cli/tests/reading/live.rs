//! The same commands on a real program, under Intel's loader.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use level_zero_tests::{Run, need, scratch, stack};
use serde_json::{Value, json};

use crate::made::columns;

/// It leaks a context and 100 bytes, waits for the end of its input, and then forks.
const PROGRAM: &str = r#"
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <ze_api.h>

int main(void) {
    uint32_t count = 1;
    ze_driver_handle_t driver;
    ze_context_handle_t context;
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_host_mem_alloc_desc_t host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *kept, *freed;
    if (zeInit(0) || zeDriverGet(&count, &driver) || zeContextCreate(driver, &desc, &context) ||
        zeMemAllocHost(context, &host, 100, 8, &kept) || zeMemAllocHost(context, &host, 900, 8, &freed))
        return 1;
    alarm(60);
    getchar();
    if (fork() == 0) _exit(zeDriverGet(&count, NULL));
    wait(NULL);
    return zeMemFree(context, freed);
}
"#;

#[test]
fn calls_show_while_the_program_runs_and_its_leaks_afterwards() {
    let (dir, zetrace) = (scratch(), env!("CARGO_BIN_EXE_zetrace"));
    let (program, recording) = (
        need!(stack::compile_c(PROGRAM, dir.path())),
        dir.path().join("recording"),
    );
    let run = Run::new(zetrace).loader(&need!(stack::loader("1.33.1")));
    let run = run
        .args(["run", "--softgpu", "--log", "--quiet", "-o"])
        .args([&recording, &program]);
    let mut child = run
        .command()
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();

    let (mut stderr, mut live) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !live.contains("size: 900") {
        assert!(stderr.read_line(&mut live).unwrap() > 0, "{live}");
    }
    drop(child.stdin.take());
    stderr.read_to_string(&mut live).unwrap();
    // Had the lines come only at the end, the alarm would have ended the program.
    assert!(child.wait().unwrap().success(), "{live}");

    let read = |args: &[&str]| {
        Run::new(zetrace)
            .args(args)
            .arg(&recording)
            .success()
            .stdout
    };
    let log = read(&["log"]);
    // Processes are looked at one after another, so the live order can differ among them.
    let sorted = |text: &str| {
        text.lines()
            .map(str::to_owned)
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!((live.lines().count(), sorted(&live)), (7, sorted(&log)));

    let leaks: Value = serde_json::from_str(&read(&["leaks", "--format", "json"])).unwrap();
    let mut processes = leaks["processes"].as_array().unwrap().iter();
    let parent = processes.find(|it| it["created"] == 3).unwrap();
    assert_eq!(
        columns(&parent["leaks"], &["function", "bytes"]),
        json!([["zeContextCreate", 0], ["zeMemAllocHost", 100]])
    );
    assert_eq!(parent["peak_bytes"], 1000);
}
