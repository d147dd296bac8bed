//! The functions of `liblevel_zero_rs`. `tests/tests/install/dist.rs` builds its examples.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use level_zero::ApiId;
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::softgpu::LogFile;
use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run, need, program, root, stack};

use crate::exec::workload;
use crate::{assert_has, compiled, link, newest_loader, with_zel};

/// The shared library, under the name that a program asks for.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("capi/lib/liblevel_zero_rs.so.1");
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    let _ = std::fs::remove_file(&file);
    link(&build::debug(Artefact::Cdylib("level_zero_rs")), &file);
    file
});

fn case(name: &str) -> Result<Run, Missing> {
    let headers = root().join("capi/library/include");
    let flags = ["-I".as_ref(), headers.as_os_str(), LIBRARY.as_os_str()];
    let program = compiled(
        "library",
        include_str!("../../programs/c_library.c"),
        &flags,
    )?;
    let run = Run::new(program)
        .libraries(LIBRARY.parent().unwrap())
        .arg(name);
    Ok(run.loader(&newest_loader()?).softgpu("newest"))
}

fn sorted_lines(run: Run) -> Vec<String> {
    let mut lines: Vec<_> = run.success().stdout.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn each_of_four_drivers_gets_its_own_route() {
    const ALIAS: &str = "zexCommandListAppendHostFunction";
    for (version, newest) in [("1.33.1", "1 1 -"), ("1.21.2", "4 2 -")] {
        let log = LogFile::default();
        let run = need!(case("routes")).loader(&need!(stack::loader(version)));
        let run = run
            .softgpus(&["24.35", "25.18", "25.40", "26.31"])
            .softgpu_log(&log);
        let mut expected = ["0 0 -", "4 0 -", &format!("2 3 {ALIAS}"), newest].map(String::from);
        expected.sort();
        assert_eq!(sorted_lines(run), expected, "{version}");
        assert_eq!(
            (log.read().kernels().len(), log.read().count(ALIAS)),
            (9, 1)
        );
    }
}

#[test]
fn facts_need_no_driver_and_other_functions_say_that_there_is_none() {
    let first = ApiId::zeCommandListAppendLaunchKernelWithArguments
        .first_driver()
        .unwrap();
    let expected = format!("{first} {:#x}\n{}\n", first.driver_version(), ApiId::COUNT);
    assert_eq!(
        need!(case("facts")).drivers(["absent.so"]).success().stdout,
        expected
    );
    need!(case("no_loader")).drivers(["absent.so"]).success();
}

#[test]
fn a_null_or_wrong_argument_gives_a_code_and_a_message() {
    let valgrind = need!(program("valgrind"));
    need!(case("wrong_arguments"))
        .under(valgrind, ["--error-exitcode=9"])
        .success();
}

#[test]
fn a_tracer_takes_the_mechanism_that_works() {
    const SYSMAN: &str = "zesDeviceEnumPowerDomains";
    let run = need!(case("mechanisms"));
    let printed = |run: Run| run.success().stdout;
    assert_eq!(printed(run.clone()), format!("2: 1 1 0 {SYSMAN}"));
    assert_eq!(
        printed(run.clone().exec(["--tracing-layer"])),
        format!("2: 1 1 0 {SYSMAN}")
    );
    assert_eq!(printed(run.clone().arg("4")), "4: 0 1 0");
    for loader in need!(stack::loaders()) {
        let run = run.clone().loader(&loader).env("ZES_ENABLE_SYSMAN", "1");
        assert_eq!(
            printed(run.exec(["--layer".as_ref(), LIBRARY.as_os_str()])),
            "1: 1 1 1"
        );
    }
    let old = run.loader(&need!(stack::loader("1.9.9"))).softgpu("24.35");
    assert_eq!(
        printed(old.env("ZET_ENABLE_API_TRACING_EXP", "1")),
        format!("3: 1 1 0 {SYSMAN}")
    );
    need!(case("switched_off"))
        .loader(&need!(stack::loader("1.21.2")))
        .success();
}

#[test]
fn a_callback_on_a_launch_by_name_finds_its_driver_and_device() {
    let run = need!(case("owners")).loader(&need!(stack::loader("1.21.2")));
    let run = run.softgpus(&["25.40", "25.40"]);
    assert_eq!(run.success().stdout, "4\n");
    // In a layer, the callback gets the driver's own handles.
    assert_eq!(
        run.exec(["--layer".as_ref(), LIBRARY.as_os_str()])
            .success()
            .stdout,
        "4\n"
    );
}

#[test]
fn timing_gives_each_record_and_none_after_its_end() {
    for persona in ["newest", "25.40", "25.18"] {
        let run = need!(case("timing")).softgpu(&format!("{persona}+kernel-time=250000"));
        for run in [
            run.clone(),
            run.exec(["--layer".as_ref(), LIBRARY.as_os_str()]),
        ] {
            let expected = "tick 1 8 0 250\nzeCommandListAppendMemoryCopy(M2M) 2 0 64 unfinished\n";
            assert_eq!(run.success().stdout, expected, "{persona}");
        }
    }
}

#[test]
fn an_exit_handler_gets_messages_and_an_early_one_no_driver() {
    need!(case("exit_handlers")).success();
}

#[test]
fn a_callback_that_calls_the_library_while_it_loads_gets_an_error() {
    with_zel(need!(case("called_while_it_loads"))).success();
}

/// Compiles a tool as a shared library that links ours.
fn tool(name: &'static str, source: &str, library: &Path) -> Result<PathBuf, Missing> {
    let headers = root().join("capi/library/include");
    let flags = ["-shared", "-fPIC", "-Wl,--gc-sections,-S", "-I"].map(AsRef::as_ref);
    compiled(
        name,
        source,
        &[&flags[..], &[headers.as_os_str(), library.as_os_str()]].concat(),
    )
}

#[test]
fn a_tool_that_is_named_as_a_layer_starts_in_its_constructor() {
    let archive = build::debug(Artefact::Staticlib("level_zero_rs"));
    let source = include_str!("../../../capi/library/examples/count_launches.c");
    let counter = need!(tool("static_tool", source, &archive));
    for loader in need!(stack::loaders()) {
        let run = need!(workload()).loader(&loader);
        let outcome = run
            .exec(["--layer".as_ref(), counter.as_os_str()])
            .success();
        assert_has(&outcome.stderr, " zeCommandListAppendLaunchKernel\n");
    }
    // This program links the shared library, so the tool's calls go there.
    let outcome = need!(case("routes"))
        .exec(["--layer".as_ref(), counter.as_os_str()])
        .success();
    assert_has(
        &outcome.stderr,
        "3 zeCommandListAppendLaunchKernelWithArguments\n",
    );
}

#[test]
fn a_layer_that_links_the_library_keeps_its_own_getters() {
    let source = r#"#include <level_zero_rs.h>
        #include <stdio.h>
        #include <ze_ddi.h>
        static ze_pfnContextCreate_t next;
        static ze_result_t create(ze_driver_handle_t driver, const ze_context_desc_t *desc, ze_context_handle_t *out) {
            return fputs("getter ", stderr), next(driver, desc, out);
        }
        ze_result_t zeGetContextProcAddrTable(ze_api_version_t version, ze_context_dditable_t *table) {
            return next = table->pfnCreate, table->pfnCreate = create, ZE_RESULT_SUCCESS;
        }
        static void before(void *params, ze_result_t result, void *data, void **state) {
            if (!lzrs_get_owner(LZRS_ARGUMENT(params, 0, void *), NULL, NULL, NULL)) fputs("tracer ", stderr);
        }
        static void timed(const lzrs_record_t *record, void *data) { ++*(int *)data; }
        static int records;
        __attribute__((destructor)) static void end(void) { fputs(records ? "timed" : "", stderr); }
        __attribute__((constructor)) static void start(void) {
            lzrs_tracer_t *tracer;
            lzrs_timing_t *timing;
            lzrs_tracer_create(&tracer), lzrs_tracer_set_callbacks(tracer, "zeContextCreate", before, NULL, NULL);
            if (lzrs_tracer_enable(tracer, LZRS_MECHANISM_ZEL, NULL) == ZE_RESULT_ERROR_UNINITIALIZED)
                lzrs_tracer_enable(tracer, LZRS_MECHANISM_LAYER, NULL);
            lzrs_timing_create(LZRS_MECHANISM_ANY, timed, &records, &timing, NULL);
        }"#;
    let layer = need!(tool("linking_layer", source, &LIBRARY));
    let run = need!(workload()).libraries(LIBRARY.parent().unwrap());
    let options = [
        "--layer".as_ref(),
        LIBRARY.as_os_str(),
        "--layer".as_ref(),
        layer.as_os_str(),
    ];
    // The library wraps a table once, even if it is named too.
    for options in [&options[2..], &options] {
        assert_eq!(
            run.clone().exec(options).success().stderr,
            "getter tracer timed"
        );
    }
}

#[test]
fn a_function_by_name_from_a_third_driver_is_unseen_and_the_recording_says_so() {
    let (trace, run) = (
        Trace::default(),
        need!(case("third_driver")).softgpus(&["25.40"; 3]),
    );
    let outcome = run
        .recorded(
            &trace,
            &["--host-only", "--layer", LIBRARY.to_str().unwrap()],
        )
        .success();
    assert_eq!(
        (&*outcome.stdout, &trace.report()["complete"]),
        ("001", &false.into())
    );
    assert!(
        outcome.stderr.contains("by name from a third driver"),
        "{outcome}"
    );
}
