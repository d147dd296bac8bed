//! A program gets the loader and the layers that it gets without zetrace, and is recorded.

use std::fs;
use std::path::{Path, PathBuf};

use level_zero_tests::softgpu::LogFile;
use level_zero_tests::stack::{self, Loader};
use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Run, need, scratch};

use crate::{HOST_ONLY, assert_has, compile, newest_loader, opener, polls, traced_program};

const LOADER: &str = "libze_loader.so.1";
const VALIDATION: &str = "libze_validation_layer.so.1";
const TRACING: &str = "libze_tracing_layer.so.1";

/// Runs the lines as a script, in which `$0` is `program`.
fn script(lines: &[String], program: &Path) -> Run {
    let text = format!("set -e\n{}", lines.join("\n"));
    Run::new("sh")
        .args(["-c", &text])
        .arg(program)
        .softgpu("newest")
}

fn quoted(path: impl AsRef<Path>) -> String {
    format!(
        "'{}'",
        path.as_ref().to_str().unwrap().replace('\'', r"'\''")
    )
}

/// Checks that `opener.c` prints the same with zetrace, and that each use of a loader is recorded. Gives their number.
#[track_caller]
fn assert_same_and_recorded(run: Run) -> u64 {
    assert_same_with(run, &[])
}

#[track_caller]
fn assert_same_with(run: Run, options: &[&str]) -> u64 {
    let (trace, plain) = (Trace::default(), run.success().stdout);
    assert_eq!(run.recorded(&trace, options).success().stdout, plain);
    assert_eq!(
        polls(&trace),
        plain.matches("works\n").count() as u64,
        "{plain}"
    );
    let report = trace.report();
    assert_eq!(report["complete"], true, "{}", report["incomplete"]);
    polls(&trace)
}

#[test]
fn script_picks_any_loader_in_place_of_any_other() {
    let (opener, loaders) = (need!(opener()), need!(stack::loaders()));
    let mut lines = Vec::new();
    for lib in loaders.iter().map(|it| quoted(&it.lib)) {
        for variables in [
            format!("LD_LIBRARY_PATH={lib}:$LD_LIBRARY_PATH"),
            format!("LD_LIBRARY_PATH={lib} ZE_ENABLE_TRACING_LAYER=1"),
            format!("LD_LIBRARY_PATH={lib} ZEL_LIBRARY_PATH={lib}"),
        ] {
            lines.push(format!("{variables} \"$0\" open {LOADER} use parts"));
        }
    }
    for outer in &loaders {
        assert_eq!(
            assert_same_and_recorded(script(&lines, &opener).loader(outer)),
            15
        );
    }
}

#[test]
fn script_picks_the_loader_of_a_linked_program() {
    let (trace, linked) = (Trace::default(), need!(traced_program()));
    let line = |it: &Loader| {
        format!(
            "LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH \"$0\" poll 1",
            quoted(&it.lib)
        )
    };
    let lines: Vec<_> = need!(stack::loaders()).iter().map(line).collect();
    let run = script(&lines, &linked).loader(&need!(stack::loader("1.29.0")));
    run.recorded(&trace, HOST_ONLY).success();
    assert_eq!(polls(&trace), 5);
}

#[test]
fn library_that_starts_before_the_c_library_does_not_hide_the_loader() {
    let (dir, trace, run) = (
        scratch(),
        Trace::default(),
        need!(crate::traced(&["poll", "3"])),
    );
    let flags = ["-shared", "-Wl,-z,initfirst"];
    let early = compile("int early;", &dir.path().join("early.so"), &flags);
    let run = run.under("env", [format!("LD_PRELOAD={}", early.display())]);
    run.recorded(&trace, HOST_ONLY).success();
    assert_eq!(polls(&trace), 3);
}

#[test]
fn program_under_valgrind_is_recorded_with_no_finding() {
    let (trace, valgrind) = (
        Trace::default(),
        need!(level_zero_tests::program("valgrind")),
    );
    let run = need!(crate::traced(&["poll", "3"])).under(valgrind, ["--error-exitcode=9"]);
    run.recorded(&trace, HOST_ONLY).success();
    assert_eq!(polls(&trace), 3);
}

#[test]
fn sycl_gets_the_loader_that_a_script_picks() {
    let source = format!(
        "{}\nprint(open('/proc/self/maps').read())",
        include_str!("../../programs/sycl.py")
    );
    let [old, new] = ["1.21.2", "1.33.1"].map(stack::loader);
    let (trace, old, new) = (Trace::default(), need!(old), need!(new));
    let line = format!(
        "LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH exec \"$@\"",
        quoted(&new.lib)
    );
    let run = need!(stack::python(&source)).loader(&old).softgpu("newest");
    let outcome = run
        .under("sh", ["-c", &line, "sh"])
        .recorded(&trace, &[])
        .success();
    assert_has(&outcome.stdout, "software GPU: ok");
    assert_has(&outcome.stdout, "libze_loader.so.1.33.1");
    assert!(
        !outcome.stdout.contains("libze_loader.so.1.21"),
        "{outcome}"
    );
    assert!(trace.calls().contains_key("zeModuleCreate"));
}

#[test]
fn program_opens_any_loader_and_its_layers_by_path() {
    let (opener, loaders) = (need!(opener()), need!(stack::loaders()));
    let mut lines = Vec::new();
    for loader in &loaders {
        let [file, tracing, validation] =
            [LOADER, TRACING, VALIDATION].map(|it| quoted(loader.lib.join(it)));
        // Julia opens libraries with RTLD_DEEPBIND.
        lines.push(format!("\"$0\" deep {file} use parts"));
        for on in [0, 1] {
            lines.push(format!(
                "\"$0\" put ZE_ENABLE_VALIDATION_LAYER={on} put ZE_ENABLE_TRACING_LAYER=1 open {tracing} open {validation} global {file} use parts"
            ));
        }
    }
    for outer in &loaders {
        assert_eq!(
            assert_same_and_recorded(script(&lines, &opener).loader(outer)),
            15
        );
    }
}

/// Some pairs do not work without zetrace either, as the second loader gets the first one's tracing layer.
#[test]
fn program_uses_any_two_loaders_in_turn_or_at_once() {
    let (opener, loaders) = (need!(opener()), need!(stack::loaders()));
    // The newest loader does not open beside an older C++ library.
    let runtime = quoted(need!(newest_loader()).lib.join("libstdc++.so.6"));
    for first in &loaders {
        let mut lines = Vec::new();
        for second in &loaders {
            let [a, b] = [first, second].map(|it| quoted(it.library()));
            lines.push(format!(
                "\"$0\" open {runtime} open {a} use close open {b} use parts"
            ));
            lines.push(format!(
                "\"$0\" open {runtime} open {a} use open {b} use swap use"
            ));
        }
        assert!(assert_same_with(script(&lines, &opener), HOST_ONLY) >= 17);
        // Device timing keeps a closed loader in the process, so its file is among the parts.
        let lines: Vec<_> = lines.iter().map(|it| it.replace(" parts", "")).collect();
        assert!(assert_same_and_recorded(script(&lines, &opener)) >= 17);
    }
}

#[test]
fn closed_loader_makes_room_for_the_next() {
    let (opener, system) = (need!(opener()), need!(newest_loader()));
    let mut lines = Vec::new();
    // The later loaders stay in this program even without zetrace.
    for version in ["1.8.12", "1.9.9"] {
        let file = quoted(need!(stack::loader(version)).library());
        let rounds = format!("global {file} use close ").repeat(10);
        for on in [0, 1] {
            lines.push(format!(
                "ZE_ENABLE_VALIDATION_LAYER={on} \"$0\" {rounds} parts open {LOADER} use parts"
            ));
        }
    }
    assert_eq!(
        assert_same_with(script(&lines, &opener).loader(&system), HOST_ONLY),
        44
    );
}

#[test]
fn commands_are_timed_across_closing_and_opening_again() {
    for loader in need!(stack::loaders()) {
        let (trace, round) = (Trace::default(), ["open", LOADER, "use", "append", "close"]);
        let run = Run::new(need!(opener())).args(round).args(round);
        run.loader(&loader)
            .softgpu("newest")
            .recorded(&trace, &[])
            .success();
        assert_eq!(trace.report()["commands"]["timed"], 2, "{}", loader.version);
    }
}

#[test]
fn validation_is_on_exactly_if_the_process_has_it_on() {
    const SWITCH: &str = "ZE_ENABLE_VALIDATION_LAYER";
    let (opener, function) = (need!(opener()), "zeDeviceGetMemoryAccessProperties");
    let work = format!("open {LOADER} use misuse parts");
    let lines = [
        format!("\"$0\" put {SWITCH}=1 {work}"),
        format!("\"$0\" open {LOADER} put {SWITCH}=1 use misuse"),
        format!("{SWITCH}=1 \"$0\" {work}"),
        // Only these two reach the driver.
        format!("{SWITCH}=1 \"$0\" put {SWITCH}=0 {work}"),
        format!("\"$0\" {work}"),
    ];
    for loader in need!(stack::loaders()) {
        let (trace, run) = (Trace::default(), script(&lines, &opener).loader(&loader));
        let run = run.env("ZE_ENABLE_PARAMETER_VALIDATION", "1");
        let plain = run.success().stdout;
        assert_eq!(run.recorded(&trace, HOST_ONLY).success().stdout, plain);
        assert_eq!(trace.calls()[function], 5);
        assert_eq!(plain.matches(VALIDATION).count(), 2, "{plain}");

        let (log, run) = (
            LogFile::default(),
            script(&lines[..1], &opener).loader(&loader),
        );
        let run = run
            .env("ZE_ENABLE_PARAMETER_VALIDATION", "1")
            .softgpu_log(&log);
        run.recorded(&Trace::default(), HOST_ONLY).success();
        let log = log.read();
        assert_eq!((log.count(crate::POLL), log.count(function)), (1, 0));
    }
}

#[test]
fn leak_checker_that_the_program_switches_on_reports() {
    let run = Run::new(need!(opener())).args(["put", "ZE_ENABLE_VALIDATION_LAYER=1"]);
    let run = run.args([
        "put",
        "ZEL_ENABLE_BASIC_LEAK_CHECKER=1",
        "open",
        LOADER,
        "use",
    ]);
    let run = run.loader(&need!(newest_loader())).softgpu("newest");
    let outcome = run.recorded(&Trace::default(), &["--quiet"]).success();
    assert_has(&(outcome.stdout + &outcome.stderr), "LEAK");
}

#[test]
fn validation_comes_from_the_folder_that_the_process_names() {
    let (named, opener) = (need!(newest_loader()), need!(opener()));
    let lines = [format!(
        "ZEL_LIBRARY_PATH={} ZE_ENABLE_VALIDATION_LAYER=1 \"$0\" open {LOADER} use parts",
        quoted(&named.lib)
    )];
    // The first does not read the variable.
    for version in ["1.9.9", "1.29.0"] {
        let run = script(&lines, &opener).loader(&need!(stack::loader(version)));
        assert_eq!(assert_same_and_recorded(run), 1);
    }
}

#[test]
fn loader_with_no_layers_is_recorded() {
    let (dir, opener) = (scratch(), need!(opener()));
    let file = dir.path().join("renamed.so");
    fs::copy(need!(stack::loader("1.8.12")).library(), &file).unwrap();
    let line = |on| {
        format!(
            "ZE_ENABLE_VALIDATION_LAYER={on} \"$0\" open {} use",
            quoted(&file)
        )
    };
    assert_eq!(
        assert_same_and_recorded(script(&[0, 1].map(line), &opener)),
        2
    );
}

#[test]
fn script_that_replaces_ld_preload_is_recorded() {
    let work = format!("\"$0\" open {LOADER} use");
    let lines = [
        format!("LD_PRELOAD=libm.so.6 {work}"),
        format!("env LD_PRELOAD=libm.so.6 {work}"),
        format!("env -u LD_PRELOAD {work}"),
        "LD_PRELOAD=libm.so.6 grep -q libm.so /proc/self/maps".to_owned(),
    ];
    let run = script(&lines, &need!(opener())).loader(&need!(newest_loader()));
    assert_eq!(assert_same_and_recorded(run), 3);
}

#[test]
fn environment_keeps_the_programs_choice_of_loader_and_layers() {
    let run = Run::new("printenv").loader(&need!(newest_loader()));
    let variables = |run: Run| {
        let printed = run.success().stdout;
        let is_choice = |it: &&str| {
            ["ZE_", "ZEL_", "LD_LIBRARY_PATH"]
                .iter()
                .any(|start| it.starts_with(start))
        };
        printed
            .lines()
            .filter(is_choice)
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        variables(run.clone().recorded(&Trace::default(), &[])),
        variables(run)
    );
}

fn built(dir: &Path, flags: &[&str]) -> PathBuf {
    compile(
        include_str!("../../programs/opener.c"),
        &dir.join("opener"),
        flags,
    )
}

#[test]
fn address_sanitizer_accepts_us_though_a_script_replaces_its_options() {
    need!(opener());
    let dir = scratch();
    let lines = [format!(
        "ASAN_OPTIONS=detect_leaks=0 \"$0\" open {LOADER} use"
    )];
    let run = script(&lines, &built(dir.path(), &["-fsanitize=address"]));
    assert_eq!(
        assert_same_and_recorded(run.loader(&need!(stack::loader("1.8.12")))),
        1
    );
}

#[track_caller]
fn assert_works_and_says_why(run: Run, printed: &str, cause: &str) {
    let trace = Trace::default();
    let outcome = run.recorded(&trace, &[]).success();
    assert_eq!(outcome.stdout, printed);
    assert_has(&outcome.stderr, cause);
    let report = trace.report();
    assert_eq!(report["complete"], false);
    assert_has(&report["incomplete"].to_string(), cause);
}

#[test]
fn loader_that_has_no_layers_at_all_works_and_is_reported() {
    need!(opener());
    let dir = scratch();
    let source = "int zeInit(int flags) { return 0; }";
    let loader = compile(source, &dir.path().join(LOADER), &["-shared", "-fPIC"]);
    let run = Run::new(need!(opener()))
        .arg("open")
        .arg(loader)
        .args(["call", "zeInit"]);
    assert_works_and_says_why(run, "0\n", "opens no layer");
}

#[test]
fn loader_that_was_opened_unnoticed_works_and_is_reported() {
    need!(opener());
    let (dir, loader) = (scratch(), need!(newest_loader()));
    let run = Run::new(built(dir.path(), &["-pg", "-rdynamic"])).args(["open", LOADER, "use"]);
    let run = run.dir(dir.path()).loader(&loader).softgpu("newest");
    assert_works_and_says_why(run.clone(), "works\n", "-pg");
    // As the message advises.
    assert_eq!(
        assert_same_and_recorded(run.under("env", [format!("LD_PRELOAD={LOADER}")])),
        1
    );
}

#[test]
fn layer_that_cannot_be_opened_is_reported() {
    let lines = [format!(
        "rm \"${{LD_PRELOAD%/*}}/libzetrace_layer.so\"; \"$0\" open {LOADER} use"
    )];
    let run = script(&lines, &need!(opener())).loader(&need!(newest_loader()));
    assert_works_and_says_why(run, "works\n", "libzetrace_layer.so: cannot open");
}
