//! The report for a terminal: what was run, then the kernels, then the calls.

use std::io::{self, Write};

use super::busy::Use;
use super::metric_table;
use super::model::{Group, Owner, Ranks, Report, SharedDevice};
use super::options::By;
use super::rows::{self, RowWriter};
use crate::text::{Table, count, counted, duration, escape_controls, percent};

/// With more, only some are shown.
const MAX_DEVICES: usize = 16;
/// The characters of the command that are shown. A script may be an argument.
const MAX_COMMAND: usize = 140;

/// Writes at most `rows` rows of each table, and the metrics of at most `metric_rows` of those.
pub(super) fn write(
    report: &Report,
    rows: usize,
    metric_rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_header(report, out)?;
    let writer = RowWriter::new(report, rows, metric_rows);
    match &report.groups {
        None => writer.write(&report.lines, out)?,
        Some(groups) if report.options.is_by_origin() => {
            write_origins(report, groups, &writer, rows, out)?
        }
        Some(groups) => {
            for group in groups {
                writeln!(out, "== {} ==\n", escape_controls(&title(&group.owner)))?;
                writer.write(&group.lines, out)?;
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

fn write_header(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut command = escape_controls(&report.command.join(" ")).into_owned();
    if let Some((end, _)) = command.char_indices().nth(MAX_COMMAND) {
        command.replace_range(end.., "…");
    }
    writeln!(out, "Command    {command}")?;
    writeln!(out, "Wall time  {}", duration(report.wall_ns))?;
    for device in report.devices.iter().take(MAX_DEVICES) {
        writeln!(out, "Device     {}", escape_controls(&describe(device)))?;
    }
    if let more @ 1.. = report.devices.len().saturating_sub(MAX_DEVICES) {
        writeln!(out, "           … and {} more", count(more as u64))?;
    }
    writeln!(out)
}

/// As in `GPU 0 (0000:3a:00.0): Intel Arc, driver 25.31, API 1.6; shared by ranks 0, 1 on node7`.
fn describe(
    SharedDevice {
        device,
        host,
        ranks,
        processes,
    }: &SharedDevice,
) -> String {
    let model = device.model.as_deref().unwrap_or_default();
    let driver = device
        .driver
        .as_ref()
        .map(|it| format!(", driver {it}"))
        .unwrap_or_default();
    let listed = Vec::from_iter(ranks.iter().take(8).map(u32::to_string)).join(", ");
    let users = match (ranks.len(), processes) {
        (0, 1) => String::new(),
        (0, _) => format!("; shared by {processes} processes"),
        (1, _) => format!("; rank {listed} on {host}"),
        (..=8, _) => format!("; shared by ranks {listed} on {host}"),
        (all, _) => format!("; shared by {all} ranks on {host}"),
    };
    format!("{}: {model}{driver}{users}", device.with_address())
}

fn title(owner: &Owner) -> String {
    let on_host = |what: String| format!("{what} on {}", owner.host.as_deref().unwrap_or_default());
    let parts = [
        owner.program.clone(),
        owner.rank.map(|rank| format!("rank {rank}")),
        owner.pid.map(|pid| on_host(format!("pid {pid}"))),
        owner.thread.map(|thread| format!("thread {thread}")),
        owner.device.as_ref().map(|it| on_host(it.with_address())),
    ];
    parts
        .into_iter()
        .flatten()
        .reduce(|title, part| title + ", " + &part)
        .unwrap_or("no rank".to_owned())
}

/// One row for each site or range. A program has too many for tables of their own.
fn write_origins(
    report: &Report,
    groups: &[Group],
    writer: &RowWriter<'_>,
    rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (head, rest) = match report.options.by {
        Some(By::Site) => ("Call site", "(no call stack)"),
        _ => ("Range", "(outside all ranges)"),
    };
    let head = rows::head(head, rows, groups.len());
    let mut table = Table::new(&[
        "Execute",
        "%",
        "Commands",
        "In calls",
        "Calls",
        "Instances",
        "In range",
        "Most time in",
        &head,
    ]);
    for Group {
        owner,
        range_times,
        lines,
    } in groups.iter().take(rows)
    {
        let commands = lines
            .device
            .iter()
            .map(|it| it.times.calls + it.own.untimed)
            .sum();
        let calls = lines.api.iter().map(|it| it.times.calls).sum();
        let unless_none =
            |number: u64, cell: String| if number == 0 { String::new() } else { cell };
        let most =
            (lines.device.first().map(|it| &it.name)).or(lines.api.first().map(|it| &it.name));
        let site = owner.site.as_ref().map(|it| it.to_string());
        table.row([
            unless_none(commands, duration(lines.device_ns)),
            unless_none(
                commands,
                format!("{:.1}", percent(lines.device_ns, report.lines.device_ns)),
            ),
            unless_none(commands, count(commands)),
            unless_none(calls, duration(lines.api_ns)),
            unless_none(calls, count(calls)),
            range_times
                .map(|it| count(it.instances))
                .unwrap_or_default(),
            range_times
                .map(|it| duration(it.range_ns))
                .unwrap_or_default(),
            most.map(|it| writer.short(it)).unwrap_or_default(),
            site.or(owner.range.as_deref().map(Into::into))
                .unwrap_or(rest.into()),
        ]);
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
            match &it.pci {
                Some(pci) => format!("{} ({pci})", it.label),
                None => it.label.clone(),
            },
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
            escape_controls(reason)
        )
    })
}
