//! The runtime's own `hazard.rs` under shuttle: attaching and detaching against calls in flight.
//!
//! Shuttle tries interleavings, but runs each in order. So the atomics here add the one reordering
//! that the protocol has to forbid: other threads see a write late, unless a pair of fences hurries it.

#[path = "../../../runtime/src/hooks/hazard.rs"]
#[allow(dead_code, reason = "the protocol needs only part of it")]
mod hazard;

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use hazard::{Hazard, Published};
use shuttle::thread;

/// What goes wrong with the writer's fence.
#[derive(Clone, Copy, PartialEq)]
enum Weakened {
    Nothing,
    /// It misses the write that sets a hazard.
    Protect,
    /// It misses the write that clears one.
    Release,
    /// It does nothing, and says so.
    Refused,
}

thread_local! {
    /// All of shuttle's threads run on the test's own.
    static WEAKENED: Cell<Weakened> = const { Cell::new(Weakened::Nothing) };
}

mod sync {
    use std::cell::RefCell;
    use std::marker::PhantomData;
    use std::sync::LockResult;
    use std::sync::atomic::Ordering::{self, SeqCst};

    use shuttle::rand::{Rng, thread_rng};
    use shuttle::sync::MutexGuard;
    use shuttle::thread::{self, ThreadId};

    use super::{WEAKENED, Weakened};

    type Place = std::sync::atomic::AtomicPtr<()>;

    /// A write that only its own thread can see so far.
    pub(super) struct Pending {
        thread: ThreadId,
        place: *const Place,
        value: *mut (),
        /// Until its thread passes a light fence, the compiler may not even have issued it.
        is_issued: bool,
    }

    thread_local! {
        pub(super) static PENDING: RefCell<Vec<Pending>> = const { RefCell::new(Vec::new()) };
    }

    fn is_own(write: &Pending) -> bool {
        write.thread == thread::current().id()
    }

    fn flush(is_due: impl Fn(&Pending) -> bool) {
        PENDING.with_borrow_mut(|pending| {
            for write in pending.extract_if(.., |it| is_due(it)) {
                // SAFETY: each scenario starts with none pending, and its hazards outlive its threads.
                unsafe { &*write.place }.store(write.value, SeqCst);
            }
        });
    }

    /// Lets other threads run, and now and then lets this one's write be seen for no reason.
    fn step() {
        if thread_rng().gen_ratio(1, 4) {
            flush(is_own);
        }
        thread::sleep(Default::default());
    }

    pub(super) fn light_fence() {
        PENDING.with_borrow_mut(|all| all.iter_mut().for_each(|it| it.is_issued |= is_own(it)));
    }

    pub(super) fn heavy_fence() -> bool {
        step();
        let is_reached = |write: &Pending| match WEAKENED.get() {
            Weakened::Nothing => true,
            Weakened::Protect => write.value.is_null(),
            Weakened::Release => !write.value.is_null(),
            Weakened::Refused => false,
        };
        flush(|write| write.is_issued && is_reached(write));
        WEAKENED.get() != Weakened::Refused
    }

    pub(super) struct Mutex<T>(shuttle::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(super) const fn new(value: T) -> Self {
            Self(shuttle::sync::Mutex::new(value))
        }

        /// The next holder sees what this thread has written.
        pub(super) fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
            let guard = self.0.lock();
            flush(is_own);
            guard
        }
    }

    pub(super) struct AtomicPtr<T>(Place, PhantomData<fn() -> T>);

    impl<T> AtomicPtr<T> {
        pub(super) const fn new(value: *mut T) -> Self {
            Self(Place::new(value.cast()), PhantomData)
        }

        pub(super) fn load(&self, _: Ordering) -> *mut T {
            step();
            let is_latest = |it: &&Pending| is_own(it) && std::ptr::eq(it.place, &self.0);
            let own = PENDING.with_borrow(|all| all.iter().find(is_latest).map(|it| it.value));
            own.unwrap_or_else(|| self.0.load(SeqCst)).cast()
        }

        pub(super) fn store(&self, value: *mut T, _: Ordering) {
            step();
            flush(is_own);
            let write = Pending {
                thread: thread::current().id(),
                place: &self.0,
                value: value.cast(),
                is_issued: false,
            };
            PENDING.with_borrow_mut(|pending| pending.push(write));
        }

        pub(super) fn swap(&self, value: *mut T, _: Ordering) -> *mut T {
            step();
            self.0.swap(value.cast(), SeqCst).cast()
        }
    }
}

/// A value is whether it has been freed. It is kept all the same, so that a late read is no fault here.
struct World {
    plan: Published<AtomicBool, 1>,
    hazards: [Hazard; 2],
    #[allow(clippy::vec_box, reason = "a late reader has the address")]
    freed: Mutex<Vec<Box<AtomicBool>>>,
}

impl World {
    fn collect(&self) {
        // SAFETY: these are all the hazards.
        for plan in unsafe { self.plan.collect(|| self.hazards.iter()) } {
            plan.store(true, SeqCst);
            self.freed.lock().unwrap().push(plan);
        }
    }

    fn change(&self) {
        self.plan.replace([(0, Some(Box::default()))]);
        self.collect();
    }

    /// As `HookRegistry::enter` and `leave`.
    fn call(&self, hazard: usize) {
        let plan = loop {
            match self
                .plan
                .protect(0, &self.hazards[hazard], sync::light_fence)
            {
                Some(plan) => break plan,
                None => self.collect(),
            }
        };
        thread::sleep(Default::default());
        // SAFETY: no value is really freed before the end.
        assert!(!unsafe { &*plan }.load(SeqCst), "used after it was freed");
        if self
            .plan
            .release(0, &self.hazards[hazard], sync::light_fence)
        {
            self.collect();
        }
    }
}

fn scenario(callers: usize, changes: usize) -> impl Fn() + Send + Sync {
    move || {
        sync::PENDING.take();
        let world = Arc::new(World {
            plan: Published::new(),
            hazards: [Hazard::new(), Hazard::new()],
            freed: Mutex::default(),
        });
        world.plan.replace([(0, Some(Box::default()))]);
        let caller = |hazard| {
            let world = world.clone();
            thread::spawn(move || world.call(hazard))
        };
        let callers: Vec<_> = (0..callers).map(caller).collect();
        (0..changes).for_each(|_| world.change());
        callers.into_iter().for_each(|it| it.join().unwrap());
        let is_freed = world.freed.lock().unwrap().len() == changes;
        assert!(
            is_freed || WEAKENED.get() == Weakened::Refused,
            "never freed"
        );
    }
}

fn explore(weakened: Weakened, callers: usize, changes: usize) {
    WEAKENED.set(weakened);
    let mut config = shuttle::Config::new();
    config.failure_persistence = shuttle::FailurePersistence::None;
    config.silence_warnings = true;
    let scheduler = shuttle::scheduler::PctScheduler::new_from_seed(1, 3, 2000);
    shuttle::Runner::new(scheduler, config).run(scenario(callers, changes));
}

#[test]
fn a_plan_is_freed_right_after_its_last_call() {
    explore(Weakened::Nothing, 1, 1);
}

#[test]
fn so_it_is_with_two_calls_and_three_changes() {
    explore(Weakened::Nothing, 2, 3);
}

#[test]
fn no_plan_is_freed_early_if_the_fence_is_refused() {
    explore(Weakened::Refused, 2, 3);
}

#[test]
#[should_panic = "used after it was freed"]
fn a_weaker_protect_is_caught() {
    explore(Weakened::Protect, 1, 1);
}

#[test]
#[should_panic = "never freed"]
fn a_weaker_release_is_caught() {
    explore(Weakened::Release, 1, 1);
}
