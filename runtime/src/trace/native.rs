//! Intel's two tracers, `zelTracer` and `zetTracerExp`, as ways into a [`Hub`].
//!
//! Each is created once, with a callback on all that it can see, and is never disabled or destroyed.
//! That avoids their traps: one that is disabled during a call cannot be enabled again, and one that
//! is destroyed from its own callback deadlocks.

use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use level_zero_api::{RawFn, Visitor};

use super::hub::{Entered, Handles, Hub};
use super::thread::{Frame, Thread};
use crate::library::Library;
use crate::{
    ApiId, Driver, Error, Function, LevelZero, Mechanism, api, lock, query, untraced, ze, zel, zet,
};

const ADVICE: &str = "set ZE_ENABLE_TRACING_LAYER=1 before Level Zero is initialised, and have libze_tracing_layer.so.1 beside the loader";

pub(crate) struct Native {
    translator: OnceLock<Option<zel::PfnLoaderTranslateHandle>>,
    /// For `zel` and for `zet`: the bridge, or why there can be none.
    bridges: [OnceLock<Result<&'static Bridge, String>>; 2],
    /// Whether it was we who switched the loader's tracing layer on.
    switched_on: AtomicBool,
    switch: Mutex<()>,
}

struct Bridge {
    hub: Hub,
    handles: Handles,
    visible: OnceLock<Vec<ApiId>>,
}

thread_local! {
    /// The bridge that this thread is trying, until a callback crosses it. One call may cross several.
    static AWAITED: Cell<*const Bridge> = const { Cell::new(std::ptr::null()) };
}

impl Native {
    pub(crate) const fn new() -> Self {
        Self {
            translator: OnceLock::new(),
            bridges: [const { OnceLock::new() }; 2],
            switched_on: AtomicBool::new(false),
            switch: Mutex::new(()),
        }
    }

    pub(crate) fn translator(&self, library: &Library) -> Option<zel::PfnLoaderTranslateHandle> {
        // SAFETY: that is its type.
        *self
            .translator
            .get_or_init(|| unsafe { library.symbol(c"zelLoaderTranslateHandle") })
    }

    pub(super) fn hub(
        &self,
        lz: LevelZero,
        mechanism: Mechanism,
    ) -> Result<(&'static Hub, &'static [ApiId]), Error> {
        let (drivers, is_zel) = (lz.drivers()?, mechanism == Mechanism::Zel);
        if lz.0.is_ending() {
            return Err(Error::cannot_trace(mechanism, "the process is ending"));
        }
        let build = || {
            untraced(|| {
                if is_zel {
                    self.zel(lz.0, drivers[0])
                } else {
                    zet(drivers)
                }
            })
        };
        let bridge = self.bridges[usize::from(!is_zel)]
            .get_or_init(build)
            .clone();
        let bridge = bridge.map_err(|reason| Error::cannot_trace(mechanism, reason))?;
        // Inside a hook, Intel's layer passes calls by, so the probe would tell nothing.
        if is_zel && Thread::current().depth.get() == 0 && !bridge.fires(drivers[0]) {
            self.restore(lz.0);
            // While another tool wants the layer too, the loader's count keeps us from switching it.
            if !bridge.fires(drivers[0]) {
                let reason = format!("the tracing layer has been switched off; {ADVICE}");
                return Err(Error::cannot_trace(mechanism, reason));
            }
        }
        Ok((&bridge.hub, bridge.visible.get_or_init(Vec::new)))
    }

    /// Switches the tracing layer on again: initialising a loader silently switches it off.
    pub(crate) fn restore(&self, library: &Library) {
        if self.switched_on.load(Relaxed) {
            let _turn = lock(&self.switch);
            // The loader counts those who want the layer, and switches only for the first.
            let _ = switch(library, c"zelDisableTracingLayer")
                && switch(library, c"zelEnableTracingLayer");
        }
    }

    fn zel(&self, library: &Library, driver: Driver) -> Result<&'static Bridge, String> {
        type Register =
            unsafe extern "C" fn(zel::TracerHandle, zel::TracerReg, RawFn) -> ze::Result;
        let bridge = Bridge::new(Handles::Loader);
        let failed = |status: ze::Result| format!("the loader answered {status}; {ADVICE}");

        // SAFETY: each symbol has the type given, each callback fits its function, and the bridge lives for ever.
        unsafe {
            let create = library.symbol::<zel::PfnTracerCreate>(c"zelTracerCreate");
            let (create, enable) = create
                .zip(library.symbol::<zel::PfnTracerSetEnabled>(c"zelTracerSetEnabled"))
                .ok_or("there is no loader")?;
            let desc = zel::TracerDesc {
                p_user_data: bridge.as_data(),
                ..Default::default()
            };
            let tracer = query(|out| create(&desc, out).check()).map_err(failed)?;
            let registered = |id: &ApiId| {
                let Some(register) = id
                    .zel_register()
                    .and_then(|name| library.symbol::<Register>(name))
                else {
                    return false;
                };
                // The epilogue first: alone, a prologue would leave its frame open.
                let [prologue, epilogue] = id.visit(Callbacks);
                register(tracer, zel::TracerReg::REGISTER_EPILOGUE, epilogue)
                    .check()
                    .is_ok()
                    && register(tracer, zel::TracerReg::REGISTER_PROLOGUE, prologue)
                        .check()
                        .is_ok()
            };
            bridge
                .visible
                .get_or_init(|| ApiId::ALL.iter().copied().filter(registered).collect());
            enable(tracer, 1).check().map_err(failed)?;
        }
        if !bridge.fires(driver) && switch(library, c"zelEnableTracingLayer") {
            self.switched_on.store(true, Relaxed);
        }
        // Newer loaders make a tracer whether or not the layer is on.
        bridge
            .fires(driver)
            .then_some(bridge)
            .ok_or_else(|| format!("the tracing layer is off; {ADVICE}"))
    }
}

fn switch(library: &Library, name: &std::ffi::CStr) -> bool {
    // SAFETY: both switches have this type, and the loader is initialised.
    unsafe {
        library
            .symbol::<zel::PfnEnableTracingLayer>(name)
            .is_some_and(|switch| switch().check().is_ok())
    }
}

/// Traces each driver that can be traced.
fn zet(drivers: &[Driver]) -> Result<&'static Bridge, String> {
    let bridge = Bridge::new(Handles::Driver);
    let mut tables = [ze::Callbacks::default(); 2];
    let visible = ApiId::ALL
        .iter()
        .copied()
        .filter(|id| id.callback_slot().is_some());
    for (id, slot) in bridge
        .visible
        .get_or_init(|| visible.collect())
        .iter()
        .filter_map(|id| Some((id, id.callback_slot()?)))
    {
        for (table, callback) in tables.iter_mut().zip(id.visit(Callbacks)) {
            // SAFETY: the struct is an array of optional callbacks, and this is the function's place.
            unsafe {
                (&raw mut *table)
                    .cast::<Option<RawFn>>()
                    .add(slot)
                    .write(Some(callback))
            };
        }
    }

    // SAFETY: the handles are this driver's, the callbacks fit, and the bridge lives for ever.
    let mut attach = |driver: &Driver| unsafe {
        let context =
            query(|out| driver.ze_context_create(driver.handle(), &Default::default(), out))?;
        let desc = zet::TracerExpDesc {
            p_user_data: bridge.as_data(),
            ..Default::default()
        };
        let tracer = query(|out| driver.zet_tracer_exp_create(context, &desc, out));
        let tracer = tracer.inspect_err(|_| _ = driver.ze_context_destroy(context))?;
        driver.zet_tracer_exp_set_epilogues(tracer, &mut tables[1])?;
        driver.zet_tracer_exp_set_prologues(tracer, &mut tables[0])?;
        driver
            .zet_tracer_exp_set_enabled(tracer, 1)
            .map(|()| bridge.fires(*driver))
    };
    let outcomes: Vec<_> = drivers.iter().map(&mut attach).collect();
    if outcomes.contains(&Ok(true)) {
        return Ok(bridge);
    }
    let cause = outcomes[0].map_or_else(
        |error| error.to_string(),
        |_| "the tracer does not fire".to_owned(),
    );
    Err(format!(
        "{cause}; it needs a driver before 25.40, and ZET_ENABLE_API_TRACING_EXP=1 before Level Zero is initialised"
    ))
}

impl Bridge {
    fn new(handles: Handles) -> &'static Self {
        // Intel's tracer keeps our callbacks for ever.
        super::stay_loaded();
        Box::leak(Box::new(Self {
            hub: Hub::new(),
            handles,
            visible: OnceLock::new(),
        }))
    }

    fn as_data(&'static self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    /// Whether a call really comes this way.
    fn fires(&self, driver: Driver) -> bool {
        AWAITED.set(self);
        let _ = untraced(|| driver.api_version());
        AWAITED.replace(std::ptr::null()).is_null()
    }

    #[inline(never)]
    fn enter(&self, mut call: api::Call<'_>) -> *mut c_void {
        match self.hub.enter(Thread::current(), &mut call, self.handles) {
            Entered::Traced(frame) => std::ptr::from_ref(frame).cast_mut().cast(),
            Entered::Silent => {
                if std::ptr::eq(AWAITED.get(), self) {
                    AWAITED.set(std::ptr::null());
                }
                std::ptr::null_mut()
            }
            Entered::Unhooked => std::ptr::null_mut(),
        }
    }

    /// # Safety
    ///
    /// `frame` must be what `enter` gave for this call.
    #[inline(never)]
    unsafe fn leave(&self, mut call: api::Call<'_>, frame: *mut c_void) {
        // SAFETY: the caller's promise. Calls nest, so it is the thread's innermost frame.
        unsafe {
            if let Some(frame) = frame.cast::<Frame>().as_ref() {
                self.hub
                    .leave(Thread::current(), frame, &mut call, self.handles);
            }
        }
    }
}

/// Gives a function's prologue and epilogue.
struct Callbacks;

impl Visitor for Callbacks {
    type Output = [RawFn; 2];

    fn visit<F: Function>(self) -> [RawFn; 2] {
        // SAFETY: one function pointer for another. Intel's tracers call them with their true type.
        [Of::<F>::prologue as Callback<F>, Of::<F>::epilogue]
            .map(|it| unsafe { std::mem::transmute(it) })
    }
}

type Callback<F> = unsafe extern "C" fn(
    *mut <F as Function>::Params,
    <F as Function>::Output,
    *const Bridge,
    *mut *mut c_void,
);

struct Of<F>(PhantomData<F>);

impl<F: Function> Of<F> {
    unsafe extern "C" fn prologue(
        params: *mut F::Params,
        _: F::Output,
        bridge: *const Bridge,
        frame: *mut *mut c_void,
    ) {
        // SAFETY: the tracer passes a live call's params, our data, and a place that lasts to the epilogue.
        unsafe { frame.write((*bridge).enter(api::Call::new::<F>(params))) }
    }

    unsafe extern "C" fn epilogue(
        params: *mut F::Params,
        result: F::Output,
        bridge: *const Bridge,
        frame: *mut *mut c_void,
    ) {
        // SAFETY: as in the prologue, and the result is the driver's own.
        unsafe {
            let mut call = api::Call::new::<F>(params);
            call.answer::<F>(result);
            (*bridge).leave(call, frame.read());
        }
    }
}
