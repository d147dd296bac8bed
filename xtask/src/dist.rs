//! `cargo xtask dist`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use level_zero_tests::build::{self, Artefact};
use xshell::cmd;

const CODEGEN: &str = "level-zero-codegen";

/// Each package, what it builds, and the path for that.
///
/// Each layer has a folder of its own, so that `lib` on a search path replaces no layer of Intel's.
const BUILT: [(&str, Artefact, &str); 7] = [
    ("zetrace", Artefact::Bin("zetrace"), "bin/zetrace"),
    (CODEGEN, Artefact::Bin(CODEGEN), "bin/level-zero-codegen"),
    (
        "level-zero-softgpu",
        Artefact::Cdylib("ze_softgpu"),
        "lib/libze_softgpu.so",
    ),
    (
        "level-zero-tracing-layer",
        Artefact::Cdylib("ze_tracing_layer"),
        "lib/level-zero-rs/tracing-layer/libze_tracing_layer.so.1",
    ),
    (
        "level-zero-zet-tracer",
        Artefact::Cdylib("ze_zet_tracer"),
        "lib/level-zero-rs/zet-tracer/libze_validation_layer.so.1",
    ),
    (
        "level-zero-capi",
        Artefact::Cdylib("level_zero_rs"),
        "lib/liblevel_zero_rs.so.1",
    ),
    (
        "level-zero-capi",
        Artefact::Staticlib("level_zero_rs"),
        "lib/liblevel_zero_rs.a",
    ),
];

/// The files of `capi/library/share` without their `.in`, and the folder for each.
const PACKAGE_FILES: [(&str, &str); 3] = [
    ("level-zero-rs.pc", "lib/pkgconfig"),
    ("level-zero-rs-config.cmake", "lib/cmake/level-zero-rs"),
    (
        "level-zero-rs-config-version.cmake",
        "lib/cmake/level-zero-rs",
    ),
];

/// Each shell, and what comes before and after a command's name where it looks below `share`.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/", ""),
    (Shell::Fish, "fish/vendor_completions.d/", ".fish"),
    (Shell::Zsh, "zsh/site-functions/_", ""),
];

const TEXTS: [&str; 4] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "NOTICE"];

/// Make a tarball of the tools, the libraries and their manuals, and print its path
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to put it, in place of target/dist
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Pack the unoptimised builds that the tests use
    #[arg(long)]
    debug: bool,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let sh = crate::shell()?;
        let out = self
            .out
            .unwrap_or_else(|| level_zero_tests::target_dir().join("dist"));
        let out = sh.create_dir(std::path::absolute(out)?)?;
        let name = format!(
            "level-zero-{}-{}-{}{}",
            env!("CARGO_PKG_VERSION"),
            std::env::consts::ARCH,
            std::env::consts::OS,
            if self.debug { "-debug" } else { "" }
        );
        // Beside the tarball, so that it can appear whole, by a rename.
        let stage =
            tempfile::tempdir_in(&out).with_context(|| format!("cannot write in {out:?}"))?;
        let (stage, top) = (stage.path(), stage.path().join(&name));

        for (package, artefact, path) in BUILT {
            eprintln!("Building {package}");
            let file = if self.debug {
                build::debug(artefact)
            } else {
                build::release(package, artefact)
            };
            let path = top.join(path);
            sh.create_dir(path.parent().unwrap_or(&top))?;
            sh.copy_file(file, path)?;
        }
        let link = top.join("lib/liblevel_zero_rs.so");
        cmd!(sh, "ln -s liblevel_zero_rs.so.1 {link}")
            .quiet()
            .run()?;
        sh.copy_file(
            "capi/library/include/level_zero_rs.h",
            sh.create_dir(top.join("include"))?,
        )?;
        for (name, folder) in PACKAGE_FILES {
            let text = sh.read_file(format!("capi/library/share/{name}.in"))?;
            sh.write_file(
                top.join(folder).join(name),
                text.replace("@VERSION@", env!("CARGO_PKG_VERSION")),
            )?;
        }

        let (zetrace, share) = (top.join("bin/zetrace"), top.join("share"));
        cmd!(sh, "{zetrace} man {share}/man/man1").quiet().run()?;
        let mut codegen = level_zero_codegen::Command::command();
        clap_mangen::generate_to(codegen.clone(), share.join("man/man1"))?;
        for (shell, before, after) in COMPLETIONS {
            let path = |command: &str| share.join(format!("{before}{command}{after}"));
            let name = shell.to_string();
            let script = cmd!(sh, "{zetrace} completions {name}").read()?;
            sh.write_file(path("zetrace"), script + "\n")?;

            let mut script = Vec::new();
            clap_complete::generate(shell, &mut codegen, CODEGEN, &mut script);
            sh.write_file(path(CODEGEN), script)?;
        }

        let texts = share.join("doc/level-zero");
        for (from, to) in [("docs", "docs"), ("capi/library/examples", "examples")] {
            let from = crate::root().join(from);
            for file in level_zero_tests::files(&from) {
                let copy = texts.join(to).join(&file);
                sh.create_dir(copy.parent().unwrap_or(&texts))?;
                sh.copy_file(from.join(file), copy)?;
            }
        }
        for text in TEXTS {
            sh.copy_file(text, &texts)?;
        }

        let file = format!("{name}.tar.gz");
        let (staged, tarball) = (stage.join(&file), out.join(file));
        // If root unpacks the tarball, its files must not belong to the builder's user id.
        let neutral = ["--sort=name", "--owner=0", "--group=0", "--mode=a+rX,go-w"];
        // Unoptimised builds are large.
        let gzip = if self.debug { "gzip -1" } else { "gzip" };
        cmd!(
            sh,
            "tar -I {gzip} -cf {staged} {neutral...} -C {stage} {name}"
        )
        .quiet()
        .run()?;
        std::fs::rename(staged, &tarball).with_context(|| format!("cannot write {tarball:?}"))?;
        crate::print(&format!("{}\n", tarball.display()))
    }
}
