//! Every signature and field type of `level-zero-sys`, beside what bindgen reads in Intel's headers.

mod facts;
mod headers;
mod source;

use std::collections::BTreeMap;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Missing, Run, need, root, scratch, spec, stack};

use facts::Facts;
use source::Source;

#[test]
fn declarations_match_the_headers_on_linux() {
    compare(&need!(intel(&[])), &need!(ours("C")));
}

/// The one target on which the headers use two calling conventions.
#[test]
fn declarations_match_the_headers_on_32_bit_windows() {
    let libc = format!("-I{}", root().join("tests/tests/bindgen/libc").display());
    let intel = need!(intel(&["--target=i686-pc-windows-msvc", &libc]));
    assert!(intel.types["ze_host_function_callback_t"].starts_with("stdcall fn"));
    compare(&intel, &need!(ours("stdcall")));
}

#[test]
fn the_notation_tells_apart_types_of_one_size() {
    let spell = |ty: &str| {
        let source = Source::bindgen(&format!(
            "type a_t = *mut _a_t; type b_t = *mut _b_t;
             use self::_e_t as e_t; use self::_f_flag_t as f_flag_t; type f_flags_t = u32;
             struct s {{ x: {ty} }}"
        ));
        Facts::of(&source, "C").fields["s.x"].clone()
    };
    for (one, other) in [
        ("*mut *const u8", "*mut *mut u8"),
        ("*const *mut u8", "*mut *mut u8"),
        ("a_t", "b_t"),
        ("e_t", "u32"),
        ("f_flags_t", "u32"),
        ("usize", "u64"),
        ("[u8; 4]", "[u8; 5]"),
        ("Option<extern \"C\" fn()>", "extern \"C\" fn()"),
        ("extern \"C\" fn(u8, i8)", "extern \"C\" fn(i8, u8)"),
    ] {
        assert_ne!(spell(one), spell(other));
    }
}

/// Reads the committed crate or, if the pin has moved on, a crate made from the headers' release.
fn ours(system: &str) -> Result<Facts, Missing> {
    let out = scratch();
    let crates = if spec::pinned() == spec::OF_HEADERS {
        root().join("generated")
    } else {
        let codegen = Run::new(build::debug(Artefact::Bin("level-zero-codegen")));
        let codegen = codegen.arg("--spec").arg(spec::release(spec::OF_HEADERS)?);
        codegen.arg("--out").arg(out.path()).success();
        out.path().to_owned()
    };
    let source = Source::generated(&crates.join("sys/src"));
    Ok(Facts::of(&source, system))
}

fn intel(clang_args: &[&str]) -> Result<Facts, Missing> {
    let dir = stack::headers()?;
    clang_sys::load().map_err(|_| Missing::new("libclang (Debian: libclang-dev)"))?;
    let bindings = headers::builder(&dir)
        .clang_args(clang_args)
        .formatter(bindgen::Formatter::None)
        .generate_comments(false)
        .layout_tests(false)
        .generate()
        .unwrap();
    let mut facts = Facts::of(&Source::bindgen(&bindings.to_string()), "C");
    // Tags are not part of the API: each has a typedef, or is the opaque target of a handle.
    let is_tag = |name: &str| name.starts_with('_') || name == "zel_component_version";
    facts.types.retain(|name, _| !is_tag(name));
    facts.fields.retain(|name, _| !is_tag(name));
    Ok(facts)
}

fn compare(intel: &Facts, ours: &Facts) {
    let mut faults = differences(&intel.functions, &ours.functions);
    faults.extend(differences(&intel.types, &ours.types));
    faults.extend(differences(&intel.fields, &ours.fields));
    // Linking such a function would fail.
    let invented = ours.functions.keys();
    let invented = invented.filter(|name| !intel.functions.contains_key(*name));
    faults.extend(invented.map(|name| format!("{name}: not in the headers")));
    // Only names reveal a swap of two parameters of one type. A `RegisterCallback` function has no
    // such pair, and we name its callback in full.
    let mut names = intel.parameters.clone();
    names.retain(|function, _| !function.ends_with("RegisterCallback"));
    faults.extend(differences(&names, &ours.parameters));
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults.join("\n")
    );

    // What gcc's table lists for the same headers, plus `ze_handle_t` and its four fields.
    let records = intel.types.values().filter(|ty| ty.contains("repr(C)"));
    let counts = (intel.functions.len(), records.count(), intel.fields.len());
    assert_eq!(counts, (823, 662 + 1, 2987 + 4));
    assert_eq!(intel.types.len(), 1880);
}

fn differences(intel: &BTreeMap<String, String>, ours: &BTreeMap<String, String>) -> Vec<String> {
    let fault = |(name, theirs): (&String, &String)| {
        let ours = ours.get(name).map_or("missing", String::as_str);
        (ours != theirs).then(|| format!("{name}\n  Intel: {theirs}\n  ours:  {ours}"))
    };
    intel.iter().filter_map(fault).collect()
}
