//! Random valid programs, each run without and with timing on the software driver.
//!
//! `TIMING_SEEDS=FIRST..END` runs those seeds in place of the quick default, on each persona.
//! With an odd seed, the timing reports barriers too.

mod cases;
mod check;
mod faults;
mod generate;
mod limits;
mod model;
mod order;
mod program;
mod run;
mod shrink;

use std::ops::Range;
use std::time::Duration;

use level_zero::ApiId;
use level_zero_tests::isolated;
use level_zero_timing::Untimed;

use check::Bench;
use faults::{ALLOCATIONS, Fault};
use generate::Random;

/// Twelve bits wrap every 213 µs.
const PERSONAS: [&str; 6] = [
    "newest+clock=virtual+devices=2+hidden-events+overlap+reset-clears-timestamps+unwritten-timestamps",
    "newest+clock=real+overlap+reset-clears-timestamps+unwritten-timestamps",
    "24.35+clock=virtual+wrap=5000",
    "23.43+clock=real+wrap=400000+overlap+unwritten-timestamps",
    "newest+clock=virtual+bits=36/12+overlap",
    "newest+clock=real+bits=20/12+wrap=1000+reset-clears-timestamps",
];

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("TIMING_SEEDS").ok()?;
    let range = text
        .split_once("..")
        .and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    Some(range.expect("TIMING_SEEDS should look like 0..1000"))
}

/// By default, each persona gets programs of its own.
fn seeds(persona: usize, count: u64) -> Range<u64> {
    chosen_seeds().unwrap_or(persona as u64 * count..(persona as u64 + 1) * count)
}

/// Runs `body` in a process of its own. A case that hangs ends that process by itself.
fn on(persona: &str, case: impl std::fmt::Debug, body: impl FnOnce(&mut Bench)) {
    let outcome = isolated(
        format!("{persona} {case:?}"),
        |run| run.timeout(Duration::from_secs(3600)),
        || {
            let mut bench = Bench::new(persona);
            body(&mut bench);
            println!("\n{}", bench.tally);
        },
    );
    for line in outcome.iter().flat_map(|it| it.stdout.lines()) {
        if let Some(tally) = line.strip_prefix("tally: ") {
            println!("{persona}: {tally}");
        }
    }
}

#[test]
fn the_program_sees_the_same_and_every_execution_within_the_limits_is_timed() {
    for (index, persona) in PERSONAS.into_iter().enumerate() {
        let seeds = seeds(index, 30);
        on(persona, &seeds, |bench| {
            seeds.clone().for_each(|seed| bench.prove(seed, None));
            let tally = &bench.tally;
            assert!(
                chosen_seeds().is_some()
                    || tally.count(None) > 300
                        && tally.own_stamps > 10
                        && tally.barriers.contains_key(&None),
                "{tally:?}"
            );
        });
    }
}

#[test]
fn a_shortage_in_the_timing_only_leaves_commands_untimed() {
    for (index, persona) in PERSONAS.into_iter().enumerate() {
        let seeds = seeds(index, 15);
        on(persona, &seeds, |bench| {
            for seed in seeds.clone() {
                let mut random = Random(!seed);
                let function = random.pick(&ALLOCATIONS);
                let spared = random.below(if function == ApiId::zeEventCreate {
                    20
                } else {
                    2
                });
                let failing = random.pick(&[1, 3, usize::MAX]);
                bench.prove(
                    seed,
                    Some(Fault::Shortage {
                        function,
                        spared,
                        failing,
                    }),
                );
            }
            let tally = &bench.tally;
            assert!(
                chosen_seeds().is_some()
                    || tally.strikes > 0 && tally.count(Some(Untimed::NoResources)) > 0,
                "{tally:?}"
            );
        });
    }
}

#[test]
fn commands_that_are_lost_with_the_device_are_untimed() {
    for seed in seeds(0, 30) {
        let fault = Fault::Loss(Random(!seed).below(1000));
        on(PERSONAS[seed as usize % PERSONAS.len()], seed, |bench| {
            bench.prove(seed, Some(fault))
        });
    }
}

#[test]
fn the_checks_notice_a_timing_that_is_broken() {
    let bugs = [
        (Fault::Stretch, "has the wrong ticks"),
        (Fault::Omit(ApiId::zeEventHostReset), "has the wrong ticks"),
        (Fault::Omit(ApiId::zeEventDestroy), "has left behind"),
    ];
    for (bug, complaint) in bugs {
        on(PERSONAS[0], bug, |bench| {
            let mut errors = (0..100)
                .filter_map(|seed| bench.check(seed, &bench.program(seed), Some(bug)).err());
            assert!(
                errors.any(|error| error.contains(complaint)),
                "no case says: {complaint}"
            );
        });
    }
}
