//! The emulated launch, and emulations that users add.

use std::ptr::{null, null_mut};
use std::thread;
use std::time::Duration;

use level_zero::{ApiId, Route, ze, zex};

use crate::rig::{self, LaunchWithArguments, Objects, address, assert_made_from, word};

#[test]
fn threads_that_share_a_kernel_each_launch_their_own_arguments() {
    for loader in rig::loaders_and_none() {
        rig::on(&loader, &["25.18", "24.35"], |rigs| {
            let kernel = rigs[0].kernel(c"sum");
            thread::scope(|scope| {
                for first in [1, 101, 201, 301] {
                    let own = rigs[0].with_list(ze::CommandQueueMode::ASYNCHRONOUS);
                    scope.spawn(move || {
                        let done = own.event();
                        for seed in first..first + 100 {
                            let signal = if seed % 100 == 0 {
                                done
                            } else {
                                Default::default()
                            };
                            own.append(kernel, seed, null(), signal, &mut []).unwrap();
                        }
                        assert!(own.ends_within(done, 20_000));
                    });
                }
            });
            let mut launches = rigs[0].launches();
            launches.sort_by_key(|it| it.groups);
            assert_eq!(launches.len(), 400);
            launches
                .iter()
                .zip(1..)
                .for_each(|(it, seed)| assert_made_from(it, seed));
        });
    }
}

#[test]
fn launch_that_blocks_holds_up_no_other_kernel() {
    rig::on(&None, &["25.18"], |rigs| {
        let (rig, gate) = (&rigs[0], rigs[0].event());
        let own = rig.with_list(ze::CommandQueueMode::SYNCHRONOUS);
        let blocked = thread::spawn(move || {
            own.append(
                own.kernel(c"sum"),
                1,
                null(),
                Default::default(),
                &mut [gate],
            )
        });
        while rig.calls("zeKernelSetArgumentValue") < 4 {
            thread::sleep(Duration::from_millis(1));
        }
        (2..300).for_each(|seed| rig.launch(seed).unwrap());
        assert!(!blocked.is_finished());
        rig.signal(gate);
        blocked.join().unwrap().unwrap();
    });
}

#[test]
fn emulated_launch_refuses_what_it_cannot_honour() {
    rig::on(&None, &["25.18"], |rigs| {
        let (rig, none) = (&rigs[0], ze::EventHandle::NULL);
        let foreign = ze::BaseDesc {
            stype: ze::StructureType(0x7fff_0001),
            p_next: null(),
        };
        let error = rig
            .append(rig.kernel(c"sum"), 1, address(&foreign), none, &mut [])
            .unwrap_err();
        assert_eq!(
            (error.status(), error.is_missing()),
            (ze::Result::ERROR_UNSUPPORTED_FEATURE, false)
        );

        let groups = ze::GroupCount {
            group_count_x: 1,
            group_count_y: 1,
            group_count_z: 1,
        };
        let size = ze::GroupSize {
            group_size_x: 1,
            group_size_y: 1,
            group_size_z: 1,
        };
        // SAFETY: the handles are this driver's, and a null array is checked for.
        let with_no_arguments = |name| unsafe {
            rig.driver
                .ze_command_list_append_launch_kernel_with_arguments(
                    rig.list,
                    rig.kernel(name),
                    groups,
                    size,
                    null_mut(),
                    null(),
                    none,
                    0,
                    null_mut(),
                )
        };
        assert_eq!(
            with_no_arguments(c"sum").unwrap_err().status(),
            ze::Result::ERROR_INVALID_NULL_POINTER
        );
        with_no_arguments(c"bare").unwrap();
        assert_eq!(rig.calls("zeCommandListAppendLaunchKernel"), 1);
    });
}

#[test]
fn users_emulation_serves_its_own_driver_and_the_emulations_that_need_it() {
    for loader in rig::loaders_and_none() {
        rig::on(&loader, &["24.35", "24.35", "25.18"], |rigs| {
            for rig in [&rigs[0], &rigs[2]] {
                // SAFETY: it writes the one output, and these are the sizes of `sum`.
                unsafe {
                    rig.driver
                        .emulate::<zex::KernelGetArgumentSize>(&[], |_, p| {
                            p.p_arg_size
                                .get()
                                .write([8, 4, 0, 1][p.arg_index.get() as usize]);
                            Ok(ze::Result::SUCCESS)
                        });
                }
                assert_eq!(rig.driver.route::<LaunchWithArguments>(), Route::Emulated);
                rig.launch(5).unwrap();
                assert_made_from(&rig.launches()[0], 5);
            }
            let routes = rigs
                .iter()
                .map(|it| word(it.driver.route::<zex::KernelGetArgumentSize>()));
            assert_eq!(routes.collect::<Vec<_>>(), ["emulated", "missing", "name"]);
        });
    }
}

#[test]
fn emulations_that_need_each_other_are_no_route() {
    rig::on(&None, &["24.35"], |rigs| {
        let needs = [ApiId::zeCommandListAppendLaunchKernelWithArguments];
        // SAFETY: it never succeeds.
        unsafe {
            rigs[0]
                .driver
                .emulate::<zex::KernelGetArgumentSize>(&needs, |_, _| panic!("it ran"))
        };
        assert!(rigs[0].launch(1).unwrap_err().is_missing());
    });
}

#[test]
fn panic_in_an_emulation_fails_the_call_and_frees_the_kernel() {
    rig::on(&None, &["24.35"], |rigs| {
        let (objects, kernel): (Objects, _) = (*rigs[0], rigs[0].kernel(c"sum"));
        // SAFETY: it never succeeds.
        unsafe {
            objects
                .driver
                .emulate::<zex::KernelGetArgumentSize>(&[], |_, _| panic!("on purpose"))
        };
        for _ in 0..2 {
            let outcome = objects.append(kernel, 1, null(), Default::default(), &mut []);
            assert_eq!(outcome.unwrap_err().status(), ze::Result::ERROR_UNKNOWN);
        }
    });
}
