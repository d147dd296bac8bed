//! Drivers that lack a function, or a whole table.

use std::fs;
use std::path::PathBuf;

use level_zero::api::Table;
use level_zero::{ApiId, LevelZero, Route};
use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Run, TempDir, isolated, need, scratch, softgpu, stack};
use serde_json::{Value, json};

use crate::{HOST_ONLY, assert_has, opener};

/// What `opener.c` calls for `newer`.
const LACKING: [ApiId; 3] = [
    ApiId::zeDeviceSynchronize,
    ApiId::zeDriverGetDefaultContext,
    ApiId::zeInitDrivers,
];

#[test]
fn refused_call_gives_what_it_gives_untraced_and_is_recorded_as_an_error() {
    for version in ["1.29.0", "1.33.1"] {
        let loader = need!(stack::loader(version));
        for (drivers, variable) in [
            (1, "NONE"),
            (2, "NONE"),
            (1, "ZE_ENABLE_VALIDATION_LAYER"),
            (1, "ZE_ENABLE_TRACING_LAYER"),
        ] {
            let run = Run::new(need!(opener())).args(["open", "libze_loader.so.1", "use", "newer"]);
            let run = run
                .loader(&loader)
                .softgpus(&["24.35"; 2][..drivers])
                .env(variable, "1");
            let (trace, plain) = (Trace::default(), run.success().stdout);
            let context = format!("{version}, {drivers} drivers, {variable}: {plain}");
            assert_eq!(
                run.recorded(&trace, HOST_ONLY).success().stdout,
                plain,
                "{context}"
            );

            let report = trace.report();
            for id in LACKING {
                let row = report["api"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|it| it["name"] == id.name());
                assert_eq!(
                    row.map(|it| &it["errors"]),
                    Some(&json!(1)),
                    "{id}: {context}"
                );
            }
            let needs = trace.command("needs").args(["--format", "json"]).success();
            let needs: Value = serde_json::from_str(&needs.stdout).unwrap();
            assert_eq!(
                needs["refused"],
                json!(LACKING.map(ApiId::name)),
                "{context}"
            );
            let first = ApiId::zeDeviceSynchronize.first_driver().unwrap();
            assert_has(
                &trace.command("needs").success().stdout,
                &format!("Intel GPU driver {first}\n"),
            );
        }
    }
}

#[test]
fn refusal_that_an_old_loader_hides_from_layers_is_reported() {
    for (persona, is_refused) in [("24.35", true), ("newest", false)] {
        let run = Run::new(need!(opener())).args(["open", "libze_loader.so.1", "use", "newer"]);
        let run = run.loader(&need!(stack::loader("1.21.2"))).softgpu(persona);
        let (trace, plain) = (Trace::default(), run.success().stdout);
        assert_eq!(run.recorded(&trace, HOST_ONLY).success().stdout, plain);
        let report = trace.report();
        assert_eq!(report["complete"], !is_refused, "{report}");
        let reasons = report["incomplete"].to_string();
        assert_eq!(reasons.contains("zeInitDrivers failed"), is_refused);
    }
}

#[test]
fn empty_slot_is_recorded_under_each_loader() {
    // Even the oldest loader has it, so a driver that wraps the software GPU takes it out.
    let function = "zeContextGetStatus";
    let dir = scratch();
    let source = format!(
        "#include <dlfcn.h>
        int zeGetContextProcAddrTable(int version, void **table) {{
            int (*fill)(int, void **) = dlsym(dlopen({:?}, RTLD_NOW), __func__);
            int result = fill(version, table);
            table[{}] = 0;
            return result;
        }}",
        softgpu::library(),
        ApiId::zeContextGetStatus.slot().unwrap().1,
    );
    let opener = need!(opener());
    let library = softgpu::library();
    let flags = [
        "-shared",
        "-fPIC",
        "-Wl,--no-as-needed",
        library.to_str().unwrap(),
    ];
    let driver = crate::compile(&source, &dir.path().join("driver.so"), &flags);
    for loader in need!(stack::loaders()) {
        let run = Run::new(&opener).args(["open", "libze_loader.so.1", "use"]);
        let run = run.loader(&loader).softgpu("24.35").drivers([&driver]);
        let (trace, plain) = (Trace::default(), run.success().stdout);
        assert_has(&plain, "fails with 0x7800000");
        assert_eq!(
            run.recorded(&trace, &["--only", function]).success().stdout,
            plain
        );
        assert_eq!(trace.report()["api"][0]["errors"], 1, "{}", loader.version);
    }
}

#[test]
fn doctor_and_routes_call_the_refused_functions_missing() {
    for version in ["1.29.0", "1.33.1"] {
        let loader = need!(stack::loader(version));
        isolated(
            version,
            |run| run.loader(&loader).softgpu("24.35"),
            || {
                let driver = LevelZero::load().unwrap().drivers().unwrap()[0];
                for id in LACKING {
                    assert!(matches!(driver.route_of(id), Route::Missing { .. }), "{id}");
                }
            },
        );
    }
}

#[test]
fn doctor_lists_the_refused_functions() {
    let doctor = zetrace(["doctor", "--softgpu=24.35"]).loader(&need!(crate::newest_loader()));
    let printed = doctor.success().stdout;
    let missing: Vec<_> = printed
        .split_once("Missing, so")
        .unwrap()
        .1
        .split_whitespace()
        .collect();
    assert!(
        LACKING.iter().all(|id| missing.contains(&id.name())),
        "{printed}"
    );
    assert!(
        !missing.contains(&crate::POLL) && !printed.contains("Lacks"),
        "{printed}"
    );
}

/// The software GPU, with no export of this name.
fn driver_without(getter: &str, dir: &TempDir) -> PathBuf {
    let (mut bytes, file) = (
        fs::read(softgpu::library()).unwrap(),
        dir.path().join("old.so"),
    );
    // The table of the exports' names comes first in the file.
    let name = format!("{getter}\0");
    let at = bytes
        .windows(name.len())
        .position(|it| it == name.as_bytes());
    bytes[at.unwrap()] = b'X';
    fs::write(&file, bytes).unwrap();
    file
}

#[test]
fn doctor_names_the_getter_that_a_driver_lacks() {
    for (getter, version, works, title) in [
        ("zeGetImageProcAddrTable", "1.21.2", false, "reject it"),
        ("zesGetFanProcAddrTable", "1.8.12", false, "reject it"),
        ("zeGetImageProcAddrTable", "1.33.1", true, "reject it"),
        ("zeGetImageExpProcAddrTable", "1.21.2", true, "do without"),
    ] {
        let dir = scratch();
        let doctor = zetrace(["doctor"]).loader(&need!(stack::loader(version)));
        let outcome = doctor.drivers([driver_without(getter, &dir)]).output();
        assert_eq!(outcome.status.success(), works, "{outcome}");
        assert_has(&outcome.stdout, title);
        assert_has(&outcome.stdout, &format!(":\n    {getter}\n"));
    }
}

/// Hiding each getter in turn from loaders 1.8.12, 1.9.9 and 1.21.2 gives this number.
#[test]
fn getters_that_old_loaders_insist_on_are_those_of_1_0() {
    let is_of_1_0 = |id: &ApiId| id.availability().since() == level_zero::Version::new(1, 0);
    assert_eq!(
        Table::all()
            .filter(|it| it.functions().iter().any(is_of_1_0))
            .count(),
        46
    );
}

#[test]
fn route_promises_nothing_of_a_table_that_has_no_getter() {
    let (dir, loader) = (scratch(), need!(crate::newest_loader()));
    let setup = |run: Run| {
        let driver = driver_without("zeGetImageProcAddrTable", &dir);
        run.loader(&loader).softgpu("24.35").drivers([driver])
    };
    isolated("", setup, || {
        let driver = LevelZero::load().unwrap().drivers().unwrap()[0];
        assert_eq!(driver.route_of(ApiId::zeImageCreate), Route::Unknown);
        assert_eq!(driver.route_of(ApiId::zeContextCreate), Route::Table);
    });
}
