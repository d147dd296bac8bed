//! `zetrace completions` and `zetrace man`, since `cargo install` installs only a binary, and the manual's page on the command line.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

/// Print a script that completes zetrace's commands in a shell
#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self, mut zetrace: clap::Command) -> Result<()> {
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut zetrace, "zetrace", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

/// Write the man pages of zetrace and of each command
#[derive(clap::Args)]
pub(crate) struct Man {
    /// Where to put them, such as ~/.local/share/man/man1
    dir: PathBuf,
}

impl Man {
    pub(crate) fn run(self, zetrace: clap::Command) -> Result<()> {
        fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(zetrace, &self.dir))
            .with_context(|| format!("cannot write man pages into {:?}", self.dir))
    }
}

/// Prints `docs/reference/command-line.md`.
pub(crate) fn write_markdown(mut zetrace: clap::Command) -> Result<()> {
    zetrace.build();
    let mut out = io::stdout().lock();
    writeln!(out, "# zetrace's command line\n")?;
    writeln!(
        out,
        "<!-- Generated: `cargo run -q -p zetrace -- markdown > docs/reference/command-line.md` -->\n"
    )?;
    writeln!(
        out,
        "The exit status is 0 for done, 1 for failed and 2 for wrong usage. Once `run` or `exec` has started the program, zetrace ends as the program does."
    )?;
    for command in zetrace.get_subcommands_mut() {
        if command.is_hide_set() || command.get_name() == "help" {
            continue;
        }
        let usage = command.render_usage().to_string().replace("Usage: ", "");
        let about = command.get_about().unwrap_or_default();
        writeln!(
            out,
            "\n## {}\n\n{about}.\n\n```text\n{usage}\n```\n",
            command.get_name()
        )?;
        writeln!(out, "| Argument | Meaning |\n|---|---|")?;
        for argument in command
            .get_arguments()
            .filter(|it| it.get_id() != "help" && !it.is_hide_set())
        {
            writeln!(
                out,
                "| {} |",
                describe(argument)
                    .map(|it| it.replace('|', "\\|"))
                    .join(" | ")
            )?;
        }
    }
    Ok(())
}

/// How an argument is written, and what it means.
fn describe(argument: &clap::Arg) -> [String; 2] {
    let short = argument.get_short().map(|it| format!("`-{it}`, "));
    let mut meaning = argument.get_help().unwrap_or_default().to_string();
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values = values.iter().filter(|it| !it.is_hide_set());
        let values = Vec::from_iter(values.map(|it| format!("`{}`", it.get_name())));
        if !values.is_empty() {
            meaning += &format!(" [values: {}]", values.join(", "));
        }
        if let [default] = argument.get_default_values() {
            meaning += &format!(" [default: {}]", default.display());
        }
    }
    [
        format!("{}`{argument}`", short.unwrap_or_default()),
        meaning,
    ]
}
