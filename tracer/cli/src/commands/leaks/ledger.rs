//! Replaying what one process created and released.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;
use zetrace_format::{Call, Event, Field, Kind, Process, Schema, Value};

use crate::recording::Meter;
use crate::recording::sorter::Sorter;

/// The kind of all that is no handle.
const MEMORY: &str = "memory";

/// Something that was never released.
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
    /// In the order of their making.
    pub(super) leaks: Vec<Leak>,
    pub(super) leaked_bytes: u64,
    pub(super) peak_bytes: u64,
    /// The peak of each allocating function by itself.
    pub(super) peak_bytes_by_function: BTreeMap<String, u64>,
    #[serde(skip)]
    pub(super) damage: Option<String>,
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

/// The memory that a call takes. Reserving addresses takes none, nor does opening another process's.
fn allocated(call: &Call<'_>) -> u64 {
    fn size(field: &Field, value: &Value<'_>) -> Option<u64> {
        match value {
            Value::Scalar(_, bytes) if field.name == "size" => Some(*bytes),
            Value::Struct(_, members) => members
                .iter()
                .find_map(|(field, value)| size(field, value).filter(|_| field.name == "size")),
            _ => None,
        }
    }
    let name = &call.signature().name;
    let allocates = name.contains("MemAlloc") || name == "zePhysicalMemCreate";
    let sizes = call
        .arguments()
        .filter_map(|(field, value)| size(field, &value?));
    if allocates {
        sizes.last().unwrap_or(0)
    } else {
        0
    }
}

impl Ledger {
    pub(super) fn of(process: &Process, progress: &ProgressBar) -> Result<Self> {
        let mut ledger = Self::default();
        let changes = ledger.changes(process, progress)?;
        let schema = process.schema();
        let (mut live, mut held, mut all) = (HashMap::new(), HashMap::<usize, u128>::new(), 0u128);
        let clamp = |bytes: u128| u64::try_from(bytes).unwrap_or(u64::MAX);
        let mut peaks = HashMap::<usize, u128>::new();
        changes.finish(|time, content| {
            let change = Change::read(content);
            let param = &schema.functions[change.function].params[change.param];
            let key = (kind(schema, param), change.value);
            if param.releases {
                if let Some(Live { change: made, .. }) = live.remove(&key) {
                    *held.entry(made.function).or_default() -= u128::from(made.bytes);
                    all -= u128::from(made.bytes);
                }
            } else {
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
        Ok(ledger)
    }

    /// One thread may release what another has made, and a third get the same address at once.
    /// So a creation counts from the end of its call, and a release from the start.
    fn changes(&mut self, process: &Process, progress: &ProgressBar) -> Result<Sorter> {
        let schema = process.schema();
        let params = schema.functions.iter().flat_map(|it| &it.params);
        // What no function can release is no leak.
        let kinds: HashSet<_> = params
            .filter(|it| it.releases)
            .map(|it| kind(schema, it))
            .collect();
        let matters = |param: &Field| {
            (param.creates || param.releases) && kinds.contains(kind(schema, param))
        };
        let wanted: Vec<_> = schema
            .functions
            .iter()
            .map(|it| it.params.iter().any(matters))
            .collect();

        let (mut changes, mut content) = (Sorter::default(), Vec::new());
        for (index, thread) in process.threads().iter().enumerate() {
            let (mut events, mut meter) = (process.events(index), Meter::new(progress, thread));
            while let Some(event) = events.next(process) {
                if let Event::Call(call) = event
                    && let Some(end) = call.end
                    && wanted[call.function]
                    && !call.is_error()
                {
                    for (param, (field, argument)) in call.arguments().enumerate() {
                        let mut push = |value| {
                            let bytes = if field.releases { 0 } else { allocated(&call) };
                            content.clear();
                            Change {
                                function: call.function,
                                param,
                                value,
                                bytes,
                                thread: thread.id,
                            }
                            .write(&mut content);
                            if field.releases {
                                return changes.push(call.start_ns, &content);
                            }
                            content.extend(call.to_string().as_bytes());
                            changes.push(end.time_ns, &content)
                        };
                        if let Some(value) = argument.filter(|_| matters(field)) {
                            each_object(&value, &mut push)?;
                        }
                    }
                }
                meter.tick(&events);
            }
            self.damage = self.damage.take().or(events.damage().map(str::to_owned));
        }
        Ok(changes)
    }
}
