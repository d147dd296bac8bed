//! Showing how much of a recording has been read.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use zetrace_format::{Events, Recording, Thread};

/// Smaller recordings are read too quickly to need a bar.
const LONG: u64 = 256 << 20;

/// A bar over the bytes of a recording. It shows only on a terminal, and only for a large one.
pub(super) fn bar(recording: &Recording) -> ProgressBar {
    let target = ProgressDrawTarget::stderr();
    let sizes = recording
        .process_files()
        .iter()
        .filter_map(|path| path.metadata().ok());
    let bytes = if target.is_hidden() {
        0
    } else {
        sizes.map(|it| it.len()).sum()
    };
    if bytes < LONG {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("Reading {wide_bar} {percent}%, {eta} left");
    ProgressBar::with_draw_target(Some(bytes), target)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

/// Advances a bar as one thread is read. Dropping it adds the thread's remaining bytes.
pub(super) struct ThreadProgress<'a> {
    bar: &'a ProgressBar,
    bytes: u64,
    shown: u64,
    events: u16,
}

impl<'a> ThreadProgress<'a> {
    pub(super) fn new(bar: &'a ProgressBar, thread: &Thread) -> Self {
        Self {
            bar,
            bytes: thread.bytes,
            shown: 0,
            events: 0,
        }
    }

    /// Call it after each event. It updates the bar every 65,536 events.
    #[inline]
    pub(super) fn tick(&mut self, events: &Events) {
        self.events = self.events.wrapping_add(1);
        if self.events == 0 {
            self.bar.inc(events.bytes_passed() - self.shown);
            self.shown = events.bytes_passed();
        }
    }
}

impl Drop for ThreadProgress<'_> {
    fn drop(&mut self) {
        self.bar.inc(self.bytes.saturating_sub(self.shown));
    }
}
