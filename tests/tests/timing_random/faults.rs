//! A shim before the driver that spoils the calls which the timing makes, and none of the program's.

use std::cell::Cell;
use std::sync::Mutex;

use level_zero::api::{Call, Hooks, RawFn};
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

thread_local! {
    static IS_OWN: Cell<bool> = const { Cell::new(false) };
}

/// Marks calls of the program to the functions that the shim watches.
pub(crate) fn own<T>(calls: impl FnOnce() -> T) -> T {
    IS_OWN.set(true);
    let result = calls();
    IS_OWN.set(false);
    result
}

/// Puts a fault in force, and tells how often the one before has struck.
pub(crate) fn set(fault: Option<Fault>) -> usize {
    std::mem::replace(&mut *FAULT.lock().unwrap(), (fault, 0)).1
}

pub(crate) fn function(id: ApiId) -> Option<RawFn> {
    let is_watched = ALLOCATIONS.contains(&id) || OTHERS.contains(&id);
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
