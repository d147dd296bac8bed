//! Replaying what one process created and released.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;
use zetrace_format::{Call, Direction, Field, Kind, Process, Schema, Value};

use crate::recording::allocations::{Memory, Request};
use crate::recording::sorter::Sorter;
use crate::recording::{Analysis, Facts, Scan, ThreadRef};

/// The kind of every object that is not a handle.
const MEMORY: &str = "memory";

/// A handle or an allocation that was never released.
#[derive(Serialize)]
pub(super) struct Leak {
    /// A handle's C type, or `memory`.
    pub(super) kind: String,
    pub(super) value: String,
    pub(super) bytes: u64,
    pub(super) function: String,
    pub(super) call: String,
    pub(super) thread: u32,
    /// Since the process began to record.
    pub(super) time_ns: u64,
}

#[derive(Default, Serialize)]
pub(super) struct Ledger {
    pub(super) created: u64,
    /// In the order of creation.
    pub(super) leaks: Vec<Leak>,
    pub(super) leaked_bytes: u64,
    pub(super) peak_bytes: u64,
    /// The peak of each allocating function by itself.
    pub(super) peak_bytes_by_function: BTreeMap<String, u64>,
}

/// A creation or a release, while it is being sorted. The text of a creation's call follows it.
#[derive(Clone, Copy)]
struct Change {
    function: usize,
    param: usize,
    value: u64,
    bytes: u64,
    thread: u32,
}

impl Change {
    const SIZE: usize = 40;

    fn write(self, to: &mut Vec<u8>) {
        let words = [
            self.function as u64,
            self.param as u64,
            self.value,
            self.bytes,
            self.thread.into(),
        ];
        to.extend(words.map(u64::to_ne_bytes).as_flattened());
    }

    fn read(from: &[u8]) -> Self {
        let word = |index: usize| u64::from_ne_bytes(from.as_chunks().0[index]);
        Self {
            function: word(0) as usize,
            param: word(1) as usize,
            value: word(2),
            bytes: word(3),
            thread: word(4) as u32,
        }
    }
}

/// A creation that no release has followed yet.
struct Live {
    order: u64,
    time: u64,
    change: Change,
    call: String,
}

fn kind<'a>(schema: &'a Schema, param: &Field) -> &'a str {
    let ty = &schema.types[param.ty];
    if ty.kind == Kind::Handle {
        &ty.name
    } else {
        MEMORY
    }
}

/// Gives `take` each handle or address in an argument.
fn each_object(value: &Value<'_>, take: &mut impl FnMut(u64) -> Result<()>) -> Result<()> {
    match value {
        Value::Scalar(_, object @ 1..) => take(*object),
        Value::Array(elements, _) => elements.iter().try_for_each(|it| each_object(it, take)),
        _ => Ok(()),
    }
}

impl Ledger {
    /// Only what was created inside the window counts. Its release counts whenever it came.
    pub(super) fn of(scan: &Scan, process: &Process) -> Result<(Self, Facts)> {
        let (mut ledger, window) = (Self::default(), scan.window(process));
        let mut changes = Changes::new(process.schema());
        let facts = scan.read(process, &mut changes)?;
        let schema = process.schema();
        let (mut live, mut held, mut all) = (HashMap::new(), HashMap::<usize, u128>::new(), 0u128);
        let clamp = |bytes: u128| u64::try_from(bytes).unwrap_or(u64::MAX);
        let mut peaks = HashMap::<usize, u128>::new();
        changes.sorter.finish(|time, content| {
            let change = Change::read(content);
            let param = &schema.functions[change.function].params[change.param];
            let key = (kind(schema, param), change.value);
            if param.releases {
                if let Some(Live { change: made, .. }) = live.remove(&key) {
                    *held.entry(made.function).or_default() -= u128::from(made.bytes);
                    all -= u128::from(made.bytes);
                }
            } else if window.contains(time) {
                // A driver may hand out one object twice.
                live.entry(key).or_insert_with(|| {
                    let held = held.entry(change.function).or_default();
                    *held += u128::from(change.bytes);
                    all += u128::from(change.bytes);
                    let peak = peaks.entry(change.function).or_default();
                    *peak = (*peak).max(*held);
                    ledger.peak_bytes = ledger.peak_bytes.max(clamp(all));
                    ledger.created += 1;
                    Live {
                        order: ledger.created,
                        time,
                        change,
                        call: String::from_utf8_lossy(&content[Change::SIZE..]).into_owned(),
                    }
                });
            }
            Ok(())
        })?;

        let name = |function: usize| schema.functions[function].name.clone();
        let peaks = peaks.into_iter().filter(|it| it.1 > 0);
        ledger.peak_bytes_by_function = peaks
            .map(|(function, peak)| (name(function), clamp(peak)))
            .collect();
        ledger.leaked_bytes = clamp(all);
        let mut live = Vec::from_iter(live);
        live.sort_by_key(|(_, it)| it.order);
        let leaks = live.into_iter().map(
            |(
                (kind, value),
                Live {
                    time, change, call, ..
                },
            )| Leak {
                kind: kind.to_owned(),
                value: format!("{value:#x}"),
                bytes: change.bytes,
                function: name(change.function),
                call,
                thread: change.thread,
                time_ns: time.saturating_sub(process.identity.started_ns),
            },
        );
        ledger.leaks = leaks.collect();
        Ok((ledger, facts))
    }
}

/// Collects the creations and releases of a process, to replay them in the order of time.
///
/// One thread may release what another has created, and a third get the same address at once.
/// So a creation counts from the end of its call, and a release from the start.
struct Changes<'a> {
    schema: &'a Schema,
    /// The kinds that some function releases. No other kind can leak.
    kinds: HashSet<&'a str>,
    /// For each function, whether it creates or releases one of those kinds.
    wanted: Vec<bool>,
    sorter: Sorter,
    buffer: Vec<u8>,
}

impl<'a> Changes<'a> {
    fn new(schema: &'a Schema) -> Self {
        let params = schema.functions.iter().flat_map(|it| &it.params);
        let released = params.filter(|it| it.releases);
        let mut changes = Self {
            schema,
            kinds: released.map(|it| kind(schema, it)).collect(),
            wanted: Vec::new(),
            sorter: Sorter::default(),
            buffer: Vec::new(),
        };
        for function in &schema.functions {
            let is_wanted = function.params.iter().any(|it| changes.is_tracked(it));
            changes.wanted.push(is_wanted);
        }
        changes
    }

    fn is_tracked(&self, param: &Field) -> bool {
        (param.creates || param.releases) && self.kinds.contains(kind(self.schema, param))
    }

    fn push(&mut self, thread: u32, call: &Call<'_>, end_ns: u64) -> Result<()> {
        let memory = Memory::allocated_by(self.schema, call.signature());
        for (param, (field, argument)) in call.arguments().enumerate() {
            if let Some(argument) = argument
                && self.is_tracked(field)
                // A failed call releases nothing, but may hand out a build log.
                && (!call.is_error() || field.direction == Direction::Out)
            {
                each_object(&argument, &mut |value| {
                    let change = Change {
                        function: call.function,
                        param,
                        value,
                        bytes: memory.map_or(0, |_| Request::of(call).bytes),
                        thread,
                    };
                    self.buffer.clear();
                    change.write(&mut self.buffer);
                    if field.releases {
                        return self.sorter.push(call.start_ns, &self.buffer);
                    }
                    self.buffer.extend(call.to_string().as_bytes());
                    self.sorter.push(end_ns, &self.buffer)
                })?;
            }
        }
        Ok(())
    }
}

impl Analysis for Changes<'_> {
    const WARNS_OF_EACH_THREAD: bool = false;

    fn call_outside(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.call(thread, call)
    }

    #[inline]
    fn call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        if let Some(end) = call.end
            && self.wanted[call.function]
        {
            return self.push(thread.id, call, end.time_ns);
        }
        Ok(())
    }
}
