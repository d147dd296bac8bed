//! What `UNSUPPORTED_FEATURE` does to a route.

use std::ptr::null;

use level_zero::{ApiId, Route, ze};
use level_zero_tests::stack::Loader;

use crate::rig::{self, LaunchWithArguments, address, assert_made_from};

const LAUNCH: ApiId = ApiId::zeCommandListAppendLaunchKernelWithArguments;
const UNSUPPORTED: ze::Result = ze::Result::ERROR_UNSUPPORTED_FEATURE;

/// Those through which the launch's slot can be reached.
fn new_loaders_and_none() -> impl Iterator<Item = Option<Loader>> {
    let all = rig::loaders_and_none().into_iter();
    all.filter(|it| matches!(rig::name(it), "1.29.0" | "1.33.1" | "none"))
}

#[test]
fn slot_that_refuses_is_passed_over_from_then_on_for_that_driver_alone() {
    for loader in new_loaders_and_none() {
        // The refusal, and on 25.44 also the three calls by name.
        for (release, route, calls) in [("25.44", Route::ByName, 4), ("newest", Route::Emulated, 1)]
        {
            let refusing = format!("{release}+unsupported={LAUNCH}");
            rig::on(&loader, &[&refusing, release], |rigs| {
                assert_eq!(rigs[0].driver.route::<LaunchWithArguments>(), Route::Table);
                for seed in 1..=3 {
                    for rig in rigs {
                        rig.launch(seed).unwrap();
                        assert_made_from(&rig.launches().pop().unwrap(), seed);
                    }
                }
                for (rig, expected) in rigs.iter().zip([(route, calls), (Route::Table, 3)]) {
                    let route = rig.driver.route::<LaunchWithArguments>();
                    assert_eq!((route, rig.calls(LAUNCH.name())), expected);
                }
            });
        }
    }
}

#[test]
fn one_refused_call_does_not_disable_a_function() {
    for loader in rig::loaders_and_none() {
        rig::on(&loader, &["newest", "24.35"], |rigs| {
            for rig in rigs {
                let event = rig.event();
                // Once before the route is known, and once after.
                for _ in 0..2 {
                    rig.gpu
                        .fail(ApiId::zeEventHostReset, UNSUPPORTED, 1)
                        .unwrap();
                    // SAFETY: the event is this driver's.
                    let reset = || unsafe { rig.driver.ze_event_host_reset(event) };
                    let error = reset().unwrap_err();
                    assert_eq!((error.status(), error.is_missing()), (UNSUPPORTED, false));
                    assert_eq!(rig.driver.route::<ze::EventHostReset>(), Route::Table);
                    reset().unwrap();
                }
                assert_eq!(rig.calls("zeEventHostReset"), 4);
            }
        });
    }
}

#[test]
fn slot_that_refused_once_still_gets_the_calls_that_the_emulation_refuses() {
    for loader in new_loaders_and_none() {
        rig::on(&loader, &["newest"], |rigs| {
            let (rig, done) = (&rigs[0], rigs[0].event());
            rig.gpu.fail(LAUNCH, UNSUPPORTED, 1).unwrap();
            rig.launch(1).unwrap();
            let foreign = ze::BaseDesc {
                stype: ze::StructureType(0x7fff_0001),
                p_next: null(),
            };
            rig.append(rig.kernel(c"sum"), 2, address(&foreign), done, &mut [])
                .unwrap();
            assert!(rig.ends_within(done, 20_000));
            let ran: Vec<_> = rig
                .gpu
                .executions()
                .into_iter()
                .map(|it| it.function)
                .collect();
            assert_eq!(ran, ["zeCommandListAppendLaunchKernel", LAUNCH.name()]);
        });
    }
}

#[test]
fn other_errors_are_the_answer_and_try_no_further_route() {
    for loader in new_loaders_and_none() {
        rig::on(&loader, &["25.44"], |rigs| {
            let error = ze::Result::ERROR_OUT_OF_HOST_MEMORY;
            rigs[0].gpu.fail(LAUNCH, error, 1).unwrap();
            assert_eq!(rigs[0].launch(1).unwrap_err().status(), error);
            assert_eq!(
                (rigs[0].calls(LAUNCH.name()), rigs[0].launches()),
                (1, vec![])
            );
        });
    }
}
