//! The runtime's own `hazard.rs` under shuttle: attaching and detaching against calls in flight.
//!
//! Shuttle tries interleavings, but runs each in order. So the atomics here add the one reordering
//! that the protocol has to forbid: a write that is not `SeqCst` takes effect after the next load.

#[path = "../../../runtime/src/trace/hazard.rs"]
mod hazard;

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use hazard::{Hazard, Published};
use shuttle::thread;

/// The writes that count as weaker than the code has made them.
#[derive(Clone, Copy, PartialEq)]
enum Weakened {
    Nothing,
    Protect,
    Release,
}

thread_local! {
    /// All of shuttle's threads run on the test's own.
    static WEAKENED: Cell<Weakened> = const { Cell::new(Weakened::Nothing) };
}

mod sync {
    use std::cell::Cell;
    use std::sync::atomic::Ordering::{self, SeqCst};

    pub(super) use shuttle::sync::Mutex;
    use shuttle::sync::atomic::AtomicPtr as InOrder;

    use super::{WEAKENED, Weakened};

    shuttle::thread_local! {
        static BUFFER: Cell<Option<(*const InOrder<()>, *mut ())>> = Cell::new(None);
    }

    fn flush() {
        if let Some((place, value)) = BUFFER.with(Cell::take) {
            // SAFETY: in the protocol a load follows each such write, while its place is borrowed.
            unsafe { &*place }.store(value, SeqCst);
        }
    }

    pub(super) struct AtomicPtr<T>(InOrder<()>, std::marker::PhantomData<fn() -> T>);

    impl<T> AtomicPtr<T> {
        pub(super) const fn new(value: *mut T) -> Self {
            Self(InOrder::new(value.cast()), std::marker::PhantomData)
        }

        pub(super) fn load(&self, _: Ordering) -> *mut T {
            let value = self.0.load(SeqCst);
            flush();
            value.cast()
        }

        pub(super) fn store(&self, value: *mut T, order: Ordering) {
            flush();
            if order == SeqCst && (value.is_null() || WEAKENED.get() != Weakened::Protect) {
                return self.0.store(value.cast(), SeqCst);
            }
            BUFFER.with(|it| it.set(Some((&self.0, value.cast()))));
        }

        pub(super) fn swap(&self, value: *mut T, order: Ordering) -> *mut T {
            flush();
            if order == SeqCst && !(value.is_null() && WEAKENED.get() == Weakened::Release) {
                return self.0.swap(value.cast(), SeqCst).cast();
            }
            let old = self.0.load(SeqCst);
            BUFFER.with(|it| it.set(Some((&self.0, value.cast()))));
            old.cast()
        }
    }
}

/// A value is whether it has been freed. It is kept all the same, so that a late read is no fault here.
struct World {
    plan: Published<AtomicBool>,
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
        self.plan.replace(Box::default());
        self.collect();
    }

    /// As `Hub::enter` and `Hub::leave`.
    fn call(&self, hazard: usize) {
        let plan = loop {
            match self.plan.protect(&self.hazards[hazard]) {
                Some(plan) => break plan,
                None => self.collect(),
            }
        };
        thread::sleep(Default::default());
        // SAFETY: no value is really freed before the end.
        assert!(!unsafe { &*plan }.load(SeqCst), "used after it was freed");
        if self.plan.release(&self.hazards[hazard]) {
            self.collect();
        }
    }
}

fn scenario(callers: usize, changes: usize) -> impl Fn() + Send + Sync {
    move || {
        let world = Arc::new(World {
            plan: Published::new(),
            hazards: [Hazard::new(), Hazard::new()],
            freed: Mutex::default(),
        });
        world.plan.replace(Box::default());
        let caller = |hazard| {
            let world = world.clone();
            thread::spawn(move || world.call(hazard))
        };
        let callers: Vec<_> = (0..callers).map(caller).collect();
        (0..changes).for_each(|_| world.change());
        callers.into_iter().for_each(|it| it.join().unwrap());
        assert!(world.freed.lock().unwrap().len() == changes, "never freed");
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
#[should_panic = "used after it was freed"]
fn a_weaker_protect_is_caught() {
    explore(Weakened::Protect, 1, 1);
}

#[test]
#[should_panic = "never freed"]
fn a_weaker_release_is_caught() {
    explore(Weakened::Release, 1, 1);
}
