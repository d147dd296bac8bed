//! Releases of the spec: fetched by git, or copied from a folder.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use level_zero_tests::{files, spec};
use xshell::{Shell, cmd};

use super::packages::require;

const UPSTREAM: &str = "https://github.com/oneapi-src/level-zero-spec";
const FOLDER_VARIABLE: &str = "LEVEL_ZERO_SPEC_DIR";

enum Origin {
    /// A git URL.
    Repository(String),
    /// A folder that holds `TAG/scripts` for each tag.
    Folder(PathBuf),
}

/// The releases that the tests need and the stack lacks. Moving the pin adds one.
pub(super) fn absent() -> Vec<String> {
    let mut releases = Vec::from(spec::RELEASES.map(str::to_owned));
    let pinned = spec::pinned();
    if !releases.contains(&pinned) {
        releases.push(pinned);
    }
    releases.retain(|release| spec::release(release).is_err());
    releases
}

pub(super) fn install(sh: &Shell, dir: &Path) -> Result<()> {
    let origin = match env::var_os(FOLDER_VARIABLE) {
        Some(folder) if !folder.is_empty() => Origin::Folder(std::path::absolute(folder)?),
        _ => Origin::Repository(UPSTREAM.to_owned()),
    };
    for release in absent() {
        install_tag(sh, &origin, &format!("v{release}"), dir)?;
    }
    Ok(())
}

/// Creates `dir/tag` whole, or not at all.
fn install_tag(sh: &Shell, origin: &Origin, tag: &str, dir: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(sh.create_dir(dir)?)?;
    let checkout = match origin {
        Origin::Folder(folder) => folder.join(tag),
        Origin::Repository(url) => {
            let checkout = scratch.path().join("checkout");
            clone(sh, url, tag, &checkout).with_context(|| {
                format!("cannot fetch {tag} from {url} (with no network, set {FOLDER_VARIABLE})")
            })?;
            checkout
        }
    };
    let scripts = checkout.join("scripts");
    ensure!(
        scripts.join("core").is_dir(),
        "{tag} is not a release of the spec: there is no folder {}",
        scripts.join("core").display()
    );

    // Tests copy and edit whole releases, so upstream's templates, prose and images stay behind.
    let staged = scratch.path().join(tag);
    for file in files(&scripts) {
        if file == Path::new("config.ini") || file.extension().is_some_and(|it| it == "yml") {
            let text = sh.read_binary_file(scripts.join(&file))?;
            sh.write_file(staged.join("scripts").join(file), text)?;
        }
    }
    let dest = dir.join(tag);
    fs::rename(staged, &dest).with_context(|| format!("cannot create {}", dest.display()))
}

fn clone(sh: &Shell, url: &str, tag: &str, dest: &Path) -> Result<()> {
    let git = require("git", "install it")?;
    let options = ["--quiet", "--depth=1", "--config=core.autocrlf=false"];
    let output = cmd!(
        sh,
        "{git} clone {options...} --branch={tag} -- {url} {dest}"
    )
    .env("GIT_TERMINAL_PROMPT", "0")
    .ignore_status()
    .output()?;
    let cause = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", cause.trim());
    Ok(())
}

#[cfg(test)]
mod tests {
    use level_zero_tests::{Run, need, program, scratch};

    use super::*;

    fn write_release(sh: &Shell, dir: &Path, yaml: &str) {
        for (file, text) in [
            ("scripts/config.ini", "[core]"),
            ("scripts/core/common.yml", yaml),
            ("scripts/core/INTRO.rst", "Prose"),
            ("README.md", "Prose"),
        ] {
            sh.write_file(dir.join(file), text).unwrap();
        }
    }

    /// `origin` has the tags `v1.0` and `v1.1`, and the YAML of each is its tag.
    fn assert_installs(sh: &Shell, origin: &Origin) {
        let stack = scratch();
        let dir = stack.path();
        for tag in ["v1.0", "v1.1"] {
            install_tag(sh, origin, tag, dir).unwrap();
            let yaml = sh.read_file(dir.join(tag).join("scripts/core/common.yml"));
            assert_eq!(yaml.unwrap(), tag);
            let expected = ["scripts/config.ini", "scripts/core/common.yml"];
            assert_eq!(files(&dir.join(tag)), expected.map(PathBuf::from));
        }
        let error = install_tag(sh, origin, "v1.2", dir).unwrap_err();
        assert!(error.to_string().contains("v1.2"), "{error}");
        let left = sh.read_dir(dir).unwrap();
        assert_eq!(left, [dir.join("v1.0"), dir.join("v1.1")]);
    }

    #[test]
    fn tags_are_copied_from_a_folder() {
        let (sh, folder) = (Shell::new().unwrap(), scratch());
        for tag in ["v1.0", "v1.1"] {
            write_release(&sh, &folder.path().join(tag), tag);
        }
        assert_installs(&sh, &Origin::Folder(folder.path().to_owned()));
    }

    #[test]
    fn tags_are_fetched_from_a_repository() {
        let (sh, repository) = (Shell::new().unwrap(), scratch());
        let git = Run::new(need!(program("git")))
            .dir(repository.path())
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .args(["-c", "user.name=test", "-c", "user.email=test@invalid"]);
        git.clone().arg("init").success();
        for tag in ["v1.0", "v1.1"] {
            write_release(&sh, repository.path(), tag);
            git.clone().args(["add", "."]).success();
            git.clone().args(["commit", "--message", tag]).success();
            git.clone().args(["tag", tag]).success();
        }
        let url = format!("file://{}", repository.path().display());
        assert_installs(&sh, &Origin::Repository(url));
    }
}
