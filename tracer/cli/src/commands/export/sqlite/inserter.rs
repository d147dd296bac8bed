//! Inserting rows many at a time, which SQLite does several times faster than one by one.

use std::sync::Arc;

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, Result, ToSql, params_from_iter};

const BATCH: usize = 64;

/// A value. Text is only ever bound, so it cannot become SQL.
pub(super) enum Cell {
    Null,
    Integer(i64),
    Text(Arc<str>),
    Word(&'static str),
}

/// SQLite's numbers are signed, so one of 2^63 or more turns negative.
impl From<u64> for Cell {
    fn from(number: u64) -> Self {
        Self::Integer(number as i64)
    }
}

impl From<u32> for Cell {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<&Arc<str>> for Cell {
    fn from(text: &Arc<str>) -> Self {
        Self::Text(Arc::clone(text))
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl ToSql for Cell {
    #[inline]
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(it) => ValueRef::Integer(*it),
            Self::Text(it) => ValueRef::Text(it.as_bytes()),
            Self::Word(it) => ValueRef::Text(it.as_bytes()),
        }))
    }
}

/// Fills a table of `N` columns.
pub(super) struct Inserter<'a, const N: usize> {
    connection: &'a Connection,
    table: &'static str,
    batch: rusqlite::Statement<'a>,
    rows: Vec<[Cell; N]>,
}

fn statement(table: &str, columns: usize, rows: usize) -> String {
    let row = format!("({})", vec!["?"; columns].join(","));
    format!("INSERT INTO {table} VALUES {}", vec![row; rows].join(","))
}

impl<'a, const N: usize> Inserter<'a, N> {
    pub(super) fn new(connection: &'a Connection, table: &'static str) -> Result<Self> {
        Ok(Self {
            connection,
            table,
            batch: connection.prepare(&statement(table, N, BATCH))?,
            rows: Vec::with_capacity(BATCH),
        })
    }

    pub(super) fn push(&mut self, row: [Cell; N]) -> Result<()> {
        self.rows.push(row);
        if self.rows.len() == BATCH {
            self.batch
                .execute(params_from_iter(self.rows.as_flattened()))?;
            self.rows.clear();
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<()> {
        if !self.rows.is_empty() {
            let statement = statement(self.table, N, self.rows.len());
            self.connection
                .execute(&statement, params_from_iter(self.rows.as_flattened()))?;
        }
        Ok(())
    }
}

/// Inserts all these rows.
pub(super) fn insert<const N: usize>(
    connection: &Connection,
    table: &'static str,
    rows: impl IntoIterator<Item = [Cell; N]>,
) -> Result<()> {
    let mut statement = connection.prepare_cached(&statement(table, N, 1))?;
    rows.into_iter()
        .try_for_each(|row| statement.execute(params_from_iter(&row)).map(drop))
}
