//! One table of cases, on Intel's two drivers and on their personas.

use std::collections::BTreeMap;

use level_zero_api::{ApiId, DriverRelease, OfferRoute, Table};
use level_zero_tests::{Run, need, scratch, stack};

use crate::newest_loader;

const ANSWERS: &str = include_str!("../../programs/answers.c");
/// In the order of `stack::real_drivers`. Both act as hardware with narrow timestamps.
const PERSONAS: [&str; 2] = ["26.27+bits=36/32", "24.35"];

/// The slots on which the availability tables, read from source, and each driver's getters differ.
const DIFFERENT_SLOTS: [&[&str]; 2] = [
    // They are in the tables behind its handles, but its getters leave them out.
    &[
        "table zesPowerGetLimitsExt2",
        "table zesPowerGetUsage",
        "table zesPowerSetLimitsExt2",
        "table zesRasGetConfigExp",
        "table zesRasGetStateExp2",
        "table zesRasGetSupportedCategoriesExp",
        "table zesRasSetConfigExp",
    ],
    // The tables list it under the driver's own name, `zetDriverCalculateMetricExportDataExp`.
    &["table zetMetricGroupCalculateMetricExportDataExp"],
];

type Answers = BTreeMap<String, String>;

fn answers(run: Run) -> Answers {
    let printed = run.success().stdout;
    let pairs = printed.lines().filter_map(|line| line.split_once(": "));
    pairs.map(|(case, it)| (case.into(), it.into())).collect()
}

/// The arguments that ask for every function, by name and in its table.
fn every_function() -> Vec<String> {
    let mut arguments: Vec<String> = ApiId::ALL.iter().map(|id| id.name().into()).collect();
    for table in Table::all() {
        let getter = table.getter().to_str().unwrap();
        let slots = table.functions().iter().enumerate();
        arguments.extend(slots.map(|(slot, id)| format!("{}:{getter}:{slot}", id.name())));
    }
    arguments
}

#[test]
fn personas_answer_as_the_real_drivers_do() {
    let dir = scratch();
    let program = need!(stack::compile_c(ANSWERS, dir.path()));
    let run = Run::new(program).loader(&need!(newest_loader()));
    for (driver, persona) in need!(stack::real_drivers()).iter().zip(PERSONAS) {
        for zet_tracing in ["0", "1"] {
            let run = run.clone().env("ZET_ENABLE_API_TRACING_EXP", zet_tracing);
            let mut real = answers(run.clone().real_driver(driver));
            let ours = answers(run.softgpu(persona));
            // A persona claims only the extensions that it implements.
            real.retain(|case, _| !case.starts_with("extension ") || ours.contains_key(case));
            let differences: Vec<_> = (real.keys().chain(ours.keys()))
                .map(|case| (case, real.get(case), ours.get(case)))
                .filter(|(_, real, ours)| real != ours)
                .collect();
            assert_eq!(differences, [], "case, real, ours, for {persona}");
            assert!(ours.len() > 60, "{ours:?}");
        }
    }
}

#[test]
fn personas_offer_what_they_implement_where_the_real_drivers_do() {
    let dir = scratch();
    let program = need!(stack::compile_c(ANSWERS, dir.path()));
    let run = Run::new(program).loader(&need!(newest_loader()));
    let run = run.args(every_function());
    let offered = |run: Run| -> Vec<(String, ApiId)> {
        let present = answers(run).into_iter().filter(|(_, it)| it == "1");
        let function = |case: &str| ApiId::from_name(case.split_once(' ')?.1);
        let present = present.filter_map(|(case, _)| function(&case).map(|id| (case, id)));
        present.collect()
    };
    // What the driver lacks, such as images, no persona offers.
    let implemented = ["newest", "26.27", "24.35"].map(|it| offered(run.clone().softgpu(it)));
    let implemented: Vec<ApiId> = implemented.iter().flatten().map(|it| it.1).collect();

    let drivers = need!(stack::real_drivers());
    for ((driver, persona), different) in drivers.iter().zip(PERSONAS).zip(DIFFERENT_SLOTS) {
        let real = offered(run.clone().real_driver(driver));
        let ours = offered(run.clone().softgpu(persona));
        let extra: Vec<_> = ours.iter().filter(|it| !real.contains(it)).collect();
        let lacking = real.iter().filter(|it| !ours.contains(it));
        let lacking: Vec<_> = lacking.filter(|it| implemented.contains(&it.1)).collect();
        assert_eq!((extra, lacking), (vec![], vec![]), "{persona}");
        assert!(ours.len() > 100, "{ours:?}");

        // The availability tables, from which personas are made, hold for the other functions too.
        let release = DriverRelease::from_name(&persona[..5]).unwrap();
        let mut wrong = Vec::new();
        for &id in ApiId::ALL {
            for (route, prefix) in [(OfferRoute::Table, "table"), (OfferRoute::Name, "name")] {
                let mut offers = id.offers().iter();
                let listed = offers.any(|it| it.route == route && it.includes(release));
                let case = (format!("{prefix} {}", id.name()), id);
                wrong.extend((listed != real.contains(&case)).then_some(case.0));
            }
        }
        assert_eq!(wrong, different, "{persona}");
    }
}

#[test]
fn lenient_accepts_what_the_real_driver_accepts() {
    let dir = scratch();
    let source = "kernel void add(global int *to, int amount) { *to += amount; }";
    let spirv = need!(stack::compile_spirv("add", source, dir.path()));
    let program = need!(stack::compile_c(
        include_str!("../../programs/sloppy.c"),
        dir.path()
    ));
    let run = Run::new(program).arg(spirv).loader(&need!(newest_loader()));
    let real = answers(
        run.clone()
            .real_driver(&need!(stack::RealDriver::current())),
    );
    assert!(
        real.len() == 11 && real.values().all(|it| it == "0"),
        "{real:?}"
    );
    assert_eq!(answers(run.clone().softgpu("26.27+lenient")), real);

    let strict = answers(run.clone().softgpu("26.27"));
    assert!(strict.values().all(|it| it != "0"), "{strict:?}");
    assert_eq!(run.clone().softgpu("26.27").success().stderr, "");
    let explained = run.softgpu("26.27+explain").success().stderr;
    for line in [
        "softgpu: zeContextCreate gives ERROR_INVALID_ARGUMENT: desc: its stype is not that of its struct\n",
        "softgpu: zeMemAllocHost gives ERROR_UNSUPPORTED_ALIGNMENT: the alignment is no power of two\n",
    ] {
        assert!(explained.contains(line), "{explained}");
    }
}
