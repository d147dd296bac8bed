//! A set with bounded memory, for warnings and notes.

use std::collections::BTreeSet;
use std::io;

/// Keeps the 1,000 smallest items, whatever the order of insertion, and counts the others.
#[derive(serde::Serialize)]
#[serde(transparent)]
pub(crate) struct CappedSet<T> {
    items: BTreeSet<T>,
    #[serde(skip)]
    left_out: u64,
}

impl<T> Default for CappedSet<T> {
    fn default() -> Self {
        Self {
            items: BTreeSet::new(),
            left_out: 0,
        }
    }
}

impl<T: Ord> CappedSet<T> {
    pub(crate) fn insert(&mut self, item: T) {
        if self.items.insert(item) && self.items.len() > 1000 {
            self.items.pop_last();
            self.left_out += 1;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Writes a line for each of the first ten, and says how many more there are.
    pub(crate) fn write(
        &self,
        out: &mut dyn io::Write,
        label: &str,
        show: impl Fn(&T) -> String,
    ) -> io::Result<()> {
        const SHOWN: usize = 10;
        for item in self.items.iter().take(SHOWN) {
            writeln!(out, "{label}: {}", super::escape_controls(&show(item)))?;
        }
        match self.items.len().saturating_sub(SHOWN) as u64 + self.left_out {
            0 => Ok(()),
            more => writeln!(out, "{label}: … and {} more", super::count(more)),
        }
    }
}

impl CappedSet<String> {
    /// Prints the items on stderr as warnings. A closed stderr is ignored.
    pub(crate) fn warn(&self) {
        let _ = self.write(&mut io::stderr(), "warning", String::clone);
    }
}

impl<T: Ord> Extend<T> for CappedSet<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.insert(item));
    }
}

impl<T> IntoIterator for CappedSet<T> {
    type Item = T;
    type IntoIter = std::collections::btree_set::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}
