//! Calls while the process ends.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Barrier, Mutex, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use level_zero::{CallError, Driver, Tracer, Version, ze, zex};
use level_zero_tests::stack::{self, Loader};
use level_zero_tests::{Run, isolated, need};

use crate::rig::{self, load, name, under};

static LOADER: OnceLock<Option<Loader>> = OnceLock::new();

fn driver() -> Driver {
    load(LOADER.get().unwrap()).unwrap().drivers().unwrap()[0]
}

fn call(driver: Driver) -> Result<(), CallError> {
    driver.devices()?[0].properties().map(drop)
}

fn report(place: &str) {
    let outcome = call(driver()).map_or_else(|error| error.to_string(), |()| "ok".into());
    eprintln!("> {place}: {outcome}");
}

fn call_from_everywhere() {
    struct Local(&'static str);
    impl Drop for Local {
        fn drop(&mut self) {
            report(self.0);
        }
    }
    thread_local! {
        static EARLY: Local = const { Local("local from before") };
        static LATE: Local = const { Local("local from after") };
    }
    extern "C" fn early() {
        report("handler from before");
        // A thread that was stopped inside the driver gets to go on, now that the driver is gone.
        thread::sleep(Duration::from_millis(10));
    }
    extern "C" fn late() {
        report("handler from after");
    }

    EARLY.with(|_| ());
    // SAFETY: the handler lives as long as the program.
    unsafe { libc::atexit(early) };
    let driver = driver();
    report("main");
    LATE.with(|_| ());
    // SAFETY: as above.
    unsafe { libc::atexit(late) };

    let (started, has_started) = mpsc::channel();
    for started in [started.clone(), started.clone(), started] {
        thread::spawn(move || {
            started.send(call(driver)).unwrap();
            loop {
                let _ = call(driver);
            }
        });
    }
    has_started.iter().take(3).for_each(Result::unwrap);
}

fn check(case: &str, loader: &Option<Loader>, setup: impl Fn(Run) -> Run) {
    // The threads are caught at another point each time.
    for round in 0..3 {
        let body = || {
            LOADER.get_or_init(|| loader.clone());
            call_from_everywhere();
        };
        let case = format!("{case} under {}, round {round}", name(loader));
        let Some(outcome) = isolated(case, |run| setup(under(run, loader)), body) else {
            continue;
        };
        let reports = outcome
            .stderr
            .lines()
            .filter_map(|it| it.strip_prefix("> "));
        let expected = [
            "main: ok",
            "local from after: ok",
            "local from before: ok",
            "handler from after: ok",
            "handler from before: zeDeviceGet was not called: the process is ending",
        ];
        assert_eq!(reports.collect::<Vec<_>>(), expected, "{outcome}");
    }
}

#[test]
fn calls_work_until_the_driver_may_be_gone_and_then_fail() {
    for loader in rig::loaders_and_none() {
        check("one", &loader, |run| run.softgpu("newest"));
        check("two", &loader, |run| run.softgpus(&["24.35", "newest"]));
    }
}

#[test]
fn real_drivers_end_cleanly_under_calls() {
    for driver in need!(stack::real_drivers()) {
        for loader in [Some(need!(stack::loader("1.33.1"))), None] {
            check(driver.name, &loader, |run| run.real_driver(&driver));
        }
    }
}

#[test]
fn first_load_may_come_in_an_exit_handler() {
    extern "C" fn handler() {
        report("first");
    }
    for loader in rig::loaders_and_none() {
        let outcome = isolated(
            name(&loader),
            |run| under(run, &loader).softgpu("newest"),
            || {
                LOADER.get_or_init(|| loader.clone());
                // SAFETY: the handler lives as long as the program.
                unsafe { libc::atexit(handler) };
            },
        );
        assert!(outcome.is_none_or(|it| it.stderr.contains("> first: ok")));
    }
}

#[test]
fn exit_lets_a_short_call_in_flight_return() {
    static IS_INSIDE: AtomicBool = AtomicBool::new(false);
    extern "C" fn after_the_runtimes_handler() {
        eprintln!("> inside: {}", IS_INSIDE.load(SeqCst));
    }
    let outcome = isolated(
        "only",
        |run| run.softgpu("24.35"),
        || {
            // SAFETY: the handler lives as long as the program.
            unsafe { libc::atexit(after_the_runtimes_handler) };
            let driver = load(&None).unwrap().drivers().unwrap()[0];
            // SAFETY: it writes the one output.
            unsafe {
                // A call that stays inside until it sees the end, and then for a moment more.
                driver.emulate::<zex::KernelGetArgumentSize>(&[], |driver, p| {
                    IS_INSIDE.store(true, SeqCst);
                    while driver.api_version().is_ok() {}
                    let end = Instant::now();
                    while end.elapsed() < Duration::from_micros(500) {}
                    IS_INSIDE.store(false, SeqCst);
                    p.p_arg_size.get().write(0);
                    Ok(ze::Result::SUCCESS)
                });
            }
            // SAFETY: the emulation does not use the kernel.
            thread::spawn(move || unsafe {
                driver.zex_kernel_get_argument_size(Default::default(), 0, &mut 0)
            });
            while !IS_INSIDE.load(SeqCst) {
                thread::yield_now();
            }
        },
    );
    assert!(outcome.is_none_or(|it| it.stderr.contains("> inside: false")));
}

/// The exit does not wait for a thread that sleeps, as one does whose hook writes to a full pipe.
#[test]
fn call_whose_hook_outlasts_the_driver_does_not_reach_it() {
    static INSIDE: Barrier = Barrier::new(2);
    static CALLER: Mutex<Option<JoinHandle<Result<Version, CallError>>>> = Mutex::new(None);
    extern "C" fn after_the_runtimes_handler() {
        INSIDE.wait();
        let outcome = CALLER.lock().unwrap().take().unwrap().join().unwrap();
        eprintln!("> {:?}", outcome.map_err(|it| it.to_string()));
    }
    let outcome = isolated(
        "only",
        |run| run.softgpu("newest"),
        || {
            // SAFETY: the handler lives as long as the program.
            unsafe { libc::atexit(after_the_runtimes_handler) };
            let lz = load(&None).unwrap();
            let driver = lz.drivers().unwrap()[0];
            driver.api_version().unwrap();
            let sleep = |_: &ze::DriverGetApiVersion| _ = [INSIDE.wait(), INSIDE.wait()];
            Tracer::builder().before(sleep).attach(&lz).unwrap().keep();
            *CALLER.lock().unwrap() = Some(thread::spawn(move || driver.api_version()));
            INSIDE.wait();
        },
    );
    let outcome = outcome.unwrap();
    assert!(outcome.stderr.contains("was not called"), "{outcome}");
}
