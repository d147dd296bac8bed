//! Polling queues, and passing their records on to the sink.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::clock::now;
use crate::delivery::Delivery;
use crate::device::Device;
use crate::record::{Record, Records, Sink};
use crate::registry::Registry;
use crate::track::{BusyQueues, Captures, Queue, Scan, Submission};

/// At the end of the timing, how long to wait for all work, and for any one command to end.
pub(crate) const FINAL_WAIT: Duration = Duration::from_secs(2);
const FINAL_PATIENCE: Duration = Duration::from_millis(500);
/// How long a flush waits for one queue at a time.
const SLICE_NS: u64 = 1_000_000;

/// All that a timing knows in one process.
pub(crate) struct Collector {
    registry: Registry,
    captures: Captures,
    busy: BusyQueues,
    delivery: Delivery,
    is_finished: AtomicBool,
}

impl Collector {
    pub(crate) fn new(sink: Arc<dyn Sink>) -> Self {
        Self {
            registry: Registry::default(),
            captures: Captures::default(),
            busy: BusyQueues::default(),
            delivery: Delivery::new(sink),
            is_finished: AtomicBool::new(false),
        }
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    pub(crate) fn captures(&self) -> &Captures {
        &self.captures
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.delivery.is_paused()
    }

    pub(crate) fn busy_queues(&self) -> Vec<Arc<Queue>> {
        self.busy.all()
    }

    /// Whether the timing has ended. Commands are then counted, and nothing else.
    pub(crate) fn is_finished(&self) -> bool {
        self.is_finished.load(SeqCst)
    }

    /// Counts and reports commands that cannot be timed.
    #[inline(always)]
    pub(crate) fn report_untimed(&self, records: &mut Vec<Record>) {
        if !records.is_empty() {
            self.delivery.submitted(records.len());
            self.delivery
                .deliver(&mut records.drain(..).map(Box::new).collect());
        }
    }

    /// Counts a submission and puts it in flight. Gives the number that its fence stands for.
    ///
    /// It never reads the device's clock.
    pub(crate) fn submit(&self, submission: &mut Submission) -> u64 {
        self.delivery.submitted(submission.count());
        let ((number, is_due), queue) = (submission.end(), submission.queue());
        if is_due {
            self.busy.add(queue);
        }
        if self.is_finished() {
            self.delivery.deliver(&mut queue.give_up());
        } else if is_due && queue.needs_poll() {
            self.report(queue, queue.poll(Scan::Front), false);
        }
        self.report_untimed(submission.untimed());
        number
    }

    /// Follows up on a wait that has succeeded. What was waited for may have depended on other
    /// queues, so this thread's other queues are polled too.
    pub(crate) fn after_wait(&self, target: Option<(&Arc<Queue>, Scan)>) {
        let own = target.map(|(queue, scan)| (queue, queue.poll(scan)));
        // The clock is read only if the device is idle, so the target is reported last.
        let others = self.busy.neighbours(target.map(|it| it.0));
        if !others.is_empty() {
            self.poll(&others, Scan::Front);
        }
        if let Some((queue, records)) = own {
            self.report(queue, records, true);
        }
    }

    /// Reports what has ended on these queues, and tells how many records that were.
    pub(crate) fn poll(&self, queues: &[Arc<Queue>], scan: Scan) -> usize {
        let polled: Vec<_> = queues.iter().map(|it| (it, it.poll(scan))).collect();
        let count = polled.iter().map(|(_, records)| records.len()).sum();
        for (queue, records) in polled {
            self.report(queue, records, true);
        }
        count
    }

    pub(crate) fn synchronize_clock(&self, device: &Device, now_ns: u64) {
        device.synchronize_clock(now_ns, || self.busy.is_idle(device));
    }

    fn report(&self, queue: &Queue, mut records: Records, may_read_clock: bool) {
        if records.is_empty() {
            return;
        }
        let read_ns = now();
        if may_read_clock {
            self.synchronize_clock(&queue.list().device, read_ns);
        }
        queue.convert(&mut records, read_ns);
        self.delivery.deliver(&mut records);
        queue.recycle(records);
    }

    /// Reports what has ended on these queues, and the rest as unfinished.
    pub(crate) fn give_up(&self, queues: &[Arc<Queue>]) {
        self.poll(queues, Scan::All);
        for queue in queues {
            self.delivery.deliver(&mut queue.give_up());
        }
    }

    /// Collects until nothing is in flight: for `timeout` in all, and for `patience` with no progress.
    pub(crate) fn flush(&self, timeout: Duration, patience: Duration) -> bool {
        let (start, mut progress) = (Instant::now(), Instant::now());
        for turn in 0usize.. {
            let mut queues = self.busy.all();
            queues.retain(|it| it.has_entries());
            for (index, queue) in queues.iter().enumerate() {
                // The host may not wait for a command list that is capturing.
                if !queue.list().is_immediate || !self.captures.may_be_active() {
                    let is_its_turn = turn > 0 && index == turn % queues.len();
                    queue.synchronize(if is_its_turn { SLICE_NS } else { 0 });
                }
            }
            if self.poll(&queues, if turn == 0 { Scan::All } else { Scan::Front }) > 0 {
                progress = Instant::now();
            }
            if self.delivery.flush() && !queues.iter().any(|it| it.has_entries()) {
                return true;
            } else if start.elapsed() >= timeout || progress.elapsed() >= patience {
                break;
            }
            // The program's other threads need the queues too.
            std::thread::sleep(Duration::from_micros(20));
        }
        false
    }

    /// Waits briefly, gives up on the rest, and destroys what we made and nothing may still use.
    pub(crate) fn finish(&self) {
        if self.is_finished() {
            return;
        }
        let is_idle = self.flush(FINAL_WAIT, FINAL_PATIENCE);
        self.is_finished.store(true, SeqCst);
        self.give_up(&self.busy.all());
        self.give_up(&self.registry.queues.values());
        // Another thread may be in the sink, and leave our records in the backlog.
        let start = Instant::now();
        while !self.delivery.flush() && start.elapsed() < FINAL_PATIENCE {
            std::thread::sleep(Duration::from_micros(100));
        }
        for context in self.registry.contexts.values() {
            // SAFETY: this destroys only what no lease has.
            unsafe { context.close(is_idle, false) };
        }
    }
}
