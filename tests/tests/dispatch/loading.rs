//! Opening a loader or a driver, and each way in which that fails.

use std::thread;

use level_zero::{Error, LevelZero, ze};
use level_zero_tests::softgpu::LogFile;
use level_zero_tests::{Run, isolated, need, stack};

use crate::rig::{self, Objects, driver_files, load, name, under};

#[test]
fn absent_loader_is_an_error_that_names_the_file_and_the_package() {
    isolated(
        "absent",
        |run| run.softgpu("newest"),
        || {
            let driver = &driver_files()[0];
            for file in ["/nowhere/libze_loader.so.1", "libm.so.6", driver, ""] {
                // SAFETY: none of these does anything when it is opened.
                let error = unsafe { LevelZero::load_from(file) }.unwrap_err();
                assert!(matches!(error, Error::NoLoader { .. }), "{error}");
                let text = error.to_string();
                assert!(text.contains(file) && text.contains("libze1"), "{text}");
            }
            // That the file is no loader says nothing against it as a driver.
            load(&None).unwrap();
        },
    );
}

#[test]
fn absent_driver_is_an_error_that_names_the_file() {
    for loader in rig::loaders_and_none() {
        for file in ["/nowhere/libze_gone.so", "libm.so.6"] {
            let case = format!("{file} under {}", name(&loader));
            isolated(
                case,
                |run| under(run, &loader).drivers([file]),
                || {
                    for _ in 0..2 {
                        let error = load(&loader).unwrap_err();
                        assert!(matches!(error, Error::NoDriver { .. }), "{error}");
                        assert!(error.to_string().contains(file), "{error}");
                    }
                },
            );
        }
    }
}

#[test]
fn loader_that_finds_no_driver_says_so() {
    let installed = Run::new("/sbin/ldconfig").arg("-p");
    for loader in need!(stack::loaders()) {
        isolated(
            loader.version,
            |run| run.loader(&loader),
            || {
                let has_driver = installed.success().stdout.contains("libze_intel");
                let outcome = LevelZero::load();
                assert_eq!(
                    matches!(outcome, Err(Error::NoDriver { .. })),
                    !has_driver,
                    "{outcome:?}"
                );
            },
        );
    }
}

const BROKEN: &str = "newest+fail=zeInit:UNINITIALIZED+fail=zeInitDrivers:UNINITIALIZED";
const BROKEN_AND_OLD: &str = "24.35+fail=zeInit:UNINITIALIZED";

#[test]
fn driver_that_does_not_start_is_a_failed_init_each_time() {
    for loader in rig::loaders_and_none() {
        for personas in [
            &[BROKEN][..],
            &[BROKEN_AND_OLD],
            &["unheard-of"],
            &[BROKEN, BROKEN_AND_OLD],
        ] {
            let case = format!("{personas:?} under {}", name(&loader));
            isolated(
                case,
                |run| under(run, &loader).softgpus(personas),
                || {
                    for _ in 0..2 {
                        let error = load(&loader).unwrap_err();
                        assert!(matches!(error, Error::InitFailed(_)), "{error}");
                    }
                },
            );
        }
    }
}

#[test]
fn driver_that_does_not_start_leaves_the_other_usable() {
    for loader in need!(stack::loaders()) {
        for good in ["24.35", "newest"] {
            for personas in [
                [BROKEN, good],
                [good, BROKEN],
                [BROKEN_AND_OLD, good],
                [good, BROKEN_AND_OLD],
            ] {
                let case = format!("{personas:?} under {}", loader.version);
                isolated(
                    case,
                    |run| run.loader(&loader).softgpus(&personas),
                    || {
                        let drivers = LevelZero::load().unwrap().drivers().unwrap();
                        assert_eq!(drivers.len(), 1);
                        Objects::new(drivers[0]).kernel(c"any");
                    },
                );
            }
        }
    }
}

#[test]
fn init_drivers_is_used_where_it_works() {
    for loader in rig::loaders_and_none() {
        let log = LogFile::default();
        let setup = |run| under(run, &loader).softgpu("newest").softgpu_log(&log);
        if isolated(name(&loader), setup, || _ = load(&loader).unwrap()).is_some() {
            let works = matches!(name(&loader), "1.29.0" | "1.33.1" | "none");
            assert_eq!(
                log.read().count("zeInitDrivers") > 0,
                works,
                "{}",
                name(&loader)
            );
        }
    }
}

#[test]
fn loading_again_from_any_thread_gives_the_same_drivers() {
    for loader in rig::loaders_and_none() {
        let setup = |run| under(run, &loader).softgpus(&["newest+devices=2", "24.35+devices=2"]);
        isolated(name(&loader), setup, || {
            let drivers = || load(&loader).unwrap().drivers().unwrap();
            let lists = thread::scope(|scope| {
                [(); 4]
                    .map(|()| scope.spawn(drivers))
                    .map(|it| it.join().unwrap())
            });
            assert_eq!(lists, [drivers(); 4]);

            let version = load(&loader).unwrap().loader_version();
            // A loader that was built outside its repository reports patch 0.
            let version = version.map_or("none".into(), |[a, b, _]| format!("{a}.{b}."));
            assert!(name(&loader).starts_with(&version), "{version}");
            if let Some(loader) = &loader {
                // SAFETY: it is a loader.
                let by_path = unsafe { LevelZero::load_from(loader.library()) };
                assert_eq!(by_path.unwrap().drivers().unwrap(), drivers());
            }
            for driver in drivers() {
                let devices = driver.devices().unwrap();
                assert_eq!(
                    (devices.len(), devices[1].sub_devices().unwrap().len()),
                    (2, 2)
                );
                assert!(
                    driver
                        .has_extension(ze::DEVICE_IP_VERSION_EXT_NAME)
                        .unwrap()
                );
                assert!(!driver.has_extension(c"ZE_extension_device").unwrap());
                let ip: ze::DeviceIpVersionExt = devices[0].extended_properties().unwrap();
                assert_ne!(ip.ip_version, 0);
            }
        });
    }
}

#[test]
fn empty_list_of_drivers_is_named_as_the_cause() {
    for loader in need!(stack::loaders()) {
        let setup = |run: Run| run.loader(&loader).drivers([""]);
        isolated(loader.version, setup, || {
            let error = LevelZero::load().unwrap_err();
            assert!(error.to_string().contains("an empty name"), "{error}");
        });
    }
}
