//! The names of the addresses in a recording's call stacks, which outlive the files that they came from.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Module, VERSION};

/// A `*.symbols` file: what the symbols and debug information of one module say.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Symbols {
    version: u32,
    path: String,
    build_id: Vec<u8>,
    /// For each address, its functions from the innermost. All but the last were inlined.
    pub addresses: BTreeMap<u64, Vec<Symbol>>,
}

/// A place in source code.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[doc(hidden)]
#[allow(missing_docs)]
pub struct Symbol {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Symbols {
    /// It has no addresses yet.
    pub fn new(module: &Module) -> Self {
        Self {
            version: VERSION,
            path: module.path.to_string_lossy().into_owned(),
            build_id: module.build_id.clone(),
            addresses: BTreeMap::new(),
        }
    }

    /// Whether they are those of this module.
    pub fn are_of(&self, module: &Module) -> bool {
        self.build_id == module.build_id && self.path == module.path.to_string_lossy()
    }

    /// Writes them into a recording's folder. Ranks that have the same share one file.
    pub fn store(&self, dir: &Path) -> Result<(), Error> {
        let json = serde_json::to_vec(self).expect("it is plain data");
        let mut hasher = DefaultHasher::new();
        hasher.write(&json);
        crate::replace(
            &dir.join(format!("{:016x}.symbols", hasher.finish())),
            &json,
        )
    }
}
