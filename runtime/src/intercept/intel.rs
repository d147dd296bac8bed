//! Running our hooks from Intel's two tracers, `zelTracer` and `zetTracerExp`.
//!
//! A [`Bridge`] is one tracer of Intel's whose callbacks enter a [`HookRegistry`]. It is created once, with a
//! callback on every function that it can see. It is never disabled or destroyed: a tracer that is disabled
//! during a call cannot be enabled again, and a tracer that is destroyed in its own callback deadlocks.
//!
//! A *gap* is a time in which the loader had switched its tracing layer off, so that calls were missed.

use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use level_zero_api::{self as api, ApiId, Function, RawFn, Visitor, ze, zel, zet};

use super::by_name;
use crate::decode::Handles;
use crate::dispatch::{Driver, Drivers};
use crate::error::Error;
use crate::hooks::{Entered, HookRegistry, OpenCall, is_inside_call, is_silent, untraced};
use crate::library::{Library, query};
use crate::mechanism::Mechanism;
use crate::os::dl::stay_loaded;
use crate::os::spawn;

const ADVICE: &str = "set ZE_ENABLE_TRACING_LAYER=1 before Level Zero is initialised, and have libze_tracing_layer.so.1 beside the loader";

/// For each of Intel's two tracers, the bridge or the reason why it cannot be used.
#[derive(Default)]
pub(crate) struct IntelTracers {
    zel: OnceLock<Result<&'static Bridge, String>>,
    zet: OnceLock<Result<&'static Bridge, String>>,
}

/// One tracer of Intel's, and our hooks behind it.
pub(crate) struct Bridge {
    hooks: HookRegistry,
    handles: Handles,
    visible: OnceLock<Vec<ApiId>>,
    /// Whether a later initialisation can switch the bridge off. That is so if `zelEnableTracingLayer` switched
    /// it on.
    is_switchable: bool,
    /// How often it has been found switched off.
    gaps: AtomicUsize,
}

thread_local! {
    /// The bridge that this thread is testing, until one of that bridge's callbacks runs. One call may reach
    /// several bridges.
    static UNDER_TEST: Cell<*const Bridge> = const { Cell::new(std::ptr::null()) };
}

impl IntelTracers {
    /// Sets the mechanism up, and tries it. There must be a driver.
    pub(crate) fn bridge(
        &self,
        known: &Drivers,
        drivers: &[Driver],
        mechanism: Mechanism,
    ) -> Result<&'static Bridge, Error> {
        let (library, refuse) = (known.library(), |reason| {
            Error::cannot_trace(mechanism, reason)
        });
        if library.is_ending() {
            return Err(refuse("the process is ending".to_owned()));
        } else if mechanism == Mechanism::Zet {
            return self
                .zet
                .get_or_init(|| untraced(|| zet(drivers)))
                .clone()
                .map_err(refuse);
        }
        let bridge = self.zel.get_or_init(|| {
            let bridge = untraced(|| zel(library, drivers[0]))?;
            library.set_zel_hooks(&bridge.hooks);
            known.unresolve();
            Ok(bridge)
        });
        let bridge = bridge.clone().map_err(refuse)?;
        match bridge.keep_on(library, drivers[0]) {
            true => Ok(bridge),
            false => Err(refuse(format!(
                "the tracing layer has been switched off; {ADVICE}"
            ))),
        }
    }
}

fn zel(library: &Library, driver: Driver) -> Result<&'static Bridge, String> {
    type Register = unsafe extern "C" fn(zel::TracerHandle, zel::TracerReg, RawFn) -> ze::Result;
    let bridge = Bridge::new(
        Handles::Loader,
        std::env::var_os("ZE_ENABLE_TRACING_LAYER").is_none_or(|it| it != "1"),
    );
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
            // Register the epilogue first: a prologue with no epilogue would leave its frame open.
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
    if !bridge.receives_a_call(driver) {
        library.switch_tracing_on();
    }
    // Newer loaders make a tracer whether or not the layer is on.
    bridge
        .receives_a_call(driver)
        .then_some(bridge)
        .ok_or_else(|| format!("the tracing layer is off; {ADVICE}"))
}

/// Traces each driver that can be traced.
fn zet(drivers: &[Driver]) -> Result<&'static Bridge, String> {
    let bridge = Bridge::new(Handles::Driver, false);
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
            .map(|()| bridge.receives_a_call(*driver))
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
    fn new(handles: Handles, is_switchable: bool) -> &'static Self {
        // Intel's tracer keeps our callbacks for ever.
        stay_loaded();
        Box::leak(Box::new(Self {
            hooks: HookRegistry::new(),
            handles,
            visible: OnceLock::new(),
            is_switchable,
            gaps: AtomicUsize::new(0),
        }))
    }

    pub(crate) fn hooks(&self) -> &HookRegistry {
        &self.hooks
    }

    /// The functions whose calls through the loader's tables it sees, sorted.
    pub(crate) fn visible(&self) -> &[ApiId] {
        self.visible.get_or_init(Vec::new)
    }

    pub(crate) fn is_switchable(&self) -> bool {
        self.is_switchable
    }

    pub(crate) fn gaps(&self) -> usize {
        self.gaps.load(Relaxed)
    }

    /// If the bridge is off, counts a gap and switches it on again. Returns whether it is now on.
    pub(crate) fn keep_on(&'static self, library: &Library, driver: Driver) -> bool {
        // Intel's layer does not trace a call inside a call, so a test would show nothing.
        if is_inside_call() || library.is_ending() || self.is_on(driver) {
            return true;
        }
        self.gaps.fetch_add(1, Relaxed);
        library.restore_tracing();
        // The loader counts who has enabled the layer, so switching fails while another tool has enabled it too.
        self.is_on(driver)
    }

    /// Tests the bridge. Intel's layer does not trace a thread that is in a callback or is exiting, so a new
    /// thread tests it too.
    fn is_on(&'static self, driver: Driver) -> bool {
        if self.receives_a_call(driver) {
            return true;
        }
        let (sender, answer) = mpsc::channel();
        let _ = spawn("ze-probe", move || {
            _ = sender.send(self.receives_a_call(driver))
        });
        // The new thread needs the dynamic linker's lock, which a library's constructor holds.
        answer.recv_timeout(Duration::from_secs(1)) == Ok(true)
    }

    fn as_data(&'static self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    /// Makes a call, and returns whether it reached the bridge.
    fn receives_a_call(&self, driver: Driver) -> bool {
        UNDER_TEST.set(self);
        let _ = untraced(|| driver.api_version());
        UNDER_TEST.replace(std::ptr::null()).is_null()
    }

    #[inline(never)]
    fn enter(&self, mut call: api::Call<'_>) -> *mut c_void {
        match self.hooks.enter(&mut call, self.handles) {
            Entered::Traced(open) => open.to_word(),
            Entered::Silent => {
                if std::ptr::eq(UNDER_TEST.get(), self) {
                    UNDER_TEST.set(std::ptr::null());
                }
                std::ptr::null_mut()
            }
            Entered::Unhooked => std::ptr::null_mut(),
        }
    }

    /// # Safety
    ///
    /// `word` must be what `enter` gave for this call.
    #[inline(never)]
    unsafe fn leave(&'static self, mut call: api::Call<'_>, word: *mut c_void) {
        // Wrap only what the program fetches, and not what a `Driver` or a hook of ours fetches.
        if call.id() == ApiId::zeDriverGetExtensionFunctionAddress && !is_silent() {
            by_name::wrap_fetched(&call, &self.hooks);
        }
        // SAFETY: the caller's promise. Calls nest, so it is the thread's innermost.
        unsafe {
            if let Some(open) = OpenCall::from_word(word) {
                self.hooks.leave(open, &mut call, self.handles);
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
