//! `zetrace diff`: what has changed between two recordings.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::report::{Total, Totals};
use crate::recording::WindowArgs;
use crate::text::{self, CappedSet, Format, Table, count, duration, percent};

/// Compare the time of each kernel, copy and function in two recordings
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The recording from before the change
    old: PathBuf,
    /// The recording from after it
    new: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Exit with 1 if the total time of a kernel or a copy grew by more than this. A new one is measured against all device time of OLD
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// Show only this many rows of each table, those that changed the most
    #[arg(long, value_name = "ROWS")]
    top: Option<NonZeroUsize>,
    #[command(flatten)]
    window: WindowArgs,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    text::parse::quantity(text, &[("", 1000), ("%", 1000)])
        .map(|it| it as f64 / 1000.0)
        .ok_or("it is not a percentage such as 5 or 2.5%")
}

#[derive(Serialize)]
struct Difference {
    old_wall_ns: u64,
    new_wall_ns: u64,
    old_device_ns: u64,
    new_device_ns: u64,
    device: Vec<Row>,
    api: Vec<Row>,
    notes: CappedSet<String>,
    warnings: CappedSet<String>,
}

#[derive(Serialize)]
struct Row {
    name: Arc<str>,
    demangled: String,
    status: Status,
    old_calls: u64,
    new_calls: u64,
    old_ns: u64,
    new_ns: u64,
    change_ns: i128,
    /// There is none if the old time is zero.
    change_percent: Option<f64>,
    /// Whether it fails `--fail-above`.
    too_slow: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Both,
    New,
    Vanished,
}

fn change(old_ns: u64, new_ns: u64) -> Option<f64> {
    (old_ns > 0).then(|| 100.0 * (new_ns as f64 - old_ns as f64) / old_ns as f64)
}

/// The largest change first.
fn compare(old: &[Total], new: &[Total]) -> Vec<Row> {
    let mut pairs = BTreeMap::<_, [Option<&Total>; 2]>::new();
    for (side, totals) in [old, new].into_iter().enumerate() {
        totals
            .iter()
            .for_each(|it| pairs.entry(&it.name).or_default()[side] = Some(it));
    }
    let row = |(name, pair): (&Arc<str>, [Option<&Total>; 2])| {
        let [(old_calls, old_ns), (new_calls, new_ns)] =
            pair.map(|it| it.map_or((0, 0), |it| (it.calls, it.total_ns)));
        Row {
            name: Arc::clone(name),
            demangled: text::demangled(name).into_owned(),
            status: match pair {
                [None, _] => Status::New,
                [_, None] => Status::Vanished,
                _ => Status::Both,
            },
            old_calls,
            new_calls,
            old_ns,
            new_ns,
            change_ns: i128::from(new_ns) - i128::from(old_ns),
            change_percent: change(old_ns, new_ns),
            too_slow: false,
        }
    };
    let mut rows = Vec::from_iter(pairs.into_iter().map(row));
    rows.sort_by_key(|it| std::cmp::Reverse(it.change_ns.abs()));
    rows
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (old, new) = (
            Totals::read(&self.old, self.window)?,
            Totals::read(&self.new, self.window)?,
        );
        let device_ns = |it: &Totals| {
            it.device
                .iter()
                .fold(0u64, |sum, it| sum.saturating_add(it.total_ns))
        };
        let mut difference = Difference {
            old_wall_ns: old.wall_ns,
            new_wall_ns: new.wall_ns,
            old_device_ns: device_ns(&old),
            new_device_ns: device_ns(&new),
            device: compare(&old.device, &new.device),
            api: compare(&old.api, &new.api),
            notes: CappedSet::default(),
            warnings: CappedSet::default(),
        };
        for (dir, totals, other) in [(&self.old, &old, &new), (&self.new, &new, &old)] {
            // A check that passes because nothing was measured would hide a broken job.
            ensure!(
                self.fail_above.is_none() || device_ns(totals) > 0,
                "--fail-above has nothing to compare: {dir:?} has no timed kernel or copy"
            );
            let own = |text: &String| format!("{dir:?}: {text}");
            let shared = BTreeSet::from_iter(&other.notes);
            let notes = totals.notes.iter().map(|it| {
                if shared.contains(it) {
                    it.clone()
                } else {
                    own(it)
                }
            });
            difference.notes.extend(notes);
            difference.warnings.extend(totals.doubts.iter().map(own));
        }
        let mut too_slow = Vec::new();
        for row in &mut difference.device {
            let growth = row
                .change_percent
                .unwrap_or(percent(row.new_ns, difference.old_device_ns));
            row.too_slow = self.fail_above.is_some_and(|limit| growth > limit);
            too_slow.extend(
                row.too_slow
                    .then(|| text::escape_controls(&text::short(&row.name)).into_owned()),
            );
        }
        let rows = self.top.map_or(usize::MAX, NonZeroUsize::get);
        difference.device.truncate(rows);
        difference.api.truncate(rows);
        let printed = text::print(self.format, &difference, Difference::write);
        difference.warnings.warn();
        if let (Some(limit), [first, others @ ..]) = (self.fail_above, &*too_slow) {
            let others = if others.is_empty() {
                String::new()
            } else {
                format!(", and of {} more", others.len())
            };
            bail!("the time of {first} grew by more than {limit}%{others}");
        }
        let new_loss = new
            .incomplete
            .iter()
            .find(|it| !old.incomplete.contains(it));
        if let Some(loss) = new_loss.filter(|_| self.fail_above.is_some()) {
            bail!(
                "--fail-above cannot pass, because {:?} is incomplete: {}",
                self.new,
                text::escape_controls(loss)
            );
        }
        Ok(printed?)
    }
}

fn signed_percent(change: Option<f64>) -> String {
    change.map(|it| format!("{it:+.1}%")).unwrap_or_default()
}

impl Difference {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::new(&["Old", "New", "%", "Total"]);
        for (name, old_ns, new_ns) in [
            ("Wall time", self.old_wall_ns, self.new_wall_ns),
            ("Kernels and copies", self.old_device_ns, self.new_device_ns),
        ] {
            table.row([
                duration(old_ns),
                duration(new_ns),
                signed_percent(change(old_ns, new_ns)),
                name.into(),
            ]);
        }
        table.write(out)?;
        write_rows(&self.device, "Kernel or copy", out)?;
        write_rows(&self.api, "Function", out)?;
        self.notes.write(out, "note", String::clone)
    }
}

fn write_rows(rows: &[Row], head: &str, out: &mut dyn Write) -> io::Result<()> {
    let names = text::short_names(rows.iter().map(|it| &*it.name));
    let mut table = Table::new(&[
        "Old",
        "New",
        "Change",
        "%",
        "Old calls",
        "New calls",
        "Limit",
        head,
    ]);
    for row in rows {
        let sign = if row.change_ns < 0 { '-' } else { '+' };
        table.row([
            duration(row.old_ns),
            duration(row.new_ns),
            format!("{sign}{}", duration(row.old_ns.abs_diff(row.new_ns))),
            match row.status {
                Status::Both => signed_percent(row.change_percent),
                Status::New => "new".into(),
                Status::Vanished => "vanished".into(),
            },
            count(row.old_calls),
            count(row.new_calls),
            if row.too_slow {
                "exceeded".into()
            } else {
                String::new()
            },
            names[&*row.name].clone(),
        ]);
    }
    table.write(out)
}
