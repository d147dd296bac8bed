//! `zetrace export`: a recording as a timeline for Perfetto.

mod chrome;
mod counters;
mod lanes;
mod perfetto;
mod timeline;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::usage;
use crate::recording::Scan;

/// Write a recording as a timeline, for ui.perfetto.dev
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording
    dir: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The form of the file [default: chrome for *.json, perfetto for *.pftrace]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Perfetto's own protobuf
    Perfetto,
    /// Chrome's trace events, as JSON
    Chrome,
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
            _ => None,
        }
    }
}

/// A row of the timeline: a thread, or a lane of a queue. No two have the same `id`.
#[derive(Clone, Copy)]
struct Track {
    process: u32,
    id: u32,
}

/// A call or an execution. Times are nanoseconds from the start of the timeline.
struct Slice<'a> {
    track: Track,
    name: &'a str,
    category: &'static str,
    start: u64,
    /// A call in progress has none.
    end: Option<u64>,
    details: &'a [(&'a str, String)],
}

/// A value that a counter has from this time on.
struct Counter<'a> {
    track: Track,
    name: &'a str,
    /// Whether the file does not have the track yet.
    is_first: bool,
    time: u64,
    value: f64,
}

/// A file format. Slices may come in any order, but those of one track must nest.
trait Sink {
    fn process(&mut self, id: u32, name: &str) -> io::Result<()>;
    /// A lane of a queue is written as a thread too, because arrows can join only threads.
    fn thread(&mut self, track: Track, name: &str) -> io::Result<()>;
    /// With `from`, an arrow leads to it from the slice that is at that track and time.
    fn slice(&mut self, slice: &Slice<'_>, from: Option<(Track, u64)>) -> io::Result<()>;
    fn counter(&mut self, counter: &Counter<'_>) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()>;
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let path = &self.output;
        let Some(format) = self.format.or_else(|| Format::of_file(path)) else {
            usage::exit(&format!(
                "{path:?} has an unknown extension: use .pftrace or .json, or add --format"
            ));
        };
        let scan = Scan::open(&self.dir)?;
        ensure!(
            path.as_os_str() != "-",
            "a timeline cannot go to stdout: give -o a file's name"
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
        self.write(scan, format)
            .with_context(|| format!("cannot export to {path:?}"))
    }

    fn write(&self, scan: Scan, format: Format) -> Result<()> {
        let path = &self.output;
        // The file gets its name only once it is whole.
        let mut file = tempfile::Builder::new()
            .prefix(".zetrace-export-")
            .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
        let mut out = BufWriter::with_capacity(1 << 16, file.as_file_mut());
        let warnings = match format {
            Format::Perfetto => timeline::write(scan, &mut perfetto::Perfetto::new(&mut out)),
            Format::Chrome => timeline::write(scan, &mut chrome::Chrome::new(&mut out)?),
        }?;
        out.flush()?;
        drop(out);
        file.as_file().sync_data()?;
        let persisted = if self.force {
            file.persist(path)
        } else {
            file.persist_noclobber(path)
        };
        persisted.map_err(|failure| failure.error)?;
        warnings.warn();
        Ok(())
    }
}
