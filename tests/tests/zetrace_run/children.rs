//! A process whose environment has lost zetrace's variables is recorded, or the report says that it is not.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run, need, softgpu, stack};

use crate::{HOST_ONLY, assert_has, compile, opener, polls};

const EXEC: [&str; 6] = [
    "execl",
    "execlp",
    "execle",
    "execvpe",
    "posix_spawn",
    "posix_spawnp",
];
const SHELL: [&str; 2] = ["system", "popen"];

/// The words with which `opener.c` uses a loader in any environment.
fn work() -> Result<[String; 6], Missing> {
    let driver = format!("ZE_ENABLE_ALT_DRIVERS={}", softgpu::library().display());
    let loader = stack::loader("1.8.12")?.library().display().to_string();
    Ok(["put", &driver, "open", &loader, "use", "swap"].map(str::to_owned))
}

/// Records `starter.c` as it starts `opener.c`, and checks that both succeed.
fn start(way: &str, change: &str, printed: &str) -> Result<Trace, Missing> {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    let (trace, opener) = (Trace::default(), opener()?);
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("starter");
    let build = || {
        compile(
            include_str!("../../programs/starter.c"),
            &file,
            &["-pthread"],
        )
    };
    let run = Run::new(PROGRAM.get_or_init(build)).args([way, change]);
    let run = run.arg(opener).args(work()?).recorded(&trace, HOST_ONLY);
    assert_eq!(run.success().stdout, printed, "{way}");
    Ok(trace)
}

#[track_caller]
fn assert_recorded(trace: &Trace, way: &str) {
    assert_eq!(trace.report()["incomplete"].to_string(), "[]", "{way}");
    assert_eq!(polls(trace), 1, "{way}");
}

#[track_caller]
fn assert_missed(trace: &Trace, program: &str) {
    let reasons = trace.report()["incomplete"].to_string();
    assert_has(&reasons, "was started without");
    assert_has(&reasons, program);
}

#[test]
fn child_with_another_ld_preload_is_recorded() {
    for way in EXEC {
        assert_recorded(&need!(start(way, "LD_PRELOAD=libm.so.6", "works\n")), way);
    }
}

#[test]
fn shell_is_recorded_unless_ld_preload_was_replaced() {
    for way in SHELL {
        assert_recorded(&need!(start(way, "OTHER=1", "works\n")), way);
        assert_missed(&need!(start(way, "LD_PRELOAD=", "works\n")), "/bin/sh");
    }
}

#[test]
fn thread_can_be_cancelled_in_system() {
    need!(start("cancel", "OTHER=1", ""));
}

#[test]
fn clean_environment_stays_clean_and_is_reported() {
    for way in EXEC {
        assert_missed(&need!(start(way, "clear", "works\n")), "opener");
    }
    let (trace, run) = (Trace::default(), Run::new("env").args(["-i", "printenv"]));
    assert_eq!(run.recorded(&trace, &[]).success().stdout, "");
    assert_missed(&trace, "printenv");
}

#[test]
fn process_that_clears_its_own_environment_is_recorded() {
    let (trace, run) = (Trace::default(), Run::new(need!(opener())).arg("clear"));
    run.args(need!(work())).recorded(&trace, &[]).success();
    assert_recorded(&trace, "clear");
}

#[test]
fn script_that_deletes_the_private_folder_is_reported() {
    let run = Run::new("sh").args(["-c", r#"rm -r "$TMPDIR"/*"#]);
    let (trace, dir) = (Trace::default(), level_zero_tests::scratch());
    run.env("TMPDIR", dir.path())
        .recorded(&trace, &[])
        .success();
    assert_has(&trace.report()["incomplete"].to_string(), "were deleted");
}
