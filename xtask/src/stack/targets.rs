//! Foreign targets for a toolchain that lacks them, in a sysroot of our own.

use std::path::Path;

use anyhow::{Context, Result};
use level_zero_tests::stack::{self, THIRTY_TWO_BIT, WINDOWS};
use xshell::{Shell, cmd};

use super::packages::conda;

/// Whether both targets exist for the compiler in use, which an update of Rust changes.
pub(super) fn usable() -> bool {
    stack::sysroot(WINDOWS).is_ok() && stack::sysroot(THIRTY_TWO_BIT).is_ok()
}

pub(super) fn install(sh: &Shell) -> Result<()> {
    fill(sh).with_context(|| {
        format!("no private sysroot; try `rustup target add {WINDOWS} {THIRTY_TWO_BIT}`")
    })
}

fn fill(sh: &Shell) -> Result<()> {
    let (sysroot, release) = (stack::private_sysroot(), stack::rustc_release());
    sh.remove_path(&sysroot)?;
    if stack::toolchain_sysroot(WINDOWS).is_none() {
        // The package is plain data, but asks to be installed on Windows.
        let _windows = sh.push_env("CONDA_OVERRIDE_WIN", "10");
        conda(sh, &format!("rust-std-{WINDOWS}={release}"), &sysroot)?;
    }
    if stack::toolchain_sysroot(THIRTY_TWO_BIT).is_none() {
        let scratch = tempfile::tempdir()?;
        let source = scratch.path().join("source");
        conda(sh, &format!("rust-src={release}"), &source)?;
        check_core(sh, &source.join("lib/rustlib/src/rust/library"), &sysroot)?;
    }
    Ok(())
}

/// Compiles the metadata of `core`, which is all that checking a `no_std` crate needs.
fn check_core(sh: &Shell, library: &Path, sysroot: &Path) -> Result<()> {
    let out = &sysroot.join(format!("lib/rustlib/{THIRTY_TWO_BIT}/lib"));
    sh.create_dir(out)?;
    let rustc = |name: &str| {
        cmd!(sh, "rustc --crate-name {name} --target {THIRTY_TWO_BIT}")
            .args(["--crate-type=rlib", "--edition=2024", "--emit=metadata"])
            .args(["--cap-lints=allow", "-Zforce-unstable-if-unmarked"])
            .args([Path::new("--sysroot"), sysroot, Path::new("--out-dir"), out])
            // The standard library uses unstable features, even in a stable release.
            .env("RUSTC_BOOTSTRAP", "1")
            .quiet()
    };
    rustc("core").arg(library.join("core/src/lib.rs")).run()?;
    // Every crate depends on this one, but only a linker looks inside.
    let builtins = "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]";
    Ok(rustc("compiler_builtins").arg("-").stdin(builtins).run()?)
}
