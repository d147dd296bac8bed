//! One C suite on Intel's tracing layer and on ours.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use level_zero::ApiId;
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::{self, Loader, RealDriver};
use level_zero_tests::zetrace::{self, Trace};
use level_zero_tests::{Missing, Run, need, program, scratch};

use crate::{
    COMMON, OURS_ONLY, SUITE, WORKLOAD, compiled, newest_loader, with_our_tracing_layer, with_zel,
};

fn suite(loader: &Loader) -> Result<Run, Missing> {
    Ok(Run::new(compiled("zel", SUITE, &[])?)
        .loader(loader)
        .softgpu("newest"))
}

fn exports(library: &Path) -> Result<BTreeSet<String>, Missing> {
    let listed = Run::new(program("nm")?)
        .args(["--dynamic", "--defined-only", "--just-symbols"])
        .arg(library);
    let listed = listed.success().stdout;
    Ok(listed
        .lines()
        .filter(|it| it.starts_with("ze"))
        .map(Into::into)
        .collect())
}

#[test]
fn suite_gives_the_same_on_both_layers_under_each_loader() {
    for loader in need!(stack::loaders()) {
        let dir = scratch();
        let ours = with_our_tracing_layer(&loader, dir.path(), |_| {});
        let [intels, ours] = [&loader, &ours].map(|it| suite(it).unwrap());
        let mut cases = Vec::from_iter(
            COMMON
                .into_iter()
                .chain(["registers"])
                .map(|it| (it, "1", "newest")),
        );
        if !["1.8.12", "1.9.9"].contains(&loader.version) {
            cases.push(("switched_on_late", "0", "newest"));
        }
        if ["1.29.0", "1.33.1"].contains(&loader.version) {
            cases.extend([
                ("returned_handle", "1", "newest"),
                ("missing_function", "1", "24.35"),
            ]);
        }
        for (case, variable, persona) in cases {
            let printed = |run: &Run| {
                let run = run
                    .clone()
                    .arg(case)
                    .env("ZE_ENABLE_TRACING_LAYER", variable);
                run.softgpu(persona).success().stdout
            };
            assert_eq!(
                printed(&ours),
                printed(&intels),
                "{case} under {}",
                loader.version
            );
        }
        for case in OURS_ONLY {
            with_zel(ours.clone().arg(case)).success();
        }
    }
}

#[test]
fn suite_passes_on_the_real_driver() {
    let real = need!(RealDriver::current());
    let run = Run::new(need!(compiled("zel", SUITE, &[]))).real_driver(&real);
    for case in ["order", "arguments", "enabled_again_in_a_call"] {
        run.clone().arg(case).exec(["--tracing-layer"]).success();
    }
}

#[test]
fn ours_goes_on_where_intels_gets_stuck_or_deadlocks() {
    let run = with_zel(need!(suite(&need!(newest_loader()))));
    assert_eq!(
        run.clone()
            .arg("enabled_again_in_a_call")
            .output()
            .status
            .code(),
        Some(1)
    );
    // The number is of the seconds until an alarm ends the program.
    for case in [
        "destroyed_in_its_callback",
        "destroyed_beside_a_blocked_call",
    ] {
        assert_eq!(
            run.clone().args([case, "1"]).output().status.signal(),
            Some(libc::SIGALRM)
        );
        run.clone().arg(case).exec(["--tracing-layer"]).success();
    }
}

#[test]
fn ours_exports_all_that_any_of_intels_does() {
    let ours = need!(exports(&build::debug(Artefact::Cdylib("ze_tracing_layer"))));
    for loader in need!(stack::loaders()) {
        let intels = need!(exports(&loader.lib.join("libze_tracing_layer.so.1")));
        assert!(intels.len() > 150);
        assert_eq!(Vec::from_iter(intels.difference(&ours)), [""; 0]);
    }
}

/// A tool that prints the name of each call and its result.
fn printer(loader: &Loader) -> Result<String, Missing> {
    let known = exports(&loader.library())?;
    let (mut callbacks, mut registers) = (String::new(), String::new());
    for &id in ApiId::ALL {
        let register = id.zel_register().map(|it| it.to_str().unwrap());
        if let Some(register) = register.filter(|&it| known.contains(it)) {
            writeln!(callbacks, "static void on_{id}(void *p, int r, void *d, void **s) {{ printf(\"{id} %#x\\n\", r); }}").unwrap();
            writeln!(
                registers,
                "int {register}(void *, int, void *); {register}(tracer, 1, on_{id});"
            )
            .unwrap();
        }
    }
    Ok(format!(
        "{WORKLOAD}\n#include <layers/zel_tracing_api.h>\n{callbacks}
        __attribute__((constructor)) static void start(void) {{
            zel_tracer_desc_t desc = {{.pUserData = &desc}};
            zel_tracer_handle_t tracer;
            if (zeInit(0) || zelTracerCreate(&desc, &tracer)) exit(1);
            {registers}
            zelTracerSetEnabled(tracer, 1);
        }}"
    ))
}

#[test]
fn a_tool_sees_the_same_calls_on_both_layers() {
    let dir = scratch();
    for loader in need!(stack::loaders()) {
        let program = need!(stack::compile_c(&need!(printer(&loader)), dir.path()));
        for personas in [&["newest"][..], &["25.40", "24.35"]] {
            let run = with_zel(Run::new(&program).loader(&loader).softgpus(personas));
            let (intels, ours) = (
                run.success().stdout,
                run.exec(["--tracing-layer"]).success().stdout,
            );
            assert!(
                intels.contains("zeCommandListAppendLaunchKernel 0\n"),
                "{intels}"
            );
            assert_eq!(ours, intels, "{personas:?} under {}", loader.version);
        }
    }
}

#[test]
fn newer_function_is_unsupported_and_a_newer_table_passes_through() {
    let (dir, loader) = (scratch(), need!(newest_loader()));
    let run = need!(suite(&loader)).arg("newer_function");
    let known = |name: &String| {
        ApiId::ALL
            .iter()
            .any(|id| id.zel_register().is_some_and(|it| it.to_str() == Ok(name)))
    };
    let names = need!(exports(&loader.library())).into_iter();
    let mut newer = names
        .filter(|it| it.ends_with("RegisterCallback") && !it.contains("Extension") && !known(it));
    if let Some(name) = newer.next() {
        run.clone()
            .env("REGISTER", name)
            .exec(["--tracing-layer"])
            .success();
    }

    // These names are in no spec. They keep their hashes, so the dynamic linker still finds them.
    const REGISTER: &str = "zelTracerNDmFreeRegisterCallback";
    let rename = |bytes: &mut [u8]| {
        for (old, new) in [
            ("zelTracerMemFreeRegisterCallback", REGISTER),
            ("zeGetEventProcAddrTable", "zeGetEwDntProcAddrTable"),
        ] {
            for at in 0..bytes.len() {
                if bytes[at] == b'z' && bytes[at..].starts_with(old.as_bytes()) {
                    bytes[at..][..old.len()].copy_from_slice(new.as_bytes());
                }
            }
        }
    };
    let later = with_our_tracing_layer(&loader, dir.path(), rename);
    let run = with_zel(need!(suite(&later))).env("REGISTER", REGISTER);
    run.clone().arg("newer_function").success();
    // Both layers of ours then answer the loader's `dlsym`.
    let trace = Trace::default();
    run.arg("newer_function")
        .recorded(&trace, &["--host-only"])
        .success();
    assert_eq!(trace.calls()["zeContextCreate"], 1);
}

#[test]
fn a_process_with_no_tracer_works_as_with_intels_layer() {
    let (dir, program) = (scratch(), need!(compiled("workload", WORKLOAD, &[])));
    let ours = with_our_tracing_layer(&need!(newest_loader()), dir.path(), |_| {});
    let outcome = Run::new(program)
        .loader(&ours)
        .softgpus(&["newest", "24.35"])
        .success();
    assert_eq!(
        (outcome.stdout.matches(": ok\n").count(), &*outcome.stderr),
        (2, "")
    );
}

/// The tracing layer leaves its own functions in the slots that an old driver does not fill.
#[test]
fn missing_function_is_refused_under_the_recorder_and_either_tracing_layer() {
    let (legacy, program) = (
        need!(RealDriver::legacy()),
        need!(compiled("zel", SUITE, &[])),
    );
    let run = with_zel(Run::new(program).real_driver(&legacy)).args(["missing_function", "1"]);
    for options in [&[][..], &["--tracing-layer"]] {
        let trace = Trace::default();
        let dir = trace.path();
        let words = [
            &["run", "--host-only", "-o", dir.to_str().unwrap()],
            options,
            &["--"],
        ]
        .concat();
        run.clone().inside(zetrace::binary(), words).success();
        assert_eq!(trace.calls()["zeDeviceSynchronize"], 2);
    }
}
