//! What joins threads and engines in the order of time.
//!
//! - An arrow `submit` leads from the call that executed a regular command list to each of its commands.
//! - An arrow `wait` leads from a command to the end of the wait that it ended.
//! - An engine's *queue depth* counts the commands that were submitted to it and have not ended.

use std::ops::Range;

use anyhow::Result;
use level_zero::api::{Action, Purpose};
use rustc_hash::FxHashMap;
use zetrace_format::{Call, Command, Schema};

use super::sink::{Slice, Track};
use super::tracks::Tracks;
use crate::recording::meanings::{self, Meaning};
use crate::recording::origins::Numbered;
use crate::recording::sorter::Sorter;

/// By this much, a command may seem to end after the wait that it ended, because the device's clock is read late.
const CLOCK_ERROR_NS: u64 = 5000;

/// The first word of an entry.
const SUBMIT_CALL: u64 = 0;
const WAIT_CALL: u64 = 1;
const SUBMITTED: u64 = 2;
const ENDING: u64 = 3;
const ENDED: u64 = 4;

#[derive(Default)]
pub(super) struct Dependencies {
    entries: Sorter,
    engines: Numbered<String>,
}

/// A slice, by its track's id.
#[derive(Clone, Copy)]
struct Placed {
    track: u64,
    start_ns: u64,
    end_ns: u64,
}

impl Dependencies {
    pub(super) fn add_call(
        &mut self,
        call: &Call<'_>,
        meaning: Meaning,
        track: Track,
    ) -> Result<()> {
        let Some(end) = call
            .end
            .filter(|it| it.result == 0 && it.time_ns > call.start_ns)
        else {
            return Ok(());
        };
        let first = || {
            call.arguments()
                .next()
                .and_then(|it| meanings::scalar(&it.1?))
                .unwrap_or(0)
        };
        match meaning.action() {
            Action::Submit | Action::SubmitGraph => {
                let fence = meaning.handle(call, Purpose::Fence).unwrap_or(0);
                let words = [SUBMIT_CALL, track.id.into(), end.time_ns, first(), fence];
                self.entries.push_words(call.start_ns, &words)
            }
            Action::Synchronize => {
                let words = [
                    WAIT_CALL,
                    track.id.into(),
                    call.start_ns,
                    first(),
                    call.function as u64,
                ];
                self.entries.push_words(end.time_ns, &words)
            }
            _ => Ok(()),
        }
    }

    /// `event` is the one that the command signals, or 0.
    pub(super) fn add_command(
        &mut self,
        command: &Command,
        span: Range<u64>,
        event: u64,
        engine: String,
        track: Track,
    ) -> Result<()> {
        let (engine, track) = (self.engines.number(engine) as u64, track.id.into());
        // On an immediate command list, the append's arrow says it all.
        let queue = if command.submit_ns == command.append_ns {
            0
        } else {
            command.queue
        };
        self.entries.push_words(
            command.submit_ns.min(span.start),
            &[SUBMITTED, engine, track, span.start, queue],
        )?;
        let words = [ENDING, track, span.start, span.end, command.queue, event];
        self.entries.push_words(
            span.end.saturating_sub(CLOCK_ERROR_NS).max(span.start),
            &words,
        )?;
        self.entries.push_words(span.end, &[ENDED, engine])
    }

    pub(super) fn write(self, schema: &Schema, tracks: &mut Tracks<'_>) -> Result<()> {
        let names = Vec::from_iter(
            self.engines
                .values()
                .iter()
                .map(|it| format!("{it} queue depth")),
        );
        let mut depths = vec![0i64; names.len()];
        // The last submission to each queue, the queue of each fence, and the last command of each queue and event.
        let (mut submissions, mut fences) =
            (FxHashMap::<u64, Placed>::default(), FxHashMap::default());
        let (mut last_of, mut last) = (FxHashMap::<u64, Placed>::default(), None);
        self.entries.finish_words(|time_ns, words| {
            match *words {
                [SUBMIT_CALL, track, end_ns, queue, fence] => {
                    submissions.insert(
                        queue,
                        Placed {
                            track,
                            start_ns: time_ns,
                            end_ns,
                        },
                    );
                    fences.extend((fence != 0).then_some((fence, queue)));
                }
                [SUBMITTED, engine, track, start_ns, queue] => {
                    if let Some(call) = submissions.get(&queue).filter(|it| time_ns < it.end_ns) {
                        arrow(tracks, "submit", (call.track, time_ns), (track, start_ns))?;
                    }
                    depths[engine as usize] += 1;
                    tracks.count(
                        &names[engine as usize],
                        tracks.time(time_ns),
                        depths[engine as usize] as f64,
                    )?;
                }
                [ENDING, track, start_ns, end_ns, queue, event] => {
                    let command = *last.insert(Placed {
                        track,
                        start_ns,
                        end_ns,
                    });
                    last_of.extend(
                        [queue, event]
                            .into_iter()
                            .filter(|&it| it != 0)
                            .map(|it| (it, command)),
                    );
                }
                [ENDED, engine] => {
                    depths[engine as usize] -= 1;
                    tracks.count(
                        &names[engine as usize],
                        tracks.time(time_ns),
                        depths[engine as usize] as f64,
                    )?;
                }
                [WAIT_CALL, track, start_ns, handle, function] => {
                    // A wait for a whole device, or for the event of a barrier, is ended by whatever ends last.
                    let own = last_of.get(fences.get(&handle).unwrap_or(&handle)).copied();
                    if let Some(command) = own
                        .or(last)
                        .filter(|it| it.end_ns > start_ns && it.start_ns < time_ns)
                    {
                        // A viewer leads an arrow to the start of a slice, and turns it round if that is earlier.
                        let end = Slice {
                            track: tracks.with_id(track),
                            name: &format!("end of {}", schema.functions[function as usize].name),
                            category: "wait",
                            start: tracks.time(time_ns - 1),
                            end: Some(tracks.time(time_ns)),
                            details: &[],
                        };
                        tracks.sink().slice(&end, None)?;
                        arrow(
                            tracks,
                            "wait",
                            (command.track, command.start_ns),
                            (track, time_ns - 1),
                        )?;
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }
}

/// Each end is the id of a track, and a time of the process.
fn arrow(
    tracks: &mut Tracks<'_>,
    name: &str,
    from: (u64, u64),
    to: (u64, u64),
) -> std::io::Result<()> {
    let [from, to] =
        [from, to].map(|(track, time_ns)| (tracks.with_id(track), tracks.time(time_ns)));
    tracks.sink().arrow(name, from, to)
}
