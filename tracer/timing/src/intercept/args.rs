//! Reading and changing the arguments of a call by their purposes.
//!
//! A *purpose* is what a parameter is for in any function, such as the signal event. A [`Call`] vouches
//! that its arguments meet the spec's rules, so the objects that it names are alive.

use std::ptr::{NonNull, with_exposed_provenance_mut};
use std::sync::{Arc, LazyLock};

use level_zero::api::Purpose;
use level_zero::api::describe::{Field, Shape};
use level_zero::decode::{Limits, Token};
use level_zero::{ApiId, Call, Driver, LevelZero, ze, zel};

use crate::collect::Collector;
use crate::registry::{Handle, Registry, Table};

/// The parameter that yields the first object which the function creates.
pub(super) fn created(function: ApiId) -> Option<Field> {
    let mut params = function.params();
    params.find(|param| param.creates() && param.shape() == Shape::Pointer)
}

fn is_chain(field: Field) -> bool {
    field.shape() == Shape::Chain
}

/// Whether the function itself has a `pNext`.
pub(super) fn has_chain(function: ApiId) -> bool {
    static ANSWERS: LazyLock<[bool; ApiId::COUNT]> =
        LazyLock::new(|| std::array::from_fn(|it| ApiId::ALL[it].params().any(is_chain)));
    ANSWERS[function.index()]
}

/// A call, and the timing that has intercepted it.
#[derive(Clone, Copy)]
pub(super) struct Args<'a> {
    collector: &'a Arc<Collector>,
    call: &'a Call<'a>,
}

impl<'a> std::ops::Deref for Args<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Self::Target {
        self.call
    }
}

impl<'a> Args<'a> {
    pub(super) fn new(collector: &'a Arc<Collector>, call: &'a Call<'_>) -> Self {
        // SAFETY: a call is invariant only so that nothing is stored in it, and this never changes it.
        let call = unsafe { &*std::ptr::from_ref(call).cast() };
        let collector = collector.current();
        Self { collector, call }
    }

    pub(super) fn lz(self) -> LevelZero {
        self.collector.lz()
    }

    pub(super) fn collector(self) -> &'a Arc<Collector> {
        self.collector
    }

    pub(super) fn registry(self) -> &'a Registry {
        self.collector().registry()
    }

    /// A driver for the call's handles. Under a loader, a function finds its own way to theirs.
    pub(super) fn any_driver(self) -> Option<Driver> {
        let first = self.registry().drivers(self.lz(), None).first().copied();
        first.filter(|_| !self.call.has_driver_handles())
    }

    pub(super) fn has_succeeded(self) -> bool {
        self.status() == Some(ze::Result::SUCCESS)
    }

    /// Whether the call has had its effect. A synchronous queue may run the work and then lose the device.
    pub(super) fn was_taken(self) -> bool {
        self.has_succeeded() || self.status() == Some(ze::Result::ERROR_DEVICE_LOST)
    }

    /// Replaces an argument, and gives the old one.
    ///
    /// # Safety
    ///
    /// The function must have a parameter of type `T` with this index, and the call must stay valid.
    pub(super) unsafe fn replace<T>(self, index: usize, value: T) -> T {
        // SAFETY: the params struct has a pointer to each argument.
        unsafe { std::ptr::replace(self.raw_params().add(index).read().cast(), value) }
    }

    pub(super) fn index(self, purpose: Purpose) -> Option<usize> {
        self.id().meaning().index(purpose)
    }

    /// Visits each handle or number that a parameter is, or leads to, as the program passed it.
    pub(super) fn each_value(self, index: Option<usize>, mut visit: impl FnMut(Handle)) {
        let mut limits = Limits::default();
        limits.elements = usize::MAX;
        self.walk(index.unwrap_or(usize::MAX), limits, &mut |token| {
            if let Token::Scalar(_, value) = token {
                visit(with_exposed_provenance_mut(value as usize));
            }
        });
    }

    pub(super) fn values(self, index: Option<usize>) -> Vec<Handle> {
        let mut values = Vec::new();
        self.each_value(index, |it| values.push(it));
        values
    }

    /// The handles in the array with this purpose, as the registry knows them.
    pub(super) fn handles(self, purpose: Purpose) -> Vec<Handle> {
        let passed = self.values(self.index(purpose)).into_iter();
        passed.map(|it| self.to_loader_handle(it)).collect()
    }

    /// The handle that a parameter is, as the registry knows it, unless it is null.
    pub(super) fn handle_at(self, index: usize) -> Option<Handle> {
        let handle = self.values(Some(index)).pop_if(|it| !it.is_null())?;
        Some(self.to_loader_handle(handle))
    }

    /// The same by purpose, which implies the type.
    #[inline(always)]
    pub(super) fn handle(self, purpose: Purpose) -> Option<Handle> {
        use Purpose::*;
        let index = self.index(purpose)?;
        let (CommandList | CommandQueue | Fence | SignalEvent | Event) = purpose else {
            return self.handle_at(index);
        };
        // SAFETY: the params struct has a pointer to each argument.
        let handle = unsafe { *(*self.raw_params().add(index)).cast::<Handle>() };
        Some(self.to_loader_handle(NonNull::new(handle)?.as_ptr()))
    }

    /// What the table has for the handle with this purpose.
    #[inline(always)]
    pub(super) fn object<V>(self, purpose: Purpose, table: &Table<V>) -> Option<Arc<V>> {
        table.get(self.handle(purpose)?)
    }

    /// The handle that the call has created, if it has succeeded.
    pub(super) fn created(self) -> Option<Handle> {
        let param = created(self.id()).filter(|_| self.has_succeeded())?;
        let handle = self.values(Some(param.index())).pop();
        // It may be the driver's own handle, and have stood for another object before.
        handle.inspect(|&it| _ = self.registry().loader_handles.remove(it))
    }

    /// As `created`. Functions that are fetched by name get the driver's own handle, so it notes both.
    pub(super) fn created_as(self, kind: zel::HandleType) -> Option<Handle> {
        let (handle, table) = (self.created()?, &self.registry().loader_handles);
        if !self.call.has_driver_handles() {
            // SAFETY: the loader has just given out this handle. The kind only selects a cast.
            match unsafe { self.lz().translate(kind, handle) } {
                own if own == handle => table.remove(own),
                own => table.insert(own, Arc::new(handle.addr())),
            };
        }
        Some(handle)
    }

    /// Whether a `pNext`, among the parameters or behind one, leads to a struct that the spec of
    /// this build does not have.
    pub(super) fn has_unknown_descriptor(self) -> bool {
        let mut is_unknown = false;
        for param in self.id().params() {
            let mut is_link = is_chain(param);
            if !is_link && !param.ty().fields().get(1).is_some_and(is_chain) {
                continue;
            }
            self.walk(param.index(), Limits::default(), &mut |token| {
                is_unknown |= is_link && matches!(token, Token::Pointer(1..));
                is_link = matches!(token, Token::Member(it) if is_chain(it));
            });
        }
        is_unknown
    }

    /// The handle by which the registry knows an argument of this call.
    #[inline(always)]
    pub(super) fn to_loader_handle(self, handle: Handle) -> Handle {
        if !self.has_driver_handles() {
            return handle;
        }
        let known = self.registry().loader_handles.get(handle);
        known.map_or(handle, |it| handle.with_addr(*it))
    }

    /// A handle of the registry's, in the form that this call's arguments have.
    ///
    /// # Safety
    ///
    /// It must be a live handle of this kind.
    pub(super) unsafe fn to_argument(self, kind: zel::HandleType, handle: Handle) -> Handle {
        match self.call.has_driver_handles() {
            // SAFETY: the caller's promise.
            true => unsafe { self.lz().translate(kind, handle) },
            false => handle,
        }
    }
}
