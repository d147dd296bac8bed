//! `zetrace export`: a recording as a timeline for Perfetto, as an SQLite database, or as folded stacks.

mod folded;
mod sqlite;
mod timeline;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::recording::{Scan, WindowArgs};
use crate::text;

/// Write a recording as a timeline for ui.perfetto.dev, as an SQLite database, or as folded stacks for a flame graph
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The form of the file [default: by its extension, which is .pftrace, .json, .sqlite or .folded]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    window: WindowArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Perfetto's own protobuf
    Perfetto,
    /// Chrome's trace events, as JSON
    Chrome,
    /// An SQLite database
    Sqlite,
    /// A line for each call stack, with its device time in nanoseconds
    Folded,
}

impl Format {
    /// The format that a file's extension implies. A name with no extension means Perfetto.
    fn of_file(path: &Path) -> Option<Self> {
        let Some(extension) = path.extension() else {
            return Some(Self::Perfetto);
        };
        match extension.to_ascii_lowercase().to_str()? {
            "json" => Some(Self::Chrome),
            "pftrace" | "perfetto-trace" | "perfetto" | "pb" => Some(Self::Perfetto),
            "sqlite" | "sqlite3" | "db" => Some(Self::Sqlite),
            "folded" => Some(Self::Folded),
            _ => None,
        }
    }
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let path = &self.output;
        let Some(format) = self.format.or_else(|| Format::of_file(path)) else {
            text::wrong_usage(&format!(
                "{path:?} has an unknown extension: use .pftrace or .json for a timeline, .sqlite or .folded, or add --format"
            ));
        };
        let scan = Scan::open(&self.dir, self.window)?;
        ensure!(
            path.as_os_str() != "-",
            "an export cannot go to stdout: give -o a file's name"
        );
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
        ensure!(
            folder.is_none_or(Path::is_dir),
            "cannot export to {path:?}: its folder does not exist"
        );
        if let Ok(existing) = path.symlink_metadata() {
            ensure!(
                existing.is_file(),
                "{path:?} is not a regular file: give -o another name"
            );
            ensure!(
                self.force,
                "{path:?} exists: give -o another name, or add --force"
            );
        }
        let written = self.write(&scan, format);
        scan.finish().warn();
        written.with_context(|| format!("cannot export to {path:?}"))
    }

    fn write(&self, scan: &Scan, format: Format) -> Result<()> {
        let path = &self.output;
        // The file gets its name only once it is whole.
        let mut file = tempfile::Builder::new()
            .prefix(".zetrace-export-")
            .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
        let temporary = file.path().to_owned();
        let mut out = BufWriter::with_capacity(1 << 16, file.as_file_mut());
        match format {
            Format::Perfetto => timeline::write(scan, &mut timeline::Perfetto::new(&mut out))?,
            Format::Chrome => timeline::write(scan, &mut timeline::Chrome::new(&mut out)?)?,
            Format::Sqlite => sqlite::write(scan, &temporary)?,
            Format::Folded => folded::write(scan, &mut out)?,
        }
        out.flush()?;
        drop(out);
        file.as_file().sync_data()?;
        let persisted = if self.force {
            file.persist(path)
        } else {
            file.persist_noclobber(path)
        };
        persisted.map_err(|failure| failure.error)?;
        Ok(())
    }
}
