//! The tracers of one mechanism, and the path of a call through their hooks.
//!
//! A call takes the plan that is current when it starts, and keeps it to its end. That is why every
//! prologue gets its epilogue, and why changing the tracers never waits for a call.

use std::sync::{Arc, Mutex};

use level_zero_api::RawFn;

use super::hazard::Published;
use super::hook::{Hook, Pair};
use super::thread::{self, ALL_SILENT, Frame, STATE, Thread};
use crate::decode::Counts;
use crate::library::Slot;
use crate::{ApiId, Call, Error, api, lock};

/// Whose handles the arguments of a call are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handles {
    Loader,
    Driver,
}

/// One tracer's hooks.
pub(super) struct HookSet {
    pub(super) hooks: Vec<Hook>,
    /// For each function, whether the hooks on every function apply to it.
    pub(super) selected: Vec<bool>,
    pub(super) is_innermost: bool,
}

impl HookSet {
    pub(super) fn of(&self, id: ApiId) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().filter(move |hook| {
            hook.function
                .map_or(self.selected[id.index()], |own| own == id)
        })
    }
}

impl Drop for HookSet {
    /// The last user may be a call of someone else's, on any thread.
    fn drop(&mut self) {
        for hook in self.hooks.drain(..) {
            super::contain(|| crate::untraced(|| drop(hook)));
        }
    }
}

/// The prologue and the epilogue that come at one place in their orders. They may be of different pairs.
pub(super) struct Step {
    before: Half,
    after: Half,
}

#[derive(Clone, Copy)]
struct Half {
    /// It lives in one of the plan's sets.
    pair: *const dyn Pair,
    /// Where its state is in the frame.
    offset: usize,
}

// SAFETY: a `Pair` is `Send` and `Sync`.
unsafe impl Send for Step {}
// SAFETY: as for `Send`.
unsafe impl Sync for Step {}

struct Plan {
    functions: [(Box<[Step]>, Counts); ApiId::COUNT],
    _sets: Vec<Arc<HookSet>>,
}

struct Tracers {
    /// In the order of attaching, each with whether it is enabled.
    sets: Vec<(Arc<HookSet>, bool)>,
    /// The slots through which calls bypass this hub, because they have no hook.
    shortcuts: Vec<(ApiId, &'static Slot)>,
    closed: bool,
}

impl Tracers {
    fn enabled(&self) -> impl Iterator<Item = &Arc<HookSet>> {
        self.sets
            .iter()
            .filter(|(_, enabled)| *enabled)
            .map(|(set, _)| set)
    }

    fn plan(&self) -> Box<Plan> {
        let function = |index| {
            let (id, mut end) = (ApiId::ALL[index], 0);
            let [outer, inner] = [false, true].map(|is_innermost| {
                let sets = self.enabled().filter(|it| it.is_innermost == is_innermost);
                Vec::from_iter(sets.flat_map(|set| set.of(id)).map(|hook| {
                    end += hook.state_size;
                    Half {
                        pair: &*hook.pair,
                        offset: end - hook.state_size,
                    }
                }))
            });
            let halves = outer.iter().chain(&inner).zip(inner.iter().chain(&outer));
            let steps = halves.map(|(&before, &after)| Step { before, after });
            let mut hooks = self.enabled().flat_map(|set| set.of(id));
            // Only a hook on every function is given a call that it can decode.
            let counts = if hooks.any(|hook| hook.function.is_none()) {
                Counts::of(id)
            } else {
                Counts::NONE
            };
            (steps.collect(), counts)
        };
        // In place: a whole plan would not fit on the smallest stack that a thread may have.
        let mut plan = Box::<Plan>::new_uninit();
        let at = plan.as_mut_ptr();
        // SAFETY: both fields are written in full.
        unsafe {
            for index in 0..ApiId::COUNT {
                (&raw mut (*at).functions[index]).write(function(index));
            }
            (&raw mut (*at)._sets).write(self.enabled().cloned().collect());
            plan.assume_init()
        }
    }
}

pub(crate) struct Hub {
    plan: Published<Plan>,
    tracers: Mutex<Tracers>,
}

/// What [`Hub::enter`] found.
pub(super) enum Entered {
    Traced(&'static Frame),
    Unhooked,
    /// The call is one of a hook's own.
    Silent,
}

/// Gives `half` each one's pair and state with the thread silent, and then restores `silence`.
///
/// # Safety
///
/// The halves must be those of a plan that the frame protects.
#[inline(always)]
unsafe fn run(
    thread: &Thread,
    frame: &Frame,
    halves: impl Iterator<Item = Half>,
    silence: usize,
    mut half: impl FnMut(&dyn Pair, *mut u8),
) {
    let states = frame.state.get().cast::<u8>();
    thread.silence.set(ALL_SILENT);
    for Half { pair, offset } in halves {
        // SAFETY: the plan keeps the pairs, and `attach` saw to it that all states fit.
        unsafe { half(&*pair, states.add(offset)) };
    }
    thread.silence.set(silence);
}

/// As [`Pair::around`], for several pairs.
///
/// # Safety
///
/// As there, and the steps must be those of a plan that the thread's first frame protects.
#[inline(never)]
unsafe fn around_all(
    steps: &[Step],
    raw: &mut api::Call<'_>,
    target: RawFn,
    thread: &Thread,
    counts: &Counts,
    handles: Handles,
) {
    let (frame, mut call) = (&thread.frames[0], Call::new(raw, handles, [0; 2]));
    // SAFETY: the caller's promise, and each prologue leaves its state for its epilogue.
    unsafe {
        run(
            thread,
            frame,
            steps.iter().map(|it| it.before),
            0,
            |pair, state| pair.before(&mut call, state),
        );
        if call.raw_result().is_none() {
            call.note_room(counts);
            call.raw_mut().invoke(target);
        }
        run(
            thread,
            frame,
            steps.iter().map(|it| it.after),
            0,
            |pair, state| pair.after(&mut call, state),
        );
    }
}

impl Hub {
    pub(crate) const fn new() -> Self {
        let tracers = Tracers {
            sets: Vec::new(),
            shortcuts: Vec::new(),
            closed: false,
        };
        Self {
            plan: Published::new(),
            tracers: Mutex::new(tracers),
        }
    }

    /// Makes the usual call: a thread's outermost, of a function with hooks and a `target`. It leaves any other to `trace`.
    ///
    /// # Safety
    ///
    /// `target` must give only what implements the function, and the call must not have been made yet.
    #[inline(always)]
    pub(crate) unsafe fn trace_usual(
        &self,
        raw: &mut api::Call<'_>,
        handles: Handles,
        target: impl FnOnce(ApiId) -> Option<RawFn>,
    ) -> Option<()> {
        let (thread, id) = (Thread::outermost()?, raw.id());
        let (frame, target) = (&thread.frames[0], target(id)?);
        let Some(plan) = self.plan.protect(&frame.hazard) else {
            self.collect();
            return None;
        };
        // SAFETY: it has just been protected.
        let (steps, counts) = unsafe { self.hooks(frame, plan, id) }?;
        thread.depth.set(1);
        // SAFETY: the hazard keeps the steps, and the frame is this call's until the depth is reset.
        unsafe {
            match steps {
                [only] => (*only.before.pair).around(raw, target, thread, counts, handles),
                _ => around_all(steps, raw, target, thread, counts, handles),
            }
        }
        thread.depth.set(0);
        self.release(frame);
        Some(())
    }

    /// Runs the hooks around `perform`. Tells whether the function may have any.
    #[inline(never)]
    pub(crate) fn trace(
        &self,
        call: &mut api::Call<'_>,
        handles: Handles,
        perform: impl FnOnce(&mut api::Call<'_>),
    ) -> bool {
        let thread = Thread::current();
        let entered = self.enter(thread, call, handles);
        if call.raw_result().is_none() {
            perform(call);
        }
        if let Entered::Traced(frame) = entered {
            // SAFETY: it is this call's frame, and nothing since has left one open.
            unsafe { self.leave(thread, frame, call, handles) };
        }
        !matches!(entered, Entered::Unhooked)
    }

    /// The function's hooks, if it has any. They last until the frame is released.
    ///
    /// # Safety
    ///
    /// `plan` must be what the frame protects.
    #[inline(always)]
    unsafe fn hooks(
        &self,
        frame: &Frame,
        plan: *const Plan,
        id: ApiId,
    ) -> Option<(&[Step], &Counts)> {
        // SAFETY: the hazard keeps the plan.
        let plan = unsafe { plan.as_ref() };
        match plan.map(|it| &it.functions[id.index()]) {
            Some((steps, counts)) if !steps.is_empty() => Some((steps, counts)),
            _ => {
                self.release(frame);
                None
            }
        }
    }

    /// Runs the prologues.
    pub(super) fn enter(
        &self,
        thread: &'static Thread,
        raw: &mut api::Call<'_>,
        handles: Handles,
    ) -> Entered {
        let (silence, depth) = (thread.silence.get(), thread.depth.get());
        let is_silent = silence == ALL_SILENT || silence == self.address();
        let Some(frame) = thread.frames.get(depth).filter(|_| !is_silent) else {
            return Entered::Silent;
        };
        let plan = self.plan.protect(&frame.hazard);
        let plan = plan.unwrap_or_else(|| self.protect_again(frame));
        // SAFETY: it has just been protected.
        let Some((steps, counts)) = (unsafe { self.hooks(frame, plan, raw.id()) }) else {
            return Entered::Unhooked;
        };
        thread.depth.set(depth + 1);
        frame.steps.set(steps);
        let mut call = Call::new(raw, handles, [0; 2]);
        // SAFETY: the hazard keeps the steps, and the frame is this call's until `leave`.
        unsafe {
            run(
                thread,
                frame,
                steps.iter().map(|it| it.before),
                silence,
                |pair, state| pair.before(&mut call, state),
            )
        };
        if call.raw_result().is_none() {
            call.note_room(counts);
        }
        frame.room.set(call.room());
        Entered::Traced(frame)
    }

    /// Runs the epilogues.
    ///
    /// # Safety
    ///
    /// `frame` must be what `enter` gave for this call, and be this thread's innermost.
    pub(super) unsafe fn leave(
        &self,
        thread: &Thread,
        frame: &Frame,
        raw: &mut api::Call<'_>,
        handles: Handles,
    ) {
        let (mut call, silence) = (
            Call::new(raw, handles, frame.room.get()),
            thread.silence.get(),
        );
        // SAFETY: the hazard has kept the steps, and each prologue has left its state.
        unsafe {
            run(
                thread,
                frame,
                (*frame.steps.get()).iter().map(|it| it.after),
                silence,
                |pair, state| pair.after(&mut call, state),
            );
        }
        thread.depth.set(thread.depth.get() - 1);
        self.release(frame);
    }

    #[inline]
    fn release(&self, frame: &Frame) {
        if self.plan.release(&frame.hazard) {
            self.collect();
        }
    }

    #[cold]
    fn protect_again(&self, frame: &Frame) -> *const Plan {
        loop {
            self.collect();
            if let Some(plan) = self.plan.protect(&frame.hazard) {
                return plan;
            }
        }
    }

    /// Drops the plans that no call uses, and with them the closures of tracers that are gone.
    #[cold]
    fn collect(&self) {
        // SAFETY: every hazard is in a thread's frame.
        drop(unsafe { self.plan.collect(thread::hazards) });
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Runs `body` with this hub alone blind to the thread's calls.
    pub(crate) fn muted<T>(&self, body: impl FnOnce() -> T) -> T {
        Thread::silenced(self.address(), body)
    }

    /// Puts a function in `slot` for as long as it has no hook.
    #[cold]
    pub(crate) fn shortcut(
        &self,
        id: ApiId,
        slot: &'static Slot,
        function: impl FnOnce() -> Option<RawFn>,
    ) {
        // A call never waits. The next one will try again.
        let Ok(mut tracers) = self.tracers.try_lock() else {
            return;
        };
        let is_hooked = tracers.enabled().any(|set| set.of(id).next().is_some());
        if let (false, None, Some(function)) = (is_hooked || tracers.closed, slot.get(), function())
        {
            slot.set(Some(function));
            tracers.shortcuts.push((id, slot));
        }
    }

    pub(super) fn forget_shortcuts(&self) {
        lock(&self.tracers)
            .shortcuts
            .drain(..)
            .for_each(|(_, slot)| slot.set(None));
    }

    /// As `forget_shortcuts`, for good. It is for the end of the process, and does not wait.
    pub(crate) fn close_shortcuts(&self) {
        if let Ok(mut tracers) = self.tracers.try_lock() {
            tracers.closed = true;
            tracers
                .shortcuts
                .drain(..)
                .for_each(|(_, slot)| slot.set(None));
        }
    }

    pub(super) fn attach(&self, set: &Arc<HookSet>) -> Result<(), Error> {
        self.change(|sets| {
            let all = || sets.iter().map(|(set, _)| set).chain([set]);
            let size = |id| {
                all()
                    .flat_map(|set| set.of(id))
                    .map(|hook| hook.state_size)
                    .sum::<usize>()
            };
            if let Some(id) = ApiId::ALL.iter().find(|&&id| size(id) > STATE) {
                let reason =
                    format!("the hooks on {id} would hold more than {STATE} bytes of state");
                return Err(Error::cannot_trace(None, reason));
            }
            sets.push((Arc::clone(set), true));
            Ok(())
        })
    }

    pub(super) fn set_enabled(&self, set: &Arc<HookSet>, enabled: bool) {
        self.change(|sets| {
            sets.iter_mut()
                .filter(|it| Arc::ptr_eq(&it.0, set))
                .for_each(|it| it.1 = enabled)
        });
    }

    /// The caller's own reference keeps the closures from being dropped under the lock.
    pub(super) fn detach(&self, set: &Arc<HookSet>) {
        self.change(|sets| sets.retain(|it| !Arc::ptr_eq(&it.0, set)));
    }

    fn change<T>(&self, change: impl FnOnce(&mut Vec<(Arc<HookSet>, bool)>) -> T) -> T {
        let mut tracers = lock(&self.tracers);
        let outcome = change(&mut tracers.sets);
        let plan = tracers.plan();
        let hooked = tracers
            .shortcuts
            .extract_if(.., |(id, _)| !plan.functions[id.index()].0.is_empty());
        hooked.for_each(|(_, slot)| slot.set(None));
        self.plan.replace(plan);
        drop(tracers);
        self.collect();
        outcome
    }
}
