//! `--from` and `--to`: reading only a part of a recording's time.

use std::ops::Range;

use zetrace_format::{Call, Command, Event, MetricEvent, Polls, Timing};

use crate::text;

/// Times count from the start of the recording's first process, as in `log` and in a timeline.
#[derive(clap::Args, Clone, Copy, Default)]
pub(crate) struct WindowArgs {
    /// Leave out what started before this time, as in 1.5s. Times are those that `log` shows
    #[arg(long, value_name = "TIME", value_parser = text::parse::time)]
    from: Option<u64>,
    /// Leave out what started at this time or later
    #[arg(long, value_name = "TIME", value_parser = text::parse::time)]
    to: Option<u64>,
}

impl WindowArgs {
    pub(crate) fn is_given(self) -> bool {
        self.from.or(self.to).is_some()
    }

    pub(super) fn is_empty(self) -> bool {
        self.to.is_some_and(|to| to <= self.from.unwrap_or(0))
    }

    /// The window of a process whose times need `shift` added, to count from the start of the recording.
    pub(super) fn shifted(self, shift: i128) -> Window {
        let own = |time: u64| (i128::from(time) - shift).clamp(0, u64::MAX.into()) as u64;
        Window {
            start_ns: self.from.map_or(0, own),
            end_ns: self.to.map_or(u64::MAX, own),
        }
    }

    /// What a reader must be told.
    pub(crate) fn note(self) -> Option<String> {
        let from = self.from.map_or("its start".into(), text::duration);
        let to = self.to.map_or("its end".into(), text::duration);
        (self.is_given())
            .then(|| format!("only the part of the recording from {from} to {to} was read"))
    }
}

/// The part of the time that is read, on one process's clock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Window {
    start_ns: u64,
    end_ns: u64,
}

impl Window {
    pub(crate) const ALL: Self = Self {
        start_ns: 0,
        end_ns: u64::MAX,
    };

    pub(crate) fn start_ns(self) -> u64 {
        self.start_ns
    }

    pub(crate) fn contains(self, time_ns: u64) -> bool {
        self == Self::ALL || (self.start_ns..self.end_ns).contains(&time_ns)
    }

    /// The part of a span that is inside, if it has one.
    pub(crate) fn clip(self, span: Range<u64>) -> Option<Range<u64>> {
        let part = span.start.max(self.start_ns)..span.end.min(self.end_ns);
        (!part.is_empty() || self.contains(span.start))
            .then(|| part.start..part.end.max(part.start))
    }

    /// Gives `take` a call that started inside. Of a run of polls, it gives the share that falls inside.
    pub(crate) fn select_call<T>(
        self,
        call: &Call<'_>,
        take: impl FnOnce(&Call<'_>) -> T,
    ) -> Option<T> {
        let (Some(polls), Some(mut end), false) = (call.polls, call.end, self == Self::ALL) else {
            return self.contains(call.start_ns).then(|| take(call));
        };
        let (whole, part) = (
            end.time_ns - call.start_ns,
            self.clip(call.start_ns..end.time_ns)?,
        );
        // Two windows that meet add up to the whole.
        let before = |sum: u64, time_ns: u64| {
            (u128::from(sum) * u128::from(time_ns - call.start_ns) / u128::from(whole.max(1)))
                as u64
        };
        let share = |sum| before(sum, part.end) - before(sum, part.start);
        let polls = Polls {
            count: share(polls.count),
            total_ns: share(polls.total_ns),
            ..*polls
        };
        let mut call = *call;
        end.time_ns = part.end;
        (call.start_ns, call.end, call.polls) = (part.start, Some(end), Some(&polls));
        (polls.count > 0).then(|| take(&call))
    }

    pub(super) fn has_command(self, command: &Command) -> bool {
        self.contains(match command.timing {
            Timing::Timed { start_ns, .. } => start_ns,
            Timing::Untimed { .. } => command.submit_ns,
        })
    }

    /// Gives `take` the event, if it is inside or has no time. A query waits in `query` for its command.
    pub(super) fn select(
        self,
        event: Event<'_>,
        query: &mut Option<MetricEvent>,
        take: &mut impl FnMut(Event<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        match event {
            Event::Call(call) => {
                return self
                    .select_call(&call, |it| take(Event::Call(*it)))
                    .unwrap_or(Ok(()));
            }
            Event::Metric(it @ MetricEvent::Query { .. }) => *query = Some(it.clone()),
            Event::Metric(
                MetricEvent::Sample { time_ns, .. } | MetricEvent::Gap { time_ns, .. },
            ) if !self.contains(*time_ns) => {}
            Event::Command(it) | Event::Barrier(it) if !self.has_command(it) => *query = None,
            Event::Command(_) => {
                if let Some(query) = query.take() {
                    take(Event::Metric(&query))?;
                }
                take(event)?;
            }
            _ => take(event)?,
        }
        Ok(())
    }
}
