//! The records about hardware metrics.

use std::iter::Empty;
use std::path::Path;
use std::sync::Arc;

use zetrace_format::{
    Command, Event, MetricEvent, MetricGroup, Number, Process, Recording, Summary,
};

use crate::{Recorder, sample_dir};

const GROUP: &str = r#"{"name":"Basic","period_ns":50,"gpu":"ab","metrics":[
    {"name":"Time","unit":"ns","summary":"elapsed"},
    {"name":"Busy","unit":"percent","summary":"mean"},
    {"name":"Rate","unit":"","summary":"of a later release"}]}"#;
const NUMBERS: [Number; 3] = [
    Number::Integer(u64::MAX),
    Number::Float(12.5),
    Number::Float(0.1),
];

fn assert_whole(process: &Process) {
    let (mut events, mut lines) = (process.events(0), Vec::new());
    while let Some(Event::Metric(event)) = events.next(process) {
        let mut values = None;
        lines.push(match event {
            MetricEvent::Query {
                name,
                thread,
                append_ns,
                values: outcome,
                ..
            } => {
                values = outcome.as_ref().ok();
                format!(
                    "query {name} {thread} {append_ns} {:?}",
                    outcome.as_ref().err()
                )
            }
            MetricEvent::Sample {
                time_ns,
                tile,
                address,
                values: own,
                ..
            } => {
                values = Some(own);
                format!("sample {time_ns} {tile} {address:?}")
            }
            other => format!("{other:?}"),
        });
        if let Some(values) = values {
            let summaries = values.group.metrics.iter().map(|it| it.summary);
            assert!(summaries.eq([Summary::Elapsed, Summary::Mean, Summary::None]));
            assert_eq!(
                (&values.numbers[..], values.group.period_ns),
                (&NUMBERS[..], Some(50))
            );
        }
    }
    let expected = [
        r#"Device { handle: 224, tile: Some(0), gpu: "ab" }"#,
        r#"Code { time_ns: 90, address: 4096, name: "tick" }"#,
        "query tick 41 100 None",
        r#"query tick 41 100 Some("lost")"#,
        "sample 150 1 None",
        "sample 140 0 Some(0)",
        "Gap { time_ns: 200 }",
    ];
    assert_eq!(
        (lines, events.damage()),
        (expected.map(String::from).into(), None)
    );
}

#[test]
fn each_kind_comes_back() {
    let (recorder, mut command) = (Recorder::new(None), Command::default());
    (command.name, command.thread, command.append_ns) = ("tick".into(), 41, 100);
    let group = Arc::new(serde_json::from_str::<MetricGroup>(GROUP).unwrap());
    let mut stream = recorder.stream(41);
    stream.device(0xe0, Some(0), "ab");
    stream.code(90, 0x1000, "tick");
    stream.query(&command, Ok((&group, NUMBERS.into_iter())));
    stream.query(&command, Err::<(_, Empty<_>), _>(&"lost".into()));
    stream.sample(&group, (150, 1), None, NUMBERS.into_iter());
    stream.sample(&group, (140, 0), Some(0), NUMBERS.into_iter());
    stream.gap(200);
    assert_whole(&recorder.process());
}

/// Its schema is that of the first sample.
#[test]
fn stored_sample_opens_whole() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/version-1-metrics.calls");
    assert_whole(
        &Recording::open(sample_dir())
            .unwrap()
            .process(file)
            .unwrap(),
    );
}
