//! The allocations of the timing and the queries, as a layer with an allocator of its own counts them.

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::layer::LayerFolder;
use level_zero_tests::need;

use crate::{loader, program};

#[test]
fn launch_with_a_query_allocates_nothing_once_the_pools_are_warm() {
    let layer = build::debug(Artefact::Example("counting_layer"));
    let layer = LayerFolder::new(&layer, &need!(loader()));
    let run = need!(program("metric_loop")).softgpu("newest+clock=virtual");
    let run = run.env("ZET_ENABLE_METRICS", "1").layer(&layer);
    // `metric_loop.c` explains the words. With none, the command list is immediate.
    let loops = [
        "",
        "again",
        "again fence",
        "again busy",
        "again events",
        "again events late",
        "again in-flight",
        "again in-flight events",
        "reset",
        "reset fence",
        "reset events",
        "reset events late",
        "reset in-flight fence",
    ];
    let added = loops.map(|words| {
        // Of four executions in flight, only the last has values.
        let executions = if words.contains("in-flight") { 4 } else { 1 };
        let mut run = run.clone().args([&(1024 * executions).to_string(), "8"]);
        if !words.is_empty() {
            run = run.env("REGULAR", words);
        }
        let stderr = run.success().stderr;
        let figure = |name| -> u64 {
            let line = stderr.lines().find_map(|it| it.strip_prefix(name));
            line.unwrap().parse().unwrap()
        };
        assert_eq!(figure("measured "), 1024, "{words}");
        assert!(figure("warm-up ") > 0, "the layer counts nothing");
        (words, figure("allocations "))
    });
    assert_eq!(added, loops.map(|words| (words, 0)));
}
