//! The report as one table of plain numbers.

use std::io::{self, Write};

use csv::{ErrorKind, Writer, WriterBuilder};

use super::figures::{Api, Device, Line, percent};
use super::gather::{Lines, Owner, Report};
use super::metric_figures::MetricTotals;
use crate::text::guard_formula;

const HEADS: &str = "table,name,calls,total_ns,percent,average_ns,min_ns,max_ns,errors,untimed,\
                     append_ns,submit_ns,bytes,slowest_rank,imbalance";
/// The columns that `--by` adds.
const OWNER_HEADS: [&str; 5] = ["rank", "host", "pid", "program", "thread"];

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    // Many spreadsheets split at semicolons. The writer quotes cells that hold its comment character.
    let mut writer = WriterBuilder::new().comment(Some(b';')).from_writer(out);
    match write_report(report, &mut writer).map_err(csv::Error::into_kind) {
        Ok(()) => writer.flush(),
        // `main` must be able to tell a closed pipe from other errors.
        Err(ErrorKind::Io(error)) => Err(error),
        Err(other) => Err(io::Error::other(format!("{other:?}"))),
    }
}

fn write_report(report: &Report, out: &mut Writer<impl Write>) -> csv::Result<()> {
    // Each metric has a column, behind all others.
    let metrics = Vec::from_iter(report.metrics.iter().flat_map(MetricTotals::names));
    let owner_heads = report.groups.iter().flat_map(|_| OWNER_HEADS);
    let heads = HEADS.split(',').chain(owner_heads).map(str::to_owned);
    out.write_record(heads.chain(metrics.iter().map(|it| guard_formula(it))))?;
    let Some(groups) = &report.groups else {
        return write_lines(&report.lines, &[], &metrics, out);
    };
    for group in groups {
        write_lines(&group.lines, &owner_cells(&group.owner), &metrics, out)?;
    }
    Ok(())
}

fn owner_cells(owner: &Owner) -> [String; 5] {
    let text = |text: &Option<String>| guard_formula(text.as_deref().unwrap_or_default());
    [
        cell(owner.rank),
        text(&owner.host),
        cell(owner.pid),
        text(&owner.program),
        cell(owner.thread),
    ]
}

fn write_lines(
    lines: &Lines,
    owner: &[String],
    metrics: &[&str],
    out: &mut Writer<impl Write>,
) -> csv::Result<()> {
    let api = |it: &Api| [Some(it.errors), None, None, None, None];
    write_table("api", (&lines.api, lines.api_ns), api, owner, metrics, out)?;
    let device = |it: &Device| {
        [
            None,
            Some(it.untimed),
            Some(it.append_ns),
            Some(it.submit_ns),
            Some(it.bytes),
        ]
    };
    write_table(
        "device",
        (&lines.device, lines.device_ns),
        device,
        owner,
        metrics,
        out,
    )
}

/// `own` gives the columns from `errors` to `bytes`, which differ between the tables.
fn write_table<T>(
    table: &str,
    (lines, total_ns): (&[Line<T>], u64),
    own: impl Fn(&T) -> [Option<u64>; 5],
    owner: &[String],
    metrics: &[&str],
    out: &mut Writer<impl Write>,
) -> csv::Result<()> {
    for line in lines {
        let (times, ranks) = (&line.times, line.ranks.as_ref());
        let mut cells = vec![
            table.to_owned(),
            guard_formula(&line.name),
            times.calls.to_string(),
            times.total_ns.to_string(),
            format!("{:.2}", percent(times.total_ns, total_ns)),
            times.each(times.total_ns).to_string(),
            times.min_ns.to_string(),
            times.max_ns.to_string(),
        ];
        cells.extend(own(&line.own).map(cell));
        cells.push(cell(ranks.map(|it| it.slowest)));
        cells.push(cell(ranks.map(|it| format!("{:.3}", it.imbalance))));
        cells.extend_from_slice(owner);
        let figures = line.metrics.as_ref().map_or(&[][..], |it| &it.metrics.0);
        let figure = |name: &&str| figures.iter().find(|it| it.0.name == *name).map(|it| it.1);
        cells.extend(metrics.iter().map(figure).map(cell));
        out.write_record(&cells)?;
    }
    Ok(())
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}
