//! A [`HookSet`] is the hooks of one tracer. A [`Plan`] is all tracers' hooks on one function, in the order in
//! which they run.

use std::sync::Arc;

use level_zero_api::{self as api, ApiId, RawFn};

use super::pair::{Around, Hook, Pair};
use super::thread::{ALL_SILENT, Frame, Thread, heavy_fence};
use crate::decode::{Call, Counts, Handles};
use crate::os::catch_panic;

/// One tracer's hooks.
pub(crate) struct HookSet {
    hooks: Vec<Hook>,
    /// Each function with the index of each of its hooks, sorted.
    uses: Vec<(ApiId, usize)>,
    is_innermost: bool,
}

impl HookSet {
    /// A hook on every function applies only to the functions in `selected`.
    pub(crate) fn new(hooks: Vec<Hook>, selected: &[ApiId], is_innermost: bool) -> Self {
        let mut uses = Vec::new();
        for (index, hook) in hooks.iter().enumerate() {
            let functions = hook
                .function
                .as_ref()
                .map_or(selected, std::slice::from_ref);
            uses.extend(functions.iter().map(|&id| (id, index)));
        }
        uses.sort_unstable();
        Self {
            hooks,
            uses,
            is_innermost,
        }
    }

    /// The functions that have a hook, sorted.
    pub(crate) fn functions(&self) -> Vec<ApiId> {
        self.uses
            .chunk_by(|a, b| a.0 == b.0)
            .map(|uses| uses[0].0)
            .collect()
    }

    /// Stops the set's C callbacks. Afterwards each thread either starts no callback, or is visibly inside a
    /// hook.
    pub(crate) fn close(&self) {
        self.hooks.iter().for_each(|hook| hook.pair.close());
        // If the fence fails, a callback can still start for the nanoseconds until the stores are visible.
        let _ = heavy_fence();
    }

    pub(crate) fn has_hook_on_every_function(&self) -> bool {
        self.hooks.iter().any(|hook| hook.function.is_none())
    }

    pub(super) fn of(&self, id: ApiId) -> impl Iterator<Item = &Hook> {
        let rest = &self.uses[self.uses.partition_point(|it| it.0 < id)..];
        let own = rest.iter().take_while(move |it| it.0 == id);
        own.map(|&(_, index)| &self.hooks[index])
    }
}

impl Drop for HookSet {
    /// This may run on any thread, inside the program's call, so a closure's drop must not unwind.
    fn drop(&mut self) {
        for hook in self.hooks.drain(..) {
            catch_panic(|| Thread::silenced(ALL_SILENT, || drop(hook)));
        }
    }
}

/// A prologue or an epilogue.
#[derive(Clone, Copy)]
struct Half {
    /// It lives in one of the plan's sets.
    pair: *const dyn Pair,
    /// Where its state is in the frame.
    offset: usize,
}

/// Element `n` holds the nth prologue to run and the nth epilogue to run.
struct Steps(Box<[[Half; 2]]>);

// SAFETY: a `Pair` is `Send` and `Sync`.
unsafe impl Send for Steps {}
// SAFETY: as for `Send`.
unsafe impl Sync for Steps {}

/// The hooks of one function. It never changes.
pub(super) struct Plan {
    /// The pair if there is just one, and otherwise the steps.
    around: *const dyn Around,
    steps: Arc<Steps>,
    counts: Counts,
    sets: Vec<Arc<HookSet>>,
}

// SAFETY: a `Pair` is `Send` and `Sync`.
unsafe impl Send for Plan {}
// SAFETY: as for `Send`.
unsafe impl Sync for Plan {}

impl Plan {
    /// It is `None` if none of the sets has a hook on the function.
    pub(super) fn new<'a>(
        id: ApiId,
        sets: impl Iterator<Item = &'a Arc<HookSet>>,
    ) -> Option<Box<Self>> {
        let sets: Vec<_> = sets
            .filter(|set| set.of(id).next().is_some())
            .cloned()
            .collect();
        let mut end = 0;
        let [outer, inner] = [false, true].map(|is_innermost| {
            let sets = sets.iter().filter(|it| it.is_innermost == is_innermost);
            Vec::from_iter(sets.flat_map(|set| set.of(id)).map(|hook| {
                end += hook.state_size;
                Half {
                    pair: &*hook.pair,
                    offset: end - hook.state_size,
                }
            }))
        });
        let halves = outer.iter().chain(&inner).zip(inner.iter().chain(&outer));
        let steps = Arc::new(Steps(
            halves.map(|(&before, &after)| [before, after]).collect(),
        ));
        let around: *const dyn Around = match *steps.0 {
            [] => return None,
            // SAFETY: one of the sets has the pair.
            [[only, _]] => unsafe { &*only.pair },
            _ => Arc::<Steps>::as_ptr(&steps),
        };
        let decodes = sets
            .iter()
            .flat_map(|set| set.of(id))
            .any(|hook| hook.decodes);
        let counts = if decodes {
            Counts::of(id)
        } else {
            Counts::NONE
        };
        Some(Box::new(Self {
            around,
            steps,
            counts,
            sets,
        }))
    }

    pub(super) fn has(&self, set: *const HookSet) -> bool {
        self.sets.iter().any(|it| Arc::as_ptr(it) == set)
    }

    /// Makes a thread's outermost call, with its hooks.
    ///
    /// # Safety
    ///
    /// As for [`Around::around`] and [`Self::run_prologues`], with the thread's first frame.
    #[inline(always)]
    pub(super) unsafe fn around(
        &self,
        raw: &mut api::Call<'_>,
        target: RawFn,
        thread: &Thread,
        handles: Handles,
    ) {
        // SAFETY: the caller's promise, and the plan keeps its pairs and its steps.
        unsafe { (*self.around).around(raw, target, thread, &self.counts, handles) }
    }

    /// Runs the prologues with the thread silent, and then restores `silence`.
    ///
    /// # Safety
    ///
    /// The call must be of the plan's function. The frame must be the call's own, with room for all states.
    #[inline(always)]
    pub(super) unsafe fn run_prologues(
        &self,
        call: &mut Call<'_>,
        thread: &Thread,
        frame: &Frame,
        silence: usize,
    ) {
        // SAFETY: the caller's promise, and the plan keeps its pairs.
        unsafe { self.steps.run::<0>(call, thread, frame, silence) };
        if call.raw_result().is_none() {
            call.note_room(&self.counts);
        }
    }

    /// As [`Self::run_prologues`], for the epilogues.
    ///
    /// # Safety
    ///
    /// The frame must be as the prologues of this call left it.
    #[inline(always)]
    pub(super) unsafe fn run_epilogues(
        &self,
        call: &mut Call<'_>,
        thread: &Thread,
        frame: &Frame,
        silence: usize,
    ) {
        // SAFETY: the caller's promise, and the plan keeps its pairs.
        unsafe { self.steps.run::<1>(call, thread, frame, silence) };
    }
}

impl Steps {
    /// Runs the prologues for a `PHASE` of 0, and the epilogues for 1.
    ///
    /// # Safety
    ///
    /// As for [`Plan::run_prologues`] or [`Plan::run_epilogues`], and the pairs must be alive.
    #[inline(always)]
    unsafe fn run<const PHASE: usize>(
        &self,
        call: &mut Call<'_>,
        thread: &Thread,
        frame: &Frame,
        silence: usize,
    ) {
        let states = frame.state.get().cast::<u8>();
        thread.set_silence(ALL_SILENT);
        for Half { pair, offset } in self.0.iter().map(|step| step[PHASE]) {
            // SAFETY: the caller's promise.
            unsafe {
                match PHASE {
                    0 => (*pair).before(call, states.add(offset)),
                    _ => (*pair).after(call, states.add(offset)),
                }
            }
        }
        thread.set_silence(silence);
    }
}

impl Around for Steps {
    unsafe fn around(
        &self,
        raw: &mut api::Call<'_>,
        target: RawFn,
        thread: &Thread,
        counts: &Counts,
        handles: Handles,
    ) {
        let (frame, mut call) = (&thread.frames[0], Call::new(raw, handles, [0; 2]));
        // SAFETY: the promise of the caller of `Plan::around`.
        unsafe {
            self.run::<0>(&mut call, thread, frame, 0);
            if call.raw_result().is_none() {
                call.note_room(counts);
                call.raw_mut().invoke(target);
            }
            self.run::<1>(&mut call, thread, frame, 0);
        }
    }
}
