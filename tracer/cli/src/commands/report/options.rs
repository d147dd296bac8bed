//! How a report divides its rows.

#[derive(clap::Args, Clone, Copy, Default)]
pub(super) struct Options {
    /// Sum up each of these apart. A site needs `run --stacks`, and a range is one of ITT
    #[arg(long, value_enum)]
    pub(super) by: Option<By>,
    /// Give each shape of a kernel and each class of copy size a row, and show the kernels' properties
    #[arg(long)]
    pub(super) shapes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum By {
    Process,
    Thread,
    Rank,
    Device,
    Site,
    Range,
}

impl Options {
    /// Whether the rows are divided by where in the program they come from.
    #[inline]
    pub(super) fn is_by_origin(self) -> bool {
        matches!(self.by, Some(By::Site | By::Range))
    }

    /// Whether they ask for something that format 1 does not have.
    pub(super) fn need_format_2(self) -> bool {
        self.shapes || self.is_by_origin() || self.by == Some(By::Device)
    }
}
