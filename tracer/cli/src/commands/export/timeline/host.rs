//! The slices of a process's threads: calls, ranges and markers.

use anyhow::Result;
use level_zero::api::Purpose;
use zetrace_format::{Call, Command, Kind, MetricEvent, Process, RangeEvent, Value};

use super::dependencies::Dependencies;
use super::sink::{Detail, Slice};
use super::tracks::Tracks;
use crate::recording::allocations::Allocations;
use crate::recording::meanings::Meaning;
use crate::recording::ranges::{OpenRanges, Span, SpanKind};
use crate::recording::{Analysis, Facts, KernelNames, Scan, ThreadRef, TimeIndex, Window};

/// What the later steps need to know of the calls.
#[derive(Default)]
pub(super) struct Calls {
    /// For each thread, from the start of each call that appends: its end, and its signal event or 0.
    pub(super) appends: TimeIndex<2>,
    /// The indices of the threads that recorded commands.
    pub(super) with_commands: Vec<usize>,
    pub(super) allocations: Allocations,
    /// The end of the last call.
    pub(super) last_ns: u64,
}

pub(super) struct HostWriter<'a, 'tracks> {
    scan: &'a Scan,
    tracks: &'a mut Tracks<'tracks>,
    dependencies: &'a mut Dependencies,
    window: Window,
    meanings: Vec<Meaning>,
    kernels: KernelNames,
    open: OpenRanges,
    calls: Calls,
}

impl<'a, 'tracks> HostWriter<'a, 'tracks> {
    pub(super) fn write(
        scan: &'a Scan,
        process: &Process,
        tracks: &'a mut Tracks<'tracks>,
        dependencies: &'a mut Dependencies,
    ) -> Result<(Calls, Facts)> {
        let mut writer = Self {
            scan,
            tracks,
            dependencies,
            window: scan.window(process),
            meanings: Meaning::all(process.schema()),
            kernels: KernelNames::new(process),
            open: OpenRanges::default(),
            calls: Calls::default(),
        };
        writer.calls.allocations.begin_process(process.schema());
        let facts = scan.read(process, &mut writer)?;
        Ok((writer.calls, facts))
    }

    fn write_call(&mut self, thread: u32, call: &Call<'_>) -> Result<()> {
        let arguments = call
            .arguments()
            .filter_map(|(param, value)| Some((&*param.name, detail(&value?))));
        let mut details = Vec::from_iter(arguments);
        // No parameter can have one of these names.
        match call.end {
            Some(_) => details.extend(call.result().map(|it| ("return", detail(&it)))),
            None => details.push(("return", Detail::text("<in progress>"))),
        }
        details.extend(
            self.kernels
                .launched(call)
                .map(|it| ("kernel", Detail::text(it.2))),
        );
        if let Some(polls) = call.polls {
            details.extend([
                ("polls", Detail::Unsigned(polls.count)),
                ("in_calls_ns", Detail::Unsigned(polls.total_ns)),
            ]);
        }
        let slice = Slice {
            track: self.tracks.thread(thread)?,
            name: &call.signature().name,
            category: if call.is_error() { "error" } else { "call" },
            start: self.tracks.time(call.start_ns),
            end: call.end.map(|it| self.tracks.time(it.time_ns)),
            details: &details,
        };
        self.tracks.sink().slice(&slice, None)?;

        let meaning = self.meanings[call.function];
        if meaning.appends_or_submits() {
            let words = [
                call.end.map_or(u64::MAX, |it| it.time_ns),
                meaning.handle(call, Purpose::SignalEvent).unwrap_or(0),
            ];
            self.calls
                .appends
                .push(thread.into(), call.start_ns, words)?;
        }
        self.dependencies.add_call(call, meaning, slice.track)
    }

    fn write_span(&mut self, thread: u32, span: Span) -> Result<()> {
        let last_ns = span.end_ns.unwrap_or(self.calls.last_ns).max(span.start_ns);
        let Some(part) = self.window.clip(span.start_ns..last_ns) else {
            return Ok(());
        };
        // A range that is cut at the end of the window must still hold the last call that started inside.
        let (start, end) = (self.tracks.time(part.start), self.tracks.time(last_ns));
        let slice = Slice {
            track: match span.kind {
                SpanKind::Overlapped => {
                    self.tracks
                        .lane(&format!("ranges of thread {thread}"), start, end)?
                }
                _ => self.tracks.thread(thread)?,
            },
            name: &span.name,
            category: if span.kind == SpanKind::Marker {
                "marker"
            } else {
                "range"
            },
            start,
            end: (span.end_ns.is_some() || span.kind == SpanKind::Overlapped).then_some(end),
            details: &[],
        };
        Ok(self.tracks.sink().slice(&slice, None)?)
    }

    fn note_command(&mut self, thread: ThreadRef) {
        if self.calls.with_commands.last() != Some(&thread.index) {
            self.calls.with_commands.push(thread.index);
        }
    }
}

/// A number stays a number. Enumerators, handles and structs become text.
fn detail(value: &Value<'_>) -> Detail {
    let &Value::Scalar(ty, bits) = value else {
        return Detail::text(value);
    };
    let float = if ty.size == 4 {
        f32::from_bits(bits as u32).into()
    } else {
        f64::from_bits(bits)
    };
    let spare = 64 - 8 * ty.size.clamp(1, 8);
    match ty.kind {
        Kind::Unsigned => Detail::Unsigned(bits),
        Kind::Signed => Detail::Signed((bits << spare) as i64 >> spare),
        Kind::Float if float.is_finite() => Detail::Float(float),
        _ => Detail::text(value),
    }
}

impl Analysis for HostWriter<'_, '_> {
    fn call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.call_outside(thread, call)?;
        self.write_call(thread.id, call)
    }

    fn call_outside(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.calls.last_ns = self.calls.last_ns.max(call.end.map_or(0, |it| it.time_ns));
        self.calls.allocations.push(thread.id, call)
    }

    fn unfinished_call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.write_call(thread.id, call)
    }

    fn command(&mut self, thread: ThreadRef, _: &Command) -> Result<()> {
        self.note_command(thread);
        Ok(())
    }

    fn barrier(&mut self, thread: ThreadRef, _: &Command) -> Result<()> {
        self.note_command(thread);
        Ok(())
    }

    fn range(&mut self, thread: ThreadRef, event: &RangeEvent) -> Result<()> {
        self.open
            .take(event)
            .map_or(Ok(()), |it| self.write_span(thread.id, it))
    }

    fn metric(&mut self, event: &MetricEvent) -> Result<()> {
        match *event {
            // Stalls have no time of their own.
            MetricEvent::Sample {
                time_ns,
                tile,
                address: None,
                ref values,
                ..
            } => {
                self.tracks.sample(time_ns, tile, values)?;
            }
            MetricEvent::Gap { .. } => self.note(
                "the device has dropped samples, so counters hold their last values across a gap",
            ),
            _ => {}
        }
        Ok(())
    }

    fn note(&mut self, note: &str) {
        self.scan.warn(note.to_owned());
    }

    fn end_thread(&mut self, thread: ThreadRef) -> Result<()> {
        self.open
            .finish()
            .into_iter()
            .try_for_each(|it| self.write_span(thread.id, it))
    }
}
