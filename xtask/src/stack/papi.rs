//! PAPI's `intel_gpu` component and its own test programs, built from Debian's source package.

use std::path::Path;

use anyhow::{Result, ensure};
use level_zero_tests::stack;
use xshell::{Shell, cmd};

use super::packages::{debian_file, require};

const TARBALL: &str = "pool/main/p/papi/papi_7.2.0.orig.tar.gz";
const SHA256: &str = "f806e77e8cd08a0d3e4c002d8a8d3fefc64840ff663c2ac46bd66398c779c6db";
const PROGRAMS: [&str; 3] = ["gpu_metric_list", "gpu_metric_read", "gpu_query_gemm"];
/// PAPI passes structs whose `stype` and `pNext` it has not written. With this, they are zeros in every run.
const ZEROED: &str = "-ftrivial-auto-var-init=zero";

/// It needs the parts `intel` and `loaders`. The source is not changed.
pub(super) fn install(sh: &Shell, dest: &Path) -> Result<()> {
    let advice = "on Debian, install g++ and make";
    let make = require("make", advice)?;
    let [cc, cxx] = [require("cc", advice)?, require("c++", advice)?];
    let [cc, cxx] =
        [("CC", cc), ("CXX", cxx)].map(|(name, it)| format!("{name}={} {ZEROED}", it.display()));
    let (headers, loader) = (
        stack::headers()?.join(".."),
        stack::loader(stack::LOADERS[0])?.lib,
    );

    let work = tempfile::tempdir()?;
    let _in_work = sh.push_dir(work.path());
    debian_file(sh, TARBALL, SHA256, &work.path().join("papi.tar.gz"))?;
    cmd!(sh, "tar --extract --strip-components=1 --file=papi.tar.gz")
        .quiet()
        .run()?;
    let _in_source = sh.push_dir("src");
    let run = |command: xshell::Cmd<'_>| {
        let command = command
            .env("INTEL_L0_HEADERS", &headers)
            .env("INTEL_L0_LIB64", &loader);
        let output = command.quiet().ignore_status().output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "cannot build PAPI:\n{said}");
        Ok(())
    };
    let only_the_gpu = [
        "--with-components=intel_gpu",
        "--disable-cpu",
        "--disable-fortran",
        "--with-sysdetect=no",
        "--with-libsde=no",
        "--with-shared-lib=no",
    ];
    run(cmd!(sh, "./configure {only_the_gpu...}"))?;
    run(cmd!(sh, "{make} --jobs=2 {cc} {cxx} libpapi.a"))?;
    let _in_tests = sh.push_dir("components/intel_gpu/tests");
    let libraries = "LDFLAGS=-ldl -lstdc++ -Wl,--allow-shlib-undefined";
    run(cmd!(
        sh,
        "{make} --jobs=2 {cc} {cxx} {libraries} {PROGRAMS...}"
    ))?;

    sh.remove_path(dest)?;
    sh.create_dir(dest)?;
    let for_clients = [
        "../../../libpapi.a",
        "../../../papi.h",
        "../../../papiStdEventDefs.h",
        "../../../papi_components_config_event_defs.h",
    ];
    for file in PROGRAMS.into_iter().chain(["gemm.spv"]).chain(for_clients) {
        sh.copy_file(file, dest)?;
    }
    Ok(())
}
