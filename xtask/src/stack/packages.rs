//! Unpacking packages into a folder, with no root and no change to the system.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use xshell::{Shell, cmd};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Finds a program, or says what to do about its absence.
pub(super) fn require(name: &str, advice: &str) -> Result<PathBuf> {
    level_zero_tests::program(name).map_err(|missing| anyhow!("{missing}: {advice}"))
}

/// Unpacks the space-separated `packages` of a Debian suite, without their dependencies.
pub(super) fn debian(sh: &Shell, suite: &str, packages: &str, dest: &Path) -> Result<()> {
    let advice = "this part needs a Debian system or container";
    let (apt, dpkg) = (require("apt-get", advice)?, require("dpkg-deb", advice)?);
    ensure!(Path::new(KEYRING).exists(), "needs {KEYRING}: {advice}");

    let uris = cmd!(sh, "{apt} --print-uris update").quiet().read()?;
    let mirror = mirror(&uris).with_context(|| format!("apt has no Debian mirror: {advice}"))?;

    let state = tempfile::tempdir()?;
    let _in_state = sh.push_dir(state.path());
    let source = format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n");
    sh.write_file("sources.list", source)?;
    sh.create_dir("lists/partial")?;
    sh.create_dir("empty")?;
    let (state, user) = (state.path().display(), cmd!(sh, "id -un").quiet().read()?);
    let options = &[
        format!("Dir::State::Lists={state}/lists"),
        format!("Dir::Etc::SourceList={state}/sources.list"),
        format!("Dir::Etc::SourceParts={state}/empty"),
        format!("Dir::Cache={state}/empty"),
        // Apt's own user could not enter our private folder.
        format!("APT::Sandbox::User={user}"),
        "APT::Update::Error-Mode=any".to_owned(),
        "Acquire::Languages=none".to_owned(),
    ]
    .map(|option| format!("--option={option}"));
    cmd!(sh, "{apt} -qq {options...} update").quiet().run()?;

    let _in_debs = sh.push_dir(sh.create_dir("debs")?);
    let packages = packages.split_whitespace();
    let packages = packages.map(|name| format!("{name}/{suite}"));
    let download = cmd!(sh, "{apt} -qq {options...} download {packages...}");
    download.quiet().run()?;
    sh.create_dir(dest)?;
    for deb in sh.read_dir(".")? {
        cmd!(sh, "{dpkg} --extract {deb} {dest}").quiet().run()?;
    }
    Ok(())
}

/// Fetches one file of Debian's archive, which must have this checksum.
pub(super) fn debian_file(sh: &Shell, path: &str, sha256: &str, dest: &Path) -> Result<()> {
    let advice = "this part needs a Debian system or container";
    let apt = require("apt-get", advice)?;
    let uris = cmd!(sh, "{apt} --print-uris update").quiet().read()?;
    let mirror = mirror(&uris).with_context(|| format!("apt has no Debian mirror: {advice}"))?;
    let user = cmd!(sh, "id -un").quiet().read()?;
    let helper = cmd!(
        sh,
        "/usr/lib/apt/apt-helper -qq --option=APT::Sandbox::User={user}"
    );
    let (uri, sum) = (format!("{mirror}/{path}"), format!("SHA256:{sha256}"));
    Ok(helper
        .args(["download-file", &uri])
        .arg(dest)
        .arg(sum)
        .quiet()
        .run()?)
}

/// The main archive among the addresses that apt would fetch.
fn mirror(uris: &str) -> Option<&str> {
    uris.lines()
        .filter_map(|line| Some(line.strip_prefix('\'')?.split_once("/dists/")?.0))
        .find(|archive| archive.ends_with("/debian"))
}

/// Makes `dest` an environment that holds one package of conda-forge.
pub(super) fn conda(sh: &Shell, package: &str, dest: &Path) -> Result<()> {
    let mamba = require("micromamba", "see https://mamba.readthedocs.io")?;
    sh.remove_path(dest)?;
    let create = cmd!(sh, "{mamba} create --quiet --yes --prefix {dest} {package}");
    let channel = ["--override-channels", "--channel", "conda-forge"];
    Ok(create.args(channel).quiet().run()?)
}

#[test]
fn mirror_is_the_main_archive_not_the_security_one() {
    let uris = "'http://a.example/debian-security/dists/x/InRelease' f 0\n\
                'http://b.example/pub/debian/dists/x/InRelease' f 0";
    assert_eq!(mirror(uris), Some("http://b.example/pub/debian"));
    assert_eq!(mirror("'http://a.example/ubuntu/dists/x/InRelease'"), None);
}
