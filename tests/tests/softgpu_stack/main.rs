//! The software driver against Intel's software: loaders, layers, clients and drivers.

mod check_gpu;
mod clients;
mod execute;
mod loaders;
mod processes;
mod real_drivers;
mod validation;

use level_zero_api::DriverRelease;
use level_zero_tests::Missing;
use level_zero_tests::softgpu::Log;
use level_zero_tests::stack::{self, LOADERS, Loader};

const WORKLOAD: &str = include_str!("../../programs/workload.c");

fn newest_loader() -> Result<Loader, Missing> {
    stack::loader(LOADERS[LOADERS.len() - 1])
}

/// Checks that the workload succeeded once on each persona, by its output and by the drivers' log.
#[track_caller]
fn assert_workload_ran(personas: &[&str], printed: &str, log: &Log, case: &str) {
    let mut expected: Vec<_> = personas.iter().map(|it| driver_version(it)).collect();
    let finished = printed.lines().filter(|line| line.ends_with(": ok"));
    let mut found: Vec<_> = finished.filter_map(|it| it.split(',').next()).collect();
    // Newer loaders sort their drivers.
    expected.sort();
    found.sort();
    assert_eq!(found, expected, "{case}");

    let round = [
        ("zeCommandListAppendMemoryFill", 4096),
        ("zeCommandListAppendMemoryCopy", 2048),
        ("zeCommandListAppendLaunchKernel", 0),
        ("zeCommandListAppendMemoryCopy", 4096),
    ];
    let ran = log.executions.iter();
    let ran: Vec<_> = ran.map(|it| (it.function.as_str(), it.bytes)).collect();
    assert_eq!(ran, round.repeat(3 * personas.len()), "{case}");
    assert_eq!(log.kernels(), ["tick"].repeat(3 * personas.len()), "{case}");
}

fn driver_version(persona: &str) -> String {
    let release = match persona.split('+').next().unwrap() {
        "newest" => DriverRelease::NEWEST,
        name => DriverRelease::from_name(name).unwrap(),
    };
    format!("driver {:#x}", release.driver_version())
}
