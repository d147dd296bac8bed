//! Pairing the begins and the ends of one thread's ITT ranges.

use std::sync::Arc;

use zetrace_format::RangeEvent;

/// The recorder has at most a quarter as many open. Only damage, which loses ends, makes more.
const MAX_OPEN: usize = 1024;

/// A range or a marker. A marker ends as it starts.
pub(crate) struct Span {
    pub(crate) name: Arc<str>,
    pub(crate) start_ns: u64,
    /// A range that never ended has none.
    pub(crate) end_ns: Option<u64>,
    pub(crate) kind: SpanKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpanKind {
    Nested,
    Overlapped,
    Marker,
}

/// The ranges that have begun, by their ids, the outermost first.
#[derive(Default)]
pub(crate) struct OpenRanges(Vec<(u64, Span)>);

impl OpenRanges {
    /// Gives the span that the event completes, if it does.
    pub(crate) fn take(&mut self, event: &RangeEvent) -> Option<Span> {
        match *event {
            RangeEvent::Begin {
                time_ns,
                id,
                ref name,
                is_nested,
            } => {
                let span = Span {
                    name: Arc::clone(name),
                    start_ns: time_ns,
                    end_ns: None,
                    kind: if is_nested {
                        SpanKind::Nested
                    } else {
                        SpanKind::Overlapped
                    },
                };
                self.0.push((id, span));
                (self.0.len() > MAX_OPEN).then(|| self.0.remove(0).1)
            }
            RangeEvent::End { time_ns, id } => {
                let (_, span) = self.0.remove(self.0.iter().rposition(|it| it.0 == id)?);
                let end_ns = Some(time_ns.max(span.start_ns));
                Some(Span { end_ns, ..span })
            }
            RangeEvent::Marker { time_ns, ref name } => Some(Span {
                name: Arc::clone(name),
                start_ns: time_ns,
                end_ns: Some(time_ns),
                kind: SpanKind::Marker,
            }),
        }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.iter().map(|it| &it.1.name)
    }

    /// At the end of a thread, the ranges that never ended.
    pub(crate) fn finish(&mut self) -> Vec<Span> {
        self.0.drain(..).map(|it| it.1).collect()
    }
}
