//! Pausing and resuming one launch, on the pause signal, on requests in its folder, and by the clock.
//!
//! The signal toggles, and one signal may arrive by several ways: from the user, from `mpirun`, and as
//! the request of another rank that got the signal first. [`SignalFilter`] counts those as one.

use std::path::Path;
use std::time::{Duration, Instant};

use libc::pid_t;
use zetrace_format::{Control, Run};

use super::pause_files::{Request, RequestFile};
use crate::text;

/// How long a launcher may take to forward a signal that zetrace has also got directly.
const FORWARDING_TIME: Duration = Duration::from_millis(250);
/// How long a launcher may take to get one signal to all ranks.
const BROADCAST_TIME: Duration = Duration::from_secs(1);

/// When a launch records, unless it is told otherwise while it runs.
#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Schedule {
    /// Record nothing until `zetrace resume`, the signal, or the program's own ITT resume or PTI_ENABLE_COLLECTION=1
    #[arg(long)]
    pub(crate) paused: bool,
    /// Record nothing for this long, as in 30s
    #[arg(long, value_name = "TIME", value_parser = text::parse::time, conflicts_with = "paused")]
    delay: Option<u64>,
    /// Pause this long after recording has begun. The program runs on
    #[arg(long, value_name = "TIME", value_parser = text::parse::time)]
    duration: Option<u64>,
}

/// What last paused or resumed the launch.
#[derive(Default)]
enum SignalFilter {
    #[default]
    NoSignal,
    OwnSignal {
        sender: pid_t,
        at: Instant,
    },
    OtherRank {
        at: Instant,
    },
}

impl SignalFilter {
    /// Whether this signal is a new one, and not a copy of the last.
    fn is_new(&mut self, sender: pid_t, now: Instant) -> bool {
        let is_new = match *self {
            Self::NoSignal => true,
            Self::OwnSignal { sender: first, at } => {
                if sender != first && now - at < FORWARDING_TIME {
                    return false;
                }
                true
            }
            Self::OtherRank { at } => now - at >= BROADCAST_TIME,
        };
        *self = Self::OwnSignal { sender, at: now };
        is_new
    }
}

/// Sets the flag that the processes of one launch read.
pub(crate) struct PauseSwitch<'a> {
    control: &'a Control,
    shared: RequestFile,
    ack: RequestFile,
    rank: Option<u32>,
    obeyed: Option<Request>,
    filter: SignalFilter,
    was_paused: bool,
    /// The end of `--delay`, until the launch is first resumed.
    resume_at: Option<Instant>,
    /// `--duration`, until the launch is first resumed, and from then on its end.
    duration: Option<Duration>,
    pause_at: Option<Instant>,
}

impl<'a> PauseSwitch<'a> {
    /// A rank that starts late obeys the request that it has missed, whatever `schedule` says.
    pub(crate) fn new(control: &'a Control, dir: &Path, run: &Run, schedule: Schedule) -> Self {
        let mut switch = Self {
            control,
            shared: RequestFile::shared(dir),
            ack: RequestFile::ack(dir, &run.id),
            rank: run.rank,
            obeyed: None,
            filter: SignalFilter::default(),
            was_paused: false,
            resume_at: schedule
                .delay
                .map(|it| Instant::now() + Duration::from_nanos(it)),
            duration: schedule.duration.map(Duration::from_nanos),
            pause_at: None,
        };
        match schedule.paused {
            true => control.start_paused(),
            false => switch.set_paused(schedule.delay.is_some()),
        }
        switch.poll();
        switch.was_paused = control.is_paused();
        switch
    }

    /// The time between polls. It keeps a large job from flooding the file server.
    pub(crate) fn interval(&self) -> Duration {
        let usual = match self.rank {
            None | Some(..64) => Duration::from_millis(100),
            Some(_) => Duration::from_secs(1),
        };
        let due = self.resume_at.or(self.pause_at);
        due.map_or(usual, |it| {
            usual.min(it.saturating_duration_since(Instant::now()))
        })
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.control.is_paused()
    }

    /// Whether the launch has been paused at any time.
    pub(crate) fn was_paused(&self) -> bool {
        self.was_paused
    }

    /// Obeys the clock, and the request in the folder if that is new.
    pub(crate) fn poll(&mut self) {
        let is_due = |at: &mut Instant| *at <= Instant::now();
        if self.resume_at.take_if(is_due).is_some() {
            self.set_paused(false);
        }
        if self.resume_at.is_none() && self.control.has_own_resume() {
            self.start_duration();
        }
        if self.pause_at.take_if(is_due).is_some() {
            self.set_paused(true);
        }
        let Ok(Some(request)) = self.shared.read() else {
            return;
        };
        if self.obeyed == Some(request) {
            return;
        }
        if !request.by_signal {
            self.filter = SignalFilter::NoSignal;
        } else if request.paused != self.is_paused() {
            self.filter = SignalFilter::OtherRank { at: Instant::now() };
        }
        self.obey(request);
    }

    /// Toggles every launch in the folder, unless the signal is a copy of the last.
    pub(crate) fn on_signal(&mut self, sender: pid_t) {
        if !self.filter.is_new(sender, Instant::now()) {
            return;
        }
        let request = Request::new(!self.is_paused(), true);
        match self.shared.write(request) {
            Ok(()) => self.obey(request),
            Err(error) => {
                self.set_paused(request.paused);
                if self.rank.is_some() {
                    text::warn(format!(
                        "cannot pass the pause signal to other ranks: {error}"
                    ));
                }
            }
        }
    }

    fn obey(&mut self, request: Request) {
        self.set_paused(request.paused);
        self.obeyed = Some(request);
        // If this fails, `zetrace pause` says that the launch did not answer.
        let _ = self.ack.write(request);
    }

    fn set_paused(&mut self, paused: bool) {
        self.control.set_paused(paused);
        self.was_paused |= paused;
        if !paused {
            self.resume_at = None;
            self.start_duration();
        }
    }

    fn start_duration(&mut self) {
        if let Some(duration) = self.duration.take() {
            self.pause_at = Some(Instant::now() + duration);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each signal is a sender, and milliseconds from the start.
    fn toggles(filter: fn(Instant) -> SignalFilter, signals: &[(pid_t, u64)]) -> Vec<bool> {
        let start = Instant::now();
        let mut filter = filter(start);
        let is_new = |&(sender, ms)| filter.is_new(sender, start + Duration::from_millis(ms));
        signals.iter().map(is_new).collect()
    }

    #[test]
    fn forwarded_copy_does_not_toggle_again() {
        let signals = [(1, 0), (2, 30), (3, 60), (1, 90), (2, 120), (2, 400)];
        let expected = [true, false, false, true, false, true];
        assert_eq!(toggles(|_| SignalFilter::NoSignal, &signals), expected);
    }

    #[test]
    fn signal_that_another_rank_got_first_does_not_toggle_again() {
        let filter = |at| SignalFilter::OtherRank { at };
        let signals = [(1, 900), (2, 910), (1, 950)];
        assert_eq!(toggles(filter, &signals), [false, false, true]);
        assert_eq!(toggles(filter, &[(1, 1100)]), [true]);
    }
}
