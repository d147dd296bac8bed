//! From Level Zero's build flags to OpenCL's options.

use std::ffi::CString;

/// Level Zero's flag has the same name after `-ze-`.
const SHARED: [&str; 10] = [
    "denorms-are-zero",
    "fast-relaxed-math",
    "finite-math-only",
    "fp32-correctly-rounded-divide-sqrt",
    "mad-enable",
    "no-signed-zeros",
    "opt-disable",
    "single-precision-constant",
    "uniform-work-group-size",
    "unsafe-math-optimizations",
];

/// Flags that only tune Intel's GPU compiler are left out, as that compiler passes over those that it does not know.
pub(super) fn translate(flags: &str) -> CString {
    let mut options = Vec::new();
    for flag in flags.split_whitespace() {
        match flag.strip_prefix("-ze-") {
            Some("opt-level=0" | "opt-level=O0") => options.push("-cl-opt-disable".to_owned()),
            Some(name) if SHARED.contains(&name) => options.push(format!("-cl-{name}")),
            Some(_) => {}
            None if flag.starts_with("-cl-intel-") || flag.starts_with("-cl-std=") => {}
            None if flag.starts_with("-cl-") || flag == "-g" => options.push(flag.to_owned()),
            None => {}
        }
    }
    CString::new(options.join(" ")).unwrap_or_default()
}

#[test]
fn only_what_opencl_knows_is_passed_on() {
    let flags = "-ze-opt-level=0 -ze-opt-level=2\t-g -ze-mad-enable -cl-finite-math-only \
                 -cl-intel-256-GRF-per-thread -igc_opts 'A=1' -ze-opt-large-register-file";
    let options = c"-cl-opt-disable -g -cl-mad-enable -cl-finite-math-only";
    assert_eq!(&*translate(flags), options);
}
