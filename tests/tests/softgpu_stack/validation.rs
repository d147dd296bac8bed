//! Intel's validation layer between a program and the software driver.

use level_zero_tests::softgpu::LogFile;
use level_zero_tests::{Run, need, scratch, stack};

use crate::{WORKLOAD, assert_workload_ran, newest_loader};

const MISUSE: &str = include_str!("../../programs/misuse.c");
/// The layers of older loaders do not track handles.
const TRACKING: [&str; 3] = ["1.21.2", "1.29.0", "1.33.1"];

pub(crate) fn check_parameters(run: Run) -> Run {
    run.env("ZE_ENABLE_VALIDATION_LAYER", "1")
        .env("ZE_ENABLE_PARAMETER_VALIDATION", "1")
}

fn check_everything(run: Run) -> Run {
    check_parameters(run).env("ZE_ENABLE_HANDLE_LIFETIME", "1")
}

#[test]
fn layer_finds_nothing_wrong_in_the_workload() {
    let dir = scratch();
    let program = need!(stack::compile_c(WORKLOAD, dir.path()));
    for loader in need!(stack::loaders()) {
        for personas in [&["newest"][..], &["24.35"], &["newest", "24.35"]] {
            let run = Run::new(&program).loader(&loader).softgpus(personas);
            // See `layer_takes_a_new_immediate_list_for_closed_on_any_driver`.
            let with_reset = check_everything(run.clone().arg("reset"));
            for run in [check_parameters(run), with_reset] {
                let log = LogFile::default();
                let outcome = run.softgpu_log(&log).success();
                assert_eq!(outcome.stderr, "");
                let case = outcome.to_string();
                assert_workload_ran(personas, &outcome.stdout, &log.read(), &case);
            }
        }
    }
}

/// The control. The driver refuses these calls with the same errors, so its log tells who did.
#[test]
fn layer_stops_misuse_before_it_reaches_the_driver() {
    let dir = scratch();
    let program = need!(stack::compile_c(MISUSE, dir.path()));
    for loader in need!(stack::loaders()) {
        let reached = |run: Run| {
            let log = LogFile::default();
            let printed = run.softgpu_log(&log).success().stdout;
            let errors = "null pointer: 0x78000007\ndestroyed handle: 0x78000005\n";
            assert!(printed.starts_with(errors), "{printed}");
            let log = log.read();
            ["zeDeviceGetMemoryAccessProperties", "zeContextGetStatus"].map(|it| log.count(it))
        };
        let run = Run::new(&program).loader(&loader).softgpu("newest");
        assert_eq!(reached(run.clone()), [1, 1], "{}", loader.version);
        let unseen = u64::from(!TRACKING.contains(&loader.version));
        let with_layer = reached(check_everything(run));
        assert_eq!(with_layer, [0, unseen], "{}", loader.version);
    }
}

/// A fault of the layer's handle tracking, which lasts until the list is reset.
#[test]
fn layer_takes_a_new_immediate_list_for_closed_on_any_driver() {
    let dir = scratch();
    let program = need!(stack::compile_c(MISUSE, dir.path()));
    let run = check_everything(Run::new(program).loader(&need!(newest_loader())));
    let real = need!(stack::RealDriver::current());
    for run in [run.clone().real_driver(&real), run.softgpu("newest")] {
        let outcome = run.success();
        let refused = outcome.stdout.ends_with("immediate append: 0x78000004\n");
        assert!(refused, "{outcome}");
    }
}
