//! What a report must say besides its figures: its notes, and why it is incomplete.

use zetrace_format::{Ending, Losses, Run};

use super::figures::add;
use super::metric_figures::MetricTotals;
use super::model::Report;
use super::options::By;
use crate::{recording, text};

impl Report {
    pub(super) fn take_metric_totals(&mut self, totals: MetricTotals, has_samples: bool) {
        if totals.gaps > 0 {
            let gaps = text::counted(totals.gaps, "gap");
            self.incomplete.insert(format!(
                "the samples have {gaps}, in which the device dropped some; choose a longer period"
            ));
        } else if has_samples && totals.samples == 0 {
            let note = "there is no sample; sampling begins with the first command list, and needs a whole period";
            self.notes.insert(note.into());
        }
        self.metrics = Some(totals);
    }

    pub(super) fn explain_empty_groups(&mut self, has_stacks: bool) {
        let has_ranges = self
            .groups
            .iter()
            .flatten()
            .any(|it| it.owner.range.is_some());
        let note = match self.options.by {
            Some(By::Site) if !has_stacks => {
                "this recording has no call stacks; record with `zetrace run --stacks`"
            }
            Some(By::Range) if !has_ranges => {
                "this recording has no ranges; a program marks them with ITT"
            }
            _ => return,
        };
        self.notes.insert(note.into());
    }

    pub(super) fn take_run(&mut self, run: &Run) {
        let who = text::launch(run);
        add(&mut self.dropped, run.dropped);
        if let Some((start_ns, end_ns)) = run.started_ns.zip(run.ended_ns) {
            self.wall_ns = self.wall_ns.max(end_ns.saturating_sub(start_ns));
        }
        match run.ending {
            None => self
                .incomplete
                .insert(format!("{who} is still running, or zetrace was killed")),
            Some(Ending::Signal(signal)) => self
                .incomplete
                .insert(format!("{who} was ended by signal {signal}")),
            Some(Ending::Exit(_)) => {}
        }
        run.notes
            .iter()
            .for_each(|note| self.notes.insert(note.clone()));
    }

    pub(super) fn take_losses(&mut self, dropped: u64, losses: Losses) {
        add(&mut self.dropped, dropped);
        if dropped > 0 {
            let causes = match losses.is_empty() {
                // The first release stored no cause.
                true => "the disk was full, or the size limit was reached".to_owned(),
                false => losses.to_string(),
            };
            let calls = text::counted(dropped, "call");
            self.incomplete
                .insert(format!("{calls} found no room: {causes}"));
        } else if self.dropped == 0 && !losses.is_empty() {
            self.incomplete
                .insert(format!("records may be missing: {losses}"));
        }
        if let unread @ 1.. = self.commands.unrecorded() {
            let commands = text::counted(unread, "submitted command");
            self.incomplete
                .insert(format!("no record was written for {commands}"));
        }
    }

    pub(super) fn take_unseen(&mut self, unseen: &recording::Unseen) {
        for loss in unseen.losses() {
            self.incomplete.insert(loss);
        }
        if let Some(note) = unseen.note() {
            self.notes.insert(note);
        }
    }
}
