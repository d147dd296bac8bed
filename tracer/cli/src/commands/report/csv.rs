//! The report as one table of plain numbers.

use std::io::{self, Write};

use csv::{ErrorKind, Writer, WriterBuilder};

use super::figures::{Api, Device, Line};
use super::metric_figures::MetricTotals;
use super::model::{Lines, Owner, Report};
use super::options::By;
use super::shapes::Shape;
use crate::text::{guard_formula, percent};

const HEADS: &str = "table,name,calls,total_ns,percent,average_ns,min_ns,max_ns,errors,untimed,\
                     append_ns,submit_ns,bytes,slowest_rank,imbalance";
/// The columns that `--by` adds.
const OWNER_HEADS: [&str; 5] = ["rank", "host", "pid", "program", "thread"];
/// These come after the others, so that no column of the first release has moved.
const LATER_HEADS: &str = "median_ns,p99_ns,append_once_ns,demangled,groups,group_size,max_bytes,\
                           simd_width,local_bytes,private_bytes,spill_bytes,jit";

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
    let mut owner_heads = Vec::from_iter(report.groups.iter().flat_map(|_| OWNER_HEADS));
    owner_heads.extend(match report.options.by {
        Some(By::Device) => &["device", "pci"][..],
        Some(By::Site) => &["function", "file", "line", "module", "address"],
        Some(By::Range) => &["range"],
        _ => &[],
    });
    let heads = HEADS
        .split(',')
        .chain(owner_heads.iter().copied())
        .chain(LATER_HEADS.split(','));
    out.write_record(
        heads
            .map(str::to_owned)
            .chain(metrics.iter().map(|it| guard_formula(it))),
    )?;
    let Some(groups) = &report.groups else {
        return write_lines(&report.lines, &[], &metrics, out);
    };
    for group in groups {
        let mut owner = owner_cells(&group.owner);
        owner.resize(owner_heads.len(), String::new());
        write_lines(&group.lines, &owner, &metrics, out)?;
    }
    Ok(())
}

fn text(text: &Option<impl AsRef<str>>) -> String {
    text.as_ref()
        .map(|it| guard_formula(it.as_ref()))
        .unwrap_or_default()
}

fn owner_cells(owner: &Owner) -> Vec<String> {
    let mut cells = vec![
        cell(owner.rank),
        text(&owner.host),
        cell(owner.pid),
        text(&owner.program),
        cell(owner.thread),
    ];
    if let Some(device) = &owner.device {
        cells.extend([guard_formula(&device.label), text(&device.pci)]);
    }
    if let Some(it) = &owner.site {
        cells.extend([
            text(&it.function),
            text(&it.file),
            cell(it.line),
            text(&it.module),
            text(&it.address),
        ]);
    }
    cells.extend(owner.range.as_deref().map(guard_formula));
    cells
}

fn write_lines(
    lines: &Lines,
    owner: &[String],
    metrics: &[&str],
    out: &mut Writer<impl Write>,
) -> csv::Result<()> {
    let api = |it: &Api| ([Some(it.errors), None, None, None, None], None);
    write_table("api", (&lines.api, lines.api_ns), api, owner, metrics, out)?;
    let device = |it: &Device| {
        let sums = [
            None,
            Some(it.untimed),
            Some(it.append_ns),
            Some(it.submit_ns),
            Some(it.bytes),
        ];
        (sums, Some(it.append_once_ns))
    };
    write_table(
        "device",
        (&lines.device, lines.device_ns),
        device,
        owner,
        metrics,
        out,
    )?;
    write_table(
        "barriers",
        (&lines.barriers, lines.barriers_ns),
        device,
        owner,
        metrics,
        out,
    )
}

/// `own` gives the columns that differ between the tables: those from `errors` to `bytes`, and `append_once_ns`.
fn write_table<T>(
    table: &str,
    (lines, total_ns): (&[Line<T>], u64),
    own: impl Fn(&T) -> ([Option<u64>; 5], Option<u64>),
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
        let (sums, append_once_ns) = own(&line.own);
        cells.extend(sums.map(cell));
        cells.push(cell(ranks.map(|it| it.slowest)));
        cells.push(cell(ranks.map(|it| format!("{:.3}", it.imbalance))));
        cells.extend_from_slice(owner);
        cells.extend([line.median_ns, line.p99_ns, append_once_ns].map(cell));
        cells.push(text(&line.demangled));
        cells.extend(shape_cells(line.shape));
        let sizes = line.properties.map(|it| {
            [
                it.simd_width,
                it.local_bytes,
                it.private_bytes,
                it.spill_bytes,
            ]
        });
        cells.extend(
            sizes
                .map(|it| it.map(|it| it.to_string()))
                .unwrap_or_default(),
        );
        cells.push(cell(line.properties.and_then(|it| it.jit)));
        let figures = line.metrics.as_ref().map_or(&[][..], |it| &it.metrics.0);
        let figure = |name: &&str| figures.iter().find(|it| it.0.name == *name).map(|it| it.1);
        cells.extend(metrics.iter().map(figure).map(cell));
        out.write_record(&cells)?;
    }
    Ok(())
}

fn shape_cells(shape: Option<Shape>) -> [String; 3] {
    let joined = |[x, y, z]: [u32; 3]| format!("{x}x{y}x{z}");
    match shape {
        Some(Shape::Launch { groups, group_size }) => {
            [joined(groups), joined(group_size), String::new()]
        }
        Some(Shape::Size { max_bytes, .. }) => {
            [String::new(), String::new(), max_bytes.to_string()]
        }
        None => Default::default(),
    }
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}
