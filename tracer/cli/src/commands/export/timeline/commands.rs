//! The slices of a process's commands and barriers, on a track for each engine.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use zetrace_format::{Command, CommandKind, Event, MetricEvent, Process, Summary, Timing};

use super::dependencies::Dependencies;
use super::sink::{Detail, Slice};
use super::tracks::Tracks;
use crate::recording::{Facts, TimeIndex};
use crate::text;

pub(super) struct CommandWriter<'a> {
    process: &'a Process,
    facts: &'a Facts,
    /// As in [`Calls`](super::host::Calls).
    appends: TimeIndex<2>,
    /// The short and the demangled name of each recent kernel.
    names: HashMap<Arc<str>, [String; 2]>,
    devices: HashMap<u64, String>,
    /// The last query, which belongs to the next command.
    query: Option<MetricEvent>,
}

impl<'a> CommandWriter<'a> {
    pub(super) fn new(process: &'a Process, facts: &'a Facts, appends: TimeIndex<2>) -> Self {
        Self {
            process,
            facts,
            appends,
            names: HashMap::new(),
            devices: HashMap::new(),
            query: None,
        }
    }

    pub(super) fn write(
        &mut self,
        event: Event<'_>,
        tracks: &mut Tracks<'_>,
        dependencies: &mut Dependencies,
    ) -> Result<()> {
        match event {
            Event::Metric(it @ MetricEvent::Query { .. }) => self.query = Some(it.clone()),
            Event::Command(it) | Event::Barrier(it) => {
                self.write_command(it, tracks, dependencies)?
            }
            _ => {}
        }
        Ok(())
    }

    /// As in `GPU 0 / compute 0`. Queues that share an engine share its track.
    fn engine(&mut self, command: &Command) -> String {
        let device = self.devices.entry(command.device).or_insert_with(|| {
            let device = self.facts.device(&self.process.identity, command.device);
            device.model.map_or(
                format!("{} {:#x}", command.device_name, command.device),
                |_| device.label,
            )
        });
        match self.facts.engine(command.queue, command.submit_ns) {
            Some(engine) => format!("{device} / {engine}"),
            None => format!("{device} queue {:#x}", command.queue),
        }
    }

    fn write_command(
        &mut self,
        command: &Command,
        tracks: &mut Tracks<'_>,
        dependencies: &mut Dependencies,
    ) -> Result<()> {
        let (engine, query) = (self.engine(command), self.query.take());
        if self.names.len() > 1000 {
            self.names.clear();
        }
        let names = self.names.entry(Arc::clone(&command.name));
        let [short, demangled] =
            &*names.or_insert_with_key(|it| [text::short(it), text::demangled(it).into()]);

        let function = &self.process.schema().functions[command.function];
        let mut details = vec![("appended by", Detail::text(&function.name))];
        details.push(("queue", Detail::Text(format!("{:#x}", command.queue))));
        details.extend((short != demangled).then(|| ("demangled", Detail::text(demangled))));
        details.extend(
            (**demangled != *command.name).then(|| ("symbol", Detail::text(&command.name))),
        );
        add_size(command, &mut details);
        add_metrics(command, query.as_ref(), &mut details);
        let (category, start_ns, end_ns) = match command.timing {
            Timing::Untimed { ref reason } => {
                details.push(("untimed", Detail::text(reason)));
                ("untimed", command.submit_ns, command.submit_ns)
            }
            Timing::Timed { start_ns, end_ns } => {
                let waited_ns = start_ns.saturating_sub(command.submit_ns);
                details.push(("waited", Detail::Text(text::duration(waited_ns))));
                details.push(("waited_ns", Detail::Unsigned(waited_ns)));
                let kind = if command.kind == CommandKind::Other {
                    "command"
                } else {
                    text::kind(command)
                };
                (kind, start_ns, end_ns)
            }
        };
        let is_barrier = command.kind == CommandKind::Barrier;
        // Its call shows all that is known of it.
        if is_barrier && category == "untimed" {
            return Ok(());
        }

        // A filter may have left its call out, and an arrow cannot lead back in time.
        let call = self.appends.at(command.thread.into(), command.append_ns)?;
        let call = call
            .map(|it| it.1)
            .filter(|[call_end_ns, _]| command.append_ns <= start_ns.min(*call_end_ns));
        let appended = match call {
            Some(_) if !is_barrier => Some((
                tracks.thread(command.thread)?,
                tracks.time(command.append_ns),
            )),
            _ => None,
        };
        let (start, end) = (tracks.time(start_ns), tracks.time(end_ns));
        let slice = Slice {
            track: tracks.lane(&engine, start, end)?,
            name: short,
            category,
            start,
            end: Some(end),
            details: &details,
        };
        tracks.sink().slice(&slice, appended)?;
        if start < end && !is_barrier {
            let event = call.map_or(0, |[_, event]| event);
            dependencies.add_command(command, start_ns..end_ns, event, engine, slice.track)?;
        }
        Ok(())
    }
}

fn add_size(command: &Command, details: &mut Vec<(&str, Detail)>) {
    details.extend((command.bytes > 0).then_some(("bytes", Detail::Unsigned(command.bytes))));
    for (label, [x, y, z]) in [
        ("groups", command.groups),
        ("group size", command.group_size),
    ] {
        details.extend((x > 0).then(|| (label, Detail::Text(format!("{x} × {y} × {z}")))));
    }
    let sizes = command.groups.iter().chain(&command.group_size);
    if let items @ 1.. = sizes.fold(1u64, |product, &it| product.saturating_mul(it.into())) {
        details.push(("work_items", Detail::Unsigned(items)));
    }
}

fn add_metrics<'a>(
    command: &Command,
    query: Option<&'a MetricEvent>,
    details: &mut Vec<(&'a str, Detail)>,
) {
    let Some(MetricEvent::Query {
        append_ns, values, ..
    }) = query
    else {
        return;
    };
    match values {
        _ if *append_ns != command.append_ns => {}
        Ok(values) => {
            let all = values
                .group
                .metrics
                .iter()
                .zip(values.numbers.iter().map(|it| it.to_f64()));
            let shown =
                all.filter(|(metric, value)| metric.summary != Summary::None && value.is_finite());
            details.extend(shown.map(|(metric, value)| (&*metric.name, Detail::Float(value))));
        }
        Err(reason) => details.push(("no metrics", Detail::text(reason))),
    }
}
