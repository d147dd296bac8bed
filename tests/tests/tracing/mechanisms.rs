//! The one suite on each mechanism, how one is chosen, and the tracers that could never fire.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use level_zero::{ApiId, Error, LevelZero, Mechanism, Tracer, TracerBuilder, ze};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::{self, RealDriver};
use level_zero_tests::{Run, isolated, need, program, scratch};

use crate::suite::{self, Subject};

const ZEL: &str = "ZE_ENABLE_TRACING_LAYER";
const ZET: &str = "ZET_ENABLE_API_TRACING_EXP";
/// Older loaders have no `zelEnableTracingLayer`.
const SWITCHABLE: [&str; 3] = ["1.21.2", "1.29.0", "1.33.1"];

pub(crate) fn run_suite(lz: LevelZero, mechanism: Mechanism) {
    let driver = lz.drivers().unwrap()[0];
    suite::run(Subject {
        lz,
        driver,
        mechanism,
    });
}

fn load() -> LevelZero {
    LevelZero::load().unwrap()
}

pub(crate) fn counter() -> (TracerBuilder, Arc<AtomicU32>) {
    let count = Arc::new(AtomicU32::new(0));
    let own = count.clone();
    let hook = move |_: &ze::DriverGetApiVersion| _ = own.fetch_add(1, SeqCst);
    (Tracer::builder().before(hook), count)
}

#[track_caller]
fn assert_refused(outcome: Result<Tracer, Error>, reasons: &[&str]) {
    let error = outcome.unwrap_err();
    assert!(matches!(error, Error::CannotTrace { .. }), "{error}");
    assert!(
        reasons.iter().all(|it| error.to_string().contains(it)),
        "{error}"
    );
}

#[test]
fn suite_passes_on_wrappers_in_own_dispatch() {
    run_suite(crate::in_process(), Mechanism::Wrappers);
}

#[test]
fn suite_passes_on_zel_of_each_loader() {
    for loader in need!(stack::loaders()) {
        let setup = |run: Run| run.loader(&loader).softgpu(crate::PERSONA).env(ZEL, "1");
        isolated(loader.version, setup, || run_suite(load(), Mechanism::Zel));
    }
}

#[test]
fn zel_is_switched_on_late_and_outlives_later_initialisation() {
    for version in SWITCHABLE {
        let loader = need!(stack::loader(version));
        isolated(
            version,
            |run| run.loader(&loader).softgpu(crate::PERSONA),
            || {
                let (lz, (builder, count)) = (load(), counter());
                let driver = lz.drivers().unwrap()[0];
                let tracer = builder.whole_process().attach(&lz).unwrap();
                assert_eq!(tracer.mechanism(), Mechanism::Zel);
                let mut desc = ze::InitDriverTypeDesc {
                    flags: ze::InitDriverTypeFlags::GPU,
                    ..Default::default()
                };
                for round in 1..=6 {
                    // SAFETY: the count and the descriptor are locals, and no array is asked for.
                    unsafe {
                        match round % 3 {
                            0 => driver.ze_init(ze::InitFlags::GPU_ONLY),
                            1 => driver.zes_init(Default::default()),
                            _ => driver.ze_init_drivers(&mut 0, std::ptr::null_mut(), &mut desc),
                        }
                    }
                    .unwrap();
                    driver.api_version().unwrap();
                    assert_eq!(count.load(SeqCst), round);
                }
                run_suite(lz, Mechanism::Zel);
            },
        );
    }
}

#[test]
fn suite_passes_on_zet_of_the_software_driver() {
    let setup = |run: Run| run.env("SOFTGPU_PERSONA", "24.35").env(ZET, "1");
    isolated("no loader", setup, || {
        run_suite(crate::in_process(), Mechanism::Zet)
    });
    let loader = need!(stack::loader("1.33.1"));
    // Each call then crosses both of Intel's tracers.
    isolated(
        "beside zel",
        |run| setup(run).loader(&loader).softgpu("24.35"),
        || {
            run_suite(load(), Mechanism::Zet);
            run_suite(load(), Mechanism::Zel);
            run_suite(load(), Mechanism::Zet);
        },
    );
}

#[test]
fn suite_passes_on_the_real_drivers() {
    let [current, legacy] = need!(stack::real_drivers());
    isolated(
        "legacy",
        |run| run.real_driver(&legacy).env(ZET, "1"),
        || run_suite(load(), Mechanism::Zet),
    );
    isolated(
        "current",
        |run| run.real_driver(&current).env(ZET, "1"),
        || {
            assert_refused(
                counter().0.mechanism(Mechanism::Zet).attach(&load()),
                &["before 25.40"],
            );
            run_suite(load(), Mechanism::Wrappers);
            run_suite(load(), Mechanism::Zel);
        },
    );
}

#[test]
fn tracer_without_hooks_or_with_too_much_state_is_refused() {
    let lz = crate::in_process();
    assert_refused(Tracer::builder().attach(&lz), &["no hook"]);
    assert_refused(
        Tracer::builder()
            .before_every(|_| {})
            .only(|_| false)
            .attach(&lz),
        &["no hook"],
    );
    let large =
        |builder: TracerBuilder, _| builder.around(|_: &ze::MemFree| [0_u8; 256], |_, _, _| {});
    let _fits = (0..7).fold(Tracer::builder(), large).attach(&lz).unwrap();
    assert_refused(
        large(Tracer::builder(), 0).attach(&lz),
        &["zeMemFree", "2048 bytes"],
    );
}

#[test]
fn tracer_that_could_never_fire_is_refused_with_each_reason() {
    let whole_process = |lz| counter().0.whole_process().attach(&lz);
    isolated(
        "no loader",
        |run| run.env(ZET, "1"),
        || {
            assert_refused(
                whole_process(crate::in_process()),
                &["only in a layer", "no loader", "before 25.40"],
            );
        },
    );
    for loader in need!(stack::loaders()) {
        // A loader with no tracing layer beside it, or one that cannot switch it on late.
        let alone = scratch();
        std::fs::copy(loader.library(), alone.path().join("libze_loader.so.1")).unwrap();
        for name in ["libstdc++.so.6", "libgcc_s.so.1"] {
            std::os::unix::fs::symlink(loader.lib.join(name), alone.path().join(name)).unwrap();
        }
        let dir = if SWITCHABLE.contains(&loader.version) {
            alone.path()
        } else {
            &loader.lib
        };
        isolated(
            loader.version,
            |run| run.libraries(dir).softgpu("24.35"),
            || {
                assert_refused(
                    whole_process(load()),
                    &["ZE_ENABLE_TRACING_LAYER=1", "ZET_ENABLE_API_TRACING_EXP=1"],
                );
            },
        );
    }
}

#[test]
fn whole_process_falls_back_to_zet_where_zel_is_off() {
    let loader = need!(stack::loader("1.9.9"));
    isolated(
        "",
        |run| run.loader(&loader).softgpu("24.35").env(ZET, "1"),
        || {
            let tracer = counter().0.whole_process().attach(&load()).unwrap();
            assert_eq!(tracer.mechanism(), Mechanism::Zet);
            assert_eq!(load().traceable(Mechanism::Zet).unwrap().len(), 120);
        },
    );
}

#[test]
fn valgrind_finds_nothing_in_the_suite() {
    let valgrind = need!(program("valgrind"));
    let options = [
        "--error-exitcode=9",
        "--leak-check=full",
        "--errors-for-leak-kinds=definite",
    ];
    let outcome = isolated(
        "",
        |run| run.under(valgrind, options).env("RUST_BACKTRACE", "0"),
        || {
            run_suite(crate::in_process(), Mechanism::Wrappers);
        },
    );
    assert!(outcome.unwrap().stderr.contains("ERROR SUMMARY: 0 errors"));
}

#[test]
fn examples_run_on_the_real_driver() {
    let real = need!(RealDriver::current());
    let printed = |name| {
        Run::new(build::debug(Artefact::Example(name)))
            .real_driver(&real)
            .success()
            .stdout
    };
    let counts = printed("count");
    assert!(counts.contains("   1 zeDeviceGetProperties\n"), "{counts}");
    // With no GPU the driver refuses both calls.
    let residency = printed("residency");
    assert!(
        residency.starts_with("resident: 1048576 bytes in "),
        "{residency}"
    );
    assert!(
        residency.contains("\nevicted: 1048576 bytes: "),
        "{residency}"
    );
}

#[test]
fn zel_that_another_tool_keeps_from_being_switched_on_again_is_an_error() {
    let loader = need!(stack::loader("1.21.2"));
    isolated(
        "shared",
        |run| run.loader(&loader).softgpu(crate::PERSONA),
        || {
            let lz = load();
            lz.traceable(Mechanism::Zel).unwrap();
            // SAFETY: the loader is open, the symbol has this type, and `zesInit` takes no pointer.
            unsafe {
                let open = libc::dlopen(c"libze_loader.so.1".as_ptr(), libc::RTLD_LAZY);
                let enable = libc::dlsym(open, c"zelEnableTracingLayer".as_ptr());
                let enable: level_zero::zel::PfnEnableTracingLayer = std::mem::transmute(enable);
                enable().check().unwrap();
                lz.drivers().unwrap()[0]
                    .zes_init(Default::default())
                    .unwrap();
            }
            let error = lz.traceable(Mechanism::Zel).unwrap_err();
            assert!(error.to_string().contains("switched off"), "{error}");
        },
    );
}

#[test]
fn fail_every_lets_no_result_through_that_claims_success() {
    let lz = crate::in_process();
    let given = |result| {
        let _faults = Tracer::builder()
            .fail_every(move |_| Some(result))
            .attach(&lz)
            .unwrap();
        lz.drivers().unwrap()[0].api_version().unwrap_err().status()
    };
    let named = ApiId::zeInit
        .returns()
        .enumerators()
        .map(|it| ze::Result(it.value()));
    let refused = named.filter(|&it| given(it) != it);
    let refused: Vec<_> = refused.map(|it| it.name().unwrap()).collect();
    for name in [
        "SUCCESS",
        "WARNING_DROPPED_DATA",
        "WARNING_ACTION_REQUIRED",
        "QUERY_TRUE",
        "QUERY_FALSE",
        "EXT_RTAS_BUILD_RETRY",
    ] {
        assert!(refused.contains(&name), "{name}");
    }
    assert!(
        refused
            .iter()
            .all(|it| !it.contains("ERROR") && *it != "NOT_READY")
    );
    // What Intel's driver answers to a query.
    assert_eq!(given(ze::Result(0x7fff_0000)), ze::Result::ERROR_UNKNOWN);
}
