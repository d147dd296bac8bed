//! Finding and loading the files of a release.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::File;
use super::ddi_order::{self, DdiOrder};
use crate::{Diagnostic, Location, Namespace, Result, yaml};

/// The largest file of 1.17 has 0.1 MiB.
const MAX_FILE: u64 = 8 << 20;
/// All of 1.17 has 1 MiB.
const MAX_TOTAL: usize = 64 << 20;

/// The folder that holds `core`.
pub(super) fn scripts(dir: &Path) -> Result<PathBuf> {
    let candidates = [dir.join("scripts"), dir.to_owned()];
    let has_core = |dir: &&PathBuf| list(&dir.join("core")).is_ok_and(|names| !names.is_empty());
    let found = candidates.iter().find(has_core).ok_or_else(|| {
        let [nested, direct] = candidates
            .each_ref()
            .map(|dir| dir.join("core").join("*.yml"));
        let (dir, nested, direct) = (dir.display(), nested.display(), direct.display());
        Diagnostic::new(format!(
            "no Level Zero spec in {dir}: looked for {nested} and {direct}"
        ))
        .help("give a checkout of level-zero-spec, or its `scripts` folder")
    })?;
    found
        .canonicalize()
        .map_err(|error| unreadable(found, &error))
}

/// The name of the checkout.
pub(super) fn name(scripts: &Path) -> String {
    let checkout = scripts.parent().filter(|_| scripts.ends_with("scripts"));
    let name = checkout.unwrap_or(scripts).file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// A warning for each section of `config.ini` that has no [`Namespace`].
pub(super) fn unknown_sections(scripts: &Path) -> Result<Vec<Diagnostic>> {
    const CONFIG: &str = "config.ini";
    if !scripts.join(CONFIG).exists() {
        return Ok(Vec::new());
    }
    let text = load(scripts, CONFIG)?;
    let unknown = |(line, text): (u32, &str)| {
        let section = text.trim().strip_prefix('[')?.strip_suffix(']')?;
        let known = Namespace::ALL
            .iter()
            .any(|it| it.section() == Some(section));
        let warning = Diagnostic::new(format!("unknown section `{section}` is left out"));
        (!known).then(|| warning.at(Location::new(CONFIG, line)))
    };
    Ok((1..).zip(text.lines()).filter_map(unknown).collect())
}

/// The order of tables, if the release states it.
pub(super) fn ddi_order(
    scripts: &Path,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Option<DdiOrder>> {
    // A dangling link is an error: the order that the other files imply could be wrong.
    if scripts.join(ddi_order::FILE).symlink_metadata().is_err() {
        let names = list(scripts).unwrap_or_default();
        let is_misnamed = |name: &&String| name.to_ascii_lowercase().starts_with("ddi_order.");
        warnings.extend(names.iter().filter(is_misnamed).map(|name| {
            let left_out = Diagnostic::new("this file is left out").at(Location::new(name, 1));
            left_out.help(format!("name it `{}`", ddi_order::FILE))
        }));
        return Ok(None);
    }
    let documents = yaml::parse(ddi_order::FILE, &load(scripts, ddi_order::FILE)?)?;
    DdiOrder::new(documents, warnings).map(Some)
}

/// Every file of every section, in the order that decides the slots.
pub(super) fn files(scripts: &Path, warnings: &mut Vec<Diagnostic>) -> Result<Vec<File>> {
    let (mut files, mut total) = (Vec::new(), 0);
    for &namespace in Namespace::ALL {
        let Some(section) = namespace.section().filter(|it| scripts.join(it).exists()) else {
            continue;
        };
        let dir = scripts.join(section);
        for name in list(&dir).map_err(|error| unreadable(&dir, &error))? {
            let path = format!("{section}/{name}");
            let mut warn = |message: &str, help: &str| {
                warnings.push(
                    Diagnostic::new(message)
                        .at(Location::new(&path, 1))
                        .help(help),
                );
            };
            // Intel's generator passes such a file over too, so reading it could move a slot.
            let Some(stem) = name.strip_suffix(".yml").map(str::to_owned) else {
                warn("this file is left out", "end its name in `.yml`");
                continue;
            };
            let text = load(scripts, &path)?;
            total += text.len();
            if total > MAX_TOTAL {
                let message = format!("the spec is larger than {} MiB", MAX_TOTAL >> 20);
                return Err(Diagnostic::new(message).at(Location::new(&path, 1)));
            }
            let documents = yaml::parse(&path, &text)?;
            if documents.is_empty() {
                warn("this file defines nothing", "restore it, or remove it");
            }
            files.push(File {
                namespace,
                path,
                stem,
                documents,
            });
        }
    }
    Ok(files)
}

/// The names of a folder's YAML files, sorted.
fn list(dir: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let extension = name.rsplit_once('.').unwrap_or_default().1;
        let is_yaml = ["yml", "yaml"]
            .iter()
            .any(|it| extension.eq_ignore_ascii_case(it));
        // Editors and archivers leave hidden twins such as `._device.yml`.
        if is_yaml && !name.starts_with('.') {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

fn load(scripts: &Path, path: &str) -> Result<String> {
    let (full, mut bytes) = (scripts.join(path), Vec::new());
    let at = |line, message: String| Diagnostic::new(message).at(Location::new(path, line));
    // Opening a pipe would wait for ever.
    if !full.is_file() {
        return Err(at(1, "this is not a regular file".to_owned()));
    }
    fs::File::open(&full)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&full, &error))?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(at(
            1,
            format!("the file is larger than {} MiB", MAX_FILE >> 20),
        ));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count() as u32;
        at(line, "the file is not UTF-8".to_owned()).help("save it as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot read {}: {error}", path.display()))
}
