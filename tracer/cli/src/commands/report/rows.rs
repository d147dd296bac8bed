//! The tables of kernels, barriers and calls, for a terminal.

use std::collections::HashMap;
use std::io::{self, Write};

use super::figures::{Api, Device, Line};
use super::metric_table;
use super::model::{Lines, Report};
use crate::text::{self, Table, count, duration, percent};

pub(super) struct RowWriter<'a> {
    short_names: HashMap<&'a str, String>,
    shapes: bool,
    rows: usize,
    metric_rows: usize,
}

/// The head of a table's last column, which tells if rows are left out.
pub(super) fn head(name: &str, rows: usize, all: usize) -> String {
    match all > rows {
        true => format!("{name} (first {rows} of {all})"),
        false => name.to_owned(),
    }
}

/// What was never timed has no time, which is not the same as zero.
fn timed<T>(line: &Line<T>, nanos: u64) -> String {
    if line.times.calls == 0 {
        String::new()
    } else {
        duration(nanos)
    }
}

fn unless_zero(number: u64, show: fn(u64) -> String) -> String {
    if number == 0 {
        String::new()
    } else {
        show(number)
    }
}

impl<'a> RowWriter<'a> {
    pub(super) fn new(report: &'a Report, rows: usize, metric_rows: usize) -> Self {
        Self {
            short_names: text::short_names(report.lines.device.iter().map(|it| &*it.name)),
            shapes: report.options.shapes,
            rows,
            metric_rows,
        }
    }

    pub(super) fn short(&self, name: &str) -> String {
        self.short_names
            .get(name)
            .cloned()
            .unwrap_or_else(|| name.into())
    }

    pub(super) fn write(&self, lines: &Lines, out: &mut dyn Write) -> io::Result<()> {
        let (device, heads) = (
            (&*lines.device, lines.device_ns),
            ["Execute", "Kernel or copy"],
        );
        let bandwidth = |line: &Line<Device>| text::bandwidth(line.own.bytes, line.times.total_ns);
        let untimed = |line: &Line<Device>| unless_zero(line.own.untimed, count);
        if self.shapes {
            let own = [
                "Bandwidth",
                "Untimed",
                "SIMD",
                "Local",
                "Private",
                "Spill",
                "Built",
                "Shape",
            ];
            let cells = |line: &Line<Device>| {
                let [simd, local, private, spill, built] = properties(line);
                let shape = line.shape.map(|it| it.to_string()).unwrap_or_default();
                [
                    bandwidth(line),
                    untimed(line),
                    simd,
                    local,
                    private,
                    spill,
                    built,
                    shape,
                ]
            };
            self.write_table(device, heads, own, cells, out)?;
        } else {
            let cells = |line: &Line<Device>| {
                let [append, submit] =
                    [line.own.append_once_ns, line.own.submit_ns].map(|it| timed(line, it));
                [append, submit, bandwidth(line), untimed(line)]
            };
            self.write_table(
                device,
                heads,
                ["Append", "Submit", "Bandwidth", "Untimed"],
                cells,
                out,
            )?;
        }
        metric_table::write_lines(&lines.device, self.metric_rows, out)?;
        let barriers = (&*lines.barriers, lines.barriers_ns);
        self.write_table(
            barriers,
            ["Execute", "Barrier"],
            ["Untimed"],
            |it| [untimed(it)],
            out,
        )?;
        let errors = |line: &Line<Api>| [count(line.own.errors)];
        self.write_table(
            (&lines.api, lines.api_ns),
            ["Time", "Function"],
            ["Errors"],
            errors,
            out,
        )
    }

    fn write_table<T, const N: usize>(
        &self,
        (lines, total_ns): (&[Line<T>], u64),
        [time, name]: [&str; 2],
        heads: [&str; N],
        cells: impl Fn(&Line<T>) -> [String; N],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let common = ["Calls", time, "%", "Average", "Median", "p99", "Min", "Max"];
        let last = [
            "Slowest rank",
            "Imbalance",
            &head(name, self.rows, lines.len()),
        ];
        let mut table = Table::new(&[&common[..], &heads, &last].concat());
        for line in lines.iter().take(self.rows) {
            let times = &line.times;
            let share =
                (times.calls > 0).then(|| format!("{:.1}", percent(times.total_ns, total_ns)));
            let first = [
                count(times.calls),
                timed(line, times.total_ns),
                share.unwrap_or_default(),
            ];
            // The shapes and properties need the room of the extremes.
            let extremes = [times.min_ns, times.max_ns].map(|it| (!self.shapes).then_some(it));
            let typical = [
                Some(times.each(times.total_ns)),
                line.median_ns,
                line.p99_ns,
            ];
            let durations = typical.into_iter().chain(extremes);
            let durations = durations.map(|it| it.map(|it| timed(line, it)).unwrap_or_default());
            let ranks = (line.ranks.as_ref())
                .map(|it| [it.slowest.to_string(), format!("{:.2}", it.imbalance)]);
            let row = first.into_iter().chain(durations).chain(cells(line));
            table.row(
                row.chain(ranks.unwrap_or_default())
                    .chain([self.short(&line.name)]),
            );
        }
        table.write(out)
    }
}

fn properties(line: &Line<Device>) -> [String; 5] {
    let Some(it) = line.properties else {
        return Default::default();
    };
    let [local, private, spill] =
        [it.local_bytes, it.private_bytes, it.spill_bytes].map(|it| text::bytes(it.into()));
    let built = it
        .jit
        .map_or("", |jit| if jit { "at run time" } else { "ahead" });
    [
        it.simd_width.to_string(),
        local,
        private,
        spill,
        built.into(),
    ]
}
