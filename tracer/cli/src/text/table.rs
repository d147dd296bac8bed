//! Columns of figures.

use std::io::{self, Write};

use super::escape_controls;

/// Figures on the right of their columns, and then a name.
///
/// The name comes last because a kernel's can fill several lines.
pub(crate) struct Table(Vec<Vec<String>>);

impl Table {
    pub(crate) fn new(heads: &[&str]) -> Self {
        Self(vec![heads.iter().map(|&head| head.to_owned()).collect()])
    }

    /// Adds a cell for each head.
    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.0.push(cells.into_iter().collect());
    }

    /// Writes it and an empty line, without its empty columns. With no rows, it writes nothing.
    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Some((heads, rows @ [_, ..])) = self.0.split_first() else {
            return Ok(());
        };
        let last = heads.len() - 1;
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max();
        let columns: Vec<_> = (0..last)
            .filter(|&column| rows.iter().any(|row| !row[column].is_empty()))
            .map(|column| (column, width(column).unwrap_or(0)))
            .collect();
        for row in &self.0 {
            for &(column, width) in &columns {
                write!(out, "{:>width$}  ", escape_controls(&row[column]))?;
            }
            writeln!(out, "{}", escape_controls(&row[last]))?;
        }
        writeln!(out)
    }
}
