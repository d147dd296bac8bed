//! Recording what the device has run.

use std::sync::Arc;

use level_zero_timing::{Kind, Record, Sink, Untimed};
use zetrace_format::{Command, CommandKind, Timing};

use crate::{output, pause};

/// Writes each execution into the stream of whichever thread has found it.
pub(crate) struct Recorder;

/// A stream stores a name once for each `Arc`, so each reason keeps one.
#[derive(Default)]
pub(crate) struct Reasons(Vec<(Untimed, Arc<str>)>);

impl Reasons {
    fn of(&mut self, untimed: Untimed) -> Arc<str> {
        let known = self.0.iter().position(|(known, _)| *known == untimed);
        let index = known.unwrap_or_else(|| {
            self.0.push((untimed, untimed.reason().into()));
            self.0.len() - 1
        });
        Arc::clone(&self.0[index].1)
    }
}

#[inline(always)]
pub(crate) fn fill(command: &mut Command, record: &Record, reasons: &mut Reasons) {
    rename(&mut command.name, &record.name);
    command.kind = match record.kind {
        Kind::Kernel => CommandKind::Kernel,
        Kind::Copy => CommandKind::Copy,
        Kind::Fill => CommandKind::Fill,
        Kind::Barrier => CommandKind::Barrier,
        _ => CommandKind::Other,
    };
    (command.function, command.thread) = (record.function.index(), record.thread);
    (command.device, command.queue) = (record.device.0.addr() as u64, record.queue as u64);
    rename(&mut command.device_name, &record.device_name);
    (command.bytes, command.groups, command.group_size) =
        (record.bytes, record.groups, record.group_size);
    (command.append_ns, command.submit_ns) = (record.append.start_ns, record.submit_ns);
    command.append_duration_ns = record.append.end_ns - record.append.start_ns;
    command.timing = match record.span {
        Ok(span) => Timing::Timed {
            start_ns: span.start_ns,
            end_ns: span.end_ns,
        },
        Err(untimed) => Timing::Untimed {
            reason: reasons.of(untimed),
        },
    };
}

/// A loop has the same names again and again, and a clone and a drop are two atomic operations.
fn rename(name: &mut Arc<str>, to: &Arc<str>) {
    if !Arc::ptr_eq(name, to) {
        name.clone_from(to);
    }
}

impl Sink for Recorder {
    fn record(&self, record: &Record) {
        output::with(|output| {
            fill(&mut output.command, record, &mut output.reasons);
            output.stream.command(&output.command);
        });
    }

    fn submitted(&self, commands: u64) {
        output::file().inspect(|file| file.count_submitted(commands));
    }

    fn is_paused(&self) -> bool {
        pause::is_paused()
    }

    fn is_concurrent(&self) -> bool {
        true
    }
}
