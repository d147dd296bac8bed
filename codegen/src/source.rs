//! Where the spec comes from: a folder, a git repository, a stored snapshot, or the pin.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use level_zero_spec::{Diagnostic, Options, Reading, Snapshot, Version};

/// The command-line flags that choose a release of the spec.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Source {
    /// A checkout of the spec, its `scripts` folder, a git URL, or a stored snapshot [default: the pin]
    #[arg(long, value_name = "DIR|GIT_URL")]
    pub spec: Option<PathBuf>,
    /// The tag to fetch from a git URL, or the release that a folder holds
    #[arg(long, requires = "spec")]
    pub tag: Option<String>,
    /// Leave out what is newer than this version [default: the release's own]
    #[arg(long, value_name = "X.Y")]
    pub api_version: Option<Version>,
}

/// Why a [`Source`] gave no snapshot.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[doc(hidden)]
pub enum SourceError {
    /// The spec, or the way to it, is at fault.
    #[error(transparent)]
    Spec(#[from] Diagnostic),
    /// A file or a program could not be used.
    #[error("cannot {0}")]
    Io(String, #[source] io::Error),
}

impl Source {
    /// Reads the chosen release, or takes it from `pinned` if none was chosen.
    pub fn load(
        &self,
        pinned: impl FnOnce() -> Result<Snapshot, Diagnostic>,
        mut warn: impl FnMut(&Diagnostic),
    ) -> Result<Snapshot, SourceError> {
        if let Some(reading) = self.read()? {
            reading.warnings.iter().for_each(warn);
            return Ok(reading.snapshot);
        }
        let Some(stored) = &self.spec else {
            return self.narrow(pinned()?);
        };
        let name = stored.display().to_string();
        let json =
            fs::read_to_string(stored).map_err(|it| SourceError::Io(format!("read {name}"), it))?;
        let snapshot = self.narrow(Snapshot::from_json(&name, &json)?)?;
        if let Some(warning) = snapshot.withdrawn_slot_order() {
            warn(&warning);
        }
        Ok(snapshot)
    }

    /// Reads the chosen release's YAML. The pin and a stored snapshot have none.
    pub fn read(&self) -> Result<Option<Reading>, SourceError> {
        let is_stored = |it: &Path| {
            it.is_file()
                && it
                    .extension()
                    .is_some_and(|it| it.eq_ignore_ascii_case("json"))
        };
        let Some(spec) = self.spec.as_deref().filter(|it| !is_stored(it)) else {
            return Ok(None);
        };
        let mut options = Options::default();
        options.api_version = self.api_version;
        options.tag = self.tag.clone().or_else(|| described(spec));
        let fetched = is_url(spec).then(|| self.fetch(spec)).transpose()?;
        let dir = fetched.as_ref().map_or(spec, |it| it.path());
        Ok(Some(level_zero_spec::read(dir, &options)?))
    }

    fn narrow(&self, snapshot: Snapshot) -> Result<Snapshot, SourceError> {
        Ok(match self.api_version {
            Some(version) => snapshot.up_to(version)?,
            None => snapshot,
        })
    }

    fn fetch(&self, url: &Path) -> Result<tempfile::TempDir, SourceError> {
        let no_tag =
            || Diagnostic::new("a git URL needs a tag").help("pass --tag, such as --tag v1.17.24");
        let tag = self.tag.as_ref().ok_or_else(no_tag)?;
        let dir = tempfile::tempdir()
            .map_err(|it| SourceError::Io("make a temporary folder".into(), it))?;
        let mut clone = Command::new("git");
        clone.args([
            "clone",
            "--quiet",
            "--depth=1",
            &format!("--branch={tag}"),
            "--",
        ]);
        let output = clone
            .arg(url)
            .arg(dir.path())
            .env("GIT_TERMINAL_PROMPT", "0")
            .output();
        let output = output.map_err(|error| SourceError::Io("run git".into(), error))?;
        if !output.status.success() {
            let cause = String::from_utf8_lossy(&output.stderr)
                .trim()
                .replace('\n', " ");
            let message = format!("cannot fetch {tag} from {}: {cause}", url.display());
            return Err(Diagnostic::new(message).into());
        }
        Ok(dir)
    }
}

/// Whether it is `scheme://…` or `user@host:…`, or a repository with no files checked out.
fn is_url(spec: &Path) -> bool {
    let text = spec.to_string_lossy();
    let remote = text.contains("://")
        || text
            .split_once(':')
            .is_some_and(|(host, _)| host.contains('@'));
    (remote && !spec.exists()) || (spec.join("HEAD").is_file() && spec.join("objects").is_dir())
}

/// The latest tag of a git checkout of the spec.
fn described(spec: &Path) -> Option<String> {
    let roots = [
        Some(spec.to_owned()),
        spec.ends_with("scripts").then(|| spec.join("..")),
    ];
    let root = roots
        .into_iter()
        .flatten()
        .find(|root| root.join(".git").exists())?;
    let output = Command::new("git")
        .args(["describe", "--tags", "--abbrev=0"])
        .current_dir(root)
        .output();
    let tag = String::from_utf8(output.ok().filter(|it| it.status.success())?.stdout).ok()?;
    Some(tag.trim().to_owned())
}
