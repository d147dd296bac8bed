//! The *collector*, which is all that a timing knows in one process.
//!
//! To *poll* a queue is to read the timestamps of the commands that have ended. The collector polls after
//! the program's waits, in a flush and at the end, and passes the records on to the sink.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use level_zero::LevelZero;
use smallvec::SmallVec;

use crate::clock::now;
use crate::delivery::Delivery;
use crate::record::{Kind, Records, Sink};
use crate::registry::Registry;
use crate::track::{NEIGHBOURS, Progress, Queue, Scan, Submission};

/// At the end of the timing, how long to wait for all work, and for any one command to end.
pub(crate) const FINAL_WAIT: Duration = Duration::from_secs(2);
const FINAL_PATIENCE: Duration = Duration::from_millis(500);
/// How long a flush waits for one queue at a time.
const SLICE_NS: u64 = 1_000_000;

/// All that a timing knows in one process.
pub(crate) struct Collector {
    lz: LevelZero,
    registry: Registry,
    delivery: Delivery,
    has_barriers: bool,
    is_finished: AtomicBool,
    is_watched: AtomicBool,
    child: OnceLock<Arc<Self>>,
}

impl Collector {
    pub(crate) fn new(lz: LevelZero, sink: Arc<dyn Sink>, has_barriers: bool) -> Arc<Self> {
        Arc::new(Self {
            lz,
            registry: Registry::default(),
            delivery: Delivery::new(sink),
            has_barriers,
            is_finished: AtomicBool::new(false),
            is_watched: AtomicBool::new(false),
            child: OnceLock::new(),
        })
    }

    /// The child of a fork starts afresh. What was in flight is the parent's to report, and the
    /// parent's locks may be held by threads that the child does not have.
    pub(crate) fn restart_in_child(&self) {
        if !self.is_finished() {
            let child = Self::new(self.lz, self.delivery.sink(), self.has_barriers);
            child.mark_watched();
            let _ = self.child.set(child);
        }
    }

    /// The collector of this process, which after a fork is not the timing's first.
    pub(crate) fn current(mut self: &Arc<Self>) -> &Arc<Self> {
        while let Some(child) = self.child.get() {
            self = child;
        }
        self
    }

    /// Notes that the exit will finish it, and tells whether that is new.
    pub(crate) fn mark_watched(&self) -> bool {
        !self.is_watched.swap(true, SeqCst)
    }

    pub(crate) fn lz(&self) -> LevelZero {
        self.lz
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Whether the program's barriers get records.
    pub(crate) fn has_barriers(&self) -> bool {
        self.has_barriers
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.delivery.is_paused()
    }

    /// Whether the timing has ended. Commands are then counted, and nothing else.
    pub(crate) fn is_finished(&self) -> bool {
        self.is_finished.load(SeqCst)
    }

    /// Counts and reports commands that cannot be timed.
    #[inline(always)]
    pub(crate) fn report_untimed(&self, mut records: Records) {
        if !records.is_empty() {
            let counted = records.iter().filter(|it| it.kind != Kind::Barrier);
            self.delivery.submitted(counted.count());
            self.delivery.deliver(&mut records);
        }
    }

    /// Counts a submission and puts it in flight. Gives what the signal of its fence stands for.
    ///
    /// It never reads the device's clock.
    #[inline(always)]
    pub(crate) fn submit(&self, submission: Submission) -> Progress {
        let ended = submission.end(|count| self.delivery.submitted(count));
        let queue = &ended.fence.queue;
        if ended.has_become_busy {
            self.registry.busy.add(queue);
        }
        if self.is_finished() {
            self.delivery.deliver(&mut queue.give_up());
        } else if ended.needs_poll {
            self.report(queue, queue.poll(Scan::Front), false);
        }
        self.report_untimed(ended.untimed);
        ended.fence
    }

    /// Follows up on a wait that has succeeded. What was waited for may have depended on other
    /// queues, so this thread's other queues are polled too.
    #[inline(always)]
    pub(crate) fn after_wait(&self, queue: Option<&Arc<Queue>>, scan: Scan) {
        let records = queue.map_or_else(Vec::new, |it| it.poll(scan));
        // The clock is read only if the device is idle, so this queue is reported last.
        if self.registry.busy.has_neighbours(queue) {
            self.poll_neighbours(queue);
        }
        if let Some(queue) = queue {
            self.report(queue, records, true);
        }
    }

    #[inline(never)]
    fn poll_neighbours(&self, queue: Option<&Arc<Queue>>) {
        self.poll(&self.registry.busy.neighbours(queue), Scan::Front);
    }

    /// Reports what has ended on these queues, and tells how many records that were.
    #[inline(never)]
    pub(crate) fn poll(&self, queues: &[Arc<Queue>], scan: Scan) -> usize {
        let polled: SmallVec<[_; NEIGHBOURS]> =
            queues.iter().map(|it| (it, it.poll(scan))).collect();
        let count = polled.iter().map(|(_, records)| records.len()).sum();
        for (queue, records) in polled {
            self.report(queue, records, true);
        }
        count
    }

    fn report(&self, queue: &Queue, mut records: Records, may_read_clock: bool) {
        if records.is_empty() {
            return;
        }
        let read_ns = now();
        if may_read_clock {
            let (device, busy) = (&queue.list().device, &self.registry.busy);
            device.synchronize_clock(read_ns, || busy.is_idle(device));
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
            let mut queues = self.registry.busy.all();
            queues.retain(|it| it.has_entries());
            for (index, queue) in queues.iter().enumerate() {
                // The host may not wait for a command list that is capturing.
                if !queue.list().is_immediate || !self.registry.captures.may_be_active() {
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
        self.give_up(&self.registry.busy.all());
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
