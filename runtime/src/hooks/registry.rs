//! The tracers of one mechanism, and the path of a call through their hooks.
//!
//! A call takes its function's plan when it starts, and keeps it to its end. That is why every
//! prologue gets its epilogue, and why changing the tracers never waits for a call.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use level_zero_api::{self as api, ApiId, RawFn};

use super::fence::{free_fence, light_fence};
use super::hazard::Published;
use super::plan::{HookSet, Plan};
use super::thread::{self, ALL_SILENT, Frame, STATE, Thread};
use crate::decode::{Call, Handles};
use crate::error::Error;
use crate::os::lock;
use crate::slots::Slot;

struct Tracers {
    /// In the order of attaching, each with whether it is enabled.
    sets: Vec<(Arc<HookSet>, bool)>,
    /// The slots that let calls bypass this registry while their function has no hook.
    shortcuts: Vec<(ApiId, &'static Slot)>,
    is_closed: bool,
}

impl Tracers {
    fn enabled(&self) -> impl Iterator<Item = &Arc<HookSet>> {
        let enabled = self.sets.iter().filter(|(_, is_enabled)| *is_enabled);
        enabled.map(|(set, _)| set)
    }

    fn forget_shortcuts(&mut self, is_chosen: impl Fn(ApiId) -> bool) {
        let chosen = self.shortcuts.extract_if(.., |(id, _)| is_chosen(*id));
        chosen.for_each(|(_, slot)| slot.set(None));
    }
}

pub(crate) struct HookRegistry {
    plans: Published<Plan, { ApiId::COUNT }>,
    tracers: Mutex<Tracers>,
}

/// A call whose prologues have run. It converts to a pointer that is never null.
#[derive(Clone, Copy)]
pub(crate) struct OpenCall(&'static Frame);

impl OpenCall {
    pub(crate) fn to_word(self) -> *mut c_void {
        std::ptr::from_ref(self.0).cast_mut().cast()
    }

    /// # Safety
    ///
    /// The word must be null, or come from `to_word` on this thread.
    pub(crate) unsafe fn from_word(word: *mut c_void) -> Option<Self> {
        // SAFETY: the caller's promise, and frames are never freed.
        unsafe { word.cast::<Frame>().as_ref() }.map(Self)
    }
}

/// What [`HookRegistry::enter`] found.
pub(crate) enum Entered {
    Traced(OpenCall),
    Unhooked,
    /// A hook made the call, so it is not traced.
    Silent,
}

impl HookRegistry {
    pub(crate) const fn new() -> Self {
        let tracers = Tracers {
            sets: Vec::new(),
            shortcuts: Vec::new(),
            is_closed: false,
        };
        Self {
            plans: Published::new(),
            tracers: Mutex::new(tracers),
        }
    }

    /// Makes the usual call: a thread's outermost, of a function with hooks and a `target`.
    ///
    /// It tells whether it has made the call. Any other is left to [`trace`](Self::trace).
    ///
    /// # Safety
    ///
    /// `target` must give only what implements the function, and the call must have no result yet.
    #[inline(always)]
    pub(crate) unsafe fn trace_fast(
        &self,
        raw: &mut api::Call<'_>,
        handles: Handles,
        target: impl FnOnce(ApiId) -> Option<RawFn>,
    ) -> bool {
        let Some(thread) = Thread::for_fast_call() else {
            return false;
        };
        let (frame, id) = (&thread.frames[0], raw.id());
        let Some(target) = target(id) else {
            return false;
        };
        let Some(plan) = self.plans.protect(id.index(), &frame.hazard, free_fence) else {
            self.collect();
            return false;
        };
        // SAFETY: the hazard keeps the plan.
        let Some(plan) = (unsafe { plan.as_ref() }) else {
            return false;
        };
        thread.depth.set(1);
        // SAFETY: the caller's promise. The frame is this call's until the depth is reset, and
        // `attach` saw to it that all states fit.
        unsafe { plan.around(raw, target, thread, handles) };
        thread.depth.set(0);
        self.release(id, frame, free_fence);
        true
    }

    /// Runs the hooks around `perform`. Tells whether the function may have any.
    #[inline(never)]
    pub(crate) fn trace(
        &self,
        call: &mut api::Call<'_>,
        handles: Handles,
        perform: impl FnOnce(&mut api::Call<'_>),
    ) -> bool {
        let entered = self.enter(call, handles);
        if call.raw_result().is_none() {
            perform(call);
        }
        if let Entered::Traced(open) = entered {
            // SAFETY: it is this call, and nothing since has left another open.
            unsafe { self.leave(open, call, handles) };
        }
        !matches!(entered, Entered::Unhooked)
    }

    /// Runs the prologues.
    pub(crate) fn enter(&self, raw: &mut api::Call<'_>, handles: Handles) -> Entered {
        let thread = Thread::current();
        let (silence, depth, index) = (thread.silence(), thread.depth.get(), raw.id().index());
        let is_silent = silence == ALL_SILENT || silence == self.address();
        let Some(frame) = thread.frames.get(depth).filter(|_| !is_silent) else {
            return Entered::Silent;
        };
        let plan = loop {
            match self.plans.protect(index, &frame.hazard, light_fence) {
                Some(plan) => break plan,
                None => self.collect(),
            }
        };
        // SAFETY: the hazard keeps the plan.
        let Some(plan) = (unsafe { plan.as_ref() }) else {
            return Entered::Unhooked;
        };
        thread.depth.set(depth + 1);
        let mut call = Call::new(raw, handles, [0; 2]);
        // SAFETY: the frame is this call's until `leave`, and `attach` saw to it that all states fit.
        unsafe { plan.run_prologues(&mut call, thread, frame, silence) };
        frame.room.set(call.room());
        Entered::Traced(OpenCall(frame))
    }

    /// Runs the epilogues.
    ///
    /// # Safety
    ///
    /// `open` must be what `enter` gave for this call, which must be this thread's innermost.
    pub(crate) unsafe fn leave(&self, open: OpenCall, raw: &mut api::Call<'_>, handles: Handles) {
        let (thread, OpenCall(frame), id) = (Thread::current(), open, raw.id());
        let mut call = Call::new(raw, handles, frame.room.get());
        // SAFETY: the hazard has kept the plan, and each prologue has left its state.
        unsafe {
            let plan = &*frame.hazard.value().cast::<Plan>();
            plan.run_epilogues(&mut call, thread, frame, thread.silence());
        }
        thread.depth.set(thread.depth.get() - 1);
        self.release(id, frame, light_fence);
    }

    #[inline(always)]
    fn release(&self, id: ApiId, frame: &Frame, fence: impl Fn()) {
        if self.plans.release(id.index(), &frame.hazard, fence) {
            self.collect();
        }
    }

    /// Drops the plans that no call uses, and with them the closures of tracers that are gone.
    #[cold]
    fn collect(&self) {
        // SAFETY: every hazard is in a thread's frame.
        drop(unsafe { self.plans.collect(thread::hazards) });
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Runs `body` with this thread's calls hidden from this registry only.
    pub(crate) fn muted<T>(&self, body: impl FnOnce() -> T) -> T {
        Thread::silenced(self.address(), body)
    }

    /// Whether another thread may be in a hook of a set that has been detached.
    pub(crate) fn is_in_hook_of(&self, set: *const HookSet) -> bool {
        (self.plans).holds_earlier(thread::hazards_in_hooks(), |plan| plan.has(set))
    }

    /// Puts a function in `slot` for as long as it has no hook.
    #[cold]
    pub(crate) fn shortcut(
        &self,
        id: ApiId,
        slot: &'static Slot,
        function: impl FnOnce() -> Option<RawFn>,
    ) {
        // A call must not wait for this lock. The next call tries again.
        let Ok(mut tracers) = self.tracers.try_lock() else {
            return;
        };
        let is_hooked = tracers.enabled().any(|set| set.of(id).next().is_some());
        if let (false, None, Some(function)) =
            (is_hooked || tracers.is_closed, slot.get(), function())
        {
            slot.set(Some(function));
            tracers.shortcuts.push((id, slot));
        }
    }

    pub(crate) fn forget_shortcuts(&self) {
        lock(&self.tracers).forget_shortcuts(|_| true);
    }

    /// As `forget_shortcuts`, but permanent. It runs at the exit, so it does not wait for the lock.
    pub(crate) fn close_shortcuts(&self) {
        if let Ok(mut tracers) = self.tracers.try_lock() {
            tracers.is_closed = true;
            tracers.forget_shortcuts(|_| true);
        }
    }

    pub(crate) fn attach(&self, set: &Arc<HookSet>) -> Result<(), Error> {
        self.change(set, |sets| {
            let all = || sets.iter().map(|(set, _)| set).chain([set]);
            let size = |id| {
                all()
                    .flat_map(|set| set.of(id))
                    .map(|it| it.state_size)
                    .sum::<usize>()
            };
            if let Some(id) = set.functions().into_iter().find(|&id| size(id) > STATE) {
                let reason =
                    format!("the hooks on {id} would hold more than {STATE} bytes of state");
                return Err(Error::cannot_trace(None, reason));
            }
            sets.push((Arc::clone(set), true));
            Ok(())
        })
    }

    pub(crate) fn set_enabled(&self, set: &Arc<HookSet>, is_enabled: bool) {
        self.change(set, |sets| {
            let own = sets.iter_mut().filter(|it| Arc::ptr_eq(&it.0, set));
            own.for_each(|it| it.1 = is_enabled);
        });
    }

    /// The caller's own reference keeps the closures from being dropped under the lock.
    pub(crate) fn detach(&self, set: &Arc<HookSet>) {
        self.change(set, |sets| sets.retain(|it| !Arc::ptr_eq(&it.0, set)));
    }

    /// Applies a change to the list of tracers, and rebuilds the plans of the set's functions.
    fn change<T>(
        &self,
        set: &HookSet,
        change: impl FnOnce(&mut Vec<(Arc<HookSet>, bool)>) -> T,
    ) -> T {
        let mut tracers = lock(&self.tracers);
        let outcome = change(&mut tracers.sets);
        tracers.forget_shortcuts(|id| set.of(id).next().is_some());
        let plan = |id: ApiId| (id.index(), Plan::new(id, tracers.enabled()));
        self.plans.replace(set.functions().into_iter().map(plan));
        drop(tracers);
        self.collect();
        outcome
    }
}
