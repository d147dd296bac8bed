//! The option `execute`, on PoCL and on Intel's OpenCL runtime.

use level_zero_tests::softgpu::{LogFile, SYCL_MODES};
use level_zero_tests::stack::{self, OpenCl};
use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run, TempDir, need, scratch};

use crate::newest_loader;

const EXECUTE: &str = include_str!("../../programs/execute.c");
const DPNP: &str = include_str!("../../programs/dpnp_sums.py");
const MODULES: [(&str, &str); 3] = [
    ("kernels", include_str!("../../programs/kernels.cl")),
    (
        "caller",
        "int twice(int); kernel void caller(global int *to) { *to = twice(21); }",
    ),
    (
        "callee",
        "global int calls = 0; int twice(int it) { calls++; return 2 * it; } \
         kernel void calls_made(global int *to) { *to = calls; }",
    ),
];

/// `execute.c` on this runtime. It lives as long as the folder.
fn program(runtime: &OpenCl) -> Result<(Run, TempDir), Missing> {
    let dir = scratch();
    for (name, source) in MODULES {
        stack::compile_spirv(name, source, dir.path())?;
    }
    let run = Run::new(stack::compile_c(EXECUTE, dir.path())?).dir(dir.path());
    Ok((
        run.loader(&newest_loader()?).opencl(runtime, dir.path()),
        dir,
    ))
}

/// The program checks its results itself, and prints only through its kernels.
fn assert_kernels_run(run: &Run, printed: &str, subgroup_warnings: usize) {
    let outcome = run.clone().softgpu("+execute").arg("all").success();
    assert_eq!(outcome.stdout, printed, "{outcome}");
    assert!(
        outcome.stderr.contains("in the child of a fork"),
        "{outcome}"
    );

    let count = |part| outcome.stderr.matches(part).count();
    assert_eq!(count("own copy of its globals"), 1, "{outcome}");
    assert_eq!(
        count("\"sixteen\" requires a size of sub-group"),
        subgroup_warnings,
        "{outcome}"
    );

    let ended = run
        .clone()
        .softgpu("+execute")
        .arg("pthread-exit")
        .success();
    assert_eq!(ended.stdout, "1\n", "{ended}");

    let times = |persona| -> [u64; 3] {
        let printed = run.clone().softgpu(persona).arg("times").success().stdout;
        let numbers = printed.split_whitespace().map(|it| it.parse().unwrap());
        numbers.collect::<Vec<_>>().try_into().unwrap()
    };
    for persona in ["+execute", "+execute+clock=virtual"] {
        // 20 million dependent multiplications take at least 5 ms, and fit into the host's wait.
        let [long, short, host] = times(persona);
        assert!((5_000_000..=host).contains(&long), "{long} of {host} ns");
        assert!(short < long, "{short} and {long} ns");
    }
    for persona in [
        "+execute+kernel-time=625000",
        "+execute+kernel=churn:625000",
    ] {
        assert_eq!(times(persona)[..2], [625_000; 2], "{persona}");
    }
}

#[test]
fn kernels_run_on_pocl() {
    let runtime = need!(OpenCl::pocl());
    let (run, _dir) = need!(program(&runtime));
    // PoCL keeps a module's globals, and does not tell where.
    assert_kernels_run(&run, "counter is 8\ncounter is 9\n", 1);

    let run = run.arg("launches");
    for persona in ["+execute+clock=virtual", "+execute+overlap+kernel-time=0"] {
        // With this argument the program waits where it would watch memory, since only waits move a virtual clock.
        run.clone().softgpu(persona).arg("1").success();
    }
    // With no variable, the system's OpenCL loader finds the runtime.
    let run = run.softgpu("+execute").env("SOFTGPU_OPENCL", "");
    run.libraries(runtime.library.parent().unwrap()).success();
}

#[test]
fn kernels_run_on_intels_runtime() {
    let (run, _dir) = need!(program(&need!(OpenCl::intel())));
    assert_kernels_run(&run, "counter is 8\ncounter is 101\n", 0);
}

#[test]
fn a_kernel_calls_a_function_through_its_address() {
    let (run, dir) = need!(program(&need!(OpenCl::intel())));
    let assembler = need!(OpenCl::pocl())
        .library
        .with_file_name("../bin/spirv-as");
    Run::new(assembler)
        .args(["--target-env", "spv1.2", "-o", "pointers.spv"])
        .arg(level_zero_tests::root().join("tests/programs/pointers.spvasm"))
        .dir(dir.path())
        .success();
    run.softgpu("+execute").arg("function-pointers").success();
}

#[test]
fn a_kernel_that_never_ends_does_not_hang_the_exit() {
    let (run, _dir) = need!(program(&need!(OpenCl::intel())));
    let outcome = run.softgpu("+execute").arg("endless").output();
    assert_eq!(outcome.status.code(), Some(3), "{outcome}");
    assert_eq!(outcome.stdout, "giving up\n", "{outcome}");
    assert!(
        outcome.stderr.contains("a kernel does not end"),
        "{outcome}"
    );
}

#[test]
fn a_module_is_compiled_once_with_its_flags() {
    let runtime = need!(OpenCl::intel());
    let (run, dir) = need!(program(&runtime));
    let spy = include_str!("../../programs/opencl_spy.c");
    let spy = need!(stack::compile_driver(spy, &runtime.library, dir.path()));
    let run = run.softgpu("+execute").env("SOFTGPU_OPENCL", spy);
    let run = run.libraries(runtime.library.parent().unwrap());
    let builds = |case| run.clone().arg(case).success().stderr;
    assert_eq!(builds("launches"), "clBuildProgram: \n");
    assert!(builds("all").contains("clBuildProgram: -cl-mad-enable\n"));
}

#[test]
fn with_no_usable_runtime_the_driver_does_not_start() {
    let dir = scratch();
    let program = Run::new(need!(stack::compile_c(EXECUTE, dir.path())));
    let program = program.loader(&need!(newest_loader())).softgpu("+execute");
    let loader = need!(OpenCl::pocl())
        .library
        .with_file_name("libOpenCL.so.1");
    for (library, cause) in [
        ("/no/such/library.so", "cannot open shared object file"),
        ("libm.so.6", "it is no OpenCL library"),
        (loader.to_str().unwrap(), "it has no platform"),
    ] {
        let run = program.clone().env("SOFTGPU_OPENCL", library);
        let outcome = run.env("OCL_ICD_VENDORS", dir.path()).arg("all").output();
        for part in [library, cause, "pocl-cpu", "zeInit"] {
            assert!(outcome.stderr.contains(part), "{part}: {outcome}");
        }
    }
}

#[test]
fn dpnp_computes_what_numpy_does_and_zetrace_times_every_kernel() {
    let python = need!(stack::python_with_dpnp(DPNP)).loader(&need!(newest_loader()));
    let (python, cache) = (python.softgpu("+execute"), scratch());
    let pocl = python.clone().opencl(&need!(OpenCl::pocl()), cache.path());
    let intel = python.opencl(&need!(OpenCl::intel()), cache.path());
    let succeed = |run: Run| {
        let outcome = run.success();
        assert_eq!(outcome.stdout, "Level Zero software GPU: ok\n", "{outcome}");
    };
    let succeed_traced = |run: Run| {
        let (trace, file) = (Trace::default(), LogFile::default());
        succeed(run.recorded(&trace, &["--quiet"]).softgpu_log(&file));
        let (log, report) = (file.read(), trace.report());
        assert!(log.kernels().len() >= 6, "{:?}", log.kernels());
        assert_eq!(report["commands"]["timed"], log.executions.len());
        assert_eq!(report["commands"]["untimed"], 0);
    };
    let in_mode = |run: &Run, (_, mode): (&str, &[(&str, &str)])| {
        mode.iter()
            .fold(run.clone(), |run, (name, it)| run.env(name, it))
    };
    // Each run compiles for seconds, so the runtimes share SYCL's modes between them.
    let [default, _, v2, queues] = SYCL_MODES;
    succeed(in_mode(&intel, queues));
    succeed_traced(in_mode(&intel, v2));
    succeed(in_mode(&pocl, default));
    succeed_traced(in_mode(&pocl, default));
}
