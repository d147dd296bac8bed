//! What a tool sees of calls that go by name, and whom their handles belong to.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use level_zero::{
    ApiId, CallbackTracer, Function, LevelZero, Mechanism, Tracer, query, ze, zel, zes,
};
use level_zero_tests::{Run, isolated, need, stack};

use crate::rig::{LaunchWithArguments, Objects, address, on};

const LAUNCH: ApiId = LaunchWithArguments::ID;

fn count<F: Function>(lz: LevelZero) -> (Tracer, impl Fn() -> u32) {
    let count = Arc::new(AtomicU32::new(0));
    let own = Arc::clone(&count);
    let builder = Tracer::builder().before(move |_: &F| _ = own.fetch_add(1, SeqCst));
    (builder.whole_process().attach(&lz).unwrap(), move || {
        count.load(SeqCst)
    })
}

/// One of the loader's functions, as other code has it.
fn of_loader<F: Function>() -> F::Pfn {
    // SAFETY: the loader is open for good, and the symbol has this type.
    unsafe {
        *libloading::Library::new("libze_loader.so.1")
            .unwrap()
            .get(F::ID.c_name().to_bytes())
            .unwrap()
    }
}

/// Fetches the launch by name and calls it, as SYCL does.
fn launch_as_other_code(lz: LevelZero, objects: &Objects, name: &CStr) {
    let (kernel, numbers) = (objects.kernel(c"sum"), [1_u64; 4]);
    let mut value = numbers.each_ref().map(address);
    let fetch = of_loader::<ze::DriverGetExtensionFunctionAddress>();
    // SAFETY: the handles are this driver's own, the name is the function's, and each argument has a pointer.
    unsafe {
        let function =
            query(|out| fetch(objects.driver.handle(), name.as_ptr(), out).check()).unwrap();
        let launch =
            std::mem::transmute::<*mut c_void, <LaunchWithArguments as Function>::Pfn>(function);
        let list =
            ze::CommandListHandle(lz.translate(zel::HandleType::COMMAND_LIST, objects.list.0));
        let kernel = ze::KernelHandle(lz.translate(zel::HandleType::KERNEL, kernel.0));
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
        let result = launch(
            list,
            kernel,
            groups,
            size,
            value.as_mut_ptr(),
            null(),
            Default::default(),
            0,
            null_mut(),
        );
        result.check().unwrap();
    }
}

#[test]
fn whole_process_sees_launches_by_name_and_lists_them_as_fetchable() {
    for version in ["1.21.2", "1.33.1"] {
        on(&Some(need!(stack::loader(version))), &["25.40"], |rigs| {
            let lz = LevelZero::load().unwrap();
            // By now the launch has a shortcut.
            (1..4).for_each(|seed| rigs[0].launch(seed).unwrap());
            let (tracer, launches) = count::<LaunchWithArguments>(lz);
            assert_eq!(
                (tracer.mechanism(), tracer.unseen()),
                (Mechanism::Zel, &[LAUNCH][..])
            );
            (1..=10).for_each(|seed| rigs[0].launch(seed).unwrap());
            assert_eq!(launches(), 10);
            launch_as_other_code(lz, &rigs[0], LAUNCH.c_name());
            assert_eq!((launches(), rigs[0].calls(LAUNCH.name())), (11, 14));
        });
    }
}

#[test]
fn whole_process_lists_an_emulated_function_and_sees_its_parts() {
    on(&Some(need!(stack::loader("1.33.1"))), &["25.18"], |rigs| {
        let lz = LevelZero::load().unwrap();
        let (whole, wholes) = count::<LaunchWithArguments>(lz);
        let (part, parts) = count::<ze::CommandListAppendLaunchKernel>(lz);
        rigs[0].launch(1).unwrap();
        assert_eq!((whole.unseen(), wholes()), (&[LAUNCH][..], 0));
        assert_eq!((part.unseen(), parts()), (&[][..], 1));
    });
}

#[test]
fn typed_hook_on_a_launch_by_name_gets_handles_that_its_driver_takes() {
    for version in ["1.21.2", "1.33.1"] {
        on(
            &Some(need!(stack::loader(version))),
            &["25.40", "25.40"],
            |rigs| {
                let (lz, seen) = (LevelZero::load().unwrap(), Arc::new(Mutex::new(Vec::new())));
                let own = Arc::clone(&seen);
                let hook = move |params: &LaunchWithArguments| {
                    let (given, kernel) = (
                        params.h_command_list.get(),
                        lz.owner(params.h_kernel.get()).unwrap(),
                    );
                    let list = lz.owner(given).unwrap();
                    // SAFETY: the kernel is in use, and this is the handle that its driver takes.
                    let properties = query(|out| unsafe {
                        kernel
                            .driver()
                            .ze_kernel_get_properties(kernel.handle().unwrap(), out)
                    });
                    assert_eq!(
                        (properties.unwrap().num_kernel_args, kernel.device()),
                        (4, list.device())
                    );
                    let device = list.device().unwrap().handle();
                    own.lock().unwrap().push((
                        list.driver(),
                        device,
                        list.handle(),
                        Some(given) == list.handle(),
                    ));
                };
                let tracer = Tracer::builder()
                    .before(hook)
                    .whole_process()
                    .track_handles()
                    .attach(&lz)
                    .unwrap();
                for rig in rigs {
                    assert!(
                        lz.owner(rig.list).is_none(),
                        "it was made before the tracer"
                    );
                    let objects = Objects::new(rig.driver);
                    launch_as_other_code(lz, &objects, LAUNCH.c_name());
                    // The newer loader has no need to wrap these drivers' handles.
                    let expected = (
                        rig.driver,
                        rig.device,
                        Some(objects.list),
                        version == "1.33.1",
                    );
                    assert_eq!(
                        (seen.lock().unwrap().pop(), tracer.panics()),
                        (Some(expected), 0)
                    );

                    let context = lz.owner(objects.context).unwrap();
                    assert_eq!((context.driver(), context.device()), (rig.driver, None));
                    assert_eq!(lz.owner(objects.event()).unwrap().driver(), rig.driver);
                    // SAFETY: the list is this driver's, and destroying waits for it.
                    unsafe {
                        rig.driver
                            .ze_command_list_host_synchronize(objects.list, u64::MAX)
                            .unwrap();
                        rig.driver.ze_command_list_destroy(objects.list).unwrap();
                    }
                    assert!(lz.owner(objects.list).is_none());
                }
            },
        );
    }
}

#[test]
fn tracer_says_that_a_later_initialisation_has_switched_zel_off() {
    const WARNING: &str = "level-zero: calls were missed";
    let loader = need!(stack::loader("1.21.2"));
    for ending in ["checked", "dropped", "kept", "variable", "undisturbed"] {
        let setup = |run: Run| {
            let variable = if ending == "variable" { "1" } else { "0" };
            run.loader(&loader)
                .softgpu("newest")
                .env("ZE_ENABLE_TRACING_LAYER", variable)
        };
        let outcome = isolated(ending, setup, || {
            let lz = LevelZero::load().unwrap();
            let (tracer, calls) = count::<ze::DriverGetApiVersion>(lz);
            tracer.check().unwrap();
            if ending == "undisturbed" {
                return tracer.keep();
            }
            let mut desc = ze::InitDriverTypeDesc {
                flags: ze::InitDriverTypeFlags::GPU,
                ..Default::default()
            };
            // SAFETY: the count and the descriptor are locals, and no array is asked for.
            unsafe {
                of_loader::<ze::InitDrivers>()(&mut 0, null_mut(), &mut desc)
                    .check()
                    .unwrap();
                of_loader::<zes::Init>()(Default::default())
                    .check()
                    .unwrap();
            }
            let call = || {
                lz.drivers().unwrap()[0]
                    .api_version()
                    .map(|_| calls())
                    .unwrap()
            };
            assert_eq!(call(), u32::from(ending == "variable"));
            match ending {
                "checked" => {
                    assert!(
                        tracer
                            .check()
                            .unwrap_err()
                            .to_string()
                            .contains("later zeInitDrivers")
                    );
                    assert_eq!(
                        (tracer.unseen(), call()),
                        (&[ApiId::zeDriverGetApiVersion][..], 1)
                    );
                }
                "kept" => tracer.keep(),
                _ => drop(tracer),
            }
        });
        if let Some(outcome) = outcome {
            let expected = usize::from(["dropped", "kept"].contains(&ending));
            assert_eq!(
                outcome.stderr.matches(WARNING).count(),
                expected,
                "{outcome}"
            );
        }
    }
}

#[test]
fn a_clone_of_a_destroyed_tracer_runs_no_callback() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: *mut c_void, _: ze::Result, _: *mut c_void, _: *mut *mut c_void) {
        CALLS.fetch_add(1, SeqCst);
    }
    // SAFETY: the software driver implements each function that it gives.
    let lz = unsafe { LevelZero::from_functions(ze_softgpu::function) }.unwrap();
    let (tracer, driver) = (CallbackTracer::create(null_mut()), lz.drivers().unwrap()[0]);
    // SAFETY: the callback has the signature of any function's, and follows no pointer.
    unsafe {
        let callback = std::mem::transmute::<*const (), level_zero::api::RawFn>(count as *const ());
        tracer.register(
            ApiId::zeDriverGetApiVersion,
            zel::TracerReg::REGISTER_PROLOGUE,
            Some(callback),
        )
    }
    .unwrap();
    for _ in 0..2 {
        tracer.enable(&lz, Tracer::builder()).unwrap();
        driver.api_version().unwrap();
        tracer.disable();
        tracer.clone().destroy().unwrap();
        assert_eq!(CALLS.load(SeqCst), 1);
    }
}
