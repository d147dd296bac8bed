//! Chrome's trace event format.

use std::fmt::{self, Display};
use std::io::{self, Write};

use super::sink::{ArrowEnd, Counter, Detail, Sink, Slice, Track};
use crate::text::write_json;

pub(crate) struct Chrome<W> {
    out: W,
    separator: &'static str,
    arrows: u64,
}

/// Nanoseconds, in the format's unit.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

impl<W: Write> Chrome<W> {
    pub(crate) fn new(mut out: W) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self {
            out,
            separator: "\n",
            arrows: 0,
        })
    }

    /// Starts an event, and leaves its object open.
    fn begin(&mut self, phase: char, track: Track, name: &str) -> io::Result<()> {
        let (Track { process, id }, separator) =
            (track, std::mem::replace(&mut self.separator, ",\n"));
        write!(
            self.out,
            r#"{separator}{{"ph":"{phase}","pid":{process},"tid":{id},"name":"#
        )?;
        write_json(&mut self.out, &name)
    }

    fn end(&mut self, details: &[(&str, Detail)]) -> io::Result<()> {
        self.out.write_all(br#","args":{"#)?;
        for (index, (name, value)) in details.iter().enumerate() {
            self.out.write_all(if index == 0 { b"" } else { b"," })?;
            write_json(&mut self.out, name)?;
            self.out.write_all(b":")?;
            write_json(&mut self.out, value)?;
        }
        self.out.write_all(b"}}")
    }
}

impl<W: Write> Sink for Chrome<W> {
    fn process(&mut self, id: u32, name: &str) -> io::Result<()> {
        self.begin('M', Track { process: id, id }, "process_name")?;
        self.end(&[("name", Detail::text(name))])
    }

    fn thread(&mut self, track: Track, name: &str) -> io::Result<()> {
        self.begin('M', track, "thread_name")?;
        self.end(&[("name", Detail::text(name))])
    }

    fn slice(&mut self, slice: &Slice<'_>, appended: Option<ArrowEnd>) -> io::Result<()> {
        self.begin(
            if slice.end.is_some() { 'X' } else { 'B' },
            slice.track,
            slice.name,
        )?;
        write!(
            self.out,
            r#","cat":"{}","ts":{}"#,
            slice.category,
            Micros(slice.start)
        )?;
        if let Some(end) = slice.end {
            write!(self.out, r#","dur":{}"#, Micros(end - slice.start))?;
        }
        self.end(slice.details)?;
        appended.map_or(Ok(()), |from| {
            self.arrow("append", from, (slice.track, slice.start))
        })
    }

    fn arrow(&mut self, name: &str, from: ArrowEnd, to: ArrowEnd) -> io::Result<()> {
        self.arrows += 1;
        for (phase, (track, time)) in [('s', from), ('f', to)] {
            self.begin(phase, track, name)?;
            write!(
                self.out,
                r#","cat":"{name}","ts":{},"id":{},"bp":"e"}}"#,
                Micros(time),
                self.arrows
            )?;
        }
        Ok(())
    }

    fn counter(&mut self, counter: &Counter<'_>) -> io::Result<()> {
        // A counter is its process's, and a viewer would make a thread of any other id.
        let process = counter.track.process;
        self.begin(
            'C',
            Track {
                process,
                id: process,
            },
            counter.name,
        )?;
        write!(
            self.out,
            r#","ts":{},"args":{{"value":"#,
            Micros(counter.time)
        )?;
        write_json(&mut self.out, &counter.value)?;
        self.out.write_all(b"}}")
    }

    fn finish(&mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")
    }
}
