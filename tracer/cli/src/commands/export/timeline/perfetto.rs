//! Perfetto's protobuf format: the few messages of `perfetto_trace.proto` that a timeline needs.

use std::collections::HashMap;
use std::io::{self, Write};

use prost::Message;

use super::sink::{ArrowEnd, Counter, Detail, Sink, Slice, Track};

const SLICE_BEGIN: u32 = 1;
const SLICE_END: u32 = 2;
const COUNTER: u32 = 4;
const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;
/// The most bytes of names to keep. With more, the tables start again.
const MAX_INTERNED: usize = 4 << 20;

#[derive(Message)]
struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = "12")]
    interned_data: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    sequence_flags: u32,
    #[prost(message, optional, tag = "60")]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(uint64, tag = "3")]
    category_iid: u64,
    #[prost(message, repeated, tag = "4")]
    debug_annotations: Vec<DebugAnnotation>,
    #[prost(message, optional, tag = "6")]
    legacy_event: Option<LegacyEvent>,
    #[prost(uint32, tag = "9")]
    r#type: u32,
    #[prost(uint64, tag = "10")]
    name_iid: u64,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(double, optional, tag = "44")]
    double_counter_value: Option<f64>,
}

/// An end of an arrow. Unlike `flow_ids`, it can be written long after the slice that it is in.
#[derive(Message)]
struct LegacyEvent {
    #[prost(uint32, tag = "2")]
    phase: u32,
    #[prost(uint64, tag = "6")]
    unscoped_id: u64,
    #[prost(bool, tag = "12")]
    bind_to_enclosing: bool,
}

#[derive(Message)]
struct DebugAnnotation {
    #[prost(uint64, tag = "1")]
    name_iid: u64,
    #[prost(uint64, optional, tag = "3")]
    uint_value: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    int_value: Option<i64>,
    #[prost(double, optional, tag = "5")]
    double_value: Option<f64>,
    #[prost(string, optional, tag = "6")]
    string_value: Option<String>,
}

#[derive(Message)]
struct InternedData {
    #[prost(message, repeated, tag = "1")]
    event_categories: Vec<Interned>,
    #[prost(message, repeated, tag = "2")]
    event_names: Vec<Interned>,
    #[prost(message, repeated, tag = "3")]
    debug_annotation_names: Vec<Interned>,
}

#[derive(Message)]
struct Interned {
    #[prost(uint64, tag = "1")]
    iid: u64,
    #[prost(string, required, tag = "2")]
    name: String,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(message, optional, tag = "3")]
    process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    thread: Option<ThreadDescriptor>,
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
    #[prost(uint64, optional, tag = "5")]
    parent_uuid: Option<u64>,
    #[prost(message, optional, tag = "8")]
    counter: Option<CounterDescriptor>,
}

/// That a track has one makes it a counter.
#[derive(Message)]
struct CounterDescriptor {}

#[derive(Message)]
struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pid: u32,
    #[prost(string, tag = "6")]
    process_name: String,
}

#[derive(Message)]
struct ThreadDescriptor {
    #[prost(uint32, tag = "1")]
    pid: u32,
    #[prost(uint32, tag = "2")]
    tid: u32,
    #[prost(string, tag = "5")]
    thread_name: String,
}

/// Names that the file has so far, and those that the next packet has to add.
#[derive(Default)]
struct Names {
    known: HashMap<String, u64>,
    bytes: usize,
    new: Vec<Interned>,
}

impl Names {
    fn iid(&mut self, name: &str) -> u64 {
        if let Some(&iid) = self.known.get(name) {
            return iid;
        }
        let iid = self.known.len() as u64 + 1;
        self.known.insert(name.to_owned(), iid);
        self.bytes += name.len();
        self.new.push(Interned {
            iid,
            name: name.to_owned(),
        });
        iid
    }
}

pub(crate) struct Perfetto<W> {
    out: W,
    buffer: Vec<u8>,
    categories: Names,
    names: Names,
    details: Names,
    flags: u32,
    arrows: u64,
}

/// A process has the id of its main thread, and a track of its own.
fn process_uuid(id: u32) -> u64 {
    1 << 32 | u64::from(id)
}

impl<W: Write> Perfetto<W> {
    pub(crate) fn new(out: W) -> Self {
        let [categories, names, details] = Default::default();
        Self {
            out,
            buffer: Vec::new(),
            categories,
            names,
            details,
            flags: STATE_CLEARED,
            arrows: 0,
        }
    }

    /// A trace is any number of its field 1.
    fn write(&mut self, mut packet: TracePacket) -> io::Result<()> {
        packet.trusted_packet_sequence_id = 1;
        packet.sequence_flags |= std::mem::take(&mut self.flags);
        self.buffer.clear();
        self.buffer.push(1 << 3 | 2);
        packet.encode_length_delimited(&mut self.buffer)?;
        self.out.write_all(&self.buffer)
    }

    fn describe(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.write(TracePacket {
            track_descriptor: Some(track),
            ..Default::default()
        })
    }

    fn event(&mut self, track: Track, time: u64, event: TrackEvent) -> io::Result<()> {
        let new = [&mut self.categories, &mut self.names, &mut self.details]
            .map(|it| std::mem::take(&mut it.new));
        let has_new = new.iter().any(|it| !it.is_empty());
        let [event_categories, event_names, debug_annotation_names] = new;
        self.write(TracePacket {
            timestamp: Some(time),
            track_event: Some(TrackEvent {
                track_uuid: track.id.into(),
                ..event
            }),
            interned_data: has_new.then_some(InternedData {
                event_categories,
                event_names,
                debug_annotation_names,
            }),
            sequence_flags: NEEDS_STATE,
            ..Default::default()
        })
    }

    fn named(&mut self, category: &str, name: &str) -> TrackEvent {
        TrackEvent {
            category_iid: self.categories.iid(category),
            name_iid: self.names.iid(name),
            ..Default::default()
        }
    }
}

impl<W: Write> Sink for Perfetto<W> {
    fn process(&mut self, id: u32, name: &str) -> io::Result<()> {
        let process = Some(ProcessDescriptor {
            pid: id,
            process_name: name.to_owned(),
        });
        self.describe(TrackDescriptor {
            uuid: process_uuid(id),
            process,
            ..Default::default()
        })
    }

    fn thread(&mut self, track: Track, name: &str) -> io::Result<()> {
        let thread = Some(ThreadDescriptor {
            pid: track.process,
            tid: track.id,
            thread_name: name.to_owned(),
        });
        self.describe(TrackDescriptor {
            uuid: track.id.into(),
            thread,
            ..Default::default()
        })
    }

    fn slice(&mut self, slice: &Slice<'_>, appended: Option<ArrowEnd>) -> io::Result<()> {
        if self.names.bytes + self.details.bytes > MAX_INTERNED {
            (self.categories, self.names, self.details) = Default::default();
            self.flags = STATE_CLEARED;
        }
        let mut begin = self.named(slice.category, slice.name);
        begin.r#type = SLICE_BEGIN;
        let annotation = |(name, value): &(&str, Detail)| {
            let mut annotation = DebugAnnotation {
                name_iid: self.details.iid(name),
                ..Default::default()
            };
            match value {
                Detail::Text(it) => annotation.string_value = Some(it.clone()),
                Detail::Unsigned(it) => annotation.uint_value = Some(*it),
                Detail::Signed(it) => annotation.int_value = Some(*it),
                Detail::Float(it) => annotation.double_value = Some(*it),
            }
            annotation
        };
        begin.debug_annotations = slice.details.iter().map(annotation).collect();
        self.event(slice.track, slice.start, begin)?;
        // Before the end, or a slice that takes no time would be gone.
        if let Some(from) = appended {
            self.arrow("append", from, (slice.track, slice.start))?;
        }
        let Some(end) = slice.end else { return Ok(()) };
        self.event(
            slice.track,
            end,
            TrackEvent {
                r#type: SLICE_END,
                ..Default::default()
            },
        )
    }

    fn arrow(&mut self, name: &str, from: ArrowEnd, to: ArrowEnd) -> io::Result<()> {
        self.arrows += 1;
        for (phase, (track, time)) in [('s', from), ('f', to)] {
            let mut arrow = self.named(name, name);
            arrow.legacy_event = Some(LegacyEvent {
                phase: phase.into(),
                unscoped_id: self.arrows,
                bind_to_enclosing: true,
            });
            self.event(track, time, arrow)?;
        }
        Ok(())
    }

    fn counter(&mut self, counter: &Counter<'_>) -> io::Result<()> {
        if counter.is_first {
            self.describe(TrackDescriptor {
                uuid: counter.track.id.into(),
                name: Some(counter.name.to_owned()),
                parent_uuid: Some(process_uuid(counter.track.process)),
                counter: Some(CounterDescriptor {}),
                ..Default::default()
            })?;
        }
        let event = TrackEvent {
            r#type: COUNTER,
            double_counter_value: Some(counter.value),
            ..Default::default()
        };
        self.event(counter.track, counter.time, event)
    }

    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}
