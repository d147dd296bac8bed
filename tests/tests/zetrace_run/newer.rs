//! Loaders that have functions and tables beyond the pinned spec.

use std::fs;
use std::path::PathBuf;

use level_zero::{ApiId, LevelZero, Mechanism, Tracer, ze};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::layer::LayerFolder;
use level_zero_tests::stack::{self, Loader};
use level_zero_tests::zetrace::{Trace, zetrace};
use level_zero_tests::{Missing, Run, TempDir, isolated, need, scratch};
use serde_json::{Value, json};

use crate::{HOST_ONLY, assert_has, compile, newest_loader, opener, polls, traced};

/// What loader 1.33.1 has and loader 1.32 lacks.
const ADDED_IN_1_18: [&str; 11] = [
    "zeCommandListAppendSignalEventWithParameters",
    "zeCommandListAppendWaitOnEventsWithParameters",
    "zeCommandQueueSetPriorityExt",
    "zeDeviceGetCompilerInfo",
    "zeGraphGetIdExt",
    "zeGraphPauseCaptureExt",
    "zeGraphResumeCaptureExt",
    "zeKernelGetModuleHandle",
    "zeModuleGetDeviceHandle",
    "zesDeviceGetHealthStatusExt",
    "zesDeviceSetHealthStatusExt",
];
/// `zesLedGetState`, as [`later_loader`] calls it.
const INVENTED: &str = "zesMDdGetState";

fn unknown_in_1_33() -> Vec<&'static str> {
    let mut names = ADDED_IN_1_18.to_vec();
    names.retain(|name| ApiId::from_name(name).is_none());
    names
}

/// The newest loader and its layers, with a table and a function that no spec will ever have.
///
/// `Led` becomes `MDd`, which has the same hash, so the dynamic linker still finds the symbols.
fn later_loader() -> Result<(TempDir, Loader), Missing> {
    let (dir, real) = (scratch(), newest_loader()?);
    for entry in real.lib.read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let (from, to) = (real.lib.join(&name), dir.path().join(&name));
        if name == "libze_loader.so.1" || name == "libze_validation_layer.so.1" {
            let mut bytes = fs::read(from).unwrap();
            for old in ["zesGetLedProcAddrTable\0", "zesLedGetState\0"] {
                let (old, new) = (old.as_bytes(), old.replace("Led", "MDd"));
                for at in 0..bytes.len() {
                    if bytes[at] == b'z' && bytes[at..].starts_with(old) {
                        bytes[at..][..old.len()].copy_from_slice(new.as_bytes());
                    }
                }
            }
            fs::write(to, bytes).unwrap();
        } else {
            std::os::unix::fs::symlink(from, to).unwrap();
        }
    }
    let lib = dir.path().to_owned();
    Ok((dir, Loader { lib, ..real }))
}

/// A program that imports `function`, and calls it with null handles if it gets an argument.
fn importer(function: &str, dir: &TempDir) -> Result<PathBuf, Missing> {
    let source = format!(
        "#include <ze_api.h>
        int newer(void*, void*, void*) __asm__(\"{function}\") __attribute__((weak));
        int main(int count, char** words) {{
            uint32_t drivers = 0;
            return zeInit(0) || zeDriverGet(&drivers, 0) || (count > 1 && !newer(0, 0, 0));
        }}"
    );
    stack::compile_c(&source, dir.path())
}

fn needs(trace: &Trace) -> Value {
    let outcome = trace.command("needs").args(["--format", "json"]).success();
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[track_caller]
fn assert_named_as_missing(trace: &Trace, function: &str) {
    let report = trace.report();
    assert_eq!(report["complete"], false, "{report}");
    assert_has(&report["incomplete"].to_string(), function);
    assert_eq!(needs(trace)["unseen"], json!([function]));
    let printed = trace.command("needs").success().stdout;
    assert_has(&printed, "or later, for the functions that zetrace knows");
    assert_has(&printed, function);
}

#[test]
fn function_of_the_real_loader_is_recorded_or_named() {
    let (dir, trace, function) = (scratch(), Trace::default(), ADDED_IN_1_18[0]);
    let run = Run::new(need!(importer(function, &dir))).arg("call");
    let run = run.loader(&need!(stack::loader("1.33.1")));
    if ApiId::from_name(function).is_some() {
        // The loader answers for an empty slot itself, so no layer would see the call.
        let run = run.softgpu(&format!("newest+unsupported={function}"));
        run.recorded(&trace, HOST_ONLY).success();
        assert_eq!(trace.calls()[function], 1);
    } else {
        run.softgpu("newest").recorded(&trace, HOST_ONLY).success();
        assert_named_as_missing(&trace, function);
    }
}

#[test]
fn imported_unknown_function_makes_the_report_incomplete() {
    let (dir, (_folder, loader)) = (scratch(), need!(later_loader()));
    let run = Run::new(need!(importer(INVENTED, &dir))).loader(&loader);
    let run = run.env("LD_BIND_NOW", "1");
    for mechanism in ["layer", "zel"] {
        let (trace, run) = (Trace::default(), run.clone().softgpu("newest"));
        let outcome = run.recorded(&trace, &["--mechanism", mechanism]).success();
        assert_has(&outcome.stderr, INVENTED);
        assert_named_as_missing(&trace, INVENTED);
    }
}

#[test]
fn lazy_import_counts_only_once_it_is_called() {
    let (dir, (_folder, loader)) = (scratch(), need!(later_loader()));
    need!(opener());
    let source = format!(
        "int zeInit(int), {INVENTED}(void*, void*);
        int main(int count, char** words) {{ return zeInit(0) || (count > 1 && !{INVENTED}(0, 0)); }}"
    );
    let (file, library) = (dir.path().join("importer"), loader.library());
    let search = format!("-Wl,-rpath-link,{}", loader.lib.display());
    for (binding, words, is_complete) in [("lazy", 0, true), ("lazy", 1, false), ("now", 0, false)]
    {
        let flags = [library.to_str().unwrap(), &search, "-z", binding];
        let run = Run::new(compile(&source, &file, &flags)).args(&["call"][..words]);
        let (trace, run) = (Trace::default(), run.loader(&loader).softgpu("newest"));
        run.recorded(&trace, HOST_ONLY).success();
        assert_eq!(trace.report()["complete"], is_complete, "{binding} {words}");
    }
}

#[test]
fn unknown_function_that_is_looked_up_is_named_and_works() {
    let (dir, opener, (_folder, loader)) = (scratch(), need!(opener()), need!(later_loader()));
    let source =
        format!("int {INVENTED}(void*, void*); int later(void) {{ return {INVENTED}(0, 0); }}");
    let plugin = compile(
        &source,
        &dir.path().join("plugin.so"),
        &["-shared", "-fPIC"],
    );
    let run = Run::new(opener).args(["global", "libze_loader.so.1", "use"]);
    let run = run.loader(&loader).softgpu("24.35");

    let trace = Trace::default();
    run.clone().recorded(&trace, HOST_ONLY).success();
    assert_eq!(trace.report()["complete"], true);
    for words in [
        &["call", INVENTED][..],
        &["open", plugin.to_str().unwrap(), "call", "later"],
    ] {
        let (trace, run) = (Trace::default(), run.clone().args(words));
        let plain = run.success().stdout;
        assert_eq!(run.recorded(&trace, HOST_ONLY).success().stdout, plain);
        assert_named_as_missing(&trace, INVENTED);
    }
}

#[test]
fn unknown_function_that_a_driver_gives_by_name_is_named() {
    let (dir, opener, softgpu) = (
        scratch(),
        need!(opener()),
        level_zero_tests::softgpu::library(),
    );
    let source = format!(
        "#include <dlfcn.h>
        #include <string.h>
        static int fetch(void *driver, const char *name, void **out) {{
            *out = fetch;
            return strstr(name, \"Teleport\") ? 0 : 0x78000004;
        }}
        int zeGetDriverProcAddrTable(int version, void **table) {{
            int (*fill)(int, void **) = dlsym(dlopen({softgpu:?}, RTLD_NOW), __func__);
            int result = fill(version, table);
            table[{}] = fetch;
            return result;
        }}",
        ApiId::zeDriverGetExtensionFunctionAddress.slot().unwrap().1,
    );
    let flags = [
        "-shared",
        "-fPIC",
        "-Wl,--no-as-needed",
        softgpu.to_str().unwrap(),
    ];
    let driver = compile(&source, &dir.path().join("driver.so"), &flags);
    let run = Run::new(opener).args(["open", "libze_loader.so.1", "use"]);
    let run = run.args([
        "fetch",
        "zexTeleport",
        "fetch",
        "zexAbsent",
        "fetch",
        "ZE_extension_Teleport",
    ]);
    let (trace, run) = (Trace::default(), run.loader(&need!(newest_loader())));
    run.softgpu("24.35")
        .drivers([driver])
        .recorded(&trace, HOST_ONLY)
        .success();
    assert_named_as_missing(&trace, "zexTeleport");
}

#[test]
fn replaced_recording_forgets_the_unknown_functions() {
    let (dir, trace, (_folder, loader)) = (scratch(), Trace::default(), need!(later_loader()));
    let run = Run::new(need!(importer(INVENTED, &dir))).softgpu("newest");
    run.clone().loader(&loader).recorded(&trace, &[]).success();
    let run = run.loader(&need!(stack::loader("1.29.0")));
    run.recorded(&trace, &["--force"]).success();
    let report = trace.report();
    assert_eq!(
        (&report["complete"], &report["notes"]),
        (&json!(true), &json!([]))
    );
}

#[test]
fn unknown_table_keeps_our_layer_for_the_others() {
    let (_folder, loader) = need!(later_loader());
    for validation in ["0", "1"] {
        let run = need!(traced(&["poll", "9", "by-name", "allocate"])).loader(&loader);
        let run = run.env("ZE_ENABLE_VALIDATION_LAYER", validation);
        let (trace, rule) = (Trace::default(), "zeMemAllocDevice:error=UNKNOWN");
        run.recorded(&trace, &["--host-only", "--inject", rule])
            .success();
        assert_eq!(polls(&trace), 9);
        // The loader's tracing layer would not have seen it.
        assert!(trace.calls().contains_key("zeIntelGetDriverVersionString"));
        // This program uses no unknown function, so a note is enough.
        let report = trace.report();
        assert_eq!(report["complete"], true, "{report}");
        assert_has(&report["notes"].to_string(), INVENTED);
        assert_eq!(needs(&trace)["unseen"], json!([]));
    }
}

#[test]
fn unknown_table_keeps_a_layer_of_the_users_too() {
    let (_folder, loader) = need!(later_loader());
    let layer = LayerFolder::new(&build::debug(Artefact::Example("layer")), &loader);
    let outcome = need!(traced(&["poll", "1"])).layer(&layer).success();
    assert_has(&outcome.stderr, crate::POLL);
}

#[test]
fn doctor_names_what_it_cannot_see() {
    let (_folder, later) = need!(later_loader());
    let doctor = |loader: &Loader| {
        zetrace(["doctor", "--softgpu"])
            .loader(loader)
            .success()
            .stdout
    };
    let printed = doctor(&later);
    for name in [unknown_in_1_33(), vec![INVENTED]].concat() {
        assert_has(&printed, &format!("    {name}\n"));
    }
    assert_has(&printed, "layer: works, and sees the API up to spec");
    assert_has(&doctor(&need!(stack::loader("1.29.0"))), "sees every call");
}

#[test]
fn tracer_names_what_it_cannot_see() {
    for loader in need!(stack::loaders()) {
        let expected = match loader.version {
            "1.33.1" => unknown_in_1_33(),
            _ => Vec::new(),
        };
        let setup = |run: Run| {
            let run = run.loader(&loader).softgpu("newest");
            run.env("ZE_ENABLE_TRACING_LAYER", "1")
        };
        isolated(loader.version, setup, || {
            let lz = LevelZero::load().unwrap();
            assert_eq!(lz.unknown_functions(), expected);
            let every = || Tracer::builder().after_every(|_| ());
            let process = every().mechanism(Mechanism::Zel).attach(&lz).unwrap();
            assert_eq!(process.unknown_functions(), expected);
            // These two miss nothing that they have asked for.
            let one = Tracer::builder()
                .before(|_: &ze::DeviceGet| ())
                .whole_process();
            for builder in [every(), one] {
                assert!(builder.attach(&lz).unwrap().unknown_functions().is_empty());
            }
        });
    }
}
