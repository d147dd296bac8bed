//! Valid programs whose pointers lead to memory that the host cannot read.

use std::ptr::null_mut;
use std::sync::mpsc;

use level_zero::{Tracer, query, ze};
use level_zero_tests::stack::{self, LOADERS, RealDriver};
use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Run, need, scratch};

const PROGRAM: &str = include_str!("../../programs/device_pointers.c");

#[test]
fn printing_tracer_gives_the_address_of_offsets() {
    let (lz, (sender, lines)) = (crate::in_process(), mpsc::channel());
    let driver = lz.drivers().unwrap()[0];
    let device = driver.devices().unwrap()[0].handle();
    let printer = Tracer::builder().around_every(
        |call| call.to_string(),
        move |call, before| sender.send([before, call.to_string()]).unwrap(),
    );
    let _printer = printer.attach(&lz).unwrap();
    let pool_desc = ze::EventPoolDesc {
        flags: ze::EventPoolFlags::KERNEL_TIMESTAMP,
        count: 1,
        ..Default::default()
    };
    // SAFETY: the handles are the driver's, and the allocation holds an offset and a result.
    let memory = unsafe {
        let context =
            query(|it| driver.ze_context_create(driver.handle(), &Default::default(), it)).unwrap();
        let list =
            query(|it| driver.ze_command_list_create(context, device, &Default::default(), it))
                .unwrap();
        let pool = query(|it| driver.ze_event_pool_create(context, &pool_desc, 0, null_mut(), it))
            .unwrap();
        let mut event = query(|it| driver.ze_event_create(pool, &Default::default(), it)).unwrap();
        let memory =
            query(|it| driver.ze_mem_alloc_device(context, &Default::default(), 64, 0, device, it))
                .unwrap();
        let (offsets, none) = (memory.cast(), ze::EventHandle::NULL);
        driver
            .ze_command_list_append_query_kernel_timestamps(
                list,
                1,
                &mut event,
                memory,
                offsets,
                none,
                0,
                null_mut(),
            )
            .unwrap();
        memory
    };
    for line in lines.try_iter().last().unwrap() {
        assert!(line.contains(&format!("pOffsets: {memory:p},")), "{line}");
    }
}

#[track_caller]
fn assert_recorded_as_addresses(trace: &Trace, address: &str) {
    let log = trace.command("log").success().stdout;
    for parameter in [
        "ptr",
        "srcptr",
        "pOffsets",
        "pLaunchArgumentsBuffer",
        "pCountBuffer",
        "dstptr",
    ] {
        let argument = format!(" {parameter}: {address},");
        assert!(log.contains(&argument), "no {argument:?} in:\n{log}");
    }
}

#[test]
fn zetrace_records_addresses_on_the_software_driver() {
    let (dir, trace) = (scratch(), Trace::default());
    let program = Run::new(need!(stack::compile_c(PROGRAM, dir.path())));
    let loader = need!(stack::loader(LOADERS[LOADERS.len() - 1]));
    let run = program.loader(&loader).softgpu(crate::PERSONA);
    let outcome = run.recorded(&trace, &["--quiet"]).success();
    assert_recorded_as_addresses(&trace, &outcome.stdout);
}

#[test]
fn zetrace_records_addresses_on_the_real_driver() {
    need!(stack::part("compiler"));
    let (dir, trace, driver) = (scratch(), Trace::default(), need!(RealDriver::current()));
    let program = Run::new(need!(stack::compile_c(PROGRAM, dir.path())));
    // This driver starts under a dynamic linker of its own, which zetrace has to run.
    let inner = program.real_driver(&driver).command();
    let loader = driver.library.with_file_name("libze_loader.so.1");
    let mut run = zetrace(["run", "--quiet", "--loader"]).arg(loader);
    run = run.arg("-o").arg(trace.path());
    run = run.arg(inner.get_program()).args(inner.get_args());
    for (name, value) in inner.get_envs() {
        if let Some(value) = value {
            run = run.env(name, value);
        }
    }
    assert_recorded_as_addresses(&trace, &run.success().stdout);
}
