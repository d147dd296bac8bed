//! The calls that a recording may lack because the recorder could not see them.

use std::collections::BTreeSet;

use anyhow::Result;
use zetrace_format::Recording;

/// What all processes of a recording have said.
#[derive(Default)]
pub(crate) struct Unseen {
    /// The functions beyond the recorder's spec that some process may have called.
    pub(crate) used: BTreeSet<String>,
    /// The other functions of a newer loader that the recorder does not know.
    unused: BTreeSet<String>,
    /// Why the recorder could not get into a loader.
    pub(crate) causes: BTreeSet<String>,
}

impl Unseen {
    /// Tells `warn` of each file that is damaged.
    pub(crate) fn read(recording: &Recording, mut warn: impl FnMut(String)) -> Result<Self> {
        let mut all = Self::default();
        for unseen in recording.unseen() {
            match super::damage::readable(unseen)? {
                Ok(unseen) => {
                    all.causes.extend(unseen.cause);
                    all.used.extend(unseen.used);
                    all.unused.extend(unseen.functions);
                }
                Err(warning) => warn(warning),
            }
        }
        all.unused.retain(|name| !all.used.contains(name));
        Ok(all)
    }

    /// Why calls may be missing.
    pub(crate) fn losses(&self) -> Vec<String> {
        let mut losses = Vec::from_iter(self.causes.iter().cloned());
        if !self.used.is_empty() {
            let names = Vec::from_iter(self.used.iter().map(String::as_str)).join(", ");
            losses.push(format!(
                "the program may have called {names}, which zetrace did not know and so could not record; try a newer zetrace"
            ));
        }
        losses
    }

    /// What a reader should know even if no call is missing.
    pub(crate) fn note(&self) -> Option<String> {
        if self.unused.is_empty() {
            return None;
        }
        let names = Vec::from_iter(self.unused.iter().map(String::as_str)).join(", ");
        Some(format!(
            "zetrace cannot record these newer functions of the loader, which the program did not use: {names}"
        ))
    }
}
