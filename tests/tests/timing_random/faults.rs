//! A shim before the driver. It notes the appends that reach the driver, and spoils the calls which
//! the timing makes, and none of the program's.

use std::cell::{Cell, RefCell};
use std::sync::Mutex;

use level_zero::api::{Call, Hooks, Purpose, RawFn};
use level_zero::{ApiId, ze};

/// The calls by which the timing gets something from the driver.
pub(crate) const ALLOCATIONS: [ApiId; 4] = [
    ApiId::zeEventPoolCreate,
    ApiId::zeEventCreate,
    ApiId::zeMemAllocHost,
    ApiId::zeCommandListCreate,
];
const OTHERS: [ApiId; 3] = [
    ApiId::zeEventHostReset,
    ApiId::zeEventDestroy,
    ApiId::zeEventQueryKernelTimestamp,
];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// After `spared` calls of the function, `failing` of them run out of memory.
    Shortage {
        function: ApiId,
        spared: usize,
        failing: usize,
    },
    /// The nth execution loses the device. The driver itself does this.
    Loss(usize),
    /// This and the next stand for bugs in the timing: the function succeeds, and does nothing.
    Omit(ApiId),
    /// Commands seem three ticks longer.
    Stretch,
}

/// The fault in force, and how often it has struck.
static FAULT: Mutex<(Option<Fault>, usize)> = Mutex::new((None, 0));

/// An append as the driver gets it.
pub(crate) struct Appended {
    pub(crate) function: ApiId,
    pub(crate) list: ze::CommandListHandle,
    pub(crate) signal: ze::EventHandle,
    pub(crate) waits: Vec<ze::EventHandle>,
    /// How many regular command lists it submits.
    pub(crate) lists: u32,
}

impl Appended {
    /// # Safety
    ///
    /// The call must be a valid append that is about to be made.
    unsafe fn of(call: &Call<'_>) -> Self {
        let index = |purpose| call.id().meaning().index(purpose);
        // SAFETY: a purpose implies the parameter's type, and the count of an array comes just before it.
        unsafe {
            let argument = |index: usize| call.raw_params().add(index).read();
            let count = |array: usize| *argument(array - 1).cast::<u32>();
            let waits = index(Purpose::WaitEvents).filter(|&it| count(it) > 0);
            Self {
                function: call.id(),
                list: *argument(0).cast(),
                signal: index(Purpose::SignalEvent)
                    .map_or(ze::EventHandle::NULL, |it| *argument(it).cast()),
                waits: waits.map_or(Vec::new(), |it| {
                    std::slice::from_raw_parts(*argument(it).cast(), count(it) as usize).to_vec()
                }),
                lists: index(Purpose::CommandLists).map_or(0, count),
            }
        }
    }
}

thread_local! {
    static APPENDED: RefCell<Vec<Appended>> = const { RefCell::new(Vec::new()) };
    static IS_OWN: Cell<bool> = const { Cell::new(false) };
}

/// Marks calls of the program to the functions that the shim watches.
pub(crate) fn own<T>(calls: impl FnOnce() -> T) -> T {
    IS_OWN.set(true);
    let result = calls();
    IS_OWN.set(false);
    result
}

/// The appends of this thread since the last call.
pub(crate) fn take_appended() -> Vec<Appended> {
    APPENDED.take()
}

/// Puts a fault in force, and tells how often the one before has struck.
pub(crate) fn set(fault: Option<Fault>) -> usize {
    std::mem::replace(&mut *FAULT.lock().unwrap(), (fault, 0)).1
}

pub(crate) fn function(id: ApiId) -> Option<RawFn> {
    let is_watched = ALLOCATIONS.contains(&id) || OTHERS.contains(&id) || id.meaning().is_append();
    ze_softgpu::function(id).map(|real| {
        if is_watched {
            id.wrapper::<Shim>()
        } else {
            real
        }
    })
}

struct Shim;

// SAFETY: the driver's function for an id implements that id.
unsafe impl Hooks for Shim {
    fn next(id: ApiId) -> Option<RawFn> {
        ze_softgpu::function(id)
    }

    fn prologue(call: &mut Call<'_>) {
        if call.id().meaning().is_append() {
            // SAFETY: it is an append, and all of those here are valid.
            let appended = unsafe { Appended::of(call) };
            return APPENDED.with_borrow_mut(|it| it.push(appended));
        }
        let (fault, strikes) = &mut *FAULT.lock().unwrap();
        match fault.as_mut().filter(|_| !IS_OWN.get()) {
            Some(Fault::Shortage {
                function,
                spared,
                failing,
            }) if *function == call.id() => {
                if *spared > 0 {
                    *spared -= 1;
                } else if *strikes < *failing {
                    *strikes += 1;
                    call.fail(ze::Result::ERROR_OUT_OF_HOST_MEMORY);
                }
            }
            // SAFETY: these functions have no outputs.
            Some(Fault::Omit(function)) if *function == call.id() => unsafe {
                match function {
                    ApiId::zeEventHostReset => {
                        call.answer::<ze::EventHostReset>(ze::Result::SUCCESS)
                    }
                    ApiId::zeEventDestroy => call.answer::<ze::EventDestroy>(ze::Result::SUCCESS),
                    _ => {}
                }
            },
            _ => {}
        }
    }

    fn epilogue(call: &mut Call<'_>) {
        if let Some(p) = call.params::<ze::EventQueryKernelTimestamp>()
            && call.status() == Some(ze::Result::SUCCESS)
            && matches!(FAULT.lock().unwrap().0, Some(Fault::Stretch))
        {
            // SAFETY: the driver has just written it.
            unsafe { (*p.dstptr.get()).global.kernel_end += 3 };
        }
    }
}
