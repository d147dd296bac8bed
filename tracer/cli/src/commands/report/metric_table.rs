//! Hardware metrics for a terminal.

use std::io::{self, Write};

use super::figures::{Device, Line};
use super::metric_figures::{MetricLine, MetricTotals, whole};
use crate::text::{self, Table, count, counted};

fn figure(number: f64) -> String {
    whole(number).map_or_else(|| format!("{number:.2}"), count)
}

/// Writes the metrics of the first `rows` lines that have any. A group has too many for columns.
pub(super) fn write_lines(
    lines: &[Line<Device>],
    rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let measured = lines
        .iter()
        .filter_map(|it| Some((&it.name, it.metrics.as_deref()?)));
    for (name, line) in measured.filter(|it| !it.1.metrics.0.is_empty()).take(rows) {
        let name = text::short(name);
        let mut table = Table::new(&[
            "Value",
            "Unit",
            &format!("Metric of {name} ({})", basis(line)),
        ]);
        for (metric, value) in &line.metrics.0 {
            let mean = if metric.summary == zetrace_format::Summary::Mean {
                " (mean)"
            } else {
                ""
            };
            table.row([
                figure(*value),
                metric.unit.clone(),
                format!("{}{mean}", metric.name),
            ]);
        }
        table.write(out)?;
        let mut table = Table::new(&["Stalls", "Offset", &format!("Kinds of stall in {name}")]);
        for stalls in &line.stalls {
            let kinds = stalls
                .kinds
                .0
                .iter()
                .map(|it| format!("{} {}", it.0.name, figure(it.1)));
            let kinds = Vec::from_iter(kinds).join(", ");
            table.row([count(stalls.count), format!("{:#x}", stalls.offset), kinds]);
        }
        table.write(out)?;
    }
    Ok(())
}

/// What the figures are made of.
fn basis(line: &MetricLine) -> String {
    let parts = [
        (line.measured, counted(line.measured, "execution")),
        (
            line.unmeasured,
            format!("{} more with no values", count(line.unmeasured)),
        ),
        (line.samples, counted(line.samples, "sample")),
    ];
    Vec::from_iter(parts.into_iter().filter(|it| it.0 > 0).map(|it| it.1)).join(", ")
}

pub(super) fn write_totals(totals: &MetricTotals, out: &mut dyn Write) -> io::Result<()> {
    if totals.measured + totals.unmeasured > 0 {
        let [measured, unmeasured] = [totals.measured, totals.unmeasured].map(count);
        writeln!(
            out,
            "Metrics of kernels: {measured} measured + {unmeasured} with no values"
        )?;
    }
    for (reason, executions) in &totals.reasons {
        let reason = text::escape_controls(reason);
        writeln!(out, "  {} with no values: {reason}", count(*executions))?;
    }
    if let Some(period) = totals.period_ns.map(text::duration) {
        let [samples, attributed, shared] =
            [totals.samples, totals.attributed, totals.shared].map(count);
        let gaps = counted(totals.gaps, "gap");
        writeln!(
            out,
            "Samples: {samples} at {period}, with {gaps}. {attributed} belong to a row, and {shared} of those count in several."
        )?;
    }
    Ok(())
}
