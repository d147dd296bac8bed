//! Putting a tracer together, and choosing its mechanism.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use level_zero_api::{ApiId, Function, ze};

use super::instance::LevelZero;
use super::tracer::Tracer;
use super::tracking;
use crate::decode::{Call, Counts, Outputs};
use crate::error::Error;
use crate::hooks::{Hook, HookRegistry, HookSet};
use crate::library::Kind;
use crate::mechanism::Mechanism;

impl Tracer {
    /// Starts a tracer with no hooks.
    pub fn builder() -> TracerBuilder {
        TracerBuilder::default()
    }
}

/// The hooks of a [`Tracer`]. They run in the order in which they were added.
///
/// A hook runs on the calling thread. The calls that it makes itself are not traced.
#[derive(Default)]
#[must_use]
pub struct TracerBuilder {
    hooks: Vec<Hook>,
    selected: Option<Vec<ApiId>>,
    mechanism: Option<Mechanism>,
    whole_process: bool,
    innermost: bool,
    answers: bool,
    tracks_handles: bool,
    panics: Arc<AtomicU64>,
}

impl TracerBuilder {
    pub(super) fn with(mut self, hook: Hook) -> Self {
        self.hooks.push(hook);
        self
    }

    fn add<S: 'static>(
        self,
        function: Option<ApiId>,
        before: impl Fn(&mut Call<'_>) -> Option<S> + Send + Sync + 'static,
        after: impl Fn(&Call<'_>, S) + Send + Sync + 'static,
    ) -> Self {
        let hook = Hook::new(function, &self.panics, before, after);
        self.with(hook)
    }

    /// Runs before each call of `F`. It may [change](crate::api::Arg::set) the arguments.
    pub fn before<F: Function>(self, hook: impl Fn(&F) + Send + Sync + 'static) -> Self {
        self.around(hook, |_, _, ()| {})
    }

    /// Runs after each call of `F`, with its result.
    pub fn after<F: Function>(self, hook: impl Fn(&F, F::Output) + Send + Sync + 'static) -> Self {
        self.around(|_| (), move |params, result, ()| hook(params, result))
    }

    /// Runs before and after each call of `F`. What `before` returns, up to 256 bytes, goes to `after`.
    pub fn around<F: Function, S: 'static>(
        self,
        before: impl Fn(&F) -> S + Send + Sync + 'static,
        after: impl Fn(&F, F::Output, S) + Send + Sync + 'static,
    ) -> Self {
        let hook = Hook::typed(&self.panics, before, after);
        self.with(hook)
    }

    /// As [`after`](Self::after), with a safe way to read what the driver has written.
    pub fn after_with_outputs<F: Function>(
        self,
        hook: impl Fn(&F, F::Output, Outputs<'_, '_>) + Send + Sync + 'static,
    ) -> Self {
        self.around_with_outputs(
            |_| (),
            move |params, result, outputs, ()| hook(params, result, outputs),
        )
    }

    /// As [`around`](Self::around), with a safe way to read what the driver has written.
    pub fn around_with_outputs<F: Function, S: 'static>(
        self,
        before: impl Fn(&F) -> S + Send + Sync + 'static,
        after: impl Fn(&F, F::Output, Outputs<'_, '_>, S) + Send + Sync + 'static,
    ) -> Self {
        let after = move |call: &Call<'_>, state| {
            if let (Some(params), Some(result)) = (call.params(), call.result::<F>()) {
                after(params, result, call.outputs(), state);
            }
        };
        self.add(Some(F::ID), move |call| call.params().map(&before), after)
    }

    /// Runs before each call of `F`. If it gives a result, the driver is not called.
    ///
    /// Only [`Mechanism::Wrappers`] can do that. It is passed over once another hook has answered.
    ///
    /// # Safety
    ///
    /// When it gives a result that means success, it must have written the outputs as the spec says.
    pub unsafe fn instead<F: Function>(
        self,
        hook: impl Fn(&F) -> Option<F::Output> + Send + Sync + 'static,
    ) -> Self {
        let counts = Counts::of(F::ID);
        let before = move |call: &mut Call<'_>| {
            if call.status().is_some() {
                return None;
            }
            // The hook may write a count that is more than the caller's array holds.
            call.note_room(&counts);
            let output = hook(call.params()?)?;
            // SAFETY: the caller's promise.
            unsafe { call.raw_mut().answer::<F>(output) };
            None
        };
        Self {
            answers: true,
            ..self
        }
        .add(Some(F::ID), before, |_, ()| {})
    }

    /// Runs before every call.
    pub fn before_every(self, hook: impl Fn(&Call<'_>) + Send + Sync + 'static) -> Self {
        self.around_every(hook, |_, ()| {})
    }

    /// Runs after every call.
    pub fn after_every(self, hook: impl Fn(&Call<'_>) + Send + Sync + 'static) -> Self {
        self.around_every(|_| (), move |call, ()| hook(call))
    }

    /// Runs before and after every call. What `before` returns, up to 256 bytes, goes to `after`.
    pub fn around_every<S: 'static>(
        self,
        before: impl Fn(&Call<'_>) -> S + Send + Sync + 'static,
        after: impl Fn(&Call<'_>, S) + Send + Sync + 'static,
    ) -> Self {
        self.add(
            None,
            #[inline(always)]
            move |call| Some(before(call)),
            after,
        )
    }

    /// Runs before every call. If it gives an error, the call fails with it and the driver is not called.
    ///
    /// Only [`Mechanism::Wrappers`] can do that. It is passed over once another hook has answered. A result
    /// that claims success becomes `ERROR_UNKNOWN`, since no output has been written. Besides `SUCCESS`, those are
    /// the warnings, the answers of queries, and the results of a build that is deferred or is to be retried.
    pub fn fail_every(
        self,
        hook: impl Fn(&Call<'_>) -> Option<ze::Result> + Send + Sync + 'static,
    ) -> Self {
        let before = move |call: &mut Call<'_>| {
            let error = call.status().is_none().then(|| hook(call))??;
            call.raw_mut().fail(if error.is_failure() {
                error
            } else {
                ze::Result::ERROR_UNKNOWN
            });
            None
        };
        Self {
            answers: true,
            ..self
        }
        .add(None, before, |_, ()| {})
    }

    /// Limits the hooks on every function to the functions that `wanted` accepts. It replaces an earlier choice.
    pub fn only(self, mut wanted: impl FnMut(ApiId) -> bool) -> Self {
        Self {
            selected: Some(
                ApiId::ALL
                    .iter()
                    .copied()
                    .filter(|&id| wanted(id))
                    .collect(),
            ),
            ..self
        }
    }

    /// Puts the tracer next to the driver: its prologues run after those of other tracers, and its epilogues
    /// before theirs.
    ///
    /// So if this tracer changes an argument and restores it, other tracers of the same mechanism see only the
    /// caller's value. Several innermost tracers run in the order of attaching, so only one of them should
    /// change arguments.
    pub fn innermost(self) -> Self {
        Self {
            innermost: true,
            ..self
        }
    }

    /// Asks to see the calls of the whole process, such as those of SYCL, and not only those that go
    /// through a [`Driver`](crate::Driver).
    pub fn whole_process(self) -> Self {
        Self {
            whole_process: true,
            ..self
        }
    }

    /// Makes [`LevelZero::owner`] know every object that is created from now on, if the mechanism sees its
    /// creation.
    ///
    /// This hooks each function that creates or destroys an object, and continues after the tracer is dropped.
    /// The tracer needs no other hook.
    pub fn track_handles(self) -> Self {
        Self {
            tracks_handles: true,
            ..self
        }
    }

    /// Uses this mechanism or none. Otherwise it is the first of [`Mechanism::ALL`] that can do the job.
    pub fn mechanism(self, mechanism: Mechanism) -> Self {
        Self {
            mechanism: Some(mechanism),
            ..self
        }
    }

    /// Attaches and enables the tracer. It fails if no hook could ever run.
    pub fn attach(mut self, lz: &LevelZero) -> Result<Tracer, Error> {
        let (hooks, selected) = (std::mem::take(&mut self.hooks), self.selected.as_deref());
        let set = Arc::new(HookSet::new(
            hooks,
            selected.unwrap_or(ApiId::ALL),
            self.innermost,
        ));
        if set.functions().is_empty() && !self.tracks_handles {
            return Err(Error::cannot_trace(
                None,
                "the tracer has no hook on any function",
            ));
        } else if let Some(mechanism) = self.mechanism {
            return self.attach_by(*lz, mechanism, &set);
        }
        let mut refusals = String::from("no mechanism works here");
        for &mechanism in Mechanism::ALL {
            match self.attach_by(*lz, mechanism, &set) {
                // This error does not depend on the mechanism, so do not try the others.
                result @ (Ok(_)
                | Err(Error::CannotTrace {
                    mechanism: None, ..
                })) => return result,
                Err(error) => refusals += &format!("\n  {error}"),
            }
        }
        Err(Error::cannot_trace(None, refusals))
    }

    fn attach_by(
        &self,
        lz: LevelZero,
        mechanism: Mechanism,
        set: &Arc<HookSet>,
    ) -> Result<Tracer, Error> {
        let refuse = |reason: &str| Err(Error::cannot_trace(mechanism, reason));
        let track = |registry: &HookRegistry| {
            if !self.tracks_handles {
                return Ok(());
            }
            let attach = || registry.attach(&Arc::new(tracking::hooks(lz)));
            lz.tracking(mechanism).get_or_init(attach).clone()
        };
        match mechanism {
            Mechanism::Wrappers if self.whole_process && lz.library().kind() != Kind::Layer => {
                refuse("they see the whole process only in a layer")
            }
            Mechanism::Zel | Mechanism::Zet if self.answers => {
                refuse("it cannot keep a call from the driver")
            }
            _ => Tracer::new(lz, mechanism, set, &self.panics, track),
        }
    }
}

impl fmt::Debug for TracerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TracerBuilder")
            .field("hooks", &self.hooks.len())
            .field("mechanism", &self.mechanism)
            .finish_non_exhaustive()
    }
}
