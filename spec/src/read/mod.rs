//! From a release's YAML to a [`Snapshot`].

mod behaviour;
mod ddi_order;
mod deprecation;
mod document;
mod expr;
mod extends;
mod fields;
mod folder;
mod items;
mod link;
mod prose;
mod tables;

use std::collections::HashMap;
use std::path::Path;

use crate::version::Release;
use crate::{Diagnostic, Item, Location, Namespace, Result, Snapshot, Version, yaml};
use document::{Document, File};

/// The macro in which newer releases state their version.
pub(crate) const CURRENT_VERSION: &str = "ZE_API_VERSION_CURRENT_M";

/// What [`read`] cannot always tell from the files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The release's tag, such as `v1.17.24`. The default is the name of the folder.
    pub tag: Option<String>,
    /// Leave out what is newer than this. The default is the release's own version.
    pub api_version: Option<Version>,
}

/// A release that could be read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reading {
    /// Its facts.
    pub snapshot: Snapshot,
    /// What was not understood and was passed over, such as an unknown key.
    pub warnings: Vec<Diagnostic>,
    /// Faults of the release that lose nothing, such as a range over a missing parameter.
    pub faults: Vec<Diagnostic>,
}

/// Reads a checkout of the spec, or its `scripts` folder.
pub fn read(dir: &Path, options: &Options) -> Result<Reading> {
    let scripts = folder::scripts(dir)?;
    let mut warnings = folder::unknown_sections(&scripts)?;
    let files = folder::files(&scripts, &mut warnings)?;
    let ddi_order = folder::ddi_order(&scripts, &mut warnings)?;

    let named = || Release::find(&folder::name(&scripts)).map(str::to_owned);
    let tagged = options.tag.as_deref().and_then(Release::find);
    let release = tagged.map(str::to_owned).or_else(named);
    let released = release
        .as_deref()
        .and_then(Release::parse)
        .map(|it| it.version);
    let spec_version = released.or_else(|| stated_version(&files));
    let spec_version = spec_version.or(options.api_version).ok_or_else(|| {
        Diagnostic::new(format!(
            "cannot tell which version {} defines",
            dir.display()
        ))
        .help("pass --api-version X.Y, or name the folder after its tag, such as v1.9.3")
    })?;
    let api_version = options.api_version.unwrap_or(spec_version);
    if api_version < Version::FIRST {
        return Err(Diagnostic::new(format!(
            "version {api_version} is older than the first, 1.0"
        )));
    }

    let mut reader = Reader::new(api_version);
    reader.look_ahead(&files);
    for file in &files {
        reader.file(file)?;
    }
    let mut snapshot = Snapshot::new(release, spec_version, api_version);
    tables::arrange(&files, ddi_order.as_ref(), &mut snapshot)?;
    snapshot.items = reader.link()?;
    warnings.append(&mut reader.warnings);
    warnings.extend(snapshot.withdrawn_slot_order());
    Ok(Reading {
        snapshot,
        warnings,
        faults: reader.faults,
    })
}

/// Reads an overlay, which has the spec's format but spells every name out.
pub(crate) fn overlay(namespace: Namespace, text: &str) -> Result<Vec<Item>> {
    let path = format!("spec/data/{}.yml", namespace.prefix());
    let documents = yaml::parse(&path, text)?;
    let mut reader = Reader::new(Version::new(u8::MAX, u8::MAX));
    reader.file(&File {
        namespace,
        path,
        stem: "api".to_owned(),
        documents,
    })?;
    let items = reader.link()?;
    reader.warnings.pop().map_or(Ok(items), Err)
}

fn stated_version(files: &[File]) -> Option<Version> {
    let named = |it: &Document| it.name().is_ok_and(|name| name == CURRENT_VERSION);
    let document = files.iter().flat_map(File::documents).find(named)?;
    let value = expr::evaluate(&document.text("value").ok()?, &|_| None).ok()?;
    Version::unpack(value.bits)
}

/// Collects the items of all files, and what can only be settled once all are known.
struct Reader {
    api_version: Version,
    items: Vec<Item>,
    /// The value of each macro and enumerator so far.
    values: HashMap<String, u64>,
    /// Structs with a base, by their index in `items`.
    bases: Vec<(usize, String)>,
    /// For a struct, or a typedef of one, the enumerators whose description names it.
    stypes: Vec<(String, crate::Enumerator)>,
    /// The prose that may tell what a struct extends.
    passages: Vec<extends::Passage>,
    /// Each name that a key `deprecated` recommends, and where.
    replacements: Vec<(String, Location)>,
    /// The indices of the items that only their header deprecates.
    deprecated_by_header: Vec<usize>,
    warnings: Vec<Diagnostic>,
    faults: Vec<Diagnostic>,
}

impl Reader {
    fn new(api_version: Version) -> Self {
        Self {
            api_version,
            items: Vec::new(),
            values: HashMap::new(),
            bases: Vec::new(),
            stypes: Vec::new(),
            passages: Vec::new(),
            replacements: Vec::new(),
            deprecated_by_header: Vec::new(),
            warnings: Vec::new(),
            faults: Vec::new(),
        }
    }
}
