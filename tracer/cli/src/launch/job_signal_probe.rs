//! Telling a signal to zetrace alone from one to its whole job, which the program has had already.
//!
//! Both look the same to the receiver. So a third process sits in the job with its signals blocked, and
//! what is pending there went to everyone. It is `cat` on an empty pipe, and not a fork of zetrace,
//! because it must not be among those that `pkill zetrace` or `pidof zetrace` finds.

use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use libc::{c_int, pid_t};

/// A batch system signals the processes of a job one by one, and zetrace first.
const GRACE: Duration = Duration::from_millis(10);

/// Without `cat` or `/proc` the probe reports no signal, so that every signal is passed on.
pub(super) struct JobSignalProbe {
    process: Option<Child>,
    /// The signals that earlier probe processes received, and that zetrace has yet to take.
    earlier: u64,
}

impl JobSignalProbe {
    /// Call it with the signals blocked, and after the program has started, or that could miss one.
    pub(super) fn start() -> Self {
        Self {
            process: spawn(),
            earlier: 0,
        }
    }

    /// Whether the probe has also received this signal, which zetrace has just taken.
    pub(super) fn has_received(&mut self, signal: c_int, may_be_late: bool) -> bool {
        let bit = 1 << (signal - 1);
        if may_be_late && (self.earlier | self.pending()) & bit == 0 {
            thread::sleep(GRACE);
        }
        if (self.earlier | self.pending()) & bit == 0 {
            return false;
        }
        // Only a new process has nothing pending. Their lives overlap, so that no signal is missed.
        let old = Self {
            process: std::mem::replace(&mut self.process, spawn()),
            earlier: 0,
        };
        let had = self.earlier | old.pending();
        // A signal that waits for zetrace again came twice, which leaves no second mark.
        self.earlier = had & pending_in("self") & !self.pending();
        true
    }

    /// A child of zetrace has been reaped, so its id may become another's.
    pub(super) fn forget(&mut self, reaped: pid_t) {
        self.process.take_if(|it| it.id() as pid_t == reaped);
    }

    fn pending(&self) -> u64 {
        let process = self.process.as_ref();
        process.map_or(0, |it| pending_in(&it.id().to_string()))
    }
}

impl Drop for JobSignalProbe {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

/// It inherits the blocked signals, and ends with the pipe if zetrace is killed.
fn spawn() -> Option<Child> {
    let mut cat = Command::new("/bin/cat");
    cat.env_clear().stdin(Stdio::piped());
    cat.stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
}

fn pending_in(process: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let set = status.lines().find_map(|it| it.strip_prefix("ShdPnd:"));
    set.and_then(|it| u64::from_str_radix(it.trim(), 16).ok())
        .unwrap_or(0)
}
