//! The ranges that one thread has begun and not yet ended.
//!
//! A range that begins during a pause is recorded later, with its true start, once it is known to
//! reach into a time that is recorded. So a pause records no ranges, and loses none that matter.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use zetrace_format::RangeEvent;
use zetrace_format::write::Stream;

/// More ranges than this may be open, but they are not recorded.
const MAX_OPEN: usize = 256;
const MAX_NAMES: usize = 4096;

/// What tells which range an end belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Key {
    /// The innermost nested range.
    Nested,
    /// An overlapped task, by its id.
    Task([u64; 3]),
    Event(i32),
}

struct Open {
    key: Key,
    id: u64,
    name: Arc<str>,
    start_ns: u64,
    is_recorded: bool,
}

#[derive(Default)]
pub(crate) struct Ranges {
    open: Vec<Open>,
    /// The nested ranges that found no place in `open`.
    too_deep: u64,
    last_id: u64,
    /// A stream stores a name once for each `Arc`.
    names: FxHashSet<Arc<str>>,
    joined: String,
}

/// When something is marked, and where it goes.
pub(crate) struct Moment<'a> {
    pub(crate) stream: &'a mut Stream,
    pub(crate) time_ns: u64,
    pub(crate) is_paused: bool,
}

impl Ranges {
    /// As in `domain::name`, or the one part that is not empty.
    pub(crate) fn name(&mut self, domain: &str, name: &str) -> Arc<str> {
        let separator = if domain.is_empty() || name.is_empty() {
            ""
        } else {
            "::"
        };
        self.joined.clear();
        self.joined.extend([domain, separator, name]);
        if let Some(known) = self.names.get(&*self.joined) {
            return Arc::clone(known);
        }
        if self.names.len() == MAX_NAMES {
            self.names.clear();
        }
        let name = Arc::from(&*self.joined);
        self.names.insert(Arc::clone(&name));
        name
    }

    pub(crate) fn begin(&mut self, at: &mut Moment<'_>, key: Key, name: Arc<str>) {
        // An event need not be ended. It then lasts until it is started again.
        if key != Key::Nested {
            self.end(at, key);
        }
        if self.open.len() == MAX_OPEN || (key == Key::Nested && self.too_deep > 0) {
            self.too_deep += u64::from(key == Key::Nested);
            return;
        }
        self.last_id += 1;
        self.open.push(Open {
            key,
            id: self.last_id,
            name,
            start_ns: at.time_ns,
            is_recorded: false,
        });
        self.record_begins(at);
    }

    pub(crate) fn end(&mut self, at: &mut Moment<'_>, key: Key) {
        if key == Key::Nested && self.too_deep > 0 {
            self.too_deep -= 1;
            return;
        }
        self.record_begins(at);
        let Some(index) = self.open.iter().rposition(|it| it.key == key) else {
            return;
        };
        let Open {
            id, is_recorded, ..
        } = self.open.remove(index);
        if is_recorded {
            let time_ns = at.time_ns;
            at.stream.range(&RangeEvent::End { time_ns, id });
        }
    }

    pub(crate) fn mark(&mut self, at: &mut Moment<'_>, name: Arc<str>) {
        self.record_begins(at);
        if !at.is_paused {
            let time_ns = at.time_ns;
            at.stream.range(&RangeEvent::Marker { time_ns, name });
        }
    }

    /// Records the begins that are due.
    pub(crate) fn record_begins(&mut self, at: &mut Moment<'_>) {
        for open in self.open.iter_mut().filter(|it| !it.is_recorded) {
            if !at.is_paused || at.stream.last_call_ns() > open.start_ns {
                open.is_recorded = at.stream.range(&RangeEvent::Begin {
                    time_ns: open.start_ns,
                    id: open.id,
                    name: Arc::clone(&open.name),
                    is_nested: open.key == Key::Nested,
                });
            }
        }
    }
}
