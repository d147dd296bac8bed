//! The ways into the driver: its tables, its functions by name, and the path of every call.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use level_zero_api::{
    ApiId, Call, Function, Hooks, Namespace, OfferRoute, Provider, RawFn, Table, TableRequest, ze,
};

use crate::driver::{self, Driver};
use crate::persona::Persona;
use crate::validate::Checks;
use crate::{Result, api};

type Body = dyn Fn(&Driver, &mut Call<'_>) + Send + Sync;

struct Handler {
    checks: Checks,
    body: Box<Body>,
    wrapper: RawFn,
}

impl Handler {
    #[inline(always)]
    fn perform(&self, driver: &Driver, call: &mut Call<'_>) {
        match self.checks.run(call) {
            Ok(()) => (self.body)(driver, call),
            Err(error) => call.fail(error),
        }
    }
}

/// The functions that this driver implements.
pub(crate) struct Handlers(Vec<Option<Handler>>);

static HANDLERS: LazyLock<Handlers> = LazyLock::new(|| {
    let mut handlers = Handlers(ApiId::ALL.iter().map(|_| None).collect());
    api::register(&mut handlers);
    handlers
});

impl Handlers {
    /// Implements a function that returns a result code.
    pub(crate) fn add<F: Function<Output = ze::Result>>(
        &mut self,
        body: impl Fn(&Driver, &F) -> Result + Send + Sync + 'static,
    ) {
        self.add_value(move |driver, params| body(driver, params).map(|()| ze::Result::SUCCESS));
    }

    /// Implements a function that returns something else.
    pub(crate) fn add_value<F: Function>(
        &mut self,
        body: impl Fn(&Driver, &F) -> Result<F::Output> + Send + Sync + 'static,
    ) {
        let body = Box::new(move |driver: &Driver, call: &mut Call<'_>| {
            match call.params::<F>().map(|params| body(driver, params)) {
                // SAFETY: a body that succeeds has written the outputs.
                Some(Ok(output)) => unsafe { call.answer::<F>(output) },
                Some(Err(error)) => call.fail(error),
                None => {}
            }
        });
        let wrapper = F::erase(F::wrapper::<Implemented>());
        self.0[F::ID.index()] = Some(Handler {
            checks: Checks::new(F::ID),
            body,
            wrapper,
        });
    }
}

/// Implements several functions with one body. The parameters that it uses have the same names in each.
macro_rules! alike {
    ($h:ident, $($function:ty),+ => |$driver:ident, $p:ident| $body:expr) => {
        $($h.add(|$driver, $p: &$function| $body);)+
    };
}
pub(crate) use alike;

struct Implemented;

// SAFETY: it gives no function.
unsafe impl Hooks for Implemented {
    fn next(_: ApiId) -> Option<RawFn> {
        None
    }

    unsafe fn run(call: &mut Call<'_>) {
        let (Ok(driver), Some(handler)) = (driver::get(), &HANDLERS.0[call.id().index()]) else {
            return call.fail(ze::Result::ERROR_UNINITIALIZED);
        };
        // A call that panics is left without a result, and so returns `ERROR_UNKNOWN`.
        let _ = catch_unwind(AssertUnwindSafe(|| match driver.is_watched() {
            true => driver.watched(call, &|call| handler.perform(driver, call)),
            false => handler.perform(driver, call),
        }));
    }
}

/// Stands behind a function that is offered, but answers `UNSUPPORTED_FEATURE`.
struct Refused;

// SAFETY: it gives no function.
unsafe impl Hooks for Refused {
    fn next(_: ApiId) -> Option<RawFn> {
        None
    }

    fn epilogue(call: &mut Call<'_>) {
        if let Ok(driver) = driver::get() {
            let _ = catch_unwind(AssertUnwindSafe(|| driver.state().log.call(call)));
        }
    }
}

pub(crate) fn offered(persona: &Persona, id: ApiId, route: OfferRoute) -> Option<RawFn> {
    if route == OfferRoute::Table && persona.refuses(id) {
        return Some(id.wrapper::<Refused>());
    }
    let handler = HANDLERS.0[id.index()].as_ref()?;
    persona.offers(id, route).then_some(handler.wrapper)
}

/// What the driver inside this program has in a function's slot, for use with no loader.
///
/// It starts the driver as `SOFTGPU_PERSONA` says, unless [`SoftGpu::in_process`](crate::SoftGpu::in_process) has.
pub fn function(id: ApiId) -> Option<RawFn> {
    offered(&driver::get().ok()?.persona, id, OfferRoute::Table)
}

struct Getters;

impl Provider for Getters {
    fn fill(request: TableRequest<'_>) -> ze::Result {
        let Ok(Ok(driver)) = catch_unwind(driver::get) else {
            return ze::Result::ERROR_UNINITIALIZED;
        };
        for slot in request.slots() {
            // SAFETY: it is that function's wrapper, and the library is never unloaded.
            unsafe { slot.set(offered(&driver.persona, slot.id(), OfferRoute::Table)) };
        }
        ze::Result::SUCCESS
    }
}

level_zero_api::export_getters!(Getters);

/// The four `*_dditable_driver_t` with which every handle starts. They live for ever.
pub(crate) fn handle_header(persona: &Persona) -> [usize; 4] {
    // A newer loader has more tables and more slots, and must find them null.
    const SPARE: usize = 64;
    fn leak(words: impl Iterator<Item = usize>, spare: usize) -> usize {
        let words: Vec<_> = words.chain([spare; SPARE]).collect();
        words.leak().as_ptr().expose_provenance()
    }
    let empty = leak([].into_iter(), 0);
    [
        Namespace::Ze,
        Namespace::Zet,
        Namespace::Zes,
        Namespace::Zer,
    ]
    .map(|namespace| {
        let slot =
            |id: &ApiId| offered(persona, *id, OfferRoute::Table).map_or(0, |it| it as usize);
        let tables = Table::all().filter(|table| table.namespace() == namespace);
        let tables = tables.map(|table| leak(table.functions().iter().map(slot), 0));
        // The version of the tables, past which a loader calls nothing, and then `isValidFlag`.
        let mut start = [0; 8];
        let version = ze::ApiVersion::from(persona.release.api_version());
        start[..4].copy_from_slice(&version.0.to_ne_bytes());
        start[4] = 1;
        let start = start
            .as_chunks()
            .0
            .iter()
            .map(|word| usize::from_ne_bytes(*word));
        leak(start.chain(tables), empty)
    })
}
