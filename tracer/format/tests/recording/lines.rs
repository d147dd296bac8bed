//! All that a recording holds, as text that tests can compare.

use std::path::Path;

use zetrace_format::{Call, Error, Event, Events, Process, Recording, Value};

fn value(it: &Value<'_>) -> String {
    match it {
        Value::Scalar(_, bits) => format!("{bits}"),
        Value::Pointer(address) => format!("&{address}"),
        Value::Text(text, cut) => {
            format!("'{}'{}", text.escape_ascii(), if *cut { "…" } else { "" })
        }
        Value::Bytes(bytes, length) => format!("<{bytes:?} of {length}>"),
        Value::Struct(ty, members) => {
            let members = members
                .iter()
                .map(|(member, it)| format!(" {}={}", member.name, value(it)));
            format!("{{{}{}}}", ty.name, members.collect::<String>())
        }
        Value::Array(elements, length) => {
            let elements: String = elements.iter().map(|it| value(it) + " ").collect();
            format!("[{elements}of {length}]")
        }
        _ => panic!("{it:?} needs a test"),
    }
}

fn call(call: Call<'_>) -> String {
    let values = call
        .arguments()
        .map(|(_, it)| it.as_ref().map_or("_".into(), value));
    let (name, values) = (
        &call.signature().name,
        values.collect::<Vec<_>>().join(", "),
    );
    let error = if call.is_error() { "!" } else { "" };
    let end = call
        .end
        .map(|end| format!("{} = {:#x}{error}", end.time_ns, end.result));
    format!(
        "{name}({values}) {}..{}",
        call.start_ns,
        end.unwrap_or_default()
    )
}

/// The events that a reader has not given yet.
pub(crate) fn rest(events: &mut Events, process: &Process) -> Vec<String> {
    let line = |event: Event<'_>| match event {
        Event::Call(it) => call(it),
        Event::Command(command) => format!("{command:?}"),
        Event::Note(note) => format!("note: {note}"),
        _ => panic!("{event:?} needs a test"),
    };
    std::iter::from_fn(|| events.next(process).map(line)).collect()
}

#[derive(Debug, Default)]
pub(crate) struct Lines {
    /// Those of each thread in turn.
    pub(crate) finished: Vec<String>,
    pub(crate) unfinished: Vec<String>,
    pub(crate) damage: Vec<String>,
}

pub(crate) fn read(dir: &Path) -> Result<Lines, Error> {
    let (recording, mut lines) = (Recording::open(dir)?, Lines::default());
    recording.runs().try_for_each(|run| run.map(drop))?;
    for path in recording.process_files() {
        let process = recording.process(path)?;
        lines.damage.extend(process.damage.clone());
        for thread in 0..process.threads().len() {
            let mut events = process.events(thread);
            lines.finished.extend(rest(&mut events, &process));
            lines
                .unfinished
                .extend(std::iter::from_fn(|| events.unfinished(&process).map(call)));
            lines.damage.extend(events.damage().map(Into::into));
        }
    }
    Ok(lines)
}
