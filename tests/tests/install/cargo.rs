//! `cargo package`, `cargo install` and a git dependency, from a commit of the working tree.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use level_zero_tests::{
    Missing, Run, TempDir, build, need, program, readme, root, scratch, slow_tests,
};
use serde_json::Value;

use crate::{TEXTS, assert_tools_work, read, traced};

const TOOLS: [&str; 2] = ["zetrace", "level-zero-codegen"];
const UNPUBLISHED: [&str; 3] = [
    "--exclude=xtask",
    "--exclude=level-zero-tests",
    "--exclude=level-zero-gpu-check",
];

/// One test, because the steps share what they build, and all of that must be gone for the last.
#[test]
fn git_and_packages_give_tools_that_outlive_their_sources() {
    need!(slow_tests());
    need!(packages_workspaces(
        &build::cargo().arg("--version").success().stdout
    ));
    let kept = scratch();
    let traced = need!(traced(kept.path()));
    let stranger = Stranger::new(&need!(program("git")));
    let [from_git, from_packages] = ["git", "packages"].map(|name| kept.path().join(name));

    let packages = stranger.package(&need!(program("tar")));
    stranger.install_packages(&packages, &from_packages);
    let install = stranger.install(&from_git).args(["--git", &stranger.url()]);
    install.args(TOOLS).success();
    stranger.depend_by_git();

    stranger.home.close().unwrap();
    stranger.target.close().unwrap();
    for tools in [from_git, from_packages] {
        assert_tools_work(&tools.join("bin"), &traced);
    }
}

/// Before 1.90, Cargo cannot package a crate that depends on another which is in no registry yet.
fn packages_workspaces(printed: &str) -> Result<(), Missing> {
    let mut numbers = printed
        .split([' ', '.'])
        .skip(1)
        .map(|it| it.parse::<u32>().unwrap());
    if (numbers.next(), numbers.next()) >= (Some(1), Some(90)) {
        return Ok(());
    }
    Err(Missing::new(format!(
        "Cargo 1.90 or later for `cargo package --workspace`, and this is {}",
        printed.trim_end()
    )))
}

#[test]
fn only_a_cargo_before_1_90_is_a_reason_to_skip() {
    let skips = ["1.88.0", "1.89.1", "1.90.0", "1.100.0-nightly", "2.0.0"]
        .map(|version| packages_workspaces(&format!("cargo {version} (0 2025-01-01)\n")).is_err());
    assert_eq!(skips, [true, true, false, false, false]);
}

/// Someone with a clone, and with nothing built.
struct Stranger {
    home: TempDir,
    target: TempDir,
}

impl Stranger {
    fn new(git: &Path) -> Self {
        let this = Self {
            home: scratch(),
            target: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
        };
        let git = Run::new(git).dir(this.home.path());
        let git = git.env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.clone().args(["init", "--bare", "origin.git"]).success();
        let origin = git
            .clone()
            .args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
        let origin = origin
            .args(["--git-dir=origin.git", "--work-tree"])
            .arg(root());
        origin.clone().args(["add", "--all"]).success();
        origin
            .args(["commit", "--message=The working tree"])
            .success();
        git.args(["clone", "origin.git", "clone"]).success();

        // Cargo keeps each checkout and unpacked package in its home, and trusts them by version.
        // So this home is new, and shares only the settings and the downloads.
        let real = env::var_os("CARGO_HOME").map(PathBuf::from);
        let real = real.unwrap_or_else(|| env::home_dir().unwrap().join(".cargo"));
        fs::create_dir_all(this.path("cargo/registry")).unwrap();
        for shared in ["config.toml", "registry/index", "registry/cache"] {
            if real.join(shared).exists() {
                symlink(real.join(shared), this.path("cargo").join(shared)).unwrap();
            }
        }
        this
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn url(&self) -> String {
        format!("file://{}", self.path("origin.git").display())
    }

    fn cargo(&self) -> Run {
        build::cargo()
            .dir(self.home.path())
            .env("CARGO_HOME", self.path("cargo"))
            .env("CARGO_TARGET_DIR", self.target.path())
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_PROFILE_DEV_DEBUG", "0")
    }

    fn install(&self, into: &Path) -> Run {
        self.cargo()
            .args(["install", "--locked", "--debug", "--root"])
            .arg(into)
    }

    /// Packages and verifies every crate, and gives each one's name and unpacked folder.
    fn package(&self, tar: &Path) -> Vec<(String, PathBuf)> {
        let cargo = self
            .cargo()
            .dir(self.path("clone"))
            .args(["--locked", "--offline"]);
        let package = cargo.clone().args(["package", "--workspace"]);
        package.args(UNPUBLISHED).success();

        let metadata = cargo.args(["metadata", "--no-deps", "--format-version=1"]);
        let metadata: Value = serde_json::from_str(&metadata.success().stdout).unwrap();
        let members = metadata["packages"].as_array().unwrap().iter();
        let unpack = |member: &Value| {
            let [name, version] = ["name", "version"].map(|key| member[key].as_str().unwrap());
            let file = self
                .target
                .path()
                .join(format!("package/{name}-{version}.crate"));
            Run::new(tar)
                .arg("-xf")
                .arg(file)
                .dir(self.home.path())
                .success();
            let dir = self.path(&format!("{name}-{version}"));
            assert_is_complete(member, &dir);
            (name.to_owned(), dir)
        };
        members
            .filter(|it| it["publish"].is_null())
            .map(unpack)
            .collect()
    }

    /// The packages are in no registry, so patches lead to them.
    fn install_packages(&self, packages: &[(String, PathBuf)], into: &Path) {
        let patch = |(name, dir): &(String, PathBuf)| {
            format!("--config=patch.crates-io.{name}.path={dir:?}")
        };
        let install = self.install(into).args(packages.iter().map(patch));
        for tool in TOOLS {
            let (_, dir) = packages.iter().find(|(name, _)| name == tool).unwrap();
            install
                .clone()
                .args(["--offline", "--path"])
                .arg(dir)
                .success();
        }
    }

    fn depend_by_git(&self) {
        let dir = self.path("profiler");
        let mut manifest =
            "[package]\nname = 'profiler'\nedition = '2024'\n[dependencies]\n".to_owned();
        let dependencies = readme::dependencies("Write a tracer");
        for name in dependencies
            .keys()
            .map(String::as_str)
            .chain(["zetrace-embed"])
        {
            manifest += &format!("{name} = {{ git = {:?} }}\n", self.url());
        }
        let tracer = readme::block("Write a tracer", "rust");
        let hollow = "fn main() { let _: &[u8] = zetrace_embed::cdylib!(absent); }";
        fs::create_dir_all(dir.join("src/bin")).unwrap();
        fs::write(dir.join("Cargo.toml"), manifest).unwrap();
        fs::write(dir.join("src/main.rs"), tracer).unwrap();
        fs::write(dir.join("src/bin/hollow.rs"), hollow).unwrap();
        // The versions that are built already.
        fs::copy(self.path("clone/Cargo.lock"), dir.join("Cargo.lock")).unwrap();

        let cargo = self.cargo().dir(dir);
        let ran = cargo.clone().args(["run", "--bin=profiler"]).success();
        let is_call = |line: &str| line.starts_with("zeDeviceGet(") && line.ends_with("= SUCCESS");
        assert!(ran.stdout.lines().any(is_call), "{ran}");

        let hollow = cargo.args(["build", "--offline", "--bin=hollow"]).output();
        assert!(
            hollow
                .stderr
                .contains("cannot find the shared library of `absent`"),
            "{hollow}"
        );
    }
}

fn assert_is_complete(member: &Value, dir: &Path) {
    for key in ["description", "license", "rust_version", "readme"] {
        assert!(member[key].is_string(), "{dir:?} has no {key}");
    }
    for key in ["keywords", "categories"] {
        assert!(member[key][0].is_string(), "{dir:?} has no {key}");
    }
    let [readme, legal @ ..] = TEXTS;
    let title = format!("# {}", member["name"].as_str().unwrap());
    assert!(
        read(&dir.join(readme)).lines().any(|line| line == title),
        "{dir:?}"
    );
    for name in legal {
        let text = read(&root().join(name));
        assert!(
            read(&dir.join(name)).contains(text.trim()),
            "{name} of {dir:?}"
        );
    }
    for file in level_zero_tests::files(dir) {
        if file.extension().is_some_and(|it| it == "rs") {
            let needs_harness = read(&dir.join(&file)).contains("level_zero_tests");
            assert!(
                !needs_harness,
                "{file:?} cannot build in {dir:?}; exclude it"
            );
        }
    }
}
