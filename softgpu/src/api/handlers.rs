//! The table of the functions that this driver implements.

use level_zero_api::{ApiId, Call, Function, ze};

use super::explain;
use super::validate::Checks;
use crate::driver::Driver;
use crate::refusal::Result;

type Body = dyn Fn(&Driver, &mut Call<'_>) + Send + Sync;

pub(crate) struct Handler {
    checks: Checks,
    body: Box<Body>,
}

impl Handler {
    #[inline(always)]
    pub(crate) fn perform(&self, driver: &Driver, call: &mut Call<'_>) {
        match self.checks.run(call, driver.persona().lenient) {
            Ok(()) => (self.body)(driver, call),
            Err(refusal) => explain::fail(driver, call, refusal),
        }
    }
}

pub(crate) struct Handlers(Vec<Option<Handler>>);

impl Handlers {
    pub(super) fn new() -> Self {
        Self(ApiId::ALL.iter().map(|_| None).collect())
    }

    #[inline]
    pub(crate) fn get(&self, id: ApiId) -> Option<&Handler> {
        self.0[id.index()].as_ref()
    }

    /// Implements a function that returns a result code.
    pub(super) fn add<F: Function<Output = ze::Result>>(
        &mut self,
        body: impl Fn(&Driver, &F) -> Result + Send + Sync + 'static,
    ) {
        self.add_value(move |driver, params| body(driver, params).map(|()| ze::Result::SUCCESS));
    }

    /// Implements a function that returns something else.
    pub(super) fn add_value<F: Function>(
        &mut self,
        body: impl Fn(&Driver, &F) -> Result<F::Output> + Send + Sync + 'static,
    ) {
        let body = Box::new(move |driver: &Driver, call: &mut Call<'_>| {
            match call.params::<F>().map(|params| body(driver, params)) {
                // SAFETY: a body that succeeds has written the outputs.
                Some(Ok(output)) => unsafe { call.answer::<F>(output) },
                Some(Err(refusal)) => explain::fail(driver, call, refusal),
                None => {}
            }
        });
        let checks = Checks::new(F::ID);
        self.0[F::ID.index()] = Some(Handler { checks, body });
    }
}

/// Implements several functions with one body. The parameters that it uses have the same names in each.
macro_rules! alike {
    ($h:ident, $($function:ty),+ => |$driver:ident, $p:ident| $body:expr) => {
        $($h.add(|$driver, $p: &$function| $body);)+
    };
}
pub(super) use alike;
