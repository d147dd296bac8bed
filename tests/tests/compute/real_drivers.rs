//! Intel's drivers, which discard submitted work: no data moves, and every wait succeeds.

use std::time::Duration;

use level_zero::ze;
use level_zero_compute::{Gpu, Grid, HostBuffer, Local, Module, SharedBuffer, Stream};
use level_zero_tests::stack::{self, RealDriver};
use level_zero_tests::{Run, isolated, need, scratch};

use crate::examples::{assert_no_leak, example, spirv};
use crate::rig::assert_fails;
use crate::zebin;

/// The legacy driver writes to disk for as long as it waits.
const TIMEOUT: Duration = Duration::from_secs(20);

#[test]
fn the_examples_run_to_their_end() {
    let (dir, [current, legacy]) = (scratch(), need!(stack::real_drivers()));
    // The legacy driver has no compiler.
    let native = dir.path().join("kernels.bin");
    std::fs::write(
        &native,
        zebin::for_skylake(&[("saxpy", "vppv"), ("count_up", "pv")]),
    )
    .unwrap();
    for (driver, code) in [(current, need!(spirv())), (legacy, native)] {
        for (name, last) in [("saxpy", "]\n"), ("overlap", "computed after 0ns\n")] {
            let outcome = need!(example(name))
                .arg(&code)
                .real_driver(&driver)
                .timeout(TIMEOUT)
                .success();
            assert!(outcome.stdout.ends_with(last), "{outcome}");
            assert_no_leak(&outcome);
        }
    }
}

#[test]
fn with_no_kernel_driver_the_monitor_says_why_it_cannot_start() {
    for driver in need!(stack::real_drivers()) {
        let outcome = need!(example("monitor")).real_driver(&driver).output();
        let error =
            "Error: Sysman: zesInit returned ERROR_UNINITIALIZED\n  help: Sysman needs a GPU";
        assert!(outcome.stderr.contains(error), "{outcome}");
        assert_no_leak(&outcome);
    }
}

#[test]
fn copies_fills_and_events_work_on_both() {
    let loader = need!(stack::loader("1.33.1"));
    for driver in need!(stack::real_drivers()) {
        isolated(
            driver.name,
            |run| run.loader(&loader).real_driver(&driver).timeout(TIMEOUT),
            || {
                let gpu = Gpu::new(0).unwrap();
                let (stream, copies) = (
                    Stream::new(&gpu).unwrap(),
                    Stream::for_copies(&gpu).unwrap(),
                );
                let (mut host, mut shared) = (
                    HostBuffer::zeros(&gpu, 8).unwrap(),
                    SharedBuffer::zeros(&gpu, 8).unwrap(),
                );
                let start = copies.record().unwrap();
                let mut device = copies.upload(&[[1_u8, 2, 3]; 8]).unwrap();
                stream.fill([4, 5, 6], &mut device).unwrap();
                copies.copy(&device, &mut host).unwrap();
                stream.copy(&host, &mut shared).unwrap();
                stream.record().unwrap().elapsed_since(&start).unwrap();
                assert_eq!(
                    shared.as_mut_slice().unwrap().len(),
                    host.as_slice().unwrap().len()
                );
            },
        );
    }
}

const SHAPES: &str = "
typedef struct { int used; int unused; } pair;
kernel void shapes(global float *out, local float *room, float3 vector, pair both, char small, long ignored) {
    room[get_local_id(0)] = vector.x + both.used + small;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = room[0];
}";

/// Runs `body` on the current driver, with the kernel `shapes`.
fn with_shapes(body: impl FnOnce(&Gpu, &Module)) {
    let (driver, loader, dir) = (
        need!(RealDriver::current()),
        need!(stack::loader("1.33.1")),
        scratch(),
    );
    let spirv = match std::env::var_os("SPIRV") {
        Some(path) => path.into(),
        None => need!(stack::compile_spirv("shapes", SHAPES, dir.path())),
    };
    let setup = |run: Run| {
        run.loader(&loader)
            .real_driver(&driver)
            .env("SPIRV", &spirv)
    };
    isolated("shapes", setup, || {
        let gpu = Gpu::new(0).unwrap();
        body(
            &gpu,
            &Module::new(&gpu, &std::fs::read(&spirv).unwrap()).unwrap(),
        );
    });
}

#[test]
fn the_sizes_that_intels_driver_tells_admit_right_arguments_and_refuse_wrong_ones() {
    with_shapes(|gpu, module| {
        let native = Module::new(gpu, &module.object().native_binary().unwrap()).unwrap();
        let (stream, mut kernel) = (Stream::new(gpu).unwrap(), native.kernel("shapes").unwrap());
        let (mut out, room, grid) = (
            stream.zeros::<f32>(32).unwrap(),
            Local::<f32>::new(32),
            Grid::covering(32, 32),
        );
        // SAFETY: no work runs.
        unsafe {
            stream
                .launch(
                    &mut kernel,
                    grid,
                    (&mut out, room, [0_f32; 4], [0_i32; 2], 0_i8, 0_i64),
                )
                .unwrap();
            let result = stream.launch(
                &mut kernel,
                grid,
                (&mut out, room, [0_f32; 4], [0_i32; 2], 0_i32, 0_i64),
            );
            assert_fails(result, &["takes 1 bytes as argument 4, and was given 4"]);
        }
        assert_fails(
            module.kernel("shape"),
            &["the module has the kernels [\"shapes\"]"],
        );
    });
}

/// `safety.tsv` trusts a driver with these numbers. Some may work, and none may end the process.
#[test]
fn safe_methods_survive_extreme_numbers() {
    with_shapes(|gpu, module| {
        let (context, device) = (gpu.context(), gpu.device());
        let kernel = module.kernel("shapes").unwrap();
        for number in [0, 1 << 22, 1 << 31, u32::MAX] {
            let (size, kernel, queue) = (
                (number as usize).pow(2),
                kernel.object(),
                ze::CommandQueueDesc::default(),
            );
            let list = ze::CommandListDesc {
                command_queue_group_ordinal: number,
                ..Default::default()
            };
            let mut worked = vec![
                context.create_command_list(device, &list).is_ok(),
                kernel.intel_argument_size(number).is_ok(),
            ];
            for (ordinal, index) in [(number, 0), (0, number)] {
                let desc = ze::CommandQueueDesc {
                    ordinal,
                    index,
                    ..queue
                };
                worked.push(context.create_command_queue(device, &desc).is_ok());
                worked.push(context.create_command_list_immediate(device, &desc).is_ok());
            }
            assert_eq!(worked, [number == 0; 6], "{number}");

            assert_eq!(HostBuffer::<u8>::zeros(gpu, size / 2).is_ok(), number == 0);
            assert_eq!(
                SharedBuffer::<u8>::zeros(gpu, size / 2).is_ok(),
                number == 0
            );
            let _ = context.virtual_mem_query_page_size(device, size);
            let _ = kernel.suggest_group_size(number, number, number);
            let _ = kernel.suggest_max_cooperative_group_count();
            let _ = kernel.set_cache_config(ze::CacheConfigFlags(number));
        }
        for count in [0, u32::MAX] {
            let _ = context.create_event_pool(
                &ze::EventPoolDesc {
                    count,
                    ..Default::default()
                },
                &[],
            );
        }
    });
}

/// Intel's compiler crashes on some of these, and calls `exit` on others.
#[test]
fn spirv_that_is_cut_short_gives_no_kernel_and_no_crash() {
    with_shapes(|gpu, _| {
        let code = std::fs::read(std::env::var_os("SPIRV").unwrap()).unwrap();
        for len in 0..code.len() {
            let kernel = Module::new(gpu, &code[..len]).and_then(|it| it.kernel("shapes"));
            assert!(kernel.is_err(), "{len} of {} bytes", code.len());
        }
    });
}
