//! Putting a tracer together, and choosing its mechanism.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::hook::Hook;
use super::hub::{HookSet, Hub};
use crate::decode::Counts;
use crate::library::Kind;
use crate::{ApiId, Call, Error, Function, LevelZero, Mechanism, Tracer};

/// The hooks of a [`Tracer`]. They run in the order in which they were added.
///
/// A hook runs on the calling thread. The calls that it makes itself are not traced.
#[derive(Default)]
#[must_use]
pub struct TracerBuilder {
    hooks: Vec<Hook>,
    selected: Option<Vec<bool>>,
    mechanism: Option<Mechanism>,
    whole_process: bool,
    innermost: bool,
    answers: bool,
    panics: Arc<AtomicU64>,
}

impl TracerBuilder {
    fn add<S: 'static>(
        mut self,
        function: Option<ApiId>,
        before: impl Fn(&mut Call<'_>) -> Option<S> + Send + Sync + 'static,
        after: impl Fn(&Call<'_>, S) + Send + Sync + 'static,
    ) -> Self {
        self.hooks
            .push(Hook::new(function, &self.panics, before, after));
        self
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
        let after = move |call: &Call<'_>, state| {
            if let (Some(params), Some(result)) = (call.params(), call.result::<F>()) {
                after(params, result, state);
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
    /// that claims success becomes `ERROR_UNKNOWN`, since no output has been written.
    pub fn fail_every(
        self,
        hook: impl Fn(&Call<'_>) -> Option<crate::ze::Result> + Send + Sync + 'static,
    ) -> Self {
        let before = move |call: &mut Call<'_>| {
            let error = call.status().is_none().then(|| hook(call))??;
            call.raw_mut().fail(error);
            None
        };
        Self {
            answers: true,
            ..self
        }
        .add(None, before, |_, ()| {})
    }

    /// Narrows the hooks on every function to some. The others then cost next to nothing. It replaces an earlier choice.
    pub fn only(self, mut wanted: impl FnMut(ApiId) -> bool) -> Self {
        Self {
            selected: Some(ApiId::ALL.iter().map(|&id| wanted(id)).collect()),
            ..self
        }
    }

    /// Puts it next to the driver: its prologues run after those of other tracers, and its epilogues before theirs.
    ///
    /// If it changes an argument and puts it back, they see only the caller's. That holds among the tracers of
    /// one mechanism. Several innermost ones run in the order of attaching, so only one should change an argument.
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

    /// Uses this mechanism or none. Otherwise it is the first of [`Mechanism::ALL`] that can do the job.
    pub fn mechanism(self, mechanism: Mechanism) -> Self {
        Self {
            mechanism: Some(mechanism),
            ..self
        }
    }

    /// Attaches and enables the tracer. It fails if no hook could ever run.
    pub fn attach(mut self, lz: &LevelZero) -> Result<Tracer, Error> {
        let selected = self
            .selected
            .take()
            .unwrap_or_else(|| vec![true; ApiId::COUNT]);
        let set = Arc::new(HookSet {
            hooks: std::mem::take(&mut self.hooks),
            selected,
            is_innermost: self.innermost,
        });
        let hooked: Vec<_> = ApiId::ALL
            .iter()
            .copied()
            .filter(|&id| set.of(id).next().is_some())
            .collect();
        if hooked.is_empty() {
            return Err(Error::cannot_trace(
                None,
                "the tracer has no hook on any function",
            ));
        }

        let mut refusals = Vec::new();
        for &mechanism in self
            .mechanism
            .as_ref()
            .map_or(Mechanism::ALL, std::slice::from_ref)
        {
            match self.try_mechanism(lz, mechanism, &hooked) {
                Ok((hub, unseen)) => {
                    hub.attach(&set)?;
                    let sees_process = mechanism != Mechanism::Wrappers || lz.0.kind == Kind::Layer;
                    let hooks_all = set.hooks.iter().any(|hook| hook.function.is_none());
                    let unknown_functions = match sees_process && hooks_all {
                        true => lz.unknown_functions(),
                        false => Vec::new(),
                    };
                    return Ok(Tracer {
                        hub,
                        set,
                        mechanism,
                        unseen,
                        unknown_functions,
                        panics: self.panics,
                    });
                }
                Err(error) if self.mechanism.is_some() => return Err(error),
                Err(error) => refusals.push(error.to_string()),
            }
        }
        Err(Error::cannot_trace(
            None,
            format!("no mechanism works here\n  {}", refusals.join("\n  ")),
        ))
    }

    /// Its hub, and the hooked functions that it cannot see.
    fn try_mechanism(
        &self,
        lz: &LevelZero,
        mechanism: Mechanism,
        hooked: &[ApiId],
    ) -> Result<(&'static Hub, Vec<ApiId>), Error> {
        let refuse = |reason: &str| Err(Error::cannot_trace(mechanism, reason));
        match mechanism {
            Mechanism::Wrappers if self.whole_process && lz.0.kind != Kind::Layer => {
                return refuse("they see the whole process only in a layer");
            }
            Mechanism::Zel | Mechanism::Zet if self.answers => {
                return refuse("it cannot keep a call from the driver");
            }
            _ => {}
        }
        let (hub, visible) = lz.hub(mechanism)?;
        let unseen: Vec<_> = hooked
            .iter()
            .copied()
            .filter(|id| visible.binary_search(id).is_err())
            .collect();
        if unseen.len() == hooked.len() {
            return refuse(&format!(
                "it sees none of the hooked functions, such as {}",
                hooked[0]
            ));
        }
        Ok((hub, unseen))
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
