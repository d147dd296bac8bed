//! What a timeline is made of, whatever its file format. Times are nanoseconds from its start.

use std::io;

/// A row of the timeline: a thread, a lane of an engine, or a counter. No two have the same `id`.
#[derive(Clone, Copy)]
pub(crate) struct Track {
    pub(super) process: u32,
    pub(super) id: u32,
}

/// A call, an execution, a range or a pause.
pub(crate) struct Slice<'a> {
    pub(super) track: Track,
    pub(super) name: &'a str,
    pub(super) category: &'static str,
    pub(super) start: u64,
    /// A call in progress has none.
    pub(super) end: Option<u64>,
    pub(super) details: &'a [(&'a str, Detail)],
}

/// The value of a slice's argument.
#[derive(serde::Serialize)]
#[serde(untagged)]
pub(super) enum Detail {
    Text(String),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
}

impl Detail {
    pub(super) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }
}

/// An end of an arrow: the slice that a track has at this time.
pub(super) type ArrowEnd = (Track, u64);

/// A value that a counter has from this time on.
pub(crate) struct Counter<'a> {
    pub(super) track: Track,
    pub(super) name: &'a str,
    /// Whether the file does not have the track yet.
    pub(super) is_first: bool,
    pub(super) time: u64,
    pub(super) value: f64,
}

/// A file format. Slices may come in any order, but those of one track must nest.
pub(crate) trait Sink {
    fn process(&mut self, id: u32, name: &str) -> io::Result<()>;
    /// A lane is written as a thread too, because arrows can join only threads.
    fn thread(&mut self, track: Track, name: &str) -> io::Result<()>;
    /// With `appended`, an arrow leads to it from there.
    fn slice(&mut self, slice: &Slice<'_>, appended: Option<ArrowEnd>) -> io::Result<()>;
    /// Both slices have been written, and last for some time.
    fn arrow(&mut self, name: &str, from: ArrowEnd, to: ArrowEnd) -> io::Result<()>;
    fn counter(&mut self, counter: &Counter<'_>) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()>;
}
