//! Reading and changing the arguments of a call by their purposes.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::api::describe::{Count, Field, Shape};
use level_zero::decode::{Limits, Token};
use level_zero::{ApiId, Call, ze, zel};

use crate::collect::Collector;
use crate::process::Shared;
use crate::registry::Registry;
use crate::track::{Event, EventArgument};

/// A handle of any type.
pub(super) type Handle = *mut c_void;

/// The parameter that yields the first object which the function creates.
pub(super) fn created(function: ApiId) -> Option<Field> {
    function
        .params()
        .find(|param| param.creates() && param.shape() == Shape::Pointer)
}

/// A call, and the timing that has intercepted it.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a, 'call> {
    shared: &'a Arc<Shared>,
    collector: &'a Collector,
    call: &'a Call<'call>,
}

impl<'a, 'call> Arguments<'a, 'call> {
    pub(super) fn new(shared: &'a Arc<Shared>, call: &'a Call<'call>) -> Self {
        Self {
            shared,
            collector: shared.collector(),
            call,
        }
    }

    pub(super) fn call(self) -> &'a Call<'call> {
        self.call
    }

    pub(super) fn shared(self) -> &'a Arc<Shared> {
        self.shared
    }

    pub(super) fn collector(self) -> &'a Collector {
        self.collector
    }

    pub(super) fn registry(self) -> &'a Registry {
        self.collector.registry()
    }

    pub(super) fn has_succeeded(self) -> bool {
        self.call.status() == Some(ze::Result::SUCCESS)
    }

    /// Whether the call has had its effect. A synchronous queue may run the work and then lose the device.
    pub(super) fn was_taken(self) -> bool {
        self.has_succeeded() || self.call.status() == Some(ze::Result::ERROR_DEVICE_LOST)
    }

    /// # Safety
    ///
    /// The function must have a parameter of type `T` with this index.
    pub(super) unsafe fn get<T>(self, index: usize) -> T {
        // SAFETY: the params struct has a pointer to each argument.
        unsafe { self.call.raw_params().add(index).read().cast::<T>().read() }
    }

    /// # Safety
    ///
    /// As for `get`, and the call must stay valid.
    pub(super) unsafe fn set<T>(self, index: usize, value: T) {
        // SAFETY: the params struct has a pointer to each argument.
        unsafe {
            self.call
                .raw_params()
                .add(index)
                .read()
                .cast::<T>()
                .write(value)
        }
    }

    pub(super) fn index(self, purpose: Purpose) -> Option<usize> {
        self.call.id().meaning().index(purpose)
    }

    /// The handle with this purpose, as the registry knows it.
    pub(super) fn handle(self, purpose: Purpose) -> Option<Handle> {
        use Purpose::*;
        let is_handle = matches!(
            purpose,
            CommandList
                | CommandQueue
                | Fence
                | Kernel
                | SignalEvent
                | Event
                | Graph
                | ExecutableGraph
        );
        let index = self.index(purpose).filter(|_| is_handle)?;
        // SAFETY: these purposes imply a handle.
        Some(self.to_loader_handle(unsafe { self.get(index) }))
    }

    /// The index of the count of the array with this purpose.
    pub(super) fn count_index(self, purpose: Purpose) -> Option<usize> {
        match self.call.id().meaning().param(purpose)?.shape() {
            Shape::Counted(Count::Value(index)) => Some(index.into()),
            _ => None,
        }
    }

    /// The elements of the array with this purpose: handles as the program passed them, or command ids.
    pub(super) fn elements(self, purpose: Purpose) -> Vec<u64> {
        let (mut elements, mut limits) = (Vec::new(), Limits::default());
        limits.elements = usize::MAX;
        if let Some(index) = self.index(purpose) {
            self.call.walk(index, limits, &mut |token| {
                if let Token::Scalar(_, value) = token {
                    elements.push(value);
                }
            });
        }
        elements
    }

    /// The handle that the call has created, if it has succeeded.
    pub(super) fn created(self) -> Option<Handle> {
        let mut handle = None;
        self.call.walk(
            created(self.call.id())?.index(),
            Limits::default(),
            &mut |token| {
                if let Token::Scalar(_, value) = token {
                    handle = Some(std::ptr::with_exposed_provenance_mut(value as usize));
                }
            },
        );
        handle.filter(|_| self.has_succeeded())
    }

    pub(super) fn event(self, purpose: Purpose) -> EventArgument {
        match self.handle(purpose).filter(|it| !it.is_null()) {
            None => EventArgument::Null,
            Some(handle) => self
                .known_event(handle)
                .map_or(EventArgument::Unknown, EventArgument::Known),
        }
    }

    pub(super) fn known_event(self, handle: Handle) -> Option<Arc<Event>> {
        self.registry().events.get(ze::EventHandle(handle))
    }

    /// Whether a `pNext`, among the parameters or behind one, leads to a struct that the spec of
    /// this build does not have.
    pub(super) fn has_unknown_descriptor(self) -> bool {
        let mut is_unknown = false;
        for param in self.call.id().params() {
            let is_chain = param.shape() == Shape::Chain;
            if !is_chain
                && (param.shape() != Shape::Pointer || param.ty().stypes().next().is_none())
            {
                continue;
            }
            let mut is_link = is_chain;
            self.call
                .walk(param.index(), Limits::default(), &mut |token| {
                    is_unknown |= is_link && matches!(token, Token::Pointer(1..));
                    is_link =
                        matches!(token, Token::Member(member) if member.shape() == Shape::Chain);
                });
        }
        is_unknown
    }

    /// Functions that are fetched by name get the driver's own handles, so both have to be known.
    ///
    /// # Safety
    ///
    /// `handle` must be a live handle of this kind, from this call.
    pub(super) unsafe fn note_handle(self, kind: zel::HandleType, handle: Handle) {
        let registry = self.registry();
        // SAFETY: the caller's promise.
        match unsafe { self.driver_handle(kind, handle, !self.call.has_driver_handles()) } {
            own if own == handle => _ = registry.loader_handles.remove(own.addr()),
            own => registry
                .loader_handles
                .insert(own.addr(), Arc::new(handle.addr())),
        }
    }

    /// The handle by which the registry knows an argument of this call.
    pub(super) fn to_loader_handle(self, handle: Handle) -> Handle {
        if !self.call.has_driver_handles() {
            return handle;
        }
        let other = self.registry().loader_handles.get(handle.addr());
        other.map_or(handle, |address| handle.with_addr(*address))
    }

    /// A handle of ours, in the form that this call's arguments have.
    ///
    /// # Safety
    ///
    /// It must be a live handle of this kind.
    pub(super) unsafe fn to_argument(self, kind: zel::HandleType, handle: Handle) -> Handle {
        // SAFETY: the caller's promise.
        unsafe { self.driver_handle(kind, handle, self.call.has_driver_handles()) }
    }

    /// # Safety
    ///
    /// If it `is_wanted`, the handle must be a live handle of this kind from the loader.
    unsafe fn driver_handle(
        self,
        kind: zel::HandleType,
        handle: Handle,
        is_wanted: bool,
    ) -> Handle {
        match is_wanted {
            // SAFETY: the caller's promise.
            true => unsafe { self.registry().lz().translate(kind, handle) },
            false => handle,
        }
    }
}
