//! IPC between two processes, and the end of a process.

use level_zero_tests::{Run, need, scratch, stack};

use crate::newest_loader;

#[test]
fn two_processes_share_memory_and_events() {
    let (dir, source) = (scratch(), include_str!("../../programs/two_processes.c"));
    let run = Run::new(need!(stack::compile_c(source, dir.path()))).loader(&need!(newest_loader()));
    for persona in ["newest", "+hidden-memory+overlap+unwritten-timestamps"] {
        for case in [
            "memory",
            "descriptor",
            "counter-based",
            "turns 0 0",
            "turns 4 2",
        ] {
            run.clone().softgpu(persona).args(case.split(' ')).success();
        }
    }
}

#[test]
fn a_process_ends_after_main_has_called_pthread_exit() {
    let source = r#"#include "cases.h"
        static void at_exit(void) { puts("ended"); }
        int main(void) {
            set_up();
            atexit(at_exit);
            launch(new_immediate(IN_ORDER), new_kernel("tick"), NULL, NULL);
            launch(new_immediate(IN_ORDER), new_kernel("never"), NULL, new_event(PLAIN));
            pthread_exit(NULL);
        }"#;
    let (dir, file) = (scratch(), level_zero_tests::softgpu::LogFile::default());
    let run = Run::new(need!(stack::compile_c(source, dir.path()))).loader(&need!(newest_loader()));
    let outcome = run
        .softgpu("+kernel-time=20000000")
        .softgpu_log(&file)
        .success();
    assert_eq!(outcome.stdout, "ended\n");
    assert_eq!(file.read().kernels(), ["tick"]);
}
