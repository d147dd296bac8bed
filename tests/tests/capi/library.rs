//! The functions of `liblevel_zero_rs`. `tests/tests/install/dist.rs` builds its examples.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use level_zero::ApiId;
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::softgpu::LogFile;
use level_zero_tests::{Missing, Run, need, program, root, stack};

use crate::{compiled, link, newest_loader};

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
