//! Calls `zeDriverGetApiVersion` in a loop, for `cargo xtask bench tracing`.
//!
//! Usage: `call_cost WAY THREADS ROUNDS CALLS`. It prints each round's CPU time per call, in
//! nanoseconds, as the mean of the threads. `HOOKED` puts the hooks on the function that is called.

mod hooks;

use std::error::Error;
use std::ffi::c_void;
use std::hint::black_box;
use std::sync::Barrier;
use std::{env, thread};

use level_zero::api::{API_VERSION, RawFn};
use level_zero::{ApiId, Driver, Function, LevelZero, query, ze, zel};
use libloading::Library;

type Outcome<T> = Result<T, Box<dyn Error>>;
type Pfn = <ze::DriverGetApiVersion as Function>::Pfn;
const CALLED: ApiId = ApiId::zeDriverGetApiVersion;

/// The function as a C program has it: the loader's symbol, or the slot in the driver's own table.
///
/// # Safety
///
/// The library must be a loader or a driver.
unsafe fn pointer(library: &Library) -> Outcome<Pfn> {
    type Getter = unsafe extern "C" fn(ze::ApiVersion, *mut Option<RawFn>) -> ze::Result;
    let ((table, slot), mut slots) = (CALLED.slot().ok_or("it has no slot")?, [None; 256]);
    // SAFETY: these are the symbols' types, and no table has 256 slots.
    unsafe {
        if let Ok(symbol) = library.get(CALLED.c_name().to_bytes()) {
            return Ok(*symbol);
        }
        library.get::<Getter>(table.getter().to_bytes())?(API_VERSION.into(), slots.as_mut_ptr())
            .check()?;
    }
    Ok(ze::DriverGetApiVersion::restore(
        slots[slot].ok_or("the slot is null")?,
    ))
}

/// Makes a tracer of Intel's with two empty callbacks, with none of our tracing in between.
///
/// # Safety
///
/// The loader must be initialised.
unsafe fn intel_tracer(loader: &Library, hooked: bool) -> Outcome<()> {
    type Callback = extern "C" fn(*mut c_void, ze::Result, *mut c_void, *mut c_void);
    type Register = unsafe extern "C" fn(zel::TracerHandle, zel::TracerReg, Callback) -> ze::Result;
    extern "C" fn empty(_: *mut c_void, _: ze::Result, _: *mut c_void, _: *mut c_void) {}

    let function = if hooked { CALLED } else { ApiId::zeMemFree };
    let register = function.zel_register().ok_or("zel cannot see it")?;
    let desc = zel::TracerDesc {
        p_user_data: std::ptr::dangling_mut(),
        ..Default::default()
    };
    // SAFETY: these are the symbols' types, and the callback reads nothing.
    unsafe {
        let create = loader.get::<zel::PfnTracerCreate>(b"zelTracerCreate")?;
        let tracer = query(|out| create(&desc, out).check())?;
        for when in [
            zel::TracerReg::REGISTER_PROLOGUE,
            zel::TracerReg::REGISTER_EPILOGUE,
        ] {
            loader.get::<Register>(register.to_bytes())?(tracer, when, empty).check()?;
        }
        Ok(loader.get::<zel::PfnTracerSetEnabled>(b"zelTracerSetEnabled")?(tracer, 1).check()?)
    }
}

fn cpu_ns() -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it writes a local.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

#[inline(never)]
fn run(driver: Driver, pointer: Option<Pfn>, calls: u32) {
    let (handle, mut version) = (driver.handle(), Default::default());
    // SAFETY: the handle is the driver's, and the output is a local.
    unsafe {
        match black_box(pointer) {
            Some(call) => {
                (0..calls).for_each(|_| assert!(call(handle, &mut version).check().is_ok()))
            }
            None => (0..calls).for_each(|_| {
                assert!(
                    driver
                        .ze_driver_get_api_version(handle, &mut version)
                        .is_ok()
                )
            }),
        }
    }
}

fn main() -> Outcome<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [way, threads, rounds, calls] = &args[..] else {
        return Err("usage: call_cost WAY THREADS ROUNDS CALLS".into());
    };
    let (threads, rounds, calls): (usize, usize, u32) =
        (threads.parse()?, rounds.parse()?, calls.parse()?);
    let (hooked, file) = (
        env::var_os("HOOKED").is_some(),
        env::var("ZE_ENABLE_ALT_DRIVERS")?,
    );

    // SAFETY: the variable names a driver, and the other file is the loader.
    let (lz, library) = unsafe {
        match way.as_str() {
            "driver" | "method" | "traced-method" => {
                (LevelZero::load_driver(&file)?, Library::new(&file)?)
            }
            "loader" | "intel" | "loader-method" => {
                (LevelZero::load()?, Library::new("libze_loader.so.1")?)
            }
            _ => return Err(format!("no way is called {way:?}").into()),
        }
    };
    match way.as_str() {
        "traced-method" => hooks::builder(hooked).attach(&lz)?.keep(),
        // SAFETY: `load` has initialised it.
        "intel" => unsafe { intel_tracer(&library, hooked) }?,
        _ => {}
    }
    // SAFETY: as for opening it.
    let pointer = Some(unsafe { pointer(&library) }?).filter(|_| !way.ends_with("method"));

    let (driver, barrier) = (lz.drivers()?[0], Barrier::new(threads));
    let round = |_| {
        barrier.wait();
        let start = cpu_ns();
        run(driver, pointer, calls);
        (cpu_ns() - start) / f64::from(calls)
    };
    let times: Vec<Vec<f64>> = thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| (0..rounds).map(round).collect());
        let running: Vec<_> = (0..threads).map(spawn).collect();
        running
            .into_iter()
            .map(|it| it.join().expect("a call failed"))
            .collect()
    });
    for round in 0..rounds {
        println!(
            "{:09.3}",
            times.iter().map(|it| it[round]).sum::<f64>() / threads as f64
        );
    }
    Ok(())
}
