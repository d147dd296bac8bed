//! The ranges that one thread has begun and not yet ended.
//!
//! A range that begins during a pause is recorded later, with its true start, once it is known to
//! reach into a time that is recorded. So a pause records no ranges, and loses none that matter.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;
use zetrace_format::RangeEvent;
use zetrace_format::write::Stream;

use crate::lock::try_briefly;

/// With more, the oldest range that need not nest is ended. If all nest, further ones are not recorded.
const MAX_OPEN: usize = 256;
const MAX_NAMES: usize = 4096;

/// The overlapped tasks that a thread has ended and had not begun, with the times. Their own threads take them from here.
static ENDED_ELSEWHERE: Mutex<VecDeque<(Key, u64)>> = Mutex::new(VecDeque::new());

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
        self.catch_up(at);
        // An event need not be ended. It then lasts until it is started again.
        let is_replaced =
            |it: &Open| it.key != Key::Nested && (it.key == key || self.open.len() == MAX_OPEN);
        if let Some(index) = self.open.iter().position(is_replaced) {
            self.close(index, at.time_ns, at.stream);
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
        self.catch_up(at);
        if let Some(index) = self.open.iter().rposition(|it| it.key == key) {
            self.close(index, at.time_ns, at.stream);
        } else if matches!(key, Key::Task(_))
            && let Some(mut ended) = try_briefly(&ENDED_ELSEWHERE)
        {
            ended.truncate(MAX_OPEN - 1);
            ended.push_front((key, at.time_ns));
        }
    }

    fn close(&mut self, index: usize, time_ns: u64, stream: &mut Stream) {
        let Open {
            id, is_recorded, ..
        } = self.open.remove(index);
        if is_recorded {
            stream.range(&RangeEvent::End { time_ns, id });
        }
    }

    /// Records the begins that are due, and the ends that other threads have seen.
    pub(crate) fn catch_up(&mut self, at: &mut Moment<'_>) {
        self.record_begins(at);
        let has_tasks = self.open.iter().any(|it| matches!(it.key, Key::Task(_)));
        let Some(mut ended) = has_tasks.then(|| try_briefly(&ENDED_ELSEWHERE)).flatten() else {
            return;
        };
        let is_own = |&(key, time_ns): &(Key, u64)| {
            self.open
                .iter()
                .any(|it| it.key == key && it.start_ns <= time_ns)
        };
        let own = Vec::from_iter(ended.iter().rev().copied().filter(is_own));
        ended.retain(|it| !own.contains(it));
        drop(ended);
        for (key, time_ns) in own {
            if let Some(index) = self.open.iter().position(|it| it.key == key) {
                self.close(index, time_ns, at.stream);
            }
        }
    }

    pub(crate) fn mark(&mut self, at: &mut Moment<'_>, name: Arc<str>) {
        self.catch_up(at);
        if !at.is_paused {
            let time_ns = at.time_ns;
            at.stream.range(&RangeEvent::Marker { time_ns, name });
        }
    }

    fn record_begins(&mut self, at: &mut Moment<'_>) {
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
