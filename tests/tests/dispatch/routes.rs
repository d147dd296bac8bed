//! Each persona, alone and beside each other one, under each loader and with none.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use level_zero::{ApiId, DriverRelease, LevelZero, Route, Version, query, ze, zex};
use level_zero_tests::{Run, isolated, need, scratch, softgpu, stack};

use crate::rig::{self, LaunchWithArguments, Objects, Rig, address, assert_made_from, word};

const ALIAS: &str = "zexCommandListAppendHostFunction";

/// The routes of the launch, and of the host function: first where the function's slot can be
/// reached, and then under a loader that is too old to export it.
const ROUTES: [(&str, [&str; 2], [&str; 2]); 5] = [
    ("24.35", ["missing", "missing"], ["missing", "missing"]),
    ("25.18", ["emulated", "emulated"], ["missing", "missing"]),
    ("25.40", ["name", "name"], [ALIAS, ALIAS]),
    ("25.44", ["table", "name"], [ALIAS, ALIAS]),
    ("newest", ["table", "emulated"], ["table", "name"]),
];

fn check_launch(rig: &Rig, route: &str) {
    assert_eq!(word(rig.driver.route::<LaunchWithArguments>()), route);
    let kernel = rig.kernel(c"sum");
    for (seed, cooperative) in [(7, None), (8, Some(true)), (9, Some(false))] {
        let desc = ze::CommandListAppendLaunchKernelParamCooperativeDesc {
            is_cooperative: (cooperative == Some(true)).into(),
            ..Default::default()
        };
        let next = cooperative.map_or(null_mut(), |_| address(&desc));
        let (done, gates) = (rig.event(), [rig.event(), rig.event()]);
        let mut waits = gates;
        let outcome = rig.append(kernel, seed, next, done, &mut waits);
        assert_eq!(waits, gates, "the caller's wait list has changed");
        assert_eq!(word(rig.driver.route::<LaunchWithArguments>()), route);
        if route == "missing" {
            assert!(outcome.unwrap_err().is_missing());
            return assert_eq!(rig.launches(), []);
        }
        outcome.unwrap();
        open_gates(rig, gates, done);
        let launch = rig.launches().pop().unwrap();
        assert_made_from(&launch, seed);
        assert_eq!(launch.cooperative, cooperative == Some(true));
    }
    let plain = rig.calls("zeCommandListAppendLaunchKernel");
    let native = rig.calls("zeCommandListAppendLaunchKernelWithArguments");
    let expected = if route == "emulated" { (2, 0) } else { (0, 3) };
    assert_eq!((plain, native), expected);
}

fn open_gates(rig: &Rig, gates: [ze::EventHandle; 2], done: ze::EventHandle) {
    rig.signal(gates[0]);
    assert!(
        !rig.ends_within(done, 1),
        "it did not wait for its last event"
    );
    rig.signal(gates[1]);
    assert!(rig.ends_within(done, 20_000));
}

fn check_host_function(rig: &Rig, route: &str) {
    unsafe extern "system" fn count(runs: *mut c_void) {
        // SAFETY: it is the counter below, which outlives the call.
        unsafe { &*runs.cast::<AtomicU32>() }.fetch_add(1, SeqCst);
    }
    let now = || word(rig.driver.route::<ze::CommandListAppendHostFunction>());
    let runs = AtomicU32::new(0);
    assert_eq!(now(), route);
    for _ in 0..2 {
        let (done, mut gates) = (rig.event(), [rig.event(), rig.event()]);
        // SAFETY: the handles are this driver's, and `count` fits its data.
        let outcome = unsafe {
            rig.driver.ze_command_list_append_host_function(
                rig.list,
                Some(count),
                address(&runs),
                null(),
                done,
                2,
                gates.as_mut_ptr(),
            )
        };
        assert_eq!(now(), route);
        if route == "missing" {
            return assert!(outcome.unwrap_err().is_missing());
        }
        outcome.unwrap();
        open_gates(rig, gates, done);
    }
    assert_eq!(runs.load(SeqCst), 2);
    assert_eq!(rig.calls(ALIAS), if route == ALIAS { 2 } else { 0 });
}

fn check(personas: &[usize]) {
    for loader in rig::loaders_and_none() {
        // The launch came in spec 1.14 and the host function in 1.17.
        let (launch, host) = match rig::name(&loader) {
            "1.8.12" | "1.9.9" | "1.21.2" => (1, 1),
            "1.29.0" => (0, 1),
            _ => (0, 0),
        };
        let rows: Vec<_> = personas.iter().map(|&it| ROUTES[it]).collect();
        let names: Vec<_> = rows.iter().map(|row| row.0).collect();
        rig::on(&loader, &names, |rigs| {
            for (rig, row) in rigs.iter().zip(rows) {
                let release = DriverRelease::from_name(row.0).unwrap_or(DriverRelease::NEWEST);
                assert_eq!(rig.driver.release(), Some(release));
                check_launch(rig, row.1[launch]);
                check_host_function(rig, row.2[host]);
            }
        });
    }
}

#[test]
fn each_persona_alone_takes_its_route() {
    (0..ROUTES.len()).for_each(|only| check(&[only]));
}

#[test]
fn each_persona_of_a_pair_takes_its_own_route() {
    for first in 0..ROUTES.len() {
        (0..ROUTES.len()).for_each(|second| check(&[first, second]));
    }
}

#[test]
fn missing_function_names_its_spec_and_its_first_driver() {
    for loader in rig::loaders_and_none() {
        rig::on(&loader, &["24.35", "newest"], |rigs| {
            let error = rigs[0].launch(1).unwrap_err();
            assert_eq!(
                error.to_string(),
                "this driver or loader lacks zeCommandListAppendLaunchKernelWithArguments, which \
                 came in spec 1.14 and is in Intel's GPU driver from 25.22\n  \
                 help: update both if they are older, or supply it with `Driver::emulate`"
            );
            assert_eq!(error.status(), ze::Result::ERROR_UNSUPPORTED_FEATURE);
            let route = rigs[0].driver.route::<LaunchWithArguments>();
            let Route::Missing {
                since,
                first_driver,
                ..
            } = route
            else {
                panic!("{route}")
            };
            assert_eq!(
                (since, first_driver.unwrap().name()),
                (Version::new(1, 14), "25.22")
            );
        });
    }
}

/// The loader would take the driver's own handle for one of its wrappers, and crash.
#[test]
fn function_by_name_that_makes_a_handle_is_refused_where_handles_are_wrapped() {
    for loader in rig::loaders_and_none() {
        for personas in [&["25.18"][..], &["25.18", "24.35"]] {
            rig::on(&loader, personas, |rigs| {
                let Objects {
                    driver,
                    device,
                    context,
                    ..
                } = *rigs[0];
                let route = word(driver.route::<zex::CounterBasedEventCreate2>());
                // SAFETY: the handles are this driver's.
                let event = query(|out| unsafe {
                    driver.zex_counter_based_event_create2(
                        context,
                        device,
                        &Default::default(),
                        out,
                    )
                });
                if loader.is_some() && personas.len() == 2 {
                    assert_eq!(route, "missing");
                    assert!(
                        event
                            .unwrap_err()
                            .to_string()
                            .contains("use one driver at a time")
                    );
                } else {
                    assert_eq!(route, "name");
                    assert!(rigs[0].ends_within(event.unwrap(), 0));
                }
            });
        }
    }
}

/// Adds one to `driverVersion`. Every other getter is found in the library that this links to.
const LATER_BUILD: &str = r#"
    #include <dlfcn.h>
    static int (*properties)(void *, unsigned *);
    static int later(void *driver, unsigned *out) { int r = properties(driver, out); out[8]++; return r; }
    int zeGetDriverProcAddrTable(int version, void **table) {
        int (*get)(int, void **) = dlsym(dlopen(INNER, RTLD_NOW), "zeGetDriverProcAddrTable");
        int result = get(version, table);
        properties = table[2], table[2] = later;
        return result;
    }
"#;

#[test]
fn route_on_an_unknown_release_is_unknown_until_a_call() {
    let (loader, cc) = (
        need!(stack::loader("1.33.1")),
        need!(level_zero_tests::program("cc")),
    );
    for (persona, after) in [("25.18", "emulated"), ("24.35", "unknown")] {
        let dir = scratch();
        let setup = |run: Run| {
            let (inner, outer) = (softgpu::library(), dir.path().join("later.so"));
            std::fs::write(dir.path().join("later.c"), LATER_BUILD).unwrap();
            Run::new(&cc)
                .dir(dir.path())
                .args([
                    "-shared",
                    "-fPIC",
                    "later.c",
                    "-o",
                    "later.so",
                    "-Wl,--no-as-needed",
                ])
                .arg(&inner)
                .arg(format!("-DINNER={inner:?}"))
                .success();
            let run = run.loader(&loader).drivers([outer]);
            run.env(
                "SOFTGPU_PERSONA",
                format!("{persona}+kernel=sum:1000:8/4/0/1"),
            )
        };
        isolated(persona, setup, || {
            let driver = LevelZero::load().unwrap().drivers().unwrap()[0];
            assert_eq!(driver.release(), None);
            assert_eq!(driver.route::<LaunchWithArguments>(), Route::Unknown);
            let outcome = Objects::new(driver).launch(1);
            assert_eq!(word(driver.route::<LaunchWithArguments>()), after);
            assert_eq!(driver.route::<ze::KernelCreate>(), Route::Table);
            assert_eq!(outcome.is_ok(), after == "emulated");
            if let Err(error) = outcome {
                let note = "this driver may lack it; it came in spec 1.14 and is in Intel's GPU driver from 25.22";
                assert!(error.to_string().ends_with(note), "{error}");
            }
        });
    }
}

/// As with the driver of an NPU on a machine that has none.
#[test]
fn functions_by_name_work_beside_a_driver_that_did_not_start() {
    for loader in need!(stack::loaders()) {
        for intercept in ["0", "1"] {
            let personas = [
                "24.35+fail=zeInit:UNINITIALIZED",
                "25.40+kernel=sum:1000:8/4/0/1",
            ];
            let setup = |run: Run| {
                let run = run.loader(&loader).softgpus(&personas);
                run.env("ZE_ENABLE_LOADER_INTERCEPT", intercept)
            };
            isolated(format!("{} {intercept}", loader.version), setup, || {
                let driver = LevelZero::load().unwrap().drivers().unwrap()[0];
                Objects::new(driver).launch(1).unwrap();
                assert_eq!(driver.route::<LaunchWithArguments>(), Route::ByName);
            });
        }
    }
}

#[test]
fn answer_that_is_no_error_settles_the_route_and_an_error_does_not() {
    const QUERY: ApiId = ApiId::zeCommandListIsGraphCaptureEnabledExp;
    const LOOK_UP: &str = "zeDriverGetExtensionFunctionAddress";
    for (answer, look_ups) in [
        (None, 1),
        (Some(ze::Result::QUERY_TRUE), 1),
        (Some(ze::Result::QUERY_FALSE), 1),
        (Some(ze::Result::WARNING_DROPPED_DATA), 1),
        (Some(ze::Result::ERROR_INVALID_ARGUMENT), 3),
        (Some(ze::Result::EXP_ERROR_REMOTE_DEVICE), 3),
    ] {
        let fault = answer.map(|it| format!("+fail={QUERY}:{it}"));
        let persona = format!("25.40{}", fault.unwrap_or_default());
        rig::on(&None, &[&persona], |rigs| {
            let (rig, before) = (&rigs[0], rigs[0].calls(LOOK_UP));
            for _ in 0..3 {
                // SAFETY: the list is this driver's.
                let outcome =
                    unsafe { (rig.driver).ze_command_list_is_graph_capture_enabled_exp(rig.list) };
                let expected = answer.unwrap_or(ze::Result(0x7fff_0001));
                assert_eq!(outcome.unwrap_err().status(), expected);
            }
            assert_eq!(rig.calls(LOOK_UP) - before, look_ups);
        });
    }
}
