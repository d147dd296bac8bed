//! `zetTracerExp`, the tracer that older drivers carry inside.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero_api::{Call, ze};

use crate::refusal::{Result, ensure, invalid};

/// What the callbacks of all functions have in common.
type Callback = unsafe extern "C" fn(*const *mut c_void, ze::Result, *mut c_void, *mut *mut c_void);
const SLOTS: usize = size_of::<ze::Callbacks>() / size_of::<usize>();

#[derive(Clone)]
pub(crate) struct Tracer {
    data: usize,
    /// The prologues, and the epilogues.
    callbacks: [[Option<Callback>; SLOTS]; 2],
    is_enabled: bool,
    /// Shared with each earlier state of the tracer that a call still holds.
    in_use: Arc<()>,
}

impl Tracer {
    pub(crate) fn new(data: *mut c_void) -> Self {
        Self {
            data: data.expose_provenance(),
            callbacks: [[None; SLOTS]; 2],
            is_enabled: false,
            in_use: Arc::default(),
        }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    pub(crate) fn set_enabled(&mut self, is_enabled: bool) {
        self.is_enabled = is_enabled;
    }

    /// Whether a call still holds an earlier state of this tracer.
    pub(crate) fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.in_use) > 1
    }

    /// `side` is 0 for the prologues, and 1 for the epilogues.
    pub(crate) fn set_callbacks(&mut self, side: usize, callbacks: ze::Callbacks) -> Result {
        ensure(!self.is_enabled, invalid("the tracer is enabled"))?;
        // SAFETY: `ze_callbacks_t` is nothing but optional function pointers.
        self.callbacks[side] =
            unsafe { std::mem::transmute::<ze::Callbacks, [Option<Callback>; SLOTS]>(callbacks) };
        Ok(())
    }

    /// Runs its callback for this call, if it has one.
    pub(crate) fn run(&self, side: usize, call: &Call<'_>, instance: &mut *mut c_void) {
        let slot = call.id().callback_slot();
        if let Some(callback) = slot.and_then(|slot| self.callbacks[side][slot]) {
            let data = std::ptr::with_exposed_provenance_mut(self.data);
            let result = call.status().unwrap_or_default();
            // SAFETY: the program set it for this function, and this is its params struct.
            unsafe { callback(call.raw_params(), result, data, instance) };
        }
    }
}
