//! Timing across two processes that share events, and timing on a virtual clock.

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Run, need, stack};
use serde_json::{Value, json};

use crate::{Traced, compile};

const TWO_PROCESSES: &str = include_str!("../../programs/two_processes.c");

#[test]
fn processes_that_wait_for_each_others_kernels_are_both_timed() {
    let (program, _dir) = need!(compile(TWO_PROCESSES));
    let run = Run::new(program).loader(&need!(stack::loader("1.33.1")));
    let run = run.softgpu("+hidden-memory+overlap+reset-clears-timestamps+unwritten-timestamps");
    Traced::new(run.clone().arg("counter-based"), &[]).assert_all_timed();
    // The flags of the pool, and those of the command lists.
    let turns = |flags| Traced::new(run.clone().arg("turns").args(flags), &[]);
    for flags in [["0", "2"], ["4", "2"], ["4", "0"]] {
        let traced = turns(flags);
        let names = traced.assert_all_timed();
        assert!(
            names.contains(&"ping") && names.contains(&"pong"),
            "{names:?}"
        );
        assert_eq!(traced.report["processes"], 2);
    }
    // On an out-of-order command list, a shared event with no timestamps cannot be replaced.
    let commands = &turns(["0", "0"]).report["commands"];
    assert_eq!(commands["codes"], json!({"event-without-timestamps": 41}));
    assert_eq!(commands["timed"], 2);
}

#[test]
fn serial_work_on_a_virtual_clock_is_busy_throughout_on_one_row() {
    let source = r#"#include "cases.h"
        int main(void) {
            set_up();
            list_t list = new_immediate(IN_ORDER);
            ze_kernel_handle_t kernel = new_kernel("tick");
            for (int round = 0; round < 4; round++) {
                TIMES(6) launch(list, kernel, NULL, NULL);
                wait_for(list);
            }
        }"#;
    let (program, _dir) = need!(compile(source));
    let run = Run::new(program).loader(&need!(stack::loader("1.33.1")));
    let trace = Trace::default();
    run.softgpu("+clock=virtual+kernel-time=1200000")
        .recorded(&trace, &["--quiet"])
        .success();
    assert_eq!(trace.report()["busy"][0]["busy_ns"], 28_800_000);

    let file = trace.path().with_file_name("trace.json");
    trace.command("export").arg("-o").arg(&file).success();
    let export: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let events = export["traceEvents"].as_array().unwrap().iter();
    let rows: Vec<_> = events
        .filter(|it| it["cat"] == "kernel")
        .map(|it| &it["tid"])
        .collect();
    assert_eq!(rows, [rows[0]; 24]);
}
