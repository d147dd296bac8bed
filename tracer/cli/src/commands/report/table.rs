//! The report for a terminal.

use std::io::{self, Write};

use super::busy::Use;
use super::figures::{Api, Device, Line, percent};
use super::gather::{Lines, Owner, Ranks, Report};
use super::metric_table;
use crate::text::{self, Table, count, counted, duration};

/// With more, only the least and the most busy are shown.
const MAX_DEVICES: usize = 16;

/// Writes at most `rows` rows of each table, and the metrics of at most `metric_rows` of those.
pub(super) fn write(
    report: &Report,
    rows: usize,
    metric_rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    match &report.groups {
        None => write_lines(&report.lines, rows, metric_rows, out)?,
        Some(groups) => {
            for group in groups {
                writeln!(
                    out,
                    "== {} ==\n",
                    text::escape_controls(&title(&group.owner))
                )?;
                write_lines(&group.lines, rows, metric_rows, out)?;
            }
        }
    }
    write_busy(&report.busy, out)?;
    write_totals(report, out)?;
    (report.metrics.iter()).try_for_each(|it| metric_table::write_totals(it, out))?;
    report.in_progress.write(out, "in progress", |it| {
        let rank = it
            .rank
            .map(|rank| format!("rank {rank}, "))
            .unwrap_or_default();
        format!(
            "{} ({rank}pid {}, thread {}): {}",
            it.program, it.pid, it.thread, it.call
        )
    })?;
    write_remarks(report, out)
}

/// What a reader must know before trusting the figures.
pub(super) fn write_remarks(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    report.notes.write(out, "note", String::clone)?;
    report.incomplete.write(out, "incomplete", String::clone)
}

fn title(owner: &Owner) -> String {
    let parts = [
        owner.program.clone(),
        owner.rank.map(|rank| format!("rank {rank}")),
        owner
            .pid
            .zip(owner.host.as_ref())
            .map(|(pid, host)| format!("pid {pid} on {host}")),
        owner.thread.map(|thread| format!("thread {thread}")),
    ];
    parts
        .into_iter()
        .flatten()
        .reduce(|title, part| title + ", " + &part)
        .unwrap_or("no rank".to_owned())
}

fn write_lines(
    lines: &Lines,
    rows: usize,
    metric_rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let unless_zero = |number| {
        if number == 0 {
            String::new()
        } else {
            count(number)
        }
    };
    let errors = |line: &Line<Api>| [count(line.own.errors)];
    write_table(
        (&lines.api, lines.api_ns),
        ["Time", "Function"],
        ["Errors"],
        errors,
        rows,
        out,
    )?;
    let own = |Line { times, own, .. }: &Line<Device>| {
        let [append, submit] =
            [own.append_once_ns, own.submit_ns].map(|sum| timed(times.calls, sum));
        [
            append,
            submit,
            text::bandwidth(own.bytes, times.total_ns),
            unless_zero(own.untimed),
        ]
    };
    let heads = ["Append", "Submit", "Bandwidth", "Untimed"];
    write_table(
        (&lines.device, lines.device_ns),
        ["Execute", "Kernel or copy"],
        heads,
        own,
        rows,
        out,
    )?;
    metric_table::write_lines(&lines.device, metric_rows, out)
}

/// What was never timed has no time, which is not the same as zero.
fn timed(calls: u64, nanos: u64) -> String {
    if calls == 0 {
        String::new()
    } else {
        duration(nanos)
    }
}

fn write_table<T, const N: usize>(
    (lines, total_ns): (&[Line<T>], u64),
    [time, name]: [&str; 2],
    heads: [&str; N],
    cells: impl Fn(&Line<T>) -> [String; N],
    rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let name = match lines.len() {
        all if all > rows => format!("{name} (first {rows} of {all})"),
        _ => name.to_owned(),
    };
    let common = ["Calls", time, "%", "Average", "Min", "Max"];
    let mut table =
        Table::new(&[&common[..], &heads, &["Slowest rank", "Imbalance", &name]].concat());
    for line in lines.iter().take(rows) {
        let times = &line.times;
        let [time, average, min, max] = [
            times.total_ns,
            times.each(times.total_ns),
            times.min_ns,
            times.max_ns,
        ]
        .map(|nanos| timed(times.calls, nanos));
        let share = match times.calls {
            0 => String::new(),
            _ => format!("{:.1}", percent(times.total_ns, total_ns)),
        };
        let ranks = line
            .ranks
            .as_ref()
            .map(|it| [it.slowest.to_string(), format!("{:.2}", it.imbalance)]);
        let row = [count(times.calls), time, share, average, min, max]
            .into_iter()
            .chain(cells(line));
        table.row(
            row.chain(ranks.unwrap_or_default())
                .chain([text::demangled(&line.name).into()]),
        );
    }
    table.write(out)
}

fn write_busy(uses: &[Use], out: &mut dyn Write) -> io::Result<()> {
    let share = |it: &Use| percent(it.busy_ns, it.span_ns);
    let (mut shown, mut name) = (Vec::from_iter(uses), "Device".to_owned());
    if uses.len() > MAX_DEVICES {
        shown.sort_by(|a, b| share(b).total_cmp(&share(a)));
        shown.drain(MAX_DEVICES / 4..uses.len() - MAX_DEVICES / 4);
        name += &format!(
            " (the most and the least busy of {})",
            count(uses.len() as u64)
        );
    }
    let mut table = Table::new(&["Busy", "Span", "%", "Rank", "Pid", &name]);
    for it in shown {
        table.row([
            duration(it.busy_ns),
            duration(it.span_ns),
            format!("{:.1}", share(it)),
            it.rank.map(|rank| rank.to_string()).unwrap_or_default(),
            it.pid.to_string(),
            format!("{} ({})", it.name, it.handle),
        ]);
    }
    table.write(out)
}

/// Collectives make the ranks' elapsed times equal, so those count only where nothing was timed on a device.
fn write_slowest_rank(ranks: &Ranks, out: &mut dyn Write) -> io::Result<()> {
    let (times, measure) = match (ranks.device, ranks.elapsed) {
        (Some(device), _) => (device, "device work"),
        (None, Some(elapsed)) => (elapsed, "elapsed time"),
        (None, None) => return Ok(()),
    };
    let [min, mean, max] = [times.min_ns, times.mean_ns, times.max_ns].map(duration);
    let (ranks, slowest) = (count(ranks.count), times.slowest);
    writeln!(
        out,
        "The slowest of {ranks} ranks is rank {slowest}, with {max} of {measure}. The mean is {mean}, and the least {min}."
    )
}

fn write_totals(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let api = &report.lines.api;
    writeln!(
        out,
        "{} with {} took {}, in {} of {}.",
        counted(api.iter().map(|line| line.times.calls).sum(), "call"),
        counted(api.iter().map(|line| line.own.errors).sum(), "error"),
        duration(report.lines.api_ns),
        counted(report.threads, "thread"),
        counted(report.processes, "process"),
    )?;
    (report.ranks.iter()).try_for_each(|it| write_slowest_rank(it, out))?;
    let commands = &report.commands;
    if commands.submitted > 0 {
        let [submitted, timed, untimed] =
            [commands.submitted, commands.timed, commands.untimed].map(count);
        writeln!(
            out,
            "Commands: {submitted} submitted = {timed} timed + {untimed} untimed"
        )?;
    }
    commands.reasons.iter().try_for_each(|(reason, commands)| {
        writeln!(
            out,
            "  {} untimed: {}",
            count(*commands),
            text::escape_controls(reason)
        )
    })
}
