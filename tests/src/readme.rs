//! Following the README's paths as a new user would.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::stack::{self, LOADERS, Loader};
use crate::{Missing, Run, TempDir};

/// The first code block in `language` below the README's heading `section`.
#[track_caller]
pub fn block(section: &str, language: &str) -> String {
    let readme = fs::read_to_string(crate::root().join("README.md"));
    let readme = readme.expect("cannot read the README");
    let find = || {
        let (_, rest) = readme.split_once(&format!("# {section}\n"))?;
        let text = rest.split("\n## ").next()?;
        let (_, rest) = text.split_once(&format!("```{language}\n"))?;
        Some(rest.split_once("```")?.0.to_owned())
    };
    find().unwrap_or_else(|| panic!("the README has no {language} block below {section:?}"))
}

/// The name and the path of each crate in a section's `[dependencies]`.
#[track_caller]
pub fn dependencies(section: &str) -> BTreeMap<String, String> {
    let block = block(section, "toml");
    let dependency = |line: &str| {
        let (name, rest) = line.split_once(" = { path = \"")?;
        Some((name.to_owned(), rest.split_once("\" }")?.0.to_owned()))
    };
    let lines = block.strip_prefix("[dependencies]\n").map(str::lines);
    let dependencies = lines.and_then(|lines| lines.map(dependency).collect());
    dependencies.unwrap_or_else(|| panic!("these are not dependencies by path:\n{block}"))
}

/// An empty folder `level-zero` that stands for the user's clone, inside a temporary folder.
#[derive(Debug)]
pub struct FakeClone {
    parent: TempDir,
    loader: Option<Loader>,
}

impl Default for FakeClone {
    fn default() -> Self {
        let (parent, loader) = (crate::scratch(), None);
        let clone = Self { parent, loader };
        fs::create_dir(clone.path()).expect("cannot create a folder");
        clone
    }
}

impl FakeClone {
    /// The folder.
    pub fn path(&self) -> PathBuf {
        self.parent.path().join("level-zero")
    }

    /// Adds `./app`, which launches the kernel `tick`, and gives the shell a loader and the software GPU.
    pub fn with_app(mut self) -> Result<Self, Missing> {
        let source = include_str!("../programs/workload.c");
        let program = stack::compile_c(source, self.parent.path())?;
        fs::rename(program, self.path().join("app")).expect("cannot move the program");
        self.loader = Some(stack::loader(LOADERS[LOADERS.len() - 1])?);
        Ok(self)
    }

    /// Prepares to run `script` in the folder, stopping at the first error.
    ///
    /// Cargo would take minutes. So the script may run only `cargo COMMAND…`, and `replacement` runs in its place.
    #[track_caller]
    pub fn shell(&self, script: &str, command: &str, replacement: &str) -> Run {
        let cargo = format!(
            r#"cargo() {{ case "$*" in "{command}"*) {replacement} ;; *) echo "unexpected: cargo $*" >&2; exit 1 ;; esac; }}"#
        );
        let run = Run::new("sh").args(["-ec", &format!("{cargo}\n{script}")]);
        match &self.loader {
            Some(loader) => run.dir(self.path()).loader(loader).softgpu("newest"),
            None => run.dir(self.path()),
        }
    }
}
