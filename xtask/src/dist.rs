//! `cargo xtask dist`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use level_zero_tests::build::{self, Artefact};
use xshell::cmd;

const CODEGEN: &str = "level-zero-codegen";

/// Each package, what it builds, and the folder for that.
const BUILT: [(&str, Artefact, &str); 3] = [
    ("zetrace", Artefact::Bin("zetrace"), "bin"),
    (CODEGEN, Artefact::Bin(CODEGEN), "bin"),
    ("level-zero-softgpu", Artefact::Cdylib("ze_softgpu"), "lib"),
];

/// Each shell, and what comes before and after a command's name where it looks below `share`.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/", ""),
    (Shell::Fish, "fish/vendor_completions.d/", ".fish"),
    (Shell::Zsh, "zsh/site-functions/_", ""),
];

const TEXTS: [&str; 4] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "NOTICE"];

/// Make a tarball of the tools, the software GPU and their manuals, and print its path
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

        for (package, artefact, folder) in BUILT {
            eprintln!("Building {package}");
            let file = if self.debug {
                build::debug(artefact)
            } else {
                build::release(package, artefact)
            };
            sh.copy_file(file, sh.create_dir(top.join(folder))?)?;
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
        let pages = sh.create_dir(texts.join("docs"))?;
        for page in sh.read_dir("docs")? {
            sh.copy_file(page, &pages)?;
        }
        for text in TEXTS {
            sh.copy_file(text, &texts)?;
        }

        let file = format!("{name}.tar.gz");
        let (staged, tarball) = (stage.join(&file), out.join(file));
        // Whoever unpacks it as root must not get files that the builder's id may change.
        let neutral = ["--sort=name", "--owner=0", "--group=0", "--mode=a+rX,go-w"];
        cmd!(sh, "tar -czf {staged} {neutral...} -C {stage} {name}")
            .quiet()
            .run()?;
        std::fs::rename(staged, &tarball).with_context(|| format!("cannot write {tarball:?}"))?;
        crate::print(&format!("{}\n", tarball.display()))
    }
}
