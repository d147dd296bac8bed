//! The report as one table of plain numbers.

use std::io::{self, Write};

use super::figures::{Device, Line, percent, total};
use super::gather::{Lines, Owner, Report};
use crate::text::csv_cell;

const HEADS: &str = "table,name,calls,total_ns,percent,average_ns,min_ns,max_ns,errors,untimed,\
                     append_ns,submit_ns,bytes,slowest_rank,imbalance";

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let Some(groups) = &report.groups else {
        writeln!(out, "{HEADS}")?;
        return write_lines(&report.lines, "", out);
    };
    writeln!(out, "{HEADS},rank,host,pid,program,thread")?;
    groups.iter().try_for_each(|group| {
        let Owner {
            rank,
            host,
            pid,
            program,
            thread,
        } = &group.owner;
        let [rank, pid, thread] =
            [rank, pid, thread].map(|it| it.map(|it| it.to_string()).unwrap_or_default());
        let [host, program] = [host, program].map(|it| csv_cell(it.as_deref().unwrap_or_default()));
        write_lines(
            &group.lines,
            &format!(",{rank},{host},{pid},{program},{thread}"),
            out,
        )
    })
}

fn write_lines(lines: &Lines, owner: &str, out: &mut dyn Write) -> io::Result<()> {
    write_table(
        "api",
        &lines.api,
        |it| format!("{},,,,", it.errors),
        owner,
        out,
    )?;
    let own = |it: &Device| {
        format!(
            ",{},{},{},{}",
            it.untimed, it.append_ns, it.submit_ns, it.bytes
        )
    };
    write_table("device", &lines.device, own, owner, out)
}

fn write_table<T>(
    table: &str,
    lines: &[Line<T>],
    own: impl Fn(&T) -> String,
    owner: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let whole = total(lines);
    lines.iter().try_for_each(|line| {
        let (times, ranks) = (&line.times, line.ranks.as_ref());
        writeln!(
            out,
            "{table},{},{},{},{:.2},{},{},{},{},{}{owner}",
            csv_cell(&line.name),
            times.calls,
            times.total_ns,
            percent(times.total_ns, whole),
            times.each(times.total_ns),
            times.min_ns,
            times.max_ns,
            own(&line.own),
            ranks.map_or(",".to_owned(), |it| format!(
                "{},{:.3}",
                it.slowest, it.imbalance
            )),
        )
    })
}
