//! Dispatch tables and their *getters*: the functions, such as `zeGetDeviceProcAddrTable`, with which a loader
//! has a driver or a layer fill a table.

use core::ffi::{CStr, c_void};
use core::fmt;
use core::marker::PhantomData;

use crate::sys::{ze, zel};
use crate::tables::dispatch::{TABLES, TableId};
use crate::{API_VERSION, ApiId, Namespace, RawFn, Version};

const UNSUPPORTED_VERSION: ze::Result = ze::Result(0x7800_0002);
const INVALID_NULL_POINTER: ze::Result = ze::Result(0x7800_0007);

/// A dispatch table: an array of pointers to the functions of one class.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Table(pub(crate) TableId);

pub(crate) struct TableRow {
    pub(crate) id: TableId,
    pub(crate) name: &'static str,
    pub(crate) getter: &'static CStr,
    pub(crate) functions: &'static [ApiId],
}

impl Table {
    /// Every table. Those of a namespace are in the order of its `*_dditable_t`.
    pub fn all() -> impl ExactSizeIterator<Item = Self> + Clone {
        TABLES.iter().map(|row| Self(row.id))
    }

    const fn index(self) -> usize {
        self.0 as usize
    }

    /// The name of its C type, such as `ze_device_dditable_t`.
    pub const fn name(self) -> &'static str {
        TABLES[self.index()].name
    }

    /// The name of the function that fills it.
    pub const fn getter(self) -> &'static CStr {
        TABLES[self.index()].getter
    }

    /// The part of the API that it belongs to.
    pub const fn namespace(self) -> Namespace {
        self.functions()[0].namespace()
    }

    /// The function in each slot, in the release that this crate was generated from.
    pub const fn functions(self) -> &'static [ApiId] {
        TABLES[self.index()].functions
    }

    /// The function in each slot of the table as `version` has it, as far as this crate knows.
    #[doc(hidden)]
    pub fn functions_at(self, version: Version) -> impl Iterator<Item = ApiId> + Clone {
        let functions = self.functions().iter().copied();
        functions.filter(move |id| id.availability().since() <= version)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A driver or a layer. [`export_getters!`](crate::export_getters) exports its getters.
pub trait Provider {
    /// Fills a table. Loaders ask for each table several times. It must not panic.
    fn fill(request: TableRequest<'_>) -> ze::Result;
}

/// A loader's request to fill its table.
pub struct TableRequest<'a> {
    table: Table,
    version: Version,
    slots: *mut Option<RawFn>,
    _table: PhantomData<&'a mut ()>,
}

impl<'a> TableRequest<'a> {
    /// A request from the arguments of a getter, or the error that the getter has to give.
    ///
    /// # Safety
    ///
    /// For all of `'a`, `slots` must be null, or point at this table as `version` has it.
    pub unsafe fn new(
        table: Table,
        version: ze::ApiVersion,
        slots: *mut c_void,
    ) -> Result<Self, ze::Result> {
        if slots.is_null() {
            return Err(INVALID_NULL_POINTER);
        }
        if version.major() != API_VERSION.major {
            return Err(UNSUPPORTED_VERSION);
        }
        Ok(Self {
            table,
            version: version.into(),
            slots: slots.cast(),
            _table: PhantomData,
        })
    }

    /// Which table.
    pub fn table(&self) -> Table {
        self.table
    }

    /// The version that the loader was built for.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The loader's table, to pass on to another getter.
    pub fn as_ptr(&self) -> *mut c_void {
        self.slots.cast()
    }

    /// The slots that this version has. An older loader's table ends after them.
    pub fn slots(&self) -> impl Iterator<Item = Slot<'a>> + use<'a> {
        let first = self.slots;
        let functions = self.table.functions_at(self.version).enumerate();
        functions.map(move |(index, id)| Slot {
            id,
            place: first.wrapping_add(index),
            _table: PhantomData,
        })
    }

    /// The body of every exported getter.
    ///
    /// # Safety
    ///
    /// `slots` must be null, or point at the table with this index as `version` has it.
    #[doc(hidden)]
    pub unsafe fn serve<P: Provider>(
        index: usize,
        version: ze::ApiVersion,
        slots: *mut c_void,
    ) -> ze::Result {
        // SAFETY: the caller's promise.
        match unsafe { TableRequest::new(Table(TABLES[index].id), version, slots) } {
            Ok(request) => P::fill(request),
            Err(error) => error,
        }
    }
}

/// One slot of a loader's table.
pub struct Slot<'a> {
    id: ApiId,
    place: *mut Option<RawFn>,
    _table: PhantomData<&'a mut ()>,
}

impl Slot<'_> {
    /// The function that belongs here.
    pub fn id(&self) -> ApiId {
        self.id
    }

    /// What is here now.
    ///
    /// # Safety
    ///
    /// The slot must have been written. That holds in a layer, but a driver may get raw memory.
    pub unsafe fn get(&self) -> Option<RawFn> {
        // SAFETY: the slot is inside the table, and the caller vouches for its content.
        unsafe { self.place.read() }
    }

    /// Puts a function here, or none.
    ///
    /// # Safety
    ///
    /// It must implement [`id`](Self::id), for as long as the loader keeps the table.
    pub unsafe fn set(&self, function: Option<RawFn>) {
        // SAFETY: the slot is inside the table.
        unsafe { self.place.write(function) }
    }
}

/// One exported getter. [`export_getters!`](crate::export_getters) uses it.
#[doc(hidden)]
#[macro_export]
macro_rules! __getter {
    ($provider:ty, $index:literal, $name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            version: $crate::sys::ze::ApiVersion,
            table: *mut ::core::ffi::c_void,
        ) -> $crate::sys::ze::Result {
            // SAFETY: a loader passes the getter's own table, in the version that it names.
            unsafe { $crate::TableRequest::serve::<$provider>($index, version, table) }
        }
    };
}

/// The functions that register `zelTracer` callbacks. [`export_registers!`](crate::export_registers) exports them.
pub trait Registrar {
    /// Sets or clears a callback of `function`, which is `None` if it is newer than this crate. It must not panic.
    ///
    /// # Safety
    ///
    /// The arguments must be those of a call of the function's `RegisterCallback`.
    unsafe fn register(
        function: Option<ApiId>,
        tracer: zel::TracerHandle,
        phase: zel::TracerReg,
        callback: Option<RawFn>,
    ) -> ze::Result;
}

/// One exported `RegisterCallback`. [`export_registers!`](crate::export_registers) uses it.
#[doc(hidden)]
#[macro_export]
macro_rules! __register {
    ($registrar:ty, $name:ident $(, $id:ident)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            tracer: $crate::zel::TracerHandle,
            phase: $crate::zel::TracerReg,
            callback: ::core::option::Option<$crate::RawFn>,
        ) -> $crate::ze::Result {
            let function = [$($crate::ApiId::$id)?].first().copied();
            // SAFETY: these are the caller's arguments.
            unsafe { <$registrar as $crate::Registrar>::register(function, tracer, phase, callback) }
        }
    };
}
