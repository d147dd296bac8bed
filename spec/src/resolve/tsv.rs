//! The overlays that are tables: comment lines, a row of headings, then rows.

use std::str::FromStr;

use crate::{Diagnostic, Location, Result};

pub(super) struct Row<const N: usize> {
    pub(super) cells: [&'static str; N],
    location: Location,
}

impl<const N: usize> Row<N> {
    pub(super) fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.location.clone())
    }

    /// The error for a row that names a `what` which the release lacks.
    pub(super) fn unmatched(&self, what: &str) -> Diagnostic {
        let message = format!("this overlay entry matches nothing: the release has no `{what}`");
        self.error(message).help("correct the entry, or remove it")
    }

    pub(super) fn parse<T: FromStr<Err = String>>(&self, cell: &str) -> Result<T> {
        cell.parse().map_err(|why: String| self.error(why))
    }
}

/// The rows of a file in `spec/data`.
macro_rules! rows {
    ($name:literal) => {
        $crate::resolve::tsv::split(
            concat!("spec/data/", $name),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/data/", $name)),
        )
    };
}
pub(super) use rows;

pub(super) fn split<const N: usize>(file: &str, text: &'static str) -> Result<Vec<Row<N>>> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let row = |(number, line): (u32, &'static str)| {
        let location = Location::new(file, number);
        let cells: Vec<_> = line.split('\t').filter(|cell| !cell.is_empty()).collect();
        match cells.try_into() {
            Ok(cells) => Ok(Row { cells, location }),
            Err(_) => Err(Diagnostic::new(format!("expected {N} cells between tabs")).at(location)),
        }
    };
    lines.skip(1).map(row).collect()
}
