//! A *snapshot* is the facts of one release, before any overlay. The *pin* is the snapshot in this crate's
//! folder `data`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::version::Release;
use crate::{Diagnostic, Item, Kind, Location, Result, Table, Version};

/// The version of the file format. A change that an older reader would misread raises it.
///
/// Format 2 added `extends` and `replacement`.
const FORMAT: u32 = 2;

/// The release that the overlays, and the crates built on the generated ones, are written for.
const WRITTEN_FOR: Release = Release::new(1, 17, 24);

/// What each struct of the pinned release extends.
static PINNED_BASES: LazyLock<Result<HashMap<String, Vec<String>>>> = LazyLock::new(|| {
    let bases = |item: Item| match item.kind {
        Kind::Struct(it) => Some((item.name, it.extends)),
        _ => None,
    };
    Ok(Snapshot::pinned()?
        .items
        .into_iter()
        .filter_map(bases)
        .collect())
});

/// The facts of one release as its YAML states them, before any overlay.
///
/// [`Model::new`](crate::Model::new) makes them readable.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    format: u32,
    /// The release, such as `1.17.24`, if its tag or folder told.
    #[doc(hidden)]
    pub release: Option<String>,
    /// The version that the release defines.
    #[doc(hidden)]
    pub spec_version: Version,
    /// The version up to which items were taken.
    #[doc(hidden)]
    pub api_version: Version,
    /// The items, by section, then by file, then in the file's order.
    #[doc(hidden)]
    pub items: Vec<Item>,
    /// The dispatch tables, in the order of each namespace's `*_dditable_t`.
    #[doc(hidden)]
    pub tables: Vec<Table>,
    /// For each version that moved a table, the names of the tables in the order before it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) table_order_before: BTreeMap<Version, String>,
}

impl Snapshot {
    pub(crate) fn new(
        release: Option<String>,
        spec_version: Version,
        api_version: Version,
    ) -> Self {
        let (items, tables) = (Vec::new(), Vec::new());
        Self {
            format: FORMAT,
            release,
            spec_version,
            api_version,
            items,
            tables,
            table_order_before: BTreeMap::new(),
        }
    }

    /// The release that this crate was built with.
    pub fn pinned() -> Result<Self> {
        Self::from_json("snapshot.json", include_str!("../data/snapshot.json"))
    }

    /// Reads what [`to_json`](Self::to_json) wrote. Errors call the text `file`.
    pub fn from_json(file: &str, json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let json = json.trim_start_matches('\u{feff}');
        let invalid = |error: serde_json::Error| {
            let location = Location::new(file, error.line() as u32);
            Diagnostic::new(format!("invalid snapshot: {error}")).at(location)
        };
        let Header { format } = serde_json::from_str(json).map_err(invalid)?;
        if format > FORMAT {
            let message = format!("the snapshot has format {format}, and this tool knows {FORMAT}");
            let newer = Diagnostic::new(message).at(Location::new(file, 1));
            return Err(newer.help("use a newer level-zero-codegen"));
        }
        let snapshot: Self = serde_json::from_str(json).map_err(invalid)?;
        match snapshot
            .release
            .as_deref()
            .filter(|release| Release::parse(release).is_none())
        {
            Some(release) => {
                Err(Diagnostic::new(format!("`{release}` is no release"))
                    .at(Location::new(file, 1)))
            }
            None => Ok(snapshot),
        }
    }

    /// JSON with a line for each item, field and slot, so that a release gives a readable diff.
    pub fn to_json(&self) -> String {
        let mut json = Vec::new();
        let mut serializer = serde_json::Serializer::with_formatter(&mut json, Lines::default());
        self.serialize(&mut serializer)
            .expect("memory takes any write");
        json.push(b'\n');
        String::from_utf8(json).expect("JSON is UTF-8")
    }

    /// The same release, without what is newer than `version`.
    pub fn up_to(mut self, version: Version) -> Result<Self> {
        if version > self.api_version || version < Version::FIRST {
            let message = format!(
                "the snapshot has versions 1.0 to {}, and not {version}",
                self.api_version
            );
            return Err(Diagnostic::new(message).help("pass --spec with a release that has it"));
        }
        crate::narrow::items(&mut self.items, version);
        let kept: HashSet<&str> = self.items.iter().map(|item| item.name.as_str()).collect();
        self.tables.retain_mut(|table| {
            table
                .functions
                .retain(|function| kept.contains(function.as_str()));
            !table.functions.is_empty()
        });
        let mut later = self.table_order_before.iter();
        if let Some((_, order)) = later.find(|(moved, _)| **moved > version) {
            self.tables.sort_by_cached_key(|table| {
                let name = table.name();
                (table.namespace, order.split(' ').position(|it| it == name))
            });
        }
        self.table_order_before.retain(|&moved, _| moved <= version);
        self.api_version = version;
        Ok(self)
    }

    /// The release, or failing that its version, for people to read.
    #[doc(hidden)]
    pub fn name(&self) -> String {
        self.release
            .clone()
            .unwrap_or_else(|| self.spec_version.to_string())
    }

    /// Whether it lacks part of the release that this project is written for.
    #[doc(hidden)]
    pub fn predates_overlays(&self) -> bool {
        self.exact_release() < WRITTEN_FOR || self.api_version < WRITTEN_FOR.version
    }

    /// Brings it to the current format, and adds the chains that it cannot know.
    ///
    /// Format 1 kept no `extends`, and the text of old releases names fewer chains than their drivers
    /// accept. Both get what the pinned release says of the struct with the same name.
    #[doc(hidden)]
    pub fn upgrade(&mut self) -> Result<()> {
        if self.format == FORMAT && self.exact_release() >= WRITTEN_FOR {
            return Ok(());
        }
        let pinned = PINNED_BASES.as_ref().map_err(Diagnostic::clone)?;
        for item in &mut self.items {
            if let (Kind::Struct(it), Some(bases)) = (&mut item.kind, pinned.get(&item.name)) {
                it.extends.extend_from_slice(bases);
                it.extends.sort();
                it.extends.dedup();
            }
        }
        crate::narrow::drop_missing_bases(&mut self.items);
        self.format = FORMAT;
        Ok(())
    }

    /// A warning, if the release implies the order of slots that Intel withdrew.
    #[doc(hidden)]
    pub fn withdrawn_slot_order(&self) -> Option<Diagnostic> {
        if !(Release::new(1, 10, 0)..=Release::new(1, 11, 4)).contains(&self.exact_release()) {
            return None;
        }
        let warning = Diagnostic::new(format!(
            "release {} implies an order of slots that Intel withdrew as an ABI break: \
             with other loaders and drivers, a call can reach the wrong function",
            self.name()
        ));
        let version = self.api_version;
        Some(warning.help(format!(
            "use v1.11.8 or later, with --api-version {version}"
        )))
    }

    /// A checkout that does not tell its release counts as the last of its version.
    pub(crate) fn exact_release(&self) -> Release {
        let last = Release {
            version: self.spec_version,
            patch: u32::MAX,
        };
        self.release
            .as_deref()
            .and_then(Release::parse)
            .unwrap_or(last)
    }
}

/// Compact JSON, except that each element of an array starts a line.
#[derive(Default)]
struct Lines {
    depth: usize,
}

impl serde_json::ser::Formatter for Lines {
    fn begin_array<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth += 1;
        out.write_all(b"[")
    }

    fn end_array<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth -= 1;
        write!(out, "\n{:1$}]", "", self.depth)
    }

    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        write!(
            out,
            "{}\n{:2$}",
            if first { "" } else { "," },
            "",
            self.depth
        )
    }
}
